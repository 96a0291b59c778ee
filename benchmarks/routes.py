"""Groups, streams and the harder plain calls, each beside what a user would type instead."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
import polars as pl
import scors
import torch
import torcheval.metrics as torcheval
from sklearn import metrics as sk

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.jobs import OURS, SKLEARN, Calls, Job

ROWS, BARE_READ = 10**7, "a bare read"
PLAIN, ONE_CALL, UNGROUPED = "the plain call", "one call", "ungrouped"


def auc(dtype: str, positives: float) -> Calls:
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(ROWS) < positives)
    scores = (1 / (1 + np.exp(0.5 - y - rng.normal(size=ROWS)))).astype(dtype)
    narrow = y.astype(np.uint8)
    return {
        OURS: lambda: fm.roc_auc_score(y, scores),
        "scors": lambda: scors.roc_auc(narrow, scores),
    }


def outputs(name: str, count: int, orders: str) -> Calls:
    y, p = (
        np.asarray(a, order=o)
        for a, o in zip(jobs.values((10**6 // count, count)), orders, strict=True)
    )
    calls: Calls = {
        k: functools.partial(getattr(m, name), y, p) for k, m in ((OURS, fm), (SKLEARN, sk))
    }
    if peer := getattr(torcheval.functional, name, None):
        calls["torcheval"] = functools.partial(peer, torch.from_numpy(p), torch.from_numpy(y))
    return calls


def tweedie(name: str, dtype: str, power: float) -> Calls:
    y, p = (each.astype(dtype) for each in jobs.values(10**6))
    return {
        k: functools.partial(getattr(m, name), y, p, power=power)
        for k, m in ((OURS, fm), (SKLEARN, sk))
    }


def _data(metric: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    if metric in ("mean_squared_error", "r2"):
        return jobs.values(rows)
    return jobs.binary(rows) if metric == "roc_auc" else jobs.classes(rows, 2)


def small_table(metric: str) -> Calls:
    (y, p), plain = _data(metric, 1000), getattr(fm, metric, None) or getattr(fm, f"{metric}_score")
    return {OURS: lambda: fm.evaluate(y, p, metric).value(metric), PLAIN: lambda: plain(y, p)}


def _r2_by_group(y: np.ndarray, p: np.ndarray, by: np.ndarray) -> np.ndarray:
    means = np.bincount(by, y) / np.bincount(by)
    return 1 - np.bincount(by, (y - p) ** 2) / np.bincount(by, (y - means[by]) ** 2)


def by_group(metric: str, groups: int) -> Calls:
    (y, p), by = _data(metric, ROWS), np.random.default_rng(1).integers(0, groups, ROWS)
    by[: 2 * groups] = np.tile(np.arange(groups), 2)  # so that each has an R²
    calls: Calls = {OURS: lambda: fm.evaluate(y, p, metric, by=by).columns["value"][0]}
    if metric == "roc_auc":
        return calls | {UNGROUPED: lambda: fm.roc_auc_score(y, p)}
    frame, connection = pl.DataFrame({"g": by, "y": y, "p": p}), duckdb.connect()
    connection.execute("create table t as select * from frame")
    own, other = pl.col("y"), pl.col("p")
    if metric == "f1":
        query, column = "2 * sum(y * p) / sum(y + p)", 2 * (own * other).sum() / (own + other).sum()
        calls["NumPy"] = lambda: 2 * np.bincount(by, y * p) / np.bincount(by, y + p)
    elif metric == "r2":
        query = "1 - avg((y - p) * (y - p)) / var_pop(y)"
        column = 1 - ((own - other) ** 2).mean() / own.var(ddof=0)
        calls["NumPy"] = lambda: _r2_by_group(y, p, by)
    else:
        query, column = "avg((y - p) * (y - p))", ((own - other) ** 2).mean()
        calls["NumPy"] = lambda: np.bincount(by, (y - p) ** 2) / np.bincount(by)
    sql = f"select {query} as value from t group by g order by g"
    lazy = frame.lazy().group_by("g").agg(value=column).sort("g")
    calls["DuckDB"] = lambda: connection.execute(sql).fetchnumpy()["value"]
    return calls | {"Polars": lambda: lazy.collect(engine="streaming")["value"].to_numpy()}


def updates(rows: int, classes: int, steps: int) -> Calls:
    """A whole loop, so that nothing which is put off until the end goes untimed."""
    torch.manual_seed(0)
    batches = [(torch.randint(classes, (rows,)), torch.randn(rows, classes)) for _ in range(8)]
    batches *= steps // 8

    def ours() -> float:
        stream = fm.Accumulator("accuracy", labels=range(classes))
        for y, logits in batches:
            stream.update(y, logits)
        return stream.result().value("accuracy")

    def theirs() -> Any:
        stream = torcheval.MulticlassAccuracy()
        for y, logits in batches:
            stream.update(logits, y)
        return stream.compute()

    return {OURS: ours, "torcheval": theirs}


def streamed_auc(dtype: str, size: int) -> Calls:
    y, scores = jobs.binary(ROWS)
    scores = scores.astype(dtype)
    return {
        OURS: lambda: jobs.streamed("roc_auc", y, scores, size),
        ONE_CALL: lambda: fm.roc_auc_score(y, scores),
    }


def streamed_labels() -> Calls:
    rng = np.random.default_rng(0)
    y = rng.random((5000, 4000)) < 0.02
    scores = (0.2 * y + 0.8 * rng.random(y.shape)).astype(np.float32)
    return {
        OURS: lambda: jobs.streamed("average_precision", y, scores, 128),
        ONE_CALL: lambda: fm.average_precision_score(y, scores),
    }


def mean_iou() -> Calls:
    torch.manual_seed(0)
    y, logits = torch.randint(19, (8, 512, 512)), torch.randn(8, 19, 512, 512)
    y[:, :64] = y[torch.rand(y.shape) < 0.02] = 255

    def theirs() -> float:
        keep = y != 255
        table = torch.bincount(19 * y[keep] + logits.max(1).indices[keep]).reshape(19, 19)
        return (table.diag() / (table.sum(0) + table.sum(1) - table.diag())).mean().item()

    options = {"kind": "logit", "ignore_index": 255}
    return {
        OURS: lambda: fm.evaluate(y, logits, "miou", **options).value("miou"),
        "PyTorch": theirs,
    }


def perplexity(rows: int, classes: int) -> Calls:
    torch.manual_seed(0)
    y, logits, steps = (
        torch.randint(classes, (rows,)),
        torch.randn(rows, classes),
        2048 // rows * 16 - 15,
    )
    y[: rows // 5] = -100

    def ours() -> float:
        stream = fm.Accumulator("perplexity", kind="logit", ignore_index=-100)
        for _ in range(steps):
            stream.update(y, logits)
        return stream.result().value("perplexity")

    def theirs() -> float:
        loss, count = torch.zeros((), dtype=torch.float64), torch.zeros((), dtype=torch.int64)
        for _ in range(steps):
            loss += torch.nn.functional.cross_entropy(logits, y, reduction="sum")
            count += (y != -100).sum()
        return (loss / count).exp().item()

    return {OURS: ours, "PyTorch": theirs}


def binned_auc(dtype: str) -> Calls:
    y, scores = jobs.binary(ROWS)
    scores = scores.astype(dtype)
    return {
        OURS: lambda: fm.evaluate(y, scores, "roc_auc", exact=False).value("roc_auc"),
        BARE_READ: jobs.bare_read(y, scores),
    }


def all_jobs() -> Iterator[Job]:
    def job(
        name: str, others: tuple[str, ...], target: float, *call: Any, tolerance: Any = 1e-6
    ) -> Job:
        return Job(section, name, (OURS, *others), functools.partial(*call), target, tolerance)

    section = "Harder plain calls"
    for dtype, share, target in (
        ("float32", 0.5, 30),
        ("float64", 0.01, 30),
        ("float64", 0.001, 30),
    ):
        yield job(
            f"ROC AUC, 1e7 {dtype}, {share:.1%} positive", ("scors",), target, auc, dtype, share
        )
    for name in ("mean_squared_error", "r2_score", "explained_variance_score"):
        others, target = ((SKLEARN,), 5) if "variance" in name else ((SKLEARN, "torcheval"), 2)
        for count in (10, 100, 1000):
            for orders in ("CC", "FF", "CF"):
                yield job(
                    f"{name}, {count:,} outputs, orders {orders}",
                    others,
                    target,
                    outputs,
                    name,
                    count,
                    orders,
                )
    for name in ("mean_tweedie_deviance", "d2_tweedie_score"):
        for dtype, power in itertools.product(("float64", "float32"), (1.5, 1.3)):
            yield job(
                f"{name}, 1e6 {dtype}, power {power}",
                (SKLEARN,),
                3,
                tweedie,
                name,
                dtype,
                power,
                tolerance=1e-4,
            )
    for metric in ("mean_squared_error", "f1", "roc_auc"):
        yield job(f"evaluate, {metric}, 1,000 rows", (PLAIN,), 1 / 4, small_table, metric)
    section = "Groups, ten million rows"
    for groups in (2, 100, 100_000, 10**6):
        for metric in ("mean_squared_error", "r2", "f1"):
            if groups < 10**6 or metric != "f1":  # some of a million have no F1
                yield job(
                    f"{metric} by {groups:,}",
                    ("DuckDB", "Polars", "NumPy"),
                    2 if metric == "r2" else 3,
                    by_group,
                    metric,
                    groups,
                )
        yield job(
            f"roc_auc by {groups:,}",
            (UNGROUPED,),
            1 / 2,
            by_group,
            "roc_auc",
            groups,
            tolerance=None,
        )
    section = "Streams"
    for rows, classes, steps in ((32, 10, 2000), (256, 1000, 200)):
        name = f"{steps:,} updates of accuracy, tensors of {rows} x {classes:,}"
        yield job(name, ("torcheval",), 2, updates, rows, classes, steps)
    for dtype, size in (
        ("float64", 10**4),
        ("float32", 10**4),
        ("float32", 500),
        ("float32", 10**6),
    ):
        yield job(
            f"exact AUC, 1e7 {dtype} in batches of {size:,}",
            (ONE_CALL,),
            1 / 3,
            streamed_auc,
            dtype,
            size,
        )
    yield job(
        "macro average precision, 5,000 x 4,000 in batches of 128",
        (ONE_CALL,),
        1 / 3,
        streamed_labels,
    )
    yield job("mean IoU of 8 x 19 x 512 x 512 logits, one label ignored", ("PyTorch",), 6, mean_iou)
    for rows, classes in ((32, 10), (2048, 32_000)):
        name = f"perplexity, update from {rows:,} x {classes:,} logits, a fifth ignored"
        yield job(name, ("PyTorch",), 2, perplexity, rows, classes, tolerance=1e-4)
    for dtype in ("float32", "float64"):
        name = f"AUC with exact=False, 1e7 {dtype}"
        yield job(name, (BARE_READ,), 1 / 3, binned_auc, dtype, tolerance=None)
