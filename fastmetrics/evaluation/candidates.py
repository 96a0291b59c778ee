"""Scores many small models together, as the groups of one long model.

Filling a small model's states costs more in Python than in the kernels. Models are stacked only
where that can't change how any of them is read or counted.
"""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue.needs import Cells, filled
from fastmetrics.catalogue.reading import LABEL, SCORE, VALUE, Reading
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.task import Truth
from fastmetrics.catalogue.view import View
from fastmetrics.states.segments import Segments

MAX_ROWS, MIN_MODELS = 4096, 16
_STACK_CELLS = 1 << 17


class Filled(NamedTuple):
    """The cells of some models of one form, model after model, in the order of the needs."""

    models: list[int]
    reading: Reading
    cells: list[Cells]


def _repeated(truth: Truth, times: int) -> Truth:
    starts = np.arange(times)[:, None] * truth.rows + truth.segments.bounds[:-1]
    weights = None if truth.weights is None else np.tile(truth.weights, times)
    segments = Segments(np.append(starts, times * truth.rows))
    return Truth(np.tile(truth.column, times), weights, segments, truth.settings)


def _reading(stack: np.ndarray, truth: Truth, requests: Requests) -> Reading | None:
    """What each row of the stack would be read as by itself, if that is plain at a glance."""
    if requests.wants == {VALUE}:
        return Reading(VALUE)
    if truth.settings.kind is not None:
        return None
    if stack.dtype.kind == "f":
        heads = stack[:, :16]
        return Reading(SCORE) if (np.floor(heads) != heads).any(axis=1).all() else None
    return (
        Reading(LABEL) if SCORE not in requests.wants and truth.settings.threshold is None else None
    )


def fill_stacked(truth: Truth, predictions: list[Any], requests: Requests) -> Iterator[Filled]:
    """Fill the models that suit stacking. The rest, and any with a fault, are left out."""
    column, shape = truth.column, (truth.rows,)
    if len(predictions) < MIN_MODELS or truth.rows > MAX_ROWS or truth.multilabel:
        return
    if not isinstance(column, np.ndarray) or not all(request.entry for request in requests.items):
        return
    by_dtype = collections.defaultdict(list)
    for index, data in enumerate(predictions):
        if type(data) is np.ndarray and data.shape == shape:
            by_dtype[data.dtype].append(index)
    size, long = _STACK_CELLS // truth.rows, None
    for members in (each for dtype, each in by_dtype.items() if dtype.kind in "fiub"):
        for models in (members[start : start + size] for start in range(0, len(members), size)):
            stack = np.concatenate([predictions[index] for index in models]).reshape(-1, truth.rows)
            if (reading := _reading(stack, truth, requests)) is None:
                continue
            if long is None or long.rows != stack.size:
                long = _repeated(truth, len(models))
            view = View(
                long, (stack if truth.order is None else stack[:, truth.order]).ravel(), reading
            )
            try:
                cells = [filled(need, view) for need in requests.needs]
            except ValueError:
                continue
            known = len(truth.classes) if reading.kind != VALUE else 0
            if reading.kind != LABEL or all(
                c.classes is None or len(c.classes) == known for c in cells
            ):
                yield Filled(models, reading, cells)
