"""Keys of scores, and folds over their runs."""

import triton
import triton.language as tl

from fastmetrics.engines.cuda.kernels.shared import blocks_of, code_of, load, run_steps, widened


@triton.jit(do_not_specialize=["least", "top", "span"])
def pack_keys(
    Scores, Marks, Lists, Keys, Strays, size, stride, least, top, span, BLOCK: tl.constexpr
):
    """Write keys that ascend by list, then as the score descends, then by label. See `Packing`.

    Count the scores that the packing has no room for, and then the marks other than 0 and 1.
    """
    misfits, strays = tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        x = tl.load(Scores + rows * stride, inside, other=0)
        if x.dtype.is_floating() and x.dtype.primitive_bitwidth <= 32:
            bits = x.to(tl.float32).to(tl.int32, bitcast=True).to(tl.int64)
            magnitude = bits & 0x7FFFFFFF
        else:
            bits = x.to(tl.float64).to(tl.int64, bitcast=True)
            magnitude = bits & 0x7FFFFFFFFFFFFFFF
        magnitude = tl.where(magnitude == 0, 0, magnitude - least + 1)
        key = top - tl.where(bits < 0, -magnitude, magnitude)
        misfits |= (inside & ((key < 0) | (key >= span))).to(tl.int32)
        if Lists is not None:
            key += tl.load(Lists + rows, inside, other=0).to(tl.int64) * span
        key -= 1 << (Keys.dtype.element_ty.primitive_bitwidth - 2)
        label, is_mark = code_of(Marks, rows, inside, 0, 2)
        strays |= tl.where(is_mark, 0, 1)
        tl.store(Keys + rows, (key * 2 + label).to(Keys.dtype.element_ty), inside)
        start += step
    tl.atomic_add(Strays, tl.sum(misfits).to(tl.int64), sem="relaxed")
    tl.atomic_add(Strays + 1, tl.sum(strays).to(tl.int64), sem="relaxed")


@triton.jit
def shift_by_label(Keys, Sizes, size, BLOCK: tl.constexpr):
    """Move the counts of positives to the upper half, so that one running sum serves both."""
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        label = (tl.load(Keys + rows, rows < stop, other=0) & 1).to(tl.int64)
        tl.store(Sizes + rows, tl.load(Sizes + rows, rows < stop) << (32 * label), rows < stop)
        start += step


@triton.jit
def fold_runs(
    Keys, Reached, Lists, Totals, Constants, Out, size,
    STEPS: tl.constexpr, LARGEST: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Fold a statistic over distinct, sorted keys. `Reached` has (fp, tp) down to each.

    With `Lists`, write each key's term. Otherwise write each program's sum or maximum.
    """
    found = tl.zeros([BLOCK], tl.float64)
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        run = tl.load(Keys + rows, inside, other=0) | 1
        following = tl.load(Keys + rows + 1, rows + 1 < stop, other=0) | 1
        ends = inside & ((rows + 1 == stop) | (following != run))
        earlier = tl.load(Keys + rows - 1, inside & (rows > 0), other=0) | 1
        before = rows - 1 - ((rows > 0) & (earlier == run)).to(tl.int64)
        has_before, own = inside & (before >= 0), 0
        if Lists is not None:
            own = tl.load(Lists + rows, inside, other=0)
            has_before &= tl.load(Lists + before, has_before, other=0) == own
        inputs = (
            load(Reached, 2 * before + 1, has_before),
            load(Reached, 2 * before, has_before),
            load(Reached, 2 * rows + 1, inside),
            load(Reached, 2 * rows, inside),
            widened(tl.load(Totals + 2 * own + 1)),
            widened(tl.load(Totals + 2 * own)),
        )
        term = tl.where(ends, run_steps(inputs, Constants, STEPS), 0)
        if Lists is not None:
            tl.store(Out + rows, term, inside)
        found = tl.maximum(found, term) if LARGEST else found + term
        start += step
    if Lists is None:
        tl.store(Out + tl.program_id(0), tl.max(found) if LARGEST else tl.sum(found))
