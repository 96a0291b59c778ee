"""States of many resamples at once. Each resample is a lane, and inner loops run across lanes.

Row i counts ``frequencies[units[i], lane]`` times in a lane.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import prefetch, select, unsigned
from fastmetrics.engines.cpu.kernels.ranks import (
    NEGATIVE,
    NEGATIVE_ABOVE,
    POSITIVE,
    POSITIVE_ABOVE,
    VALUES,
    Folds,
    in_turn,
)
from fastmetrics.engines.cpu.kernels.views import code_at, value_at
from fastmetrics.engines.terms import pinball

_AHEAD = 12  # rows in sorted order lie anywhere, so their frequencies are fetched early


@helper
def _fetch_ahead(frequencies: Array, units: Array, row: int) -> None:
    prefetch(frequencies, np.int64(units[min(row + _AHEAD, len(units) - 1)]) * frequencies.shape[1])


@kernel
def add_by_cell(
    start: int,
    stop: int,
    units: Array,
    frequencies: Array,
    values: Array,
    cells: Array | None,
    sums: Out,
) -> None:
    """Add ``values[row, field]`` to ``sums[cell, field, lane]``. Without `cells`, to cell 0."""
    for row in range(start, stop):
        counts, cell = (
            frequencies[code_at(units, row, len(frequencies))],
            code_at(cells, row, len(sums)),
        )
        for field in range(values.shape[1]):
            value, totals = values[row, field], sums[cell, field]
            for lane in range(len(counts)):
                totals[lane] += value * counts[lane]


def _over_lanes(index: int, term: Callable[..., float], largest: bool) -> Callable[..., None]:
    def fold_run(folds: Array, tps: Array, fps: Array, parameters: Any) -> None:
        ones, zeros, values = folds[POSITIVE], folds[NEGATIVE], folds[VALUES + index]
        last_tps, last_fps, own = folds[POSITIVE_ABOVE], folds[NEGATIVE_ABOVE], parameters[index]
        for at in range(len(tps)):
            found = term(last_tps[at], last_fps[at], tps[at], fps[at], ones[at], zeros[at], own)
            # A run that is not in the resample is no run at all.
            found = select((tps[at] > last_tps[at]) | (fps[at] > last_fps[at]), found, 0.0)
            values[at] = max(values[at], found) if largest else values[at] + found

    return fold_run


@functools.cache
def lane_folds_kernel(folds: Folds) -> Callable[..., None]:
    fold_run = in_turn(_over_lanes, folds)

    @kernel
    @specialised
    def fold_lanes(
        start: int,
        stop: int,
        units: Array,
        frequencies: Array,
        weights: Array | None,
        marks: Array,
        parameters: Any,
        running: Out,
        out: Out,
    ) -> None:
        """Fold rows in order of score into ``out[fields, lane]``, with `running` class weights.

        A mark is the row's label, plus 2 where a run ends.
        """
        tps, fps = running[POSITIVE], running[NEGATIVE]
        last_tps, last_fps = out[POSITIVE_ABOVE], out[NEGATIVE_ABOVE]
        for row in range(start, stop):
            _fetch_ahead(frequencies, units, row)
            counts, weight = (
                frequencies[code_at(units, row, len(frequencies))],
                value_at(weights, row),
            )
            totals = running[unsigned(NEGATIVE - (marks[row] & 1))]
            for lane in range(len(counts)):
                totals[lane] += weight * counts[lane]
            if marks[row] & 2:
                fold_run(out, tps, fps, parameters)
                for lane in range(len(counts)):
                    last_tps[lane], last_fps[lane] = tps[lane], fps[lane]

    return fold_lanes


@kernel
def count_below(
    start: int,
    stop: int,
    units: Array,
    frequencies: Array,
    weights: Array | None,
    targets: Array,
    running: Out,
    counted: Out,
) -> None:
    """Count the rows at which each lane's `running` weight is below ``targets[2, lane]``."""
    for row in range(start, stop):
        _fetch_ahead(frequencies, units, row)
        counts, weight = frequencies[code_at(units, row, len(frequencies))], value_at(weights, row)
        for lane in range(len(counts)):
            running[lane] += weight * counts[lane]
            counted[0, lane] += running[lane] < targets[0, lane]
            counted[1, lane] += running[lane] < targets[1, lane]


@kernel
def add_pinball(
    start: int,
    stop: int,
    units: Array,
    frequencies: Array,
    weights: Array | None,
    y: Array,
    constants: Array,
    alpha: float,
    totals: Out,
) -> None:
    """Add the pinball loss of `y` from each lane's constant."""
    for row in range(start, stop):
        counts, weight = frequencies[code_at(units, row, len(frequencies))], value_at(weights, row)
        for lane in range(len(counts)):
            totals[lane] += weight * counts[lane] * pinball(y[row], constants[lane], alpha)
