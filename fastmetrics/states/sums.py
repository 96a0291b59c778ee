"""Sums of per-row losses, with the centred moments of one value."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.inputs.arrays import require_finite, require_total_weight
from fastmetrics.kernels import losses
from fastmetrics.kernels.jit import Array
from fastmetrics.kernels.rows import (
    BOOL,
    FLOAT32,
    FLOAT64,
    SPAN_CELLS,
    count_spans,
    feed,
    feed_spans,
    float_dtype,
)
from fastmetrics.kernels.sums import (
    FIELDS,
    Term,
    add_trapezoids,
    merge_sums,
    raise_largest_error,
    sums_kernel,
)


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


def _dtypes(y: Array, p: Array | None) -> tuple[np.dtype, np.dtype, np.dtype]:
    """Inputs are read as they lie if they are alike, or if the truth is a mask."""
    if y.dtype == FLOAT64:
        return FLOAT64, FLOAT64, FLOAT64
    other = float_dtype(y if p is None else p)
    if y.dtype == BOOL:
        return BOOL, other, FLOAT64
    shared = FLOAT32 if other == FLOAT32 == float_dtype(y) else FLOAT64
    return shared, shared, FLOAT64


def sum_terms(
    y: Array,
    p: Array | None,
    weights: Array | None,
    loss: Term,
    value: Term | None = None,
    parameter: Any = 0.0,
    constant: Any = 0.0,
) -> Sums:
    """Sum `loss` and the moments of `value` (see `sums_kernel`).

    Bad rows show as sums that are not finite: the caller knows their names and domain.
    """
    kernel, rows, outputs = sums_kernel(loss, value), len(y), 1 if y.ndim == 1 else y.shape[1]
    arrays, dtypes = (y, p, weights), _dtypes(y, p)
    if y.size < 2 * SPAN_CELLS:
        state = np.zeros((outputs, FIELDS))
        feed(kernel, arrays, dtypes, 0, rows, state, parameter, constant)
    else:
        states = np.zeros((count_spans(y.size, 4 * FIELDS * outputs), outputs, FIELDS))
        feed_spans(kernel, arrays, dtypes, states, parameter, constant)
        merge_sums(states)
        state = states[0]
    fields = state.tolist()[0] if y.ndim == 1 else list(np.ascontiguousarray(state.T))
    if weights is not None:
        # Weights that cancel to rounding noise have no mean either.
        weight, mass = state.item(0), state.item(FIELDS - 1)
        require_total_weight(0.0 if abs(weight) <= 1e-15 * mass < math.inf else weight, weights)
    return Sums(*fields, rows)


def sum_rows(terms: Array, weights: Array | None) -> Sums:
    """Sum per-row losses that are already worked out."""
    sums = sum_terms(terms, None, weights, losses.truth)
    if not sums.is_finite():
        require_finite(sample_weight=weights)
    return sums


def largest_error(y: Array, p: Array) -> float:
    largest = np.zeros((count_spans(len(y)), 1))
    feed_spans(raise_largest_error, (y, p), _dtypes(y, p)[:2], largest)
    return largest.item() if len(largest) == 1 else float(largest.max())


def trapezoids(x: Array, y: Array) -> list[float]:
    """The signed area under the points, and how often x rises and falls."""
    states, dtype = np.zeros((count_spans(len(x)), 3)), _dtypes(x, y)[1]
    feed_spans(add_trapezoids, (x[:-1], y[:-1], x[1:], y[1:]), (dtype,) * 4, states)
    return (states[0] if len(states) == 1 else states.sum(axis=0)).tolist()
