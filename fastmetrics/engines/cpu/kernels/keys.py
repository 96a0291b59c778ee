"""Turns scores into packed keys, laid out in buckets that can be sorted one by one.

A key is an int64 that ascends as the score descends. A packed key trades the key's sign for the
row's label, in its lowest bit, so no bucket holds keys of both signs. Rows of zero weight are
dropped. Kernels here give up on a score that is not finite, or a weight that is not finite or
is negative.
"""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import (
    from_bits,
    keep_scalar,
    prefetch,
    select,
    to_bits,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import code_at, part, stack_array, value_at

MAX_KEY = 2**63 - 1
MIN_KEY = -(2**63)
_TILE_ROWS = 512


@helper
def flip_negative(bits: Any) -> Any:
    """Map float bits to integers of the same order, or back. Takes a scalar or an array."""
    return bits ^ ((bits >> 63) & MAX_KEY)


@helper
def _key_of(score: float) -> int:
    return flip_negative(to_bits(0.0 - np.float64(score)))  # subtracting makes both zeros +0


@helper
def _pack(key: int, label: bool) -> int:
    return ((key << 1) ^ MIN_KEY) | np.int64(label)


@helper
def score_of(packed: int, above_zero: bool) -> float:
    key = (((packed ^ MIN_KEY) >> 1) & MAX_KEY) | select(above_zero, MIN_KEY, 0)
    return 0.0 - from_bits(flip_negative(key))


@helper
def is_usable(score: float, weight: float) -> bool:
    return (abs(score) < math.inf) & (weight >= 0.0) & (weight < math.inf)


@kernel
def pack_lists(
    scores: Array,
    labels: Array,
    weights: Array | None,
    gains: Array | None,
    keys: Out,
    payload: OptionalOut,
    bounds: Out,
) -> bool:
    """Pack consecutive lists of one length, each into two buckets. Return whether it gave up.

    `bounds` has two entries a list, and one more. `payload` takes the weights or the gains.
    """
    lists = len(bounds) >> 1
    length = len(scores) // lists
    position = bounds[0] = 0
    for index in range(lists):
        start, stop = index * length, (index + 1) * length
        values, marks, ws = scores[start:stop], labels[start:stop], part(weights, start, stop)
        kept = above = usable = 0
        for row in range(length):
            weight = value_at(ws, row)
            usable += is_usable(values[row], weight)
            kept += weight != 0.0
            above += (weight != 0.0) & (values[row] > 0.0)
        if usable != length:
            return True
        upper, lower, position = position, position + above, position + kept
        bounds[2 * index + 1], bounds[2 * index + 2] = lower, position
        if weights is None and (above == 0 or above == length):
            packed = keys[upper:position]
            for row in range(length):
                packed[row] = _pack(_key_of(values[row]), marks[row])
            if gains is not None and payload is not None:
                for row in range(length):
                    payload[upper + row] = gains[start + row]
            continue
        for row in range(length):
            weight = value_at(ws, row)
            if weight != 0.0:
                key = _key_of(values[row])
                # The limit matters only if another thread rewrites the scores meanwhile.
                target = unsigned(min(select(key < 0, upper, lower), len(keys) - 1))
                upper, lower = upper + (key < 0), lower + (key >= 0)
                keys[target] = _pack(key, marks[row])
                if payload is not None:
                    payload[target] = weight * value_at(gains, start + row)
    return False


@kernel
def assign_buckets(
    scores: Array,
    weights: Array | None,
    groups: Array | None,
    buckets: Out,
    start: int,
    stop: int,
    sizes: Out,
    splitters: Array,
    hints: Array,
    hint_range: tuple[int, int, int],
    steps: int,
    layout: Array,
) -> bool:
    """Give each row its bucket: the number of `splitters` up to its key. Count them in `sizes`.

    A key clamped to `hint_range` (low, high, shift) finds in `hints` a bucket fewer than
    ``2**steps`` below its own. `splitters` is padded with that many MAX_KEY. Dropped rows go to
    the last bucket of `sizes`. With `groups`, ``layout[group]`` is 16 times its first bucket,
    plus the number of bits by which its buckets are coarser.
    """
    low, high, shift = hint_range
    keys, found = stack_array(_TILE_ROWS, np.int64), stack_array(_TILE_ROWS, np.int64)
    for first in range(start, stop, _TILE_ROWS):
        last = min(first + _TILE_ROWS, stop)
        values, ws, chosen = scores[first:last], part(weights, first, last), buckets[first:last]
        rows, usable = last - first, 0
        for row in range(rows):
            usable += is_usable(values[row], value_at(ws, row))
            keys[row] = _key_of(values[row])
            found[row] = (min(max(keys[row], low), high) >> shift) - (low >> shift)
        if usable != rows:
            return True
        for row in range(rows):
            keep_scalar()
            found[row] = hints[unsigned(found[row])]
        for step in range(steps - 1, 0, -1):
            stride = 1 << step
            for row in range(rows):
                keep_scalar()
                bucket = found[row]
                reached = splitters[unsigned(bucket + stride - 1)] <= keys[row]
                found[row] = bucket + (stride & -np.int64(reached))
        for row in range(rows):
            bucket = found[row] + (splitters[unsigned(found[row])] <= keys[row])
            if groups is not None:
                own = layout[code_at(groups, first + row, len(layout))]
                bucket = (own >> 4) + (bucket >> (own & 15)) + (keys[row] >= 0)
            bucket = select(value_at(ws, row) != 0.0, bucket, len(sizes) - 1)
            chosen[row] = bucket
            sizes[unsigned(bucket)] += 1
    return False


@kernel
def scatter_keys(
    scores: Array,
    labels: Array,
    weights: Array | None,
    buckets: Array,
    start: int,
    stop: int,
    cursors: Out,
    keys: Out,
    payload: OptionalOut,
) -> None:
    """Write each row's packed key, and its weight, at its bucket's cursor."""
    for row in range(unsigned(start), unsigned(stop)):
        bucket = unsigned(buckets[row])
        target = cursors[bucket]
        cursors[bucket] = target + 1
        prefetch(keys, target + 8)
        keys[unsigned(target)] = _pack(_key_of(scores[row]), labels[row])
        if payload is not None:
            prefetch(payload, target + 8)
            payload[unsigned(target)] = value_at(weights, row)
