"""Single passes over scores: the rows of a matrix, or a cut at a threshold."""

import math
from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import scans as kernels
from fastmetrics.engines.cpu.rows import (
    BLOCK_CELLS,
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    MAX_SPANS,
    SPAN_CELLS,
    count_spans,
    feed_all,
    feed_spans,
    float_dtype,
    is_plain,
    map_spans,
    plain,
)
from fastmetrics.engines.threads import run_tasks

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


def empty_outputs(wanted: Collection[str], rows: int) -> list[Array | None]:
    return [np.empty(rows, dtype) if name in wanted else None for name, dtype in _OUTPUTS.items()]


def scan_kernel(matrix: Array) -> Callable[..., bool]:
    wide = matrix.shape[1] >= WIDE_COLUMNS and matrix.strides[1] < matrix.strides[0]
    return kernels.scan_wide if wide else kernels.scan_tall


def _pieces(scores: Array) -> Iterator[Array]:
    """Views with all the rows, in order. Each is a matrix, or else is small enough to copy."""
    if scores.flags.c_contiguous:
        yield scores.reshape(-1, scores.shape[-1])
    elif scores.ndim == 2:
        yield scores
    elif (columns := np.moveaxis(scores, -1, 0)).flags.c_contiguous:
        yield columns.reshape(len(columns), -1).T
    elif (step := BLOCK_CELLS // scores[0].size) > 1:
        yield from (scores[low : low + step] for low in range(0, len(scores), step))
    else:
        yield from (piece for sample in scores for piece in _pieces(sample))


def _tasks(scores: Array) -> list[tuple[Array, int, int, int]]:
    """Each is a piece, the number of rows before it, and a range of its own rows."""
    tasks, before, columns = [], 0, scores.shape[-1]
    for piece in _pieces(scores):
        rows, in_place = piece.size // columns, is_plain(piece, float_dtype(piece))
        cells = max(SPAN_CELLS, scores.size // (4 * MAX_SPANS)) if in_place else 2 * BLOCK_CELLS
        step = max(cells // columns, 1) if piece.ndim == 2 else rows
        tasks += [(piece, before, low, min(low + step, rows)) for low in range(0, rows, step)]
        before += rows
    return tasks


def scan_rows(
    scores: Array,
    codes: Array | None,
    wanted: Collection[str],
    later_wins: bool = False,
    logits: bool = False,
    keep: Array | None = None,
) -> Scan | None:
    """The `wanted` fields of each row to `keep`. The classes lie along the last of any axes.

    Ties for `ahead` go to the first column, unless the `later_wins`.
    """
    dtype, columns = float_dtype(scores), scores.shape[-1]
    at_once = scores.ndim == 2 and scores.size < 2 * SPAN_CELLS and is_plain(scores, dtype)
    tasks = [(scores, 0, 0, len(scores))] if at_once else _tasks(scores)
    starts = [0]
    for _, before, low, high in tasks:
        kept = high - low if keep is None else np.count_nonzero(keep[before + low : before + high])
        starts.append(starts[-1] + int(kept))
    outputs = empty_outputs(wanted, starts[-1])
    sums = _NOTHING_YET.repeat(len(tasks), axis=0) if "sums" in wanted else None
    if codes is not None:
        needed = not {"own", "ahead", "lead", "squares"}.isdisjoint(wanted) or (
            logits and "top" in wanted
        )
        codes = plain(codes, INT64 if codes.dtype == INT64 else INT32) if needed else None

    def scan(task: int) -> bool:
        piece, before, low, high = tasks[task]
        if piece.ndim > 2 or not is_plain(piece, dtype):
            piece = piece[low:high] if piece.ndim == 2 else piece.reshape(-1, columns)
            piece, before, low, high = plain(piece, dtype), before + low, 0, high - low
        kept, own = None if keep is None else keep[before:], None if sums is None else sums[task]
        return scan_kernel(piece)(
            piece, kept, low, high, starts[task], codes, *outputs, own, later_wins, logits or None
        )

    if scan(0) if at_once else any(run_tasks(scan, len(tasks), count_spans(scores.size))):
        return None
    return Scan._make((*outputs, None if sums is None else _extremes(sums)))


def softmax(logits: Array) -> Array | None:
    """Of each row of a matrix, in float64."""
    if (scan := scan_rows(logits, None, ["best"], logits=True)) is None:
        return None
    shares, highs = np.empty(logits.shape), logits[np.arange(len(logits)), scan.best]

    def write(_: int, start: int, stop: int) -> None:
        step = max(BLOCK_CELLS // logits.shape[1], 1)
        for rows in (slice(low, min(low + step, stop)) for low in range(start, stop, step)):
            own = np.subtract(logits[rows], highs[rows, None], out=shares[rows], dtype=FLOAT64)
            own /= np.einsum("ij->i", np.exp(own, out=own))[:, None]

    map_spans(write, len(logits), count_spans(4 * logits.size))
    return shares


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


def fit_half_precision(scores: Array) -> tuple[bool, bool]:
    """Whether bfloat16 holds every score exactly, and whether float16 does."""
    narrow = scores.astype(np.float32)
    is_bfloat16 = not (narrow.view(np.uint32) & 0xFFFF).any() and (narrow == scores).all()
    return bool(is_bfloat16), bool((scores.astype(np.float16) == scores).all())
