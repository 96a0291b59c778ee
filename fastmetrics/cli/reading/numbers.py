"""Reads text as numbers, whichever marks and signs a file uses, and never by guessing."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, is_text, may_hold, try_cast, where
from fastmetrics.cli.reading.headers import Key
from fastmetrics.cli.reading.sources import Batch, Source

POINT, COMMA, PERCENT = ".", ",", "%"
MISSING = frozenset(
    ["", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "?", "-", "--", ".", "—", "–", r"\n"]
)
_BLANK = "(?i)^(" + "|".join(map(re.escape, sorted(MISSING))) + ")$"
_INFINITE = "(?i)^[+-]?inf(inity)?$"
_SPACE = "[ \u00a0\u2009\u202f]"
UNIT = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿₦₱%])"
# Each is a pattern for Python and for Arrow alike, and what replaces it.
TYPESET = (
    ("[\u2212\u2012\u2013\u2010\u2011]", "-"),
    *[(rf"([0-9])(?:{_SPACE}|['’])([0-9]{{3}})", r"\1\2")] * 2,  # matches can't overlap
    (r"^\((.*[0-9].*)\)$", r"-\1"),  # a loss, in accounts
)
_UNITS = rf"^([+-]?){UNIT}{_SPACE}*|{_SPACE}*{UNIT}$"


def _pattern(mark: str) -> str:
    """A number with this decimal mark, and perhaps the other one between thousands."""
    decimal, thousands = (re.escape(each) for each in (mark, POINT if mark == COMMA else COMMA))
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{2}})*|(?:{thousands}[0-9]{{3}})*)"
    whole += rf"{thousands}[0-9]{{3}}"
    return rf"^[+-]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


PATTERNS = {mark: _pattern(mark) for mark in (POINT, COMMA)}


def _plain(array: pa.Array) -> pa.Array:
    """Without units and typesetting."""
    if not where(array, r"[^0-9.,eE+-]").any():
        return array
    for pattern, replacement in (*TYPESET, (_UNITS, r"\1")):
        array = pc.replace_substring_regex(array, pattern, replacement)
    return array


class DecimalMarks:
    """What each file's values show about its decimal mark, column by column."""

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self._shown: dict[Source, dict[str, set[str]]] = {}  # marks that some value can only have
        self.units: dict[Key, str] = {}  # of the columns that were read as numbers

    def observe(self, batch: Batch, key: Key) -> None:
        array, source = batch.columns[key], batch.source
        if not is_text(array):
            return
        shown = self._shown.setdefault(source, {}).setdefault(source.name_of(key), set())
        held = {mark for mark in PATTERNS if may_hold(array, mark.encode())}
        if not source.spells_numbers and held == {POINT}:
            shown.add(POINT)
        elif not self._chosen and held - shown:
            # The first rows mostly settle it.
            for rows in (array[:256], array):
                point, comma = (where(_plain(rows), PATTERNS[mark]) for mark in (POINT, COMMA))
                shown.update(
                    POINT * bool((point > comma).any()), COMMA * bool((comma > point).any())
                )
                if held <= shown:
                    break

    def shown(self, source: Source, key: Key) -> str:
        """The mark that the column itself shows, or else a point."""
        marks = self._shown.get(source, {}).get(source.name_of(key))
        if marks is None or (self._chosen and marks):  # numbers with a type
            return POINT
        return self._chosen or (COMMA if marks == {COMMA} else POINT)

    def _mark(self, batch: Batch, key: Key) -> str:
        array, columns = batch.columns[key], self._shown.get(batch.source, {})
        if self._chosen or columns[batch.source.name_of(key)] or not may_hold(array, b".", b","):
            return self.shown(batch.source, key)
        elsewhere, plain = set().union(*columns.values()), _plain(array)
        marks = "," if batch.source.delimiter != ";" and COMMA not in elsewhere else "[.,]"
        if not (unclear := where(plain, rf"^[+-]?[0-9]+{marks}[0-9]{{3}}$")).any():
            return POINT
        # Another column can vouch for a decimal mark, but not that one is between thousands.
        used = {mark for mark in PATTERNS if where(plain, re.escape(mark)).any()}
        if len(used) == 1 and used == elsewhere:
            return used.pop()
        if where(array[int(unclear.argmax()) :][:1], r"^[-(]?[$£][0-9]+,").any():
            return POINT  # dollars and pounds are not written to three decimals after a comma
        index = int(unclear.argmax())
        raise batch.fault(
            key,
            index,
            f"{array[index].as_py()!r} is ambiguous: its mark may be decimal or between thousands. "
            "Say which mark is decimal with --decimal.",
        )

    def _unit(self, batch: Batch, key: Key, filled: np.ndarray) -> str:
        """A column has one currency at most, and percent signs on all its cells or on none."""
        array = batch.columns[key]
        marked = where(array, UNIT) & filled
        own = re.findall(UNIT, array[int(marked.argmax())].as_py())[0] if marked.any() else ""
        unit = self.units.get(key) or own
        odd = marked & ~where(array, re.escape(unit))
        if unit == PERCENT:
            odd |= filled & (~marked | (self.units.get(key) == ""))
        if odd.any():
            index = int(odd.argmax())
            raise batch.fault(
                key, index, f"{array[index].as_py()!r} has another unit than other rows."
            )
        if filled.any():
            self.units[key] = unit
        return unit

    def _parsed(self, batch: Batch, key: Key) -> np.ndarray:
        array, mark = batch.columns[key], self._mark(batch, key)
        if (
            mark == POINT
            and self.units.get(key) != PERCENT
            and (values := try_cast(array, pa.float64())) is not None
        ):
            self.units.setdefault(key, "")
            return _with_nan(values)
        plain, filled = _plain(array), as_numpy(array.is_valid()) & ~where(array, _BLANK)
        if (wrong := filled & ~where(plain, f"{PATTERNS[mark]}|{_INFINITE}")).any():
            index, other = int(wrong.argmax()), PATTERNS[POINT if mark == COMMA else COMMA]
            cause = "is not a number"
            if re.match(other, plain[index].as_py()):
                cause = f"has another decimal mark than {mark!r}, which the column uses"
            elif re.search("[0-9]", plain[index].as_py()):
                cause += ". Remove any unit or, if these are classes, pass --task multiclass"
            raise batch.fault(key, index, f"{array[index].as_py()[:40]!r} {cause}.")
        plain = plain.take(as_arrow(np.flatnonzero(filled)))
        plain = pc.replace_substring(plain, POINT if mark == COMMA else COMMA, "")
        plain, scale = pc.replace_substring(plain, COMMA, POINT), 1
        if self._unit(batch, key, filled) == PERCENT:
            if may_hold(plain, b"e", b"E", b"n", b"N"):
                scale = 100
            else:  # 29 / 100 may not be the float nearest to 0.29
                plain = pc.replace_substring_regex(plain, "^(.+)$", r"\1e-2")
        found = np.full(len(array), np.nan)
        found[filled] = as_numpy(plain.cast(pa.float64())) / scale
        return found

    def read(self, batch: Batch, key: Key) -> np.ndarray:
        """Floats, with NaN for what is missing."""
        array = batch.columns[key]
        if is_text(array):
            return self._parsed(batch, key)
        self.units.setdefault(key, "")
        is_float = pa.types.is_floating(array.type)
        return _with_nan(array if is_float else array.cast(pa.float64(), safe=False))


def _with_nan(array: pa.Array) -> np.ndarray:
    if not array.null_count:
        return as_numpy(array)
    values = np.full(len(array), np.nan)
    values[as_numpy(array.is_valid())] = as_numpy(array.drop_null())
    return values
