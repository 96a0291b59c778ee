"""The data of an interval or a comparison: its estimates, and how to score resamples of it."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import for_each_model, open_batch, prepare
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill, known_classes, tabulate
from fastmetrics.inference.dependence import read_dependence
from fastmetrics.inference.units import ROWS_A_KIND, Rows
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.classes import encode, take_rows
from fastmetrics.inputs.options import check_flag
from fastmetrics.inputs.reading import Settings
from fastmetrics.policy import TablePolicy
from fastmetrics.states.state import Sample

_MAX_ROWS_FOR_KINDS = 1 << 19  # beyond, finding the kinds costs more than blocks do
# From a table of frequencies, and that of the data itself, to (series, models, lanes).
Scorer = Callable[[Array, Array], Array]


class Series(NamedTuple):
    """One number of each model and group: a metric, or its value for one class."""

    metric: int
    classes: tuple[Any, ...] = ()  # that class, if any


class Study:
    """`values` has the estimates, as (series, models, groups)."""

    def __init__(
        self,
        y_true: Any,
        predictions: Any,
        metrics: Any,
        settings: Settings,
        *,
        by: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
        time: Any = None,
        stratify: bool = False,
    ) -> None:
        check_flag("stratify", stratify)
        beside = {"by": by, "sample_weight": sample_weight, "cluster": cluster, "time": time}
        truth, models, requests = prepare(y_true, predictions, metrics, settings, **beside)
        require_unsigned_weights(truth.weights)
        self.truth, self.requests, self.stratify = truth, requests, stratify
        self.dependence = read_dependence(truth, cluster, time)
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
        if stratify and (self.dependence or truth.survey.columns or truth.survey.fractions):
            raise InvalidArgumentError(
                "stratify=True needs one class a row, and neither cluster nor time."
            )
        plans = [requests.items[each.metric].plan for each in self.series]
        self.inflated = [at for at, plan in enumerate(plans) if plan.inflation]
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

    def _trials(self, metric: int, filled: list[Any], group: int) -> float | None:
        formula = self.requests.items[metric].plan.trials
        with TablePolicy():
            trials = formula and formula(*(filled[slot] for slot in self.requests.slots[metric]))
        return None if trials is None else float(np.atleast_1d(trials)[self._codes[group]])

    @cached
    def _filled_by_squares(self) -> tuple[float, list[list[Any]]]:
        """The largest weight, and each model's states under the squared shares of that."""
        largest, filled = float(self.truth.weights.max()), []  # type: ignore[union-attr]
        squares = np.square(self.truth.weights / largest, dtype=np.float64)  # type: ignore[operator]
        plans = zip(self.requests.items, self.requests.slots, strict=True)
        slots = {slot for request, own in plans if request.plan.trials for slot in own}
        for batch in map(copy.copy, self.batches):
            batch.weights = squares
            states = enumerate(self.requests.states)
            filled.append([state.fill(batch) if at in slots else None for at, state in states])
        return largest, filled

    def trials(self, series: int, model: int, group: int) -> float | None:
        """The independent trials behind a plain proportion; with weights, by Kish's formula."""
        metric = self.series[series].metric
        trials = None if self.dependence else self._trials(metric, self._filled[model], group)
        if not trials or self.truth.weights is None:
            return trials
        largest, filled = self._filled_by_squares
        squares = self._trials(metric, filled[model], group)
        return (trials / largest) ** 2 / squares if squares else None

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
        is_plain = self.dependence is None and self.truth.weights is None
        if not (is_plain and self.has_classes) or self.layout.rows.max() > _MAX_ROWS_FOR_KINDS:
            return None
        codes = None
        for batch, state in itertools.product(self.batches, self.requests.states):
            if (own := state.row_kinds(batch)) is None:
                return None
            found, codes = encode(own if codes is None else codes * (own.max() + 1) + own, "rows")
            if len(found) * ROWS_A_KIND > len(codes):
                return None
        return codes

    def rows(self, group: int) -> Rows:
        own, survey = self._members[self._codes[group]], self.truth.survey
        weights = take_rows(self.truth.weights, own)
        return Rows(
            own,
            int(self.layout.rows[group]),
            None if weights is None else np.ascontiguousarray(weights, np.float64),
            self.dependence and self.dependence.of_rows(own),
            take_rows(survey.encoded, own) if self.has_classes or self.stratify else None,
            take_rows(self._kinds, own),
            self.stratify,
        )

    def scorer(self, sample: Sample) -> Scorer:
        """After the series comes a bound on the inflation of each one that is `inflated`."""
        requests = self.requests
        resamplers = [
            [s.resampler(batch, sample) for s in requests.states] for batch in self.batches
        ]
        metrics = [self.series[at].metric for at in self.inflated]
        bounds: list[Any] = [
            (requests.items[at].plan.inflation, requests.slots[at][0]) for at in metrics
        ]

        def score(frequencies: Array, whole: Array) -> Array:
            values, inflations = [], []
            for own in resamplers:
                with np.errstate(all="ignore"):
                    filled = [resample(frequencies) for resample in own]
                    inflations.append([bound(filled[at], own[at](whole)) for bound, at in bounds])
                values.append(apply_formulas(requests, filled, True))
            found = self._by_series(values)
            return np.concatenate((found, np.swapaxes(inflations, 0, 1))) if bounds else found

        return score
