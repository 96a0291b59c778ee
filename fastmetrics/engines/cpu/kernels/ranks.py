"""Scans of sorted buckets of packed keys. A run is all the rows that share one score."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel, specialised
from fastmetrics.engines.cpu.kernels.keys import score_of
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    from_bits,
    max_unordered,
    prefetch,
    select,
    to_bits,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import part, stack_array, value_at

# A fold's fields: the class weights of the whole list, those above this part of it, and then the
# value of each statistic.
POSITIVE, NEGATIVE, POSITIVE_ABOVE, NEGATIVE_ABOVE, VALUES = range(5)
Folds = tuple[tuple[Callable[..., float], bool], ...]  # each term, and whether the largest counts

TILE_ROWS = 512
_TILE_POINTS = TILE_ROWS + 1


@helper
def _ends_run(keys: Array, row: int) -> bool:
    following = min(row + 1, len(keys) - 1)
    return (following == row) | ((keys[unsigned(row)] | 1) != (keys[unsigned(following)] | 1))


@helper
def _collect_runs(
    keys: Array,
    weights: Array | None,
    start: int,
    base: tuple[float, float],
    tps: Array,
    fps: Array,
    run_keys: Array | None,
) -> tuple[int, tuple[float, float]]:
    """Record the running class weights at each run that ends in one tile of a bucket.

    They go to `tps` and `fps` from index 1. Return their number, and `base` after the tile.
    """
    stop = min(start + TILE_ROWS, len(keys))
    tile, ws = part(keys, start, stop), part(weights, start, stop)
    ends = stack_array(TILE_ROWS, np.uint8)
    last = len(tile) - 1
    for row in range(last):
        ends[row] = (tile[row] | 1) != (tile[row + 1] | 1)
    ends[last] = _ends_run(keys, stop - 1)
    positive = negative = 0.0  # kept apart from the base, to lose fewer digits
    runs = 0
    if weights is None:
        tallies, tally = stack_array(TILE_ROWS, np.int32), 0  # rows high, positives low
        for row in range(len(tile)):
            prefetch(keys, stop + row)
            tally += (tile[row] & 1) + (1 << 16)
            tallies[unsigned(runs)] = tally
            runs += ends[row]
        for run in range(runs):
            ones = tallies[run] & 0xFFFF
            tps[run + 1], fps[run + 1] = base[0] + ones, base[1] + ((tallies[run] >> 16) - ones)
        positive, negative = float(tally & 0xFFFF), float(len(tile) - (tally & 0xFFFF))
    else:
        for row in range(len(tile)):
            share = value_at(ws, row) * (tile[row] & 1)
            positive, negative = positive + share, negative + (value_at(ws, row) - share)
            tps[unsigned(runs + 1)], fps[unsigned(runs + 1)] = (
                base[0] + positive,
                base[1] + negative,
            )
            runs += ends[row]
    if run_keys is not None:
        run = 0
        for row in range(len(tile)):
            run_keys[unsigned(run + 1)] = tile[row]
            run += ends[row]
    return runs, (base[0] + positive, base[1] + negative)


@helper
def _class_weights(
    keys: Array, weights: Array | None, start: int, stop: int
) -> tuple[float, float]:
    positive = negative = 0.0
    for first in range(start, stop, 8 * TILE_ROWS):
        last = min(first + 8 * TILE_ROWS, stop)
        tile, ws = part(keys, first, last), part(weights, first, last)
        count, ones, zeros = 0, 0.0, 0.0
        for row in range(len(tile)):
            count += tile[row] & 1
            if weights is not None:
                ones = add_unordered(ones, select(tile[row] & 1, value_at(ws, row), 0.0))
                zeros = add_unordered(zeros, select(tile[row] & 1, 0.0, value_at(ws, row)))
        positive += count if weights is None else ones
        negative += len(tile) - count if weights is None else zeros
    return positive, negative


@kernel
def total_buckets(keys: Array, weights: Array | None, bounds: Array, totals: Out) -> None:
    """Write each bucket's positive and negative weight to ``totals[bucket]``."""
    for bucket in range(len(bounds) - 1):
        found = _class_weights(keys, weights, bounds[bucket], bounds[bucket + 1])
        totals[bucket, POSITIVE], totals[bucket, NEGATIVE] = found


@kernel
def count_runs(keys: Array, bounds: Array) -> int:
    runs = 0
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        earlier, later = keys[start:stop], keys[start + 1 : stop]
        runs += min(stop - start, 1)
        for row in range(len(later)):
            runs += (earlier[row] | 1) != (later[row] | 1)
    return runs


@kernel
def chain_buckets(totals: Array, firsts: Array, folds: Out) -> None:
    """From each bucket's class weights, write those above it and those of its whole list."""
    for index in range(len(firsts) - 1):
        for side in range(2):
            running = 0.0
            for bucket in range(firsts[index], firsts[index + 1]):
                folds[bucket, POSITIVE_ABOVE + side] = running
                running += totals[bucket, side]
            for bucket in range(firsts[index], firsts[index + 1]):
                folds[bucket, POSITIVE + side] = running


@helper
def moderation(total: float) -> float:
    """1, or a power of two that brings so extreme a weight near 1 that products would suffer."""
    exponent = to_bits(total) >> 52
    extreme = (total > 0.0) & (abs(exponent - 1023) > 200)
    return select(extreme, from_bits(max(2046 - exponent, 1) << 52), 1.0)


def in_turn(make: Callable[..., Any], folds: Folds, index: int = 0) -> Callable[..., None]:
    """One helper that runs the helper ``make(index, term, largest)`` of every fold."""
    first = helper(specialised(make(index, *folds[index])))
    if index + 1 == len(folds):
        return first
    rest = in_turn(make, folds, index + 1)

    def both(state: Any, tps: Any, fps: Any, parameters: Any) -> None:
        first(state, tps, fps, parameters)
        rest(state, tps, fps, parameters)

    return helper(specialised(both))


def _over_runs(index: int, term: Callable[..., float], largest: bool) -> Callable[..., None]:
    def fold_tile(fold: Array, tps: Array, fps: Array, parameters: Any) -> None:
        value, ones, zeros, own = 0.0, fold[POSITIVE], fold[NEGATIVE], parameters[index]
        for run in range(len(tps) - 1):
            found = term(tps[run], fps[run], tps[run + 1], fps[run + 1], ones, zeros, own)
            value = max_unordered(value, found) if largest else add_unordered(value, found)
        held = fold[VALUES + index]
        fold[VALUES + index] = max(held, value) if largest else held + value

    return fold_tile


@functools.cache
def folds_kernel(folds: Folds) -> Callable[..., None]:
    fold_tile = in_turn(_over_runs, folds)

    @kernel
    @specialised
    def fold_runs(
        keys: Array, weights: Array | None, bounds: Array, parameters: Any, whole: bool, out: Out
    ) -> None:
        """Fold the buckets into ``out[parts, fields]``, an equal number of them to a part.

        The class weights come in `out`, unless each part is a `whole` list.
        """
        tps, fps = stack_array(_TILE_POINTS, np.float64), stack_array(_TILE_POINTS, np.float64)
        per_part = (len(bounds) - 1) // len(out)
        for index in range(len(out)):
            fold, own = out[index], bounds[index * per_part : (index + 1) * per_part + 1]
            if whole:
                fold[POSITIVE], fold[NEGATIVE] = _class_weights(keys, weights, own[0], own[-1])
            scale = moderation(fold[POSITIVE] + fold[NEGATIVE])
            base = fold[POSITIVE_ABOVE], fold[NEGATIVE_ABOVE]
            fold[POSITIVE], fold[NEGATIVE] = fold[POSITIVE] * scale, fold[NEGATIVE] * scale
            tps[0], fps[0] = base[0] * scale, base[1] * scale
            for bucket in range(per_part):
                start, stop = own[bucket], own[bucket + 1]
                sorted_keys, ws = keys[start:stop], part(weights, start, stop)
                for first in range(0, stop - start, TILE_ROWS):
                    runs, base = _collect_runs(sorted_keys, ws, first, base, tps, fps, None)
                    if weights is not None and scale != 1.0:
                        for run in range(1, runs + 1):
                            tps[run], fps[run] = tps[run] * scale, fps[run] * scale
                    fold_tile(fold, part(tps, 0, runs + 1), part(fps, 0, runs + 1), parameters)
                    tps[0], fps[0] = tps[runs], fps[runs]
            if whole:  # as the terms saw them, so that a perfect ranking scores just 1
                fold[POSITIVE], fold[NEGATIVE] = base[0] * scale, base[1] * scale

    return fold_runs


@kernel
def trace_runs(
    keys: Array,
    weights: Array | None,
    bounds: Array,
    rows_above_zero: int,
    positives: float,
    negatives: float,
    true_positives: Out,
    false_positives: Out,
    scores: Out,
) -> int:
    """Write each run's score, and the class weights down to it. Return the number of runs.

    `positives` and `negatives` weigh the rows above the first bucket.
    """
    tps, fps = stack_array(_TILE_POINTS, np.float64), stack_array(_TILE_POINTS, np.float64)
    run_keys = stack_array(_TILE_POINTS, keys.dtype)
    base, written = (positives, negatives), 0
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        sorted_keys, ws = keys[start:stop], part(weights, start, stop)
        for first in range(0, stop - start, TILE_ROWS):
            runs, base = _collect_runs(sorted_keys, ws, first, base, tps, fps, run_keys)
            for run in range(runs):
                point = unsigned(written + run)
                true_positives[point], false_positives[point] = tps[run + 1], fps[run + 1]
                scores[point] = score_of(run_keys[run + 1], start < rows_above_zero)
            written += runs
    return written


@kernel
def discount_gains(
    keys: Array,
    gains: Array,
    rows: Array | None,
    bounds: Array,
    discounts: Array,
    share_ties: bool,
    totals: Out,
) -> None:
    """Write each list's sum of gain times the discount of its place; two buckets are a list.

    Tied items share their places' discounts, or else the later item comes first. With `rows`, each
    key's row number plus one, only the gains that count are looked up, and so none is checked.
    """
    for index in range(len(totals)):
        top, total = bounds[2 * index], 0.0
        for bucket in range(2 * index, 2 * index + 2):
            start, stop = bounds[bucket], bounds[bucket + 1]
            sorted_keys, first = keys[start:stop], start
            for row in range(start, stop):
                if rows is not None and discounts[first - top] == 0.0:
                    break
                if _ends_run(sorted_keys, row - start):
                    gain = discount = paired = 0.0
                    for tied in range(first, row + 1):
                        place = discounts[first + row - tied - top]
                        own = value_at(gains, tied if rows is None else np.int64(rows[tied]) - 1)
                        gain, discount, paired = gain + own, discount + place, paired + own * place
                    total += gain * discount / (row + 1 - first) if share_ties else paired
                    first = row + 1
        totals[index] = total


@kernel
def fill_bins(keys: Array, weights: Array | None, bounds: Array, bins: Out) -> None:
    """Pour each list into ``bins[list]``, of equal weight. Two buckets are a list.

    A bin has its weight, that of its positives, the weighted sum of its scores, and the lowest.
    """
    for index in range(len(bins)):
        own, start, stop = bins[index], bounds[2 * index], bounds[2 * index + 2]
        ones, zeros = _class_weights(keys, weights, start, stop)
        size, at = (ones + zeros) / len(own), 0
        held = found = total = tied = positives = 0.0
        for bucket in range(2 * index, 2 * index + 2):
            start, stop = bounds[bucket], bounds[bucket + 1]
            sorted_keys, ws = keys[start:stop], part(weights, start, stop)
            for row in range(stop - start):
                tied += value_at(ws, row)
                positives += value_at(ws, row) * (sorted_keys[row] & 1)
                if _ends_run(sorted_keys, row):
                    score = score_of(sorted_keys[row], bucket & 1 == 0)
                    while held + tied >= size and at < len(own) - 1 and tied > 0.0:
                        poured = size - held
                        share = positives * min(poured / tied, 1.0)
                        own[at, 0], own[at, 1], own[at, 3] = size, found + share, score
                        own[at, 2] = total + poured * score
                        tied, positives, at = tied - poured, positives - share, at + 1
                        held = found = total = 0.0
                    held, found, total = held + tied, found + positives, total + tied * score
                    tied, positives, own[at, 3] = 0.0, 0.0, score
        own[at, 0], own[at, 1], own[at, 2] = size, found, total


@functools.cache
def rivals_kernel(term: Callable[..., float]) -> Callable[..., None]:
    @kernel
    @specialised
    def fold_by_rival(keys: Array, classes: Array, bounds: Array, values: Out) -> None:
        """Add each row's term as a lone negative to ``values[list, its class]``.

        Two buckets are a list, and `classes` holds each row's class plus one.
        """
        above = 0
        for bucket in range(len(bounds) - 1):
            start, stop, own = bounds[bucket], bounds[bucket + 1], values[bucket >> 1]
            sorted_keys, first, tied, above = keys[start:stop], start, 0, above * (bucket & 1)
            for row in range(start, stop):
                tied += keys[row] & 1
                if _ends_run(sorted_keys, row - start):
                    value = term(float(above), 0.0, float(above + tied), 1.0, 0.0, 0.0, 0.0)
                    for member in range(first, row + 1):
                        rival = unsigned(np.int64(classes[member]) - 1)
                        own[min(rival, unsigned(len(own) - 1))] += value
                    above, first, tied = above + tied, row + 1, 0

    return fold_by_rival


@kernel
def collapse_runs(
    keys: Array, weights: Array | None, bounds: Array, scores: Out, tags: Out, totals: Out
) -> int:
    """Write one entry for each class of each run, and return their number.

    Two buckets are a list. An entry has its score, the tag ``2 * list + label``, and its weight.
    """
    written = 0
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        sorted_keys, negative, positive = keys[start:stop], 0.0, 0.0
        for row in range(start, stop):
            share = value_at(weights, row) * (keys[row] & 1)
            negative, positive = negative + (value_at(weights, row) - share), positive + share
            if _ends_run(sorted_keys, row - start):
                for label, total in enumerate((negative, positive)):
                    if total > 0.0:
                        scores[written] = score_of(keys[row], bucket & 1 == 0)
                        tags[written], totals[written] = (bucket & -2) + label, total
                        written += 1
                negative = positive = 0.0
    return written


@kernel
def write_rivals(keys: Array, rows: Array, bounds: Array, above: Array, rivals: Out) -> None:
    """Write how many rows of the other class outrank each row, a tie counting half.

    `rows` holds each key's row number plus one, and `above` the class sizes before these buckets.
    """
    positives, negatives = above[POSITIVE], above[NEGATIVE]
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        sorted_keys, first, ones = keys[start:stop], start, 0
        for row in range(start, stop):
            ones += keys[row] & 1
            if _ends_run(sorted_keys, row - start):
                zeros = row + 1 - first - ones
                for member in range(first, row + 1):
                    others = select(
                        keys[member] & 1, negatives + 0.5 * zeros, positives + 0.5 * ones
                    )
                    place = unsigned(np.int64(rows[member]) - 1)
                    rivals[min(place, unsigned(len(rivals) - 1))] = others
                positives, negatives, first, ones = positives + ones, negatives + zeros, row + 1, 0
