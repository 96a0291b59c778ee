"""Areas under the ROC and precision-recall curves, for every kind of target."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels import matrices
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.formulas import areas as formulas
from fastmetrics.formulas.arithmetic import weighted_mean
from fastmetrics.inputs.arrays import (
    count_rows,
    require_finite,
    require_same_shape,
    require_some_weight,
    require_unsigned_weights,
    to_vector_or_matrix,
    to_weights,
)
from fastmetrics.inputs.classes import Encoded, encode
from fastmetrics.inputs.options import check_choice, check_number, check_pos_label, refuse_option
from fastmetrics.inputs.scores import orderable, rounding
from fastmetrics.inputs.targets import (
    align_with_columns,
    read_target,
    resolve_positive,
    to_indicator,
)
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.matrices import areas_by_row, row_terms
from fastmetrics.states.ranks import Areas, rank

AVERAGES = ("macro", "weighted", "micro", "samples", None)
_Formula = Callable[[Areas], Any]


def _moderate(sample_weight: Any, rows: int) -> Array | None:
    """The weights, rescaled if their products would leave float64. Areas don't depend on scale."""
    weights = to_weights(sample_weight, rows)
    if weights is None or abs(exponent := math.frexp(weights.max())[1]) < 200:
        return weights
    return np.ldexp(weights, -exponent)


def _read(y_true: Any, y_score: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
    """The truth, encoded or as a boolean matrix; the scores; and the weights."""
    truth, scores = read_target(y_true, "y_true"), to_vector_or_matrix(y_score, "y_score")
    if truth.ndim == 1:
        weights = _moderate(sample_weight, count_rows(truth, scores, "y_score"))
        return encode(truth, "y_true"), scores, weights
    require_same_shape(truth, scores, "y_score")
    truth = to_indicator(truth, "y_true")
    return truth, scores, _moderate(sample_weight, count_rows(truth, scores, "y_score"))


def _areas(positive: Array, scores: Array, weights: Array | None, max_fpr: float = 1.0) -> Areas:
    ranks = rank(orderable(scores)[0], positive, weights)
    areas = ranks.areas()
    return areas if max_fpr == 1 else ranks.areas(max_fpr * areas.negative)


def _stacked(areas: Iterable[Areas]) -> Areas:
    return Areas(*np.array(list(areas)).T)


def _averaged(
    formula: _Formula,
    truth: Any,
    scores: Array,
    weights: Array | None,
    average: str | None,
    max_fpr: float = 1.0,
) -> Any:
    """Score each column of `scores` against its class or label, and average."""
    columns = scores.shape[1]
    encoded = isinstance(truth, Encoded)
    if average in ("micro", "samples") and encoded:
        truth = truth.codes[:, None] == np.arange(columns, dtype=np.int32)
    if average == "micro":
        require_finite(y_score=scores, sample_weight=weights)  # while rows still have their numbers
        repeated = None if weights is None else np.repeat(weights, columns)
        return float(formula(_areas(truth.ravel(), scores.ravel(), repeated, max_fpr)))
    if average == "samples":
        require_finite(sample_weight=weights)
        require_unsigned_weights(weights)
        require_some_weight(weights)
        values = formula(areas_by_row(truth, orderable(scores)[0], max_fpr))
        return float(values.mean() if weights is None else weighted_mean(values, weights * 1.0))
    by_class = _stacked(
        _areas(truth.codes == c if encoded else truth[:, c], scores[:, c], weights, max_fpr)
        for c in range(columns)
    )
    value = formulas.average_over_classes(formula(by_class), by_class, average)
    return value if average is None else float(value)


def require_score_vector(scores: Array, name: str = "y_score") -> None:
    if scores.ndim == 2:
        raise ValueError(
            f"y_true is binary, but {name} has {scores.shape[1]} columns. Pass the positive "
            f"class's column alone, such as {name}[:, 1]."
        )


def require_score_matrix(truth: Encoded, scores: Array, name: str = "y_score") -> None:
    if scores.ndim == 1:
        raise ValueError(
            f"y_true has {len(truth.classes)} classes, but {name} has one value a row. "
            "Give it a column for each class."
        )


def check_multiclass_auc(
    multi_class: str, average: str | None, max_fpr: float, weighted: bool
) -> None:
    if max_fpr != 1:
        raise ValueError("max_fpr applies to two classes only. Leave it as None for more.")
    if multi_class == "raise":
        raise ValueError('With more than two classes, set multi_class to "ovr" or "ovo".')
    if average == "samples" or (average, multi_class) == ("micro", "ovo"):
        refuse_option("average", average, f'"macro" or "weighted" with multi_class={multi_class!r}')
    if multi_class == "ovo" and average is None:
        raise NotImplementedError('multi_class="ovo" has no value by class: set average="macro".')
    if multi_class == "ovo" and weighted:
        raise ValueError('multi_class="ovo" takes no sample_weight. Use "ovr" with weights.')


def require_rows_sum_to_one(codes: Array, scores: Array) -> None:
    sum_error = row_terms(matrices.true_score, codes, scores, "y_score")[2]
    if sum_error > max(1.001e-5, 2 * rounding(scores)):
        raise ValueError(
            f"A row of y_score sums to {sum_error:.3g} away from 1, but multiclass ROC AUC needs "
            "probabilities. Apply a softmax, or use predict_proba."
        )


def _pairwise_areas(codes: Array, scores: Array) -> Areas:
    """Each class against each other by its own scores, with one sort a class."""
    classes, carried = scores.shape[1], codes + 1.0
    wins = [rank(scores[:, c], codes == c, carried).wins_by_class(classes) for c in range(classes)]
    sizes = np.bincount(codes, minlength=classes).astype(np.float64)
    own, other = np.nonzero(~np.eye(classes, dtype=bool))
    return Areas(sizes[own], sizes[other], np.array(wins)[own, other], None, None)


@documented(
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
) -> Any:
    """The chance that a positive outscores a negative, a tie counting half.

    From 0 to 1. Of two classes the greater is positive. NaN when one is absent.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.875
    """
    check_choice("average", average, AVERAGES)
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    limit = 1.0 if max_fpr is None else check_number("max_fpr", max_fpr, 0, 1, exclusive=True)
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    if isinstance(truth, Encoded):
        if len(truth.classes) <= 2 and (scores.ndim == 1 or scores.shape[1] == 2):
            require_score_vector(scores)
            positive = truth.codes.astype(bool, copy=False)
            return formulas.roc_area(_areas(positive, scores, weights, limit), limit)
        check_multiclass_auc(multi_class, average, limit, weights is not None)
        require_score_matrix(truth, scores)
        truth = align_with_columns(truth, labels, scores, "y_score")
        require_rows_sum_to_one(truth.codes, scores)
        if multi_class == "ovo":
            return float(formulas.one_versus_one(_pairwise_areas(truth.codes, scores), average))
    return _averaged(
        lambda areas: formulas.roc_area(areas, limit), truth, scores, weights, average, limit
    )


@documented()
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The mean, over the positives, of the precision at each one's score.

    From 0 to 1, with no interpolation. It counts as 0 without positives.

    Examples
    --------
    >>> average_precision_score([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9])
    0.8333333333333333
    """
    check_choice("average", average, AVERAGES)
    truth, scores, weights = _read(y_true, y_score, sample_weight)
    if isinstance(truth, Encoded) and len(truth.classes) <= 2:
        require_score_vector(scores)
        positive = truth.rows_of(resolve_positive(truth.classes, pos_label))
        return formulas.average_precision(_areas(positive, scores, weights))
    check_pos_label(pos_label)
    if pos_label != 1:
        refuse_option("pos_label", pos_label, "left at 1 for multiclass and multilabel data")
    if isinstance(truth, Encoded):
        require_score_matrix(truth, scores)
        truth = align_with_columns(truth, None, scores, "y_score")
    return _averaged(formulas.average_precision, truth, scores, weights, average)
