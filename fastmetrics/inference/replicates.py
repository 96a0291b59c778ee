"""Every model's metrics on the same resamples of one group."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inference.draws import Design, Jackknife, generator
from fastmetrics.inference.stretches import count_stretches
from fastmetrics.inference.study import Study
from fastmetrics.inference.units import Size, choose_units, size_of, unit_weights

_FEW_ROWS, _ROWS_FOR_THREADS = 1024, 2048
_BLOCKS, _DELETIONS, _RESAMPLES, _ROTATIONS = range(4)  # streams of random numbers


class Replicates(NamedTuple):
    """Values as (series, models, samples)."""

    resampled: Array
    jackknifed: Array  # with no samples unless they were asked for
    copies: Array  # how many deletions each jackknife sample stands for
    inflation: dict[int, Array]  # (models, samples), for the series that noise inflates
    size: Size
    stratified: bool


def rotations(entropy: list[int], group: int, series: int) -> np.random.Generator:
    return generator(entropy, group, _ROTATIONS, series)


class Resampling:
    """Draws resamples of one group. They depend on the seed, and on how many came before."""

    def __init__(self, study: Study, group: int, entropy: list[int]) -> None:
        self._study, self._group, self._entropy = study, group, entropy
        rows = study.rows(group)
        sample, self._design, self._size = choose_units(rows, self._generator(_BLOCKS))
        self._scorer, self._whole = study.scorer(sample), self._design.whole()
        self._few = len(sample.units.codes) <= _FEW_ROWS
        self._lanes = 256 if self._few else 64
        # Small batches are all Python, and users' functions need not be safe in threads.
        self._threads = (
            None if study.is_ours and len(sample.units.codes) >= _ROWS_FOR_THREADS else 1
        )
        self._stretch_of: Array | None = None
        self._offsets = self._offsets_of(study.values[..., group, None])
        if rows.dependence is not None and rows.dependence.in_time:
            self._join_times(unit_weights(sample))

    def _generator(self, *stream: int) -> np.random.Generator:
        return generator(self._entropy, self._group, *stream)

    def _offsets_of(self, estimates: Array) -> Array:
        """How far the estimates lie from the values of any stand-in for the rows."""
        centres = self._scorer(self._whole, self._whole)
        offsets = np.zeros(centres.shape)
        with np.errstate(invalid="ignore"):
            gaps = estimates - centres[: len(estimates)]
            offsets[: len(estimates)] = np.where(abs(gaps) > 1e-12 * abs(estimates), gaps, 0.0)
        return offsets

    def _scored(self, table: Callable[[int, int], Array], count: int) -> Array:
        """The values of `count` samples. ``table(start, stop)`` has some, or more than those."""

        def run(batch: int) -> Array:
            start, stop = batch * self._lanes, min((batch + 1) * self._lanes, count)
            own = table(start, stop)
            own = own if self._stretch_of is None else own[self._stretch_of]
            return self._scorer(own, self._whole)[..., : stop - start]

        batches = run_tasks(run, math.ceil(count / self._lanes), self._threads)
        return np.concatenate(batches, axis=-1) + self._offsets

    def _join_times(self, weights: Array) -> None:
        times = np.arange(len(weights))
        left_out = self._scored(
            lambda start, stop: (times[:, None] != times[start:stop]).view(np.uint8), len(times)
        )[: len(self._study.series)]
        with np.errstate(invalid="ignore"):
            changes = left_out - self._study.values[..., self._group, None]
        changes[~np.isfinite(changes)] = 0.0
        # What the models share may drift more, or less, than what sets them apart.
        apart = [changes - changes.mean(axis=1, keepdims=True)] * (changes.shape[1] > 1)
        count = count_stretches(np.concatenate([changes, *apart]).reshape(-1, len(times)))
        self._stretch_of, self._design = times * count // len(times), Design(np.array([0, count]))
        by_stretch = np.bincount(self._stretch_of, weights)
        self._size = size_of(by_stretch, self._size.noun, self._size.rarest)

    def _resampled(self, before: int, count: int, advance: Callable[[int], object]) -> Array:
        def table(start: int, stop: int) -> Array:
            advance(stop - start)
            rng = self._generator(_RESAMPLES, before + start)
            return self._design.resamples(rng, stop - start if self._few else self._lanes)

        return self._scored(table, count)

    def first(self, count: int, jackknife: bool, advance: Callable[[int], object]) -> Replicates:
        values, series = self._resampled(0, count, advance), len(self._study.series)
        jackknifed, copies = values[:series, :, :0], np.empty(0)
        if jackknife:
            deletions = Jackknife(self._design, self._generator(_DELETIONS))
            jackknifed = self._scored(deletions.samples, deletions.count)[:series]
            copies = deletions.copies
        inflation = dict(zip(self._study.inflated, values[series:], strict=True))
        stratified = len(self._design.strata) > 2
        return Replicates(values[:series], jackknifed, copies, inflation, self._size, stratified)

    def more(self, found: Replicates, count: int, advance: Callable[[int], object]) -> Replicates:
        """`found`, with further resamples up to `count` in all."""
        series, _, before = found.resampled.shape
        values = self._resampled(before, count - before, advance)
        added = zip(found.inflation.items(), values[series:], strict=True)
        return found._replace(
            resampled=np.concatenate((found.resampled, values[:series]), axis=-1),
            inflation={at: np.hstack((old, new)) for (at, old), new in added},
        )
