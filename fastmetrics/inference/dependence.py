"""Reads which rows depend on each other: those of one cluster, or those close in time."""

import contextlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import spread_rows
from fastmetrics.engines.cpu.ranks import count_above
from fastmetrics.engines.groups import Groups
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, flatten_column, require_finite
from fastmetrics.inputs.classes import take_rows
from fastmetrics.inputs.containers import refuse_missing, unwrap
from fastmetrics.inputs.frames import frame_columns
from fastmetrics.inputs.groups import Grouped, read_groups
from fastmetrics.inputs.tables import Truth

MAX_MOMENTS = 1024  # times are first joined into so many short stretches, at most
_REMEDIES = {
    "cluster": "Each combination as a cluster would give too narrow an interval. Pass the one "
    "column whose values are independent, such as the user; times as time=; and seeds to "
    "leaderboard(run=). If the combinations are independent, join them into one key.",
    "time": "Pass one column of numbers, dates or ordered categories.",
}


class Dependence(NamedTuple):
    """Each row's cluster, of so many `clusters`; or else a number that ascends with its time."""

    keys: Array
    clusters: int | None = None

    @property
    def in_time(self) -> bool:
        return self.clusters is None

    def of_rows(self, rows: Array | slice) -> "Dependence":
        return self._replace(keys=take_rows(self.keys, rows))

    def units(self) -> Groups:
        """The clusters, or short stretches of time in their order."""
        keys = self.keys
        if self.in_time:
            many = len(keys) > 64 * MAX_MOMENTS
            seen = np.unique(keys[spread_rows(len(keys), 64 * MAX_MOMENTS)] if many else keys)
            places = np.linspace(0, len(seen), min(len(seen), MAX_MOMENTS) + 1).astype(int)
            ends = seen[places[1:-1] - 1]
            keys = len(ends) - count_above(keys, ends)
        return read_groups(keys, len(keys), "cluster")[1]


def _one_column(keys: Any, name: str) -> Any:
    if type(keys) is Grouped:  # each sample's key, spread over its places
        column, width = keys, len(keys.keys.orders)
    else:
        columns = frame_columns(keys)
        column = flatten_column(unwrap(columns[0] if columns else keys, name))
        width = len(columns or ()) if column.ndim < 2 else column.shape[1]
    if width > 1:
        raise InvalidArgumentError(f"{name} has {width} columns. {_REMEDIES[name]}")
    return column


def _as_dates(texts: Array) -> Array:
    """Only ISO 8601 says by itself which of day and month comes first."""
    if all(isinstance(text, str) and text[4:5] == "-" for text in texts):
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return np.array(texts.tolist(), "datetime64[us]")  # NumPy warns as it applies a zone
    raise InvalidArgumentError(
        f"time holds text such as {texts[0]!r}, whose order is in doubt. Pass numbers, dates, "
        "ordered categories, or text in the form 2024-01-31."
    )


def _times(column: Any, rows: int) -> Array:
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiuMm":
        count_rows(range(rows), column, "time")
        if column.dtype.kind == "f":
            require_finite(time=column)
            return column
        if column.dtype.kind in "Mm" and np.isnat(column).any():
            refuse_missing("time", "NaT")
        return np.subtract(column, column.min()).astype(np.float64)
    keys, groups = read_groups(column, rows, "time")
    order = keys.shown_order()
    if not any(keys.orders) and isinstance(keys.values[0], str):
        order = np.argsort(_as_dates(keys.values), kind="stable")
    return (groups.codes if order is None else np.argsort(order)[groups.codes]).astype(np.float64)


def read_dependence(truth: Truth, cluster: Any, time: Any) -> Dependence | None:
    if cluster is not None and time is not None:
        raise InvalidArgumentError(
            "Pass cluster or time, not both. With time, all the rows of a stretch stay together, "
            "whatever their series; with cluster, all the times of a series do."
        )
    name, keys = ("cluster", cluster) if time is None else ("time", time)
    if keys is None:
        return None
    column = _one_column(
        keys if truth.positions is None else truth.positions.of_keys(keys, name), name
    )
    if time is None:
        clusters = read_groups(column, truth.rows, name)[1]
        return Dependence(clusters.codes, clusters.count)
    return Dependence(_times(column, truth.rows))
