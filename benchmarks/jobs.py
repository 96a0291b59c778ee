"""What a benchmark job is, and the data and floor that jobs share."""

import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

import fastmetrics as fm
from fastmetrics.engines.cpu.rows import count_spans, map_spans

OURS, SKLEARN, FLOOR = "fastmetrics", "scikit-learn", "bare read"
Calls = dict[str, Callable[[], Any]]


class Job(NamedTuple):
    section: str
    name: str
    contenders: tuple[str, ...]  # ours first
    calls: Callable[[], Calls]  # builds the data, outside the timer
    target: float | None = None  # the fastest other contender's time over ours
    tolerance: float | None = 1e-9  # on values; None where contenders do different work

    def __str__(self) -> str:
        return f"{self.section}: {self.name}"


def binary(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Balanced labels and smooth probabilities."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    return y, 1 / (1 + np.exp(0.5 - y - rng.normal(size=rows)))


def classes(rows: int, count: int = 10) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.integers(0, count, rows)
    return y, np.where(rng.random(rows) < 0.7, y, rng.integers(0, count, rows))


def values(rows: int | tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.gamma(4, size=rows) + 0.5
    return y, y * rng.uniform(0.6, 1.4, rows)


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that `call` has allocated at any moment."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@numba.njit(nogil=True)
def _fold(first: np.ndarray, second: np.ndarray) -> int:
    folded = 0
    for index in range(len(first)):
        folded ^= first[index] ^ second[index]
    return folded


def bare_read(first: np.ndarray, second: np.ndarray) -> Callable[[], Any]:
    """Reads two equally long arrays of 8-byte values on our threads, and does nothing else."""
    a, b = first.ravel().view(np.int64), second.ravel().view(np.int64)
    return lambda: map_spans(lambda _, i, j: _fold(a[i:j], b[i:j]), len(a), count_spans(len(a)))


def streamed(metric: str, y: np.ndarray, p: np.ndarray, size: int) -> float:
    stream = fm.Accumulator(metric)
    for start in range(0, len(y), size):
        stream.update(y[start : start + size], p[start : start + size])
    return stream.result().value(metric)
