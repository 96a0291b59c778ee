"""Regression scores that compare a model's error with that of a constant prediction."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines import terms
from fastmetrics.inputs.options import check_flag
from fastmetrics.metrics.arithmetic import anywhere, choose, divide
from fastmetrics.metrics.definition import (
    FROM_ZERO,
    HIGHER,
    LOWER,
    UP_TO_ONE,
    VALUES,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.losses import SQUARED, deviance, pinball
from fastmetrics.metrics.outputs import (
    BY_VARIANCE,
    UNIFORM,
    checked_outputs,
    combine,
    d2,
    relative_loss,
    unless_single_row,
)
from fastmetrics.policy import undefined
from fastmetrics.states.baselines import AbsoluteBesideMean, QuantileLoss, SumsBesideMean
from fastmetrics.states.sums import ScaledSquares, Sums, Totals, errors_of_one_output

SCATTER = ScaledSquares(SQUARED, moments=terms.truth)
_RESIDUALS = ScaledSquares(SQUARED, moments=terms.residual)


def share_explained(loss: Values, baseline: Values, force_finite: bool = True) -> Values:
    """``1 - loss / baseline``, where a constant target has a baseline of exactly zero."""
    if (constant := baseline == 0) is False:
        return 1 - loss / baseline
    scores = 1 - divide(loss, baseline)
    if not anywhere(constant):
        return scores
    perfect, imperfect = (1.0, 0.0) if force_finite else (math.nan, -math.inf)
    return choose(constant, choose(loss == 0, undefined(perfect), undefined(imperfect)), scores)


def _spread(truth: Totals) -> Values:
    """The scatter of several outputs, on one scale."""
    shift = np.min(np.atleast_1d(truth.shift), axis=-1, keepdims=True) - truth.shift
    return np.ldexp(truth.scatter, 2 * shift.astype(int))


@cached_plan
def _explained(of_variance: bool, multioutput: Any, force_finite: bool) -> Plan:
    check_flag("force_finite", force_finite)
    how = checked_outputs(UNIFORM if multioutput is None else multioutput, True)
    by_variance = isinstance(how, str) and how == BY_VARIANCE

    def r2(truth: Totals) -> Values:
        scores = share_explained(truth.loss, truth.scatter, force_finite)
        if type(scores) is float and how is UNIFORM and truth.rows > 1:
            return scores
        scores = unless_single_row(truth.rows, scores, "R²")
        return combine(scores, how, _spread(truth) if by_variance else None)

    def variance(truth: Totals, residuals: Totals) -> Values:
        loss = residuals.scatter
        if anywhere(truth.shift != residuals.shift):
            loss = np.ldexp(loss, 2 * np.subtract(truth.shift, residuals.shift).astype(int))
        scores = share_explained(loss, truth.scatter, force_finite)
        return combine(scores, how, _spread(truth) if by_variance else None)

    return Plan(variance, SCATTER, _RESIDUALS) if of_variance else Plan(r2, SCATTER)


@metric(VALUES, HIGHER, UP_TO_ONE, basis="mean_squared_error")
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str | None = "uniform_average",
    force_finite: bool = True,
) -> Values:
    """The coefficient of determination: 1 - Σ(y - ŷ)² / Σ(y - ȳ)².

    At most 1, and negative for a model worse than the mean. NaN for a single row.

    Examples
    --------
    >>> r2_score([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.9486081370449679
    """
    return _explained(False, multioutput, force_finite).run(y_true, y_pred, sample_weight)


@metric(VALUES, HIGHER, UP_TO_ONE)
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
    force_finite: bool = True,
) -> Values:
    """1 - Var(y - ŷ) / Var(y): R² that forgives a constant bias.

    At most 1.

    Examples
    --------
    >>> explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """
    return _explained(True, multioutput, force_finite).run(y_true, y_pred, sample_weight)


@cached_plan
def _relative(squared: bool, multioutput: Any) -> Plan:
    how = checked_outputs(multioutput)
    if squared:
        return Plan(lambda truth: combine(relative_loss(truth.loss, truth.scatter), how), SCATTER)
    return Plan(
        lambda both: combine(relative_loss(both[0].loss, both[1]), how), AbsoluteBesideMean()
    )


@metric(VALUES, LOWER, FROM_ZERO, basis="mean_squared_error")
def relative_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """Σ(y - ŷ)² / Σ(y - ȳ)², which is 1 - R². Not the residual standard error.

    From 0; lower is better. NaN for a constant target.

    Examples
    --------
    >>> relative_squared_error([0, 4], [1, 3])
    0.25
    """
    return _relative(True, multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, FROM_ZERO, basis="mean_absolute_error")
def relative_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """Σ|y - ŷ| / Σ|y - ȳ|. The baseline is the mean; `d2_absolute_error_score` uses the median.

    From 0; lower is better. NaN for a constant target.

    Examples
    --------
    >>> relative_absolute_error([0, 4], [1, 3])
    0.5
    """
    return _relative(False, multioutput).run(y_true, y_pred, sample_weight)


@cached_plan
def _d2_tweedie(power: float) -> Plan:
    if (loss := deviance(power)) is SQUARED:
        state = ScaledSquares(SQUARED, errors_of_one_output, terms.truth)
        return Plan(lambda truth: d2(truth.loss, truth.scatter, truth.rows), state)
    return Plan(lambda both: d2(both[0].loss, both[1], both[0].rows), SumsBesideMean(loss))


@metric(VALUES, HIGHER, UP_TO_ONE, basis="mean_tweedie_deviance")
def d2_tweedie_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
) -> float:
    """1 - Tweedie deviance / the deviance of predicting the mean, for one output.

    At most 1. NaN for a single row, a constant target, or a mean outside the deviance's domain.

    Examples
    --------
    >>> d2_tweedie_score([0, 4], [1, 3])
    0.75
    """
    return _d2_tweedie(power).run(y_true, y_pred, sample_weight)


@cached_plan
def _d2_pinball(alpha: float, multioutput: Any) -> Plan:
    loss, how = pinball(alpha), checked_outputs(multioutput)

    def formula(totals: Totals, baseline: Values) -> Values:
        return combine(
            unless_single_row(totals.rows, share_explained(totals.loss, baseline), "D²"), how
        )

    return Plan(formula, Sums(loss), QuantileLoss(loss.parameter))


@metric(VALUES, HIGHER, UP_TO_ONE, basis="mean_pinball_loss")
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """1 - pinball loss / the pinball loss of predicting the truth's own quantile.

    At most 1. NaN for a single row. A constant target scores 1 if predicted exactly, else 0.

    Examples
    --------
    >>> d2_pinball_score([0, 4], [2, 4], alpha=0.75)
    0.5
    """
    return _d2_pinball(alpha, multioutput).run(y_true, y_pred, sample_weight)


@metric(VALUES, HIGHER, UP_TO_ONE, basis="mean_absolute_error")
def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """1 - Σ|y - ŷ| / Σ|y - median(y)|: `d2_pinball_score` at α = 0.5.

    Examples
    --------
    >>> d2_absolute_error_score([0, 4], [1, 3])
    0.5
    """
    return _d2_pinball(0.5, multioutput).run(y_true, y_pred, sample_weight)
