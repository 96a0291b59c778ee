"""For each need, a function from a table of frequencies to its cells in every resample.

Whatever can be done once (per-row terms, the sort) is done when that function is made.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.catalogue.count_needs import (
    ClassCounts,
    FullTable,
    dense_columns,
    is_matrix,
    label_cells,
)
from fastmetrics.catalogue.needs import Called, Cells, Need, filled, objects
from fastmetrics.catalogue.rank_needs import MulticlassCheck, RankedAreas
from fastmetrics.catalogue.sum_needs import (
    BinnedGaps,
    MeanDeviance,
    MeanDeviation,
    MedianError,
    QuantileLoss,
    TermSums,
)
from fastmetrics.catalogue.view import Problem, View
from fastmetrics.engines.cpu.kernels import lanes as kernels
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.quantiles import TIE_TOLERANCE
from fastmetrics.engines.cpu.kernels.ranks import AREA_FIELDS, NEGATIVE
from fastmetrics.engines.cpu.kernels.sums import FIELDS, FIRST, LOSS, MASS, ORIGIN, SECOND, WEIGHT
from fastmetrics.engines.threads import checkpoint
from fastmetrics.inputs.scores import orderable
from fastmetrics.metrics.targets import with_exact_errors
from fastmetrics.states.calibration import bins_of
from fastmetrics.states.counts import encode_together
from fastmetrics.states.quantiles import quantile_values
from fastmetrics.states.ranks import sorted_rows
from fastmetrics.states.segments import take_rows
from fastmetrics.states.sums import Terms, term_values

Resampler = Callable[[Array], Cells]
_ROWS_A_CALL = 1 << 17
_CANCELLED = 1e-12  # a scatter this small beside its terms is the rounding of a constant


def _scan(kernel: Callable[..., None], units: Array, frequencies: Array, *rest: Any) -> None:
    for start in range(0, len(units), _ROWS_A_CALL):
        checkpoint()
        kernel(start, min(start + _ROWS_A_CALL, len(units)), units, frequencies, *rest)


def _adder(
    values: Array, units: Array, cells: Array | None = None, size: int = 1
) -> Callable[[Array], Array]:
    """Sums the (rows, fields) `values` by cell, as (lanes, cells, fields)."""
    values = np.ascontiguousarray(values, np.float64)
    cells = None if cells is None else cells.astype(np.int32)

    def add(frequencies: Array) -> Array:
        sums = np.zeros((size, values.shape[1], frequencies.shape[1]))
        _scan(kernels.add_by_cell, units, frequencies, values, cells, sums)
        return sums.transpose(2, 0, 1)

    return add


def _weights(view: View) -> Array:
    return np.ones(view.truth.rows) if view.weights is None else view.weights


@functools.singledispatch
def resampler(need: Need, view: View, units: Array) -> Resampler:
    """`view` has one group, with float64 weights, and `units` gives each of its rows' unit."""
    raise NotImplementedError(need)


def _margins(
    truth: Array, predicted: Array, classes: int, weights: Array, units: Array
) -> Callable[[Array], Array]:
    """Gives (lanes, [tp, fn, fp], classes)."""
    wrong = truth != predicted
    cells = np.concatenate(
        (truth + classes * wrong, predicted[wrong].astype(np.int64) + 2 * classes)
    )
    both = (np.concatenate((each, each[wrong])) for each in (weights[:, None], units))
    add = _adder(next(both), next(both), cells, 3 * classes)
    return lambda frequencies: add(frequencies).reshape(-1, 3, classes)


@resampler.register
def _(need: ClassCounts, view: View, units: Array) -> Resampler:
    truth, predicted = need.pair(view)
    if is_matrix(truth):
        pairs = zip(dense_columns(truth), dense_columns(predicted), strict=True)
        labels = [_margins(*pair, 2, _weights(view), units) for pair in pairs]
        return lambda frequencies: label_cells([label(frequencies) for label in labels])
    classes, true_codes, predicted_codes = encode_together(truth, predicted)
    count = _margins(true_codes, predicted_codes, len(classes), _weights(view), units)
    return lambda frequencies: Cells(count(frequencies), classes)


@resampler.register
def _(need: FullTable, view: View, units: Array) -> Resampler:
    classes, cells = need.codes(view)
    add = _adder(_weights(view)[:, None], units, cells, len(classes) ** 2)
    return lambda frequencies: Cells(
        add(frequencies).reshape(-1, len(classes), len(classes)), classes
    )


def _sums(
    terms: Terms, whole: Array, view: View, units: Array, constant: Any = 0.0
) -> Callable[[Array], Array]:
    """Gives (lanes, outputs, FIELDS), about the origin of the `whole` sample's state."""
    origin, weights = whole[0, :, ORIGIN], _weights(view)[:, None]
    columns = [weights, weights * term_values(terms, terms.loss, constant)]
    if terms.value is not None:
        offsets = term_values(terms, terms.value, constant) - origin
        columns += [weights * offsets, weights * offsets * offsets]
    add, fields = _adder(np.hstack(columns), units), (LOSS, FIRST, SECOND)[: len(columns) - 1]

    def resample(frequencies: Array) -> Array:
        sums = add(frequencies)[:, 0]
        array = np.zeros((len(sums), len(origin), FIELDS))
        array[..., WEIGHT] = array[..., MASS] = sums[:, :1]
        array[..., ORIGIN] = origin
        array[..., fields] = sums[:, 1:].reshape(len(sums), len(fields), -1).transpose(0, 2, 1)
        if terms.value is not None:
            shift = array[..., FIRST] / array[..., WEIGHT]
            flat = array[..., FIRST] * shift >= (1 - _CANCELLED) * array[..., SECOND]
            array[flat, ORIGIN] += shift[flat]
            array[flat, FIRST] = array[flat, SECOND] = 0.0
        return array

    return resample


@resampler.register
def _(need: TermSums, view: View, units: Array) -> Resampler:
    sums = _sums(need.terms(view), filled(need, view).array, view, units)
    return lambda frequencies: Cells(sums(frequencies))


@resampler.register
def _(need: MeanDeviance, view: View, units: Array) -> Resampler:
    terms, constants = need.terms(view)
    sums = _sums(terms, filled(need, view).array, view, units, constants[0])
    padding = ((0, 0), (0, 0), (0, 1))
    return lambda frequencies: Cells(
        np.pad(sums(frequencies), padding, constant_values=constants.item())
    )


@resampler.register
def _(need: BinnedGaps, view: View, units: Array) -> Resampler:
    (outcomes, probabilities), weights = need.pairs(view), _weights(view)
    values = np.column_stack((weights * (outcomes - probabilities.astype(np.float64)), weights))
    add = _adder(values, units, bins_of(probabilities, need.bins), need.bins)
    return lambda frequencies: Cells(add(frequencies))


def _areas(problem: Problem, max_fpr: float, view: View, units: Array) -> Callable[[Array], Array]:
    if not len(problem.scores):
        return lambda frequencies: np.zeros((frequencies.shape[1], AREA_FIELDS))
    scores = orderable(problem.scores)[0]
    order = sorted_rows(scores)
    ordered = take_rows(scores, order)
    marks = take_rows(problem.positive, order).astype(np.uint8)
    marks |= np.append(ordered[1:] != ordered[:-1], True).view(np.uint8) << 1
    rows = order if problem.rows is None else problem.rows[order]
    units, weights = take_rows(units, rows), take_rows(view.weights, rows)

    def scan(frequencies: Array, limits: Array) -> Array:
        state, settled = np.zeros((AREA_FIELDS, len(limits))), np.zeros((2, len(limits)))
        _scan(kernels.add_areas, units, frequencies, weights, marks, limits, state, settled)
        return state.T

    def resample(frequencies: Array) -> Array:
        areas = scan(frequencies, np.full(frequencies.shape[1], math.inf))
        return areas if max_fpr == 1 else scan(frequencies, max_fpr * areas[:, NEGATIVE])

    return resample


@resampler.register
def _(need: RankedAreas, view: View, units: Array) -> Resampler:
    problems = [_areas(each, need.max_fpr, view, units) for each in view.problems(need.mode)]
    return lambda frequencies: Cells(np.stack([each(frequencies) for each in problems], axis=1))


@resampler.register
def _(need: MulticlassCheck, view: View, units: Array) -> Resampler:
    return lambda frequencies: Cells(np.empty((frequencies.shape[1], 0)))


def _quantile(values: Array, level: float, view: View, units: Array) -> Callable[[Array], Array]:
    order, add = sorted_rows(values)[::-1], _adder(_weights(view)[:, None], units)
    ascending, units, weights = values[order], units[order], take_rows(view.weights, order)

    def resample(frequencies: Array) -> Array:
        total = add(frequencies)[:, 0, 0]
        slack = np.array([[-1.0], [1.0]]) * TIE_TOLERANCE * math.sqrt(len(values))
        targets = total * np.clip(level + slack, abs(slack), 1 - abs(slack))
        running, counted = np.zeros(len(total)), np.zeros((2, len(total)), np.int64)
        _scan(kernels.count_below, units, frequencies, weights, targets, running, counted)
        return np.where(total != 0, ascending.take(counted, mode="clip").mean(axis=0), math.nan)

    return resample


def _by_output(values: Array) -> Array:
    return np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)


def _pinball(
    y: Array, constants: Array, alpha: float, view: View, units: Array, frequencies: Array
) -> Array:
    totals = np.zeros(len(constants))
    _scan(kernels.add_pinball, units, frequencies, view.weights, y, constants, alpha, totals)
    return totals


@resampler.register
def _(need: MedianError, view: View, units: Array) -> Resampler:
    medians = [
        _quantile(each, 0.5, view, units)
        for each in _by_output(quantile_values(*with_exact_errors(*view.values())))
    ]
    return lambda frequencies: Cells(np.column_stack([median(frequencies) for median in medians]))


@resampler.register
def _(need: QuantileLoss, view: View, units: Array) -> Resampler:
    outputs = [(y, _quantile(y, need.alpha, view, units)) for y in _by_output(view.values()[0])]
    return lambda table: Cells(
        np.column_stack(
            [_pinball(y, best(table), need.alpha, view, units, table) for y, best in outputs]
        )
    )


@resampler.register
def _(need: MeanDeviation, view: View, units: Array) -> Resampler:
    moments = resampler(need.moments, view, units)
    centred = _by_output(view.values()[0] - filled(need.moments, view).array[0, :, ORIGIN])

    def resample(frequencies: Array) -> Cells:
        array = moments(frequencies).array
        means = (array[..., FIRST] / array[..., WEIGHT]).T.copy()
        halves = [
            _pinball(y, mean, 0.5, view, units, frequencies)
            for y, mean in zip(centred, means, strict=True)
        ]
        return Cells(np.where(array[..., SECOND] != 0, 2 * np.column_stack(halves), 0.0))

    return resample


@resampler.register
def _(need: Called, view: View, units: Array) -> Resampler:
    def call(counts: Array) -> Any:
        checkpoint()
        rows = np.repeat(np.arange(len(units)), counts[units])
        return need.call(view, rows) if len(rows) else math.nan

    return lambda frequencies: Cells(objects([call(counts) for counts in frequencies.T]))
