"""Decides whether a model's predictions are labels, scores or plain values."""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.classes import encode, holds_text, mark_binary
from fastmetrics.inputs.targets import default_positive

LABEL, SCORE, VALUE = "label", "score", "value"


class Reading(NamedTuple):
    kind: str
    columns: int = 0  # of a matrix
    multilabel: bool = False
    either: bool = False  # labels 0 and 1 with 1 positive, which read the same as scores
    doubtful: bool = False  # whole floats, taken as labels although some are no class's


class UndecidedError(Exception):
    """The reading depends on classes that the stream has not shown yet."""


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "iubf"


def has_fractions(values: Array) -> bool:
    """Whether any value is not a whole number, NaN included."""
    if values.dtype.kind != "f" or not values.size:
        return False
    if not float(values.item(0)).is_integer():
        return True
    return any((np.floor(part) != part).any() for part in (values[:1024], values))


def _positive_or_none(classes: Array, settings: Settings) -> Any:
    return default_positive(classes) if settings.pos_label is None else settings.pos_label


def _read_whole_numbers(
    truth: Truth, predicted: Array, wants: frozenset[str], complete: bool
) -> Reading:
    settings = truth.settings
    classes = settings.with_labels(truth.classes)
    positive = _positive_or_none(classes, settings)
    known = set(classes.tolist()) | ({positive} - {None})
    values = set(encode(predicted, "y_pred").classes.tolist())
    if positive == 1 and known | values <= {0, 1}:
        return Reading(LABEL, either=True)
    if values <= known or len(classes) > 2:
        return Reading(LABEL)
    if len(known) < 2 and not complete:
        raise UndecidedError
    is_float = predicted.dtype.kind == "f"
    # Integers stay labels for any metric on labels, whichever other metrics are asked for.
    for_scores = SCORE in wants and (is_float or LABEL not in wants)
    if (
        for_scores
        or settings.threshold is not None
        or (is_float and positive is not None and values <= {0, 1})
    ):
        return Reading(SCORE)
    return Reading(LABEL, doubtful=is_float and not holds_text(classes))


def decide(
    truth: Truth,
    predicted: Any,
    wants: frozenset[str],
    earlier: Reading | None = None,
    complete: bool = True,
) -> Reading:
    """The reading for metrics that take `wants`, after a stream's `earlier` batches."""
    columns, kind = predicted.shape[1] if predicted.ndim == 2 else 0, truth.settings.kind
    if LABEL not in wants and SCORE not in wants:
        return Reading(VALUE, columns, truth.multilabel)
    if kind == VALUE:
        raise ValueError('kind="value" is for regression, but a metric needs labels or scores.')
    if kind is None and earlier is not None and earlier.kind == SCORE:
        kind = SCORE
    if truth.multilabel:
        if kind is None and _is_numeric(predicted) and mark_binary(predicted.reshape(-1)) is None:
            kind = SCORE
        return Reading(kind or LABEL, columns, True, either=kind != SCORE)
    if columns:
        if kind == LABEL:
            raise ValueError(
                f'y_pred has {columns} columns, but kind="label" needs one label a row.'
            )
        if not complete and truth.settings.labels is None and len(truth.classes) < columns:
            raise UndecidedError
        return Reading(SCORE, columns)
    if kind == SCORE or not _is_numeric(predicted):
        return Reading(kind or LABEL)
    if kind is None and has_fractions(predicted):
        return Reading(SCORE)
    plain_labels = predicted.dtype.kind != "f" and truth.settings.threshold is None
    if SCORE not in wants and (plain_labels or kind == LABEL):
        return Reading(LABEL)
    reading = _read_whole_numbers(truth, predicted, wants, complete or kind == LABEL)
    return Reading(LABEL, either=reading.either) if kind == LABEL else reading


def reconcile(first: Reading | None, second: Reading | None, settings: Settings) -> Reading | None:
    """The reading of two parts of one stream, if their states mean the same."""
    if first is None or second is None or first == second:
        return first or second
    if first[:3] == second[:3]:
        either, doubtful = first.either and second.either, first.doubtful or second.doubtful
        return first._replace(either=either, doubtful=doubtful)
    labels, scores = sorted((first, second))
    cuts_between = settings.threshold is None or 0 < settings.threshold <= 1
    if labels.either and cuts_between and labels[1:3] == scores[1:3]:
        return scores
    shown = [
        f"{r.columns} columns of {r.kind}s" if r.columns else f"{r.kind}s" for r in (first, second)
    ]
    raise ValueError(
        f"Earlier predictions were read as {shown[0]}, but these as {shown[1]}. Keep their form "
        'the same throughout, or settle it with kind="label" or kind="score".'
    )
