"""One pass over a matrix of class scores, which gives each row all that metrics need of it.

An output that is None is not worked out. `best` is the first column with the highest score, and
`top` that score. `own` is the true class's score, `ahead` the number of columns that outrank it,
`lead` its margin over the best other, and `squares` the squared distance from the one-hot truth.
Kernels give up on a score that is not finite, or a code that is no column.
"""

import math

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    max_unordered,
    min_unordered,
    select,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import column_part, part, stack_array

# With `sums`: the least score, the greatest, and the greatest distance of a row's sum from 1.
LOWEST, HIGHEST, SUM_ERROR = range(3)
_TILE_ROWS = 128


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


@kernel
def scan_wide(
    scores: Array,
    codes: Array | None,
    best: OptionalOut,
    top: OptionalOut,
    own: OptionalOut,
    ahead: OptionalOut,
    lead: OptionalOut,
    squares: OptionalOut,
    start: int,
    stop: int,
    sums: OptionalOut,
    later_wins: bool,
) -> bool:
    """For long, contiguous rows: each loop runs along one."""
    width, lowest = scores.shape[1], scores.dtype.type(-math.inf)
    for row in range(unsigned(start), unsigned(stop)):
        values, code = scores[row], 0
        if codes is not None:
            code = np.int64(codes[row])
        if unsigned(code) >= unsigned(width):
            return True
        true, index = values[unsigned(code)], np.int32(code)
        high = low = true
        rival, total, gaps, broken, before = lowest, 0.0, 0.0, False, np.int32(0)
        for column in range(width):
            score, place = values[column], np.int32(column)
            broken |= not abs(score) < -lowest
            if best is not None or top is not None or sums is not None:
                high = max_unordered(high, score)
            if sums is not None:
                low, total = min_unordered(low, score), add_unordered(total, np.float64(score))
            if ahead is not None:
                before = np.int32(before + _outranks(score, place, true, index, later_wins))
            if lead is not None:
                rival = max_unordered(rival, select(place == index, lowest, score))
            if squares is not None:
                gaps = add_unordered(gaps, _squared_gap(score, place == index))
        if broken:
            return True
        if best is not None:
            first = last = np.int32(width - 1)
            for column in range(width):
                first = min(first, select(values[column] == high, np.int32(column), last))
            best[row] = first
        if top is not None:
            top[row] = high
        if own is not None:
            own[row] = true
        if ahead is not None:
            ahead[row] = before
        if lead is not None:
            lead[row] = np.float64(true) - np.float64(rival)
        if squares is not None:
            squares[row] = gaps
        if sums is not None:
            _note(sums, low, high, total)
    return False


@kernel
def scan_tall(
    scores: Array,
    codes: Array | None,
    best: OptionalOut,
    top: OptionalOut,
    own: OptionalOut,
    ahead: OptionalOut,
    lead: OptionalOut,
    squares: OptionalOut,
    start: int,
    stop: int,
    sums: OptionalOut,
    later_wins: bool,
) -> bool:
    """For short rows, or contiguous columns: each loop runs down a tile of one column."""
    width, lowest = scores.shape[1], scores.dtype.type(-math.inf)
    values, trues = stack_array(_TILE_ROWS, scores.dtype), stack_array(_TILE_ROWS, scores.dtype)
    highs, rivals = stack_array(_TILE_ROWS, scores.dtype), stack_array(_TILE_ROWS, scores.dtype)
    totals, gaps = stack_array(_TILE_ROWS, np.float64), stack_array(_TILE_ROWS, np.float64)
    indices, firsts = stack_array(_TILE_ROWS, np.int32), stack_array(_TILE_ROWS, np.int32)
    befores, low = stack_array(_TILE_ROWS, np.int32), -lowest
    for first in range(start, stop, _TILE_ROWS):
        rows, broken = min(_TILE_ROWS, stop - first), False
        for row in range(rows):
            highs[row] = rivals[row] = lowest
            totals[row] = gaps[row] = firsts[row] = befores[row] = 0
        if codes is not None:
            for row in range(rows):
                code = np.int64(codes[unsigned(first + row)])
                if unsigned(code) >= unsigned(width):
                    return True
                indices[row], trues[row] = code, scores[unsigned(first + row), unsigned(code)]
        for column in range(width):
            given, place = column_part(scores, first, first + rows, column, 0.0), np.int32(column)
            for row in range(rows):
                values[row] = given[row]
            for row in range(rows):
                score = values[row]
                broken |= not abs(score) < -lowest
                if best is not None:
                    firsts[row] = select(score > highs[row], place, firsts[row])
                if best is not None or top is not None or sums is not None:
                    highs[row] = max_unordered(highs[row], score)
                if sums is not None:
                    low, totals[row] = min_unordered(low, score), totals[row] + score
                if ahead is not None:
                    befores[row] += _outranks(score, place, trues[row], indices[row], later_wins)
                if lead is not None:
                    other = select(place == indices[row], lowest, score)
                    rivals[row] = max_unordered(rivals[row], other)
                if squares is not None:
                    gaps[row] += _squared_gap(score, place == indices[row])
        if broken:
            return True
        for row in range(rows):
            at = unsigned(first + row)
            if best is not None:
                best[at] = firsts[row]
            if top is not None:
                top[at] = highs[row]
            if own is not None:
                own[at] = trues[row]
            if ahead is not None:
                ahead[at] = befores[row]
            if lead is not None:
                lead[at] = np.float64(trues[row]) - np.float64(rivals[row])
            if squares is not None:
                squares[at] = gaps[row]
        if sums is not None:
            high, error = lowest, 0.0
            for row in range(rows):
                high = max_unordered(high, highs[row])
                error = max_unordered(error, abs(totals[row] - 1.0))
            _note(sums, low, high, 1.0 + error)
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
