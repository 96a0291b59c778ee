"""What the rest of the package knows of engines other than the CPU. It imports none until needed.

A route first tries its work with `DeviceArray` in place of NumPy's arrays. Whatever the device
can't do or finds wrong raises `HostOnlyError`, and the route then starts again on copies in main
memory. So the CPU engine is the one judge of bad input, and the words of every error are its own.
"""

import contextlib
import functools
import importlib
import importlib.util
from typing import Any, NoReturn

import numpy as np

from fastmetrics.engines import cpu

_DLPACK_CUDA = 2


class HostOnlyError(Exception):
    """It is no `ValueError`, so that nothing takes it for a verdict on the input."""


def host_only(*_: Any, **__: Any) -> NoReturn:
    raise HostOnlyError


class DeviceArray:
    """Numbers on a device, with the part of NumPy's interface that readers and states use."""

    engine: Any
    __array__ = __bool__ = __iter__ = __neg__ = __setitem__ = __sub__ = __truediv__ = host_only

    def __getitem__(self, key: Any) -> Any:
        raise HostOnlyError

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError if name.startswith("_") or name == "iloc" else HostOnlyError)(name)


ARRAYS: Any = (np.ndarray, DeviceArray)


def engine_of(*arrays: Any) -> Any:
    """That of any which is on a device."""
    for array in arrays:
        if isinstance(array, DeviceArray):
            return array.engine
    return cpu


def on_host(value: Any) -> Any:
    return value.host() if isinstance(value, DeviceArray) else value


@functools.cache
def _may_be_on_gpu(kind: type) -> bool:
    return kind is not np.ndarray and hasattr(kind, "__dlpack_device__")


def is_on_gpu(data: Any) -> bool:
    if not _may_be_on_gpu(data.__class__):
        return False
    if (is_cuda := getattr(data, "is_cuda", None)) is not None:
        return is_cuda
    with contextlib.suppress(BufferError, TypeError, ValueError):  # as when spread over devices
        return data.__dlpack_device__()[0] == _DLPACK_CUDA
    return False


@functools.cache
def cuda_engine() -> Any:
    """None without PyTorch or Triton."""
    if importlib.util.find_spec("torch") is None or importlib.util.find_spec("triton") is None:
        return None
    return importlib.import_module("fastmetrics.engines.cuda")
