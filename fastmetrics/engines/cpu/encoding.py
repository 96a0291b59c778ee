"""Turns columns of labels or keys into small integer codes, and moves rows by their codes."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import encoding as kernels
from fastmetrics.engines.cpu.kernels.copies import pack_kept
from fastmetrics.engines.cpu.rows import (
    BOOL,
    INT32,
    INT64,
    LABEL_DTYPES,
    SPAN_CELLS,
    UINT8,
    copies_for,
    count_spans,
    exact_spans,
    feed_all,
    feed_spans,
    in_blocks,
    is_plain,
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
    """``lookup[values - low]``, as int32 unless `lookup` has bytes."""
    codes = np.empty(len(values), UINT8 if lookup.dtype == UINT8 else INT32)
    dtypes = label_dtype(values.dtype), codes.dtype
    feed_all(kernels.translate, (values, codes), dtypes, lookup.astype(codes.dtype), low)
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
    if (spans := count_spans(4 * len(column))) > 1:
        spans = min(spans, max(get_num_threads(), len(column) >> 22))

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


def _sizes_by_span(
    column: Array, width: int, spans: int, low: int = 0, offsets: Array | None = None
) -> Array:
    """With one more entry, for the integers that lie outside `width` from `low`."""
    copies = copies_for(width)
    sizes = np.zeros((spans, (width + 1) * copies), INT32 if len(column) < 2**31 else INT64)
    dtypes = label_dtype(column.dtype), INT32 if offsets is None else offsets.dtype
    feed_spans(
        kernels.count_offsets,
        (column, offsets),
        dtypes,
        sizes,
        low,
        None if copies == 1 else copies,
    )
    return sizes if copies == 1 else sizes.reshape(spans, -1, copies).sum(axis=2)


def count_codes(codes: Array, count: int) -> Array:
    return _sizes_by_span(codes, count, exact_spans(len(codes), count)).sum(axis=0)[:count]


def number_keys(column: Array) -> tuple[Array, Array, Array] | None:
    """Integer keys in a short range: the distinct ones, each row's code, and their numbers of rows.

    It takes one pass if a sample shows the range and the keys leave no gaps.
    """
    for sample in (
        (column[spread_rows(len(column), 2048)], column) if len(column) > 1 << 14 else (column,)
    ):
        low, high = int(sample.min()), int(sample.max())
        if (width := high - low + 1) > 2 * len(column) + FEW_CLASSES or max(high, -low) >= 2**53:
            return None
        if sample is not column and width > 255:
            margin = width // 64 + 8
            low, width = (
                (0, high + margin) if 0 <= low <= margin else (low - margin, width + 2 * margin)
            )
        own = low == 0 and column.dtype in (INT32, INT64)
        codes = None if own else np.empty(len(column), UINT8 if width <= 255 else INT32)
        sizes = _sizes_by_span(column, width, exact_spans(len(column), width), low, codes).sum(
            axis=0
        )
        if not sizes[-1]:
            break
    present, codes = np.flatnonzero(sizes[:-1]), column if codes is None else codes
    if len(present) and present[-1] >= len(present):
        lookup = np.zeros(len(sizes), codes.dtype if codes.dtype == UINT8 else INT32)
        lookup[present] = np.arange(len(present))
        codes = translate(codes, lookup)
    return (present + low).astype(column.dtype), codes, sizes[present]


def pair_codes(first: Array, second: Array, rows: int, width: int) -> Array:
    """One code for each pair, of codes below `rows` and below `width`."""
    joint = np.empty(len(first), INT32 if rows * width < 2**31 else INT64)

    def join(part: slice) -> None:
        np.multiply(first[part], width, out=joint[part], dtype=joint.dtype, casting="unsafe")
        np.add(joint[part], second[part], out=joint[part], casting="unsafe")

    in_blocks(join, len(joint))
    return joint


def rows_by_code(codes: Array, count: int) -> tuple[Array, Array]:
    """The row numbers in order of code, and otherwise as they were; and where each code begins."""
    codes = np.array(codes, INT32)  # our own copy: the two passes must see the same codes
    sizes = _sizes_by_span(codes, count, count_spans(2 * len(codes), count))
    totals = sizes.sum(axis=0)
    bounds, order = totals.cumsum() - totals, np.empty(len(codes), np.int64)
    feed_spans(kernels.place_rows, (codes,), (INT32,), bounds + sizes.cumsum(axis=0) - sizes, order)
    return order, bounds[: count + 1]


def gather(array: Array, rows: Array) -> Array:
    """``array[rows]``, on the pool."""
    if array.dtype.kind in "OT" or not array.flags.c_contiguous:
        return array[rows]
    if len(rows) * array[:1].size < SPAN_CELLS:
        return array.take(rows, axis=0, mode="clip")
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)

    def take(_: int, start: int, stop: int) -> None:
        array.take(rows[start:stop], axis=0, out=taken[start:stop], mode="clip")

    map_spans(take, len(rows), count_spans(2 * taken.size))
    return taken


def concatenated(arrays: Sequence[Array], dtype: Any = None) -> Array:
    """`np.concatenate`, on the pool. The first touch of new memory takes most of its time."""
    ends = list(itertools.accumulate(map(len, arrays), initial=0))
    if ends[-1] < 2 * SPAN_CELLS:
        return np.concatenate(arrays, dtype=dtype, casting="unsafe")
    whole = np.empty(
        (ends[-1], *arrays[0].shape[1:]), dtype or np.result_type(*{a.dtype for a in arrays})
    )

    def copy(_: int, start: int, stop: int) -> None:
        for index in range(bisect.bisect_right(ends, start) - 1, bisect.bisect_left(ends, stop)):
            low, high = max(start, first := ends[index]), min(stop, ends[index + 1])
            whole[low:high] = arrays[index][low - first : high - first]

    map_spans(copy, len(whole), count_spans(whole.size))
    return whole


def copied(array: Array, dtype: Any = None) -> Array:
    return concatenated([array], dtype)


def mark_classes(codes: Array, start: int, stop: int) -> Array:
    """For each code from `start` to `stop`, which rows have it."""
    marks, classes = np.empty((stop - start, len(codes)), BOOL), np.arange(start, stop)[:, None]
    in_blocks(lambda rows: np.equal(classes, codes[rows], out=marks[:, rows]), len(codes))
    return marks


def mark_other_than(values: Array, unwanted: Any) -> Array:
    """Which of the flat `values` differ from one, which may be NaN."""
    marks = np.empty(len(values), BOOL)

    def mark(rows: slice) -> None:
        own = values[rows]
        marks[rows] = own != unwanted if unwanted == unwanted else own == own

    in_blocks(mark, len(values))
    return marks


def keep_rows(values: Array, keep: Array) -> Array:
    """``values[keep]``, for marks that are the caller's own."""
    is_simple = values.ndim == 1 and values.dtype.kind in "iubf" and values.itemsize <= 8
    if not is_simple or not is_plain(values, values.dtype):
        return values[keep]
    spans, words = count_spans(len(values)), values.view(f"u{values.itemsize}")
    sizes = map_spans(lambda _, start, stop: np.count_nonzero(keep[start:stop]), len(keep), spans)
    ends = np.cumsum([0, *sizes])
    packed = np.empty(int(sum(sizes)), words.dtype)

    def pack(span: int, start: int, stop: int) -> None:
        pack_kept(words[start:stop], keep[start:stop], packed[ends[span] : ends[span + 1]])

    map_spans(pack, len(keep), spans)
    return packed.view(values.dtype)


def spread_rows(rows: int, count: int) -> Array:
    """Row numbers, one from each of `count` equal stretches, that follow no period in the data."""
    places = np.empty(count, np.int64)
    kernels.write_spread_rows(rows, places)
    return places


def look_up(table: Array, codes: Array) -> Array:
    return table[codes]


def stand_ins(counts: Array) -> Array:
    """Each row's own number if it `counts`, and otherwise that of one which does."""
    return np.where(counts, np.arange(len(counts)), counts.argmax())
