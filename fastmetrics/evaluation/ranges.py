"""Exact rank statistics on Dask, by range of score, so that no process ever holds all the rows."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.evaluation.graphs import Graph
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.summaries import Summary
from fastmetrics.inputs.groups import Keys, united
from fastmetrics.states.rankings import KeptScores

_ROWS_A_SAMPLE = 4096
_Key = tuple[Any, int]  # a model, and the slot of a state
_Stores = dict[_Key, KeptScores]
_Arrays = dict[_Key, Array]


def _stores(summary: Summary | None, slots: tuple[int, ...]) -> _Stores:
    parts = (summary and summary.parts) or {}
    return {(name, slot): own[slot].scores for name, own in parts.items() for slot in slots}


def _replaced(summary: Any, slots: tuple[int, ...], fields: _Arrays | None = None) -> Any:
    """Without the scores, and with any `fields` that they came to."""
    if summary is None or summary.parts is None:
        return summary
    parts = {name: [*own] for name, own in summary.parts.items()}
    for name, slot in _stores(summary, slots):
        parts[name][slot] = parts[name][slot]._replace(
            scores=None, fields=fields and fields[name, slot]
        )
    return summary._replace(parts=parts)


def _samples(summary: Summary, slots: tuple[int, ...]) -> _Arrays:
    return {
        key: s.sample(s.rows // _ROWS_A_SAMPLE + 1).first
        for key, s in _stores(summary, slots).items()
    }


def _splitters(samples: list[_Arrays], ranges: int) -> _Arrays:
    levels, keys = np.arange(1, ranges) / ranges, {key for each in samples for key in each}
    pooled = {
        key: np.concatenate([[0.0], *(each[key] for each in samples if each)]) for key in keys
    }
    return {key: np.quantile(scores, levels, method="lower") for key, scores in pooled.items()}


def _split(
    summary: Summary, slots: tuple[int, ...], splitters: _Arrays, keys: Keys | None, ranges: int
) -> list[_Stores]:
    """The partition's scores by range, from the highest down, under the whole data's groups."""
    stores = _stores(summary, slots)
    if stores and keys is not None and summary.keys is not None:
        places = united([keys, summary.keys])[1][1]
        stores = {key: own.regrouped(places, len(keys.values)) for key, own in stores.items()}
    pieces = {key: own.split(splitters[key]) for key, own in stores.items()}
    return [{key: own[index] for key, own in pieces.items()} for index in range(ranges)]


def _class_weights(ranges: list[_Stores]) -> _Arrays:
    """As (ranges, lists, classes)."""
    return {key: np.array([each[key].class_weights() for each in ranges]) for key in ranges[0]}


def _added(parts: list[_Arrays]) -> _Arrays:
    parts = [each for each in parts if each]
    return {
        key: functools.reduce(np.add, [each[key] for each in parts])
        for own in parts[:1]
        for key in own
    }


def _fold(requests: Any, pieces: list[_Stores], index: int, weights: _Arrays) -> _Arrays:
    return {
        key: requests.states[key[1]].fold_range(
            KeptScores.join([each[key] for each in pieces if each]),
            own[:index].sum(axis=0),
            own.sum(axis=0),
        )
        for key, own in weights.items()
    }


def _join_folds(requests: Any, folds: list[_Arrays]) -> _Arrays:
    return {
        key: requests.states[key[1]].join_ranges([each[key] for each in folds]) for key in folds[0]
    }


def merge_by_range(
    graph: Graph, leaves: list[Any], merge: Callable[..., Any], requests: Requests, ranges: int
) -> Any:
    """The task of the whole summary, in which rank statistics are already folded."""
    task, slots = graph.task, tuple(i for i, s in enumerate(requests.states) if s.ranks_scores)
    # What is quick and frees a large input runs first, before a worker would spill that to disk.
    first = functools.partial(graph.task, urgent=True)
    whole = graph.tree(merge, [first(_replaced, leaf, slots) for leaf in leaves])
    splitters = task(_splitters, [first(_samples, leaf, slots) for leaf in leaves], ranges)
    keys = task(getattr, whole, "keys", None)
    split = [task(_split, leaf, slots, splitters, keys, ranges) for leaf in leaves]
    weights = graph.tree(_added, [first(_class_weights, each) for each in split])
    folds = [
        task(
            _fold,
            requests,
            [first(operator.getitem, each, index) for each in split],
            index,
            weights,
        )
        for index in range(ranges)
    ]
    return task(
        _replaced, whole, slots, graph.tree(functools.partial(_join_folds, requests), folds)
    )
