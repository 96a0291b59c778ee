"""Encodes labels of any type as small integers, by hashing. Only the classes are sorted."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu import encoding
from fastmetrics.engines.cpu.encoding import spread_rows as spread_rows
from fastmetrics.engines.devices import DeviceArray, engine_of
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import NUMBER_TYPES, is_missing, require_vector
from fastmetrics.inputs.containers import (
    Categories,
    Column,
    is_sparse,
    refuse_missing,
    to_array,
    unwrap,
)

_HEAD_ROWS, _COUNTED_ROWS = 256, 4096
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
        if self.codes.dtype == bool:
            return self.codes if classes.index(label) else ~self.codes
        return self.codes == classes.index(label)

    def recoded(self, places: Array) -> Array:
        """The codes, with each class's replaced by its entry in `places`."""
        if np.array_equal(places, np.arange(len(places))):
            return self.codes
        return engine_of(self.codes).translate(self.codes, places)


def to_labels(data: Any, name: str) -> Column:
    return require_vector(unwrap(data, name), name)


def take_rows(column: Any, rows: Array | slice) -> Any:
    """Some rows of an array, a sparse matrix or a coded column. None stays None."""
    if isinstance(column, Encoded):
        return Encoded(column.classes, take_rows(column.codes, rows))
    if isinstance(column, (Categories, DeviceArray)):
        return column[rows]
    if is_sparse(column):
        return column.tocsr()[rows]
    if column is None or isinstance(rows, slice):
        return column if column is None else column[rows]
    return encoding.gather(column, rows)


def as_array(column: Any) -> Any:
    return column.expand() if isinstance(column, Categories) else column


@functools.cache
def _zero_and_one(dtype: np.dtype) -> Array:
    classes = np.array((0, 1), dtype)
    classes.flags.writeable = False
    return classes


def encode(column: Column | Encoded, name: str, check: Check | None = None) -> Encoded:
    """Find the classes that occur in a 1-D column.

    `check` vets the distinct values, and by default refuses whatever is not a class label.
    """
    check = check or checked_classes
    if not isinstance(column, np.ndarray):
        if isinstance(column, Encoded):
            return column
        if isinstance(column, DeviceArray):
            return Encoded(*column.engine.encode(column))
        inner = encode(column.codes, name)
        return _sorted(Encoded(check(column.values[inner.classes.astype(int)], name), inner.codes))
    if (ones := encoding.mark_binary(column)) is not None:
        seen = ones if len(ones) <= 64 * _COUNTED_ROWS else ones[:_COUNTED_ROWS]
        if 0 < (count := np.count_nonzero(seen)) < len(seen) or (
            seen is not ones and 0 < (count := np.count_nonzero(ones)) < len(ones)
        ):
            return tuple.__new__(Encoded, (_zero_and_one(column.dtype), ones))
        return Encoded(np.array([count > 0], column.dtype), np.zeros(len(column), bool))
    if column.dtype.kind in "OT":
        return _encode_objects(column, name, check)
    if column.dtype.kind in "iu" and (narrow := encoding.number_narrow(column)):
        return Encoded(*narrow)
    check(column[:_HEAD_ROWS], name)  # refuse scores before hashing millions of them
    return Encoded(*encoding.number_by_hash(column, lambda values: check(values, name)))


def encode_together(
    truth: Column | Encoded, predicted: Column | Encoded, names: tuple[str, str]
) -> tuple[Array, Array, Array]:
    """The classes of both columns, and each column's codes into them."""
    first, second = encode(truth, names[0]), encode(predicted, names[1])
    if first.classes is second.classes:
        return first.classes, first.codes, second.codes
    classes, places = unite((first.classes, second.classes), names)
    return classes, first.recoded(places[0]), second.recoded(places[1])


def _sorted(found: Encoded) -> Encoded:
    if found.classes.dtype != object or len(found.classes) < encoding.FEW_CLASSES:
        classes, places = np.unique(found.classes, return_inverse=True)
        return Encoded(classes, found.recoded(places))
    values = found.classes.tolist()  # Python sorts its own objects several times faster
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    places = np.fromiter(map(ranks.__getitem__, values), np.int64, len(values))
    return Encoded(np.fromiter(ranks, object, len(ranks)), found.recoded(places))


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


def union(first: Any, second: Any, names: tuple[str, str]) -> Any:
    """The ascending classes of both. Either may be None."""
    if first is None or second is None or first is second:
        return second if first is None else first
    if len(first) == len(second) == 2 and first.tolist() == second.tolist():
        return first
    return unite((first, second), names)[0]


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
