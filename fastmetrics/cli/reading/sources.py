"""One file, whatever its container, as batches of the columns that the user named."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading import database
from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, is_text, may_hold, repeated
from fastmetrics.cli.reading.cells import UnevenListsError, as_lists, spread, tidy, unwrapped
from fastmetrics.cli.reading.columnar import Columnar
from fastmetrics.cli.reading.headers import PRED, TRUTH, VALUE, Key, Wanted, folded, named
from fastmetrics.cli.reading.inputs import FileError, Input
from fastmetrics.cli.reading.packing import DAMAGE, TEXT, WORKBOOK, unpack
from fastmetrics.cli.reading.records import Records, is_json
from fastmetrics.cli.reading.text import DOUBLE, Delimited, ReadingOptions, wrong_encoding
from fastmetrics.cli.reading.workbooks import sheet_as_text


class Batch(NamedTuple):
    source: "Source"
    columns: dict[Key, pa.Array]
    rows: Sequence[int] | np.ndarray  # the number of each row in its file, from 1
    side: str = ""

    def fault(self, key: Key, index: int, cause: str) -> FileError:
        name = self.source.name_of(key)
        return FileError(
            f"{self.source.name}, column {name!r}, data row {self.rows[index]}: {cause}"
        )

    def of_side(self, side: str, chosen: np.ndarray | None = None) -> "Batch":
        """The rows `chosen`, as those of one model."""
        taken = None if chosen is None else as_arrow(chosen)
        columns = {
            key._replace(side=side * (key.role == PRED)): own if taken is None else own.take(taken)
            for key, own in self.columns.items()
        }
        return Batch(
            self.source, columns, self.rows if chosen is None else chosen + self.rows[0], side
        )


class Source:
    """`places` is empty for an empty file. `spells_numbers` is false where they have a type."""

    def __init__(
        self, file: Input, wanted: Wanted, options: ReadingOptions, sheet_option: str
    ) -> None:
        self.name, self.rows, self._encoding = file.name, 0, options.encoding
        self.places: dict[Key, int] = {}
        self._widths: dict[Key, int] = {}  # of columns of lists
        partitions = file.partitions()
        with self._explaining():
            container = self._container(file, wanted.excusing(partitions), options, sheet_option)
        if container is not None:
            own = set(map(folded, container.columns))
            self._constants = {k: value for k, value in partitions.items() if folded(k) not in own}
            self._columns, self._chunks = (
                [*named(container.columns), *self._constants],
                container.chunks,
            )
            self.places = wanted.located(self._columns, self.name)
            self.delimiter = container.delimiter

    def _container(
        self, given: Input, wanted: Wanted, options: ReadingOptions, sheet_option: str
    ) -> Columnar | Records | Delimited | None:
        file, self.spells_numbers = unpack(given), False
        if file.container == WORKBOOK:
            file = sheet_as_text(file.input, wanted, options, sheet_option)
            options, self.spells_numbers = options._replace(quotes=DOUBLE), bool(options.decimal)
        elif file.container != TEXT:
            return Columnar(file)
        else:
            file = file if options.encoding == "utf-8" else file.as_utf8(options.encoding)
            if is_json(file.start()):
                return Records(file)
            self.spells_numbers = True
        is_empty = not any(block.removeprefix(b"\xef\xbb\xbf").strip() for block in file.blocks())
        return None if is_empty else Delimited(file, wanted, options)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise wrong_encoding(self.name, self._encoding) from error
        except DAMAGE as error:
            if isinstance(error, MemoryError):
                raise
            cause = "can't be read" if getattr(error, "errno", None) else "is damaged or cut off"
            raise FileError(f"{self.name} {cause}: {str(error).strip().splitlines()[0]}") from error

    def name_of(self, key: Key) -> str:
        label = key.label if isinstance(key.label, str) else ""
        return self._columns[self.places[key._replace(label=label, side="")]].strip()

    def batches(self) -> Iterator[Batch]:
        stored, seen = len(self._columns) - len(self._constants), 0
        places = sorted({place for place in self.places.values() if place < stored}) or [0]
        scored = [
            p for key, p in self.places.items() if key.role in (TRUTH, PRED, VALUE) and p < stored
        ]
        with self._explaining():
            for chunk in self._chunks(places, scored):
                for start in range(0, len(chunk[0]), database.BATCH_ROWS):
                    arrays = [tidy(each.slice(start, database.BATCH_ROWS)) for each in chunk]
                    rows = range(seen + 1, (seen := seen + len(arrays[0])) + 1)
                    yield self._batch(dict(zip(places, arrays, strict=True)), rows)
        self.rows = seen

    def _batch(self, arrays: dict[int, pa.Array], rows: range) -> Batch:
        if self.delimiter:  # only text has a header
            self._require_one_header(arrays, rows)
        batch = Batch(self, {}, rows)
        for key, place in self.places.items():
            if (array := arrays.get(place)) is None:
                array = repeated(self._constants[self._columns[place]], len(rows))
            array = unwrapped(array) if key.role in (TRUTH, PRED) else array
            may_list = key.role == PRED or (key.role == TRUTH and not is_text(array))
            if may_list and not key.label and (lists := as_lists(array)) is not None:
                batch.columns.update(self._spread(batch, key, lists))
            elif key in self._widths and array.null_count == len(array):
                batch.columns.update(dict.fromkeys(self._places_in_lists(key), array))
            else:
                batch.columns[key] = array
        for key, array in batch.columns.items():
            if pa.types.is_nested(array.type) or (key.role == TRUTH and key.label != ""):
                raise FileError(
                    f"{self.name}, column {self.name_of(key)!r}: it holds lists or objects. Only "
                    "predictions may, as one list of numbers a row."
                )
        return batch

    def _places_in_lists(self, key: Key) -> list[Key]:
        width = self._widths[key]
        return [key] if width == 1 else [key._replace(label=place) for place in range(width)]

    def _spread(self, batch: Batch, key: Key, lists: pa.Array) -> dict[Key, pa.Array]:
        try:
            columns = spread(lists, self._widths.get(key))
        except UnevenListsError as error:
            index, length, width = error.args
            raise batch.fault(
                key, index, f"its list has {length} values, and others {width}."
            ) from error
        self._widths[key] = len(columns)
        return dict(zip(self._places_in_lists(key), columns, strict=True))

    def _require_one_header(self, arrays: dict[int, pa.Array], rows: range) -> None:
        repeats = np.ones(len(rows), bool)
        for place, array in arrays.items():
            name = self._columns[place].strip()
            if not name or not is_text(array) or not may_hold(array, name.encode()):
                return
            repeats &= as_numpy(pc.equal(pc.utf8_ltrim(array, "\ufeff"), repeated(name, 1)[0]))
        if repeats.any():
            raise FileError(
                f"{self.name}, data row {rows[int(repeats.argmax())]}: the header repeats here. "
                "Pass the parts as separate files."
            )
