"""Bootstrap rounds of least squares in compiled code, for as long as they equal a refit."""

import contextlib
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.least_squares import fill_gram, predict_linear, solve_gram
from fastmetrics.inputs.arrays import to_numbers

MAX_FEATURES = 100  # beyond this, scikit-learn's matrix routines catch up
_MAX_MAGNIFICATION = 2e5  # of rounding errors: leaves about ten digits of the residuals
_MAX_OFFSET = 1e3  # in standard deviations; beyond it, a refit's own rounding shows


class LinearRounds:
    """The data of a linear model, centred and column-major. Any intercept is the first column."""

    def __init__(
        self, model: Any, train: Array, y: Array, test: Array, weights: Array | None
    ) -> None:
        targets, intercept = y.reshape(len(y), -1).astype(np.float64), int(model.fit_intercept)
        self.weights, self.shape = weights, (len(test), *y.shape[1:])
        # LinearRegression drops singular values below `tol` times the largest. Stay well clear.
        tol = getattr(model, "tol", 1e-6) if type(model) is LinearRegression else 0.0
        self.max_condition = 0.01 / max(tol, 1e-150) ** 2
        if intercept and (tol >= 1e-10 or type(model) is Ridge):
            informative = (train != 1).any(axis=0)  # a column of ones gets no weight in a refit
            if not informative.all():
                train, test = train[:, informative], test[:, informative]
        self.columns = np.ones((len(y), intercept + train.shape[1] + targets.shape[1]), order="F")
        self.test = np.ones((len(test), intercept + train.shape[1]), order="F")
        features = self.test.shape[1]
        self.columns[:, intercept:features], self.columns[:, features:] = train, targets
        self.test[:, intercept:] = test
        centre = self.columns[:, intercept:].mean(axis=0) * intercept
        self.columns[:, intercept:] -= centre
        self.test[:, intercept:] -= centre[: train.shape[1]]
        self.offsets = centre[train.shape[1] :].copy()
        spread = np.sqrt(np.einsum("ij,ij->j", self.columns, self.columns)[intercept:] / len(y))
        self.is_trusted = features > 0 and bool((abs(centre) <= _MAX_OFFSET * spread).all())
        self.is_trusted &= bool(np.isfinite(self.test).all())
        self.penalties = np.full(features, float(getattr(model, "alpha", 0.0)))
        self.penalties[:intercept] = 0.0

    def predict(self, rows: Array, predictions: Array) -> bool:
        """Write the predictions of a fit to `rows`. Return whether they can be trusted."""
        width = self.columns.shape[1]
        gram, coefficients = (
            np.empty((width, width)),
            np.empty((len(self.offsets), len(self.penalties))),
        )
        fill_gram(self.columns, rows, self.weights, np.empty(len(self.columns)), gram)
        magnification, condition = solve_gram(
            gram, self.penalties, coefficients, np.empty((2, width))
        )
        if not (magnification < _MAX_MAGNIFICATION and condition < self.max_condition):
            return False
        predict_linear(
            self.test, coefficients, self.offsets, predictions.reshape(len(self.test), -1)
        )
        return True


def _steps(estimator: Any) -> list[tuple[str, Any]]:
    return estimator.steps if type(estimator) is Pipeline else [("", estimator)]


def is_linear(estimator: Any) -> bool:
    """Whether it is just what the compiled loop solves. A subclass may do anything."""
    *expansions, model = (step for _, step in _steps(estimator))
    if [type(step) for step in expansions] not in ([], [PolynomialFeatures]):
        return False
    if type(model) is Ridge:
        exact = model.solver in ("auto", "cholesky", "svd")
        return exact and not model.positive and isinstance(model.alpha, numbers.Real)
    return type(model) is LinearRegression and not model.positive


def _as_dense(X: Any) -> Array | None:
    """None unless scikit-learn would compute on it in float64."""
    with contextlib.suppress(ValueError):
        array = to_numbers(X, "X")
        if array.ndim == 2 and (array.dtype == np.float64 or array.dtype == np.int64):
            return array
    return None


def linear_rounds(
    estimator: Any, X_train: Any, y: Array, X_test: Any, fit_params: Mapping[str, Any]
) -> LinearRounds | None:
    """The compiled loop for an estimator that `is_linear`, or None if the data doesn't suit it."""
    *expansions, (name, model) = _steps(estimator)
    weight_key = f"{name}__sample_weight" if name else "sample_weight"
    train, test, weights = _as_dense(X_train), _as_dense(X_test), fit_params.get(weight_key)
    if train is None or test is None or set(fit_params) - {weight_key} or y.dtype.kind not in "iuf":
        return None
    if weights is not None:
        weights = np.array(weights, np.float64)
        if weights.shape != (len(y),) or not weights.min() >= 0:
            return None
    for _, step in expansions:
        expand = clone(step).set_output(transform="default").fit(train)
        if expand.n_output_features_ > MAX_FEATURES:
            return None
        train, test = expand.transform(train), expand.transform(test)
    if train.shape[1] + y.size // len(y) > MAX_FEATURES:
        return None
    with np.errstate(all="ignore"):
        rounds = LinearRounds(model, train, y, test, weights)
    return rounds if rounds.is_trusted else None
