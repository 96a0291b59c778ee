"""Scores ten million predictions beside scikit-learn, and writes a report on a small file."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.machine import duration
from fastmetrics.cli.command import main

ROWS = 10_000_000
FOLDER = Path("build")


def _timed(call: Callable[[], Any], repeats: int) -> tuple[Any, float]:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - started)
    return value, min(seconds)


def _line(*cells: str) -> None:
    print("{:<34}{:>14}{:>14}{:>14}{:>8}".format(*cells), flush=True)


def _race(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], times: int = 1) -> None:
    """scikit-learn's call stands for so many `times` as much work."""
    (value, seconds), (expected, slow) = _timed(ours, 3), _timed(theirs, 1)
    np.testing.assert_allclose(value, expected, rtol=1e-9)
    cells = duration(seconds), f"{slow * times / 60:.0f} min*" if times > 1 else duration(slow)
    _line(name, f"{np.mean(value):.8f}", *cells, f"{slow * times / seconds:,.0f}x")


def race() -> None:
    y, scores = jobs.binary(ROWS)
    labels, values = (y, 1 * (scores >= 0.5)), jobs.values(ROWS)
    print(
        f"{ROWS:,} predictions on {fm.get_num_threads()} threads. First calls compile "
        "their kernels.\n"
    )
    _line("", "value in both", "fastmetrics", "scikit-learn", "ratio")
    for name, arrays in {
        "accuracy_score": labels,
        "f1_score": labels,
        "roc_auc_score": (y, scores),
        "log_loss": (y, scores),
        "mean_squared_error": values,
        "r2_score": values,
    }.items():
        _race(name, *(partial(getattr(module, name), *arrays) for module in (fm, sk)))
    by = np.random.default_rng(1).integers(0, 20, ROWS)
    _race(
        "F1 in each of 20 groups",
        lambda: [each["value"] for each in fm.evaluate(*labels, "f1", by=by)],
        lambda: [sk.f1_score(y[by == key], labels[1][by == key]) for key in range(20)],
    )
    whole = partial(sk.roc_auc_score, y, scores)
    stream = partial(jobs.streamed, "roc_auc", y, scores, ROWS // 100)
    _race("ROC AUC streamed in 100 batches", stream, whole)
    interval = partial(fm.bootstrap, y, scores, "roc_auc", rng=0)
    _race("ROC AUC with 1,000 resamples", lambda: interval().value("roc_auc"), whole, 1000)
    print("* one call, times 1,000")


def predictions(rows: int, separations: dict[str, float]) -> pa.Table:
    """Simulated users in three segments, and a calibrated model for each separation."""
    rng = np.random.default_rng(0)
    y, shared = rng.integers(0, 2, rows), rng.normal(size=rows)
    columns = {"y": y, "user": rng.integers(0, rows // 10, rows)}
    columns["segment"] = rng.choice(["returning", "new", "trial"], rows, p=[0.7, 0.294, 0.006])
    for name, separation in separations.items():
        evidence = 0.8 * shared + 0.6 * rng.normal(size=rows) + (2 * y - 1) * separation
        columns[name] = 1 / (1 + np.exp(-2 * separation * evidence))
    return pa.table(columns)


def report() -> None:
    FOLDER.mkdir(exist_ok=True)
    pq.write_table(
        predictions(5000, {"forest": 0.84, "boosting": 0.85, "linear": 0.6}),
        FOLDER / "predictions.parquet",
    )
    command = f"report {FOLDER}/predictions.parquet --truth y --pred forest,boosting,linear"
    command += f" --by segment --cluster user --output {FOLDER}/report.html"
    print(f"\nfastmetrics {command}")
    raise SystemExit(main(command.split()))


if __name__ == "__main__":
    race()
    report()
