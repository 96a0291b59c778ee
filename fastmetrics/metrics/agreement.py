"""Accuracy and the other metrics that judge all classes together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.formulas import agreement
from fastmetrics.formulas.rates import binary_cells
from fastmetrics.inputs.classes import to_label_list
from fastmetrics.inputs.targets import read_single_labels, require_binary
from fastmetrics.metrics.confusion import warn_of_single_class
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.labelled import Labelled
from fastmetrics.states.counts import count_classes, count_table


@documented()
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
    return float(
        agreement.accuracy(Labelled(y_true, y_pred, sample_weight).exact_matches(), normalize)
    )


@documented()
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
    counts = Labelled(y_true, y_pred, sample_weight).exact_matches()
    return float(agreement.error_rate(counts, normalize))


@documented()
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
    data = Labelled(y_true, y_pred, sample_weight)
    return float(agreement.hamming(data.counts() if data.multilabel else data.exact_matches()))


@documented(adjusted="Whether to rescale so that chance scores 0.")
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
    counts = count_classes(*read_single_labels(y_true, y_pred, sample_weight))
    if len(counts.classes) == 1:
        warn_of_single_class()
    return float(agreement.balanced_accuracy(counts, adjusted))


@documented()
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
    return float(
        agreement.matthews(count_classes(*read_single_labels(y_true, y_pred, sample_weight)))
    )


@documented(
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
    names = ("y1", "y2")
    columns = read_single_labels(y1, y2, sample_weight, names)
    if labels is None and weights is None:
        return float(agreement.kappa(count_classes(*columns, names), replace_undefined_by))
    table = count_table(*columns, None if labels is None else to_label_list(labels), names)
    return float(agreement.table_kappa(table, weights, replace_undefined_by))


@documented(
    labels="The negative class, then the positive. By default the greater is positive.",
    replace_undefined_by='The result of an undefined ratio: nan, 1, or {"LR+": a, "LR-": b}.',
)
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
    columns = read_single_labels(y_true, y_pred, sample_weight)
    require_binary(count_classes(*columns).classes, "Likelihood ratios need two.", "The data")
    table = count_table(*columns, None if labels is None else to_label_list(labels))
    if len(table.classes) != 2:
        raise ValueError("Likelihood ratios need two classes: pass labels=[negative, positive].")
    tn, fp, fn, tp = table.cells.ravel().tolist()
    ratios = (
        agreement.likelihood_ratio(side, tp, fp, fn, tn, replace_undefined_by) for side in (0, 1)
    )
    return float(next(ratios)), float(next(ratios))


def _likelihood_ratio(
    side: int, y_true: Any, y_pred: Any, pos_label: Any, sample_weight: Any, fallback: float
) -> float:
    counts = count_classes(*read_single_labels(y_true, y_pred, sample_weight))
    positive = counts.classes.tolist()[-1] if pos_label is None else pos_label
    return float(agreement.likelihood_ratio(side, *binary_cells(counts, positive), fallback))


def positive_likelihood_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """The first of `class_likelihood_ratios`, for tables and scorers."""
    return _likelihood_ratio(0, y_true, y_pred, pos_label, sample_weight, replace_undefined_by)


def negative_likelihood_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """The second of `class_likelihood_ratios`, for tables and scorers."""
    return _likelihood_ratio(1, y_true, y_pred, pos_label, sample_weight, replace_undefined_by)
