"""Tables, streams, intervals, bias-variance and search, each beside its peer or yardstick."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import rapidstats
from mlxtend.evaluate import bias_variance_decomp as mlxtend_decomp
from scipy import special
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import OURS, SKLEARN, Calls, Job
from fastmetrics.evaluation.names import look_up
from fastmetrics.metrics.definition import LABELS

SIX = ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision"]
TEN = [*SIX, "balanced_accuracy", "matthews_corrcoef", "log_loss", "brier_score"]
OUR_AUC, LOOP, ONE_CALL, PERCENTILE = "roc_auc_score", "a loop of calls", "one call", "percentile"
PLAIN_CALL = "the plain call"
LARGE_INTERVALS = [*SIX, "matthews_corrcoef", "log_loss", "brier_score", "balanced_accuracy"]
LARGE_INTERVALS += ["f1_macro", "r2", "rmse", "mae", "median_absolute_error"]
PLAIN = {"roc_auc": fm.roc_auc_score, "f1": fm.f1_score, "r2": fm.r2_score}


def _data(metric: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    if metric == "r2":
        return jobs.values(rows)
    return jobs.binary(rows) if metric == "roc_auc" else jobs.classes(rows, 2)


def beside_auc(call: Any) -> Calls:
    y, scores = jobs.binary(10**7)
    return {OURS: lambda: call(y, scores), OUR_AUC: lambda: fm.roc_auc_score(y, scores)}


def by_group(groups: int) -> Calls:
    y, scores = jobs.binary(2 * 10**6)
    by = np.random.default_rng(1).integers(0, groups, len(y))
    frame, query = (
        pl.DataFrame({"y": y, "s": scores, "by": by}),
        polars_ds.query_roc_auc("y", "s").alias("auc"),
    )
    return {
        OURS: lambda: [record["value"] for record in fm.evaluate(y, scores, "roc_auc", by=by)],
        "polars-ds": lambda: frame.group_by("by").agg(query).sort("by")["auc"].to_numpy(),
    }


def candidates(metric: str) -> Calls:
    y, p = _data(metric, 10**6)
    y, models = y[:1000], dict(enumerate(p.reshape(1000, 1000)))
    return {
        OURS: lambda: [record["value"] for record in fm.evaluate(y, models, metric)],
        LOOP: lambda: [PLAIN[metric](y, each) for each in models.values()],
    }


def stream(metric: str) -> Calls:
    y, p = _data(metric, 10**8)

    def in_batches() -> float:
        accumulator = fm.Accumulator(metric)
        for start in range(0, len(y), 10**6):
            accumulator.update(y[start : start + 10**6], p[start : start + 10**6])
        return accumulator.result().value(metric)

    return {OURS: in_batches, ONE_CALL: lambda: PLAIN[metric](y, p)}


def interval(metric: str) -> Calls:
    y, p = _data(metric, 10**5)
    peer = rapidstats.Bootstrap(iterations=1000, method="percentile", seed=0)
    theirs = (
        (lambda: peer.confusion_matrix(y, p).fbeta)
        if metric == "f1"
        else lambda: getattr(peer, metric)(y, p)
    )
    return {
        OURS: lambda: fm.bootstrap(y, p, metric, method="percentile", rng=0).interval(metric),
        "rapidstats": lambda: theirs()[::2],
    }


def bca(metric: str, rows: int) -> Calls:
    run = functools.partial(fm.bootstrap, *_data(metric, rows), metric, rng=0)
    return {OURS: run, PERCENTILE: functools.partial(run, method="percentile")}


def large_interval(metric: str) -> Calls:
    y, p = (
        jobs.values(10**7)
        if metric in ("r2", "rmse", "mae", "median_absolute_error")
        else (
            jobs.classes(10**7)
            if metric in ("balanced_accuracy", "f1_macro")
            else jobs.binary(10**7)
        )
    )
    definition, options = look_up(metric)
    p = 1 * (p > 0.5) if definition.takes == LABELS and p.dtype.kind == "f" else p
    return {
        OURS: lambda: fm.bootstrap(y, p, metric, rng=0),
        PLAIN_CALL: lambda: definition.function(y, p, **options),
    }


def hundred_models(metric: str) -> Calls:
    y, rng = jobs.binary(10**4)[0], np.random.default_rng(1)
    models = {
        at: special.expit((1 + at / 200) * (y - 0.5) + rng.normal(size=len(y))) for at in range(100)
    }
    return {
        OURS: lambda: fm.compare(y, models, metric, rng=0),
        "bootstrap": lambda: fm.bootstrap(y, models, metric, rng=0),
    }


def decomposition(model: Any, rounds: int, **options: Any) -> Calls:
    X, y = make_regression(12_500, 20, noise=10, random_state=0)
    arguments = (X[:10_000], y[:10_000], X[10_000:], y[10_000:], "mse", rounds, 0)
    return {
        OURS: lambda: tuple(fm.bias_variance_decomp(model, *arguments, **options)),
        "mlxtend": lambda: mlxtend_decomp(model, *arguments),
    }


def ready_matrix() -> Calls:
    rounds = np.random.default_rng(0).random((200, 10**6))
    read = jobs.bare_read(rounds[:100], rounds[100:])
    return {OURS: lambda: fm.bias_variance(rounds[0], rounds, loss="mse"), "reading it": read}


def grid_search() -> Calls:
    X, y = make_classification(5000, 10, random_state=0)

    def search(scoring: Any) -> Any:
        grid = {"C": np.logspace(-3, 2, 20)}
        found = GridSearchCV(
            LogisticRegression(), grid, scoring=scoring, refit=False, return_train_score=True
        )
        return [
            found.fit(X, y).cv_results_["mean_test_f1"],
            found.cv_results_["mean_train_roc_auc"],
        ]

    return {OURS: lambda: search(fm.get_scorers(SIX)), SKLEARN: lambda: search(SIX)}


def all_jobs() -> Iterator[Job]:
    def job(
        name: str,
        other: str,
        target: float | None,
        tolerance: float | None,
        *call: Any,
        **options: Any,
    ) -> Job:
        return Job(
            section, name, (OURS, other), functools.partial(*call, **options), target, tolerance
        )

    section = "Tables and streams"
    yield job(
        "ten binary metrics, 1e7 rows",
        OUR_AUC,
        0.5,
        None,
        beside_auc,
        lambda *data: fm.evaluate(*data, TEN),
    )
    for groups, target in ((100, 4), (10_000, 30)):
        yield job(
            f"ROC AUC by {groups:,} groups, 2e6 rows", "polars-ds", target, 1e-9, by_group, groups
        )
    for metric in PLAIN:
        yield job(f"{metric} of 1,000 candidates, 1,000 rows", LOOP, 1, 1e-12, candidates, metric)
    for metric in ("f1", "r2"):
        yield job(f"{metric} of 1e8 rows in batches of 1e6", ONE_CALL, 0.7, 1e-12, stream, metric)

    section = "Intervals, 1,000 resamples"
    for metric, target in (("roc_auc", 40), ("f1", 50), ("r2", 4)):
        yield job(f"percentile, {metric}, 1e5 rows", "rapidstats", target, 1e-3, interval, metric)
    for metric in PLAIN:
        for rows in (200, 100_000):
            yield job(f"BCa, {metric}, {rows:,} rows", PERCENTILE, 0.5, None, bca, metric, rows)
    for metric in LARGE_INTERVALS:
        yield job(f"BCa, {metric}, 1e7 rows", PLAIN_CALL, 1 / 15, None, large_interval, metric)
    for metric in ("accuracy", "roc_auc"):
        name = f"compare, {metric}, 100 models, 1e4 rows"
        yield job(name, "bootstrap", 0.1, None, hundred_models, metric)
    yield job(
        "DeLong, 1e7 rows (no resampling)", OUR_AUC, None, None, beside_auc, fm.delong_interval
    )

    section = "Bias and variance"
    yield job(
        "LinearRegression, 1e4 x 20, 200 rounds",
        "mlxtend",
        15,
        1e-9,
        decomposition,
        LinearRegression(),
        200,
    )
    tree = DecisionTreeRegressor(random_state=0)
    yield job(
        "a tree, 1e4 x 20, 40 rounds, n_jobs=2",
        "mlxtend",
        1.7,
        1e-9,
        decomposition,
        tree,
        40,
        n_jobs=2,
    )
    yield job("200 x 1e6 ready predictions", "reading it", 0.5, None, ready_matrix)

    section = "Search"
    yield job("GridSearchCV, 5,000 x 10, 100 fits, 6 metrics", SKLEARN, 4, 1e-9, grid_search)
    yield job("best_threshold, 1e7 rows", OUR_AUC, 0.5, None, beside_auc, fm.best_threshold)
