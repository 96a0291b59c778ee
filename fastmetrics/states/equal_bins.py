"""The state of gains and of calibration by quantile: bins of equal weight, by descending score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.ranks import count_above
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.terms import PROBABILITY
from fastmetrics.inputs.arrays import (
    refuse_rewritten,
    require_finite,
    require_summable,
    require_unsigned_weights,
)
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.reading import Settings
from fastmetrics.inputs.scores import require_within
from fastmetrics.states.calibration import BinnedGaps
from fastmetrics.states.forecasts import marks_and_scores
from fastmetrics.states.rankings import KeptScores, Rankings
from fastmetrics.states.ranks import BINARY, KeptRanks, Ranks
from fastmetrics.states.state import Sample, State

WEIGHT, POSITIVES, SCORES, LOWEST = range(4)


def gaps(bins: Array) -> Array:
    """As `BinnedGaps` fills."""
    return np.stack((bins[..., POSITIVES] - bins[..., SCORES], bins[..., WEIGHT]), axis=-1)


@dataclass(frozen=True)
class EqualBins(Ranks):
    """Fills as (bins, fields): the weight, the positives', the summed scores and the lowest one.

    Rows tied at an edge are shared in proportion. With `of_forecasts`, it bins the probabilities
    that calibration judges.
    """

    bins: int = 10
    of_forecasts: bool = False
    scans = BinnedGaps.scans  # type: ignore[assignment]
    ranks_scores = runs_on_devices = False

    joined = State.joined

    def under(self, settings: Settings) -> State:
        return self

    def _rows(self, batch: Batch) -> tuple[Array, Array]:
        if self.of_forecasts:
            marks, scores = BinnedGaps(self.rule, self.bins).forecasts(batch)
        else:
            marks, scores = marks_and_scores(batch, self.rule)
        if (found := cpu.cut_scores(scores, None)) is None:
            batch.refuse_scores(scores)
        if self.of_forecasts and (found[1] < 0 or found[2] > 1):
            require_within(scores, PROBABILITY, batch.names[1])
        if batch.weights is not None:
            require_finite(sample_weight=batch.weights)
            require_unsigned_weights(batch.weights)
            batch.require_weight()
        return marks, scores

    def _binned(self, lists: SortedLists, groups: int | None) -> Array:
        bins = lists.equal_bins(self.bins)
        require_summable(bins[..., WEIGHT].max(), lists.weights)
        return bins[0] if groups is None else bins

    def fill(self, batch: Batch) -> Any:
        marks, scores = self._rows(batch)
        lists = self._sort(batch, scores, marks, batch.weights, batch.groups)
        return self._binned(lists, batch.group_count)

    def collect(self, batch: Batch) -> KeptRanks:
        marks, scores = self._rows(batch)
        kept = KeptScores.of(
            Rankings(scores, marks, [len(scores)], None), batch.weights, batch.groups
        )
        return KeptRanks(kept.compacted(self.copies), BINARY, batch.group_count)

    def finish(self, part: KeptRanks) -> Any:
        return self._binned(part.scores.sorted(), part.groups)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        """Resamples keep the bins' edges, which to first order changes no calibration error."""
        (marks, scores), weights = map(sample.take, self._rows(batch)), sample.weights
        lists = cpu.sort_scores(scores, marks, weights) or refuse_rewritten()
        lowest = np.nextafter(lists.equal_bins(self.bins)[0, :-1, LOWEST], -np.inf)
        cells = count_above(scores.astype(np.float64), lowest)
        weights = np.ones(len(scores)) if weights is None else weights
        columns, units = (weights, weights * marks, weights * scores), sample.units
        if not sample.shrinks_to(self.bins):
            return lanes.sums(np.column_stack(columns), units.codes, cells, self.bins)
        places = units.codes.astype(np.int64) * self.bins + cells
        by_unit = [np.bincount(places, each, units.count * self.bins) for each in columns]
        return lanes.cell_sums(np.column_stack(by_unit).reshape(units.count, self.bins, -1))
