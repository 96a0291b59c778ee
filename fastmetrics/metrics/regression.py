"""Regression errors, in the target's units or relative to each value. Lower is better."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.formulas import losses as formulas
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.options import check_number
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.targets import (
    checked_sums,
    deviance_term,
    read_single_output,
    read_values,
    with_exact_errors,
)
from fastmetrics.states.quantiles import quantiles
from fastmetrics.states.sums import largest_error

RELATIVE_FLOOR = 2.0**-52


def scalar_or_array(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) and value.ndim else float(value)


def _mean_loss_metric(
    name: str, loss: Any, formula: Any, parameter: float, description: str
) -> Any:
    """The public function for `formula` over the sum of `loss`. They share their parameters."""

    def metric(
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        multioutput: ArrayLike | str = "uniform_average",
    ) -> Any:
        y, p, weights = read_values(y_true, y_pred, sample_weight)
        value = formula(checked_sums(y, p, weights, loss, None, parameter), multioutput)
        return value if type(value) is float else scalar_or_array(value)

    metric.__name__ = metric.__qualname__ = name
    metric.__doc__ = description
    return documented()(metric)


mean_squared_error = _mean_loss_metric(
    "mean_squared_error",
    losses.squared,
    formulas.mean_loss,
    0.0,
    """The mean of (y - ŷ)². From 0.

    Examples
    --------
    >>> mean_squared_error([1, 2, 4, 7], [1, 3, 4, 4])
    2.5
    """,
)

root_mean_squared_error = _mean_loss_metric(
    "root_mean_squared_error",
    losses.squared,
    formulas.root_mean_loss,
    0.0,
    """The square root of each output's mean of (y - ŷ)². From 0.

    Examples
    --------
    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """,
)

mean_absolute_error = _mean_loss_metric(
    "mean_absolute_error",
    losses.absolute,
    formulas.mean_loss,
    0.0,
    """The mean of |y - ŷ|. From 0.

    Examples
    --------
    >>> mean_absolute_error([[1, 2], [4, 7]], [[1, 3], [4, 4]], multioutput="raw_values")
    array([0., 2.])
    """,
)

mean_absolute_percentage_error = _mean_loss_metric(
    "mean_absolute_percentage_error",
    losses.relative,
    formulas.mean_loss,
    RELATIVE_FLOOR,
    """The mean of |y - ŷ| / |y|, as a fraction. From 0.

    |y| counts as at least 2.2e-16, so an error at a true zero makes it huge.

    Examples
    --------
    >>> mean_absolute_percentage_error([2, 4], [3, 4])
    0.25
    """,
)

mean_squared_log_error = _mean_loss_metric(
    "mean_squared_log_error",
    losses.squared_log,
    formulas.mean_loss,
    0.0,
    """The mean of (ln(1 + y) - ln(1 + ŷ))². From 0. Values must be above -1.

    Examples
    --------
    >>> round(mean_squared_log_error([0, 3], [1, 1]), 6)
    0.480453
    """,
)

root_mean_squared_log_error = _mean_loss_metric(
    "root_mean_squared_log_error",
    losses.squared_log,
    formulas.root_mean_loss,
    0.0,
    """The square root of each output's `mean_squared_log_error`. From 0.

    Examples
    --------
    >>> round(root_mean_squared_log_error([0, 3], [1, 1]), 6)
    0.693147
    """,
)


@documented()
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """The mean of α (y - ŷ) where ŷ is too low, and (1 - α)(ŷ - y) where it is too high. From 0.

    Examples
    --------
    >>> mean_pinball_loss([4, 4], [2, 4], alpha=0.75)
    0.75
    """
    alpha = check_number("alpha", alpha, 0, 1)
    sums = checked_sums(*read_values(y_true, y_pred, sample_weight), losses.pinball, None, alpha)
    return scalar_or_array(formulas.mean_loss(sums, multioutput))


@documented()
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: ArrayLike | str = "uniform_average",
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The median of |y - ŷ|. From 0.

    Where the weight splits evenly between two errors, it is their mean.

    Examples
    --------
    >>> median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    medians = quantiles(*with_exact_errors(y, p), weights, 0.5)
    return scalar_or_array(formulas.combine(medians, multioutput))


@documented()
def max_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The largest |y - ŷ| of one output. From 0.

    Examples
    --------
    >>> max_error([1, 2, 4, 7], [1, 3, 4, 4])
    3.0
    """
    y, p, _ = read_single_output(y_true, y_pred, None)
    if not math.isfinite(largest := largest_error(*with_exact_errors(y, p))):
        require_finite(y_true=y, y_pred=p)
    return largest


@documented()
def mean_tweedie_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
) -> float:
    """The mean unit deviance of a Tweedie distribution, for one output. From 0.

    With q = 2 - power it is 2 (yᵠ / (q (q - 1)) - y ŷᵠ⁻¹ / (q - 1) + ŷᵠ / q), or its limit. Unless
    power is 0, ŷ must be positive. From power 1, y can't be negative, and from 2 not zero either.

    Examples
    --------
    >>> round(mean_tweedie_deviance([0, 4], [1, 4], power=1.5), 6)
    2.0
    """
    loss, values = deviance_term(power), read_single_output(y_true, y_pred, sample_weight)
    return formulas.mean_loss(checked_sums(*values, loss, None, float(power)))


@documented()
def mean_poisson_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of 2 (y ln(y / ŷ) - y + ŷ), for y from 0 and positive ŷ. From 0.

    Examples
    --------
    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1)


@documented()
def mean_gamma_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of 2 (ln(ŷ / y) + y / ŷ - 1), for positive y and ŷ. From 0.

    Examples
    --------
    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 6)
    0.306853
    """
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2)
