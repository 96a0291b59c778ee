"""Scans of sorted buckets of packed keys. A run is all the rows that share one score."""

from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.keys import score_of
from fastmetrics.engines.cpu.kernels.primitives import (
    add_unordered,
    select,
    unsigned,
)
from fastmetrics.engines.cpu.kernels.views import part, stack_array, value_at

AREA_FIELDS = 5
POSITIVE, NEGATIVE, WON, TIED, PRECISION = range(AREA_FIELDS)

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


@kernel
def total_buckets(keys: Array, weights: Array | None, bounds: Array, totals: Out) -> None:
    """Write each bucket's positive weight, negative weight and runs to ``totals[bucket]``."""
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        positive = negative = 0.0
        for first in range(start, stop, 8 * TILE_ROWS):
            last = min(first + 8 * TILE_ROWS, stop)
            tile, ws = keys[first:last], part(weights, first, last)
            ones = zeros = 0.0
            for row in range(len(tile)):
                ones = add_unordered(ones, select(tile[row] & 1, value_at(ws, row), 0.0))
                zeros = add_unordered(zeros, select(tile[row] & 1, 0.0, value_at(ws, row)))
            positive, negative = positive + ones, negative + zeros
        runs = min(stop - start, 1)
        earlier, later = keys[start:stop], keys[start + 1 : stop]
        for row in range(len(later)):
            runs += (earlier[row] | 1) != (later[row] | 1)
        totals[bucket, 0], totals[bucket, 1], totals[bucket, 2] = positive, negative, runs


@helper
def run_areas(
    last_tp: float, last_fp: float, tp: float, fp: float, limit: float
) -> tuple[float, float, float]:
    """What a run adds to WON, TIED and PRECISION, from the class weights before and after it."""
    rise, width = tp - last_tp, fp - last_fp
    inside = select(fp <= limit, width, max(limit - last_fp, 0.0))
    covered = select(width > 0.0, inside / width, 0.0)
    precision = select(rise > 0.0, rise * (tp / (tp + fp)), 0.0)
    return inside * (last_tp + 0.5 * rise * covered), rise * width, precision


@kernel
def sum_areas(keys: Array, weights: Array | None, bounds: Array, limits: Any, areas: Out) -> None:
    """Reduce the buckets to ``areas[parts, AREA_FIELDS]``, an equal number of them to a part.

    POSITIVE and NEGATIVE come in as the class weights above each part, and leave as those down
    to its end. WON is the area under the unscaled ROC curve, up to a negative weight of `limits`
    (one, or one a part). TIED weighs the tied pairs. PRECISION sums that at each positive.
    """
    tps, fps = stack_array(_TILE_POINTS, np.float64), stack_array(_TILE_POINTS, np.float64)
    per_part = (len(bounds) - 1) // len(areas)
    for index in range(len(areas)):
        area, limit = areas[index], value_at(limits, index)
        base = tps[0], fps[0] = area[POSITIVE], area[NEGATIVE]
        for bucket in range(index * per_part, (index + 1) * per_part):
            start, stop = bounds[bucket], bounds[bucket + 1]
            sorted_keys, ws = keys[start:stop], part(weights, start, stop)
            for first in range(0, stop - start, TILE_ROWS):
                runs, base = _collect_runs(sorted_keys, ws, first, base, tps, fps, None)
                won = tied = precision = 0.0
                for run in range(runs):
                    parts = run_areas(tps[run], fps[run], tps[run + 1], fps[run + 1], limit)
                    won, tied = add_unordered(won, parts[0]), add_unordered(tied, parts[1])
                    precision = add_unordered(precision, parts[2])
                area[WON] += won
                area[TIED] += tied
                area[PRECISION] += precision
                tps[0], fps[0] = tps[runs], fps[runs]
        area[POSITIVE], area[NEGATIVE] = base


@kernel
def trace_runs(
    keys: Array,
    weights: Array | None,
    bounds: Array,
    rows_above_zero: int,
    true_positives: Out,
    false_positives: Out,
    scores: Out,
) -> int:
    """Write each run's score, and the class weights from the first bucket down to it.

    Return the number of runs.
    """
    tps, fps = stack_array(_TILE_POINTS, np.float64), stack_array(_TILE_POINTS, np.float64)
    run_keys = stack_array(_TILE_POINTS, np.int64)
    base, written = (0.0, 0.0), 0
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
    keys: Array, gains: Array, bounds: Array, discounts: Array, share_ties: bool, totals: Out
) -> None:
    """Write each list's sum of gain times the discount of its place; two buckets are a list.

    Tied items share their places' discounts, or else the later item comes first.
    """
    for index in range(len(totals)):
        top, total = bounds[2 * index], 0.0
        for bucket in range(2 * index, 2 * index + 2):
            start, stop = bounds[bucket], bounds[bucket + 1]
            sorted_keys, first = keys[start:stop], start
            for row in range(start, stop):
                if _ends_run(sorted_keys, row - start):
                    gain = discount = paired = 0.0
                    for tied in range(first, row + 1):
                        place = discounts[first + row - tied - top]
                        gain, discount = gain + gains[tied], discount + place
                        paired += gains[tied] * place
                    total += gain * discount / (row + 1 - first) if share_ties else paired
                    first = row + 1
        totals[index] = total


@kernel
def count_wins(keys: Array, classes: Array, bounds: Array, wins: Out) -> None:
    """Add to ``wins[c]`` the rows of class c that the positive rows outrank, ties counting half.

    `classes` holds each row's class plus one.
    """
    above = 0
    for bucket in range(len(bounds) - 1):
        start, stop = bounds[bucket], bounds[bucket + 1]
        sorted_keys, first, tied = keys[start:stop], start, 0
        for row in range(start, stop):
            tied += keys[row] & 1
            if _ends_run(sorted_keys, row - start):
                for member in range(first, row + 1):
                    wins[unsigned(classes[member]) - unsigned(1)] += above + 0.5 * tied
                above, first, tied = above + tied, row + 1, 0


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
                    rivals[unsigned(rows[member]) - unsigned(1)] = others
                positives, negatives, first, ones = positives + ones, negatives + zeros, row + 1, 0
