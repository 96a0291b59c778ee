"""Regression errors, in the target's units or relative to each value. Lower is better."""

import functools
import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines.terms import Bounds, Loss, log_one_plus, select, term
from fastmetrics.metrics.arithmetic import undefined_where
from fastmetrics.metrics.definition import (
    FROM_ZERO,
    LOWER,
    NEITHER,
    VALUES,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.losses import ABSOLUTE, SQUARED, deviance, pinball
from fastmetrics.metrics.outputs import UNIFORM, checked_outputs, combine, mean_loss, ratio_of_sums
from fastmetrics.states.quantiles import LargestError, MedianError
from fastmetrics.states.sums import Sums, Totals, errors_of_one_output


@term
def _relative(y: float, p: float, floor: float) -> float:
    return abs(y - p) / select(abs(y) > floor, abs(y), floor)


@term
def _squared_log(y: float, p: float, _: float) -> float:
    """(log(1 + y) - log(1 + p))², as one logarithm, which keeps its digits when y is near p."""
    low = select(y < p, y, p)
    difference = log_one_plus(abs(y - p) / (1.0 + low))
    return difference * difference


_RELATIVE = Loss.of(_relative, 2.0**-52)
_SQUARED_LOG = Loss.of(_squared_log, 0.0, Bounds.above(-1), Bounds.above(-1))


def mean_of_loss(loss: Loss, root: bool = False) -> Callable[[Any], Plan]:
    """The plan of a mean loss, or of its root, for each `multioutput`."""

    @cached_plan
    def plan(multioutput: Any) -> Plan:
        how = checked_outputs(multioutput)

        def rooted(totals: Totals) -> Values:
            mean = totals.loss / totals.weight  # negative only through negative weights
            reason = "The mean square is negative."
            return combine(undefined_where(mean < 0, mean, math.nan, reason) ** 0.5, how)

        mean = mean_loss if how is UNIFORM else functools.partial(mean_loss, how=how)
        return Plan(rooted if root else mean, Sums(loss))

    return plan


_mse, _rmse, _mae = mean_of_loss(SQUARED), mean_of_loss(SQUARED, True), mean_of_loss(ABSOLUTE)
_msle, _rmsle, _mape = (
    mean_of_loss(_SQUARED_LOG),
    mean_of_loss(_SQUARED_LOG, True),
    mean_of_loss(_RELATIVE),
)


@metric(VALUES, LOWER, FROM_ZERO, short={"mse": {}})
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of (y - ŷ)². From 0.

    Examples
    --------
    >>> mean_squared_error([1, 2, 4, 7], [1, 3, 4, 4])
    2.5
    """
    return _mse(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO, short={"rmse": {}}, basis="mean_squared_error")
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The square root of each output's mean of (y - ŷ)². From 0.

    Examples
    --------
    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    return _rmse(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO, short={"mae": {}})
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of |y - ŷ|. From 0.

    Examples
    --------
    >>> mean_absolute_error([[1, 2], [4, 7]], [[1, 3], [4, 4]], multioutput="raw_values")
    array([0., 2.])
    """
    return _mae(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO, short={"mape": {}})
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of |y - ŷ| / |y|, as a fraction. From 0.

    |y| counts as at least 2.2e-16, so an error at a true zero makes it huge.

    Examples
    --------
    >>> mean_absolute_percentage_error([2, 4], [3, 4])
    0.25
    """
    return _mape(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO)
def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of (ln(1 + y) - ln(1 + ŷ))². From 0. Values must be above -1.

    Examples
    --------
    >>> round(mean_squared_log_error([0, 3], [1, 1]), 6)
    0.480453
    """
    return _msle(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO, basis="mean_squared_log_error")
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The square root of each output's `mean_squared_log_error`. From 0.

    Examples
    --------
    >>> round(root_mean_squared_log_error([0, 3], [1, 1]), 6)
    0.693147
    """
    return _rmsle(multioutput).run(y_true, y_pred, sample_weight)


@cached_plan
def _pinball(alpha: float, multioutput: Any) -> Plan:
    return Plan(
        functools.partial(mean_loss, how=checked_outputs(multioutput)), Sums(pinball(alpha))
    )


@metric(VALUES, LOWER, FROM_ZERO)
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of α (y - ŷ) where ŷ is too low, and (1 - α)(ŷ - y) where it is too high. From 0.

    Examples
    --------
    >>> mean_pinball_loss([4, 4], [2, 4], alpha=0.75)
    0.75
    """
    return _pinball(alpha, multioutput).run(y_true, y_pred, sample_weight)


@cached_plan
def _median(multioutput: Any) -> Plan:
    return Plan(functools.partial(combine, how=checked_outputs(multioutput)), MedianError())


@metric(VALUES, LOWER, FROM_ZERO)
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: ArrayLike | str = "uniform_average",
    sample_weight: ArrayLike | None = None,
) -> Values:
    """The median of |y - ŷ|. From 0.

    Where the weight splits evenly between two errors, it is their mean.

    Examples
    --------
    >>> median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """
    return _median(multioutput).run(y_true, y_pred, sample_weight)


_LARGEST = Plan(lambda largest: largest, LargestError())


@metric(VALUES, LOWER, FROM_ZERO)
def max_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The largest |y - ŷ| of one output. From 0.

    Examples
    --------
    >>> max_error([1, 2, 4, 7], [1, 3, 4, 4])
    3.0
    """
    return _LARGEST.run(y_true, y_pred)


@cached_plan
def _deviance(power: float) -> Plan:
    return Plan(mean_loss, Sums(deviance(power), errors_of_one_output))


@metric(VALUES, LOWER, FROM_ZERO)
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
    return _deviance(power).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO)
def mean_poisson_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of 2 (y ln(y / ŷ) - y + ŷ), for y from 0 and positive ŷ. From 0.

    Examples
    --------
    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return _deviance(1).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO)
def mean_gamma_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of 2 (ln(ŷ / y) + y / ŷ - 1), for positive y and ŷ. From 0.

    Examples
    --------
    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 6)
    0.306853
    """
    return _deviance(2).run(y_true, y_pred, sample_weight)


@term
def _size(y: float, p: float, _: float) -> float:
    return abs(y)


@cached_plan
def _wape(multioutput: Any) -> Plan:
    reason, how = "y_true is all zeros, so WAPE is undefined.", checked_outputs(multioutput)
    return Plan(lambda totals: ratio_of_sums(totals, reason, how), Sums(ABSOLUTE, moments=_size))


@metric(VALUES, LOWER, FROM_ZERO, short={"wape": {}}, basis="mean_absolute_error")
def weighted_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """Σ |y - ŷ| / Σ |y|, as a fraction. From 0; NaN if the truth is all zeros.

    Examples
    --------
    >>> weighted_absolute_percentage_error([0, 2, 6], [1, 2, 5])
    0.25
    """
    return _wape(multioutput).run(y_true, y_pred, sample_weight)


@term
def _symmetric(y: float, p: float, _: float) -> float:
    size = 0.5 * abs(y) + 0.5 * abs(p)
    return select(size > 0.0, abs(y - p) / size, 0.0)


@term
def _excess(y: float, p: float, _: float) -> float:
    return p - y


_smape, _mean_error = mean_of_loss(Loss.of(_symmetric)), mean_of_loss(Loss(_excess))


@metric(VALUES, LOWER, (0.0, 2.0), short={"smape": {}})
def symmetric_mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of 2 |y - ŷ| / (|y| + |ŷ|), as a fraction. From 0 to 2; 0/0 counts as 0.

    Examples
    --------
    >>> symmetric_mean_absolute_percentage_error([0, 1], [0, 3])
    0.5
    """
    return _smape(multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, NEITHER)
def mean_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """The mean of ŷ - y: positive where predictions run high. 0 is best.

    Examples
    --------
    >>> mean_error([1, 2, 4, 7], [1, 3, 4, 4])
    -0.5
    """
    return _mean_error(multioutput).run(y_true, y_pred, sample_weight)
