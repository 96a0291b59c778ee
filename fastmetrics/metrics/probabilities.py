"""Metrics on predicted probabilities and decision values."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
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
from fastmetrics.inputs.arrays import (
    net_weight,
    require_finite,
)
from fastmetrics.inputs.batch import BOTH, POSITIVE_ONLY, Batch, Scoring
from fastmetrics.inputs.columns import align_with_columns
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.inputs.matrices import IMPOSSIBLE
from fastmetrics.inputs.options import (
    check_choice,
    check_flag,
    check_integer,
)
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import (
    divide,
    total,
)
from fastmetrics.metrics.definition import (
    ANY,
    FROM_ZERO,
    HIGHER,
    LOWER,
    MARGINS,
    PROBABILITIES,
    SCORES,
    UNIT,
    UP_TO_ONE,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.outputs import d2, relative_loss
from fastmetrics.metrics.ranking import SCORE_NAMES
from fastmetrics.policy import undefined
from fastmetrics.states import equal_bins
from fastmetrics.states.calibration import MAX_BINS, BinnedGaps, scan_probabilities
from fastmetrics.states.counts import TruthCounts
from fastmetrics.states.margins import Margins
from fastmetrics.states.sums import (
    AS_GIVEN,
    Summands,
    Sums,
    Totals,
)

_COLUMNS: dict[str, Any] = {
    "labels": "The class of each column, ascending. Needed when y_true lacks one."
}
_POSITIVE: dict[str, Any] = {
    "pos_label": "The class that a vector of probabilities is for; by default the greater."
}
_NAMES = ("y_true", "y_proba")
_OLD_NAME: dict[str, Any] = {"y_pred": "scikit-learn's deprecated name for `y_proba`."}


def _either_name(y_proba: Any, y_pred: Any) -> Any:
    if isinstance(y_pred, str) and y_pred == "deprecated":
        return y_proba
    if y_proba is not None:
        raise InvalidArgumentError("y_pred is the old name of y_proba. Pass y_proba alone.")
    warn("scikit-learn is retiring the keyword y_pred here. Write y_proba.", FutureWarning)
    return y_pred


def _summed(totals: Totals) -> tuple[Values, Values, Values]:
    """The loss over any columns, the weight and the rows."""
    if type(totals.loss) is float:
        return totals.loss, totals.weight, totals.rows
    return total(totals.loss), totals.weight[..., 0][()], totals.rows[..., 0][()]


def _mean(totals: Totals) -> Values:
    loss, weight, _ = _summed(totals)
    return loss / weight


def _beside_prior(state: Sums, rule: Scoring, prior: Callable[[Margins], Values]) -> Plan:
    def formula(totals: Totals, truth: Margins) -> Values:
        loss, _, rows = _summed(totals)
        if np.ndim(loss):
            return d2(loss[:, None], prior(truth)[:, None], rows[:, None])
        return d2(loss, prior(truth), rows)

    return Plan(formula, state, TruthCounts(rule=rule), names=_NAMES)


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
    return Plan(_mean if normalize else lambda totals: _summed(totals)[0], state, names=_NAMES)


@metric(PROBABILITIES, LOWER, FROM_ZERO, short={"logloss": {}}, **_COLUMNS, **_OLD_NAME)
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
            return np.exp(_mean(totals))

    return Plan(formula, *_log_loss(labels, True, False).states, names=_NAMES)


@metric(PROBABILITIES, LOWER, (1.0, math.inf), basis="log_loss", **_COLUMNS)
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


@metric(PROBABILITIES, HIGHER, UP_TO_ONE, basis="log_loss", **_COLUMNS, **_OLD_NAME)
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
        return relative_loss(_summed(totals)[0], _prior_log_loss(truth))

    return Plan(formula, *_log_loss(labels, True, True).states, names=_NAMES)


@metric(PROBABILITIES, LOWER, FROM_ZERO, basis="log_loss", **_COLUMNS)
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
        _beside_prior(state, rule, _prior_brier) if relative else Plan(_mean, state, names=_NAMES)
    )


@metric(
    PROBABILITIES,
    LOWER,
    (0.0, 2.0),
    **_COLUMNS,
    **_POSITIVE,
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


@metric(PROBABILITIES, HIGHER, UP_TO_ONE, basis="brier_score_loss", **_COLUMNS, **_POSITIVE)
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


def _calibration_error(bins: Array) -> Values:
    weight = net_weight(total(bins[..., 1]), total(abs(bins[..., 1])))
    return total(abs(bins[..., 0])) / weight


def _noise_in_bins(resampled: Array, whole: Array) -> Values:
    """A bin whose gap may really be zero adds all its noise, whichever way that goes."""
    gaps, true_gaps = (bins[..., 0] / total(bins[..., 1])[..., None] for bins in (resampled, whole))
    noise = gaps - true_gaps
    is_clear = true_gaps * true_gaps > 9 * np.nanmean(noise * noise, axis=0)
    return total(np.where(is_clear, np.sign(true_gaps) * noise, abs(noise)))


@cached_plan
def _calibration(n_bins: int, strategy: str, labels: Any, pos_label: Any) -> Plan:
    check_choice("strategy", strategy, ("uniform", "quantile"))
    rule = Scoring(
        positives.named_or_greater,
        labels,
        own_label(pos_label),
        POSITIVE_ONLY,
        scans=BinnedGaps.scans,
    )
    count = check_integer("n_bins", n_bins, 1, MAX_BINS)
    if strategy == "uniform":
        return Plan(
            _calibration_error, BinnedGaps(rule, count), names=_NAMES, inflation=_noise_in_bins
        )
    return Plan(
        lambda bins: _calibration_error(equal_bins.gaps(bins)),
        equal_bins.EqualBins(rule, bins=count, of_forecasts=True),
        names=_NAMES,
        inflation=lambda *both: _noise_in_bins(*map(equal_bins.gaps, both)),
    )


@metric(
    PROBABILITIES,
    LOWER,
    UNIT,
    **_COLUMNS,
    **_POSITIVE,
    short={"ece": {}},
    n_bins="How many; up to 1e6.",
    strategy='"uniform" for equal parts of [0, 1], each closed above; or "quantile" for bins of '
    "equal weight, which rare positives need.",
)
def calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: str = "uniform",
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
) -> float:
    """The expected calibration error: Σ over bins of share of rows × |frequency - probability|.

    From 0 to 1; lower is better. Two classes are judged by the positive one's probability. More
    are judged by the highest probability in each row, against how often that class is right.

    Examples
    --------
    >>> calibration_error([0, 1, 1, 1], [0.5, 0.5, 0.75, 0.75])
    0.125
    """
    return _calibration(n_bins, strategy, labels, pos_label).run(y_true, y_proba, sample_weight)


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
    return Plan(_mean, Sums(rule, _hinges, scans=rule.scans), names=("y_true", "pred_decision"))


@metric(
    MARGINS,
    LOWER,
    FROM_ZERO,
    **_COLUMNS,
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
        hits, weight, _ = _summed(totals)
        if np.shape(totals.loss)[-1:] == (3,):
            hits = np.where(totals.loss[..., 2] != 0, totals.loss[..., 1], totals.loss[..., 0])
        return hits / weight if normalize else hits

    trials = (lambda totals: _summed(totals)[1]) if normalize else None
    return Plan(formula, state, names=SCORE_NAMES, range=UNIT if normalize else ANY, trials=trials)


@metric(
    SCORES,
    HIGHER,
    UNIT,
    cut="k",
    **_COLUMNS,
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
