"""Formulas over sums of per-row losses."""

import math
from typing import Any

import numpy as np

from fastmetrics.errors import undefined
from fastmetrics.formulas.arithmetic import (
    anywhere,
    choose,
    divide,
    total,
    undefined_where,
    weighted_mean,
)
from fastmetrics.inputs.arrays import require_finite, to_vector
from fastmetrics.inputs.options import check_choice, check_flag, check_integer, check_number
from fastmetrics.states.calibration import Gaps
from fastmetrics.states.counts import Counts
from fastmetrics.states.sums import Sums

UNIFORM = "uniform_average"
_COMBINATIONS = ("raw_values", UNIFORM, "variance_weighted")


def combine(values: Any, multioutput: Any = UNIFORM, spread: Any = None) -> Any:
    """Reduce a value for each output as `multioutput` says. `spread` allows weighting by it."""
    single = not isinstance(values, np.ndarray)
    if not isinstance(multioutput, str):
        return weighted_mean(
            values, _output_weights(multioutput, 1 if single else values.shape[-1])
        )
    if multioutput == UNIFORM:
        return values if single else total(values) / values.shape[-1]
    check_choice("multioutput", multioutput, _COMBINATIONS[: 2 if spread is None else 3])
    if multioutput == "raw_values":
        return np.array([values]) if single else values
    if single:
        return values
    weights = np.where(np.any(spread, axis=-1, keepdims=True), spread, 1.0)
    with np.errstate(invalid="ignore"):  # an infinite score of zero weight leaves no mean
        return total(values * weights) / total(weights)


def _output_weights(multioutput: Any, outputs: int) -> Any:
    weights = to_vector(multioutput, "multioutput").astype(np.float64)
    require_finite(multioutput=weights)
    if outputs == 1 or len(weights) != outputs or not weights.sum():
        raise ValueError(
            f"multioutput has {len(weights)} weight(s) for {outputs} output(s). Weights need "
            "several outputs, one weight each, and a sum other than zero."
        )
    return weights


def mean_loss(sums: Sums, multioutput: Any = UNIFORM, normalize: bool = True) -> Any:
    if normalize is not True:
        check_flag("normalize", normalize)
    return combine(sums.loss / sums.weight if normalize else sums.loss, multioutput)


def root_mean_loss(sums: Sums, multioutput: Any = UNIFORM) -> Any:
    mean = sums.loss / sums.weight  # negative only through negative weights
    return combine(
        undefined_where(mean < 0, mean, math.nan, "The mean square is negative.") ** 0.5,
        multioutput,
    )


def too_few_rows(rows: Any, values: Any, name: str) -> Any:
    if (few := rows < 2) is False or not anywhere(few):
        return values
    single = rows[:, None] < 2 if np.ndim(rows) and np.ndim(values) == 2 else rows < 2
    return choose(single, undefined(math.nan, f"{name} is undefined on a single row."), values)


def share_explained(
    loss: Any, baseline: Any, multioutput: Any = UNIFORM, force_finite: bool = True
) -> Any:
    """``1 - loss / baseline``, where a constant target has a baseline of exactly zero."""
    if force_finite is not True:
        check_flag("force_finite", force_finite)
    constant = baseline == 0
    scores = 1 - (loss / baseline if constant is False else divide(loss, baseline))
    if constant is not False and anywhere(constant):
        perfect, imperfect = (1.0, 0.0) if force_finite else (math.nan, -math.inf)
        scores = choose(
            constant, choose(loss == 0, undefined(perfect), undefined(imperfect)), scores
        )
    return combine(scores, UNIFORM if multioutput is None else multioutput, baseline)


def r2(sums: Sums, multioutput: Any = UNIFORM, force_finite: bool = True) -> Any:
    scores = share_explained(sums.loss, sums.scatter, multioutput, force_finite)
    return too_few_rows(sums.rows, scores, "R²")


def explained_variance(
    truth: Sums, residuals: Sums, multioutput: Any = UNIFORM, force_finite: bool = True
) -> Any:
    return share_explained(residuals.scatter, truth.scatter, multioutput, force_finite)


def relative_loss(loss: Any, baseline: Any, multioutput: Any = UNIFORM) -> Any:
    reason = "y_true is constant, so there is no baseline error to compare with."
    return combine(divide(loss, baseline, math.nan, reason), multioutput)


def relative_squared(sums: Sums, multioutput: Any = UNIFORM) -> Any:
    return relative_loss(sums.loss, sums.scatter, multioutput)


def d2(loss: Any, baseline: Any, rows: Any) -> Any:
    """The share of the baseline's deviance that the model removes."""
    if not isinstance(rows, np.ndarray) and rows < 2:
        return too_few_rows(rows, math.nan, "D²")
    score = 1 - relative_loss(loss, baseline)
    # The two sums round differently, yet predicting the baseline itself should score just 0.
    return too_few_rows(rows, choose(abs(score) < 1e-15, 0.0, score), "D²")


def d2_of_quantile(sums: Sums, baseline: Any, multioutput: Any = UNIFORM) -> Any:
    if isinstance(multioutput, str):
        check_choice("multioutput", multioutput, _COMBINATIONS[:2])
    return too_few_rows(sums.rows, share_explained(sums.loss, baseline, multioutput), "D²")


def prior_log_loss(truth: Counts) -> Any:
    """The summed log loss of always predicting the class shares, which are `truth.tp`."""
    odds_against = divide(truth.true_negatives(), truth.tp, 0.0, chosen=True)
    return total(truth.tp * np.log1p(odds_against))


def prior_brier(truth: Counts) -> Any:
    """The same for the Brier score, over all columns."""
    others = truth.true_negatives()
    return total(truth.tp * divide(others, truth.tp + others))


def explained_squares(truth: Sums, predicted: Sums) -> Any:
    shift = (predicted.origin - truth.origin) + (predicted.offset - truth.offset)
    return predicted.scatter + predicted.weight * shift * shift


def _parameters(n_features: Any) -> int:
    """Coefficients, with the intercept."""
    return check_integer("n_features", n_features, 0) + 1


def adjusted_r2(sums: Sums, n_features: int, multioutput: Any = UNIFORM) -> Any:
    freedom = sums.weight - _parameters(n_features)
    reason = "Adjusted R² needs more than n_features + 1 rows (or that much sample_weight)."
    stretch = divide(sums.weight - 1, choose(freedom > 0, freedom, 0.0), math.nan, reason)
    scores = share_explained(sums.loss, sums.scatter, "raw_values")
    scores = 1 - (1 - scores) * stretch
    return combine(scores if isinstance(sums.loss, np.ndarray) else scores.item(), multioutput)


def _log(values: Any) -> Any:
    if not isinstance(values, np.ndarray) and values > 0:
        return math.log(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(values)


def _deviance(sums: Sums) -> Any:
    """Minus twice the Gaussian log-likelihood, at the variance that maximises it."""
    return sums.weight * (_log(2 * math.pi * sums.loss / sums.weight) + 1)


def akaike(sums: Sums, n_features: int) -> Any:
    return combine(_deviance(sums) + 2 * (_parameters(n_features) + 1))


def bayesian(sums: Sums, n_features: int) -> Any:
    return combine(_deviance(sums) + _log(sums.weight) * (_parameters(n_features) + 1))


def mallows(sums: Sums, n_features: int, noise_variance: float, scale: str = "risk") -> Any:
    check_choice("scale", scale, ("risk", "classical"))
    noise = check_number("noise_variance", noise_variance, 0, exclusive=True)
    penalty = 2 * _parameters(n_features)
    if scale == "risk":
        return combine((sums.loss + penalty * noise) / sums.weight)
    return combine(sums.loss / noise - sums.weight + penalty)


def calibration(gaps: Gaps) -> Any:
    return divide(total(abs(gaps.gap)), total(gaps.weight))
