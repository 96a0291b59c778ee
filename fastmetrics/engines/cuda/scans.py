"""Single passes over scores: the rows of a matrix, or a cut at a threshold."""

import functools
from collections.abc import Collection
from typing import Any

import torch

from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.arrays import CudaArray, tensor_of
from fastmetrics.engines.cuda.runtime import constants, launch

_FIELDS = ("label", *Scan._fields[:-1], "low", "total")
_TILE_CELLS = 4096


@functools.cache
def _slots(wanted: frozenset[str]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Each field's slot for the kernel, and the field in each slot."""
    wanted |= {"top", "low", "total"} if "sums" in wanted else set()
    names = ("fault", *(name for name in _FIELDS if name in wanted))
    return tuple(names.index(name) if name in names else 0 for name in _FIELDS), names


def _scan(
    scores: Any,
    places: Any,
    labels: Any,
    ignored: Any,
    wanted: frozenset[str],
    later_wins: bool,
    logits: bool,
) -> Any:
    width = scores.shape[-1]
    if scores.ndim > 3:
        scores = scores.reshape(len(scores), -1, width)
    strides, inner = scores.stride(), scores.shape[1]
    if scores.ndim == 2:
        strides, inner = (strides[0], 0, strides[1]), 1
    rows, (slots, names) = len(scores) * inner if places is None else len(places), _slots(wanted)
    out = torch.empty((len(names), rows), dtype=torch.float64, device=scores.device)
    # Threads lie along whichever axis is contiguous.
    columns = min(1 << (width - 1).bit_length(), 1024) if strides[2] == 1 else 1
    tile = min(_TILE_CELLS // columns, 256) if rows * columns > 1 << 20 else max(128 // columns, 1)
    launch(
        kernels.scan, (-(-rows // tile),), scores, places, labels, ignored, out,
        rows, inner, width, *strides, 0 if labels is None else labels.stride(0),
        slots, later_wins, logits, tile, columns,
    )  # fmt: skip
    return out, names


def scan_without_waiting(
    scores: CudaArray,
    labels: CudaArray,
    ignored: float | None,
    wanted: frozenset[str],
    logits: bool,
) -> tuple[CudaArray, tuple[str, ...]]:
    """(fields, rows), and the fields' names: the row's fault, its label, and the `wanted` ones.

    A fault is 3 for NaN, 2 for infinity, and 1 for minus infinity in every column.
    """
    mark = None if ignored is None else constants(scores.device, ignored)
    out, names = _scan(scores.tensor, None, labels.tensor, mark, wanted | {"label"}, False, logits)
    return CudaArray(out), names


def scan_rows(
    scores: CudaArray,
    codes: Any,
    wanted: Collection[str],
    later_wins: bool = False,
    logits: bool = False,
    keep: CudaArray | None = None,
) -> Scan | None:
    places = None if keep is None else keep.tensor.nonzero()[:, 0]
    labels = tensor_of(codes, scores.device)
    out, names = _scan(scores.tensor, places, labels, None, frozenset(wanted), later_wins, logits)
    fields, sums = dict(zip(names, out, strict=True)), None
    checks = [fields["fault"].amax()]
    if "sums" in wanted:
        checks += [fields["low"].amin(), fields["top"].amax(), (fields["total"] - 1).abs().amax()]
    fault, *sums = torch.stack(checks).tolist()
    found = (CudaArray(fields[name]) if name in wanted else None for name in Scan._fields[:-1])
    return None if fault else Scan._make((*found, tuple(sums) or None))


def softmax(logits: CudaArray) -> CudaArray | None:
    if scan_rows(logits, None, (), logits=True) is None:
        return None
    return CudaArray(logits.tensor.softmax(1, dtype=torch.float64))


def cut_scores(scores: CudaArray, cut: float | None) -> tuple[Any, float, float] | None:
    marks, facts = (None, scores.facts) if cut is None else scores.surveyed(cut)
    return facts and (marks, facts.low, facts.high)


def fit_half_precision(scores: CudaArray) -> tuple[bool, bool]:
    values = scores.tensor
    first, second = (bool((values.to(k) == values).all()) for k in (torch.bfloat16, torch.float16))
    return first, second
