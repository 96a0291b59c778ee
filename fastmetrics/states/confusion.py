"""The full confusion table, for the few metrics that need more than each class's margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.errors import UndecidedError
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import Encoded, encode, locate, preview, to_label_list, unite
from fastmetrics.states import tallies
from fastmetrics.states.counts import (
    ClassCounts,
    count_codes,
    count_in_place,
    resampled_cells,
    vetted,
)
from fastmetrics.states.state import Placing, Sample
from fastmetrics.states.tallies import Entries, Tally

MAX_TABLE_CLASSES = 1 << 15  # 8 GiB of cells


def require_table_fits(classes: int) -> None:
    if classes > MAX_TABLE_CLASSES:
        raise ValueError(
            f"A confusion table of {classes} classes is past the limit of {MAX_TABLE_CLASSES}. "
            "Choose classes with labels, or use multilabel_confusion_matrix, which has no limit."
        )


class Table(NamedTuple):
    """The truth by row and the prediction by column. `scale` has the classes in their order."""

    classes: Array
    cells: Any  # an array, or `Entries`
    scale: Array | None = None
    whole: bool = False  # whether the weights were integers

    def dense(self) -> Array:
        return self.cells.dense() if isinstance(self.cells, Entries) else self.cells

    def places(self) -> Array:
        """Where each class lies on the scale."""
        places = np.arange(len(self.classes), dtype=np.float64)
        if self.scale is None:
            return places
        order = np.argsort(self.scale)
        found = locate(self.classes, self.scale[order], ("y_true", "its categories"))
        if found.min() < 0:
            strays = preview(self.classes[found < 0])
            raise ValueError(
                f"The ordered categories lack {strays}. Give the whole order in labels."
            )
        return order[found] * 1.0

    def sums(self, cost: Array) -> tuple[Array, Array, Any]:
        """The weight of each true class, that of each predicted one, and the total `cost`."""
        cells = self.cells
        if not isinstance(cells, Entries):
            return cells.sum(axis=-1), cells.sum(axis=-2), np.einsum("...ij,ij->...", cells, cost)
        groups, width, _ = cells.shape
        true, predicted = (
            np.bincount(cells.group * width + side, cells.weight, groups * width).reshape(
                groups, -1
            )
            for side in (cells.row, cells.column)
        )
        costs = cells.weight * cost[cells.row, cells.column]
        return true, predicted, np.bincount(cells.group, costs, groups)


@dataclass(frozen=True)
class ConfusionTable(ClassCounts):
    """Fills as a `Table`: of the classes that occur, or of `labels` in their order.

    With `labels`, a part has one more class, for all the others.
    """

    labels: tuple[Any, ...] | None = None

    def pair(self, batch: Batch) -> tuple[Any, Any]:
        truth, predicted = batch.labels(self.pos_label)
        if getattr(truth, "ndim", 1) == 2:
            raise ValueError(f"y_true has shape {truth.shape}, but must have one label a row.")
        return truth, predicted

    def _codes(self, batch: Batch) -> tuple[Array, Array, Array]:
        truth, predicted = self.pair(batch)
        if (
            self.labels is None
            and type(truth) is np.ndarray
            and len(truth) > 16 * MAX_TABLE_CLASSES
        ):
            require_table_fits(
                len(encode(truth[: 4 * MAX_TABLE_CLASSES], "y_true").classes)
            )  # at once
        classes, truth, predicted = super()._codes(batch)
        if self.labels is not None:
            places = self._places(classes, batch.names[0])
            truth, predicted = (
                Encoded(classes, codes).recoded(places) for codes in (truth, predicted)
            )
            classes = np.arange(len(self.labels) + 1)
        require_table_fits(len(classes) - (self.labels is not None))
        return classes, truth, predicted

    def _places(self, classes: Array, name: str) -> Array:
        """Where each of `classes` lies among the labels, or past them."""
        labels = to_label_list(self.labels)
        found, places = (
            locate(labels, classes, ("labels", name)),
            np.full(len(classes), len(labels)),
        )
        places[found[found >= 0]] = np.flatnonzero(found >= 0)
        return places

    def _chosen(self, classes: Array, cells: Array, name: str) -> Tally:
        if self.labels is None:
            return Tally(classes, cells)
        choice = np.eye(len(self.labels) + 1, dtype=cells.dtype)[self._places(classes, name)]
        return Tally(np.arange(choice.shape[1]), choice.T @ cells @ choice)

    def collect(self, batch: Batch) -> Any:
        (truth, predicted), tally = self.pair(batch), None
        if self.labels is None or (len(self.labels) <= 64 and batch.groups is None):
            tally = count_in_place(batch, truth, predicted, True)
        if tally is None or (self.labels is not None and len(tally.classes) > 64):
            classes, truth, predicted = self._codes(batch)
            tally = Tally(classes, count_codes(batch, truth, predicted, len(classes), True))
        elif self.labels is not None:
            tally = self._chosen(*vetted(tally, batch)[:2], batch.names[0])
        if batch.weights is not None:
            vetted(tally, batch)
        whole = batch.weights is None or batch.weights.dtype.kind != "f"
        return tuple.__new__(Table, (tally.classes, tally.cells, batch.class_order(), whole))

    def from_table(self, classes: Array, cells: Array) -> Table:
        return self.finish(Table(*self._chosen(classes, cells.transpose(2, 0, 1), "y_true")[:2]))

    def merge(self, parts: Sequence[Any], placing: Placing | None) -> Any:
        require_table_fits(
            len(unite([part.classes for part in parts], ("labels", "earlier labels"))[0]) - 1
        )
        classes, cells, _ = tallies.merged([Tally(*part[:2]) for part in parts], placing, True)
        return Table(classes, cells, parts[0].scale, all(part.whole for part in parts))

    def size(self, part: Any) -> int:
        return Tally(*part[:2]).size

    def finish(self, part: Any) -> Any:
        if self.labels is None:
            return part
        labels, cells, count = to_label_list(self.labels), part.cells, len(self.labels)
        if isinstance(cells, Entries):
            listed, kept = (cells.row < count).any(), np.maximum(cells.row, cells.column) < count
            cells = Entries._make(
                (*(each[kept] for each in cells[:4]), (cells.shape[0], count, count))
            )
        else:
            listed, cells = cells[..., :count, :].any(), cells[..., :count, :count]
        if not listed:
            raise UndecidedError(
                f"None of labels, {preview(labels)}, occurs in y_true. List one that does."
            )
        return Table(labels, cells, None, part.whole)

    def guessed(self, filled: Table) -> Table:
        if isinstance(filled.cells, Entries) and len(filled.classes) > 2:
            return filled
        true = filled.dense().sum(axis=-1, keepdims=True) / len(filled.classes)
        return filled._replace(cells=true.repeat(len(filled.classes), axis=-1))

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        (classes, *pair), scale = self._codes(batch), batch.class_order()
        count = resampled_cells(
            sample.take(pair[0]), sample.take(pair[1]), sample, len(classes), True
        )
        own = slice(None) if self.labels is None else slice(-1)
        classes, scale = (classes, scale) if self.labels is None else (classes[own], None)
        return lambda frequencies: Table(classes, count(frequencies)[:, own, own], scale)
