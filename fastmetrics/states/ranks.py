"""Ranks: rows in descending order of score, each with its label and weight."""

import itertools
import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics.engines.cpu.kernels import keys as packing
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.ranks import (
    AREA_FIELDS,
    NEGATIVE,
    count_wins,
    sum_areas,
    total_buckets,
    trace_runs,
    write_rivals,
)
from fastmetrics.engines.cpu.kernels.sorting import sort_buckets, sort_scratch
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT64,
    INT64,
    count_spans,
    feed_spans,
    float_dtype,
    is_plain,
    plain,
)
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inputs.arrays import require_finite, require_some_weight, require_unsigned_weights

ONE_LIST_ROWS = 1 << 16  # up to here, all rows are sorted in cache at once
BUCKET_ROWS = 1 << 13
MAX_BUCKETS = 4096
_SAMPLES_A_BUCKET = 8
_TASK_ROWS = 1 << 16
_UINT16 = np.dtype(np.uint16)


class Areas(NamedTuple):
    """A ranking, reduced. Fields are floats, or arrays with one entry for each of many lists."""

    positive: Any  # the weight of each class
    negative: Any
    won: Any  # the weight of rightly ordered (positive, negative) pairs, a tie counting half
    tied: Any  # the weight of tied pairs
    precision: Any  # the sum over positives of weight times the precision at their score


class Curve(NamedTuple):
    """The class weights at or above each distinct score, from a first point at infinity."""

    tps: Array
    fps: Array
    thresholds: Array  # objects, for scores that float64 can't hold

    def scores(self) -> Array:
        """The thresholds after the first."""
        scores = self.thresholds[1:]
        return np.array(list(scores)) if scores.dtype == object else scores


class Ranks(NamedTuple):
    keys: Array  # packed, and sorted within each bucket
    weights: Array | None
    bounds: Array  # where each bucket begins, and the last ends
    rows_above_zero: int
    totals: Array | None  # by bucket: positive weight, negative weight, runs; None for one list

    def areas(self, negative_limit: float = math.inf) -> Areas:
        """Reduce without building the curve. `won` stops at a weight of `negative_limit`."""
        keys, weights, bounds, _, totals = self
        if totals is None:
            areas = np.zeros((1, AREA_FIELDS))
            sum_areas(keys, weights, bounds, negative_limit, areas)
            return Areas._make(areas.tolist()[0])
        areas = np.zeros((len(totals), AREA_FIELDS))
        above = totals[:, :2].cumsum(axis=0)
        areas[1:, :2] = above[:-1]
        tasks = _bucket_ranges(bounds)

        def scan(task: int) -> None:
            first, last = tasks[task]
            sum_areas(keys, weights, bounds[first : last + 1], negative_limit, areas[first:last])

        run_tasks(scan, len(tasks))
        return Areas(*above[-1].tolist(), *map(math.fsum, areas[:, 2:].T.tolist()))

    def curve(self) -> Curve:
        keys, weights, bounds, rows_above_zero, totals = self
        if totals is None:
            tasks, ends = [(0, 2)], [1, bounds[2] - bounds[0] + 1]
        else:
            tasks = _bucket_ranges(bounds)
            before = np.concatenate(([1], 1 + totals[:, 2].cumsum())).astype(np.int64)
            ends = [1, *(before[last] for _, last in tasks)]
        curve = Curve(np.empty(ends[-1]), np.empty(ends[-1]), np.empty(ends[-1]))
        curve.tps[0], curve.fps[0], curve.thresholds[0] = 0.0, 0.0, math.inf
        pieces = [[each[low:high] for each in curve] for low, high in itertools.pairwise(ends)]

        def trace(task: int) -> int:
            own = bounds[tasks[task][0] : tasks[task][1] + 1]
            return trace_runs(keys, weights, own, rows_above_zero, *pieces[task])

        points = 1 + sum(run_tasks(trace, len(tasks)))
        if len(tasks) > 1:
            # Each piece continues from the last one's own end, so flat stretches stay exactly flat.
            bases = np.cumsum([(tps[-1], fps[-1]) for tps, fps, _ in pieces], axis=0)

            def lift(task: int) -> None:
                for side in (0, 1):
                    pieces[task + 1][side] += bases[task, side]

            run_tasks(lift, len(tasks) - 1)
        return Curve(*(each[:points] for each in curve))

    def as_list(self) -> tuple[Array, Array | None, Array]:
        """In the form that `rank_lists` gives: only the change of sign needs a bound."""
        return self.keys, self.weights, np.array([0, self.rows_above_zero, self.bounds[-1]])

    def wins_by_class(self, classes: int) -> Array:
        """Pairs that the positives win against each class. Weights must be class codes plus one."""
        assert self.weights is not None
        wins = np.zeros(classes)
        count_wins(self.keys, self.weights, self.bounds, wins)
        return wins


def _bucket_ranges(bounds: Array) -> list[tuple[int, int]]:
    """Cut the buckets into ranges of about equal work, none without rows."""
    cuts = np.unique(bounds.searchsorted(np.arange(0, bounds[-1], _TASK_ROWS), side="right") - 1)
    return list(itertools.pairwise([0, *cuts[1:].tolist(), len(bounds) - 1]))


def refuse_ranking(scores: Array, weights: Array | None) -> NoReturn:
    require_finite(y_score=scores, sample_weight=weights)
    require_unsigned_weights(weights)
    require_some_weight(weights)
    raise ValueError("y_score or sample_weight is too large for float64. Scale it down.")


def rank_lists(
    scores: Array,
    positive: Array,
    lists: int | Array,
    weights: Array | None = None,
    gains: Array | None = None,
) -> tuple[Array, Array | None, Array] | None:
    """Sort consecutive lists on this thread, each into two buckets.

    `lists` is their number, if their lengths are equal, or else their edges.
    Return their keys, their weights or gains, and the bounds; or None for bad input.
    """
    rows, edges = len(scores), None
    if isinstance(lists, int):
        longest = rows // lists
    else:
        edges, lists, longest = lists, len(lists) - 1, int(np.diff(lists).max())
    carries = weights is not None or gains is not None
    keys, bounds = np.empty(rows, INT64), np.empty(2 * lists + 1, INT64)
    payload = np.empty(rows) if carries else None
    if not is_plain(scores, FLOAT64):
        scores = plain(scores, float_dtype(scores))
    if not positive.flags.c_contiguous:
        positive = positive.copy()
    if packing.pack_lists(scores, positive, weights, gains, edges, keys, payload, bounds):
        return None
    _sort(keys, payload, bounds, longest)
    return keys, payload, bounds


def list_areas(keys: Array, weights: Array | None, bounds: Array, max_fpr: float = 1.0) -> Array:
    """The fields of `Areas` for each sorted list of two buckets, as (lists, AREA_FIELDS)."""
    areas = np.zeros((len(bounds) // 2, AREA_FIELDS))
    sum_areas(keys, weights, bounds, math.inf, areas)
    if max_fpr < 1:
        limits, areas = max_fpr * areas[:, NEGATIVE], np.zeros(areas.shape)
        sum_areas(keys, weights, bounds, limits, areas)
    return areas


def _sort(keys: Array, payload: Array | None, bounds: Array, largest: int) -> None:
    bits = None if payload is None else payload.view(np.int64)
    sort_buckets(keys, bits, bounds, largest, *sort_scratch(largest, payload is not None))


def rank(scores: Array, positive: Array, weights: Array | None) -> Ranks:
    """Sort rows by score. `positive` is boolean, and float64 holds every score exactly."""
    if len(scores) > ONE_LIST_ROWS:
        return _rank_in_buckets(scores, positive, weights)
    ranked = rank_lists(scores, positive, 1, None if weights is None else plain(weights, FLOAT64))
    if ranked is None or (weights is not None and not ranked[2][2]):
        refuse_ranking(scores, weights)
    keys, payload, bounds = ranked
    return Ranks(keys, payload, bounds, bounds.item(1), None)


def _choose_splitters(scores: Array) -> Array:
    """Keys that cut the rows into buckets of about equal size, whatever their distribution."""
    buckets = min(len(scores) // BUCKET_ROWS, MAX_BUCKETS)
    sample = 0.0 - scores[spread_rows(len(scores), buckets * _SAMPLES_A_BUCKET)].astype(np.float64)
    sample[~np.isfinite(sample)] = 0.0  # the pass itself reports these
    chosen = np.sort(packing.flip_negative(sample.view(np.int64)))[:: _SAMPLES_A_BUCKET // 2]
    # A score that fills half a bucket gets one to itself, which then needs no sorting.
    heavy = chosen[1:][chosen[1:] == chosen[:-1]]
    return np.unique(np.concatenate((chosen[2::2], heavy, heavy + 1, [0])))


def spread_rows(rows: int, count: int) -> Array:
    """Row numbers, one from each of `count` equal stretches, that follow no period in the data."""
    steps = np.arange(count)
    jitter = steps * (steps * math.sqrt(2) % 1.0) % 1.0
    return np.minimum((steps + jitter) * (rows / count), rows - 1).astype(np.int64)


def _search_plan(splitters: Array, rows: int) -> tuple[Array, Array, tuple[int, int, int], int]:
    """A table that takes a key close to its bucket, in the form that `assign_buckets` reads."""
    # Zero, a splitter in any case, lies far from most scores and would stretch the table.
    inner = splitters[(splitters != 0) & (splitters != 1)]
    low, high = (int(inner[0]), int(inner[-1])) if len(inner) else (0, 0)
    shift = max((high - low).bit_length() - min(rows.bit_length() - 7, 16), 0)
    cells = (np.clip(splitters, low, high) >> shift) - (low >> shift)
    crowding = np.bincount(cells, minlength=(high >> shift) - (low >> shift) + 1)
    steps = int(crowding.max()).bit_length()
    padded = np.concatenate((splitters, np.full(1 << steps, packing.MAX_KEY)))
    return padded, (crowding.cumsum() - crowding).astype(np.uint16), (low, high, shift), steps


def _rank_in_buckets(scores: Array, positive: Array, weights: Array | None) -> Ranks:
    rows, dtype = len(scores), float_dtype(scores)
    splitters = _choose_splitters(scores)
    buckets = np.empty(rows, np.uint16)
    sizes = np.zeros((count_spans(2 * rows), len(splitters) + 2), np.int64)
    arrays, dtypes = (scores, weights, buckets), (dtype, FLOAT64, _UINT16)
    if feed_spans(packing.assign_buckets, arrays, dtypes, sizes, *_search_plan(splitters, rows)):
        refuse_ranking(scores, weights)
    bucket_sizes = sizes.sum(axis=0)
    bounds = bucket_sizes.cumsum() - bucket_sizes  # the last bucket, of dropped rows, lies beyond
    if not bounds[-1]:
        refuse_ranking(scores, weights)
    keys, payload = np.empty(rows, np.int64), None if weights is None else np.empty(rows)
    feed_spans(
        packing.scatter_keys,
        (scores, positive, weights, buckets),
        (dtype, BOOL, FLOAT64, _UINT16),
        bounds + sizes.cumsum(axis=0) - sizes,
        keys,
        payload,
    )
    bucket_sizes[1:-2][splitters[:-1] + 1 == splitters[1:]] = 0  # one score: nothing to sort
    totals, tasks = np.empty((len(bounds) - 1, 3)), _bucket_ranges(bounds)

    def sort(task: int) -> None:
        first, last = tasks[task]
        _sort(keys, payload, bounds[first : last + 1], int(bucket_sizes[first:last].max()))
        total_buckets(keys, payload, bounds[first : last + 1], totals[first:last])

    run_tasks(sort, len(tasks))
    return Ranks(keys, payload, bounds, int(bounds[splitters.searchsorted(0) + 1]), totals)


def _with_row_numbers(scores: Array, positive: Array) -> tuple[Ranks, Array]:
    """The ranks, and each key's row number plus one, which rides along in place of a weight."""
    ranks = rank(scores, positive, np.arange(1.0, len(scores) + 1))
    assert ranks.weights is not None
    return ranks, ranks.weights


def sorted_rows(scores: Array) -> Array:
    """Row numbers in descending order of score."""
    return _with_row_numbers(scores, np.zeros(len(scores), bool))[1].astype(np.int64) - 1


def rivals_above(scores: Array, positive: Array) -> Array:
    """For each row, how many of the other class score higher, a tie counting half."""
    (keys, _, bounds, _, _), rows = _with_row_numbers(scores, positive)
    totals, rivals, tasks = (
        np.empty((len(bounds) - 1, 3)),
        np.empty(len(scores)),
        _bucket_ranges(bounds),
    )
    total_buckets(keys, None, bounds, totals)
    above = totals.cumsum(axis=0) - totals

    def write(task: int) -> None:
        first, last = tasks[task]
        write_rivals(keys, rows, bounds[first : last + 1], above[first], rivals)

    run_tasks(write, len(tasks))
    return rivals
