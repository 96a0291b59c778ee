"""Lists of any length, given as one row an item. All their metrics share one sort."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu.kernels.ranks import VALUES
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.terms import Statistic
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import refuse_rewritten, require_finite
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.groups import shared_within
from fastmetrics.inputs.scores import orderable
from fastmetrics.states.kept import FromRows, KeptBatch, KeptRows, Rows, narrow_codes
from fastmetrics.states.state import Placing, Sample
from fastmetrics.states.sums import LOSS, Sums

_ROWS = FromRows()


def _retrieved(scores: Array, name: str) -> Array | None:
    """Marks of the scores above -inf, unless that is all."""
    if cpu.cut_scores(scores, None) is not None:
        return None
    retrieved = scores != -math.inf
    require_finite(**{name: scores[retrieved]})
    return retrieved


class RankedLists:
    """An item whose score is -inf is in its list, but has no place there."""

    def __init__(self, gains: Array, scores: Array, groups: Groups, name: str) -> None:
        require_finite(y_true=gains)
        self._gains, self._groups, self._marks = gains, groups, gains > 0
        carried = np.arange(1.0, len(gains) + 1)  # rows ride as weights, and 0 drops one
        if (retrieved := _retrieved(scores, name)) is not None:
            scores, carried = np.where(retrieved, scores, 0), carried * retrieved
        lists = cpu.sort_scores(orderable(scores)[0], self._marks, carried, groups)
        self._sorted: Any = lists or refuse_rewritten()
        self._unweighted = SortedLists(self._sorted.keys, None, self._sorted.as_pairs())

    @cached
    def relevant(self) -> Array:
        return cpu.sum_terms(self._marks, None, None, self._groups, terms.truth)[:, 0, LOSS]

    @cached
    def sizes(self) -> Array:
        return self._groups.sizes.astype(np.float64)

    @property
    def longest(self) -> int:
        return int(self._groups.sizes.max())

    def fold(self, statistic: Statistic) -> Array:
        return self._unweighted.fold((statistic,))[:, VALUES]

    def discounted(self, discounts: Array, share_ties: bool) -> Array:
        """Each list's sum of gain times the discount of its place."""
        return self._unweighted.discounted(self._gains, discounts, share_ties, self._sorted.weights)

    def ideal(self, discounts: Array) -> Array:
        """The same in the best order of all the items."""
        if self._gains.min() < 0:
            raise ValueError(
                "y_true has a negative gain, which NDCG can't scale. Use gains from 0."
            )
        rows = self._marks.nonzero()[0]
        if not len(rows):
            return np.zeros(self._groups.count)
        gains = self._gains[rows].astype(np.float64)
        groups = Groups(self._groups.count, self._groups.codes[rows])
        best = (
            cpu.sort_scores(gains, np.zeros(len(rows), bool), gains, groups) or refuse_rewritten()
        )
        return best.discounted(best.weights, discounts, False)


def rows_as_lists(batch: Batch) -> RankedLists:
    def rank() -> RankedLists:
        gains, scores = batch.lists(ordered=False)
        groups = Groups(len(gains), each=gains.shape[1])
        return RankedLists(gains.ravel(), scores.ravel(), groups, batch.names[1])

    return batch.once("rows as lists", rank)


def _items(batch: Batch) -> tuple[Array, Array, Groups] | None:
    """The gains, the scores and the lists, if each row is an item."""
    if batch.groups is None or batch.y_true.ndim != 1:
        return None
    gains, scores = batch.single_output()
    if batch.weights is not None and shared_within(batch.weights, batch.groups) is None:
        _retrieved(scores, batch.names[1])
        require_finite(sample_weight=batch.weights)
        raise ValueError(
            "sample_weight differs within a list, but a metric on lists weighs whole lists. Give "
            "the items of each one weight."
        )
    return gains, scores, batch.groups


@dataclass(frozen=True)
class OfLists(Sums):
    """Beside matrices, a sum over their rows. Beside vectors, each group is a list.

    It then fills as ``of_items[0](lists, *of_items[1:])``, and its parts are the rows.
    """

    of_items: tuple[Any, ...] = ()
    runs_on_devices = False

    def fill(self, batch: Batch) -> Any:
        if (items := _items(batch)) is None:
            return super().fill(batch)
        lists = batch.once("items as lists", lambda: RankedLists(*items, batch.names[1]))
        return self.of_items[0](lists, *self.of_items[1:])

    def collect(self, batch: Batch) -> Any:
        if (items := _items(batch)) is None:
            return super().collect(batch)
        gains, scores, groups = items
        require_finite(y_true=gains)
        _retrieved(scores, batch.names[1])
        rows = Rows(gains.copy(), scores.copy(), None, narrow_codes(groups.codes, groups.count))
        return KeptRows(rows, groups.count)

    def merge(self, parts: Sequence[Any], placing: Placing | None) -> Any:
        merge = _ROWS.merge if type(parts[0]) is KeptRows else super().merge
        return merge(parts, placing)

    def size(self, part: Any) -> int:
        return _ROWS.size(part) if type(part) is KeptRows else part.size

    def finish(self, part: Any) -> Any:
        return self.fill(KeptBatch(part)) if type(part) is KeptRows else super().finish(part)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        if _items(batch) is not None:
            raise InvalidArgumentError(
                "One list has no interval. Pass the lists' keys as per=, for the mean over them."
            )
        return super().resampler(batch, sample)
