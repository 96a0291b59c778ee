"""Areas under the ROC and precision-recall curves, for every kind of target."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines.terms import Statistic, select, term
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs import positives
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.batch import BOTH, Batch, Scoring
from fastmetrics.inputs.options import check_choice, check_number, refuse_option
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import (
    anywhere,
    choose,
    divide,
    mean_of_rows,
    row_values,
    total,
    undefined_where,
    weighted_mean,
)
from fastmetrics.metrics.definition import (
    ANY,
    HIGHER,
    PROBABILITIES,
    SCORES,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.policy import in_table, leave_out, name_classes, undefined
from fastmetrics.states.lists import folds_by_row
from fastmetrics.states.rankings import COLUMN, PAIR, POOLED
from fastmetrics.states.ranks import BINARY, MULTICLASS, Folds, Ranks
from fastmetrics.states.sums import Summands, Sums, Totals

AVERAGES = ("macro", "weighted", "micro", "samples", None)
SCORE_NAMES = ("y_true", "y_score")
NO_POSITIVES = "y_true has no positive rows with any weight, so {}."
_ONE_CLASS = "ROC AUC is undefined, and so NaN, unless both classes have rows with some weight."
_NO_PRECISION = NO_POSITIVES.format("average precision is undefined and counts as 0")


class _Area(NamedTuple):
    """A statistic over a denominator, which the truth alone can make zero."""

    statistic: Statistic
    quotient: Callable[[Folds], Values]  # NaN where it is undefined
    instead: float
    reason: str

    def of(self, folds: Folds) -> Values:
        values = self.quotient(folds)
        if type(values) is float and values == values:
            return values
        return undefined_where(values != values, values, self.instead, self.reason)


def _by_row(batch: Batch, options: tuple[Scoring, _Area, bool]) -> Summands:
    rule, area, takes_classes = options
    truth, scores, by_label = batch.scored(rule)
    if scores.ndim == 1 and batch.is_plain:  # scikit-learn then ignores `average`
        value = area.quotient(Ranks(rule, (area.statistic,)).fill(batch))
        return row_values(np.full(len(scores), value), batch.weights)
    require_unsigned_weights(batch.weights)
    if scores.ndim == 1 or not (by_label or (takes_classes and scores.shape[1] > 2)):
        raise InvalidArgumentError('average="samples" needs multilabel matrices. Use "macro".')
    marks = truth if truth.ndim == 2 else truth[:, None] == np.arange(scores.shape[1])
    return row_values(
        area.quotient(folds_by_row(batch, marks, scores, area.statistic)), batch.weights
    )


def _samples_plan(rule: Scoring, area: _Area, takes_classes: bool) -> Plan:
    def formula(totals: Totals) -> Values:
        return mean_of_rows(
            totals, lambda: None if in_table() else undefined(area.instead, area.reason)
        )

    return Plan(
        formula,
        Sums((replace(rule, two_columns=BOTH), area, takes_classes), _by_row),
        names=SCORE_NAMES,
    )


def _over_classes(area: _Area, folds: Folds, average: str | None) -> Values:
    values = area.of(folds)
    if average is None:
        name_classes(folds.classes)
        return values
    weights = folds.positive if average == "weighted" else np.ones(values.shape)
    if in_table():
        missing = (values != values) & (weights != 0) & (average != "micro")
        leave_out(total(missing * 1.0), "class" if folds.form == MULTICLASS else "label")
        return weighted_mean(values, weights * ~missing)
    return choose(total(weights) == 0, 0.0, weighted_mean(values, weights))


@term
def _won(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, _: float
) -> float:
    """The weight of the rightly ordered (positive, negative) pairs, a tie counting half."""
    return (fp1 - fp0) * (0.5 * (tp0 + tp1))


@term
def _won_early(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, share: float
) -> float:
    """The same over just the highest `share` of the negatives."""
    limit, width = share * zeros, fp1 - fp0
    inside = select(fp1 <= limit, width, select(limit > fp0, limit - fp0, 0.0))
    return inside * (tp0 + 0.5 * (tp1 - tp0) * select(width > 0.0, inside / width, 0.0))


def roc_area(max_fpr: float) -> _Area:
    won = Statistic(_won, uses_totals=False) if max_fpr == 1 else Statistic(_won_early, max_fpr)

    def quotient(folds: Folds) -> Values:
        pairs = folds.positive * folds.negative
        usable = pairs > 1e-290  # below, the products have lost their digits
        area = folds.values[won] / (pairs if usable is True else choose(usable, pairs, math.nan))
        if max_fpr == 1:
            return area
        by_chance = max_fpr * max_fpr / 2  # McClish's scale: chance gives 0.5, and perfection 1
        return 0.5 + 0.5 * (area - by_chance) / (max_fpr - by_chance)

    return _Area(won, quotient, math.nan, _ONE_CLASS)


def _one_versus_one(area: _Area, pairs: Folds, average: str | None) -> Values:
    """Hand and Till's mean AUC over the ordered pairs of classes that both occur."""
    present = pairs.positive * pairs.negative != 0
    if not anywhere(present):
        undefined(math.nan, _ONE_CLASS)
    rivals = math.isqrt(present.shape[-1])
    leave_out(total((pairs.positive[..., ::rivals] == 0) * 1.0), "class")
    weights = present * (pairs.positive + pairs.negative if average == "weighted" else 1.0)
    return weighted_mean(area.quotient(pairs), weights)


def _check_multiclass(multi_class: str, average: str | None, max_fpr: float) -> None:
    if max_fpr != 1:
        raise ValueError("max_fpr applies to two classes only. Leave it as None for more.")
    if multi_class == "raise":
        raise ValueError('With more than two classes, set multi_class to "ovr" or "ovo".')
    if (average, multi_class) == ("micro", "ovo"):
        refuse_option("average", average, '"macro" or "weighted" with multi_class="ovo"')
    if multi_class == "ovo" and average is None:
        raise NotImplementedError('multi_class="ovo" has no value by class: set average="macro".')


@cached_plan
def _roc_auc(average: str | None, max_fpr: float | None, multi_class: str, labels: Any) -> Plan:
    check_choice("average", average, AVERAGES)
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    limit = 1.0 if max_fpr is None else check_number("max_fpr", max_fpr, 0, 1, exclusive=True)
    area, rule = roc_area(limit), Scoring(positives.greater_class, labels, multilabel=True)
    if average == "samples":
        return _samples_plan(rule, area, False)
    by_pair = multi_class == "ovo" and limit == 1

    def formula(folds: Folds) -> Values:
        if folds.form == BINARY:
            return area.of(folds)
        if folds.form == MULTICLASS:
            _check_multiclass(multi_class, average, limit)
        if by_pair and folds.form == MULTICLASS:
            return _one_versus_one(area, folds, average)
        return _over_classes(area, folds, average)

    mode = POOLED if average == "micro" else PAIR if by_pair else COLUMN
    return Plan(
        formula,
        Ranks(rule, (area.statistic,), mode, needs_probabilities=True),
        names=SCORE_NAMES,
        range=UNIT if limit == 1 else ANY,
        takes=None if multi_class == "raise" else PROBABILITIES,
    )


_SCHEMES = {
    f"_{scheme}{ending}": {"multi_class": scheme, **options}
    for scheme in ("ovr", "ovo")
    for ending, options in (("", {}), ("_weighted", {"average": "weighted"}))
}


@metric(
    SCORES,
    HIGHER,
    UNIT,
    variants=_SCHEMES,
    short={"auc": {}},
    cut="max_fpr",
    max_fpr="Stop at this false positive rate, and rescale so that chance still scores 0.5.",
    multi_class='For more than two classes, "ovr" ranks each against the rest, and "ovo" each '
    "pair.",
    labels="For more than two classes, the class of each column, ascending.",
)
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> Values:
    """The chance that a positive outscores a negative, a tie counting half.

    From 0 to 1. Of two classes the greater is positive. NaN when one is absent.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.875
    """
    return _roc_auc(average, max_fpr, multi_class, labels).run(y_true, y_score, sample_weight)


@term
def _precision(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, _: float
) -> float:
    """The positives' weight, times the precision at their score."""
    return select(tp1 > tp0, (tp1 - tp0) * (tp1 / (tp1 + fp1)), 0.0)


@term
def _least_precision(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, _: float
) -> float:
    """Positives that are not tied with negatives may each come first."""
    before = (tp1 - tp0) * select(fp1 > 0.0, tp0 / (tp0 + fp1), 1.0)
    return select(fp1 > fp0, _precision(tp0, fp0, tp1, fp1, ones, zeros, _), before)


PRECISIONS = Statistic(_precision, uses_totals=False, lowest=_least_precision)


def _mean_precision(folds: Folds) -> Values:
    return divide(folds.values[PRECISIONS], folds.positive, math.nan, chosen=True)


@cached_plan
def _average_precision(average: str | None, pos_label: Any) -> Plan:
    check_choice("average", average, AVERAGES)
    area, own = _Area(PRECISIONS, _mean_precision, 0.0, _NO_PRECISION), own_label(pos_label)
    rule = Scoring(positives.named_class, pos_label=own, multilabel=True)
    if average == "samples":
        return _samples_plan(rule, area, True)

    def formula(folds: Folds) -> Values:
        if folds.form == BINARY:
            return area.of(folds)
        if own not in (None, 1):
            refuse_option("pos_label", own, "left at 1 for multiclass and multilabel data")
        return _over_classes(area, folds, average)

    mode = POOLED if average == "micro" else COLUMN
    return Plan(formula, Ranks(rule, (PRECISIONS,), mode), names=SCORE_NAMES)


@metric(SCORES, HIGHER, UNIT, short={"pr_auc": {}})
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Values:
    """The mean, over the positives, of the precision at each one's score.

    From 0 to 1, with no interpolation. It counts as 0 without positives.

    Examples
    --------
    >>> average_precision_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.8333333333333333
    """
    return _average_precision(average, pos_label).run(y_true, y_score, sample_weight)
