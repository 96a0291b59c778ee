"""Sorts rows by descending score, within each of one or many lists."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import spread_rows
from fastmetrics.engines.cpu.kernels import keys as packing
from fastmetrics.engines.cpu.kernels.ranks import discount_gains, total_buckets
from fastmetrics.engines.cpu.kernels.sorting import sort_buckets, sort_scratch
from fastmetrics.engines.cpu.rows import (
    BLOCK_CELLS,
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    count_spans,
    feed_spans,
    float_dtype,
    group_codes,
    is_plain,
    map_spans,
    plain,
)
from fastmetrics.engines.cpu.sorted_lists import SortedLists, bucket_ranges
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.threads import run_tasks

ONE_LIST_ROWS = 1 << 16  # up to here, all rows are sorted in cache at once
BUCKET_ROWS = 1 << 13
MAX_BUCKETS = 4096
_SAMPLES_A_BUCKET = 8
_UINT16 = np.dtype(np.uint16)


def sort_scores(
    scores: Array, positive: Array, weights: Array | None, lists: Groups | None = None
) -> SortedLists | None:
    """`positive` is boolean, and float64 holds every score exactly. Weightless rows are dropped."""
    if len(scores) > ONE_LIST_ROWS or (lists is not None and not lists.each):
        return _sort_in_buckets(scores, positive, weights, lists)
    weights = None if weights is None else plain(weights, FLOAT64)
    return _sort_in_cache(scores, positive, weights, 1 if lists is None else lists.count)


def _sort_in_cache(
    scores: Array, positive: Array, weights: Array | None, lists: int, gains: Array | None = None
) -> SortedLists | None:
    """On this thread, for consecutive lists of one length. `gains` ride in place of weights."""
    rows = len(scores)
    keys, bounds = np.empty(rows, INT64), np.empty(2 * lists + 1, INT64)
    payload = None if weights is None and gains is None else np.empty(rows)
    if not is_plain(scores, FLOAT64):
        scores = plain(scores, float_dtype(scores))
    if not positive.flags.c_contiguous:
        positive = positive.copy()
    if packing.pack_lists(scores, positive, weights, gains, keys, payload, bounds):
        return None
    _sort(keys, payload, bounds, rows // lists)
    return SortedLists(keys, payload, bounds)


def _sort(keys: Array, payload: Array | None, bounds: Array, largest: int) -> None:
    bits = None if payload is None else payload.view(np.int64)
    sort_buckets(keys, bits, bounds, largest, *sort_scratch(largest, payload is not None))


def _choose_splitters(scores: Array, buckets: int) -> Array:
    """Keys that cut the rows into buckets of about equal size, whatever their distribution."""
    if buckets < 2:
        return np.zeros(1, INT64)
    sample = 0.0 - scores[spread_rows(len(scores), buckets * _SAMPLES_A_BUCKET)].astype(np.float64)
    sample[~np.isfinite(sample)] = 0.0  # the pass itself reports these
    chosen = np.sort(packing.flip_negative(sample.view(np.int64)))[:: _SAMPLES_A_BUCKET // 2]
    # A score that fills half a bucket gets one to itself, which then needs no sorting.
    heavy = chosen[1:][chosen[1:] == chosen[:-1]]
    return np.unique(np.concatenate((chosen[2::2], heavy, heavy + 1, [0])))


def _search_plan(splitters: Array, rows: int) -> tuple[Array, Array, tuple[int, int, int], int]:
    """A table that takes a key close to its bucket, in the form that `assign_buckets` reads."""
    # Zero, a splitter in any case, lies far from most scores and would stretch the table.
    inner = splitters[(splitters != 0) & (splitters != 1)]
    low, high = (int(inner[0]), int(inner[-1])) if len(inner) else (0, 0)
    shift = max((high - low).bit_length() - min(max(rows.bit_length() - 7, 1), 16), 0)
    cells = (np.clip(splitters, low, high) >> shift) - (low >> shift)
    crowding = np.bincount(cells, minlength=(high >> shift) - (low >> shift) + 1)
    steps = int(crowding.max()).bit_length()
    padded = np.concatenate((splitters, np.full(1 << steps, packing.MAX_KEY)))
    return padded, (crowding.cumsum() - crowding).astype(np.uint16), (low, high, shift), steps


def _lay_out(splitters: Array, lists: Groups | None) -> tuple[Array, Array, Array]:
    """Each list's first bucket, its first of scores up to zero, and `assign_buckets`' layout."""
    zero = splitters.searchsorted(0)
    if lists is None:
        return np.array([0, len(splitters) + 1]), np.array([zero + 1]), splitters
    # A smaller list joins neighbouring buckets, by as many bits as keeps them about as full.
    shifts = np.frexp(len(splitters) // (lists.sizes // BUCKET_ROWS + 1))[1].astype(np.int64)
    shifts -= lists.sizes > BUCKET_ROWS
    shifts = shifts.clip(0)
    firsts = np.append(0, ((len(splitters) >> shifts) + 2).cumsum())
    return firsts, firsts[:-1] + (zero >> shifts) + 1, (firsts[:-1] << 4) | shifts


def _sort_in_buckets(
    scores: Array, positive: Array, weights: Array | None, lists: Groups | None
) -> SortedLists | None:
    rows, dtype, (codes, code_dtype) = len(scores), float_dtype(scores), group_codes(lists)
    longest = rows if lists is None else int(lists.sizes.max())
    splitters = _choose_splitters(scores, min(longest // BUCKET_ROWS, MAX_BUCKETS))
    firsts, zeros, layout = _lay_out(splitters, lists)
    count = int(firsts[-1]) + 1  # the last bucket takes the dropped rows
    buckets = np.empty(rows, _UINT16 if count < 1 << 16 else INT32)
    sizes = np.zeros((count_spans(2 * rows, 4 * count), count), np.int64)
    dtypes: tuple[np.dtype, ...] = (dtype, FLOAT64, code_dtype, buckets.dtype)
    plan = _search_plan(splitters, rows)
    if feed_spans(
        packing.assign_buckets, (scores, weights, codes, buckets), dtypes, sizes, *plan, layout
    ):
        return None
    bucket_sizes = sizes.sum(axis=0)
    bounds = bucket_sizes.cumsum() - bucket_sizes
    keys, payload = np.empty(rows, np.int64), None if weights is None else np.empty(rows)
    cursors = bounds + sizes.cumsum(axis=0) - sizes
    dtypes = (dtype, BOOL, FLOAT64, buckets.dtype)
    feed_spans(
        packing.scatter_keys, (scores, positive, weights, buckets), dtypes, cursors, keys, payload
    )
    if lists is None:  # a bucket of one score needs no sorting
        bucket_sizes[1:-2][splitters[:-1] + 1 == splitters[1:]] = 0
    totals, tasks = np.empty((count - 1, 3)), bucket_ranges(bounds)

    def sort(task: int) -> None:
        first, last = tasks[task]
        _sort(keys, payload, bounds[first : last + 1], int(bucket_sizes[first:last].max()))
        total_buckets(keys, payload, bounds[first : last + 1], totals[first:last])

    run_tasks(sort, len(tasks))
    return SortedLists(keys, payload, bounds, firsts, zeros, totals)


def sort_with_row_numbers(scores: Array, positive: Array) -> tuple[SortedLists, Array]:
    """For finite scores. Each key's row number plus one rides along in place of a weight."""
    lists = sort_scores(scores, positive, np.arange(1.0, len(scores) + 1))
    if lists is None or lists.weights is None:
        raise ValueError("The scores changed during the call. Leave them as they are till it ends.")
    return lists, lists.weights


def sorted_rows(scores: Array) -> Array:
    """Row numbers in descending order of score."""
    return sort_with_row_numbers(scores, np.zeros(len(scores), bool))[1].astype(np.int64) - 1


def within_rows(
    read: Callable[[SortedLists], Array], scores: Array, positive: Array | None, gains: Any = None
) -> Array | None:
    """Sort each row of a matrix as a list, a cache-sized block at a time, and join the readings."""
    step = max(BLOCK_CELLS // scores.shape[1], 1)

    def run(_: int, start: int, stop: int) -> list[Array | None]:
        found = []
        for rows in (slice(low, min(low + step, stop)) for low in range(start, stop, step)):
            flat = scores[rows].ravel()
            marks = np.zeros(len(flat), bool) if positive is None else positive[rows].ravel()
            carried = None if gains is None else plain(gains[rows].ravel(), FLOAT64)
            lists = _sort_in_cache(flat, marks, None, rows.stop - rows.start, carried)
            found.append(None if lists is None else read(lists))
        return found

    spans = map_spans(run, len(scores), count_spans(8 * scores.size))
    parts: list[Any] = [each for span in spans for each in span]
    if any(each is None for each in parts):
        return None
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def discounted_gains(
    gains: Array, scores: Array, discounts: Array, share_ties: bool
) -> Array | None:
    """For each row, the sum of its gains times the discounts of their places by score."""

    def read(lists: Any) -> Array:
        totals = np.empty(len(lists.bounds) // 2)
        discount_gains(lists.keys, lists.weights, lists.bounds, discounts, share_ties, totals)
        return totals

    return within_rows(read, scores, None, gains)
