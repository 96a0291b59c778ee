"""Figures that others have published or certified."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from statsmodels.datasets import longley

import fastmetrics as fm
from tests.cases import assert_close


def predict_digits(target, **split):
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, target(y), **split)
    return y_test, SVC(gamma=0.001).fit(X_train, y_train).predict(X_test)


def test_digits_three_against_the_rest():
    y, p = predict_digits(lambda y: y == 3, test_size=0.3, random_state=160)
    assert fm.binary_counts(y, p)._asdict() == {"tp": 58, "fp": 1, "fn": 3, "tn": 478}
    got = tuple(
        f(y, p) for f in (fm.accuracy_score, fm.precision_score, fm.recall_score, fm.f1_score)
    )
    assert_close(got, (536 / 540, 58 / 59, 58 / 61, 29 / 30))


def test_digits_ten_classes():
    y, p = predict_digits(lambda y: y, test_size=0.5, shuffle=False)
    assert_close(fm.accuracy_score(y, p), 871 / 899)
    assert_close(fm.f1_score(y, p, average="macro"), 0.9688738265020351)
    assert_close(fm.f1_score(y, p, average="weighted"), 0.9686644837258652)


def test_four_points():
    y, p = [3, -0.5, 2, 7], [2.5, 0, 2, 8]
    assert_close(fm.sums_of_squares(y, p), (1.5, 35.4375, 29.1875))
    assert_close(
        (fm.r2_score(y, p), fm.relative_absolute_error(y, p)), (0.9486081370449679, 4 / 17)
    )


def test_nist_longley():
    data = longley.load_pandas()
    X, y = data.exog.to_numpy(), data.endog.to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    p = y.mean() + X @ np.linalg.lstsq(X, y - y.mean())[0]
    sse = fm.sums_of_squares(y, p).residual
    assert sse == pytest.approx(836424.055505915, rel=1e-12)
    assert_close(fm.r2_score(y, p), 0.995479004577296)
    assert_close(fm.adjusted_r2_score(y, p, n_features=6), 0.992465007628826)
    assert fm.aic(y, p, n_features=6) == pytest.approx(235.234869617, abs=1e-9)
    assert fm.bic(y, p, n_features=6) == pytest.approx(241.415579395, abs=1e-9)
    assert_close(fm.mallows_cp(y, p, n_features=6, noise_variance=sse / 9, scale="classical"), 7)


def test_nist_numacc4():
    y = [10000000.2] + [10000000.1, 10000000.3] * 500
    assert (fm.sums_of_squares(y, y).total / 1000) ** 0.5 == pytest.approx(0.1, rel=1e-8)
