"""States of many resamples at once. Each resample is a lane, and inner loops run across lanes.

Row i counts ``frequencies[units[i], lane]`` times in a lane.
"""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.losses import pinball
from fastmetrics.engines.cpu.kernels.primitives import prefetch, unsigned
from fastmetrics.engines.cpu.kernels.ranks import NEGATIVE, POSITIVE, PRECISION, WON, run_areas
from fastmetrics.engines.cpu.kernels.views import value_at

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
        counts, cell = frequencies[unsigned(units[row])], 0
        if cells is not None:
            cell = np.int64(cells[row])
        for field in range(values.shape[1]):
            value, totals = values[row, field], sums[unsigned(cell), field]
            for lane in range(len(counts)):
                totals[lane] += value * counts[lane]


@kernel
def add_areas(
    start: int,
    stop: int,
    units: Array,
    frequencies: Array,
    weights: Array | None,
    marks: Array,
    limits: Array,
    state: Out,
    settled: Out,
) -> None:
    """Scan rows in order of score into ``state[AREA_FIELDS, lane]``; TIED is left out.

    A mark is the row's label, plus 2 where a run ends. `settled` has the class weights at the
    last such end.
    """
    tps, fps, won, precision = state[POSITIVE], state[NEGATIVE], state[WON], state[PRECISION]
    last_tps, last_fps = settled[POSITIVE], settled[NEGATIVE]
    for row in range(start, stop):
        _fetch_ahead(frequencies, units, row)
        counts, weight = frequencies[unsigned(units[row])], value_at(weights, row)
        totals = state[unsigned(NEGATIVE - (marks[row] & 1))]
        for lane in range(len(counts)):
            totals[lane] += weight * counts[lane]
        if marks[row] & 2:
            for lane in range(len(counts)):
                tp, fp = tps[lane], fps[lane]
                area, _, precise = run_areas(last_tps[lane], last_fps[lane], tp, fp, limits[lane])
                won[lane] += area
                precision[lane] += precise
                last_tps[lane], last_fps[lane] = tp, fp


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
        counts, weight = frequencies[unsigned(units[row])], value_at(weights, row)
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
        counts, weight = frequencies[unsigned(units[row])], value_at(weights, row)
        for lane in range(len(counts)):
            totals[lane] += weight * counts[lane] * pinball(y[row], constants[lane], alpha)
