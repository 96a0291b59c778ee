"""Simulated leaderboards, for each design: equal models, spread ones, and a plain gap."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

import fastmetrics as fm
from benchmarks.hard_cases import ALWAYS, COVERS, RARELY, Case, Rng

MODELS = 5
Table = tuple[dict[str, np.ndarray], dict[str, Any]]  # and the arguments that describe it


def _long(values: np.ndarray, *roles: str, **options: Any) -> Table:
    names = ("model", *roles)
    columns = dict(zip(names, (each.ravel() for each in np.indices(values.shape)), strict=True))
    return columns | {"value": values.ravel()}, {role: role for role in roles} | options


def _right(rng: Rng, means: np.ndarray, shape: tuple[int, ...], *effects: np.ndarray) -> np.ndarray:
    """Items that are right or wrong, by chances that `effects` move about the `means`."""
    return 1.0 * (rng.random(shape) < means.reshape(-1, *[1] * (len(shape) - 1)) + sum(effects))


def items(rng: Rng, means: np.ndarray) -> Table:
    return _long(_right(rng, means, (MODELS, 1000), rng.uniform(-0.2, 0.2, 1000)), "item")


def _clustered(table: Table) -> Table:
    columns, options = table
    return columns | {"topic": columns["item"] // 20}, options | {"cluster": "topic"}


def _by_topic(rng: Rng, rows: int) -> np.ndarray:
    return (rng.uniform(-0.1, 0.1, 50) + rng.uniform(-0.1, 0.1, (rows, 50))).repeat(20, axis=1)


def clusters(rng: Rng, means: np.ndarray) -> Table:
    return _clustered(_long(_right(rng, means, (MODELS, 1000), _by_topic(rng, MODELS)), "item"))


def runs(rng: Rng, means: np.ndarray) -> Table:
    return _long(means[:, None] + rng.normal(0, 0.02, (MODELS, 5)), "run")


def runs_and_items(rng: Rng, means: np.ndarray) -> Table:
    effects = rng.normal(0, 0.02, (MODELS, 5, 1)), rng.uniform(-0.1, 0.1, (MODELS, 1, 1000))
    return _long(
        _right(rng, means, (MODELS, 5, 1000), *effects, rng.uniform(-0.1, 0.1, 1000)), "run", "item"
    )


def runs_and_clusters(rng: Rng, means: np.ndarray) -> Table:
    effects = rng.normal(0, 0.02, (MODELS, 5, 1)), _by_topic(rng, MODELS)[:, None]
    return _clustered(_long(_right(rng, means, (MODELS, 5, 1000), *effects), "run", "item"))


def folds(rng: Rng, means: np.ndarray) -> Table:
    """Three repeats of five folds of one sample, with some noise from each fit."""
    rows = _right(rng, means, (MODELS, 1500), rng.uniform(-0.2, 0.2, 1500))
    splits = (KFold(5, shuffle=True, random_state=seed).split(rows.T) for seed in range(3))
    values = np.column_stack([rows[:, test].mean(axis=1) for _, test in itertools.chain(*splits)])
    return _long(values + rng.normal(0, 0.005, values.shape), "run", test_share=0.2)


def datasets(rng: Rng, means: np.ndarray) -> Table:
    return _long(
        means[:, None] + rng.normal(0, 0.1, 14) + rng.normal(0, 0.02, (MODELS, 14)), "dataset"
    )


def datasets_and_runs(rng: Rng, means: np.ndarray) -> Table:
    values = datasets(rng, means)[0]["value"].reshape(MODELS, 14, 1)
    return _long(values + rng.normal(0, 0.02, (MODELS, 14, 3)), "dataset", "run")


def trial(rng: Rng, design: Callable[[Rng, np.ndarray], Table]) -> list[float]:
    def board(means: np.ndarray) -> Any:
        columns, options = design(rng, means)
        return fm.leaderboard(columns, rng=rng, **options)

    equal, steps = board(np.full(MODELS, 0.6)), 0.6 - 0.02 * np.arange(MODELS)
    apart = any(each["pvalue_adjusted"] <= 0.05 for each in equal.comparisons)
    spread, gap = (
        board(steps).to_records(),
        board(0.55 + 0.1 * (np.arange(MODELS) == 0)).to_records(),
    )
    return [
        apart or any(each["tied_with_best"] is False for each in equal),
        np.mean([each["low"] <= 0.6 <= each["high"] for each in equal]),
        all(each["rank_low"] <= each["model"] + 1 <= each["rank_high"] for each in spread),
        np.mean([each["tied_with_best"] is False for each in gap if each["model"]]),
    ]


def all_cases() -> Iterator[Case]:
    measures = {
        "equal models told apart": RARELY,
        "a mean is covered": COVERS,
        "all ranks are covered, 2 points apart": ALWAYS,
        "a gap of 10 points is found": (0.9, 1.0),
    }
    for name, design in {
        "1,000 items": items,
        "1,000 items in 50 clusters": clusters,
        "5 seeds with a deviation of 2 points": runs,
        "those seeds, each on 1,000 items": runs_and_items,
        "those seeds, on items in 50 clusters": runs_and_clusters,
        "3 repeats of 5 folds": folds,
        "14 data sets": datasets,
        "14 data sets, 3 seeds each": datasets_and_runs,
    }.items():
        section, run = f"Leaderboards of {MODELS} models", functools.partial(trial, design=design)
        yield Case(section, name, run, measures, 600, 5 if "3 seeds" in name else 15)
