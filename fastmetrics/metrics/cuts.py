"""Metrics on one ranking of two classes, at a cut or at the best of all cuts."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines.terms import Statistic, select, term
from fastmetrics.inputs import positives
from fastmetrics.inputs.batch import Scoring
from fastmetrics.inputs.options import check_number
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics import retrieval
from fastmetrics.metrics.arithmetic import divide
from fastmetrics.metrics.definition import (
    FROM_ZERO,
    HIGHER,
    SCORES,
    SIGNED,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.ranking import NO_POSITIVES, SCORE_NAMES, roc_area
from fastmetrics.metrics.retrieval import Top
from fastmetrics.states.ranks import BINARY, Folds, Ranks

_ONE_CLASS = "The metric is undefined, and so NaN, unless both classes have rows with some weight."
_NO_POSITIVES = NO_POSITIVES.format("the metric is undefined, and so NaN")
_SLACK = 1e-12  # so that 29 of 100 meets a bound of 0.29
_TOP: dict[str, Any] = {
    "top": "The highest rows: an integer is their number or weight, and a float their share.",
    "y_score": "One score a row.",
}
_VECTOR: dict[str, Any] = {"y_score": "One score a row, higher for the positive class."}


def _plan(
    formula: Callable[[Folds], Values], statistic: Statistic, rule: Scoring, **more: Any
) -> Plan:
    def of_two_classes(folds: Folds) -> Values:
        if folds.form != BINARY:
            raise ValueError("This metric takes two classes, and one score for each row.")
        return formula(folds)

    return Plan(of_two_classes, Ranks(rule, (statistic,)), names=SCORE_NAMES, **more)


def _named(pos_label: Any) -> Scoring:
    return Scoring(positives.named_class, pos_label=own_label(pos_label))


@term
def _gap(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, _: float
) -> float:
    return abs(tp1 * zeros - fp1 * ones)


_GAP, _AREA, _GREATER = Statistic(_gap, largest=True), roc_area(1), Scoring(positives.greater_class)
_GINI = _plan(lambda folds: 2 * _AREA.of(folds) - 1, _AREA.statistic, _GREATER)
_KS = _plan(
    lambda folds: divide(folds.values[_GAP], folds.positive * folds.negative, math.nan, _ONE_CLASS),
    _GAP,
    _GREATER,
)


@metric(SCORES, HIGHER, SIGNED, **_VECTOR)
def gini_score(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Twice the ROC AUC, minus 1.

    From -1 to 1. Of two classes the greater is positive. NaN when one is absent.

    Examples
    --------
    >>> gini_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.75
    """
    return _GINI.run(y_true, y_score, sample_weight)


@metric(SCORES, HIGHER, UNIT, **_VECTOR)
def ks_score(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The Kolmogorov-Smirnov statistic: the largest |TPR - FPR| at any threshold.

    From 0 to 1. It is as high for a reversed score. NaN when a class is absent.

    Examples
    --------
    >>> ks_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.5
    """
    return _KS.run(y_true, y_score, sample_weight)


@term
def _found_within(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, share: float
) -> float:
    return select(fp1 <= share * zeros, tp1, 0.0)


@cached_plan
def _recall_at_fpr(max_fpr: float, pos_label: Any) -> Plan:
    share = check_number("max_fpr", max_fpr, 0, 1) * (1 + _SLACK)
    found = Statistic(_found_within, share, largest=True)

    def formula(folds: Folds) -> Values:
        positive = folds.positive * (folds.negative != 0)
        return divide(folds.values[found], positive, math.nan, _ONE_CLASS)

    return _plan(formula, found, _named(pos_label))


@metric(SCORES, HIGHER, UNIT, cut="max_fpr", **_VECTOR, max_fpr="The most that is allowed.")
def recall_at_fpr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    max_fpr: float = 0.01,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The highest recall at any threshold whose false positive rate is at most `max_fpr`.

    From 0 to 1, with no interpolation. NaN when a class is absent.

    Examples
    --------
    >>> recall_at_fpr([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], max_fpr=0.25)
    0.5
    """
    return _recall_at_fpr(max_fpr, pos_label).run(y_true, y_score, sample_weight)


@term
def _precision_past(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, share: float
) -> float:
    return select((tp1 >= share * ones) & (tp1 > 0.0), tp1 / (tp1 + fp1), 0.0)


@cached_plan
def _precision_at_recall(min_recall: float, pos_label: Any) -> Plan:
    share = check_number("min_recall", min_recall, 0, 1) * (1 - _SLACK)
    best = Statistic(_precision_past, share, largest=True)

    def formula(folds: Folds) -> Values:
        return divide(folds.values[best], 1.0 * (folds.positive != 0), math.nan, _NO_POSITIVES)

    return _plan(formula, best, _named(pos_label))


@metric(SCORES, HIGHER, UNIT, cut="min_recall", **_VECTOR, min_recall="The least that is allowed.")
def precision_at_recall(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    min_recall: float = 0.9,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The highest precision at any threshold whose recall is at least `min_recall`.

    From 0 to 1, with no interpolation. NaN without positives.

    Examples
    --------
    >>> precision_at_recall([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], min_recall=0.5)
    1.0
    """
    return _precision_at_recall(min_recall, pos_label).run(y_true, y_score, sample_weight)


def _precision(found: Values, taken: Values, positive: Values, whole: Values) -> Values:
    return divide(found, taken)


def _recall(found: Values, taken: Values, positive: Values, whole: Values) -> Values:
    return divide(found, positive, math.nan, _NO_POSITIVES)


def _lift(found: Values, taken: Values, positive: Values, whole: Values) -> Values:
    return divide(found * whole, taken * positive, math.nan, _NO_POSITIVES)


@cached_plan
def _at_top(name: str, top: float, pos_label: Any) -> Plan:
    cut, ratio = Top.of(top), {"precision": _precision, "recall": _recall, "lift": _lift}[name]

    def formula(folds: Folds) -> Values:
        whole = folds.positive + folds.negative
        return ratio(folds.values[cut.found], cut.taken(whole), folds.positive, whole)

    on_lists = retrieval.at_top(ratio, cut) if own_label(pos_label) in (None, 1) else None
    return _plan(formula, cut.found, _named(pos_label), on_lists=on_lists)


@metric(SCORES, HIGHER, UNIT, cut="top", short={"precision@": {}}, **_TOP)
def precision_at_top(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    top: float = 0.1,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of the `top` rows that are positive.

    From 0 to 1. Rows tied at the cut count in proportion. Fewer rows than a count are still
    divided by that count.

    Examples
    --------
    >>> precision_at_top([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1], top=2)
    0.75
    """
    return _at_top("precision", top, pos_label).run(y_true, y_score, sample_weight)


@metric(SCORES, HIGHER, UNIT, cut="top", short={"recall@": {}}, **_TOP)
def recall_at_top(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    top: float = 0.1,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of the positives that are among the `top` rows.

    From 0 to 1. Rows tied at the cut count in proportion. NaN without positives.

    Examples
    --------
    >>> recall_at_top([1, 0, 1, 0], [0.9, 0.5, 0.4, 0.1], top=0.25)
    0.5
    """
    return _at_top("recall", top, pos_label).run(y_true, y_score, sample_weight)


@metric(SCORES, HIGHER, FROM_ZERO, cut="top", short={"lift": {}}, **_TOP)
def lift_at_top(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    top: float = 0.1,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """`precision_at_top`, over the share of positives among all rows.

    From 0; chance gives 1. NaN without positives.

    Examples
    --------
    >>> lift_at_top([1, 0, 0, 0], [0.9, 0.5, 0.4, 0.1], top=0.5)
    2.0
    """
    return _at_top("lift", top, pos_label).run(y_true, y_score, sample_weight)
