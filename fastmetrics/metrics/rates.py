"""Precision, recall and their relatives: ratios of each class's confusion counts."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.devices import also_on_devices
from fastmetrics.inputs.options import check_number, refuse_option
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.averages import Rate, rate_plan
from fastmetrics.metrics.definition import (
    HIGHER,
    LABELS,
    LOWER,
    NEITHER,
    UNIT,
    Plan,
    as_python,
    cached_plan,
    metric,
)
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.counts import ClassCounts, LabelCounts
from fastmetrics.states.margins import Margins

_TP, _FN, _FP, _TN, _WRONG = (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 1, 1, 0)
PRECISION = Rate("Precision", _TP, _FP, "predicted positives")
RECALL = Rate("Recall", _TP, _FN, "positives")
JACCARD = Rate("The Jaccard index", _TP, _WRONG, "true or predicted members")
F1 = Rate("The F-score", (2.0, 0, 0, 0), _WRONG, "true or predicted members")
SPECIFICITY = Rate("Specificity", _TN, _FP, "negatives")
FALSE_POSITIVE_RATE = Rate("The false positive rate", _FP, _TN, "negatives")
NEGATIVE_PREDICTIVE_VALUE = Rate("The negative predictive value", _TN, _FN, "predicted negatives")
FALSE_NEGATIVE_RATE = Rate("The false negative rate", _FN, _TP, "positives")
SELECTION_RATE = Rate("The selection rate", (1, 0, 1, 0), (0, 1, 0, 1), "weight")
_AVERAGED = {f"_{each}": {"average": each} for each in ("macro", "micro", "weighted", "samples")}
_rate = cached_plan(rate_plan)


@metric(LABELS, HIGHER, UNIT, monotone=True, variants=_AVERAGED)
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of predicted positives that are right: TP / (TP + FP).

    From 0 to 1. Undefined for a class that is never predicted.

    Examples
    --------
    >>> precision_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.5
    """
    plan = _rate(PRECISION, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, HIGHER, UNIT, monotone=True, variants=_AVERAGED)
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of positives that are found: TP / (TP + FN).

    From 0 to 1. Undefined for a class that the truth lacks.

    Examples
    --------
    >>> recall_score(["ash", "oak", "oak"], ["ash", "oak", "ash"], average=None)
    array([1. , 0.5])
    """
    plan = _rate(RECALL, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, HIGHER, UNIT, monotone=True, variants=_AVERAGED, short={"dice": {}})
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> f1_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.4
    """
    plan = _rate(F1, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(
    LABELS,
    HIGHER,
    UNIT,
    monotone=True,
    variants=_AVERAGED,
    short={"iou": {}, "miou": {"average": "macro"}},
)
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """Intersection over union of true and predicted positives: TP / (TP + FP + FN).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> jaccard_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.25
    """
    plan = _rate(JACCARD, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, HIGHER, UNIT, monotone=True, variants=_AVERAGED)
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of negatives that are rejected: TN / (TN + FP).

    From 0 to 1. Undefined for a class that fills the truth.

    Examples
    --------
    >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    plan = _rate(SPECIFICITY, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, LOWER, UNIT, monotone=True, variants=_AVERAGED)
def false_positive_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of negatives that are predicted positive: FP / (TN + FP).

    From 0 to 1; lower is better. Undefined for a class that fills the truth.

    Examples
    --------
    >>> false_positive_rate([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """
    plan = _rate(FALSE_POSITIVE_RATE, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, HIGHER, UNIT, monotone=True, variants=_AVERAGED)
def negative_predictive_value(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of predicted negatives that are right: TN / (TN + FN).

    From 0 to 1. Undefined for a class that fills the predictions.

    Examples
    --------
    >>> negative_predictive_value([0, 1, 1], [0, 0, 1])
    0.5
    """
    plan = _rate(NEGATIVE_PREDICTIVE_VALUE, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@metric(LABELS, LOWER, UNIT, monotone=True, variants=_AVERAGED)
def false_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """The share of positives that are missed: FN / (TP + FN).

    From 0 to 1; lower is better. Undefined for a class that the truth lacks.

    Examples
    --------
    >>> false_negative_rate([1, 1, 1, 1, 0], [1, 1, 1, 0, 0])
    0.25
    """
    plan = _rate(FALSE_NEGATIVE_RATE, labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


@cached_plan
def _share(of_truth: bool, pos_label: Any) -> Plan:
    plan = rate_plan(SELECTION_RATE, None, pos_label, "binary", "warn")
    state = (LabelCounts if of_truth else ClassCounts)(own_label(pos_label))
    return Plan(plan.formula, state, trials=plan.trials)


@metric(LABELS, NEITHER, UNIT)
def selection_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of rows that are predicted positive.

    Examples
    --------
    >>> selection_rate([1, 0, 0, 0], [1, 1, 1, 0])
    0.75
    """
    return _share(False, pos_label).run(y_true, y_pred, sample_weight)


@metric(LABELS, NEITHER, UNIT, y_pred="Labels or scores, which are only checked.")
def base_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of rows that are positive.

    Examples
    --------
    >>> base_rate([1, 0, 0, 0], [0.9, 0.5, 0.2, 0.1])
    0.25
    """
    return _share(True, pos_label).run(y_true, y_pred, sample_weight)


def _f_beta(beta: Any) -> Rate:
    beta = check_number("beta", beta, 0)
    if beta in (0, 1, math.inf):
        return {0.0: PRECISION, 1.0: F1, math.inf: RECALL}[beta]
    miss, alarm = (beta * beta, 1.0) if beta < 1e100 else (1.0, beta**-2)
    return F1._replace(part=(miss + alarm, 0, 0, 0), rest=(0, miss, alarm, 0))


@metric(LABELS, HIGHER, UNIT, monotone=True)
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> Values:
    """A weighted harmonic mean of precision and recall: (1 + β²) TP / ((1 + β²) TP + β² FN + FP).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> fbeta_score([1, 1, 1, 0], [1, 0, 0, 0], beta=0.5)
    0.7142857142857143
    """
    plan = _rate(_f_beta(beta), labels, pos_label, average, zero_division)
    return plan.run(y_true, y_pred, sample_weight)


def rate_of(batch: Batch, *options: Any) -> Values:
    """One of several rates of the same rows, which are counted once."""
    plan = _rate(*options)
    return as_python(plan.formula(batch.once(plan.states[0], lambda: plan.states[0].fill(batch))))


def counts_of(batch: Batch) -> Margins:
    return batch.once(state := ClassCounts(), lambda: state.fill(batch))


def support(batch: Batch, labels: Any) -> Array:
    counts = counts_of(batch).of_classes(labels, False)
    return (counts.tp + counts.fn).astype(np.int64 if batch.weights is None else np.float64)


@documented(warn_for='Which of "precision", "recall" and "f-score" warn when undefined.')
@also_on_devices
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: float | str = "warn",
) -> tuple[Any, Any, Any, Array | None]:
    """Precision, recall, F-beta and support (TP + FN) from one count.

    Support is None when classes are averaged.

    Examples
    --------
    >>> precision_recall_fscore_support([1, 1, 0, 0], [1, 1, 1, 1], average="binary")
    (0.5, 1.0, 0.6666666666666666, None)
    """
    if not isinstance(warn_for, (list, tuple, set)):
        refuse_option("warn_for", warn_for, "a list, tuple or set of names")
    batch, silent = (
        Batch(y_true, y_pred, sample_weight),
        0.0 if zero_division == "warn" else zero_division,
    )
    precision, recall, f_score = (
        rate_of(
            batch, rate, labels, pos_label, average, zero_division if name in warn_for else silent
        )
        for name, rate in {
            "precision": PRECISION,
            "recall": RECALL,
            "f-score": _f_beta(beta),
        }.items()
    )
    return precision, recall, f_score, support(batch, labels) if average is None else None
