"""Matches the columns of a matrix of predictions to classes, or to the columns of the truth."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inputs.classes import Encoded, holds_text, locate, preview, to_label_list
from fastmetrics.inputs.frames import column_names


class ClassScores(NamedTuple):
    """Scores whose classes are known: one for each column, or for a vector the positive last."""

    scores: Any
    classes: Array


def _without_stems(names: list[str]) -> Iterator[list[str]]:
    """The names, less each part that they all share at the start or at the end."""
    yield names
    for size in range(1, min(map(len, names))):
        if len({name[:size] for name in names}) == 1:
            yield [name[size:] for name in names]
        if len({name[-size:] for name in names}) == 1:
            yield [name[:-size] for name in names]


def _as_labels(names: list[str], classes: Array) -> list[Any]:
    """The names in the type of the classes, or nothing if they can't all be."""
    if holds_text(classes):
        spelled = {label.casefold(): label for label in classes.tolist()}
        folded = [spelled.get(name.casefold()) for name in names]
        return folded if None not in folded and len(spelled) == len(classes) else names
    words = {"false": 0, "true": 1}
    with contextlib.suppress(ValueError):
        found = [words.get(name.casefold(), name) for name in names]
        return [int(str(each).removesuffix(".0")) for each in found]
    return []


def classes_by_name(names: Sequence[Any] | None, classes: Array, name: str) -> Array | None:
    """The class of each column, if their names, alone or beside a shared stem, cover `classes`."""
    if names is None:
        return None
    wanted, partly = set(classes.tolist()), None
    for rests in _without_stems([str(each) for each in names]):
        labels = _as_labels(rests, classes)
        if wanted <= set(labels) and len(set(labels)) == len(names):
            return to_label_list(labels).astype(object if holds_text(classes) else np.int64)
        if holds_text(classes) and len(labels) == len(classes):
            pairs = zip(labels, classes.tolist(), strict=True)
            partly = next((own for own, at in pairs if own in wanted and own != at), partly)
    if partly is not None:
        raise ValueError(
            f"The columns of {name} are {list(names)[:6]}. One is named after {partly!r}, "
            f"but lies elsewhere among the sorted classes {preview(classes)}. Name each column "
            "after its class, or pass an array with the columns in sorted order."
        )
    return None


def in_class_order(scores: Array, classes: Array) -> tuple[Array, Array]:
    """The columns in ascending order of their `classes`, and those classes."""
    order = np.argsort(classes)
    return scores if (np.diff(order) == 1).all() else scores[:, order], classes[order]


def in_order_of(truth_names: Sequence[Any] | None, names: Sequence[Any] | None, matrix: Any) -> Any:
    """Two frames with the same names pair by name."""
    if truth_names is None or names is None or truth_names == names:
        return matrix
    places = {name: place for place, name in enumerate(names)}
    if len(places) < len(names) or places.keys() != set(truth_names):
        return matrix
    return matrix[:, [places[name] for name in truth_names]]


def paired_columns(y_true: Any, y_pred: Any, matrix: Any) -> Any:
    """`matrix`, which was read from `y_pred`, with its columns in the order of the truth's."""
    names = column_names(y_pred)
    return matrix if names is None else in_order_of(column_names(y_true), names, matrix)


def align_with_columns(truth: Encoded, labels: Any, columns: int, name: str) -> Encoded:
    """Recode `truth` as column numbers. Columns are in ascending order of class."""
    if labels is None:
        if len(truth.classes) != columns:
            raise ValueError(
                f"y_true has {len(truth.classes)} class(es), {preview(truth.classes)}, but {name} "
                f"scores {columns}. Give it a column for each class, and list any classes that "
                "y_true lacks in labels."
            )
        return truth
    given = to_label_list(labels)
    classes = np.unique(given)
    if len(classes) != columns:
        raise ValueError(
            f"labels has {len(classes)} class(es), but {name} scores {columns}. "
            "List the class of each column."
        )
    if len(given) != len(classes) or (given != classes).any():
        raise ValueError(
            f"labels is {preview(given)}, which does not strictly ascend, so it is ambiguous "
            f"whether the columns of {name} follow that order or the sorted one. Sort labels, and "
            "the columns with them."
        )
    places = locate(truth.classes, classes, ("y_true", "labels"))
    if places.min() < 0:
        raise ValueError(
            f"y_true holds {preview(truth.classes[places < 0])}, but {name} scores only the labels "
            f"{preview(classes)}. Give it a column for every class."
        )
    return Encoded(classes, truth.recoded(places))
