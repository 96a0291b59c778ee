"""One pass over a matrix of class scores, which gives each row all that metrics need of it.

An output that is None is not worked out. `best` is the first column with the highest score, and
`top` that score. `own` is the true class's score, `ahead` the number of columns that outrank it,
`lead` its margin over the best other, and `squares` the squared distance from the one-hot truth.
Rows that are not marked in `keep` are passed over, whatever they hold. `codes` and the outputs have
an entry for each of the others, from index `at`.

For `logits`, which is True or None, `top` and `squares` are those of the softmax, and `own` is
minus the logarithm of the true class's probability. These need `codes`. Minus infinity is
allowed.

Kernels give up on any other score that is not finite, and on a code that is no column.
"""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.elementary import exp_of_negative, log_one_plus
from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    max_unordered,
    min_unordered,
    prefetch,
    select,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import column_part, part, stack_array, value_at

# With `sums`: the least score, the greatest, and the greatest distance of a row's sum from 1.
LOWEST, HIGHEST, SUM_ERROR = range(3)
_TILE_ROWS, _STRIDED_TILE_ROWS = 512, 128


@helper
def _outranks(score: float, column: int, own: float, code: int, later_wins: bool) -> bool:
    return (score > own) | ((score == own) & select(later_wins, column > code, column < code))


@helper
def _squared_gap(score: float, is_true: bool) -> float:
    gap = np.float64(score) - select(is_true, 1.0, 0.0)
    return gap * gap


@helper
def _note(sums: Array, low: float, high: float, total: float) -> None:
    sums[LOWEST], sums[HIGHEST] = min(sums[LOWEST], low), max(sums[HIGHEST], high)
    sums[SUM_ERROR] = max(sums[SUM_ERROR], abs(total - 1.0))


@helper
def _is_broken(score: float, infinity: float, logits: bool | None) -> bool:
    return not (abs(score) if logits is None else score) < infinity


@helper
def softmax_fields(true: float, high: float, rest: float, rest_squared: float) -> Any:
    """`top`, `own` and `squares`, from the other columns' sums of exp(score - high)."""
    share = exp_of_negative(true - high)
    total = rest + share
    surprise = (high - true) + log_one_plus(abs(rest + (share - 1.0)))
    return 1.0 / total, surprise, (rest * rest + rest_squared) / (total * total)


@kernel
def scan_wide(
    scores: Array,
    keep: Array | None,
    start: int,
    stop: int,
    at: int,
    codes: Array | None,
    best: OptionalOut,
    top: OptionalOut,
    own: OptionalOut,
    ahead: OptionalOut,
    lead: OptionalOut,
    squares: OptionalOut,
    sums: OptionalOut,
    later_wins: bool,
    logits: bool | None,
) -> bool:
    """For long, contiguous rows: each loop runs along one."""
    width, lowest, out = scores.shape[1], scores.dtype.type(-math.inf), unsigned(at)
    for row in range(unsigned(start), unsigned(stop)):
        if keep is not None and not keep[row]:
            continue
        values, code = scores[row], 0
        if codes is not None:
            code = np.int64(codes[out])
        if unsigned(code) >= unsigned(width):
            return True
        true, index = values[unsigned(code)], np.int32(code)
        high = low = true
        rival, total, gaps, broken, before = lowest, 0.0, 0.0, False, np.int32(0)
        for column in range(width):
            score, place = values[column], np.int32(column)
            broken |= _is_broken(score, -lowest, logits)
            if best is not None or top is not None or sums is not None or logits is not None:
                high = max_unordered(high, score)
            if sums is not None:
                low, total = min_unordered(low, score), add_unordered(total, np.float64(score))
            if ahead is not None:
                before = np.int32(before + _outranks(score, place, true, index, later_wins))
            if lead is not None:
                rival = max_unordered(rival, select(place == index, lowest, score))
            if squares is not None and logits is None:
                gaps = add_unordered(gaps, _squared_gap(score, place == index))
        if broken or high == lowest:
            return True
        found = np.float64(high), np.float64(true), gaps
        if logits is not None and (top is not None or own is not None or squares is not None):
            for column in range(width):
                share = exp_of_negative(np.float64(values[column]) - np.float64(high))
                share = select(column == code, 0.0, share)
                total = add_unordered(total, share)
                if squares is not None:
                    gaps = add_unordered(gaps, share * share)
            found = softmax_fields(np.float64(true), np.float64(high), total, gaps)
        if best is not None:
            first = last = np.int32(width - 1)
            for column in range(width):
                first = min(first, select(values[column] == high, np.int32(column), last))
            best[out] = first
        if top is not None:
            top[out] = found[0]
        if own is not None:
            own[out] = found[1]
        if ahead is not None:
            ahead[out] = before
        if lead is not None:
            lead[out] = np.float64(true) - np.float64(rival)
        if squares is not None:
            squares[out] = found[2]
        if sums is not None:
            _note(sums, low, high, total)
        out += unsigned(1)
    return False


@helper
def _load_tile(
    scores: Array, kept: Array | None, first: int, rows: int, column: int, values: Array
) -> None:
    """A row that is not kept reads as sure of the first class."""
    given = column_part(scores, first, first + rows, column, 0.0)
    filler = values.dtype.type(column == 0)
    if scores.strides[0] == scores.itemsize:  # the processor follows only so many streams
        for row in range(rows, 2 * rows, 64 // scores.itemsize):
            prefetch(given, row)
    for row in range(rows):
        values[row] = given[row] if kept is None else select(kept[row], given[row], filler)


@helper
def _store_tile(values: Array, kept: Array | None, rows: int, at: int, output: Any) -> None:
    if kept is None:
        own = part(output, at, at + rows)
        for row in range(rows):
            own[row] = values[row]
    else:
        while not kept[rows - 1]:
            rows -= 1
        for row in range(rows):
            output[unsigned(at)] = values[row]
            at += kept[row]


@kernel
def scan_tall(
    scores: Array,
    keep: Array | None,
    start: int,
    stop: int,
    at: int,
    codes: Array | None,
    best: OptionalOut,
    top: OptionalOut,
    own: OptionalOut,
    ahead: OptionalOut,
    lead: OptionalOut,
    squares: OptionalOut,
    sums: OptionalOut,
    later_wins: bool,
    logits: bool | None,
) -> bool:
    """For short rows, or contiguous columns: each loop runs down a tile of one column."""
    width, lowest = scores.shape[1], scores.dtype.type(-math.inf)
    values, trues = stack_array(_TILE_ROWS, scores.dtype), stack_array(_TILE_ROWS, scores.dtype)
    highs, rivals = stack_array(_TILE_ROWS, scores.dtype), stack_array(_TILE_ROWS, scores.dtype)
    totals, gaps = stack_array(_TILE_ROWS, np.float64), stack_array(_TILE_ROWS, np.float64)
    indices, firsts = stack_array(_TILE_ROWS, np.int32), stack_array(_TILE_ROWS, np.int32)
    befores, tops = stack_array(_TILE_ROWS, np.int32), stack_array(_TILE_ROWS, np.float64)
    low, step = -lowest, _TILE_ROWS if scores.strides[0] == scores.itemsize else _STRIDED_TILE_ROWS
    for first in range(start, stop, step):
        rows, broken, count = min(step, stop - first), False, 0
        kept = part(keep, first, first + rows)
        for row in range(rows):
            highs[row] = rivals[row] = lowest
            totals[row] = gaps[row] = firsts[row] = befores[row] = indices[row] = 0
            trues[row] = 1
            count += np.int64(value_at(kept, row))
        if not count:
            continue
        if codes is not None:
            out = unsigned(at)
            for row in range(rows):
                if value_at(kept, row):
                    code, out = np.int64(codes[out]), out + unsigned(1)
                    if unsigned(code) >= unsigned(width):
                        return True
                    indices[row], trues[row] = code, scores[unsigned(first + row), unsigned(code)]
        for column in range(width):
            _load_tile(scores, kept, first, rows, column, values)
            place = np.int32(column)
            for row in range(rows):
                score = values[row]
                broken |= _is_broken(score, -lowest, logits)
                if best is not None:
                    firsts[row] = select(score > highs[row], place, firsts[row])
                if best is not None or top is not None or sums is not None or logits is not None:
                    highs[row] = max_unordered(highs[row], score)
                if sums is not None:
                    low, totals[row] = min_unordered(low, score), totals[row] + score
                if ahead is not None:
                    befores[row] += _outranks(score, place, trues[row], indices[row], later_wins)
                if lead is not None:
                    other = select(place == indices[row], lowest, score)
                    rivals[row] = max_unordered(rivals[row], other)
                if squares is not None and logits is None:
                    gaps[row] += _squared_gap(score, place == indices[row])
        if logits is not None:
            for row in range(rows):
                broken |= highs[row] == lowest
        if broken:
            return True
        if sums is not None:
            high, error = lowest, 0.0
            for row in range(rows):
                high = max_unordered(high, highs[row])
                error = max_unordered(error, abs(totals[row] - 1.0))
            _note(sums, low, high, 1.0 + error)
        if logits is not None and (top is not None or own is not None or squares is not None):
            for column in range(width):
                _load_tile(scores, kept, first, rows, column, values)
                for row in range(rows):
                    share = exp_of_negative(np.float64(values[row]) - np.float64(highs[row]))
                    share = select(indices[row] == column, 0.0, share)
                    totals[row] += share
                    if squares is not None:
                        gaps[row] += share * share
            for row in range(rows):
                true, peak = np.float64(trues[row]), np.float64(highs[row])
                tops[row], totals[row], gaps[row] = softmax_fields(
                    true, peak, totals[row], gaps[row]
                )
        elif top is not None or own is not None:
            for row in range(rows):
                tops[row], totals[row] = highs[row], trues[row]
        if best is not None:
            _store_tile(firsts, kept, rows, at, best)
        if top is not None:
            _store_tile(tops, kept, rows, at, top)
        if own is not None:
            _store_tile(totals, kept, rows, at, own)
        if ahead is not None:
            _store_tile(befores, kept, rows, at, ahead)
        if squares is not None:
            _store_tile(gaps, kept, rows, at, squares)
        if lead is not None:
            for row in range(rows):
                tops[row] = np.float64(trues[row]) - np.float64(rivals[row])
            _store_tile(tops, kept, rows, at, lead)
        at += count
    return False


@kernel
def write_coverage(relevant: Array, scores: Array, covered: Out, start: int, stop: int) -> bool:
    """Write how many labels score at least as high as the row's lowest relevant one."""
    for row in range(unsigned(start), unsigned(stop)):
        values, marks, lowest, count, broken = scores[row], relevant[row], math.inf, 0, False
        for column in range(len(values)):
            broken |= not abs(values[column]) < math.inf
            lowest = min(lowest, select(marks[column], np.float64(values[column]), math.inf))
        if broken:
            return True
        for column in range(len(values)):
            count += values[column] >= lowest
        covered[row] = count
    return False


@kernel
def cut_scores(
    scores: Array, marks: OptionalOut, start: int, stop: int, extremes: Out, cut: float
) -> bool:
    """Mark the scores from `cut` up, and widen `extremes` to the least and the greatest."""
    values, own = part(scores, start, stop), part(marks, start, stop)
    low, high, broken = extremes[LOWEST], extremes[HIGHEST], False
    for row in range(len(values)):
        score = np.float64(values[row])
        broken |= not abs(score) < math.inf
        low, high = min_unordered(low, score), max_unordered(high, score)
        if marks is not None:
            own[row] = score >= cut
    extremes[LOWEST], extremes[HIGHEST] = low, high
    return broken
