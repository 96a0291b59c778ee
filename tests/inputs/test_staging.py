"""Small batches, which a stream stages: the same values, and the same checks at once."""

import functools
import os
import signal
import threading
import time

import numpy as np
import pytest
from scipy import special

import fastmetrics as fm
from fastmetrics.evaluation import streams
from fastmetrics.inputs import staging

rng = np.random.default_rng(0)
ROWS, STEP = 6000, 40
TWO, FIVE = rng.integers(0, 2, ROWS), rng.integers(0, 5, ROWS)
UNIT, LOGITS = rng.random(ROWS), rng.normal(size=(ROWS, 5)).astype(np.float32)
SHARES, MARKS = special.softmax(LOGITS.astype(float), axis=1), rng.random((ROWS, 5)) < 0.4
PADDED = np.where(UNIT < 0.3, -100, FIVE)
LOGIT = {"kind": "logit"}
# Metrics, options, the truth and the predictions; then a bad truth and a bad prediction.
CASES = {
    "scores": (["f1", "auc", "log_loss"], {}, TWO, UNIT, 2, 1.5),
    "signs": (["auc"], {}, 2 * TWO - 1, LOGITS[:, 0], 0, np.inf),
    "labels": (["f1_macro", "mcc"], {}, FIVE * 1.0, FIVE[::-1] * 1.0, 0.5, 0.5),
    "logits": (["miou", "top_k_accuracy", "log_loss", "ece"], LOGIT, FIVE, LOGITS, 5, np.nan),
    "padded": (["perplexity"], LOGIT | {"ignore_index": -100}, PADDED, LOGITS, -1, np.inf),
    "tokens": (
        ["accuracy"],
        LOGIT | {"ignore_index": -100},
        PADDED.reshape(-1, 3),
        LOGITS.reshape(-1, 3, 5),
        7,
        np.nan,
    ),
    "padded scores": (["auc"], {"ignore_index": -100}, PADDED.clip(None, 1), UNIT, 3, np.nan),
    "probabilities": (["roc_auc_ovr", "brier_score"], {}, FIVE, SHARES, -1, 0.01),
    "multilabel": (["f1_macro", "pr_auc"], {}, MARKS * 1, SHARES, 2, -0.5),
    "counts": (["mean_gamma_deviance", "r2"], {}, FIVE + 1, UNIT + 0.1, 0, 0.0),
    "logarithms": (["mean_squared_log_error"], {}, UNIT - 0.5, UNIT[::-1] - 0.9, -1.0, -1.0),
    "outputs": (["mae", "median_absolute_error"], {}, SHARES, LOGITS, np.inf, np.nan),
    "lists": (["coverage_error"], {}, MARKS * 1.0, LOGITS, 0.5, np.nan),
}


@pytest.fixture(autouse=True)
def short_stage(monkeypatch):
    monkeypatch.setattr(staging, "STAGE_ROWS", 1000)


@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_values_and_checks(name, beside, monkeypatch):
    metrics, options, y, p, *bad = CASES[name]
    extra = (
        {"sample_weight": UNIT[: len(y)], "by": np.array(["a", "bcd"])[np.arange(len(y)) % 2]}
        if beside
        else {}
    )
    stream, read_in_full, read = fm.Accumulator(metrics, **options), [], streams.open_batch
    monkeypatch.setattr(
        streams, "open_batch", lambda *given: read_in_full.append(1) or read(*given)
    )
    for low in range(0, len(y), STEP):
        rows = slice(low, low + STEP)
        batch, own = [y[rows].copy(), p[rows].copy()], {k: v[rows] for k, v in extra.items()}
        stream.update(*batch, **own)
        for side in (0, 1) if 12 * STEP <= low < 30 * STEP else ():
            spoiled = [y[rows].copy(), p[rows].copy()]
            spoiled[side][...] = bad[side]
            with pytest.raises(ValueError):
                stream.update(*spoiled, **own)
        batch[0][...] = batch[1][...] = 0  # the caller reuses its arrays
    assert len(read_in_full) < 14 + 2 * 18
    whole = fm.evaluate(y, p, metrics, **options, **extra)
    assert stream.result().to_dict() == pytest.approx(whole.to_dict(), rel=1e-11)
    assert stream.result().layout.rows.tolist() == whole.layout.rows.tolist()


def test_the_form_may_change():
    stream, close = fm.Accumulator(["auc", "f1"]), functools.partial(pytest.approx, rel=1e-12)
    scores, weights = np.append(UNIT[:2000].round(), UNIT[2000:].astype(np.float32)), np.ones(ROWS)
    for step, low in enumerate(range(0, ROWS, STEP)):
        rows = slice(low, low + STEP)
        weights[rows] += step % 7 == 0
        own = scores[rows].astype("fd"[step // 9 % 2])
        stream.update(TWO[rows], own, sample_weight=weights[rows] if step % 7 == 0 else None)
    whole = fm.evaluate(TWO, scores, ["auc", "f1"], sample_weight=weights)
    assert stream.result().to_dict() == close(whole.to_dict())


def test_a_negative_weight_is_refused_at_once():
    stream = fm.Accumulator("auc")
    for _ in range(3):
        stream.update(TWO[:50], UNIT[:50], sample_weight=UNIT[:50])
    with pytest.raises(ValueError, match="negative"):
        stream.update(TWO[:50], UNIT[:50], sample_weight=UNIT[:50] - 0.5)


def test_held_batches_are_each_read_a_few_times(monkeypatch):
    stream, calls, summarise = fm.Accumulator("accuracy"), [], streams.summaries.summarise
    monkeypatch.setattr(streams.summaries, "summarise", lambda *a: calls.append(1) or summarise(*a))
    order = np.argsort(FIVE, kind="stable")
    for rows in np.split(order, 150):
        stream.update(FIVE[rows], SHARES[rows])
    assert stream.result().value("accuracy") == np.mean(SHARES.argmax(1) == FIVE)
    assert len(calls) <= 2 * 150


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_an_update():
    stream, inside, forked = (
        fm.Accumulator("mae").update([1.0], [2.0]),
        threading.Event(),
        threading.Event(),
    )

    class Slow:
        def __array__(self, dtype=None, copy=None):
            inside.set()
            forked.wait()
            return np.zeros(1)

    (thread := threading.Thread(target=stream.update, args=(Slow(), [9.0]))).start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(int(stream.update([0.0], [3.0]).result().value("mae")))
    forked.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_labels_that_another_thread_refills():
    y = np.resize(FIVE, 300_000)
    p, outcomes = np.resize(SHARES, (len(y), 5)), set()

    def refill():
        while time.monotonic() < stop:
            y[:] = 2**40
            y[:] = np.resize(FIVE, len(y))

    expected, stop = fm.log_loss(y, p), time.monotonic() + 1
    (thread := threading.Thread(target=refill)).start()
    while thread.is_alive():
        try:
            outcomes.add(type(fm.log_loss(y, p)))
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes
    assert fm.log_loss(y, p) == expected
