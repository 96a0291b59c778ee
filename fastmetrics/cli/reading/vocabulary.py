"""Reads labels so that their spellings agree: 1 and 1.0, TRUE and true, but not 007 and 7."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_numpy, as_whole
from fastmetrics.cli.reading.headers import PRED, Key, folded
from fastmetrics.cli.reading.numbers import (
    COMMA,
    MISSING,
    PATTERNS,
    POINT,
    TYPESET,
    UNIT,
    DecimalMarks,
)
from fastmetrics.cli.reading.sources import Batch, Source
from fastmetrics.inputs.containers import Categories

MAX_SPELLINGS = 100_000
BLANK_SEGMENT = "(blank)"
_HEAD = 1024
_TRUTH_VALUES = {"true": 1, "yes": 1, "false": 0, "no": 0, "t": 1, "y": 1, "f": 0, "n": 0}
_NEVER_LABELS = frozenset(["NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", r"\N"])
_LEADING_ZERO = re.compile(r"[+-]?0[0-9]")
_MEASURE = re.compile(
    rf"[+-]?({UNIT}|[A-Z]{{3}} )?\s?[+-]?[0-9][0-9.,]*\s?({UNIT}|(?:[^\W\d_]|[°/²³]){{1,7}}\.?)?"
)

Label = int | str


class Fractional(str):
    """A number that is not whole, as it was spelled: as a label, 1.1 is not 1.10."""


class Measure(Fractional):
    """A number with a unit."""

    unit = ""


def meaning(spelling: Any, mark: str = POINT, is_key: bool = False) -> Label:
    """A whole number, or text. A key is a number only if it is written plainly, as 1 or 1.0."""
    if type(spelling) is int:
        return spelling
    text = plain = "" if spelling is None else unicodedata.normalize("NFC", str(spelling).strip())
    if not is_key and not text.replace(".", "").isalnum():
        for pattern, replacement in TYPESET[
            : None if re.search(f"[.,]|{UNIT}", text) else -1
        ]:  # (1) is a name
            plain = re.sub(pattern, replacement, plain)
    pattern = rf"-?[0-9]+(?:[{mark}]0+)?$" if is_key else PATTERNS[mark]
    if (
        re.match(pattern, plain)
        and not _LEADING_ZERO.match(plain)
        and not re.search(r"[eE].{5}", plain)
    ):
        number = Decimal(plain.replace(POINT if mark == COMMA else COMMA, "").replace(COMMA, POINT))
        whole = number.adjusted() < 40 and number == number.to_integral_value()
        return int(number) if whole else Fractional(text)
    if not is_key and (found := _MEASURE.fullmatch(plain)) and any(found.groups()):
        measure = Measure(text)
        measure.unit = found[1] or found[2]
        return measure
    return text.casefold() if text.casefold() in ("true", "false") else text


def present(labels: set[Label]) -> set[Label]:
    """Without the words that may stand for a missing number."""
    return {
        each for each in labels if isinstance(each, int) or each.casefold() not in MISSING
    } or labels


def lookalikes(labels: Iterable[Any]) -> list[list[str]]:
    """Labels that differ only in letter case, or in their spaces."""
    alike: dict[str, list[str]] = {}
    for label in sorted(each for each in labels if isinstance(each, str)):
        alike.setdefault(folded(re.sub("[\u200b\ufeff]", "", label)), []).append(label)
    return [own for own in alike.values() if len(own) > 1]


class Spellings:
    """The distinct values of one column in each file, until there are too many to be labels."""

    def __init__(self, is_key: bool) -> None:
        self.is_key, self._too_many = is_key, False
        self._seen: dict[Source, set[Any]] = {}

    def observe(self, source: Source, array: pa.Array) -> None:
        if self._too_many:
            return
        if self.is_key:
            whole = as_whole(array)
            self._seen.setdefault(source, set()).update(
                pc.unique(array if whole is None else whole).to_pylist()
            )
            return
        head = map(meaning, pc.unique(array[:_HEAD]).to_pylist())
        if sum(type(each) is Fractional for each in head) > _HEAD // 2:
            self._too_many = True  # plainly scores, so don't hash them all
            return
        seen = self._seen.setdefault(source, set())
        seen.update(pc.unique(array)[: MAX_SPELLINGS + 1].to_pylist())
        self._too_many = len(seen) > MAX_SPELLINGS

    def labels(self, key: Key, marks: DecimalMarks) -> set[Label]:
        """Empty if there were too many."""
        found: set[Label] = set()
        for source, seen in self._seen.items() if not self._too_many else ():
            mark = marks.shown(source, key)
            found.update(meaning(each, mark, self.is_key) for each in seen)
        return found


def _truth_values(truth: set[Label], everywhere: set[Label]) -> dict[str, int]:
    """The words that stand for 0 and 1, if the truth has no others. Letters must come in pairs."""
    letters = {str(each).casefold() for each in everywhere} & {"t", "f", "y", "n"}
    words = {
        k: v for k, v in _TRUTH_VALUES.items() if len(k) > 1 or letters in ({"t", "f"}, {"y", "n"})
    }
    return words if {str(each).casefold() for each in present(truth)} <= {"0", "1", *words} else {}


class Vocabulary:
    """One final value for each label of some columns: all integers, or else all text.

    Rows are read as int64: the labels themselves, or codes of the text, which `decoded` undoes.
    With `literal`, words such as NA are labels among text. With `blanks`, so is what is missing.
    The `truth` among them decides whether yes and true are 1.
    """

    def __init__(
        self,
        labels: Iterable[Label],
        is_key: bool = False,
        literal: bool = False,
        blanks: bool = False,
        truth: set[Label] | None = None,
    ) -> None:
        found, self._is_key = set(labels), is_key
        words = {each for each in found if isinstance(each, str)}
        unsure = {word for word in words if word.casefold() in MISSING}
        numbers = {each for each in found if isinstance(each, int)}
        known = {word.casefold() for word in words - unsure}
        self._truth_values = (
            {} if is_key else _truth_values(found if truth is None else truth, found)
        )
        self.is_numeric = (
            known <= self._truth_values.keys() and max(map(abs, numbers), default=0) < 2**63
        )
        own = sorted(truth or found, key=str) if self._truth_values else []
        self._spelled = {self._folded(each): each for each in own}  # as the truth has 0 and 1
        if literal and not blanks and unsure - {""}:
            self.is_numeric = False
        never = {""} if literal else {"", *_NEVER_LABELS}
        self._missing = unsure if self.is_numeric else unsure & never
        self._names_blanks = blanks and bool(self._missing)
        self._has_codes = any(type(each) is Fractional for each in words)
        self._first_spellings: dict[tuple[Source, Key, str], str] = {}
        self._codes: dict[Any, int] | None = None
        if not self.is_numeric or self._names_blanks:
            listed = sorted(self.values(found))
            self._codes = {value: code for code, value in enumerate(listed)}
            self._listed = np.array(
                list(map(str, listed)) + [BLANK_SEGMENT] * self._names_blanks, object
            )

    def _folded(self, label: Label) -> Label:
        return self._truth_values.get(label.casefold(), label) if isinstance(label, str) else label

    def value(self, label: Label) -> Any:
        label = self._folded(label) if self._truth_values else label
        return label if self.is_numeric else str(self._spelled.get(label, label))

    def values(self, labels: Iterable[Label]) -> set[Any]:
        return {self.value(label) for label in labels if label not in self._missing}

    def _require_one_spelling(self, batch: Batch, key: Key, coded: pa.Array, mark: str) -> None:
        """Where 250.1 is not 250.10, a column with both 250.0 and 250.00 may mean two codes."""
        for code, spelling in enumerate(coded.dictionary.to_pylist()):
            if found := re.fullmatch(rf"([0-9]+)[{mark}]0+", own := str(spelling).strip()):
                first = self._first_spellings.setdefault((batch.source, key, found[1]), own)
                if first != own:
                    raise batch.fault(
                        key,
                        int((as_numpy(coded.indices) == code).argmax()),
                        f"{first!r} and {own!r} may be one label or two. Spell one label alike, "
                        "or put a letter before each code.",
                    )

    def read(
        self, batch: Batch, key: Key, marks: DecimalMarks
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """And which rows are missing, if any."""
        array = batch.columns[key]
        may_be_plain = self._codes is None and (self._is_key or pa.types.is_integer(array.type))
        if may_be_plain and (whole := as_whole(array)) is not None:
            return as_numpy(whole), None
        coded, mark = array.dictionary_encode("encode"), marks.shown(batch.source, key)
        labels = [meaning(each, mark, self._is_key) for each in coded.dictionary.to_pylist()]
        missing, rows = (
            np.array([each in self._missing for each in labels]),
            as_numpy(coded.indices),
        )
        if self._has_codes and key.role != PRED:
            self._require_one_spelling(batch, key, coded, mark)
        numbers = np.full(len(labels), len(self._codes or ()) * self._names_blanks, np.int64)
        values = [self.value(each) for each in labels if each not in self._missing]
        numbers[~missing] = (
            values if self._codes is None else [self._codes[each] for each in values]
        )
        has_missing = missing.any() and not self._names_blanks
        return numbers.take(rows), missing[rows] if has_missing else None

    def decoded(self, numbers: np.ndarray) -> Any:
        return (
            numbers
            if self._codes is None
            else Categories(self._listed, numbers, self._names_blanks)
        )
