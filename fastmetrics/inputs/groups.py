"""Reads group and cluster keys, which may be any sortable values, or several columns of them."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import pair_codes, translate
from fastmetrics.engines.devices import DeviceArray, HostOnlyError, engine_of
from fastmetrics.engines.groups import Groups
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, flatten_column, is_missing, require_vector
from fastmetrics.inputs.classes import encode, unite
from fastmetrics.inputs.containers import Categories, Column, refuse_missing, unwrap
from fastmetrics.inputs.frames import column_names, frame_columns


class Keys(NamedTuple):
    """Each group's key, ascending. With several columns a key is a tuple."""

    values: Array
    orders: tuple[list[Any] | None, ...]  # for each column, its categories if they are ordered
    names: tuple[str, ...] = ()  # of several columns

    def listed(self) -> list[Any]:
        """As Python values. Times stay NumPy's, since `tolist` turns fine ones into integers."""
        return list(self.values) if self.values.dtype.kind in "Mm" else self.values.tolist()

    def shown_order(self) -> Array | None:
        """The order in which to give the groups, if it is not the ascending one."""
        if not any(self.orders):
            return None
        ranks = [{key: rank for rank, key in enumerate(order or ())} for order in self.orders]
        rows = self.values.tolist() if len(ranks) > 1 else zip(self.values.tolist())
        ranked = [
            [own.get(key, len(own)) if own else key for key, own in zip(row, ranks, strict=True)]
            for row in rows
        ]
        return np.array(sorted(range(len(ranked)), key=ranked.__getitem__))


class Grouped(NamedTuple):
    """Keys that are read already, and each row's code into them. Some may have no rows."""

    keys: Keys
    codes: Array


def united(parts: Sequence[Keys]) -> tuple[Keys, list[Array]]:
    """The keys of all the parts, and where each part's lie among them."""
    kinds = {part.values.dtype.kind for part in parts}
    if len({len(part.orders) for part in parts}) == 1 and (len(kinds) == 1 or not kinds & {*"Mm"}):
        with contextlib.suppress(TypeError):
            values, places = unite([part.values for part in parts], ("by", "earlier groups"))
            columns = zip(*(part.orders for part in parts), strict=True)
            orders = tuple(max(own, key=lambda o: len(o or ())) for own in columns)
            return Keys(values, orders, max(part.names for part in parts)), places
    raise InvalidArgumentError("by holds another type of value than before. Keep to one type.")


def _checked_keys(values: Array, name: str) -> Array:
    if values.dtype.kind in "fMm" and np.isnan(values).any():
        refuse_missing(name, "NaN" if values.dtype.kind == "f" else "NaT")
    if values.dtype.kind not in "OT":
        return values
    keys = values.tolist()
    if set(map(type, keys)) == {str}:
        return values.astype(object)
    parts = (part for key in keys for part in (key if type(key) is tuple else [key]))
    if any(map(is_missing, parts)):
        refuse_missing(name, "None or NaN")
    try:
        sorted(keys)
    except TypeError as error:
        message = f"{name} mixes values that can't be sorted together. Convert them to one type."
        raise InvalidArgumentError(message) from error
    return values.astype(object)


def _numbered(column: Column, name: str) -> tuple[Array, Groups]:
    """The distinct keys, ascending, and the group of each row."""
    if isinstance(column, Categories):
        used, groups = _numbered(column.codes, name)
        values, places = encode(
            Categories(column.values[used.astype(int)], np.arange(len(used))), name, _checked_keys
        )
        if np.array_equal(places, np.arange(len(used))):
            return values, groups
        narrow = places.astype(np.uint8 if len(values) <= 256 else np.int32)
        sizes = np.bincount(places, groups.sizes).astype(np.int64)
        return values, Groups(len(values), translate(groups.codes, narrow), sizes=sizes)
    if column.dtype.kind in "iub" and (found := engine_of(column).number_keys(column)):
        return found[0], Groups(len(found[0]), found[1], sizes=found[2])
    if isinstance(column, DeviceArray):
        raise HostOnlyError
    values, codes = encode(
        column.astype(object) if column.dtype.kind == "S" else column, name, _checked_keys
    )
    return values, Groups(len(values), codes.view(np.uint8) if codes.dtype == bool else codes)


def subdivided(groups: Groups, keys: Groups) -> tuple[Groups, Array]:
    """A group for each pair that occurs, and each one's ``group * keys.count + key``."""
    joint, cells = _numbered(pair_codes(groups.codes, keys.codes, groups.count, keys.count), "by")
    return cells, joint


def read_groups(keys: Any, rows: int, name: str) -> tuple[Keys, Groups]:
    if type(keys) is Grouped:
        count_rows(range(rows), keys.codes, name)
        used, groups = _numbered(keys.codes, name)
        return keys.keys._replace(values=keys.keys.values[used.astype(int)]), groups
    if not (columns := list(keys.values()) if isinstance(keys, Mapping) else frame_columns(keys)):
        column = flatten_column(unwrap(keys, name))
        columns = list(column.T) if column.ndim == 2 and column.shape[1] else [column]
    parts, orders = [], []
    for column in (require_vector(unwrap(each, name), name) for each in columns):
        count_rows(range(rows), column, name)
        parts.append(_numbered(column, name))
        is_ordered = isinstance(column, Categories) and column.ordered
        orders.append(column.values.tolist() if is_ordered else None)
    if len(parts) == 1:
        return Keys(parts[0][0], tuple(orders)), parts[0][1]
    fields, groups = [parts[0][0]], parts[0][1]
    for own, more in parts[1:]:
        groups, joint = subdivided(groups, more)
        fields = [*(field[joint // len(own)] for field in fields), own[joint % len(own)]]
    listed = zip(*(Keys(field, ()).listed() for field in fields), strict=True)
    names = keys if isinstance(keys, Mapping) else column_names(keys) or getattr(keys, "names", ())
    named = [
        f"group_{at}" if own is None else str(own)
        for at, own in enumerate(list(names) or [None] * len(parts))
    ]
    return Keys(np.fromiter(listed, object, groups.count), tuple(orders), tuple(named)), groups


def shared_within(values: Array, groups: Groups) -> Array | None:
    """Each group's value, or None if its rows differ in it."""
    shared = np.zeros(groups.count, values.dtype)
    shared[groups.codes] = values
    return shared if np.array_equal(shared[groups.codes], values) else None
