"""Each job's serial share, and its gain at each thread count. An argument names a page to write.

The serial share is the part of a call that runs outside the pool's tasks, or in a lone task. It is
measured on one thread, with the work cut as for sixteen, so two cores are enough to show it.
"""

import contextlib
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.machine import describe
from fastmetrics.engines import threads

ROWS = 10**7


def _streamed(y: np.ndarray, scores: np.ndarray) -> Any:
    stream = fm.Accumulator(["roc_auc", "f1"])
    for batch in zip(np.split(y, 10), np.split(scores, 10), strict=True):
        stream.update(*batch)
    return stream.result()


def all_calls() -> dict[str, Callable[[], Any]]:
    rng, call = np.random.default_rng(1), functools.partial
    binary, classes, by = jobs.binary(ROWS), jobs.classes(ROWS), rng.integers(0, 100, ROWS)
    million, shares = [each[: 10**6] for each in classes], rng.dirichlet(np.ones(10), 10**6)
    return {
        "macro F1": call(fm.f1_score, *classes, average="macro"),
        "ROC AUC": call(fm.roc_auc_score, *binary),
        "log loss": call(fm.log_loss, *binary),
        "DeLong": call(fm.delong_interval, *binary),
        "`evaluate`, binary defaults": call(fm.evaluate, *binary),
        "median absolute error": call(fm.median_absolute_error, *jobs.values(ROWS)),
        "F1 by 100 groups": call(fm.evaluate, *jobs.classes(ROWS, 2), "f1", by=by),
        "`evaluate`, multiclass defaults, 1e6 x 10": call(fm.evaluate, million[0], shares),
        "`roc_curve`": call(fm.roc_curve, *binary),
        "ROC AUC by 100 groups": call(fm.evaluate, *binary, "roc_auc", by=by),
        "AUC and F1 streamed in ten batches": call(_streamed, *binary),
        "accuracy, 1e6 rows": call(fm.accuracy_score, *million),
    }


@contextlib.contextmanager
def pool_replaced(run_tasks: Callable[..., Any]) -> Iterator[None]:
    real = threads.run_tasks
    with contextlib.ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("fastmetrics.") and getattr(module, "run_tasks", None) is real:
                patches.enter_context(mock.patch.object(module, "run_tasks", run_tasks))
        yield


def serial_share(call: Callable[[], Any]) -> float:
    shared, depth = 0.0, 0

    def in_turn(task: Callable[[int], Any], count: int, most: int | None = None) -> list[Any]:
        nonlocal shared, depth
        is_shared, start = min(count, most or count) > 1, time.perf_counter()
        depth += is_shared
        try:
            return [task(index) for index in range(count)]
        finally:
            depth -= is_shared
            shared += (time.perf_counter() - start) * (is_shared and not depth)

    fm.set_num_threads(16)
    with pool_replaced(in_turn):
        total = seconds(call, 1)
    return 1 - shared / total


def seconds(call: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), call()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)


def table() -> Iterator[str]:
    fm.set_num_threads(None)
    counts = [2**power for power in range(1, fm.get_num_threads().bit_length())]
    yield "| job | serial share | 1 thread | " + " | ".join(f"gain on {n}" for n in counts) + " |"
    yield "| --- " * (3 + len(counts)) + "|"
    for name, call in all_calls().items():
        call()
        share, times = statistics.median(serial_share(call) for _ in range(3)), []
        for count in (1, *counts):
            fm.set_num_threads(count)
            times.append(seconds(call, max(min(int(0.3 / seconds(call, 1)), 99), 3)))
        gains = " | ".join(f"{times[0] / each:.1f}" for each in times[1:])
        yield f"| {name} | {share:.1%} | {times[0] * 1e3:.3g} ms | {gains} |"


if __name__ == "__main__":
    lines = [
        "# Benchmarks on many cores\n",
        f"Written by `python -m benchmarks.threads` on {describe()}.\n",
        "Jobs have 1e7 rows unless they say otherwise. A gain is the median time on one thread over that",
        "on several. " + __doc__.split("\n\n")[1],
    ]
    for line in table():
        lines.append(line)
        print(line, flush=True)
    if sys.argv[1:]:
        Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
