"""Reads group and cluster keys, which may be any sortable values, or several columns of them."""

from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, flatten_column, is_missing, require_vector
from fastmetrics.inputs.classes import Encoded, encode
from fastmetrics.inputs.containers import Column, frame_columns, refuse_missing, unwrap


def _checked_keys(values: Array, name: str) -> Array:
    if values.dtype.kind in "fMm" and np.isnan(values).any():
        refuse_missing(name, "NaN" if values.dtype.kind == "f" else "NaT")
    if values.dtype.kind not in "OT":
        return values
    keys = values.tolist()
    if set(map(type, keys)) == {str}:
        return values.astype(object)
    if any(map(is_missing, keys)):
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
    if not (columns := frame_columns(keys)):
        column = flatten_column(unwrap(keys, name))
        columns = list(column.T) if column.ndim == 2 and column.shape[1] else [column]
    parts = []
    for column in (require_vector(unwrap(each, name), name) for each in columns):
        count_rows(range(rows), column, name)
        parts.append(_encode_keys(column, name))
    if len(parts) == 1:
        return parts[0]
    groups: list[tuple[Any, ...]] = [()]
    codes = np.zeros(rows, np.int64)
    for part in parts:
        values, width = key_list(part.classes), len(part.classes)
        joint = encode(codes.astype(np.int64) * width + part.codes, name)
        groups = [(*groups[key // width], values[key % width]) for key in joint.classes.tolist()]
        codes = joint.codes
    return Encoded(np.fromiter(groups, object, len(groups)), codes)


def key_list(keys: Array) -> list[Any]:
    """As Python values. Times stay NumPy's, since `tolist` turns fine ones into integers."""
    return list(keys) if keys.dtype.kind in "Mm" else keys.tolist()
