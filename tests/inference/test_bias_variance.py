"""The decomposition against its definitions, and the compiled loop against refitting."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

import fastmetrics as fm
from benchmarks.jobs import peak_bytes
from fastmetrics.inference import refitting
from tests.cases import assert_close


@pytest.mark.parametrize("shape", [(1, 5), (7, 1025), (40, 9000), (6, 50, 3)])
@pytest.mark.parametrize("layout", ["C", "F", "float32"])
def test_squared_loss(shape, layout):
    rng = np.random.default_rng(0)
    y = 1e3 + rng.normal(size=shape[1:])
    rounds = y + rng.normal(size=shape) + 0.5
    rounds = rounds.astype(layout) if layout == "float32" else np.asarray(rounds, order=layout)
    errors, got = rounds - y, fm.bias_variance(y, rounds, loss="mse", noise_variance=0.125)
    terms = (errors**2).mean(axis=0), errors.mean(axis=0) ** 2 - 0.125, errors.var(axis=0)
    assert_close(got.rows[:4], (*terms, y + errors.mean(axis=0)))
    assert_close(tuple(got), tuple(each.mean() for each in terms))
    assert_close(got.loss, got.bias + got.variance + got.noise)
    assert vars(pickle.loads(pickle.dumps(got))).keys() == vars(got).keys()


@pytest.mark.parametrize("labels", [[0, 1], [-5, 3, 10**12], ["ash", "oak", "yew"]])
@pytest.mark.parametrize("shape", [(4, 30), (10, 5000)])
def test_zero_one_loss(labels, shape):
    labels, rng = np.array(labels), np.random.default_rng(0)
    y, rounds = rng.choice(labels[1:], shape[1]), rng.choice(labels, shape)
    mode = labels[(rounds == labels[:, None, None]).sum(axis=1).argmax(axis=0)]
    got = fm.bias_variance(y, rounds, loss="0-1_loss")
    assert np.array_equal(got.rows.main_prediction, mode)
    assert_close(tuple(got), ((rounds != y).mean(), (mode != y).mean(), (rounds != mode).mean()))
    assert_close(
        got.rows.loss, got.rows.bias + got.rows.unbiased_variance - got.rows.biased_variance
    )


def test_mlxtends_iris_example():
    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, random_state=123, stratify=y
    )
    tree = DecisionTreeClassifier(random_state=123)
    got = fm.bias_variance_decomp(tree, X_train, y_train, X_test, y_test, random_seed=123)
    assert got == pytest.approx((0.0615556, 0.0222222, 0.04), abs=5e-8)
    assert not hasattr(tree, "tree_")


def regression(rows=120, features=4, outputs=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2 * rows, features))
    y = np.sin(X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=2 * rows)
    return X, y if outputs is None else np.column_stack([y, y**2])


def halves(X, y):
    return X[::2], y[::2], X[1::2], y[1::2]


def by_refitting(model, X_train, y_train, X_test, y_test, rounds, weights=None):
    draws, predictions = np.random.RandomState(5), []
    for _ in range(rounds):
        rows = draws.randint(0, len(y_train), len(y_train))
        options = {key: value[rows] for key, value in (weights or {}).items()}
        predictions.append(
            clone(model).fit(X_train[rows], y_train[rows], **options).predict(X_test)
        )
    errors = np.array(predictions) - y_test
    return (errors**2).mean(), (errors.mean(axis=0) ** 2).mean(), errors.var(axis=0).mean()


def polynomial(degree, model=None):
    return make_pipeline(PolynomialFeatures(degree), model or LinearRegression())


def with_column(X, y, column):
    return np.column_stack((X, column(X))), y


class Shifted(LinearRegression):
    def predict(self, X):
        return super().predict(X) + 1


X, Y = regression()
UNIT = np.random.default_rng(0).random((60, 1))
WAVE = UNIT, np.cos(1.5 * np.pi * UNIT[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=60)
# The model, the data, and how many real fits 40 rounds may take; one is a trial on two rows.
LINEAR = {
    "plain": (LinearRegression(), (X, Y), (1, 1)),
    "no intercept": (LinearRegression(fit_intercept=False), (X + 3, Y), (1, 1)),
    "ridge": (Ridge(7.0), (X, Y), (1, 1)),
    "two outputs": (Ridge(), regression(outputs=2), (1, 1)),
    "one feature": (LinearRegression(fit_intercept=False), regression(features=1), (1, 1)),
    "degree 3": (polynomial(3), WAVE, (1, 1)),
    "ridge on degree 15": (polynomial(15, Ridge(0.1)), WAVE, (1, 1)),
    "ridge, more features than rows": (Ridge(), regression(20, 50), (1, 1)),
    "a rare dummy": (
        LinearRegression(),
        with_column(X, Y, lambda X: np.arange(len(X)) == 4),
        (5, 30),
    ),
    "degree 15": (polynomial(15), WAVE, (41, 41)),
    "collinear": (LinearRegression(), with_column(X, Y, lambda X: X[:, 0] + X[:, 1]), (41, 41)),
    "scales that tol cuts": (LinearRegression(), (X * [1, 1, 1, 1e-7], Y), (41, 41)),
    "large offsets": (LinearRegression(), (X + 1e6, Y), (41, 41)),
    "more features than rows": (LinearRegression(), regression(20, 50), (41, 41)),
    "float32": (LinearRegression(), (X.astype(np.float32), Y), (41, 41)),
    "positive": (LinearRegression(positive=True), (X, Y), (40, 40)),
    "iterative": (Ridge(solver="lsqr"), (X, Y), (40, 40)),
    "subclass": (Shifted(), (X, Y), (40, 40)),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", LINEAR)
def test_least_squares_equals_refitting(name, weighted, monkeypatch):
    model, data, (least, most) = LINEAR[name]
    data, fits, refit = halves(*data), [], refitting._refit
    monkeypatch.setattr(refitting, "_refit", lambda *args: fits.append(args) or refit(*args))
    key = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    weights = {key: np.linspace(0.5, 3, len(data[1]))} if weighted else {}
    got = fm.bias_variance_decomp(model, *data, "mse", 40, 5, **weights)
    assert got == pytest.approx(by_refitting(model, *data, 40, weights), rel=1e-9)
    assert least <= len(fits) <= most


def test_bias_falls_and_variance_rises_with_the_degree():
    rng = np.random.default_rng(0)
    X_train, X_test = np.linspace(-1, 1, 200)[:, None], rng.uniform(-1, 1, (20_000, 1))
    y_train, y_test = (np.sin(4 * x[:, 0]) + rng.normal(0, 0.3, len(x)) for x in (X_train, X_test))
    found = [
        fm.bias_variance_decomp(
            polynomial(d), X_train, y_train, X_test, y_test, "mse", 200, 0, noise_variance=0.09
        )
        for d in (1, 3, 5, 9, 13)
    ]
    assert found[0].bias > found[1].bias > found[2].bias
    assert abs(found[3].bias) < 0.01
    assert found[2].variance < found[3].variance < found[4].variance
    assert_close(
        [each.bias + each.variance + each.noise for each in found], [each.loss for each in found]
    )


def test_a_seed_fixes_the_result_at_any_n_jobs():
    model, data = make_pipeline(StandardScaler(), ExtraTreeRegressor(max_depth=3)), halves(X, Y)
    runs = [
        fm.bias_variance_decomp(model, *data, "mse", 8, seed, n_jobs=jobs)
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    ]
    assert runs[0] == runs[1] != runs[2]
    assert model[-1].random_state is None


def test_frames_sparse_matrices_and_transformers_that_work_in_place():
    expected = fm.bias_variance_decomp(LinearRegression(), *halves(X[:, :2], Y), "mse", 5, 0)
    by_name = make_pipeline(
        make_column_transformer(("passthrough", ["a", "b"])), LinearRegression()
    )
    in_place, own = make_pipeline(StandardScaler(copy=False), LinearRegression()), X[:, :2].copy()
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1])
    for model, features in (
        (by_name, frame),
        (in_place, own),
        (LinearRegression(), scipy.sparse.csr_array(own)),
    ):
        got = fm.bias_variance_decomp(model, *halves(features, pd.Series(Y).iloc), "mse", 5, 0)
        assert got == pytest.approx(expected, rel=1e-6)
    assert np.array_equal(own, X[:, :2])


@pytest.mark.parametrize("model", [DummyRegressor(), LinearRegression()])
def test_memory_does_not_grow_with_the_rounds(model):
    run = functools.partial(fm.bias_variance_decomp, model, *halves(*regression(5000)), "mse")
    peaks = [peak_bytes(functools.partial(run, rounds, 0)) for rounds in (2, 100, 400)]
    assert peaks[2] < peaks[1] + 20 * 8 * 5000


class FailsOnThirdFit(DummyRegressor):
    fits = 0

    def fit(self, X, y):
        type(self).fits += 1
        return super().fit(X, y if self.fits != 3 else y[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.bias_variance_decomp(Ridge(), *halves(X, Y.round())), 'regressor.*loss="mse"'),
        (lambda: fm.bias_variance_decomp(Ridge(), *halves(X, Y)), 'continuous.*loss="mse"'),
        (lambda: fm.bias_variance_decomp(Ridge(), *halves(X, Y), "mae"), "loss is 'mae'.*'mse'"),
        (lambda: fm.bias_variance_decomp(Ridge(), X, Y, X, Y[1:], "mse"), "X_test has 240 rows"),
        (lambda: fm.bias_variance_decomp(FailsOnThirdFit(), X, Y, X, Y, "mse"), "round 2"),
        (lambda: fm.bias_variance([1, 2, 3], np.ones((3, 2)), loss="mse"), "transpose"),
        (lambda: fm.bias_variance([1, 2], [[1, 2], [1, np.inf]], loss="mse"), "Round 1.*infinity"),
        (lambda: fm.bias_variance([1, 2], [[1, 2], [1, np.nan]], loss="0-1_loss"), "NaN"),
        (lambda: fm.bias_variance([1, 2], [[1.5, 2]], loss="0-1_loss"), 'loss="mse"'),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_precomputed_kernel_is_resampled_in_both_directions():
    X_train, y_train, X_test, y_test = halves(X, Y > 0)
    linear = fm.bias_variance_decomp(
        SVC(kernel="linear"), X_train, y_train, X_test, y_test, num_rounds=5, random_seed=0
    )
    kernels = X_train @ X_train.T, y_train, X_test @ X_train.T, y_test
    assert (
        fm.bias_variance_decomp(SVC(kernel="precomputed"), *kernels, num_rounds=5, random_seed=0)
        == linear
    )


@pytest.mark.parametrize("model", [LinearRegression(), ExtraTreeRegressor(random_state=0)])
def test_disjoint_training_sets_equal_a_plain_loop(model):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(131, 3)), rng.normal(size=131)
    found = fm.bias_variance_decomp(
        model, X[:91], y[:91], X[91:], y[91:], "mse", 11, 5, sampling="disjoint", num_parts=3
    )
    draws = np.random.default_rng(5)
    sets = [draws.permutation(91)[:90].reshape(3, 30) for _ in range(4)]
    fits = np.array([[clone(model).fit(X[r], y[r]).predict(X[91:]) for r in own] for own in sets])
    loss, variance = np.square(fits - y[91:]).mean(), fits.var(axis=1, ddof=1).mean()
    assert_close(tuple(found), (loss, loss - variance, variance), 1e-9)


def test_disjoint_votes_add_up():
    X, y = load_iris(return_X_y=True)
    data = DecisionTreeClassifier(), X[::2], y[::2], X[1::2], y[1::2], "0-1_loss", 20, 0
    found = fm.bias_variance_decomp(*data, sampling="disjoint")
    assert_close(found.loss, found.bias + found.unbiased_variance - found.biased_variance)
    assert found.variance > fm.bias_variance_decomp(*data).variance
    with pytest.raises(ValueError, match="num_parts"):
        fm.bias_variance_decomp(*data, num_parts=2)
