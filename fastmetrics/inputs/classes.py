"""Encodes labels of any type as small integers, by hashing. Only the classes are sorted."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics.engines.cpu.kernels.encoding import (
    mark_ones,
    mark_present,
    number_distinct,
    translate,
)
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    count_spans,
    feed_all,
    feed_spans,
    map_spans,
)
from fastmetrics.engines.threads import get_num_threads
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import NUMBER_TYPES, is_missing, require_vector
from fastmetrics.inputs.containers import Categories, Column, refuse_missing, to_array, unwrap

NATIVE_LABEL_DTYPES = frozenset([BOOL, np.dtype(np.uint8), INT32, INT64, FLOAT32, FLOAT64])
FEW_CLASSES = 512  # the first hash table holds this many
_HEAD_ROWS = 256
Check = Callable[[Array, str], Array]


class Encoded(NamedTuple):
    """Rows as `codes` into `classes`, which ascend. With two classes, codes may be boolean."""

    classes: Array
    codes: Array

    def rows_of(self, label: Any) -> Array:
        """Which rows hold `label`, which need not occur."""
        classes = self.classes.tolist()
        if label not in classes:
            return np.zeros(len(self.codes), bool)
        if self.codes.dtype == BOOL:
            return self.codes if classes.index(label) else ~self.codes
        return self.codes == classes.index(label)

    def recoded(self, places: Array) -> Array:
        """The codes, with each class's replaced by its entry in `places`."""
        if np.array_equal(places, np.arange(len(places))):
            return self.codes
        return _translate(self.codes, places)


def label_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which kernels read numeric labels. Huge ones may round, but stay huge."""
    if dtype in NATIVE_LABEL_DTYPES:
        return dtype
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return INT32 if np.can_cast(dtype, INT32) else INT64
    return INT64 if dtype.kind == "i" else FLOAT64


def to_labels(data: Any, name: str) -> Column:
    return require_vector(unwrap(data, name), name)


def mark_binary(values: Array) -> Array | None:
    """Which of the flat `values` are 1, or None unless all are 0 or 1."""
    dtype = values.dtype
    if dtype not in NATIVE_LABEL_DTYPES:
        if dtype.kind not in "fiu":
            return None
        dtype = label_dtype(dtype)
    ones = np.empty(len(values), BOOL)
    return None if feed_all(mark_ones, (values, ones), (dtype, BOOL)) else ones


@functools.cache
def _zero_and_one(dtype: np.dtype) -> Array:
    classes = np.array((0, 1), dtype)
    classes.flags.writeable = False
    return classes


def encode(column: Column | Encoded, name: str, check: Check | None = None) -> Encoded:
    """Find the classes that occur in a 1-D column.

    `check` vets the distinct values, and by default refuses whatever is not a class label.
    """
    if isinstance(column, Encoded):
        return column
    check = check or checked_classes
    if isinstance(column, Categories):
        inner = encode(column.codes, name)
        return _sorted(Encoded(check(column.values[inner.classes.astype(int)], name), inner.codes))
    if (ones := mark_binary(column)) is not None:
        if 0 < (count := np.count_nonzero(ones)) < len(column):
            return Encoded(_zero_and_one(column.dtype), ones)
        return Encoded(np.array([count > 0], column.dtype), np.zeros(len(column), bool))
    if column.dtype.kind in "OT":
        return _encode_objects(column, name, check)
    if column.dtype.kind in "iu":
        low, high = int(column.min()), int(column.max())
        if high - low <= 2 * len(column) + FEW_CLASSES and high < 2**53:
            return _encode_narrow(column, low, high - low + 1)
    check(column[:_HEAD_ROWS], name)  # refuse scores before hashing millions of them
    return _encode_fixed_width(column, name, check)


def _sorted(found: Encoded) -> Encoded:
    if found.classes.dtype != object or len(found.classes) < FEW_CLASSES:
        classes, places = np.unique(found.classes, return_inverse=True)
        return Encoded(classes, found.recoded(places))
    values = found.classes.tolist()  # Python sorts its own objects several times faster
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    places = np.fromiter(map(ranks.__getitem__, values), np.int64, len(values))
    return Encoded(np.fromiter(ranks, object, len(ranks)), found.recoded(places))


def _translate(values: Array, lookup: Array, low: int = 0) -> Array:
    codes, dtypes = np.empty(len(values), np.int32), (label_dtype(values.dtype), INT32)
    feed_all(translate, (values, codes), dtypes, lookup.astype(np.int32), low)
    return codes


def _encode_narrow(column: Array, low: int, width: int) -> Encoded:
    """Integers in a short range need no hashing, and often are their own codes."""
    marks = np.zeros((count_spans(len(column), width), width + 64), bool)  # a cache line apart
    feed_spans(mark_present, (column,), (label_dtype(column.dtype),), marks, low)
    present = marks[0] if len(marks) == 1 else marks.any(axis=0)
    classes = (np.flatnonzero(present) + low).astype(column.dtype)
    if low == 0 and len(classes) == width and column.dtype.kind == "i":
        return Encoded(classes, column)
    return Encoded(classes, _translate(column, present.cumsum() - 1, low))


def _encode_objects(column: Array, name: str, check: Check) -> Encoded:
    numbering: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(numbering.__getitem__, column.tolist()), np.int32, len(column))
    except TypeError as error:
        if any(map(is_missing, column)):
            refuse_missing(name, "masked entries")
        raise InvalidArgumentError(
            f"{name} holds lists or arrays in place of labels. Give one label a row, or a "
            "matrix of 0 and 1 with a column for each label."
        ) from error
    return _sorted(Encoded(check(np.fromiter(numbering, object, len(numbering)), name), codes))


def _as_words(values: Array) -> Array:
    """One row of machine words for each value. Equal words mean equal values."""
    if values.dtype.kind in "iuf" and values.itemsize < 8:
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    word = np.uint32 if values.itemsize % 8 else np.uint64
    return np.require(values, requirements=["C", "A"]).view(word).reshape(len(values), -1)


def _encode_fixed_width(column: Array, name: str, check: Check) -> Encoded:
    codes = np.empty(len(column), np.int32)
    # Each span finds the classes anew, so there are few. Their number doesn't affect the codes.
    spans = min(count_spans(4 * len(column)), max(get_num_threads(), len(column) >> 22))

    def number(_: int, start: int, stop: int) -> Array:
        words = _as_words(column[start:stop])
        for room in (FEW_CLASSES, len(words)):
            slots = np.full(2 << room.bit_length(), -1, np.int32)
            firsts = np.empty(room, np.int64)
            if (distinct := number_distinct(words, slots, firsts, codes[start:stop])) >= 0:
                break
        return column[start + firsts[:distinct]]

    found = map_spans(number, len(column), spans)
    classes, places = np.unique(check(np.concatenate(found), name), return_inverse=True)
    lookups = np.split(
        places.astype(np.int32), np.cumsum([len(each) for each in found[:-1]], dtype=int)
    )

    def renumber(span: int, start: int, stop: int) -> None:
        translate(codes, codes, start, stop, lookups[span], 0)

    map_spans(renumber, len(column), spans)
    return Encoded(classes, codes)


def _refuse_non_label(name: str, value: Any) -> NoReturn:
    if is_missing(value):
        refuse_missing(name, "NaN" if isinstance(value, NUMBER_TYPES) else repr(value))
    if not isinstance(value, NUMBER_TYPES):
        raise InvalidArgumentError(f"{name} holds {value!r}. Labels are integers or strings.")
    if abs(value) == float("inf"):
        raise ValueError(f"{name} has infinity, which is no label. Drop or fill such rows first.")
    raise ValueError(
        f"{name} holds continuous values, such as {value}, where class labels are needed. "
        "Turn scores into labels with a threshold or argmax, or use a metric on scores."
    )


def checked_classes(values: Array, name: str) -> Array:
    """`values` as all numbers or all strings, in a dtype that sorts and compares exactly."""
    kind = values.dtype.kind
    if kind == "f":
        whole = np.isfinite(values) & (np.floor(values) == values)
        if not whole.all():
            _refuse_non_label(name, values[np.argmin(whole)])
        return values + values.dtype.type(0)  # -0.0 is the label 0.0
    if kind in "iubU":
        return values
    if kind not in "OT":
        raise InvalidArgumentError(
            f"{name} has dtype {values.dtype}. Labels are integers or strings."
        )
    items = values.tolist()
    others = [item for item in items if not isinstance(item, str)]
    for item in others:
        is_number = isinstance(item, NUMBER_TYPES)
        if not is_number or not abs(item) < float("inf") or item % 1:
            _refuse_non_label(name, item)
    if not others:
        return values.astype(object)
    if len(others) < len(items):
        raise InvalidArgumentError(
            f"{name} mixes strings with numbers, such as {others[0]!r}. Convert them to one type."
        )
    narrow = np.array(items)
    exact = narrow.dtype != object and narrow.tolist() == items
    return narrow if exact else np.array([int(item) for item in items], object)


def holds_text(classes: Array) -> bool:
    return isinstance(classes[0], str)


def comparable(first: Array, second: Array, names: tuple[str, str]) -> tuple[Array, Array]:
    """Two sets of classes in one dtype that holds both exactly."""
    if holds_text(first) != holds_text(second):
        text, numbers = names if holds_text(first) else names[::-1]
        raise InvalidArgumentError(
            f"{text} holds strings and {numbers} holds numbers, so no label can match. "
            "Convert them to one type."
        )
    if first.dtype == second.dtype:
        return first, second
    dtype = np.result_type(first, second)
    if dtype.kind == "f" and any(
        np.abs(each.astype(dtype)).max() >= 2.0**53 for each in (first, second)
    ):
        dtype = np.dtype(object)
    return first.astype(dtype), second.astype(dtype)


def unite(parts: Sequence[Array], names: tuple[str, str]) -> tuple[Array, list[Array]]:
    """The union of ascending arrays of distinct values, and where each one's lie in it."""
    first = parts[0]
    if all(p is first or (p.dtype == first.dtype and np.array_equal(p, first)) for p in parts[1:]):
        return first, [np.arange(len(first))] * len(parts)
    joined = functools.reduce(lambda a, b: np.concatenate(comparable(a, b, names)), parts)
    order = joined.argsort(kind="stable")  # which merges sorted runs in linear time
    ordered, places = joined[order], np.empty(len(joined), np.int64)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    places[order] = is_new.cumsum() - 1
    return ordered[is_new], np.split(places, np.cumsum([len(part) for part in parts[:-1]]))


def locate(wanted: Array, classes: Array, names: tuple[str, str]) -> Array:
    """The index of each of `wanted` in the ascending `classes`, or -1."""
    wanted, classes = comparable(wanted, classes, names)
    places = np.minimum(classes.searchsorted(wanted), len(classes) - 1)
    return np.where(classes[places] == wanted, places, -1)


def to_label_list(labels: Any) -> Array:
    """The `labels` option, in the order given."""
    values = require_vector(to_array(labels, "labels"), "labels")
    if not len(values):
        raise ValueError("labels is empty. List at least one class, or leave it as None.")
    return checked_classes(values, "labels")


def preview(classes: Array) -> str:
    """The classes, shortened for a message."""
    shown = ", ".join(map(repr, classes[:6].tolist()))
    return f"[{shown}, ...]" if len(classes) > 6 else f"[{shown}]"
