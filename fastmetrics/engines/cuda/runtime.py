"""Launches kernels, and keeps to the device and the stream of the user's tensors."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from fastmetrics.basics import Array
from fastmetrics.engines.cuda import kernels

BLOCK = 512
PROGRAMS = 2112  # the same on every card, so that sums repeat bit for bit
_started: dict[Any, Any] = {}


def programs_for(rows: int, block: int = BLOCK) -> int:
    return max(min(-(-rows // (8 * block)), PROGRAMS), 1)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any) -> None:
    """No argument may be a float, which the card would take as float32. See `constants`."""
    # Triton takes longer to find a compiled kernel than to start it, so repeats skip that.
    form = [(a.dtype, a.data_ptr() & 15) if isinstance(a, torch.Tensor) else a for a in arguments]
    key = kernel, grid, next(a for a in arguments if a is not None).get_device(), *form
    if (start := _started.get(key)) is not None:
        start(*arguments)
    elif (compiled := kernel[grid](*arguments, enable_fp_fusion=False)) is not None:
        if len(_started) > 1024:
            _started.clear()
        _started[key] = compiled[(*grid, 1, 1)[:3]]


def upload(values: Array, device: torch.device) -> torch.Tensor:
    """Without waiting for the device. The copy is ours, so nobody can change it meanwhile."""
    return torch.from_numpy(np.array(values, order="C")).to(device, non_blocking=True)


@functools.lru_cache(maxsize=1024)
def _constants(values: bytes, device: torch.device) -> torch.Tensor:
    return torch.frombuffer(bytearray(values), dtype=torch.float64).to(device)  # for any stream


def constants(device: torch.device, *values: float) -> torch.Tensor:
    """Floats for a kernel to load as float64."""
    return _constants(np.array([*values, 0.0]).tobytes(), device)


def download(tensor: torch.Tensor) -> Array:
    return tensor.cpu().numpy()


@functools.cache
def is_usable(device: torch.device) -> bool:
    """Triton needs a recent card, and a C compiler for its launcher."""
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    with working_on(device):
        cell = torch.zeros(1, dtype=torch.int64, device=device)
        try:
            launch(kernels.touch, (1,), cell)
        except Exception:
            return False
    return True


@functools.cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=-1)


@contextlib.contextmanager
def _aside(device: torch.device) -> Iterator[None]:
    with torch.cuda.stream(stream := _side_stream(device)):
        try:
            yield
        finally:
            stream.synchronize()


class working_on:
    """A context with `device` current. Work that is done `aside` waits for none of the user's."""

    def __init__(self, device: torch.device, aside: bool = False) -> None:
        self.device, self.inner = device, None
        if device.type == "cuda" and (aside or device.index != torch.cuda.current_device()):
            self.inner = _aside(device) if aside else torch.cuda.device(device)

    def __enter__(self) -> None:
        if self.inner is not None:
            self.inner.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if self.inner is not None:
            self.inner.__exit__(kind, error, trace)
        if isinstance(error, torch.OutOfMemoryError):
            raise MemoryError(
                f"{self.device} ran out of memory. The call changed nothing, and an accumulator "
                "keeps its rows. Free some memory and call again, or pass tensors on the CPU. "
                "With exact=False, ranking metrics keep no scores."
            ) from error


def marker(device: torch.device) -> Any:
    """An event at this point of the current stream."""
    (event := torch.Event(device)).record()
    return event
