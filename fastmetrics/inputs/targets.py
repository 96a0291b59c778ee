"""Reads classification targets: one label a row, or a multilabel indicator matrix."""

from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.devices import DeviceArray, engine_of
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import flatten_column, require_finite, to_numbers
from fastmetrics.inputs.classes import preview, to_label_list
from fastmetrics.inputs.containers import is_sparse, unwrap


def read_target(data: Any, name: str) -> Any:
    """A 1-D column, or a dense or sparse matrix of several columns that is not yet checked."""
    if type(data) is np.ndarray and data.ndim == 1:
        return data
    if is_sparse(data):
        if data.ndim != 2 or data.shape[1] < 2:
            raise InvalidArgumentError(
                f"{name} is sparse with shape {data.shape}. Only a multilabel matrix of several "
                "columns may be sparse: call its .toarray()."
            )
        return data
    target = flatten_column(unwrap(data, name))
    if target.ndim > 2 or 0 in target.shape[1:]:
        raise ValueError(f"{name} has shape {target.shape}, but must be (rows,) or (rows, labels).")
    return target


def _marked(values: Array, name: str, signed: bool) -> Array:
    marked = engine_of(values).mark_binary(values.reshape(-1))
    if marked is not None:
        return marked.reshape(values.shape)
    require_finite(**{name: values})
    if signed and (np.abs(values) == 1).all():
        return values == 1
    stray = values[(values != 0) & (values != 1)][0]
    raise ValueError(
        f"{name} has several columns, so it is read as multilabel and may hold only 0 and 1, but "
        f"it holds {stray}. For one class a row, pass one column of labels."
    )


def to_indicator(matrix: Any, name: str) -> Array:
    """A matrix of 0 and 1 (or of -1 and 1) as booleans in row order."""
    values = to_numbers(matrix.toarray() if is_sparse(matrix) else matrix, name)
    if isinstance(values, DeviceArray):
        return _marked(values, name, signed=True)
    if values.dtype == bool:
        return np.ascontiguousarray(values)
    if values.flags.f_contiguous:
        return np.ascontiguousarray(_marked(values.T, name, signed=True).T)
    return _marked(values, name, signed=True)


def to_sparse_indicator(matrix: Any, name: str) -> Any:
    from scipy.sparse import csr_array

    if not is_sparse(matrix):
        return csr_array(to_indicator(matrix, name))
    matrix = csr_array(matrix)  # shares the caller's arrays, so it is copied before any change
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not _marked(matrix.data, name, signed=False).all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def to_column_list(labels: Any, columns: int) -> Array:
    """The `labels` option for a multilabel matrix, where labels are column numbers."""
    chosen = to_label_list(labels)
    if chosen.dtype.kind not in "iubf" or chosen.min() < 0 or chosen.max() >= columns:
        raise ValueError(
            f"labels is {preview(chosen)}, but multilabel classes are the column numbers, "
            f"0 to {columns - 1}."
        )
    return chosen.astype(np.int64)
