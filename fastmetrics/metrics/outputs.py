"""What the metrics on sums share: means, and ways to combine several outputs."""

import math
from typing import Any

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.inputs.arrays import require_finite, to_vector
from fastmetrics.inputs.options import check_choice
from fastmetrics.metrics.arithmetic import choose, divide, total, undefined_where, weighted_mean
from fastmetrics.states.sums import Totals

UNIFORM, RAW, BY_VARIANCE = "uniform_average", "raw_values", "variance_weighted"

PROBABILITY_NAMES = ("y_true", "y_proba")


def checked_outputs(multioutput: Any, by_variance: bool = False) -> str | Array:
    if isinstance(multioutput, str) or multioutput is None:
        check_choice("multioutput", multioutput, (RAW, UNIFORM, BY_VARIANCE)[: 2 + by_variance])
        return UNIFORM if multioutput == UNIFORM else str(multioutput)
    weights = to_vector(multioutput, "multioutput").astype(np.float64)
    require_finite(multioutput=weights)
    return weights


def combine(values: Values, how: str | Array = UNIFORM, spread: Values = None) -> Values:
    """Reduce a value for each output. `spread` is the truth's, to weight by."""
    single = not isinstance(values, np.ndarray) or not values.ndim
    if not isinstance(how, str):
        outputs = 1 if single else values.shape[-1]
        if outputs == 1 or len(how) != outputs or not how.sum():
            raise ValueError(
                f"multioutput has {len(how)} weight(s) for {outputs} output(s). Weights need "
                "several outputs, one weight each, and a sum other than zero."
            )
        return weighted_mean(values, how)
    if how == RAW:
        return np.array([values]) if single else values
    if single or how == UNIFORM:
        return values if single else total(values) / values.shape[-1]
    weights = np.where(np.any(spread, axis=-1, keepdims=True), spread, 1.0)
    with np.errstate(invalid="ignore"):  # an infinite score of zero weight leaves no mean
        return total(values * weights) / total(weights)


def mean_loss(totals: Totals, how: str | Array = UNIFORM) -> Values:
    mean = totals.loss / totals.weight
    return mean if type(mean) is float and how is UNIFORM else combine(mean, how)


def ratio_of_sums(totals: Totals, reason: str | None, how: str | Array = UNIFORM) -> Values:
    """The summed loss over the sum of the value whose moments were taken."""
    whole = totals.origin * totals.weight + totals.first
    noise = 1e-14 * abs(totals.second) ** 0.5 * abs(totals.weight) ** 0.5  # of values that cancel
    whole = choose((abs(whole) <= noise) & (noise < math.inf), 0.0, whole)
    return combine(divide(totals.loss, whole, math.nan, reason), how)


def unless_single_row(rows: Values, values: Values, name: str) -> Values:
    return undefined_where(rows < 2, values, math.nan, f"{name} is undefined on a single row.")


def relative_loss(loss: Values, baseline: Values) -> Values:
    reason = "y_true is constant, so there is no baseline error to compare with."
    return divide(loss, baseline, math.nan, reason)


def d2(loss: Values, baseline: Values, rows: Values) -> Values:
    """The share of the baseline's deviance that the model removes."""
    if not isinstance(rows, np.ndarray) and rows < 2:
        return unless_single_row(rows, math.nan, "D²")
    score = 1 - relative_loss(loss, baseline)
    # The two sums round differently, yet predicting the baseline itself should score just 0.
    return combine(unless_single_row(rows, choose(abs(score) < 1e-15, 0.0, score), "D²"))


def over_columns(totals: Totals) -> tuple[Values, Values, Values]:
    """The loss over any columns, the weight and the rows."""
    if type(totals.loss) is float:
        return totals.loss, totals.weight, totals.rows
    return total(totals.loss), totals.weight[..., 0][()], totals.rows[..., 0][()]


def mean_of_row_totals(totals: Totals) -> Values:
    loss, weight, _ = over_columns(totals)
    return loss / weight
