"""How often intervals cover the truth, and how often comparisons reject equal models.

python -m benchmarks.simulations [trials]
"""

import functools
import itertools
import math
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import fastmetrics as fm

TRIALS = 2000
METRICS = ("roc_auc", "f1", "accuracy", "mean_squared_error", "r2")
SEPARATION = 0.8416  # half the distance between the classes' means: accuracy is 0.8
ERROR_VARIANCE = 0.25


class Scenario(NamedTuple):
    rows: int
    weighted: bool = False
    clusters: int | None = None
    prevalence: float = 0.5
    heavy_tails: bool = False

    def __str__(self) -> str:
        traits = {
            "weighted": self.weighted,
            f"{self.clusters} clusters": self.clusters,
            f"{self.prevalence:.0%} positives": self.prevalence != 0.5,
            "t(5) errors": self.heavy_tails,
        }
        return ", ".join([f"{self.rows:,} rows", *(name for name, on in traits.items() if on)])

    def truth(self, metric: str) -> float:
        right, share = special.ndtr(SEPARATION), self.prevalence
        return {
            "roc_auc": special.ndtr(SEPARATION * math.sqrt(2)),
            "accuracy": right,
            "f1": 2 * share * right / (2 * share * right + 1 - right),
            "mean_squared_error": ERROR_VARIANCE,
            "r2": 1 - ERROR_VARIANCE,
        }[metric]

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Of unit variance. Rows of one cluster share half of it."""
        own = (
            rng.standard_t(5, self.rows) * math.sqrt(3 / 5)
            if self.heavy_tails
            else rng.normal(size=self.rows)
        )
        if not self.clusters:
            return own
        return (own + np.resize(rng.normal(size=self.clusters), self.rows)) / math.sqrt(2)

    def draw(
        self, metric: str, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray], dict[str, Any]]:
        """The truth, two equally good models, and the options that the design calls for."""
        options: dict[str, Any] = {"rng": rng}
        if self.weighted:
            options["sample_weight"] = rng.uniform(0.2, 3, self.rows)
        if self.clusters:
            options["cluster"] = np.arange(self.rows) % self.clusters
        if metric in METRICS[3:]:
            y = rng.normal(size=self.rows)
            return y, [y + math.sqrt(ERROR_VARIANCE) * self.noise(rng) for _ in "ab"], options
        y = 1 * (rng.random(self.rows) < self.prevalence)
        return (
            y,
            [special.expit((2 * y - 1) * (SEPARATION + self.noise(rng))) for _ in "ab"],
            options,
        )


FRIENDLY = [Scenario(rows, weighted) for rows in (200, 5000) for weighted in (False, True)]
FRIENDLY += [Scenario(5000, clusters=200)]
HARD = [
    Scenario(200, heavy_tails=True),
    Scenario(5000, heavy_tails=True),
    Scenario(500, prevalence=0.02),
    Scenario(500, clusters=10),
]


def _rate(trial: Any, scenario: Scenario, metric: str, trials: int) -> float:
    with warnings.catch_warnings(action="ignore"):
        draws = (
            scenario.draw(metric, np.random.default_rng([seed, scenario.rows]))
            for seed in range(trials)
        )
        return float(np.mean([trial(*each) for each in draws]))


def coverage(scenario: Scenario, metric: str, trials: int, method: str = "bca") -> float:
    """An interval with NaN bounds counts as a miss."""

    def covers(y: np.ndarray, models: list[np.ndarray], options: dict[str, Any]) -> bool:
        low, high = fm.bootstrap(y, models[0], metric, method=method, **options).interval(metric)
        return low <= scenario.truth(metric) <= high

    return _rate(covers, scenario, metric, trials)


def false_alarms(scenario: Scenario, metric: str, trials: int) -> float:
    def rejects(y: np.ndarray, models: list[np.ndarray], options: dict[str, Any]) -> bool:
        (record,) = fm.compare(y, dict(enumerate(models)), metric, **options)
        return record["pvalue"] <= 0.05

    return _rate(rejects, scenario, metric, trials)


def _applies(scenario: Scenario, metric: str) -> bool:
    regression = metric in METRICS[3:]
    return scenario.prevalence == 0.5 if regression else not scenario.heavy_tails


def _table(measure: Any, scenarios: list[Scenario], trials: int) -> str:
    cases = [case for case in itertools.product(scenarios, METRICS) if _applies(*case)]
    found = dict(
        zip(cases, Parallel(-1)(delayed(measure)(*case, trials) for case in cases), strict=True)
    )
    lines = ["| data | ROC AUC | F1 | accuracy | MSE | R² |", "| --- |" + " ---: |" * len(METRICS)]
    for scenario in scenarios:
        cells = (f"{found[scenario, m]:.1%}" if (scenario, m) in found else "" for m in METRICS)
        lines.append(f"| {scenario} | {' | '.join(cells)} |")
    return "\n".join(lines)


def page(trials: int) -> str:
    plain = functools.partial(coverage, method="percentile")
    return f"""# How well the intervals hold

Written by `make simulate`. Each figure is the share of {trials:,} seeded trials, so its standard
error is about {math.sqrt(0.05 * 0.95 / trials):.1%}.

Errors are normal, classes balanced and accuracy 0.8, unless the row says otherwise. Weights are
uniform from 0.2 to 3. Rows of one cluster share half their error's variance. An interval with NaN
bounds counts as a miss.

## Coverage of the default 95% interval

{_table(coverage, FRIENDLY, trials)}

## Hard cases

The default interval:

{_table(coverage, HARD, trials)}

The percentile interval, which has no correction:

{_table(plain, HARD, trials)}

## How often `compare` finds p ≤ 0.05 between equally good models

{_table(false_alarms, [*FRIENDLY, HARD[-1]], trials)}
"""


if __name__ == "__main__":
    text = page(int(sys.argv[1]) if len(sys.argv) > 1 else TRIALS)
    (Path(__file__).parents[1] / "docs/coverage.md").write_text(text)
    print(text)
