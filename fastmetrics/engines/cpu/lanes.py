"""Many resamples of the same rows at once.

Each function here does once whatever it can, such as the sort, and gives a function of a table
``frequencies[unit, lane]``: how often each unit is in each resample. `units` has each row's unit.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import gather
from fastmetrics.engines.cpu.kernels import lanes as kernels
from fastmetrics.engines.cpu.kernels.quantiles import TIE_TOLERANCE
from fastmetrics.engines.cpu.kernels.ranks import POSITIVE_ABOVE, VALUES
from fastmetrics.engines.cpu.ranks import sorted_rows
from fastmetrics.engines.terms import Statistic
from fastmetrics.engines.threads import checkpoint

Resampler = Callable[[Array], Any]
_ROWS_A_CALL = 1 << 17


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


def folds(
    scores: Array,
    positive: Array,
    weights: Array | None,
    units: Array,
    statistics: tuple[Statistic, ...],
) -> Resampler:
    """The fields of `SortedLists.fold`, as (lanes, fields)."""
    if not len(scores):
        return lambda frequencies: np.zeros((frequencies.shape[1], VALUES + len(statistics)))
    if weights is not None and abs(exponent := math.frexp(weights.max())[1]) > 200:
        weights = np.ldexp(weights, -exponent)
    totals = sums(weights, units, ~positive, 2) if any(s.uses_totals for s in statistics) else None
    order = sorted_rows(scores)
    ordered, marks = gather(scores, order), gather(positive, order).astype(np.uint8)
    marks |= np.append(ordered[1:] != ordered[:-1], True).view(np.uint8) << 1
    units, weights = gather(units, order), None if weights is None else gather(weights, order)
    kernel = kernels.lane_folds_kernel(tuple((each.term, each.largest) for each in statistics))
    parameters = tuple(float(each.parameter) for each in statistics)

    def fold(frequencies: Array) -> Array:
        lanes = frequencies.shape[1]
        found, running = np.zeros((VALUES + len(statistics), lanes)), np.zeros((2, lanes))
        if totals is not None:
            found[:POSITIVE_ABOVE] = totals(frequencies)[..., 0].T
        _scan(kernel, units, frequencies, weights, marks, parameters, running, found)
        found[:POSITIVE_ABOVE] = running
        return found.T

    return fold


def quantiles(values: Array, weights: Array | None, units: Array, level: float) -> Resampler:
    order, add = sorted_rows(values)[::-1], sums(weights, units)
    ascending, units, weights = (
        values[order],
        units[order],
        None if weights is None else weights[order],
    )

    def find(frequencies: Array) -> Array:
        total = add(frequencies)[:, 0, 0]
        slack = np.array([[-1.0], [1.0]]) * TIE_TOLERANCE * math.sqrt(len(values))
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
