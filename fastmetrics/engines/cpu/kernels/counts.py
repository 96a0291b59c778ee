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
from fastmetrics.engines.cpu.kernels.primitives import add_unordered, prefetch, select, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, part, stack_array, value_at

NOT_A_LABEL = 2**62
LARGEST_DIRECT_LABEL = 2**52  # every dtype's conversion keeps smaller labels exact
HIT, MISSED, FALSE_ALARM, _IGNORED = range(4)
MARGIN_FIELDS = 4

TILE_ROWS, SHORT_ROWS = 2048, 128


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


@helper
def _add_to_tables(
    y: Array,
    p: Array,
    weights: Array | None,
    groups: Array | None,
    cells: Array,
    low: int,
    width: int,
    count: int,
    copies: int | None,
) -> bool:
    """Finding a few rows' cells vectorises. While they are counted, the next rows load."""
    places, turns = stack_array(SHORT_ROWS, np.uint32), np.uint32(value_at(copies, 0))
    for first in range(0, len(y), SHORT_ROWS):
        last, stray = min(first + SHORT_ROWS, len(y)), False
        ys, ps = part(y, first, last), part(p, first, last)
        ws, gs = part(weights, first, last), part(groups, first, last)
        for row in range(len(ys)):
            a, b = unsigned(as_label(ys[row]) - low), unsigned(as_label(ps[row]) - low)
            stray |= (a >= unsigned(width)) | (b >= unsigned(width))
            base = code_at(gs, row, count) * turns + (unsigned(row) & (turns - unsigned(1)))
            places[row] = (base * unsigned(width) + a) * unsigned(width) + b
        if stray:
            return True
        for row in range(len(ys)):
            if not row & 7:
                prefetch(ys, row + 2 * SHORT_ROWS)
                prefetch(ps, row + 2 * SHORT_ROWS)
            cells[places[row]] += cells.dtype.type(
                1 if weights is None else value_at(ws, row) + 0.0
            )
    return False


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
    copies: int | None,
) -> bool:
    """Add labels from `low` to ``low + width`` to the flat ``state[0]``.

    Each group has a (width, width) table there, or (width, MARGIN_FIELDS) with `margins`. Any
    second row of `state` takes the weights first, a stretch at a time, so that long sums keep
    their digits. Rows take turns among `copies` of a group's cells, a power of two.
    """
    cells, pending = state[0], state[len(state) - 1]
    across, turns = unsigned(width), unsigned(value_at(copies, 0))
    size = across * (unsigned(MARGIN_FIELDS) if margins else across)
    count, step = len(cells) // np.int64(size * turns), max(TILE_ROWS, len(cells))
    for first in range(start, stop, step):
        last = min(first + step, stop)
        ys, ps = part(y, first, last), part(p, first, last)
        ws, gs = part(weights, first, last), part(groups, first, last)
        in_two_steps = not margins and len(cells) < 2**31
        if in_two_steps and _add_to_tables(ys, ps, ws, gs, pending, low, width, count, copies):
            return True
        for row in range(0 if in_two_steps else len(ys)):
            a, b = unsigned(as_label(ys[row]) - low), unsigned(as_label(ps[row]) - low)
            if a >= across or b >= across:
                return True
            base = code_at(gs, row, count)
            if copies is not None:
                base = base * turns + (unsigned(row) & (turns - unsigned(1)))
            weight = cells.dtype.type(1 if weights is None else value_at(ws, row) + 0.0)
            if margins:
                pending[base * size + unsigned(MARGIN_FIELDS) * a + unsigned(a != b)] += weight
                pending[
                    base * size + unsigned(MARGIN_FIELDS) * b + unsigned(FALSE_ALARM + (a == b))
                ] += weight
            else:
                pending[(base * across + a) * across + b] += weight
        if len(state) > 1:
            _flush(pending, cells)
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
