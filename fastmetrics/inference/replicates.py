"""Every model's metrics on the same resamples, group by group."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.engines.threads import run_tasks
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import for_each_model, open_batch, prepare
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill, known_classes, tabulate
from fastmetrics.inference.draws import Design, Jackknife
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.classes import encode, take_rows
from fastmetrics.inputs.groups import read_groups
from fastmetrics.inputs.options import check_flag
from fastmetrics.inputs.reading import Settings
from fastmetrics.policy import TablePolicy
from fastmetrics.states.state import Sample

_TABLE_BYTES = 1 << 29  # of all the frequency tables in use at once, unless two need more
_ROWS_A_KIND = 8  # with fewer, drawing over kinds of row gains nothing
_ROWS_FOR_THREADS = 2048


class Replicates(NamedTuple):
    """One group's values, as (series, models, samples)."""

    resampled: Array
    jackknifed: Array  # with no samples unless they were asked for
    copies: Array  # how many deletions each jackknife sample stands for
    draws: int  # independent rows or clusters that have weight
    rarest: int | None  # rows in the truth's smallest class


class Series(NamedTuple):
    """One number of each model and group: a metric, or its value for one class."""

    metric: int
    classes: tuple[Any, ...] = ()  # that class, if any


class Study:
    """The data of an interval or a comparison, with its point estimates."""

    def __init__(
        self,
        y_true: Any,
        predictions: Any,
        metrics: Any,
        by: Any,
        sample_weight: Any,
        cluster: Any,
        stratify: bool,
        settings: Settings,
    ) -> None:
        check_flag("stratify", stratify)
        beside = {"by": by, "sample_weight": sample_weight, "cluster": cluster}
        truth, models, requests = prepare(y_true, predictions, metrics, settings, **beside)
        require_unsigned_weights(truth.weights)
        self.truth, self.requests, self.stratify = truth, requests, stratify
        if cluster is not None and truth.positions is not None:
            cluster = truth.positions.of_keys(cluster, "cluster")
        self.clusters = None if cluster is None else read_groups(cluster, truth.rows, "cluster")[1]
        batches = for_each_model(models, lambda _, own: open_batch(truth, own, requests))
        filled = for_each_model(batches, lambda _, batch: fill(batch, requests))
        columns = for_each_model(
            filled, lambda _, own: apply_formulas(requests, own, by is not None)
        )
        self.batches, self._filled = list(batches.values()), list(filled.values())
        classes = known_classes(truth, reading := self.batches[-1].reading)
        self.estimates = tabulate(
            requests, columns, reading, classes, truth.keys, truth.sizes, truth.group_weights()
        )
        self.layout, self.has_classes = self.estimates.layout, classes is not None
        self.series: list[Series] = []
        for metric, own in enumerate(zip(*columns.values(), strict=True)):
            labels = dict.fromkeys(label for each in own for label in each.classes or ())
            if own[0].values.dtype == object and not labels:
                name = requests.names[metric]
                raise InvalidArgumentError(f"{name} is not a single number, so it has no interval.")
            self.series += [Series(metric, (label,)) for label in labels] or [Series(metric)]
        if stratify and (cluster is not None or truth.survey.columns or truth.survey.fractions):
            raise InvalidArgumentError("stratify=True needs one class a row, and no cluster.")
        order = None if truth.keys is None else truth.keys.shown_order()
        self._codes = range(len(truth.sizes)) if order is None else order  # of the groups as shown
        self.values = self._by_series(columns.values())[..., self._codes]
        for at, (metric, label) in enumerate(self.series):  # as shown, with weightless groups NaN
            self.values[at] = self.values[at] if label else self.estimates.columns["value"][metric]

    def _by_series(self, models: Iterable[list[Column]]) -> Array:
        """(series, models, groups or lanes). A class that a model's metric lacks is NaN."""
        found = []
        for columns in models:
            known: dict[Any, Array] = {}
            for metric, (values, _, classes, _) in enumerate(columns):
                rows = np.stack(list(values), axis=1) if classes else [values]
                labels = [(label,) for label in classes] if classes else [()]
                known.update(((metric, own), row) for own, row in zip(labels, rows, strict=True))
            absent = np.full(len(columns[0].values), math.nan)
            found.append([known.get(each, absent) for each in self.series])
        return np.array(found, np.float64).swapaxes(0, 1)

    def trials(self, series: int, model: int, group: int) -> float | None:
        """The number of independent trials behind a value, if it is a plain proportion."""
        metric = self.series[series].metric
        formula = self.requests.items[metric].plan.trials
        if formula is None or self.clusters is not None or self.truth.weights is not None:
            return None
        with TablePolicy():
            trials = formula(*(self._filled[model][slot] for slot in self.requests.slots[metric]))
        return None if trials is None else float(np.atleast_1d(trials)[self._codes[group]])

    @cached
    def _members(self) -> list[Any]:
        """The rows of each group."""
        if (groups := self.truth.groups) is None:
            return [slice(None)]
        order, bounds = rows_by_code(groups.codes, groups.count)
        return np.split(order, bounds[1:-1])

    @cached
    def _kinds(self) -> Array | None:
        """A code for each distinct row, if there are few.

        Unweighted and unclustered, one multinomial draw over those is the same resample.
        """
        if not self.has_classes or self.clusters is not None or self.truth.weights is not None:
            return None
        codes = None
        for batch, state in itertools.product(self.batches, self.requests.states):
            if (own := state.row_kinds(batch)) is None:
                return None
            found, codes = encode(own if codes is None else codes * (own.max() + 1) + own, "rows")
            if len(found) * _ROWS_A_KIND > len(codes):
                return None
        return codes

    def sample(self, group: int) -> tuple[Sample, Design]:
        """The rows to resample, and how their units are drawn."""
        rows, count, multiplicity = self._members[self._codes[group]], self.layout.rows[group], None
        weights = take_rows(self.truth.weights, rows)
        weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
        if self.clusters is not None:
            found, units = encode(self.clusters.codes[rows], "cluster")
            return Sample(rows, units.astype(np.int64), weights), Design(np.array([0, len(found)]))
        if self._kinds is not None:
            found, kinds = encode(self._kinds[rows], "rows")
            if len(found) * _ROWS_A_KIND <= count:
                order, bounds = rows_by_code(kinds, len(found))
                rows = order[bounds[:-1]] if isinstance(rows, slice) else rows[order[bounds[:-1]]]
                count, multiplicity = len(found), np.diff(bounds)
        units, strata = np.arange(count), np.array([0, count])
        if self.stratify:
            classes, codes = encode(self.truth.survey.encoded.codes[rows], "y_true")
            order, strata = rows_by_code(codes, len(classes))
            units[order], multiplicity = np.arange(count), take_rows(multiplicity, order)
        return Sample(rows, units, weights), Design(strata, multiplicity)

    def scorer(self, sample: Sample) -> Callable[[Array], Array]:
        """Gives (series, models, lanes) for a table of frequencies."""
        requests = self.requests
        resamplers = [
            [s.resampler(batch, sample) for s in requests.states] for batch in self.batches
        ]

        def score(frequencies: Array) -> Array:
            values = []
            for own in resamplers:
                with np.errstate(all="ignore"):
                    filled = [resample(frequencies) for resample in own]
                values.append(apply_formulas(requests, filled, True))
            return self._by_series(values)

        return score

    def _rarest(self, group: int) -> int | None:
        if not self.has_classes:
            return None
        rows, (classes, codes) = self._members[self._codes[group]], self.truth.survey.encoded
        codes, weights = codes[rows], take_rows(self.truth.weights, rows)
        sizes = np.bincount(codes if weights is None else codes[weights != 0], minlength=2)
        return int(sizes.min() if len(classes) <= 2 else sizes[sizes > 0].min(initial=len(codes)))

    def replicates(
        self,
        group: int,
        resamples: int,
        jackknife: bool,
        entropy: list[int],
        advance: Callable[[int], object],
    ) -> Replicates:
        sample, design = self.sample(group)
        units, weights, score = sample.units, sample.weights, self.scorer(sample)
        lanes = design.lanes(len(units))
        batches = math.ceil(resamples / lanes)

        def generator(stream: int) -> np.random.Generator:
            return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(group, stream)))

        deletions = Jackknife(design, generator(0)) if jackknife else None

        def run(batch: int) -> Array:
            if batch >= batches and deletions:
                start = (batch - batches) * lanes
                return score(deletions.samples(start, min(start + lanes, deletions.count)))
            wanted = min(lanes, resamples - batch * lanes)
            values = score(
                design.resamples(generator(1 + batch), lanes if len(units) > 1024 else wanted)
            )
            advance(wanted)
            return values[..., :wanted]

        tasks = batches + (math.ceil(deletions.count / lanes) if deletions else 0)
        # Small batches are all Python, and users' functions need not be safe in threads.
        serial = len(units) < _ROWS_FOR_THREADS or not all(
            r.definition for r in self.requests.items
        )
        threads = 1 if serial else max(_TABLE_BYTES // (design.units * lanes), 2)
        values = np.concatenate(run_tasks(run, tasks, threads), axis=-1)
        jackknifed, copies = values[..., resamples:], deletions.copies if deletions else np.empty(0)
        draws = (
            design.draws if weights is None else int(np.count_nonzero(np.bincount(units, weights)))
        )
        return Replicates(values[..., :resamples], jackknifed, copies, draws, self._rarest(group))


def entropy_from(rng: Any) -> list[int]:
    """`rng` is anything that `numpy.random.default_rng` takes."""
    try:
        return np.random.default_rng(rng).integers(2**32, size=4).tolist()
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"rng is {rng!r}, but must be a seed from 0, a Generator or None."
        ) from error
