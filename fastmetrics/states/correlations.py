"""The states of the correlations: each side's spread, and their product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.encoding import spread_rows
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.pairs import sum_products
from fastmetrics.engines.cpu.ranks import sort_carrying
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inputs.arrays import require_finite, require_summable, require_unsigned_weights
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.scores import orderable
from fastmetrics.states.kept import FromRows, KeptRows
from fastmetrics.states.state import Placing, Sample, State, combined
from fastmetrics.states.sums import LOSS, ORIGIN, Totals

_CANCELLED = 1e-12  # a scatter this small beside its terms is the rounding of a constant


class Scatters(NamedTuple):
    """Weighted sums of squares and of products, about the means."""

    truth: Values
    predicted: Values
    both: Values

    @classmethod
    def of(cls, sums: Array) -> "Scatters":
        weight, a, b, aa, bb, ab = sums.T
        with np.errstate(all="ignore"):
            first, second = aa - a * (a / weight), bb - b * (b / weight)
            fields = first * (first > _CANCELLED * aa), second * (second > _CANCELLED * bb)
            found = np.array([*fields, ab - a * (b / weight)])
        return cls._make(found.tolist() if found.ndim == 1 else found)

    def guessed(self) -> "Scatters":
        return Scatters(self.truth, self.truth, 0 * self.both)


def _origins(y: Array, p: Array, weights: Array | None, groups: Groups | None) -> Array:
    """Near the means, and equal to a constant."""
    if groups is None and weights is None:
        rows = spread_rows(len(y), 63) if len(y) > 63 else slice(None)
        return np.sort(np.array([y[rows], p[rows]], np.float64))[None, :, min(len(y), 63) // 2]
    found = [
        cpu.sum_terms(each, None, weights, groups, terms.truth, terms.truth) for each in (y, p)
    ]
    return np.concatenate(found, axis=-2)[..., ORIGIN].reshape(-1, 2)


def _checked(batch: Batch) -> tuple[Array, Array]:
    pair = batch.single_output()
    if batch.weights is not None:
        require_finite(sample_weight=batch.weights)
        require_unsigned_weights(batch.weights)
        require_summable(
            Totals.of(cpu.sum_terms(batch.weights, None, None, None, terms.truth)).loss,
            batch.weights,
        )
        batch.require_weight()
    return pair


def _moved(part: Array, origins: Array) -> Array:
    """The sums of a part, about other `origins`."""
    weight, a, b, aa, bb, ab = part[..., 2:].T
    da, db = np.where(weight != 0, (part[..., :2] - origins).T, 0.0)
    a2, b2 = a + weight * da, b + weight * db
    return np.array(
        [weight, a2, b2, aa + da * (a + a2), bb + db * (b + b2), ab + da * b + db * a2]
    ).T


@dataclass(frozen=True)
class Products(State):
    """Fills as `Scatters`. A part has the two origins, and then the sums about them."""

    runs_on_devices = signed_weights = False

    def limits(self) -> tuple[float, ...]:
        return -1e140, 1e140  # whose squares can still be summed

    def collect(self, batch: Batch) -> Array:
        (y, p), weights, groups = _checked(batch), batch.weights, batch.groups
        origins = _origins(y, p, weights, groups)
        if not np.isfinite(sums := sum_products(y, p, weights, groups, origins)).all():
            require_finite(y_true=y, y_pred=p)
            raise ValueError("The values' squares are more than float64 holds. Scale them down.")
        part = np.concatenate((origins, sums), axis=1)
        return part[0] if groups is None else part

    def merge(self, parts: Sequence[Array], placing: Placing | None) -> Array:
        """About the origins of each group's heaviest part."""
        places: Any = [...] * len(parts) if placing is None else placing.places
        heaviest = np.zeros(3 if placing is None else (placing.groups, 3))
        for part, own in zip(parts, places, strict=True):
            held = heaviest[own]
            heaviest[own] = np.where(part[..., 2:3] > held[..., 2:], part[..., :3], held)
        moved = [
            _moved(part, heaviest[own][..., :2]) for part, own in zip(parts, places, strict=True)
        ]
        return np.concatenate((heaviest[..., :2], combined(np.add, moved, placing)), axis=-1)

    def finish(self, part: Array) -> Scatters:
        return Scatters.of(part[..., 2:])

    def guessed(self, filled: Scatters) -> Scatters:
        return filled.guessed()

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        (y, p), count = map(sample.take, batch.single_output()), sample.units.count
        origins = _origins(y, p, sample.weights, None).repeat(count, axis=0)
        add = lanes.sums(
            sum_products(y, p, sample.weights, sample.units, origins), np.arange(count)
        )
        return lambda frequencies: Scatters.of(add(frequencies)[:, 0])


def _in_order(values: Array, groups: Groups | None) -> SortedLists:
    return sort_carrying(orderable(values)[0], np.zeros(len(values), bool), None, groups)[0]


def _shares(weights: Array | None, groups: Groups | None) -> Array | None:
    """Of each group's weight, so that products of their sums stay within float64."""
    if weights is None:
        return None
    totals = cpu.sum_terms(weights, None, None, groups, terms.truth)[..., 0, LOSS]
    totals = np.where(totals != 0, totals, 1.0)
    return weights / (totals if groups is None else totals[groups.codes])


@dataclass(frozen=True)
class RankProducts(FromRows):
    """The same for the ranks of both, in which tied rows share their mean rank."""

    def collect(self, batch: Batch) -> KeptRows:
        batch.single_output()
        return super().collect(batch)

    def fill(self, batch: Batch) -> Scatters:
        (y, p), groups = _checked(batch), batch.groups
        weights = _shares(batch.weights, groups)
        require_finite(y_true=y, y_pred=p)

        def rank(side: int) -> Array:
            return _in_order((y, p)[side], groups).sums_above(weights)

        ranks = run_tasks(rank, 2, 1 + (len(y) >> 16))
        origins = _origins(ranks[0], ranks[1], weights, groups)
        sums = sum_products(ranks[0], ranks[1], weights, groups, origins)
        return Scatters.of(sums[0] if groups is None else sums)

    def guessed(self, filled: Scatters) -> Scatters:
        return filled.guessed()

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        """To first order: a row adds its own product, and moves the ranks of the rows below it."""
        orders = [_in_order(sample.take(each), None) for each in batch.single_output()]
        weights = np.ones(len(sample.units.codes)) if sample.weights is None else sample.weights
        weights = weights / (weights.sum() or 1.0)
        a, b = (order.sums_above(weights) - 0.5 for order in orders)

        def moving(side: int, values: Array) -> Array:
            found = -orders[side].sums_above(weights * values)
            return found - weights @ found

        columns = [a * a + 2 * moving(0, a), b * b + 2 * moving(1, b)]
        columns.append(a * b + moving(0, b) + moving(1, a))
        by_unit = [
            np.bincount(sample.units.codes, weights * c, sample.units.count) for c in columns
        ]
        add = lanes.sums(np.column_stack(by_unit), np.arange(sample.units.count))
        varies = np.array(
            [[weights.any() and np.ptp(each[weights != 0]) > 0] for each in (a, b, a)]
        )
        return lambda frequencies: Scatters._make(add(frequencies)[:, 0].T * varies)
