"""Formulas over the confusion counts of all classes together."""

import math
from typing import Any

import numpy as np

from fastmetrics.formulas.arithmetic import choose, divide, total, weighted_mean
from fastmetrics.inputs.options import check_choice, check_flag, is_number, refuse_option
from fastmetrics.states.counts import Counts, Table, sum_of_others

_NO_WEIGHT = "sample_weight sums to zero, so the mean over rows is undefined."


def accuracy(counts: Counts, normalize: bool = True) -> Any:
    check_flag("normalize", normalize)
    right = total(counts.tp)
    return divide(right, right + total(counts.fn), math.nan, _NO_WEIGHT) if normalize else right


def error_rate(counts: Counts, normalize: bool = True) -> Any:
    return accuracy(Counts(counts.classes, counts.fn, counts.tp, counts.fp), normalize)


def hamming(counts: Counts) -> Any:
    if counts.tn is None:
        return error_rate(counts)
    wrong = total(counts.fn + counts.fp)
    return divide(wrong, wrong + total(counts.tp + counts.tn), math.nan, _NO_WEIGHT)


def balanced_accuracy(counts: Counts, adjusted: bool = False) -> Any:
    check_flag("adjusted", adjusted)
    support = counts.tp + counts.fn
    reason = "A class has no rows in y_true, so it has no recall and is left out of the mean."
    recalls, present = divide(counts.tp, support, math.nan, reason), (support != 0) * 1.0
    score = weighted_mean(recalls, present)
    if not adjusted:
        return score
    classes = total(present)
    reason = "Adjusted balanced accuracy is undefined when y_true has one class."
    return divide(classes * score - 1, classes - 1, math.nan, reason)


def _unit_scale(weights: Any) -> Any:
    """A power of two that brings the total near 1, so that products can't overflow."""
    return np.ldexp(1.0, -np.frexp(total(abs(weights)))[1])[..., None]


def _as_shares(counts: Counts) -> Counts:
    scale = _unit_scale(counts.tp + counts.fn)
    return Counts(counts.classes, counts.tp * scale, counts.fn * scale, counts.fp * scale)


def _covariance(counts: Counts) -> Any:
    return total(counts.tp * counts.true_negatives() - counts.fp * counts.fn)


def matthews(counts: Counts) -> Any:
    counts = _as_shares(counts)
    true, predicted = counts.tp + counts.fn, counts.tp + counts.fp
    spread = total(true * sum_of_others(true)) * total(predicted * sum_of_others(predicted))
    return divide(_covariance(counts), np.sqrt(choose(spread < 0, math.nan, spread)), 0.0)


def _kappa_fallback(replace_undefined_by: Any) -> tuple[float, str]:
    if not is_number(replace_undefined_by) or abs(replace_undefined_by) > 1:
        refuse_option("replace_undefined_by", replace_undefined_by, "from -1 to 1, or nan")
    return float(replace_undefined_by), (
        "Cohen's kappa is undefined: on these labels the raters could not have disagreed. "
        "The result is replace_undefined_by."
    )


def kappa(counts: Counts, replace_undefined_by: float = math.nan) -> Any:
    counts = _as_shares(counts)
    by_chance = total((counts.tp + counts.fn) * sum_of_others(counts.tp + counts.fp))
    return divide(_covariance(counts), by_chance, *_kappa_fallback(replace_undefined_by))


def table_kappa(table: Table, weights: str | None, replace_undefined_by: float = math.nan) -> Any:
    check_choice("weights", weights, ("linear", "quadratic", None))
    places = np.arange(len(table.classes), dtype=np.float64)
    distance = abs(places[:, None] - places)
    cost = np.sign(distance) if weights is None else distance ** (1 if weights == "linear" else 2)
    first, second = table.cells.sum(axis=-1), table.cells.sum(axis=-2)
    scale = _unit_scale(first)
    expected = total(np.einsum("...i,ij->...j", first * scale, cost) * second)
    observed = np.einsum("...ij,ij->...", table.cells, cost) * total(first * scale)
    return divide(expected - observed, expected, *_kappa_fallback(replace_undefined_by))


def normalized_table(table: Table, normalize: str | None = None) -> Any:
    if normalize is None:
        return table.cells
    check_choice("normalize", normalize, ("true", "pred", "all", None))
    axis = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}[normalize]
    return divide(table.cells, table.cells.sum(axis=axis, keepdims=True), 0.0)


def _ratio_fallbacks(replacement: Any) -> tuple[float, float]:
    if is_number(replacement) and (replacement == 1 or math.isnan(replacement)):
        return replacement, replacement
    given = replacement if isinstance(replacement, dict) else {}
    high, low = given.get("LR+", 0), given.get("LR-", -1)
    if not is_number(high) or not is_number(low) or high < 1 or low < 0 or low > 1:
        wanted = 'nan, 1, or {"LR+": a, "LR-": b} with a from 1 and b from 0 to 1, or nan'
        refuse_option("replace_undefined_by", replacement, wanted)
    return high, low


def likelihood_ratio(
    side: int, tp: Any, fp: Any, fn: Any, tn: Any, replace_undefined_by: Any = math.nan
) -> Any:
    """LR+ for side 0, and LR- for side 1."""
    name, lacking = (("LR+", "false positives"), ("LR-", "true negatives"))[side]
    absent = f"{name} is undefined when y_true has no positives."
    among_positives = divide(fn if side else tp, tp + fn, math.nan, absent)
    among_negatives = divide(tn if side else fp, tn + fp, 0.0, chosen=True)
    reason = f"{name} is undefined without {lacking}, so the result is replace_undefined_by."
    return divide(
        among_positives, among_negatives, _ratio_fallbacks(replace_undefined_by)[side], reason
    )
