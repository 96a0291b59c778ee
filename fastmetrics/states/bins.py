"""Ranking in fixed memory: scores count only by their bin, and the error of that is bounded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.bins import in_three_orders, least_scores
from fastmetrics.engines.cpu.kernels.bins import BINS
from fastmetrics.inputs.batch import Batch
from fastmetrics.states.kept import Rows
from fastmetrics.states.rankings import KeptScores, Rankings
from fastmetrics.states.ranks import Curve, Folds, KeptRanks, Ranks
from fastmetrics.states.state import State


@dataclass(frozen=True)
class BinnedRanks(Ranks):
    """Keeps bins as `Ranks` keeps scores, with the rows of a bin merged into one for each class.

    Rows of one bin tie. Whatever their real order, a statistic that gains as positives move up lies
    between its values with all of each bin's positives last, and with all of them first.
    """

    copies = 2.0
    ranks_scores = False

    fill = State.fill

    def _keep(self, batch: Batch, rankings: Rankings) -> KeptScores:
        (scores, positive, sizes, _), weights = rankings, rankings.by_entry(batch.weights)
        if batch.groups is None and len(sizes) == 1 and len(scores) > BINS // 8:
            counted = batch.engine.count_bins(scores, positive, weights) or self._refuse(batch)
            return KeptScores((Rows._make((*counted, None)),), 1)
        if (bins := batch.engine.bin_scores(scores, positive, weights)) is None:
            self._refuse(batch)
        kept = KeptScores.of(rankings._replace(scores=bins), batch.weights, batch.groups)
        return kept if kept.engine is cpu else kept._replace(chunks=(kept.collapsed(),))

    def _with_thresholds(self, curve: Curve) -> Curve:
        """Each is the least score of its bin, so that the points lie on the exact curve."""
        curve.thresholds[1:] = least_scores(curve.thresholds[1:])
        return super()._with_thresholds(curve)

    def finish(self, part: KeptRanks) -> Folds:
        curves = super().finish(part).curves if self.curves else None
        if not self.statistics:
            return Folds(None, None, {}, part.form, curves)
        rows: Any = _in_order(part.scores)
        lowest = tuple(each._replace(term=each.lowest or each.term) for each in self.statistics)
        orders = zip(
            in_three_orders(rows, part.scores.lists),
            (self.statistics, lowest, self.statistics),
            strict=True,
        )
        tied, worst, best = (
            self._finished(order.fold(statistics), part.form, part.groups, curves)
            for order, statistics in orders
        )
        return tied._replace(classes=part.classes, bounds=(worst, best))


def _in_order(kept: KeptScores) -> Rows:
    """As `collapsed`, which a single count of bins only needs reversing for."""
    rows = kept.chunks[0]
    is_counted = len(kept.chunks) == 1 and rows.weights is not None and rows.codes is None
    if is_counted and (np.diff(2 * rows.first + rows.second) > 0).all() and rows.weights.all():  # type: ignore[union-attr]
        return rows.take(slice(None, None, -1))
    return kept.collapsed()
