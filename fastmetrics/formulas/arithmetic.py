"""Division and averaging that know about undefined values, for floats and arrays alike."""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import undefined


def divide(
    numerator: Any,
    denominator: Any,
    fallback: float = math.nan,
    reason: str | None = None,
    *,
    chosen: bool = False,
) -> Any:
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


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def anywhere(condition: Any) -> bool:
    return bool(np.count_nonzero(condition) if isinstance(condition, np.ndarray) else condition)


def undefined_where(condition: Any, values: Any, fallback: float, reason: str | None) -> Any:
    return choose(condition, undefined(fallback, reason), values) if anywhere(condition) else values


def total(values: Array) -> Any:
    """The sum along the last axis."""
    if values.shape == (1,):
        return values[0]
    if values.shape[-1] == 2:  # reducing a short axis is slow in NumPy
        return values[..., 0] + values[..., 1]
    return np.add.reduce(values, -1)


def weighted_mean(values: Array, weights: Array) -> Any:
    """Along the last axis. A value of zero weight counts for nothing, even if it is NaN."""
    return divide(total(np.where(weights != 0, values, 0.0) * weights), total(weights))


def mean_of_defined(values: Array, weights: Array | None = None) -> Any:
    """Along the last axis, leaving out NaN. Weights that sum to zero there are ignored."""
    if weights is None:
        mean = total(values) / values.shape[-1]
    else:
        mean = divide(total(values * weights), total(weights))
    if not anywhere(mean != mean):
        return mean
    defined = values == values
    mean = weighted_mean(values, defined.astype(np.float64))
    if weights is None:
        return mean
    return choose(total(weights * defined) != 0, weighted_mean(values, weights * defined), mean)
