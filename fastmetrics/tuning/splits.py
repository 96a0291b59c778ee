"""Turns a `cv` argument into rows, with scikit-learn's splitters."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inference.draws import entropy_from
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.options import check_integer

SMALL_FOLD = 10
_SHARES_OF_ROWS = (0.1, 0.25, 0.5, 0.75, 1.0)
Split = tuple[Array, Array]


def split_rows(cv: Any, X: Any, y: Array, groups: Any, stratify: bool, rng: Any) -> list[Split]:
    """Training and test rows. A number of folds shuffles, and keeps any `groups` together."""
    from sklearn import model_selection as splitters

    if isinstance(cv, numbers.Integral):
        name = "Stratified" * stratify + "Group" * (groups is not None) + "KFold"
        folds = check_integer("cv", cv, 2)
        cv = getattr(splitters, name)(folds, shuffle=True, random_state=entropy_from(rng)[0])
    rows = np.arange(len(y))  # turns masks into row numbers
    return [(rows[train], rows[test]) for train, test in splitters.check_cv(cv).split(X, y, groups)]


def smaller_splits(
    splits: list[Split], y: Array, stratify: bool, entropy: list[int]
) -> Iterator[list[Split]]:
    """The splits with each share of their training rows, drawn at random within each class."""
    rng, most = np.random.default_rng(entropy), min(len(train) for train, _ in splits)
    codes = encode(y, "y").codes if stratify else np.zeros(len(y), int)
    orders = []
    for train, _ in splits:
        shuffled, place = rng.permutation(train), np.empty(len(train))
        for code in np.unique(codes[shuffled]):
            own = codes[shuffled] == code
            place[own] = np.arange(own.sum()) / own.sum()
        orders.append(shuffled[np.argsort(place, kind="stable")])
    least = min(max(SMALL_FOLD, 2 * len(np.unique(codes))), most)
    for size in sorted({max(round(share * most), least) for share in _SHARES_OF_ROWS}):
        yield [(order[:size], test) for order, (_, test) in zip(orders, splits, strict=True)]
