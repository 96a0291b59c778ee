"""The CUDA engine beside torchmetrics, torcheval and PyTorch: ``python -m benchmarks.gpu [page]``."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchmetrics
import torchmetrics.functional.classification as classification
import triton
from torcheval.metrics import functional as torcheval

import fastmetrics as fm

Calls = dict[str, Callable[[], Any]]
Job = tuple[str, float | None, int, Callable[[], Any], Calls]  # name, target, steps, ours, peers
CARD: Any = {"device": "cuda"}
UNCHECKED: Any = {"validate_args": False}


def seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 5 or (len(times) < 200 and sum(times) < 0.2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def plain_calls(rows: int, targets: tuple[float | None, ...]) -> Iterator[Job]:
    a, weights = torch.randn(rows, **CARD), torch.rand(rows, **CARD)
    b, y, classes = (
        a + 0.3 * torch.randn_like(a),
        (weights < 0.3).long(),
        torch.randint(10, (rows,), **CARD),
    )
    logits, said = a + y, torch.where(a < 0.8, classes, torch.randint(10, (rows,), **CARD))
    scores, floats, size = logits.sigmoid(), y.float(), f"1e{len(str(rows)) - 1}"

    def areas(values: torch.Tensor) -> Calls:
        return {
            "torchmetrics": lambda: classification.binary_auroc(values, y, **UNCHECKED).item(),
            "torcheval": lambda: torcheval.binary_auroc(values, y).item(),
        }

    yield (
        f"R², {size} float32",
        targets[0],
        1,
        lambda: fm.r2_score(a, b),
        {
            "torchmetrics": lambda: torchmetrics.functional.r2_score(b, a).item(),
            "torcheval": lambda: torcheval.r2_score(b, a).item(),
        },
    )
    yield (
        f"macro F1, {size}",
        targets[1],
        1,
        lambda: fm.f1_score(classes, said, average="macro"),
        {
            "torchmetrics": lambda: classification.multiclass_f1_score(
                said, classes, 10, **UNCHECKED
            ).item(),
            "torcheval": lambda: torcheval.multiclass_f1_score(
                said, classes, num_classes=10, average="macro"
            ).item(),
        },
    )
    yield (
        f"ROC AUC, {size} float32",
        targets[2],
        1,
        lambda: fm.roc_auc_score(y, scores),
        areas(scores),
    )
    loss = torch.nn.functional.binary_cross_entropy
    yield (
        f"log loss, {size}",
        targets[3],
        1,
        lambda: fm.log_loss(y, scores),
        {"PyTorch": lambda: loss(scores, floats).item()},
    )
    yield f"ROC AUC, {size} logits", None, 1, lambda: fm.roc_auc_score(y, logits), areas(logits)
    yield (
        f"weighted ROC AUC, {size}",
        None,
        1,
        lambda: fm.roc_auc_score(y, scores, sample_weight=weights + 1),
        {"torcheval": lambda: torcheval.binary_auroc(scores, y, weight=weights + 1).item()},
    )
    yield (
        f"ROC AUC with `exact=False`, {size}",
        None,
        1,
        lambda: fm.evaluate(y, scores, "auc", exact=False).value("auc"),
        areas(scores),
    )
    yield (
        f"calibration error, {size}",
        None,
        1,
        lambda: fm.calibration_error(y, scores),
        {
            "torchmetrics": lambda: classification.binary_calibration_error(
                scores, y, 10, **UNCHECKED
            ).item()
        },
    )


def loop(shape: tuple[int, ...], steps: int, target: float | None) -> Job:
    """A whole loop with its result, so that nothing which is put off goes untimed."""
    logits, y = torch.randn(shape, **CARD), torch.randint(shape[1], (shape[0], *shape[2:]), **CARD)
    options = {"task": "multiclass", "num_classes": shape[1], **UNCHECKED}
    peers = {
        "f1_macro": torchmetrics.F1Score(average="macro", **options),
        "accuracy": torchmetrics.Accuracy(**options),
    }
    if len(shape) == 2:
        peers["top_k_accuracy@5"] = torchmetrics.Accuracy(top_k=5, **options)
    stream, collection = (
        fm.Accumulator(list(peers), kind="logit"),
        torchmetrics.MetricCollection(peers).cuda(),
    )

    def ours() -> float:
        stream.reset()
        for _ in range(steps):
            stream.update(y, logits)
        return stream.result().value("f1_macro")

    def theirs() -> float:
        collection.reset()
        for _ in range(steps):
            collection.update(logits, y)
        return collection.compute()["f1_macro"].item()

    name = f"`update` from {' x '.join(f'{size:,}' for size in shape)} logits"
    return name, target, steps, ours, {"torchmetrics": theirs}


def all_jobs() -> Iterator[Job]:
    yield from plain_calls(10**8, (3.5, 4, 4, 0.8))
    yield from plain_calls(10**6, (1, 1, 1, None))
    yield loop((256, 1000), 200, 10)
    yield loop((50_000, 1000), 40, 30)
    yield loop((8, 19, 512, 512), 20, None)


def table() -> Iterator[str]:
    yield "| job | ours | fastest peer | ratio | target |\n| --- | --- | --- | --- | --- |"
    for name, target, steps, ours, peers in all_jobs():
        value = ours()
        for peer, call in peers.items():  # in float32, whose sums stall by 1e8 rows
            assert abs(call() - value) < 1e-3 or "calibration error, 1e8" in name, (
                f"{peer} differs on {name}"
            )
        times, own = (
            {peer: seconds(call) / steps for peer, call in peers.items()},
            seconds(ours) / steps,
        )
        best = min(times, key=times.__getitem__)
        goal = "" if target is None else f"{target}x" + " (missed)" * (times[best] / own < target)
        yield f"| {name} | {own * 1e3:.3g} ms | {best}, {times[best] * 1e3:.3g} ms | {times[best] / own:.1f}x | {goal} |"


if __name__ == "__main__":
    torch.manual_seed(0)
    lines = [
        "# Benchmarks on a GPU\n",
        f"Written by `make bench-gpu` on an {torch.cuda.get_device_name()}, with PyTorch",
        f"{torch.__version__}, Triton {triton.__version__} and torchmetrics {torchmetrics.__version__}.",
        "Each time is a median of warm calls on tensors that lie on the card, with the result read",
        "back. We make every check and sum in float64; torchmetrics runs with `validate_args=False`.",
        "An `update` is for accuracy, macro F1 and, of matrices, top 5. Its time is that of a whole",
        "loop and its result, divided by the steps.\n",
    ]
    for line in table():
        lines.append(line)
        print(line, flush=True)
    if sys.argv[1:]:
        Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
