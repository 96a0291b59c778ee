"""The state of the metrics on labels: each class's counts against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.counts import fits_densely
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.devices import ARRAYS
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.arrays import refuse_rewritten, require_summable
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.classes import Encoded, encode_together, take_rows
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.states import tallies
from fastmetrics.states.margins import Margins, SparseMargins
from fastmetrics.states.state import Placing, Sample, State
from fastmetrics.states.tallies import Entries, Tally

_ONE_CLASS, _AS_MARGINS = np.zeros(1, np.int64), np.array([[0], [1], [1]])


def _is_matrix(column: Any) -> bool:
    return getattr(column, "ndim", 1) == 2


def margins_by_row(batch: Batch, truth: Any, predicted: Any) -> Values:
    """Each row's unweighted (tp, fn, fp), for multilabel matrices."""
    by_row = np.empty((3, truth.shape[0]))
    batch.engine.count_marks(truth, predicted, None, None, by_row)
    return by_row


def _events(truth: Any, predicted: Any, square: bool) -> tuple[Any, Array, Array]:
    """Each addition to a tally: the data's row that makes it, and its cell's row and column."""
    if square:
        return slice(None), truth, predicted
    if not _is_matrix(truth):
        wrong = np.flatnonzero(truth != predicted)
        fields = np.append(truth != predicted, np.full(len(wrong), 2))
        return np.append(np.arange(len(truth)), wrong), fields, np.append(truth, predicted[wrong])
    hits = truth.multiply(predicted) if is_sparse(truth) else truth & predicted
    found = [marks.nonzero() for marks in (hits, truth != hits, predicted != hits)]
    rows, labels = map(np.concatenate, zip(*found, strict=True))
    return rows, np.repeat([0, 1, 2], [len(own) for own, _ in found]), labels


def count_codes(batch: Batch, truth: Any, predicted: Any, width: int, square: bool) -> Any:
    """The cells of class codes, or of multilabel matrices."""
    weights, groups, height = batch.weights, batch.groups, width if square else 3
    if groups is None or fits_densely(groups.count * max(height, 4) * width, truth.shape[0]):
        cells = batch.engine.count_codes(truth, predicted, weights, groups, width, square)
        return refuse_rewritten() if cells is None else cells
    rows, *cell = _events(truth, predicted, square)
    group = groups.codes[rows]
    weight = np.ones(len(group), np.int64) if weights is None else weights[rows] * 1.0
    return Entries._make((group, *cell, weight, (groups.count, height, width))).summed()


def _count_marks(batch: Batch, truth: Any, predicted: Any) -> Tally:
    (rows, labels), groups = truth.shape, batch.groups
    stored = truth.nnz + predicted.nnz + rows if is_sparse(truth) else truth.size // 4
    if groups is None or fits_densely(4 * groups.count * labels, stored):
        return Tally(
            np.arange(labels), *batch.engine.count_marks(truth, predicted, batch.weights, groups)
        )
    wrong = margins_by_row(batch, truth, predicted)[1:].any(axis=0)
    matches = batch.engine.count_matches(np.zeros(rows, bool), wrong, batch.weights, groups)
    at, *cell = _events(truth, predicted, False)
    weight = np.ones(len(at)) if batch.weights is None else batch.weights[at] * 1.0
    entries = Entries._make((groups.codes[at], *cell, weight, (groups.count, 3, labels)))
    return Tally(np.arange(labels), entries.summed(), matches)


def count_in_place(
    batch: Batch, truth: Any, predicted: Any, square: bool, groups: Groups | None = None
) -> Tally | None:
    """Whole numbers in a narrow range need no encoding."""
    if not (isinstance(truth, ARRAYS) and isinstance(predicted, ARRAYS)):
        return None
    found = batch.engine.count_labels(
        truth, predicted, batch.weights, groups or batch.groups, square
    )
    if found is None or truth.dtype.kind == predicted.dtype.kind == "i":
        return found and tuple.__new__(Tally, (*found, None))
    # In the inputs' own type, so that a report shows True or 1.0 as it was given.
    return Tally(found[0].astype(np.promote_types(truth.dtype, predicted.dtype)), found[1])


def count_classes(batch: Batch, truth: Any, predicted: Any) -> Tally:
    if getattr(truth, "ndim", 1) == 2:
        return _count_marks(batch, truth, predicted)
    if tally := count_in_place(batch, truth, predicted, False):
        return tally
    classes, truth, predicted = encode_together(truth, predicted, batch.names)
    return Tally(classes, count_codes(batch, truth, predicted, len(classes), False))


def vetted(tally: Tally, batch: Batch) -> Tally:
    if batch.weights is not None:
        cells = tally.cells if tally.matches is None else tally.matches
        cells = cells.weight if isinstance(cells, Entries) else cells
        largest = np.abs(cells).max(initial=0)
        require_summable(largest, batch.weights)
        if largest <= 1e-14 * abs(batch.weights.item(0)):  # the rounding of weights that cancel
            batch.require_weight()
            cells[...] = 0.0
    return tally


@dataclass(frozen=True)
class ClassCounts(State):
    """Fills as `Margins`. Unless `by_class`, one class stands for all: TP are the right rows."""

    pos_label: Any = None  # the metric's own, which a table may need in order to cut scores
    by_class: bool = True
    scans: ClassVar[tuple[str, ...]] = ("best",)
    needs_matrix = False

    def pair(self, batch: Batch) -> tuple[Any, Any]:
        return batch.labels(self.pos_label)

    def joined(self, other: State) -> State | None:
        if type(other) is not type(self) or replace(other, by_class=self.by_class) != self:
            return None
        return replace(self, by_class=self.by_class or other.by_class)

    def collect(self, batch: Batch) -> Tally:
        if (tally := batch.counted) is not None and type(self) is ClassCounts:
            return tally if self.by_class else Tally(_ONE_CLASS, tally.cells.sum(-1, keepdims=True))
        truth, predicted = self.pair(batch)
        if self.by_class or getattr(truth, "ndim", 1) == 2:
            return vetted(count_classes(batch, truth, predicted), batch)
        matches = None
        if isinstance(truth, ARRAYS) and isinstance(predicted, ARRAYS):
            matches = batch.engine.count_matches(truth, predicted, batch.weights, batch.groups)
        if matches is None:
            codes = encode_together(truth, predicted, batch.names)[1:]
            matches = batch.engine.count_matches(*codes, batch.weights, batch.groups)
        return vetted(
            tuple.__new__(Tally, (_ONE_CLASS, matches.take(_AS_MARGINS, -1), None)), batch
        )

    def from_table(self, classes: Array, cells: Array) -> Any:
        """The filled state of each of many (true, predicted, tables)."""
        margins = np.zeros((3, *cells.shape[1:]))
        for true, predicted in np.ndindex(cells.shape[:2]):
            margins[int(true != predicted), true] += cells[true, predicted]
            if true != predicted:
                margins[2, predicted] += cells[true, predicted]
        return Margins(classes, margins.transpose(2, 0, 1))

    def merge(self, parts: Sequence[Tally], placing: Placing | None) -> Tally:
        return tallies.merged(parts, placing, False)

    def size(self, part: Tally) -> int:
        return part.size

    def finish(self, part: Tally) -> Margins:
        return (SparseMargins if type(part.cells) is Entries else Margins)(*part)

    def guessed(self, filled: Any) -> Any:
        if type(filled) is SparseMargins and len(filled.classes) > 2:
            return filled
        own = filled.dense()
        true, weight = own.tp + own.fn, own.for_each_class(own.weight())
        share = 0.5 if own.matches is not None else 1 / max(own.count(), 2)
        cells = np.stack((true * share, true * (1 - share), (weight - true) * share), axis=-2)
        return Margins(own.classes, cells, own.matches)

    def _codes(self, batch: Batch) -> tuple[Array, Any, Any]:
        truth, predicted = self.pair(batch)
        if _is_matrix(truth):
            return np.arange(truth.shape[1]), truth, predicted
        return batch.once(("codes", self), lambda: encode_together(truth, predicted, batch.names))

    def row_kinds(self, batch: Batch) -> Array | None:
        classes, truth, predicted = self._codes(batch)
        return None if _is_matrix(truth) else truth.astype(np.int64) * len(classes) + predicted

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        truth, predicted = self.pair(batch)
        is_whole = isinstance(sample.rows, slice) and sample.shrinks_to(256)
        if is_whole and type(truth) is type(predicted) is np.ndarray and truth.ndim == 1:
            tally = count_in_place(batch, truth, predicted, False, sample.units)
            if tally is not None and isinstance(tally.cells, np.ndarray):
                count = lanes.cell_sums(tally.cells)
                return lambda table: Margins(tally.classes, count(table))
        classes, *pair = self._codes(batch)
        truth, predicted = map(sample.take, pair)
        if not _is_matrix(truth):
            count = resampled_cells(truth, predicted, sample, len(classes), False)
            return lambda table: Margins(classes, count(table))
        if sample.shrinks_to(1) and fits_densely(4 * sample.units.count * len(classes), truth.size):
            by_unit = cpu.count_marks(truth, predicted, sample.weights, sample.units)
            count, matches = map(lanes.cell_sums, by_unit)
        else:
            wrong = margins_by_row(batch, truth, predicted)[1:].any(axis=0)
            matches = lanes.sums(sample.weights, sample.units.codes, wrong, 2)
            count = resampled_cells(truth, predicted, sample, len(classes), False)
        return lambda table: Margins(classes, count(table), matches(table).reshape(-1, 2))


def resampled_cells(
    truth: Any, predicted: Any, sample: Sample, width: int, square: bool
) -> Resampler:
    height = width if square else 3
    if not _is_matrix(truth) and sample.shrinks_to(height * width):
        by_unit = cpu.count_codes(truth, predicted, sample.weights, sample.units, width, square)
        return lanes.cell_sums(refuse_rewritten() if by_unit is None else by_unit)
    rows, row, column = _events(truth, predicted, square)
    cells, units = row.astype(np.int64) * width + column, sample.units.codes[rows]
    add = lanes.sums(take_rows(sample.weights, rows), units, cells, height * width)
    return lambda frequencies: add(frequencies).reshape(-1, height, width)


@dataclass(frozen=True)
class TruthCounts(ClassCounts):
    """The same for the truth against itself, so that TP is each class's weight."""

    rule: Any = None
    scans = ()

    def pair(self, batch: Batch) -> tuple[Any, Any]:
        rule: Scoring = self.rule
        truth, scores, _ = batch.scored(rule)
        if truth.ndim == 1:
            return (Encoded(np.arange(scores.shape[1] if scores.ndim > 1 else 2), truth),) * 2
        return truth, truth


@dataclass(frozen=True)
class LabelCounts(ClassCounts):
    """The same for labels, beside predictions of any kind."""

    def pair(self, batch: Batch) -> tuple[Any, Any]:
        return (batch.true_labels(),) * 2
