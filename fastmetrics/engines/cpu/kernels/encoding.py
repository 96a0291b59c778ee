"""Kernels that find the classes in one array of labels."""

import numpy as np

from fastmetrics.engines.cpu.kernels.counts import TILE_ROWS, stray_bits
from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import bit_length, keep_scalar, unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, part, value_at

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which mixes bits well


@kernel
def mark_ones(y: Array, ones: Out, start: int, stop: int) -> bool:
    """Mark the ones. Give up at anything but 0 or 1."""
    for first in range(start, stop, TILE_ROWS):
        last = min(first + TILE_ROWS, stop)
        ys, marks, stray = part(y, first, last), part(ones, first, last), 0
        for row in range(len(ys)):
            stray |= stray_bits(ys[row])
            marks[row] = ys[row] != 0
        if stray:
            return True
    return False


@kernel
def number_distinct(words: Array, slots: Out, firsts: Out, codes: Out) -> int:
    """Number the distinct rows of `words` by hashing, and list each one's first row.

    `slots` is filled with -1, and its length is a power of two above that of `firsts`. Return
    the number of distinct rows, or -1 if `firsts` can't hold them.
    """
    rows, width = words.shape
    shift, mask = unsigned(65 - bit_length(len(slots))), unsigned(len(slots) - 1)
    distinct = 0
    for row in range(rows):
        digest = unsigned(0)
        for word in range(width):
            digest = (digest ^ (digest >> unsigned(32)) ^ unsigned(words[row, word])) * _GOLDEN
        slot = ((digest ^ (digest >> unsigned(32))) * _GOLDEN) >> shift
        while True:
            code = slots[slot]
            if code < 0:
                if distinct == len(firsts):
                    return -1
                code = slots[slot] = np.int32(distinct)
                firsts[distinct] = row
                distinct += 1
                break
            first, same = unsigned(firsts[unsigned(code)]), 0
            while same < width and words[row, unsigned(same)] == words[first, unsigned(same)]:
                same += 1
            if same == width:
                break
            slot = (slot + unsigned(1)) & mask
        codes[row] = code
    return distinct


@kernel
def count_offsets(
    y: Array, offsets: OptionalOut, start: int, stop: int, sizes: Out, low: int, copies: int | None
) -> None:
    """Count each ``label - low`` in ``sizes[offset * copies]``, and write it to `offsets`.

    The last offset takes those beyond it. Rows take turns among the `copies`, a power of two.
    """
    turns = unsigned(value_at(copies, 0))
    last = unsigned(len(sizes)) // turns - unsigned(1)
    for first in range(start, stop, TILE_ROWS):
        ys = part(y, first, min(first + TILE_ROWS, stop))
        for row in range(len(ys)):
            offset = min(unsigned(np.int64(ys[row]) - low), last)
            if copies is not None:
                offset = offset * turns + (unsigned(row) & (turns - unsigned(1)))
            sizes[offset] += 1
        if offsets is not None:
            written = part(offsets, first, first + len(ys))
            for row in range(len(ys)):
                written[row] = min(unsigned(np.int64(ys[row]) - low), last)


@kernel
def mark_present(y: Array, start: int, stop: int, present: Out, low: int) -> None:
    """Set ``present[label - low]`` for each integer label within its range."""
    for row in range(unsigned(start), unsigned(stop)):
        present[min(unsigned(np.int64(y[row]) - low), unsigned(len(present) - 1))] = True


@kernel
def translate(y: Array, codes: Out, start: int, stop: int, lookup: Array, low: int) -> None:
    """Write ``lookup[label - low]`` for each integer label within its range."""
    for row in range(unsigned(start), unsigned(stop)):
        keep_scalar()
        codes[row] = lookup[min(unsigned(np.int64(y[row]) - low), unsigned(len(lookup) - 1))]


@kernel
def place_rows(codes: Array, start: int, stop: int, cursors: Out, order: Out) -> None:
    """Write each row's number at its code's cursor."""
    for row in range(start, stop):
        code = code_at(codes, row, len(cursors))
        order[min(unsigned(cursors[code]), unsigned(len(order) - 1))] = row
        cursors[code] += 1


@kernel
def write_spread_rows(rows: int, places: Out) -> None:
    length = rows / max(len(places), 1)
    for step in range(len(places)):
        jitter = step * (step * 2**0.5 - np.floor(step * 2**0.5))
        places[step] = min((step + (jitter - np.floor(jitter))) * length, rows - 1)
