"""Class labels beside scores or probabilities, reduced to per-row terms that can be summed."""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels import losses, matrices
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import undefined, warn
from fastmetrics.inputs.arrays import (
    count_rows,
    require_finite,
    require_same_shape,
    to_vector_or_matrix,
    to_weights,
)
from fastmetrics.inputs.classes import (
    Encoded,
    encode,
    holds_text,
    preview,
    to_label_list,
    to_labels,
)
from fastmetrics.inputs.options import check_integer
from fastmetrics.inputs.scores import epsilon, orderable, require_probabilities, rounding
from fastmetrics.inputs.targets import (
    align_with_columns,
    default_positive,
    read_target,
    require_binary,
    resolve_positive,
    to_indicator,
)
from fastmetrics.metrics.ranking import require_score_matrix, require_score_vector
from fastmetrics.states.matrices import row_terms
from fastmetrics.states.sums import Sums, Terms, sum_terms

_USE_MATRIX = "Give the predictions a column for each class."


def read_scores(
    y_true: Any, y_score: Any, sample_weight: Any, name: str, *, marks: bool = False
) -> tuple[Encoded, Array, Array | None]:
    """With `marks`, the truth may be a matrix of 0 and 1, which then stands in for the codes."""
    truth = (read_target if marks else to_labels)(y_true, "y_true")
    scores = to_vector_or_matrix(y_score, name)
    weights = to_weights(sample_weight, count_rows(range(truth.shape[0]), scores, name))
    if truth.ndim == 1:
        return encode(truth, "y_true"), scores, weights
    require_same_shape(truth, scores, name)
    return Encoded(np.arange(truth.shape[1]), to_indicator(truth, "y_true")), scores, weights


def sum_losses(terms: Terms, weights: Array | None, name: str, normalize: Any = True) -> Sums:
    for_mean = normalize is not False
    sums = sum_terms(terms.y, terms.p, weights, terms.loss, None, terms.parameter, 0.0, for_mean)
    if not sums.is_finite():
        require_finite(**{name: terms.p}, sample_weight=weights)
        if terms.p is not None and terms.loss is not losses.hinge:
            require_probabilities(terms.p, name)
    return sums


def probability_terms(term: matrices.RowTerm, codes: Array, probabilities: Array) -> Array:
    terms, outside, sum_error = row_terms(
        term, codes, probabilities, "y_proba", epsilon(probabilities)
    )
    if outside:
        require_probabilities(probabilities, "y_proba")
    if sum_error > math.sqrt(rounding(probabilities)) + 1e-8:
        warn(f"A row of y_proba sums to {sum_error:.3g} away from 1. It is used as it is.")
    return terms


def log_loss_terms(codes: Array, probabilities: Array) -> Terms:
    clip = epsilon(probabilities)
    if probabilities.ndim == 1:
        return Terms(codes.astype(bool, copy=False), probabilities, losses.surprise, clip)
    if codes.ndim == 2:
        return Terms(probability_terms(matrices.marked_surprise, codes, probabilities), None)
    of_truth = probability_terms(matrices.true_score, codes, probabilities)
    return Terms(np.ones(len(codes), bool), of_truth, losses.surprise, clip)


def outcome_codes(truth: Encoded, probabilities: Array, labels: Any, pos_label: Any) -> Array:
    """Column numbers, or for a vector of probabilities whether each row is positive."""
    if probabilities.ndim == 2:
        return align_with_columns(truth, labels, probabilities, "y_proba").codes
    require_binary(truth.classes, _USE_MATRIX)
    classes = truth.classes
    if pos_label is None and labels is not None and len(classes) == 1:
        # The only clue to which class is positive.
        ascending = np.unique(to_label_list(labels))
        classes = align_with_columns(truth, ascending, probabilities, "y_proba").classes
    if pos_label is None and default_positive(classes) is None and not holds_text(classes):
        pos_label = classes.tolist()[-1]
    return truth.rows_of(resolve_positive(classes, pos_label))


def brier_terms(codes: Array, probabilities: Array) -> Terms:
    """For a vector, the squared error of the positive column alone."""
    if probabilities.ndim == 1:
        return Terms(codes, probabilities, losses.squared_probability, 1.0)
    term = matrices.squared_distance if codes.ndim == 1 else matrices.marked_squared_distance
    return Terms(probability_terms(term, codes, probabilities), None)


def calibration_pairs(codes: Array, probabilities: Array) -> tuple[Array, Array]:
    """Whether an event happened, and the probability that it was given."""
    if probabilities.ndim == 1:
        return codes, probabilities
    best = probability_terms(matrices.best_column, codes, probabilities).astype(np.int32)
    if probabilities.shape[1] == 2:
        return codes.astype(bool, copy=False), probabilities[:, 1]
    return best == codes, row_terms(matrices.true_score, best, probabilities, "y_proba")[0]


def _second_class_rows(truth: Encoded, labels: Any, scores: Array, name: str) -> Array:
    if labels is None and len(truth.classes) == 1:
        if default_positive(truth.classes) is None:
            raise ValueError(
                f"y_true holds only {preview(truth.classes)}, which may be the positive class or "
                "the negative one. List both in labels."
            )
        return truth.rows_of(1)
    if labels is None and len(truth.classes) > 2:
        require_score_matrix(truth, scores, name)
    ascending = None if labels is None else np.unique(to_label_list(labels))
    return align_with_columns(truth, ascending, scores, name).codes.astype(bool, copy=False)


def hinge_terms(truth: Encoded, scores: Array, labels: Any) -> Terms:
    name = "pred_decision"
    if scores.ndim == 1:
        return Terms(_second_class_rows(truth, labels, scores, name), scores, losses.hinge)
    if scores.shape[1] == 2:
        require_score_vector(scores, name)
    codes = align_with_columns(truth, labels, scores, name).codes
    margins = row_terms(matrices.margin, codes, scores, name)[0]
    return Terms(np.ones(len(codes), bool), margins, losses.hinge)


def top_k_terms(truth: Encoded, scores: Array, labels: Any, k: int) -> Terms:
    k = check_integer("k", k, 1)
    if scores.ndim == 2 and scores.shape[1] == 2:
        require_score_vector(scores)
    if len(truth.classes) > 2:
        require_score_matrix(truth, scores)
    if labels is not None and scores.ndim == 1:  # the rule on order is that for a matrix
        align_with_columns(truth, labels, np.empty((0, 2)), "y_score")
    classes, codes = align_with_columns(truth, labels, scores, "y_score")
    if k >= len(classes):
        undefined(1.0, f"k is {k} and there are {len(classes)} classes, so every row is a hit.")
    if scores.ndim == 2:
        limit = float(min(k, len(classes)))
        return Terms(
            row_terms(matrices.within_top, codes, orderable(scores)[0], "y_score", limit)[0], None
        )
    low, high = float(scores.min()), float(scores.max())
    if not math.isfinite(high - low):
        require_finite(y_score=scores)
    threshold = 0.5 if low >= 0 and high <= 1 else 0
    return Terms((scores > threshold) == codes if k == 1 else np.ones(len(codes), bool), None)
