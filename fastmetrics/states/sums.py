"""The state of the metrics that are means over rows: sums of a loss, and moments of a value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.kernels.sums import (
    FIELDS,
    FIRST,
    LOSS,
    MASS,
    ORIGIN,
    ROWS,
    SECOND,
    SHIFT,
    WEIGHT,
)
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.sums import merge_sums
from fastmetrics.engines.cpu.sums import trapezoids as trapezoids
from fastmetrics.engines.terms import Loss, RowTerm
from fastmetrics.inputs.arrays import net_weight, require_summable
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.scores import require_within
from fastmetrics.states.state import Placing, Sample, State, combined

AS_GIVEN = Loss(terms.truth)  # sums values that are already worked out
Summands = tuple[Array, Any, Loss]  # y, any p, and the loss of each row of those
_CANCELLED = 1e-12  # a scatter this small beside its terms is the rounding of a constant
_SAFE_SQUARE, _SAFE_EXPONENT = 1e-180, 300


class Totals(NamedTuple):
    """Fields are floats for one output of all rows, or else have outputs along the last axis."""

    loss: Values
    weight: Values
    mass: Values  # the sum of absolute weights
    origin: Values  # near the value's mean; `first` and `second` sum its offsets and their squares
    first: Values
    second: Values
    rows: Values
    shift: Values  # the values were multiplied by 2**shift

    @classmethod
    def of(cls, part: Array) -> "Totals":
        if part.ndim == 2:
            return cls._make(part.tolist()[0] if len(part) == 1 else part.T)
        return cls._make(part.transpose(2, 0, 1))

    @property
    def offset(self) -> Values:
        """The value's mean minus `origin`. Adding the two would round."""
        return self.first / self.weight

    @property
    def scatter(self) -> Values:
        """The value's weighted sum of squares about its mean; exactly 0 for a constant."""
        return self.second - self.first * (self.first / self.weight)


def errors(batch: Batch, loss: Loss) -> Summands:
    y, p = batch.values()
    return y, p, loss


def errors_of_one_output(batch: Batch, loss: Loss) -> Summands:
    return *batch.single_output(), loss


def merged(parts: Sequence[Array], placing: Placing | None) -> Array:
    if placing is None:
        return merge_sums(np.stack(parts))
    outputs = parts[0].shape[1]
    states = np.zeros((placing.groups * outputs, FIELDS))
    for part, places in zip(parts, placing.places, strict=True):
        cells = places if outputs == 1 else (places[:, None] * outputs + np.arange(outputs)).ravel()
        merge_sums(part.reshape(1, -1, FIELDS), states, cells)
    return states.reshape(placing.groups, outputs, FIELDS)


@dataclass(frozen=True)
class Sums(State):
    """Sums what ``source(batch, argument)`` gives, and any `moments` of it. Fills as `Totals`."""

    argument: Any
    source: Callable[[Batch, Any], Summands] = errors
    moments: RowTerm | None = None
    for_mean: bool = True  # then weights must not cancel
    scans: tuple[str, ...] = ()  # type: ignore[misc]
    runs_on_devices: bool = True

    @property
    def needs_matrix(self) -> bool:  # type: ignore[override]
        return not self.scans

    def limits(self) -> tuple[float, ...]:
        loss = self.argument
        return (*loss.truth[:2], *loss.predicted[:2]) if isinstance(loss, Loss) else ()

    def collect(self, batch: Batch) -> Array:
        y, p, loss = summands = self.source(batch, self.argument)
        weights = batch.weights
        part = batch.engine.sum_terms(
            y, p, weights, batch.groups, loss.term, self.moments, loss.parameter
        )
        single = part.size == FIELDS
        if not (single and math.isfinite(part.item(LOSS) + part.item(FIRST))):
            self._check(batch, part, summands)
        if weights is not None:
            require_summable(mass := part.item(MASS) if single else part[..., MASS].max(), weights)
            if not mass:
                batch.require_weight()
        return part

    def _check(self, batch: Batch, part: Array, summands: Summands) -> None:
        """Name the row, if one has made a sum not finite."""
        y, p, loss = summands
        if p is not None and not np.isfinite(part[..., LOSS]).all():
            require_within(y, loss.truth, batch.names[0])
            require_within(p, loss.predicted, batch.names[1])

    def merge(self, parts: Sequence[Array], placing: Placing | None) -> Array:
        return merged(parts, placing)

    def finish(self, part: Array) -> Totals:
        if part.ndim == 2:
            if self.for_mean and (weight := part.item(WEIGHT)) != part.item(MASS):
                net_weight(weight, part.item(MASS))
            if len(part) == 1:  # `tuple.__new__` skips a frame, which a small call notices
                return tuple.__new__(Totals, part.tolist()[0])
        totals = Totals.of(part)
        if part.ndim == 2 or not self.for_mean or (totals.weight == totals.mass).all():
            return totals
        return totals._replace(weight=net_weight(totals.weight, totals.mass))

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        y, p, loss = batch.once(self, lambda: self.source(batch, self.argument))
        with np.errstate(all="ignore"):
            parts = self._resampled(sample.take(y), sample.take(p), loss, sample)
        return lambda frequencies: self.finish(parts(frequencies))

    def _resampled(self, y: Array, p: Array | None, loss: Loss, sample: Sample) -> Resampler:
        by_unit = cpu.sum_terms(
            y, p, sample.weights, sample.units, loss.term, self.moments, loss.parameter
        )
        own = Totals.of(by_unit)
        columns = [own.weight[:, :1], own.loss]
        origin: Values = 0.0
        if self.moments is not None:
            origin = merge_sums(by_unit)[:, ORIGIN]
            step = np.where(own.weight != 0, own.origin - origin, 0.0)
            moved = own.first + own.weight * step
            columns += [moved, own.second + step * (own.first + moved)]
        add = lanes.sums(np.hstack(columns), np.arange(len(by_unit)))
        fields = (LOSS, FIRST, SECOND)[: len(columns) - 1]

        def resample(frequencies: Array) -> Array:
            sums = add(frequencies)[:, 0]
            part = np.zeros((len(sums), y.size // len(y), FIELDS))
            part[..., WEIGHT] = part[..., MASS] = sums[:, :1]
            part[..., ORIGIN], part[..., ROWS] = origin, len(y)
            part[..., fields] = sums[:, 1:].reshape(len(sums), len(fields), -1).transpose(0, 2, 1)
            if self.moments is not None:
                shift = part[..., FIRST] / part[..., WEIGHT]
                flat = part[..., FIRST] * shift >= (1 - _CANCELLED) * part[..., SECOND]
                part[flat, ORIGIN] += shift[flat]
                part[flat, FIRST] = part[flat, SECOND] = 0.0
            return part

        return resample


def _shifts(y: Array, p: Array, codes: Array | None, groups: int) -> Array:
    """For each group and output, a power of two that brings extreme values near 1."""
    largest = np.zeros((2, groups, y.size // len(y)))
    for own, values in zip(largest, (y, p), strict=True):
        sizes = np.abs(values, dtype=np.float64).reshape(len(y), -1)
        own[:] = sizes.max(axis=0) if codes is None else 0.0
        if codes is not None:
            np.maximum.at(own, codes, sizes)
    exponents = np.frexp(np.where(largest[0] != 0, *largest))[1]
    return np.where(abs(exponents) > _SAFE_EXPONENT, -exponents, 0)


def _is_moderate(part: Array) -> bool:
    sizes = np.maximum(np.sqrt(abs(part[..., SECOND])), abs(part[..., ORIGIN]))
    return _SAFE_SQUARE**0.5 < sizes.min() <= sizes.max() < _SAFE_SQUARE**-0.5


def _scaled(values: Array, shifts: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.ldexp(values, shifts if values.ndim > 1 else shifts[..., 0], dtype=np.float64)


@dataclass(frozen=True)
class ScaledSquares(Sums):
    """The same for a squared loss that is wanted only in ratios, at any scale of the values."""

    def collect(self, batch: Batch) -> Array:
        part = Sums.collect(self, batch)
        if part.size == FIELDS:
            size = abs(part.item(SECOND)) + (origin := part.item(ORIGIN)) * origin
            if _SAFE_SQUARE < size < 1 / _SAFE_SQUARE:
                return part
        elif _is_moderate(part):
            return part
        y, p, loss = self.source(batch, self.argument)
        if np.result_type(y, p, np.float32) == np.float32 or {y.dtype.kind, p.dtype.kind} <= {
            *"iub"
        }:
            return part
        codes = None if batch.groups is None else batch.groups.codes
        if (shifts := _shifts(y, p, codes, len(part) if part.ndim > 2 else 1)).any():
            own = shifts if codes is None else shifts[codes]
            part = batch.engine.sum_terms(
                _scaled(y, own),
                _scaled(p, own),
                batch.weights,
                batch.groups,
                loss.term,
                self.moments,
            )
            part[..., SHIFT] = shifts.reshape(part.shape[:-1])
        return part

    def merge(self, parts: Sequence[Array], placing: Placing | None) -> Array:
        if not any(part[..., SHIFT].any() for part in parts):
            return merged(parts, placing)
        # The largest values set the scale. Sums that are all zero have no say.
        votes = [
            np.where(p[..., [LOSS, ORIGIN, SECOND]].any(-1), 2000 - p[..., SHIFT], 0) for p in parts
        ]
        common = np.where((largest := combined(np.maximum, votes, placing)) != 0, 2000 - largest, 0)
        rescaled = []
        for index, part in enumerate(parts):
            own = common if placing is None else common[placing.places[index]]
            rescaled.append(
                np.ldexp(part, (own - part[..., SHIFT]).astype(int)[..., None] * _POWERS)
            )
        whole = merged(rescaled, placing)
        whole[..., SHIFT] = common
        return whole

    def _resampled(self, y: Array, p: Any, loss: Loss, sample: Sample) -> Resampler:
        if _is_moderate(cpu.sum_terms(y, p, None, None, loss.term, self.moments)):
            return super()._resampled(y, p, loss, sample)
        shifts = _shifts(y, p, None, 1)
        parts = super()._resampled(_scaled(y, shifts), _scaled(p, shifts), loss, sample)
        return lambda frequencies: (
            parts(frequencies) + shifts[..., None] * (np.arange(FIELDS) == SHIFT)
        )


_POWERS = np.array(
    [{LOSS: 2, ORIGIN: 1, FIRST: 1, SECOND: 2}.get(field, 0) for field in range(FIELDS)]
)
