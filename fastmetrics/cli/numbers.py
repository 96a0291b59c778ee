"""Reads text as numbers, whichever decimal mark a file uses, and never by guessing."""

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.sources import Batch, Key, as_numpy

POINT, COMMA = ".", ","
MISSING = frozenset(["", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "?", "-", "--", "."])


def _pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps the other one between thousands."""
    decimal, thousands = (re.escape(each) for each in (mark, POINT if mark == COMMA else COMMA))
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+"
    return rf"^[+-]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


PATTERNS = {mark: _pattern(mark) for mark in (POINT, COMMA)}


def is_text(array: pa.Array) -> bool:
    return pa.types.is_string(array.type) or pa.types.is_large_string(array.type)


def trimmed(array: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(array) if is_text(array) else array


def first_true(mask: pa.Array) -> int | None:
    marks = as_numpy(mask)
    return int(marks.argmax()) if marks.any() else None


def require_present(batch: Batch, key: Key) -> pa.Array:
    array = trimmed(batch.columns[key])
    if array.null_count:
        raise batch.fault(key, first_true(array.is_null()) or 0, "the value is missing.")
    return array


class DecimalMarks:
    """What each file's values show about its decimal mark, column by column."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self._shown: dict[Any, dict[Key, set[str]]] = {}  # marks that some value can only have

    def observe(self, batch: Batch, key: Key, array: pa.Array) -> None:
        if is_text(array) and not self._chosen and batch.source.delimiter:
            shown = self._shown.setdefault(batch.source, {}).setdefault(key, set())
            if (
                not shown
                or first_true(pc.match_substring(array, COMMA if POINT in shown else POINT))
                is not None
            ):
                point, comma = (
                    as_numpy(pc.match_substring_regex(array, PATTERNS[m])) for m in (POINT, COMMA)
                )
                shown.update(
                    POINT * bool((point > comma).any()), COMMA * bool((comma > point).any())
                )

    def shown(self, source: Any, key: Key) -> str:
        """The mark that the column itself shows, or else a point."""
        marks = self._shown.get(source, {}).get(key)
        return (source.delimiter and self._chosen) or (COMMA if marks == {COMMA} else POINT)

    def mark(self, batch: Batch, key: Key, array: pa.Array) -> str:
        columns = self._shown.get(batch.source, {})
        if key not in columns or columns[key]:
            return self.shown(batch.source, key)
        elsewhere = set().union(*columns.values())
        unclear = (
            r"^[+-]?[0-9]+"
            + ("," if batch.source.delimiter != ";" and COMMA not in elsewhere else "[.,]")
            + "[0-9]{3}$"
        )
        if (index := first_true(pc.match_substring_regex(array, unclear))) is None:
            return POINT
        # Another column can vouch for a decimal mark, but not that one is between thousands.
        used = {
            mark for mark in PATTERNS if first_true(pc.match_substring(array, mark)) is not None
        }
        if len(used) == 1 and used == elsewhere:
            return used.pop()
        cause = (
            f"{array[index].as_py()!r} is ambiguous: its mark may be decimal or between thousands."
        )
        raise batch.fault(key, index, f"{cause} Say which mark is decimal with --decimal.")


def without_grouping(array: pa.Array, mark: str) -> pa.Array:
    """Numbers as Python spells them."""
    array = pc.replace_substring(array, POINT if mark == COMMA else COMMA, "")
    return array if mark == POINT else pc.replace_substring(array, COMMA, POINT)


def _parsed(batch: Batch, key: Key, array: pa.Array, mark: str) -> pa.Array:
    if mark == POINT:
        with contextlib.suppress(pa.ArrowInvalid):
            return array.cast(pa.float64())
    if (
        index := first_true(pc.invert(pc.match_substring_regex(array, PATTERNS[mark])))
    ) is not None:
        value = array[index].as_py()
        if value.casefold() in MISSING:
            raise batch.fault(key, index, f"the value is missing ({value!r}).")
        other = re.match(PATTERNS[POINT if mark == COMMA else COMMA], value)
        cause = (
            f"has another decimal mark than {mark!r}, which the column uses"
            if other
            else "is not a number"
        )
        raise batch.fault(key, index, f"{value[:40]!r} {cause}.")
    return without_grouping(array, mark).cast(pa.float64())


def read_numbers(
    batch: Batch, key: Key, marks: DecimalMarks, unretrieved: bool = False
) -> np.ndarray:
    """With `unretrieved`, -inf is allowed."""
    array = require_present(batch, key)
    values = as_numpy(
        _parsed(batch, key, array, marks.mark(batch, key, array)) if is_text(array) else array
    )
    finite = np.isfinite(values) | (values == -np.inf) if unretrieved else np.isfinite(values)
    if not finite.all():
        index = int(finite.argmin())
        raise batch.fault(
            key,
            index,
            "the value is missing (NaN)." if np.isnan(values[index]) else "the value is infinite.",
        )
    return values if values.dtype.kind == "f" else values.astype(np.float64)
