"""Reads labels so that their spellings agree: 1 and 1.0, TRUE and true, but not 007 and 7."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.numbers import (
    COMMA,
    MISSING,
    PATTERNS,
    POINT,
    DecimalMarks,
    require_present,
)
from fastmetrics.cli.sources import Batch, Key, as_numpy
from fastmetrics.inputs.containers import Categories

MAX_SPELLINGS = 100_000
_HEAD = 1024
_TRUTH_VALUES = {"true": 1, "yes": 1, "false": 0, "no": 0, "t": 1, "y": 1, "f": 0, "n": 0}
_NEVER_LABELS = frozenset(["", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
_LEADING_ZERO = re.compile(r"[+-]?0[0-9]")

Label = int | str


class Fractional(str):
    """A number that is not whole, as it was spelled: as a label, 1.1 is not 1.10."""


def meaning(spelling: Any, mark: str = POINT, is_key: bool = False) -> Label:
    """A whole number, or text. A key is a number only if it is written plainly, as 1 or 1.0."""
    text = unicodedata.normalize("NFC", str(spelling).strip())
    pattern = rf"-?[0-9]+(?:[{mark}]0+)?$" if is_key else PATTERNS[mark]
    if not re.match(pattern, text) or _LEADING_ZERO.match(text):
        return text.casefold() if text.casefold() in ("true", "false") else text
    number = Decimal(text.replace(POINT if mark == COMMA else COMMA, "").replace(COMMA, POINT))
    whole = number.adjusted() < 40 and number == number.to_integral_value()
    return int(number) if whole else Fractional(text)


class Spellings:
    """The distinct values of one column in each file, until there are too many to be labels."""

    def __init__(self, is_key: bool) -> None:
        self._is_key, self.too_many = is_key, False
        self._seen: dict[Any, set[Any]] = {}

    def observe(self, source: Any, array: pa.Array) -> None:
        if self.too_many:
            return
        head = [] if self._is_key else map(meaning, pc.unique(array[:_HEAD]).to_pylist())
        if sum(isinstance(each, Fractional) for each in head) > _HEAD // 2:
            self.too_many = True  # plainly scores, so don't hash them all
            return
        seen, found = self._seen.setdefault(source, set()), pc.unique(array)
        seen.update((found if self._is_key else found[: MAX_SPELLINGS + 1]).to_pylist())
        self.too_many = len(seen) > MAX_SPELLINGS and not self._is_key

    def labels(self, key: Key, marks: DecimalMarks) -> set[Label]:
        """Empty if there were too many."""
        if self.too_many:
            return set()
        return {
            meaning(each, marks.shown(source, key), self._is_key)
            for source, seen in self._seen.items()
            for each in seen
        }


class Vocabulary:
    """One final value for each label of some columns: all integers, or else all text."""

    def __init__(self, labels: Iterable[Label], is_key: bool = False) -> None:
        found, self._is_key = set(labels), is_key
        known = {label for label in found if str(label).casefold() not in MISSING}
        folded = {label.casefold() if isinstance(label, str) else label for label in known}
        letters = folded & {"t", "f", "y", "n"}
        is_pair = not letters or folded - {0, 1} in ({"t", "f"}, {"y", "n"})
        self._is_boolean = not is_key and is_pair and folded <= {0, 1, *_TRUTH_VALUES}
        self.is_numeric = self._is_boolean or all(
            isinstance(each, int) and abs(each) < 2**63 for each in known
        )
        self._missing = {
            label for label in found - known if self.is_numeric or label in _NEVER_LABELS
        }

    def value(self, label: Label) -> Any:
        if self._is_boolean and isinstance(label, str):
            return _TRUTH_VALUES.get(label.casefold(), label)
        return label if self.is_numeric else str(label)

    def values(self, labels: Iterable[Label]) -> set[Any]:
        return {self.value(label) for label in labels if label not in self._missing}

    def allow(self, label: str) -> None:
        if not self.is_numeric:
            self._missing.discard(label)

    def read(self, batch: Batch, key: Key, marks: DecimalMarks) -> Any:
        coded = require_present(batch, key).dictionary_encode()
        codes, mark = as_numpy(coded.indices), marks.shown(batch.source, key)
        labels = [meaning(each, mark, self._is_key) for each in coded.dictionary.to_pylist()]
        for code, label in enumerate(labels):
            if label in self._missing:
                shown = f" ({label!r})" * bool(label)
                raise batch.fault(
                    key, int((codes == code).argmax()), f"the value is missing{shown}."
                )
        values = np.array(
            [self.value(label) for label in labels], np.int64 if self.is_numeric else object
        )
        return values.take(codes) if self.is_numeric else Categories(values, codes)
