"""Small steps on Arrow arrays. Unlike `pyarrow.array` and `to_numpy`, none imports pandas."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def as_numpy(array: pa.Array) -> np.ndarray:
    """Of numbers or flags without nulls."""
    if array.type == pa.bool_():
        return np.from_dlpack(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def as_arrow(values: np.ndarray) -> pa.Array:
    kind, data = pa.from_numpy_dtype(values.dtype), pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind, len(values), [None, data])


def repeated(text: str, rows: int) -> pa.Array:
    encoded = text.encode(errors="replace")
    offsets = pa.py_buffer(np.arange(rows + 1, dtype=np.int32) * len(encoded))
    return pa.Array.from_buffers(pa.string(), rows, [None, offsets, pa.py_buffer(encoded * rows)])


def is_text(array: pa.Array) -> bool:
    return array.type == pa.string()


def may_hold(array: pa.Array, *pieces: bytes) -> bool:
    """A quick look at all the bytes of a column of text. False is certain."""
    data = array.buffers()[2]
    return data is not None and any(map(data.to_pybytes().__contains__, pieces))


def where(array: pa.Array, pattern: str) -> np.ndarray:
    """Which cells of text match. Nulls don't."""
    found = pc.match_substring_regex(array, pattern)
    return as_numpy(pc.and_kleene(found, found.is_valid()))


def try_cast(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with contextlib.suppress(pa.ArrowInvalid):
        array[:16].cast(kind)  # a cast that fails still tries every row
        return array.cast(kind)
    return None


def as_whole(array: pa.Array) -> pa.Array | None:
    """As int64, if every cell is a whole number written plainly: 7 or 7.0, but not 007."""
    if array.null_count or array.type == pa.bool_():
        return None
    if is_text(array):
        if may_hold(array, b"."):
            array = pc.replace_substring_regex(array, r"\.0+$", "")
        padded = as_numpy(pc.starts_with(array, "0")) & (as_numpy(pc.binary_length(array)) > 1)
        if padded.any() or may_hold(array, b"+", b"-0"):
            return None
    return try_cast(array, pa.int64())
