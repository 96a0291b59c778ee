"""The Triton kernels. A pointer that is None is left out when its kernel is compiled.

They keep to rules that the interpreter does not enforce. Floats come in tensors. Values are widened
before any operation, and checked for NaN and for range before they are trusted. Row numbers are
64-bit. Only integers are added atomically. No program reads what another one writes.
"""

import triton
import triton.language as tl

from fastmetrics.engines.cuda import programs

_CONSTANT, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _BELOW, _UP_TO, _EQUAL, _BOTH = map(
    tl.constexpr, range(programs.EITHER)
)
_EITHER, _ABSOLUTE, _SELECT, _MULTIPLY_ADD, _LOG, _EXP, _ROOT, _LEADING_BITS = map(
    tl.constexpr, range(programs.EITHER, programs.COPY)
)
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def touch(Cell):
    tl.store(Cell, 1)


@triton.jit
def _widened(x):
    """As float64. Half precision goes by way of float32."""
    if x.dtype.is_floating() and x.dtype.primitive_bitwidth < 32:
        x = x.to(tl.float32)
    return x.to(tl.float64)


@triton.jit
def _step(
    registers, Constants, CODE: tl.constexpr, A: tl.constexpr, B: tl.constexpr, C: tl.constexpr
):
    if CODE == _CONSTANT:
        value = tl.load(Constants + A)
    elif CODE == _ADD:
        value = registers[A] + registers[B]
    elif CODE == _SUBTRACT:
        value = registers[A] - registers[B]
    elif CODE == _MULTIPLY:
        value = registers[A] * registers[B]
    elif CODE == _DIVIDE:
        value = registers[A] / registers[B]
    elif CODE == _BELOW:
        value = registers[A] < registers[B]
    elif CODE == _UP_TO:
        value = registers[A] <= registers[B]
    elif CODE == _EQUAL:
        value = registers[A] == registers[B]
    elif CODE == _BOTH:
        value = registers[A] & registers[B]
    elif CODE == _EITHER:
        value = registers[A] | registers[B]
    elif CODE == _ABSOLUTE:
        value = tl.abs(registers[A])
    elif CODE == _SELECT:
        value = tl.where(registers[A], registers[B], registers[C])
    elif CODE == _MULTIPLY_ADD:
        value = registers[A] * registers[B] + registers[C]
    elif CODE == _LOG:
        value = tl.log(registers[A])
    elif CODE == _EXP:
        value = tl.exp(registers[A])
    elif CODE == _ROOT:
        value = tl.sqrt(registers[A])
    elif CODE == _LEADING_BITS:
        value = (registers[A].to(tl.int64, bitcast=True) >> B).to(tl.int32).to(tl.float64)
    else:
        value = registers[A]
    return value


@triton.jit
def _run(registers, Constants, STEPS: tl.constexpr):
    """The value of a `Program` for the inputs in `registers`."""
    for at in tl.static_range(0, len(STEPS), 4):
        value = _step(registers, Constants, STEPS[at], STEPS[at + 1], STEPS[at + 2], STEPS[at + 3])
        registers = registers + (value,)  # noqa: RUF005
    return registers[len(registers) - 1]


@triton.jit
def _load(Values, offsets, inside):
    return _widened(tl.load(Values + offsets, inside, other=0))


@triton.jit
def _blocks(size, BLOCK: tl.constexpr):
    """Where this program's first block starts, where all end, and the step between its blocks."""
    start = tl.program_id(0).to(tl.int64) * BLOCK
    return start, tl.cast(size, tl.int64), tl.num_programs(0).to(tl.int64) * BLOCK


@triton.jit
def survey(Values, Marks, Cut, Out, size, stride, BLOCK: tl.constexpr):
    """Write ``Out[field, program]``, each the largest of its kind: minus the value, the value,
    minus a size but zero, and 1 for a fraction or 2 for what is not finite. Mark those from `Cut`.
    """
    low, high = tl.full([BLOCK], _INFINITY, tl.float64), tl.full([BLOCK], -_INFINITY, tl.float64)
    least, flaws = low, tl.zeros([BLOCK], tl.int32)
    start, stop, step = _blocks(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        x = _load(Values, rows * stride, inside)
        low, high = tl.where(inside & (x < low), x, low), tl.where(inside & (x > high), x, high)
        if Values.dtype.element_ty.is_floating():
            least = tl.where((x != 0) & (tl.abs(x) < least), tl.abs(x), least)
            flaws |= tl.where(tl.abs(x) < _INFINITY, (tl.floor(x) != x).to(tl.int32), 2)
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
    start, stop, step = _blocks(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        pair = _load(Y, rows * y_stride, inside), _load(P, rows * p_stride, inside)
        tl.store(Out + rows, _run(pair, Constants, STEPS), inside)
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
    start, stop, step = _blocks(size, ROWS)
    while start < stop:
        rows = (start + tl.arange(0, ROWS))[:, None]
        inside = (rows < stop) & (columns < outputs)[None, :]
        y = _load(Y, rows * y_row + columns[None, :] * y_column, inside)
        p = y
        if P is not None:
            p = _load(P, rows * p_row + columns[None, :] * p_column, inside)
        w = tl.where(inside, tl.full([ROWS, COLUMNS], 1, tl.float64), 0)
        term = tl.where(inside, _run((y, p), LossConstants, LOSS), 0)
        if Weights is not None:
            w = tl.where(inside, _load(Weights, rows * weight_stride, rows < stop), 0)
            term *= w
        loss += term
        if ValueConstants is not None:
            value = tl.where(inside, _run((y, p), ValueConstants, VALUE), 0)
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
        anchor = tl.where(whole != 0, tl.max(tl.where(mass != 0, origin, -_INFINITY), 0), 0)
        shift = tl.sum(first + mass * (origin - anchor[None, :]), 0)
        centre = anchor + shift / tl.where(whole != 0, whole, 1)
        gap = tl.where(mass != 0, origin - centre[None, :], 0)
        moved = tl.sum(first + weight * gap, 0)
        squares = tl.sum(second + gap * (2 * first + weight * gap), 0)
    tl.store(Out + 3, centre, inside)
    tl.store(Out + 4, moved, inside)
    tl.store(Out + 5, squares, inside)


@triton.jit
def _code(Values, offsets, inside, low, count):
    """``value - low`` as an index, and whether it is a whole number from 0 and below `count`."""
    x = tl.load(Values + offsets, inside, other=0)
    if x.dtype.is_floating():
        x = _widened(x)
        fits = (x >= low) & (x - low < count) & (tl.floor(x) == x)
        return tl.where(fits, x - low, 0).to(tl.int32), fits
    else:  # noqa: RET505
        x = x.to(tl.int64) - low
        fits = (x >= 0) & (x < count)
        return tl.where(fits, x, 0).to(tl.int32), fits


@triton.jit
def count_margins(Y, P, Out, size, y_stride, p_stride, BINS: tl.constexpr, BLOCK: tl.constexpr):
    """Write how often each label is right, missed and wrongly given; then the number of strays.

    The last of the `BINS` takes the rows that don't count.
    """
    right = tl.zeros([BINS], tl.int32)
    missed, given = right, right
    strays = tl.zeros([BLOCK], tl.int32)
    start, stop, step = _blocks(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        y, y_fits = _code(Y, rows * y_stride, inside, 0, BINS - 1)
        p, p_fits = _code(P, rows * p_stride, inside, 0, BINS - 1)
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
    start, stop, step = _blocks(size, BLOCK)
    while start < stop:
        rows = start + tl.arange(0, BLOCK)
        inside = rows < stop
        cell, fits = tl.zeros([BLOCK], tl.int64), inside
        if Groups is not None:
            code, known = _code(Groups, rows, inside, 0, groups)
            cell, fits = cell + code, fits & known
        if Rows is not None:
            code, known = _code(Rows, rows, inside, low, height)
            cell, fits = cell * height + code, fits & known
        if Columns is not None:
            code, known = _code(Columns, rows, inside, low, width)
            cell, fits = cell * width + code, fits & known
        ones = tl.full([BLOCK], 1, tl.int64)
        tl.atomic_add(Strays + 0 * rows, ones, inside & ~fits, sem="relaxed")
        place = Table + copy * cells + cell
        if Values is None:
            tl.atomic_add(place, ones, fits, sem="relaxed")
        elif Scales is None:
            bits = tl.abs(_load(Values, rows, fits)).to(tl.int64, bitcast=True)
            tl.atomic_max(place, bits & 0x7FFFFFFFFFFFFFFF, fits & (bits != 0), sem="relaxed")
        else:
            rest = _load(Values, rows, fits) * tl.load(Scales + cell, fits, other=0)
            rest = tl.where(tl.abs(rest) <= 1, rest, 0)
            for limb in tl.static_range(3):
                digits = (rest * 1073741824).to(tl.int64)
                rest = rest * 1073741824 - digits.to(tl.float64)
                tl.atomic_add(place + limb * copies * cells, digits, digits != 0, sem="relaxed")
        start += step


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
        label = _load(Labels, rows * label_stride, real)
        code, _ = _code(Labels, rows * label_stride, real, 0, width)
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
    high = tl.full([ROWS], -_INFINITY, true.dtype)
    rival = high
    low = tl.full([ROWS], _INFINITY, true.dtype)
    best = tl.zeros([ROWS], tl.int32)
    ahead, fault = best, best
    total = tl.zeros([ROWS], tl.float64)
    gaps = total
    first = 0
    while first < width:
        columns = first + tl.arange(0, COLUMNS)
        x, inside = _load_scores(Rows, columns, column_stride, live, width)
        is_own = columns[None, :] == code[:, None]
        is_infinite = (x if LOGITS else tl.abs(x)) == _INFINITY
        fault = tl.maximum(fault, tl.max(tl.where(x != x, 3, tl.where(is_infinite, 2, 0)), 1))
        usable = tl.where(inside & (x == x), x, -_INFINITY)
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
            rival = tl.maximum(rival, tl.max(tl.where(is_own, -_INFINITY, usable), 1))
        if SLOTS[6] and not LOGITS:
            gap = x.to(tl.float64) - is_own.to(tl.float64)
            gaps += tl.sum(tl.where(inside, gap * gap, 0), 1)
        if SLOTS[7]:
            low = tl.minimum(low, tl.min(tl.where(inside, x, _INFINITY), 1))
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
    fault = tl.where(live, tl.where((fault == 0) & (high == -_INFINITY), 1, fault), 0)
    tl.store(Out + rows, fault.to(Out.dtype.element_ty), real)
    fields = best, top, own, ahead, lead, gaps, low, total
    for field in tl.static_range(8):
        if SLOTS[1 + field]:
            place_of_field = Out + SLOTS[1 + field] * tl.cast(size, tl.int64) + rows
            tl.store(
                place_of_field, tl.where(live, fields[field].to(Out.dtype.element_ty), 0), real
            )


@triton.jit(do_not_specialize=["least", "top", "span"])
def pack_keys(
    Scores, Marks, Lists, Keys, Strays, size, stride, least, top, span, BLOCK: tl.constexpr
):
    """Write keys that ascend by list, then as the score descends, then by label. See `Packing`.

    Count the scores that the packing has no room for, and then the marks other than 0 and 1.
    """
    misfits, strays = tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    start, stop, step = _blocks(size, BLOCK)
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
        label, is_mark = _code(Marks, rows, inside, 0, 2)
        strays |= tl.where(is_mark, 0, 1)
        tl.store(Keys + rows, (key * 2 + label).to(Keys.dtype.element_ty), inside)
        start += step
    tl.atomic_add(Strays, tl.sum(misfits).to(tl.int64), sem="relaxed")
    tl.atomic_add(Strays + 1, tl.sum(strays).to(tl.int64), sem="relaxed")


@triton.jit
def shift_by_label(Keys, Sizes, size, BLOCK: tl.constexpr):
    """Move the counts of positives to the upper half, so that one running sum serves both."""
    start, stop, step = _blocks(size, BLOCK)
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
    start, stop, step = _blocks(size, BLOCK)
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
            _load(Reached, 2 * before + 1, has_before),
            _load(Reached, 2 * before, has_before),
            _load(Reached, 2 * rows + 1, inside),
            _load(Reached, 2 * rows, inside),
            _widened(tl.load(Totals + 2 * own + 1)),
            _widened(tl.load(Totals + 2 * own)),
        )
        term = tl.where(ends, _run(inputs, Constants, STEPS), 0)
        if Lists is not None:
            tl.store(Out + rows, term, inside)
        found = tl.maximum(found, term) if LARGEST else found + term
        start += step
    if Lists is None:
        tl.store(Out + tl.program_id(0), tl.max(found) if LARGEST else tl.sum(found))
