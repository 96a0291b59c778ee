"""Weighted quantiles of a column or of its absolute errors, without sorting every row."""

import math

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.encoding import spread_rows
from fastmetrics.engines.cpu.kernels.quantiles import ABOVE, BELOW, INSIDE, KEPT, keep_between
from fastmetrics.engines.cpu.ranks import sort_scores
from fastmetrics.engines.cpu.rows import (
    BLOCK_CELLS,
    FLOAT64,
    count_spans,
    feed,
    float_dtype,
    map_spans,
)
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.threads import run_tasks

NARROWING_ROWS = 1 << 14  # from here, a sample first brackets the quantile


def absolute_errors(y: Array, p: Array | None) -> Array:
    """``|y - p|``, or `y` itself without `p`."""
    if p is None:
        return y
    with np.errstate(all="ignore"):
        return np.abs(np.subtract(y, p, dtype=np.float64))


def _sorted(
    values: Array, weights: Array | None, lists: Groups | None = None
) -> SortedLists | None:
    return sort_scores(values, np.zeros(len(values), bool), weights, lists)


def find_quantiles(
    y: Array, p: Array | None, weights: Array | None, groups: Groups | None, level: float
) -> Array | None:
    """The quantile of `absolute_errors` in each column. It is NaN where no row has weight."""
    rows, columns = len(y), y.size // len(y)
    step = 1 if groups is not None or rows >= NARROWING_ROWS else BLOCK_CELLS // rows

    def find(block: int) -> Array | None:
        own = slice(block * step, (block + 1) * step) if step > 1 else block
        ys, ps = (y, p) if y.ndim == 1 else (y[:, own], p if p is None else p[:, own])
        if groups is None and step == 1:
            return _narrowed_quantile(ys, ps, weights, level)
        values, count = absolute_errors(ys, ps).T.reshape(-1), ys.size // rows
        repeated = weights if weights is None or count == 1 else np.tile(weights, count)
        lists = _sorted(values, repeated, groups if count == 1 else Groups(count, each=rows))
        return None if lists is None else lists.quantiles(level)

    if columns == 1:
        return find(0) if groups is None or (found := find(0)) is None else found[:, None]
    parts = run_tasks(find, math.ceil(columns / step), count_spans(4 * y.size))
    if len(usable := [each for each in parts if each is not None]) < len(parts):
        return None
    return np.concatenate(usable) if groups is None else np.stack(usable, axis=1)


def _bracket(y: Array, p: Array | None, weights: Array | None, level: float) -> tuple[float, float]:
    """Two values that very likely enclose the quantile."""
    rows = spread_rows(len(y), int(len(y) ** (2 / 3) / 3))

    def errors(_: int, start: int, stop: int) -> Array:
        return absolute_errors(y[own := rows[start:stop]], None if p is None else p[own])

    sample = np.concatenate(map_spans(errors, len(rows), count_spans(len(y) // 16)))
    shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
    if not 0 < shares.max() < math.inf or not (
        lists := _sorted(sample, shares := shares / shares.max())
    ):
        return -math.inf, math.inf
    (curve,) = lists.curves()
    margin = 2 * math.sqrt(np.square(shares).sum())  # four standard errors or more
    target = (1 - level) * curve.fps[-1]
    upper, lower = curve.fps.searchsorted((target - margin, target + margin))
    low = curve.thresholds[lower] if lower < len(curve.fps) else -math.inf
    return float(low), float(curve.thresholds[upper])


def _narrowed_quantile(
    y: Array, p: Array | None, weights: Array | None, level: float
) -> Array | None:
    alike = p is None or float_dtype(p) == float_dtype(y)
    dtypes = (*[float_dtype(y) if alike else FLOAT64] * 2, FLOAT64)

    def keep(_: int, start: int, stop: int) -> tuple[Array, Array]:
        tally, kept = np.zeros(4), np.empty((1 + (weights is not None), stop - start + 1))
        outputs = kept[0], None if weights is None else kept[1]
        if feed(keep_between, (y, p, weights), dtypes, start, stop, tally, low, high, *outputs):
            tally[INSIDE] = math.nan
        return tally, kept[:, : int(tally[KEPT])].copy()

    for low, high in (_bracket(y, p, weights, level), (-math.inf, math.inf)):  # noqa: B007
        tallies, pieces = zip(*map_spans(keep, len(y), count_spans(len(y))), strict=True)
        below, inside, above = (
            math.fsum(t[side] for t in tallies) for side in (BELOW, INSIDE, ABOVE)
        )
        if not (total := below + inside + above) > 0:
            return None if total else np.array([math.nan])
        clear = 1e-9 * total  # a quantile at the edge might average in a value outside
        low_enough = not below or below + clear < level * total
        if inside and low_enough and (not above or above + clear < (1 - level) * total):
            break
    kept = np.concatenate(pieces, axis=1)
    lists = _sorted(kept[0], None if weights is None else kept[1])
    return None if lists is None else lists.quantiles(level, below, above)
