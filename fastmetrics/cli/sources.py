"""Reads the named columns of CSV, TSV, Parquet and JSON Lines files through DuckDB, in batches.

DuckDB guesses nothing here: text is read as text, with the header and delimiter spelled out.
"""

import glob
import io
import itertools
import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from fastmetrics.cli.headers import HEADER_LINES, FileError, Wanted, find_header, locate_columns

BATCH_ROWS = 1_000_000
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_UNREADABLE = {".bz2", ".xz", ".zip", ".xlsx", ".xls", ".ods"}
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN")
_FINE, _BLANK, _REPEATED_HEADER = range(3)
_MAX_REJECTS = 100_000
_REJECTIONS = {
    "MISSING COLUMNS": "the row is ragged: it has fewer fields than the header.",
    "TOO MANY COLUMNS": "the row is ragged: it has more fields than the header.",
    "UNQUOTED VALUE": "a quotation mark is not closed, or is misplaced.",
}

Key = tuple[str, str]  # a name that the user gave, and the class of one of its columns or ""


class Batch(NamedTuple):
    source: "Source"
    columns: dict[Key, pa.Array]
    rows: Any  # the number of each row in its file, from 1

    def fault(self, key: Key, index: int, cause: str) -> FileError:
        name = self.source.names[key].strip()
        return FileError(
            f"{self.source.path}, column {name!r}, data row {self.rows[index]}: {cause}"
        )


def expand(patterns: list[str]) -> list[Path]:
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
        if not (files := [path for path in map(Path, found) if path.is_file()]):
            hint = (
                " It is a folder: name its files, as in 'folder/*.parquet'."
                * Path(pattern).is_dir()
            )
            raise FileError(f"No file matches {pattern}.{hint}")
        paths.update((path.resolve(), path) for path in files)
    return list(paths.values())


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _as_pattern(path: Path) -> str:
    return _literal(glob.escape(str(path.resolve())))


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Source:
    """One file, with the query that reads the wanted columns and a last one on each row's form."""

    def __init__(self, path: Path, wanted: Wanted, encoding: str) -> None:
        self.path, self.encoding, self.delimiter = path, encoding, ""
        suffixes = ["", "", *(suffix.lower() for suffix in path.suffixes)]
        self.compression = _COMPRESSIONS.get(suffixes[-1], "none")
        suffix = suffixes[-1 if self.compression == "none" else -2]
        if suffix in _UNREADABLE:
            raise FileError(
                f"{path}: {suffix} files can't be read. Save it as CSV or Parquet; .gz and .zst "
                "are fine."
            )
        self._file = _as_pattern(path)
        plan = {
            ".parquet": self._parquet,
            ".pq": self._parquet,
            ".jsonl": self._json,
            ".ndjson": self._json,
            ".json": self._json,
        }
        try:
            plan.get(suffix, self._text)(wanted)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._explained(error) from error

    def _connect(self) -> Any:
        settings: Any = {"autoinstall_known_extensions": False, "temp_directory": ""}
        connection = duckdb.connect(config=settings)
        # Its cache of file contents would grow with the file.
        connection.execute(
            "SET enable_progress_bar = false; SET enable_external_file_cache = false"
        )
        return connection

    def _open(self, errors: str) -> io.TextIOWrapper:
        stream = pa.input_stream(
            self.path, None if self.compression == "none" else self.compression
        )
        return io.TextIOWrapper(stream, self.encoding, errors)

    def _head(self) -> list[str]:
        try:
            with self._open("replace") as text:
                lines = list(itertools.islice(text, 2 * HEADER_LINES))
        except UnicodeError as error:
            raise self._wrong_encoding("") from error
        if not any(map(str.strip, lines)):
            raise FileError(f"{self.path} is empty.")
        if "\0" in lines[0]:
            raise self._wrong_encoding("")
        return [lines[0].removeprefix("\ufeff"), *lines[1:]]

    def _copy_of_body(self, skipped: int) -> Path:
        """The lines below the header, as UTF-8 in a temporary file that lives as long as this."""
        folder = tempfile.mkdtemp(prefix="fastmetrics-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with (
                self._open("strict") as text,
                open(Path(folder, "body"), "w", encoding="utf-8") as copy,
            ):
                copy.writelines(itertools.islice(text, skipped, None))
        except UnicodeError as error:
            raise self._wrong_encoding("") from error
        return Path(folder, "body")

    def _wrong_encoding(self, where: str) -> FileError:
        return FileError(
            f"{self.path}{where}: the text is not in the encoding {self.encoding}. Save it as "
            "UTF-8, or name its own with --encoding, such as cp1252 or utf-16."
        )

    def _locate(self, wanted: Wanted, columns: list[str]) -> list[int]:
        places = locate_columns(wanted, columns, str(self.path))
        self.names = {key: columns[index] for key, index in places.items()}
        return list(places.values())

    def _require_flat(self, nested: list[str]) -> None:
        if nested:
            raise FileError(
                f"{self.path}, column {nested[0]!r}: it holds lists or objects. Give one value a "
                "row, and each class's probability a column."
            )

    def _parquet(self, wanted: Wanted) -> None:
        import pyarrow.parquet as pq

        table = f"read_parquet({self._file}, hive_partitioning = false)"
        with self._connect() as connection:
            described = connection.execute(f"DESCRIBE FROM {table}").fetchall()
        # DuckDB renames columns that differ only in letter case, so the names come from the file.
        places = self._locate(wanted, pq.read_schema(self.path).names)
        chosen = [described[index] for index in places]
        self._require_flat(
            [
                name
                for name, kind, *_ in chosen
                if kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))
            ]
        )
        casts = [
            _identifier(name) + ("" if _NUMERIC.fullmatch(kind) else "::VARCHAR")
            for name, kind, *_ in chosen
        ]
        self._query = f"SELECT {', '.join(casts)}, {_FINE}::TINYINT FROM {table}"

    def _json(self, wanted: Wanted) -> None:
        first = next(line for line in self._head() if line.strip())
        try:
            record = json.loads(first)
            keys = list(record.keys())
        except (ValueError, AttributeError) as error:
            raise FileError(
                f"{self.path}, first line: it is not a JSON object. Give one object a line."
            ) from error
        chosen = [keys[index] for index in self._locate(wanted, keys)]
        self._require_flat([key for key in chosen if isinstance(record[key], list | dict)])
        if len({key.lower() for key in chosen}) < len(set(chosen)):
            raise FileError(f"{self.path} has keys that differ only in letter case. Rename one.")
        types = ", ".join(f"{_literal(key)}: 'VARCHAR'" for key in dict.fromkeys(chosen))
        options = f"format = 'newline_delimited', compression = '{self.compression}', "
        options += "hive_partitioning = false"
        self._query = (
            f"SELECT {', '.join(map(_identifier, chosen))}, {_FINE}::TINYINT "
            f"FROM read_json({self._file}, columns = {{{types}}}, {options})"
        )

    def _text(self, wanted: Wanted) -> None:
        header = find_header(self._head(), wanted)
        if any("\ufffd" in name for name in header.names):
            raise self._wrong_encoding(f", line {header.lines}")
        places, width = self._locate(wanted, header.names), len(header.names)
        self.delimiter, file, skip, compression = header.delimiter, self._file, 1, self.compression
        if header.lines > 1 or self.encoding != "utf-8":
            # DuckDB can lose rows when it skips lines with quotes in them, and knows few encodings.
            file, skip, compression = _as_pattern(self._copy_of_body(header.lines)), 0, "none"
        self._lines_above = header.lines - skip
        types = ", ".join(f"'c{index}': 'VARCHAR'" for index in range(width))
        everything = ", ".join(f"c{index}" for index in range(width))
        repeats = " AND ".join(
            f"trim(c{index}) = {_literal(header.names[index].strip())}" for index in places
        )
        empty = (f"trim({text}, ' \t') = ''" for text in (f"c{places[0]}", f"concat({everything})"))
        form = f"CASE WHEN {' AND '.join(empty)} THEN {_BLANK} "
        form += f"WHEN {repeats} THEN {_REPEATED_HEADER} ELSE {_FINE} END::TINYINT"
        # Lines of spaces are rejected too, so rejects are collected, and judged at the end.
        self._query = (
            f"SELECT {', '.join(f'c{index}' for index in places)}, {form} "
            f"FROM read_csv({file}, auto_detect = false, header = false, "
            f"skip = {skip}, delim = {_literal(header.delimiter)}, quote = '\"', "
            f"escape = '\"', comment = '', columns = {{{types}}}, nullstr = chr(1), "
            f"strict_mode = true, store_rejects = true, rejects_limit = {_MAX_REJECTS}, "
            f"compression = '{compression}', "
            "hive_partitioning = false)"
        )

    def _require_no_rejects(self, connection: Any) -> None:
        rejects = connection.execute(
            "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line"
        ).fetchall()
        for counted, kind, text in rejects:
            line = counted + self._lines_above
            if kind == "INVALID ENCODING":
                raise self._wrong_encoding(f", line {line}")
            if text.strip(f" \t\r\n{self.delimiter}"):
                raise FileError(f"{self.path}, line {line}: {_REJECTIONS.get(kind, kind.lower())}")
        if len(rejects) >= _MAX_REJECTS:
            raise FileError(
                f"{self.path} has {_MAX_REJECTS:,} or more lines of spaces. Remove them."
            )

    def _explained(self, error: Exception) -> FileError:
        text = str(error)
        line = re.search(r"(?:on Line: |in line )(\d+)", text)
        where = f", line {line[1]}" if line else ""
        if "Invalid unicode" in text or "UTF-8" in text:
            return self._wrong_encoding(where)
        for sign, cause in (
            ("state machine", "its line endings are mixed, or a quotation mark is misplaced."),
            ("Malformed JSON", "it is not valid JSON. Give one object a line."),
        ):
            if sign in text:
                return FileError(f"{self.path}{where}: {cause}")
        return FileError(f"{self.path}{where} can't be read: {text.splitlines()[0]}")

    def batches(self) -> Iterator[Batch]:
        try:
            with self._connect() as connection:
                seen = 0
                for chunk in connection.sql(self._query).to_arrow_reader(BATCH_ROWS):
                    if len((batch := self._checked(chunk, seen)).rows):
                        yield batch
                    seen += chunk.num_rows
                if self.delimiter:
                    self._require_no_rejects(connection)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._explained(error) from error

    def _checked(self, chunk: pa.RecordBatch, seen: int) -> Batch:
        *columns, form = chunk.columns
        forms, rows = as_numpy(form), range(seen + 1, seen + 1 + chunk.num_rows)
        if (forms > _BLANK).any():
            index = int((forms > _BLANK).argmax())
            cause = "the header repeats here. Pass the parts as separate files."
            raise FileError(f"{self.path}, data row {rows[index]}: {cause}")
        if not forms.any():
            return Batch(self, dict(zip(self.names, columns, strict=True)), rows)
        kept = np.flatnonzero(forms == _FINE)
        return Batch(
            self,
            {key: each.take(kept) for key, each in zip(self.names, columns, strict=True)},
            kept + seen + 1,
        )


def as_numpy(array: pa.Array) -> np.ndarray:
    """Numbers without nulls. Unlike `to_numpy`, this does not import pandas."""
    return np.from_dlpack(array.cast(pa.uint8()) if array.type == pa.bool_() else array)
