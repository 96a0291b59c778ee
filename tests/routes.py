"""Every way to a metric's value, each called as `route(metric, y, p, weights=None, **options)`.

The options are those of `evaluate`. `TABLES` gives a route's whole table, and `ROUTES` its value.
"""

import functools
import json
import pickle
import re
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import fastmetrics as fm


def take(data, rows):
    """Some rows, by slice or by number, in the same kind of container."""
    if data is None:
        return None
    rows = np.arange(len(data))[rows]
    if isinstance(data, list):
        return [data[row] for row in rows]
    return (
        data[rows] if isinstance(data, np.ndarray | pl.Series | pl.DataFrame) else data.take(rows)
    )


def _whole(metric, y, p, weights=None, **options):
    return fm.evaluate(y, p, metric, sample_weight=weights, **options)


def _grouped(metric, y, p, weights=None, **options):
    """The rows are the last group. They alternate with a copy that has ordinary weights."""
    y, p = (take(each, np.arange(len(each)).repeat(2)) for each in (y, p))
    if weights is not None:
        weights = np.repeat(np.asarray(weights, float), 2, axis=0)
        weights[::2] = weights[::2] != 0 if weights.any() else 1
    return _whole(metric, y, p, weights, by=np.arange(len(y)) % 2, **options)


def _filled(batches, metric, y, p, weights, options):
    stream = fm.Accumulator(metric, **options)
    for rows in batches:
        stream.update(take(y, rows), take(p, rows), sample_weight=take(weights, rows))
    return stream


def _streamed(metric, y, p, weights=None, **options):
    """One row, no rows, and then the rest in two batches."""
    batches = [slice(1), slice(1, 1), slice(1, 3), slice(3, None)]
    return _filled(batches, metric, y, p, weights, options).result()


def _merged(metric, y, p, weights=None, **options):
    """The first row is merged into the others, which arrive backwards. Both are pickled."""
    half = max(1, len(y) // 2)
    rest, first = (
        pickle.loads(pickle.dumps(_filled(batches, metric, y, p, weights, options)))
        for batches in ([slice(half, None), slice(1, half)], [slice(1)])
    )
    return rest.merge(first).result()


def _resumed(metric, y, p, weights=None, **options):
    """Batches so small that most are staged, with a checkpoint half way."""
    step = max(len(y) // 12, 1)
    batches = [slice(low, low + step) for low in range(0, len(y), step)] or [slice(0)]
    first, second = batches[: len(batches) // 2], batches[len(batches) // 2 :]
    saved = json.dumps(_filled(first, metric, y, p, weights, options).state_dict(), allow_nan=False)
    stream = fm.Accumulator(metric, **options).load_state_dict(json.loads(saved))
    for rows in second:
        stream.update(take(y, rows), take(p, rows), sample_weight=take(weights, rows))
    return stream.result()


def lazy(data, parts=2):
    if isinstance(data, pa.DictionaryArray) and not data.type.ordered:
        data = data.dictionary_decode()  # pandas has no missing category
    if isinstance(data, pl.Series | pl.DataFrame | pa.Array | pa.Table):
        data = data.to_pandas()
    if isinstance(data, pd.Series | pd.DataFrame):
        return dd.from_pandas(data, parts, sort=False)
    data = np.asanyarray(data)
    return da.from_array(data, (max(1, -(-len(data) // parts)), *data.shape[1:]))


def _partitioned(metric, y, p, weights=None, **options):
    with dask.config.set(scheduler="synchronous"):
        return _whole(metric, lazy(y), lazy(p), weights, **options)


def _resampled(function, metric, y, p, weights, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # so few rows give poor intervals
        return function(y, p, metric, sample_weight=weights, n_resamples=20, rng=0, **options)


def _bootstrapped(metric, y, p, weights=None, **options):
    return _resampled(fm.bootstrap, metric, y, p, weights, options)


def _compared(metric, y, p, weights=None, **options):
    return _resampled(fm.compare, metric, y, {"a": p, "b": p}, weights, options).results


TABLES = {
    "evaluate": _whole,
    "groups": _grouped,
    "stream": _streamed,
    "merge": _merged,
    "resumed": _resumed,
    "dask": _partitioned,
    "bootstrap": _bootstrapped,
    "compare": _compared,
}
RESAMPLING = ("bootstrap", "compare")


def plain(metric, y, p, weights=None, **options):
    return metric(y, p, **options, **({} if weights is None else {"sample_weight": weights}))


class _Replay(BaseEstimator):
    """A fitted model whose predictions are its features."""

    def predict(self, X):
        return X


class ReplayRegressor(RegressorMixin, _Replay):
    pass


class ReplayClassifier(ClassifierMixin, _Replay):
    def __init__(self, classes):
        self.classes = classes

    @property
    def classes_(self):
        return np.asarray(self.classes)

    def decision_function(self, X):
        return X

    def predict_proba(self, X):
        return np.column_stack((1 - X, X)) if np.ndim(X) == 1 else X


_SCORER_NAMES = frozenset(fm.get_scorer_names())
_REGRESSION = re.compile("absolute|huber|squared|max_error|r2|explained|deviance|pinball|tweedie")
_SCORERS_DEFAULTS = {"zero_division": 0, "pos_label": 1, "k": 2, "n_bins": 10, "adjusted": False}


def scorer_name(metric):
    """The scorer that stands for a function or a partial of one, or None."""
    name, options = getattr(metric, "func", metric).__name__, dict(getattr(metric, "keywords", {}))
    if "k" in options and "top_k" not in name:
        return None
    if name == "roc_auc_score" and options.get("average") == "macro":
        del options["average"]
    suffixes = [str(options.pop(key)) for key in ("multi_class", "average") if key in options]
    if any(_SCORERS_DEFAULTS.get(key, ...) != value for key, value in options.items()):
        return None
    name = "_".join([name.removesuffix("_score"), *suffixes]) if suffixes else name
    return next((each for each in (name, f"neg_{name}") if each in _SCORER_NAMES), None)


def scorer(metric, y, p, weights=None, labels=None):
    """The scorer's value with the metric's own sign. `labels` are the model's classes."""
    name = scorer_name(metric)
    if _REGRESSION.search(name):
        model = ReplayRegressor()
    elif labels is not None:
        model = ReplayClassifier(labels)
    elif np.ndim(p) == 2:
        model = ReplayClassifier(range(np.shape(p)[1]))
    else:
        seen = np.ravel(y)
        model = ReplayClassifier(range(2 + sum((seen == label).any() for label in (2, 3))))
    value = plain(functools.partial(fm.get_scorer(name), model), p, y, weights)
    return -value if name.startswith("neg_") else value


def _last_value(table):
    def route(metric, y, p, weights=None, **options):
        return table(metric, y, p, weights, **options).to_records()[-1]["value"]

    return route


ROUTES = {
    "plain": plain,
    **{name: _last_value(table) for name, table in TABLES.items()},
    "scorer": scorer,
}
