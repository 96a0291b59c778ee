"""Confusion counts of two label arrays, each in one pass that also checks the labels.

Each kernel gives up at a label that is not an integer in its range. Counts are int64, or float64
with weights. Weighted cells start at -0.0: adding any weight, even zero, clears that sign, which
shows that a class occurred.
"""

import math
from typing import Any

import numpy as np
from numba.core import types

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, helper_by_type, kernel
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    select,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import code_at, part, stack_array, value_at

NOT_A_LABEL = 2**62
LARGEST_DIRECT_LABEL = 2**52  # every dtype's conversion keeps smaller labels exact
HIT, MISSED, FALSE_ALARM, _IGNORED = range(4)
MARGIN_FIELDS = 4

TILE_ROWS = 2048
_STEP_ROWS = 256


@helper_by_type
def as_label(value: Any) -> Any:
    """`value` as an int64; NOT_A_LABEL for a float that is no modest integer."""
    if not isinstance(value, types.Float):
        return lambda value: np.int64(value)

    def convert(value: float) -> int:
        whole = np.int64(select(abs(value) <= LARGEST_DIRECT_LABEL, value, 0.0))
        return select(whole == value, whole, NOT_A_LABEL)

    return convert


@helper_by_type
def is_inexact(value: Any, label: Any) -> Any:
    """Whether `label`, from `as_label`, fails to stand for `value`."""
    if isinstance(value, types.Float):
        return lambda value, label: label == NOT_A_LABEL
    return lambda value, label: False


@helper_by_type
def stray_bits(value: Any) -> Any:
    """Zero exactly when `value` is 0 or 1."""
    if isinstance(value, types.Float):
        return lambda value: np.int64((value != 0) & (value != 1))
    return lambda value: np.int64(value) & -2


@kernel
def count_binary(
    y: Array, p: Array, weights: Array | None, start: int, stop: int, table: Out
) -> bool:
    """Add labels 0 and 1 to the (2, 2) `table`."""
    for first in range(start, stop, TILE_ROWS):
        last = min(first + TILE_ROWS, stop)
        ys, ps, ws = y[first:last], p[first:last], part(weights, first, last)
        stray = true = predicted = both = 0
        w00 = w01 = w10 = w11 = 0.0
        for row in range(len(ys)):
            stray |= stray_bits(ys[row]) | stray_bits(ps[row])
            a, b = ys[row] != 0, ps[row] != 0
            true, predicted, both = true + a, predicted + b, both + (a & b)
            if weights is not None:
                if_true, if_false = (
                    select(a, value_at(ws, row), 0.0),
                    select(a, 0.0, value_at(ws, row)),
                )
                w00 = add_unordered(w00, select(b, 0.0, if_false))
                w01 = add_unordered(w01, select(b, if_false, 0.0))
                w10 = add_unordered(w10, select(b, 0.0, if_true))
                w11 = add_unordered(w11, select(b, if_true, 0.0))
        if stray:
            return True
        counts = (len(ys) - true - predicted + both, predicted - both, true - both, both)
        for cell in range(4):
            if weights is None:
                table[cell >> 1, cell & 1] += counts[cell]
            elif counts[cell]:
                table[cell >> 1, cell & 1] += (w00, w01, w10, w11)[cell]
    return False


@kernel
def count_matches(
    y: Array, p: Array, weights: Array | None, start: int, stop: int, totals: Out
) -> bool:
    """Add the weight of the equal rows, and of the others, to `totals`. Any integer is in range."""
    for first in range(start, stop, TILE_ROWS):
        last = min(first + TILE_ROWS, stop)
        ys, ps, ws = part(y, first, last), part(p, first, last), part(weights, first, last)
        strays, equal, same, different = 0, 0, 0.0, 0.0
        for row in range(len(ys)):
            a, b = as_label(ys[row]), as_label(ps[row])
            strays |= is_inexact(ys[row], a) | is_inexact(ps[row], b)
            equal += a == b
            if weights is not None:
                same = add_unordered(same, select(a == b, value_at(ws, row), 0.0))
                different = add_unordered(different, select(a == b, 0.0, value_at(ws, row)))
        if strays:
            return True
        totals[HIT] += equal if weights is None else same
        totals[MISSED] += len(ys) - equal if weights is None else different
    return False


@helper
def _flush(pending: Array, cells: Array) -> None:
    for cell in range(len(cells)):
        cells[cell] += pending[cell]
        pending[cell] = -0.0


@kernel
def count_cells(
    y: Array,
    p: Array,
    weights: Array | None,
    groups: Array | None,
    start: int,
    stop: int,
    state: Out,
    low: int,
    width: int,
    margins: bool,
) -> bool:
    """Add labels from `low` to ``low + width`` to the flat ``state[0]``.

    Each group has a (width, width) table there, or (width, MARGIN_FIELDS) with `margins`. Any
    second row of `state` takes the weights first, a stretch at a time, so that long sums keep
    their digits.
    """
    cells, pending = state[0], state[len(state) - 1]
    size = width * (MARGIN_FIELDS if margins else width)
    count = len(cells) // size
    firsts, seconds = stack_array(_STEP_ROWS, np.int64), stack_array(_STEP_ROWS, np.int64)
    unflushed = 0
    for first in range(start, stop, _STEP_ROWS):
        last = min(first + _STEP_ROWS, stop)
        ys, ps, ws = y[first:last], p[first:last], part(weights, first, last)
        rows, largest, gs = len(ys), unsigned(0), part(groups, first, last)
        for row in range(rows):
            a, b = as_label(ys[row]) - low, as_label(ps[row]) - low
            largest = max(largest, unsigned(a), unsigned(b))
            base = np.int64(code_at(gs, row, count)) * size
            firsts[row] = base + select(margins, MARGIN_FIELDS * a + (a != b), a * width + b)
            seconds[row] = base + MARGIN_FIELDS * b + FALSE_ALARM + (a == b)
        if largest >= unsigned(width):
            return True
        for side in range(1 + margins):
            targets = seconds if side else firsts
            for row in range(rows):
                if weights is None:
                    pending[unsigned(targets[row])] += 1
                else:
                    pending[unsigned(targets[row])] += value_at(ws, row) + 0.0
        unflushed += rows
        if len(state) > 1 and (last == stop or unflushed >= max(TILE_ROWS, len(cells))):
            _flush(pending, cells)
            unflushed = 0
    return False


@kernel
def widen_range(y: Array, p: Array, start: int, stop: int, extremes: Out) -> None:
    """Widen `extremes`, a least and a greatest label, to take in these rows."""
    ys, ps = y[start:stop], p[start:stop]
    low, high = extremes[0], extremes[1]
    for row in range(len(ys)):
        a, b = as_label(ys[row]), as_label(ps[row])
        low, high = min(low, a, b), max(high, a, b)
    extremes[0], extremes[1] = low, high


@helper
def _occurred(cell: float) -> bool:
    if isinstance(cell, float):
        return cell != 0.0 or math.copysign(1.0, cell) > 0.0
    return cell != 0


@kernel
def gather_margins(cells: Array, margins: bool, low: int, labels: Out, counts: Out) -> int:
    """Write the labels that occurred, and their ``counts[3, groups, k]``. Return how many.

    `cells` is (groups, width, width), or (groups, width, MARGIN_FIELDS) with `margins`.
    """
    found, width = 0, cells.shape[1]
    for own in range(width):
        present = False
        for group in range(len(cells)):
            if margins:
                hit, missed = cells[group, own, HIT], cells[group, own, MISSED]
                alarms = cells[group, own, FALSE_ALARM]
            else:
                hit = cells[group, own, own]
                missed = alarms = -abs(hit * 0)
                for other in range(width):
                    if other != own:
                        missed += cells[group, own, other]
                        alarms += cells[group, other, own]
            present |= _occurred(hit) | _occurred(missed) | _occurred(alarms)
            counts[HIT, group, found], counts[MISSED, group, found] = hit + 0, missed + 0
            counts[FALSE_ALARM, group, found] = alarms + 0
        labels[found] = low + own
        found += present
    return found
