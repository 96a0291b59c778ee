"""Sums of squares, and the criteria that weigh a least-squares fit against its size.

With m rows, SSE = Σ(y - ŷ)² and p = `n_features`. Weights count as repeats, so m is their sum.
"""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.formulas import losses as formulas
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.regression import scalar_or_array
from fastmetrics.metrics.targets import (
    checked_sums,
    read_single_output,
    read_values,
    scale_free_squares,
)
from fastmetrics.states.sums import Sums, sum_terms

_FREQUENCIES = {"sample_weight": "How many times each row occurred: m is their sum."}


class SumsOfSquares(NamedTuple):
    """Floats, or for several outputs an array each."""

    residual: Any
    explained: Any
    total: Any


def _squared_errors(y_true: Any, y_pred: Any, sample_weight: Any) -> Sums:
    return checked_sums(*read_single_output(y_true, y_pred, sample_weight), losses.squared)


@documented()
def sums_of_squares(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> SumsOfSquares:
    """The residual Σ(y - ŷ)², explained Σ(ŷ - ȳ)² and total Σ(y - ȳ)² of each output.

    The first two add up to the third only for in-sample least squares with an intercept.

    Examples
    --------
    >>> sums_of_squares([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    SumsOfSquares(residual=1.5, explained=35.4375, total=29.1875)
    """
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    truth = checked_sums(y, p, weights, losses.squared, losses.truth)
    predicted = sum_terms(p, y, weights, losses.squared, losses.truth)
    return SumsOfSquares(truth.loss, formulas.explained_squares(truth, predicted), truth.scatter)


@documented(**_FREQUENCIES)
def adjusted_r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_features: int,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Any:
    """1 - (1 - R²)(m - 1) / (m - p - 1), for m rows and p features.

    At most 1. NaN unless m is above p + 1.

    Examples
    --------
    >>> adjusted_r2_score([0, 2, 4], [1, 2, 3], n_features=1)
    0.5
    """
    sums = scale_free_squares(*read_values(y_true, y_pred, sample_weight))[2]
    return scalar_or_array(formulas.adjusted_r2(sums, n_features, multioutput))


@documented(**_FREQUENCIES)
def aic(
    y_true: ArrayLike, y_pred: ArrayLike, *, n_features: int, sample_weight: ArrayLike | None = None
) -> float:
    """Akaike's criterion, 2 (p + 2) - 2 ln L, with the Gaussian likelihood L at σ² = SSE / m.

    Lower is better, and a perfect fit gives -inf. The intercept and σ² count as parameters, as
    in R; statsmodels counts one fewer.

    Examples
    --------
    >>> round(aic([0, 2, 4], [1, 2, 3], n_features=1), 4)
    13.2972
    """
    return float(formulas.akaike(_squared_errors(y_true, y_pred, sample_weight), n_features))


@documented(**_FREQUENCIES)
def bic(
    y_true: ArrayLike, y_pred: ArrayLike, *, n_features: int, sample_weight: ArrayLike | None = None
) -> float:
    """The Bayesian criterion, (p + 2) ln m - 2 ln L, with L and the parameters as in `aic`.

    Lower is better.

    Examples
    --------
    >>> round(bic([0, 2, 4], [1, 2, 3], n_features=1), 4)
    10.5931
    """
    return float(formulas.bayesian(_squared_errors(y_true, y_pred, sample_weight), n_features))


@documented(
    **_FREQUENCIES,
    noise_variance="σ², usually SSE / (m - p - 1) of the fullest model.",
    scale='"risk" or "classical".',
)
def mallows_cp(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_features: int,
    noise_variance: float,
    scale: str = "risk",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mallows' Cp: (SSE + 2 (p + 1) σ²) / m as a risk, or classically SSE / σ² - m + 2 (p + 1).

    Lower is better. The risk estimates the squared error on new data.

    Examples
    --------
    >>> mallows_cp([0, 2, 4], [1, 2, 3], n_features=1, noise_variance=1.0)
    2.0
    """
    sums = _squared_errors(y_true, y_pred, sample_weight)
    return float(formulas.mallows(sums, n_features, noise_variance, scale))
