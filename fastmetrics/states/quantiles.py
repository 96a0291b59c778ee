"""Weighted quantiles of a column or of its absolute errors, without sorting every row."""

import math
from typing import Any, NoReturn

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.quantiles import (
    ABOVE,
    BELOW,
    INSIDE,
    KEPT,
    keep_between,
    read_quantiles,
)
from fastmetrics.engines.cpu.rows import FLOAT64, count_spans, feed, float_dtype, map_spans, plain
from fastmetrics.inputs.arrays import require_finite, require_some_weight, require_unsigned_weights
from fastmetrics.states.ranks import rank, rank_lists, spread_rows

NARROWING_ROWS = 1 << 14  # from here, a sample first brackets the quantile


def refuse_quantile(y: Array, p: Array | None, weights: Array | None) -> NoReturn:
    require_finite(y_true=y, y_pred=p, sample_weight=weights)
    require_unsigned_weights(weights)
    require_some_weight(weights)
    raise ValueError("y_true and y_pred differ by more than float64 holds. Scale them down.")


def quantile_values(y: Array, p: Array | None) -> Array:
    if p is None:
        return y
    with np.errstate(all="ignore"):
        return np.abs(np.subtract(y, p, dtype=np.float64))


def quantiles(y: Array, p: Array | None, weights: Array | None, level: float) -> Any:
    """The quantile of ``|y - p|``, or of `y` without `p`: a float, or one for each column."""
    if len(y) >= NARROWING_ROWS and y.ndim == 1:
        return _narrowed_quantile(y, p, weights, level)
    if len(y) >= NARROWING_ROWS:
        pairs = zip(y.T, [None] * y.shape[1] if p is None else p.T, strict=True)
        return np.array([_narrowed_quantile(*pair, weights, level) for pair in pairs])
    found = np.empty(y.size // len(y))
    weights = None if weights is None else plain(weights, FLOAT64)

    def fill(_: int, start: int, stop: int) -> None:
        columns = (
            (y, p)
            if y.ndim == 1
            else (each if each is None else each[:, start:stop] for each in (y, p))
        )
        values, lists = quantile_values(*columns).T.reshape(-1), stop - start
        repeated = weights if weights is None or lists == 1 else np.tile(weights, lists)
        ranked = rank_lists(values, np.zeros(len(values), bool), lists, repeated)
        if ranked is None or not ranked[2][-1]:
            refuse_quantile(y, p, weights)
        read_quantiles(*ranked, level, 0.0, 0.0, found[start:stop])

    map_spans(fill, len(found), min(count_spans(4 * y.size), len(found)))
    return found.item() if y.ndim == 1 else found


def _bracket(y: Array, p: Array | None, weights: Array | None, level: float) -> tuple[float, float]:
    """Two values that very likely enclose the quantile."""
    rows = spread_rows(len(y), int(len(y) ** (2 / 3) / 2))
    sample = quantile_values(y[rows], None if p is None else p[rows])
    shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
    if not (np.isfinite(sample).all() and shares.min() >= 0 and 0 < shares.max() < math.inf):
        return -math.inf, math.inf
    shares /= shares.max()
    curve = rank(sample, np.zeros(len(rows), bool), shares).curve()
    margin = 2 * math.sqrt(np.square(shares).sum())  # four standard errors or more
    target = (1 - level) * curve.fps[-1]
    upper, lower = curve.fps.searchsorted((target - margin, target + margin))
    low = curve.thresholds[lower] if lower < len(curve.fps) else -math.inf
    return float(low), float(curve.thresholds[upper])


def _narrowed_quantile(y: Array, p: Array | None, weights: Array | None, level: float) -> float:
    alike = p is None or float_dtype(p) == float_dtype(y)
    dtypes = (*[float_dtype(y) if alike else FLOAT64] * 2, FLOAT64)

    def keep(_: int, start: int, stop: int) -> tuple[Array, Array]:
        tally, kept = np.zeros(4), np.empty((1 + (weights is not None), stop - start + 1))
        outputs = kept[0], None if weights is None else kept[1]
        if feed(keep_between, (y, p, weights), dtypes, start, stop, tally, low, high, *outputs):
            refuse_quantile(y, p, weights)
        return tally, kept[:, : int(tally[KEPT])].copy()

    for low, high in (_bracket(y, p, weights, level), (-math.inf, math.inf)):  # noqa: B007
        tallies, pieces = zip(*map_spans(keep, len(y), count_spans(len(y))), strict=True)
        below, inside, above = (
            math.fsum(t[side] for t in tallies) for side in (BELOW, INSIDE, ABOVE)
        )
        total = below + inside + above
        if not total:
            refuse_quantile(y, p, weights)
        clear = 1e-9 * total  # a quantile at the edge might average in a value outside
        low_enough = not below or below + clear < level * total
        if inside and low_enough and (not above or above + clear < (1 - level) * total):
            break
    kept = np.concatenate(pieces, axis=1)
    ranks = rank(kept[0], np.zeros(kept.shape[1], bool), None if weights is None else kept[1])
    found = np.empty(1)
    read_quantiles(*ranks.as_list(), level, below, above, found)
    return found.item()
