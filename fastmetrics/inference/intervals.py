"""From the replicates of many statistics to their intervals and p-values."""

import math

import numpy as np
from scipy import special

from fastmetrics.basics import Array
from fastmetrics.inference.units import Size

METHODS = ("bca", "percentile", "basic")
MAX_UNDEFINED_SHARE = 0.2
_ROUNDING = 1e-12  # replicates this close, relative to their size, are equal
_MAX_BIAS = 0.3  # in standard errors. Any more only extends the far end.
_MAX_STRETCH, _MIN_BEND = 1.5, 0.5


class Distributions:
    """A statistic in each row. `scales` are the sizes of the numbers behind them.

    Until `correct` is called, the intervals are plain percentiles.
    """

    def __init__(self, estimates: Array, replicates: Array, scales: Array, size: Size) -> None:
        self.estimates, self.size = estimates, size
        self.values, self._rows = np.sort(replicates, axis=1), np.arange(len(replicates))
        self.undefined = np.count_nonzero(np.isnan(self.values), axis=1)
        self.counts = np.maximum(replicates.shape[1] - self.undefined, 1)
        self.tolerance = _ROUNDING * np.fmax(abs(estimates), scales)
        self.faulty = ~np.isfinite(estimates) | (size.number < 2)
        self.faulty |= self.undefined > MAX_UNDEFINED_SHARE * replicates.shape[1]
        self.median = self._at(self.counts / 2 - 0.5)
        self.is_flat = self._at(self.counts - 1.0) - self.values[:, 0] <= self.tolerance
        offsets = np.nan_to_num(self.values - self.median[:, None], False)
        self.mean = self.median + (shift := offsets.sum(axis=1) / self.counts)
        scale = np.maximum(abs(offsets).max(axis=1), 1e-300)
        offsets /= scale[:, None]
        scatter = np.einsum("ij,ij->i", offsets, offsets) - self.counts * (shift / scale) ** 2
        self.errors = scale * np.sqrt(scatter / np.maximum(self.counts - 1, 1))
        self.errors[self.faulty | self.is_flat] = math.nan
        zeros = np.zeros(len(estimates))
        self.bias = self.shift = self.acceleration = zeros
        self.freedom = self.reach = self.carriers = zeros + math.inf
        self.stretch = zeros + 1.0

    def fault(self, row: int) -> str | None:
        if not self.faulty[row]:
            return None
        if not math.isfinite(self.estimates[row]):
            return "The metric is undefined on the data."
        if self.size.number < 2:
            return "Only 1 row or cluster has weight: there is nothing to resample."
        samples = self.values.shape[1]
        return f"Undefined in {self.undefined[row]} of {samples} resamples, too many to trust."

    def _at(self, ranks: Array) -> Array:
        lower = np.nan_to_num(ranks).astype(int)
        low = self.values[self._rows, lower]
        high = self.values[self._rows, np.minimum(lower + 1, self.counts - 1)]
        return low + (high - low) * (ranks - lower)

    def _around(self, points: Array) -> tuple[Array, Array]:
        """How many replicates lie below each point, and how many up to it."""
        below = self.values < (points - self.tolerance)[:, None]
        up_to = self.values <= (points + self.tolerance)[:, None]
        return np.count_nonzero(below, axis=1), np.count_nonzero(up_to, axis=1)

    def quantiles(self, scores: Array) -> Array:
        """At normal scores. Past their `reach` the replicates are too few, and it goes straight."""
        within = np.clip(scores, -self.reach, self.reach)
        found = self._at(special.ndtr(within) * (self.counts - 1))
        return np.where(
            within == scores, found, self.median + (found - self.median) * scores / within
        )

    def _scores(self, points: Array) -> Array:
        """The inverse of `quantiles`. Among equal replicates, it takes the most central."""
        (below, up_to), last = self._around(points), self.counts - 1
        lower = np.clip(below - 1, 0, last)
        low, high = self.values[self._rows, lower], self.values[self._rows, np.minimum(below, last)]
        between = lower + np.where(high > low, (points - low) / (high - low), 0.0)
        ranks = np.where(up_to > below, np.clip(last / 2, below, up_to - 1), between)
        scores = special.ndtri(ranks / last)
        edges = np.copysign(self.reach, scores)
        beyond = self.reach * abs((points - self.median) / (self.quantiles(edges) - self.median))
        return np.where(
            abs(scores) > self.reach, np.copysign(np.fmax(beyond, self.reach), scores), scores
        )

    def correct(self, jackknifed: Array, copies: Array, stratified: bool) -> None:
        """BCa's corrections for bias and skew, and two for a spread that is itself in doubt.

        Resamples vary too little where a class or a cluster rests on few rows, so the jackknife's
        spread counts if it is clearly larger. Student's t allows for few or heavy-tailed units.
        """
        share = np.clip(sum(self._around(self.estimates)) / 2, 0.5, self.counts - 0.5) / self.counts
        self.reach = np.maximum(-special.ndtri(np.minimum(4 / self.counts, 0.5)), 1.0)
        self.bias = np.clip(score := special.ndtri(share), -_MAX_BIAS, _MAX_BIAS)
        self.shift = 2 * (self.estimates - self.quantiles(self.bias)) * (self.bias != score)
        weights = np.isfinite(jackknifed) * copies
        deletions = np.maximum(weights.sum(axis=1), 1)
        changes = np.where(weights > 0, self.estimates[:, None] - jackknifed, 0.0)
        changes -= ((changes * weights).sum(axis=1) / deletions)[:, None]
        largest = (abs(changes) * (weights > 0)).max(axis=1)
        changes /= largest[:, None]
        squares = weights * changes * changes
        second, third, fourth = ((squares * changes**power).sum(axis=1) for power in (0, 1, 2))
        varies = largest > self.tolerance
        self.acceleration = np.where(varies, third / (6 * second**1.5), 0.0)
        self.carriers = np.where(varies, second**2 / fourth, math.inf)
        draws = max(min(self.size.number, self.size.blocks or math.inf), 2)
        excess = np.maximum(1 / self.carriers - 3 / deletions, 0.0)
        self.freedom = np.minimum(
            2 / (2 / (draws - 1) + 2 / self.counts + excess), max(self.size.effective - 1, 1)
        )
        spread = largest * np.sqrt(second * (1 - 1 / deletions))
        noise = np.sqrt(0.5 / self.counts + 0.5 / deletions * (copies.sum() < draws))
        ratio = np.fmin(spread / self.errors / (1 + 1.5 * noise), _MAX_STRETCH)
        trusted = varies & np.isfinite(self.errors) & (not stratified)
        self.stretch = np.maximum(np.where(trusted, ratio, 0.0), math.sqrt(draws / (draws - 1)))

    def critical(self, level: float) -> Array:
        """The half-width of a symmetric interval, in standard errors of the replicates."""
        return self.stretch * special.stdtrit(self.freedom, (1 + level) / 2)

    def bounds(self, level: float, method: str) -> tuple[Array, Array]:
        scores = self.bias + self.critical(level) * np.array([[-1.0], [1.0]])
        bent = scores / np.maximum(1 - self.acceleration * scores, _MIN_BEND)
        low, high = self.quantiles(self.bias + bent)
        # Classes of fixed size have less bias than their resamples show, so allow for either.
        low, high = low + np.minimum(self.shift, 0), high + np.maximum(self.shift, 0)
        usable = ~self.faulty & (high - low > self.tolerance)
        if method == "basic":
            low, high = 2 * self.estimates - high, 2 * self.estimates - low
        if method == "bca":
            low, high = np.minimum(low, self.estimates), np.maximum(high, self.estimates)
        return np.where(usable, low, math.nan), np.where(usable, high, math.nan)

    def two_sided(self, scores: Array) -> Array:
        return 2 * special.stdtr(self.freedom, -abs(scores) / self.stretch)

    def pvalues(self, method: str) -> Array:
        """One minus the level at which `bounds` just reach zero."""
        towards_zero = self.shift * (self.shift * self.estimates < 0)
        bent = self._scores(2 * self.estimates if method == "basic" else -towards_zero) - self.bias
        bend = np.minimum(1 + np.nan_to_num(self.acceleration * bent), 1 / _MIN_BEND)
        return self.two_sided(np.where(bend > 0, bent / bend - self.bias, math.inf))


def clopper_pearson_at_edge(share: float, trials: float, level: float) -> tuple[float, float]:
    """The exact interval when all trials, or none, succeeded."""
    bound = ((1 - level) / 2) ** (1 / trials)
    return (bound, 1.0) if share else (0.0, 1 - bound)


def wilson(share: float, trials: float, level: float) -> tuple[float, float]:
    padding = special.ndtri((1 + level) / 2) ** 2 / trials
    half = math.sqrt(padding * max(share * (1 - share), 0.0) + padding**2 / 4)
    return (share + padding / 2 - half) / (1 + padding), (share + padding / 2 + half) / (
        1 + padding
    )
