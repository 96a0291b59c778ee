"""Times every contender of every job with pytest-benchmark, once their values agree."""

import functools
import time
from typing import Any

import numpy as np
import pytest

from benchmarks import core, drop_in, features, further, routes, untuned
from benchmarks.jobs import FLOOR, OURS, Job, peak_bytes

JOBS = [
    job
    for module in (core, routes, features, further, untuned, drop_in)
    for job in module.all_jobs()
]
SECONDS = {drop_in.SECTION: 0.02, untuned.SECTION: 0.1}  # for each contender; 0.5 elsewhere


def _flat(value: Any) -> np.ndarray:
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return np.concatenate([_flat(part) for part in parts if part is not None])
    return np.ravel(np.asarray(value, dtype=float))


@functools.lru_cache(1)
def _prepared(index: int) -> tuple[Any, Any]:
    calls = JOBS[index].calls()
    return calls, calls[OURS]()


def _check(job: Job, contender: str, value: Any, ours: Any) -> None:
    if job.tolerance is not None and contender != FLOOR:
        np.testing.assert_allclose(
            _flat(value), _flat(ours), rtol=job.tolerance, atol=job.tolerance
        )


@pytest.mark.parametrize(
    ("index", "contender"),
    [pytest.param(i, c, id=f"{job} / {c}") for i, job in enumerate(JOBS) for c in job.contenders],
)
def test_speed(benchmark: Any, index: int, contender: str) -> None:
    job, (calls, ours) = JOBS[index], _prepared(index)
    call, budget = calls[contender], SECONDS.get(job.section, 0.5)
    if job.section not in SECONDS:
        time.sleep(0.2)  # the last contender's threads may still be spinning
    started = time.perf_counter()
    value = call()
    once = time.perf_counter() - started
    _check(job, contender, value, ours)
    benchmark.extra_info.update(
        section=job.section, job=job.name, contender=contender, target=job.target
    )
    if contender == OURS and job.section != drop_in.SECTION:
        benchmark.extra_info["peak_bytes"] = peak_bytes(call)
    iterations = max(int(1e-3 / once), 1)
    least = 1 if job.section in SECONDS and once > 0.1 and contender != OURS else 3
    rounds = int(np.clip(budget / (once * iterations), least, 200))
    benchmark.pedantic(call, rounds=rounds, iterations=iterations, warmup_rounds=int(once < 1e-3))
