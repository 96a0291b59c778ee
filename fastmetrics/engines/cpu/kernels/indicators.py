"""Confusion counts of multilabel indicator matrices, by label and by row.

``table[groups, labels + 1, 4]`` gains each label's weights of TN (dense only), FP, FN and TP. Its
last row gains the weight of the rows that are wholly right, and of the others. `by_row[3, rows]`,
unless None, receives each row's unweighted (tp, fn, fp).
"""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, helper, kernel
from fastmetrics.engines.cpu.kernels.primitives import select, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, value_at

TN, FP, FN, TP = range(4)


@helper
def _end_row(
    cells: Array, by_row: Array | None, row: int, weight: float, sizes: tuple[int, int, int]
) -> None:
    true, predicted, both = sizes
    cells[unsigned(len(cells) - 1), unsigned(true + predicted != 2 * both)] += weight
    if by_row is not None:
        by_row[0, row], by_row[1, row], by_row[2, row] = both, true - both, predicted - both


@kernel
def count_dense(
    y: Array,
    p: Array,
    weights: Array | None,
    groups: Array | None,
    start: int,
    stop: int,
    table: Out,
    by_row: OptionalOut,
) -> None:
    for row in range(start, stop):
        weight, true, predicted, both = value_at(weights, row), 0, 0, 0
        cells, ys, ps = table[code_at(groups, row, len(table))], y[unsigned(row)], p[unsigned(row)]
        for label in range(len(ys)):
            a, b = np.int64(ys[label]), np.int64(ps[label])
            cells[label, unsigned(2 * a + b) & unsigned(3)] += weight
            true, predicted, both = true + a, predicted + b, both + (a & b)
        _end_row(cells, by_row, row, weight, (true, predicted, both))


@kernel
def count_sparse(
    y: tuple[Array, Array],
    p: tuple[Array, Array],
    weights: Array | None,
    groups: Array | None,
    start: int,
    stop: int,
    table: Out,
    by_row: OptionalOut,
) -> None:
    """`y` and `p` are CSR (indptr, indices) of their ones, sorted within rows."""
    (y_bounds, y_labels), (p_bounds, p_labels), labels = y, p, table.shape[1] - 1
    for row in range(start, stop):
        weight, both, cells = value_at(weights, row), 0, table[code_at(groups, row, len(table))]
        y_limit, p_limit, beyond = len(y_labels) + 1, len(p_labels) + 1, unsigned(labels)
        i, i_end = code_at(y_bounds, row, y_limit), code_at(y_bounds, row + 1, y_limit)
        j, j_end = code_at(p_bounds, row, p_limit), code_at(p_bounds, row + 1, p_limit)
        true, predicted = np.int64(i_end - i), np.int64(j_end - j)
        while i < i_end or j < j_end:
            next_true = code_at(y_labels, np.int64(i), labels) if i < i_end else beyond
            next_predicted = code_at(p_labels, np.int64(j), labels) if j < j_end else beyond
            a, b = next_true <= next_predicted, next_predicted <= next_true
            cells[select(a, next_true, next_predicted), unsigned(2 * a + b)] += weight
            i, j, both = i + unsigned(a), j + unsigned(b), both + (a & b)
        _end_row(cells, by_row, row, weight, (true, predicted, both))
