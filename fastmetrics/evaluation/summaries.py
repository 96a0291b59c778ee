"""A summary is all that the metrics need of some rows. Summaries never change; they merge."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.errors import UndecidedError
from fastmetrics.evaluation.models import for_each_model
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.tabulation import apply_formulas, known_classes, tabulate
from fastmetrics.inputs.arrays import refuse_weightless
from fastmetrics.inputs.classes import union
from fastmetrics.inputs.groups import Keys, united
from fastmetrics.inputs.reading import SCORE, Reading, reconcile
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import TableBatch, Truth
from fastmetrics.states.state import Placing, combined


class Outline(NamedTuple):
    """What decides whether two summaries can merge."""

    readings: dict[Any, Any]  # each model's Reading, or None while it is open
    classes: Array | None
    keys: Keys | None  # of one group, to show their type

    @classmethod
    def of(cls, truth: Truth, readings: dict[Any, Any], classes: Array | None) -> "Outline":
        return cls(
            readings, classes, truth.keys and truth.keys._replace(values=truth.keys.values[:1])
        )

    def joined(self, other: "Outline", requests: Requests) -> "Outline":
        """Raise unless both can belong to one stream."""
        if self.readings.keys() != other.readings.keys():
            raise ValueError(
                f"The models were {list(self.readings)}, but are now {list(other.readings)}. "
                "Give every batch the same ones."
            )
        if (self.keys is None) != (other.keys is None):
            raise ValueError(
                "Some rows came with by= and some without. Give groups to all or to none."
            )
        if self.keys is not None and other.keys is not None:
            united([self.keys, other.keys])
        readings = {
            name: reconcile(own, theirs, requests.settings) if own and theirs else own or theirs
            for name, own in self.readings.items()
            for theirs in [other.readings[name]]
        }
        classes = union(self.classes, other.classes, ("y_true", "the earlier y_true"))
        for reading in filter(None, readings.values()) if classes is not None else ():
            if reading.columns and len(classes) > reading.columns:
                raise ValueError(
                    f"y_true has shown {len(classes)} classes, but y_pred scores {reading.columns}."
                )
            scores = reading.kind == SCORE or (reading.either and SCORE in requests.wants)
            if scores and not reading.columns and len(classes) > 2:
                requests.settings.binary(classes)
        return Outline(readings, classes, self.keys)


class Summary(NamedTuple):
    outline: Outline
    keys: Keys | None
    sizes: Array
    weights: Array | None  # see `Truth.group_weights`
    parts: dict[Any, list[Any]] | None  # each model's part of each state; None if no row has weight

    def size(self, requests: Requests) -> int:
        """Roughly the work of merging it."""
        parts = next(iter(self.parts.values())) if self.parts else ()
        return len(self.sizes) + sum(
            s.size(part) for s, part in zip(requests.states, parts, strict=False)
        )


def summarise(truth: Truth, batches: Mapping[Any, TableBatch], requests: Requests) -> Summary:
    parts = for_each_model(
        batches, lambda _, batch: [state.collect(batch) for state in requests.states]
    )
    readings = {name: batch.reading for name, batch in batches.items()}
    classes = known_classes(truth, next(iter(readings.values())))
    return Summary(
        Outline.of(truth, readings, classes), truth.keys, truth.sizes, truth.group_weights(), parts
    )


def summarise_as(
    truth: Truth, models: Mapping[Any, Survey], readings: Mapping[Any, Reading], requests: Requests
) -> Summary:
    """By readings that more rows than these have decided."""
    settings, scans = requests.settings, requests.scans
    batches = {
        name: TableBatch(truth, own, settings, readings[name], scans)
        for name, own in models.items()
    }
    return summarise(truth, batches, requests)


def weightless(truth: Truth, models: Mapping[Any, Survey]) -> Summary:
    for_each_model(models, lambda _, own: own.require_usable())
    return Summary(
        Outline.of(truth, dict.fromkeys(models), None),
        truth.keys,
        truth.sizes,
        truth.group_weights(),
        None,
    )


def merge(summaries: Sequence[Any], requests: Requests) -> Any:
    """None stands for no rows."""
    if len(summaries := [each for each in summaries if each is not None]) <= 1:
        return summaries[0] if summaries else None
    outline = functools.reduce(lambda a, b: a.joined(b, requests), (s.outline for s in summaries))
    keys, placing, filled = None, None, [each for each in summaries if each.parts is not None]
    if outline.keys is not None:
        keys, places = united([summary.keys for summary in summaries])
        placing = Placing(places, len(keys.values))
    sizes, weights = combined(np.add, [summary.sizes for summary in summaries], placing), None
    if any(summary.weights is not None for summary in summaries):
        own = [s.sizes[:, None].repeat(2, 1) if s.weights is None else s.weights for s in summaries]
        weights = combined(np.add, own, placing)
    if placing is not None:
        pairs = zip(placing.places, summaries, strict=True)
        placing = placing._replace(
            places=[place for place, each in pairs if each.parts is not None]
        )
    parts = {
        name: [
            state.merge([each.parts[name][slot] for each in filled], placing)
            for slot, state in enumerate(requests.states)
        ]
        for name in (outline.readings if filled else ())
    }
    return Summary(outline, keys, sizes, weights, parts or None)


def in_order(summary: Summary, slots: Mapping[Any, Sequence[int]], requests: Requests) -> Summary:
    """With its parts as `requests` orders them. `slots` says where each metric's lie now."""
    if summary.parts is None:
        return summary
    places = {
        slot: place
        for name, own in zip(requests.names, requests.slots, strict=True)
        for slot, place in zip(own, slots[name], strict=True)
    }
    parts = {
        name: [own[places[slot]] for slot in sorted(places)] for name, own in summary.parts.items()
    }
    return summary._replace(parts=parts)


def conclude(summary: Summary, requests: Requests) -> Results:
    outline, keys, sizes, weights, parts = summary
    if parts is None:
        refuse_weightless()

    def score(_: Any, own: list[Any]) -> Any:
        filled = [state.finish(part) for state, part in zip(requests.states, own, strict=True)]
        return apply_formulas(requests, filled, keys is not None)

    columns, reading = for_each_model(parts, score), [*outline.readings.values()][-1]
    return tabulate(requests, columns, reading, outline.classes, keys, sizes, weights)


def try_formulas(summary: Summary, requests: Requests) -> None:
    """Raise now what the formulas would raise at the end of a long stream."""
    with contextlib.suppress(UndecidedError):
        conclude(summary, requests)
