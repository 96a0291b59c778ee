"""Per-class ratios of confusion counts, and the ways to average them."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Values
from fastmetrics.errors import warn
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import to_label_list
from fastmetrics.inputs.options import check_choice, is_number, refuse_option
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import (
    anywhere,
    divide,
    mean_of_defined,
    mean_of_rows,
    row_values,
)
from fastmetrics.metrics.confusion import counts_by_row
from fastmetrics.metrics.definition import Plan
from fastmetrics.policy import in_table, leave_out, name_classes, undefined
from fastmetrics.states.counts import ClassCounts
from fastmetrics.states.margins import Margins
from fastmetrics.states.sums import Summands, Sums

AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)
_TO_AVERAGE = 'Set average to "macro", "micro", "weighted" or None.'


class Rate(NamedTuple):
    """A weighted sum of a class's (tp, fn, fp, tn), as a share of itself plus another such sum."""

    name: str
    part: tuple[float, ...]
    rest: tuple[float, ...]
    lacking: str  # what a class lacks where the denominator is zero

    @property
    def by_truth(self) -> bool:
        """Whether the truth alone decides the denominator, so that no model can change it."""
        tp, fn, fp, tn = (a + b for a, b in zip(self.part, self.rest, strict=True))
        return tp == fn and fp == tn

    def fraction(self, *cells: Values) -> tuple[Values, Values]:
        part = _weighted_sum(self.part, cells)
        return part, part + _weighted_sum(self.rest, cells)

    def undefined(self, zero_division: float | str) -> float:
        if not isinstance(zero_division, str):
            return float(zero_division)
        return undefined(
            0.0,
            f"{self.name} is undefined for a class or row with no {self.lacking}, and counts as "
            "0 there. Set zero_division to choose that value and silence this warning.",
        )

    def divide(self, part: Values, whole: Values, zero_division: float | str) -> Values:
        if type(whole) is float and whole:
            return part / whole
        instead = self.undefined(zero_division) if anywhere(whole == 0) else 0.0
        return divide(part, whole, instead, chosen=True)

    def in_average(self, zero_division: float | str) -> float:
        """What an undefined part of an average counts as. NaN leaves it out."""
        if isinstance(zero_division, str) and in_table() and not self.by_truth:
            return 0.0
        return self.undefined(zero_division)


def _weighted_sum(factors: tuple[float, ...], cells: tuple[Values, ...]) -> Values:
    found = None
    for index, factor in enumerate(factors):
        if factor:
            part = cells[index] if factor == 1 else factor * cells[index]
            found = part if found is None else found + part
    return found


def _over_classes(
    counts: Margins, rate: Rate, labels: Any, average: str | None, zero_division: float | str
) -> Values:
    with_negatives = bool(rate.part[3] + rate.rest[3])
    own = (counts.dense() if average is None else counts).of_classes(labels, with_negatives)
    part, whole = rate.fraction(
        own.tp, own.fn, own.fp, own.true_negatives() if with_negatives else None
    )
    if average == "micro":
        return rate.divide(own.total(part), own.total(whole), zero_division)
    if average is None:
        name_classes(counts.classes if labels is None else labels)
        return rate.divide(part, whole, zero_division)
    support = own.tp + own.fn if average == "weighted" else None
    if np.count_nonzero(whole) == whole.size:
        if support is None:
            return own.total(part / whole) / own.count()
        return mean_of_defined(part / whole, support, own.total)
    instead = rate.in_average(zero_division)
    values = divide(part, whole, instead, chosen=True)
    if in_table():
        # The plain function would not know of a class that is nowhere in these rows.
        unseen = (own.tp == 0) & (own.fn == 0) & (own.fp == 0) & (not own.named)
        values[(whole == 0) & unseen] = math.nan
        if instead != instead:
            missing = (whole == 0) & ~unseen & (True if support is None else support != 0)
            leave_out(own.total(missing * 1.0), "class" if own.matches is None else "label")
    return mean_of_defined(values, support, own.total)


def _by_row(batch: Batch, options: tuple[Rate, Any]) -> Summands:
    rate, labels = options
    part, whole = rate.fraction(
        *batch.once(("by row", labels), lambda: counts_by_row(batch, labels))
    )
    return row_values(divide(part, whole, math.nan, chosen=True), batch.weights)


def rate_plan(
    rate: Rate, labels: Any, pos_label: Any, average: str | None, zero_division: float | str
) -> Plan:
    check_choice("average", average, AVERAGES)
    own = own_label(pos_label)
    if zero_division != "warn" and not (
        is_number(zero_division) and (zero_division in (0, 1) or zero_division != zero_division)
    ):
        refuse_option("zero_division", zero_division, '"warn", 0, 1 or nan')

    def binary(counts: Margins) -> Values:
        return rate.divide(
            *rate.fraction(*counts.of_positive(pos_label, _TO_AVERAGE)), zero_division
        )

    def trials(counts: Margins) -> Values:
        if average == "binary" and {*rate.part, *rate.rest} == {0, 1}:
            return rate.fraction(*counts.of_positive(pos_label, _TO_AVERAGE))[1]
        is_accuracy = average == "micro" and labels is None and rate.part[0] == sum(rate.rest)
        return counts.weight() if is_accuracy and counts.matches is None else None

    def averaged(state: Any) -> Values:
        if own not in (None, 1):
            warn(
                f"pos_label={own!r} has no effect with average={average!r}. "
                "To score one class, pass it in labels."
            )
        if average != "samples":
            return _over_classes(state, rate, labels, average, zero_division)
        return mean_of_rows(
            state, lambda: None if math.isnan(v := rate.in_average(zero_division)) else v
        )

    if average == "samples":
        chosen = None if labels is None else tuple(to_label_list(labels).tolist())
        return Plan(averaged, Sums((rate, chosen), _by_row))
    if average == "binary":
        return Plan(binary, ClassCounts(own), trials=trials)
    return Plan(averaged, ClassCounts(), trials=trials)
