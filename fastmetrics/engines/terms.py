"""The language of terms: functions of a few float64 numbers that engines compile into their loops.

A term is straight-line arithmetic. It chooses with `select`, and takes `log` and `exp` from here,
so that its loop vectorises.
"""

import functools
import math
import sys
from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

from fastmetrics.engines.cpu.kernels.elementary import (
    exp,
    leading_bits,
    log,
    log_of_normal,
    log_one_plus,
)
from fastmetrics.engines.cpu.kernels.jit import helper as term
from fastmetrics.engines.cpu.kernels.primitives import multiply_add, select

__all__ = [
    "exp",
    "leading_bits",
    "log",
    "log_of_normal",
    "log_one_plus",
    "multiply_add",
    "select",
    "sqrt",
    "term",
]

RowTerm = Callable[[float, float, float], float]  # of the truth, the prediction and a parameter
RunTerm = Callable[[float, float, float, float, float, float, float], float]


class Bounds(NamedTuple):
    """The values that a loss takes, both ends included."""

    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    wording: str = ""

    @classmethod
    def above(cls, limit: float) -> "Bounds":
        return cls(math.nextafter(limit, math.inf), wording=f"above {limit}")


FINITE, FROM_ZERO, ABOVE_ZERO = Bounds(), Bounds(0.0, wording="from 0"), Bounds.above(0)
PROBABILITY = Bounds(0.0, 1.0, "from 0 to 1")


class Loss(NamedTuple):
    """A term to sum over rows, with its parameter and its domain."""

    term: RowTerm  # not finite outside the domain, which is how a pass checks its rows
    parameter: float = 0.0
    truth: Bounds = FINITE
    predicted: Bounds = FINITE

    @classmethod
    def of(
        cls,
        row_term: RowTerm,
        parameter: float = 0.0,
        truth: Bounds = FINITE,
        predicted: Bounds = FINITE,
    ) -> "Loss":
        """From a term that leaves its domain unchecked."""
        return cls(_within(row_term, truth, predicted), float(parameter), truth, predicted)


@functools.cache
def _within(row_term: RowTerm, truth: Bounds, predicted: Bounds) -> RowTerm:
    y_low, y_high, p_low, p_high = *truth[:2], *predicted[:2]

    @term
    def checked(y: float, p: float, parameter: float) -> float:
        inside = (y >= y_low) & (y <= y_high) & (p >= p_low) & (p <= p_high)
        return select(inside, row_term(y, p, parameter), math.nan)

    return checked


class Statistic(NamedTuple):
    """A fold over the runs of tied scores, from the highest down.

    Its term is ``term(tp0, fp0, tp1, fp1, positives, negatives, parameter)``: the weights of both
    classes above the run, those down to its end, and those of the whole list. Splitting a run of
    negatives must not change the result. Runs, and so ranges of scores, combine by their sum.
    """

    term: RunTerm
    parameter: float = 0.0
    largest: bool = False  # combine by the maximum, from 0, in place of the sum
    uses_totals: bool = True  # False spares resamples a pass, and gives the term no totals
    # Where breaking a tie of positives can lower it: a term that bounds it below, for such a run.
    lowest: RunTerm | None = None


@term
def truth(y: float, p: float, _: float) -> float:
    return y


@term
def prediction(y: float, p: float, _: float) -> float:
    return p


@term
def residual(y: float, p: float, _: float) -> float:
    return y - p


@term
def absolute(y: float, p: float, offset: float) -> float:
    """The distance from ``p + offset``, without rounding that sum."""
    return abs(y - p - offset)


@term
def pinball(y: float, p: float, alpha: float) -> float:
    return (y - p) * select(y >= p, alpha, alpha - 1.0)


@term
def sigmoid(y: float, p: float, _: float) -> float:
    """The probability that the logit p stands for."""
    odds = exp(-abs(p))
    return select(p >= 0.0, 1.0, odds) / (1.0 + odds)
