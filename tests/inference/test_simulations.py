"""Quick, seeded versions of `make simulate`. Each allows for its own few trials."""

import numpy as np
import pytest
from scipy.stats import binom, sem

from benchmarks import scenarios
from benchmarks.simulations import CASES, averaged, trials_of


def is_plausible(mean, trials, low, high):
    """Whether some rate from `low` to `high` gives so extreme a share in 2% of runs."""
    hits = mean * trials
    return min(binom.cdf(np.ceil(hits), trials, low), binom.sf(hits - 1, trials, high)) > 0.02


@pytest.mark.parametrize("case", CASES, ids=str)
def test_hard_case(case):
    found = case.run(range(case.quick_trials))
    for (measure, target), values in zip(case.measures.items(), found.T, strict=True):
        if target is not None and measure.startswith("squared"):
            assert abs(values.mean()) < target[1] + 2 * sem(values)
        elif target is not None:
            assert is_plausible(values.mean(), len(values), *target), measure


@pytest.mark.parametrize(
    ("scenario", "task", "trials"),
    [
        *((scenarios.Scenario(200), task, 30) for task in scenarios.TASKS),
        (scenarios.Scenario(400, "uniform", 200), scenarios.REGRESSION, 100),
        (scenarios.Scenario(10_001, "lognormal", twins=True), scenarios.REGRESSION, 20),
    ],
    ids=str,
)
def test_default_metrics(scenario, task, trials):
    rates = averaged(trials_of(scenario, task, None, "bca", range(trials)))
    for metric, (covered, alarms) in rates.items():
        assert is_plausible(covered, trials, 0.92, 1.0), metric
        assert is_plausible(alarms, trials, 0.0, 0.07), metric
    assert np.mean([covered for covered, _ in rates.values()]) < 0.995
