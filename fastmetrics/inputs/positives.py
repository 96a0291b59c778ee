"""Which of two classes is the positive one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.errors import warn
from fastmetrics.inputs.classes import Encoded, holds_text, preview, to_label_list
from fastmetrics.inputs.columns import align_with_columns
from fastmetrics.inputs.options import check_pos_label, refuse_option


@dataclass(frozen=True)
class TablesPositive:
    """The `pos_label` of a metric that has none of its own: the table's, if that has one."""

    label: Any = None
    doubtful: bool = False  # the table's `labels` show that none is evident


def own_label(pos_label: Any) -> Any:
    """The metric's own `pos_label`, checked, or None."""
    if isinstance(pos_label, TablesPositive):
        return None
    check_pos_label(pos_label)
    return pos_label


def require_binary(classes: Array, remedy: str, name: str = "y_true") -> None:
    if len(classes) > 2:
        raise ValueError(f"{name} has {len(classes)} classes, {preview(classes)}. {remedy}")


def default_positive(classes: Array) -> int | None:
    """1 for labels within {0, 1} or {-1, 1}, where nobody could mean another class."""
    return 1 if classes[:3].tolist() in ([0, 1], [-1, 1], [0], [-1], [1]) else None


def resolve_positive(classes: Array, pos_label: Any) -> Any:
    """The positive class. It must occur, unless only one class does."""
    check_pos_label(pos_label)
    if pos_label is None and (pos_label := default_positive(classes)) is None:
        raise ValueError(
            f"The labels are {preview(classes)}, so the positive class is not evident. "
            "Name it with pos_label."
        )
    if len(classes) > 1 and pos_label not in classes.tolist():
        raise ValueError(
            f"pos_label is {pos_label!r}, which is not among the labels {preview(classes)}. "
            "Set it to the positive class."
        )
    return pos_label


def positive_of_counts(classes: Array, pos_label: Any) -> Any:
    """For a metric on labels, which never guesses it outside a table."""
    if isinstance(pos_label, TablesPositive):
        if pos_label.label is not None or not pos_label.doubtful:
            return resolve_positive(classes, pos_label.label)
        pos_label = None
    if pos_label is None:
        refuse_option("pos_label", None, "the positive class")
    return resolve_positive(classes, pos_label)


# The plain functions' rules for a vector of scores, which are scikit-learn's. Each takes the
# truth, `labels`, `pos_label` and the scores' name, and marks the positive rows.


def _require_two(truth: Encoded, name: str) -> None:
    if len(truth.classes) > 2:
        require_binary(truth.classes, f"Give {name} a column for each class.")


def greater_class(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    _require_two(truth, name)
    return truth.codes.astype(bool, copy=False)


def named_class(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    _require_two(truth, name)
    return truth.rows_of(resolve_positive(truth.classes, pos_label))


def named_against_rest(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    if pos_label is None:
        require_binary(truth.classes, "Name the one to rank against the rest with pos_label.")
    return truth.rows_of(resolve_positive(truth.classes, pos_label))


def greater_listed(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    if labels is not None:
        given, labels = to_label_list(labels), np.unique(to_label_list(labels))
        if len(labels) == 2 and given.tolist() != labels.tolist():
            warn(f"labels is {preview(given)}, but {name} is taken to score {labels[1]}.")
    return align_with_columns(truth, labels, 2, name).codes.astype(bool, copy=False)


def named_or_greater(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    _require_two(truth, name)
    classes = truth.classes
    if pos_label is None and labels is not None and len(classes) == 1:  # then the only clue
        classes = align_with_columns(truth, np.unique(to_label_list(labels)), 2, name).classes
    if pos_label is None and default_positive(classes) is None and not holds_text(classes):
        pos_label = classes.tolist()[-1]
    return truth.rows_of(resolve_positive(classes, pos_label))


def greater_or_evident(truth: Encoded, labels: Any, pos_label: Any, name: str) -> Array:
    if labels is None and len(truth.classes) == 1:
        if default_positive(truth.classes) is None:
            raise ValueError(
                f"y_true holds only {preview(truth.classes)}, which may be the positive class or "
                "the negative one. List both in labels."
            )
        return truth.rows_of(1)
    ascending = None if labels is None else np.unique(to_label_list(labels))
    return greater_listed(truth, ascending, None, name)
