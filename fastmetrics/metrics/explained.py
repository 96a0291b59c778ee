"""Regression scores that compare a model's error with that of a constant prediction."""

from typing import Any

from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.formulas import losses as formulas
from fastmetrics.inputs.options import check_number
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.regression import scalar_or_array
from fastmetrics.metrics.targets import (
    checked_sums,
    deviance_term,
    read_single_output,
    read_values,
    scale_free_squares,
)
from fastmetrics.states.quantiles import quantiles
from fastmetrics.states.sums import sum_terms


@documented()
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str | None = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The coefficient of determination: 1 - Σ(y - ŷ)² / Σ(y - ȳ)².

    At most 1, and negative for a model worse than the mean. NaN for a single row.

    Examples
    --------
    >>> r2_score([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.9486081370449679
    """
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    value = formulas.r2(
        scale_free_squares(y, p, weights, multioutput)[2], multioutput, force_finite
    )
    return value if type(value) is float else scalar_or_array(value)


@documented()
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """1 - Var(y - ŷ) / Var(y): R² that forgives a constant bias.

    At most 1.

    Examples
    --------
    >>> explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    y, p, truth = scale_free_squares(y, p, weights, multioutput)
    residuals = sum_terms(y, p, weights, losses.squared, losses.residual)
    return scalar_or_array(formulas.explained_variance(truth, residuals, multioutput, force_finite))


@documented()
def relative_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """Σ(y - ŷ)² / Σ(y - ȳ)², which is 1 - R². Not the residual standard error.

    From 0; lower is better. NaN for a constant target.

    Examples
    --------
    >>> relative_squared_error([0, 4], [1, 3])
    0.25
    """
    sums = scale_free_squares(*read_values(y_true, y_pred, sample_weight))[2]
    return scalar_or_array(formulas.relative_squared(sums, multioutput))


@documented()
def relative_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """Σ|y - ŷ| / Σ|y - ȳ|. The baseline is the mean; `d2_absolute_error_score` uses the median.

    From 0; lower is better. NaN for a constant target.

    Examples
    --------
    >>> relative_absolute_error([0, 4], [1, 3])
    0.5
    """
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    sums = checked_sums(y, p, weights, losses.absolute, losses.truth)
    baseline = sum_terms(y, None, weights, losses.absolute, None, sums.offset, sums.origin)
    return scalar_or_array(formulas.relative_loss(sums.loss, baseline.loss, multioutput))


@documented()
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
    loss = deviance_term(power)
    y, p, weights = read_single_output(y_true, y_pred, sample_weight)
    if power == 0:
        sums = scale_free_squares(y, p, weights)[2]
        return formulas.d2(sums.loss, sums.scatter, sums.rows)
    sums = checked_sums(y, p, weights, loss, losses.truth, float(power))
    baseline = 0.0
    if sums.second:
        baseline = sum_terms(
            y, None, weights, loss, None, float(power), sums.origin + sums.offset
        ).loss
    return formulas.d2(sums.loss, baseline, sums.rows)


@documented()
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """1 - pinball loss / the pinball loss of predicting the truth's own quantile.

    At most 1. NaN for a single row. A constant target scores 1 if predicted exactly, else 0.

    Examples
    --------
    >>> d2_pinball_score([0, 4], [2, 4], alpha=0.75)
    0.5
    """
    alpha = check_number("alpha", alpha, 0, 1)
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    sums = checked_sums(y, p, weights, losses.pinball, None, alpha)
    best = quantiles(y, None, weights, alpha)
    baseline = sum_terms(y, None, weights, losses.pinball, None, alpha, best)
    return scalar_or_array(formulas.d2_of_quantile(sums, baseline.loss, multioutput))


@documented()
def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """1 - Σ|y - ŷ| / Σ|y - median(y)|: `d2_pinball_score` at α = 0.5.

    Examples
    --------
    >>> d2_absolute_error_score([0, 4], [1, 3])
    0.5
    """
    return d2_pinball_score(y_true, y_pred, sample_weight=sample_weight, multioutput=multioutput)
