"""Confusion counts of multilabel indicator matrices, by label and by row.

`table[labels, 4]` gains each label's weighted (tn, fp, fn, tp). `by_row[3, rows]`, unless None,
receives each row's unweighted (tp, fp, fn).
"""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import unsigned
from fastmetrics.engines.cpu.kernels.views import value_at

TN, FP, FN, TP = range(4)


@kernel
def count_dense(
    y: Array,
    p: Array,
    weights: Array | None,
    start: int,
    stop: int,
    table: Out,
    by_row: OptionalOut,
) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        weight, true, predicted, both = value_at(weights, row), 0, 0, 0
        for label in range(y.shape[1]):
            a, b = np.int64(y[row, label]), np.int64(p[row, label])
            table[label, unsigned(2 * a + b)] += weight
            true, predicted, both = true + a, predicted + b, both + (a & b)
        if by_row is not None:
            by_row[0, row], by_row[1, row], by_row[2, row] = both, predicted - both, true - both


@kernel
def count_sparse(
    y: tuple[Array, Array],
    p: tuple[Array, Array],
    weights: Array | None,
    start: int,
    stop: int,
    table: Out,
    by_row: OptionalOut,
) -> None:
    """`y` and `p` are valid CSR (indptr, indices) of their ones, sorted within rows.

    In place of true negatives, TN counts the rows with weight that are not true negatives.
    """
    (y_bounds, y_labels), (p_bounds, p_labels), beyond = y, p, len(table)
    for row in range(start, stop):
        weight, both = value_at(weights, row), 0
        i, i_end = np.int64(y_bounds[row]), np.int64(y_bounds[row + 1])
        j, j_end = np.int64(p_bounds[row]), np.int64(p_bounds[row + 1])
        true, predicted = i_end - i, j_end - j
        while i < i_end or j < j_end:
            next_true = y_labels[unsigned(i)] if i < i_end else beyond
            next_predicted = p_labels[unsigned(j)] if j < j_end else beyond
            label = min(next_true, next_predicted)
            a, b = np.int64(next_true == label), np.int64(next_predicted == label)
            table[unsigned(label), unsigned(2 * a + b)] += weight
            table[unsigned(label), TN] += weight != 0.0
            i, j, both = i + a, j + b, both + (a & b)
        if by_row is not None:
            by_row[0, row], by_row[1, row], by_row[2, row] = both, predicted - both, true - both
