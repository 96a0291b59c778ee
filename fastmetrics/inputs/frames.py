"""What tables say beyond their values: their columns, the columns' names, and the rows' index."""

import functools
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

_TABLES = [
    ("pandas", "DataFrame"),
    ("pandas", "MultiIndex"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
]


@functools.cache
def _table_kind(kind: type) -> str | None:
    for library, name in _TABLES:
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return name if name == "MultiIndex" else library
    return None


def frame_columns(data: Any) -> list[Any] | None:
    """A table's columns, a MultiIndex's levels or a structured array's fields; otherwise None."""
    if isinstance(data, np.ndarray):
        return [data[field] for field in data.dtype.names] if data.dtype.names else None
    match _table_kind(data.__class__):
        case "pandas":
            return [column for _, column in data.items()]
        case "MultiIndex":
            return [data.get_level_values(level) for level in range(data.nlevels)]
        case "polars":
            return data.get_columns()
        case "pyarrow":
            return data.columns
    return None


def column_names(data: Any) -> tuple[Hashable, ...] | None:
    """The names of a frame's columns, unless they only count them as pandas or Polars would."""
    kind = _table_kind(data.__class__)
    if kind is None or kind == "MultiIndex":
        return None
    names = tuple(data.column_names if kind == "pyarrow" else data.columns)
    are_default = all(str(name) == f"column_{i}" for i, name in enumerate(names)) or all(
        name == i if type(name) is int else False for i, name in enumerate(names)
    )
    return None if are_default else names


def _extent(index: Any) -> tuple[Hashable, ...]:
    """Cheap, and equal for any two indexes that hold the same labels."""
    labels = index.get_level_values(0).dropna()
    if hasattr(labels, "categories"):
        labels = labels.astype(labels.categories.dtype)
    try:
        ends = (labels.min(), labels.max()) if len(labels) else ()
    except TypeError:  # labels of mixed types
        ends = ()
    return len(index), index.nlevels, *ends


def _is_reordering(index: Any, other: Any) -> bool:
    ours, theirs = np.split(index.append(other).factorize(use_na_sentinel=False)[0], 2)
    return (ours != theirs).any() and np.array_equal(np.bincount(ours), np.bincount(theirs))


def require_one_order(inputs: Mapping[str, object]) -> None:
    """Refuse two pandas objects that hold the same index labels in different orders."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexed, last, changes = (pandas.Series, pandas.DataFrame), None, []
    for name, data in inputs.items():
        if isinstance(data, indexed) and (last is None or not data.index.equals(last)):
            last = data.index
            changes.append((name, last))
    if len(changes) < 2:
        return
    by_extent: dict[Hashable, list[tuple[str, Any]]] = {}
    for name, index in changes:
        alike = by_extent.setdefault(_extent(index), [])
        for earlier, other in alike:
            if index.equals(other):
                break
            if _is_reordering(index, other):
                raise ValueError(
                    f"{earlier} and {name} have the same index labels in different orders, so "
                    "their rows could pair by label or by position. To pair by label, reorder "
                    "one with .reindex(other.index); to pair by position, pass .to_numpy()."
                )
        else:
            alike.append((name, index))
