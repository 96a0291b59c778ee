"""Exact metrics over a stream of batches."""

import copy
import math
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.catalogue.reading import UndecidedError
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation import summaries
from fastmetrics.evaluation.models import for_each_model, named, read_predictions
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.summaries import Outline, Summary
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.targets import read_target
from fastmetrics.states.segments import Segments

_SMALL = 256  # summaries up to this footprint wait, and then merge many at a time
_WAITING = 32
MAX_HELD_VALUES = 1 << 24


class _Held(NamedTuple):
    """A copied batch that can't be read until the stream has shown more classes."""

    truth: Truth
    predictions: dict[Any, Any]
    known: int  # classes, when it was last tried


class _State(NamedTuple):
    """Replaced whole, in one assignment, so that a failed call changes nothing."""

    outline: Outline | None = None
    parts: tuple[tuple[Summary, int], ...] = ()  # each with its footprint
    held: tuple[_Held, ...] = ()
    held_values: int = 0

    def known(self) -> int:
        return (
            0 if self.outline is None or self.outline.classes is None else len(self.outline.classes)
        )


class Accumulator:
    """Metrics over rows that arrive in batches, equal to `evaluate` on all of them at once.

    It takes `evaluate`'s options, and any metric but your own functions. Counts and sums take
    constant memory; ranking metrics keep each score; medians, quantile D² and RAE keep rows.

    - ``update(y_true, predictions, *, by=None, sample_weight=None)`` adds a batch.
    - ``merge(other)`` adds the rows of an accumulator with the same settings.
    - ``result()`` gives the `Results` so far.

    A call that fails or is interrupted changes nothing. It pickles, within one version.

    Examples
    --------
    >>> stream = Accumulator("roc_auc")
    >>> _ = stream.update([0, 1], [0.1, 0.2])
    >>> _ = stream.update([0, 1], [0.3, 0.4])
    >>> stream.result().value("roc_auc")
    0.75
    """

    def __init__(
        self,
        metrics: Any,
        *,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        threshold: float | None = None,
        kind: str | None = None,
    ) -> None:
        self._requests = Requests(metrics, Settings.checked(labels, pos_label, threshold, kind))
        summaries.require_streamable(self._requests)
        self._state, self._lock = _State(), threading.RLock()

    def __getstate__(self) -> tuple[Requests, _State]:
        return self._requests, self._state

    def __setstate__(self, state: tuple[Requests, _State]) -> None:
        (self._requests, self._state), self._lock = state, threading.RLock()

    def __repr__(self) -> str:
        rows = sum(int(part.sizes.sum()) for part, _ in self._state.parts)
        rows += sum(held.truth.rows for held in self._state.held)
        return f"<Accumulator of {self._requests.names} over {rows:,} rows>"

    def update(
        self,
        y_true: ArrayLike,
        predictions: ArrayLike | Mapping[Any, ArrayLike],
        *,
        by: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch, which may be empty. Its arrays may be reused as soon as this returns."""
        truth = Truth.read(y_true, by, sample_weight, self._requests.settings)
        models = named(predictions)
        if not truth.rows:
            for_each_model(truth, models, lambda own, _, data: read_predictions(own, data))
            return self
        with self._lock:
            try:
                state = self._with_batch(self._state, truth, models, complete=False)
            except UndecidedError:
                state = self._holding(self._state, truth, models)
            self._state = self._released(state, complete=False)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of `other`, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise InvalidArgumentError(f"Only an Accumulator merges, not a {type(other).__name__}.")
        ours, theirs = self._requests, other._requests
        for what, mine, yours in (
            ("metrics", *({r.name: r.identity for r in each.items} for each in (ours, theirs))),
            ("settings", ours.settings, theirs.settings),
        ):
            if mine != yours:
                raise ValueError(
                    f"These accumulators can't merge: their {what} are {mine} and {yours}."
                )
        with self._lock:
            added = other._state
            state = (
                self._state if added.outline is None else self._outlined(self._state, added.outline)
            )
            for part, _ in added.parts:
                state = self._with_summary(state, part)
            self._state = self._released(
                state._replace(held=state.held + added.held), complete=False
            )
        return self

    def result(self) -> Results:
        """The metrics over all rows so far. The stream can go on afterwards."""
        parts = self._released(self._state, complete=True).parts
        if not parts:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        summary = summaries.merge([part for part, _ in parts], self._requests)
        return summaries.conclude(summary, self._requests).warned()

    def _outlined(self, state: _State, outline: Outline) -> _State:
        joined = summaries.join_outlines(state.outline or outline, outline, self._requests)
        return state._replace(outline=joined)

    def _with_batch(
        self, state: _State, truth: Truth, models: Mapping[Any, Any], complete: bool
    ) -> _State:
        if state.outline is not None:
            truth = truth.knowing(state.outline.classes)
        earlier = state.outline.readings if state.outline else {}
        summary = summaries.summarise(truth, models, self._requests, earlier, complete)
        if not state.parts:
            summaries.try_formulas(summary, self._requests)
        return self._with_summary(self._outlined(state, summary.outline()), summary)

    def _with_summary(self, state: _State, summary: Summary) -> _State:
        """Merge like sizes only, so that a growing state is not copied for every batch."""
        parts, size = [*state.parts], summary.footprint()
        merging = [summary]
        if size > _SMALL or sum(footprint <= _SMALL for _, footprint in parts) >= _WAITING:
            while parts and parts[-1][1] <= max(2 * size, _SMALL):
                merging.insert(0, parts[-1][0])
                size += parts.pop()[1]
        if len(merging) == 1:
            return state._replace(parts=(*parts, (summary, size)))
        merged = summaries.merge(merging, self._requests)
        return state._replace(parts=(*parts, (merged, merged.footprint())))

    def _holding(self, state: _State, truth: Truth, models: Mapping[Any, Any]) -> _State:
        """Keep a copy of the batch, once it has passed every check that it can take now."""
        readings: dict[Any, Any] = dict.fromkeys(models)  # None leaves a reading open
        for name, data in models.items():
            column = read_predictions(truth, data)
            if column.ndim == 2:
                labels = tuple(range(column.shape[1]))
                settings = replace(truth.settings, labels=labels, pos_label=None)
                trial = Truth(
                    np.zeros(truth.rows, int), truth.weights, Segments.whole(truth.rows), settings
                )
                summary = summaries.summarise(trial, {name: data}, self._requests, {}, True)
                readings[name] = summary.models[name].reading
            elif isinstance(column, np.ndarray) and column.dtype.kind == "f":
                require_finite(y_pred=column)
        sample = None if truth.groups is None else truth.groups[:1]
        state = self._outlined(state, Outline(readings, truth.classes, sample))
        owned = {name: copy.deepcopy(read_target(data, "y_pred")) for name, data in models.items()}
        held = _Held(copy.deepcopy(truth.knowing(None)), owned, state.known())
        values = state.held_values + sum(math.prod(each.shape) for each in owned.values())
        if values > MAX_HELD_VALUES:
            raise ValueError(
                f"After {MAX_HELD_VALUES:,} predicted values, y_true has still not shown every "
                "class, so they can't be read. Name the classes with labels=."
            )
        return state._replace(held=(*state.held, held), held_values=values)

    def _released(self, state: _State, complete: bool) -> _State:
        """Summarise the held batches that can be read by now."""
        known = state.known()
        if not state.held or (
            not complete and state.held[0].known == state.held[-1].known == known
        ):
            return state
        waiting, state = state.held, state._replace(held=())
        for held in waiting:
            try:
                state = self._with_batch(state, held.truth, held.predictions, complete)
            except UndecidedError:
                state = state._replace(held=(*state.held, held._replace(known=known)))
        return state
