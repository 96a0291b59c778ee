"""Finds the classes of labels, and counts pairs of them."""

from typing import Any

import numpy as np
import torch

from fastmetrics.basics import Array
from fastmetrics.engines import terms
from fastmetrics.engines.cpu.counts import fits_densely
from fastmetrics.engines.cpu.kernels.sums import LOSS
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.arrays import CudaArray, PresumedMarks, tensor_of, translate, wrapped
from fastmetrics.engines.cuda.cells import Cells
from fastmetrics.engines.cuda.runtime import BLOCK, download, launch, programs_for
from fastmetrics.engines.cuda.sums import codes_of, sum_terms
from fastmetrics.engines.devices import HostOnlyError
from fastmetrics.engines.groups import Groups

_BINS = 32  # labels below this are counted in registers
_SQUARE_CELLS = 1 << 16
PRESUMED_ROWS = 1 << 22  # from here, a look at a sample costs less than a pass


def _range(*columns: CudaArray) -> tuple[int, int]:
    """The least label and the width of the range."""
    found: list[Any] = [each.facts for each in columns]
    if any(
        facts is None or facts.fractions or max(-facts.low, facts.high) >= 2**53 for facts in found
    ):
        raise HostOnlyError
    low = int(min(facts.low for facts in found))
    return low, int(max(facts.high for facts in found)) - low + 1


def mark_binary(values: CudaArray) -> CudaArray | None:
    if values.dtype == bool:
        return values
    marks, facts = values.surveyed(0.5)
    return marks if facts and not facts.fractions and facts.low >= 0 and facts.high <= 1 else None


def number_keys(column: CudaArray) -> tuple[Array, CudaArray, Array]:
    """The distinct whole numbers, each row's code, and their numbers of rows."""
    low, width = _range(column)
    if width > 2 * len(column) + 512:
        found, codes, sizes = torch.unique(column.tensor.long(), True, True, True)
        return download(found).astype(column.dtype), CudaArray(codes), download(sizes)
    sizes = download(Cells((None, None, column.tensor), (1, 1, width), low).counts()).ravel()
    present = np.flatnonzero(sizes)
    is_code = not low and len(present) == width and column.dtype.kind == "i"
    codes = column if is_code else translate(column, (sizes != 0).cumsum() - 1, low)
    return (present + low).astype(column.dtype), codes, sizes[present]


def encode(column: CudaArray) -> tuple[Array, CudaArray]:
    both = np.array([0, 1], column.dtype)
    if len(column) >= PRESUMED_ROWS and column.dtype != bool:
        sample = column[:: len(column) // 1024 | 1].host()
        if np.array_equal(np.unique(sample), both):
            return both, PresumedMarks(column)
    marks = mark_binary(column)
    if marks is not None and _range(column) == (0, 2):
        return both, marks
    classes, codes, _ = number_keys(column)
    return classes, codes


def _quick_margins(y: torch.Tensor, p: torch.Tensor) -> Array | None:
    """(3, _BINS - 1), unless there is some other label."""
    out, grid = y.new_zeros(3 * _BINS + 1, dtype=torch.int64), (programs_for(len(y)),)
    launch(kernels.count_margins, grid, y, p, out, len(y), y.stride(0), p.stride(0), _BINS, BLOCK)
    found = download(out)
    return None if found[-1] else found[:-1].reshape(3, _BINS)[:, :-1]


def _cells(
    y: Any, p: Any, weights: Any, groups: Groups | None, low: int, width: int, square: bool
) -> Array:
    """(groups, rows, width) of tensors of labels. A table is int64 unless there are weights."""
    codes, count = codes_of(groups, y.device), 1 if groups is None else groups.count
    if square or count * width * width <= _SQUARE_CELLS:
        cells = Cells((codes, y, p), (count, width, width), low)
        table = download(cells.counts() if weights is None else cells.sums(weights))
        if square:
            return table
        wrong = table * ~np.eye(width, dtype=bool)
        return np.stack([table.diagonal(0, 1, 2), wrong.sum(axis=2), wrong.sum(axis=1)], 1) + 0.0
    marks = (y != p) if y.dtype == p.dtype else (y.double() != p.double())
    true, given = (
        Cells((codes, marks.long() + low, own), (count, 2, width), low) for own in (y, p)
    )
    return download(torch.cat([true.sums(weights), given.sums(weights)[:, 1:]], 1))


def _tensors(*arrays: Any) -> list[Any]:
    device = next(each.device for each in arrays if isinstance(each, CudaArray))
    return [tensor_of(each, device) for each in arrays]


def count_codes(
    y: Any, p: Any, weights: Any, groups: Groups | None, width: int, square: bool
) -> Array:
    y, p, weights = _tensors(y, p, weights)
    if weights is groups is None and not square and width < _BINS:
        margins = _quick_margins(y, p)
        if margins is None or margins[:, width:].any():
            raise HostOnlyError
        return margins[:, :width] + 0.0
    cells = _cells(y, p, weights, groups, 0, width, square)
    return cells[0] if groups is None else cells


def count_labels(
    y: CudaArray, p: CudaArray, weights: Any, groups: Groups | None, square: bool
) -> tuple[Array, Array] | None:
    low, quick = 0, _quick_margins(y.tensor, p.tensor)
    if quick is not None:
        labels = np.flatnonzero(quick.any(axis=0))
        if weights is groups is None and not square:
            return labels, quick[:, labels] + 0.0
        if weights is groups is None and len(labels) == 2:
            (first, last), (missed, mistaken), _ = quick[:, labels]
            return labels, np.array([[first, missed], [mistaken, last]])
        width = int(labels[-1]) + 1
    else:
        low, width = _range(y, p)
    size = width * (width if square else 4)
    if not fits_densely(size * (1 if groups is None else groups.count), len(y)):
        return None
    cells = _cells(y.tensor, p.tensor, tensor_of(weights, y.device), groups, low, width, square)
    if quick is None:  # a row without weight names its classes too
        seen = (
            cells if weights is None else _cells(y.tensor, p.tensor, None, None, low, width, False)
        )
        is_square = square and weights is None
        labels = np.flatnonzero(seen.any(axis=(0, 1)) | (is_square and seen.any(axis=(0, 2))))
    cells = cells[:, labels][..., labels] if square else cells[..., labels]
    return labels + low, cells[0] if groups is None else cells


def count_matches(y: Any, p: Any, weights: Any, groups: Groups | None) -> Array:
    first, second, own = _tensors(y, p, weights)
    if own is groups is None and (quick := _quick_margins(first, second)) is not None:
        return quick[:2].sum(axis=1) + 0.0
    _range(wrapped(first), wrapped(second))
    wrong = first != second if first.dtype == second.dtype else first.double() != second.double()
    cells = Cells(
        (codes_of(groups, wrong.device), None, wrong), (groups.count if groups else 1, 1, 2)
    )
    matches = download(cells.sums(own))[:, 0]
    return matches[0] if groups is None else matches


def count_marks(
    y: Any, p: Any, weights: Any, groups: Groups | None, by_row: Any = None
) -> tuple[Array, Array]:
    if by_row is not None:
        raise HostOnlyError
    first, second = _tensors(y, p)
    parts = first & second, first & ~second, second & ~first
    sums = [sum_terms(CudaArray(each), None, weights, groups, terms.truth) for each in parts]
    wrong = CudaArray((first != second).any(1))
    matches = count_matches(CudaArray(torch.zeros_like(wrong.tensor)), wrong, weights, groups)
    return np.stack([each[..., LOSS] for each in sums], axis=-2), matches
