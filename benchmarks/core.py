"""The headline jobs against every peer, score distributions, and start-up."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import rapidstats.metrics as rapid
import scors
import torch
import torcheval.metrics.functional as torcheval
import torchmetrics.functional as torchmetrics
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import FLOOR, OURS, SKLEARN, Calls, Job

LARGE, SMALL = 10_000_000, 1000
tensor = torch.from_numpy


def _both(name: str, y: Any, p: Any, **options: Any) -> Calls:
    ours, theirs = (functools.partial(getattr(m, name), y, p, **options) for m in (fm, sk))
    return {OURS: ours, SKLEARN: theirs}


def _polars_ds(query: Any, y: np.ndarray, p: np.ndarray) -> Any:
    frame = pl.DataFrame({"y": y, "p": p})
    return lambda: frame.select(query("y", "p")).item()


def _cells(table: Any) -> list[list[float]]:
    return [[table.tn, table.fp], [table.fn, table.tp]]


def confusion(rows: int) -> Calls:
    y, scores = jobs.binary(rows)
    p = (scores > 0.5).astype(np.int64)
    tensors = tensor(p), tensor(y)
    return _both("confusion_matrix", y, p) | {
        FLOOR: jobs.bare_read(y, p),
        "rapidstats": lambda: _cells(rapid.confusion_matrix(y, p)),
        "torchmetrics": lambda: torchmetrics.classification.binary_confusion_matrix(*tensors),
    }


def macro_f1(rows: int) -> Calls:
    y, p = jobs.classes(rows)
    tensors = tensor(p), tensor(y)
    return _both("f1_score", y, p, average="macro") | {
        FLOOR: jobs.bare_read(y, p),
        "torcheval": lambda: torcheval.multiclass_f1_score(
            *tensors, num_classes=10, average="macro"
        ),
    }


def area(name: str, rows: int) -> Calls:
    y, scores = jobs.binary(rows)
    narrow = y.astype(np.uint8)
    return _both(f"{name}_score", y, scores) | {
        FLOOR: jobs.bare_read(y, scores),
        "scors": lambda: getattr(scors, name)(narrow, scores),
        "rapidstats": lambda: getattr(rapid, name)(y, scores),
    }


def log_loss(rows: int) -> Calls:
    y, scores = jobs.binary(rows)
    peer = _polars_ds(polars_ds.query_log_loss, y, scores)
    return _both("log_loss", y, scores) | {FLOOR: jobs.bare_read(y, scores), "polars-ds": peer}


def squared_error(rows: int) -> Calls:
    y, p = jobs.values(rows)
    tensors = tensor(p), tensor(y)
    return _both("mean_squared_error", y, p) | {
        FLOOR: jobs.bare_read(y, p),
        "rapidstats": lambda: rapid.mean_squared_error(y, p),
        "torchmetrics": lambda: torchmetrics.mean_squared_error(*tensors),
    }


def r2(rows: int) -> Calls:
    y, p = jobs.values(rows)
    tensors = tensor(p), tensor(y)
    return _both("r2_score", y, p) | {
        FLOOR: jobs.bare_read(y, p),
        "rapidstats": lambda: rapid.r2(y, p),
        "polars-ds": _polars_ds(polars_ds.query_r2, y, p),
        "torcheval": lambda: torcheval.r2_score(*tensors),
    }


# Name, calls, peers, and the targets at ten million and at one thousand rows.
HEADLINES = [
    ("binary confusion matrix", confusion, ("rapidstats", "torchmetrics"), 10, 7),
    ("macro F1, 10 classes", macro_f1, ("torcheval",), 20, 4),
    ("ROC AUC", functools.partial(area, "roc_auc"), ("scors", "rapidstats"), 20, 2),
    (
        "average precision",
        functools.partial(area, "average_precision"),
        ("scors", "rapidstats"),
        12,
        2,
    ),
    ("log loss", log_loss, ("polars-ds",), 10, 2),
    ("MSE", squared_error, ("rapidstats", "torchmetrics"), 4, 2),
    ("R²", r2, ("rapidstats", "polars-ds", "torcheval"), 7, 8),
]

DISTRIBUTIONS = {
    "100 distinct values": lambda s, z: s.round(2),
    "100,000 distinct values": lambda s, z: s.round(5),
    "constant": lambda s, z: np.full(len(s), 0.5),
    "sorted": lambda s, z: np.sort(s),
    "saturated near 0 and 1": lambda s, z: 1 / (1 + np.exp(-20 * z)),
    "narrow band with outliers": lambda s, z: np.where(
        np.arange(len(s)) % 1000, 0.5 + 1e-9 * z, 1e3 * z
    ),
    "logits": lambda s, z: z,
    "one positive in 100,000": lambda s, z: s,
}


def distribution(name: str) -> Calls:
    y, smooth = jobs.binary(LARGE)
    scores = DISTRIBUTIONS[name](smooth, np.log(smooth / (1 - smooth)))
    labels = 1 * (np.arange(LARGE) % 100_000 == 0) if "positive" in name else y
    return {
        OURS: lambda: fm.roc_auc_score(labels, scores),
        "smooth scores": lambda: fm.roc_auc_score(y, smooth),
    }


STRINGS = {"NumPy strings": np.asarray, "objects": lambda a: a.astype(object), "pandas": pd.Series}


def strings(container: str) -> Calls:
    names = np.array([f"class {index}" for index in range(10)])
    y, p = (STRINGS[container](names[codes]) for codes in jobs.classes(10**6))
    return _both("f1_score", y, p, average="macro")


def start_up(call: str, cached: bool) -> Calls:
    def run(module: str) -> float:
        program = f"import numpy as np, {module} as m; y = np.arange(1000) % 2; print(m.{call})"
        with tempfile.TemporaryDirectory() as empty:
            variables = os.environ | ({} if cached else {"NUMBA_CACHE_DIR": empty})
            return float(subprocess.check_output([sys.executable, "-c", program], env=variables))

    return {OURS: lambda: run("fastmetrics"), SKLEARN: lambda: run("sklearn.metrics")}


FIRST_CALLS = {
    "F1": "f1_score(y, y)",
    "R²": "r2_score(y / 2, y / 3)",
    "ROC AUC": "roc_auc_score(y, y / 2)",
}


def all_jobs() -> Iterator[Job]:
    for section, rows, floor in (
        ("Ten million rows", LARGE, (FLOOR,)),
        ("One thousand rows", SMALL, ()),
    ):
        for name, calls, peers, *targets in HEADLINES:
            contenders = (OURS, SKLEARN, *peers, *floor)
            # Some peers compute in float32.
            yield Job(
                section,
                name,
                contenders,
                functools.partial(calls, rows),
                targets[rows == SMALL],
                1e-6,
            )
    for name in DISTRIBUTIONS:
        calls = functools.partial(distribution, name)
        yield Job(
            "ROC AUC by distribution of scores", name, (OURS, "smooth scores"), calls, 0.5, None
        )
    for container in STRINGS:
        calls = functools.partial(strings, container)
        yield Job("Macro F1 on a million string labels", container, (OURS, SKLEARN), calls, 20)
    for cached, state, target in ((True, "kernels cached", 1 / 0.7), (False, "empty cache", 1 / 4)):
        for name, call in FIRST_CALLS.items():
            calls = functools.partial(start_up, call, cached)
            yield Job("Import and first call", f"{name}, {state}", (OURS, SKLEARN), calls, target)
