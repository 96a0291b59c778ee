"""Many resamples of the same rows at once.

Each function here does once whatever it can, such as the sort, and gives a function of a table
``frequencies[unit, lane]``: how often each unit is in each resample. `units` has each row's unit.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu import thinning
from fastmetrics.engines.cpu.counts import count_codes
from fastmetrics.engines.cpu.kernels import lanes as kernels
from fastmetrics.engines.cpu.kernels.quantiles import TIE_TOLERANCE
from fastmetrics.engines.cpu.kernels.ranks import POSITIVE_ABOVE, VALUES
from fastmetrics.engines.cpu.quantiles import find_quantiles
from fastmetrics.engines.cpu.ranks import sorted_rows
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.terms import Statistic
from fastmetrics.engines.threads import checkpoint

Resampler = Callable[[Array], Any]
_ROWS_A_CALL = 1 << 17
THIN_ROWS, _THIN_ROWS_A_UNIT = 300_000, 128  # from both, a ranking is resampled in a stand-in


def _scan(kernel: Callable[..., None], units: Array, frequencies: Array, *rest: Any) -> None:
    for start in range(0, len(units), _ROWS_A_CALL):
        checkpoint()
        kernel(start, min(start + _ROWS_A_CALL, len(units)), units, frequencies, *rest)


def sums(
    values: Array | None, units: Array, cells: Array | None = None, size: int = 1
) -> Resampler:
    """Sums (rows, fields) `values`, or else ones, by their `cells`: (lanes, size, fields)."""
    values = np.ones(len(units)) if values is None else values
    table = np.ascontiguousarray(values if values.ndim == 2 else values[:, None], np.float64)
    codes = None if cells is None else cells.astype(np.int32)

    def add(frequencies: Array) -> Array:
        totals = np.zeros((size, table.shape[1], frequencies.shape[1]))
        _scan(kernels.add_by_cell, units, frequencies, table, codes, totals)
        return totals.transpose(2, 0, 1)

    return add


def cell_sums(cells: Array) -> Resampler:
    """Sums a table that has a leading axis for the units. That axis becomes the lanes'."""
    flat = cells.reshape(len(cells), -1)
    units, places = flat.nonzero()
    add = sums(flat[units, places], units, places, flat.shape[1])
    return lambda frequencies: add(frequencies).reshape(-1, *cells.shape[1:])


def folds(
    scores: Array,
    positive: Array,
    weights: Array | None,
    units: Array,
    count: int,
    statistics: tuple[Statistic, ...],
) -> Resampler:
    """The fields of `SortedLists.fold`, as (lanes, fields), for rows in `count` units.

    With many rows, they vary as the exact ones do, but about a slightly different value.
    """
    if not len(scores):
        return lambda frequencies: np.zeros((frequencies.shape[1], VALUES + len(statistics)))
    if weights is not None and abs(exponent := math.frexp(weights.max())[1]) > 200:
        weights = np.ldexp(weights, -exponent)
    rows = thinning.in_order(scores, positive, weights, units)
    if len(scores) >= max(THIN_ROWS, _THIN_ROWS_A_UNIT * count):
        rows = thinning.thinned(rows, count, statistics)
    (marks, units, weights), totals = rows, None
    if any(each.uses_totals for each in statistics):
        cells = np.bincount(2 * units + 1 - (marks & 1), weights, 2 * count)
        totals = cell_sums(cells.reshape(-1, 2))
    kernel = kernels.lane_folds_kernel(tuple((each.term, each.largest) for each in statistics))
    parameters = tuple(float(each.parameter) for each in statistics)

    def fold(frequencies: Array) -> Array:
        lanes = frequencies.shape[1]
        found, running = np.zeros((VALUES + len(statistics), lanes)), np.zeros((2, lanes))
        if totals is not None:
            found[:POSITIVE_ABOVE] = totals(frequencies).T
        _scan(kernel, units, frequencies, weights, marks, parameters, running, found)
        found[:POSITIVE_ABOVE] = running
        return found.T

    return fold


def _around(
    values: Array, weights: Array | None, units: Groups, level: float
) -> tuple[Array, Array | None, Array]:
    """The rows near a quantile. Those that no resample's can reach are merged by unit."""

    def sides(low: float, high: float) -> tuple[Array, Array, Array]:
        """The quantiles at two levels, the rows between, and each unit's weight on either side."""
        ends = [
            find_quantiles(values, None, weights, None, min(max(at, 0), 1)) for at in {low, high}
        ]
        least, most = np.sort(ends, axis=None)[[0, -1]].tolist()  # type: ignore[arg-type]
        reached, passed = values >= least, values > most
        table: Any = count_codes(reached, passed, weights, units, 2, True)
        return np.array([least, most]), reached ^ passed, table

    table = sides(level, level)[2]
    leads = np.array([table[:, 0].sum(axis=1), table[:, :, 0].sum(axis=1)]) / table.sum()
    leads -= leads.sum(axis=1, keepdims=True) * table.sum(axis=(1, 2)) / table.sum()
    reach = 10 * np.linalg.norm(leads, axis=1).max() + 1e-4  # ten standard errors
    ends, between, table = sides(level - reach, level + reach)
    kept, every = between.nonzero()[0], np.arange(units.count)
    own = np.ones(len(kept)) if weights is None else weights[kept]
    return (
        np.concatenate((values[kept], ends.repeat(units.count))),
        np.concatenate((own, table[:, 0, 0], table[:, 1, 1])),
        np.concatenate((units.codes[kept], every, every)),
    )


def quantiles(values: Array, weights: Array | None, groups: Groups, level: float) -> Resampler:
    slack, units = TIE_TOLERANCE * math.sqrt(len(values)) * np.array([[-1.0], [1.0]]), groups.codes
    if len(values) >= max(THIN_ROWS, _THIN_ROWS_A_UNIT * groups.count):
        values, weights, units = _around(values, weights, groups, level)
    order = sorted_rows(values)[::-1]
    ascending, units, weights = (
        values[order],
        units[order],
        None if weights is None else weights[order],
    )
    add = sums(weights, units)

    def find(frequencies: Array) -> Array:
        total = add(frequencies)[:, 0, 0]
        targets = total * np.clip(level + slack, abs(slack), 1 - abs(slack))
        running, counted = np.zeros(len(total)), np.zeros((2, len(total)), np.int64)
        _scan(kernels.count_below, units, frequencies, weights, targets, running, counted)
        return np.where(total != 0, ascending.take(counted, mode="clip").mean(axis=0), math.nan)

    return find


def pinball_losses(
    y: Array,
    weights: Array | None,
    units: Array,
    frequencies: Array,
    constants: Array,
    alpha: float,
) -> Array:
    """The summed pinball loss of `y` from each lane's constant."""
    totals = np.zeros(len(constants))
    _scan(kernels.add_pinball, units, frequencies, weights, y, constants, alpha, totals)
    return totals
