"""Surveys, terms and sums of rows."""

import triton
import triton.language as tl

from fastmetrics.engines.cuda.kernels.shared import INFINITY, blocks_of, load, run_steps


@triton.jit
def touch(Cell):
    tl.store(Cell, 1)


@triton.jit
def survey(Values, Marks, Cut, Out, size, stride, BLOCK: tl.constexpr):
    """Write ``Out[field, program]``, each the largest of its kind: minus the value, the value,
    minus a size but zero, and 1 for a fraction or 2 for what is not finite. Mark those from `Cut`.
    """
    low, high = tl.full([BLOCK], INFINITY, tl.float64), tl.full([BLOCK], -INFINITY, tl.float64)
    least, flaws = low, tl.zeros([BLOCK], tl.int32)
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        x = load(Values, rows * stride, inside)
        low, high = tl.where(inside & (x < low), x, low), tl.where(inside & (x > high), x, high)
        if Values.dtype.element_ty.is_floating():
            least = tl.where((x != 0) & (tl.abs(x) < least), tl.abs(x), least)
            flaws |= tl.where(tl.abs(x) < INFINITY, (tl.floor(x) != x).to(tl.int32), 2)
        if Marks is not None:
            tl.store(Marks + rows, x >= tl.load(Cut), inside)
        start += step
    Out, programs = Out + tl.program_id(0), tl.num_programs(0)
    tl.store(Out, -tl.min(low))
    tl.store(Out + programs, tl.max(high))
    tl.store(Out + 2 * programs, -tl.min(least))
    tl.store(Out + 3 * programs, tl.max(flaws).to(tl.float64))


@triton.jit
def write_terms(
    Y, P, Constants, Out, size, y_stride, p_stride, STEPS: tl.constexpr, BLOCK: tl.constexpr
):
    start, stop, step = blocks_of(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        pair = load(Y, rows * y_stride, inside), load(P, rows * p_stride, inside)
        tl.store(Out + rows, run_steps(pair, Constants, STEPS), inside)
        start += step


@triton.jit
def add_sums(
    Y, P, Weights, LossConstants, ValueConstants, Out,
    size, outputs, y_row, y_column, p_row, p_column, weight_stride,
    LOSS: tl.constexpr, VALUE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write ``Out[program, output]``: the fields of the CPU's sums, up to SECOND.

    Each lane takes its moments about the first value of its own that has weight.
    """
    columns = tl.program_id(1).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)
    loss = tl.zeros([ROWS, COLUMNS], tl.float64)
    weight, mass, origin, first, second = loss, loss, loss, loss, loss
    start, stop, step = blocks_of(size, ROWS)
    while start < stop:
        rows = (start + tl.arange(0, ROWS))[:, None]
        inside = (rows < stop) & (columns < outputs)[None, :]
        y = load(Y, rows * y_row + columns[None, :] * y_column, inside)
        p = y
        if P is not None:
            p = load(P, rows * p_row + columns[None, :] * p_column, inside)
        w = tl.where(inside, tl.full([ROWS, COLUMNS], 1, tl.float64), 0)
        term = tl.where(inside, run_steps((y, p), LossConstants, LOSS), 0)
        if Weights is not None:
            w = tl.where(inside, load(Weights, rows * weight_stride, rows < stop), 0)
            term *= w
        loss += term
        if ValueConstants is not None:
            value = tl.where(inside, run_steps((y, p), ValueConstants, VALUE), 0)
            origin = tl.where((weight if Weights is None else mass) == 0, value, origin)
            offset = w * (value - origin)
            first += offset
            second += offset * (value - origin)
        weight += w
        if Weights is not None:
            mass += tl.abs(w)
        start += step
    if Weights is None:
        mass = weight
    Out += (tl.program_id(0).to(tl.int64) * outputs + columns) * 6
    inside, whole = columns < outputs, tl.sum(mass, 0)
    tl.store(Out, tl.sum(loss, 0), inside)
    tl.store(Out + 1, tl.sum(weight, 0), inside)
    tl.store(Out + 2, whole, inside)
    centre = tl.zeros([COLUMNS], tl.float64)
    moved, squares = centre, centre
    if ValueConstants is not None:
        anchor = tl.where(whole != 0, tl.max(tl.where(mass != 0, origin, -INFINITY), 0), 0)
        shift = tl.sum(first + mass * (origin - anchor[None, :]), 0)
        centre = anchor + shift / tl.where(whole != 0, whole, 1)
        gap = tl.where(mass != 0, origin - centre[None, :], 0)
        moved = tl.sum(first + weight * gap, 0)
        squares = tl.sum(second + gap * (2 * first + weight * gap), 0)
    tl.store(Out + 3, centre, inside)
    tl.store(Out + 4, moved, inside)
    tl.store(Out + 5, squares, inside)
