"""Sums of squares, and the criteria that weigh a least-squares fit against its size.

With m rows, SSE = Σ(y - ŷ)² and p = `n_features`. Weights count as repeats, so m is their sum.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines import terms
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.devices import also_on_devices
from fastmetrics.inputs.options import check_choice, check_integer, check_number
from fastmetrics.metrics.arithmetic import choose, divide
from fastmetrics.metrics.definition import (
    HIGHER,
    LOWER,
    UP_TO_ONE,
    VALUES,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.explained import SCATTER, share_explained
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.losses import SQUARED
from fastmetrics.metrics.outputs import checked_outputs, combine
from fastmetrics.states.sums import Sums, Totals, errors_of_one_output

_FREQUENCIES: dict[str, Any] = {
    "sample_weight": "How many times each row occurred: m is their sum."
}


class SumsOfSquares(NamedTuple):
    """Floats, or for several outputs an array each."""

    residual: Any
    explained: Any
    total: Any


@documented()
@also_on_devices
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
    state, batch = Sums(SQUARED, moments=terms.truth), Batch(y_true, y_pred, sample_weight)
    truth, predicted = state.fill(batch), state.fill(Batch(*batch.values()[::-1], batch.weights))
    shift = (predicted.origin - truth.origin) + (predicted.offset - truth.offset)
    return SumsOfSquares(
        truth.loss, predicted.scatter + truth.weight * shift * shift, truth.scatter
    )


def _coefficients(n_features: int) -> int:
    """With the intercept."""
    return check_integer("n_features", n_features, 0) + 1


@cached_plan
def _adjusted(n_features: int, multioutput: Any) -> Plan:
    count, how = _coefficients(n_features), checked_outputs(multioutput)

    def formula(truth: Totals) -> Values:
        freedom = truth.weight - count
        reason = "Adjusted R² needs more than n_features + 1 rows (or that much sample_weight)."
        stretch = divide(truth.weight - 1, choose(freedom > 0, freedom, 0.0), math.nan, reason)
        return combine(1 - (1 - share_explained(truth.loss, truth.scatter)) * stretch, how)

    return Plan(formula, SCATTER)


@metric(VALUES, HIGHER, UP_TO_ONE, **_FREQUENCIES)
def adjusted_r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_features: int,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | str = "uniform_average",
) -> Values:
    """1 - (1 - R²)(m - 1) / (m - p - 1), for m rows and p features.

    At most 1. NaN unless m is above p + 1.

    Examples
    --------
    >>> adjusted_r2_score([0, 2, 4], [1, 2, 3], n_features=1)
    0.5
    """
    return _adjusted(n_features, multioutput).run(y_true, y_pred, sample_weight)


_SQUARES = Sums(SQUARED, errors_of_one_output)


def _log(values: Values) -> Values:
    if not isinstance(values, np.ndarray) and values > 0:
        return math.log(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(values)


@cached_plan
def _information(bayesian: bool, n_features: int) -> Plan:
    count = _coefficients(n_features) + 1

    def formula(errors: Totals) -> Values:
        # Minus twice the Gaussian log-likelihood, at the variance that maximises it.
        deviance = errors.weight * (_log(2 * math.pi * errors.loss / errors.weight) + 1)
        return combine(deviance + (_log(errors.weight) if bayesian else 2) * count)

    return Plan(formula, _SQUARES)


@metric(VALUES, LOWER, **_FREQUENCIES)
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
    return _information(False, n_features).run(y_true, y_pred, sample_weight)


@metric(VALUES, LOWER, **_FREQUENCIES)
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
    return _information(True, n_features).run(y_true, y_pred, sample_weight)


@cached_plan
def _mallows(n_features: int, noise_variance: float, scale: str) -> Plan:
    check_choice("scale", scale, ("risk", "classical"))
    noise = check_number("noise_variance", noise_variance, 0, exclusive=True)
    penalty = 2 * _coefficients(n_features)
    if scale == "risk":
        return Plan(
            lambda errors: combine((errors.loss + penalty * noise) / errors.weight), _SQUARES
        )
    return Plan(lambda errors: combine(errors.loss / noise - errors.weight + penalty), _SQUARES)


@metric(
    VALUES,
    LOWER,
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
    return _mallows(n_features, noise_variance, scale).run(y_true, y_pred, sample_weight)
