"""Sums of per-row losses, with the centred moments of one value."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.sums import (
    FIELDS,
    MASS,
    WEIGHT,
    Term,
    add_trapezoids,
    merge_sums,
    raise_largest_error,
    sums_kernel,
    terms_kernel,
)
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    SPAN_CELLS,
    count_spans,
    feed,
    feed_all,
    feed_spans,
    float_dtype,
)
from fastmetrics.inputs.arrays import require_finite, require_total_weight

_ALL_FLOAT64 = (FLOAT64,) * 3


class Sums(NamedTuple):
    """Fields are floats for one output, or arrays with outputs along the last axis."""

    weight: Any
    loss: Any
    origin: Any  # near the value's mean; `first` and `second` sum its offsets and their squares
    first: Any
    second: Any
    mass: Any  # the sum of absolute weights
    rows: Any

    @property
    def offset(self) -> Any:
        """The value's mean minus `origin`. Adding the two would round."""
        return self.first / self.weight

    @property
    def scatter(self) -> Any:
        """The value's weighted sum of squares about its mean; exactly 0 for a constant."""
        return self.second - self.first * (self.first / self.weight)

    def is_finite(self) -> bool:
        check = self.weight + self.loss + self.second
        return math.isfinite(check) if type(check) is float else bool(np.isfinite(check).all())


class Terms(NamedTuple):
    """What to sum: each row's ``loss(y, p, parameter)``, and the moments of any `value`."""

    y: Array
    p: Array | None
    loss: Term = losses.truth
    parameter: float = 0.0
    value: Term | None = None


def term_dtypes(y: Array, p: Array | None, weights: Array | None = None) -> tuple[np.dtype, ...]:
    """The common pairs are read as they lie. Each is a compilation, so the rest are converted."""
    first, second = y.dtype, (y if p is None else p).dtype
    if first == second == FLOAT64:
        return _ALL_FLOAT64
    if first == second == INT64:
        return INT64, INT64, FLOAT64
    second = float_dtype(y if p is None else p)
    if first not in (BOOL, INT64):
        first = float_dtype(y) if second == FLOAT32 else FLOAT64
    return first, second, FLOAT64 if weights is None or first != FLOAT32 else float_dtype(weights)


def merged_sums(parts: Array, places: Array, count: int) -> Array:
    states = np.zeros((count, *parts.shape[1:]))
    merge_sums(parts, places, states)
    return states


def fill_sums(
    y: Array,
    p: Array | None,
    weights: Array | None,
    loss: Term,
    value: Term | None,
    parameter: Any,
    constant: Any,
) -> Array:
    """The kernel's own (outputs, FIELDS) state; see `sums_kernel`."""
    kernel, outputs = sums_kernel(loss, value), 1 if y.ndim == 1 else y.shape[1]
    arrays, dtypes = (y, p, weights), term_dtypes(y, p, weights)
    if y.size < 2 * SPAN_CELLS:
        state = np.zeros((outputs, FIELDS))
        feed(kernel, arrays, dtypes, 0, len(y), state, parameter, constant)
        return state
    parts = np.zeros((count_spans(y.size, 4 * FIELDS * outputs), outputs, FIELDS))
    feed_spans(kernel, arrays, dtypes, parts, parameter, constant)
    return merged_sums(parts, np.zeros(len(parts), np.int64), 1)[0]


def sum_terms(
    y: Array,
    p: Array | None,
    weights: Array | None,
    loss: Term,
    value: Term | None = None,
    parameter: Any = 0.0,
    constant: Any = 0.0,
    for_mean: bool = True,
) -> Sums:
    """Sum `loss` and the moments of `value`.

    Bad rows show as sums that are not finite: the caller knows their names and domain.
    """
    state = fill_sums(y, p, weights, loss, value, parameter, constant)
    if weights is not None and (for_mean or not state.item(MASS)):
        # Weights that cancel to rounding noise have no mean either.
        weight, mass = state.item(WEIGHT), state.item(MASS)
        require_total_weight(0.0 if abs(weight) <= 1e-15 * mass < math.inf else weight, weights)
    fields = state.tolist()[0] if y.ndim == 1 else list(np.ascontiguousarray(state.T))
    fields.append(len(y))
    return tuple.__new__(Sums, fields)  # skips a Python frame, which a small call notices


def sum_rows(terms: Array, weights: Array | None) -> Sums:
    """Sum per-row losses that are already worked out."""
    sums = sum_terms(terms, None, weights, losses.truth)
    if not sums.is_finite():
        require_finite(sample_weight=weights)
    return sums


def largest_error(y: Array, p: Array) -> float:
    largest = np.zeros((count_spans(len(y)), 1))
    feed_spans(raise_largest_error, (y, p), term_dtypes(y, p)[:2], largest)
    return largest.item() if len(largest) == 1 else float(largest.max())


def trapezoids(x: Array, y: Array) -> list[float]:
    """The signed area under the points, and how often x rises and falls."""
    states, dtype = (
        np.zeros((count_spans(len(x)), 3)),
        np.promote_types(float_dtype(x), float_dtype(y)),
    )
    feed_spans(add_trapezoids, (x[:-1], y[:-1], x[1:], y[1:]), (dtype,) * 4, states)
    return (states[0] if len(states) == 1 else states.sum(axis=0)).tolist()


def term_values(terms: Terms, term: Term, constant: Any = 0.0) -> Array:
    """Each row's `term`, as (rows, outputs)."""
    y, p = terms[:2]
    values = np.empty((len(y), y.size // len(y)))
    feed_all(
        terms_kernel(term),
        (y, p, values),
        (*term_dtypes(y, p)[:2], FLOAT64),
        terms.parameter,
        constant,
    )
    return values
