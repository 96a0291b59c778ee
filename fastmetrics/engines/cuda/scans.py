"""Single passes over scores: the rows of a matrix, or a cut at a threshold."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import torch

from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.arrays import CudaArray, tensor_of
from fastmetrics.engines.cuda.runtime import constants, launch, working_on

_FIELDS = ("label", *Scan._fields[:-1], "low", "total")
_TILE_CELLS = 4096


@functools.cache
def _slots(wanted: frozenset[str]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Each field's slot for the kernel, and the field in each slot."""
    wanted |= {"top", "low", "total"} if "sums" in wanted else set()
    names = ("fault", *(name for name in _FIELDS if name in wanted))
    return tuple(names.index(name) if name in names else 0 for name in _FIELDS), names


class Scanner:
    """Scans class scores of one form, without waiting for the device.

    It gives (fields, rows): each row's fault, and the `names` after that. A fault is 3 for NaN, 2
    for infinity, and 1 for minus infinity in every column. The field "label" has the truth.
    """

    def __init__(
        self,
        scores: CudaArray,
        labels: Any,
        wanted: frozenset[str],
        logits: bool,
        later_wins: bool = False,
        ignored: float | None = None,
        places: torch.Tensor | None = None,
    ) -> None:
        values, width, device = scores.tensor, scores.shape[-1], scores.device
        values = values.reshape(len(values), -1, width) if values.ndim > 3 else values
        strides, inner, labels = values.stride(), values.shape[1], tensor_of(labels, device)
        if values.ndim == 2:
            strides, inner = (strides[0], 0, strides[1]), 1
        rows = len(values) * inner if places is None else len(places)
        slots, self.names = _slots(wanted)
        # Threads lie along whichever axis is contiguous.
        columns = min(1 << (width - 1).bit_length(), 1024) if strides[2] == 1 else 1
        tile = (
            min(_TILE_CELLS // columns, 256) if rows * columns > 1 << 20 else max(128 // columns, 1)
        )
        are_counts = wanted <= {"label", "best", "ahead"} and max(width, abs(ignored or 0)) < 2**24
        is_narrow = are_counts and (labels is None or not labels.is_floating_point())
        self.shape, self.dtype = (
            (len(self.names), rows),
            torch.float32 if is_narrow else torch.float64,
        )
        self.given, self.places, self.grid = (values, labels), places, (-(-rows // tile),)
        self.ignored = None if ignored is None else constants(device, ignored)
        stride = 0 if labels is None else labels.stride(0)
        self.rest = rows, inner, width, *strides, stride, slots, later_wins, logits, tile, columns

    def run(self, scores: torch.Tensor, labels: torch.Tensor | None) -> CudaArray:
        out = scores.new_empty(self.shape, dtype=self.dtype)
        launch(kernels.scan, self.grid, scores, self.places, labels, self.ignored, out, *self.rest)
        return CudaArray(out)

    def first(self) -> CudaArray:
        """Of the arrays that it was made for, which it then lets go of."""
        (values, labels), self.addresses = self.given, [*map(_address, self.given)]
        del self.given
        return self.run(values, labels)

    def repeats(self, y_true: Any, y_pred: Any) -> Callable[[Any, Any], CudaArray | None] | None:
        """If it read these two in place: a function that scans others like them, or declines."""
        if not type(y_true) is type(y_pred) is torch.Tensor or y_pred.is_neg():
            return None
        if self.addresses != [y_pred.data_ptr(), y_true.data_ptr()]:
            return None
        form, device = _form(y_true, y_pred), y_pred.device

        def again(y: Any, p: Any) -> CudaArray | None:
            if not type(y) is type(p) is torch.Tensor or p.is_neg() or _form(y, p) != form:
                return None
            with working_on(device):
                return self.run(p, y)

        return again


def _address(tensor: torch.Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


def _form(y: torch.Tensor, p: torch.Tensor) -> Any:
    return y.shape, y.stride(), y.dtype, y.device, p.shape, p.stride(), p.dtype, p.device


def scan_rows(
    scores: CudaArray,
    codes: Any,
    wanted: Collection[str],
    later_wins: bool = False,
    logits: bool = False,
    keep: CudaArray | None = None,
) -> Scan | None:
    places = None if keep is None else keep.tensor.nonzero()[:, 0]
    scanner = Scanner(scores, codes, frozenset(wanted), logits, later_wins, None, places)
    fields = dict(zip(scanner.names, scanner.first().tensor, strict=True))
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
