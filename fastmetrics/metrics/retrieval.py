"""Metrics on lists of items, in which any gain above 0 is relevant."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.engines.terms import Statistic, select, term
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.options import check_integer, is_number, refuse_option
from fastmetrics.metrics.arithmetic import divide, mean_of_rows, row_values
from fastmetrics.metrics.definition import HIGHER, LISTS, UNIT, Plan, cached_plan, metric
from fastmetrics.metrics.ranking import SCORE_NAMES
from fastmetrics.policy import TablePolicy, in_table
from fastmetrics.states.items import OfLists, RankedLists, rows_as_lists
from fastmetrics.states.sums import Summands, Totals

_PARAMETERS: dict[str, Any] = {
    "y_true": "A matrix of each item's gain, with a row for each list.",
    "y_score": "A score for each entry of the truth; -inf for an item that was not retrieved.",
    "k": "Count only the best `k` places.",
}


@term
def _found_in(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, taken: float
) -> float:
    """The positives among the first `taken` rows, if those reach this run."""
    left, size = taken - (tp0 + fp0), (tp1 - tp0) + (fp1 - fp0)
    return select(left > 0.0, select(left < size, tp0 + (tp1 - tp0) * (left / size), tp1), 0.0)


@term
def _found_in_share(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, share: float
) -> float:
    return _found_in(tp0, fp0, tp1, fp1, ones, zeros, share * (ones + zeros))


class Top(NamedTuple):
    """The highest rows: so many, or that share."""

    size: float
    is_share: bool

    @classmethod
    def of(cls, top: Any) -> "Top":
        is_share = not isinstance(top, numbers.Integral)
        if isinstance(top, bool) or not is_number(top) or not 0 < top <= (1 if is_share else 2**53):
            refuse_option("top", top, "an integer count from 1, or a float share up to 1")
        return cls(float(top), is_share)

    @property
    def found(self) -> Statistic:
        own = _found_in_share if self.is_share else _found_in
        return Statistic(own, self.size, largest=True, uses_totals=self.is_share)

    def taken(self, whole: Values) -> Values:
        return self.size * (whole if self.is_share else 1.0 * (whole != 0))


def _by_row(batch: Batch, call: tuple[Any, ...]) -> Summands:
    return row_values(call[0](rows_as_lists(batch), *call[1:]), batch.weights)


def _mean(filled: Any) -> Values:
    if not isinstance(filled, Totals):
        return filled
    return mean_of_rows(filled, lambda: None if in_table() else 0.0)


def _plan(of_lists: Callable[..., Array], *options: Any) -> Plan:
    """``of_lists(lists, *options)`` gives each list's value, or NaN if nothing is relevant."""
    state = OfLists((of_lists, *options), _by_row, of_items=(of_lists, *options))
    return Plan(_mean, state, names=SCORE_NAMES, takes=LISTS)


def _at_top(lists: RankedLists, ratio: Callable[..., Values], cut: Top) -> Array:
    with TablePolicy():
        found = lists.fold(cut.found)
        return ratio(found, cut.taken(lists.sizes), lists.relevant, lists.sizes)


def at_top(ratio: Callable[..., Values], cut: Top) -> Plan:
    """`ratio` takes the relevant items found, the items taken, and all of each."""
    return _plan(_at_top, ratio, cut)


@term
def _first_found(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, k: float
) -> float:
    """One over the place of the first relevant item, on average over the orders of its run."""
    hits, size, none_yet, mean = tp1 - tp0, (tp1 - tp0) + (fp1 - fp0), 1.0, 0.0
    for before in range(int(min(fp1 - fp0 + 1.0, k - fp0)) if tp0 == 0.0 < hits else 0):
        chance = hits / (size - before)
        mean, none_yet = mean + none_yet * chance / (fp0 + before + 1.0), none_yet * (1.0 - chance)
    return mean


@term
def _precisions(
    tp0: float, fp0: float, tp1: float, fp1: float, ones: float, zeros: float, k: float
) -> float:
    """As in average precision, down to place `k`."""
    found = _found_in(tp0, fp0, tp1, fp1, ones, zeros, k)
    return select(found > tp0, (found - tp0) * found / select(tp1 + fp1 < k, tp1 + fp1, k), 0.0)


def _reciprocal_ranks(lists: RankedLists, k: float) -> Array:
    found = lists.fold(Statistic(_first_found, k))
    return divide(found, 1.0 * (lists.relevant != 0), math.nan, chosen=True)


def _average_precisions(lists: RankedLists, k: float) -> Array:
    return divide(lists.fold(Statistic(_precisions, k)), lists.relevant, math.nan, chosen=True)


@cached_plan
def _down_to(name: str, k: int | None) -> Plan:
    places = 2.0**53 if k is None else float(check_integer("k", k, 1, 2**53))
    return _plan({"mrr": _reciprocal_ranks, "map": _average_precisions}[name], places)


@metric(LISTS, HIGHER, UNIT, cut="k", short={"mrr": {}}, **_PARAMETERS)
def reciprocal_rank(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean over rows of one over the place of the first relevant item.

    From 0 to 1. Tied items count by the mean over their orders, and a row with none as 0.

    Examples
    --------
    >>> reciprocal_rank([[0, 2, 1], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.7, 0.2, 0.1]])
    0.75
    """
    return _down_to("mrr", k).run(y_true, y_score, sample_weight)


@metric(LISTS, HIGHER, UNIT, cut="k", short={"map": {}}, **_PARAMETERS)
def mean_average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean over rows of the precisions at their relevant items, over the number of those.

    From 0 to 1. An item past place `k` adds nothing, but is still counted, as in trec_eval. Tied
    items share the precision after them, and a row with nothing relevant counts as 0.

    Examples
    --------
    >>> mean_average_precision([[1, 0, 0, 3]], [[0.9, 0.5, 0.4, 0.1]])
    0.75
    """
    return _down_to("map", k).run(y_true, y_score, sample_weight)
