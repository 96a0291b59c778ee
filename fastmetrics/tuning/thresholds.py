"""The exact best threshold for a score."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import read_truth
from fastmetrics.evaluation.requests import Request
from fastmetrics.inputs.arrays import count_rows, refuse_weightless, require_vector, to_vector
from fastmetrics.inputs.classes import take_rows
from fastmetrics.inputs.options import check_number
from fastmetrics.inputs.positives import require_binary, resolve_positive
from fastmetrics.inputs.reading import Settings
from fastmetrics.metrics.definition import LABELS
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import TablePolicy
from fastmetrics.states.ranks import Curve
from fastmetrics.tuning.constraints import Constraints, rates
from fastmetrics.tuning.splits import split_rows
from fastmetrics.tuning.sweep import BLOCK_POINTS, binary_tables, on_tables, trace

_STRETCH = 256  # points that are bounded together
_TIE = 1e-14  # values this close are equal but for rounding


class _Best(NamedTuple):
    threshold: float
    value: float
    held_out_value: float | None = None


class BestThreshold(_Best):
    """Unpacks as ``(threshold, value, held_out_value)``. The held-out rates also need `cv`."""

    held_out_precision: float | None = None
    held_out_recall: float | None = None
    held_out_fpr: float | None = None

    def __repr__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in (self._asdict() | vars(self)).items())
        return f"BestThreshold({', '.join(fields)})"


class _Goal(NamedTuple):
    value: Callable[[Array], Array]  # of (true, predicted, points) tables, the negative class first
    direction: int
    constraints: Constraints
    monotone: bool = True

    def merit(self, tps: Array, fps: Array, curve: Curve) -> Array:
        """Higher is better. It is -inf outside the constraints, and NaN where it is undefined."""
        with TablePolicy(), np.errstate(all="ignore"):
            merit = self.direction * self.value(binary_tables(tps, fps, curve))
            merit[~self.constraints.are_met(tps, fps, curve)] = -math.inf
        return merit


def _goal(
    metric: Any, classes: Array, positive: Any, costs: tuple[Any, Any], bounds: Constraints
) -> _Goal:
    if costs != (None, None):
        if metric not in ("f1", "cost"):
            raise InvalidArgumentError("With costs, the metric is the mean cost. Leave metric out.")
        names = ("cost_fn", "cost_fp")
        miss, alarm = (
            check_number(n, 1 if c is None else c, 0, 1e300)
            for n, c in zip(names, costs, strict=True)
        )
        return _Goal(lambda t: (miss * t[1, 0] + alarm * t[0, 1]) / t.sum(axis=(0, 1)), -1, bounds)
    request = Request(metric, None, Settings(pos_label=positive))
    if (
        request.definition is None
        or request.takes != LABELS
        or not request.direction
        or request.options.get("average", "") in (None, "samples")
    ):
        raise InvalidArgumentError(
            f"{request.name} is not one of our single-number metrics on labels, such as 'f1'. "
            "For any other function, use metric_at_thresholds."
        )
    order = slice(None, None, 1 if classes.tolist()[1] == positive else -1)
    monotone = request.definition.monotone
    return _Goal(
        lambda t: on_tables(request.plan, t[order, order], classes),
        request.direction,
        bounds,
        monotone,
    )


def _candidates(curve: Curve, goal: _Goal) -> Array:
    """The points that might be best.

    For a monotone metric, a stretch of the curve can't beat its last true positives paired with
    its first false ones.
    """
    points = len(curve.tps)
    if points <= BLOCK_POINTS or not goal.monotone:
        return np.arange(points)
    firsts = np.arange(0, points, _STRETCH)
    lasts = np.minimum(firsts + _STRETCH, points) - 1
    reached = np.nan_to_num(
        goal.merit(curve.tps[firsts], curve.fps[firsts], curve), nan=-math.inf, neginf=-math.inf
    )
    hoped = goal.merit(curve.tps[lasts], curve.fps[firsts], curve)
    best, slack = reached.max(), _TIE * abs(reached.max())
    ruled_out = (
        (hoped == -math.inf)
        | (hoped < best - slack)
        | ((hoped <= best) & (firsts > firsts[reached.argmax()]))
    )
    ruled_out[[0, -1]] = False  # where a rate is undefined, its stand-in breaks the bound
    kept = (firsts[~ruled_out, None] + np.arange(_STRETCH)).ravel()
    return kept[kept < points]


def _refuse(curve: Curve, constraints: Constraints) -> NoReturn:
    if not (wanted := constraints.wording()):
        raise ValueError("The metric is undefined at every threshold. Both classes need weight.")
    hint = ""
    if constraints.confidence_level is not None:
        hint = " Use more rows, or ask for less."
    elif constraints.min_precision is not None:
        highest = (curve.tps[1:] / (curve.tps[1:] + curve.fps[1:])).max()
        hint = f" The highest precision at any is {highest:.4g}."
    raise ValueError(f"No threshold gives {wanted}.{hint}")


def _search(
    positive: Array, scores: Array, weights: Array | None, asked: _Goal
) -> tuple[Any, float]:
    curve = trace(positive, scores, weights)
    constraints, points = asked.constraints.assured(curve, positive, weights)
    goal = asked._replace(constraints=constraints)
    points = _candidates(curve, goal) if points is None else points
    if not len(points):
        _refuse(curve, asked.constraints)
    blocks = np.array_split(points, math.ceil(len(points) / BLOCK_POINTS))
    merits = np.concatenate(
        [goal.merit(curve.tps[block], curve.fps[block], curve) for block in blocks]
    )
    if not (usable := merits > -math.inf).any():
        _refuse(curve, asked.constraints)
    best = merits[usable].max()
    first = np.argmax(merits >= best - _TIE * abs(best))
    return curve.thresholds.item(points[first]), float(goal.direction * merits[first])


@documented(
    y_score="One score a row.",
    metric="Any of our metrics on labels, by name, function or `functools.partial`.",
    pos_label="The positive class. Needed unless labels are within {0, 1} or {-1, 1}.",
    cost_fn="The cost of a false negative. With either cost, the mean cost is minimised.",
    cost_fp="The cost of a false positive. A cost that is left out is 1.",
    min_precision="Consider only thresholds with at least this precision.",
    min_recall="Consider only thresholds with at least this recall.",
    max_fpr="Consider only thresholds with at most this false positive rate.",
    confidence_level="How sure to be that the constraints also hold on new data, such as 0.95. "
    "Without it they hold on these rows, and fail on new ones about half the time.",
    cv="A number of stratified, shuffled folds, or a scikit-learn splitter.",
    groups="Keys for a splitter that keeps groups together.",
    rng="The seed for shuffling folds.",
)
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: Any = "f1",
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    cost_fn: float | None = None,
    cost_fp: float | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    confidence_level: float | None = None,
    cv: Any = None,
    groups: ArrayLike | None = None,
    rng: Any = None,
) -> BestThreshold:
    """The cut at which ``y_score >= threshold`` scores best, with that `value`.

    The threshold is one of the scores, or infinity for predicting no positives. Of equally good
    ones it is the highest. Tuning flatters `value`; with `cv`, `held_out_value` scores each fold
    at the threshold tuned on the other folds, as do `held_out_precision`, `held_out_recall` and
    `held_out_fpr`.

    Examples
    --------
    >>> y, score = [0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.6, 0.8]
    >>> best_threshold(y, score).threshold
    0.3
    >>> best_threshold(y, score, "recall", min_precision=0.9).threshold
    0.6
    """
    if groups is not None and cv is None:
        raise InvalidArgumentError("groups are for splitting the rows. Pass cv as well.")
    read, scores = (
        read_truth(y_true, y_score, Settings(), True, sample_weight=sample_weight),
        to_vector(y_score, "y_score"),
    )
    count_rows(require_vector(read.survey.column, "y_true"), scores, "y_score")
    if not read.has_weight:
        refuse_weightless()
    truth, weights = read.survey.encoded, read.weights
    require_binary(truth.classes, "A threshold separates two.")
    if len(truth.classes) < 2:
        raise ValueError("y_true has one class, but tuning a threshold needs rows of both.")
    if pos_label is None:
        pos_label = getattr(metric, "keywords", {}).get("pos_label")
    label = resolve_positive(truth.classes, pos_label)
    bounds = Constraints(min_precision, min_recall, max_fpr, confidence_level).checked()
    goal, positive = (
        _goal(metric, truth.classes, label, (cost_fn, cost_fp), bounds),
        truth.rows_of(label),
    )
    threshold, value = _search(positive, scores, weights, goal)
    if cv is None:
        return BestThreshold(threshold, value)
    table = np.zeros(4)
    for fold, (train, test) in enumerate(split_rows(cv, scores, positive, groups, True, rng)):
        try:
            cut = _search(positive[train], scores[train], take_rows(weights, train), goal)[0]
        except ValueError as error:
            raise ValueError(f"When tuning without fold {fold}: {error}") from error
        table += np.bincount(
            2 * positive[test] + (scores[test] >= cut), take_rows(weights, test), 4
        )
    with TablePolicy(), np.errstate(all="ignore"):
        best = BestThreshold(threshold, value, goal.value(table.reshape(2, 2, 1)).item())
        held_out = rates(table[3], table[1], table[2:].sum(), table[:2].sum())
    vars(best).update((f"held_out_{name}", float(rate)) for name, rate in held_out.items())
    return best
