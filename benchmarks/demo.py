"""Scores ten million predictions beside scikit-learn, and writes a report on a small file."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from fastmetrics.cli.command import main

ROWS = 10_000_000
FOLDER = Path("build")


def _timed(function: Any, *arrays: Any, repeats: int) -> tuple[float, float]:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = function(*arrays)
        seconds.append(time.perf_counter() - started)
    return value, min(seconds)


def race() -> None:
    y, scores = jobs.binary(ROWS)
    labels, values = (y, 1 * (scores >= 0.5)), jobs.values(ROWS)
    print(
        f"{ROWS:,} predictions on {fm.get_num_threads()} threads. A first call compiles its "
        "kernels.\n"
    )
    print(f"{'':24}{'fastmetrics':>24}{'scikit-learn':>26}{'ratio':>8}")
    for name, arrays in {
        "accuracy_score": labels,
        "f1_score": labels,
        "roc_auc_score": (y, scores),
        "average_precision_score": (y, scores),
        "log_loss": (y, scores),
        "mean_squared_error": values,
        "r2_score": values,
    }.items():
        ours, theirs = (_timed(getattr(m, name), *arrays, repeats=n) for m, n in ((fm, 4), (sk, 2)))
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-9)
        cells = "".join(
            f"{value:15.10f}{seconds * 1e3:7.1f} ms" for value, seconds in (ours, theirs)
        )
        print(f"{name:24}{cells}{theirs[1] / ours[1]:7.0f}x", flush=True)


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
