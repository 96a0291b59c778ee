"""Whether predictions are right on average: overall, and by bin of score."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array, Values
from fastmetrics.display import align, format_number
from fastmetrics.engines import terms
from fastmetrics.engines.terms import Bounds, Loss
from fastmetrics.inputs import positives
from fastmetrics.inputs.arrays import net_weight
from fastmetrics.inputs.batch import POSITIVE_ONLY, Batch, Scoring
from fastmetrics.inputs.options import check_choice, check_integer
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import total
from fastmetrics.metrics.definition import (
    FORECASTS,
    LOWER,
    NEITHER,
    PROBABILITIES,
    SCORES,
    UNIT,
    Plan,
    cached_plan,
    metric,
)
from fastmetrics.metrics.glossary import OF_A_VECTOR, OF_COLUMNS
from fastmetrics.metrics.outputs import PROBABILITY_NAMES, mean_loss, ratio_of_sums
from fastmetrics.metrics.ranking import SCORE_NAMES
from fastmetrics.states import equal_bins
from fastmetrics.states.calibration import MAX_BINS, BinnedGaps
from fastmetrics.states.equal_bins import EqualBins
from fastmetrics.states.forecasts import forecasts
from fastmetrics.states.sums import Summands, Sums, Totals

_PARAMETERS: dict[str, Any] = {
    "y_true": "Amounts or counts, or labels.",
    "y_pred": "The expected amounts, or the positive class's probabilities.",
    "pos_label": "The positive class, for labels other than 0 and 1.",
}
_AMOUNTS = Bounds(0.0, wording="from 0 (for labels, name pos_label)")


def _forecasts(batch: Batch, options: tuple[Any, Loss]) -> Summands:
    return *forecasts(batch, options[0]), options[1]


@cached_plan
def _mean_prediction(pos_label: Any) -> Plan:
    return Plan(mean_loss, Sums((own_label(pos_label), Loss.of(terms.prediction)), _forecasts))


@metric(FORECASTS, NEITHER, **_PARAMETERS)
def mean_prediction(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of the predictions, to set beside that of the truth.

    Examples
    --------
    >>> mean_prediction([0, 1], [0.25, 0.5])
    0.375
    """
    return _mean_prediction(pos_label).run(y_true, y_pred, sample_weight)


def _ratio(totals: Totals) -> Values:
    return ratio_of_sums(totals, "y_true sums to zero, so the calibration ratio is undefined.")


@cached_plan
def _calibration_ratio(pos_label: Any) -> Plan:
    loss = Loss.of(terms.prediction, 0.0, _AMOUNTS)
    return Plan(_ratio, Sums((own_label(pos_label), loss), _forecasts, terms.truth))


@metric(FORECASTS, NEITHER, **_PARAMETERS)
def calibration_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The sum of the predictions over the sum of the truth. 1 is best.

    Examples
    --------
    >>> calibration_ratio([0, 1, 1, 0], [0.5, 0.75, 0.75, 0.5])
    1.25
    """
    return _calibration_ratio(pos_label).run(y_true, y_pred, sample_weight)


class GainsTable(NamedTuple):
    """A column in each field, from the bin of the highest scores down.

    `rate` is a bin's share of positives, and `lift` that over the whole data's. `recall` and `ks`
    are cumulative: the share of all positives so far, and its distance from that of the negatives.
    """

    rows: Array
    positives: Array
    rate: Array
    mean_score: Array
    lift: Array
    recall: Array
    ks: Array

    def to_records(self) -> list[dict[str, float]]:
        rows = np.column_stack(self).tolist()
        return [
            {"bin": at, **dict(zip(self._fields, row, strict=True))}
            for at, row in enumerate(rows, 1)
        ]

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.to_records())

    def __repr__(self) -> str:
        rows = [
            [
                str(at),
                *(f"{count:,.10g}" for count in np.round(row[:2], 1)),
                *map(format_number, row[2:]),
            ]
            for at, row in enumerate(np.column_stack(self).tolist(), 1)
        ]
        return align(["bin", *self._fields], rows, 0)


def _gains(bins: Array) -> Any:
    if bins.ndim > 2:
        return [_gains(each) for each in bins]
    rows, ones, scores = bins.T[[equal_bins.WEIGHT, equal_bins.POSITIVES, equal_bins.SCORES]]
    zeros = np.where(rows - ones > 1e-12 * rows, rows - ones, 0.0)
    with np.errstate(all="ignore"):
        recall, alarms = (np.cumsum(each) / (each.sum() or math.nan) for each in (ones, zeros))
        lift = ones / rows / (ones.sum() / rows.sum())
        return GainsTable(
            rows, ones, ones / rows, scores / rows, lift, recall, abs(recall - alarms)
        )


@cached_plan
def _gains_table(n_bins: int, pos_label: Any) -> Plan:
    rule = Scoring(positives.named_class, pos_label=own_label(pos_label))
    state = EqualBins(rule, bins=check_integer("n_bins", n_bins, 1, MAX_BINS))
    return Plan(_gains, state, names=SCORE_NAMES)


@metric(SCORES, NEITHER, cut="n_bins", y_score="One score a row.", n_bins="How many; up to 1e6.")
def gains_table(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    n_bins: int = 10,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> GainsTable:
    """Equal bins of descending score, each with its positives, lift, cumulative recall and KS.

    Rows tied at an edge count in proportion. The result has `to_records` and `to_pandas`.

    Examples
    --------
    >>> gains_table([1, 0, 0, 0], [0.9, 0.5, 0.3, 0.1], n_bins=2)
    bin  rows  positives    rate  mean_score    lift  recall      ks
      1     2          1  0.5000      0.7000  2.0000  1.0000  0.6667
      2     2          0  0.0000      0.2000  0.0000  1.0000  0.0000
    """
    return _gains_table(n_bins, pos_label).run(y_true, y_score, sample_weight)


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
            _calibration_error,
            BinnedGaps(rule, count),
            names=PROBABILITY_NAMES,
            inflation=_noise_in_bins,
        )
    return Plan(
        lambda bins: _calibration_error(equal_bins.gaps(bins)),
        EqualBins(rule, bins=count, of_forecasts=True),
        names=PROBABILITY_NAMES,
        inflation=lambda *both: _noise_in_bins(*map(equal_bins.gaps, both)),
    )


@metric(
    PROBABILITIES,
    LOWER,
    UNIT,
    **OF_COLUMNS,
    **OF_A_VECTOR,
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
