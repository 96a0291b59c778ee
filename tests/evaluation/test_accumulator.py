"""What a stream promises beyond its values: safety, memory, and its refusals."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from fastmetrics.evaluation import streams
from tests.cases import assert_close, make, make_weights
from tests.evaluation.test_evaluate import assert_same_table

METRICS = ["f1", "roc_auc", "log_loss", "median_absolute_error"]


def size(stream):
    return len(pickle.dumps(stream))


@pytest.fixture
def stream():
    y, s = make("probabilities", 50)
    return fm.Accumulator(METRICS).update(y, s, by=np.arange(50) // 25)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"predictions": [0.1, np.nan]}, "NaN"),
        ({"predictions": [0.1, 1.5]}, "1.5"),
        ({"predictions": [0.1]}, "has 1"),
        ({"predictions": {"other": [0.1, 0.2]}}, "models"),
        ({"y_true": [0, 2]}, "3 classes"),
        ({"y_true": ["a", "b"]}, "strings"),
        ({"by": None}, "by="),
        ({"by": ["x", "y"]}, "type"),
        ({"sample_weight": [1, -1]}, "negative"),
    ],
)
def test_a_failed_update_changes_nothing(stream, batch, message):
    before = stream.result().to_records()
    with pytest.raises(ValueError, match=message):
        stream.update(**{"y_true": [0, 1], "predictions": [0.1, 0.2], "by": [0, 7], **batch})
    assert stream.result().to_records() == before


@pytest.mark.parametrize(("dtype", "step"), [("float64", 1), ("float32", 7)])  # staged, and not
def test_an_interrupt_at_any_call_changes_nothing(stream, dtype, step):
    y, s = make("probabilities", 400)
    s = s.astype(dtype)
    by, before = np.arange(400) // 100, pickle.dumps(stream)
    pickle.loads(before).update(y, s, by=by)  # compile first
    state = stream._stream
    for countdown in range(1, 10_000, step):
        remaining = iter(range(countdown))

        def interrupt(frame, event, argument, remaining=remaining):
            code = frame.f_code  # Python swallows what a generator raises while it is closed
            ours = "fastmetrics" in code.co_filename and code.co_name != "<genexpr>"
            if ours and next(remaining, None) is None:
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            stream.update(y, s, by=by)
            break
        except KeyboardInterrupt:
            assert stream._stream is state
        finally:
            sys.settrace(None)
    assert countdown > 15 * step
    assert_same_table(stream.result(), pickle.loads(before).update(y, s, by=by).result())


@pytest.mark.parametrize(
    ("kind", "metrics"), [("probabilities", METRICS), ("matrix", ["log_loss", "roc_auc_ovr"])]
)
def test_buffers_may_be_overwritten(kind, metrics):
    y, p = make(kind, 60)
    order = np.argsort(y)
    arrays = y[order], p[order], make_weights(60), np.zeros(60, int)
    stream, buffers = fm.Accumulator(metrics), [array[:10].copy() for array in arrays]
    for start in range(0, 60, 10):
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[:] = array[start : start + 10]
        stream.update(*buffers[:2], sample_weight=buffers[2], by=buffers[3])
        for buffer in buffers:
            buffer[:] = 9
    assert_same_table(
        stream.result(), fm.evaluate(*arrays[:2], metrics, sample_weight=arrays[2], by=arrays[3])
    )


def test_a_bad_batch_is_refused_even_before_its_classes_are_known():
    stream = fm.Accumulator("log_loss")
    with pytest.raises(ValueError, match=r"1\.5"):
        stream.update([0], [[1.5, 0, 0]])
    assert stream.update([0, 1, 2], np.eye(3)).result().value("log_loss") < 1e-9


def test_weighted_weightless_and_unweighted_batches_mix():
    y, s = make("probabilities", 90)
    stream = fm.Accumulator(METRICS).update(y[:30], s[:30], sample_weight=np.zeros(30))
    with pytest.raises(ValueError, match="zero"):
        stream.result()
    stream.update(y[30:60], s[30:60]).update(y[60:], s[60:], sample_weight=np.full(30, 2))
    assert_same_table(
        stream.result(), fm.evaluate(y, s, METRICS, sample_weight=np.repeat([0, 1, 2], 30))
    )


def test_a_batch_that_would_change_the_reading():
    either = fm.Accumulator("f1").update([0, 1], [0.0, 1.0]).update([1, 1], [0.9, 0.2])
    assert either.result().value("f1") == 0.8
    labels = fm.Accumulator("f1", pos_label=2).update([1, 2] * 200, [1.0, 2.0] * 200)
    with pytest.raises(ValueError, match="read as labels"):
        labels.update([1, 2], [0.25, 0.75])


def test_merge_refuses_other_settings(stream):
    for other, what in (
        (fm.Accumulator("f1"), "metrics"),
        (fm.Accumulator(METRICS, threshold=0.3), "settings"),
    ):
        with pytest.raises(ValueError, match=what):
            stream.merge(other)
    assert stream.merge(fm.Accumulator(METRICS)) is stream


def test_no_rows_and_own_functions():
    with pytest.raises(ValueError, match="no rows"):
        fm.Accumulator("f1").update([], []).result()
    with pytest.raises(ValueError, match="all rows at once"):
        fm.Accumulator(lambda y_true, y_pred: 0)


def test_counts_and_sums_take_constant_memory():
    y, s = make("probabilities", 100)
    stream, sizes = fm.Accumulator(["f1", "r2", "log_loss"]), []
    for _ in range(600):
        sizes.append(size(stream.update(y, s)))
    assert max(sizes[300:]) <= max(sizes[:100]) + 200


@pytest.mark.parametrize(
    ("decimals", "groups", "limit"), [(None, 0, 9.1), (None, 1000, 12), (3, 0, 0.5)]
)
def test_bytes_kept_for_ranking(decimals, groups, limit):
    y, s = make("probabilities", 400_000)
    s, by = (
        s if decimals is None else s.round(decimals),
        np.arange(len(y)) % groups if groups else None,
    )
    stream = fm.Accumulator(["roc_auc", "average_precision"])
    for rows in np.split(np.arange(len(y)), 200):
        stream.update(y[rows], s[rows], by=None if by is None else by[rows])
    assert size(stream) <= limit * len(y)
    assert_same_table(stream.result(), fm.evaluate(y, s, ["roc_auc", "average_precision"], by=by))


def test_sorted_values_near_1e9_merge_exactly():
    y = 1e9 + np.sort(np.random.default_rng(0).normal(size=5000))
    p, stream = y + np.sin(y * 1e3), fm.Accumulator("r2")
    for rows in np.split(np.arange(5000), 500):
        stream.update(y[rows], p[rows])
    assert_close(stream.result().value("r2"), fm.r2_score(y, p), 1e-14)


@pytest.mark.parametrize("columns", [2, 3])
def test_a_batch_may_neither_hold_nor_predict_some_columns_class(columns):
    rng = np.random.default_rng(0)
    y, predicted = rng.choice(columns, (2, 600), p=[0.9, 0.1] if columns == 2 else [0.1, 0.8, 0.1])
    scores, metrics = (
        np.eye(columns)[predicted] * 0.7 + 0.3 / columns,
        ["precision_macro", "accuracy", "d2_log_loss"],
    )
    stream = fm.Accumulator(metrics)
    for rows in np.split(np.arange(600), 200):
        stream.update(y[rows], scores[rows])
    assert_same_table(stream.result(), fm.evaluate(y, scores, metrics))
    assert_close(
        stream.result().value("precision_macro"), fm.precision_score(y, predicted, average="macro")
    )


def test_batches_wait_for_their_classes_only_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(streams, "MAX_HELD_VALUES", 10)
    stream = fm.Accumulator("log_loss").update([0, 1], np.eye(3)[:2])
    with pytest.raises(ValueError, match="labels="):
        stream.update([0, 1], np.eye(3)[:2])


def test_many_named_groups_arrive_in_any_order():
    y, p = make("values", 6000)
    by = pd.Series([f"user {index * 7919 % 1500}" for index in range(6000)], dtype=object)
    stream = fm.Accumulator("mean_absolute_error")
    for rows in map(slice, range(0, 6000, 750), range(750, 6001, 750)):
        stream.update(y[rows], p[rows], by=by[rows])
    expected = pd.Series(abs(y - p)).groupby(by).mean()
    assert stream.result().groups == list(expected.index)
    assert_close([record["value"] for record in stream.result()], expected.to_numpy())
