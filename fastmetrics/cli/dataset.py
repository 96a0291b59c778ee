"""Turns a report's files into the arrays that `evaluate` takes, whole or as a stream."""

import argparse
import collections
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.cli.layout import ids_of, require_joined, require_parts
from fastmetrics.cli.list_order import ListOrder
from fastmetrics.cli.models import is_near_one
from fastmetrics.cli.reading.headers import BY, CLUSTER, ID, PER, PRED, TIME, TRUTH, WEIGHT, Key
from fastmetrics.cli.reading.joins import ORDER, Join, Piece
from fastmetrics.cli.reading.numbers import PERCENT
from fastmetrics.cli.reading.sides import TRUTH_SIDE, Sides
from fastmetrics.cli.reading.sources import Batch
from fastmetrics.cli.reading.survey import Columns, Survey, ahead, refuse_missing
from fastmetrics.cli.reading.vocabulary import Vocabulary, meaning
from fastmetrics.cli.task import Task, note_on_lookalikes

_DROP = " To score the rows that have every value, pass --missing drop"


class Rows(NamedTuple):
    y: Any
    predictions: dict[str, Any]
    by: Any
    cluster: Any
    weights: Any
    time: Any
    per: Any


class Dataset:
    """`notes` and `dropped` are complete once the rows were read."""

    def __init__(self, sides: Sides, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        self.is_streamed = options.resamples == 0 and not options.per
        self._has_dates: bool | None = None
        survey = self._survey = Survey(
            lambda: map(self._noticing_dates, sides.batches()),
            self._is_key,
            options.decimal,
            not self.is_streamed,
        )
        self.files, self.rows, self.task = sides.files(), survey.rows, Task(survey, options)
        self.notes, self.rescaled, self.dropped = list(self.task.notes), False, 0
        self._vocabularies = dict(self.task.vocabularies)
        for key, labels in survey.labels.items():
            if key.role not in (TRUTH, PRED):
                literal = key.role == BY or options.missing == "label"
                own = Vocabulary(labels, bool(self._is_key(key)), literal, blanks=key.role == BY)
                self._vocabularies[key] = own
                if key.role == BY:
                    self.notes += note_on_lookalikes(own.values(labels), "segments")
        self._used = {key for own in self.task.models.values() for key in own.values()}
        self._blanks: collections.Counter[str] = collections.Counter()
        self._spool: list[Path] | None = None
        self._is_joined = bool(options.id) or len(survey.heads) > 1
        if not self._is_joined and not options.files_are:
            truth = self.task.truth
            require_parts(
                sides.sources.get("", []),
                survey,
                lambda b: survey.read(b, truth, self._vocabularies.get(truth))[0],
                in_any_order=self.task.is_regression,
            )

    def _noticing_dates(self, batch: Batch) -> Batch:
        """Times are numbers, or else text for the library to read as dates."""
        for key, array in batch.columns.items():
            if key.role == TIME and self._has_dates is None:
                spellings = [each for each in array[:100].to_pylist() if each not in (None, "")]
                self._has_dates = bool(spellings) and all(
                    type(meaning(spellings[0], mark)) is str for mark in ".,"
                )
        return batch

    def _is_key(self, key: Key) -> bool | None:
        """None for plain numbers."""
        if key.role == WEIGHT or (key.role == TIME and not self._has_dates) or key.label != "":
            return None
        scored = self._options.truth, *self._options.pred
        return key.role not in (TRUTH, PRED) and key.name not in scored

    def _keys(self, batch: Batch) -> list[Key]:
        return [key for key in batch.columns if key in self._used or key.role not in (ID, PRED)]

    def _typed(self, batch: Batch) -> tuple[Columns, np.ndarray | None]:
        """And which rows lack a value."""
        columns, lacking = {}, None
        for key in self._keys(batch):
            vocabulary = self._vocabularies.get(key)
            may_be_lowest = key.role == PRED and (self.task.has_lists or self._options.logits)
            columns[key], missing = self._survey.read(batch, key, vocabulary, may_be_lowest)
            if key.role == WEIGHT and (negative := columns[key] < 0).any():
                raise batch.fault(key, int(negative.argmax()), "the weight is negative.")
            if missing is None:
                continue
            if self._options.missing != "drop":
                spelled = batch.columns[key][int(missing.argmax())].as_py()
                is_word = vocabulary is not None and isinstance(spelled, str) and spelled != ""
                remedy = _DROP + "; if that is a label, --missing label" * is_word + "."
                raise refuse_missing(batch, key, missing, remedy)
            if key.label == 0 or isinstance(key.label, str):  # a list counts once
                name = f"{key.side} {batch.source.name_of(key)}".strip()
                self._blanks[name] += int(missing.sum())
            lacking = missing if lacking is None else lacking | missing
        return columns, lacking

    def _pieces(self, batches: Iterable[Batch]) -> Iterator[Piece]:
        seen: collections.Counter[str] = collections.Counter()
        for batch in batches:
            ids = ids_of(batch, self._survey, seen[batch.side])
            yield Piece(batch.side, ids, *self._typed(batch), seen[batch.side])
            seen[batch.side] += len(batch.rows)

    def _read(self) -> Iterator[Columns]:
        self._blanks.clear()
        self.dropped, left_out = 0, []
        batches = self._survey.batches(last_time=self._is_joined or not self.is_streamed)
        if self._is_joined:
            heads = self._survey.heads
            join = Join(
                {side: self._keys(head) for side, head in heads.items()}, TRUTH_SIDE in heads
            )
            yield from join.run(self._pieces(batches), self._scratch)
            self.dropped, left_out = join.dropped, require_joined(join, self._survey, self._options)
        else:
            for columns, lacking in ahead(map(self._typed, batches)):
                if lacking is not None:
                    self.dropped += int(lacking.sum())
                    columns = {key: own[~lacking] for key, own in columns.items()}
                yield columns
        self._require_one_unit()
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in self._blanks.items())
        self.left_out = [f"Missing values: {counts}."] * bool(counts) + left_out

    def _parts(self) -> Iterator[Columns]:
        """Those that have rows."""
        found = False
        for columns in self._read():
            if len(columns[self.task.truth]):
                found = True
                yield columns
        if not found:
            raise ValueError(" ".join(["no row has every value.", *self.left_out]))

    def _require_one_unit(self) -> None:
        units = {k: unit for k, unit in self._survey.marks.units.items() if k.role in (TRUTH, PRED)}
        kinds = set(units.values())
        if self.task.is_regression and len(kinds if PERCENT in kinds else kinds - {""}) > 1:
            listed = ", ".join(f"{key.name!r} in {unit or 'none'}" for key, unit in units.items())
            raise ValueError(f"the columns have different units: {listed}. Write them all in one.")

    def _probabilities(self, columns: list[np.ndarray]) -> np.ndarray:
        """Rows that were rounded when they were saved are scaled to sum to 1 again."""
        matrix = np.column_stack(columns)
        if not self._options.logits:
            sums = matrix.sum(axis=1, dtype=np.float64)
            rounded = is_near_one(sums, len(columns)) & (abs(sums - 1) > 5e-6)
            if rounded.any() and (rounded := rounded & (matrix.min(axis=1) >= 0)).any():
                matrix[rounded] /= sums[rounded, None]
                self.rescaled = True
        return matrix

    def _checked_parts(self) -> Iterator[Columns]:
        check = ListOrder(self.task, self._survey.labels[self.task.truth], self._options.labels)
        for columns in self._parts():
            check.add(columns)
            yield columns
        check.require_shown()

    def _rows(self, columns: Columns) -> Rows:
        def column(key: Key) -> Any:
            own = self._vocabularies.get(key)
            return columns.get(key) if own is None else own.decoded(columns[key])

        options = self._options
        predictions = {
            name: column(own[""])
            if "" in own
            else self._probabilities([columns[k] for k in own.values()])
            for name, own in self.task.models.items()
        }
        others = {
            CLUSTER: options.cluster,
            WEIGHT: options.weight,
            TIME: options.time,
            PER: options.per,
        }
        by = {name: column(Key(BY, name)) for name in options.by}
        return Rows(
            column(self.task.truth),
            predictions,
            by or None,
            *(column(Key(*each)) for each in others.items()),
        )

    def stream(self) -> Iterator[Rows]:
        """A join is made once, and kept on disk."""
        if self._is_joined and self._spool is None:
            self._spool = []
            for columns in self._checked_parts():
                del columns[ORDER]
                self._spool.append(self._scratch / f"joined{len(self._spool)}.npy")
                self._spooled = list(columns)
                with self._spool[-1].open("wb") as file:
                    for values in columns.values():
                        np.save(file, values)
        if self._spool is None:
            yield from map(self._rows, self._checked_parts())
        for path in self._spool or ():
            with path.open("rb") as file:
                yield self._rows({key: np.load(file) for key in self._spooled})

    def whole(self) -> Rows:
        """In the first file's order, so that a join does not change what a seed draws."""
        parts = list(self._checked_parts())
        columns = {key: np.concatenate([own.pop(key) for own in parts]) for key in list(parts[0])}
        places = columns.pop(ORDER, None)
        if places is not None and (places[1:] < places[:-1]).any():
            if self.dropped:
                places = np.bincount(places).cumsum()[places] - 1
            for key, own in columns.items():
                columns[key] = np.empty_like(own)
                columns[key][places] = own
        return self._rows(columns)
