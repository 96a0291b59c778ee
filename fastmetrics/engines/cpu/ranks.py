"""Sorts rows by descending score, within each of one or many lists."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import spread_rows, translate
from fastmetrics.engines.cpu.kernels import keys as packing
from fastmetrics.engines.cpu.kernels.ranks import total_buckets
from fastmetrics.engines.cpu.kernels.sorting import sort_buckets
from fastmetrics.engines.cpu.rows import (
    BLOCK_CELLS,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    count_spans,
    exact_spans,
    feed_spans,
    float_dtype,
    group_codes,
    in_blocks,
    is_plain,
    map_spans,
    plain,
)
from fastmetrics.engines.cpu.sorted_lists import SortedLists, bucket_ranges
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.threads import get_num_threads, run_tasks

ONE_LIST_ROWS = 1 << 16  # up to here, all rows are sorted in cache at once
BUCKET_ROWS = 1 << 13
MAX_BUCKETS = 4096
RARE_SHARE, RARE_ROWS = 0.02, 200_000  # below both, looking rows up beats sorting them
_SAMPLES_A_BUCKET = 8
_UINT16 = np.dtype(np.uint16)


def sort_scores(
    scores: Array,
    positive: Array,
    weights: Array | None,
    lists: Groups | None = None,
    folds_only: bool = False,
) -> SortedLists | None:
    """`positive` is boolean, and float64 holds every score exactly. Weightless rows are dropped.

    For `folds_only`, negatives with no positive between them may come as one weighted row.
    """
    if len(scores) > ONE_LIST_ROWS or (lists is not None and not lists.each):
        if folds_only and weights is None and lists is None and _are_rare(positive):
            return _sort_around_positives(scores, positive)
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
    carried = None if payload is None else np.empty(largest)
    sort_buckets(keys, payload, bounds, np.empty(largest, keys.dtype), carried)


def _keys_of(scores: Array) -> Array:
    return packing.flip_negative((0.0 - scores.astype(np.float64)).view(np.int64))


def _choose_splitters(scores: Array, buckets: int) -> Array:
    """Keys that cut the rows into buckets of about equal size, whatever their distribution."""
    if buckets < 2:
        return np.zeros(1, INT64)
    sample = scores[spread_rows(len(scores), buckets * _SAMPLES_A_BUCKET)]
    sample[~np.isfinite(sample)] = 0  # the pass itself reports these
    chosen = np.sort(_keys_of(sample))[:: _SAMPLES_A_BUCKET // 2]
    # A score that fills half a bucket gets one to itself, which then needs no sorting.
    heavy = chosen[1:][chosen[1:] == chosen[:-1]]
    return np.unique(np.concatenate((chosen[2::2], heavy, heavy + 1, [0])))


def _search_plan(splitters: Array) -> tuple[Array, Array, Array]:
    """A table that takes a key close to its bucket, in the form that `assign_buckets` reads."""
    sizes = np.maximum(splitters, ~splitters)  # the bits of the scores' absolute values
    # Zero, a splitter in any case, and a few outliers would stretch the table.
    sizes = np.append(sizes[sizes > 1], 0) if (sizes <= 1).all() else sizes[sizes > 1]
    ends = len(sizes) >> 8, len(sizes) - 1 - (len(sizes) >> 8)
    least, greatest = np.partition(sizes, ends)[[*ends]].tolist()
    bits = len(splitters).bit_length()
    shift = max((greatest - least).bit_length() - min(bits + 5, max(bits + 3, 16)), 0)
    hints = np.empty(2 + 2 * ((greatest - least) >> shift), np.uint16 if bits <= 16 else np.uint32)
    plan, crowds = np.array([least, greatest, shift, 0]), np.zeros(65, INT64)
    packing.write_hints(splitters, plan, hints, crowds)
    plan[3] = max(crowds.cumsum().searchsorted(0.9 * len(splitters)), 1)
    return np.append(splitters, np.full(2 << plan[3], packing.MAX_KEY)), hints, plan


def count_above(scores: Array, splitters: Array) -> Array:
    """For each finite score, how many of the `splitters` are at least as high."""
    keys, places = np.unique(np.append(_keys_of(splitters), 0), return_inverse=True)
    buckets, sizes = np.empty(len(scores), INT32), np.zeros((1, len(keys) + 2), INT64)
    arrays, dtypes = (scores, None, None, buckets), (float_dtype(scores), FLOAT64, INT32, INT32)
    feed_spans(packing.assign_buckets, arrays, dtypes, sizes, *_search_plan(keys), None)
    return translate(buckets, np.bincount(places[:-1] + 1, minlength=len(keys) + 1).cumsum())


def _lay_out(splitters: Array, lists: Groups | None) -> tuple[Array, Array, Array | None]:
    """Each list's first bucket, its first of scores up to zero, and `assign_buckets`' layout."""
    zero = splitters.searchsorted(0)
    if lists is None:
        return np.array([0, len(splitters) + 1]), np.array([zero + 1]), None
    if len(splitters) == 1:
        firsts = np.arange(0, 2 * lists.count + 1, 2)
        return firsts, firsts[:-1] + 1, None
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
    sizes = np.zeros((exact_spans(2 * rows, count), count), INT32 if rows < 2**31 else INT64)
    dtypes: tuple[np.dtype, ...] = (dtype, FLOAT64, code_dtype, buckets.dtype)
    plan = _search_plan(splitters)
    if feed_spans(
        packing.assign_buckets, (scores, weights, codes, buckets), dtypes, sizes, *plan, layout
    ):
        return None
    bounds, cursors = np.empty(count, INT64), sizes
    packing.start_buckets(cursors, bounds)
    bucket_sizes = np.diff(bounds)
    keys = np.empty(rows, INT32 if dtype == FLOAT32 else INT64)
    payload = None if weights is None else np.empty(rows)
    dtypes = (dtype, BOOL, FLOAT64, buckets.dtype)
    feed_spans(
        packing.scatter_keys, (scores, positive, weights, buckets), dtypes, cursors, keys, payload
    )
    if lists is None:  # a bucket of one score needs no sorting
        bucket_sizes[1:-1][splitters[:-1] + 1 == splitters[1:]] = 0
    totals, tasks = np.empty((count - 1, 2)), bucket_ranges(bounds)

    def sort(task: int) -> None:
        first, last = tasks[task]
        _sort(keys, payload, bounds[first : last + 1], int(bucket_sizes[first:last].max()))
        total_buckets(keys, payload, bounds[first : last + 1], totals[first:last])

    run_tasks(sort, len(tasks))
    return SortedLists(keys, payload, bounds, firsts, zeros, totals)


def _are_rare(positive: Array) -> bool:
    sample = positive[spread_rows(len(positive), 2048)]
    return sample.mean() < min(RARE_SHARE, RARE_ROWS / len(positive))


def _sort_around_positives(scores: Array, positive: Array) -> SortedLists | None:
    """Sort the positives alone, and count the other rows that lie at and between their scores."""
    spans = count_spans(2 * len(scores))
    found = np.concatenate(
        map_spans(lambda _, i, j: scores[i:j].take(positive[i:j].nonzero()[0]), len(scores), spans)
    )
    if (own := sort_scores(np.append(found, 0), np.ones(len(found) + 1, bool), None)) is None:
        return None
    ((reached, _, thresholds),) = own.curves()  # zero is among them, as it must be
    splitters, ones = _keys_of(thresholds[1:]), np.diff(reached)
    ones[zero := splitters.searchsorted(0)] -= 1
    sizes = np.zeros(
        (min(spans, get_num_threads()), 2 * len(splitters) + 1),
        INT32 if len(scores) < 2**31 else INT64,
    )
    arrays, dtypes = (scores, None, None, None), (float_dtype(scores),) * 4
    if feed_spans(packing.assign_buckets, arrays, dtypes, sizes, *_search_plan(splitters), None):
        return None
    # Each positive score is three rows: the negatives above it, those at it, and the positives.
    counts, weights = sizes.sum(axis=0), np.zeros(3 * len(ones) + 1)
    weights[::3], weights[1::3], weights[2::3] = counts[::2], counts[1::2] - ones, ones
    keys = np.arange(len(weights))
    keys += keys // 3 + (keys % 3 > 0)  # 0, 2, 3, then 4, 6, 7, and so on
    return SortedLists(keys, weights, np.array([0, 3 * zero + 1, len(keys)]))


def sort_carrying(
    scores: Array, positive: Array, numbers: Array | None = None, lists: Groups | None = None
) -> tuple[SortedLists, Array]:
    """For finite scores. Each row's number plus one, by default its place, rides as its weight."""
    carried = np.empty(len(scores))

    def write(rows: slice) -> None:
        own = np.arange(rows.start, rows.stop) if numbers is None else numbers[rows]
        np.add(own, 1.0, out=carried[rows])

    in_blocks(write, len(scores))
    found = sort_scores(scores, positive, carried, lists)
    if found is None or found.weights is None:
        raise ValueError("The scores changed during the call. Leave them as they are till it ends.")
    return found, found.weights


def sorted_rows(scores: Array) -> Array:
    """Row numbers in descending order of score."""
    return sort_carrying(scores, np.zeros(len(scores), bool))[1].astype(np.int64) - 1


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
    return within_rows(
        lambda lists: lists.discounted(lists.weights, discounts, share_ties), scores, None, gains
    )
