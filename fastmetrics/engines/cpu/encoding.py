"""Turns columns of labels or keys into small integer codes, and moves rows by their codes."""

from collections.abc import Callable

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import encoding as kernels
from fastmetrics.engines.cpu.rows import (
    BOOL,
    INT32,
    LABEL_DTYPES,
    count_spans,
    feed_all,
    feed_spans,
    label_dtype,
    map_spans,
)
from fastmetrics.engines.threads import get_num_threads

FEW_CLASSES = 512  # the first hash table holds this many


def mark_binary(values: Array) -> Array | None:
    """Which of the flat `values` are 1, or None unless all are 0 or 1."""
    dtype = values.dtype
    if dtype not in LABEL_DTYPES:
        if dtype.kind not in "fiu":
            return None
        dtype = label_dtype(dtype)
    ones = np.empty(len(values), BOOL)
    return None if feed_all(kernels.mark_ones, (values, ones), (dtype, BOOL)) else ones


def translate(values: Array, lookup: Array, low: int = 0) -> Array:
    """``lookup[values - low]``, as int32."""
    codes, dtypes = np.empty(len(values), np.int32), (label_dtype(values.dtype), INT32)
    feed_all(kernels.translate, (values, codes), dtypes, lookup.astype(np.int32), low)
    return codes


def number_narrow(column: Array) -> tuple[Array, Array] | None:
    """The distinct integers and each row's code, if their range is so short as to need no hash."""
    low, high = int(column.min()), int(column.max())
    if (width := high - low + 1) > 2 * len(column) + FEW_CLASSES or high >= 2**53:
        return None
    marks = np.zeros((count_spans(len(column), width), width + 64), bool)  # a cache line apart
    feed_spans(kernels.mark_present, (column,), (label_dtype(column.dtype),), marks, low)
    present = marks[0] if len(marks) == 1 else marks.any(axis=0)
    classes = (np.flatnonzero(present) + low).astype(column.dtype)
    if low == 0 and len(classes) == width and column.dtype.kind == "i":
        return classes, column
    return classes, translate(column, present.cumsum() - 1, low)


def _as_words(values: Array) -> Array:
    """One row of machine words for each value. Equal words mean equal values."""
    if values.dtype.kind in "iuf" and values.itemsize < 8:
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    word = np.uint32 if values.itemsize % 8 else np.uint64
    return np.require(values, requirements=["C", "A"]).view(word).reshape(len(values), -1)


def number_by_hash(column: Array, check: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The same for any values of a fixed width. `check` vets the distinct ones before the sort."""
    codes = np.empty(len(column), np.int32)
    # Each span finds the classes anew, so there are few. Their number doesn't affect the codes.
    spans = min(count_spans(4 * len(column)), max(get_num_threads(), len(column) >> 22))

    def number(_: int, start: int, stop: int) -> Array:
        words = _as_words(column[start:stop])
        for room in (FEW_CLASSES, len(words)):
            slots = np.full(2 << room.bit_length(), -1, np.int32)
            firsts = np.empty(room, np.int64)
            if (distinct := kernels.number_distinct(words, slots, firsts, codes[start:stop])) >= 0:
                break
        return column[start + firsts[:distinct]]

    found = map_spans(number, len(column), spans)
    classes, places = np.unique(check(np.concatenate(found)), return_inverse=True)
    ends = np.cumsum([len(each) for each in found[:-1]], dtype=int)
    lookups = np.split(places.astype(np.int32), ends)

    def renumber(span: int, start: int, stop: int) -> None:
        kernels.translate(codes, codes, start, stop, lookups[span], 0)

    map_spans(renumber, len(column), spans)
    return classes, codes


def _sizes_by_span(codes: Array, count: int) -> Array:
    sizes = np.zeros((count_spans(2 * len(codes), count), count + 8), np.int64)
    feed_spans(kernels.count_offsets, (codes,), (label_dtype(codes.dtype),), sizes, 0)
    return sizes


def count_codes(codes: Array, count: int) -> Array:
    return _sizes_by_span(codes, count).sum(axis=0)[:count]


def rows_by_code(codes: Array, count: int) -> tuple[Array, Array]:
    """The row numbers in order of code, and otherwise as they were; and where each code begins."""
    codes = np.array(codes, INT32)  # our own copy: the two passes must see the same codes
    sizes = _sizes_by_span(codes, count)
    totals = sizes.sum(axis=0)
    bounds, order = totals.cumsum() - totals, np.empty(len(codes), np.int64)
    feed_spans(kernels.place_rows, (codes,), (INT32,), bounds + sizes.cumsum(axis=0) - sizes, order)
    return order, bounds[: count + 1]


def gather(array: Array, rows: Array) -> Array:
    """``array[rows]``, on the pool."""
    if array.dtype.kind in "OT" or not array.flags.c_contiguous:
        return array[rows]
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)

    def take(_: int, start: int, stop: int) -> None:
        array.take(rows[start:stop], axis=0, out=taken[start:stop], mode="clip")

    map_spans(take, len(rows), count_spans(2 * taken.size))
    return taken


def spread_rows(rows: int, count: int) -> Array:
    """Row numbers, one from each of `count` equal stretches, that follow no period in the data."""
    steps = np.arange(count)
    jitter = steps * (steps * 2**0.5 % 1.0) % 1.0
    return np.minimum((steps + jitter) * (rows / count), rows - 1).astype(np.int64)
