"""These tests run on a card if there is one, and otherwise on CPU tensors in the interpreter."""

import os
import types

import numpy as np
import pytest

from fastmetrics.engines import devices
from fastmetrics.inputs import containers

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
on_a_card = pytest.mark.skipif(INTERPRETED, reason="needs a GPU")


def tensor(values, dtype=None):
    """Whatever is no array of numbers stays as it is."""
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "iubf"
    return torch.from_numpy(values.copy()).to(DEVICE, dtype) if is_numeric else values


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    """Has the arguments of all `launches`, and the sizes of all `copies` of inputs to the host."""
    from fastmetrics.engines import cuda
    from fastmetrics.engines.cuda import arrays, counts, kernels, runtime

    seen = types.SimpleNamespace(launches=[], copies=[])
    if INTERPRETED:
        finished = types.SimpleNamespace(query=lambda: True, synchronize=lambda: None)
        monkeypatch.setattr(devices, "is_on_gpu", lambda data: isinstance(data, torch.Tensor))
        monkeypatch.setattr(cuda, "is_usable", lambda _: True)
        monkeypatch.setattr(cuda, "marker", lambda _: finished)
        monkeypatch.setattr(runtime, "PROGRAMS", 2)
    monkeypatch.setattr(counts, "PRESUMED_ROWS", 2048)

    class Watched:
        def __init__(self, name, kernel):
            self.name, self.kernel = name, kernel

        def __getitem__(self, grid):
            def launch(*arguments, **options):
                assert options == {"enable_fp_fusion": False}
                assert not any(isinstance(each, (float, np.generic)) for each in arguments)
                seen.launches.append((self.name, arguments))
                with np.errstate(all="ignore"):
                    return self.kernel[grid](*arguments, **options)

            return launch

    for name, kernel in vars(kernels).copy().items():
        if isinstance(kernel, triton.runtime.KernelInterface) and not name.startswith("_"):
            monkeypatch.setattr(kernels, name, Watched(name, kernel))
    read, host = containers._from_tensor, arrays.CudaArray.host

    def copied(data, name):
        seen.copies.append(data.numel())
        return read(data, name)

    def hosted(array):
        if array.tensor.is_contiguous() and array.size > 50:  # not a sample
            seen.copies.append(array.size)
        return host(array)

    readers = [(*each[:2], copied) if each[2] is read else each for each in containers._READERS]
    monkeypatch.setattr(containers, "_READERS", readers)
    monkeypatch.setattr(containers, "_from_tensor", copied)
    monkeypatch.setattr(arrays.CudaArray, "host", hosted)
    containers._reader.cache_clear()
    yield seen
    containers._reader.cache_clear()
