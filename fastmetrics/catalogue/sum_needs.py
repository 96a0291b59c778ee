"""Needs for sums of per-row terms, and for the baselines that some of them are compared with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmetrics.catalogue.needs import ROWS, Cells, Context, Need, Placed, filled
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.sums import FIELDS, FIRST, LOSS, ORIGIN, SECOND, WEIGHT, Term
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.scores import require_probabilities
from fastmetrics.metrics import scored
from fastmetrics.metrics.targets import deviance_term, require_domain, with_exact_errors
from fastmetrics.states.calibration import Gaps, fill_gaps
from fastmetrics.states.quantiles import quantile_values, quantiles
from fastmetrics.states.rankings import Ranking
from fastmetrics.states.segments import sums_by_segment
from fastmetrics.states.sums import Sums, Terms, largest_error, merged_sums, sum_terms


def errors(view: View, loss: Term, value: Term | None = None, parameter: float = 0.0) -> Terms:
    return Terms(*view.values(), loss, parameter, value)


def _diagnose(terms: Terms) -> None:
    if terms.p is not None:
        require_finite(y_true=terms.y, y_pred=terms.p)
        if terms.loss in (losses.surprise, losses.squared_probability):
            require_probabilities(terms.p, "y_pred")
        require_domain(terms.y, terms.p, terms.loss, terms.parameter)


def as_sums(array: Array, context: Context) -> Sums:
    return Sums._make([*array.transpose(2, 0, 1), context.rows])


@dataclass(frozen=True)
class TermSums(Need):
    """The sums of ``make(view, *arguments)``. Cells are (groups, outputs, FIELDS)."""

    make: Callable[..., Terms]
    arguments: tuple[Any, ...] = ()

    def terms(self, view: View) -> Terms:
        return self.make(view, *self.arguments)

    def fill(self, view: View) -> Cells:
        terms = self.terms(view)
        array = sums_by_segment(terms, view.weights, view.segments)
        if not np.isfinite(array.item(LOSS) if array.size == FIELDS else array.sum()):
            _diagnose(terms)
        return Cells(array)

    def read(self, cells: Cells, context: Context) -> Sums:
        return as_sums(cells.array, context)

    def merge(self, parts: Sequence[Placed], groups: int) -> Cells:
        arrays, places = zip(*((cells.array, own) for cells, own in parts), strict=True)
        return Cells(merged_sums(np.concatenate(arrays), np.concatenate(places), groups))


def error_sums(loss: Term, value: Term | None = None, parameter: float = 0.0) -> TermSums:
    return TermSums(errors, (loss, value, float(parameter)))


def single_output(view: View) -> tuple[Array, Array]:
    y, p = view.values()
    if y.ndim > 1:
        raise ValueError(f"y_true has {y.shape[1]} outputs, but a metric takes just one.")
    return y, p


def mean_offsets(array: Array) -> Array:
    weight = array[..., WEIGHT]
    return np.divide(array[..., FIRST], weight, out=np.zeros(weight.shape), where=weight != 0)


@dataclass(frozen=True)
class MeanDeviance(Need):
    """The Tweedie deviance of the truth from its own mean.

    A deviance from one constant differs from that from another by the same difference for the
    mean alone. So cells are sums from a constant near the mean, with that constant at the end.
    """

    power: float

    def _of_means(self, array: Array, constants: Array) -> Array:
        """The weight times the deviance of the mean from `constants`."""
        means = (array[..., ORIGIN] + mean_offsets(array)).reshape(1, -1)
        means = np.where(array[..., WEIGHT].reshape(1, -1) != 0, means, constants.reshape(1, -1))
        loss = deviance_term(self.power)
        unit = sum_terms(means, None, None, loss, None, self.power, constants.flatten()).loss
        return array[..., WEIGHT] * unit.reshape(constants.shape)

    def _near_means(self, array: Array) -> Array:
        means = array[..., ORIGIN] + mean_offsets(array)
        return np.where(means > 0, means, 1.0)

    def terms(self, view: View) -> tuple[Terms, Array]:
        """What to sum, and from which constant in each group."""
        loss = deviance_term(self.power)
        moments = filled(error_sums(loss, losses.truth, self.power), view).array
        return Terms(
            single_output(view)[0], None, loss, self.power, losses.truth
        ), self._near_means(moments)

    def fill(self, view: View) -> Cells:
        terms, constants = self.terms(view)
        array = sums_by_segment(terms, view.weights, view.segments, None, constants)
        return Cells(np.concatenate((array, constants[..., None]), axis=-1))

    def merge(self, parts: Sequence[Placed], groups: int) -> Cells:
        array = np.concatenate([cells.array for cells, _ in parts])
        places, sums = np.concatenate([own for _, own in parts]), array[..., :FIELDS].copy()
        constants = self._near_means(merged_sums(sums, places, groups))
        sums[..., LOSS] += self._of_means(sums, constants[places]) - self._of_means(
            sums, array[..., -1]
        )
        return Cells(
            np.concatenate((merged_sums(sums, places, groups), constants[..., None]), axis=-1)
        )

    def read(self, cells: Cells, context: Context) -> Array:
        array = cells.array
        deviance = array[..., LOSS] - self._of_means(array, array[..., -1])
        usable = (array[..., SECOND] != 0) & (array[..., ORIGIN] + mean_offsets(array) > 0)
        return np.where(usable, deviance, 0.0)


@dataclass(frozen=True)
class MeanDeviation(Need):
    """The truth's summed distance from its mean, as (groups, outputs)."""

    kept: ClassVar[str] = ROWS
    moments: ClassVar[TermSums] = error_sums(losses.absolute, losses.truth)

    def fill(self, view: View) -> Cells:
        moments, terms = (
            filled(self.moments, view).array,
            Terms(view.values()[0], None, losses.absolute),
        )
        settings = mean_offsets(moments), moments[..., ORIGIN]
        return Cells(sums_by_segment(terms, view.weights, view.segments, *settings)[..., LOSS])


def _quantiles(y: Array, p: Array | None, view: View, level: float) -> Array:
    if view.segments.count == 1:
        return np.reshape(quantiles(y, p, view.weights, level), (1, -1))
    require_finite(y_true=y, y_pred=p)
    unlabelled, columns = np.zeros(len(y), bool), quantile_values(y, p).reshape(len(y), -1).T
    rankings = (Ranking(column, unlabelled, view.weights, view.segments) for column in columns)
    return np.stack([ranking.quantiles(level) for ranking in rankings], axis=-1)


@dataclass(frozen=True)
class MedianError(Need):
    kept: ClassVar[str] = ROWS

    def fill(self, view: View) -> Cells:
        return Cells(_quantiles(*with_exact_errors(*view.values()), view, 0.5))


@dataclass(frozen=True)
class QuantileLoss(Need):
    """The truth's summed pinball loss from its own quantile, as (groups, outputs)."""

    kept: ClassVar[str] = ROWS
    alpha: float

    def fill(self, view: View) -> Cells:
        y = view.values()[0]
        terms, best = (
            Terms(y, None, losses.pinball, self.alpha),
            _quantiles(y, None, view, self.alpha),
        )
        return Cells(sums_by_segment(terms, view.weights, view.segments, None, best)[..., LOSS])


@dataclass(frozen=True)
class LargestError(Need):
    def fill(self, view: View) -> Cells:
        y, p = with_exact_errors(*single_output(view))
        if view.segments.count == 1:
            largest = np.array([largest_error(y, p)])
        else:
            largest = np.maximum.reduceat(quantile_values(y, p), view.segments.bounds[:-1])
        if not np.isfinite(largest).all():
            require_finite(y_true=y, y_pred=p)
        return Cells(largest)

    def merge(self, parts: Sequence[Placed], groups: int) -> Cells:
        largest = np.zeros(groups)
        for cells, places in parts:
            largest[places] = np.maximum(largest[places], cells.array)
        return Cells(largest)


@dataclass(frozen=True)
class BinnedGaps(Need):
    """Cells are (groups, bins, [gap, weight])."""

    bins: int

    def pairs(self, view: View) -> tuple[Array, Array]:
        if view.reading.multilabel:
            raise ValueError("calibration_error needs one class a row, not multilabel matrices.")
        return scored.calibration_pairs(*view.binary_or_matrix())

    def fill(self, view: View) -> Cells:
        segments = view.segments
        groups = None if segments.count == 1 else segments.offsets(self.bins) // self.bins
        return Cells(fill_gaps(*self.pairs(view), view.weights, self.bins, groups, segments.count))

    def read(self, cells: Cells, context: Context) -> Gaps:
        return Gaps(cells.array[..., 0], cells.array[..., 1])
