"""Single passes over scores: the rows of a matrix, or a cut at a threshold."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import scans as kernels
from fastmetrics.engines.cpu.rows import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    count_spans,
    feed_all,
    feed_spans,
    float_dtype,
)

WIDE_COLUMNS = 48  # from here, a row is long enough to vectorise by itself
_OUTPUTS: dict[str, np.dtype] = {"best": INT32, "top": FLOAT64, "own": FLOAT64, "ahead": INT32}
_OUTPUTS |= {"lead": FLOAT64, "squares": FLOAT64}
_NOTHING_YET = np.array([[math.inf, -math.inf, 0.0]])


class Scan(NamedTuple):
    """What `kernels.scans` describes. Fields that were not asked for are None."""

    best: Array
    top: Array
    own: Array
    ahead: Array
    lead: Array
    squares: Array
    sums: tuple[float, float, float]


def _extremes(parts: Array) -> tuple[float, float, float]:
    lows, highs, errors = zip(*parts.tolist(), strict=True)
    return min(lows), max(highs), max(errors)


def scan_rows(
    scores: Array, codes: Array | None, wanted: Collection[str], later_wins: bool = False
) -> Scan | None:
    """The `wanted` fields. Ties for `ahead` go to the first column, unless the `later_wins`."""
    rows, spans = len(scores), count_spans(scores.size)
    outputs = [
        np.empty(rows, dtype) if name in wanted else None for name, dtype in _OUTPUTS.items()
    ]
    sums = _NOTHING_YET.repeat(spans, axis=0) if "sums" in wanted else None
    wide = scores.shape[1] >= WIDE_COLUMNS and scores.strides[1] < scores.strides[0]
    code_dtype = INT64 if codes is not None and codes.dtype == INT64 else INT32
    if feed_spans(
        kernels.scan_wide if wide else kernels.scan_tall,
        (scores, codes, *outputs),
        (float_dtype(scores), code_dtype, *_OUTPUTS.values()),
        [None] * spans if sums is None else sums,
        later_wins,
    ):
        return None
    return Scan._make((*outputs, None if sums is None else _extremes(sums)))


def cut_scores(scores: Array, cut: float | None) -> tuple[Array, float, float] | None:
    """Which scores are from `cut` up, unless that is None; and the least and the greatest."""
    order: Literal["C", "F"] = "F" if scores.flags.f_contiguous else "C"
    flat, marks = scores.reshape(-1, order=order), np.empty(0 if cut is None else scores.size, BOOL)
    parts, dtypes = _NOTHING_YET.repeat(count_spans(len(flat)), axis=0), (float_dtype(flat), BOOL)
    if feed_spans(
        kernels.cut_scores, (flat, None if cut is None else marks), dtypes, parts, cut or 0.0
    ):
        return None
    if cut is not None:
        marks = np.ascontiguousarray(marks.reshape(scores.shape, order=order))
    return marks, *_extremes(parts)[:2]


def coverage(relevant: Array, scores: Array) -> Array | None:
    covered, dtypes = np.empty(len(scores)), (BOOL, float_dtype(scores), FLOAT64)
    gave_up = feed_all(kernels.write_coverage, (relevant, scores, covered), dtypes)
    return None if gave_up else covered
