"""Turns scores into packed keys, laid out in buckets that can be sorted one by one.

A key is an int64 that ascends as the score descends. A packed key trades the key's sign for the
row's label, in its lowest bit, so no bucket holds keys of both signs. Float32 scores may be packed
in an int32. Rows of zero weight are dropped.

Kernels here give up on a score that is not finite, or a weight that is not finite or
is negative.
"""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import (
    Array,
    OptionalOut,
    Out,
    helper,
    helper_by_type,
    kernel,
)
from fastmetrics.engines.cpu.kernels.primitives import (
    bit_length,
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


@helper_by_type
def _packed_for(keys: Any, score: Any, label: Any) -> Any:
    if keys.dtype.bitwidth == 64:
        return lambda keys, score, label: _pack(_key_of(score), label)

    def narrow(keys: Array, score: float, label: bool) -> int:
        bits = np.int64(np.float32(np.float32(0.0) - score).view(np.int32))
        return ((bits ^ (bits >> 63)) << 1) ^ (1 << 31) | np.int64(label)

    return narrow


@helper_by_type
def score_of(packed: Any, above_zero: Any) -> Any:
    def wide(packed: int, above_zero: bool) -> float:
        key = (((packed ^ MIN_KEY) >> 1) & MAX_KEY) | select(above_zero, MIN_KEY, 0)
        return 0.0 - from_bits(flip_negative(key))

    def narrow(packed: int, above_zero: bool) -> float:
        size = (np.int64(packed) + (1 << 31)) >> 1
        value = np.int32(select(above_zero, 0x7FFFFFFF - size, size)).view(np.float32)
        return select(above_zero, np.float64(value), 0.0 - np.float64(value))

    return wide if packed.bitwidth == 64 else narrow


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


@helper
def hint_cell(score: float, least: float, greatest: float, shift: int, half: int) -> int:
    """Cells descend with the score. Each sign has `half`, for sizes from `least` to `greatest`."""
    size = select(abs(score) > least, select(abs(score) < greatest, abs(score), greatest), least)
    steps = np.int64(unsigned(to_bits(size) - to_bits(least)) >> unsigned(shift))
    return select(score > 0.0, half - 1 - steps, half + steps)


@helper
def _search(splitters: Array, bucket: int, key: int) -> int:
    beyond = len(splitters) - 1
    while bucket < beyond:
        middle = (bucket + beyond) >> 1
        if splitters[middle] <= key:
            bucket = middle + 1
        else:
            beyond = middle
    return bucket


@kernel
def assign_buckets(
    scores: Array,
    weights: Array | None,
    groups: Array | None,
    buckets: OptionalOut,
    start: int,
    stop: int,
    sizes: Out,
    splitters: Array,
    hints: Array,
    plan: Array,
    layout: Array | None,
) -> bool:
    """Give each row its bucket: the number of `splitters` up to its key. Count them in `sizes`.

    `plan` is (least, greatest, shift, steps). A score's `hint_cell` finds in `hints` a bucket that
    is seldom ``2**steps`` or more below its own, and `splitters` ends in that many MAX_KEY.
    Dropped rows go to the last bucket of `sizes`. Without `buckets`, each splitter has a bucket to
    itself. With `groups`, ``layout[group]`` is 16 times its first bucket, plus the number of bits
    by which its buckets are coarser; without a `layout`, each group has two.
    """
    least, greatest, shift, steps = from_bits(plan[0]), from_bits(plan[1]), plan[2], plan[3]
    keys, found = stack_array(_TILE_ROWS, np.int64), stack_array(_TILE_ROWS, np.uint32)
    for first in range(start, stop, _TILE_ROWS):
        last = min(first + _TILE_ROWS, stop)
        values, ws, chosen = (
            scores[first:last],
            part(weights, first, last),
            part(buckets, first, last),
        )
        rows, usable, gs = last - first, 0, part(groups, first, last)
        for row in range(rows):
            usable += is_usable(values[row], value_at(ws, row))
            keys[row] = _key_of(values[row])
            found[row] = hint_cell(np.float64(values[row]), least, greatest, shift, len(hints) >> 1)
        if usable != rows:
            return True
        if groups is not None and layout is None:
            for row in range(rows):
                found[row] = 2 * np.int64(code_at(gs, row, len(sizes) >> 1)) + (keys[row] >= 0)
        else:
            for row in range(rows):
                prefetch(scores, last + row)
                found[row] = hints[found[row]]
            for step in range(steps - 1, 0, -1):
                stride = 1 << step
                for row in range(rows):
                    keep_scalar()
                    reached = splitters[unsigned(found[row] + stride - 1)] <= keys[row]
                    found[row] += stride & -np.int64(reached)
            for row in range(rows):
                key, near = keys[row], unsigned(found[row])
                bucket = np.int64(near) + (splitters[near] <= key)
                if splitters[near + unsigned(1)] <= key:
                    bucket = _search(splitters, bucket, key)
                if buckets is None:
                    bucket = 2 * bucket - (splitters[unsigned(max(bucket - 1, 0))] == key)
                if layout is not None:
                    own = layout[code_at(gs, row, len(layout))]
                    bucket = (own >> 4) + (bucket >> (own & 15)) + (key >= 0)
                found[row] = bucket
        for row in range(rows):
            bucket = unsigned(
                select(value_at(ws, row) != 0.0, np.int64(found[row]), len(sizes) - 1)
            )
            sizes[bucket] += 1
            if buckets is not None:
                chosen[row] = bucket
    return False


@kernel
def write_hints(splitters: Array, plan: Array, hints: Out, crowds: Out) -> None:
    """Write how many splitters lie before each cell; and count in `crowds`, by the bit length of
    their number, the splitters that share one."""
    least, greatest, cell, first = from_bits(plan[0]), from_bits(plan[1]), 0, 0
    for index in range(len(splitters) + 1):
        own = len(hints) - 1
        if index < len(splitters):
            score = 0.0 - from_bits(flip_negative(splitters[index]))
            own = hint_cell(score, least, greatest, plan[2], len(hints) >> 1)
        if own >= cell or index == len(splitters):
            crowds[bit_length(index - first)] += index - first
            first = index
        while cell <= own:
            hints[cell], cell = index, cell + 1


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
        if buckets.itemsize > 2:  # with so many buckets, even the current lines are far away
            prefetch(keys, cursors[unsigned(buckets[min(row + unsigned(24), unsigned(stop - 1))])])
        else:
            prefetch(keys, target + 64 // keys.itemsize)
        keys[unsigned(target)] = _packed_for(keys, scores[row], labels[row])
        if payload is not None:
            prefetch(payload, target + 8)
            payload[unsigned(target)] = value_at(weights, row)


@kernel
def start_buckets(sizes: Out, bounds: Out) -> None:
    """Turn ``sizes[span, bucket]`` into where that span writes, and write where buckets begin."""
    position = 0
    for bucket in range(len(bounds)):
        bounds[bucket] = position
        for span in range(len(sizes)):
            sizes[span, bucket], position = position, position + sizes[span, bucket]
