"""The state of calibration: outcome minus probability, summed by bin of probability."""

import math
from dataclasses import dataclass

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.cpu.sums import bins_of
from fastmetrics.engines.terms import PROBABILITY, sigmoid
from fastmetrics.errors import warn
from fastmetrics.inputs.arrays import refuse_rewritten, require_summable
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.matrices import built
from fastmetrics.inputs.scores import epsilon, require_within, sums_to_one
from fastmetrics.states.state import Sample, State

MAX_BINS = 1_000_000


def scan_probabilities(batch: Batch, rule: Scoring) -> Scan:
    """`Batch.scan`, for a matrix that must hold probabilities."""
    scan, scores, name = batch.scan(rule), batch.scored(rule).scores, batch.names[1]
    if batch.logits:
        return scan
    low, high, error = scan.sums
    if low < 0 or high > 1:
        require_within(built(scores), PROBABILITY, name)
    if error > math.sqrt(epsilon(scores)) + 1e-8 and (
        error <= 1e-5 or not sums_to_one(scores, error)
    ):
        warn(f"A row of {name} sums to {error:.3g} away from 1. It is used as it is.")
    return scan


@dataclass(frozen=True)
class BinnedGaps(State):
    """Fills as (bins, [gap, weight])."""

    rule: Scoring
    bins: int
    scans = ("best", "top", "sums")
    needs_matrix = False

    def forecasts(self, batch: Batch) -> tuple[Array, Array]:
        """Whether an event happened, and the probability that it was given."""
        truth, scores, _ = batch.scored(self.rule)
        if scores.ndim == 1 and batch.logits:
            return truth, batch.engine.term_values(truth, scores, sigmoid, 0.0)[:, 0]
        if scores.ndim == 1:
            return truth, scores
        scan = scan_probabilities(batch, self.rule)
        return (
            (truth == 1, built(scores)[:, 1])
            if scores.shape[1] == 2
            else (scan.best == truth, scan.top)
        )

    def collect(self, batch: Batch) -> Array:
        outcomes, probabilities = self.forecasts(batch)
        gaps = batch.engine.sum_gaps(
            outcomes, probabilities, batch.weights, batch.groups, self.bins
        )
        if gaps is None:
            require_within(probabilities, PROBABILITY, batch.names[1])
            refuse_rewritten()
        if batch.weights is not None:
            require_summable(largest := abs(gaps[..., 1]).max(), batch.weights)
            if not largest:
                batch.require_weight()
        return gaps

    def bins_of(self, probabilities: Array) -> Array:
        return bins_of(probabilities, self.bins)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        outcomes, probabilities = map(sample.take, batch.once(self, lambda: self.forecasts(batch)))
        if sample.shrinks_to(self.bins):
            gaps = cpu.sum_gaps(outcomes, probabilities, sample.weights, sample.units, self.bins)
            return lanes.cell_sums(refuse_rewritten() if gaps is None else gaps)
        weights = np.ones(len(outcomes)) if sample.weights is None else sample.weights
        values = np.column_stack((weights * (outcomes - probabilities.astype(np.float64)), weights))
        return lanes.sums(values, sample.units.codes, self.bins_of(probabilities), self.bins)
