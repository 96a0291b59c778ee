"""Accuracy and the other metrics that judge all classes together."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.inputs.arrays import net_weight
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.devices import also_on_devices
from fastmetrics.inputs.options import check_choice, check_flag, is_number, refuse_option
from fastmetrics.inputs.positives import own_label, require_binary
from fastmetrics.metrics.arithmetic import choose, divide, total, weighted_mean
from fastmetrics.metrics.confusion import SINGLE_CLASS, table_of
from fastmetrics.metrics.definition import (
    ANY,
    FROM_ZERO,
    HIGHER,
    LABELS,
    LOWER,
    SIGNED,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import caution, in_table, leave_out
from fastmetrics.states.confusion import Table
from fastmetrics.states.counts import ClassCounts
from fastmetrics.states.margins import Margins

_BY_CLASS, _MATCHES = ClassCounts(), ClassCounts(by_class=False)


def _right_and_wrong(counts: Margins) -> tuple[Values, Values]:
    if counts.tp.shape == (1,) and counts.matches is None:
        return counts.tp.item(), counts.fn.item()
    if counts.matches is None:
        return counts.total(counts.tp), counts.total(counts.fn)
    return counts.matches[..., 0], counts.matches[..., 1]


def _share(part: Values, rest: Values) -> Values:
    return part / net_weight(part + rest, abs(part) + abs(rest))


@cached_plan
def _matches(wrong: bool, normalize: bool) -> Plan:
    check_flag("normalize", normalize)

    def formula(counts: Margins) -> Values:
        part, rest = _right_and_wrong(counts)[:: -1 if wrong else 1]
        return _share(part, rest) if normalize else part

    return (
        Plan(formula, _MATCHES, trials=Margins.weight)
        if normalize
        else Plan(formula, _MATCHES, range=ANY)
    )


@metric(LABELS, HIGHER, UNIT, monotone=True)
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of rows predicted right; for multilabel data, right in every label.

    From 0 to 1.

    Examples
    --------
    >>> accuracy_score([0, 1, 2, 2], [0, 1, 2, 0])
    0.75
    """
    return _matches(False, normalize).run(y_true, y_pred, sample_weight)


@metric(LABELS, LOWER, UNIT, monotone=True)
def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
) -> float:
    """One minus `accuracy_score`.

    From 0 to 1; lower is better.

    Examples
    --------
    >>> zero_one_loss([0, 1, 2, 2], [0, 1, 2, 0])
    0.25
    """
    return _matches(True, normalize).run(y_true, y_pred, sample_weight)


def _hamming(counts: Margins) -> Values:
    if counts.matches is None:
        return _share(*_right_and_wrong(counts)[::-1])
    weight = net_weight(counts.weight(), total(abs(counts.matches)))
    return counts.total(counts.fn + counts.fp) / (weight * counts.count())


_HAMMING = Plan(_hamming, _MATCHES, trials=lambda c: c.weight() if c.matches is None else None)


@metric(LABELS, LOWER, UNIT, monotone=True)
def hamming_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of single labels predicted wrongly.

    From 0 to 1; lower is better.

    Examples
    --------
    >>> hamming_loss([[1, 0], [0, 1]], [[1, 1], [0, 1]])
    0.25
    """
    return _HAMMING.run(y_true, y_pred, sample_weight)


def _one_class_a_row(counts: Margins) -> Margins:
    if counts.matches is not None:
        raise ValueError("y_true has the shape of multilabel data, but must have one label a row.")
    return counts


@cached_plan
def _balanced(adjusted: bool) -> Plan:
    check_flag("adjusted", adjusted)

    def formula(counts: Margins) -> Values:
        if _one_class_a_row(counts).count() == 1:
            caution(SINGLE_CLASS)
        support = counts.tp + counts.fn
        reason = "A class has no rows in y_true, so it has no recall and is left out of the mean."
        recalls, present = divide(counts.tp, support, math.nan, reason), (support != 0) * 1.0
        score = weighted_mean(recalls, present, counts.total)
        if in_table():
            leave_out(counts.total((support == 0) * (counts.fp != 0) * 1.0), "class")
        if not adjusted:
            return score
        classes = counts.total(present)
        reason = "Adjusted balanced accuracy is undefined when y_true has one class."
        return divide(classes * score - 1, classes - 1, math.nan, reason)

    return Plan(formula, _BY_CLASS, range=SIGNED if adjusted else UNIT)


@metric(
    LABELS,
    HIGHER,
    UNIT,
    monotone=True,
    short={"youden": {"adjusted": True}},
    adjusted="Whether to rescale so that chance scores 0.",
)
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
) -> float:
    """The mean recall of the classes in the truth.

    From 0 to 1. The adjusted score is NaN when the truth has one class.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    return _balanced(adjusted).run(y_true, y_pred, sample_weight)


def _unit_scale(weight: Values) -> Values:
    """A power of two that brings the weight near 1, so that products can't overflow."""
    return np.ldexp(1.0, -np.frexp(weight)[1])


def _covariance(counts: Margins) -> tuple[Values, Array, Array]:
    """With the weight of each class in the truth and in the predictions, all on one scale."""
    mass = _one_class_a_row(counts).total(abs(counts.tp + counts.fn))
    scale = counts.for_each_class(_unit_scale(mass))
    tp, fn, fp, tn = (
        each * scale for each in (counts.tp, counts.fn, counts.fp, counts.true_negatives())
    )
    return counts.total(tp * tn - fp * fn), tp + fn, tp + fp


def _matthews(counts: Margins) -> Values:
    covariance, true, predicted = _covariance(counts)
    if type(counts) is Margins:  # both sides at once, which a small call notices
        both = np.array((true, predicted))
        first, second = total(both * counts.others(both))
    else:
        first, second = (counts.total(side * counts.others(side)) for side in (true, predicted))
    spread = first * second
    return divide(covariance, np.sqrt(choose(spread < 0, math.nan, spread)), 0.0)


_MATTHEWS = Plan(_matthews, _BY_CLASS)


@metric(LABELS, HIGHER, SIGNED, monotone=True, short={"mcc": {}})
def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The correlation between true and predicted classes.

    From -1 to 1. It counts as 0 when either side has one class.

    Examples
    --------
    >>> matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """
    return _MATTHEWS.run(y_true, y_pred, sample_weight)


@cached_plan
def _kappa(labels: Any, weights: str | None, instead: float) -> Plan:
    check_choice("weights", weights, ("linear", "quadratic", None))
    if not is_number(instead) or abs(instead) > 1:
        refuse_option("replace_undefined_by", instead, "from -1 to 1, or nan")
    reason = (
        "Cohen's kappa is undefined: on these labels the raters could not have disagreed. "
        "The result is replace_undefined_by."
    )

    def unweighted(counts: Margins) -> Values:
        covariance, true, predicted = _covariance(counts)
        return divide(
            covariance, counts.total(true * counts.others(predicted)), float(instead), reason
        )

    def weighted(table: Table) -> Values:
        places = table.places()
        cost = np.abs(np.subtract.outer(places, places))
        cost = (
            np.sign(cost)
            if weights is None
            else cost
            if weights == "linear"
            else np.square(cost, out=cost)
        )
        first, second, observed = table.sums(cost)
        first = first * np.asarray(_unit_scale(total(abs(first))))[..., None]
        expected = total(np.einsum("...i,ij->...j", first, cost) * second)
        return divide(expected - observed * total(first), expected, float(instead), reason)

    if labels is None and weights is None:
        return Plan(unweighted, _BY_CLASS, names=("y1", "y2"))
    return Plan(weighted, table_of(labels), names=("y1", "y2"))


@metric(
    LABELS,
    HIGHER,
    SIGNED,
    monotone=True,
    y1="One rater's labels.",
    y2="The other rater's labels.",
    weights='"linear" or "quadratic" weighs a disagreement by the distance between classes.',
    replace_undefined_by="The result when chance agreement is already perfect.",
)
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Agreement beyond chance: 1 - observed disagreement / disagreement expected by chance.

    From -1 to 1. Undefined when both raters use one and the same class.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    return _kappa(labels, weights, replace_undefined_by).run(y1, y2, sample_weight)


def _ratio_fallbacks(replacement: Any) -> tuple[float, float]:
    if is_number(replacement) and (replacement == 1 or math.isnan(replacement)):
        return replacement, replacement
    given = replacement if isinstance(replacement, dict) else {}
    high, low = given.get("LR+", 0), given.get("LR-", -1)
    if not is_number(high) or not is_number(low) or high < 1 or low < 0 or low > 1:
        wanted = 'nan, 1, or {"LR+": a, "LR-": b} with a from 1 and b from 0 to 1, or nan'
        refuse_option("replace_undefined_by", replacement, wanted)
    return high, low


def _likelihood_ratio(side: int, cells: tuple[Values, ...], instead: float) -> Values:
    """LR+ for side 0, and LR- for side 1."""
    tp, fn, fp, tn = cells
    name, lacking = (("LR+", "false positives"), ("LR-", "true negatives"))[side]
    absent = f"{name} is undefined when y_true has no positives."
    among_positives = divide(fn if side else tp, tp + fn, math.nan, absent)
    among_negatives = divide(tn if side else fp, tn + fp, 0.0, chosen=True)
    reason = f"{name} is undefined without {lacking}, so the result is replace_undefined_by."
    return divide(among_positives, among_negatives, instead, reason)


@cached_plan
def _likelihood(side: int, pos_label: Any, replacement: Any) -> Plan:
    instead = _ratio_fallbacks(replacement)[side]

    def formula(counts: Margins) -> Values:
        positive = counts.classes.tolist()[-1] if pos_label is None else pos_label
        return _likelihood_ratio(
            side, counts.of_positive(positive, "Likelihood ratios need two."), instead
        )

    return Plan(formula, ClassCounts(own_label(pos_label)))


@documented(
    labels="The negative class, then the positive. By default the greater is positive.",
    replace_undefined_by='The result of an undefined ratio: nan, 1, or {"LR+": a, "LR-": b}.',
)
@also_on_devices
def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | dict[str, float] = np.nan,
) -> tuple[float, float]:
    """LR+ = recall / FPR and LR- = (1 - recall) / specificity, for two classes.

    Both are from 0; a useful test has LR+ above 1 and LR- below. LR+ is undefined without false
    positives, LR- without true negatives, and both without positives.

    Examples
    --------
    >>> class_likelihood_ratios([0, 0, 1, 1], [0, 1, 1, 1])
    (2.0, 0.0)
    """
    fallbacks, batch = _ratio_fallbacks(replace_undefined_by), Batch(y_true, y_pred, sample_weight)
    require_binary(_BY_CLASS.fill(batch).classes, "Likelihood ratios need two.", "The data")
    if len(cells := table_of(labels).fill(batch).cells) != 2:
        raise ValueError("Likelihood ratios need two classes: pass labels=[negative, positive].")
    high, low = (
        _likelihood_ratio(side, cells.ravel().tolist()[::-1], fallbacks[side]) for side in (0, 1)
    )
    return float(high), float(low)


_REPLACEMENT = "The result where the ratio is undefined: nan or 1."


@metric(LABELS, HIGHER, FROM_ZERO, monotone=True, replace_undefined_by=_REPLACEMENT)
def positive_likelihood_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """The first of `class_likelihood_ratios`, for tables and scorers."""
    return _likelihood(0, pos_label, replace_undefined_by).run(y_true, y_pred, sample_weight)


@metric(LABELS, LOWER, FROM_ZERO, monotone=True, replace_undefined_by=_REPLACEMENT)
def negative_likelihood_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """The second of `class_likelihood_ratios`, for tables and scorers."""
    return _likelihood(1, pos_label, replace_undefined_by).run(y_true, y_pred, sample_weight)
