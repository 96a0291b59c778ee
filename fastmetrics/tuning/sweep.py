"""A metric at every threshold of a score."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array
from fastmetrics.evaluation.requests import definition_of
from fastmetrics.inputs.arrays import (
    count_rows,
    refuse_weightless,
    require_finite,
    require_vector,
    to_vector,
    to_weights,
)
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.classes import Encoded, encode, holds_text
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.options import refuse_option
from fastmetrics.metrics import agreement
from fastmetrics.metrics.definition import LABELS
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.ranking import SCORE_NAMES
from fastmetrics.states.ranks import Curve, Ranks

BLOCK_POINTS = 1 << 14
_SMALLEST_SCAN = 2


def trace(positive: Array, scores: Array, weights: Array | None) -> Curve:
    state = Ranks(Scoring(lambda *_: positive), curves=True)
    return state.fill(Batch(positive, scores, weights, SCORE_NAMES)).curves


def binary_tables(tps: Array, fps: Array, curve: Curve) -> Array:
    """The (true, predicted, points) tables at points of the curve, the negative class first."""
    return np.array([[curve.fps[-1] - fps, fps], [curve.tps[-1] - tps, tps]])


def on_tables(plan: Any, tables: Array, classes: Array) -> Array:
    """A metric on labels for each of many tables."""
    return plan.formula(plan.states[0].from_table(classes, tables))


_Scanner = Callable[[Array, Array], Array]  # from tables and their classes to values


def _scanner(metric: Callable[..., Any], options: dict[str, Any]) -> _Scanner | None:
    """`metric` over many tables at once, if it is one of ours on counts."""
    if isinstance(metric, functools.partial) and not metric.args:
        return _scanner(metric.func, {**metric.keywords, **options})
    if "sample_weight" in options or options.get("average") == "samples":
        return None
    if metric is agreement.class_likelihood_ratios and "labels" not in options:
        sides = agreement.positive_likelihood_ratio, agreement.negative_likelihood_ratio
        scanners = [_scanner(side, options) for side in sides]
        return lambda *tables: np.stack([scan(*tables) for scan in scanners if scan], axis=1)
    if (definition := definition_of(metric)) is None or definition.takes != LABELS:
        return None
    return functools.partial(on_tables, definition.plan(**options))


def _scanned(scanner: _Scanner, truth: Encoded, curve: Curve) -> Array:
    """All thresholds but the lowest. Predictions are 0 and 1, whatever the truth's classes are."""
    classes, end = np.union1d(truth.classes, [0, 1]), len(curve.tps) - 1
    places = np.ix_(classes.searchsorted(truth.classes), classes.searchsorted([0, 1]))
    blocks = []
    for start in range(1, end, BLOCK_POINTS):
        points = slice(start, min(start + BLOCK_POINTS, end))
        tables = binary = binary_tables(curve.tps[points], curve.fps[points], curve)
        if truth.classes.tolist() != [0, 1]:
            tables = np.zeros((len(classes), len(classes), binary.shape[-1]))
            tables[places] = binary[: len(truth.classes)]
        blocks.append(scanner(tables, classes))
    return np.concatenate(blocks)


@documented(
    y_score="One score a row.",
    metric_func="Called as ``metric_func(y_true, y_pred)``, with predictions of 0 and 1.",
    metric_params="Its other keyword arguments.",
)
def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Callable[..., Any],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: dict[str, Any] | None = None,
) -> tuple[Array, Array]:
    """A metric of ``y_score >= threshold`` at each distinct score, and those scores, descending.

    For two classes and our own metrics on counts this is one sort and a scan. Any other function
    is called once for each threshold.

    Examples
    --------
    >>> from fastmetrics import precision_score
    >>> metric_at_thresholds([0, 1], [0.25, 0.75], precision_score)
    (array([1. , 0.5]), array([0.75, 0.25]))
    """
    if not callable(metric_func):
        refuse_option("metric_func", metric_func, "a function")
    if not isinstance(metric_params, dict | None):
        refuse_option("metric_params", metric_params, "a dictionary or None")
    options = dict(metric_params or {})
    y, scores = require_vector(to_array(y_true, "y_true"), "y_true"), to_vector(y_score, "y_score")
    weights = to_weights(sample_weight, count_rows(y, scores, "y_score"))
    scannable = _scanner(metric_func, options)
    if weights is not None:
        require_finite(y_score=scores, sample_weight=weights)
        if not weights.all():
            if not weights.any():
                refuse_weightless()
            y, scores, weights = (each[weights != 0] for each in (y, scores, weights))
        options["sample_weight"] = weights
    truth = encode(y, "y_true") if scannable else None
    if truth is not None and (len(truth.classes) > 2 or holds_text(truth.classes)):
        truth = None
    curve = trace(
        np.zeros(len(y), bool) if truth is None else truth.codes.astype(bool), scores, weights
    )
    thresholds = curve.scores()

    def call(threshold: Any) -> Any:
        return metric_func(y, (scores >= threshold).astype(np.int32), **options)

    if scannable is None or truth is None or len(thresholds) <= _SMALLEST_SCAN:
        return np.asarray([call(threshold) for threshold in thresholds]), thresholds
    # At the lowest threshold nothing is predicted 0, so that class may vanish: call that one.
    last = np.asarray(call(thresholds[-1]))
    values = _scanned(scannable, truth, curve)
    if values.shape[1:] != last.shape:
        raise ValueError(
            "metric_func gives a different shape at the lowest threshold. Set its labels."
        )
    return np.concatenate((values, last[None])), thresholds
