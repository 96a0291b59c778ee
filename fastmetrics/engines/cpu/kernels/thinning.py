"""Scans of rows in order of score. A mark is a row's label, plus 2 where a run of ties ends."""

import functools
from collections.abc import Callable

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import select, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, value_at


@kernel
def write_marks(
    keys: Array, payload: Array, marks: Out, numbers: Out, start: int, stop: int
) -> None:
    """From packed keys, and the numbers plus one that rode along with them."""
    last = len(keys) - 1
    for row in range(unsigned(start), unsigned(stop)):
        following = unsigned(min(np.int64(row) + 1, last))
        marks[row] = (keys[row] & 1) + 2 * ((keys[row] | 1) != (keys[following] | 1))
        numbers[row] = payload[row] - 1.0


@kernel
def weigh_classes(marks: Array, weights: Array | None, start: int, stop: int, totals: Out) -> None:
    """Write the weights of the negatives and of the positives."""
    ones = zeros = 0.0
    for row in range(start, stop):
        share = value_at(weights, row) * (marks[unsigned(row)] & 1)
        ones, zeros = ones + share, zeros + (value_at(weights, row) - share)
    totals[0], totals[1] = zeros, ones


@kernel
def find_runs(marks: Array, weights: Array | None, targets: Array, runs: Out) -> None:
    """Write the first row, and the end, of the run that reaches each target.

    `targets` is (3, levels), for the negatives' weight, the positives' and the number of rows.
    Each ascends, and ends in infinity.
    """
    zeros = ones = 0.0
    first = low = middle = high = 0
    for row in range(len(marks)):
        share = value_at(weights, row) * (marks[row] & 1)
        ones, zeros = ones + share, zeros + (value_at(weights, row) - share)
        if marks[row] & 2:
            while zeros >= targets[0, low]:
                runs[0, low, 0], runs[0, low, 1], low = first, row + 1, low + 1
            while ones >= targets[1, middle]:
                runs[1, middle, 0], runs[1, middle, 1], middle = first, row + 1, middle + 1
            while row >= targets[2, high]:
                runs[2, high, 0], runs[2, high, 1], high = first, row + 1, high + 1
            first = row + 1


@functools.cache
def peak_kernel(term: Callable[..., float]) -> Callable[..., int]:
    @kernel
    @specialised
    def find_peak(marks: Array, weights: Array | None, totals: Array, parameter: float) -> int:
        """The last row of the last run at which `term` is largest."""
        tp0 = fp0 = tp1 = fp1 = best = 0.0
        peak = 0
        for row in range(len(marks)):
            share = value_at(weights, row) * (marks[row] & 1)
            tp1, fp1 = tp1 + share, fp1 + (value_at(weights, row) - share)
            if marks[row] & 2:
                value = term(tp0, fp0, tp1, fp1, totals[1], totals[0], parameter)
                peak, best = select(value >= best, row, peak), select(value >= best, value, best)
                tp0, fp0 = tp1, fp1
        return peak

    return find_peak


@kernel
def smear(
    marks: Array,
    units: Array,
    weights: Array | None,
    start: int,
    stop: int,
    total: float,
    ends: Out,
) -> int:
    """Share each row's weight between ``ends[top or bottom, label, unit]``, and count the runs.

    A row lies as far down as the `total` weight has gone by the middle of its run.
    """
    scale, above, tied = select(total > 0.0, 1.0 / total, 0.0), 0.0, 0.0
    first, runs = start, 0
    for row in range(start, stop):
        tied += value_at(weights, row)
        if marks[unsigned(row)] & 2:
            depth = min((above + 0.5 * tied) * scale, 1.0)
            for member in range(first, row + 1):
                label, weight = unsigned(marks[unsigned(member)] & 1), value_at(weights, member)
                unit = code_at(units, member, ends.shape[2])
                ends[0, label, unit] += weight - weight * depth
                ends[1, label, unit] += weight * depth
            above, tied, first, runs = above + tied, 0.0, row + 1, runs + 1
    return runs
