"""Curves over every threshold of a score, and the area under any curve."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import warn
from fastmetrics.formulas import areas
from fastmetrics.inputs.arrays import count_rows, require_finite, to_vector, to_weights
from fastmetrics.inputs.classes import Encoded, encode, to_labels
from fastmetrics.inputs.scores import orderable
from fastmetrics.inputs.targets import require_binary, resolve_positive
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.ranks import Curve, rank
from fastmetrics.states.sums import trapezoids

_Function = TypeVar("_Function", bound=Callable[..., Any])
_POS_LABEL = "The positive class. Needed unless the labels are within {0, 1} or {-1, 1}."


def read_scored(
    y_true: Any, y_score: Any, sample_weight: Any
) -> tuple[Encoded, Array, Array | None]:
    truth, scores = to_labels(y_true, "y_true"), to_vector(y_score, "y_score")
    weights = to_weights(sample_weight, count_rows(truth, scores, "y_score"))
    return encode(truth, "y_true"), scores, weights


def trace(positive: Array, scores: Array, weights: Array | None) -> Curve:
    scores, distinct = orderable(scores)
    curve = rank(scores, positive, weights).curve()
    if distinct is None:
        return curve
    exact = np.array([np.inf, *distinct[curve.thresholds[1:].astype(np.int64)]], object)
    return curve._replace(thresholds=exact)


def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> Curve:
    truth, scores, weights = read_scored(y_true, y_score, sample_weight)
    if pos_label is None:
        require_binary(truth.classes, "Name the one to rank against the rest with pos_label.")
    return trace(truth.rows_of(resolve_positive(truth.classes, pos_label)), scores, weights)


@documented(pos_label=_POS_LABEL)
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """False and true positive rates of ``score >= threshold``, and the thresholds, descending.

    The first threshold is infinite. A rate is NaN when its class is absent.

    Examples
    --------
    >>> roc_curve([0, 1, 1], [0.5, 0.25, 0.75])
    (array([0., 0., 1., 1.]), array([0. , 0.5, 0.5, 1. ]), array([ inf, 0.75, 0.5 , 0.25]))
    """
    return areas.roc(_curve(y_true, y_score, pos_label, sample_weight), drop_intermediate)


@documented(pos_label=_POS_LABEL)
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """Precision and recall of ``score >= threshold``, and the thresholds, ascending.

    A last point, precision 1 at recall 0, has no threshold. Without positives, recall counts as 1.

    Examples
    --------
    >>> precision_recall_curve([0, 1], [0.25, 0.75])
    (array([0.5, 1. , 1. ]), array([1., 1., 0.]), array([0.25, 0.75]))
    """
    curve = _curve(y_true, y_score, pos_label, sample_weight)
    return areas.precision_recall(curve, drop_intermediate)


@documented(pos_label=_POS_LABEL)
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """False positive and false negative rates, and the thresholds, ascending.

    It covers the thresholds at which one error trades against the other, and needs both classes.

    Examples
    --------
    >>> det_curve([0, 1, 1], [0.5, 0.25, 0.75])
    (array([1., 1., 0.]), array([0. , 0.5, 0.5]), array([0.25, 0.5 , 0.75]))
    """
    truth, scores, weights = read_scored(y_true, y_score, sample_weight)
    require_binary(truth.classes, "A DET curve needs two.")
    curve = trace(truth.rows_of(resolve_positive(truth.classes, pos_label)), scores, weights)
    return areas.detection_errors(curve, drop_intermediate)


def _tolerating_positional_options(function: _Function) -> _Function:
    """scikit-learn 1.9 still takes these two options by position, with a warning."""

    @functools.wraps(function)
    def tolerant(y_true: Any, y_score: Any, *extra: Any, **options: Any) -> Any:
        if extra:
            warn("Pass pos_label and sample_weight by keyword.", FutureWarning)
        named = dict(zip(("pos_label", "sample_weight")[: len(extra)], extra, strict=True))
        return function(y_true, y_score, **named, **options)

    return cast(_Function, tolerant)


@_tolerating_positional_options
@documented(pos_label=_POS_LABEL)
def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array, Array, Array, Array]:
    """TN, FP, FN and TP of ``score >= threshold``, and the thresholds, descending.

    Examples
    --------
    >>> tn, fp, fn, tp, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [0.5, 0.25, 0.75])
    >>> tp, fp
    (array([1., 1., 2.]), array([0., 1., 1.]))
    """
    return areas.counts_at_thresholds(_curve(y_true, y_score, pos_label, sample_weight))


@documented(x="Ascending or descending coordinates.", y="The height at each.")
def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under a curve of two or more points, by trapezoids.

    Examples
    --------
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    across, heights = to_vector(x, "x"), to_vector(y, "y")
    if count_rows(across, heights, "y", "x") < 2:
        raise ValueError("x and y hold one point, but an area needs two or more.")
    area, rises, falls = trapezoids(across, heights)
    if not np.isfinite(area):
        require_finite(x=across, y=heights)
    if rises and falls:
        raise ValueError("x both rises and falls. Sort the points by x.")
    return 0.0 - area if falls else area
