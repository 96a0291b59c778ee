"""Division and averaging that know about undefined values, for floats and arrays alike."""

import math
from collections.abc import Callable

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.policy import leave_out, undefined
from fastmetrics.states.margins import total
from fastmetrics.states.sums import AS_GIVEN, Summands, Totals


def divide(
    numerator: Values,
    denominator: Values,
    fallback: float = math.nan,
    reason: str | None = None,
    *,
    chosen: bool = False,
) -> Values:
    """The quotient, and ``undefined(fallback, reason)`` where the denominator is zero.

    A fallback that the user has `chosen` is used as it is.
    """
    if not isinstance(denominator, np.ndarray):
        if denominator:
            return numerator / denominator
        return fallback if chosen else undefined(fallback, reason)
    if np.count_nonzero(denominator) == denominator.size:
        return numerator / denominator
    shape = np.broadcast_shapes(np.shape(numerator), denominator.shape)
    quotient = np.full(shape, fallback if chosen else undefined(fallback, reason), np.float64)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)


def choose(condition: Values, if_true: Values, if_false: Values) -> Values:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def anywhere(condition: Values) -> bool:
    return bool(np.count_nonzero(condition) if isinstance(condition, np.ndarray) else condition)


def undefined_where(
    condition: Values, values: Values, fallback: float, reason: str | None
) -> Values:
    return choose(condition, undefined(fallback, reason), values) if anywhere(condition) else values


def weighted_mean(
    values: Array, weights: Array, total: Callable[[Array], Values] = total
) -> Values:
    """Along the last axis. A value of zero weight counts for nothing, even if it is NaN."""
    return divide(total(np.where(weights != 0, values, 0.0) * weights), total(weights))


def mean_of_defined(
    values: Array, weights: Array | None = None, total: Callable[[Array], Values] = total
) -> Values:
    """Leaving out NaN. Weights that sum to zero there are ignored."""
    defined = values == values
    mean = weighted_mean(values, defined * 1.0, total)
    if weights is None:
        return mean
    return choose(
        total(weights * defined) != 0, weighted_mean(values, weights * defined, total), mean
    )


def row_values(values: Array, weights: Array | None) -> Summands:
    """For `mean_of_rows`: each row's value, which is NaN where it is undefined."""
    columns, defined = np.zeros((3, len(values))), values == values
    np.copyto(columns[0], values, where=defined)
    columns[1] = defined
    if not defined.all():  # over their weights, these rows sum to their number
        columns[2] = ~defined if weights is None else divide(~defined, weights, 0.0, chosen=True)
    return columns.T, None, AS_GIVEN


def mean_of_rows(totals: Totals, fallback: Callable[[], float | None]) -> Values:
    """`fallback` gives the value of an undefined row, or None to leave it out."""
    (value, defined, missing), weight = np.moveaxis(totals.loss, -1, 0), totals.weight[..., 0]
    if not anywhere(missing):
        return value / weight
    if (instead := fallback()) is not None:
        return choose(missing != 0, value + instead * (weight - defined), value) / weight
    leave_out(np.round(missing), "row")
    return divide(value, defined)
