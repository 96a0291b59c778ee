"""States that set a model's loss beside that of a constant: the truth's mean, or its quantile."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import terms
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.sums import term_values
from fastmetrics.engines.terms import Loss, RowTerm
from fastmetrics.inputs.batch import Batch
from fastmetrics.states.kept import FromRows
from fastmetrics.states.quantiles import by_output, quantiles_of
from fastmetrics.states.state import Placing, Sample
from fastmetrics.states.sums import (
    FIELDS,
    FIRST,
    LOSS,
    ORIGIN,
    SECOND,
    SHIFT,
    WEIGHT,
    Summands,
    Sums,
    Totals,
    errors_of_one_output,
    merged,
)


@dataclass(frozen=True)
class SumsBesideMean(Sums):
    """Fills as `Totals` of a deviance, and the truth's summed deviance from its own mean.

    A deviance from one constant differs from that from another by the same difference for the
    mean alone. So a part has two outputs: the model's sums, and those of a constant near the mean,
    which is kept as their SHIFT.
    """

    source: Callable[[Batch, Any], Summands] = errors_of_one_output
    moments: RowTerm | None = terms.truth

    @staticmethod
    def _means(part: Array) -> Array:
        weight = part[..., 0, WEIGHT]
        return part[..., 0, ORIGIN] + part[..., 0, FIRST] / np.where(weight != 0, weight, math.inf)

    def _near_means(self, part: Array) -> Array:
        return np.where((means := self._means(part)) > self.argument.predicted.low, means, 1.0)

    def _of_means(self, part: Array, constants: Array) -> Array:
        """The weight times the deviance of the mean from `constants`."""
        weight, loss = part[..., 0, WEIGHT], self.argument
        means = np.where(weight != 0, self._means(part), constants).reshape(-1)
        deviances = term_values(means, np.reshape(constants, -1), loss.term, loss.parameter)
        return weight * deviances.reshape(weight.shape)

    def collect(self, batch: Batch) -> Array:
        model, y, loss = super().collect(batch), batch.values()[0], self.argument
        constants, groups = self._near_means(model), batch.groups
        p = None if groups is None else batch.engine.look_up(constants, groups.codes)
        constant = float(constants) if groups is None else 0.0
        base = batch.engine.sum_terms(
            y, p, batch.weights, groups, loss.term, None, loss.parameter, constant
        )
        base[..., 0, SHIFT] = constants
        return np.concatenate((model, base), axis=-2)

    def merge(self, parts: Sequence[Array], placing: Placing | None) -> Array:
        constants, moved = self._near_means(merged(parts, placing)), []
        for index, part in enumerate(parts):
            own = constants if placing is None else constants[placing.places[index]]
            moved.append(part.copy())
            moved[-1][..., 1, LOSS] += self._of_means(part, own) - self._of_means(
                part, part[..., 1, SHIFT]
            )
        whole = merged(moved, placing)
        whole[..., 1, SHIFT] = constants
        return whole

    def finish(self, part: Array) -> Any:
        totals, means, constants = (
            super().finish(part[..., :1, :]),
            self._means(part),
            part[..., 1, SHIFT],
        )
        usable = (part[..., 0, SECOND] != 0) & (means > self.argument.predicted.low)
        moved = 0.0 if np.array_equal(means, constants) else self._of_means(part, constants)
        baseline = np.where(usable, part[..., 1, LOSS] - moved, 0.0)
        return totals, baseline.item() if part.ndim == 2 else baseline[:, None]

    def _resampled(self, y: Array, p: Any, loss: Loss, sample: Sample) -> Resampler:
        constant = max(float(np.mean(y)), 0.0) or 1.0
        both = np.column_stack((y, y)), np.column_stack((p, np.full(len(y), constant)))
        parts = super()._resampled(*both, loss, sample)
        return lambda frequencies: parts(frequencies) + constant * (np.arange(FIELDS) == SHIFT)


def _loss_from(batch: Batch, y: Array, term: RowTerm, parameter: Any, constants: Array) -> Any:
    """The summed loss of predicting `constants`, which have one value a group and output."""
    if (groups := batch.groups) is None:
        part = batch.engine.sum_terms(
            y, None, batch.weights, None, term, None, parameter, constants
        )
    else:
        p = constants[groups.codes].reshape(y.shape)
        part = batch.engine.sum_terms(y, p, batch.weights, groups, term, None, parameter)
    return Totals.of(part).loss


@dataclass(frozen=True)
class QuantileLoss(FromRows):
    """Fills as the truth's summed pinball loss from its own quantile."""

    alpha: float

    def fill(self, batch: Batch) -> Any:
        y = batch.values()[0]
        best = np.nan_to_num(quantiles_of(batch, y, None, self.alpha))
        return _loss_from(batch, y, terms.pinball, self.alpha, best)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        rows = sample.weights, sample.units.codes
        outputs = by_output(sample.take(batch.values()[0]))
        bests = [lanes.quantiles(y, sample.weights, sample.units, self.alpha) for y in outputs]
        return lambda table: np.column_stack(
            [
                lanes.pinball_losses(y, *rows, table, best(table), self.alpha)
                for y, best in zip(outputs, bests, strict=True)
            ]
        )


@dataclass(frozen=True)
class AbsoluteBesideMean(FromRows):
    """Fills as `Totals` of the absolute errors, and the truth's summed distance from its mean."""

    signed_weights = True
    errors = Sums(Loss(terms.absolute), moments=terms.truth)

    def fill(self, batch: Batch) -> Any:
        totals, y = self.errors.fill(batch), batch.values()[0]
        origin, offset = (
            np.array(totals.origin, ndmin=1),
            np.array(totals.first / np.where(totals.weight, totals.weight, math.inf), ndmin=1),
        )
        if batch.groups is None:
            return totals, _loss_from(batch, y, terms.absolute, offset, origin)
        centred = y - origin[batch.groups.codes].reshape(y.shape)
        return totals, _loss_from(batch, centred, terms.absolute, 0.0, offset)

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        errors, outputs = (
            self.errors.resampler(batch, sample),
            by_output(sample.take(batch.values()[0])),
        )

        def resample(table: Array) -> Any:
            totals = errors(table)
            halves = [
                lanes.pinball_losses(
                    y - origin, sample.weights, sample.units.codes, table, means, 0.5
                )
                for y, origin, means in zip(
                    outputs,
                    totals.origin[0],
                    (totals.origin - totals.origin[0] + totals.offset).T.copy(),
                    strict=True,
                )
            ]
            return totals, np.where(totals.second != 0, 2 * np.column_stack(halves), 0.0)

        return resample
