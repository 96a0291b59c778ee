"""Proper scores of probabilities: log loss, the Brier score, and what is made of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values
from fastmetrics.engines.terms import (
    PROBABILITY,
    Loss,
    exp,
    log_of_normal,
    log_one_plus,
    select,
    sigmoid,
    term,
)
from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.inputs import positives
from fastmetrics.inputs.batch import BOTH, Batch, Scoring
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.inputs.matrices import IMPOSSIBLE
from fastmetrics.inputs.options import check_flag
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import divide

# Stored scorers name these three by this module.
from fastmetrics.metrics.calibration import calibration_error as calibration_error
from fastmetrics.metrics.definition import (
    FROM_ZERO,
    HIGHER,
    LOWER,
    PROBABILITIES,
    UP_TO_ONE,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.glossary import OF_A_VECTOR, OF_COLUMNS
from fastmetrics.metrics.outputs import (
    PROBABILITY_NAMES,
    d2,
    mean_of_row_totals,
    over_columns,
    relative_loss,
)
from fastmetrics.metrics.places import hinge_loss as hinge_loss
from fastmetrics.metrics.places import top_k_accuracy_score as top_k_accuracy_score
from fastmetrics.states.calibration import scan_probabilities
from fastmetrics.states.counts import TruthCounts
from fastmetrics.states.margins import Margins
from fastmetrics.states.sums import AS_GIVEN, Summands, Sums, Totals

_OLD_NAME: dict[str, Any] = {"y_pred": "scikit-learn's deprecated name for `y_proba`."}


def _either_name(y_proba: Any, y_pred: Any) -> Any:
    if isinstance(y_pred, str) and y_pred == "deprecated":
        return y_proba
    if y_proba is not None:
        raise InvalidArgumentError("y_pred is the old name of y_proba. Pass y_proba alone.")
    warn("scikit-learn is retiring the keyword y_pred here. Write y_proba.", FutureWarning)
    return y_pred


def _beside_prior(state: Sums, rule: Scoring, prior: Callable[[Margins], Values]) -> Plan:
    def formula(totals: Totals, truth: Margins) -> Values:
        loss, _, rows = over_columns(totals)
        if np.ndim(loss):
            return d2(loss[:, None], prior(truth)[:, None], rows[:, None])
        return d2(loss, prior(truth), rows)

    return Plan(formula, state, TruthCounts(rule=rule), names=PROBABILITY_NAMES)


def _is_single_row(y_true: Any) -> bool:
    """D² is then undefined, whichever classes the columns are for."""
    return not is_sparse(y_true) and hasattr(y_true, "__len__") and len(y_true) == 1


@term
def _surprise(y: float, p: float, eps: float) -> float:
    """Minus the log of the probability given to what happened; y is 0 or 1."""
    clipped = select(p < eps, eps, select(p > 1.0 - eps, 1.0 - eps, p))
    complement = 1.0 - clipped
    lost = (1.0 - complement) - clipped  # the digits of a small p that the subtraction dropped
    return -log_of_normal(select(y > 0.0, clipped, complement)) - select(y > 0.0, 0.0, lost)


@term
def _given_surprise(y: float, p: float, eps: float) -> float:
    return _surprise(1.0, p, eps)


@term
def _marked_surprise(y: float, p: float, eps: float) -> float:
    return y * _given_surprise(y, p, eps)


@term
def _logit_surprise(y: float, p: float, limit: float) -> float:
    """The same from a logit, with nothing clipped. One at the `limit` stands for infinity."""
    against = select(y > 0.0, -p, p)
    surprise = select(against > 0.0, against, 0.0) + log_one_plus(exp(-abs(p)))
    return select(against >= limit, math.inf, surprise)


@term
def _marked_logit_surprise(y: float, p: float, limit: float) -> float:
    return select(y > 0.0, _logit_surprise(y, p, limit), 0.0)


@functools.cache
def _of_probability(row_term: Callable[..., float], parameter: float) -> Loss:
    return Loss.of(row_term, parameter, predicted=PROBABILITY)


def _surprises(batch: Batch, rule: Scoring) -> Summands:
    truth, scores, _ = batch.scored(rule)
    if batch.logits and truth.ndim < scores.ndim:
        return batch.scan(rule).own, None, AS_GIVEN
    if batch.logits:
        row_term = _marked_logit_surprise if truth.ndim == 2 else _logit_surprise
        return truth, scores, Loss(row_term, -IMPOSSIBLE)
    loss = _of_probability(_marked_surprise if truth.ndim == 2 else _surprise, batch.clip(scores))
    if scores.ndim == 1:
        return truth, scores, loss
    own = scan_probabilities(batch, rule).own
    return (
        (truth, scores, loss)
        if truth.ndim == 2
        else (own, own, _of_probability(_given_surprise, loss.parameter))
    )


def _prior_log_loss(truth: Margins) -> Values:
    """The summed log loss of always predicting the class shares."""
    odds_against = divide(truth.true_negatives(), truth.tp, 0.0, chosen=True)
    return truth.total(truth.tp * np.log1p(odds_against))


@cached_plan
def _log_loss(labels: Any, normalize: bool, relative: bool) -> Plan:
    check_flag("normalize", normalize)
    rule = Scoring(positives.greater_listed, labels, None, BOTH, True, ("own", "sums"))
    state = Sums(rule, _surprises, for_mean=bool(normalize), scans=rule.scans)
    if relative:
        return _beside_prior(state, rule, _prior_log_loss)
    return Plan(
        mean_of_row_totals if normalize else lambda totals: over_columns(totals)[0],
        state,
        names=PROBABILITY_NAMES,
    )


@metric(PROBABILITIES, LOWER, FROM_ZERO, short={"logloss": {}}, **OF_COLUMNS, **_OLD_NAME)
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | str = "deprecated",
) -> float:
    """The mean of -ln(probability given to the true class).

    From 0; lower is better. Probabilities are clipped to [eps, 1 - eps], with their dtype's eps.
    A vector is for the greater of two classes.

    Examples
    --------
    >>> round(log_loss(["ash", "oak"], [0.5, 0.5]), 6)
    0.693147
    """
    return _log_loss(labels, normalize, False).run(
        y_true, _either_name(y_proba, y_pred), sample_weight
    )


@cached_plan
def _perplexity(labels: Any) -> Plan:
    def formula(totals: Totals) -> Values:
        with np.errstate(over="ignore"):
            return np.exp(mean_of_row_totals(totals))

    return Plan(formula, *_log_loss(labels, True, False).states, names=PROBABILITY_NAMES)


@metric(PROBABILITIES, LOWER, (1.0, math.inf), basis="log_loss", **OF_COLUMNS)
def perplexity(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """e to the power of `log_loss`: the number of classes among which a guess would do as well.

    From 1; lower is better. For logits and padded tokens, use `evaluate` or `Accumulator`.

    Examples
    --------
    >>> round(perplexity([0, 1], [0.5, 0.5]), 6)
    2.0
    """
    return _perplexity(labels).run(y_true, y_proba, sample_weight)


@metric(PROBABILITIES, HIGHER, UP_TO_ONE, basis="log_loss", **OF_COLUMNS, **_OLD_NAME)
def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | str = "deprecated",
) -> float:
    """1 - log loss / the log loss of always predicting the class shares.

    At most 1. NaN for a single row or a single class.

    Examples
    --------
    >>> round(d2_log_loss_score([0, 1], [0.25, 0.75]), 6)
    0.584963
    """
    y_proba = _either_name(y_proba, y_pred)
    if _is_single_row(y_true) and _is_single_row(y_proba):
        return d2(math.nan, math.nan, 1)
    return _log_loss(labels, True, True).run(y_true, y_proba, sample_weight)


@cached_plan
def _normalized_entropy(labels: Any) -> Plan:
    def formula(totals: Totals, truth: Margins) -> Values:
        return relative_loss(over_columns(totals)[0], _prior_log_loss(truth))

    return Plan(formula, *_log_loss(labels, True, True).states, names=PROBABILITY_NAMES)


@metric(PROBABILITIES, LOWER, FROM_ZERO, basis="log_loss", **OF_COLUMNS)
def normalized_entropy(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """`log_loss`, over that of always predicting the class shares.

    From 0; lower is better, and 1 is no better than those shares. NaN for a single class.

    Examples
    --------
    >>> round(normalized_entropy([0, 1], [0.25, 0.75]), 6)
    0.415037
    """
    return _normalized_entropy(labels).run(y_true, y_proba, sample_weight)


@term
def _scaled_square(y: float, p: float, scale: float) -> float:
    return scale * (y - p) * (y - p)


@term
def _logit_square(y: float, p: float, scale: float) -> float:
    miss = sigmoid(y, select(y > 0.0, -p, p), scale)
    return scale * miss * miss


@term
def _scaled(y: float, p: float, scale: float) -> float:
    return scale * y


def _squares(batch: Batch, options: tuple[Scoring, bool | None]) -> Summands:
    rule, halved = options
    truth, scores, _ = batch.scored(rule)
    scale = 0.5 if (scores.shape[1:] in ((), (2,)) if halved is None else halved) else 1.0
    if batch.logits and truth.ndim == scores.ndim:
        return truth, scores, Loss(_logit_square, scale * (2 if scores.ndim == 1 else 1))
    if scores.ndim == 1:  # the other class's error is the same
        return truth, scores, _of_probability(_scaled_square, 2 * scale)
    squares = scan_probabilities(batch, rule).squares
    if truth.ndim == 2:
        return truth, scores, _of_probability(_scaled_square, scale)
    return squares, None, Loss(_scaled, scale)


def _prior_brier(truth: Margins) -> Values:
    others = truth.true_negatives()
    return truth.total(truth.tp * divide(others, truth.tp + others))


@cached_plan
def _brier(labels: Any, pos_label: Any, scale_by_half: bool | str, relative: bool) -> Plan:
    automatic = isinstance(scale_by_half, str) and scale_by_half == "auto"
    check_flag("scale_by_half", automatic or scale_by_half)
    rule = Scoring(
        positives.named_or_greater, labels, own_label(pos_label), BOTH, True, ("squares", "sums")
    )
    state = Sums((rule, None if automatic else bool(scale_by_half)), _squares, scans=rule.scans)
    return (
        _beside_prior(state, rule, _prior_brier)
        if relative
        else Plan(mean_of_row_totals, state, names=PROBABILITY_NAMES)
    )


@metric(
    PROBABILITIES,
    LOWER,
    (0.0, 2.0),
    **OF_COLUMNS,
    **OF_A_VECTOR,
    scale_by_half='Whether to halve it; "auto" does for two classes.',
)
def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean over rows of Σ (probability - outcome)² across the classes.

    From 0 to 2, or to 1 when halved; lower is better.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.25, 0.75])
    0.0625
    """
    return _brier(labels, pos_label, scale_by_half, False).run(y_true, y_proba, sample_weight)


@metric(PROBABILITIES, HIGHER, UP_TO_ONE, basis="brier_score_loss", **OF_COLUMNS, **OF_A_VECTOR)
def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
) -> float:
    """1 - Brier score / the Brier score of always predicting the class shares.

    At most 1. NaN for a single row or a single class.

    Examples
    --------
    >>> d2_brier_score([0, 1], [0.25, 0.75])
    0.75
    """
    if _is_single_row(y_true) and _is_single_row(y_proba):
        return d2(math.nan, math.nan, 1)
    return _brier(labels, pos_label, False, True).run(y_true, y_proba, sample_weight)
