"""Metrics that rank the labels or items within each row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.engines.terms import Statistic, term
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.options import check_flag, check_integer, check_number, refuse_option
from fastmetrics.inputs.targets import to_indicator
from fastmetrics.metrics.arithmetic import divide
from fastmetrics.metrics.definition import (
    FROM_ZERO,
    HIGHER,
    LISTS,
    LOWER,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.outputs import mean_loss
from fastmetrics.metrics.ranking import PRECISIONS, SCORE_NAMES
from fastmetrics.states.items import OfLists, RankedLists
from fastmetrics.states.lists import coverage_by_row, folds_by_row, gains_by_row
from fastmetrics.states.sums import AS_GIVEN, Summands, Sums, Totals

_RELEVANT: dict[str, Any] = {"y_true": "A matrix of 0 and 1 that marks each row's relevant labels."}
_GAINS: dict[str, Any] = {
    "y_true": "A matrix of each item's gain.",
    "k": "Count only the best `k` places.",
}
_SCORES: dict[str, Any] = {"y_score": "A score for each entry of the truth."}


def _read(batch: Batch, least: int = 2) -> tuple[Array, Array]:
    truth, scores = batch.lists()
    if truth.shape[1] < least:
        raise ValueError(
            f"y_true has shape {truth.shape}, but a ranking needs two columns or more."
        )
    return truth, scores


def _mean(by_row: Callable[..., Array], *options: Any) -> Plan:
    """The mean of ``by_row(batch, *options)``."""
    return Plan(
        mean_loss, Sums((by_row, *options), _rows, runs_on_devices=False), names=SCORE_NAMES
    )


def _rows(batch: Batch, call: tuple[Any, ...]) -> Summands:
    return call[0](batch, *call[1:]), None, AS_GIVEN


def _coverage(batch: Batch) -> Array:
    truth, scores = _read(batch)
    return coverage_by_row(batch, to_indicator(truth, "y_true"), scores)


def _precision(batch: Batch) -> Array:
    truth, scores = _read(batch, 1)
    folds = folds_by_row(batch, to_indicator(truth, "y_true"), scores, PRECISIONS)
    return divide(folds.values[PRECISIONS], folds.positive, 1.0, chosen=True)


@term
def _not_won(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, _: float
) -> float:
    return (tp1 - tp0) * fp1


def _misordered(batch: Batch) -> Array:
    (truth, scores), lost = _read(batch), Statistic(_not_won)
    folds = folds_by_row(batch, to_indicator(truth, "y_true"), scores, lost)
    return divide(folds.values[lost], folds.positive * folds.negative, 0.0, chosen=True)


def _discounts(places: int, k: int | None, log_base: float) -> Array:
    discounts = math.log(log_base) / np.log(np.arange(2.0, places + 2))
    discounts[k or places :] = 0.0
    return discounts


def _gain_of_items(
    lists: RankedLists, k: int | None, log_base: float, share_ties: bool, normalise: bool
) -> Array:
    discounts = _discounts(lists.longest, k, log_base)
    achieved = lists.discounted(discounts, share_ties)
    return (
        divide(achieved, lists.ideal(discounts), math.nan, chosen=True) if normalise else achieved
    )


def _gain(batch: Batch, k: int | None, log_base: float, share_ties: bool, normalise: bool) -> Array:
    gains, scores = _read(batch)
    discounts = _discounts(gains.shape[1], k, log_base)
    achieved = gains_by_row(batch, gains, scores, discounts, share_ties)
    if not normalise:
        return achieved
    if gains.min() < 0:
        raise ValueError("y_true has a negative gain, which NDCG can't scale. Use gains from 0.")
    return divide(achieved, gains_by_row(batch, gains, gains, discounts, False), 0.0, chosen=True)


def _of_rows_or_lists(filled: Any) -> Values:
    return mean_loss(filled) if isinstance(filled, Totals) else filled


@cached_plan
def _dcg(k: int | None, log_base: float, ignore_ties: bool, normalise: bool) -> Plan:
    check_flag("ignore_ties", ignore_ties)
    if check_number("log_base", log_base, 0, exclusive=True) == 1:
        refuse_option("log_base", log_base, "other than 1")
    places = None if k is None else check_integer("k", k, 1)
    options = places, log_base, not ignore_ties, normalise
    state = OfLists((_gain, *options), _rows, of_items=(_gain_of_items, *options))
    return Plan(_of_rows_or_lists, state, names=SCORE_NAMES)


_COVERAGE, _PRECISION, _MISORDERED = _mean(_coverage), _mean(_precision), _mean(_misordered)


@metric(LISTS, LOWER, FROM_ZERO, **_RELEVANT, **_SCORES)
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
    return _COVERAGE.run(y_true, y_score, sample_weight)


@metric(LISTS, HIGHER, UNIT, **_RELEVANT, **_SCORES)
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
    return _PRECISION.run(y_true, y_score, sample_weight)


@metric(LISTS, LOWER, UNIT, **_RELEVANT, **_SCORES)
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
    return _MISORDERED.run(y_true, y_score, sample_weight)


@metric(
    LISTS, HIGHER, cut="k", **_GAINS, **_SCORES, log_base="The base of the discount's logarithm."
)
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
    return _dcg(k, log_base, ignore_ties, False).run(y_true, y_score, sample_weight)


@metric(LISTS, HIGHER, UNIT, cut="k", **_GAINS, **_SCORES)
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
    return _dcg(k, 2, ignore_ties, True).run(y_true, y_score, sample_weight)
