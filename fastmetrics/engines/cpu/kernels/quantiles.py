"""Weighted quantiles: narrowing many rows to a few, and reading a quantile off sorted keys."""

import math

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.keys import is_usable, score_of
from fastmetrics.engines.cpu.kernels.primitives import add_unordered, select, unsigned
from fastmetrics.engines.cpu.kernels.views import part, stack_array, value_at

BELOW, INSIDE, ABOVE, KEPT = range(4)

# A running weight this close to its target, relative to the total, has met it: equal fractional
# weights then give the unweighted quantile, whatever their rounding.
TIE_TOLERANCE = 2.0**-47
_TILE_ROWS = 512


@kernel
def keep_between(
    y: Array,
    p: Array | None,
    weights: Array | None,
    start: int,
    stop: int,
    tally: Out,
    low: float,
    high: float,
    kept: Out,
    kept_weights: OptionalOut,
) -> bool:
    """Append the values from `low` to `high` to `kept`, which has room for one more.

    A value is ``|y - p|``, or y without `p`. `tally` gains the weights BELOW, INSIDE and ABOVE,
    and the rows KEPT. Give up on a bad value or weight.
    """
    values, wanted = stack_array(_TILE_ROWS, np.float64), stack_array(_TILE_ROWS, np.uint8)
    count = np.int64(tally[KEPT])
    for first in range(start, stop, _TILE_ROWS):
        last = min(first + _TILE_ROWS, stop)
        ys, ps, ws = part(y, first, last), part(p, first, last), part(weights, first, last)
        below = inside = above = 0.0
        usable = 0
        for row in range(len(ys)):
            value, weight = value_at(ys, row), value_at(ws, row)
            if p is not None:
                value = abs(value - value_at(ps, row))
            usable += is_usable(value, weight)
            between = (value >= low) & (value <= high)
            values[row], wanted[row] = value, between
            below = add_unordered(below, select(value < low, weight, 0.0))
            inside = add_unordered(inside, select(between, weight, 0.0))
            above = add_unordered(above, select(value > high, weight, 0.0))
        if usable != len(ys):
            return True
        for row in range(len(ys)):
            kept[unsigned(count)] = values[row]
            if kept_weights is not None:
                kept_weights[unsigned(count)] = value_at(ws, row)
            count += wanted[row]
        tally[BELOW] += below
        tally[INSIDE] += inside
        tally[ABOVE] += above
    tally[KEPT] = count
    return False


@helper
def _walk(weights: Array | None, start: int, stop: int, target: float) -> tuple[int, float]:
    """The first row at which the running weight reaches `target` (or the last), and that weight."""
    if weights is None:
        rows = max(min(math.ceil(min(target, 2.0**62)), stop - start), 1)
        return start + rows - 1, float(rows)
    total = lost = 0.0
    for row in range(start, stop):
        grown = total + weights[row]
        lost += min(total, weights[row]) - (grown - max(total, weights[row]))
        total = grown
        if total + lost >= target:
            return row, total + lost
    return stop - 1, total + lost


@kernel
def read_quantiles(
    keys: Array,
    weights: Array | None,
    bounds: Array,
    level: float,
    below: float,
    above: float,
    quantiles: Out,
) -> None:
    """Write each list's quantile, averaging two values where it falls between them.

    List i has its scores above zero from ``bounds[2 * i]``, and the rest from the next bound.
    `below` and `above` weigh rows that were left out. An empty list gives NaN.
    """
    for index in range(len(quantiles)):
        start, zero, stop = bounds[2 * index], bounds[2 * index + 1], bounds[2 * index + 2]
        if start == stop:
            quantiles[index] = math.nan
            continue
        total = below + above + _walk(weights, start, stop, math.inf)[1]
        target, slack = (1.0 - level) * total - above, TIE_TOLERANCE * total
        row, reached = _walk(weights, start, stop, target - slack)
        row = stop - 1 if level == 0.0 else row
        value = score_of(keys[row], row < zero)
        if row + 1 < stop and 0.0 < level < 1.0 and reached <= target + slack:
            value = 0.5 * value + 0.5 * score_of(keys[row + 1], row + 1 < zero)
        quantiles[index] = value
