"""Fixed bins for scores of any range, numbered as the scores ascend.

There are five regions: up to -1, from there to 0, to 0.5, to 1, and above. Within each, bins follow
the logarithm of the score's size or, between 0.5 and 1, of its distance from 1. They are finest
where that is near 0: 4,096 to a doubling at first, and half as many each time the number of
doublings doubles. Zero and one have bins to themselves.
"""

import math

import numpy as np

from fastmetrics.engines.cpu.kernels.elementary import leading_bits
from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.keys import flip_negative, is_usable
from fastmetrics.engines.cpu.kernels.primitives import from_bits, prefetch, select, to_bits
from fastmetrics.engines.cpu.kernels.views import part, stack_array, value_at

REGION_BINS = 73_760
ZERO_BIN, ONE_BIN, BINS = 2 * REGION_BINS, 4 * REGION_BINS + 1, 5 * REGION_BINS + 2
_ONE_HEAD = 0x3FF00000  # the upper half of the bits of 1.0
_TILE_ROWS = 512


@helper
def _steps(size: float) -> float:
    """The bits of a float are close to its logarithm, so this takes one of a logarithm."""
    distance = abs(leading_bits(size, 32) - _ONE_HEAD) + 2.0**21
    return leading_bits(distance, 39) - ((1023 + 21) << 13)


@helper
def _bin_within_unit(score: float) -> float:
    steps = _steps(2.0 * select(score > 0.5, 1.0 - score, score))
    return select(score > 0.5, 3 * REGION_BINS + 1 + steps, 3 * REGION_BINS - steps)


@helper
def bin_of_score(score: float) -> float:
    """For a finite score. It is a term, so every engine gives the same bins."""
    steps = _steps(abs(score))
    negative = select(score <= -1.0, REGION_BINS - 1 - steps, REGION_BINS + steps)
    large = select(score == 1.0, ONE_BIN, ONE_BIN + 1 + steps)
    positive = select(score >= 1.0, large, _bin_within_unit(score))
    return select(score > 0.0, positive, select(score == 0.0, ZERO_BIN, negative))


@kernel
def count_bins(
    scores: Array,
    positive: Array,
    weights: Array | None,
    bins: OptionalOut,
    start: int,
    stop: int,
    table: OptionalOut,
) -> bool:
    """Write each row's bin, or add its weight to ``table[2 * bin + label]``."""
    cells = stack_array(_TILE_ROWS, np.int32)
    for first in range(start, stop, _TILE_ROWS):
        last, usable = min(first + _TILE_ROWS, stop), 0
        values, marks, ws = scores[first:last], positive[first:last], part(weights, first, last)
        for row in range(len(values)):
            usable += (values[row] > 0) & (values[row] < 1) & is_usable(0.0, value_at(ws, row))
        if usable == len(values):  # probabilities, as a rule
            for row in range(len(values)):
                cells[row] = np.int32(2.0 * _bin_within_unit(np.float64(values[row]))) | marks[row]
        else:
            usable = 0
            for row in range(len(values)):
                usable += is_usable(values[row], value_at(ws, row))
                cells[row] = np.int32(2.0 * bin_of_score(np.float64(values[row]))) | marks[row]
            if usable != len(values):
                return True
        if bins is not None:
            own = part(bins, first, last)
            for row in range(len(values)):
                own[row] = cells[row] >> 1
        if table is not None:
            for row in range(len(values)):
                prefetch(scores, last + row)
                table[np.uint32(cells[row])] += 1 if weights is None else weights[first + row]
    return False


@kernel
def write_least_scores(bins: Array, scores: Out) -> None:
    """Find the least score of each bin, by halving the range of all floats."""
    for index in range(len(bins)):
        low, high = flip_negative(to_bits(-math.inf)) + 1, to_bits(math.inf) - 1
        while low < high:
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            if bin_of_score(from_bits(flip_negative(middle))) < bins[index]:
                low = middle + 1
            else:
                high = middle
        scores[index] = from_bits(flip_negative(low)) + 0.0
