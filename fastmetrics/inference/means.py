"""A study of means: over the keys of ``per=``, or over the items of a leaderboard."""

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.encoding import rows_by_code
from fastmetrics.evaluation.per_key import Averaging
from fastmetrics.evaluation.results import Results
from fastmetrics.inference.dependence import Dependence
from fastmetrics.inference.study import Scorer, Series, Study
from fastmetrics.inference.units import Rows
from fastmetrics.inputs.classes import take_rows
from fastmetrics.metrics.definition import Range
from fastmetrics.states.state import Sample
from fastmetrics.states.sums import LOSS


class MeanStudy(Study):
    """`by_key` is (series, models, keys), with NaN where a key is left out.

    `shown` has the code of each group, in the order of the `estimates`.
    """

    def __init__(
        self,
        estimates: Results,
        series: list[Series],
        ranges: list[Range],
        values: Array,
        by_key: Array,
        averaging: Averaging,
        shown: Array,
        dependence: Dependence | None,
        noun: str,
    ) -> None:
        self.estimates, self.layout, self.series = estimates, estimates.layout, series
        self.ranges, self.values, self.dependence = ranges, values, dependence
        self._by_key, self._weights, self._noun = by_key, averaging.weights, noun
        order, bounds = rows_by_code(averaging.owners.codes, averaging.owners.count)
        members = np.split(order, bounds[1:-1])
        self._members = [members[code] for code in shown]

    def work(self) -> int:
        return self._by_key.size

    def rows(self, group: int) -> Rows:
        own = self._members[group]
        weights = None if (self._weights == 1).all() else self._weights[own]
        dependence = self.dependence and self.dependence.of_rows(own)
        return Rows(own, len(own), weights, dependence, noun=self._noun)

    def trials(self, series: int, model: int, group: int) -> float | None:
        """A mean of zeros and ones is a proportion, where nothing else is possible."""
        values = self._by_key[series, model, self._members[group]]
        weights = self._weights[self._members[group]][~np.isnan(values)]
        is_share = self.ranges[self.series[series].metric] == (0, 1)
        if self.dependence or not is_share or not np.isin(values[~np.isnan(values)], (0, 1)).all():
            return None
        return float(weights.sum() ** 2 / (weights @ weights))

    def scorer(self, sample: Sample) -> Scorer:
        shape = self._by_key.shape[:2]
        values = take_rows(self._by_key.reshape(-1, self._by_key.shape[2]).T, sample.rows)
        defined = ~np.isnan(values)
        # About a middling value, so that a large offset costs no digits.
        origins = np.nan_to_num(
            values[defined.argmax(axis=0), np.arange(values.shape[1])], posinf=0
        )
        offsets = np.where(defined, values - origins, 0.0)
        columns = np.hstack((offsets, defined[:, :1] if defined.all() else defined))
        by_unit = cpu.sum_terms(columns, None, sample.weights, sample.units, terms.truth)[..., LOSS]
        add = lanes.sums(by_unit, np.arange(len(by_unit)))

        def score(frequencies: Array, _: Array) -> Array:
            sums, weights = np.split(add(frequencies)[:, 0], [len(origins)], axis=1)
            with np.errstate(all="ignore"):
                return (origins + sums / weights).T.reshape(*shape, -1)

        return score
