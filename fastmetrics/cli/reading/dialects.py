"""Finds a text table's header by the names that the user gave, and with it the delimiter."""

import csv
import io
import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from fastmetrics.cli.reading.headers import Wanted

HEADER_LINES = 200
_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int  # through the header's last


def first_lines(text: str) -> list[str]:
    return list(itertools.islice(io.StringIO(text, newline=""), 2 * HEADER_LINES))


def _record(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return [], 1


def _best(lines: list[str], wanted: Wanted, delimiters: Iterable[str]) -> tuple[Header, bool]:
    """The first line that has all the names; failing that, the one that has the most."""
    best, best_rank = Header([], ",", 0), (-1, 0, False)
    for start in range(min(len(lines), HEADER_LINES)):
        for delimiter in delimiters:
            names, count = _record(lines[start : start + 10], delimiter)
            if (rank := (*wanted.hits(names), len(names) > 1)) > best_rank:
                best, best_rank = Header(names, delimiter, start + count), rank
        if best_rank[0] == len(wanted.required):
            return best, True
    return best, False


def _with_unnamed_column(header: Header, lines: list[str]) -> Header:
    """Rows may be one field longer than the header: by R's row names, or by a last delimiter."""
    lines = [line for line in lines[header.lines : header.lines + 50] if line.strip()]
    rows = [row for line in lines if (row := _record([line], header.delimiter)[0])]
    longer = [row for row in rows if len(row) == len(header.names) + 1]
    if not rows or len(longer) * 2 <= len(rows):
        return header
    if not any(row[-1].strip() for row in longer):
        return header._replace(names=[*header.names, ""])
    firsts = [row[0] for row in longer]
    counts_up = len(firsts) > 2 and firsts == [str(n + 1) for n in range(len(firsts))]
    if len(set(firsts)) == len(firsts) and (counts_up or lines[0].startswith('"')):
        return header._replace(names=["", *header.names])
    return header


def find_header(lines: list[str], wanted: Wanted, given: list[str] | None = None) -> Header:
    """With `given` names, the file has none."""
    if given:
        first = [line for line in lines if line.strip()][:10]
        fitting = (d for d in _DELIMITERS + " " if len(_record(first, d)[0]) == len(given))
        return Header(given, next(fitting, ","), 0)
    header, complete = _best(lines, wanted, _DELIMITERS)
    if not complete:  # spaces come last, since a title has them too
        spaced, complete = _best(lines, wanted, " ")
        header = spaced if complete or (len(header.names) < 2 and lines[0][0] == '"') else header
    if re.fullmatch(r"[-:| ]+-[-:| ]+\s*", "".join(lines[header.lines :][:1])):  # Markdown's rule
        header = header._replace(lines=header.lines + 1)
    return _with_unnamed_column(header, lines)
