"""Needs for confusion counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmetrics.catalogue.needs import Cells, Context, Need, Placed
from fastmetrics.catalogue.reading import SCORE
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.classes import comparable, locate, to_label_list, unite
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.states.counts import (
    Counts,
    Table,
    count_classes,
    encode_together,
    require_table_fits,
)
from fastmetrics.states.indicators import count_by_label, count_by_row
from fastmetrics.states.segments import margins_by_segment, tally

_NAMES = ("these labels", "earlier labels")


def predictions(view: View) -> tuple[Any, Any]:
    return view.labelled()


def exact_matches(view: View) -> tuple[Any, Any]:
    """For multilabel data, a pair whose TP are the rows that are right in every label."""
    by_row = count_by_row(*view.labelled())
    return np.zeros(view.truth.rows, bool), by_row.fp + by_row.fn != 0


def truth_alone(view: View) -> tuple[Any, Any]:
    truth = view.truth.encoded.codes if view.reading.multilabel else view.truth.encoded
    return truth, truth


def is_matrix(column: Any) -> bool:
    return getattr(column, "ndim", 1) == 2


def dense_columns(matrix: Any) -> Array:
    return (matrix.toarray() != 0 if is_sparse(matrix) else matrix).T


def label_cells(margins: Sequence[Array]) -> Cells:
    """Multilabel cells, from each label's (…, 3, 2) margins of its own 0 and 1."""
    cells = [np.concatenate((each[..., 1], each[..., :1, 0]), axis=-1) for each in margins]
    return Cells(np.stack(cells, axis=-1), np.arange(len(cells)))


def _is_weightless(view: View) -> bool:
    return view.weights is not None and not view.weights.any()


@dataclass(frozen=True)
class _ByClass(Need):
    class_axes: ClassVar[int] = 1
    pair: Callable[[View], tuple[Any, Any]] = predictions

    def _spread(self, cells: Cells, places: Array, classes: int) -> Array:
        """The cells with their classes at `places` among more. A place of -1 drops one."""
        if len(places) == classes and (places == np.arange(classes)).all():
            return cells.array
        if self.class_axes == 2:
            require_table_fits(classes)
        spread = np.zeros(
            (*cells.array.shape[: -self.class_axes], *[classes + 1] * self.class_axes)
        )
        index: Any = (..., *np.ix_(*[places] * self.class_axes))
        spread[index] = cells.array
        return spread[..., :classes, :classes] if self.class_axes == 2 else spread[..., :classes]

    def onto(self, cells: Cells, classes: Any) -> Cells:
        if cells.classes is classes:
            return cells
        own, common = comparable(cells.classes, classes, _NAMES)
        return Cells(self._spread(cells, common.searchsorted(own), len(classes)), classes)

    def merge(self, parts: Sequence[Placed], groups: int) -> Cells:
        classes, places = unite([cells.classes for cells, _ in parts], _NAMES)
        spread = [
            (Cells(self._spread(cells, own, len(classes)), classes), rows)
            for (cells, rows), own in zip(parts, places, strict=True)
        ]
        return super().merge(spread, groups)

    def _named(self, cells: Cells, context: Context) -> Cells:
        """Counts of thresholded scores, under the names of the two classes."""
        kind, columns, multilabel = context.reading[:3]
        if kind != SCORE or columns or multilabel or self.pair is truth_alone:
            return cells
        negative, positive = context.settings.binary_classes(context.classes)
        if negative is None:  # every row is positive, so any other name will do
            negative = f"not {positive}" if isinstance(positive, str) else int(positive == 0)
        classes, places = np.unique(to_label_list([negative, positive]), return_inverse=True)
        return Cells(self._spread(cells, places[cells.classes.astype(np.int64)], 2), classes)


@dataclass(frozen=True)
class ClassCounts(_ByClass):
    """Cells are (groups, [tp, fn, fp], classes), with tn as well for multilabel data."""

    def plainest(self, view: View) -> Need:
        return ClassCounts() if self.pair is exact_matches and not view.reading.multilabel else self

    def fill(self, view: View) -> Cells:
        truth, predicted = self.pair(view)
        segments, multilabel = view.segments, is_matrix(truth)
        # A batch may have no weight at all, and still shows classes.
        weights, scale = (None, 0.0) if _is_weightless(view) else (view.weights, 1.0)
        if segments.count == 1:
            counts = (count_by_label if multilabel else count_classes)(truth, predicted, weights)
            cells = Cells(np.array([counts[1 : 4 + multilabel]]), counts.classes)
            if view.reading.columns and not multilabel:  # each column is a class, even if unused
                cells = self.onto(cells, view.columns.classes)
        elif multilabel:
            pairs = zip(dense_columns(truth), dense_columns(predicted), strict=True)
            cells = label_cells([margins_by_segment(*pair, weights, 2, segments) for pair in pairs])
        else:
            classes, truth, predicted = encode_together(truth, predicted)
            cells = Cells(
                margins_by_segment(truth, predicted, weights, len(classes), segments), classes
            )
        return cells if scale else Cells(cells.array * 0.0, cells.classes)

    def read(self, cells: Cells, context: Context) -> Counts:
        array, classes = self._named(cells, context)
        return Counts(classes, *array.swapaxes(0, 1))


@dataclass(frozen=True)
class FullTable(_ByClass):
    """Cells are (groups, true classes, predicted classes)."""

    class_axes: ClassVar[int] = 2

    def codes(self, view: View) -> tuple[Array, Array]:
        """The classes, and each row's cell."""
        if view.reading.multilabel:
            raise ValueError("A confusion table needs one label a row, not multilabel matrices.")
        classes, truth, predicted = encode_together(*self.pair(view))
        require_table_fits(len(classes))
        return classes, truth.astype(np.int32) * np.int32(len(classes)) + predicted

    def fill(self, view: View) -> Cells:
        (classes, cells), groups = self.codes(view), view.segments.count
        size = len(classes) ** 2
        if groups > 1:
            cells = cells + view.segments.offsets(size)
        table = (
            np.zeros(groups * size)
            if _is_weightless(view)
            else tally(cells, view.weights, groups * size)
        )
        return Cells(table.reshape(groups, len(classes), -1), classes)

    def read(self, cells: Cells, context: Context) -> Table:
        array, classes = self._named(cells, context)
        return Table(classes, array)

    def in_order(self, table: Table, labels: Any) -> Table:
        if labels is None:
            return table
        wanted = to_label_list(labels)
        found, places = (
            locate(wanted, table.classes, ("labels", "y_true")),
            np.full(len(table.classes), -1),
        )
        places[found[found >= 0]] = np.flatnonzero(found >= 0)
        return Table(wanted, self._spread(Cells(table.cells), places, len(wanted)))
