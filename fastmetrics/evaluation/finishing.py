"""From filled needs to values. One-shot calls, streams and resamples all end here."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastmetrics.catalogue.count_needs import ClassCounts, FullTable
from fastmetrics.catalogue.needs import Cells, Context, Need, objects
from fastmetrics.catalogue.reading import VALUE, Reading
from fastmetrics.catalogue.requests import Request, Requests
from fastmetrics.catalogue.task import Truth
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import undefined_as_nan
from fastmetrics.evaluation.results import Layout, MetricInfo
from fastmetrics.inputs.classes import preview
from fastmetrics.inputs.targets import default_positive


def apply_formulas(
    requests: Iterable[Request], cells: Mapping[Need, Cells], context: Context
) -> list[Array]:
    """Each metric's value in each group: floats with NaN where undefined, or else objects."""
    states: dict[Need, Any] = {}
    values = []
    with undefined_as_nan(), np.errstate(all="ignore"):
        for request in requests:
            needs, formula, _ = request.plan
            states.update((n, n.read(cells[n], context)) for n in needs if n not in states)
            value = formula(context, *(states[need] for need in needs))
            if request.entry and value.dtype.kind == "f":
                value = np.where(np.isfinite(value), value, np.nan)
            values.append(value if value.ndim == 1 else objects(list(value)))
    return values


def true_classes(truth: Truth, cells: Mapping[Need, Cells]) -> Array | None:
    """The classes of the truth, without another pass over rows that were counted as they lay."""
    if truth.is_encoded:
        return truth.classes
    for need, (array, classes) in cells.items():
        if (
            classes is not None
            and isinstance(need, (ClassCounts, FullTable))
            and not truth.multilabel
        ):
            support = (
                array.sum(axis=-1) if isinstance(need, FullTable) else array[:, 0] + array[:, 1]
            )
            if len(present := classes[support.any(axis=0)]):
                return present
    return None


def require_settled(reading: Reading, classes: Array | None) -> None:
    if reading.doubtful and classes is not None and len(classes) <= 2:
        raise ValueError(
            f"The predictions are whole numbers, but not all among the classes {preview(classes)}. "
            'If they are scores, pass a threshold; if they are labels, pass kind="label".'
        )


def lay_out(
    requests: Requests, models: list[Any], context: Context, groups: Array | None
) -> Layout:
    reading, positive = context.reading, None
    if reading.kind == VALUE:
        entries = [request.entry for request in requests.items if request.entry]
        task = "ranking" if any(entry.ranks_rows for entry in entries) else "regression"
        task = task if entries else "custom metrics"
    elif reading.multilabel:
        task = "multilabel classification"
    else:
        classes = None if context.classes is None else context.settings.with_labels(context.classes)
        task = "multiclass classification"
        if classes is not None and max(len(classes), reading.columns) <= 2:
            task, positive = "binary classification", context.settings.pos_label
            positive = (
                default_positive(classes)
                if positive is None
                else context.settings.positive(classes)
            )
    metrics = [MetricInfo.of(request) for request in requests.items]
    return Layout(task, positive, models, metrics, groups, context.rows)
