"""The states of the median error and the largest one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.quantiles import absolute_errors
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import require_finite, require_unsigned_weights
from fastmetrics.inputs.batch import Batch
from fastmetrics.states.kept import FromRows
from fastmetrics.states.state import Placing, Sample, State, combined


def _with_exact_errors(y: Array, p: Array) -> tuple[Array, Array]:
    """Values with the same absolute errors, which float64 holds even for nanosecond timestamps."""
    if y.dtype != p.dtype or y.dtype.kind not in "iu" or y.itemsize < 8:
        return y, p
    if max(-int(y.min()), int(y.max())) < 2**52:
        return y, p
    errors = (np.maximum(y, p) - np.minimum(y, p)).astype(np.uint64)
    return errors.astype(np.float64), np.zeros(y.shape)


def quantiles_of(batch: Batch, y: Array, p: Array | None, level: float) -> Array:
    """Of ``|y - p|``, or of `y` without `p`, with outputs along the last axis."""
    found = batch.engine.find_quantiles(y, p, batch.weights, batch.groups, level)
    if found is None:
        require_finite(y_true=y, y_pred=p, sample_weight=batch.weights)
        require_unsigned_weights(batch.weights)
        raise ValueError("y_true and y_pred differ by more than float64 holds. Scale them down.")
    if math.isnan(found.item(0)):
        batch.require_weight()
    return found


def by_output(values: Array) -> Array:
    return np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)


@dataclass(frozen=True)
class MedianError(FromRows):
    def fill(self, batch: Batch) -> Any:
        found = quantiles_of(batch, *_with_exact_errors(*batch.values()), 0.5)
        return found.item() if found.shape == (1,) else found

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        errors = by_output(absolute_errors(*_with_exact_errors(*map(sample.take, batch.values()))))
        medians = [lanes.quantiles(each, sample.weights, sample.units, 0.5) for each in errors]
        return lambda frequencies: np.column_stack([median(frequencies) for median in medians])


@dataclass(frozen=True)
class LargestError(State):
    def collect(self, batch: Batch) -> Any:
        y, p = batch.single_output()
        largest = batch.engine.largest_errors(*_with_exact_errors(y, p), batch.groups)
        if not math.isfinite(largest if batch.groups is None else largest.max()):
            require_finite(y_true=y, y_pred=p)
        return largest

    def merge(self, parts: Sequence[Any], placing: Placing | None) -> Any:
        return combined(np.maximum, parts, placing)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        raise InvalidArgumentError(
            "max_error can't be resampled: no resample exceeds the largest error seen."
        )
