"""Draws bootstrap frequencies: how often each unit is in each of several resamples."""

import numpy as np

from fastmetrics.kernels.jit import Array, Out, kernel
from fastmetrics.kernels.primitives import unsigned

BLOCK_UNITS = 512

# SplitMix64 (Steele, Lea and Flood), whose n-th number is a mix of a counter.
_STEP, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_FRACTION_BITS = np.uint64(54)
_FRACTION = np.uint64(2**54 - 1)
_DRAWS_A_NUMBER = 3  # each uses 9 bits, which leaves any bias below 2**-27


@kernel
def draw_in_blocks(bounds: Array, totals: Array, key: int, frequencies: Out) -> None:
    """Spread ``totals[block, lane]`` draws evenly over each block of ``frequencies[unit, lane]``.

    Blocks have at most BLOCK_UNITS units, so that the scattered increments stay in cache.
    """
    counter = unsigned(key)
    for block in range(len(totals)):
        first, size = unsigned(bounds[block]), unsigned(bounds[block + 1] - bounds[block])
        for unit in range(first, first + size):
            for lane in range(frequencies.shape[1]):
                frequencies[unit, lane] = 0
        for lane in range(frequencies.shape[1]):
            for left in range(totals[block, lane], 0, -_DRAWS_A_NUMBER):
                counter += _STEP
                bits = (counter ^ (counter >> unsigned(30))) * _FIRST
                bits = (bits ^ (bits >> unsigned(27))) * _SECOND
                bits ^= bits >> unsigned(31)
                for draw in range(_DRAWS_A_NUMBER):
                    bits = (bits & _FRACTION) * size
                    frequencies[first + (bits >> _FRACTION_BITS), lane] += draw < left
