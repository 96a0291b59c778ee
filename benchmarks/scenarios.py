"""Simulated data with two equally good models, and the true value of each default metric."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import fastmetrics as fm

SEPARATION = 0.8416  # half the distance between the classes' means: accuracy is 0.8
ERROR_VARIANCE = 0.25
CLASSES = LABELS = 3
TASKS = BINARY, REGRESSION, MULTICLASS, MULTILABEL = (
    "binary",
    "regression",
    "multiclass",
    "multilabel",
)


def _scores(task: str, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
    if task == REGRESSION:
        return y + math.sqrt(ERROR_VARIANCE) * noise
    if task == MULTICLASS:
        return special.softmax(noise + 2 * (y[:, None] == np.arange(CLASSES)), axis=1)
    return special.expit((2 * y - 1) * (SEPARATION + noise))


@functools.cache
def _truths(task: str, prevalence: float, heavy_tails: bool) -> dict[str, float]:
    """In closed form, on a fine grid of quantiles, or else from 4e6 rows."""
    if task == REGRESSION:
        mean = 4 / (math.pi * math.sqrt(3)) if heavy_tails else math.sqrt(2 / math.pi)
        return {
            "r2": 1 - ERROR_VARIANCE,
            "root_mean_squared_error": math.sqrt(ERROR_VARIANCE),
            "mean_absolute_error": math.sqrt(ERROR_VARIANCE) * mean,
        }
    if task == MULTICLASS:
        rng = np.random.default_rng(0)
        y = np.arange(4_000_000) % CLASSES
        return fm.evaluate(y, _scores(task, y, rng.normal(size=(len(y), CLASSES)))).to_dict()
    y, grid = np.repeat([0, 1], 10**6), special.ndtri((np.arange(10**6) + 0.5) / 10**6)
    weights = np.where(y, prevalence, 1 - prevalence)
    found = fm.evaluate(y, _scores(task, y, np.tile(grid, 2)), sample_weight=weights).to_dict()
    averages = {"f1_micro": found["f1"], "f1_macro": found["f1"]}
    return found | averages | {"hamming_loss": 1 - found["accuracy"]}


class Scenario(NamedTuple):
    rows: int
    weights: str | None = None  # "uniform" or "lognormal"
    clusters: int | None = None
    prevalence: float = 0.5
    heavy_tails: bool = False
    twins: bool = False  # whether the models are nearly identical

    def __str__(self) -> str:
        traits = {
            f"{self.weights} weights": self.weights,
            f"{self.clusters} clusters": self.clusters,
            f"{100 * self.prevalence:g}% positives": self.prevalence != 0.5,
            "t(5) errors": self.heavy_tails,
            "near twins": self.twins,
        }
        return ", ".join([f"{self.rows:,} rows", *(name for name, on in traits.items() if on)])

    def truths(self, task: str) -> dict[str, float]:
        return _truths(task, self.prevalence, self.heavy_tails)

    def _noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Of unit variance. Rows of one cluster share half of it."""
        if self.heavy_tails:
            return rng.standard_t(5, shape) * math.sqrt(3 / 5)
        own = rng.normal(size=shape)
        if not self.clusters:
            return own
        shared = rng.normal(size=(self.clusters, *shape[1:]))
        return (own + shared[np.arange(self.rows) % self.clusters]) / math.sqrt(2)

    def draw(
        self, task: str, seed: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, Any]]:
        """The truth, the models, and the options that the design calls for."""
        rng, rows = np.random.default_rng([seed, self.rows]), self.rows
        options: dict[str, Any] = {"rng": rng}
        if self.weights:
            is_heavy = self.weights == "lognormal"
            weights = rng.lognormal(0, 2, rows) if is_heavy else rng.uniform(0.2, 3, rows)
            options["sample_weight"] = weights
        if self.clusters:
            options["cluster"] = np.arange(rows) % self.clusters
        shape = {MULTICLASS: (rows, CLASSES), MULTILABEL: (rows, LABELS)}.get(task, (rows,))
        if task in (REGRESSION, MULTICLASS):
            y = rng.normal(size=rows) if task == REGRESSION else rng.integers(0, CLASSES, rows)
        else:
            y = 1 * (rng.random(shape) < self.prevalence)
        noises = [self._noise(rng, shape) for _ in "ab"]
        if self.twins:
            shared = self._noise(rng, shape)
            noises = [math.sqrt(1 - 0.01**2) * shared + 0.01 * each for each in noises]
        return y, {"a": _scores(task, y, noises[0]), "b": _scores(task, y, noises[1])}, options

    def trial(self, task: str, metrics: Any, method: str, seed: int) -> dict[str, list[float]]:
        """For each metric: the share of the intervals that cover, and whether p is at most 5%."""
        y, models, options = self.draw(task, seed)
        table, truths = fm.compare(y, models, metrics, method=method, **options), self.truths(task)
        found = {record["metric"]: [0.0, record["pvalue"] <= 0.05] for record in table}
        for record in table.results:
            found[record["metric"]][0] += (
                record["low"] <= truths[record["metric"]] <= record["high"]
            ) / 2
        return found
