"""Reads classification targets: one label a row, or a multilabel indicator matrix."""

from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.inputs.arrays import (
    count_rows,
    flatten_column,
    require_finite,
    require_same_shape,
    to_numbers,
    to_weights,
)
from fastmetrics.inputs.classes import (
    Encoded,
    locate,
    mark_binary,
    preview,
    to_label_list,
    to_labels,
)
from fastmetrics.inputs.containers import Column, is_sparse, unwrap
from fastmetrics.inputs.options import check_pos_label


def read_single_labels(
    y_true: Any, y_pred: Any, sample_weight: Any, names: tuple[str, str] = ("y_true", "y_pred")
) -> tuple[Column, Column, Array | None]:
    truth, predicted = to_labels(y_true, names[0]), to_labels(y_pred, names[1])
    rows = count_rows(truth, predicted, names[1], names[0])
    return truth, predicted, to_weights(sample_weight, rows)


def read_labels(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any, Array | None]:
    """Two 1-D columns, two boolean matrices or two CSR matrices, and the weights."""
    truth, predicted = read_target(y_true, "y_true"), read_target(y_pred, "y_pred")
    if truth.ndim == 1 and predicted.ndim == 1:
        return truth, predicted, to_weights(sample_weight, count_rows(truth, predicted))
    require_same_shape(truth, predicted, "y_pred")
    rows = count_rows(range(truth.shape[0]), range(predicted.shape[0]))
    read = _to_sparse_indicator if is_sparse(truth) or is_sparse(predicted) else to_indicator
    return read(truth, "y_true"), read(predicted, "y_pred"), to_weights(sample_weight, rows)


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
    marked = mark_binary(values.reshape(-1))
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
    if values.dtype == bool:
        return np.ascontiguousarray(values)
    if values.flags.f_contiguous:
        return np.ascontiguousarray(_marked(values.T, name, signed=True).T)
    return _marked(values, name, signed=True)


def _to_sparse_indicator(matrix: Any, name: str) -> Any:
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


def require_binary(classes: Array, remedy: str, name: str = "y_true") -> None:
    if len(classes) > 2:
        raise ValueError(f"{name} has {len(classes)} classes, {preview(classes)}. {remedy}")


def default_positive(classes: Array) -> int | None:
    """1 for labels within {0, 1} or {-1, 1}, where nobody could mean another class."""
    return 1 if classes[:3].tolist() in ([0, 1], [-1, 1], [0], [-1], [1]) else None


def resolve_positive(classes: Array, pos_label: Any) -> Any:
    """The positive class. It must occur, unless only one class does."""
    check_pos_label(pos_label)
    if pos_label is None and (pos_label := default_positive(classes)) is None:
        raise ValueError(
            f"The labels are {preview(classes)}, so the positive class is not evident. "
            "Name it with pos_label."
        )
    if len(classes) > 1 and pos_label not in classes.tolist():
        raise ValueError(
            f"pos_label is {pos_label!r}, which is not among the labels {preview(classes)}. "
            "Set it to the positive class."
        )
    return pos_label


def align_with_columns(truth: Encoded, labels: Any, scores: Array, name: str) -> Encoded:
    """Recode `truth` as column numbers of `scores`. A vector stands for the second of two."""
    columns = scores.shape[1] if scores.ndim == 2 else 2
    if labels is None:
        if len(truth.classes) != columns:
            raise ValueError(
                f"y_true has {len(truth.classes)} class(es), {preview(truth.classes)}, but {name} "
                f"scores {columns}. Give it a column for each class, and list any classes that "
                "y_true lacks in labels."
            )
        return truth
    given = to_label_list(labels)
    classes = np.unique(given)
    if len(classes) != columns:
        raise ValueError(
            f"labels has {len(classes)} class(es), but {name} scores {columns}. "
            "List the class of each column."
        )
    if len(given) != len(classes) or (given != classes).any():
        disorder = f"labels is {preview(given)}, which does not strictly ascend"
        if scores.ndim == 2:
            raise ValueError(
                f"{disorder}, so it is ambiguous whether the columns of {name} follow that order "
                "or the sorted one. Sort labels, and the columns with them."
            )
        warn(f"{disorder}. {name} is taken to score the greater class, {classes[-1]}.")
    places = locate(truth.classes, classes, ("y_true", "labels"))
    if places.min() < 0:
        absent = preview(truth.classes[places < 0])
        raise ValueError(f"y_true holds {absent}, which labels lacks. List every class in labels.")
    return Encoded(classes, truth.recoded(places))
