"""Each of the 52 functions against scikit-learn: by size, weights, container and dtype."""

import functools
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import OURS, SKLEARN, Calls, Job

SECTION = "Drop-in"
# scikit-learn loops over rows in Python for these, and would take minutes on a million.
ROW_LOOPS = "label_ranking_average_precision_score label_ranking_loss dcg_score ndcg_score"
ROW_LOOP_ROWS = 20_000
# Per-row logarithms or powers set the floor for these.
TRANSCENDENTAL = "log_loss log_error deviance tweedie"

FUNCTIONS = {
    "binary": "class_likelihood_ratios",
    "classes": """accuracy_score balanced_accuracy_score classification_report cohen_kappa_score
        confusion_matrix f1_score fbeta_score hamming_loss jaccard_score matthews_corrcoef
        multilabel_confusion_matrix precision_recall_fscore_support precision_score recall_score
        zero_one_loss""",
    "scores": """average_precision_score brier_score_loss confusion_matrix_at_thresholds
        d2_brier_score d2_log_loss_score det_curve hinge_loss log_loss precision_recall_curve
        roc_auc_score roc_curve""",
    "16 scores": "metric_at_thresholds",
    "points": "auc",
    "matrix": "top_k_accuracy_score",
    "lists": f"coverage_error {ROW_LOOPS}",
    "values": """d2_absolute_error_score d2_pinball_score d2_tweedie_score explained_variance_score
        max_error mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance
        mean_pinball_loss mean_poisson_deviance mean_squared_error mean_squared_log_error
        mean_tweedie_deviance median_absolute_error r2_score root_mean_squared_error
        root_mean_squared_log_error""",
}
OPTIONS = {"beta": 2.0, "power": 1.5, "output_dict": True}

CONTAINERS = {
    "NumPy": lambda a: a,
    "NumPy 32-bit": lambda a: a.astype(np.float32 if a.dtype.kind == "f" else np.int32),
    "pandas": lambda a: pd.Series(a) if a.ndim == 1 else pd.DataFrame(a),
    "Polars": lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a, orient="row"),
    "Arrow": lambda a: pa.array(a) if a.ndim == 1 else a,
    "PyTorch": torch.from_numpy,
    "list": lambda a: a.tolist(),
}


@functools.lru_cache(1)
def _data(kind: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if kind in ("classes", "binary"):
        return jobs.classes(rows, 10 if kind == "classes" else 2)
    if kind in ("matrix", "lists"):
        truth = rng.integers(0, 5, rows) if kind == "matrix" else rng.integers(0, 2, (rows, 5))
        return truth, rng.random((rows, 5))
    if kind == "points":
        return np.sort(rng.random(rows)), rng.random(rows)
    y, p = jobs.values(rows) if kind == "values" else jobs.binary(rows)
    return y, np.round(p * 15) if kind == "16 scores" else p


def _calls(name: str, kind: str, rows: int, container: str, weighted: bool) -> Calls:
    wrap, parameters = CONTAINERS[container], inspect.signature(getattr(sk, name)).parameters
    arrays = [wrap(each) for each in _data(kind, rows)]
    options: dict[str, Any] = {key: value for key, value in OPTIONS.items() if key in parameters}
    if kind == "classes" and "average" in parameters:
        options["average"] = "macro"
    if weighted:
        weights = np.random.default_rng(1).uniform(0.5, 2, rows)
        # scikit-learn raises TypeError for this metric's weights in Polars, Arrow or PyTorch.
        plain = name == "label_ranking_average_precision_score"
        options["sample_weight"] = weights if plain else wrap(weights)

    def bound(module: Any) -> Any:
        extra = [module.f1_score] * (name == "metric_at_thresholds")
        return functools.partial(getattr(module, name), *arrays, *extra, **options)

    return {OURS: bound(fm), SKLEARN: bound(sk)}


def all_jobs() -> Iterator[Job]:
    for (kind, names), size in itertools.product(FUNCTIONS.items(), (1000, 1_000_000)):
        for name, container, weighted in itertools.product(
            names.split(), CONTAINERS, (False, True)
        ):
            if weighted and "sample_weight" not in inspect.signature(getattr(sk, name)).parameters:
                continue
            rows = min(size, ROW_LOOP_ROWS) if name in ROW_LOOPS.split() else size
            target = (
                1
                if container == "list"
                else 2
                if any(t in name for t in TRANSCENDENTAL.split())
                else 5
            )
            label = f"{name} | {rows:,} | {container} | {'weighted' if weighted else 'unweighted'}"
            calls = functools.partial(_calls, name, kind, rows, container, weighted)
            # scikit-learn sums 32-bit input in float32.
            yield Job(
                SECTION, label, (OURS, SKLEARN), calls, target, 2e-3 if "32" in container else 1e-9
            )
