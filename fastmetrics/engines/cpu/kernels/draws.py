"""Draws bootstrap frequencies: how often each unit is in each of several resamples."""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import prefetch, unsigned
from fastmetrics.engines.cpu.kernels.views import stack_array

BLOCK_UNITS = 512

# SplitMix64 (Steele, Lea and Flood), whose n-th number is a mix of a counter.
_STEP, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_FRACTION_BITS = np.uint64(54)
_FRACTION, _HALF = np.uint64(2**54 - 1), np.uint64(2**32 - 1)
_DRAWS_A_NUMBER = 3  # each uses 9 bits, which leaves any bias below 2**-27
_DRAWS = 256 * _DRAWS_A_NUMBER


@helper
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> unsigned(30))) * _FIRST
    bits = (bits ^ (bits >> unsigned(27))) * _SECOND
    return bits ^ (bits >> unsigned(31))


@kernel
def draw_in_blocks(bounds: Array, totals: Array, key: int, frequencies: Out) -> None:
    """Spread ``totals[block, lane]`` draws evenly over each block of ``frequencies[unit, lane]``.

    Blocks have at most BLOCK_UNITS units, so that the scattered increments stay in cache.
    """
    counter, drawn = unsigned(key), stack_array(_DRAWS, np.uint16)
    for block in range(len(totals)):
        own = frequencies[bounds[block] : bounds[block + 1]]
        for unit in range(len(own)):
            for lane in range(own.shape[1]):
                own[unit, lane] = 0
        for lane in range(own.shape[1]):
            for left in range(totals[block, lane], 0, -_DRAWS):
                draws = min(left, _DRAWS)
                numbers = (draws + _DRAWS_A_NUMBER - 1) // _DRAWS_A_NUMBER
                for number in range(numbers):
                    bits = _mix(counter + unsigned(number) * _STEP)
                    for draw in range(_DRAWS_A_NUMBER):
                        bits = (bits & _FRACTION) * unsigned(len(own))
                        drawn[unsigned(draw * numbers + number)] = bits >> _FRACTION_BITS
                counter += unsigned(numbers) * _STEP
                for draw in range(draws):
                    own[drawn[draw], lane] += 1


@helper
def _below(limit: int, key: int, index: int) -> np.uint64:
    bits = _mix(unsigned(key) + unsigned(index) * _STEP) >> unsigned(11)
    return unsigned(np.int64(np.float64(np.int64(bits)) * (limit * 0.5**53)))


@kernel
def deal(blocks: Out, start: int, stop: int, sizes: Out, key: int) -> None:
    """Put each row in a random block, and count them in `sizes`."""
    count, own = unsigned(len(sizes)), blocks[start:stop]
    for first in range(0, len(own), _DRAWS):
        tile = own[first : first + _DRAWS]
        for row in range(0, len(tile), 2):
            bits = _mix(unsigned(key) + unsigned(start + first + row) * _STEP)
            tile[unsigned(min(row + 1, len(tile) - 1))] = ((bits & _HALF) * count) >> unsigned(32)
            tile[unsigned(row)] = ((bits >> unsigned(32)) * count) >> unsigned(32)
        for row in range(len(tile)):
            sizes[unsigned(tile[row])] += 1


@kernel
def even_out(blocks: Out, surplus: Out, key: int) -> None:
    """Move random rows from the blocks with a `surplus` to those that are short of rows."""
    draw = 0
    for short in range(len(surplus)):
        while surplus[short] < 0:
            row = _below(len(blocks), key, draw)
            prefetch(blocks, np.int64(_below(len(blocks), key, draw + 16)))
            draw += 1
            if surplus[blocks[row]] > 0:
                surplus[blocks[row]] -= 1
                surplus[short] += 1
                blocks[row] = short


@kernel
def keep_below(values: Out, limit: int) -> int:
    """Move the values below `limit` to the front, in order, and return their number."""
    kept = 0
    for index in range(len(values)):
        value = values[unsigned(kept)] = values[index]
        kept += value < limit
    return kept
