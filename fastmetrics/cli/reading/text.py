"""Reads delimited text through Arrow, as text: nothing is guessed, and no row is lost."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, may_hold, where
from fastmetrics.cli.reading.dialects import find_header, first_lines
from fastmetrics.cli.reading.headers import Wanted
from fastmetrics.cli.reading.inputs import FileError
from fastmetrics.cli.reading.packing import BLOCK_BYTES, Unpacked

DOUBLE, BACKSLASH, NONE = "double", "backslash", "none"
_NUMBER = re.compile(rb"[-+$]?[\d.,]+([eE][-+]?\d+)?%?")
_QUOTES_HINT = (
    'If quotation marks are plain text here, pass --quotes none; if \\" stands for one, --quotes '
    "backslash."
)


class ReadingOptions(NamedTuple):
    encoding: str = "utf-8"
    header: list[str] | None = None
    quotes: str | None = None
    sheet: str | None = None
    decimal: str | None = None


def wrong_encoding(where: str, encoding: str) -> FileError:
    return FileError(
        f"{where}: the text is not in the encoding {encoding}. Save it as UTF-8, or name its own "
        "with --encoding, such as cp1252 or utf-16."
    )


class Delimited:
    def __init__(self, file: Unpacked, wanted: Wanted, options: ReadingOptions) -> None:
        self._file, self._name, self._options = file, file.input.name, options
        lines = first_lines(file.start().decode("utf-8-sig", "replace"))
        self.columns, self.delimiter, self._above = find_header(lines, wanted, options.header)
        if "\0" in lines[0] or any("\ufffd" in name for name in self.columns):
            raise wrong_encoding(f"{self._name}, line {max(self._above, 1)}", options.encoding)
        self._is_padded = any(f'{self.delimiter} "' in line for line in lines)
        self._is_utf8 = True  # a column that nobody reads need not be
        quotes = self._scan()
        self._quotes = options.quotes or quotes

    def _scan(self) -> str:
        """Finds how quotes are used. If doubled, only another or a field's end follows \\"."""
        escaped = re.compile(rb'\\"[^"\s' + re.escape(self.delimiter).encode() + rb']|\\" +[^\s]')
        found, last, decoder = NONE, b"", codecs.getincrementaldecoder("utf-8")()
        for block in self._file.blocks():
            if self._is_utf8 and not (block.isascii() and last.isascii()):
                try:
                    decoder.decode(block)
                except UnicodeError:
                    self._is_utf8 = False
            if found != BACKSLASH and (b'"' in block or b'"' in last):
                found = (
                    BACKSLASH
                    if b"\\" in (both := last + block) and escaped.search(both)
                    else DOUBLE
                )
            last = block[-8:]
        self._is_utf8 &= not decoder.getstate()[0]
        return found

    def _at(self, *signs: bytes) -> str:
        """The file and its first line that has all the `signs`. Arrow counts only rows."""
        with io.TextIOWrapper(self._file.open(), "latin-1") as text:
            pieces = [each.decode("latin-1") for each in signs]
            for number, line in enumerate(text, 1):
                line = "\n" + line.rstrip("\n") + "\n"
                if number > self._above and all(piece in line for piece in pieces):
                    return f"{self._name}, line {number}"
        return self._name

    def _refuse_ragged(self, row: Any) -> FileError:
        first = row.text.encode().splitlines()[0]
        which = "more" if row.actual_columns > row.expected_columns else "fewer"
        cause = f"the row is ragged: it has {which} fields than the header."
        if '"' in row.text and self._quotes != NONE:
            cause += f" A quotation mark may be misplaced or not closed. {_QUOTES_HINT}"
        return FileError(f"{self._at(b'%c%b%c' % (10, first, 10))}: {cause}")

    def _rows_inside(self, cells: list[bytes], at: int, usual: dict[int, set[bytes]]) -> int:
        """How many lines of a row would be rows themselves, if its cell `at` had no quotes."""
        lines = [line.split(self.delimiter.encode()) for line in cells[at].splitlines()]
        lines[0], lines[-1] = cells[:at] + lines[0], lines[-1] + cells[at + 1 :]
        fields = ([each.strip(b'" ') for each in line] for line in lines if len(line) == len(cells))
        return sum(
            all(
                line[place] in own or _NUMBER.fullmatch(line[place]) for place, own in usual.items()
            )
            for line in fields
        )

    def _require_nothing_swallowed(self, columns: list[pa.Array], scored: Sequence[int]) -> None:
        """A stray quotation mark makes one cell of all the lines up to the next."""
        usual: dict[int, set[bytes]] = {}
        for at, column in enumerate(columns):
            if not may_hold(column, b"\n", b"\r"):
                continue
            wide = as_numpy(pc.count_substring(column, self.delimiter)) >= len(columns) - 1
            rows = as_arrow(np.flatnonzero(wide & where(column, r"[\r\n]\s*\S")))
            if len(rows) and not usual:
                usual = {place: set(pc.unique(columns[place]).to_pylist()) for place in scored}
            for cells in zip(*(each.take(rows).to_pylist() for each in columns), strict=True):
                if self._rows_inside(list(cells), at, usual) > 1:
                    place = self._at(b'"' + cells[at].splitlines()[0] + b"\n")
                    raise FileError(
                        f"{place}: a quotation mark is not closed on its line, and swallows what "
                        "look like rows. If such marks are plain text here, pass --quotes none; "
                        "if this is one cell of several lines, --quotes double."
                    )

    def _as_text(self, column: pa.Array) -> pa.Array:
        try:
            text = column.cast(pa.string())
        except pa.ArrowInvalid as error:
            cells = column.to_pylist()
            bad = next(each for each in cells if each.decode(errors="replace").encode() != each)
            raise wrong_encoding(self._at(bad.splitlines()[0]), self._options.encoding) from error
        if self._is_padded and self._quotes != NONE:  # Arrow keeps quotes that follow a space
            return pc.replace_substring_regex(text, r'^ +"(.*)" *$', r"\1")
        return text

    def _reader(self, ragged: list[Any]) -> Any:
        def judge(row: Any) -> str:
            if not row.text.strip(f' \t\r\n\0\x1a\xa0"{self.delimiter}'):
                return "skip"
            ragged.append(row)
            return "error"

        names, quoted = [str(at) for at in range(len(self.columns))], self._quotes != NONE
        return pyarrow.csv.open_csv(
            self._file.open(),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=self._above, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=quoted and '"',
                escape_char=self._quotes == BACKSLASH and "\\",
                newlines_in_values=quoted,
                invalid_row_handler=judge if self._is_utf8 else None,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
            ),
        )

    def chunks(self, places: list[int], scored: list[int]) -> Iterator[list[pa.Array]]:
        """Without blank rows."""
        ragged: list[Any] = []
        try:
            for chunk in self._reader(ragged):
                if self._quotes != NONE and self._options.quotes is None:
                    self._require_nothing_swallowed(chunk.columns, scored)
                chunk = _without_blank_rows(chunk, places[0])
                yield [self._as_text(chunk[place]) for place in places]
        except pa.ArrowInvalid as error:
            if ragged:
                raise self._refuse_ragged(ragged[0]) from error
            if re.search("straddl|out of sync", str(error)):
                raise FileError(
                    f"{self._name}: a row is longer than {BLOCK_BYTES >> 20} MB, or a quotation "
                    f"mark is not closed. {_QUOTES_HINT}"
                ) from error
            if "Expected" in str(error):  # which `judge` could not have decoded
                raise FileError(
                    f"{self._name}: a row is ragged, and the text is not UTF-8. Name "
                    "its encoding with --encoding."
                ) from error
            if not re.search("Empty CSV|Could not skip", str(error)):
                raise


def _without_blank_rows(chunk: pa.RecordBatch, first: int) -> pa.RecordBatch:
    def is_blank(column: pa.Array) -> np.ndarray:
        return as_numpy(pc.binary_length(pc.ascii_trim_whitespace(column.view(pa.string())))) == 0

    if not (blank := is_blank(chunk[first])).any():
        return chunk
    for column in chunk.columns:
        blank &= is_blank(column)
    return chunk.take(as_arrow(np.flatnonzero(~blank)))
