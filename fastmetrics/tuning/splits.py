"""Turns a `cv` argument into rows, with scikit-learn's splitters."""

import numbers
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inference.replicates import entropy_from
from fastmetrics.inputs.options import check_integer


def split_rows(
    cv: Any, X: Any, y: Array, groups: Any, stratify: bool, rng: Any
) -> list[tuple[Array, Array]]:
    """Training and test rows. A number of folds shuffles, and keeps any `groups` together."""
    from sklearn import model_selection as splitters

    if isinstance(cv, numbers.Integral):
        name = "Stratified" * stratify + "Group" * (groups is not None) + "KFold"
        folds = check_integer("cv", cv, 2)
        cv = getattr(splitters, name)(folds, shuffle=True, random_state=entropy_from(rng)[0])
    rows = np.arange(len(y))  # turns masks into row numbers
    return [(rows[train], rows[test]) for train, test in splitters.check_cv(cv).split(X, y, groups)]
