"""Users' own metrics, the further metrics and means per key, each beside its yardstick or peer."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytrec_eval
import scipy.stats

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import OURS, Calls, Job

ROWS, BUILT_IN = 10**7, "the built-in metric"
TREC = {"ndcg@10": "ndcg_cut.10", "map": "map", "mrr": "recip_rank", "recall@100": "recall.100"}


def _streamed(metric: Any, y: np.ndarray, p: np.ndarray, size: int, columns: dict[str, Any]) -> Any:
    stream = fm.Accumulator(metric)
    for rows in (slice(low, low + size) for low in range(0, min(len(y), 2000 * size), size)):
        stream.update(y[rows], p[rows], columns={key: own[rows] for key, own in columns.items()})
    return stream.result()


def _route(name: str, y: np.ndarray, p: np.ndarray) -> Callable[..., Any]:
    """A function of a metric and any `columns`."""
    by = np.random.default_rng(1).integers(0, 100, len(y))
    lazy = [da.from_array(each, len(y) // 10, name=False) for each in (y, p)]
    return {
        "evaluate": lambda m, **c: fm.evaluate(y, p, m, columns=c),
        "1,000 rows": lambda m, **c: fm.evaluate(y[:1000], p[:1000], m),
        "100 groups": lambda m, **c: fm.evaluate(y, p, m, by=by, columns=c),
        "batches of 1e5": lambda m, **c: _streamed(m, y, p, 10**5, c),
        "batches of 32": lambda m, **c: _streamed(m, y, p, 32, c),
        "Dask": lambda m, **c: fm.evaluate(*lazy, m, columns=c),
        "interval": lambda m, **c: fm.bootstrap(y, p, m, columns=c, rng=0),
    }[name]


@functools.cache
def _own(form: str) -> Any:
    if form == "ratio_of":
        return fm.ratio_of(lambda y, p: abs(y - p), lambda y, p: abs(y), better="lower")
    if form == "mean_of":
        return fm.mean_of(lambda y, p: 0.9 * (y - p) if y > p else 0.1 * (p - y), better="lower")
    return fm.mean_of(lambda y, p, scale: abs(y - p) / scale, better="lower")


def own_metric(form: str, route: str) -> Calls:
    run = _route(route, *jobs.values(ROWS))
    theirs = "wape" if form == "ratio_of" else "mean_pinball_loss"
    return {OURS: lambda: run(_own(form)), BUILT_IN: lambda: run(theirs)}


def with_a_column() -> Calls:
    (y, p), scale = jobs.values(ROWS), np.random.default_rng(1).uniform(1, 2, ROWS)
    return {
        OURS: lambda: _own("column")(y, p, scale=scale),
        "weighted MAE": lambda: fm.mean_absolute_error(y, p, sample_weight=scale),
    }


def rank_statistic(metric: str, route: str) -> Calls:
    run = _route(route, *jobs.binary(ROWS))
    return {OURS: lambda: run(metric), "our ROC AUC": lambda: run("roc_auc")}


def retrieval() -> Calls:
    import ranx

    rng = np.random.default_rng(0)
    query = rng.permutation(np.arange(7000).repeat(rng.integers(20, 201, 7000)))
    gain = rng.integers(1, 4, len(query)) * (rng.random(len(query)) < 0.1)
    gain[np.unique(query, return_index=True)[1]] = 1
    score = gain + rng.normal(size=len(query))
    qrels: dict[str, dict[str, int]] = {}
    run: dict[str, dict[str, float]] = {}
    for item, (q, g, s) in enumerate(
        zip(map(str, query), gain.tolist(), score.tolist(), strict=True)
    ):
        run.setdefault(q, {})[str(item)] = s
        qrels.setdefault(q, {}).update({str(item): g} if g else {})
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, set(TREC.values()))
    ready = ranx.Qrels(qrels), ranx.Run(run)

    def by_trec() -> list[float]:
        found = evaluator.evaluate(run).values()
        return [np.mean([each[key.replace(".", "_")] for each in found]) for key in TREC.values()]

    return {
        OURS: lambda: fm.evaluate(gain, score, list(TREC), per=query).to_dict(),
        "pytrec_eval": by_trec,
        "ranx": lambda: ranx.evaluate(*ready, list(TREC)),
    }


def auc_per_user(users: int) -> Calls:
    (y, s), user = jobs.binary(ROWS), np.random.default_rng(1).integers(0, users, ROWS)
    frame, ones = pl.DataFrame({"y": y, "s": s, "user": user}), pl.col("y").sum()
    area = ((pl.col("rank") * pl.col("y")).sum() - ones * (ones + 1) / 2) / (
        ones * (pl.len() - ones)
    )
    query = frame.lazy().with_columns(rank=pl.col("s").rank().over("user")).group_by("user")
    return {
        OURS: lambda: fm.evaluate(y, s, "auc", per=user).value("auc"),
        "Polars": lambda: (
            query.agg(area=area).select(pl.col("area").drop_nans().mean()).collect().item()
        ),
    }


def on_values(metric: str) -> Calls:
    y, p = jobs.values(ROWS)
    frame, error = pl.DataFrame({"y": y, "p": p}).lazy(), (pl.col("y") - pl.col("p")).abs()
    query = {
        "wape": error.sum() / pl.col("y").abs().sum(),
        "smape": (2 * error / (pl.col("y").abs() + pl.col("p").abs())).mean(),
        "pearson": pl.corr("y", "p"),
        "spearman": pl.corr("y", "p", method="spearman"),
    }[metric]
    return {
        OURS: lambda: fm.evaluate(y, p, metric).value(metric),
        "Polars": lambda: frame.select(query).collect(engine="streaming").item(),
    }


def ks() -> Calls:
    y, s = jobs.binary(ROWS)
    return {
        OURS: lambda: fm.ks_score(y, s),
        "SciPy": lambda: scipy.stats.ks_2samp(s[y == 1], s[y == 0]).statistic,
    }


def hundred_on_items() -> Calls:
    rng, items = np.random.default_rng(0), np.arange(10_000)
    right = rng.random((100, len(items))) < np.linspace(0.5, 0.8, 100)[:, None]
    frame = pd.DataFrame({"model": np.repeat([f"model {at}" for at in range(100)], len(items))})
    frame = frame.assign(
        item=np.tile(items, 100), topic=np.tile(items // 10, 100), value=right.ravel()
    )
    y, ten = np.ones(len(items), bool), dict(enumerate(right[::10]))
    return {
        OURS: lambda: fm.leaderboard(frame, item="item", cluster="topic", rng=0),
        "compare of 10 models": lambda: fm.compare(y, ten, "accuracy", cluster=items // 10, rng=0),
    }


def all_jobs() -> Iterator[Job]:
    def job(name: str, others: list[str], target: float, agree: bool, *call: Any) -> Job:
        calls = functools.partial(*call)
        return Job(section, name, (OURS, *others), calls, target, 1e-9 if agree else None)

    section, routes = (
        "Your own metrics, 1e7 rows",
        ["evaluate", "100 groups", "batches of 1e5", "Dask", "interval"],
    )
    for form in ("mean_of", "ratio_of"):
        for route in (*routes, "1,000 rows", "batches of 32"):
            yield job(f"{form}, {route}", [BUILT_IN], 1 / 1.5, False, own_metric, form, route)
    yield job("mean_of with a column", ["weighted MAE"], 1 / 1.5, False, with_a_column)

    section = "Further metrics, 1e7 rows"
    others = ["gini", "recall_at_fpr", "precision_at_recall", "gains_table"]
    for metric, own in [
        ("ks", routes),
        ("lift@1%", routes),
        *((each, routes[:1]) for each in others),
    ]:
        for route in own:
            yield job(
                f"{metric}, {route}", ["our ROC AUC"], 1 / 1.5, False, rank_statistic, metric, route
            )
    yield job("KS", ["SciPy"], 2, True, ks)
    for metric in ("wape", "smape", "pearson", "spearman"):
        yield job(metric, ["Polars"], 2, True, on_values, metric)
    for users in (10**4, 10**6):
        yield job(f"ROC AUC per user, {users:,} users", ["Polars"], 5, True, auc_per_user, users)
    name = "NDCG@10, MAP, MRR and recall@100, 7,000 queries of 20 to 200 items"
    yield job(name, ["pytrec_eval", "ranx"], 10, True, retrieval)

    section, name = "Leaderboards", "100 models on 10,000 items in 1,000 clusters"
    yield job(name, ["compare of 10 models"], 0.1, False, hundred_on_items)
