"""Weighted sums of per-row terms, and centred moments, for one output or many."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    from_bits,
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
_MIN_TILE_ROWS = 64
_STEP_ROWS = 256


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
    if mass != 0.0:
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
    """`part` may stop after WEIGHT, which then is its mass too, or after any later field."""
    if len(part) > SECOND:
        _absorb(
            state, part[WEIGHT], part[LOSS], part[ORIGIN], part[FIRST], part[SECOND], part[MASS]
        )
    else:
        state[LOSS], state[WEIGHT] = state[LOSS] + part[LOSS], state[WEIGHT] + part[WEIGHT]
        state[MASS] += part[len(part) - 1]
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
        if y.strides[0] == y.itemsize:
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
    """As `sums_kernel`, but each row goes straight to its group's ``pending[group * outputs]``.

    That has only the fields in use. With `state`, it is merged there a stretch at a time, so that
    long sums keep their digits.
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
        outputs: int,
        parameter: float,
    ) -> None:
        losses, values = stack_array(_STEP_ROWS, np.float64), stack_array(_STEP_ROWS, np.float64)
        count, unmerged = len(pending) // outputs, 0
        for low in range(start, stop, _STEP_ROWS):
            high = min(low + _STEP_ROWS, stop)
            ws, gs = part(weights, low, high), part(groups, low, high)
            for output in range(outputs):
                ys, ps = (
                    column_part(y, low, high, output, 0.0),
                    column_part(p, low, high, output, 0.0),
                )
                for row in range(high - low):
                    a, b = value_at(ys, row), value_at(ps, row)
                    losses[row] = value_at(ws, row) * loss(a, b, parameter)
                    if centred:
                        values[row] = value_of(a, b, parameter)
                for row in range(high - low):
                    cell = pending[code_at(gs, row, count) * unsigned(outputs) + unsigned(output)]
                    if centred:
                        _add_moments(cell, value_at(ws, row), losses[row], values[row])
                    else:
                        cell[LOSS] += losses[row]
                        cell[WEIGHT] += value_at(ws, row)
                        if weights is not None:
                            cell[MASS] += abs(value_at(ws, row))
            unmerged += high - low
            if state is not None and (high == stop or unmerged >= max(2 * TILE_ROWS, 128 * count)):
                for index in range(len(pending)):
                    _absorb_part(state[index], pending[index])
                    for field in range(pending.shape[1]):
                        pending[index, field] = 0.0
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
