"""The one model of a table as it is shown, for results, leaderboards and reports alike."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

BEST, TIED, THIN = "best", "tied", "thin"
SIGNS = {BEST: "*", TIED: "=", THIN: "!"}  # in plain text
Record = dict[str, Any]
# Controls, line breaks, marks that turn the direction of text, and halves of characters.
_ACTED_ON = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: Any) -> str:
    """`text` on one line, with nothing that a terminal would act on."""
    return _ACTED_ON.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def format_number(value: float) -> str:
    if value == 0 or not math.isfinite(value) or 1e-3 <= abs(value) < 1e3:
        return f"{value:.4f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3e}"


class Cell(NamedTuple):
    text: str
    spread: str = ""  # an interval, or a ± term
    mark: str | None = None

    @classmethod
    def of(cls, name: Any, mark: str | None = None) -> "Cell":
        return cls("" if name is None else printable(name), "", mark)

    def as_text(self, is_key: bool) -> str:
        joined, sign = f"{self.text} {self.spread}".rstrip(), SIGNS.get(self.mark or "", "")
        return f"{joined} {sign}".rstrip() if is_key else f"{sign} {joined}".lstrip()


class Style(NamedTuple):
    """How numbers are written. `spread` is "interval", "sd" or "none"."""

    digits: int | None = None
    percent: bool = False
    spread: str = "interval"

    def number(self, value: float) -> str:
        if self.percent:
            return f"{100 * value:.{1 if self.digits is None else self.digits}f}"
        return format_number(value) if self.digits is None else f"{value:.{self.digits}f}"

    def _other(self, value: Any) -> str:
        if isinstance(value, np.ndarray):
            small = value.size <= 9 and value.ndim == 2
            return str(value.round(4).tolist()) if small else f"array{value.shape}"
        if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
            return f"{len(value[0])} points"
        return "" if value is None else printable(value)

    def cell(self, record: Mapping[str, Any], key: str = "value", mark: str | None = None) -> Cell:
        """A record's value, with whatever it has of an interval, a deviation or an error bound."""
        value, spread = record[key], ""
        if not isinstance(value, float):
            return Cell(self._other(value), "", mark)
        if math.isnan(value):
            return Cell("undefined")
        if (record.get("error_bound") or 0) > 1e-11:
            spread = f"±{record['error_bound']:.1e}"
        elif self.spread == "sd" and not math.isnan(record.get("sd", math.nan)):
            spread = f"± {self.number(record['sd'])}"
        elif self.spread == "interval" and (low := record.get("low")) is not None:
            spread = (
                "[none]"
                if math.isnan(low)
                else f"[{self.number(low)}, {self.number(record['high'])}]"
            )
        return Cell(self.number(value), spread, mark)


def align(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """A plain table. The first `text_columns` are set left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        sized = enumerate(zip(cells, widths, strict=True))
        return "  ".join(
            c.ljust(w) if i < text_columns else c.rjust(w) for i, (c, w) in sized
        ).rstrip()

    return "\n".join(map(line, [header, *rows]))


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    key_columns: int  # those that name a row
    notes: Sequence[str] = ()
    marks: Mapping[str, str] = {}  # the meaning of each mark that may be in use

    def used_marks(self) -> dict[str, str]:
        used = {cell.mark for row in self.rows for cell in row}
        return {mark: meaning for mark, meaning in self.marks.items() if mark in used}

    def _texts(self) -> list[list[str]]:
        keys = self.key_columns
        return [[cell.as_text(at < keys) for at, cell in enumerate(row)] for row in self.rows]

    def grid(self) -> str:
        return align(self.header, self._texts(), self.key_columns)

    def footnotes(self) -> list[str]:
        return [*(f"{SIGNS[k]} {meaning}" for k, meaning in self.used_marks().items()), *self.notes]

    def in_parts(self, width: int) -> Iterator["Table"]:
        """As few tables as fit the `width`, each with the key columns and one more at least."""
        keys, starts = self.key_columns, [self.key_columns]
        sizes = [max(map(len, own)) + 2 for own in zip(self.header, *self._texts(), strict=True)]
        for at in range(keys + 1, len(sizes)):
            starts += [at] * (sum(sizes[:keys]) + sum(sizes[starts[-1] : at + 1]) > width + 2)
        for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=True):
            kept = [*range(keys), *range(start, stop)]
            rows = [[row[index] for index in kept] for row in self.rows]
            yield self._replace(header=[self.header[index] for index in kept], rows=rows)
