"""Sums of outcome minus probability, by bin of probability."""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import select, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, part, stack_array, value_at

_TILE_ROWS = 512


@helper
def bin_of(probability: float, bins: int) -> int:
    """Which of `bins` equal parts of [0, 1], each closed above, holds a valid probability."""
    index = np.int64(probability * bins)
    # Edges are ``i / bins`` as rounded, so that a probability of 0.3 lies on an edge.
    index -= probability <= index / bins
    index += probability > (index + 1) / bins
    return max(min(index, bins - 1), 0)


@kernel
def add_gaps(
    outcomes: Array,
    probabilities: Array,
    weights: Array | None,
    groups: Array | None,
    start: int,
    stop: int,
    state: Out,
    bins: int,
) -> bool:
    """Add w·(outcome - probability) and w to ``state[0][groups * bins, 2]``, through ``state[1]``.

    Give up on a probability outside [0, 1].
    """
    totals, pending, count = state[0], state[1], state.shape[1] // bins
    found, unflushed = stack_array(_TILE_ROWS, np.int64), 0
    for first in range(start, stop, _TILE_ROWS):
        last = min(first + _TILE_ROWS, stop)
        ys, ps = part(outcomes, first, last), part(probabilities, first, last)
        ws, valid = part(weights, first, last), 0
        for row in range(len(ys)):
            inside = (ps[row] >= 0) & (ps[row] <= 1)
            valid += inside
            found[row] = bin_of(select(inside, value_at(ps, row), 0.0), bins)
            found[row] += bins * np.int64(code_at(groups, first + row, count))
        if valid != len(ys):
            return True
        for row in range(len(ys)):
            weight, index = value_at(ws, row), unsigned(found[row])
            pending[index, 0] += weight * (value_at(ys, row) - value_at(ps, row))
            pending[index, 1] += weight
        unflushed += len(ys)
        if last == stop or unflushed >= max(4 * _TILE_ROWS, len(totals)):
            for cell in range(len(totals)):
                for field in range(2):
                    totals[cell, field] += pending[cell, field]
                    pending[cell, field] = 0.0
            unflushed = 0
    return False


@kernel
def write_bins(probabilities: Array, found: Out, start: int, stop: int, bins: int) -> None:
    for row in range(start, stop):
        found[unsigned(row)] = bin_of(value_at(probabilities, row), bins)
