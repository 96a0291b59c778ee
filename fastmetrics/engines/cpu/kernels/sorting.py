"""An in-cache sort of packed keys (see `keys`), stable and in linear time.

Two counting passes order a range by its leading bits, of which there are enough that few keys
share them. Those that do are put right by insertion, or are sorted again if they are many. The
lowest bit of a key is a label, which the order ignores.
"""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import bit_length, unsigned
from fastmetrics.engines.cpu.kernels.views import part, stack_array

FULL_CELL = 20
_MAX_DIGIT_BITS = 11
_MAX_DIGITS = 1 << _MAX_DIGIT_BITS
_MAX_DEPTH = 16  # each level takes at least ten bits


@helper
def _insert(keys: Array, payload: Array | None, start: int, stop: int) -> None:
    for row in range(start + 1, stop):
        key, slot = keys[unsigned(row)], row
        while slot > start and keys[unsigned(slot - 1)] > (key | 1):
            here, before = unsigned(slot), unsigned(slot - 1)
            keys[here] = keys[before]
            if payload is not None:
                payload[here], payload[before] = payload[before], payload[here]
            slot -= 1
        keys[unsigned(slot)] = key


@helper
def _move(
    keys: Array,
    payload: Array | None,
    to: Array,
    carried: Array | None,
    cursors: Array,
    digit: tuple[int, int, int],
) -> None:
    low, shift, mask = digit
    for row in range(len(keys)):
        key = keys[row]
        home = (unsigned(np.int64(key) - low) >> unsigned(shift)) & unsigned(mask)
        target = cursors[home]
        cursors[home] = target + 1
        to[target] = key
        if payload is not None and carried is not None:
            carried[target] = payload[row]


@helper
def _order_by_leading_bits(
    keys: Array,
    payload: Array | None,
    spare: Array,
    carried: Array | None,
    lows: Array,
    highs: Array,
) -> tuple[int, int]:
    """Return the least key, and how many bits of the distance from it were ignored."""
    least = greatest = keys[0]
    for row in range(len(keys)):
        least, greatest = min(least, keys[row]), max(greatest, keys[row])
    low = np.int64(least) & -2
    bits = bit_length(np.int64(greatest) - low) - 1
    if bits <= 0:
        return low, 1
    width = min((bit_length(len(keys)) + 7) >> 1, _MAX_DIGIT_BITS, (bits + 1) >> 1)
    shift, mask = 1 + max(bits - 2 * width, 0), (1 << width) - 1
    for digit in range(mask + 1):
        lows[digit] = highs[digit] = 0
    for row in range(len(keys)):
        leading = unsigned(np.int64(keys[row]) - low) >> unsigned(shift)
        lows[leading & unsigned(mask)] += 1
        highs[leading >> unsigned(width)] += 1
    first = second = 0
    for digit in range(mask + 1):
        lows[digit], first = first, first + lows[digit]
        highs[digit], second = second, second + highs[digit]
    _move(keys, payload, spare, carried, lows, (low, shift, mask))
    _move(spare, carried, keys, payload, highs, (low, shift + width, mask))
    return low, shift


@kernel
def sort_buckets(
    keys: Out, payload: OptionalOut, bounds: Array, spare: Out, carried: OptionalOut
) -> None:
    """Sort ``keys[bounds[b]:bounds[b + 1]]`` for each b, and `payload` with them.

    `spare` and `carried` are scratch for those. Longer buckets are left alone: they hold one score.
    """
    lows, highs = stack_array(_MAX_DIGITS, np.uint32), stack_array(_MAX_DIGITS, np.uint32)
    # The ranges that are ordered but not yet put right, each inside the one before.
    stops, origins = stack_array(_MAX_DEPTH, np.int64), stack_array(_MAX_DEPTH, np.int64)
    shifts = stack_array(_MAX_DEPTH, np.int64)
    for bucket in range(len(bounds) - 1):
        start, stop, depth = bounds[bucket], bounds[bucket + 1], -1
        if stop - start > len(spare):
            continue
        while True:
            row = stop
            if stop - start <= FULL_CELL:
                _insert(keys, payload, start, stop)
            else:
                own, scratch = part(payload, start, stop), part(carried, 0, stop - start)
                low, shift = _order_by_leading_bits(
                    part(keys, start, stop), own, part(spare, 0, stop - start), scratch, lows, highs
                )
                if shift > 1:
                    depth, row = depth + 1, start
                    stops[depth], origins[depth], shifts[depth] = stop, low, shift
            floor = row
            while depth >= 0:  # find the next key that is out of order
                end, row = stops[depth], row + 1
                while row < end and keys[unsigned(row - 1)] <= (keys[unsigned(row)] | 1):
                    row += 1
                if row < end:
                    break
                depth, row, floor = depth - 1, end, end
            if depth < 0:
                break
            # All the keys that share its leading bits.
            low, by = origins[depth], unsigned(shifts[depth])
            cell, start, stop = unsigned(np.int64(keys[row]) - low) >> by, row - 1, row + 1
            while start > floor and unsigned(np.int64(keys[start - 1]) - low) >> by == cell:
                start -= 1
            while stop < stops[depth] and unsigned(np.int64(keys[stop]) - low) >> by == cell:
                stop += 1
