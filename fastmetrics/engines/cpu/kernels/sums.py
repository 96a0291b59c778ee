"""Weighted sums of per-row terms, and centred moments, for one output or many."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    from_bits,
    prefetch,
    to_bits,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import code_at, column_part, part, stack_array, value_at

Term = Callable[[float, float, float], float]

# One output's state. FIRST and SECOND sum w·d and w·d², for d = value - ORIGIN. The origin stays
# near the mean, so they don't cancel, and equals a constant value exactly. MASS sums |w|. SHIFT is
# the power of two by which the values were scaled, and is left to the caller.
FIELDS = 8
LOSS, WEIGHT, MASS, ORIGIN, FIRST, SECOND, ROWS, SHIFT = range(FIELDS)

TILE_ROWS = 2048
_TILE_CELLS = 4096
_MIN_TILE_ROWS = 256
_STEP_ROWS = 256
_FAR_CELLS = 1 << 15  # a larger table outgrows the nearer caches, and is fetched ahead
_GROUP_ROWS = 64  # so few that the next ones load while these are added


@helper
def _absorb(
    state: Array,
    weight: float,
    loss: float,
    origin: float,
    first: float,
    second: float,
    mass: float,
) -> None:
    """Merge sums into `state`, moving both sides to a common origin."""
    if mass != 0.0 and (origin != state[ORIGIN] or state[MASS] == 0.0):
        held = state[MASS]
        base = state[ORIGIN] if held != 0.0 else origin
        common = base + (origin - base) * (mass / (held + mass))
        old, new = base - common, origin - common
        state[SECOND] += old * (2.0 * state[FIRST] + state[WEIGHT] * old)
        state[FIRST] += state[WEIGHT] * old
        second += new * (2.0 * first + weight * new)
        first += weight * new
        state[ORIGIN] = common
    state[WEIGHT] += weight
    state[LOSS] += loss
    state[FIRST] += first
    state[SECOND] += second
    state[MASS] += mass


@helper
def _absorb_part(state: Array, part: Array) -> None:
    """`part` may stop after LOSS, MASS, SECOND or any later field."""
    if len(part) > SECOND:
        _absorb(
            state, part[WEIGHT], part[LOSS], part[ORIGIN], part[FIRST], part[SECOND], part[MASS]
        )
    else:
        for field in range(len(part)):
            state[field] += part[field]
    if len(part) > ROWS:
        state[ROWS] += part[ROWS]


@kernel
def merge_sums(parts: Array, places: Array | None, start: int, stop: int, states: Out) -> None:
    """Merge rows of ``parts[part, row, fields]``, in order, into ``states[places[row]]``."""
    for index in range(len(parts)):
        for row in range(start, stop):
            place = unsigned(row) if places is None else code_at(places, row, len(states))
            _absorb_part(states[place], parts[index, row])


@functools.cache
def sums_kernel(loss: Term, value: Term | None) -> Callable[..., None]:
    """The row kernel that sums `loss` and, if given, takes the moments of `value`.

    `y` and `p` are (rows,) or (rows, outputs), and `state` is (outputs, FIELDS). With `p` None,
    `constant` is the prediction. It and `parameter` are scalars, or have one value an output.
    """
    centred, value_of = value is not None, value or loss

    @kernel
    @specialised
    def add_sums(
        y: Array,
        p: Array | None,
        weights: Array | None,
        start: int,
        stop: int,
        state: Out,
        parameter: Any,
        constant: Any,
    ) -> None:
        outputs = state.shape[0]
        step = max(min(TILE_ROWS, _TILE_CELLS // outputs), _MIN_TILE_ROWS)
        if y.strides[0] == y.itemsize and (p is None or p.strides[0] == p.itemsize):
            step = TILE_ROWS
        for low in range(start, stop, step):
            high = min(low + step, stop)
            rows, ws = high - low, part(weights, low, high)
            anchor = 0  # a row that counts
            while centred and anchor < rows - 1 and value_at(ws, anchor) == 0.0:
                anchor += 1
            for output in range(outputs):
                ys = column_part(y, low, high, output, 0.0)
                ps = column_part(p, low, high, output, value_at(constant, output))
                setting = value_at(parameter, output)
                origin = 0.0
                if centred:
                    origin = value_of(value_at(ys, anchor), value_at(ps, anchor), setting)
                recentred = False
                while True:
                    weight = mass = 0.0 if weights is not None else float(rows)
                    total = first = second = 0.0
                    for row in range(rows):
                        a, b, w = value_at(ys, row), value_at(ps, row), value_at(ws, row)
                        total = add_unordered(total, w * loss(a, b, setting))
                        if weights is not None:
                            weight = add_unordered(weight, w)
                            mass = add_unordered(mass, abs(w))
                        if centred:
                            offset = value_of(a, b, setting) - origin
                            first = add_unordered(first, w * offset)
                            second = add_unordered(second, w * offset * offset)
                    # An outlier as the origin would cost digits: go again from the mean.
                    if not centred or recentred or not first * (first / mass) > 0.95 * second > 0.0:
                        break
                    origin += first / mass
                    recentred = True
                _absorb(state[output], weight, total, origin, first, second, mass)
                state[output, ROWS] += rows

    return add_sums


@functools.cache
def across_kernel(loss: Term, value: Term | None) -> Callable[..., None]:
    """As `sums_kernel`, for long contiguous rows: the inner loop runs across the outputs."""
    centred, value_of = value is not None, value or loss

    @kernel
    @specialised
    def add_sums_across(
        y: Array,
        p: Array,
        weights: Array | None,
        start: int,
        stop: int,
        state: Out,
        parameter: float,
    ) -> None:
        totals, origins = stack_array(_STEP_ROWS, np.float64), stack_array(_STEP_ROWS, np.float64)
        firsts, seconds = stack_array(_STEP_ROWS, np.float64), stack_array(_STEP_ROWS, np.float64)
        for low in range(start, stop, _STEP_ROWS):
            high, anchor, weight, mass = min(low + _STEP_ROWS, stop), low, 0.0, 0.0
            for row in range(low, high):
                anchor = row if mass == 0.0 else anchor  # a row that counts
                weight, mass = weight + value_at(weights, row), mass + abs(value_at(weights, row))
            for left in range(0, len(state), _STEP_ROWS):
                right = min(left + _STEP_ROWS, len(state))
                for attempt in range(2):
                    ys, ps = part(y[anchor], left, right), part(p[anchor], left, right)
                    for at in range(right - left):
                        if centred and attempt:
                            origins[at] += firsts[at] / mass
                        elif centred:
                            origins[at] = value_of(value_at(ys, at), value_at(ps, at), parameter)
                        totals[at] = firsts[at] = seconds[at] = 0.0
                    for row in range(low, high):
                        ys, ps, w = (
                            part(y[row], left, right),
                            part(p[row], left, right),
                            value_at(weights, row),
                        )
                        for at in range(right - left):
                            a, b = value_at(ys, at), value_at(ps, at)
                            totals[at] += w * loss(a, b, parameter)
                            if centred:
                                offset = value_of(a, b, parameter) - origins[at]
                                firsts[at] += w * offset
                                seconds[at] += w * offset * offset
                    cancels = False  # as an outlier for an origin would
                    for at in range(right - left):
                        cancels |= firsts[at] * (firsts[at] / mass) > 0.99 * seconds[at] > 0.0
                    if not cancels:
                        break
                for at in range(right - left):
                    origin = origins[at] if centred else 0.0
                    _absorb(
                        state[left + at], weight, totals[at], origin, firsts[at], seconds[at], mass
                    )
                    state[left + at, ROWS] += high - low

    return add_sums_across


@helper
def _add_moments(cell: Array, weight: float, loss: float, value: float) -> None:
    # The origin follows the first rows and the heavy ones, and catches up if the mean leaves it.
    if 16.0 * abs(weight) > cell[MASS]:
        _absorb(cell, weight, loss, value, 0.0, 0.0, abs(weight))
        return
    offset = value - cell[ORIGIN]
    first, second = cell[FIRST] + weight * offset, cell[SECOND] + weight * offset * offset
    total, mass = cell[WEIGHT] + weight, cell[MASS] + abs(weight)
    if first * first > 0.9 * second * mass > 0.0:
        origin = cell[ORIGIN] + first / mass
        step, cell[ORIGIN] = cell[ORIGIN] - origin, origin
        first, second = first + total * step, second + step * (2.0 * first + total * step)
    cell[LOSS], cell[WEIGHT], cell[MASS] = cell[LOSS] + loss, total, mass
    cell[FIRST], cell[SECOND] = first, second


@functools.cache
def group_sums_kernel(loss: Term, value: Term | None) -> Callable[..., None]:
    """As `sums_kernel`, but each row goes straight to its group's cells of `pending`.

    That is flat for (groups, outputs, copies, the fields in use). Rows take turns among the copies.
    With `state`, it is merged there a stretch at a time, so that long sums keep their digits.
    """
    centred, value_of = value is not None, value or loss

    @kernel
    @specialised
    def add_group_sums(
        y: Array,
        p: Array | None,
        weights: Array | None,
        groups: Array,
        start: int,
        stop: int,
        pending: Out,
        state: OptionalOut,
        copies: int | None,
        parameter: float,
    ) -> None:
        losses = stack_array(_GROUP_ROWS, np.float64)
        turns, across = unsigned(value_at(copies, 0)), unsigned(1 if y.ndim == 1 else y.shape[-1])
        fields = unsigned(FIELDS if centred else 1 if weights is None else MASS + 1)
        count = np.int64(unsigned(len(pending)) // (across * turns * fields))
        stretch, unmerged = max(4 * TILE_ROWS, 256 * int(count)), 0
        is_far = (state is None) & (len(pending) > _FAR_CELLS)
        for low in range(start, stop, _GROUP_ROWS):
            high = min(low + _GROUP_ROWS, stop)
            ws, gs = part(weights, low, high), part(groups, low, high)
            for output in range(np.int64(across)):
                ys, ps = (
                    column_part(y, low, high, output, 0.0),
                    column_part(p, low, high, output, 0.0),
                )
                for row in range(high - low):
                    losses[row] = value_at(ws, row) * loss(
                        value_at(ys, row), value_at(ps, row), parameter
                    )
                for row in range(high - low):
                    if is_far:
                        if not row & 7:
                            prefetch(ys, row + 2 * _GROUP_ROWS)
                            prefetch(gs, row + 4 * _GROUP_ROWS)
                            if p is not None:
                                prefetch(ps, row + 2 * _GROUP_ROWS)
                        later = code_at(groups, min(high + row, stop - 1), count)
                        later = (later * across + unsigned(output)) * fields
                        prefetch(pending, later)
                        if centred:
                            prefetch(pending, later + unsigned(SECOND))
                    place = code_at(gs, row, count) * across + unsigned(output)
                    if copies is not None:
                        place = place * turns + (unsigned(row) & (turns - unsigned(1)))
                    cell = part(
                        pending, np.int64(place * fields), np.int64(place * fields + fields)
                    )
                    if centred:
                        own = value_of(value_at(ys, row), value_at(ps, row), parameter)
                        _add_moments(cell, value_at(ws, row), losses[row], own)
                    else:
                        cell[LOSS] += losses[row]
                        if weights is not None:
                            cell[WEIGHT] += value_at(ws, row)
                            cell[MASS] += abs(value_at(ws, row))
            unmerged += high - low
            if state is not None and (high == stop or unmerged >= stretch):
                for index in range(0, len(pending), np.int64(fields)):
                    cell = part(pending, index, index + np.int64(fields))
                    _absorb_part(state[unsigned(index) // (fields * turns)], cell)
                    for field in range(len(cell)):
                        cell[field] = 0.0
                unmerged = 0

    return add_group_sums


@kernel
def raise_largest_error(
    y: Array, p: Array, groups: Array | None, start: int, stop: int, largest: Out
) -> None:
    """Raise ``largest[group]`` to the largest ``|y - p|``. NaN counts as larger than infinity."""
    ys, ps, bits = y[start:stop], p[start:stop], 0  # unsigned floats order as their bits do
    for row in range(len(ys)):
        error = to_bits(abs(np.float64(ys[row]) - np.float64(ps[row])))
        bits = max(bits, error)
        if groups is not None:
            group = code_at(groups, start + row, len(largest))
            largest[group] = from_bits(max(to_bits(largest[group]), error))
    if groups is None:
        largest[0] = from_bits(max(to_bits(largest[0]), bits))


@kernel
def add_trapezoids(
    x: Array, y: Array, next_x: Array, next_y: Array, start: int, stop: int, state: Out
) -> None:
    """Add the signed area between consecutive points, and the steps up and down in x."""
    for low in range(start, stop, TILE_ROWS):
        area, rises, falls = 0.0, 0, 0
        for row in range(low, min(low + TILE_ROWS, stop)):
            step = value_at(next_x, row) - value_at(x, row)
            area = add_unordered(area, step * (value_at(y, row) + value_at(next_y, row)))
            rises, falls = rises + (step > 0.0), falls + (step < 0.0)
        state[0] += 0.5 * area
        state[1] += rises
        state[2] += falls


@functools.cache
def terms_kernel(term: Term) -> Callable[..., None]:
    """The row kernel that writes each row's term to ``terms[rows, outputs]``, without summing."""

    @kernel
    @specialised
    def write_row_terms(
        y: Array,
        p: Array | None,
        terms: Out,
        start: int,
        stop: int,
        parameter: float,
        constant: Any,
    ) -> None:
        for output in range(terms.shape[1]):
            ys, written = (
                column_part(y, start, stop, output, 0.0),
                column_part(terms, start, stop, output, 0.0),
            )
            ps = column_part(p, start, stop, output, value_at(constant, output))
            for row in range(stop - start):
                written[row] = term(value_at(ys, row), value_at(ps, row), parameter)

    return write_row_terms
