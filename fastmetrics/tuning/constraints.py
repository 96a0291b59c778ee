"""Bounds on precision, recall or the false positive rate, on the data or with confidence beyond."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.options import check_level, check_number
from fastmetrics.states.ranks import Curve

_TESTED_POINTS = 4096
_START_RATIO = 3  # between the sizes at which tests of precision start


def rates(tps: Any, fps: Any, positives: Any, negatives: Any) -> dict[str, Any]:
    return {"precision": tps / (tps + fps), "recall": tps / positives, "fpr": fps / negatives}


def _lower_bound(hits: Any, trials: Any, risk: float) -> Array:
    """Clopper and Pearson's."""
    return np.where(hits > 0, special.betaincinv(hits, trials - hits + 1, risk), 0.0)


def _share_needed(floor: float, trials: float, risk: float) -> float:
    """The least share of hits that shows a rate of at least `floor`. Above 1 if none does."""
    low, high = -1, math.floor(trials) + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _lower_bound(middle, trials, risk) >= floor else (middle, high)
    return high / trials if high <= trials else math.inf


def _worth(weights: Array | None, rows: Array | slice) -> float:
    """The independent rows that a unit of weight is worth, by Kish's formula."""
    own = np.ones(1) if weights is None else weights[rows].astype(np.float64)
    return float((own / own.max()).sum() / (own / own.max() * own).sum()) if own.any() else 1.0


class Constraints(NamedTuple):
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    confidence_level: float | None = None

    def checked(self) -> "Constraints":
        named = zip(self._fields[:3], self[:3], strict=True)
        given = [check_number(name, bound, 0, 1) for name, bound in named if bound is not None]
        if self.confidence_level is not None and check_level(self.confidence_level) and not given:
            raise InvalidArgumentError(
                "confidence_level is for a constraint. Pass min_precision, min_recall or max_fpr."
            )
        return self

    def wording(self) -> str:
        words = "precision of at least", "recall of at least", "a false positive rate of at most"
        given = zip(words, self, strict=False)
        text = " and ".join(f"{name} {bound:g}" for name, bound in given if bound is not None)
        level = self.confidence_level
        return text if level is None else f"{text} with {100 * level:g}% confidence"

    def are_met(self, tps: Array, fps: Array, curve: Curve) -> Array:
        met = np.ones(len(tps), bool)
        if self.min_precision is not None:
            met &= tps / (tps + fps) >= self.min_precision
        if self.min_recall is not None:
            met &= tps / curve.tps[-1] >= self.min_recall
        if self.max_fpr is not None:
            met &= fps / curve.fps[-1] <= self.max_fpr
        return met

    def assured(
        self, curve: Curve, positive: Array, weights: Array | None
    ) -> tuple["Constraints", Array | None]:
        """What the data must meet so that new data meets these, and any points to keep to.

        Recall and the false positive rate move one way with the threshold, so a bound at each
        threshold also holds at the chosen one (Tong, Feng and Li, 2018).
        """
        if self.confidence_level is None:
            return self, None
        risk = (1 - self.confidence_level) / sum(bound is not None for bound in self[:3])
        recall, fpr, points = self.min_recall, self.max_fpr, None
        if recall is not None:
            recall = _share_needed(recall, curve.tps[-1] * _worth(weights, positive), risk) - 1e-12
        if fpr is not None:
            trials = curve.fps[-1] * _worth(weights, ~positive)
            fpr = 1 - _share_needed(1 - fpr, trials, risk) + 1e-12
        if self.min_precision:
            worth = min(_worth(weights, positive), _worth(weights, slice(None)))
            points = _precise_points(curve, self.min_precision, worth, risk)
        return Constraints(self.min_precision, recall, fpr), points


def _precise_points(curve: Curve, floor: float, worth: float, risk: float) -> Array:
    """Precision can rise and fall, so some of many thresholds would pass a test by chance.

    Tests run down the scores from a few starts, which share the risk, and stop at a failure.
    """
    spaced = np.geomspace(1, len(curve.tps) - 1, _TESTED_POINTS).round().astype(int)
    points = np.arange(1, len(curve.tps)) if len(curve.tps) <= _TESTED_POINTS else np.unique(spaced)
    hits, trials = curve.tps[points] * worth, (curve.tps[points] + curve.fps[points]) * worth
    fewest = 2 * math.log(risk) / math.log(min(floor, 1 - 1e-16))  # twice what could ever pass
    count = max(math.ceil(math.log(trials[-1] / fewest, _START_RATIO)), 1)
    passes = np.append(_lower_bound(hits, trials, risk / count) >= floor, False)
    kept = np.zeros(len(points), bool)
    for start in trials.searchsorted(fewest * _START_RATIO ** np.arange(count)).tolist():
        kept[start : start + passes[start:].argmin()] = True
    return points[kept]
