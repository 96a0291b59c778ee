"""An in-cache sort of packed keys (see `keys`), stable and in linear time.

One counting pass spreads a range over about as many cells as it has rows. Overfull cells are
spread again, each time on at least four more bits, and a tidy-up orders the few rows left in
each cell. The lowest bit of a key is a label, which the order ignores.
"""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import (
    bit_length,
    select,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import part

FULL_CELL = 20
_MAX_CELL_BITS = 16
_MAX_CELLS = 1 << _MAX_CELL_BITS
_KEY, _COUNTER = np.dtype(np.int64), np.dtype(np.uint32)
_SWAP_PASSES = 4


def sort_scratch(rows: int, has_payload: bool) -> tuple[Array, Array]:
    """The `spare` and `cells` with which `sort_buckets` sorts buckets of up to `rows`."""
    spare = rows * (1 + has_payload) + 2 * (rows // FULL_CELL + 1)
    return np.empty(spare, _KEY), np.empty(2 * rows if rows < _MAX_CELLS else _MAX_CELLS, _COUNTER)


@helper
def _spread(
    keys: Array,
    payload: Array | None,
    offset: int,
    spare: Array,
    cells: Array,
    pending: Array,
    waiting: int,
) -> int:
    """Order `keys` by cell, and add overfull cells to `pending`. Return its new length."""
    rows = len(keys)
    low = high = keys[0]
    for row in range(rows):
        low, high = min(low, keys[row]), max(high, keys[row])
    low, high = low >> 1, high >> 1
    if low == high:
        return waiting
    shift = max(bit_length(high - low) - min(bit_length(rows), _MAX_CELL_BITS), 0)
    used = ((high - low) >> shift) + 1
    for cell in range(used):
        cells[cell] = 0
    for row in range(rows):
        cells[unsigned(((keys[row] >> 1) - low) >> shift)] += 1
    position = 0
    for cell in range(used):
        size = np.int64(cells[cell])
        cells[cell] = position
        if size > FULL_CELL and shift > 0:
            pending[waiting], pending[waiting + 1] = offset + position, offset + position + size
            waiting += 2
        position += size
    for row in range(rows):
        key = keys[row]
        home = unsigned(((key >> 1) - low) >> shift)
        target = cells[home]
        cells[home] = target + 1
        spare[target] = key
        if payload is not None:
            spare[unsigned(rows + target)] = payload[row]
    for row in range(rows):
        keys[row] = spare[row]
    if payload is not None:
        for row in range(rows):
            payload[row] = spare[unsigned(rows + row)]
    return waiting


@helper
def _swap_neighbours(keys: Array, payload: Array | None) -> None:
    for pair in range(len(keys) >> 1):
        left, right = unsigned(2 * pair), unsigned(2 * pair + 1)
        a, b = keys[left], keys[right]
        if payload is None:
            keys[left], keys[right] = min(a, b), max(a, b)
        else:
            swap, u, v = a > (b | 1), payload[left], payload[right]
            keys[left], keys[right] = select(swap, b, a), select(swap, a, b)
            payload[left], payload[right] = select(swap, v, u), select(swap, u, v)


@helper
def _insert(keys: Array, payload: Array | None) -> None:
    largest = keys[0]
    for row in range(len(keys)):
        key = keys[row]
        if largest <= (key | 1):
            largest = key
            continue
        slot = row
        while slot > 0 and keys[unsigned(slot - 1)] > (key | 1):
            here, before = unsigned(slot), unsigned(slot - 1)
            keys[here] = keys[before]
            if payload is not None:
                payload[here], payload[before] = payload[before], payload[here]
            slot -= 1
        keys[unsigned(slot)] = key


@kernel
def sort_buckets(
    keys: Out, payload: OptionalOut, bounds: Array, limit: int, spare: Out, cells: Out
) -> None:
    """Sort ``keys[bounds[b]:bounds[b + 1]]`` for each b, and the int64 `payload` with them.

    The scratch is ``sort_scratch(limit, ...)``. Larger buckets are left alone: they hold one score.
    """
    pending = spare[limit * (1 if payload is None else 2) :]
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        if not 1 < stop - start <= limit:
            continue
        if stop - start > FULL_CELL:
            pending[0], pending[1], waiting = start, stop, 2
            while waiting:
                low, high = pending[waiting - 2], pending[waiting - 1]
                carried = part(payload, low, high)
                waiting = _spread(keys[low:high], carried, low, spare, cells, pending, waiting - 2)
            # Branch-free passes settle most cells, so that the insertion seldom mispredicts.
            for sweep in range(_SWAP_PASSES):
                first = start + (sweep & 1)
                _swap_neighbours(keys[first:stop], part(payload, first, stop))
        _insert(keys[start:stop], part(payload, start, stop))
