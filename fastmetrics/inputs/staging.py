"""Buffers in which a stream's small batches gather, to be read and counted many at a time.

Reading a batch costs far more Python than its kernels take. A stage takes a batch only if it has
the form of earlier ones that were read in full, and values within the ranges that those have shown
to be allowed. So one kernel makes every check, and a batch that fails it is simply read in full.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.kernels.copies import (
    ANY_BETWEEN,
    ENDS_ONLY,
    WHOLE_BETWEEN,
    copy_allowed,
)
from fastmetrics.engines.cpu.rows import INT32, INT64, SPAN_CELLS, float_dtype, label_dtype, plain
from fastmetrics.engines.cpu.scans import Scan, empty_outputs, scan_kernel
from fastmetrics.inputs.arrays import has_fractions
from fastmetrics.inputs.containers import host_array
from fastmetrics.inputs.matrices import ClassMatrix, ScannedMatrix, built
from fastmetrics.inputs.positions import Positions
from fastmetrics.inputs.reading import Reading
from fastmetrics.inputs.scores import SUM_TOLERANCE
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import TableBatch, Truth

STAGE_ROWS, _STAGE_CELLS = 1 << 17, 1 << 19
_LARGEST = 1e290  # so that no sum overflows


class Allowed(NamedTuple):
    """Values that are known to pass every check."""

    low: float
    high: float
    rule: int

    @classmethod
    def shown_by(cls, values: Array, limits: Sequence[float]) -> "Allowed | None":
        """Metrics take ranges of fractions, so those reach out to the nearest of the `limits`."""
        if (found := cpu.cut_scores(values, None)) is None:
            return None
        _, low, high = found
        fractions = has_fractions(values)
        if max(-low, high) >= (_LARGEST if fractions else 2**53):
            return None
        if not fractions:
            two = ((values == values.min()) | (values == values.max())).all()
            is_signed_matrix = two and values.ndim > 1 and low < 0  # it can't be mixed with zeros
            return None if is_signed_matrix else cls(low, high, ENDS_ONLY if two else WHOLE_BETWEEN)
        below = max(each for each in (-_LARGEST, 0.0, 1.0, *limits) if each <= low)
        above = min(each for each in (_LARGEST, 0.0, 1.0, *limits) if each >= high)
        low, high = min(low, math.nextafter(below, high)), max(high, math.nextafter(above, low))
        return cls(low, high, ANY_BETWEEN)

    def joined(self, other: "Allowed") -> "Allowed":
        ends, rule = {*self[:2], *other[:2]}, min(self.rule, other.rule)
        return Allowed(min(ends), max(ends), min(rule, WHOLE_BETWEEN) if len(ends) > 2 else rule)


class Copies:
    """A buffer for one input's rows. If they are `normalised`, each must sum to 1."""

    def __init__(self, like: Any, rows: int, allowed: Allowed, normalised: bool = False) -> None:
        self.dtype, self.row_shape, self.width = (
            like.dtype,
            like.shape[1:],
            math.prod(like.shape[1:]),
        )
        dtype = float_dtype(like) if like.dtype.kind == "f" else label_dtype(like.dtype)
        self.buffer = np.empty(rows * self.width, dtype)
        self.allowed, self.normalised = allowed, normalised

    def form(self) -> Any:
        return self.dtype, self.row_shape, self.normalised

    def copy(self, flat: Array, at: int, ignored: float = 0.0, keep: Array | None = None) -> int:
        """As `copy_allowed`."""
        buffer, (low, high, rule) = self.buffer, self.allowed
        if flat.dtype is not buffer.dtype or not flat.flags.carray:
            flat = plain(flat, buffer.dtype)
        return copy_allowed(flat, buffer, at, low, high, rule, ignored, keep)

    def write(self, values: Any, at: int, codes: Array, keep: Array | None = None) -> bool:
        values = values if keep is None else values[keep]
        if not self.row_shape:
            return self.copy(values, at) >= 0
        values = built(values)
        if self.normalised and len(values):
            scan = cpu.scan_rows(values, None, ["sums"])
            if scan is None or scan.sums[0] < 0 or scan.sums[2] > SUM_TOLERANCE:
                return False
        return self.copy(values.reshape(-1), at * self.width) >= 0

    def read(self, rows: int) -> Array:
        return self.buffer[: rows * self.width].reshape(rows, *self.row_shape)


class Scans:
    """A buffer for just the scans of a matrix whose columns are the classes from 0."""

    allowed = Allowed(0.0, 0.0, ANY_BETWEEN)

    def __init__(self, like: Any, rows: int, fields: frozenset[str], logits: bool) -> None:
        self.dtype, self.row_shape, self.fields = like.dtype, like.shape[1:], fields
        self.outputs, self.logits = empty_outputs(fields, rows), logits or None
        self._read_as = float_dtype(like)

    def form(self) -> Any:
        return self.dtype, self.row_shape

    def write(self, matrix: Any, at: int, codes: Array, keep: Array | None = None) -> bool:
        rows, logits = len(matrix), self.logits
        if type(matrix) is np.ndarray and matrix.size < 2 * SPAN_CELLS:
            kernel = scan_kernel(matrix := plain(matrix, self._read_as))
            return not kernel(matrix, keep, 0, rows, at, codes, *self.outputs, None, False, logits)
        whole = matrix if isinstance(matrix, ClassMatrix) else ClassMatrix(matrix, None, rows)
        if (scan := whole.scan(codes[at : at + rows], self.fields, bool(logits))) is not None:
            for buffer, found in zip(self.outputs, scan, strict=False):
                if buffer is not None:
                    buffer[at : at + rows] = found
        return scan is not None

    def read(self, rows: int) -> ScannedMatrix:
        fields = (None if each is None else each[:rows] for each in self.outputs)
        return ScannedMatrix(Scan._make((*fields, None)), (rows, self.row_shape[0]), self.dtype)


class KeyCopies:
    """Any key of the same type is allowed. Text is held as objects, so that none is cut short."""

    allowed = Scans.allowed
    row_shape = ()

    def __init__(self, like: Array, rows: int) -> None:
        self.dtype, self.buffer = like.dtype, np.empty(rows, like.dtype)

    def form(self) -> Any:
        return self.dtype

    def write(self, keys: Array, at: int, codes: Array) -> bool:
        self.buffer[at : at + len(keys)] = keys
        return True

    def read(self, rows: int) -> Array:
        return self.buffer[:rows]


def _keys_by_row(truth: Truth) -> Any:
    """None without groups, and False for keys that a plain array would not keep as they are."""
    if truth.keys is None or truth.groups is None:
        return None
    values, is_text = truth.keys.values, isinstance(truth.keys.values[0], str)
    if truth.keys.orders != (None,) or not (is_text or values.dtype.kind in "iub"):
        return False
    return (values.astype(object) if is_text else values)[truth.groups.codes]


class Needs(NamedTuple):
    """What a table's metrics take."""

    scans: frozenset[str] | None  # of a matrix, or None for all of it
    limits: tuple[float, ...]
    checks: tuple[Any, ...] = ()  # `State.checks`
    can_wait: bool = True


def _buffer_for(batch: TableBatch, needs: Needs, rows: int) -> Any:
    survey, reading = batch.predicted, batch.reading
    if not survey.numeric or survey.headers is not None or reading.one_hot:
        return None
    if (classes := batch.column_classes()) is not None:
        if len(classes) > 2 and np.ptp(classes) >= len(classes):
            return None  # a label between two of them would have no column
        if can_scan(batch, needs) and batch.y_true.dtype in (INT32, INT64):
            return Scans(survey.column, rows, needs.scans or frozenset(), batch.logits)
    if survey.column.shape[0] * survey.columns > _STAGE_CELLS // 4:
        return None
    allowed = Allowed.shown_by(built(survey.column), needs.limits)
    normalised = classes is not None and not batch.logits and survey.normalised
    return allowed and Copies(survey.column, rows, allowed, normalised)


def can_scan(batch: TableBatch, needs: Needs) -> bool:
    """Whether a scan, with labels as column numbers, is all that is needed of such predictions."""
    classes = batch.column_classes()
    if classes is None or needs.scans is None or "sums" in needs.scans or len(classes) <= 2:
        return False
    return batch.y_pred.dtype.kind == "f" and np.array_equal(classes, np.arange(len(classes)))


class Stage:
    """`buffers` are for the truth, each model, the weights and the keys. The last two may be None.

    Only the first `rows` count, and that number changes last, so a failed call changes nothing.
    """

    def __init__(
        self,
        buffers: list[Any],
        readings: dict[Any, Reading],
        capacity: int,
        checks: tuple[Any, ...],
    ) -> None:
        self.buffers, self.readings, self.capacity, self.rows = buffers, readings, capacity, 0
        self.checks = checks
        self.pairs: Any = None  # for `take_pair`: how many axes count rows, and the label to ignore

    @classmethod
    def shown_by(
        cls, truth: Truth, batches: Mapping[Any, TableBatch], needs: Needs
    ) -> "Stage | None":
        """For batches like one that has just passed every check, if they are small."""
        own, keys, weights = truth.survey, _keys_by_row(truth), truth.weights
        widths = [b.predicted.columns for b in batches.values() if not can_scan(b, needs)]
        capacity = min(STAGE_ROWS, _STAGE_CELLS // max(own.columns, *widths, 1))
        if 4 * truth.rows > capacity or keys is False or not own.numeric or own.headers:
            return None
        if not needs.can_wait:
            return None
        buffers = [_buffer_for(batch, needs, capacity) for batch in batches.values()]
        ranges = [
            Allowed.shown_by(each, needs.limits)
            for each in (own.column, weights)
            if each is not None
        ]
        if None in buffers or None in ranges:
            return None
        first, *last = (
            allowed and Copies(like, capacity, allowed)
            for like, allowed in zip((own.column, weights), [*ranges, None], strict=False)
        )
        for_keys = None if keys is None else KeyCopies(keys, capacity)
        return cls(
            [first, *buffers, *last, for_keys],
            {k: b.reading for k, b in batches.items()},
            capacity,
            needs.checks,
        )

    def allow_pairs(self, positions: Positions | None) -> None:
        """If a batch is just two arrays, whose rows are these `positions`."""
        if positions is None:
            self.pairs = 1, None
            return
        axes, ignored = len(positions.shape), positions.settings.ignore_index
        classes_last = not self.buffers[1].row_shape or positions.axis in (-1, axes)
        if classes_last and not positions.by_label and not isinstance(ignored, str):
            self.pairs = axes, None if ignored is None else float(ignored)

    def _form(self) -> Any:
        return (
            self.readings,
            self.pairs,
            [each and (type(each), each.form()) for each in self.buffers],
        )

    def learn(self, other: "Stage") -> bool:
        """Allow also what `other` does, if it is of the same form."""
        if alike := self._form() == other._form():
            for own, theirs in zip(self.buffers, other.buffers, strict=True):
                if own is not None:
                    own.allowed = own.allowed.joined(theirs.allowed)
        return alike

    def emptied(self) -> "Stage":
        stage = Stage(self.buffers, self.readings, self.capacity, self.checks)
        stage.pairs = self.pairs
        return stage

    def _passes(self, stop: int) -> bool:
        """Whether users' terms take the rows that were just written."""
        truth, *models = self.buffers[:-2]
        for check in self.checks:
            for own in models:
                pair, width = (truth.buffer, own.buffer), truth.width
                if not check(pair, self.rows * width, stop * width, None):
                    return False
        return True

    def take_pair(self, y_true: Any, y_pred: Any) -> bool:
        """`take`, for two arrays or tensors as the user gave them."""
        if (y := host_array(y_true)) is None or (p := host_array(y_pred)) is None:
            return False
        (truth, predicted, _, _), at, (axes, ignored) = self.buffers, self.rows, self.pairs
        places = y.shape[:axes]
        if not (
            y.dtype == truth.dtype
            and p.dtype == predicted.dtype
            and y.shape == places + truth.row_shape
            and p.shape == places + predicted.row_shape
            and len(places) == axes
            and 0 < (rows := math.prod(places)) <= self.capacity - at
        ):
            return False
        if axes > 1 or ignored is not None:
            if p.size >= 2 * SPAN_CELLS:
                return False
            y, p = y.reshape(rows), p.reshape(rows, *predicted.row_shape)
        if ignored is None:
            is_taken = truth.write(y, at, y) and predicted.write(p, at, truth.buffer)
        else:
            rows = truth.copy(y, at, ignored, keep := np.empty(rows, bool))
            is_taken = rows >= 0 and predicted.write(p, at, truth.buffer, keep)
        if self.checks and is_taken:
            is_taken = self._passes(at + rows)
        self.rows = at + rows * is_taken
        return is_taken

    def take(self, truth: Truth, models: Mapping[Any, Survey]) -> bool:
        """Add a batch, and return whether it could."""
        surveys = [truth.survey, *models.values()]
        if list(models) != list(self.readings) or truth.rows > self.capacity - self.rows:
            return False
        if not all(each.numeric and each.headers is None for each in surveys):
            return False
        columns = [*(each.column for each in surveys), truth.weights, _keys_by_row(truth)]
        for own, values in zip(self.buffers, columns, strict=True):
            if own is None or values is None or values is False:
                if own is not values:
                    return False
            elif (values.dtype, values.shape[1:]) != (own.dtype, own.row_shape) or not own.write(
                values, self.rows, self.buffers[0].buffer
            ):
                return False
        if not self._passes(self.rows + truth.rows):
            return False
        self.rows += truth.rows
        return True

    def read(self) -> tuple[Any, dict[Any, Any], Any, Any]:
        """The truth, the models, the weights and the keys, as views of the buffers."""
        y, *models, weights, keys = (each and each.read(self.rows) for each in self.buffers)
        return y, dict(zip(self.readings, models, strict=True)), weights, keys
