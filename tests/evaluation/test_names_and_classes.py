"""Short names, cuts, and values by class."""

import functools

import numpy as np
import pytest
from sklearn import metrics as sk

import fastmetrics as fm

BY_CLASS = {"accuracy": "accuracy", "f1": functools.partial(fm.f1_score, average=None)}
rng = np.random.default_rng(0)
Y = rng.choice(["ash", "elm", "oak"], 600)
P = np.where(rng.random(600) < 0.7, Y, rng.permuted(Y))


def test_short_names_and_cuts():
    y, p = rng.random((20, 6)) + 1, rng.random((20, 6)) + 1
    expected = {
        "mse": sk.mean_squared_error(y, p),
        "rmse": sk.root_mean_squared_error(y, p),
        "mae": sk.mean_absolute_error(y, p),
        "mape": sk.mean_absolute_percentage_error(y, p),
        "ndcg@3": sk.ndcg_score(y, p, k=3),
        "dcg@2": sk.dcg_score(y, p, k=2),
    }
    table = fm.evaluate(y, p, list(expected))
    assert table.to_dict() == pytest.approx(expected)
    assert table.value("mean_squared_error") == table.value(fm.mean_squared_error)
    y, p = y.ravel() > 1.5, p.ravel() - 1
    expected = {
        "auc@10%": sk.roc_auc_score(y, p, max_fpr=0.1),
        "iou": sk.jaccard_score(y, p >= 0.5),
    }
    assert fm.evaluate(y, p, list(expected)).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("acuracy", r"Did you mean 'accuracy'.*get_metric_names"),
        ("AUC", "Did you mean 'roc_auc"),
        ("bleu", r"'bleu'\. fastmetrics\.get_metric_names"),
        ("f1@3", "no cut.*top_k_accuracy"),
        ("ndcg@ten", "followed by a number"),
        ("top_k_accuracy@0.5", "k is 0.5"),
        ("neg_mse", "natural sign"),
    ],
)
def test_unknown_names(name, cause):
    with pytest.raises(ValueError, match=cause):
        fm.Accumulator(name)


def test_values_by_class_have_their_classes():
    table, expected = fm.evaluate(Y, P, BY_CLASS), sk.f1_score(Y, P, average=None)
    assert table.to_records()[1]["classes"] == ["ash", "elm", "oak"]
    assert str(table).splitlines()[4].split() == ["model", "elm", f"{expected[1]:.4f}"]
    assert list(table.to_dict()) == ["accuracy", "f1/ash", "f1/elm", "f1/oak"]
    assert table.to_dict()["f1/oak"] == pytest.approx(expected[2])
    chosen = functools.partial(fm.recall_score, average=None, labels=["oak", "ash"])
    areas = functools.partial(fm.average_precision_score, average=None)
    assert list(fm.evaluate(Y, P, {"r": chosen}).to_dict()) == ["r/oak", "r/ash"]
    stream = fm.Accumulator({"ap": areas}).update(Y, rng.dirichlet([1, 1, 1], 600))
    assert list(stream.result().to_dict()) == ["ap/ash", "ap/elm", "ap/oak"]


def test_names_for_a_logger():
    table = fm.evaluate(Y, {"a": P, "b": Y}, ["accuracy", "confusion_matrix"], by=Y == "oak")
    assert list(table.to_dict()) == [f"{m}/accuracy/{g}" for m in "ab" for g in (False, True)]
    assert {type(value) for value in table.to_dict().values()} == {float}
    with pytest.raises(ValueError, match="f1/oak"):
        fm.evaluate(Y, P, BY_CLASS | {"f1/oak": "accuracy"}).to_dict()


def test_each_class_gets_its_own_interval():
    one = {c: functools.partial(fm.f1_score, average="macro", labels=[c]) for c in np.unique(Y)}
    table = fm.bootstrap(Y, P, BY_CLASS | one, by=np.arange(600) % 2, n_resamples=200, rng=0)
    low, high = table.interval("f1", group=1)
    assert list(zip(low, high, strict=True)) == [
        pytest.approx(table.interval(c, group=1)) for c in one
    ]
    assert table.replicates("f1", group=0).shape == (200, 3)
    assert f"[{low[2]:.4f}, {high[2]:.4f}]" in str(table).splitlines()[-1]


def test_comparisons_by_class():
    worse = np.where(np.arange(600) % 2, P, "ash")
    records = fm.compare(Y, {"a": P, "b": worse}, BY_CLASS, rng=0).to_records()
    assert [record["class"] for record in records] == [None, "ash", "elm", "oak"]
    leads = sk.f1_score(Y, P, average=None) - sk.f1_score(Y, worse, average=None)
    assert [record["difference"] for record in records[1:]] == pytest.approx(leads)
    assert all(record["low"] > 0 for record in records)


@pytest.mark.parametrize("ending", ["md", "html", "csv", "json", "tex"])
def test_a_report_with_values_by_class(ending, tmp_path):
    table = fm.compare(Y, {"a": P, "b": Y}, BY_CLASS, n_resamples=50, rng=0)
    fm.report.write(table, path := tmp_path / f"report.{ending}")
    assert "elm" in path.read_text("utf-8")
