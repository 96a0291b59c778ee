"""Pairs the rows of several sides by their ids, past memory if need be.

DuckDB sorts the rows of all sides together. Each id then has a run of rows, one from each side.
Text ids are sorted by 128 bits of their hash, which is quicker.
"""

import collections
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading import database
from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, is_text
from fastmetrics.cli.reading.headers import Key
from fastmetrics.cli.reading.inputs import FileError
from fastmetrics.cli.reading.survey import Columns, ahead

REPEATED, ABSENT, EXTRA, AT_ODDS = "repeated", "absent", "extra", "at odds"
ORDER = Key("order", "")  # a row's place in the first side
_EXAMPLES = 5
_SIDE_SHIFT = 48  # a row's tag has its side, its place in that side, and whether it lacks a value


class Piece(NamedTuple):
    side: str
    ids: list[pa.Array]
    columns: Columns
    missing: np.ndarray | None
    earlier: int  # rows of its side


class Join:
    """`sides` has each one's columns. `has_reference` says that the first one has the true ids."""

    def __init__(self, sides: dict[str, list[Key]], has_reference: bool) -> None:
        self._sides, self._has_reference = sides, has_reference
        self._types: dict[Key, type] = {}
        self.counts = collections.Counter[tuple[str, int]]()  # by fault and side
        self.examples: dict[tuple[str, int], list[Any]] = {}
        self.at_odds = ""  # the first column on which two sides differ
        self.dropped = 0  # ids, for any cause

    def _table(self, piece: Piece) -> pa.RecordBatch:
        """Every value travels as its 64 bits, so that all sides share the same few columns."""
        rows, width = len(piece.ids[0]), max(map(len, self._sides.values()))
        first = (list(self._sides).index(piece.side) << _SIDE_SHIFT) + 2 * piece.earlier
        tags = np.arange(first, first + 2 * rows, 2) + (
            0 if piece.missing is None else piece.missing
        )
        slots = [np.zeros(rows, np.int64)] * width
        for slot, key in enumerate(self._sides[piece.side]):
            values = piece.columns[key]
            self._types[key] = np.float64 if values.dtype.kind == "f" else np.int64
            slots[slot] = values.astype(self._types[key], copy=False).view(np.int64)
        arrays = [*piece.ids, *map(as_arrow, [tags, *slots])]
        return pa.RecordBatch.from_arrays(arrays, [f"c{at}" for at in range(len(arrays))])

    def _spool(self, pieces: Iterable[Piece]) -> None:
        writer = None
        with pa.OSFile(str(self._path), "wb") as file:
            for piece in pieces:
                table = self._table(piece)
                writer = writer or pa.ipc.new_stream(file, table.schema)
                writer.write_batch(table)
        names, count = table.schema.names, len(piece.ids)
        self._id_names, self._rest = names[:count], names[count:]
        self._keys = self._id_names
        if any(map(is_text, piece.ids)):
            self._keys = [
                f"hash({', '.join(f'{salt!r} || {n}' for n in names[:count])})"
                for salt in ("", "-")
            ]

    def _query(self, text: str) -> Iterator[pa.RecordBatch]:
        import duckdb

        try:
            with (
                database.connect(self._path.parent) as connection,
                pa.OSFile(str(self._path)) as file,
            ):
                connection.register("sides", pa.ipc.open_stream(file).__arrow_c_stream__())
                yield from connection.sql(text).to_arrow_reader(database.BATCH_ROWS)
        except duckdb.Error as error:
            raise FileError(f"The join failed: {str(error).splitlines()[0]}") from error

    def _spell_examples(self) -> None:
        """They were noted by their keys, which may be hashes."""
        firsts = ", ".join({str(key[0]) for own in self.examples.values() for key in own})
        columns, count = ", ".join([*self._keys, *self._id_names]), len(self._keys)
        chunks = self._query(
            f"SELECT DISTINCT {columns} FROM sides WHERE {self._keys[0]} IN ({firsts})"
        )
        rows = (
            row
            for each in chunks
            for row in zip(*(c.to_pylist() for c in each.columns), strict=True)
        )
        ids = {row[:count]: row[count:] if len(row) > count + 1 else row[count] for row in rows}
        self.examples = {
            fault: sorted(ids[key] for key in own) for fault, own in self.examples.items()
        }

    def _starts(self, chunk: pa.RecordBatch) -> np.ndarray:
        """Whether each row has another id than the one before."""
        starts = np.zeros(len(chunk), bool)
        starts[0] = True
        for ids in chunk.columns[: len(self._keys)] if len(chunk) > 1 else ():
            starts[1:] |= as_numpy(pc.not_equal(ids[1:], ids[:-1]))
        return starts

    def _note(self, fault: str, side: int, chunk: pa.RecordBatch, rows: np.ndarray) -> None:
        if len(rows):
            self.counts[fault, side] += len(rows)
            shown = self.examples.setdefault((fault, side), [])
            for row in rows[: _EXAMPLES - len(shown)].tolist():
                shown.append(tuple(ids[row].as_py() for ids in chunk.columns[: len(self._keys)]))

    def _complete(self, chunk: pa.RecordBatch, starts: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The rows of the ids that every side has. The faults of the others are counted."""
        again = ~starts & (sides == np.roll(sides, 1))
        first_again = again & ~np.roll(again, 1)
        runs, firsts = starts.cumsum() - 1, np.flatnonzero(starts)
        short = np.bincount(runs[~again]) < len(self._sides)
        stray = (sides[firsts] > 0) & self._has_reference
        self.dropped += int(short.sum())
        for side in range(len(self._sides)):
            own = np.flatnonzero(sides == side)
            self._note(REPEATED, side, chunk, own[first_again[own]])
            self._note(EXTRA, side, chunk, own[stray[runs[own]] & ~again[own]])
            lacking = short & ~stray
            lacking[runs[own]] = False
            self._note(ABSENT, side, chunk, firsts[lacking])
        return np.flatnonzero(~again & ~short[runs])

    def _joined(self, chunk: pa.RecordBatch, starts: np.ndarray) -> Columns:
        count, (tags, *slots) = len(self._sides), map(as_numpy, chunk.columns[len(self._keys) :])
        is_regular = (
            len(chunk) == count * np.count_nonzero(starts)
            and starts[::count].all()
            and all((tags[side::count] >> _SIDE_SHIFT == side).all() for side in range(count))
        )
        if not is_regular or (tags & 1).any():
            rows = self._complete(chunk, starts, tags >> _SIDE_SHIFT).reshape(-1, count)
            filled = ~(tags[rows] & 1).any(axis=1)
            self.dropped += int((~filled).sum())
            chunk = chunk.take(as_arrow(rows[filled].ravel()))
            tags, *slots = map(as_numpy, chunk.columns[len(self._keys) :])
        found: Columns = {ORDER: tags[::count] >> 1}
        for side, keys in enumerate(self._sides.values()):
            for key, slot in zip(keys, slots, strict=False):
                values: np.ndarray = slot[side::count].view(self._types[key])
                if key not in found:
                    found[key] = values.copy()
                elif len(odd := np.flatnonzero(found[key] != values)):
                    self.at_odds = self.at_odds or key.name
                    self._note(AT_ODDS, side, chunk, odd * count)
        return found

    def run(self, pieces: Iterable[Piece], scratch: Path) -> Iterator[Columns]:
        """In no useful order. The last id of a chunk waits for the next."""
        self._path, waiting = scratch / "sides.arrow", None
        self._spool(pieces)
        order = ", ".join(str(at + 1) for at in range(len(self._keys) + 1))
        query = f"SELECT {', '.join([*self._keys, *self._rest])} FROM sides ORDER BY {order}"
        for chunk in ahead(self._query(query)):
            if waiting is not None:
                chunk = pa.Table.from_batches([waiting, chunk]).combine_chunks().to_batches()[0]
            starts = self._starts(chunk)
            last = len(starts) - 1 - int(starts[::-1].argmax())
            if last:
                yield self._joined(chunk[:last], starts[:last])
            waiting = chunk[last:]
        if waiting is not None:
            yield self._joined(waiting, self._starts(waiting))
        if self.examples:
            self._spell_examples()
        self._path.unlink()
