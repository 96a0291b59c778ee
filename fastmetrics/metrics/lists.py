"""Metrics that rank the labels or items within each row."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels import matrices
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.formulas import areas
from fastmetrics.formulas.arithmetic import divide
from fastmetrics.inputs.arrays import count_rows, require_same_shape, to_numbers, to_weights
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.inputs.options import check_flag, check_integer, check_number, refuse_option
from fastmetrics.inputs.scores import orderable
from fastmetrics.inputs.targets import to_indicator
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.matrices import areas_by_row, discounted_gains, row_terms
from fastmetrics.states.sums import sum_rows

_RELEVANT = {"y_true": "A matrix of 0 and 1 that marks each row's relevant labels."}
_GAINS = {"y_true": "A matrix of each item's gain.", "k": "Count only the best `k` places."}
_SCORES = {"y_score": "A score for each entry of the truth."}


def _read(y_true: Any, y_score: Any, columns: int = 2) -> tuple[Any, Array]:
    truth: Any = y_true if is_sparse(y_true) else to_numbers(y_true, "y_true")
    scores = to_numbers(y_score, "y_score")
    if truth.ndim != 2 or truth.shape[1] < columns:
        raise ValueError(
            f"y_true has shape {truth.shape}, but this metric ranks within rows. Pass a matrix "
            "with a column for each label or item; a single list is one row."
        )
    require_same_shape(truth, scores, "y_score")
    count_rows(scores, scores, "y_score")
    return truth.toarray() if is_sparse(truth) else truth, orderable(scores)[0]


def _mean(terms: Array, sample_weight: Any) -> float:
    sums = sum_rows(terms, to_weights(sample_weight, len(terms)))
    return sums.loss / sums.weight


def coverage_by_row(y_true: Any, y_score: Any) -> Array:
    truth, scores = _read(y_true, y_score)
    return row_terms(matrices.coverage, to_indicator(truth, "y_true"), scores, "y_score")[0]


def precision_by_row(y_true: Any, y_score: Any) -> Array:
    truth, scores = _read(y_true, y_score, columns=1)
    return areas.label_ranking_precision(areas_by_row(to_indicator(truth, "y_true"), scores))


def ranking_errors_by_row(y_true: Any, y_score: Any) -> Array:
    truth, scores = _read(y_true, y_score)
    return areas.label_ranking_errors(areas_by_row(to_indicator(truth, "y_true"), scores))


def _discounts(places: int, k: int | None, log_base: float) -> Array:
    discounts = math.log(log_base) / np.log(np.arange(2.0, places + 2))
    if k is not None:
        discounts[check_integer("k", k, 1) :] = 0.0
    return discounts


def dcg_by_row(
    y_true: Any, y_score: Any, k: int | None = None, log_base: float = 2, ignore_ties: bool = False
) -> Array:
    check_flag("ignore_ties", ignore_ties)
    if check_number("log_base", log_base, 0, exclusive=True) == 1:
        refuse_option("log_base", log_base, "other than 1")
    gains, scores = _read(y_true, y_score)
    return discounted_gains(gains, scores, _discounts(gains.shape[1], k, log_base), not ignore_ties)


def ndcg_by_row(
    y_true: Any, y_score: Any, k: int | None = None, ignore_ties: bool = False
) -> Array:
    gains, scores = _read(y_true, y_score)
    achieved = dcg_by_row(gains, scores, k, 2, ignore_ties)
    if gains.min() < 0:
        raise ValueError("y_true has a negative gain, which NDCG can't scale. Use gains from 0.")
    ideal = discounted_gains(gains, gains, _discounts(gains.shape[1], k, 2), False)
    return divide(achieved, ideal, 0.0, chosen=True)


@documented(**_RELEVANT, **_SCORES)
def coverage_error(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """How far down a row's ranking one must go, on average, to cover its relevant labels.

    From 0 to the number of labels; lower is better. Ties count against it.

    Examples
    --------
    >>> coverage_error([[1, 0, 1], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.2, 0.7, 0.1]])
    2.0
    """
    return _mean(coverage_by_row(y_true, y_score), sample_weight)


@documented(**_RELEVANT, **_SCORES)
def label_ranking_average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean over rows of the average precision of their labels' ranking.

    From 0 to 1. A row with no relevant label counts as 1.

    Examples
    --------
    >>> label_ranking_average_precision_score([[1, 0], [1, 0]], [[0.9, 0.5], [0.2, 0.7]])
    0.75
    """
    return _mean(precision_by_row(y_true, y_score), sample_weight)


@documented(**_RELEVANT, **_SCORES)
def label_ranking_loss(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean over rows of the share of (relevant, irrelevant) pairs that are misordered or tied.

    From 0 to 1; lower is better. A row without such pairs counts as 0.

    Examples
    --------
    >>> label_ranking_loss([[1, 0], [1, 0]], [[0.9, 0.5], [0.2, 0.7]])
    0.5
    """
    return _mean(ranking_errors_by_row(y_true, y_score), sample_weight)


@documented(**_GAINS, **_SCORES, log_base="The base of the discount's logarithm.")
def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """Discounted cumulative gain: the mean over rows of Σ gain / log(1 + place).

    Examples
    --------
    >>> dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.1]])
    4.0
    """
    return _mean(dcg_by_row(y_true, y_score, k, log_base, ignore_ties), sample_weight)


@documented(**_GAINS, **_SCORES)
def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """The mean over rows of their DCG divided by that of the best order.

    From 0 to 1. Gains can't be negative, and a row with none counts as 0.

    Examples
    --------
    >>> ndcg_score([[0, 0, 2]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return _mean(ndcg_by_row(y_true, y_score, k, ignore_ties), sample_weight)
