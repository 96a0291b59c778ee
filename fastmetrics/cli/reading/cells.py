"""Brings cells to numbers, flags or trimmed text, and spreads lists into columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy, as_whole, is_text, may_hold, where

_ZERO_TIME = r"( 00:00:00(\.0+)?|\.0+)$"
_WRAPPERS = r"np\.float[0-9]+\(|^(tensor|array|DenseVector)\(|, (dtype|device|grad_fn)=[^)]*|\)"
_LISTED = r"^\[([-+\d\s.,eE\[\]]|(?i:nan|inf|infinity|null|none))*\]$"


class UnevenListsError(Exception):
    """With the index of a row, its length and the usual one."""


def _is_list(array: pa.Array) -> bool:
    kind = array.type
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def as_hex(array: pa.Array) -> pa.Array:
    return pa.array([each and each.hex() for each in array.to_pylist()], pa.string())


def tidy(array: pa.Array) -> pa.Array:
    """Nested cells stay as they are."""
    if pa.types.is_dictionary(array.type):
        return tidy(array.dictionary).take(array.indices)
    kind = array.type
    if pa.types.is_floating(kind):
        return array.cast(pa.float32()) if kind == pa.float16() else array
    if pa.types.is_nested(kind) or pa.types.is_integer(kind) or kind == pa.bool_():
        return array
    try:
        text = array.cast(pa.string())
    except pa.ArrowInvalid:
        if "binary" not in str(kind):
            raise
        return as_hex(array)
    if pa.types.is_timestamp(kind):
        return pc.replace_substring_regex(text, _ZERO_TIME, "")
    return pc.utf8_trim_whitespace(text)


def as_ids(array: pa.Array) -> pa.Array:
    """As int64 if all are whole, or else as text in which 7.0 is 7, and midnight is its date."""
    if (whole := as_whole(array)) is not None:
        return whole
    text = array.cast(pa.string())
    if (
        may_hold(text, b"e+")
        and where(text, r"^([1-9][0-9]{0,14}|0|[1-9](\.[0-9]+)?e\+[01][0-9])$").all()
    ):
        return as_ids(text.cast(pa.float64())) if is_text(array) else text  # R writes 1e+05
    if where(text[:1], r"^[0-9]{4}-[0-9]{2}-[0-9]{2}").any():
        return pc.replace_substring_regex(
            pc.replace_substring(text, "T", " ", max_replacements=1), _ZERO_TIME, ""
        )
    if may_hold(text, b".0"):
        return pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0+$", r"\1")
    return text


def unwrapped(array: pa.Array) -> pa.Array:
    """Text such as ["B"] or tensor(0.9), without what a program printed around its value."""
    if not is_text(array) or not may_hold(array, b"[", b"("):
        return array
    if where(array[:64], r"np\.float|^(tensor|array|DenseVector)\(").any():
        array = pc.replace_substring_regex(array, _WRAPPERS, "")
    if where(array[:64], r"^(c\(|\([-0-9.e]*\.[-0-9.e]*, )").any():
        array = pc.replace_substring_regex(array, r"^c?\((.*)\)$", r"[\1]")
    return pc.replace_substring_regex(
        array, r"""^\[(?:"([^"]*)"|'([^']*)'|([-+0-9.eE]+))\]$""", r"\1\2\3"
    )


def as_lists(array: pa.Array) -> pa.Array | None:
    """Of a column of lists, or of text such as [0.1, 0.9], which NumPy writes without commas."""
    if _is_list(array):
        return array
    if not is_text(array) or not may_hold(array, b"["):
        return None
    listed = where(array, _LISTED)
    if not listed.any() or (where(array, r"^.{5}|[0-9]") & ~listed).any():  # no word for missing
        return None
    inner = pc.utf8_trim_whitespace(pc.replace_substring_regex(array, r"[\[\],]", " "))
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
