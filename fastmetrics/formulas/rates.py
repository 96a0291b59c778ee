"""Per-class ratios of confusion counts, and the ways to average them over classes."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import warn
from fastmetrics.formulas.arithmetic import divide, mean_of_defined, total
from fastmetrics.inputs.classes import locate, to_label_list
from fastmetrics.inputs.options import (
    check_choice,
    check_number,
    check_pos_label,
    is_number,
    refuse_option,
)
from fastmetrics.inputs.targets import require_binary, resolve_positive, to_column_list
from fastmetrics.states.counts import Counts

AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


class Rate(NamedTuple):
    """A weighted sum of a class's (tp, fn, fp, tn), as a share of itself plus another such sum."""

    name: str
    part: tuple[float, ...]
    rest: tuple[float, ...]
    lacking: str  # what a class lacks where the denominator is zero

    def fraction(self, counts: Counts) -> tuple[Array, Array]:
        cells = (
            counts[1:4]
            if not self.part[3] + self.rest[3]
            else (*counts[1:4], counts.true_negatives())
        )
        part = _weighted_sum(self.part, cells)
        return part, part + _weighted_sum(self.rest, cells)

    def divide(self, numerator: Any, denominator: Any, zero_division: Any) -> Any:
        if not isinstance(zero_division, str):
            return divide(numerator, denominator, float(zero_division), chosen=True)
        reason = (
            f"{self.name} is undefined for a class or row with no {self.lacking}, and counts as "
            "0 there. Set zero_division to choose that value and silence this warning."
        )
        return divide(numerator, denominator, 0.0, reason)


def _weighted_sum(factors: tuple[float, ...], cells: Any) -> Any:
    total = None
    for index, factor in enumerate(factors):
        if factor:
            term = cells[index] if factor == 1 else factor * cells[index]
            total = term if total is None else total + term
    return total


_TP, _FN, _FP, _TN, _WRONG = (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 1, 1, 0)
PRECISION = Rate("Precision", _TP, _FP, "predicted positives")
RECALL = Rate("Recall", _TP, _FN, "positives")
JACCARD = Rate("The Jaccard index", _TP, _WRONG, "true or predicted members")
F1 = Rate("The F-score", (2.0, 0, 0, 0), _WRONG, "true or predicted members")
SPECIFICITY = Rate("Specificity", _TN, _FP, "negatives")
FALSE_POSITIVE_RATE = Rate("The false positive rate", _FP, _TN, "negatives")
NEGATIVE_PREDICTIVE_VALUE = Rate("The negative predictive value", _TN, _FN, "predicted negatives")


def f_beta(beta: Any) -> Rate:
    beta = check_number("beta", beta, 0)
    if beta in (0, 1, math.inf):
        return {0.0: PRECISION, 1.0: F1, math.inf: RECALL}[beta]
    miss, alarm = (beta * beta, 1.0) if beta < 1e100 else (1.0, beta**-2)
    return F1._replace(part=(miss + alarm, 0, 0, 0), rest=(0, miss, alarm, 0))


def check_averaging(average: Any, pos_label: Any, zero_division: Any) -> None:
    check_choice("average", average, AVERAGES)
    check_pos_label(pos_label)
    if isinstance(zero_division, str):
        allowed = zero_division == "warn"
    else:
        allowed = is_number(zero_division) and (
            zero_division in (0, 1) or math.isnan(zero_division)
        )
    if not allowed:
        refuse_option("zero_division", zero_division, '"warn", 0, 1 or nan')
    if average != "binary" and pos_label not in (None, 1):
        warn(
            f"pos_label={pos_label!r} has no effect with average={average!r}. "
            "To score one class, pass it in labels."
        )


def with_classes(counts: Counts, labels: Any) -> tuple[Counts, Any]:
    """Counts that cover `labels`, and the index that picks those out in order."""
    if labels is None:
        return counts, None
    if counts.tn is not None:
        return counts, to_column_list(labels, len(counts.classes))
    places = locate(to_label_list(labels), counts.classes, ("labels", "y_true"))
    return (_with_absent_class(counts) if places.min() < 0 else counts), places


def _with_absent_class(counts: Counts) -> Counts:
    """Append a class that never occurs, for the index -1 to find."""
    nothing = np.zeros((*counts.tp.shape[:-1], 1))
    fields = (np.concatenate((each, nothing), axis=-1) for each in counts[1:4])
    return Counts(np.concatenate((counts.classes, counts.classes[-1:])), *fields)


def with_positive_class(counts: Counts, pos_label: Any, remedy: str) -> tuple[Counts, int]:
    """Binary counts that cover the positive class, and its index."""
    if counts.tn is not None:
        raise ValueError(f"The data is multilabel, and has no one positive class. {remedy}")
    classes = counts.classes[:3].tolist()
    if len(classes) <= 2 and pos_label in classes:
        return counts, classes.index(pos_label)
    require_binary(counts.classes, remedy, "The data")
    if pos_label is None:
        refuse_option("pos_label", None, "the positive class")
    resolve_positive(counts.classes, pos_label)
    return _with_absent_class(counts), -1


def pick(values: Array, places: Any) -> Any:
    if places is None:
        return values
    return values.item(places) if values.ndim == 1 and type(places) is int else values[..., places]


def binary_cells(counts: Counts, pos_label: Any) -> tuple[Any, Any, Any, Any]:
    """The positive class's (tp, fp, fn, tn)."""
    remedy = "Use multilabel_confusion_matrix to count each class against the rest."
    counts, place = with_positive_class(counts, pos_label, remedy)
    tp, fp, fn, tn = (
        pick(each, place) for each in (counts.tp, counts.fp, counts.fn, counts.true_negatives())
    )
    return tp, fp, fn, tn


def average_rate(
    counts: Counts,
    rate: Rate,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    zero_division: Any = "warn",
) -> Any:
    """Average `rate` over classes. `check_averaging` comes first."""
    if average == "binary":
        remedy = 'Set average to "macro", "micro", "weighted" or None.'
        counts, places = with_positive_class(counts, pos_label, remedy)
    elif average == "samples":
        raise ValueError('average="samples" needs multilabel matrices. Use "micro" or "macro".')
    else:
        counts, places = with_classes(counts, labels)
    numerator, denominator = rate.fraction(counts)
    if places is not None:
        numerator, denominator = pick(numerator, places), pick(denominator, places)
    if average == "micro":
        numerator, denominator = total(numerator), total(denominator)
    values = rate.divide(numerator, denominator, zero_division)
    if average == "macro":
        return mean_of_defined(values)
    if average == "weighted":
        return mean_of_defined(values, pick(counts.tp + counts.fn, places))
    return values
