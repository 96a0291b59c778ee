"""Precision, recall and their relatives: ratios of each class's confusion counts."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.formulas import rates
from fastmetrics.formulas.arithmetic import mean_of_defined
from fastmetrics.formulas.rates import Rate
from fastmetrics.inputs.options import refuse_option
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.labelled import Labelled


def rate_value(
    data: Labelled, rate: Rate, labels: Any, pos_label: Any, average: str | None, zero_division: Any
) -> Any:
    if average == "samples" and data.multilabel:
        by_row = rate.divide(*rate.fraction(data.counts_by_row(labels)), zero_division)
        return float(mean_of_defined(by_row, data.row_weights()))
    value = rates.average_rate(data.counts(), rate, labels, pos_label, average, zero_division)
    return value if average is None else float(value)


def _score(
    rate: Rate,
    y_true: Any,
    y_pred: Any,
    labels: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    zero_division: Any,
) -> Any:
    rates.check_averaging(average, pos_label, zero_division)
    data = Labelled(y_true, y_pred, sample_weight)
    return rate_value(data, rate, labels, pos_label, average, zero_division)


def _rate_metric(name: str, rate: Rate, description: str) -> Any:
    """The public function for `rate`. They all have the same parameters."""

    def metric(
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        pos_label: Any = 1,
        average: str | None = "binary",
        sample_weight: ArrayLike | None = None,
        zero_division: float | str = "warn",
    ) -> Any:
        return _score(
            rate, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division
        )

    metric.__name__ = metric.__qualname__ = name
    metric.__doc__ = description
    return documented()(metric)


precision_score = _rate_metric(
    "precision_score",
    rates.PRECISION,
    """The share of predicted positives that are right: TP / (TP + FP).

    From 0 to 1. Undefined for a class that is never predicted.

    Examples
    --------
    >>> precision_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.5
    """,
)

recall_score = _rate_metric(
    "recall_score",
    rates.RECALL,
    """The share of positives that are found: TP / (TP + FN).

    From 0 to 1. Undefined for a class that the truth lacks.

    Examples
    --------
    >>> recall_score(["ash", "oak", "oak"], ["ash", "oak", "ash"], average=None)
    array([1. , 0.5])
    """,
)

f1_score = _rate_metric(
    "f1_score",
    rates.F1,
    """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> f1_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.4
    """,
)

jaccard_score = _rate_metric(
    "jaccard_score",
    rates.JACCARD,
    """Intersection over union of true and predicted positives: TP / (TP + FP + FN).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> jaccard_score([1, 1, 1, 0], [1, 0, 0, 1])
    0.25
    """,
)

specificity_score = _rate_metric(
    "specificity_score",
    rates.SPECIFICITY,
    """The share of negatives that are rejected: TN / (TN + FP).

    From 0 to 1. Undefined for a class that fills the truth.

    Examples
    --------
    >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """,
)

false_positive_rate = _rate_metric(
    "false_positive_rate",
    rates.FALSE_POSITIVE_RATE,
    """The share of negatives that are predicted positive: FP / (TN + FP).

    From 0 to 1; lower is better. Undefined for a class that fills the truth.

    Examples
    --------
    >>> false_positive_rate([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """,
)

negative_predictive_value = _rate_metric(
    "negative_predictive_value",
    rates.NEGATIVE_PREDICTIVE_VALUE,
    """The share of predicted negatives that are right: TN / (TN + FN).

    From 0 to 1. Undefined for a class that fills the predictions.

    Examples
    --------
    >>> negative_predictive_value([0, 1, 1], [0, 0, 1])
    0.5
    """,
)


@documented()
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
) -> Any:
    """A weighted harmonic mean of precision and recall: (1 + β²) TP / ((1 + β²) TP + β² FN + FP).

    From 0 to 1. Undefined for a class in neither the truth nor the predictions.

    Examples
    --------
    >>> fbeta_score([1, 1, 1, 0], [1, 0, 0, 0], beta=0.5)
    0.7142857142857143
    """
    rate = rates.f_beta(beta)
    return _score(rate, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def support(data: Labelled, labels: Any) -> Array:
    counts, places = rates.with_classes(data.counts(), labels)
    sizes = rates.pick(counts.tp + counts.fn, places)
    return sizes.astype(np.int64) if data.weights is None else sizes


@documented(warn_for='Which of "precision", "recall" and "f-score" warn when undefined.')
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
    rates.check_averaging(average, pos_label, zero_division)
    if not isinstance(warn_for, (list, tuple, set)):
        refuse_option("warn_for", warn_for, "a list, tuple or set of names")
    data = Labelled(y_true, y_pred, sample_weight)
    named = {"precision": rates.PRECISION, "recall": rates.RECALL, "f-score": rates.f_beta(beta)}
    silent = 0.0 if zero_division == "warn" else zero_division
    precision, recall, f_score = (
        rate_value(
            data, rate, labels, pos_label, average, zero_division if name in warn_for else silent
        )
        for name, rate in named.items()
    )
    return precision, recall, f_score, support(data, labels) if average is None else None
