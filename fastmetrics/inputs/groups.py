"""Reads group and cluster keys, which may be any sortable values, or several columns of them."""

from typing import Any

import numpy as np

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, flatten_column, is_missing
from fastmetrics.inputs.containers import Column, refuse_missing, unwrap
from fastmetrics.inputs.labels import Encoded, encode
from fastmetrics.kernels.jit import Array


def _checked_keys(values: Array, name: str) -> Array:
    if values.dtype.kind in "fMm" and np.isnan(values).any():
        refuse_missing(name, "NaN" if values.dtype.kind == "f" else "NaT")
    if values.dtype.kind not in "OT":
        return values
    keys = values.tolist()
    if any(not isinstance(key, str) and is_missing(key) for key in keys):
        refuse_missing(name, "None or NaN")
    try:
        sorted(keys)
    except TypeError as error:
        message = f"{name} mixes values that can't be sorted together. Convert them to one type."
        raise InvalidArgumentError(message) from error
    return values.astype(object)


def _encode_keys(column: Column, name: str) -> Encoded:
    if isinstance(column, np.ndarray) and column.dtype.kind == "S":
        column = column.astype(object)
    return encode(column, name, _checked_keys)


def encode_groups(keys: Any, rows: int, name: str) -> Encoded:
    """With several columns, a group is a tuple of their values."""
    column = flatten_column(unwrap(keys, name))
    count_rows(range(rows), column, name)
    if column.ndim == 1:
        return _encode_keys(column, name)
    if column.ndim > 2 or not column.shape[1]:
        raise ValueError(
            f"{name} has shape {column.shape}. Give it a value, or a row of them, for each row."
        )
    groups, codes = [()], np.zeros(rows, np.int64)
    for part in (_encode_keys(each, name) for each in column.T):
        values, width = key_list(part.classes), len(part.classes)
        joint = encode(codes.astype(np.int64) * width + part.codes, name)
        groups = [(*groups[key // width], values[key % width]) for key in joint.classes.tolist()]
        codes = joint.codes
    return Encoded(np.fromiter(groups, object, len(groups)), codes)


def key_list(keys: Array) -> list[Any]:
    """As Python values. Times stay NumPy's, since `tolist` turns fine ones into integers."""
    return list(keys) if keys.dtype.kind in "Mm" else keys.tolist()
