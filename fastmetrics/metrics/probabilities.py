"""Metrics on predicted probabilities and decision values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.formulas import losses as formulas
from fastmetrics.inputs.options import check_flag, check_integer
from fastmetrics.inputs.targets import align_with_columns
from fastmetrics.metrics import scored
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.calibration import MAX_BINS, sum_gaps
from fastmetrics.states.counts import Counts, count_classes
from fastmetrics.states.indicators import count_by_label

_COLUMNS = {"labels": "The class of each column, ascending. Needed when y_true lacks one."}
_POSITIVE = {
    "pos_label": "The class that a vector of probabilities is for; by default the greater."
}
_OLD_NAME = {"y_pred": "scikit-learn's deprecated name for `y_proba`."}


def _either_name(y_proba: Any, y_pred: Any) -> Any:
    if isinstance(y_pred, str) and y_pred == "deprecated":
        return y_proba
    if y_proba is not None:
        raise InvalidArgumentError("y_pred is the old name of y_proba. Pass y_proba alone.")
    warn("scikit-learn is retiring the keyword y_pred here. Write y_proba.", FutureWarning)
    return y_pred


def count_truth(codes: Array, weights: Array | None) -> Counts:
    return (count_classes if codes.ndim == 1 else count_by_label)(codes, codes, weights)


@documented(**_COLUMNS, **_OLD_NAME)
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
    y_proba = _either_name(y_proba, y_pred)
    truth, probabilities, weights = scored.read_scores(
        y_true, y_proba, sample_weight, "y_proba", marks=True
    )
    codes = align_with_columns(truth, labels, probabilities, "y_proba").codes
    sums = scored.sum_losses(
        scored.log_loss_terms(codes, probabilities), weights, "y_proba", normalize
    )
    return formulas.mean_loss(sums, normalize=normalize)


@documented(**_COLUMNS, **_OLD_NAME)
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
    truth, probabilities, weights = scored.read_scores(
        y_true, y_proba, sample_weight, "y_proba", marks=True
    )
    if len(probabilities) < 2:
        return formulas.too_few_rows(1, np.nan, "D²")
    codes = align_with_columns(truth, labels, probabilities, "y_proba").codes
    sums = scored.sum_losses(scored.log_loss_terms(codes, probabilities), weights, "y_proba")
    baseline = formulas.prior_log_loss(count_truth(codes, weights))
    return float(formulas.d2(sums.loss, baseline, sums.rows))


def brier_scale(probabilities: Array, scale_by_half: bool | str = "auto") -> float:
    """The factor on `scored.brier_terms`, which for a vector are halved already."""
    if isinstance(scale_by_half, str) and scale_by_half == "auto":
        scale_by_half = probabilities.ndim == 1 or probabilities.shape[1] == 2
    check_flag("scale_by_half", scale_by_half)
    return (0.5 if scale_by_half else 1.0) * (2.0 if probabilities.ndim == 1 else 1.0)


@documented(
    **_COLUMNS, **_POSITIVE, scale_by_half='Whether to halve it; "auto" does for two classes.'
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
    truth, probabilities, weights = scored.read_scores(
        y_true, y_proba, sample_weight, "y_proba", marks=True
    )
    codes = scored.outcome_codes(truth, probabilities, labels, pos_label)
    sums = scored.sum_losses(scored.brier_terms(codes, probabilities), weights, "y_proba")
    return brier_scale(probabilities, scale_by_half) * formulas.mean_loss(sums)


@documented(**_COLUMNS, **_POSITIVE)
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
    truth, probabilities, weights = scored.read_scores(
        y_true, y_proba, sample_weight, "y_proba", marks=True
    )
    if len(probabilities) < 2:
        return formulas.too_few_rows(1, np.nan, "D²")
    codes = scored.outcome_codes(truth, probabilities, labels, pos_label)
    sums = scored.sum_losses(scored.brier_terms(codes, probabilities), weights, "y_proba")
    baseline = formulas.prior_brier(count_truth(codes, weights))
    return float(formulas.d2(brier_scale(probabilities, False) * sums.loss, baseline, sums.rows))


@documented(**_COLUMNS, **_POSITIVE, n_bins="Equal parts of [0, 1], each closed above; up to 1e6.")
def calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    n_bins: int = 10,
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
    bins = check_integer("n_bins", n_bins, 1, MAX_BINS)
    truth, probabilities, weights = scored.read_scores(y_true, y_proba, sample_weight, "y_proba")
    codes = scored.outcome_codes(truth, probabilities, labels, pos_label)
    gaps = sum_gaps(*scored.calibration_pairs(codes, probabilities), weights, bins)
    return float(formulas.calibration(gaps))


@documented(**_COLUMNS, pred_decision="Decision values: the greater class's, or a column a class.")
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
    truth, scores, weights = scored.read_scores(
        y_true, pred_decision, sample_weight, "pred_decision"
    )
    terms = scored.hinge_terms(truth, scores, labels)
    return formulas.mean_loss(scored.sum_losses(terms, weights, "pred_decision"))


@documented(**_COLUMNS, k="How many of the best-scored classes count as a hit.")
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
    truth, scores, weights = scored.read_scores(y_true, y_score, sample_weight, "y_score")
    sums = scored.sum_losses(
        scored.top_k_terms(truth, scores, labels, k), weights, "y_score", normalize
    )
    return formulas.mean_loss(sums, normalize=normalize)
