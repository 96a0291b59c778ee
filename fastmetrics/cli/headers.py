"""Finds the columns that the user named, and by them a text table's header and delimiter."""

import csv
import difflib
import itertools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

DELIMITERS = ",;\t|"
HEADER_LINES = 200
CLASS_SEPARATORS = "_.:- "


class FileError(ValueError):
    """A fault in an input file. The message names the file, the place and the cause."""


class Wanted(NamedTuple):
    names: list[str]
    models: list[str]  # these may also be the stem of a column for each class


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int  # through the header's last


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _matches(name: str, columns: Sequence[str], may_be_stem: bool) -> dict[str, list[int]]:
    """The columns that answer to `name`, by the class that each is for; "" for the name itself."""
    for same in (str.strip, folded):
        if found := [index for index, column in enumerate(columns) if same(column) == same(name)]:
            return {"": found}
    by_class: dict[str, list[int]] = {}
    for index, column in enumerate(map(str.strip, columns) if may_be_stem else ()):
        stem, rest = column[: len(name)], column[len(name) :]
        if folded(stem) == folded(name) and len(rest) > 1 and rest[0] in CLASS_SEPARATORS:
            by_class.setdefault(rest[1:].strip(), []).append(index)
    return by_class if len(by_class) > 1 else {}


def _hits(wanted: Wanted, columns: Sequence[str]) -> int:
    return sum(bool(_matches(name, columns, name in wanted.models)) for name in wanted.names)


def locate_columns(wanted: Wanted, columns: Sequence[str], path: str) -> dict[tuple[str, str], int]:
    """The index of each (name, class) among the columns."""
    places = {}
    for name in wanted.names:
        if not (found := _matches(name, columns, name in wanted.models)):
            nearest = difflib.get_close_matches(name, columns, n=1)
            listed = ", ".join(map(repr, columns[:12])) + ", ..." * (len(columns) > 12)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Its columns are {listed}."
            raise FileError(f"{path} has no column {name!r}. {hint}")
        for label, indices in found.items():
            if len(indices) > 1:
                raise FileError(
                    f"{path} has {len(indices)} columns called {columns[indices[0]]!r}. Rename one."
                )
            places[name, label] = indices[0]
    return places


def find_header(lines: list[str], wanted: Wanted) -> Header:
    """The first line that has all the names; failing that, the one that has the most."""
    best, best_rank = Header([], ",", 0), (-1, 0)
    for start, delimiter in itertools.product(range(min(len(lines), HEADER_LINES)), DELIMITERS):
        reader = csv.reader(lines[start : start + 10], delimiter=delimiter, skipinitialspace=True)
        try:
            names = next(reader, [])
        except csv.Error:
            continue
        rank = _hits(wanted, names), len(names) > 1
        if rank > best_rank:
            best, best_rank = Header(names, delimiter, start + reader.line_num), rank
        if rank[0] == len(wanted.names):
            break
    return best
