"""Cases in which a plain bootstrap or a plain rule misleads."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, special
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fastmetrics as fm

Rng = np.random.Generator
Range = tuple[float, float]
COVERS, RARELY, ALWAYS, NEVER = (0.92, 0.98), (0.0, 0.07), (0.93, 1.0), (0.0, 0.0)


class Case(NamedTuple):
    """`trial` gives a number for each of the `measures`, whose means must lie in their ranges."""

    section: str
    name: str
    trial: Callable[[Rng], Any]
    measures: dict[str, Range | None]
    trials: int = 1000
    quick_trials: int = 60  # for the tests

    def run(self, seeds: range) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            found = [self.trial(np.random.default_rng([seed, 17])) for seed in seeds]
        return np.array(found, float).reshape(len(seeds), -1)

    def __str__(self) -> str:
        return self.name


def _labelled(rng: Rng, y: np.ndarray, accuracy: Any, classes: int = 2) -> np.ndarray:
    wrong = (y + rng.integers(1, classes, len(y))) % classes
    return np.where(rng.random(len(y)) < accuracy, y, wrong)


def _covers(truth: float, *data: Any, **options: Any) -> bool:
    (record,) = fm.bootstrap(*data, **options)
    return record["low"] <= truth <= record["high"]


def _any_alarm(y: np.ndarray, models: list[np.ndarray], metric: str, **options: Any) -> bool:
    table = fm.compare(y, dict(enumerate(models)), metric, **options)
    return any(record["pvalue_adjusted"] <= 0.05 for record in table)


def _tied(y: np.ndarray, models: list[np.ndarray], **options: Any) -> np.ndarray:
    table = fm.compare(y, dict(enumerate(models)), "accuracy", **options)
    return np.array([record["tied_with_best"] is not False for record in table.results])


def plainly_different(rng: Rng, clusters: int | None) -> float:
    y = rng.integers(0, 2, 5000)
    models = [_labelled(rng, y, accuracy) for accuracy in np.linspace(0.99, 0.51, 8)]
    options = {"cluster": np.arange(5000) % clusters} if clusters else {"n_resamples": 1000}
    return _tied(y, models, rng=rng, **options)[1:].mean()


def equal_in_ten_clusters(rng: Rng) -> bool:
    y, cluster = rng.integers(0, 2, 1000), np.arange(1000) % 10
    models = [_labelled(rng, y, rng.uniform(0.7, 0.9, 10)[cluster]) for _ in range(8)]
    return _any_alarm(y, models, "accuracy", cluster=cluster, rng=rng)


def twenty_models(rng: Rng) -> tuple[float, float]:
    y = rng.integers(0, 2, 1000)
    tied = _tied(y, [_labelled(rng, y, each) for each in [0.84] * 2 + [0.8] * 18], rng=rng)
    return tied[2:].mean(), tied[:2].mean()


@functools.cache
def _close_call() -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The first of some data sets on which DeLong's p rounds to 0.032."""
    for seed in range(10**4):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2, 1000)
        models = {"a": 1.2 * y + rng.normal(size=1000), "b": y + rng.normal(size=1000)}
        if round(fm.delong_test(y, *models.values()).pvalue, 3) == 0.032:
            break
    return y, models


def close_call(rng: Rng) -> bool:
    y, models = _close_call()
    return _any_alarm(y, list(models.values()), "roc_auc", rng=rng)


def twenty_segments(rng: Rng) -> bool:
    y = rng.integers(0, 2, 4000)
    models = [_labelled(rng, y, 0.8) for _ in "ab"]
    return _any_alarm(y, models, "accuracy", by=np.arange(4000) % 20, rng=rng)


def miscalibrated(rng: Rng, error: float) -> bool:
    p = rng.uniform(0, 0.9, 1000)
    return _covers(error, rng.random(1000) < p + error, p, "calibration_error", rng=rng)


def both_calibrated(rng: Rng) -> bool:
    first, second = rng.uniform(-0.35, 0.35, 1000), rng.uniform(-0.15, 0.15, 1000)
    y = rng.random(1000) < 0.5 + first + second
    return _any_alarm(y, [0.5 + first + second, 0.5 + second], "calibration_error", rng=rng)


def thousand_classes(rng: Rng, exactly: bool) -> bool:
    y = np.arange(50_000) % 1000 if exactly else rng.integers(0, 1000, 50_000)
    return _covers(0.7, y, _labelled(rng, y, 0.7, 1000), "f1_macro", rng=rng)


def zipf_classes(rng: Rng) -> bool:
    shares = 1 / np.arange(1, 101)
    y = rng.choice(100, 1000, p=shares / shares.sum())
    return _any_alarm(y, [_labelled(rng, y, 0.7, 100) for _ in "ab"], "balanced_accuracy", rng=rng)


def nearly_perfect(rng: Rng) -> bool:
    y, gap = np.arange(60) % 2, special.ndtri(0.99) * math.sqrt(2)
    return _any_alarm(y, [gap * y + rng.normal(size=60) for _ in "ab"], "roc_auc", rng=rng)


def heavy_weights(rng: Rng, rows: int) -> bool:
    y, weights = rng.integers(0, 2, rows), rng.lognormal(0, 2, rows)
    return _covers(0.8, y, _labelled(rng, y, 0.8), "accuracy", sample_weight=weights, rng=rng)


def unequal_clusters(rng: Rng) -> bool:
    cluster = np.arange(50).repeat(np.ceil(rng.lognormal(2.5, 1.5, 50)).astype(int))
    y = rng.integers(0, 2, len(cluster))
    predicted = _labelled(rng, y, rng.beta(8, 2, 50)[cluster])
    return _covers(0.8, y, predicted, "accuracy", cluster=cluster, rng=rng)


def forecasters(rng: Rng, memory: float) -> tuple[bool, bool]:
    errors = signal.lfilter([1], [1, -memory], rng.normal(size=(2, 600)))[:, 100:]
    y, truth = rng.normal(size=500), 1 / (1 - memory**2)
    models, options = dict(enumerate(y + errors)), {"time": np.arange(500), "rng": rng}
    table = fm.compare(y, models, "mean_squared_error", **options)
    low, high = table.results.interval("mean_squared_error", model=0)
    return table.to_records()[0]["pvalue"] <= 0.05, low <= truth <= high


def _noted(truth: float, *data: Any, rng: Rng) -> tuple[bool, bool, bool]:
    (record,) = fm.bootstrap(*data, rng=rng)
    covers, noted = record["low"] <= truth <= record["high"], "few rows" in (record["note"] or "")
    return covers, noted, covers or noted


def confident_errors(rng: Rng) -> tuple[bool, bool, bool]:
    y = rng.integers(0, 2, 1000)
    own = np.where(rng.random(1000) < 0.003, 1e-15, rng.uniform(0.5, 1, 1000))
    truth = 0.003 * -math.log(1e-15) + 0.997 * (1 - math.log(2))
    return _noted(truth, y, np.where(y, own, 1 - own), "log_loss", rng=rng)


def lognormal_target(rng: Rng) -> tuple[bool, bool, bool]:
    typical = rng.lognormal(0, 1, 1000)
    y = typical * rng.lognormal(-0.125, 0.5, 1000)
    return _noted(math.e * math.sqrt(math.expm1(0.25)), y, typical, "rmse", rng=rng)


def _interval_cases() -> Iterator[Case]:
    alarms, covers, partial = {"false alarms": RARELY}, {"covers": COVERS}, functools.partial
    section, eight = "Comparisons", "8 models with accuracies from 0.99 to 0.51, 5,000 rows"
    wrongly_tied = {"worse ones tied with the best": (0.0, 0.01)}
    for design, clusters in (("10 clusters", 10), ("1,000 resamples", None)):
        trial = partial(plainly_different, clusters=clusters)
        yield Case(section, f"{eight}, {design}", trial, wrongly_tied, 100, 3)
    yield Case(section, "8 equal models, 10 clusters", equal_in_ten_clusters, alarms, 1000, 30)
    ties = {"worse ones tied with the best": (0.0, 0.6), "equal ones tied": ALWAYS}
    name = "20 models, of which 18 are 4 points worse, 1,000 rows"
    yield Case(section, name, twenty_models, ties, 200, 5)
    name = "one data set with DeLong's p at 0.032, by seed"
    yield Case(section, name, close_call, {"significant": (0.98, 1.0)}, 100, 8)
    yield Case(section, "20 segments, equal models", twenty_segments, alarms, 600, 12)
    yield Case(section, "calibration error, two calibrated models", both_calibrated, alarms)
    name = "balanced accuracy, 100 classes of Zipf sizes, 1,000 rows"
    yield Case(section, name, zipf_classes, alarms)
    yield Case(section, "AUC 0.99, 60 rows", nearly_perfect, alarms, 1000, 150)
    for memory in (0.8, 0.0):
        name = f"MSE, AR(1) errors at {memory:g}, `time=` with 500 times"
        measures = {"false alarms": (0.0, 0.08), "covers": COVERS}
        yield Case(section, name, partial(forecasters, memory=memory), measures)

    section = "Intervals"
    for error in (0.0, 0.01, 0.02, 0.05):
        name, trial = (
            f"calibration error of {error:g}, 1,000 rows",
            partial(miscalibrated, error=error),
        )
        yield Case(section, name, trial, {"covers": (0.92, 1.0)}, 1000, 30)
    # Resamples vary the classes' sizes, which is cautious where a design has fixed them.
    for word, target in (("about", COVERS), ("exactly", (0.92, 1.0))):
        name = f"macro F1, 1,000 classes of {word} 50 rows"
        trial = partial(thousand_classes, exactly=word == "exactly")
        yield Case(section, name, trial, {"covers": target}, 600, 8)
    for rows in (200, 2000):
        name = f"accuracy, lognormal weights with σ = 2, {rows:,} rows"
        yield Case(section, name, partial(heavy_weights, rows=rows), covers)
    yield Case(section, "accuracy, 50 clusters of lognormal sizes", unequal_clusters, covers)
    noted = {"covers": None, "has the note": (0.5, 1.0), "either": (0.92, 1.0)}
    yield Case(section, "log loss, 0.3% confident errors, 1,000 rows", confident_errors, noted)
    yield Case(section, "RMSE of a lognormal target, 1,000 rows", lognormal_target, noted)


def _verdicts(model: Any, X: np.ndarray, y: np.ndarray, metric: str, **options: Any) -> list[str]:
    return [record["verdict"] for record in fm.diagnose(model, X, y, metric=metric, **options)]


def true_line(rng: Rng) -> tuple[bool, bool]:
    X, seed = rng.normal(size=(1000, 5)), int(rng.integers(2**31))
    y = X.sum(axis=1) + rng.normal(0, math.sqrt(5 * 3 / 7), 1000)
    found = [_verdicts(LinearRegression(), X, y, m, rng=seed) for m in ("rmse", "r2", "mae")]
    return all(each[-1] == "good fit" for each in found), found[0] == found[1]


def true_logistic(rng: Rng) -> bool:
    X = rng.normal(size=(1000, 5))
    y = rng.random(1000) < special.expit(0.7 * X.sum(axis=1))
    return _verdicts(LogisticRegression(), X, y, "log_loss", rng=rng)[-1] == "good fit"


def line_through_parabola(rng: Rng) -> bool:
    X = rng.random((500, 1))
    y = X[:, 0] ** 2 + rng.normal(0, 0.01, 500)
    return _verdicts(LinearRegression(), X, y, "r2", rng=rng)[-1] == "underfit"


def trees_on_noise(rng: Rng, metric: str) -> tuple[bool, bool]:
    X, y, tree = rng.normal(size=(400, 5)), rng.normal(size=400), DecisionTreeRegressor()
    if metric != "r2":
        y, tree = y > 0.5, DecisionTreeClassifier()
    depths = {"param_name": "max_depth", "param_range": [1, 5, 30]}
    records = fm.diagnose(tree, X, y, metric=metric, rng=rng, **depths).to_records()
    said = all("Nothing beats a constant" in record["evidence"] for record in records)
    return any(record["verdict"] == "good fit" for record in records), said


def bound_on_new_data(rng: Rng, bound: dict[str, float], metric: str) -> list[bool]:
    """Without `confidence_level`, and with it. The true rates are known in closed form."""
    y, ((name, limit),) = rng.integers(0, 2, 2000), bound.items()
    scores, missed = 2 * y + rng.normal(size=2000), []
    for level in (None, 0.95):
        cut = fm.best_threshold(y, scores, metric, confidence_level=level, **bound).threshold
        recall, fpr = special.ndtr(2 - cut), special.ndtr(-cut)
        found = {"min_recall": recall, "min_precision": recall / (recall + fpr), "max_fpr": fpr}
        missed.append(found[name] > limit if name == "max_fpr" else found[name] < limit)
    return missed


def bias_of_least_squares(rng: Rng) -> list[float]:
    X, slopes = rng.normal(size=(600, 20)), rng.normal(size=20)
    data = X[:100], X[:100] @ slopes + rng.normal(size=100), X[100:], X[100:] @ slopes
    return [
        fm.bias_variance_decomp(LinearRegression(), *data, "mse", 40, 0, sampling=each).bias
        for each in ("bootstrap", "disjoint")
    ]


def _tuning_cases() -> Iterator[Case]:
    section, good = "`diagnose`", {"good fit": (0.95, 1.0)}
    measures = {"good fit under RMSE, R² and MAE": (0.95, 1.0), "RMSE and R² agree": (1.0, 1.0)}
    yield Case(section, "the true linear model, R² 0.7, 1,000 rows", true_line, measures, 20, 1)
    yield Case(section, "the true logistic model, under log loss", true_logistic, good, 20, 1)
    name = "a line through x², noise 0.01"
    yield Case(section, name, line_through_parabola, {"underfit": (0.95, 1.0)}, 20, 1)
    for metric in ("r2", "accuracy", "f1", "roc_auc"):
        name, trial = (
            f"trees of depth 1, 5 and 30 on noise, {metric}",
            functools.partial(trees_on_noise, metric=metric),
        )
        measures = {"any good fit": NEVER, "says that nothing beats a constant": (0.95, 1.0)}
        yield Case(section, name, trial, measures, 40, 1)

    section, measures = (
        "`best_threshold`",
        {"missed on new data": None, "with 95% confidence": RARELY},
    )
    for name, limit, metric in (
        ("min_recall", 0.9, "precision"),
        ("min_precision", 0.9, "recall"),
        ("max_fpr", 0.05, "recall"),
    ):
        trial = functools.partial(bound_on_new_data, bound={name: limit}, metric=metric)
        yield Case(section, f"`{name}={limit}`, 2,000 rows", trial, measures)

    name = "unbiased least squares, 100 rows, 20 features, noise of variance 1"
    measures = {"squared bias, bootstrap": None, "squared bias, disjoint": (-0.03, 0.03)}
    yield Case("`bias_variance_decomp`", name, bias_of_least_squares, measures, 200, 20)


def all_cases() -> list[Case]:
    return [*_interval_cases(), *_tuning_cases()]
