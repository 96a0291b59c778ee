"""`evaluate` on Dask: summarise each partition, and merge in a tree."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError, UndecidedError
from fastmetrics.evaluation import summaries
from fastmetrics.evaluation.graphs import Graph
from fastmetrics.evaluation.models import (
    UNNAMED,
    default_metrics,
    for_each_model,
    named,
    open_batch,
    read_truth,
    survey_models,
)
from fastmetrics.evaluation.per_key import conclude_per_key, with_keys_as_groups
from fastmetrics.evaluation.ranges import merge_by_range
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.streams import SETTLING_ROWS
from fastmetrics.evaluation.summaries import Summary
from fastmetrics.inputs.beside import pick_columns
from fastmetrics.inputs.reading import VALUE, Reading, Settings, decide
from fastmetrics.inputs.surveys import Survey, joined
from fastmetrics.inputs.tables import Truth

RANGE_ROWS = 1 << 22  # scores that one task sorts
_Partition = dict[Any, Any]  # a model's key is ``(name,)``, and a column's ``("columns", name)``


class _Surveyed(NamedTuple):
    truth: Survey
    models: dict[Any, Survey]
    rows: int


class _Reader(NamedTuple):
    """What is known of the whole data when a partition is read."""

    settings: Settings
    has_classes: bool
    is_mapping: bool
    has_keys: bool  # of `per`
    models: Any = ()
    classes: Array | None = None

    def open(self, part: _Partition) -> tuple[Truth, dict[Any, Survey]]:
        models, columns = (
            {key[-1]: data for key, data in part.items() if type(key) is tuple and len(key) == size}
            for size in (1, 2)
        )
        data, by = models if self.is_mapping else models[UNNAMED], part.get("by")
        truth = read_truth(
            *(part["y_true"], data, self.settings, self.has_classes, self.classes),
            by=by,
            sample_weight=part.get("sample_weight"),
            columns=columns,
        )
        if part.get("per") is not None and truth.rows:
            truth = with_keys_as_groups(truth, part["per"])
        return truth, survey_models(truth, data, self.settings, self.has_classes, self.models)

    def survey(self, part: _Partition) -> _Surveyed | None:
        truth, models = self.open({**part, "by": None, "per": None})
        if not truth.rows or not truth.has_weight:
            return None
        return _Surveyed(
            truth.survey.detached(),
            for_each_model(models, lambda _, own: own.detached()),
            truth.rows,
        )


def _join(found: list[_Surveyed | None]) -> _Surveyed | None:
    if not (parts := [each for each in found if each is not None]):
        return None
    if any(each.models.keys() != parts[0].models.keys() for each in parts):
        raise ValueError(
            "The columns of predictions may be classes or models. Pass a mapping of models."
        )
    models = {name: joined([each.models[name] for each in parts]) for name in parts[0].models}
    return _Surveyed(
        joined([each.truth for each in parts]), models, sum(each.rows for each in parts)
    )


def _summarise(
    part: _Partition,
    reader: _Reader,
    requests: Requests,
    readings: Mapping[Any, Reading],
    final: bool,
) -> Summary | None:
    truth, models = reader.open(part)
    requests.require_weights_allowed(truth.weights)
    if not truth.rows or not truth.has_weight:
        return summaries.weightless(truth, models) if truth.rows else None
    if final:
        return summaries.summarise_as(truth, models, readings, requests)
    batches = for_each_model(
        models, lambda name, own: open_batch(truth, own, requests, readings.get(name), False)
    )
    return summaries.summarise(truth, batches, requests)


def _run(
    graph: Graph, reader: _Reader, requests: Requests, seen: _Surveyed | None, final: bool
) -> Results:
    """`seen` is the survey of all the rows if it is `final`, or else of the first partition's."""
    readings, values = {}, graph.largest or 0
    if seen is not None:
        settings, wants = requests.settings, requests.wants
        readings = for_each_model(
            seen.models, lambda _, own: decide(seen.truth, own, settings, wants, None, final)
        )
        if (
            not final
            and seen.rows < SETTLING_ROWS
            and not all(r.settled for r in readings.values())
        ):
            raise UndecidedError
        reader = reader._replace(
            models=tuple(readings), classes=seen.truth.values if requests.has_classes else None
        )
        rows = seen.rows * (1 if final else len(graph.partitions))
        values = values * len(readings) or rows * sum(
            own.columns or 1 for own in seen.models.values()
        )
    summarise = functools.partial(
        _summarise, reader=reader, requests=requests, readings=readings, final=final
    )
    merge = functools.partial(summaries.merge, requests=requests)
    leaves = [graph.task(summarise, part) for part in graph.partitions]
    if values > RANGE_ROWS and any(state.ranks_scores for state in requests.states):
        whole = merge_by_range(graph, leaves, merge, requests, math.ceil(values / RANGE_ROWS))
    else:
        whole = graph.tree(merge, leaves)
    return graph.compute(graph.task(_conclude, whole, requests, reader.has_keys)).warned()


def _conclude(summary: Summary | None, requests: Requests, has_keys: bool) -> Results:
    if summary is None:
        raise ValueError("y_true is empty. A metric needs a row or more.")
    return (conclude_per_key if has_keys else summaries.conclude)(summary, requests)


def evaluate_on_dask(
    y_true: Any,
    predictions: Any,
    requests: Requests | None,
    settings: Settings,
    by: Any,
    sample_weight: Any,
    per: Any = None,
    columns: Any = None,
) -> Results:
    if per is not None and (sample_weight is not None or not settings.exact):
        raise InvalidArgumentError("On Dask, per takes neither sample_weight nor exact=False.")
    inputs: dict[Any, Any] = {
        "y_true": y_true,
        "by": by,
        "per": per,
        "sample_weight": sample_weight,
    }
    names = {key: key for key in inputs}
    for name, data in named(predictions).items():
        inputs[name,], names[name,] = data, f"y_pred of {name!r}"
    for name, data in pick_columns(columns, requests.column_names if requests else ()).items():
        inputs["columns", name], names["columns", name] = data, f"the column {name!r}"
    if requests is not None:
        requests.require_mergeable()
    graph = Graph({key: data for key, data in inputs.items() if data is not None}, names)
    has_classes = requests.has_classes if requests else settings.kind != VALUE
    reader = _Reader(settings, has_classes, isinstance(predictions, Mapping), per is not None)
    if requests is not None and not has_classes:
        return _run(graph, reader, requests, None, False)
    surveys = [graph.task(reader.survey, part) for part in graph.partitions]
    if requests is not None and (first := graph.compute(surveys[0])) is not None:
        # The first partition nearly always shows how to read all, and each of the others checks.
        with contextlib.suppress(ValueError):
            return _run(graph, reader, requests, first, False)
    seen = graph.compute(graph.tree(_join, surveys))
    if requests is None:
        if seen is None:
            raise ValueError("y_true is empty, or sample_weight is zero in every row.")
        requests = Requests(default_metrics(seen.truth, seen.models, settings), settings)
    return _run(graph, reader, requests, seen, True)
