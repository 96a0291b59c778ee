"""Scores many small models together, as the groups of one long model.

Filling a small model's states costs more in Python than in the kernels. Models are stacked only
where that can't change how any of them is read or counted.
"""

import collections
import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastmetrics.engines.groups import Groups
from fastmetrics.evaluation.models import open_batch
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill
from fastmetrics.inputs.reading import LABEL, SCORE, Reading
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import Truth
from fastmetrics.metrics.definition import LISTS

MAX_ROWS, MIN_MODELS = 4096, 16
_STACK_CELLS, _SORTED_CELLS = 1 << 17, 1 << 16


def _repeated(truth: Truth, times: int) -> Truth:
    weights = None if truth.weights is None else np.tile(truth.weights, times)
    long, groups = Truth(np.tile(truth.survey.column, times), None, weights, False), truth.groups
    long.groups = Groups(times, each=truth.rows)
    if groups is not None:
        codes = np.arange(times, dtype=np.int32)[:, None] * groups.count + groups.codes
        long.groups = Groups(times * groups.count, codes.ravel())
    return long


def _score(
    long: Truth, stack: np.ndarray, requests: Requests
) -> tuple[Reading, list[Column]] | None:
    batch = open_batch(long, Survey(stack.ravel(), "y_pred"), requests)
    if batch.reading.kind == SCORE and requests.settings.kind is None:
        heads = stack[:, :16]
        if stack.dtype.kind != "f" or not (np.floor(heads) != heads).any(axis=1).all():
            return None
    if batch.reading.kind == LABEL:
        true, predicted = (set(each.values.tolist()) for each in (long.survey, batch.predicted))
        if predicted - true:
            return None
    columns = apply_formulas(requests, fill(batch, requests), True)
    return None if any(each.classes for each in columns) else (batch.reading, columns)


def score_stacked(
    truth: Truth, models: Mapping[Any, Survey], requests: Requests
) -> tuple[dict[Any, list[Column]], Reading | None]:
    """The models that suit stacking, and the reading of one. Any with a fault is left out."""
    scored: dict[Any, list[Column]] = {}
    suits = truth.rows <= MAX_ROWS and truth.survey.numeric and not truth.survey.columns
    suits = suits and type(truth.survey.column) is np.ndarray
    suits = suits and requests.settings.exact and not truth.of_logits and not truth.columns
    if not suits or not all(
        request.definition and request.takes != LISTS for request in requests.items
    ):
        return scored, None
    by_dtype, reading = collections.defaultdict(list), None
    for name, survey in models.items():
        if survey.numeric and not survey.columns:
            by_dtype[survey.column.dtype].append(name)
    sorts = any(state.ranks_scores for state in requests.states)
    size, long, count = (
        (_SORTED_CELLS if sorts else _STACK_CELLS) // truth.rows,
        None,
        len(truth.sizes),
    )
    for members in by_dtype.values():
        for names in (members[start : start + size] for start in range(0, len(members), size)):
            stack = np.concatenate([models[name].column for name in names]).reshape(-1, truth.rows)
            if long is None or long.rows != stack.size:
                long = _repeated(truth, len(names))
            with contextlib.suppress(ValueError):
                if found := _score(long, stack, requests):
                    reading, columns = found
                    by_metric = [_by_model(column, count) for column in columns]
                    scored.update(zip(names, map(list, zip(*by_metric, strict=True)), strict=True))
    return scored, reading


def _by_model(column: Column, groups: int) -> Iterator[Column]:
    values = column.values.reshape(-1, groups)
    notes = itertools.repeat(None) if column.notes is None else column.notes.reshape(-1, groups)
    return map(Column, values, notes)
