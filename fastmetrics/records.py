"""What every table of results can do: give records, become a frame, and print."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

from fastmetrics.display import Style, Table, printable

SHOWN_ROWS, _SHOWN_NOTES = 40, 8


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

    def table(self, style: Style, most: int | None = None) -> Table:
        """As it is shown, with up to `most` rows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self.table(Style(), SHOWN_ROWS)
        return "\n".join([table.title, table.grid(), *table.footnotes()])

    def _repr_html_(self) -> str:
        table = self.table(Style(), SHOWN_ROWS)
        title, header, notes = table.title, table.header, table.footnotes()
        rows = [[cell.as_text(False) for cell in row] for row in table.rows]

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


def omitted(rows: int, most: int | None) -> list[str]:
    more = 0 if most is None else rows - most
    return [f"... and {more:,} more rows; see to_pandas()."] if more > 0 else []


def footnotes(records: list[dict[str, Any]]) -> list[str]:
    """Each note once, after the first place that has it."""
    places: dict[str, list[str]] = {}
    for record in filter(lambda each: each.get("note"), records):
        where = (
            record[key]
            for key in ("model", "other", "metric", "class", "group", "dataset")
            if record.get(key) is not None
        )
        places.setdefault(record["note"], []).append(", ".join(map(printable, where)))
    return [
        f"{where[0]}{f' and {len(where) - 1} more' * (len(where) > 1)}: {note}"
        for note, where in places.items()
    ][:_SHOWN_NOTES]
