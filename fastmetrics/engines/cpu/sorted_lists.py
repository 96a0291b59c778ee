"""Lists of rows in descending order of score, and what can be read off them."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import concatenated, gather
from fastmetrics.engines.cpu.kernels import ranks as kernels
from fastmetrics.engines.cpu.kernels.pairs import sum_above
from fastmetrics.engines.cpu.kernels.quantiles import read_quantiles
from fastmetrics.engines.cpu.kernels.ranks import POSITIVE_ABOVE, VALUES
from fastmetrics.engines.cpu.rows import MAX_SPANS, SPAN_CELLS, count_spans, in_blocks, map_spans
from fastmetrics.engines.terms import Statistic
from fastmetrics.engines.threads import run_tasks

_TASK_ROWS = 1 << 16


class Curve(NamedTuple):
    """The class weights at or above each distinct score, from a first point at infinity."""

    tps: Array
    fps: Array
    thresholds: Array  # objects, for scores that float64 can't hold

    def scores(self) -> Array:
        """The thresholds after the first."""
        scores = self.thresholds[1:]
        return np.array(list(scores)) if scores.dtype == object else scores

    def thinned(self, matters: Callable[[Array, Array], Array], first: int) -> "Curve":
        """The points up to `first`, the last, and those between that matter.

        ``matters(rises, runs)`` takes the steps around consecutive points, and marks those points.
        """

        def choose(inner: slice) -> Array:
            around = slice(first + inner.start, first + inner.stop + 2)
            tps, fps = self.tps[around], self.fps[around]
            return matters(tps[1:] - tps[:-1], fps[1:] - fps[:-1]).nonzero()[0] + (around.start + 1)

        last = len(self.tps) - 1
        pieces = np.arange(first + 1), *in_blocks(choose, last - first - 1), np.array([last])
        if len(pieces) == 3:
            return Curve(*map(operator.itemgetter(np.concatenate(pieces)), self))
        points = concatenated(pieces)
        return Curve(*(gather(each, points) for each in self))


def divided(counts: Array, total: float) -> Array:
    if len(counts) < SPAN_CELLS:
        return counts / total
    shares = np.empty(len(counts))
    in_blocks(lambda rows: np.divide(counts[rows], total, out=shares[rows]), len(counts))
    return shares


def bucket_ranges(bounds: Array) -> list[tuple[int, int]]:
    """Cut the buckets into ranges of about equal work, none without rows unless all are."""
    if bounds[-1] - bounds[0] <= _TASK_ROWS:
        return [(0, len(bounds) - 1)]
    rows = np.arange(bounds[0], bounds[-1], max((bounds[-1] - bounds[0]) // MAX_SPANS, _TASK_ROWS))
    cuts = np.unique(bounds.searchsorted(rows, side="right") - 1)
    return list(itertools.pairwise([0, *cuts[1:].tolist(), len(bounds) - 1]))


@functools.cache
def _folding(statistics: tuple[Statistic, ...]) -> tuple[Callable[..., None], Array]:
    kernel = kernels.folds_kernel(tuple((each.term, each.largest) for each in statistics))
    return kernel, np.array([each.parameter for each in statistics], np.float64)


class SortedLists:
    """Packed keys, sorted within buckets that begin at `bounds`.

    List i has the buckets from ``firsts[i]``, and its scores up to zero from ``zeros[i]``. `totals`
    has each bucket's positive and negative weight. Without those three, each list
    is just two buckets.
    """

    __slots__ = ("bounds", "firsts", "keys", "totals", "weights", "zeros")

    def __init__(
        self,
        keys: Array,
        weights: Array | None,
        bounds: Array,
        firsts: Array | None = None,
        zeros: Array | None = None,
        totals: Array | None = None,
    ) -> None:
        self.keys, self.weights, self.bounds = keys, weights, bounds
        self.firsts, self.zeros, self.totals = firsts, zeros, totals

    def as_pairs(self) -> Array:
        """Bounds of two buckets a list: only the change of sign needs one."""
        if self.firsts is None or self.zeros is None:
            return self.bounds
        starts = np.column_stack((self.firsts[:-1], self.zeros)).ravel()
        return self.bounds[np.append(starts, self.firsts[-1])]

    def _by_list(self, task: Callable[[Array, slice], object]) -> None:
        """Run ``task(bounds, lists)`` on the pool, for some lists at a time."""
        bounds = self.as_pairs()
        spans = min(count_spans(8 * len(self.keys)), lists := len(bounds) >> 1)
        map_spans(lambda _, i, j: task(bounds[2 * i : 2 * j + 1], slice(i, j)), lists, spans)

    def _count(self) -> int:
        return len(self.bounds) >> 1 if self.firsts is None else len(self.firsts) - 1

    def discounted(
        self, gains: Any, discounts: Array, share_ties: bool, rows: Array | None = None
    ) -> Array:
        """Each list's sum of `gains`, in the keys' order or at `rows`, times their discounts."""
        totals, gains = np.empty(self._count()), np.ascontiguousarray(gains, np.float64)
        self._by_list(
            lambda own, at: kernels.discount_gains(
                self.keys, gains, rows, own, discounts, share_ties, totals[at]
            )
        )
        return totals

    def equal_bins(self, count: int) -> Array:
        """(lists, `count`, fields), as `fill_bins` has them."""
        bins = np.zeros((self._count(), count, 4))
        self._by_list(lambda own, at: kernels.fill_bins(self.keys, self.weights, own, bins[at]))
        return bins

    def sums_above(self, values: Array | None) -> Array:
        """For each row, the sum of `values`, or of ones, over those above it and half the tied.

        The weights must be the rows' numbers plus one.
        """
        sums, rows = np.empty(len(self.keys)), cast(Array, self.weights)
        own = None if values is None else np.ascontiguousarray(values, np.float64)
        self._by_list(lambda bounds, _: sum_above(self.keys, rows, bounds, own, sums))
        return sums

    def fold(self, statistics: tuple[Statistic, ...], context: Array | None = None) -> Array:
        """Each list's fields, as `kernels.ranks` names them.

        If the lists are only ranges of longer ones, `context` has the fields before VALUES.
        """
        kernel, parameters = _folding(statistics)
        keys, weights, bounds, firsts = self.keys, self.weights, self.bounds, self.firsts
        if firsts is None or self.totals is None:
            folds = np.zeros((len(bounds) >> 1, VALUES + len(statistics)))
            if context is not None:
                folds[:, :VALUES] = context
            if len(keys) <= _TASK_ROWS:
                kernel(keys, weights, bounds, parameters, context is None, folds)
            else:
                self._by_list(
                    lambda own, at: kernel(
                        keys, weights, own, parameters, context is None, folds[at]
                    )
                )
            return folds
        parts, tasks = np.zeros((len(bounds) - 1, VALUES + len(statistics))), bucket_ranges(bounds)
        kernels.chain_buckets(self.totals, firsts, parts)
        if context is not None:
            parts[:, :POSITIVE_ABOVE] = 0.0
            parts[:, :VALUES] += context.repeat(np.diff(firsts), axis=0)

        def scan(task: int) -> None:
            first, last = tasks[task]
            kernel(keys, weights, bounds[first : last + 1], parameters, False, parts[first:last])

        run_tasks(scan, len(tasks))
        folds = parts[firsts[:-1]]
        for field, statistic in enumerate(statistics, VALUES):
            combine = np.maximum if statistic.largest else np.add
            folds[:, field] = combine.reduceat(parts[:, field], firsts[:-1])
        return folds

    def fold_by_rival(self, statistic: Statistic, classes: int) -> Array:
        """(lists, classes): a sum that is linear in the negatives, against each class alone.

        The weights must be the rows' classes plus one.
        """
        bounds = self.as_pairs()
        values = np.zeros((len(bounds) >> 1, classes))
        kernels.rivals_kernel(statistic.term)(self.keys, self.weights, bounds, values)
        return values

    def curves(self) -> list[Curve]:
        bounds, firsts, zeros, totals = self.bounds, self.firsts, self.zeros, self.totals
        if firsts is None or zeros is None or totals is None:
            starts = range(0, len(bounds) - 1, 2)
            return [self._short_curve(bounds[i : i + 3], bounds.item(i + 1)) for i in starts]
        return [
            self._long_curve(bounds[first : last + 1], bounds.item(zero), totals[first:last])
            for (first, last), zero in zip(itertools.pairwise(firsts), zeros, strict=True)
        ]

    def _short_curve(self, bounds: Array, zero: int) -> Curve:
        tps, fps, scores = (np.empty(bounds.item(-1) - bounds.item(0) + 1) for _ in range(3))
        tps[0], fps[0], scores[0] = 0.0, 0.0, math.inf
        keys, weights = self.keys, self.weights
        end = 1 + kernels.trace_runs(
            keys, weights, bounds, zero, 0.0, 0.0, tps[1:], fps[1:], scores[1:]
        )
        return Curve(tps[:end], fps[:end], scores[:end])

    def _long_curve(self, bounds: Array, zero: int, totals: Array) -> Curve:
        if len(tasks := bucket_ranges(bounds)) == 1:
            return self._short_curve(bounds, zero)
        keys, weights, owns = self.keys, self.weights, [bounds[i : j + 1] for i, j in tasks]
        runs = run_tasks(lambda task: kernels.count_runs(keys, owns[task]), len(owns))
        ends = list(itertools.accumulate(runs, initial=1))
        curve = Curve(np.empty(ends[-1]), np.empty(ends[-1]), np.empty(ends[-1]))
        curve.tps[0], curve.fps[0], curve.thresholds[0] = 0.0, 0.0, math.inf
        above = (totals.cumsum(axis=0) - totals)[[first for first, _ in tasks]].tolist()

        def trace(task: int) -> None:
            pieces = [each[ends[task] : ends[task + 1]] for each in curve]
            base = above[task] if weights is None else (0.0, 0.0)
            kernels.trace_runs(keys, weights, owns[task], zero, base[0], base[1], *pieces)

        run_tasks(trace, len(tasks))
        if weights is not None:
            # Each piece continues from the last one's own end, so flat stretches stay exactly flat.
            bases = np.cumsum([(curve.tps[end - 1], curve.fps[end - 1]) for end in ends], axis=0)

            def lift(task: int) -> None:
                for side in (0, 1):
                    curve[side][ends[task] : ends[task + 1]] += bases[task, side]

            run_tasks(lift, len(tasks))
        return curve

    def quantiles(self, level: float, below: float = 0.0, above: float = 0.0) -> Array:
        """Each list's, or NaN for an empty one. `below` and `above` weigh rows that it lacks."""
        found, keys, weights = np.empty(self._count()), self.keys, self.weights
        self._by_list(
            lambda own, at: read_quantiles(keys, weights, own, level, below, above, found[at])
        )
        return found

    def collapsed(self) -> tuple[Array, Array, Array, Array]:
        """One weighted row for each class of each run: its score, label, weight and list."""
        rows = min(self.bounds[-1], 2 * kernels.count_runs(self.keys, self.as_pairs()))
        entries = np.empty(rows), np.empty(rows, np.int64), np.empty(rows)
        written = kernels.collapse_runs(self.keys, self.weights, self.as_pairs(), *entries)
        scores, tags, weights = (each[:written] for each in entries)
        return scores, (tags & 1).astype(bool), weights, tags >> 1

    def rivals_above(self, rows: Array) -> Array:
        """For each of `rows`, how many of the other class score higher, a tie counting half."""
        keys, bounds, tasks = self.keys, self.bounds, bucket_ranges(self.bounds)
        totals, rivals = np.empty((len(bounds) - 1, 2)), np.empty(len(keys))

        def count(task: int) -> None:
            first, last = tasks[task]
            kernels.total_buckets(keys, None, bounds[first : last + 1], totals[first:last])

        run_tasks(count, len(tasks))
        above = totals.cumsum(axis=0) - totals

        def write(task: int) -> None:
            first, last = tasks[task]
            kernels.write_rivals(keys, rows, bounds[first : last + 1], above[first], rivals)

        run_tasks(write, len(tasks))
        return rivals
