"""Formulas over the confusion counts of all classes together."""

import math
from typing import Any

import numpy as np

from fastmetrics.errors import undefined
from fastmetrics.formulas.arithmetic import anywhere, choose, divide, total, weighted_mean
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


def _as_shares(counts: Counts) -> Counts:
    """Counts scaled by a power of two to about 1, so that their products can't overflow."""
    scale = np.ldexp(1.0, -np.frexp(total(abs(counts.tp) + abs(counts.fn)))[1])[..., None]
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
    shares = divide(first, total(first)[..., None], 0.0, chosen=True)
    expected = total(np.einsum("...i,ij->...j", shares, cost) * second)
    observed = np.einsum("...ij,ij->...", table.cells, cost)
    return divide(expected - observed, expected, *_kappa_fallback(replace_undefined_by))


def normalized_table(table: Table, normalize: str | None = None) -> Any:
    if normalize is None:
        return table.cells
    check_choice("normalize", normalize, ("true", "pred", "all", None))
    axis = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}[normalize]
    return divide(table.cells, table.cells.sum(axis=axis, keepdims=True), 0.0)


def _ratio_fallbacks(replacement: Any) -> tuple[float, float]:
    if is_number(replacement) and (replacement == 1 or replacement != replacement):
        return replacement, replacement
    if isinstance(replacement, dict):
        high, low = replacement.get("LR+"), replacement.get("LR-")
        if is_number(high) and is_number(low) and not (high < 1 or low < 0 or low > 1):  # type: ignore[operator]
            return high, low  # type: ignore[return-value]
    wanted = 'nan, 1, or {"LR+": a, "LR-": b} with a from 1 and b from 0 to 1 (either may be nan)'
    refuse_option("replace_undefined_by", replacement, wanted)


def likelihood_ratios(table: Table, replace_undefined_by: Any = math.nan) -> tuple[Any, Any]:
    """LR+ and LR- of a 2 x 2 table whose second class is positive."""
    fallbacks = _ratio_fallbacks(replace_undefined_by)
    cells = table.cells.astype(np.float64)
    negatives, positives = total(cells[..., 0, :]), total(cells[..., 1, :])
    if anywhere(positives == 0):
        undefined(math.nan, "Likelihood ratios are undefined when y_true has no positives.")
    ratios = []
    for column, fallback, name, lacking in zip(
        (1, 0), fallbacks, ("LR+", "LR-"), ("false positives", "true negatives"), strict=True
    ):
        reason = f"{name} is undefined with no {lacking}. The result is replace_undefined_by."
        on_negatives = divide(cells[..., 0, column], negatives, 0.0, chosen=True)
        on_positives = divide(cells[..., 1, column], positives)
        ratios.append(divide(on_positives, on_negatives, fallback, reason))
    return ratios[0], ratios[1]
