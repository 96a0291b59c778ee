"""A stream's batches on a GPU. They are queued without waiting for it, and read many at a time.

Queueing copies a batch on the device. Of a matrix of class scores, it keeps just the scan where
that is all the metrics need. Nothing is checked until the batches are read, by the usual steps.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.engines.devices import DeviceArray, HostOnlyError, on_host
from fastmetrics.evaluation.models import UNNAMED, name_model
from fastmetrics.evaluation.streams import Stream
from fastmetrics.inputs.devices import Placed
from fastmetrics.inputs.groups import Grouped, united
from fastmetrics.inputs.matrices import ClassMatrix, ScannedMatrix
from fastmetrics.inputs.positions import Positions, find_positions
from fastmetrics.inputs.reading import LOGIT, SCORE

QUEUED_BYTES, QUEUED_BATCHES = 1 << 28, 1 << 14  # from either, finished batches are read
Reader = Callable[[Stream, Any, Any, Any, Any], Stream]  # of the truth, models, keys and weights


class Scanned(NamedTuple):
    """As a `Scanner` gives it, and the matrix's width."""

    fields: Any
    names: tuple[str, ...]
    columns: int
    scanner: Any


class Entry(NamedTuple):
    """`y_true` is None if it lies among the first model's scanned fields, and has that dtype."""

    number: int
    rows: Placed
    truth_dtype: np.dtype
    form: Any  # equal for batches that can be read as one
    done: Any  # an event


def _is_scannable(stream: Stream, name: Any, matrix: Any) -> bool:
    """Whether its columns are known to be the classes from 0, which the kernel takes them for."""
    requests, width = stream.requests, matrix.shape[1]
    scans, settings = requests.needs.scans, requests.settings
    if scans is None or "sums" in scans or width <= 2 or not requests.has_classes:
        return False
    if settings.labels is not None or settings.kind == LOGIT:
        return settings.labels is None or settings.numbers_its_labels == width
    reading = stream.outline and stream.outline.readings.get(name)
    classes: Any = stream.outline.classes if stream.outline else None
    return bool(reading and reading[:2] == (SCORE, width)) and np.array_equal(
        classes, np.arange(width)
    )


def _scanned(stream: Stream, rows: Placed, positions: Positions | None) -> Placed | None:
    """The batch as flat rows, if all that is needed of every model is a scan."""
    y, models, weights, by = rows
    if positions is not None:
        if positions.by_label:
            return None
        y, models = y.reshape(-1), {k: positions.of_predictions(p) for k, p in models.items()}
    settings, scans, found = stream.requests.settings, stream.requests.needs.scans, {}
    ignored, logits = settings.ignore_index, settings.kind == LOGIT
    if y.ndim != 1 or isinstance(ignored, str):
        return None
    for name, matrix in models.items():
        if matrix.ndim != 2 or len(matrix) != len(y) or not _is_scannable(stream, name, matrix):
            return None
        scores = matrix.values if isinstance(matrix, ClassMatrix) else matrix
        scanner = rows.engine.Scanner(
            scores, y, frozenset({*(scans or ()), "label"}), logits, False, ignored
        )
        found[name] = Scanned(scanner.first(), scanner.names, matrix.shape[1], scanner)
    if positions is not None:
        weights = None if weights is None else positions.of_weights(weights)
        by = None if by is None else positions.of_keys(by, "by")
    return Placed(None, found, weights, by)


def _columns(rows: Placed) -> Iterator[Any]:
    by = rows.by.codes if type(rows.by) is Grouped else rows.by
    return iter([rows.y_true, *rows.models.values(), rows.sample_weight, by])


def _mapped(rows: Placed, columns: Sequence[Any], keys: Any = None) -> Placed:
    y, *models, weights, by = columns
    by = Grouped(keys or rows.by.keys, by) if type(rows.by) is Grouped else by
    return Placed(y, dict(zip(rows.models, models, strict=True)), weights, by)


def _form(rows: Placed, truth_dtype: np.dtype) -> Any:
    keys = type(rows.by) is Grouped and rows.by.keys
    shapes = [
        each[1:3]
        if type(each) is Scanned
        else each is None or (each.dtype, each.shape[1:], each.device)
        for each in _columns(rows)
    ]
    return (
        list(rows.models),
        shapes,
        truth_dtype,
        keys and (keys.values.dtype.kind, keys.orders),
    )


class Queue:
    """`errors` are those of batches that added nothing, and that the user has not yet seen."""

    def __init__(
        self,
        engine: Any,
        device: Any,
        entries: Sequence[Entry] = (),
        errors: Sequence[Exception] = (),
    ) -> None:
        self.engine, self.device, self.errors = engine, device, [*errors]
        self.entries, self.size = [*entries], 0
        self._repeat: Any = None

    def add(
        self, number: int, rows: Placed, stream: Stream, earlier: Positions | None, pair: Any
    ) -> Positions | None:
        """Return the batch's positions, if they had to be found.

        `pair` has the user's own truth and predictions, if there is nothing beside them.
        """
        y, settings, positions, kept = rows.y_true, stream.requests.settings, None, None
        if any(
            each is not None and (not each.ndim or len(each) != len(y)) for each in _columns(rows)
        ):
            raise HostOnlyError
        given = list(rows.models.values())
        if stream.requests.needs.scans is not None and all(
            p.ndim > y.ndim or y.shape[1:2] == (1,) for p in given
        ):
            if y.ndim > 1 or settings.class_axis is not None:
                positions = find_positions(y, given, None, settings, None, earlier)
            kept = _scanned(stream, rows, positions)
        kept = kept or rows
        columns = [
            self.engine.copied(c) if isinstance(c, DeviceArray) else c for c in _columns(kept)
        ]
        arrays = (
            each.fields if type(each) is Scanned else each for each in columns if each is not None
        )
        size, kept = sum(each.size * each.itemsize for each in arrays), _mapped(kept, columns)
        entry = Entry(number, kept, y.dtype, _form(kept, y.dtype), self.engine.marker(self.device))
        self._repeat, scanned = None, kept.models.get(UNNAMED)
        if pair is not None and type(scanned) is Scanned and len(kept.models) == 1:
            self._repeat = (again := scanned.scanner.repeats(*pair)) and (again, entry, size)
        self.size += size
        self.entries.append(entry)
        return positions

    def take_pair(self, number: int, y_true: Any, y_pred: Any) -> bool:
        """`add`, for two tensors in just the form of the last ones, if those were scanned."""
        if self._repeat is None or self.is_full:
            return False
        again, (_, rows, dtype, form, _), size = self._repeat
        if (fields := again(y_true, y_pred)) is None:
            return False
        rows = Placed(None, {UNNAMED: Scanned(fields, *rows.models[UNNAMED][1:])}, None, None)
        self.size += size
        self.entries.append(Entry(number, rows, dtype, form, self.engine.marker(self.device)))
        return True

    @property
    def is_full(self) -> bool:
        return self.size >= QUEUED_BYTES or len(self.entries) >= QUEUED_BATCHES

    def _joined(self, entries: Sequence[Entry], logits: bool) -> Placed:
        rows, keys, join = entries[0].rows, None, self.engine.concatenated
        by_column: list[Any] = [*zip(*(_columns(each.rows) for each in entries), strict=True)]
        if type(rows.by) is Grouped and len(entries) > 1:
            keys, places = united([each.rows.by.keys for each in entries])
            by_column[-1] = list(map(self.engine.translate, by_column[-1], places))
        columns = [
            None if own[0] is None or type(own[0]) is Scanned else join(own) for own in by_column
        ]
        for at, name in enumerate(rows.models, 1):
            if type(first := by_column[at][0]) is Scanned:
                fields = join([each.fields for each in by_column[at]], 1)
                found = {field: fields[slot] for slot, field in enumerate(first.names)}
                columns[0] = found["label"].astype(entries[0].truth_dtype)
                try:
                    columns[at] = ScannedMatrix.of(found, first.columns, logits)
                except ValueError as error:
                    name_model(error, name)
                    raise
        return _mapped(rows, columns, keys)

    def _added(self, stream: Stream, entries: Sequence[Entry], read: Reader) -> Stream:
        rows = self._joined(entries, stream.requests.settings.kind == LOGIT)
        try:
            return read(stream, rows.y_true, rows.models, rows.by, rows.sample_weight)
        except HostOnlyError:
            moved = [
                c.on_host() if type(c) is ScannedMatrix else on_host(c) for c in _columns(rows)
            ]
            y, models, weights, by = _mapped(rows, moved)
            return read(stream, y, models, by, weights)

    def _add_good_ones(
        self, stream: Stream, entries: Sequence[Entry], read: Reader, errors: list[Exception]
    ) -> Stream:
        """Halve the batches until each bad one stands alone."""
        try:
            return self._added(stream, entries, read)
        except ValueError as error:
            if len(entries) == 1:
                error.args = (f"Batch {entries[0].number} added nothing: {error}",)
                errors.append(error.with_traceback(None))
                return stream
        for half in (entries[: len(entries) // 2], entries[len(entries) // 2 :]):
            stream = self._add_good_ones(stream, half, read, errors)
        return stream

    def read_into(self, stream: Stream, read: Reader, wait: bool) -> Stream:
        """The stream with the batches in it. Unless it may `wait`, just those that are finished."""
        for entry in self.entries if wait else ():
            entry.done.synchronize()
        if not wait and not self.entries[len(self.entries) // 2].done.query():
            return stream
        ready, errors = (
            list(itertools.takewhile(lambda e: wait or e.done.query(), self.entries)),
            [*self.errors],
        )
        stream = stream.flushed()._replace(stage=None)  # a staged batch would outlive a failure
        with self.engine.working_on(self.device, aside=not wait):
            for _, alike in itertools.groupby(ready, lambda entry: entry.form):
                stream = self._add_good_ones(stream, list(alike), read, errors).flushed()
        return stream._replace(
            queue=Queue(self.engine, self.device, self.entries[len(ready) :], errors)
        )

    def raise_errors(self) -> None:
        """Once: the stream then goes on with its good batches."""
        errors, self.errors = self.errors, []
        if len(errors) > 1:
            others = ", ".join(str(each).split()[1] for each in errors[1:])
            errors[0].args = (f"{errors[0]} These batches were bad too: {others}.",)
        if errors:
            raise errors[0]
