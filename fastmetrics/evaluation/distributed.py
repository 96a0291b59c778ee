"""`evaluate` on Dask: summarise each partition, and merge in a tree.

Exact areas are split by range of score, so that no process ever holds all the rows.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastmetrics.catalogue.needs import Cells, Need
from fastmetrics.catalogue.rank_needs import Ranked, RankedAreas
from fastmetrics.catalogue.reading import VALUE, Reading
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.ranks import NEGATIVE, POSITIVE
from fastmetrics.evaluation import summaries
from fastmetrics.evaluation.digests import digest, models_in
from fastmetrics.evaluation.graphs import Graph
from fastmetrics.evaluation.models import default_metrics, open_view
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.summaries import Summary
from fastmetrics.inputs.classes import unite
from fastmetrics.states.rankings import KeptScores

RANGE_ROWS = 1 << 22  # scores that one task sorts
_ROWS_A_SAMPLE = 4096

_Key = tuple[Any, str, int]  # model, mode, problem
_Stores = dict[_Key, KeptScores]


def _open(part: dict[Any, Any], settings: Settings) -> tuple[Truth, dict[Any, Any]]:
    truth = Truth.read(part["y_true"], part.get("by"), part.get("sample_weight"), settings)
    return truth, models_in(part)


def _summarise(
    part: dict[Any, Any], classes: Array | None, readings: dict[Any, Reading], requests: Requests
) -> Summary:
    truth, predictions = _open(part, requests.settings)
    return summaries.summarise(truth.knowing(classes), predictions, requests, readings, True)


def _stores(summary: Summary) -> _Stores:
    return {
        (name, mode, index): store
        for name, model in summary.models.items()
        for mode, stores in model.scores.items()
        for index, store in enumerate(stores)
    }


def _without_scores(summary: Summary) -> Summary:
    return summary._replace(
        models={name: m._replace(scores={}) for name, m in summary.models.items()}
    )


def _samples(summary: Summary) -> dict[_Key, Array]:
    return {
        key: s.sample(s.rows // _ROWS_A_SAMPLE + 1).scores for key, s in _stores(summary).items()
    }


def _splitters(samples: list[dict[_Key, Array]], ranges: int) -> dict[_Key, Array]:
    pooled = {key: np.concatenate([[0.0], *(each[key] for each in samples)]) for key in samples[0]}
    return {
        key: np.quantile(scores, np.arange(1, ranges) / ranges, method="lower")
        for key, scores in pooled.items()
    }


def _split(summary: Summary, splitters: dict[_Key, Array], groups: Array | None) -> list[_Stores]:
    """The partition's scores by range, from the highest down, under the whole data's groups."""
    count, places = 1, np.zeros(1, np.int64)
    if groups is not None and summary.groups is not None:
        count, places = len(groups), unite((groups, summary.groups), ("by", "by"))[1][1]
    pieces = {
        key: s.regrouped(places, count).split(splitters[key]) for key, s in _stores(summary).items()
    }
    return [dict(zip(pieces, each, strict=True)) for each in zip(*pieces.values(), strict=True)]


def _joined(pieces: list[_Stores], groups: int) -> _Stores:
    return {key: KeptScores.join([each[key] for each in pieces], groups) for key in pieces[0]}


def _weights_through(
    stores: _Stores, above: dict[_Key, Array] | None, groups: int
) -> dict[_Key, Array]:
    return {
        key: s.class_weights(groups) + (above[key] if above else 0.0) for key, s in stores.items()
    }


def _areas_through(
    stores: _Stores,
    above: dict[_Key, Array] | None,
    totals: dict[_Key, Array] | None,
    needs: list[RankedAreas],
    groups: int,
) -> dict[tuple[_Key, Need], Array]:
    """What one range adds to each need's areas."""
    added: dict[tuple[_Key, Need], Array] = {}
    for key, store in stores.items():
        ranking, start = store.ranking(groups), above[key] if above else np.zeros((groups, 2))
        for need in (each for each in needs if each.mode == key[1]):
            limits = (
                need.max_fpr * totals[key][:, NEGATIVE] if totals and need.max_fpr < 1 else None
            )
            areas = ranking.areas(limits, start)
            areas[:, [POSITIVE, NEGATIVE]] = store.class_weights(groups)
            added[key, need] = areas
    return added


def _summed(parts: list[dict[Any, Array]]) -> dict[Any, Array]:
    return {key: np.sum([each[key] for each in parts], axis=0) for key in parts[0]}


def _with_areas(summary: Summary, areas: dict[tuple[_Key, Need], Array]) -> Summary:
    problems: dict[tuple[Any, Need], list[Array]] = {}
    for ((name, _, _), need), array in areas.items():
        problems.setdefault((name, need), []).append(array)
    models = {
        name: model._replace(cells=dict(model.cells)) for name, model in summary.models.items()
    }
    for (name, need), arrays in problems.items():
        models[name].cells[need] = Cells(np.stack(arrays, axis=1))
    return summary._replace(models=models)


def _by_score_range(
    graph: Graph, parts: list[Any], merge: Callable[..., Any], needs: list[Any], ranges: int
) -> Any:
    task = graph.task
    whole = graph.tree(merge, [task(_without_scores, part) for part in parts])
    splitters = task(_splitters, [task(_samples, part) for part in parts], ranges)
    keys, groups = task(getattr, whole, "groups"), task(len, task(getattr, whole, "sizes"))
    split = [task(_split, part, splitters, keys) for part in parts]
    joined = [
        task(_joined, [task(operator.getitem, each, r) for each in split], groups)
        for r in range(ranges)
    ]
    above: list[Any] = [None]
    for stores in joined:
        above.append(task(_weights_through, stores, above[-1], groups))
    totals = above[-1] if any(need.max_fpr < 1 for need in needs) else None
    added = [
        task(_areas_through, *pair, totals, needs, groups)
        for pair in zip(joined, above[:-1], strict=True)
    ]
    return task(_with_areas, whole, graph.tree(_summed, added))


def evaluate_on_dask(
    y_true: Any,
    predictions: Mapping[Any, Any],
    metrics: Any,
    by: Any,
    sample_weight: Any,
    settings: Settings,
) -> Results:
    inputs: dict[Any, Any] = {"y_true": y_true, "by": by, "sample_weight": sample_weight}
    names = {key: key for key in inputs} | {(name,): f"y_pred of {name!r}" for name in predictions}
    inputs |= {(name,): data for name, data in predictions.items()}
    graph = Graph({key: data for key, data in inputs.items() if data is not None}, names)
    task, parts = graph.task, graph.partitions
    requests, classes, readings = None if metrics is None else Requests(metrics, settings), None, {}
    if requests is None or requests.wants != {VALUE}:
        telling = graph.compute(graph.tree(digest, [task(digest, [part]) for part in parts]))
        truth, samples = _open(telling, requests.settings if requests else settings)
        requests = requests or Requests(default_metrics(truth, samples), settings)
        readings = {
            name: open_view(truth, data, requests).reading for name, data in samples.items()
        }
        classes = None if requests.wants == {VALUE} else truth.classes
    summaries.require_streamable(requests)
    summarise = functools.partial(_summarise, classes=classes, readings=readings, requests=requests)
    merge = functools.partial(summaries.merge, requests=requests)
    leaves = [task(summarise, part) for part in parts]
    ranked = [need for need in requests.needs if isinstance(need, Ranked)]
    ranges = math.ceil(graph.largest * len(predictions) / RANGE_ROWS)
    if ranked and ranges > 1 and all(isinstance(need, RankedAreas) for need in ranked):
        whole = _by_score_range(graph, leaves, merge, ranked, ranges)
    else:
        whole = graph.tree(merge, leaves)
    return graph.compute(task(summaries.conclude, whole, requests)).warned()
