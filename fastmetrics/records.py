"""What every table of results can do: give records, become a frame, and print."""

import html
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

SHOWN_ROWS, _SHOWN_NOTES = 40, 8


def printable(text: Any) -> str:
    """`text` on one line, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def format_number(value: float, digits: int = 4) -> str:
    if value == 0 or not math.isfinite(value) or 1e-3 <= abs(value) < 1e3:
        return f"{value:.{digits}f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.{digits - 1}e}"


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, np.ndarray):
        small = value.size <= 9 and value.ndim == 2
        return str(value.round(4).tolist()) if small else f"array{value.shape}"
    if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return f"{len(value[0])} points"
    return "" if value is None else printable(value)


def align(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """A plain table. The first `text_columns` are set left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        sized = enumerate(zip(cells, widths, strict=True))
        return "  ".join(
            c.ljust(w) if i < text_columns else c.rjust(w) for i, (c, w) in sized
        ).rstrip()

    return "\n".join(map(line, [header, *rows]))


class Records:
    """A long table. Subclasses give the records, and say how to show them."""

    def to_records(self) -> list[dict[str, Any]]:
        """One dictionary for each row."""
        raise NotImplementedError

    def _flat(self) -> Any:
        """The records, or the same as a list for each key."""
        return self.to_records()

    def to_pandas(self) -> Any:
        """The records as a `pandas.DataFrame`."""
        import pandas

        return pandas.DataFrame(self._flat())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_records())

    def __len__(self) -> int:
        return len(self.to_records())

    def _display(self) -> tuple[str, list[str], list[list[str]], int, list[str]]:
        """A title, the header, the first rows, the number of text columns, and footnotes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, header, rows, text_columns, notes = self._display()
        return "\n".join([title, align(header, rows, text_columns), *notes])

    def _repr_html_(self) -> str:
        title, header, rows, _, notes = self._display()

        def line(tag: str, cells: Sequence[str]) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
            )

        body = "".join(line("td", row) for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(title)}</p><table>'
            f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
            + "".join(f"<p>{html.escape(note)}</p>" for note in notes)
            + "</div>"
        )


def omitted(rows: int) -> list[str]:
    more = rows - SHOWN_ROWS
    return [f"... and {more:,} more rows; see to_pandas()."] if more > 0 else []


def footnotes(records: list[dict[str, Any]]) -> list[str]:
    """Each note once, after the first place that has it."""
    places: dict[str, list[str]] = {}
    for record in filter(lambda each: each.get("note"), records):
        where = (
            record[key]
            for key in ("model", "other", "metric", "class", "group")
            if record.get(key) is not None
        )
        places.setdefault(record["note"], []).append(", ".join(map(printable, where)))
    return [
        f"{where[0]}{f' and {len(where) - 1} more' * (len(where) > 1)}: {note}"
        for note, where in places.items()
    ][:_SHOWN_NOTES]
