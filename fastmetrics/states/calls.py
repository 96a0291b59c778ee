"""In place of a state, for a user's own function: its values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.sums import term_values
from fastmetrics.engines.terms import sigmoid
from fastmetrics.engines.threads import checkpoint
from fastmetrics.inputs.batch import Scoring
from fastmetrics.inputs.classes import Encoded, as_array, take_rows
from fastmetrics.inputs.matrices import built
from fastmetrics.inputs.positives import named_class
from fastmetrics.inputs.reading import LABEL, SCORE
from fastmetrics.states.own import require_no_cut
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
    name: str
    kind: str | None = None  # of the predictions that it takes; None if it has not said
    runs_on_devices = False

    def _predictions(self, batch: Any) -> Any:
        if self.kind == LABEL:
            labels = batch.labels()[1]
            return labels.classes.take(labels.codes) if isinstance(labels, Encoded) else labels
        if self.kind == SCORE:
            marks, scores, _ = batch.scored(Scoring(named_class, multilabel=True))
            is_logit = batch.logits and marks.ndim == scores.ndim
            return (
                term_values(marks, scores, sigmoid, 0.0).reshape(scores.shape)
                if is_logit
                else scores
            )
        if self.kind is None:
            require_no_cut(batch, self.name, "wrap it in from_function, with")
        return built(batch.predicted.given)

    def _call(self, batch: Any, rows: Array | slice) -> Any:
        predictions = batch.once(self, lambda: self._predictions(batch))
        arrays = batch.truth.given, predictions, batch.weights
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
