"""Brings cells to numbers, flags or trimmed text, and spreads lists into columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, is_text, may_hold, where


class UnevenListsError(Exception):
    """With the index of a row, its length and the usual one."""


def _is_list(array: pa.Array) -> bool:
    kind = array.type
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def tidy(array: pa.Array) -> pa.Array:
    """Nested cells stay as they are."""
    if pa.types.is_dictionary(array.type):
        return tidy(array.dictionary).take(array.indices)
    kind = array.type
    if pa.types.is_floating(kind):
        return array.cast(pa.float32()) if kind == pa.float16() else array
    if pa.types.is_nested(kind) or pa.types.is_integer(kind) or kind == pa.bool_():
        return array
    text = array.cast(pa.string())
    if pa.types.is_timestamp(kind):
        return pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    return pc.utf8_trim_whitespace(text)


def as_lists(array: pa.Array) -> pa.Array | None:
    """Of a column of lists, or of text such as [0.1, 0.9], which NumPy writes without commas."""
    if _is_list(array):
        return array
    if not is_text(array) or not may_hold(array, b"["):
        return None
    listed = where(array, r"^\[[-+\d\s.,eEnaifNAIty]*\]$")
    if (
        not listed.any() or (where(array, r"^.{5}") & ~listed).any()
    ):  # more than a word for a missing value
        return None
    inner = pc.utf8_trim(pc.replace_substring(array, ",", " "), "[] \n")
    return pc.utf8_split_whitespace(inner).take(_or_null(np.arange(len(array)), listed))


def _or_null(indices: np.ndarray, valid: np.ndarray) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(indices)]
    return pa.Array.from_buffers(pa.int64(), len(indices), buffers)


def spread(lists: pa.Array, width: int | None) -> list[pa.Array]:
    """A column for each place. An empty list counts as missing."""
    lengths, valid = np.zeros(len(lists), np.int64), as_numpy(lists.is_valid())
    lengths[valid] = as_numpy(pc.list_value_length(lists).drop_null())
    valid = lengths > 0
    width = width or int(lengths[valid.argmax()]) or 1
    if (uneven := valid & (lengths != width)).any():
        raise UnevenListsError(int(uneven.argmax()), int(lengths[uneven.argmax()]), width)
    values, starts = tidy(lists.flatten()), lengths.cumsum() - lengths
    if valid.all():
        return [values.take(as_arrow(starts + place)) for place in range(width)]
    return [values.take(_or_null(starts + place, valid)) for place in range(width)]
