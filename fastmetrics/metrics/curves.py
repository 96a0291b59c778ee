"""Curves over every threshold of a score, and the area under any curve."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array
from fastmetrics.errors import warn
from fastmetrics.inputs import positives
from fastmetrics.inputs.arrays import count_rows, require_finite, to_vector
from fastmetrics.inputs.batch import Scoring
from fastmetrics.inputs.options import check_flag
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.definition import NEITHER, SCORES, Plan, cached_plan, metric
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.ranking import NO_POSITIVES, SCORE_NAMES
from fastmetrics.policy import in_table, undefined
from fastmetrics.states.ranks import Curve, Folds, Ranks, divided
from fastmetrics.states.sums import trapezoids

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Points = tuple[Array, ...]
_POS_LABEL = "The positive class. Needed unless the labels are within {0, 1} or {-1, 1}."


def _without_flat_points(curve: Curve, first: int) -> Curve:
    return curve.thinned(lambda rises, _: (rises[1:] != 0) | (rises[:-1] != 0), first)


def _turns(rises: Array, runs: Array) -> Array:
    return (rises[1:] != rises[:-1]) | (runs[1:] != runs[:-1])


def _roc(curve: Curve, drop_intermediate: bool) -> _Points:
    if drop_intermediate and len(curve.tps) > 3:
        curve = curve.thinned(_turns, 1)
    rates = []
    for counts, side in ((curve.fps, "negative"), (curve.tps, "positive")):
        reason = f"y_true has no {side} rows with any weight, so the rate among them is NaN."
        rates.append(divided(counts, counts[-1] or undefined(math.nan, reason)))
    return rates[0], rates[1], curve.thresholds.astype(np.float64, copy=False)


def _precision_recall(curve: Curve, drop_intermediate: bool) -> _Points:
    if drop_intermediate and len(curve.tps) > 3:
        curve = _without_flat_points(curve, 1)
    tps, fps = curve.tps[::-1], curve.fps[::-1]
    precision = tps + fps
    precision[-1] = 1.0
    np.divide(tps[:-1], precision[:-1], out=precision[:-1])
    if tps[0]:
        recall = tps / tps[0]
    else:
        recall = np.full(len(tps), undefined(1.0, NO_POSITIVES.format("recall counts as 1")))
        recall[-1] = 0.0
    return precision, recall, curve.scores()[::-1]


def _detection_errors(curve: Curve, drop_intermediate: bool) -> _Points | float:
    if drop_intermediate and len(curve.tps) > 2:
        curve = _without_flat_points(curve, 0)
    tps, fps, thresholds = curve
    if not tps[-1] or not fps[-1]:
        if in_table():
            return math.nan
        raise ValueError("y_true has one class, but a DET curve needs weighted rows of both.")
    # From the last point without false positives to the first without false negatives.
    points = slice(fps.searchsorted(0, side="right") - 1, tps.searchsorted(tps[-1]) + 1)
    misses = (tps[-1] - tps[points][::-1]) / tps[-1]
    return (
        fps[points][::-1] / fps[-1],
        misses,
        thresholds[points][::-1].astype(np.float64, copy=False),
    )


def _counts(curve: Curve, _: bool) -> _Points:
    tps, fps, thresholds = curve.tps[1:], curve.fps[1:], curve.scores()
    return fps[-1] - fps, fps, tps[-1] - tps, tps, thresholds


@cached_plan
def _curve(name: str, pos_label: Any, drop_intermediate: bool) -> Plan:
    check_flag("drop_intermediate", drop_intermediate)
    points = {"roc": _roc, "pr": _precision_recall, "det": _detection_errors, "counts": _counts}[
        name
    ]
    positive = positives.named_class if name == "det" else positives.named_against_rest

    def formula(folds: Folds) -> Any:
        if isinstance(folds.curves, list):
            return [points(curve, drop_intermediate) for curve in folds.curves]
        return points(folds.curves, drop_intermediate)

    state = Ranks(Scoring(positive, pos_label=own_label(pos_label)), curves=True)
    return Plan(formula, state, names=SCORE_NAMES)


@metric(SCORES, NEITHER, pos_label=_POS_LABEL)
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
    return _curve("roc", pos_label, drop_intermediate).run(y_true, y_score, sample_weight)


@metric(SCORES, NEITHER, pos_label=_POS_LABEL)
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
    return _curve("pr", pos_label, drop_intermediate).run(y_true, y_score, sample_weight)


@metric(SCORES, NEITHER, pos_label=_POS_LABEL)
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
    return _curve("det", pos_label, drop_intermediate).run(y_true, y_score, sample_weight)


def _tolerating_positional_options(function: _Function) -> _Function:
    """scikit-learn 1.9 still takes these two options by position, with a warning."""

    @functools.wraps(function)
    def tolerant(y_true: Any, y_score: Any, *extra: Any, **options: Any) -> Any:
        if extra:
            warn("Pass pos_label and sample_weight by keyword.", FutureWarning)
        named = dict(zip(("pos_label", "sample_weight")[: len(extra)], extra, strict=True))
        return function(y_true, y_score, **named, **options)

    return cast(_Function, tolerant)


@metric(SCORES, NEITHER, pos_label=_POS_LABEL)
@_tolerating_positional_options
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
    return _curve("counts", pos_label, False).run(y_true, y_score, sample_weight)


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
