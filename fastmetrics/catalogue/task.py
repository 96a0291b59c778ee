"""The truth of an evaluation, read once and shared by every model and metric."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.arrays import require_finite, to_vector_or_matrix, to_weights
from fastmetrics.inputs.classes import Encoded, encode, preview, to_label_list, unite
from fastmetrics.inputs.containers import Categories
from fastmetrics.inputs.groups import encode_groups
from fastmetrics.inputs.options import check_choice, check_number, check_pos_label
from fastmetrics.inputs.targets import read_target, resolve_positive, to_indicator
from fastmetrics.states.segments import Segments, partition, take_rows


@dataclass(frozen=True)
class Settings:
    """How to read predictions. Equal settings give states that can be merged."""

    labels: tuple[Any, ...] | None = None
    pos_label: Any = None
    threshold: float | None = None
    kind: str | None = None

    @classmethod
    def checked(
        cls, labels: Any = None, pos_label: Any = None, threshold: Any = None, kind: Any = None
    ) -> "Settings":
        check_pos_label(pos_label)
        check_choice("kind", kind, ("label", "score", "value", None))
        return cls(
            None if labels is None else tuple(to_label_list(labels).tolist()),
            pos_label,
            None if threshold is None else check_number("threshold", threshold, -math.inf),
            kind,
        )

    def positive(self, classes: Array) -> Any:
        return resolve_positive(self.with_labels(classes), self.pos_label)

    def with_labels(self, classes: Array) -> Array:
        if self.labels is None:
            return classes
        return union(classes, np.unique(to_label_list(self.labels)), ("y_true", "labels"))

    def binary_classes(self, classes: Array) -> tuple[Any, Any]:
        """The negative class, or None if none has shown, and the positive one."""
        known = self.with_labels(classes)
        if len(known) > 2:
            raise ValueError(
                f"y_true has {len(known)} classes, {preview(known)}, but the predictions are one "
                "score a row. Give labels, or a column of scores for each class; for regression, "
                "ask for regression metrics."
            )
        positive = self.positive(classes)
        others = [label for label in known.tolist() if label != positive]
        return others[0] if others else None, positive


def union(first: Any, second: Any, names: tuple[str, str]) -> Any:
    """The ascending classes of both. Either may be None."""
    if first is None or second is None:
        return second if first is None else first
    return unite((first, second), names)[0]


class Truth:
    """The true values with their weights and groups. Rows are in order of group."""

    def __init__(
        self,
        column: Any,
        weights: Array | None,
        segments: Segments,
        settings: Settings,
        groups: Array | None = None,
        order: Array | None = None,
    ) -> None:
        self.column, self.weights, self.segments = column, weights, segments
        self.settings, self.groups, self.order = settings, groups, order
        self.rows, self.multilabel = column.shape[0], column.ndim == 2
        self.earlier_classes: Array | None = None  # those of the rest of a stream

    @classmethod
    def read(cls, y_true: Any, by: Any, sample_weight: Any, settings: Settings) -> "Truth":
        column = read_target(y_true, "y_true")
        rows = column.shape[0]
        weights = to_weights(sample_weight, rows)
        require_finite(sample_weight=weights)
        if by is None or not rows:
            return cls(column, weights, Segments.whole(rows), settings)
        groups = encode_groups(by, rows, "by")
        order, segments = partition(groups.codes, len(groups.classes))
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "UT":
            column = Categories(*encode(column, "y_true"))  # codes are cheaper to move
        return cls(
            take_rows(column, order),
            take_rows(weights, order),
            segments,
            settings,
            groups.classes,
            order,
        )

    def knowing(self, classes: Array | None) -> "Truth":
        """The same rows, as part of data that also has `classes`."""
        truth = Truth(
            self.column, self.weights, self.segments, self.settings, self.groups, self.order
        )
        truth.earlier_classes = classes
        return truth

    def ungrouped(self) -> "Truth":
        """The rows in their original order, as one group."""
        back = None if self.order is None else np.argsort(self.order)
        column, weights = take_rows(self.column, back), take_rows(self.weights, back)
        return Truth(column, weights, Segments.whole(self.rows), self.settings).knowing(
            self.earlier_classes
        )

    @functools.cached_property
    def encoded(self) -> Encoded:
        if self.multilabel:
            return Encoded(np.arange(self.column.shape[1]), to_indicator(self.column, "y_true"))
        return encode(self.column, "y_true")

    @property
    def is_encoded(self) -> bool:
        return "encoded" in self.__dict__

    @functools.cached_property
    def classes(self) -> Array:
        return union(self.encoded.classes, self.earlier_classes, ("y_true", "earlier rows"))

    @functools.cached_property
    def for_counting(self) -> Any:
        """Numbers are counted where they lie; other labels are encoded just once."""
        numeric = isinstance(self.column, np.ndarray) and self.column.dtype.kind in "iubf"
        return self.column if numeric or self.multilabel else self.encoded

    @functools.cached_property
    def positive_rows(self) -> Array:
        return self.encoded.rows_of(self.settings.binary_classes(self.classes)[1])

    @functools.cached_property
    def numbers(self) -> Array:
        return to_vector_or_matrix(as_array(self.column), "y_true")


def as_array(column: Any) -> Any:
    return column.expand() if isinstance(column, Categories) else column
