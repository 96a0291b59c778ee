"""The one thread pool. Kernels release the GIL, so plain threads run them side by side.

It hands out tasks many times faster than `ThreadPoolExecutor`, which a call of 100 µs notices.
"""

import functools
import numbers
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from fastmetrics.errors import InvalidArgumentError

_Result = TypeVar("_Result")
_chosen: int | None = None


def set_num_threads(n: int | None) -> None:
    """Set how many threads each call may use, in this process. Results never depend on it.

    Parameters
    ----------
    n : int or None
        At least 1. None restores the default: the least of the CPUs available, a container's
        CPU quota, ``NUMBA_NUM_THREADS`` and ``OMP_NUM_THREADS``.

    Examples
    --------
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    global _chosen
    if n is not None and (isinstance(n, bool) or not isinstance(n, numbers.Integral) or n < 1):
        raise InvalidArgumentError(f"n is {n!r}, but a thread count is an integer from 1, or None.")
    _chosen = None if n is None else int(n)


@functools.cache
def _quota() -> int:
    """The CPUs that a container allows. Only a call large enough for threads asks for it."""
    try:
        import joblib
    except RuntimeError:  # at interpreter exit, when no thread can start either
        return 1
    return joblib.cpu_count()


def get_num_threads() -> int:
    """Return how many threads each call may use. See `set_num_threads`.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    if _chosen is not None:
        return _chosen
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(count or 1, _quota())
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        limit = os.environ.get(variable, "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            count = min(count, int(limit))
    return count


class _CancelledError(Exception):
    """Another task of the job failed, or its caller was interrupted."""


_current = threading.local()


def checkpoint() -> None:
    """End the running task early if its result is no longer wanted. For long tasks."""
    job = getattr(_current, "job", None)
    if job is not None and (job.errors or job.abandoned):
        raise _CancelledError


class _Job(Generic[_Result]):
    """Numbered tasks, which the caller and any idle workers claim one at a time."""

    def __init__(self, task: Callable[[int], _Result], count: int) -> None:
        self.task: Any = task
        self.results: list[Any] = [None] * count
        self.errors: dict[int, BaseException] = {}
        self.unclaimed = list(reversed(range(count)))
        self.abandoned = False
        self.helpers: list[Any] = []  # one lock a worker, held while it works

    def work(self) -> None:
        while not self.errors:
            try:
                index = self.unclaimed.pop()
            except IndexError:
                return
            try:
                self.results[index] = self.task(index)
            except _CancelledError:
                return
            except BaseException as error:
                self.errors[index] = error

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self.helpers.append(busy)
            _current.job = self
            self.work()
            _current.job = None

    def finish(self) -> list[_Result]:
        """Work, then wait only for workers that have begun, so nothing can deadlock."""
        try:
            self.work()
            self.unclaimed.clear()
            for busy in self.helpers:
                with busy:
                    pass
        except BaseException:
            self.unclaimed.clear()
            self.abandoned = True
            raise
        # A worker's queue may outlive the call, and must not keep its arrays alive.
        results, self.results, self.task = self.results, [], None
        if self.errors:
            raise self.errors[min(self.errors)]
        return results


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: queue.SimpleQueue[_Job[Any]] = queue.SimpleQueue()
        self.size = 0
        self.growing = threading.Lock()

    def serve(self) -> None:
        while True:
            self.jobs.get().help()

    def invite(self, job: _Job[Any], workers: int) -> None:
        with self.growing:
            while self.size < workers:
                try:
                    threading.Thread(target=self.serve, name="fastmetrics", daemon=True).start()
                except RuntimeError:  # at interpreter exit, or past the system's limit
                    break
                self.size += 1
        for _ in range(min(workers, self.size)):
            self.jobs.put(job)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run_tasks(
    task: Callable[[int], _Result], count: int, max_threads: int | None = None
) -> list[_Result]:
    """Return ``[task(i) for i in range(count)]``, computed on the pool."""
    workers = min(count, get_num_threads(), max_threads or count) - 1 if count > 1 else 0
    if not workers:
        return [task(index) for index in range(count)]
    job = _Job(task, count)
    _pool.invite(job, workers)
    return job.finish()
