"""What an interval or a comparison needs of its data, whatever that is."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.results import Layout, Results
from fastmetrics.evaluation.tabulation import Column
from fastmetrics.inference.dependence import Dependence
from fastmetrics.inference.units import Rows
from fastmetrics.metrics.definition import Range
from fastmetrics.states.state import Sample

# From a table of frequencies, and that of the data itself, to (series, models, lanes).
Scorer = Callable[[Array, Array], Array]


class Series(NamedTuple):
    """One number of each model and group: a metric, or its value for one class."""

    metric: int
    classes: tuple[Any, ...] = ()  # that class, if any


class Study:
    estimates: Results
    layout: Layout
    series: list[Series]
    values: Array  # the estimates, as (series, models, groups)
    ranges: list[Range]  # of each metric
    dependence: Dependence | None
    inflated: Sequence[int] = ()  # the series that noise inflates
    is_ours = True  # False if a user's function is called

    def rows(self, group: int) -> Rows:
        raise NotImplementedError

    def scorer(self, sample: Sample) -> Scorer:
        """After the series comes a bound on the inflation of each one that is `inflated`."""
        raise NotImplementedError

    def trials(self, series: int, model: int, group: int) -> float | None:
        """The independent trials behind a plain proportion; with weights, by Kish's formula."""
        raise NotImplementedError

    def work(self) -> int:
        """Of one resample, in rows scored."""
        raise NotImplementedError


def series_of(models: Iterable[list[Column]], names: list[Any]) -> list[Series]:
    series = []
    for metric, own in enumerate(zip(*models, strict=True)):
        labels = dict.fromkeys(label for each in own for label in each.classes or ())
        if own[0].values.dtype == object and not labels:
            name = names[metric]
            raise InvalidArgumentError(f"{name} is not a single number, so it has no interval.")
        series += [Series(metric, (label,)) for label in labels] or [Series(metric)]
    return series


def by_series(series: list[Series], models: Iterable[Sequence[Any]]) -> Array:
    """(series, models, groups or lanes), from columns. A class that a model lacks is NaN."""
    found = []
    for columns in models:
        known: dict[Any, Array] = {}
        for metric, column in enumerate(columns):
            values, classes = column.values, column.classes
            rows = (
                np.stack(list(values), axis=1) if values.dtype == object else np.atleast_2d(values)
            )
            labels = [(label,) for label in classes] if classes else [()]
            known.update(((metric, own), row) for own, row in zip(labels, rows, strict=True))
        absent = np.full(rows.shape[1], math.nan)
        found.append([known.get(each, absent) for each in series])
    return np.array(found, np.float64).swapaxes(0, 1)
