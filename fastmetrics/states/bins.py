"""Ranking in fixed memory: scores count only by their bin, and the error of that is bounded."""

from dataclasses import dataclass, replace

import numpy as np

from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.bins import least_scores
from fastmetrics.engines.cpu.kernels.bins import BINS, ONE_BIN, ZERO_BIN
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
            return KeptScores((Rows(*counted, None),), 1)
        if (bins := batch.engine.bin_scores(scores, positive, weights)) is None:
            self._refuse(batch)
        kept = KeptScores.of(rankings._replace(scores=bins), batch.weights, batch.groups)
        return kept if kept.engine is cpu else kept._replace(chunks=(kept.collapsed(),))

    def _with_thresholds(self, curve: Curve) -> Curve:
        """Each is the least score of its bin, so that the points lie on the exact curve."""
        curve.thresholds[1:] = least_scores(curve.thresholds[1:])
        return super()._with_thresholds(curve)

    def _reordered(self, part: KeptRanks, step: float) -> Folds:
        """With the positives of each bin moved by `step`, unless it holds just one score."""
        chunks = []
        for rows in part.scores.chunks:
            moves = rows.second & (rows.first != ZERO_BIN) & (rows.first != ONE_BIN)
            chunks.append(rows._replace(first=rows.first + np.float32(step) * moves))
        statistics = tuple(
            each._replace(term=each.lowest) if step < 0 and each.lowest else each
            for each in self.statistics
        )
        moved = part._replace(scores=part.scores._replace(chunks=tuple(chunks)))
        folds = Ranks.finish(replace(self, statistics=statistics, curves=False), moved)
        values = {
            own: folds.values[each] for own, each in zip(self.statistics, statistics, strict=True)
        }
        return folds._replace(values=values)

    def finish(self, part: KeptRanks) -> Folds:
        if not self.statistics:
            return super().finish(part)
        if part.scores.rows > BINS // 2:
            part = part._replace(scores=KeptScores((part.scores.collapsed(),), part.scores.lists))
        bounds = self._reordered(part, -0.25), self._reordered(part, 0.25)
        return super().finish(part)._replace(bounds=bounds)
