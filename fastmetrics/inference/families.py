"""Corrects p-values for being many, by the largest t that the same models give by chance.

Each model's value is the mean of one number for each independent unit. Under a random rotation of
the units, every pair's t has Student's distribution exactly, and the pairs keep their correlations.
So the correction holds for few units too, and costs no scoring.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from fastmetrics.basics import Array, cached

_CELLS_AT_ONCE = 1 << 17


class Family:
    """`values` is (models, columns), and a column stands for `copies` equal units."""

    def __init__(self, values: Array, copies: Array, draws: int, rng: np.random.Generator) -> None:
        self._values, self._copies, self._draws, self._rng = values, copies, draws, rng
        self._units = max(float(copies.sum()), 2.0)

    @cached
    def _rotated(self) -> tuple[Array, Array]:
        """Each model's sum after each rotation, and one over the distance between any two."""
        values = np.where(np.isfinite(self._values), self._values, 0.0)
        values = (values - np.median(values, axis=0)) * np.sqrt(self._copies)
        axes: Any = np.linalg.qr(values.T / (abs(values).max() or 1.0), mode="r")
        normals = self._rng.standard_normal((len(axes), self._draws))
        rest = 2 * self._rng.standard_gamma(max(self._units - len(axes), 0) / 2, self._draws)
        sums = axes.T @ normals / np.sqrt(np.square(normals).sum(axis=0) + rest)
        distances = np.array([np.linalg.norm(axes.T - own, axis=1) for own in axes.T])
        return sums, 1 / np.where(distances > 1e-13, distances, math.inf)

    def _cosines(self, pvalues: Array) -> Array:
        """How far a pair's rotated difference goes, either way, with those chances."""
        return np.sqrt(special.betainccinv(0.5, (self._units - 1) / 2, pvalues))

    def _shares(self, largest: Array, pvalues: Array) -> Array:
        reached = np.count_nonzero(largest >= self._cosines(pvalues)[:, None], axis=1)
        return np.maximum((reached + 1) / (self._draws + 1), pvalues)

    def step_down(self, pairs: Array, pvalues: Array) -> Array:
        """Westfall and Young's adjustment of two-sided p-values. It never exceeds Holm's."""
        order = np.argsort(pvalues, kind="stable")[: np.count_nonzero(~np.isnan(pvalues))][::-1]
        found = np.minimum(pvalues[order] * np.arange(1, len(order) + 1), 1.0)
        largest, step = np.zeros(self._draws), max(_CELLS_AT_ONCE // self._draws, 1)
        for start in range(0, len(order) * (len(order) > 1), step):
            own, (sums, scales) = order[start : start + step], self._rotated
            first, second = pairs[own].T
            cosines = abs(sums[first] - sums[second]) * scales[first, second, None]
            for row in cosines:
                largest = np.maximum(largest, row, out=row)
            part = slice(start, start + step)
            found[part] = np.minimum(found[part], self._shares(cosines, pvalues[own]))
        adjusted = np.full(len(pvalues), math.nan)
        adjusted[order[::-1]] = np.maximum.accumulate(found[::-1])
        return adjusted

    def against_all(self, model: int, rivals: Array, pvalues: Array, sides: int) -> Array:
        """The chance that any of `rivals` leads `model` by as much as two-sided `pvalues` say.

        With two `sides`, trailing it counts too. With one, this is Hsu's comparison with the best.
        """
        bound = np.minimum(pvalues * len(rivals) * sides / 2, 1.0)
        if len(rivals) * sides <= 2 and (sides == 2 or len(rivals) < 2):
            return np.maximum(bound, pvalues)
        sums, scales = self._rotated
        leads = (sums[rivals] - sums[model]) * scales[model, rivals, None]
        largest = (leads if sides == 1 else abs(leads)).max(axis=0)
        return np.minimum(bound, self._shares(largest[None], pvalues))


def across(parts: Sequence[Array]) -> list[Array]:
    """Adjust again p-values that were adjusted within `parts`, such as groups.

    As in Holm's method, the level is shared among the parts that still have one left.
    """
    if len(parts) == 1:
        return list(parts)
    flat = np.concatenate(parts)
    order = np.argsort(flat, kind="stable")
    lasts = np.sort([np.nanmax(part) for part in parts if not np.isnan(part).all()])
    left = len(lasts) - lasts.searchsorted(flat[order])
    flat[order] = np.minimum(np.maximum.accumulate(flat[order] * left), 1.0)
    return np.split(flat, np.cumsum([len(part) for part in parts[:-1]]))
