"""Confusion counts of multilabel data, by label or by row."""

from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.indicators import FN, FP, TN, TP, count_dense, count_sparse
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.rows import FLOAT64, INT32, INT64, count_spans, map_spans, plain
from fastmetrics.inputs.arrays import require_finite, require_some_weight
from fastmetrics.states.counts import Counts


def _fill(truth: Any, predicted: Any, weights: Array | None, by_row: Array | None) -> Array:
    """Each label's (tn, fp, fn, tp). Both matrices are boolean in row order, or both CSR."""
    rows, labels = truth.shape
    dense = isinstance(truth, np.ndarray)
    if dense:
        kernel: Any = count_dense
        cells = truth.size
    else:
        kernel, cells = count_sparse, rows + truth.nnz + predicted.nnz
        index = INT32 if max(cells, labels) < 2**31 else INT64
        truth, predicted = (
            (plain(each.indptr, index), plain(each.indices, index)) for each in (truth, predicted)
        )
    tables = np.zeros((count_spans(2 * cells, 4 * labels), labels, 4))

    def fill(span: int, start: int, stop: int) -> None:
        kernel(truth, predicted, weights, start, stop, tables[span], by_row)

    map_spans(fill, rows, len(tables))
    table = tables.sum(axis=0)
    if not dense:
        total, counted = (rows, rows) if weights is None else (weights.sum(), (weights != 0).sum())
        table[:, TN] = np.where(table[:, TN] == counted, 0.0, total - table[:, FP:].sum(axis=1))
    return table


def count_by_label(truth: Any, predicted: Any, weights: Array | None) -> Counts:
    if weights is not None:
        require_finite(sample_weight=weights)
        require_some_weight(weights)
        weights = plain(weights, FLOAT64)
    table = _fill(truth, predicted, weights, None).T
    return Counts(np.arange(truth.shape[1]), table[TP], table[FN], table[FP], table[TN])


def count_by_row(truth: Any, predicted: Any, columns: Array | None = None) -> Counts:
    """Unweighted counts over all labels or the chosen `columns`, with rows in place of classes."""
    if columns is not None and isinstance(truth, np.ndarray):
        truth, predicted = truth.take(columns, axis=1), predicted.take(columns, axis=1)
    elif columns is not None:
        truth, predicted = (each[:, columns].sorted_indices() for each in (truth, predicted))
    by_row = np.empty((3, truth.shape[0]))
    _fill(truth, predicted, None, by_row)
    tp, fp, fn = by_row
    return Counts(np.arange(len(tp)), tp, fn, fp, truth.shape[1] - by_row.sum(axis=0))
