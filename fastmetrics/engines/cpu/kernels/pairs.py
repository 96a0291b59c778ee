"""Sums of two values and of their products, and sums by rank."""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import add_unordered, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, part, value_at

# For a = y - its origin and b = p - its origin, the weighted sums of 1, a, b, a², b² and ab.
PRODUCTS = 6
_TILE_ROWS = 2048


@kernel
def add_products(
    y: Array,
    p: Array,
    weights: Array | None,
    groups: Array | None,
    start: int,
    stop: int,
    sums: Out,
    origins: Array,
) -> None:
    """Add to ``sums[group, PRODUCTS]``, about ``origins[group, 2]``."""
    for low in range(start, stop, _TILE_ROWS):
        high = min(low + _TILE_ROWS, stop)
        ys, ps, ws = part(y, low, high), part(p, low, high), part(weights, low, high)
        if groups is not None:
            for row in range(high - low):
                group, w = code_at(groups, low + row, len(sums)), value_at(ws, row)
                a, b = value_at(ys, row) - origins[group, 0], value_at(ps, row) - origins[group, 1]
                for field, value in enumerate((1.0, a, b, a * a, b * b, a * b)):
                    sums[group, field] += w * value
            continue
        weight = first = second = aa = bb = ab = 0.0
        for row in range(high - low):
            a, b = value_at(ys, row) - origins[0, 0], value_at(ps, row) - origins[0, 1]
            w = value_at(ws, row)
            weight, ab = add_unordered(weight, w), add_unordered(ab, w * a * b)
            first, second = add_unordered(first, w * a), add_unordered(second, w * b)
            aa, bb = add_unordered(aa, w * a * a), add_unordered(bb, w * b * b)
        for field, value in enumerate((weight, first, second, aa, bb, ab)):
            sums[0, field] += value


@kernel
def sum_above(keys: Array, rows: Array, bounds: Array, values: Array | None, sums: Out) -> None:
    """Write the sum of `values` over the rows that outrank each one, a tie counting half.

    Two buckets are a list, and `rows` holds each key's row number plus one.
    """
    above, last = 0.0, unsigned(len(sums) - 1)
    for bucket in range(len(bounds) - 1):
        first, stop, tied, above = (
            bounds[bucket],
            bounds[bucket + 1],
            0.0,
            above if bucket & 1 else 0.0,
        )
        for place in range(first, stop):
            tied += value_at(values, np.int64(min(unsigned(np.int64(rows[place]) - 1), last)))
            if place + 1 == stop or (keys[place] | 1) != (keys[place + 1] | 1):
                for member in range(first, place + 1):
                    sums[min(unsigned(np.int64(rows[member]) - 1), last)] = above + 0.5 * tied
                above, tied, first = above + tied, 0.0, place + 1
