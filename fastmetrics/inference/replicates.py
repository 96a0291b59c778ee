"""Every model's metrics on the same resamples, group by group."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue.count_needs import ClassCounts, FullTable
from fastmetrics.catalogue.needs import Cells, Context, Need, filled
from fastmetrics.catalogue.reading import VALUE, has_fractions
from fastmetrics.catalogue.sum_needs import LargestError
from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.threads import run_tasks
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.candidates import Filled
from fastmetrics.evaluation.evaluate import tabulate
from fastmetrics.evaluation.finishing import apply_formulas, true_classes
from fastmetrics.evaluation.models import for_each_model, open_view, prepare
from fastmetrics.inference.draws import Design, Jackknife
from fastmetrics.inference.resamplers import resampler
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.groups import encode_groups
from fastmetrics.inputs.options import check_flag
from fastmetrics.states.counts import encode_together
from fastmetrics.states.segments import Segments, partition, take_rows

_TABLE_BYTES = 1 << 29  # of all the frequency tables in use at once, unless two need more
_ROWS_A_CELL = 8  # with fewer, drawing over cells gains nothing
_ROWS_FOR_THREADS = 2048


class Replicates(NamedTuple):
    """One group's values, as (metrics, models, samples)."""

    resampled: Array
    jackknifed: Array  # with no samples unless they were asked for
    copies: Array  # how many deletions each jackknife sample stands for
    draws: int  # independent rows or clusters that have weight
    rarest: int | None  # rows in the truth's smallest class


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
        truth, models, self.requests = prepare(
            y_true, predictions, metrics, by, sample_weight, settings
        )
        if LargestError() in self.requests.needs:
            raise InvalidArgumentError(
                "max_error can't be resampled: no resample exceeds the largest error seen."
            )
        require_unsigned_weights(truth.ungrouped().weights if truth.weights is not None else None)
        self.truth, self.stratify, self.clusters = truth, stratify, None
        if cluster is not None:
            self.clusters = take_rows(
                encode_groups(cluster, truth.rows, "cluster").codes, truth.order
            )

        def fill(own: Truth, _: Any, data: Any) -> tuple[View, dict[Need, Cells]]:
            view = open_view(own, data, self.requests)
            return view, {need: filled(need, view) for need in self.requests.needs}

        self.models = list(for_each_model(truth, models, fill).values())
        states = [
            Filled([i], view.reading, list(cells.values()))
            for i, (view, cells) in enumerate(self.models)
        ]
        self.layout, self.estimates = tabulate(truth, self.requests, list(models), states)
        for view, _ in self.models:
            view.memo.clear()
        for name, values in zip(self.requests.names, self.estimates, strict=True):
            if values.dtype == object:
                raise InvalidArgumentError(f"{name} is not a single number, so it has no interval.")
        self.has_classes = self.models[0][0].reading.kind != VALUE and not truth.multilabel
        continuous = isinstance(truth.column, np.ndarray) and has_fractions(truth.column)
        if stratify and (cluster is not None or truth.multilabel or continuous):
            raise InvalidArgumentError("stratify=True needs one class a row, and no cluster.")

    def context(self, model: int, rows: Array) -> Context:
        view, cells = self.models[model]
        return Context(self.requests.settings, view.reading, true_classes(self.truth, cells), rows)

    def trials(self, metric: int, model: int, group: int) -> float | None:
        """The number of independent trials behind a value, if it is a plain proportion."""
        request = self.requests.items[metric]
        if (
            request.plan.trials is None
            or self.clusters is not None
            or self.truth.weights is not None
        ):
            return None
        cells, context = self.models[model][1], self.context(model, self.layout.rows)
        trials = request.plan.trials(
            context, *(n.read(cells[n], context) for n in request.plan.needs)
        )
        return None if trials is None else float(trials[group])

    def _views(self, rows: slice | Array) -> list[View]:
        """Some of the rows, as one group that is still read in the whole data's terms."""
        whole = self.truth
        column, weights = take_rows(whole.column, rows), take_rows(whole.weights, rows)
        weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
        truth = Truth(column, weights, Segments.whole(column.shape[0]), whole.settings)
        truth.earlier_classes = whole.classes if self.has_classes else None
        return [
            View(truth, take_rows(view.predicted, rows), view.reading) for view, _ in self.models
        ]

    def _cells(self, views: list[View]) -> Array | None:
        """A code for each distinct row, if rows of labels are all that matters.

        Unweighted and unclustered, one multinomial draw over those cells is the same resample.
        """
        counted = all(isinstance(need, ClassCounts | FullTable) for need in self.requests.needs)
        if (
            not counted
            or not self.has_classes
            or self.clusters is not None
            or views[0].weights is not None
        ):
            return None
        codes = views[0].truth.encoded.codes
        for view in views:
            classes, _, predicted = encode_together(*view.labelled())
            found, codes = encode(codes.astype(np.int64) * len(classes) + predicted, "cells")
            if len(found) * _ROWS_A_CELL > len(codes):
                return None
        return codes

    def _sample(self, rows: slice) -> tuple[list[View], Array, Design]:
        """The rows to resample, the unit of each, and how units are drawn."""
        views = self._views(rows)
        truth = views[0].truth
        if self.clusters is not None:
            found, units = encode(self.clusters[rows], "cluster")
            return views, units.astype(np.int64), Design(np.array([0, len(found)]))
        multiplicity = None
        if (cells := self._cells(views)) is not None:
            order, segments = partition(cells, int(cells.max()) + 1)
            views, multiplicity = (
                self._views(rows.start + order[segments.bounds[:-1]]),
                segments.sizes,
            )
            truth = views[0].truth
        units, strata = np.arange(truth.rows), np.array([0, truth.rows])
        if self.stratify:
            order, segments = partition(truth.encoded.codes, len(truth.encoded.classes))
            units[order], strata = np.arange(truth.rows), segments.bounds
            multiplicity = take_rows(multiplicity, order)
        return views, units, Design(strata, multiplicity)

    def _scorer(self, views: list[View], units: Array, rows: int) -> Callable[[Array], Array]:
        """Gives (metrics, models, lanes) for a table of frequencies."""
        needs = {need: need.plainest(views[0]) for need in self.requests.needs}
        resamplers = [
            {need: resampler(need, view, units) for need in dict.fromkeys(needs.values())}
            for view in views
        ]
        contexts = [self.context(model, np.empty(0)) for model in range(len(views))]

        def score(frequencies: Array) -> Array:
            values, sizes = [], np.full(frequencies.shape[1], rows)
            for own, context, (_, whole) in zip(resamplers, contexts, self.models, strict=True):
                with np.errstate(all="ignore"):
                    found = {need: resample(frequencies) for need, resample in own.items()}
                cells = {
                    need: need.onto(found[same], whole[need].classes)
                    for need, same in needs.items()
                }
                values.append(
                    apply_formulas(self.requests.items, cells, context._replace(rows=sizes))
                )
            return np.array(values, np.float64).swapaxes(0, 1)

        return score

    def _rarest(self, rows: slice) -> int | None:
        if not self.has_classes:
            return None
        codes, weights = self.truth.encoded.codes[rows], take_rows(self.truth.weights, rows)
        sizes = np.bincount(codes if weights is None else codes[weights != 0], minlength=2)
        return int(
            sizes.min()
            if len(self.truth.classes) <= 2
            else sizes[sizes > 0].min(initial=len(codes))
        )

    def replicates(
        self,
        group: int,
        resamples: int,
        jackknife: bool,
        entropy: list[int],
        advance: Callable[[int], object],
    ) -> Replicates:
        rows = slice(*self.truth.segments.bounds[group : group + 2].tolist())
        views, units, design = self._sample(rows)
        score, lanes = self._scorer(views, units, rows.stop - rows.start), design.lanes(len(units))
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
        serial = len(units) < _ROWS_FOR_THREADS or not all(r.entry for r in self.requests.items)
        threads = 1 if serial else max(_TABLE_BYTES // (design.units * lanes), 2)
        values = np.concatenate(run_tasks(run, tasks, threads), axis=-1)
        jackknifed, copies = values[..., resamples:], deletions.copies if deletions else np.empty(0)
        weights = views[0].weights
        draws = (
            design.draws if weights is None else int(np.count_nonzero(np.bincount(units, weights)))
        )
        return Replicates(values[..., :resamples], jackknifed, copies, draws, self._rarest(rows))


def entropy_from(rng: Any) -> list[int]:
    """`rng` is anything that `numpy.random.default_rng` takes."""
    try:
        return np.random.default_rng(rng).integers(2**32, size=4).tolist()
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"rng is {rng!r}, but must be a seed from 0, a Generator or None."
        ) from error
