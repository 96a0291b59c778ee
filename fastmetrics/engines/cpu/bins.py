"""Puts scores into the fixed bins of `kernels.bins`. A bin's number is held as a float32."""

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import bins as kernels
from fastmetrics.engines.cpu.kernels.bins import BINS
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    count_spans,
    exact_spans,
    feed,
    feed_all,
    float_dtype,
    map_spans,
)
from fastmetrics.engines.cpu.sorted_lists import SortedLists


def bin_scores(scores: Array, positive: Array, weights: Array | None) -> Array | None:
    bins, dtypes = np.empty(len(scores), FLOAT32), (float_dtype(scores), BOOL, FLOAT64, FLOAT32)
    gave_up = feed_all(kernels.count_bins, (scores, positive, weights, bins), dtypes, None)
    return None if gave_up else bins


def count_bins(
    scores: Array, positive: Array, weights: Array | None
) -> tuple[Array, Array, Array] | None:
    """The bin, label and weight of each pair of a bin and a label that has any."""
    rows, dtypes = len(scores), (float_dtype(scores), BOOL, FLOAT64, FLOAT32)
    spans = max(exact_spans(rows, BINS // 2), 1 + (rows >> 30))

    def count(_: int, start: int, stop: int) -> tuple[Array, Array] | None:
        table = np.zeros(2 * BINS, INT32 if weights is None else FLOAT64)
        if feed(kernels.count_bins, (scores, positive, weights, None), dtypes, start, stop, table):
            return None
        return (cells := np.flatnonzero(table != 0)), table[cells]

    found = map_spans(count, rows, spans if weights is None else count_spans(rows, BINS))
    if len(parts := [each for each in found if each is not None]) < len(found):
        return None
    cells, totals = parts[0]
    if len(parts) > 1:
        table = np.bincount(*map(np.concatenate, zip(*parts, strict=True)))
        totals = table[cells := np.flatnonzero(table != 0)]
    return (cells >> 1).astype(FLOAT32), (cells & 1).astype(BOOL), totals.astype(FLOAT64)


def least_scores(bins: Array) -> Array:
    scores = np.empty(len(bins))
    kernels.write_least_scores(np.ascontiguousarray(bins, FLOAT64), scores)
    return scores


def in_three_orders(
    rows: tuple[Array, Array, Array, Array | None], lists: int
) -> list[SortedLists]:
    """For folds: with the positives of each bin tied with its negatives, after them, and before.

    The rows are distinct, and sorted by list and descending bin. A bin of one score stays tied.
    """
    bins, positive, weights, codes = rows
    starts = np.ones(len(bins), BOOL)
    starts[1:] = bins[1:] != bins[:-1]
    if codes is not None:
        starts[1:] |= codes[1:] != codes[:-1]
    firsts = np.flatnonzero(starts)
    pairs, own = np.zeros((len(firsts), 2)), bins[firsts]
    pairs.reshape(-1)[2 * starts.cumsum() - 2 + positive] = weights
    ends = [len(own)] if codes is None else codes[firsts].searchsorted(np.arange(lists), "right")
    bounds, keys = np.append(0, 2 * np.repeat(ends, 2)), 4 * np.arange(len(own))
    apart = keys + 2 * ((own != kernels.ZERO_BIN) & (own != kernels.ONE_BIN))
    orders = (keys, keys + 1, pairs), (keys, apart + 1, pairs), (keys + 1, apart, pairs[:, ::-1])
    return [SortedLists(np.column_stack(o[:2]).ravel(), o[2].ravel(), bounds) for o in orders]
