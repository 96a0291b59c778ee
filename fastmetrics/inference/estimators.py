"""Cloning an estimator, and handing it some of the rows."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from fastmetrics.basics import Array
from fastmetrics.inputs.containers import is_sparse


class FitError(RuntimeError, ValueError):
    """An estimator failed to fit or to predict."""


def indexable(X: Any) -> Any:
    return X.tocsr() if is_sparse(X) else X


def all_rows(X: Any) -> range:
    return range(X.shape[0] if hasattr(X, "shape") else len(X))


def features(estimator: Any, X: Any, rows: Array, train: Array) -> Any:
    """A copy of some rows. A precomputed kernel or distance keeps only the training columns."""
    chosen = _safe_indexing(X, rows)
    pairwise = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise
    return _safe_indexing(chosen, train, axis=1) if pairwise else chosen


def seeded_clone(estimator: Any, seed: np.random.SeedSequence) -> Any:
    """A clone with a seed for each `random_state` that is unset."""
    model = clone(estimator, safe=False)
    settings = model.get_params() if hasattr(model, "set_params") else {}
    unset = [
        k for k, v in settings.items() if k.rpartition("__")[2] == "random_state" and v is None
    ]
    if unset:
        model.set_params(
            **dict(zip(unset, (seed.generate_state(len(unset)) >> 1).tolist(), strict=True))
        )
    return model
