"""Counts pairs of labels: into margins, (tp, fn, fp) by class, or into a square table.

Margins are float64. A table is int64 unless there are weights.
"""

from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import counts as kernels
from fastmetrics.engines.cpu.kernels import indicators
from fastmetrics.engines.cpu.kernels.counts import MARGIN_FIELDS, NOT_A_LABEL, TILE_ROWS
from fastmetrics.engines.cpu.rows import (
    FLOAT64,
    INT32,
    INT64,
    LABEL_DTYPES,
    SPAN_CELLS,
    copies_for,
    count_spans,
    exact_spans,
    feed,
    feed_spans,
    group_codes,
    in_blocks,
    label_dtype,
    map_spans,
    plain,
)
from fastmetrics.engines.groups import Groups

SMALL_ROWS = 4 * TILE_ROWS  # up to here, a guess at the labels' range beats a look at it
GUESSED_WIDTH = 32
TABLE_WIDTH = 64  # up to here a table, with one update a row, is the quickest way to margins
_PROBE_ROWS = 1024
_HUGE_CELLS = 1 << 20
_TWO = np.arange(2)
_Rows = tuple[Array, Array, Array | None, Groups | None]


def fits_densely(cells: int, rows: int) -> bool:
    """Whether a cell for every class in every group takes about as little as the rows would."""
    return cells <= max(4 * rows, _HUGE_CELLS)


def _common_dtype(y: Array, p: Array) -> np.dtype | None:
    first, second = y.dtype, p.dtype
    if first is second and first in LABEL_DTYPES:
        return first
    if first.kind not in "iubf" or second.kind not in "iubf" or y.itemsize + p.itemsize > 16:
        return None
    return label_dtype(np.promote_types(first, second))


def _empty(shape: tuple[int, ...], weights: Array | None) -> Array:
    if weights is None:
        return np.zeros(shape, np.int64)
    cells = np.empty(shape)
    cells.fill(-0.0)
    return cells


def _merged(parts: Array) -> Array:
    if len(parts) == 1:
        return parts[0]
    with np.errstate(all="ignore"):
        return np.add.reduce(parts, initial=parts.dtype.type(-0.0), dtype=parts.dtype)


def _cells(rows: _Rows, dtype: np.dtype, low: int, width: int, margins: bool) -> Array | None:
    """(groups, width, …) of the labels from `low`, or None if one lies outside `width`."""
    y, p, weights, groups = rows
    if groups is None and low == 0 and width == 2 and not margins:
        parts = _empty((count_spans(len(y)), 2, 2), weights)
        gave_up = feed_spans(kernels.count_binary, rows[:3], (dtype, dtype, FLOAT64), parts)
        return None if gave_up else _merged(parts)[None]
    if groups is weights is None and len(y) <= SMALL_ROWS and margins:  # spared the planning below
        table = np.zeros((1, width * MARGIN_FIELDS), INT64)
        given = (y, p, None, None), (dtype,) * 4, 0, len(y), table, low, width, True, None
        return None if feed(kernels.count_cells, *given) else table.reshape(1, width, -1)
    count, (codes, code_dtype) = 1 if groups is None else groups.count, group_codes(groups)
    size = count * width * (MARGIN_FIELDS if margins else width)
    copies = copies_for(size // 2) if len(y) > SMALL_ROWS else 1
    if width * width > _HUGE_CELLS and not margins:  # it stays untouched, and free, where empty
        parts = np.zeros((1, 1, size), np.int64 if weights is None else np.float64)
    elif weights is None:
        narrow = size > TABLE_WIDTH**2 and groups is not None and len(y) < 2**31
        parts = np.zeros((exact_spans(len(y), size), 1, copies * size), INT32 if narrow else INT64)
    else:
        parts = _empty(
            (count_spans(len(y), size), 1 + (len(y) > max(TILE_ROWS, size)), copies * size), weights
        )
    arrays, dtypes = (y, p, weights, codes), (dtype, dtype, FLOAT64, code_dtype)
    if feed_spans(
        kernels.count_cells,
        arrays,
        dtypes,
        parts,
        low,
        width,
        margins,
        None if copies == 1 else copies,
    ):
        return None
    cells = _merged(parts[:, 0])
    if copies > 1:
        cells = _merged(cells.reshape(count, copies, -1).swapaxes(0, 1))
    return cells.reshape(count, width, -1)


def _label_range(y: Array, p: Array, dtype: np.dtype) -> tuple[int, int] | None:
    """The least label and the width of the range, if it is narrow enough to index."""
    extremes = np.empty((count_spans(len(y)), 2), np.int64)
    extremes[:] = NOT_A_LABEL, -NOT_A_LABEL
    feed_spans(kernels.widen_range, (y, p), (dtype, dtype), extremes)
    lows, highs = zip(*extremes.tolist(), strict=True)
    low, high = min(lows), max(highs)
    return (low, high - low + 1) if max(-low, high) < kernels.LARGEST_DIRECT_LABEL else None


def _by_margins(width: int, groups: Groups | None) -> bool:
    return (
        width > MARGIN_FIELDS and width * width * (groups.count if groups else 1) > TABLE_WIDTH**2
    )


def _count_in_range(rows: _Rows, dtype: np.dtype, square: bool) -> tuple[Array, bool, int] | None:
    """The cells, whether they are margins, and the least label; None for unsuitable labels."""
    y, p, _, groups = rows
    if groups is None:
        margins = len(y) <= SMALL_ROWS and not square
        if (cells := _cells(rows, dtype, 0, GUESSED_WIDTH if margins else 2, margins)) is not None:
            return cells, margins, 0
    # A sample nearly always shows the range. If the count proves it wrong, look at every row.
    for step in (len(y) // _PROBE_ROWS | 1, 1) if len(y) > SMALL_ROWS else (1,):
        if (found := _label_range(y[::step], p[::step], dtype)) is None:
            return None
        low, width = found
        if step > 1 and (groups is None or width > TABLE_WIDTH):
            low, width = low - width // 16 - 1, width + width // 8 + 2
        margins = not square and _by_margins(width, groups)
        size = width * (MARGIN_FIELDS if margins else width)
        limit = MARGIN_FIELDS * (2 * len(y) + _PROBE_ROWS) if margins else min(len(y), _HUGE_CELLS)
        if size > max(limit, TABLE_WIDTH**2):
            return None
        if groups is not None and not fits_densely(groups.count * size, len(y)):
            return None
        if (cells := _cells(rows, dtype, low, width, margins)) is not None:
            return cells, margins, low
    return None


def _present(cells: Array, margins: bool, low: int) -> tuple[Array, Array]:
    """The labels that occurred, and their (3, groups, labels) margins."""
    groups, width, _ = cells.shape
    labels, counts = np.empty(width, np.int64), np.empty((3, groups, width))
    found = kernels.gather_margins(cells, margins, low, labels, counts)
    return labels[:found], counts[..., :found]


def count_labels(
    y: Array, p: Array, weights: Array | None, groups: Groups | None, square: bool
) -> tuple[Array, Array] | None:
    """The labels that occur and their cells, for whole numbers in a narrow range."""
    dtype = _common_dtype(y, p)
    if dtype is None or not (found := _count_in_range((y, p, weights, groups), dtype, square)):
        return None
    if square and groups is None and found[0].size == 4 and found[0].item(0) and found[0].item(3):
        return _TWO + found[2], found[0][0] if weights is None else found[0][0] + 0.0
    labels, counts = _present(*found)
    if not square:
        return labels, counts[:, 0] if groups is None else counts.swapaxes(0, 1)
    cells, _, low = found
    if len(labels) < cells.shape[1]:
        cells = cells.take(labels - low, axis=1).take(labels - low, axis=2)
    if weights is not None:
        cells += 0.0  # empty cells are -0.0
    return labels, cells[0] if groups is None else cells


def count_codes(
    y: Array, p: Array, weights: Array | None, groups: Groups | None, width: int, square: bool
) -> Array | None:
    """The cells of all the codes below `width`, whether they occur or not."""
    dtype, rows = label_dtype(np.promote_types(y.dtype, p.dtype)), (y, p, weights, groups)
    margins = not square and _by_margins(width, groups)
    if (cells := _cells(rows, dtype, 0, width, margins)) is None:
        return None
    if not square:
        labels, counts = _present(cells, margins, 0)
        cells = counts.swapaxes(0, 1)
        if len(labels) < width:
            cells = np.zeros((len(cells), 3, width))
            cells[..., labels] = counts.swapaxes(0, 1)
    elif weights is not None and width * width <= _HUGE_CELLS:
        cells += 0.0
    return cells[0] if groups is None else cells


def count_matches(y: Array, p: Array, weights: Array | None, groups: Groups | None) -> Array | None:
    """The weight of the equal rows and of the others, for whole numbers of any range."""
    if (dtype := _common_dtype(y, p)) is None:
        return None
    if groups is None and len(y) < 2 * SPAN_CELLS:
        arrays, dtypes, totals = (y, p, weights), (dtype, dtype, FLOAT64), np.zeros(2)
        return None if feed(kernels.count_matches, arrays, dtypes, 0, len(y), totals) else totals
    if groups is None:
        totals = np.zeros((count_spans(len(y)), 2))
        gave_up = feed_spans(
            kernels.count_matches, (y, p, weights), (dtype, dtype, FLOAT64), totals
        )
        return None if gave_up else _merged(totals)
    if dtype.kind == "f":
        return None
    wrong = np.empty(len(y), bool)
    in_blocks(lambda rows: np.not_equal(y[rows], p[rows], out=wrong[rows]), len(y))
    table = count_codes(wrong, wrong, weights, groups, 2, True)
    return None if table is None else table.diagonal(0, 1, 2) + 0.0


def count_marks(
    y: Any, p: Any, weights: Array | None, groups: Groups | None, by_row: Array | None = None
) -> tuple[Array, Array]:
    """Each label's margins, and the weight of the wholly right rows and of the others.

    Both matrices are boolean in row order, or both CSR. `by_row` takes each row's own margins.
    """
    (rows, labels), count = y.shape, 1 if groups is None else groups.count
    if isinstance(y, np.ndarray):
        kernel: Any = indicators.count_dense
        cells = y.size
    else:
        kernel, cells = indicators.count_sparse, rows + y.nnz + p.nnz
        index = INT32 if max(cells, labels) < 2**31 else INT64
        y, p = ((plain(each.indptr, index), plain(each.indices, index)) for each in (y, p))
    tables = np.zeros((count_spans(2 * cells, 4 * count * labels), count, labels + 1, 4))
    weights = None if weights is None else plain(weights, FLOAT64)
    codes = None if groups is None else plain(groups.codes, group_codes(groups)[1])

    def fill(span: int, start: int, stop: int) -> None:
        kernel(y, p, weights, codes, start, stop, tables[span], by_row)

    map_spans(fill, rows, len(tables))
    table = _merged(tables)[0] if groups is None else _merged(tables)
    return table[..., :-1, : indicators.TN : -1].swapaxes(-1, -2), table[..., -1, :2]
