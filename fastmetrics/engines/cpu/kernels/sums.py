"""Weighted sums of per-row terms, and centred moments, for one output or many."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    from_bits,
    to_bits,
)
from fastmetrics.engines.cpu.kernels.views import column_part, part, value_at

Term = Callable[[float, float, float], float]

# One output's state. FIRST and SECOND sum w·d and w·d², for d = value - ORIGIN. The origin stays
# near the mean, so they don't cancel, and equals a constant value exactly. MASS sums |w|.
FIELDS = 6
WEIGHT, LOSS, ORIGIN, FIRST, SECOND, MASS = range(FIELDS)

TILE_ROWS = 2048
_TILE_CELLS = 4096
_MIN_TILE_ROWS = 64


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


@kernel
def merge_sums(parts: Array, places: Array, states: Out) -> None:
    """Merge each ``parts[i]`` in order into ``states[places[i]]``. Each is (outputs, FIELDS)."""
    for index in range(len(parts)):
        for output in range(parts.shape[1]):
            s, state = parts[index, output], states[places[index], output]
            _absorb(state, s[WEIGHT], s[LOSS], s[ORIGIN], s[FIRST], s[SECOND], s[MASS])


def _sums_body(loss: Term, value: Term | None) -> Callable[..., None]:
    centred = value is not None
    value_of = value or loss

    @specialised(loss, value)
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

    return add_sums


@functools.cache
def sums_kernel(loss: Term, value: Term | None) -> Callable[..., None]:
    """The row kernel that sums `loss` and, if given, takes the moments of `value`.

    `y` and `p` are (rows,) or (rows, outputs), and `state` is (outputs, FIELDS). With `p` None,
    `constant` is the prediction. It and `parameter` are scalars, or have one value an output.
    """
    return kernel(_sums_body(loss, value))


@functools.cache
def segment_sums_kernel(loss: Term, value: Term | None) -> Callable[..., None]:
    """The same for consecutive segments, each with its row of `states` and of the settings."""
    add_sums = helper(_sums_body(loss, value))

    @kernel
    @specialised(loss, value)
    def add_segment_sums(
        y: Array,
        p: Array | None,
        weights: Array | None,
        bounds: Array,
        states: Out,
        parameters: Array,
        constants: Array,
    ) -> None:
        for index in range(len(states)):
            start, stop = bounds[index], bounds[index + 1]
            add_sums(y, p, weights, start, stop, states[index], parameters[index], constants[index])

    return add_segment_sums


@kernel
def raise_largest_error(y: Array, p: Array, start: int, stop: int, largest: Out) -> None:
    """Raise ``largest[0]`` to the largest ``|y - p|``. NaN counts as larger than infinity."""
    ys, ps = y[start:stop], p[start:stop]
    bits = to_bits(largest[0])  # unsigned floats order as their bits do
    for row in range(len(ys)):
        bits = max(bits, to_bits(abs(np.float64(ys[row]) - np.float64(ps[row]))))
    largest[0] = from_bits(bits)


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
    @specialised(term)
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
