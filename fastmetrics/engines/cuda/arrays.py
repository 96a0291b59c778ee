"""Tensors behind NumPy's interface, and the calls that only move or mark rows."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from fastmetrics.basics import Array, cached
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.runtime import (
    BLOCK,
    constants,
    download,
    launch,
    programs_for,
    upload,
)
from fastmetrics.engines.devices import DeviceArray, HostOnlyError, cuda_engine

_NAMES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
_NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TORCH_TYPES = {kind: own for own, kind in _NUMPY_TYPES.items()}
_TORCH_TYPES |= {np.dtype("u2"): torch.int32, np.dtype("u4"): torch.int64}
_NUMPY_TYPES[torch.bfloat16] = np.dtype(np.float32)  # as it is read on the host
# PyTorch has few operations for these, so they are widened. Huge values are left to the host.
_WIDENED = {torch.uint16: "u2", torch.uint32: "u4", torch.uint64: "u8"}


class Facts(NamedTuple):
    low: float
    high: float
    least: float  # of the sizes but zero
    fractions: bool


def _operation(function: Callable[..., Any]) -> Any:
    def apply(self: "CudaArray", *others: Any) -> Any:
        return _result(function(self.tensor, *(_operand(each, self.tensor) for each in others)))

    return apply


def _widely(function: Callable[..., Any]) -> Any:
    """PyTorch would keep a narrow integer type beside a number, and overflow."""
    return lambda own, other: function(
        own.double() if own.is_floating_point() else own.long(), other
    )


def _comparison(function: Callable[..., Any]) -> Any:
    """PyTorch would round a number to the tensor's own type."""

    def compare(self: "CudaArray", other: Any) -> Any:
        own, other = self.tensor, _operand(other, self.tensor)
        is_exact = isinstance(other, torch.Tensor) or other in (0, 1)
        if not is_exact and own.dtype != (torch.int64 if type(other) is int else torch.float64):
            own = own.double()
        return _result(function(own, other))

    return compare


def _reduction(name: str) -> Any:
    def reduce(self: "CudaArray", axis: int | None = None, dtype: Any = None) -> Any:
        own = self.tensor if dtype is None else self.astype(dtype).tensor
        own = own.view(torch.uint8) if own.dtype == torch.bool and name == "argmax" else own
        return _result(getattr(torch, name)(own, *[axis] * (axis is not None)))

    return reduce


class CudaArray(DeviceArray):
    """`dtype` is what the values would have on the host. It lives for one call."""

    def __init__(self, tensor: torch.Tensor, dtype: np.dtype | None = None) -> None:
        self.tensor, self.dtype = tensor, dtype or _NUMPY_TYPES[tensor.dtype]
        self.shape, self.device = tuple(tensor.shape), tensor.device
        self.ndim = len(self.shape)

    engine = property(lambda _: cuda_engine())
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    T = property(lambda self: self.transpose(range(self.ndim)[::-1]))
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __gt__ = _comparison(operator.lt), _comparison(operator.gt)
    __le__, __ge__ = _comparison(operator.le), _comparison(operator.ge)
    __and__, __or__ = _operation(operator.and_), _operation(operator.or_)
    __invert__, __abs__ = _operation(operator.invert), _operation(torch.abs)
    __add__, __mul__ = _operation(_widely(operator.add)), _operation(_widely(operator.mul))
    any, all, sum = _reduction("any"), _reduction("all"), _reduction("sum")
    min, max, argmax = _reduction("amin"), _reduction("amax"), _reduction("argmax")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        keys = tuple(_operand(each, self.tensor) for each in (key if type(key) is tuple else [key]))
        found = self.tensor[keys]
        return CudaArray(found, self.dtype) if found.ndim else found.item()

    def __reduce__(self) -> Any:
        return np.asarray, (self.host(),)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, dtype: Any = None) -> Any:
        return self._call(ufunc, [each.astype(dtype) for each in inputs] if dtype else inputs)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        return self._call(None if options else function, inputs)

    def _call(self, function: Any, inputs: Sequence[Any]) -> Any:
        if function not in _FUNCTIONS:
            raise HostOnlyError(function)
        return _result(_FUNCTIONS[function](*(_operand(each, self.tensor) for each in inputs)))

    def host(self) -> Array:
        narrow = self.tensor.dtype == torch.bfloat16
        return download(self.tensor.float() if narrow else self.tensor).astype(
            self.dtype, copy=False
        )

    def tolist(self) -> Any:
        return self.host().tolist()

    def item(self, index: int) -> Any:
        return self.tensor[np.unravel_index(index, self.shape)].item()

    def reshape(self, *shape: Any, order: str = "C") -> "CudaArray":
        return CudaArray(self.tensor.reshape(*shape), self.dtype)

    def ravel(self) -> "CudaArray":
        return self.reshape(-1)

    def transpose(self, order: Sequence[int]) -> "CudaArray":
        return CudaArray(self.tensor.permute(*order), self.dtype)

    def repeat(self, times: int) -> "CudaArray":
        return CudaArray(self.tensor[:, None].expand(-1, times).reshape(-1), self.dtype)

    def astype(self, dtype: Any, copy: bool = True) -> "CudaArray":
        if not copy and self.dtype == dtype:
            return self
        return CudaArray(self.tensor.to(_TORCH_TYPES[np.dtype(dtype)], copy=copy), np.dtype(dtype))

    def surveyed(self, cut: float | None) -> tuple["CudaArray | None", Facts | None]:
        """Which values are from `cut` up; and the facts, unless a value is not finite."""
        tensor, marks = self.tensor, None
        if cut is None and tensor.ndim > 1:  # then the order is free
            tensor = tensor.permute(*sorted(range(tensor.ndim), key=tensor.stride, reverse=True))
        flat, programs = tensor.reshape(-1), programs_for(self.size)
        if cut is not None:
            marks = torch.empty(self.shape, dtype=torch.bool, device=self.device)
        out, limit = (
            flat.new_empty((4, programs), dtype=torch.float64),
            constants(self.device, cut or 0),
        )
        launch(
            kernels.survey, (programs,), flat, marks, limit, out, len(flat), flat.stride(0), BLOCK
        )
        low, high, least, flaws = download(out).max(axis=1).tolist()
        low, least = -low, -least
        if self.dtype.kind in "iu" and max(-low, high) >= 2**53:
            raise HostOnlyError
        facts = Facts(
            float(low), float(high), min(least, 1.0) if self.dtype.kind != "f" else least, flaws > 0
        )
        self.__dict__["facts"] = None if flaws > 1 else facts
        return None if marks is None else CudaArray(marks), self.__dict__["facts"]

    @cached
    def facts(self) -> Facts | None:
        return self.surveyed(None)[1]


class PresumedMarks(CudaArray):
    """Labels that a sample shows to be 0 and 1. A sum checks the rest in its own pass."""

    def __init__(self, labels: CudaArray) -> None:
        self.labels, self.dtype, self.ndim = labels, np.dtype(bool), 1
        self.shape, self.device = labels.shape, labels.device

    @cached
    def tensor(self) -> torch.Tensor:
        marks, facts = self.labels.surveyed(0.5)
        if marks is None or facts is None or facts.fractions or facts[:2] != (0, 1):
            raise HostOnlyError
        return marks.tensor


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.isfinite: torch.isfinite,
    np.floor: torch.floor,
    np.logical_not: torch.logical_not,
    np.subtract: torch.sub,
    np.moveaxis: torch.moveaxis,
    np.tile: lambda values, times: values.repeat(times),
    np.column_stack: lambda columns: torch.column_stack([each.tensor for each in columns]),
}


def _operand(value: Any, beside: torch.Tensor) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return tensor_of(value, beside.device) if isinstance(value, (np.ndarray, CudaArray)) else value


def _result(tensor: torch.Tensor) -> Any:
    return CudaArray(tensor) if tensor.ndim else tensor.item()


def tensor_of(values: Any, device: torch.device) -> Any:
    """None stays None."""
    return None if values is None else wrapped(values, device).tensor


def wrapped(data: Any, device: torch.device | None = None) -> CudaArray:
    """A tensor, a host array or anything with DLPack, on `device` if that is given."""
    if isinstance(data, CudaArray):
        return (
            data if device in (None, data.device) else CudaArray(data.tensor.to(device), data.dtype)
        )
    if isinstance(data, np.ndarray):
        if data.dtype.kind not in "iubf" or data.itemsize > 8 or not data.dtype.isnative:
            raise HostOnlyError
        data = upload(data, device)
    elif not isinstance(data, torch.Tensor):
        if not torch.cuda.is_available():
            raise HostOnlyError
        if any(stride < 0 for stride in getattr(data, "strides", ())):  # PyTorch would abort
            data = data.copy()
        try:
            data = torch.from_dlpack(data)
        except (BufferError, RuntimeError, TypeError) as error:
            raise HostOnlyError from error
    if data.layout != torch.strided or data.is_nested or data.is_quantized or data.is_complex():
        raise HostOnlyError
    if data.requires_grad or data.is_neg():
        data = data.detach().resolve_neg()
    if device is not None and data.device != device:
        data = data.to(device)
    if data.dtype in _NUMPY_TYPES:
        return CudaArray(data)
    if data.dtype not in _WIDENED:
        return CudaArray(data.float())
    kind = torch.float64 if data.dtype == torch.uint64 else torch.int64
    return CudaArray(data.to(kind), np.dtype(_WIDENED[data.dtype]))


def concatenated(arrays: Sequence[Any], axis: int = 0) -> CudaArray:
    device = next(each.device for each in arrays if isinstance(each, CudaArray))
    own = [wrapped(each, device) for each in arrays]
    if len(own) == 1:
        return own[0]
    dtype = functools.reduce(np.promote_types, {each.dtype for each in own})
    tensors = [each.tensor for each in own]
    if len({each.dtype for each in tensors}) > 1:
        tensors = [each.to(_TORCH_TYPES.get(dtype, torch.float64)) for each in tensors]
    return CudaArray(torch.cat(tensors, axis), dtype)


def copied(array: CudaArray, dtype: Any = None) -> CudaArray:
    return CudaArray(array.tensor.clone(), array.dtype) if dtype is None else array.astype(dtype)


def look_up(table: Array, codes: CudaArray, low: int = 0) -> CudaArray:
    """``table[codes - low]``, for codes that were checked."""
    places = (codes.tensor.long() - low).clamp_(0, len(table) - 1)
    return CudaArray(tensor_of(table, codes.device)[places], table.dtype)


def translate(values: CudaArray, lookup: Array, low: int = 0) -> CudaArray:
    return look_up(lookup.astype(np.int32), values, low)


def mark_other_than(values: CudaArray, unwanted: Any) -> CudaArray:
    if isinstance(unwanted, str):
        raise HostOnlyError
    return values != unwanted if unwanted == unwanted else values == values


def mark_classes(codes: CudaArray, start: int, stop: int) -> CudaArray:
    return CudaArray(torch.arange(start, stop, device=codes.device)[:, None] == codes.tensor)


def keep_rows(values: Any, keep: CudaArray) -> CudaArray:
    return wrapped(values, keep.device)[keep]


def stand_ins(counts: CudaArray) -> CudaArray:
    rows = torch.arange(len(counts), device=counts.device)
    return CudaArray(torch.where(counts.tensor, rows, counts.argmax()))
