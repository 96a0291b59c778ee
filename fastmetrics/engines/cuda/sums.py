"""Sums terms over rows."""

import functools
import math
from typing import Any

import numpy as np
import torch

from fastmetrics.basics import Array
from fastmetrics.engines import terms
from fastmetrics.engines.cpu.kernels.sums import FIELDS, LOSS, MASS, ORIGIN, ROWS, SECOND
from fastmetrics.engines.cpu.sums import merge_sums
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.arrays import CudaArray, PresumedMarks, tensor_of
from fastmetrics.engines.cuda.cells import Cells
from fastmetrics.engines.cuda.programs import program_of
from fastmetrics.engines.cuda.runtime import (
    BLOCK,
    PROGRAMS,
    constants,
    download,
    launch,
    programs_for,
)
from fastmetrics.engines.devices import HostOnlyError
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.terms import RowTerm, select

_MAX_GRID = 65_535


def codes_of(groups: Groups | None, device: torch.device) -> torch.Tensor | None:
    if groups is not None and groups.each:
        return torch.arange(groups.count * groups.each, device=device) // groups.each
    return None if groups is None else tensor_of(groups.codes, device)


@functools.cache
def _adapted(row_term: RowTerm, has_p: bool, on_marks: bool) -> Any:
    def adapted(y: float, p: float, parameter: float, constant: float) -> float:
        value = row_term(y, p if has_p else constant, parameter)
        return select((y == 0.0) | (y == 1.0), value, math.nan) if on_marks else value

    return adapted


@functools.lru_cache(maxsize=1024)
def _loaded(device: torch.device, row_term: RowTerm | None, *fixed: Any) -> tuple[Any, Any]:
    """A term's constants and steps. `fixed` are `_adapted`'s flags, and then its last arguments."""
    if row_term is None:
        return None, ()
    program = program_of(_adapted(row_term, *fixed[:2]), 2, *fixed[2:])
    return constants(device, *program.constants), program.steps


def terms_of(
    y: Any,
    p: Any,
    row_term: RowTerm,
    parameter: float,
    constant: float = 0.0,
    dtype: Any = torch.float64,
) -> Any:
    """Each value's term, flat, for tensors."""
    table, steps = _loaded(y.device, row_term, p is not None, False, parameter, constant)
    y, p = (each.reshape(-1) for each in (y, y if p is None else p))
    out, strides = y.new_empty(len(y), dtype=dtype), (y.stride(0), p.stride(0))
    launch(
        kernels.write_terms,
        (programs_for(len(y)),),
        y,
        p,
        table,
        out,
        len(y),
        *strides,
        steps,
        BLOCK,
    )
    return out


def term_values(y: Any, p: CudaArray, row_term: RowTerm, parameter: float) -> CudaArray:
    values = terms_of(tensor_of(y, p.device), p.tensor, row_term, parameter)
    return CudaArray(values.view(len(p), -1))


def _strides(tensor: torch.Tensor | None) -> tuple[int, ...]:
    return (0, 0) if tensor is None else (*tensor.stride(), 0)[:2]


def sum_terms(
    y: Any,
    p: Any,
    weights: Any,
    groups: Groups | None,
    loss: RowTerm,
    value: RowTerm | None = None,
    parameter: float = 0.0,
    constant: float = 0.0,
) -> Array:
    device = (y if isinstance(y, CudaArray) else p).device
    if presumed := type(y) is PresumedMarks and groups is None:
        y = y.labels
    y, p, weights = (tensor_of(each, device) for each in (y, p, weights))
    if groups is not None:
        return _sum_by_group(y, p, weights, groups, loss, value, parameter)
    rows, outputs = len(y), 1 if y.ndim == 1 else y.shape[1]
    columns = min(1 << (outputs - 1).bit_length(), 32)
    if (across := -(-outputs // columns)) > _MAX_GRID:
        raise HostOnlyError
    down = min(programs_for(rows, BLOCK // columns), max(PROGRAMS // across, 1))
    losses, values = (
        _loaded(device, each, p is not None, presumed, parameter, constant)
        for each in (loss, value)
    )
    out = torch.empty((down, outputs, SECOND + 1), dtype=torch.float64, device=device)
    launch(
        kernels.add_sums, (down, across), y, p, weights, losses[0], values[0], out,
        rows, outputs, *_strides(y), *_strides(p), _strides(weights)[0],
        losses[1], values[1], BLOCK // columns, columns,
    )  # fmt: skip
    sums = merge_sums(download(out))
    if presumed and not np.isfinite(sums[:, LOSS]).all():
        raise HostOnlyError
    sums[:, ROWS] = rows
    return sums


def _sum_by_group(
    y: Any,
    p: Any,
    weights: Any,
    groups: Groups,
    loss: RowTerm,
    value: RowTerm | None,
    parameter: float,
) -> Array:
    outputs, codes = y.numel() // len(y), codes_of(groups, y.device)
    if outputs > 1 and codes is not None:
        codes = (codes.long()[:, None] * outputs + torch.arange(outputs, device=y.device)).view(-1)
        weights = None if weights is None else weights.repeat_interleave(outputs)
    cells = Cells((codes, None, None), (groups.count * outputs, 1, 1))

    def total(values: Any, own: Any = weights) -> Any:
        return cells.sums(values if own is None else values * own).view(-1)

    sizes = None if weights is None else weights.double().abs()
    fields = [total(terms_of(y, p, loss, parameter)), cells.sums(weights).view(-1)]
    fields.append(fields[-1] if weights is None else cells.sums(sizes).view(-1))
    if value is not None:
        values, mass = terms_of(y, p, value, parameter), fields[MASS].clamp(min=2.0**-1022)
        origin, places = total(values, sizes) / mass, codes.long()  # type: ignore[union-attr]
        origin += total(values - origin[places], sizes) / mass  # now exact for a constant
        offsets = values - origin[places]
        fields[ORIGIN:] = origin, total(offsets), total(offsets * offsets)
    sums = np.zeros((groups.count, outputs, FIELDS))
    sums[..., : len(fields)] = download(torch.stack(fields, 1)).reshape(groups.count, outputs, -1)
    if not np.isfinite(sums).all():
        raise HostOnlyError
    sums[..., ROWS] = groups.sizes[:, None]
    return sums


def largest_errors(y: CudaArray, p: CudaArray, groups: Groups | None) -> Any:
    errors = terms_of(y.tensor, p.tensor, terms.absolute, 0.0)
    if groups is None:
        return errors.amax().item()
    cells = Cells((codes_of(groups, y.device), None, None), (groups.count, 1, 1))
    return download(cells.largest(errors)).ravel()


def sum_gaps(
    outcomes: Any, probabilities: CudaArray, weights: Any, groups: Groups | None, bins: int
) -> Array | None:
    facts, device = probabilities.facts, probabilities.device
    if facts is None or facts.low < 0 or facts.high > 1:
        return None
    shares, weights = probabilities.tensor.double().contiguous(), tensor_of(weights, device)
    found = torch.bucketize(shares, tensor_of(np.arange(1, bins) / bins, device), out_int32=True)
    cells = Cells((codes_of(groups, device), None, found), (groups.count if groups else 1, 1, bins))
    gaps = tensor_of(outcomes, device).double() - shares
    fields = cells.sums(gaps if weights is None else gaps * weights), cells.sums(weights)
    sums = download(torch.stack(fields, -1))[:, 0]
    return sums[0] if groups is None else sums
