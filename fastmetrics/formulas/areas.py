"""Formulas over ranks: areas, and the curves themselves."""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import undefined
from fastmetrics.formulas.arithmetic import anywhere, choose, divide, total, weighted_mean
from fastmetrics.inputs.options import check_flag
from fastmetrics.states.ranks import Areas, Curve

_ONE_CLASS = "ROC AUC is undefined, and so NaN, unless both classes have rows with some weight."
_NO_POSITIVES = "y_true has no positive rows with any weight, so {}."
_NO_PRECISION = _NO_POSITIVES.format("average precision is undefined and counts as 0")


def roc_area(areas: Areas, max_fpr: float = 1.0) -> Any:
    """With `max_fpr` below 1, `areas.won` must have stopped there."""
    pairs = areas.positive * areas.negative
    usable = (pairs > 1e-290) & (pairs < math.inf)  # beyond, the products have lost their digits
    area = divide(
        areas.won, pairs if usable is True else choose(usable, pairs, 0.0), math.nan, _ONE_CLASS
    )
    if max_fpr == 1:
        return area
    by_chance = max_fpr * max_fpr / 2  # McClish's scale: chance gives 0.5, and perfection 1
    return 0.5 + 0.5 * (area - by_chance) / (max_fpr - by_chance)


def average_precision(areas: Areas) -> Any:
    return divide(areas.precision, areas.positive, 0.0, _NO_PRECISION)


def average_over_classes(values: Array, areas: Areas, average: str | None) -> Any:
    if average is None:
        return values
    if average == "macro":
        return total(values) / values.shape[-1]
    support = total(areas.positive)
    return choose(support == 0, undefined(0.0), weighted_mean(values, areas.positive))


def one_versus_one(pairs: Areas, average: str | None) -> Any:
    """Hand and Till's mean AUC over the ordered pairs of classes that both occur."""
    contests = pairs.positive * pairs.negative
    present = contests != 0
    if not anywhere(present):
        undefined(math.nan, _ONE_CLASS)
    weights = present * (pairs.positive + pairs.negative if average == "weighted" else 1.0)
    return weighted_mean(divide(pairs.won, contests), weights)


def label_ranking_precision(areas: Areas) -> Array:
    return divide(areas.precision, areas.positive, 1.0, chosen=True)


def label_ranking_errors(areas: Areas) -> Array:
    pairs = areas.positive * areas.negative
    return divide(pairs - areas.won + areas.tied / 2, pairs, 0.0, chosen=True)


def _keep(curve: Curve, inner: Array, first: int) -> Curve:
    """The points up to `first`, the `inner` ones after it, and the last."""
    kept = np.ones(len(curve.tps), bool)
    kept[first + 1 : -1] = inner
    points = np.flatnonzero(kept)
    return Curve(*(each.take(points) for each in curve))


def _without_flat_points(curve: Curve, first: int) -> Curve:
    rises = curve.tps[first + 1 :] != curve.tps[first:-1]
    return _keep(curve, rises[1:] | rises[:-1], first)


def roc(curve: Curve, drop_intermediate: bool = True) -> tuple[Array, Array, Array]:
    check_flag("drop_intermediate", drop_intermediate)
    if drop_intermediate and len(curve.tps) > 3:
        rises, runs = curve.tps[2:] - curve.tps[1:-1], curve.fps[2:] - curve.fps[1:-1]
        curve = _keep(curve, (rises[1:] != rises[:-1]) | (runs[1:] != runs[:-1]), 1)
    rates = []
    for counts, side in ((curve.fps, "negative"), (curve.tps, "positive")):
        reason = f"y_true has no {side} rows with any weight, so the rate among them is NaN."
        rates.append(counts / (counts[-1] or undefined(math.nan, reason)))
    return rates[0], rates[1], curve.thresholds.astype(np.float64, copy=False)


def precision_recall(curve: Curve, drop_intermediate: bool = False) -> tuple[Array, Array, Array]:
    check_flag("drop_intermediate", drop_intermediate)
    if drop_intermediate and len(curve.tps) > 3:
        curve = _without_flat_points(curve, 1)
    tps, fps = curve.tps[::-1], curve.fps[::-1]
    precision = tps + fps
    precision[-1] = 1.0
    np.divide(tps[:-1], precision[:-1], out=precision[:-1])
    if tps[0]:
        recall = tps / tps[0]
    else:
        recall = np.full(len(tps), undefined(1.0, _NO_POSITIVES.format("recall counts as 1")))
        recall[-1] = 0.0
    return precision, recall, curve.scores()[::-1]


def detection_errors(curve: Curve, drop_intermediate: bool = False) -> tuple[Array, Array, Array]:
    check_flag("drop_intermediate", drop_intermediate)
    if drop_intermediate and len(curve.tps) > 2:
        curve = _without_flat_points(curve, 0)
    tps, fps, thresholds = curve
    if not tps[-1] or not fps[-1]:
        raise ValueError("y_true has one class, but a DET curve needs weighted rows of both.")
    # From the last point without false positives to the first without false negatives.
    points = slice(fps.searchsorted(0, side="right") - 1, tps.searchsorted(tps[-1]) + 1)
    misses = (tps[-1] - tps[points][::-1]) / tps[-1]
    return (
        fps[points][::-1] / fps[-1],
        misses,
        thresholds[points][::-1].astype(np.float64, copy=False),
    )


def counts_at_thresholds(curve: Curve) -> tuple[Array, Array, Array, Array, Array]:
    tps, fps, thresholds = curve.tps[1:], curve.fps[1:], curve.scores()
    return fps[-1] - fps, fps, tps[-1] - tps, tps, thresholds
