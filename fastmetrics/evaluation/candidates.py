"""Scores many small models together, as the groups of one long model.

Filling a small model's states costs more in Python than in the kernels. Models are stacked only
where that can't change how any of them is read or counted.
"""

import collections
import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmetrics.engines.groups import Groups
from fastmetrics.evaluation.models import open_batch
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill
from fastmetrics.inputs.reading import LABEL, SCORE
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import Truth

MAX_ROWS, MIN_MODELS = 4096, 16
_STACK_CELLS = 1 << 16


def _repeated(truth: Truth, times: int) -> Truth:
    weights = None if truth.weights is None else np.tile(truth.weights, times)
    long, groups = Truth(np.tile(truth.survey.column, times), None, weights, False), truth.groups
    long.groups = Groups(times, each=truth.rows)
    if groups is not None:
        codes = np.arange(times, dtype=np.int32)[:, None] * groups.count + groups.codes
        long.groups = Groups(times * groups.count, codes.ravel())
    return long


def _score(long: Truth, stack: np.ndarray, requests: Requests) -> list[Column] | None:
    batch = open_batch(long, Survey(stack.ravel(), "y_pred"), requests)
    if batch.reading.kind == SCORE and requests.settings.kind is None:
        heads = stack[:, :16]
        if stack.dtype.kind != "f" or not (np.floor(heads) != heads).any(axis=1).all():
            return None
    if batch.reading.kind == LABEL and not set(batch.predicted.values.tolist()) <= set(
        long.survey.values.tolist()
    ):
        return None
    return apply_formulas(requests, fill(batch, requests), True)


def score_stacked(
    truth: Truth, models: Mapping[Any, Survey], requests: Requests
) -> dict[Any, list[Column]]:
    """The models that suit stacking. The rest, and any with a fault, are left out."""
    if len(models) < MIN_MODELS or truth.rows > MAX_ROWS or not truth.survey.numeric:
        return {}
    if truth.survey.columns or not all(request.definition for request in requests.items):
        return {}
    by_dtype, scored = collections.defaultdict(list), {}
    for name, survey in models.items():
        if survey.numeric and not survey.columns:
            by_dtype[survey.column.dtype].append(name)
    size, long, count = _STACK_CELLS // truth.rows, None, len(truth.sizes)
    for members in by_dtype.values():
        for names in (members[start : start + size] for start in range(0, len(members), size)):
            stack = np.concatenate([models[name].column for name in names]).reshape(-1, truth.rows)
            if long is None or long.rows != stack.size:
                long = _repeated(truth, len(names))
            with contextlib.suppress(ValueError):
                for index, name in enumerate(
                    names if (columns := _score(long, stack, requests)) else ()
                ):
                    own = slice(index * count, (index + 1) * count)
                    scored[name] = [
                        Column(v[own], n if n is None else n[own]) for v, n in columns or ()
                    ]
    return scored
