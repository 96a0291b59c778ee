"""From filled states to a table of values. One-shot calls, streams and resamples all end here."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.evaluation.requests import Request, Requests
from fastmetrics.evaluation.results import Layout, Results
from fastmetrics.inputs.arrays import net_weight
from fastmetrics.inputs.containers import objects
from fastmetrics.inputs.groups import Keys
from fastmetrics.inputs.positives import resolve_positive
from fastmetrics.inputs.reading import LOGIT, VALUE, Reading
from fastmetrics.inputs.tables import TableBatch, Truth
from fastmetrics.metrics.definition import PROBABILITIES, as_python
from fastmetrics.policy import TablePolicy

_ROUNDING = 1e-12  # of the sums behind an area
_PLURALS = {"class": "classes", "label": "labels", "row": "rows"}


class Column(NamedTuple):
    """One metric of one model, in each group: floats with NaN where undefined, or else objects."""

    values: Array
    notes: Array | None = None
    classes: list[Any] | None = None  # for values by class, label or output
    error_bounds: Array | None = None


def _as_column(value: Any, by_group: bool, is_ours: bool) -> Array:
    """Unless it `is_ours` to judge, an infinite value stays."""
    if type(value) is float:
        return np.array([value if not is_ours or math.isfinite(value) else math.nan])
    if by_group and isinstance(value, np.ndarray) and value.ndim == 1:
        finite = np.isfinite(value) if is_ours else np.True_
        return (
            np.ascontiguousarray(value, np.float64)
            if finite.all()
            else np.where(finite, value, np.nan)
        )
    values = list(value) if by_group else [as_python(value)]
    if all(isinstance(each, (numbers.Real, np.bool_)) for each in values):
        found = np.array(values, np.float64)
        return np.where(np.isfinite(found), found, np.nan) if is_ours else found
    if is_ours and isinstance(value, np.ndarray) and value.dtype.kind == "f":
        values = [np.where(np.isfinite(each), each, np.nan) for each in values]
    return objects(values)


def _notes(counts: Any, part: str) -> Array | None:
    if not np.any(counts):
        return None
    distinct, places = np.unique(np.atleast_1d(counts), return_inverse=True)
    texts = [
        f"{count:,.0f} {part if count == 1 else _PLURALS[part]} left out of the average: the "
        "truth makes the metric undefined there."
        if count
        else None
        for count in distinct.tolist()
    ]
    return objects(texts)[places]


def _error_bounds(request: Request, filled: list[Any], values: Array, by_group: bool) -> Array:
    """How far each value may lie from the exact one. It is 0 for one that is exact."""
    if getattr(filled[0], "bounds", None) is None or not request.direction:
        return np.zeros(len(values))
    low, high = (_as_column(request.plan.formula(own), by_group, True) for own in filled[0].bounds)
    gaps = abs(values - low), abs(high - values)  # KS may be highest in the worst order
    if values.dtype == object:
        return objects([np.maximum(*pair) + _ROUNDING for pair in zip(*gaps, strict=True)])
    return np.maximum(*gaps) + _ROUNDING


def apply_formulas(
    requests: Requests, filled: Sequence[Any], by_group: bool, with_fallbacks: bool = False
) -> list[Column]:
    columns, settings = [], requests.settings
    with TablePolicy() as policy, np.errstate(all="ignore"):
        policy.with_fallbacks = with_fallbacks
        for request, slots in zip(requests.items, requests.slots, strict=True):
            policy.left_out = policy.classes = classes = None
            own = [filled[slot] for slot in slots]
            # A true class with a logit of minus infinity really has an infinite loss.
            is_ours = request.definition is not None and not (
                settings.kind == LOGIT and request.takes == PROBABILITIES
            )
            values = _as_column(request.plan.formula(*own), by_group, is_ours)
            if values.dtype == object and request.direction:
                named = range(len(values[0])) if policy.classes is None else policy.classes
                classes = named.tolist() if isinstance(named, np.ndarray) else list(named)
            notes = policy.left_out and _notes(*policy.left_out)
            bounds = None if settings.exact else _error_bounds(request, own, values, by_group)
            columns.append(tuple.__new__(Column, (values, notes, classes, bounds)))
    return columns


def fill(batch: TableBatch, requests: Requests) -> list[Any]:
    return [state.fill(batch) for state in requests.states]


def known_classes(truth: Truth, reading: Reading) -> Array | None:
    """The truth's classes, or enough of them to tell two from more."""
    return None if reading.kind == VALUE or truth.survey.columns else truth.survey.some_values()


def _task(requests: Requests, reading: Reading, classes: Array | None) -> tuple[str, Any]:
    """Its name, and the positive class."""
    if reading.kind == VALUE:
        return requests.task_on_values, None
    if reading.multilabel:
        return "multilabel classification", None
    settings = requests.settings
    known = settings.with_labels(np.arange(reading.columns) if classes is None else classes)
    if len(known) > 2 or reading.columns > 2:
        return "multiclass classification", None
    positive = settings.evident_positive(known)
    return "binary classification", None if positive is None else resolve_positive(known, positive)


def _stacked(rows: list[Array]) -> Array:
    return rows[0][None] if len(rows) == 1 else np.array(rows)


def tabulate(
    requests: Requests,
    models: Mapping[Any, list[Column]],
    reading: Reading,
    classes: Array | None,
    keys: Keys | None,
    sizes: Array,
    weights: Array | None,
    averaged: Array | None = None,
) -> Results:
    """`weights` is `Truth.group_weights` of all the rows, and `averaged` each group's keys."""
    task, positive = _task(requests, reading, classes)
    layout = tuple.__new__(Layout, (task, positive, [*models], requests.described, keys, sizes))
    if keys is averaged is None and len(models) == 1:  # as in the loop of a search
        (only,), bare = models.values(), []
        for column in only:
            if column.notes is column.classes is column.error_bounds is None:
                bare.append(column.values[None])
        if len(bare) == len(only):
            return Results(layout, {"value": bare})
    by_metric = list(zip(*models.values(), strict=True))
    columns = {"value": [_stacked([each.values for each in own]) for own in by_metric]}
    if weights is not None and (weightless := np.isnan(net_weight(*weights.T))).any():
        for values in (each for each in columns["value"] if each.dtype != object):
            values[:, weightless] = np.nan
    if [each for own in by_metric for each in own if each.notes is not None]:
        blank = np.full(len(sizes), None)
        notes = [[blank if each.notes is None else each.notes for each in own] for own in by_metric]
        columns["note"] = list(map(_stacked, notes))
    if averaged is not None:
        columns["n_keys"] = [np.tile(averaged, (len(models), 1))] * len(by_metric)
    if not requests.settings.exact:
        columns["error_bound"] = [
            _stacked([each.error_bounds for each in own]) for own in by_metric
        ]
    if [own for own in by_metric if own[0].classes is not None]:
        listed = [[objects([each.classes] * len(sizes)) for each in own] for own in by_metric]
        columns["classes"] = list(map(_stacked, listed))
    if keys is not None and (order := keys.shown_order()) is not None:
        keys, sizes = keys._replace(values=keys.values[order]), sizes[order]
        columns = {name: [each[:, order] for each in own] for name, own in columns.items()}
    return Results(layout._replace(groups=keys, rows=sizes), columns)
