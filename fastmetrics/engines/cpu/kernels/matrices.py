"""One number for each row of a score matrix, with the checks that probabilities need."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.losses import surprise
from fastmetrics.engines.cpu.kernels.primitives import add_unordered, select, unsigned

RowTerm = Callable[[Any, Array, float], float]

# What a pass saw: rows with a value that is not finite, values outside [0, 1], and the greatest
# distance of a row's sum from 1.
FINDINGS = 3
NOT_FINITE, OUTSIDE_UNIT, SUM_ERROR = range(FINDINGS)


@helper
def true_score(code: int, scores: Array, _: float) -> float:
    return np.float64(scores[unsigned(code)])


@helper
def squared_distance(code: int, scores: Array, _: float) -> float:
    """From the vector that is 1 at the true class."""
    total = 0.0
    for column in range(len(scores)):
        gap = np.float64(scores[column]) - np.float64(column == code)
        total = add_unordered(total, gap * gap)
    return total


@helper
def margin(code: int, scores: Array, _: float) -> float:
    """The true class's lead over the best of the others."""
    rival = -math.inf
    for column in range(len(scores)):
        rival = max(rival, select(column == code, -math.inf, np.float64(scores[column])))
    return np.float64(scores[unsigned(code)]) - rival


@helper
def within_top(code: int, scores: Array, k: float) -> float:
    """1 if the true class is among the best `k`. Of tied classes the later one is better."""
    own, better = scores[unsigned(code)], 0
    for column in range(len(scores)):
        better += (scores[column] > own) | ((scores[column] == own) & (column > code))
    return np.float64(better < k)


@helper
def best_column(code: int, scores: Array, _: float) -> float:
    """The first column with the highest score."""
    best, highest = 0, scores[0]
    for column in range(len(scores)):
        best = select(scores[column] > highest, column, best)
        highest = max(highest, scores[column])
    return np.float64(best)


@helper
def coverage(relevant: Array, scores: Array, _: float) -> float:
    """How many labels score at least as high as the lowest relevant one."""
    lowest, covered = math.inf, 0
    for column in range(len(scores)):
        lowest = min(lowest, select(relevant[column], np.float64(scores[column]), math.inf))
    for column in range(len(scores)):
        covered += scores[column] >= lowest
    return np.float64(covered)


@helper
def marked_surprise(marked: Array, scores: Array, eps: float) -> float:
    """Minus the log probabilities of all the marked classes."""
    total = 0.0
    for column in range(len(scores)):
        total += surprise(1.0, np.float64(scores[column]), eps) if marked[column] else 0.0
    return total


@helper
def marked_squared_distance(marked: Array, scores: Array, _: float) -> float:
    total = 0.0
    for column in range(len(scores)):
        gap = np.float64(scores[column]) - np.float64(marked[column])
        total = add_unordered(total, gap * gap)
    return total


@functools.cache
def row_terms_kernel(term: RowTerm) -> Callable[..., None]:
    """The row kernel that writes ``term(truth[row], scores[row], parameter)`` to `terms`.

    Codes in `truth` must be below the number of columns.
    """

    @kernel
    @specialised(term)
    def write_terms(
        truth: Array,
        scores: Array,
        terms: Out,
        start: int,
        stop: int,
        findings: Out,
        parameter: float,
    ) -> None:
        broken = outside = 0
        sum_error = findings[SUM_ERROR]
        for row in range(unsigned(start), unsigned(stop)):
            values, total, inside = scores[row], 0.0, 0
            for column in range(len(values)):
                total = add_unordered(total, np.float64(values[column]))
                inside += (values[column] >= 0) & (values[column] <= 1)
            broken += not abs(total) < math.inf
            outside += len(values) - inside
            sum_error = max(sum_error, abs(total - 1.0))
            terms[row] = term(truth[row], values, parameter)
        findings[NOT_FINITE] += broken
        findings[OUTSIDE_UNIT] += outside
        findings[SUM_ERROR] = sum_error

    return write_terms
