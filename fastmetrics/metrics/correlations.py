"""How closely predictions move with the truth, whatever their scale."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.metrics.arithmetic import divide
from fastmetrics.metrics.definition import HIGHER, SIGNED, VALUES, Plan, metric
from fastmetrics.states.correlations import Products, RankProducts, Scatters

_CONSTANT = "A correlation is undefined, and so NaN, when either side is constant."


def _correlation(sums: Scatters) -> Values:
    spread = np.sqrt(sums.truth) * np.sqrt(sums.predicted)
    return np.minimum(np.maximum(divide(sums.both, spread, math.nan, _CONSTANT), -1.0), 1.0)


_PEARSON, _SPEARMAN = Plan(_correlation, Products()), Plan(_correlation, RankProducts())


@metric(VALUES, HIGHER, SIGNED, short={"pearson": {}})
def pearson_correlation(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The covariance of the truth and the predictions, over their standard deviations.

    From -1 to 1. NaN when either is constant.

    Examples
    --------
    >>> round(pearson_correlation([1, 2, 3], [10, 30, 20]), 6)
    0.5
    """
    return _PEARSON.run(y_true, y_pred, sample_weight)


@metric(VALUES, HIGHER, SIGNED, short={"spearman": {}})
def spearman_correlation(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Pearson's correlation of the ranks. Tied values share their mean rank.

    From -1 to 1. NaN when either side is constant.

    Examples
    --------
    >>> round(spearman_correlation([1, 2, 3], [1, 10, 1000]), 6)
    1.0
    """
    return _SPEARMAN.run(y_true, y_pred, sample_weight)
