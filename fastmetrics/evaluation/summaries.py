"""A summary is all that the metrics need of some rows. Summaries never change; they merge."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue.needs import CELLS, ROWS, Cells, Context, Need, filled
from fastmetrics.catalogue.rank_needs import Ranked, require_exact_scores
from fastmetrics.catalogue.reading import SCORE, VALUE, Reading, reconcile
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.sum_needs import MeanDeviation
from fastmetrics.catalogue.task import Truth, union
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation import finishing
from fastmetrics.evaluation.models import for_each_model, open_view
from fastmetrics.evaluation.results import Results
from fastmetrics.inputs.arrays import require_finite, require_some_weight, require_unsigned_weights
from fastmetrics.inputs.classes import unite
from fastmetrics.states.rankings import KeptScores
from fastmetrics.states.segments import partition, take_rows


class KeptRows(NamedTuple):
    """Whole rows, for the metrics that have no smaller exact state."""

    y: Array
    p: Array
    weights: Array | None
    groups: Array


class ModelSummary(NamedTuple):
    reading: Reading
    cells: dict[Need, Cells]
    scores: dict[str, list[KeptScores]]  # by mode, one for each problem
    rows: KeptRows | None


class Outline(NamedTuple):
    """What decides whether two summaries can merge."""

    readings: dict[Any, Any]  # each model's Reading, or None while it is open
    classes: Array | None
    group_sample: Array | None  # one group, to show their type


class Summary(NamedTuple):
    groups: Array | None
    sizes: Array
    classes: Array | None
    has_weight: bool
    models: dict[Any, ModelSummary]

    def outline(self) -> Outline:
        readings = {name: model.reading for name, model in self.models.items()}
        return Outline(readings, self.classes, None if self.groups is None else self.groups[:1])

    def footprint(self) -> int:
        """Roughly the work of merging it."""
        model = next(iter(self.models.values()))
        kept = sum(store.rows for stores in model.scores.values() for store in stores)
        cells = sum(each.array.size for each in model.cells.values())
        return cells + kept + len(self.sizes) + (0 if model.rows is None else len(model.rows.y))


def require_streamable(requests: Requests) -> None:
    for request in requests.items:
        if request.entry is None:
            raise InvalidArgumentError(
                f"{request.name} has no state that can be merged: it needs all rows at once. "
                "Pass it to evaluate with arrays in memory."
            )


def _keep_scores(view: View, needs: list[Need]) -> dict[str, list[KeptScores]]:
    kept: dict[str, list[KeptScores]] = {}
    for need in needs:
        if isinstance(need, Ranked):
            need.check(view)
            if not kept:
                require_finite(y_pred=view.scored()[1])
                require_exact_scores(view.scored()[1])
                require_unsigned_weights(view.weights)
            if need.mode not in kept:
                problems = view.problems(need.mode)
                kept[need.mode] = [KeptScores.of(*view.arguments(each)) for each in problems]
    return kept


def _keep_rows(view: View, needs: list[Need]) -> KeptRows | None:
    if not (keeping := [need for need in needs if need.kept == ROWS]):
        return None
    y, p = view.values()
    require_finite(y_true=y, y_pred=p)
    if keeping != [MeanDeviation()]:
        require_unsigned_weights(view.weights)
    weights = None if view.weights is None else view.weights.astype(np.float64)
    return KeptRows(y.copy(), p.copy(), weights, view.segments.group_of_row)


def summarise(
    truth: Truth,
    predictions: Mapping[Any, Any],
    requests: Requests,
    earlier: Mapping[Any, Reading],
    complete: bool,
) -> Summary:
    """Summarise one batch, which has rows. It shares no memory with the batch."""

    def fill(own: Truth, name: Any, data: Any) -> ModelSummary:
        view, needs = open_view(own, data, requests, earlier.get(name), complete), requests.needs
        cells = {need: filled(need, view) for need in needs if need.kept == CELLS}
        return ModelSummary(view.reading, cells, _keep_scores(view, needs), _keep_rows(view, needs))

    if truth.weights is not None:
        requests.require_weights_allowed()
    models = for_each_model(truth, predictions, fill)
    classes = finishing.true_classes(truth, next(iter(models.values())).cells)
    has_weight = truth.weights is None or bool(truth.weights[0] or truth.weights.any())
    return Summary(truth.groups, truth.segments.sizes, classes, has_weight, models)


def _united_groups(parts: list[Array]) -> tuple[Array, list[Array]]:
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1 or not kinds & {"M", "m"}:
        with contextlib.suppress(TypeError):
            return unite(parts, ("by", "earlier groups"))
    raise InvalidArgumentError("by holds another type of value than before. Keep to one type.")


def join_outlines(first: Outline, second: Outline, requests: Requests) -> Outline:
    """Raise unless both can belong to one stream."""
    if first.readings.keys() != second.readings.keys():
        raise ValueError(
            f"The models were {list(first.readings)}, but are now {list(second.readings)}. "
            "Give every batch the same ones."
        )
    if (first.group_sample is None) != (second.group_sample is None):
        raise ValueError("Some rows came with by= and some without. Give groups to all or to none.")
    if first.group_sample is not None and second.group_sample is not None:
        _united_groups([first.group_sample, second.group_sample])
    readings = {
        name: reconcile(reading, second.readings[name], requests.settings)
        for name, reading in first.readings.items()
    }
    classes = union(first.classes, second.classes, ("y_true", "the earlier y_true"))
    for kind, columns, multilabel, either, _ in filter(None, readings.values()):
        if classes is None or multilabel or kind == VALUE:
            continue
        if not columns and (kind == SCORE or (either and SCORE in requests.wants)):
            requests.settings.binary_classes(classes)
        elif columns and len(classes) > columns:
            raise ValueError(
                f"y_true has shown {len(classes)} classes, but y_pred scores {columns}."
            )
    return Outline(readings, classes, first.group_sample)


def _merged_rows(parts: Sequence[tuple[KeptRows, Array]]) -> KeptRows:
    kept = [rows._replace(groups=places.astype(np.int32)[rows.groups]) for rows, places in parts]
    if any(rows.weights is not None for rows in kept):
        kept = [r._replace(weights=np.ones(len(r.y))) if r.weights is None else r for r in kept]
    fields: list[Any] = [
        None if f[0] is None else np.concatenate(f) for f in zip(*kept, strict=True)
    ]
    return KeptRows(*fields)


def _merged_model(
    parts: list[tuple[ModelSummary, Array]], reading: Reading, groups: int
) -> ModelSummary:
    first = parts[0][0]
    cells = {
        need: need.merge([(m.cells[need], own) for m, own in parts], groups) for need in first.cells
    }
    scores = {
        mode: [
            KeptScores.join(
                [m.scores[mode][index].regrouped(own, groups) for m, own in parts], groups
            )
            for index in range(len(stores))
        ]
        for mode, stores in first.scores.items()
    }
    rows = first.rows and _merged_rows([(m.rows, own) for m, own in parts if m.rows])
    return ModelSummary(reading, cells, scores, rows)


def merge(summaries: Sequence[Summary], requests: Requests) -> Summary:
    if len(summaries) == 1:
        return summaries[0]
    outlines = [summary.outline() for summary in summaries]
    outline = functools.reduce(lambda a, b: join_outlines(a, b, requests), outlines)
    keys = [summary.groups for summary in summaries if summary.groups is not None]
    groups, places = (
        _united_groups(keys) if keys else (None, [np.zeros(1, np.int64)] * len(summaries))
    )
    sizes = np.zeros(1 if groups is None else len(groups), np.int64)
    for summary, own in zip(summaries, places, strict=True):
        sizes[own] += summary.sizes
    models = {
        name: _merged_model(
            [(s.models[name], own) for s, own in zip(summaries, places, strict=True)],
            reading,
            len(sizes),
        )
        for name, reading in outline.readings.items()
    }
    return Summary(groups, sizes, outline.classes, any(s.has_weight for s in summaries), models)


def _all_cells(model: ModelSummary, requests: Requests, groups: int) -> dict[Need, Cells]:
    cells = dict(model.cells)
    for mode, stores in model.scores.items():
        rankings = [store.ranking(groups) for store in stores]
        needs = (n for n in requests.needs if isinstance(n, Ranked) and n.mode == mode)
        cells.update((need, need.reduce(rankings)) for need in needs)
    if model.rows is not None:
        order, segments = partition(model.rows.groups, groups)
        y, p, weights = (take_rows(each, order if groups > 1 else None) for each in model.rows[:3])
        view = View(Truth(y, weights, segments, requests.settings), p, model.reading)
        cells.update((need, filled(need, view)) for need in requests.needs if need.kept == ROWS)
    return cells


def try_formulas(summary: Summary, requests: Requests) -> None:
    """Raise now what the formulas would raise at the end of a long stream."""
    ready = [r for r in requests.items if all(need.kept == CELLS for need in r.plan.needs)]
    for model in summary.models.values():
        context = Context(requests.settings, model.reading, summary.classes, summary.sizes)
        finishing.apply_formulas(ready, model.cells, context)


def conclude(summary: Summary, requests: Requests) -> Results:
    if not summary.has_weight:
        require_some_weight(np.zeros(1))
    by_model = []
    for model in summary.models.values():
        finishing.require_settled(model.reading, summary.classes)
        context = Context(requests.settings, model.reading, summary.classes, summary.sizes)
        cells = _all_cells(model, requests, len(summary.sizes))
        by_model.append(finishing.apply_formulas(requests.items, cells, context))
    layout = finishing.lay_out(requests, list(summary.models), context, summary.groups)
    return Results(layout, {"value": [np.stack(each) for each in zip(*by_model, strict=True)]})
