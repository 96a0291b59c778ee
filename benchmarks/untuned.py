"""Inputs that no kernel was tuned for, against scikit-learn and, where it can, torcheval."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse
import torch
import torcheval.metrics.functional as torcheval
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import OURS, SKLEARN, Calls, Job

SECTION = "Untuned inputs"
ROWS = 10**6
PEER = "torcheval"
Data = Callable[[], tuple[Any, Any]]


def _rng() -> np.random.Generator:
    return np.random.default_rng(7)


def _each(convert: Callable[[Any], Any], data: Data) -> Data:
    return lambda: tuple(map(convert, data()))


def _matrix(rows: int, classes: int, order: str = "C") -> tuple[np.ndarray, np.ndarray]:
    shares = _rng().random((rows, classes))
    return np.arange(rows) % classes, np.asarray(
        shares / shares.sum(axis=1, keepdims=True), order=order
    )


def _marks(rows: int, labels: int, density: float = 0.3) -> tuple[np.ndarray, np.ndarray]:
    return tuple(1 * (_rng().random((2, rows, labels)) < density))


def _label_scores(rows: int, labels: int) -> tuple[np.ndarray, np.ndarray]:
    return _marks(rows, labels)[0], _rng().normal(size=(rows, labels))


def _strided(array: np.ndarray) -> np.ndarray:
    return np.column_stack((array, array))[:, 1]


def _cases() -> Iterator[tuple[str, str, Data, dict[str, Any]]]:
    """A description, the function, its data and its options."""
    part, macro = functools.partial, {"average": "macro"}
    labels, scores, values = (part(each, ROWS) for each in (jobs.classes, jobs.binary, jobs.values))
    for rows in (10, 2049, 20_000, 65_537, 262_144, 3_000_000):
        yield f"{rows:,} rows", "f1_score", part(jobs.classes, rows, 3), macro
        yield f"{rows:,} rows", "roc_auc_score", part(jobs.binary, rows), {}
        yield f"{rows:,} rows", "mean_squared_error", part(jobs.values, rows), {}
        yield f"{rows:,} rows", "median_absolute_error", part(jobs.values, rows), {}
    for classes in (2, 65, 1000, 50_000):
        yield f"{classes:,} classes", "f1_score", part(jobs.classes, ROWS, classes), macro
        yield f"{classes:,} classes", "accuracy_score", part(jobs.classes, ROWS, classes), {}
    for classes in (1000, 5000):
        yield f"{classes:,} classes", "confusion_matrix", part(jobs.classes, ROWS, classes), {}
        yield (
            f"{classes:,} classes",
            "cohen_kappa_score",
            part(jobs.classes, ROWS, classes),
            {"weights": "quadratic"},
        )
    names = np.array([f"product category {index}" for index in range(50_000)])
    for description, convert in {
        "sparse integers": lambda a: a * 10**9,
        "sorted": np.sort,
        "int8": lambda a: a.astype(np.int8),
        "floats": lambda a: a * 1.0,
        "booleans": lambda a: a > 4,
        "strided": _strided,
        "pandas categorical": lambda a: pd.Series(names[a], dtype="category"),
        "pandas Int64": lambda a: pd.Series(a, dtype="Int64"),
        "Polars strings": lambda a: pl.Series(names[a]),
    }.items():
        yield description, "accuracy_score", _each(convert, labels), {}
    yield "50,000 strings", "f1_score", _each(names.take, part(jobs.classes, ROWS, 50_000)), macro
    for description, convert in {
        "strided": _strided,
        "float16": lambda a: a.astype(np.float16),
        "integers": lambda a: a.astype(np.int64),
        "Arrow chunks": lambda a: pa.chunked_array(np.split(a, 10)),
    }.items():
        yield description, "mean_squared_error", _each(convert, values), {}
    yield (
        "float64 beside float32",
        "mean_squared_error",
        lambda: (values()[0], values()[1].astype("f")),
        {},
    )
    yield (
        "integers beside floats",
        "mean_squared_error",
        lambda: (values()[0].astype(int), values()[1]),
        {},
    )
    for outputs in (2, 10, 1000):
        for order in "CF":
            data = _each(
                part(np.asarray, order=order), part(jobs.values, (ROWS // outputs, outputs))
            )
            for name in ("mean_squared_error", "r2_score", "median_absolute_error"):
                yield f"{outputs:,} outputs, order {order}", name, data, {}
    yield "strided", "roc_auc_score", _each(_strided, scores), {}
    yield "labels -1 and 1", "hinge_loss", lambda: (2 * scores()[0] - 1, scores()[1]), {}
    for classes, order in ((3, "C"), (10, "F"), (100, "C")):
        data, description = (
            part(_matrix, ROWS // classes, classes, order),
            f"{classes} columns, order {order}",
        )
        for name in ("log_loss", "brier_score_loss", "top_k_accuracy_score"):
            yield description, name, data, {}
        for scheme in ("ovr", "ovo"):
            yield f"{description}, {scheme}", "roc_auc_score", data, {"multi_class": scheme}
    for count in (5, 1000):
        marks, description = part(_marks, ROWS // count, count), f"{count:,} labels"
        for average in ("macro", "samples"):
            yield f"{description}, {average}", "f1_score", marks, {"average": average}
        yield description, "accuracy_score", marks, {}
        for name in ("f1_score", "hamming_loss"):
            yield (
                f"{description}, sparse",
                name,
                _each(scipy.sparse.csr_array, marks),
                macro if name == "f1_score" else {},
            )
        ranked = part(_label_scores, ROWS // count, count)
        for average in ("macro", "micro"):
            yield f"{description}, {average}", "roc_auc_score", ranked, {"average": average}
        yield f"{description}, ignoring ties", "ndcg_score", ranked, {"ignore_ties": True}


def _peer(description: str, name: str) -> Callable[..., Any] | None:
    """torcheval, where it takes the same arrays as tensors."""
    if not description.endswith(("rows", "classes", "order C", "order F")):
        return None
    if name == "f1_score":
        classes = int(description.split()[0].replace(",", "")) if "classes" in description else 3
        return functools.partial(
            torcheval.multiclass_f1_score, num_classes=classes, average="macro"
        )
    return {
        "accuracy_score": torcheval.multiclass_accuracy,
        "mean_squared_error": torcheval.mean_squared_error,
        "r2_score": torcheval.r2_score,
        "roc_auc_score": torcheval.binary_auroc,
    }.get(name)


def _calls(name: str, data: Data, options: dict[str, Any], peer: Any) -> Calls:
    y, p = data()
    calls: Calls = {
        k: functools.partial(getattr(m, name), y, p, **options)
        for k, m in ((OURS, fm), (SKLEARN, sk))
    }
    if peer:
        calls[PEER] = functools.partial(peer, torch.from_numpy(p), torch.from_numpy(y))
    return calls


def all_jobs() -> Iterator[Job]:
    for description, name, data, options in _cases():
        peer = _peer(description, name)
        calls = functools.partial(_calls, name, data, options, peer)
        tolerance = 1e-2 if "float16" in description else 1e-5 if peer else 1e-9
        yield Job(
            SECTION,
            f"{name}, {description}",
            (OURS, SKLEARN, *[PEER] * bool(peer)),
            calls,
            2,
            tolerance,
        )
