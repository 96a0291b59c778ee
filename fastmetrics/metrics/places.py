"""Where the true class's score stands among the others: hinge loss and top k."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.engines.terms import Loss, select, term
from fastmetrics.inputs import positives
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.columns import align_with_columns
from fastmetrics.inputs.options import check_flag, check_integer
from fastmetrics.metrics.definition import (
    ANY,
    FROM_ZERO,
    HIGHER,
    LOWER,
    MARGINS,
    SCORES,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.glossary import OF_COLUMNS
from fastmetrics.metrics.outputs import mean_of_row_totals, over_columns
from fastmetrics.metrics.ranking import SCORE_NAMES
from fastmetrics.policy import undefined
from fastmetrics.states.sums import AS_GIVEN, Summands, Sums, Totals


@term
def _shortfall(y: float, p: float, _: float) -> float:
    """y is 0 or 1."""
    shortfall = 1.0 - select(y > 0.0, p, -p)
    return select(shortfall > 0.0, shortfall, 0.0)


@term
def _lead_shortfall(y: float, p: float, _: float) -> float:
    return _shortfall(1.0, p, _)


_HINGE, _HINGE_OF_LEAD = Loss.of(_shortfall), Loss(_lead_shortfall)


def _hinges(batch: Batch, rule: Scoring) -> Summands:
    truth, scores, _ = batch.scored(rule)
    if scores.ndim == 1:
        return truth, scores, _HINGE
    return (lead := batch.scan(rule).lead), lead, _HINGE_OF_LEAD


@cached_plan
def _hinge(labels: Any) -> Plan:
    rule = Scoring(positives.greater_or_evident, labels, scans=("lead",))
    return Plan(
        mean_of_row_totals, Sums(rule, _hinges, scans=rule.scans), names=("y_true", "pred_decision")
    )


@metric(
    MARGINS,
    LOWER,
    FROM_ZERO,
    **OF_COLUMNS,
    pred_decision="Decision values: the greater class's, or a column a class.",
)
def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of max(0, 1 - margin), where the margin is the true class's lead.

    From 0; lower is better.

    Examples
    --------
    >>> hinge_loss([0, 1], [-2.0, 0.5])
    0.25
    """
    return _hinge(labels).run(y_true, pred_decision, sample_weight)


def _ascending_listed(truth: Any, labels: Any, pos_label: Any, name: str) -> Array:
    return align_with_columns(truth, labels, 2, name).codes.astype(bool, copy=False)


def _hits(batch: Batch, options: tuple[Scoring, int]) -> Summands:
    """For a vector: the hits as probabilities, those as raw scores, and the rows that are raw."""
    rule, k = options
    truth, scores, _ = batch.scored(rule)
    classes = scores.shape[1] if scores.ndim == 2 else 2
    if k >= classes and batch.is_plain:
        undefined(1.0, f"k is {k} and there are {classes} classes, so every row is a hit.")
    if scores.ndim == 2:
        return batch.scan(rule).ahead < min(k, classes), None, AS_GIVEN
    require_finite(**{batch.names[1]: scores})
    hits = [(cut == truth) | (k > 1) for cut in batch.cuts(scores)]
    return np.column_stack([*hits, (scores < 0) | (scores > 1)]), None, AS_GIVEN


@cached_plan
def _top_k(k: int, normalize: bool, labels: Any) -> Plan:
    check_flag("normalize", normalize)
    rule = Scoring(_ascending_listed, labels, scans=("ahead",))
    state = Sums(
        (rule, check_integer("k", k, 1)), _hits, for_mean=bool(normalize), scans=rule.scans
    )

    def formula(totals: Totals) -> Values:
        hits, weight, _ = over_columns(totals)
        if np.shape(totals.loss)[-1:] == (3,):
            hits = np.where(totals.loss[..., 2] != 0, totals.loss[..., 1], totals.loss[..., 0])
        return hits / weight if normalize else hits

    trials = (lambda totals: over_columns(totals)[1]) if normalize else None
    return Plan(formula, state, names=SCORE_NAMES, range=UNIT if normalize else ANY, trials=trials)


@metric(
    SCORES,
    HIGHER,
    UNIT,
    cut="k",
    **OF_COLUMNS,
    k="How many of the best-scored classes count as a hit.",
)
def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """The share of rows whose true class is among the `k` with the highest scores.

    From 0 to 1. Of tied classes the greater ranks first. A vector of scores is positive above
    0.5 if all lie within [0, 1], and otherwise above 0.

    Examples
    --------
    >>> top_k_accuracy_score([0, 2], [[0.3, 0.6, 0.1], [0.3, 0.6, 0.1]], labels=[0, 1, 2])
    0.5
    """
    return _top_k(k, normalize, labels).run(y_true, y_score, sample_weight)
