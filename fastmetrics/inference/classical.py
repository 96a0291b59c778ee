"""DeLong's and McNemar's methods, which need no resampling."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fastmetrics.basics import Array
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu.ranks import sort_carrying
from fastmetrics.inference.tables import Significance
from fastmetrics.inputs.arrays import count_rows, require_finite, to_vector
from fastmetrics.inputs.classes import encode, encode_together, to_labels
from fastmetrics.inputs.frames import require_one_order
from fastmetrics.inputs.options import check_level
from fastmetrics.inputs.positives import require_binary, resolve_positive
from fastmetrics.inputs.scores import orderable
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import undefined
from fastmetrics.states.sums import Totals

_POSITIVE = {"pos_label": "The positive class; by default the greater, as in `roc_auc_score`."}
_SMALLEST_PVALUE = 2.0**-1022


class DelongInterval(NamedTuple):
    estimate: float
    low: float
    high: float
    standard_error: float


class DelongTest(Significance):
    """Unpacks as a `Significance`, and has the first AUC minus the second with its interval."""

    difference: float
    low: float
    high: float
    standard_error: float

    def __repr__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in (self._asdict() | vars(self)).items())
        return f"DelongTest({', '.join(fields)})"


def _positives(y_true: Any, pos_label: Any) -> Array:
    truth = encode(to_labels(y_true, "y_true"), "y_true")
    require_binary(truth.classes, "DeLong's method needs two.")
    label = (
        truth.classes.tolist()[-1:]
        if pos_label is None
        else [resolve_positive(truth.classes, pos_label)]
    )
    positive = truth.rows_of(label[0]) if label else truth.codes
    if min(count := np.count_nonzero(positive), len(positive) - count) < 2:
        raise ValueError("y_true needs at least two rows of each class for DeLong's variance.")
    return positive


def _rivals(positive: Array, y_score: Any, name: str) -> Array:
    scores = to_vector(y_score, name)
    count_rows(positive, scores, name)
    if cpu.cut_scores(scores, None) is None:
        require_finite(**{name: scores})
    lists, rows = sort_carrying(orderable(scores)[0], positive)
    return lists.rivals_above(rows)


def _share_and_error(positive: Array, rivals: Array) -> tuple[float, float]:
    """The mean share of positives above a negative, and its standard error."""
    ones, zeros = (
        Totals.of(cpu.sum_terms(rivals, None, mask, None, terms.truth, terms.truth))
        for mask in (positive, ~positive)
    )
    variance = sum(
        own.scatter / other.weight**2 / (own.weight * (own.weight - 1))
        for own, other in ((ones, zeros), (zeros, ones))
    )
    return zeros.loss / (ones.weight * zeros.weight), math.sqrt(variance)


@documented(**_POSITIVE, y_score="One score a row.", confidence_level="The interval's coverage.")
def delong_interval(
    y_true: ArrayLike, y_score: ArrayLike, *, confidence_level: float = 0.95, pos_label: Any = None
) -> DelongInterval:
    """ROC AUC with DeLong's normal interval, clipped to [0, 1]. Rows must be independent.

    The bounds are NaN when the estimated variance is zero, as for an AUC of 1.

    Examples
    --------
    >>> round(delong_interval([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).standard_error, 4)
    0.3536
    """
    require_one_order({"y_true": y_true, "y_score": y_score})
    z, positive = (
        special.ndtri((1 + check_level(confidence_level)) / 2),
        _positives(y_true, pos_label),
    )
    area, error = _share_and_error(positive, _rivals(positive, y_score, "y_score"))
    if not error:
        error = undefined(
            math.nan, "DeLong's variance is zero here, which says nothing of new data."
        )
    low, high = np.clip((area - z * error, area + z * error), 0, 1).tolist()
    return DelongInterval(area, low, high, error)


@documented(
    **_POSITIVE,
    score_a="One model's score for each row.",
    score_b="The other's.",
    confidence_level="The coverage of the difference's interval.",
)
def delong_test(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    *,
    confidence_level: float = 0.95,
    pos_label: Any = None,
) -> DelongTest:
    """DeLong's two-sided test that two models have the same ROC AUC on the same rows.

    It unpacks as ``(statistic, pvalue)``. The statistic is a normal score, positive when the first
    model is better. The result also has the `difference`, with `low`, `high` and `standard_error`.

    Examples
    --------
    >>> delong_test([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4]).statistic > 0
    True
    """
    require_one_order({"y_true": y_true, "score_a": score_a, "score_b": score_b})
    z = special.ndtri((1 + check_level(confidence_level)) / 2)
    positive = _positives(y_true, pos_label)
    rivals = _rivals(positive, score_a, "score_a") - _rivals(positive, score_b, "score_b")
    lead, error = _share_and_error(positive, rivals)
    if lead and not error:
        reason = "The AUCs differ but DeLong's variance is zero, so the test is undefined."
        error = undefined(math.nan, reason)
    statistic = lead and lead / error
    test = DelongTest(statistic, max(math.erfc(abs(statistic) / math.sqrt(2)), _SMALLEST_PVALUE))
    test.difference, test.standard_error = lead, error
    test.low, test.high = np.clip((lead - z * error, lead + z * error), -1, 1).tolist()
    return test


@documented(pred_a="One model's label for each row.", pred_b="The other's.")
def mcnemar_test(y_true: ArrayLike, pred_a: ArrayLike, pred_b: ArrayLike) -> Significance:
    """McNemar's two-sided test that two classifiers are equally accurate on the same rows.

    With b and c rows that only one gets right, the statistic is (|b - c| - 1)² / (b + c), or 0
    when they are equal. The p-value is the exact binomial one, however few or many they are.

    Examples
    --------
    >>> mcnemar_test([1] * 6, [1] * 6, [0] * 6)
    Significance(statistic=4.166666666666667, pvalue=0.03125)
    """
    require_one_order({"y_true": y_true, "pred_a": pred_a, "pred_b": pred_b})
    column, right = to_labels(y_true, "y_true"), []
    truth = encode(column, "y_true")
    for name, data in (("pred_a", pred_a), ("pred_b", pred_b)):
        count_rows(column, predicted := to_labels(data, name), name)
        right.append(np.equal(*encode_together(truth, predicted, ("y_true", name))[1:]))
    fewer, more = sorted(int(np.count_nonzero(a > b)) for a, b in (right, right[::-1]))
    if fewer == more:
        return Significance(0.0, 1.0)
    pvalue = 2 * float(special.betainc(more, fewer + 1, 0.5))
    return Significance(
        (more - fewer - 1) ** 2 / (fewer + more), min(max(pvalue, _SMALLEST_PVALUE), 1.0)
    )
