"""Users' terms, formulas and functions, on every route."""

import copy
import functools
import json
import math
import pickle
import types

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import fastmetrics as fm
from tests.cases import assert_close, make, make_weights
from tests.engines.test_runtime import run
from tests.routes import ROUTES, TABLES


def _huber(y, p, delta=1.5):
    if abs(y - p) < delta:
        return 0.5 * (y - p) ** 2
    return delta * (abs(y - p) - 0.5 * delta)


huber = fm.mean_of(_huber, better="lower")
filled = fm.ratio_of(lambda y, p: min(y, p), lambda y, p: y, better="higher", name="filled")
threat = fm.from_counts(
    lambda tp, fp, fn, tn: tp / (tp + 2 * fp + fn), better="higher", name="threat"
)
profit = fm.mean_of(
    lambda y, p, amount: p * amount * (0.1 - y), better="higher", name="profit", takes="labels"
)


def plain_huber(y, p, w):
    return np.average(np.vectorize(_huber)(y, p), weights=w)


def plain_threat(y, p, w):
    return w @ (y & p) / (w @ (y | p) + w @ (p > y))


@pytest.mark.parametrize("route", list(TABLES))
@pytest.mark.parametrize(
    ("metric", "kind", "plain"),
    [
        (huber, "values", plain_huber),
        (filled, "values", lambda y, p, w: w @ np.minimum(y, p) / (w @ y)),
        (threat, "binary", plain_threat),
    ],
    ids=["mean", "ratio", "counts"],
)
def test_every_route(route, metric, kind, plain):
    (y, p), weights = make(kind, 400), make_weights(400)
    assert_close(metric(y, p, sample_weight=weights), plain(y, p, weights))
    assert_close(ROUTES[route](metric, y, p, weights), plain(y, p, weights))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_columns_on_every_route():
    (y, s), rng = make("probabilities", 900), np.random.default_rng(0)
    frame = pd.DataFrame({"y": y, "s": s, "amount": rng.integers(1, 99, 900), "by": y * 0})
    expected = np.mean((s >= 0.6) * frame.amount * (0.1 - y))
    share = fm.ratio_of(
        lambda y, p, amount: y * amount * (p > 0.6),
        lambda y, p, amount: y * amount,
        better="higher",
        takes="probabilities",
    )
    metrics, options = {"profit": profit, "share": share}, {"threshold": 0.6}
    stream = fm.Accumulator(metrics, **options)
    for rows in np.array_split(np.arange(900), 30):
        stream.update(y[rows], s[rows], columns=frame.iloc[rows])
        saved = json.dumps(stream.state_dict())
        stream = fm.Accumulator(metrics, **options).load_state_dict(json.loads(saved))
    lazy = dd.from_pandas(frame, 3)
    tables = [
        fm.evaluate(y, s, metrics, columns=frame, **options),
        fm.evaluate(y, s, metrics, columns={"amount": frame.amount}, by=frame.by, **options),
        fm.evaluate(y, s, metrics, columns=frame, per=frame.by, **options),
        fm.evaluate(lazy.y, lazy.s, metrics, columns=lazy, **options),
        fm.bootstrap(y, s, metrics, columns=frame, rng=0, **options),
        stream.result(),
    ]
    for table in tables:
        assert_close(table.value("profit"), expected)
        assert_close(table.value("share"), frame.amount @ (y * (s > 0.6)) / (frame.amount @ y))
    assert_close(profit(y, s >= 0.6, amount=frame.amount), expected)
    error = np.std((s >= 0.6) * frame.amount * (0.1 - y)) / 30
    assert tables[4].to_records()[0]["standard_error"] == pytest.approx(error, rel=0.1)
    with pytest.raises(ValueError, match=r"columns=\{'amount': values\}"):
        fm.evaluate(y, s, profit)
    with pytest.raises(ValueError, match="'amount' has 3"):
        fm.evaluate(y, s, profit, columns={"amount": [1, 2, 3]})
    with pytest.raises(ValueError, match=r"'amount'.*NaN"):
        fm.evaluate(y, s, profit, columns={"amount": np.where(y, np.nan, 1)})


def test_scorers_and_thresholds():
    X, (y, s) = np.random.default_rng(0).normal(size=(200, 2)), make("scores", 200)
    scorer = pickle.loads(pickle.dumps(fm.get_scorer(huber)))
    model = Ridge().fit(X, s)
    assert_close(scorer(model, X, s), -huber(s, model.predict(X)))
    X[:, 0] += y
    assert cross_val_score(LogisticRegression(), X, y, scoring=fm.get_scorer(threat)).min() > 0.1
    best = fm.best_threshold(y, s, threat)
    assert_close(best.value, max(threat(y, s >= cut) for cut in s))
    assert fm.get_scorer("lift@5%")._kwargs == {"top": 0.05}
    with pytest.raises(ValueError, match="write 'lift@5%'"):
        fm.get_scorer("neg_lift@5%")


RATE, TABLE, SETTINGS = 1.0, np.zeros(2000), types.ModuleType("settings")


def _helper(value):
    return value * RATE + TABLE[1000] + SETTINGS.offset


def test_two_terms_never_share_code_and_later_changes_reach_none():
    global RATE
    made = []
    for RATE, TABLE[1000], SETTINGS.offset, k in ((1.0, 0, 0, 0), (2.0, 0, 0, 0), (2.0, 1, 4, 8)):  # noqa: B007
        made.append(fm.mean_of(lambda y, p, k=k: _helper(p) + k, better="lower"))
    RATE, TABLE[1000], SETTINGS.offset = 99.0, 99, 99
    made += [pickle.loads(pickle.dumps(made[0])), copy.deepcopy(made[1])]
    table = fm.evaluate([0.5], [1.0], dict(enumerate(made)), by=[0])
    assert [record["value"] for record in table] == [1, 2, 15, 1, 2]
    with pytest.raises(ValueError, match="can't merge"):
        fm.Accumulator(made[0]).merge(fm.Accumulator(made[1]))


@pytest.mark.processes
def test_no_term_reaches_the_disk(tmp_path):
    program = (
        "import fastmetrics as fm; print(fm.mean_of(lambda y, p: p, better='lower')([1.], [2.]))"
    )
    assert run(program, NUMBA_CACHE_DIR=tmp_path) == "2.0"
    assert not list(tmp_path.rglob("*add_sums*"))


def test_a_term_that_does_not_compile_shows_where():
    def broken(y, p):
        error = y - p
        return error.absolute_size()

    with pytest.raises(
        ValueError, match=r"(?s)broken.*test_own_metrics.py.*absolute_size\(\)\n +\^"
    ):
        fm.mean_of(broken, better="lower")
    for term, words in ((abs, "Python function"), (lambda y: y, "must take y, p first")):
        with pytest.raises(ValueError, match=words):
            fm.mean_of(term, better="lower")
    with pytest.raises(ValueError, match="better"):
        fm.mean_of(_huber, better="up")


def test_a_term_that_gives_nan_names_the_row_and_loses_no_batch():
    metric = fm.ratio_of(lambda y, p: y, lambda y, p: math.log(abs(y - p)), better="lower")
    y, p = make("values", 300)
    stream = fm.Accumulator(metric).update(y, p).update(y[:9], p[:9])
    spoilt = np.where(np.arange(9) == 7, y[:9], p[:9])
    for call in (metric, stream.update):
        with pytest.raises(ValueError, match="infinity in row 7"):
            call(y[:9], spoilt)
    assert_close(stream.result().value(metric), metric(np.append(y, y[:9]), np.append(p, p[:9])))
    with pytest.raises(ValueError, match=r"y_pred.*NaN"):
        fm.mean_of(lambda y, p: p > 0, better="lower")([1, 2], [1, np.nan])


def test_partials_and_undefined_counts():
    wide = fm.mean_of(functools.partial(_huber, delta=1e9), better="lower")
    assert wide([0], [4]) == 8
    with pytest.warns(UserWarning, match="threat is undefined"):
        assert math.isnan(threat([0, 0], [0, 0]))


def test_a_plain_function_is_never_handed_scores_beside_a_threshold():
    y, s = make("probabilities", 300)
    y = np.array(["ham", "spam"])[y]

    def recall(y, p):
        return np.mean(p[y == "spam"] == "spam")

    options = {"threshold": 0.7, "pos_label": "spam"}
    for metric in (recall, huber):
        with pytest.raises(ValueError, match='takes="labels"'):
            fm.evaluate(y, s, metric, **options)
    table = fm.evaluate(
        y, s, {"own": fm.from_function(recall, takes="labels"), "ours": "recall"}, **options
    )
    assert table.value("own") == table.value("ours") > 0
    mean = fm.from_function(lambda y, p: p.mean(), takes="probabilities", better="lower")
    assert_close(
        fm.evaluate(y, np.log(s / (1 - s)), mean, kind="logit", **options).value(mean), s.mean()
    )
