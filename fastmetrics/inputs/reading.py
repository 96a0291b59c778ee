"""Decides how a table reads each model's predictions, or refuses to guess."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.errors import UndecidedError
from fastmetrics.inputs.classes import holds_text, preview, to_label_list, union
from fastmetrics.inputs.columns import classes_by_name
from fastmetrics.inputs.options import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_pos_label,
    is_number,
    refuse_option,
)
from fastmetrics.inputs.positives import default_positive, resolve_positive
from fastmetrics.inputs.surveys import Survey

LABEL, SCORE, LOGIT, VALUE = "label", "score", "logit", "value"
MANY_CLASSES = 20  # more whole numbers than this may as well be quantities
NEEDS_SCORES = (
    "The predictions are class labels, but a metric needs scores or probabilities. "
    'Pass those, or kind="score" if these are scores.'
)


@dataclass(frozen=True)
class Settings:
    """What the user says of the predictions. Equal settings give states that can be merged."""

    labels: tuple[Any, ...] | None = None
    pos_label: Any = None
    threshold: float | None = None
    kind: str | None = None
    ignore_index: Any = None
    class_axis: int | None = None
    exact: bool = True

    @classmethod
    def checked(
        cls,
        labels: Any = None,
        pos_label: Any = None,
        threshold: Any = None,
        kind: Any = None,
        ignore_index: Any = None,
        class_axis: Any = None,
        exact: Any = True,
    ) -> "Settings":
        check_pos_label(pos_label)
        check_choice("kind", kind, (LABEL, SCORE, LOGIT, VALUE, None))
        check_flag("exact", exact)
        if ignore_index is not None and not (
            is_number(ignore_index) or isinstance(ignore_index, str)
        ):
            refuse_option("ignore_index", ignore_index, "one label: a number or a string")
        if (
            kind == LOGIT
            and threshold is not None
            and not (is_number(threshold) and 0 < threshold < 1)
        ):
            refuse_option("threshold", threshold, 'a probability between 0 and 1 with kind="logit"')
        return cls(
            None if labels is None else tuple(to_label_list(labels).tolist()),
            pos_label,
            None if threshold is None else check_number("threshold", threshold, -math.inf),
            kind,
            math.nan if ignore_index != ignore_index else ignore_index,  # one NaN equals itself
            None if class_axis is None else check_integer("class_axis", class_axis, -32, 32),
            bool(exact),
        )

    @cached
    def _listed(self) -> Array | None:
        return None if self.labels is None else np.unique(to_label_list(self.labels))

    @cached
    def numbers_its_labels(self) -> int:
        """How many `labels` there are, if they are the numbers from 0 in order. Otherwise 0."""
        count = len(self.labels or ())
        return count * (self.labels == tuple(range(count)))

    def with_labels(self, classes: Array) -> Array:
        return (
            classes if self.labels is None else union(classes, self._listed, ("y_true", "labels"))
        )

    def evident_positive(self, classes: Array) -> Any:
        return default_positive(classes) if self.pos_label is None else self.pos_label

    def binary(self, classes: Array, fallback: Any = None) -> tuple[Array, Any]:
        """Both classes, with a stand-in for one that has not shown; and the one that is scored."""
        known = self.with_labels(classes)
        if len(known) > 2:
            raise ValueError(
                f"y_true has {len(known)} classes, {preview(known)}, but the predictions are one "
                "score a row. Give labels, or a column of scores for each class; for regression, "
                "ask for regression metrics."
            )
        positive = self.evident_positive(known)
        positive = resolve_positive(known, fallback if positive is None else positive)
        return padded(known, 2, positive), positive


def padded(classes: Array, count: int, positive: Any = None) -> Array:
    """`classes`, with made-up ones until there are `count`."""
    if len(classes) >= count:
        return classes
    known, numbers = classes.tolist(), itertools.chain([1, 0], itertools.count(2))
    spare = (f"not {known[0]} ({n})" for n in numbers) if holds_text(classes) else numbers
    fresh = (each for each in itertools.chain([positive], spare) if each not in (None, *known))
    for label in fresh:
        if label not in known and len(known := [*known, label]) == count:
            break
    return np.unique(to_label_list(known))


class Reading(NamedTuple):
    kind: str
    columns: int = 0  # of a matrix
    multilabel: bool = False
    one_hot: bool = False  # the truth is a matrix, but has one class a row
    differences: bool = False  # two columns that aren't probabilities
    either: bool = False  # labels 0 and 1 with 1 positive, which read the same as scores
    settled: bool = True  # False if more rows might well be read otherwise

    def __str__(self) -> str:
        form = "multilabel " * self.multilabel + "one-hot classes beside " * self.one_hot
        if self.columns == 2 and self.kind == SCORE and not self.multilabel:
            return form + f"2 columns of {'raw scores' if self.differences else 'probabilities'}"
        return form + (f"{self.columns} columns of " if self.columns else "") + f"{self.kind}s"


_VALUES = Reading(VALUE)


def require_classes(true: set[Any], predicted: set[Any]) -> None:
    """Refuse whole numbers, of more than two values, that may as well be quantities."""
    if len(true) > MANY_CLASSES or predicted - true:
        raise ValueError(
            f"The {len(true)} whole numbers in y_true may be classes or quantities. Pass "
            'kind="label" or kind="value", or name the metrics.'
        )


def is_regression(truth: Survey, models: list[Survey], settings: Settings) -> bool:
    """Which task the data is, when no metric says."""
    if (settings.kind, settings.labels, settings.pos_label, settings.threshold) != (None,) * 4:
        return settings.kind == VALUE
    if not truth.numeric or truth.columns or truth.fractions:
        return truth.fractions or (bool(truth.columns) and not truth.indicator)
    vectors = [each for each in models if each.numeric and not each.columns]
    if len(vectors) < len(models) or len(truth.values) <= 2:
        return False
    if any(each.fractions for each in vectors):
        return True
    predicted = {value for each in vectors for value in each.values.tolist()}
    require_classes(set(truth.values.tolist()), predicted)
    return False


def _whole_numbers(
    truth: Survey, predicted: Survey, settings: Settings, wants: frozenset[str]
) -> Reading:
    classes = settings.with_labels(truth.some_values())
    if len(classes) > 2 or (settings.kind == LABEL and SCORE not in wants):
        return Reading(LABEL)
    if (positive := settings.evident_positive(classes)) is not None:
        resolve_positive(classes, positive)
    known, values = {*classes.tolist(), positive} - {None}, set(predicted.some_values().tolist())
    if positive == 1 and known | values <= {0, 1}:
        cuts_between = settings.threshold is None or 0 < settings.threshold <= 1
        return Reading(LABEL, either=True, settled=cuts_between and 0 in known)
    are_classes = not holds_text(classes) and len(known | values) <= 2
    if settings.kind == LABEL or (are_classes and SCORE not in wants):
        return Reading(LABEL, settled=settings.kind == LABEL)
    if are_classes and (LABEL in wants or positive not in (None, max(known | values))):
        raise UndecidedError(NEEDS_SCORES)
    if LABEL in wants and settings.threshold is None:
        raise UndecidedError(
            f"The predictions are whole numbers, but not all among the classes {preview(classes)}"
            f"{', which are strings' * holds_text(classes)}. "
            'If they are scores, pass a threshold or kind="score"; if labels, pass kind="label".'
        )
    return Reading(SCORE)


def _require_column_numbers(classes: Array, columns: int) -> None:
    strays = classes if holds_text(classes) else classes[(classes < 0) | (classes >= columns)]
    if len(strays):
        raise ValueError(
            f"y_true holds {preview(strays)}, but the {columns} columns of logits are the classes "
            f"0 to {columns - 1}. Name their classes with labels, or leave a label out with "
            "ignore_index."
        )


def _logits(
    truth: Survey, predicted: Survey, settings: Settings, earlier: Reading | None
) -> Reading:
    columns = predicted.columns
    if not truth.columns:
        if columns:
            _class_scores(truth, predicted, settings)
        return Reading(SCORE, columns, differences=columns == 2)
    if settings.threshold is None and earlier is None and truth.one_hot:
        raise UndecidedError(
            "Each row of y_true has one label, so the logits may be for a softmax or for sigmoids. "
            "For a softmax pass the class numbers, y_true.argmax(1); for sigmoids, threshold=0.5."
        )
    return Reading(SCORE, columns, True)


def _class_scores(truth: Survey, predicted: Survey, settings: Settings) -> None:
    """Refuse a matrix whose columns can't be matched to classes."""
    if settings.kind == LABEL:
        raise ValueError(
            f'y_pred has {predicted.columns} columns, but kind="label" needs one label a row.'
        )
    classes = settings.with_labels(truth.values)
    named = classes_by_name(predicted.headers, classes, "y_pred") is not None
    if not named and settings.labels is None and settings.kind == LOGIT:
        return _require_column_numbers(classes, predicted.columns)
    if not named and settings.labels is None and len(classes) < predicted.columns:
        raise UndecidedError(
            f"y_true has {len(classes)} class(es), {preview(classes)}, but y_pred scores "
            f"{predicted.columns}. Name the class of each column with labels=."
        )
    if not named and predicted.headers is not None and not predicted.normalised:
        raise ValueError(
            "Some rows of y_pred sum to 1 and some don't, so its columns may be classes or "
            "models. Name them after the classes, or pass a mapping of models."
        )
    return None


def decide(
    truth: Survey,
    predicted: Survey,
    settings: Settings,
    wants: frozenset[str],
    earlier: Reading | None = None,
    complete: bool = True,
) -> Reading:
    """The reading for metrics that take the kinds in `wants`, after a stream's `earlier` one.

    Unless the data is `complete`, scores are not cut while the negative class has no name.
    """
    reading = _decide(truth, predicted, settings, wants, earlier)
    if not complete and reading.kind == SCORE and not reading.columns and LABEL in wants:
        known = settings.with_labels(truth.values)
        if len(known) == 1 and settings.evident_positive(known) in (None, known[0]):
            raise UndecidedError(f"y_true has shown only {preview(known)}. Pass both as labels=.")
    return reading


def _decide(
    truth: Survey,
    predicted: Survey,
    settings: Settings,
    wants: frozenset[str],
    earlier: Reading | None,
) -> Reading:
    columns, kind = predicted.columns, settings.kind
    if LABEL not in wants and SCORE not in wants:
        return Reading(VALUE, columns) if columns else _VALUES
    if kind == VALUE:
        raise ValueError('kind="value" is for regression, but a metric needs labels or scores.')
    if kind == LOGIT:
        return _logits(truth, predicted, settings, earlier)
    if kind is None and earlier is not None and earlier.kind == SCORE:
        kind = SCORE
    if truth.columns:
        may_be = settings.threshold is None and kind != LABEL and (not earlier or earlier.one_hot)
        if not (may_be and columns == truth.columns and truth.one_hot and predicted.normalised):
            kind = kind or (LABEL if predicted.indicator else SCORE)
            cuts_between = settings.threshold is None or 0 < settings.threshold <= 1
            return Reading(kind, columns, True, either=kind == LABEL, settled=cuts_between)
        return Reading(SCORE, columns, one_hot=True, settled=False)
    if columns:
        _class_scores(truth, predicted, settings)
        raw = columns == 2 and (bool(earlier and earlier.differences) or not predicted.normalised)
        return Reading(SCORE, columns, differences=raw, settled=raw or columns > 2)
    if kind == SCORE or not predicted.numeric or (kind is None and predicted.fractions):
        return Reading(SCORE if predicted.numeric else kind or LABEL)
    return _whole_numbers(truth, predicted, settings, wants)


def reconcile(first: Reading, second: Reading, settings: Settings) -> Reading:
    """The reading of two parts of one stream, if their states mean the same."""
    if first[:5] == second[:5]:
        return first._replace(either=first.either and second.either)
    labels, scores = sorted((first, second))
    cuts_between = settings.threshold is None or 0 < settings.threshold <= 1
    if labels.either and cuts_between and labels[1:5] == scores[1:5]:
        return scores
    raise ValueError(
        f"Earlier predictions were read as {first}, but these as {second}. Keep their form the "
        "same throughout, or settle it with kind or threshold."
    )
