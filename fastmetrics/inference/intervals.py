"""From one statistic's replicates to its interval and its p-value."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from fastmetrics.basics import Array

METHODS = ("bca", "percentile", "basic")
MAX_UNDEFINED_SHARE = 0.2
_ROUNDING = 1e-12  # replicates this close, relative to their size, are equal


class Adjustment(NamedTuple):
    """BCa's corrections, and a widening for few or heavy-tailed observations.

    The bootstrap treats its own spread as exact. Student's t, with Satterthwaite's degrees of
    freedom for that spread, allows for its error. The defaults change nothing.
    """

    bias: float = 0.0
    acceleration: float = 0.0
    freedom: float = math.inf
    stretch: float = 1.0

    def level(self, tail: float) -> float:
        """The quantile of the replicates that stands for the nominal one, `tail`."""
        z = self.bias + self.stretch * special.stdtrit(self.freedom, tail)
        bend = 1 - self.acceleration * z
        return special.ndtr(self.bias + z / bend) if bend > 0 else float(z > 0)

    def tail(self, z: float) -> float:
        """The inverse of `level`, from that quantile's normal score."""
        z -= self.bias
        bend = 1 + self.acceleration * z
        nominal = z / bend - self.bias if bend > 0 else math.copysign(math.inf, z)
        return special.stdtr(self.freedom, nominal / self.stretch)


class Distribution:
    """The defined replicates of one statistic. `scale` is the size of the numbers behind it."""

    def __init__(self, estimate: float, replicates: Array, draws: int, scale: float = 0.0) -> None:
        self.values = np.sort(replicates[~np.isnan(replicates)])
        self.estimate, self.draws = estimate, draws
        self.undefined = len(replicates) - len(self.values)
        self.tolerance = _ROUNDING * max(abs(estimate), scale)
        self.adjustment, self.fault = Adjustment(), None
        if math.isnan(estimate):
            self.fault = "The metric is undefined on the data."
        elif draws < 2:
            self.fault = "Only 1 row or cluster has weight: there is nothing to resample."
        elif self.undefined > MAX_UNDEFINED_SHARE * len(replicates):
            self.fault = (
                f"Undefined in {self.undefined} of {len(replicates)} resamples, too many to trust."
            )
        self.is_flat = not self.fault and self.values[-1] - self.values[0] <= self.tolerance

    @property
    def standard_error(self) -> float:
        return math.nan if self.fault or self.is_flat else float(self.values.std(ddof=1))

    def _below(self, value: float) -> float:
        """How many replicates lie below `value`, equal ones counting half."""
        low = self.values.searchsorted(value - self.tolerance)
        return float(low + self.values.searchsorted(value + self.tolerance, side="right")) / 2

    def correct(self, jackknifed: Array, copies: Array) -> None:
        if self.fault or self.is_flat:
            return
        count, defined = len(self.values), ~np.isnan(jackknifed)
        bias = special.ndtri(min(max(self._below(self.estimate), 0.5), count - 0.5) / count)
        acceleration = excess = 0.0
        if defined.any():
            values, copies = jackknifed[defined], copies[defined]
            influence = np.average(values, weights=copies) - values
            if (largest := abs(influence).max()) > self.tolerance:
                second, third, fourth = (copies @ (influence / largest) ** k for k in (2, 3, 4))
                acceleration = third / (6 * second**1.5)
                excess = max(fourth / second**2 - 3 / copies.sum(), 0.0)
        freedom = 2 / (2 / (self.draws - 1) + excess)
        self.adjustment = Adjustment(
            bias, acceleration, freedom, math.sqrt(self.draws / (self.draws - 1))
        )

    def interval(self, confidence_level: float, method: str) -> tuple[float, float, str | None]:
        """The bounds, or NaN and the reason."""
        if self.fault:
            return math.nan, math.nan, self.fault
        tail = (1 - confidence_level) / 2
        levels = np.array([self.adjustment.level(each) for each in (tail, 1 - tail)])
        ranks = np.arange(len(self.values))
        low, high = np.interp(levels * ranks[-1], ranks, self.values).tolist()
        if high - low <= self.tolerance:
            return math.nan, math.nan, "The resamples don't vary, which says nothing of new data."
        return (
            (2 * self.estimate - high, 2 * self.estimate - low, None)
            if method == "basic"
            else (low, high, None)
        )

    def contributors(self, jackknifed: Array, copies: Array) -> float:
        """In effect, how many units the estimate comes from, by the jackknife's pseudo-values."""
        pseudo = self.estimate + (copies.sum() - 1) * (self.estimate - jackknifed)
        sizes = np.where(np.isnan(pseudo), 0.0, abs(pseudo))
        if not (largest := sizes.max()) > 0:
            return self.draws
        return float((copies @ (sizes / largest)) ** 2 / (copies @ (sizes / largest) ** 2))

    def pvalue(self, contributors: float) -> float:
        """Two-sided, of a true value of zero: the level at which the interval just reaches it.

        It is no less than a sign test would give if all the `contributors` agreed.
        """
        if self.fault:
            return math.nan
        count, below = len(self.values), self._below(0.0)
        least = min(max(2 / (count + 1), 0.5 ** (min(contributors, 99) - 1)), 1.0)
        if self.is_flat:
            return 1.0 if below == count / 2 else least
        z = special.ndtri((below + 0.5) / (count + 1))
        if below in (0, count):  # zero lies beyond every replicate: go by how far
            z = math.copysign(max(abs(z), abs(self.values.mean()) / self.standard_error), z)
        tail = self.adjustment.tail(z)
        return float(max(2 * min(tail, 1 - tail), least))


def clopper_pearson_at_edge(
    share: float, trials: float, confidence_level: float
) -> tuple[float, float]:
    """The exact interval when all trials, or none, succeeded."""
    bound = ((1 - confidence_level) / 2) ** (1 / trials)
    return (bound, 1.0) if share else (0.0, 1 - bound)


def holm(pvalues: Array) -> Array:
    """Holm's step-down adjustment over the p-values that are defined."""
    order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))]
    adjusted = np.full(len(pvalues), math.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted
