"""A study of rows, whose resamples fill each metric's states."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.evaluation.models import for_each_model, open_batch
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.tabulation import apply_formulas, fill, known_classes, tabulate
from fastmetrics.inference.dependence import Dependence
from fastmetrics.inference.study import Scorer, Study, by_series, series_of
from fastmetrics.inference.units import ROWS_A_KIND, Rows
from fastmetrics.inputs.classes import encode, take_rows
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import Truth
from fastmetrics.policy import TablePolicy
from fastmetrics.states.state import Sample

_MAX_ROWS_FOR_KINDS = 1 << 19  # beyond, finding the kinds costs more than blocks do
_ROWS_A_CALL, _ROWS_A_USERS_CALL = 1000, 100_000  # what a formula costs, in rows


class RowStudy(Study):
    def __init__(
        self,
        truth: Truth,
        models: Mapping[Any, Survey],
        requests: Requests,
        dependence: Dependence | None,
        stratify: bool,
    ) -> None:
        self.truth, self.requests, self.stratify = truth, requests, stratify
        self.dependence, self.ranges = dependence, [each.range for each in requests.items]
        self.is_ours = all(request.definition for request in requests.items)
        batches = for_each_model(models, lambda _, own: open_batch(truth, own, requests))
        filled = for_each_model(batches, lambda _, batch: fill(batch, requests))
        columns = for_each_model(
            filled, lambda _, own: apply_formulas(requests, own, truth.groups is not None)
        )
        self.batches, self._filled = list(batches.values()), list(filled.values())
        classes = known_classes(truth, reading := self.batches[-1].reading)
        self.estimates = tabulate(
            requests, columns, reading, classes, truth.keys, truth.sizes, truth.group_weights()
        )
        self.layout, self.has_classes = self.estimates.layout, classes is not None
        self.series = series_of(columns.values(), requests.names)
        plans = [requests.items[each.metric].plan for each in self.series]
        self.inflated = [at for at, plan in enumerate(plans) if plan.inflation]
        order = None if truth.keys is None else truth.keys.shown_order()
        self._codes = range(len(truth.sizes)) if order is None else order  # of the groups as shown
        self.values = by_series(self.series, columns.values())[..., self._codes]
        for at, (metric, label) in enumerate(self.series):  # as shown, with weightless groups NaN
            self.values[at] = self.values[at] if label else self.estimates.columns["value"][metric]

    def work(self) -> int:
        calls = len(self.ranges) * (_ROWS_A_CALL if self.is_ours else _ROWS_A_USERS_CALL)
        return len(self.batches) * int((self.layout.rows * len(self.requests.states) + calls).sum())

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
            found = by_series(self.series, values)
            return np.concatenate((found, np.swapaxes(inflations, 0, 1))) if bounds else found

        return score
