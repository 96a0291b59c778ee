"""In place of a state, for a user's own function: its values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.threads import checkpoint
from fastmetrics.inputs.classes import as_array, take_rows
from fastmetrics.inputs.matrices import built
from fastmetrics.states.state import Sample, State


def _read_only(array: Any) -> Any:
    """Other metrics, and the caller, share these rows."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Called(State):
    """It needs all of a group's rows at once, so it has no parts."""

    function: Callable[..., Any]
    runs_on_devices = False

    def _call(self, batch: Any, rows: Array | slice) -> Any:
        arrays = (
            batch.truth.given,
            batch.once("given", lambda: built(batch.predicted.given)),
            batch.weights,
        )
        y, p, weights = (_read_only(as_array(take_rows(each, rows))) for each in arrays)
        return (
            self.function(y, p) if weights is None else self.function(y, p, sample_weight=weights)
        )

    def fill(self, batch: Any) -> Any:
        if (groups := batch.groups) is None:
            return self._call(batch, slice(None))
        order, bounds = rows_by_code(groups.codes, groups.count)
        return [self._call(batch, rows) for rows in np.split(order, bounds[1:-1])]

    def resampler(self, batch: Any, sample: Sample) -> Resampler:
        own = np.arange(batch.truth.rows)[sample.rows]

        def call(counts: Array) -> Any:
            checkpoint()
            rows = own.repeat(counts[sample.units.codes])
            return self._call(batch, rows) if len(rows) else math.nan

        return lambda frequencies: [call(counts) for counts in frequencies.T]
