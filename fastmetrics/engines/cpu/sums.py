"""Sums terms over rows."""

from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import calibration
from fastmetrics.engines.cpu.kernels import sums as kernels
from fastmetrics.engines.cpu.kernels.sums import FIELDS, LOSS, MASS, ROWS, WEIGHT
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    SPAN_CELLS,
    copies_for,
    count_spans,
    feed,
    feed_all,
    feed_spans,
    float_dtype,
    group_codes,
    map_spans,
)
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.terms import RowTerm

_ALL_FLOAT64: tuple[np.dtype, ...] = (FLOAT64,) * 3
_WIDE_OUTPUTS, _FEW_ROWS = 24, 8192
_FEW_GROUPS = 256  # up to here a span has many rows of a group, and merges them as it goes


def _dtypes(y: Array, p: Array | None, weights: Array | None = None) -> tuple[np.dtype, ...]:
    """The common pairs are read as they lie. Each is a compilation, so the rest are converted."""
    first, second = y.dtype, (y if p is None else p).dtype
    if first is second is FLOAT64:
        return _ALL_FLOAT64
    if first == second == INT64:
        return INT64, INT64, FLOAT64
    second = float_dtype(y if p is None else p)
    if first not in (BOOL, INT64):
        first = float_dtype(y) if second == FLOAT32 else FLOAT64
    return first, second, FLOAT64 if weights is None or first != FLOAT32 else float_dtype(weights)


def merge_sums(parts: Array, states: Array | None = None, places: Array | None = None) -> Array:
    """Merge (parts, rows, fields) into (rows, FIELDS), or into `states` at distinct `places`."""
    merged = np.zeros((parts.shape[1], FIELDS)) if states is None else states
    parts = np.ascontiguousarray(parts)

    def merge(_: int, start: int, stop: int) -> None:
        kernels.merge_sums(parts, places, start, stop, merged)

    map_spans(merge, parts.shape[1], count_spans(parts.size + merged.size))
    return merged


def sum_terms(
    y: Array,
    p: Array | None,
    weights: Array | None,
    groups: Groups | None,
    loss: RowTerm,
    value: RowTerm | None = None,
    parameter: Any = 0.0,
    constant: Any = 0.0,
) -> Array:
    """The sum of `loss` and the moments of `value`, as (outputs, FIELDS); see `sums_kernel`.

    Bad rows show as sums that are not finite. A `constant` prediction is only for rows as a whole.
    """
    outputs = 1 if y.ndim == 1 else y.shape[1]
    if groups is not None:
        return _sum_by_group(y, p, weights, groups, loss, value, parameter, outputs)
    kernel, arrays, dtypes = kernels.sums_kernel(loss, value), (y, p, weights), _ALL_FLOAT64
    if p is None or not y.dtype is p.dtype is FLOAT64:
        dtypes = _dtypes(y, p, weights)
    if outputs == 1 and len(y) < 2 * SPAN_CELLS:
        feed(kernel, arrays, dtypes, 0, len(y), state := np.zeros((1, FIELDS)), parameter, constant)
        return state
    settings: tuple[Any, ...] = parameter, constant
    if outputs >= _WIDE_OUTPUTS and p is not None and y.flags.c_contiguous and p.flags.c_contiguous:
        kernel, settings = kernels.across_kernel(loss, value), (parameter,)
    if y.size < 2 * SPAN_CELLS:
        state = np.zeros((outputs, FIELDS))
        feed(kernel, arrays, dtypes, 0, len(y), state, *settings)
        return state
    if outputs >= 64 and p is not None and y.flags.f_contiguous and p.flags.f_contiguous:
        state = np.zeros((outputs, FIELDS))  # spans take whole columns, and so need no merging

        def fill(_: int, start: int, stop: int) -> None:
            own = (y[:, start:stop], p[:, start:stop], weights)
            feed(kernel, own, dtypes, 0, len(y), state[start:stop], *settings)

        map_spans(fill, outputs, min(count_spans(y.size), outputs // 2))
        return state
    parts = np.zeros((count_spans(y.size, 8 * FIELDS * outputs), outputs, FIELDS))
    feed_spans(kernel, arrays, dtypes, parts, *settings)
    return merge_sums(parts)


def _sum_by_group(
    y: Array,
    p: Array | None,
    weights: Array | None,
    groups: Groups,
    loss: RowTerm,
    value: RowTerm | None,
    parameter: float,
    outputs: int,
) -> Array:
    if groups.each and weights is None and y.ndim == 1:  # each group is then a column
        y, p = y.reshape(groups.count, -1).T, p if p is None else p.reshape(groups.count, -1).T
        return sum_terms(y, p, None, None, loss, value, parameter)[:, None]
    cells, (codes, code_dtype) = groups.count * outputs, group_codes(groups)
    fields = FIELDS if value else 1 + (LOSS if weights is None else MASS)
    spans, few = count_spans(y.size, 3 * fields * cells), groups.count <= _FEW_GROUPS
    if spans == 1 and y.size >= max(4 * fields * cells, 4 * SPAN_CELLS):
        spans = 2  # a second large table costs less than an idle core
    parts, copies = np.zeros((spans, cells, FIELDS if few else fields)), copies_for(cells)
    if len(y) <= _FEW_ROWS:  # not worth a compilation for each kind of key
        codes, code_dtype, copies = groups.codes.astype(INT32, copy=False), INT32, 1
    kernel, dtypes = kernels.group_sums_kernel(loss, value), (*_dtypes(y, p, weights), code_dtype)

    arrays, settings = (y, p, weights, codes), (None if copies == 1 else copies, parameter)

    def fill(span: int, start: int, stop: int) -> None:
        own = parts[span]
        tables = (np.zeros(cells * copies * fields), own) if few else (own.ravel(), None)
        feed(kernel, arrays, dtypes, start, stop, *tables, *settings)

    map_spans(fill, len(y), spans)
    sizes = groups.sizes if outputs == 1 else groups.sizes.repeat(outputs)
    if value:
        state = parts[0] if spans == 1 else merge_sums(parts)
    else:  # field by field, as formulas read it
        state = np.zeros((FIELDS, cells)).T
        with np.errstate(all="ignore"):
            np.add.reduce(parts[..., :fields], out=state[:, :fields])
        if weights is None:
            state[:, WEIGHT] = state[:, MASS] = sizes
    state[:, ROWS] = sizes
    return state.reshape(groups.count, outputs, FIELDS)


def term_values(y: Array, p: Array | None, term: RowTerm, parameter: float) -> Array:
    """Each row's `term`, as (rows, outputs)."""
    values, dtypes = np.empty((len(y), y.size // len(y))), (*_dtypes(y, p)[:2], FLOAT64)
    feed_all(kernels.terms_kernel(term), (y, p, values), dtypes, parameter, 0.0)
    return values


def largest_errors(y: Array, p: Array, groups: Groups | None) -> Any:
    count, (codes, code_dtype) = 1 if groups is None else groups.count, group_codes(groups)
    parts = np.zeros((count_spans(len(y), count), count))
    feed_spans(kernels.raise_largest_error, (y, p, codes), (*_dtypes(y, p)[:2], code_dtype), parts)
    largest = parts[0] if len(parts) == 1 else parts.max(axis=0)
    return largest.item() if groups is None else largest


def sum_gaps(
    outcomes: Array, probabilities: Array, weights: Array | None, groups: Groups | None, bins: int
) -> Array | None:
    """Outcome minus probability, and the weight, by bin of probability: (bins, 2)."""
    cells, (codes, code_dtype) = bins * (1 if groups is None else groups.count), group_codes(groups)
    parts = np.zeros((count_spans(len(outcomes), 4 * cells), 2, cells, 2))
    dtypes = (BOOL, float_dtype(probabilities), FLOAT64, code_dtype)
    if feed_spans(
        calibration.add_gaps, (outcomes, probabilities, weights, codes), dtypes, parts, bins
    ):
        return None
    with np.errstate(all="ignore"):
        gaps = parts[:, 0].sum(axis=0)
    return gaps if groups is None else gaps.reshape(-1, bins, 2)


def bins_of(probabilities: Array, bins: int) -> Array:
    found, dtypes = np.empty(len(probabilities), np.int32), (float_dtype(probabilities), INT32)
    feed_all(calibration.write_bins, (probabilities, found), dtypes, bins)
    return found


def trapezoids(x: Array, y: Array) -> list[float]:
    """The signed area under the points, and how often x rises and falls."""
    states = np.zeros((count_spans(len(x)), 3))
    dtypes = (np.promote_types(float_dtype(x), float_dtype(y)),) * 4
    feed_spans(kernels.add_trapezoids, (x[:-1], y[:-1], x[1:], y[1:]), dtypes, states)
    return (states[0] if len(states) == 1 else states.sum(axis=0)).tolist()
