"""Counts of labels, and sums by cell."""

import triton
import triton.language as tl

from fastmetrics.engines.cuda.kernels.shared import blocks_of, code_of, load


@triton.jit
def count_margins(Y, P, Out, size, y_stride, p_stride, BINS: tl.constexpr, BLOCK: tl.constexpr):
    """Write how often each label is right, missed and wrongly given; then the number of strays.

    The last of the `BINS` takes the rows that don't count.
    """
    right = tl.zeros([BINS], tl.int32)
    missed, given = right, right
    strays = tl.zeros([BLOCK], tl.int32)
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        y, y_fits = code_of(Y, rows * y_stride, inside, 0, BINS - 1)
        p, p_fits = code_of(P, rows * p_stride, inside, 0, BINS - 1)
        strays += tl.where(y_fits & p_fits, 0, 1)
        right += tl.histogram(tl.where(inside & (y == p), y, BINS - 1), BINS)
        missed += tl.histogram(tl.where(y != p, y, BINS - 1), BINS)
        given += tl.histogram(tl.where(y != p, p, BINS - 1), BINS)
        start += step
    bins = tl.arange(0, BINS)
    tl.atomic_add(Out + bins, right.to(tl.int64), sem="relaxed")
    tl.atomic_add(Out + BINS + bins, missed.to(tl.int64), sem="relaxed")
    tl.atomic_add(Out + 2 * BINS + bins, given.to(tl.int64), sem="relaxed")
    tl.atomic_add(Out + 3 * BINS, tl.sum(strays).to(tl.int64), sem="relaxed")


@triton.jit(do_not_specialize=["low", "groups", "height", "width", "copies"])
def add_by_cell(
    Groups, Rows, Columns, Values, Scales, Table, Strays,
    size, low, groups, height, width, copies, BLOCK: tl.constexpr,
):  # fmt: skip
    """Fill ``Table[copy, group, row - low, column - low]``, and count the rows outside it.

    Without `Values` it counts. Without `Scales` it takes the bits of the largest size. With both it
    adds each value, times its cell's scale, as three integers of 30 bits.
    """
    cells = tl.cast(groups, tl.int64) * height * width
    copy = (tl.program_id(0) * 37 + tl.arange(0, BLOCK) // 32) % copies
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        cell, fits = tl.zeros([BLOCK], tl.int64), inside
        if Groups is not None:
            code, known = code_of(Groups, rows, inside, 0, groups)
            cell, fits = cell + code, fits & known
        if Rows is not None:
            code, known = code_of(Rows, rows, inside, low, height)
            cell, fits = cell * height + code, fits & known
        if Columns is not None:
            code, known = code_of(Columns, rows, inside, low, width)
            cell, fits = cell * width + code, fits & known
        ones = tl.full([BLOCK], 1, tl.int64)
        tl.atomic_add(Strays + 0 * rows, ones, inside & ~fits, sem="relaxed")
        place = Table + copy * cells + cell
        if Values is None:
            tl.atomic_add(place, ones, fits, sem="relaxed")
        elif Scales is None:
            bits = tl.abs(load(Values, rows, fits)).to(tl.int64, bitcast=True)
            tl.atomic_max(place, bits & 0x7FFFFFFFFFFFFFFF, fits & (bits != 0), sem="relaxed")
        else:
            rest = load(Values, rows, fits) * tl.load(Scales + cell, fits, other=0)
            rest = tl.where(tl.abs(rest) <= 1, rest, 0)
            for limb in tl.static_range(3):
                digits = (rest * 1073741824).to(tl.int64)
                rest = rest * 1073741824 - digits.to(tl.float64)
                tl.atomic_add(place + limb * copies * cells, digits, digits != 0, sem="relaxed")
        start += step
