"""Reads JSON Lines and JSON arrays through DuckDB, as text."""

import collections
import glob
import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastmetrics.cli.reading.database import BATCH_ROWS, connect, identifier, literal
from fastmetrics.cli.reading.dialects import HEADER_LINES
from fastmetrics.cli.reading.inputs import FileError
from fastmetrics.cli.reading.packing import Unpacked
from fastmetrics.cli.reading.text import wrong_encoding

_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*(\]|\{|\[)|\{\s*["}])')
_BETWEEN = re.compile(r"[\s,]*")
_ROWS = 'Give one object for each row, as pandas does with orient="records".'
_Path = tuple[str, ...]


def is_json(start: bytes) -> bool:
    return bool(_START.match(start))


def _paths(record: dict[str, Any], above: _Path = ()) -> Iterator[_Path]:
    for key, value in record.items():
        yield from (
            _paths(value, (*above, key)) if isinstance(value, dict) and value else [(*above, key)]
        )


def _first_records(text: str) -> list[Any]:
    found: list[Any] = []
    at, decoder = int(text.startswith("[")), json.JSONDecoder()
    while len(found) < HEADER_LINES:
        try:
            record, at = decoder.raw_decode(text, _BETWEEN.match(text, at).end())  # type: ignore[union-attr]
        except (ValueError, RecursionError):
            break
        found.append(record)
    return found


class Records:
    delimiter = ""

    def __init__(self, file: Unpacked) -> None:
        if file.start().startswith(b"\xef\xbb\xbf"):
            file = file.as_utf8("utf-8")
        if file.compression:  # Arrow notices a file that is cut off, and DuckDB does not
            collections.deque(file.blocks(), 0)
        text = file.start().decode(errors="replace").lstrip()
        self._file, self._is_array, records = file, text.startswith("["), _first_records(text)
        if not records or not all(isinstance(each, dict) for each in records):
            raise FileError(f"{file.input.name} does not start with rows of valid JSON. {_ROWS}")
        if len(records) == 1 and not self._is_array and _holds_a_table(records[0]):
            raise FileError(f"{file.input.name} is one object, of lists or objects. {_ROWS}")
        is_one_a_line = all(
            line.rstrip().endswith("}") for line in text.split("\n", 9)[:-1] if line.strip()
        )
        self._format = (
            "array" if self._is_array else "newline_delimited" if is_one_a_line else "unstructured"
        )
        self._paths = list(dict.fromkeys(path for record in records for path in _paths(record)))
        self.columns = [".".join(path) for path in self._paths]

    def _query(self, paths: list[_Path]) -> str:
        tops = list(dict.fromkeys(path[0] for path in paths))
        if len({top.lower() for top in tops}) < len(tops):
            raise FileError(f"{self._file.input.name} has keys that differ only in letter case.")
        fields = []
        for top, *below in paths:
            pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in below)
            inner = f"json_extract_string(try_cast({identifier(top)} AS JSON), {literal(pointer)})"
            fields.append(inner if below else identifier(top))
        types = ", ".join(f"{literal(top)}: 'VARCHAR'" for top in tops)
        return (
            f"SELECT {', '.join(fields)} FROM read_json("
            f"{literal(glob.escape(str(self._file.input.path.resolve())))}, columns = {{{types}}}, "
            f"format = '{self._format}', "
            "hive_partitioning = false, "
            f"compression = '{self._file.compression or 'uncompressed'}')"
        )

    def chunks(self, places: list[int], scored: list[int]) -> Iterator[list[pa.Array]]:
        import duckdb

        query, name = self._query([self._paths[place] for place in places]), self._file.input.name
        try:
            with connect(self._file.input.scratch) as connection:
                for chunk in connection.sql(query).to_arrow_reader(BATCH_ROWS):
                    yield chunk.columns
        except (duckdb.Error, OSError) as error:
            row = re.search(r"in (?:line|record/value) (\d+)", str(error))
            place = name + (f", near row {row[1]}" if row else "")
            if re.search("Invalid unicode|UTF-8", str(error)):
                raise wrong_encoding(place, "utf-8") from error
            if "maximum_object_size" in str(error):
                raise FileError(f"{place}: a row is longer than 16 MB.") from error
            raise FileError(f"{place}: it is not valid JSON, or is cut off. {_ROWS}") from error


def _holds_a_table(record: dict[str, Any]) -> bool:
    return any(isinstance(each, list | dict) for each in record.values())
