"""One pass over a matrix of class scores."""

import triton
import triton.language as tl

from fastmetrics.engines.cuda.kernels.shared import INFINITY, code_of, load


@triton.jit
def _load_scores(Rows, columns, stride, live, width):
    """Floats keep their order in float32, unless they are wider."""
    inside = live[:, None] & (columns < width)[None, :]
    x = tl.load(Rows[:, None] + columns[None, :].to(tl.int64) * stride, inside, other=0)
    if x.dtype.is_floating() and x.dtype.primitive_bitwidth <= 32:
        return x.to(tl.float32), inside
    else:  # noqa: RET505
        return x.to(tl.float64), inside


@triton.jit
def scan(
    Scores, Places, Labels, Ignored, Out,
    size, inner, width, outer_stride, inner_stride, column_stride, label_stride,
    SLOTS: tl.constexpr, LATER_WINS: tl.constexpr, LOGITS: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write ``Out[slot, row]`` for the rows at `Places` of (outer, inner, width) scores.

    Slot 0 has the row's fault. `SLOTS` has those of the label, of the fields of the CPU's scans,
    and of the least score and the sum; or 0 for each that is not wanted.
    """
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    real = rows < size
    live = real
    places, code = rows, tl.zeros([ROWS], tl.int32)
    if Places is not None:
        places = tl.load(Places + rows, real, other=0)
    if Labels is not None:
        label = load(Labels, rows * label_stride, real)
        code, _ = code_of(Labels, rows * label_stride, real, 0, width)
        if Ignored is not None:
            ignored = tl.load(Ignored + 0 * rows)
            live &= (label != ignored) & ((label == label) | (ignored == ignored))
        if SLOTS[0]:
            tl.store(
                Out + SLOTS[0] * tl.cast(size, tl.int64) + rows,
                label.to(Out.dtype.element_ty),
                real,
            )
    Rows = Scores + places // inner * outer_stride + places % inner * inner_stride
    true, _ = _load_scores(Rows + code.to(tl.int64) * column_stride, tl.arange(0, 1), 0, live, 1)
    true = tl.reshape(true, [ROWS])
    high = tl.full([ROWS], -INFINITY, true.dtype)
    rival = high
    low = tl.full([ROWS], INFINITY, true.dtype)
    best = tl.zeros([ROWS], tl.int32)
    ahead, fault = best, best
    total = tl.zeros([ROWS], tl.float64)
    gaps = total
    first = 0
    while first < width:
        columns = first + tl.arange(0, COLUMNS)
        x, inside = _load_scores(Rows, columns, column_stride, live, width)
        is_own = columns[None, :] == code[:, None]
        is_infinite = (x if LOGITS else tl.abs(x)) == INFINITY
        fault = tl.maximum(fault, tl.max(tl.where(x != x, 3, tl.where(is_infinite, 2, 0)), 1))
        usable = tl.where(inside & (x == x), x, -INFINITY)
        peak = tl.max(usable, 1)
        if SLOTS[1]:
            place = tl.min(tl.where(usable == peak[:, None], columns[None, :], width - 1), 1)
            best = tl.where(peak > high, place, best)
        high = tl.maximum(high, peak)
        if SLOTS[4]:
            wins = (
                columns[None, :] > code[:, None] if LATER_WINS else columns[None, :] < code[:, None]
            )
            outranks = (x > true[:, None]) | ((x == true[:, None]) & wins)
            ahead += tl.sum((outranks & inside).to(tl.int32), 1)
        if SLOTS[5]:
            rival = tl.maximum(rival, tl.max(tl.where(is_own, -INFINITY, usable), 1))
        if SLOTS[6] and not LOGITS:
            gap = x.to(tl.float64) - is_own.to(tl.float64)
            gaps += tl.sum(tl.where(inside, gap * gap, 0), 1)
        if SLOTS[7]:
            low = tl.minimum(low, tl.min(tl.where(inside, x, INFINITY), 1))
            total += tl.sum(x.to(tl.float64), 1)
        first += COLUMNS
    top, own = high.to(tl.float64), true.to(tl.float64)
    lead = own - rival.to(tl.float64)
    if LOGITS and SLOTS[2] + SLOTS[3] + SLOTS[6]:
        first = 0
        while first < width:
            columns = first + tl.arange(0, COLUMNS)
            x, inside = _load_scores(Rows, columns, column_stride, live, width)
            share = tl.exp(x.to(tl.float64) - top[:, None])
            share = tl.where(inside & (columns[None, :] != code[:, None]), share, 0)
            total += tl.sum(share, 1)
            if SLOTS[6]:
                gaps += tl.sum(share * share, 1)
            first += COLUMNS
        excess = tl.abs(total + (tl.exp(own - top) - 1))
        whole = 1 + excess
        own = (top - own) + (tl.log(whole) + (excess - (whole - 1)) / whole)
        top, gaps = 1 / whole, (total * total + gaps) / (whole * whole)
    fault = tl.where(live, tl.where((fault == 0) & (high == -INFINITY), 1, fault), 0)
    tl.store(Out + rows, fault.to(Out.dtype.element_ty), real)
    fields = best, top, own, ahead, lead, gaps, low, total
    for field in tl.static_range(8):
        if SLOTS[1 + field]:
            place_of_field = Out + SLOTS[1 + field] * tl.cast(size, tl.int64) + rows
            tl.store(
                place_of_field, tl.where(live, fields[field].to(Out.dtype.element_ty), 0), real
            )
