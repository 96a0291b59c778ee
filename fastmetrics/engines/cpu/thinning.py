"""Rows in order of score, and a short stand-in for them when they fall into few units.

The stand-in has some tens of knots, each with a weight for every class and unit. A row is shared
between the knots on either side of it, so that its influence on an area stays a smooth function of
its rank. Plain bins would add noise, which swamps the difference between two similar models.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import gather
from fastmetrics.engines.cpu.kernels import thinning as kernels
from fastmetrics.engines.cpu.ranks import sort_carrying
from fastmetrics.engines.cpu.rows import count_spans, map_spans
from fastmetrics.engines.terms import Statistic
from fastmetrics.engines.threads import run_tasks

# Ticks at these shares of each class lie evenly in the middle, and geometrically in the tails. A
# knot comes at every so many ticks, so that neighbouring gaps are alike in both classes.
_TICKS_A_KNOT = 16
_LOGITS = np.linspace(-16, 16, 4096)
_PLACES = _TICKS_A_KNOT * (8 / (1 + np.exp(-_LOGITS)) + 2.5 * _LOGITS)
_SHARES = 1 / (1 + np.exp(-np.interp(np.arange(_PLACES[0], _PLACES[-1]), _PLACES, _LOGITS)))
_REACH = 8  # how far a cut may move in a resample, in square roots of the number of rows
_WIDENING = 1.25  # of the gaps between knots, away from a cut


class Ordered(NamedTuple):
    """From the highest score down. A mark is the row's label, plus 2 where a run of ties ends."""

    marks: Array
    units: Array
    weights: Array | None


def in_order(scores: Array, positive: Array, weights: Array | None, units: Array) -> Ordered:
    lists, payload = sort_carrying(scores, positive, units if weights is None else None)
    marks = np.empty(len(scores), np.uint8)
    numbers = np.empty(len(scores), np.int32 if weights is None else np.int64)

    def mark(_: int, start: int, stop: int) -> None:
        kernels.write_marks(lists.keys, payload, marks, numbers, start, stop)

    map_spans(mark, len(marks), count_spans(len(marks)))
    marks[lists.bounds[lists.bounds > 0] - 1] |= 2  # keys of either sign can look alike
    if weights is None:
        return Ordered(marks, numbers, None)
    return Ordered(
        marks, gather(units, numbers).astype(np.int32, copy=False), gather(weights, numbers)
    )


def _class_weights(rows: Ordered) -> Array:
    parts = np.empty((count_spans(len(rows.marks)), 2))

    def weigh(span: int, start: int, stop: int) -> None:
        kernels.weigh_classes(rows.marks, rows.weights, start, stop, parts[span])

    map_spans(weigh, len(rows.marks), len(parts))
    return parts.sum(axis=0)


def _knots(rows: Ordered, totals: Array, cuts: list[int], units: int) -> Array:
    """Rows at which runs begin. A long run lies between two."""
    size = len(rows.marks)
    root = math.sqrt(size)
    beyond = _REACH * _WIDENING ** np.arange(1, math.log(root, _WIDENING))
    steps = np.concatenate((-beyond, np.arange(-_REACH, _REACH + 1), beyond)) * root
    around = np.sort(np.add.outer(cuts, steps), axis=None).clip(0)
    targets = np.full((3, max(len(_SHARES), len(around)) + 1), math.inf)
    targets[:2, : len(_SHARES)], targets[2, : len(around)] = totals[:, None] * _SHARES, around
    runs = np.zeros((*targets.shape, 2), np.int64)
    kernels.find_runs(rows.marks, rows.weights, targets, runs)
    spaced = np.sort(runs[:2, : len(_SHARES), 1], axis=None)[::_TICKS_A_KNOT]
    long = runs[runs[..., 1] - runs[..., 0] > units].ravel()
    return np.unique(np.concatenate(([0, size], spaced, runs[2, :, 1], long)))


def _as_run(weights: Array) -> Ordered:
    """From (label, unit) weights."""
    labels, units = weights.nonzero()
    marks = labels.astype(np.uint8)
    marks[-1:] |= 2
    return Ordered(marks, units.astype(np.int32), weights[labels, units])


def thinned(rows: Ordered, units: int, statistics: tuple[Statistic, ...]) -> Ordered:
    """A statistic that takes the largest term hangs on single rows near its cut: those are kept."""
    size, totals = len(rows.marks), _class_weights(rows)
    peaked = [each for each in statistics if each.largest]
    cuts = [
        kernels.peak_kernel(each.term)(rows.marks, rows.weights, totals, float(each.parameter))
        for each in peaked
    ]
    stretches = list(itertools.pairwise(_knots(rows, totals, cuts, units).tolist()))
    reach = _REACH * math.sqrt(size)

    def thin(index: int) -> Ordered | Array:
        start, stop = stretches[index]
        if stop - start > units:
            ends = np.zeros((2, 2, units))
            total = stop - start if rows.weights is None else rows.weights[start:stop].sum()
            if kernels.smear(*rows, start, stop, float(total), ends) == 1:
                return _as_run(ends.sum(axis=0))
            if not any(start < cut + reach and stop > cut - reach + 1 for cut in cuts):
                return ends
        weights = np.ones(stop - start) if rows.weights is None else rows.weights[start:stop]
        return Ordered(rows.marks[start:stop], rows.units[start:stop], weights)

    pieces, left_over = [], np.zeros((2, units))
    for piece in run_tasks(thin, len(stretches)):
        if isinstance(piece, Ordered):
            pieces += [_as_run(left_over), piece]
            left_over = np.zeros((2, units))
        else:
            pieces.append(_as_run(left_over + piece[0]))
            left_over = piece[1]
    return Ordered._make(map(np.concatenate, zip(*pieces, _as_run(left_over), strict=True)))
