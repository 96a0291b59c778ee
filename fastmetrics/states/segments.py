"""Groups as consecutive segments of rows, and the states of every segment in one pass."""

import functools
import itertools
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.counts import HIT
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.partition import count_codes, place_rows
from fastmetrics.engines.cpu.kernels.sums import FIELDS, segment_sums_kernel
from fastmetrics.engines.cpu.rows import FLOAT64, INT32, count_spans, feed_spans, map_spans, plain
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inputs.classes import Encoded
from fastmetrics.inputs.containers import Categories, is_sparse
from fastmetrics.states.counts import code_cells
from fastmetrics.states.sums import Terms, fill_sums, merged_sums, term_dtypes

MAX_GROUP_CELLS = 1 << 29


class Segments:
    """Group g holds rows ``bounds[g]`` to ``bounds[g + 1]``."""

    def __init__(self, bounds: Array) -> None:
        self.bounds, self.count = bounds, len(bounds) - 1

    @classmethod
    def whole(cls, rows: int) -> "Segments":
        return cls(np.array([0, rows]))

    @functools.cached_property
    def sizes(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    @functools.cached_property
    def group_of_row(self) -> Array:
        return np.repeat(np.arange(self.count, dtype=np.int32), self.sizes)

    def slices(self) -> list[slice]:
        return [slice(*pair) for pair in itertools.pairwise(self.bounds.tolist())]

    def offsets(self, width: int) -> Array:
        """Where each row's group begins in a flat table with `width` cells a group."""
        if self.count * width > MAX_GROUP_CELLS:
            raise ValueError(
                f"{self.count} groups of {width} counts each are past the limit of "
                f"{MAX_GROUP_CELLS} counts. Score fewer groups or classes at a time."
            )
        return self.group_of_row * np.int32(width)


def partition(codes: Array, groups: int) -> tuple[Array, Segments]:
    """The row order that brings each group's rows together, keeping their order."""
    codes = np.array(codes, INT32)  # our own copy: the two passes must see the same codes
    sizes = np.zeros((count_spans(2 * len(codes), groups), groups + 8), np.int64)
    feed_spans(count_codes, (codes,), (INT32,), sizes)
    totals = sizes.sum(axis=0)
    bounds, order = totals.cumsum() - totals, np.empty(len(codes), np.int64)
    feed_spans(place_rows, (codes,), (INT32,), bounds + sizes.cumsum(axis=0) - sizes, order)
    return order, Segments(bounds[: groups + 1])


def take_rows(column: Any, rows: Array | slice | None) -> Any:
    """Some rows of an array, a sparse matrix or a coded column. None selects them all."""
    if rows is None or column is None:
        return column
    if isinstance(column, Encoded):
        return Encoded(column.classes, take_rows(column.codes, rows))
    if isinstance(column, Categories):
        return Categories(column.values, take_rows(column.codes, rows))
    if is_sparse(column):
        return column.tocsr()[rows]
    if isinstance(rows, slice) or column.dtype.kind in "OT" or not column.flags.c_contiguous:
        return column[rows]
    taken = np.empty((len(rows), *column.shape[1:]), column.dtype)

    def gather(_: int, start: int, stop: int) -> None:
        column.take(rows[start:stop], axis=0, out=taken[start:stop], mode="clip")

    map_spans(gather, len(rows), count_spans(2 * taken.size))
    return taken


def tally(cells: Array, weights: Array | None, size: int) -> Array:
    """The weight in each of `size` cells."""
    return code_cells(cells, cells, weights, size, True)[:, HIT] + 0.0


def margins_by_segment(
    truth: Array, predicted: Array, weights: Array | None, classes: int, segments: Segments
) -> Array:
    """Each group's (tp, fn, fp) by class code, as (groups, 3, classes)."""
    if segments.count > 1:
        offsets = segments.offsets(classes)
        truth, predicted = offsets + truth, offsets + predicted
    margins = code_cells(truth, predicted, weights, segments.count * classes, True)
    return margins.reshape(segments.count, classes, -1)[..., :3].transpose(0, 2, 1) + 0.0


def sums_by_segment(
    terms: Terms,
    weights: Array | None,
    segments: Segments,
    parameters: Array | None = None,
    constants: Array | None = None,
) -> Array:
    """Each group's sums, as (groups, outputs, FIELDS). The settings are (groups, outputs)."""
    y, p, loss, parameter, value = terms
    if segments.count == 1:
        setting = parameter if parameters is None else np.array(parameters[0])
        constant = 0.0 if constants is None else np.array(constants[0])
        return fill_sums(y, p, weights, loss, value, setting, constant)[None]
    arrays = [
        None if array is None else plain(array, dtype)
        for array, dtype in zip((y, p, weights), term_dtypes(y, p), strict=True)
    ]
    # Spans cut through groups, so that one huge group still uses every thread.
    edges = np.linspace(0, len(y), min(count_spans(y.size), len(y)) + 1).astype(np.int64)
    cuts = np.union1d(segments.bounds, edges)
    groups, firsts = (
        segments.bounds.searchsorted(cuts[:-1], side="right") - 1,
        cuts.searchsorted(edges),
    )
    parts = np.zeros((len(groups), y.size // len(y), FIELDS))
    settings = [
        np.full(parts.shape[:2], default, FLOAT64) if given is None else given.take(groups, axis=0)
        for given, default in ((parameters, parameter), (constants, 0.0))
    ]
    kernel = segment_sums_kernel(loss, value)

    def fill(span: int) -> None:
        own = slice(firsts[span], firsts[span + 1])
        kernel(
            *arrays, cuts[own.start : own.stop + 1], parts[own], *(each[own] for each in settings)
        )

    run_tasks(fill, len(edges) - 1)
    return merged_sums(parts, groups, segments.count)
