"""`evaluate` on a real local cluster."""

import functools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.base import tokenize
from dask.callbacks import Callback
from distributed import Client, LocalCluster

import fastmetrics as fm
from fastmetrics.evaluation import distributed
from tests.cases import make, make_weights
from tests.evaluation.test_evaluate import assert_same_table

RANKED = ["roc_auc", "average_precision", functools.partial(fm.roc_auc_score, max_fpr=0.2), "f1"]


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(distributed, "RANGE_ROWS", 5000)


@pytest.mark.parametrize(("coarse", "grouped"), [(False, False), (True, False), (False, True)])
def test_areas_by_score_range(cluster, small_ranges, coarse, grouped):
    y, s = make("probabilities", 20_000, coarse=coarse)
    extras = (
        {"by": np.arange(len(y)) // 3000, "sample_weight": make_weights(len(y))} if grouped else {}
    )
    models = {"a": s, "b": np.sort(s)}
    with dask.config.set(scheduler=cluster):
        lazy = {name: da.from_array(each, 7000) for name, each in models.items()}
        got = fm.evaluate(da.from_array(y, 3000), lazy, RANKED, **extras)
    assert_same_table(got, fm.evaluate(y, models, RANKED, **extras))


def test_series_with_empty_partitions(cluster):
    y, s = make("probabilities", 1000)
    frame = pd.DataFrame({"y": np.array(["ham", "spam"])[y], "s": s, "g": np.arange(1000) // 300})
    lazy = dd.from_pandas(frame, npartitions=10)
    frame, lazy = (each[(each.g != 1)] for each in (frame, lazy))
    with dask.config.set(scheduler=cluster):
        got = fm.evaluate(lazy.y, lazy.s, by=lazy.g, pos_label="spam")
    assert_same_table(got, fm.evaluate(frame.y, frame.s, by=frame.g, pos_label="spam"))


def test_no_task_alters_its_inputs(small_ranges):
    y, s = make("matrix", 6000, coarse=True)
    metrics, tokens = ["roc_auc_ovr", "roc_auc_ovo", "log_loss", "accuracy"], {}

    def compare(key, result, graph, state, worker):
        tokens[key] = tokenize(result)
        assert all(
            tokenize(value) == tokens[k] for k, value in state["cache"].items() if k in tokens
        )

    with dask.config.set(scheduler="synchronous"), Callback(posttask=compare):
        got = fm.evaluate(da.from_array(y, 2000), da.from_array(s, 2000), metrics)
    assert len(tokens) > 30
    assert_same_table(got, fm.evaluate(y, s, metrics))


def test_unequal_lengths():
    with pytest.raises(ValueError, match=r"10 rows.*has 9"):
        fm.evaluate(da.ones(10, chunks=5), da.ones(9, chunks=5), "r2")


@pytest.mark.filterwarnings("ignore:Undefined")
@pytest.mark.parametrize(
    ("y", "p"),
    [
        ([0, 0, 1, 1, 2, 2], [0, 0, 1, 2, 2, 2]),
        ([0, 0, 1, 1, 2, 2], np.eye(3)[[0, 0, 1, 2, 2, 2]]),
        ([0, 0, 2.5, 3.1, 4, 5], [0, 1, 2, 3, 4, 5]),
        ([-1, 1, -1, 1, 1], [0, 1, 0.4, 0.9, 1]),
        ([0, 1, 0, 1, 1], [0.1, 0.8, 0.4, 0.9, 7]),
    ],
)
def test_all_partitions_are_read_as_the_whole_is(y, p):
    lazy = (da.from_array(np.array(each), 2) for each in (y, p))
    assert_same_table(fm.evaluate(*lazy), fm.evaluate(y, p))
