"""Calibration: outcome minus probability, summed by bin of probability."""

from typing import NamedTuple

import numpy as np

from fastmetrics.engines.cpu.kernels.calibration import add_gaps, write_bins
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT64,
    INT32,
    count_spans,
    feed_all,
    feed_spans,
    float_dtype,
)
from fastmetrics.inputs.arrays import require_finite, require_total_weight
from fastmetrics.inputs.scores import require_probabilities

MAX_BINS = 1_000_000


class Gaps(NamedTuple):
    """Bins run along the last axis."""

    gap: Array
    weight: Array


def fill_gaps(
    outcomes: Array,
    probabilities: Array,
    weights: Array | None,
    bins: int,
    groups: Array | None = None,
    group_count: int = 1,
) -> Array:
    """The gap and the weight, as (groups, bins, 2)."""
    cells = group_count * bins
    states = np.zeros((count_spans(len(outcomes), 4 * cells), 2, cells, 2))
    dtypes = (BOOL, float_dtype(probabilities), FLOAT64, INT32)
    if feed_spans(add_gaps, (outcomes, probabilities, weights, groups), dtypes, states, bins):
        require_probabilities(probabilities, "y_proba")
    return states[:, 0].sum(axis=0).reshape(group_count, bins, 2)


def sum_gaps(outcomes: Array, probabilities: Array, weights: Array | None, bins: int) -> Gaps:
    gaps = Gaps(*fill_gaps(outcomes, probabilities, weights, bins)[0].T)
    if weights is not None:
        if not np.isfinite(gaps.weight).all():
            require_finite(sample_weight=weights)
        require_total_weight(gaps.weight.sum(), weights)
    return gaps


def bins_of(probabilities: Array, bins: int) -> Array:
    found = np.empty(len(probabilities), np.int32)
    feed_all(write_bins, (probabilities, found), (float_dtype(probabilities), INT32), bins)
    return found
