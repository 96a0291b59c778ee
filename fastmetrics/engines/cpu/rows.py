"""Feeds rows to kernels: in spans across threads, and in blocks where they need converting.

A row kernel is called as ``kernel(*arrays, start, stop, *rest)``. It adds rows `start` to `stop`
to its outputs, and returns true to give up. Spans depend on the input's size alone, so the
thread count never changes a result.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.threads import get_num_threads, run_tasks

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
UINT8, FLOAT32, FLOAT64 = np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64)
LABEL_DTYPES = frozenset([BOOL, UINT8, INT32, INT64, FLOAT32, FLOAT64])

SPAN_CELLS = 1 << 18  # less work than this doesn't pay for waking a thread
MAX_SPANS = 64  # for the largest inputs. Each costs a turn with the GIL, so others get half.
_SMALL_STATE = 1 << 12
BLOCK_CELLS = 1 << 15  # converted blocks stay in the second-level cache

_ALIGNED, _LAYOUT = 0x100, 0x103  # NumPy's flags; the low two are for C and Fortran order

_Result = TypeVar("_Result")


class _GaveUpError(Exception):
    """Cancels the spans that have not begun."""


def is_plain(array: Array, dtype: np.dtype) -> bool:
    """Whether a kernel that expects `dtype` can read `array` where it lies."""
    return (array.dtype is dtype or array.dtype == dtype) and array.flags.num & _LAYOUT > _ALIGNED


def plain(array: Array, dtype: np.dtype) -> Array:
    return array if is_plain(array, dtype) else array.astype(dtype)


def float_dtype(array: Array) -> np.dtype:
    """The float type in which kernels read `array`."""
    if (dtype := array.dtype) is FLOAT64:
        return dtype
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize <= 4 else FLOAT64


def label_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which kernels read numeric labels. Huge ones may round, but stay huge."""
    if dtype in LABEL_DTYPES:
        return dtype
    if dtype.kind in "iu" and dtype.itemsize < 8:
        return INT32 if np.can_cast(dtype, INT32) else INT64
    return INT64 if dtype.kind == "i" else FLOAT64


def group_codes(groups: Groups | None) -> tuple[Array | None, np.dtype]:
    """The codes, and the type in which kernels read them."""
    if groups is None:
        return None, INT32
    return groups.codes, groups.codes.dtype if groups.codes.dtype in (UINT8, INT64) else INT32


def count_spans(cells: int, state_cells: int = 0) -> int:
    """How many spans to cut work into, if each needs a state of `state_cells` to itself."""
    if cells < 2 * SPAN_CELLS:
        return 1
    spans = min(cells // max(SPAN_CELLS // 2, 4 * state_cells), MAX_SPANS >> (cells < 1 << 25))
    return 1 << max(spans - 1, 0).bit_length()  # a power of two divides evenly among threads


def exact_spans(cells: int, state_cells: int) -> int:
    """The same for integer counts, which any split gives alike. Large states get one a thread."""
    if state_cells <= _SMALL_STATE or cells < 2 * SPAN_CELLS:
        return count_spans(cells)
    return max(min(get_num_threads(), cells // max(SPAN_CELLS, 2 * state_cells)), 1)


def copies_for(cells: int) -> int:
    """How many copies of a small table let consecutive rows add to it side by side."""
    return 8 if cells <= 4 else 4 if cells <= 16 else 1


def map_spans(task: Callable[[int, int, int], _Result], rows: int, spans: int) -> list[_Result]:
    """Return ``task(span, start, stop)`` for each of `spans` even parts of the rows."""
    return run_tasks(lambda i: task(i, rows * i // spans, rows * (i + 1) // spans), spans)


def in_blocks(task: Callable[[slice], _Result], rows: int) -> list[_Result]:
    """Run NumPy code on the pool, over blocks of rows so short that it stays in the cache."""
    step = 2 * BLOCK_CELLS
    if rows <= step:
        return [task(slice(0, rows))]
    blocks = [slice(low, min(low + step, rows)) for low in range(0, rows, step)]
    return run_tasks(lambda index: task(blocks[index]), len(blocks), count_spans(rows))


def feed(
    kernel: Callable[..., Any],
    arrays: Sequence[Any],
    dtypes: Sequence[np.dtype],
    start: int,
    stop: int,
    *rest: Any,
) -> bool:
    """Run a row kernel on this thread. An array may be None. Return whether it gave up."""
    index = 0  # a plain loop, with `is_plain` inlined: this is a fifth of a small call
    for array in arrays:
        if array is not None and not (
            (array.dtype is dtypes[index] or array.dtype == dtypes[index])
            and array.flags.num & _LAYOUT > _ALIGNED
        ):
            break
        index += 1  # noqa: SIM113
    else:
        return kernel(*arrays, start, stop, *rest)
    width = max(array[:1].size for array in arrays if array is not None)
    step = max(BLOCK_CELLS // max(width, 1), 2)
    for low in range(start, stop, step):
        high = min(low + step, stop)
        blocks = [
            None if array is None else plain(array[low:high], dtype)
            for array, dtype in zip(arrays, dtypes, strict=True)
        ]
        if kernel(*blocks, 0, high - low, *rest):
            return True
    return False


def feed_spans(
    kernel: Callable[..., Any],
    arrays: Sequence[Any],
    dtypes: Sequence[np.dtype],
    states: Array | Sequence[None],
    *rest: Any,
) -> bool:
    """Run a row kernel on the pool, each span into its own row of `states`.

    Return whether any span gave up.
    """
    if len(states) == 1:
        return feed(kernel, arrays, dtypes, 0, len(arrays[0]), states[0], *rest)
    return _feed_each(kernel, arrays, dtypes, [(state, *rest) for state in states])


def feed_all(
    kernel: Callable[..., Any], arrays: Sequence[Any], dtypes: Sequence[np.dtype], *rest: Any
) -> bool:
    """As `feed_spans`, for a kernel that keeps no state."""
    rows = len(arrays[0])
    if arrays[0].size < 2 * SPAN_CELLS:
        return feed(kernel, arrays, dtypes, 0, rows, *rest)
    return _feed_each(kernel, arrays, dtypes, [rest] * count_spans(arrays[0].size))


def _feed_each(
    kernel: Callable[..., Any],
    arrays: Sequence[Any],
    dtypes: Sequence[np.dtype],
    rests: list[tuple[Any, ...]],
) -> bool:
    def fill(span: int, start: int, stop: int) -> None:
        if feed(kernel, arrays, dtypes, start, stop, *rests[span]):
            raise _GaveUpError

    try:
        map_spans(fill, len(arrays[0]), len(rests))
    except _GaveUpError:
        return True
    return False
