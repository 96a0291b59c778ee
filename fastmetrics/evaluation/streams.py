"""A stream's state: summaries of the batches that are read, and copies of those that must wait."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastmetrics.engines.devices import DeviceArray, HostOnlyError
from fastmetrics.errors import UndecidedError
from fastmetrics.evaluation import summaries
from fastmetrics.evaluation.models import UNNAMED, for_each_model, open_batch
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.summaries import Outline, Summary
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.matrices import ScannedMatrix
from fastmetrics.inputs.reading import LOGIT, Reading, decide, padded
from fastmetrics.inputs.staging import Stage
from fastmetrics.inputs.surveys import Survey, joined
from fastmetrics.inputs.tables import TableBatch, Truth

MAX_HELD_VALUES = 1 << 24
SETTLING_ROWS = 256  # a reading that has lasted this long is taken to hold
_SMALL = 256  # summaries up to this size wait, and then merge many at a time
_WAITING = 32


class Held(NamedTuple):
    """Copied batches, and the survey of them all."""

    batches: list[tuple[Truth, dict[Any, Survey]]]  # only ever appended to, and shared until then
    length: int
    values: int
    truth: Survey
    models: dict[Any, Survey]

    def joined(self, other: "Held") -> "Held":
        del self.batches[self.length :]  # what a failed call left
        self.batches.extend(other.batches[: other.length])
        models = {name: joined([own, other.models[name]]) for name, own in self.models.items()}
        sizes = self.length + other.length, self.values + other.values
        return Held(self.batches, *sizes, joined([self.truth, other.truth]), models)

    def copied(self) -> "Held":
        return self._replace(batches=self.batches[: self.length])


class Stream(NamedTuple):
    """Each step gives a new one, so that a failed call changes nothing."""

    requests: Requests
    outline: Outline | None = None
    summaries: tuple[tuple[Summary, int], ...] = ()  # each with its size
    held: Held | None = None
    rows: int = 0  # besides those on the stage
    stage: Stage | None = None
    queue: Any = None  # the `Queue` of batches on a GPU

    def _earlier(self, name: Any) -> Reading | None:
        return None if self.outline is None else self.outline.readings.get(name)

    def _outlined(self, outline: Outline) -> "Stream":
        return self._replace(outline=(self.outline or outline).joined(outline, self.requests))

    def with_summary(self, summary: Summary) -> "Stream":
        """Merge like sizes only, so that a growing state is not copied for every batch."""
        if summary.parts is not None and not any(each.parts for each, _ in self.summaries):
            summaries.try_formulas(summary, self.requests)
        stream = self._outlined(summary.outline)
        kept, merging, size = [*self.summaries], [summary], summary.size(self.requests)
        if size > _SMALL or sum(own <= _SMALL for _, own in kept) >= _WAITING:
            while kept and kept[-1][1] <= max(2 * size, _SMALL):
                merging.insert(0, kept[-1][0])
                size += kept.pop()[1]
        if len(merging) > 1:
            summary = summaries.merge(merging, self.requests)
            size = summary.size(self.requests)
        return stream._replace(summaries=(*kept, (summary, size)))

    def with_batch(self, truth: Truth, models: dict[Any, Survey]) -> "Stream":
        is_on_device = isinstance(truth.given, DeviceArray)
        if self.stage is not None and not is_on_device and self.stage.take(truth, models):
            return self
        stream, requests = self._replace(rows=self.rows + truth.rows), self.requests
        if not truth.has_weight:
            return stream.with_summary(summaries.weightless(truth, models))
        # Only a scan is left of such predictions, so they can't be held.
        if self.held is None or any(type(own.column) is ScannedMatrix for own in models.values()):
            try:
                batches = for_each_model(
                    models,
                    lambda name, own: open_batch(truth, own, requests, self._earlier(name), False),
                )
                if stream._is_firm({name: batch.reading for name, batch in batches.items()}):
                    stream = stream.with_summary(summaries.summarise(truth, batches, requests))
                    return stream if is_on_device else stream._staging(truth, batches)
            except UndecidedError:
                pass
        if is_on_device:
            raise HostOnlyError
        return stream.holding(truth, models).released(complete=False)

    def _staging(self, truth: Truth, batches: Mapping[Any, TableBatch]) -> "Stream":
        """With a stage that takes batches like this one."""
        if (stage := Stage.shown_by(truth, batches, self.requests.needs)) is None:
            return self
        if list(batches) == [UNNAMED] and truth.weights is truth.keys is None:
            stage.allow_pairs(truth.positions)
        if self.stage is not None and self.stage.learn(stage):
            return self
        return self.flushed()._replace(stage=stage)

    def with_rows(
        self, rows: tuple[Any, Any, Any, Any], readings: Mapping[Any, Reading]
    ) -> "Stream":
        """Add rows as `Stage.read` gives them, which are known to suit the `readings`."""
        (y, columns, weights, keys), requests = rows, self.requests
        truth = Truth(y, keys, weights, requests.has_classes, self.outline and self.outline.classes)
        truth.of_logits = requests.settings.kind == LOGIT
        models = {name: truth.beside(column) for name, column in columns.items()}
        if truth.has_weight:
            summary = summaries.summarise_as(truth, models, readings, requests)
        else:
            summary = summaries.weightless(truth, models)
        return self._replace(rows=self.rows + truth.rows).with_summary(summary)

    def flushed(self) -> "Stream":
        """With the stage's rows summarised. Both share buffers, so only one may take more."""
        if (stage := self.stage) is None or not stage.rows:
            return self
        return self.with_rows(stage.read(), stage.readings)._replace(stage=stage.emptied())

    def detached(self) -> "Stream":
        """A copy that shares nothing that changes."""
        return self.flushed()._replace(
            held=self.held and self.held.copied(), stage=None, queue=None
        )

    def for_requests(self, requests: Requests) -> "Stream":
        """The same for equal metrics that may be in another order."""
        slots = dict(zip(self.requests.names, self.requests.slots, strict=True))
        kept = tuple(
            (summaries.in_order(own, slots, requests), size) for own, size in self.summaries
        )
        return self._replace(requests=requests, summaries=kept)

    def _is_firm(self, readings: Mapping[Any, Reading]) -> bool:
        return self.rows >= SETTLING_ROWS or all(each.settled for each in readings.values())

    def _try(self, truth: Truth, name: Any, predicted: Survey) -> None:
        """Refuse a batch now for all that is wrong with it under any reading."""
        requests, earlier = self.requests, self._earlier(name)
        try:
            batch = open_batch(truth, predicted, requests, earlier)
        except UndecidedError:
            if not predicted.columns or truth.survey.columns:  # whole numbers, or one-hot rows
                predicted.require_usable()
                signed = all(state.signed_weights for state in requests.states)
                return require_unsigned_weights(None if signed else truth.weights)
            truth = truth.after(
                padded(truth.survey.values, predicted.columns, requests.settings.pos_label)
            )
            batch = open_batch(truth, predicted, requests, earlier)
        return summaries.try_formulas(summaries.summarise(truth, {name: batch}, requests), requests)

    def holding(self, truth: Truth, models: dict[Any, Survey]) -> "Stream":
        classes = None if truth.survey.columns else truth.survey.values
        stream = self._outlined(Outline.of(truth, dict.fromkeys(models), classes))
        for_each_model(models, lambda name, own: self._try(truth, name, own))
        values = sum(math.prod(own.column.shape) for own in models.values())
        surveys = truth.survey.detached(), {name: own.detached() for name, own in models.items()}
        return stream._also_holding(
            Held([copy.deepcopy((truth.after(None), models))], 1, values, *surveys)
        )

    def _also_holding(self, held: Held) -> "Stream":
        return self._replace(held=held if self.held is None else self.held.joined(held))

    def released(self, complete: bool) -> "Stream":
        """With the held batches summarised, if they can be read by now."""
        if (held := self.held) is None or self.outline is None:
            return self
        requests, classes, whole = self.requests, self.outline.classes, held.truth.detached()
        if classes is not None:
            whole.learn(classes)

        def read(name: Any, own: Survey) -> Reading:
            return decide(
                whole, own, requests.settings, requests.wants, self._earlier(name), complete
            )

        try:
            readings = for_each_model(held.models, read)
        except UndecidedError as error:
            if complete:
                raise
            if held.values > MAX_HELD_VALUES:
                message = f"After {MAX_HELD_VALUES:,} predicted values, they still can't be read."
                raise ValueError(f"{message} {error}") from None
            return self
        if not complete and not self._is_firm(readings):
            return self
        stream = self._replace(held=None)
        for truth, models in held.batches[: held.length]:
            stream = stream.with_summary(
                summaries.summarise_as(truth.after(classes), models, readings, requests)
            )
        return stream

    def merged(self, other: "Stream") -> "Stream":
        stream = self if other.outline is None else self._outlined(other.outline)
        for summary, _ in other.summaries:
            stream = stream.with_summary(summary)
        if other.held is not None:
            stream = stream._also_holding(other.held.copied())
        return stream._replace(rows=self.rows + other.rows).released(complete=False)

    def summary(self) -> Summary | None:
        return summaries.merge(
            [each for each, _ in self.released(complete=True).summaries], self.requests
        )
