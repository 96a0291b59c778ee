"""Writes docs/coverage.md: how often intervals, comparisons and verdicts are right.

python -m benchmarks.simulations
"""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from benchmarks import board_cases, hard_cases
from benchmarks.hard_cases import Case
from benchmarks.scenarios import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Scenario

TRIALS, LARGE_TRIALS, _CHUNKS = 1000, 400, 4
CASES = [*hard_cases.all_cases(), *board_cases.all_cases()]
Rates = dict[str, np.ndarray]  # for each metric, its coverage and its false alarms

FRIENDLY = [Scenario(rows, weights) for rows in (200, 5000) for weights in (None, "uniform")]
FRIENDLY += [Scenario(5000, clusters=200)]
SMALLER = [Scenario(300), Scenario(1000, "uniform"), Scenario(1000, clusters=100)]
FEW_CLUSTERS = Scenario(500, clusters=10)
SCENARIOS = {
    BINARY: [*FRIENDLY, Scenario(500, prevalence=0.02), FEW_CLUSTERS],
    REGRESSION: [*FRIENDLY, *(Scenario(n, heavy_tails=True) for n in (200, 5000)), FEW_CLUSTERS],
    MULTICLASS: SMALLER,
    MULTILABEL: SMALLER,
}
AROUND_THE_SWITCH = [
    scenario
    for rows in (10_000, 10_001, 320_000)
    for scenario in (
        Scenario(rows),
        Scenario(rows, prevalence=round(60 / rows, 4)),
        Scenario(rows, "lognormal"),
        Scenario(rows, twins=True),
    )
]
LARGE_METRICS = {BINARY: ["roc_auc", "average_precision", "f1", "log_loss"], REGRESSION: ["r2"]}


def trials_of(scenario: Scenario, task: str, metrics: Any, method: str, seeds: range) -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return [scenario.trial(task, metrics, method, seed) for seed in seeds]


def averaged(trials: list[Any]) -> Rates:
    return {metric: np.mean([each[metric] for each in trials], axis=0) for metric in trials[0]}


def _in_parallel(run: Callable[[range], Any], trials: int) -> list[Any]:
    chunks = Parallel(-1)(delayed(run)(range(at, trials, _CHUNKS)) for at in range(_CHUNKS))
    return list(itertools.chain(*chunks))


def _rates(scenario: Scenario, task: str, metrics: Any, trials: int, method: str = "bca") -> Rates:
    run = functools.partial(trials_of, scenario, task, metrics, method)
    return averaged(_in_parallel(run, trials))


def _grid(rows: dict[str, Rates]) -> str:
    metrics = list(dict.fromkeys(itertools.chain(*rows.values())))
    lines = [f"| data | {' | '.join(metrics)} |", "| --- |" + " ---: |" * len(metrics)]
    for name, rates in rows.items():
        cells = ("{:.1f} / {:.1f}".format(*100 * rates[m]) if m in rates else "" for m in metrics)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def default_sets() -> Iterator[str]:
    for task, scenarios in SCENARIOS.items():
        rows = {str(each): _rates(each, task, None, TRIALS) for each in scenarios}
        if FEW_CLUSTERS in scenarios:
            name = f'{FEW_CLUSTERS}, `method="percentile"`'
            rows[name] = _rates(FEW_CLUSTERS, task, None, TRIALS, "percentile")
        yield f"### {task.capitalize()}\n\n{_grid(rows)}"


def large_data() -> str:
    rows: dict[str, Rates] = {str(each): {} for each in AROUND_THE_SWITCH}
    for scenario, (task, metrics) in itertools.product(AROUND_THE_SWITCH, LARGE_METRICS.items()):
        if task == BINARY or scenario.prevalence == 0.5:
            rows[str(scenario)] |= _rates(scenario, task, metrics, LARGE_TRIALS)
    return _grid(rows)


def case_lines(case: Case) -> Iterator[str]:
    means = np.mean(_in_parallel(case.run, case.trials), axis=0)
    for index, ((measure, target), mean) in enumerate(
        zip(case.measures.items(), means, strict=True)
    ):
        shown = "{:.3f}" if measure.startswith("squared") else "{:.1%}"
        wanted = " to ".join(dict.fromkeys(map(shown.format, target or ()))).replace(".0%", "%")
        missed = ", **missed**" * bool(target and not target[0] <= mean <= target[1])
        first = ("", "") if index else (case.name, f"{case.trials:,}")
        yield f"| {' | '.join(first)} | {measure} | {shown.format(mean)} | {wanted}{missed} |"


def case_tables() -> Iterator[str]:
    for section, cases in itertools.groupby(CASES, lambda case: case.section):
        lines = [
            "| case | trials | measure | found | target |",
            "| --- | ---: | --- | ---: | --- |",
        ]
        lines += [line for case in cases for line in case_lines(case)]
        yield f"### {section}\n\n" + "\n".join(lines)


def page() -> str:
    gap = "\n\n"
    return f"""# How well the intervals hold

Written by `make simulate`, from seeded trials under the default settings. An interval with NaN
bounds counts as a miss. A share near 95% has a standard error of 0.7% in 1,000 trials, and of 1.1%
in 400. `scenarios.py`, `hard_cases.py` and `board_cases.py` in `benchmarks/` make the data.

## The default metrics

Each of {TRIALS:,} trials compares two equally good models. A cell has two percentages: how often
the 95% interval covers the truth, and how often p is at most 0.05. The targets are 92 to 98, and at
most 7. The rows with 2% positives or 10 clusters are too thin for that, and their intervals come
with a note that says so.

Errors are normal, classes balanced and binary accuracy 0.8, unless the row says otherwise. Uniform
weights run from 0.2 to 3. Rows of one cluster share half their error's variance.

{gap.join(default_sets())}

## Large data

The same, in {LARGE_TRIALS} trials, on either side of the switch to
[blocks](uncertainty.md#large-data).
Lognormal weights have σ = 2. The errors of near twins have a correlation of 0.9999.

{large_data()}

## Hard cases

A false alarm is any adjusted p of at most 0.05 among equally good models.

{gap.join(case_tables())}
"""


if __name__ == "__main__":
    text = page()
    (Path(__file__).parents[1] / "docs/coverage.md").write_text(text)
    print(text)
