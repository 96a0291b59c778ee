"""Compiles the common kernels ahead of their first use."""

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable

import numpy as np

from fastmetrics.engines.cpu.rows import SPAN_CELLS
from fastmetrics.evaluation.accumulator import Accumulator
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.inference.bootstrap import bootstrap
from fastmetrics.metrics.curves import auc
from fastmetrics.metrics.definition import LABELS, METRICS, VALUES

_REQUIRED = {"beta": 2.0, "n_features": 1, "noise_variance": 1.0}


def _call(function: Callable[..., object], *arrays: object, **options: object) -> None:
    parameters = inspect.signature(function).parameters
    function(*arrays, **{k: v for k, v in (_REQUIRED | options).items() if k in parameters})


def warmup() -> None:
    """Compile the kernels for int64 labels and float32 and float64 values into the disk cache.

    Run it while building an image, so that no process pays for compilation later. The cache is
    specific to the processor model, and may be read-only afterwards.

    Examples
    --------
    >>> warmup()  # doctest: +SKIP
    """
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for rows, dtype, weighted in itertools.product((64, 2 * SPAN_CELLS), "df", (False, True)):
            _exercise(rng, rows, dtype, rng.random(rows) if weighted else None)


def _exercise(rng: np.random.Generator, rows: int, dtype: str, weights: np.ndarray | None) -> None:
    binary, classes = np.arange(rows) % 2, np.arange(rows) % 4
    scores, matrix = rng.uniform(0.1, 0.9, rows).astype(dtype), np.full((rows, 4), 0.25, dtype)
    for name, entry in METRICS.items():
        call = functools.partial(_call, entry.function, sample_weight=weights)
        if entry.takes == LABELS:
            call(binary, binary)
        elif entry.takes.kind == "score":
            call(binary, scores)
        elif entry.takes == VALUES:
            call(scores, scores[::-1].copy(), power=1.5)
        if name in ("f1_score", "confusion_matrix"):
            for labels in (classes, classes.astype("U1"), classes.astype("U2")):
                call(labels, labels, average="macro")
        if name in ("log_loss", "roc_auc_score", "top_k_accuracy_score"):
            call(classes, matrix, multi_class="ovr")
    auc(np.sort(scores), scores)
    evaluate(binary, scores, by=classes // 2, sample_weight=weights)
    evaluate(scores, scores, by=classes, sample_weight=weights)
    bootstrap(binary, scores, n_resamples=2, sample_weight=weights, rng=0)
    stream = Accumulator(["accuracy", "f1_macro", "log_loss"], kind="logit", ignore_index=-100)
    for _ in range(3):  # later batches take a path of their own
        stream.update(classes, matrix, sample_weight=weights).result()
