"""Bootstrap intervals, and paired comparisons of models on the same resamples."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.evaluation.evaluate import SHARED_PARAMETERS
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.evaluation.records import footnotes
from fastmetrics.inference.intervals import METHODS, Distribution, clopper_pearson_at_edge, holm
from fastmetrics.inference.replicates import Replicates, Study, entropy_from
from fastmetrics.inference.tables import Comparisons, Intervals
from fastmetrics.inputs.classes import preview
from fastmetrics.inputs.containers import objects
from fastmetrics.inputs.options import check_choice, check_integer, check_number, refuse_option
from fastmetrics.inputs.reading import Settings
from fastmetrics.metrics.glossary import documented
from fastmetrics.progress import progress

FEW_CLUSTERS, FEW_ROWS = 30, 20
DEFAULT_RESAMPLES = 1000
_RESAMPLES_A_PAIR = 400  # the least adjusted p-value is then 0.005
_FIELDS = ("value", "low", "high", "standard_error", "method", "n_undefined", "note")

_PARAMETERS = SHARED_PARAMETERS | {
    "n_resamples": "How many resamples to draw.",
    "confidence_level": "The share of samples whose interval should hold the true value.",
    "method": '"bca" (corrected for bias, skew and few observations), "percentile" or "basic".',
    "cluster": "A user, document or other key for each row. Whole clusters are resampled.",
    "stratify": "Whether to resample within each class, keeping its size.",
    "rng": "A seed or a `numpy.random.Generator`. A seed fixes the result at any thread count.",
}


def check_level(confidence_level: Any) -> float:
    if check_number("confidence_level", confidence_level, 0, 1, exclusive=True) == 1:
        refuse_option("confidence_level", confidence_level, "below 1")
    return float(confidence_level)


class _Analysis(NamedTuple):
    study: Study
    groups: list[Replicates]
    level: float
    method: str
    seed: int | None

    @classmethod
    def run(
        cls, study: Study, resamples: Any, level: Any, method: str, rng: Any, paired: bool = False
    ) -> "_Analysis":
        check_choice("method", method, METHODS)
        resamples, level = check_integer("n_resamples", resamples, 2), check_level(level)
        groups, entropy = len(study.layout.rows), entropy_from(rng)
        with progress(groups * resamples, "resamples") as advance:
            found = [
                study.replicates(g, resamples, paired or method == "bca", entropy, advance)
                for g in range(groups)
            ]
        return cls(
            study, found, level, method, int(rng) if isinstance(rng, numbers.Integral) else None
        )

    def distribution(
        self, series: int, group: int, model: int, other: int | None = None
    ) -> Distribution:
        """Of one model's value, or of its lead over `other`."""
        found, estimates = self.groups[group], self.study.values[series, :, group]

        def own(values: Any) -> Any:
            return values[model] if other is None else values[model] - values[other]

        result = Distribution(
            own(estimates), own(found.resampled[series]), found.draws, abs(estimates[model])
        )
        if self.method == "bca":
            result.correct(own(found.jackknifed[series]), found.copies)
        return result

    def caveats(self, group: int, distribution: Distribution) -> Iterator[str]:
        found = self.groups[group]
        if distribution.undefined:
            yield f"Undefined in {distribution.undefined} resamples, which are left out."
        thin = None
        if self.study.clusters is not None and found.draws < FEW_CLUSTERS:
            thin = f"{found.draws} clusters"
        elif found.draws < FEW_ROWS:
            thin = f"{found.draws} rows"
        elif found.rarest is not None and 0 < found.rarest < FEW_ROWS:
            thin = f"{found.rarest} rows of the rarest class"
        if thin:
            yield f"Only {thin}: the interval may be too narrow."

    def bounds(self, group: int, distribution: Distribution) -> dict[str, Any]:
        low, high, fault = distribution.interval(self.level, self.method)
        note = fault or " ".join(self.caveats(group, distribution)) or None
        spread, undefined = distribution.standard_error, distribution.undefined
        return {
            "low": low,
            "high": high,
            "standard_error": spread,
            "n_undefined": undefined,
            "note": note,
        }

    def estimate(self, series: int, model: int, group: int) -> dict[str, Any]:
        distribution, request = (
            self.distribution(series, group, model),
            self.study.requests.items[self.study.series[series].metric],
        )
        record = self.bounds(group, distribution)
        record.update(value=distribution.estimate, method=self.method)
        record["low"], record["high"] = np.clip((record["low"], record["high"]), *request.range)
        steady = (
            distribution.estimate in (0, 1) and (distribution.values == distribution.estimate).all()
        )
        if steady and (trials := self.study.trials(series, model, group)):
            low, high = clopper_pearson_at_edge(distribution.estimate, trials, self.level)
            record |= {"low": low, "high": high, "method": "clopper-pearson"}
            record["note"] = (
                f"All {trials:g} trials agree, so this is the Clopper-Pearson interval."
            )
        return record

    def noted(self, series: int, model: int, group: int) -> dict[str, Any]:
        record, notes = (
            self.estimate(series, model, group),
            self.study.estimates.columns.get("note"),
        )
        if notes and (left_out := notes[self.study.series[series].metric][model, group]):
            record["note"] = f"{left_out} {record['note'] or ''}".strip()
        return record

    def _by_class(self, own: list[int], model: int, group: int) -> dict[str, Any]:
        """One record, with an array in each field, from the series of a metric's classes."""
        records = [self.noted(series, model, group) for series in own]
        classes = [self.study.series[series].classes[0] for series in own]
        notes: dict[str, list[Any]] = {}
        for label, record in zip(classes, records, strict=True):
            notes.setdefault(record["note"], []).append(label)
        noted = [
            f"For {preview(objects(labels))}: {text}" for text, labels in notes.items() if text
        ]
        arrays = {key: np.array([record[key] for record in records]) for key in _FIELDS}
        return arrays | {"method": self.method, "note": " ".join(noted) or None, "classes": classes}

    def intervals(self) -> Intervals:
        layout, series = self.study.layout, self.study.series
        shape, kinds = (len(layout.models), len(self.groups)), {"n_undefined": int}
        fields = (*_FIELDS, *["classes"] * ("classes" in self.study.estimates.columns))
        columns: dict[str, list[Any]] = {key: [] for key in fields}
        every, resampled = np.stack([found.resampled for found in self.groups], axis=2), []
        for metric in range(len(layout.metrics)):
            own = [at for at, each in enumerate(series) if each.metric == metric]
            by_class = bool(series[own[0]].classes)
            records = [
                self._by_class(own, *place) if by_class else self.noted(own[0], *place)
                for place in np.ndindex(shape)
            ]
            for key in fields:
                found = objects([record.get(key) for record in records]).reshape(shape)
                is_number = not by_class and key not in ("method", "note", "classes")
                columns[key].append(found.astype(kinds.get(key, float)) if is_number else found)
            resampled.append(np.moveaxis(every[own], 0, -1) if by_class else every[own[0]])
        clusters = None if self.study.clusters is None else self.study.clusters.count
        design = {"clusters": clusters, "seed": self.seed, "interval": self.method}
        return Intervals(layout, columns, resampled, self.level, design)

    def pvalue(self, series: int, group: int, pair: tuple[int, int], lead: Distribution) -> float:
        found = self.groups[group]
        jackknifed = found.jackknifed[series, pair[0]] - found.jackknifed[series, pair[1]]
        contributors = lead.contributors(jackknifed, found.copies)
        # A class whose rows all agree, or whose size is held fixed, hides how few they are.
        binary = self.study.layout.task == "binary classification"
        hidden = binary and (lead.is_flat or self.study.stratify)
        if hidden and found.rarest and self.study.trials(series, pair[0], group) != found.draws:
            contributors = min(contributors, found.rarest)
        return lead.pvalue(contributors)

    def differences(
        self, pairs: list[tuple[int, int]], groups: list[Any] | None
    ) -> Iterator[dict[str, Any]]:
        layout, by_class = self.study.layout, "classes" in self.study.estimates.columns
        for series, group in np.ndindex(len(self.study.series), len(self.groups)):
            metric, classes = self.study.series[series]
            found = [self.distribution(series, group, *pair) for pair in pairs]
            pvalues = np.array(
                [self.pvalue(series, group, *each) for each in zip(pairs, found, strict=True)]
            )
            for (model, other), own, *ps in zip(
                pairs, found, pvalues.tolist(), holm(pvalues).tolist(), strict=True
            ):
                yield {
                    "metric": layout.metrics[metric].name,
                    **({"class": classes[0] if classes else None} if by_class else {}),
                    **({} if groups is None else {"group": groups[group]}),
                    "model": layout.models[model],
                    "other": layout.models[other],
                    "difference": float(own.estimate),
                    **dict(zip(("pvalue", "pvalue_adjusted"), ps, strict=True)),
                    "n": int(layout.rows[group]),
                    **self.bounds(group, own),
                }


def _warn_of_notes(records: list[dict[str, Any]]) -> None:
    if notes := footnotes([r for r in records if r.get("method") != "clopper-pearson"]):
        more = f" There are {len(notes) - 1} more in the records' notes." * (len(notes) > 1)
        warn(f"Read some intervals with care. {notes[0]}{more}")


@documented(**_PARAMETERS)
def bootstrap(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    n_resamples: int = DEFAULT_RESAMPLES,
    confidence_level: float = 0.95,
    method: str = "bca",
    cluster: ArrayLike | None = None,
    stratify: bool = False,
    rng: Any = None,
    by: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    kind: str | None = None,
    ignore_index: Any = None,
    class_axis: int | None = None,
) -> Intervals:
    """`evaluate`, with a confidence interval for each value.

    A weight travels with its row, and each group is resampled by itself. Where no interval can be
    trusted the bounds are NaN, and the record's ``note`` says why. The result also has
    ``interval(metric)`` and ``replicates(metric)``, which take `model` and `group` as `value` does.

    Examples
    --------
    >>> low, high = bootstrap([0, 1] * 15, [0, 1] * 15, "accuracy", rng=0).interval("accuracy")
    >>> round(low, 2), high
    (0.88, 1.0)
    """
    settings = Settings.checked(labels, pos_label, threshold, kind, ignore_index, class_axis)
    study = Study(y_true, predictions, metrics, by, sample_weight, cluster, stratify, settings)
    table = _Analysis.run(study, n_resamples, confidence_level, method, rng).intervals().warned()
    _warn_of_notes([record for record in table.to_records() if not np.isnan(record["value"]).all()])
    return table


def standard_error(
    y_true: Any, predictions: Any, metric: Any, cluster: Any, rng: Any, **options: Any
) -> float:
    """One metric's bootstrap standard error, with no interval and no warning."""
    settings = Settings.checked(
        options.get("labels"), options.get("pos_label"), None, options.get("kind")
    )
    try:
        study = Study(y_true, predictions, metric, None, None, cluster, False, settings)
    except InvalidArgumentError:  # a metric that can't be resampled
        return math.nan
    return (
        _Analysis.run(study, DEFAULT_RESAMPLES, 0.95, "percentile", rng)
        .distribution(0, 0, 0)
        .standard_error
    )


def _pairs(models: list[Any], baseline: Any) -> list[tuple[int, int]]:
    if baseline is None:
        return list(itertools.combinations(range(len(models)), 2))
    if baseline not in models:
        raise refuse_name(baseline, map(str, models), "model")
    return [
        (index, models.index(baseline)) for index, name in enumerate(models) if name != baseline
    ]


@documented(
    **_PARAMETERS
    | {
        "predictions": "Two models or more: a mapping from name to array, or a frame.",
        "baseline": "The model to compare all others with. By default every pair is compared.",
        "n_resamples": "By default 1,000, or 400 for each pair if that is more.",
    }
)
def compare(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    baseline: Any = None,
    cluster: ArrayLike | None = None,
    n_resamples: int | None = None,
    confidence_level: float = 0.95,
    method: str = "bca",
    stratify: bool = False,
    rng: Any = None,
    by: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    kind: str | None = None,
    ignore_index: Any = None,
    class_axis: int | None = None,
) -> Comparisons:
    """Differences between models, each scored on the same resamples, with intervals and p-values.

    P-values are two-sided and at least 2 / (resamples + 1). Holm's correction runs over the pairs
    within one metric and group; the intervals are not corrected.

    Examples
    --------
    >>> y = [0, 1] * 50
    >>> (record,) = compare(y, {"a": y, "b": y[:60] + [0] * 40}, "accuracy", rng=0)
    >>> record["low"] > 0, record["pvalue_adjusted"] < 0.01
    (True, True)
    """
    settings = Settings.checked(labels, pos_label, threshold, kind, ignore_index, class_axis)
    study = Study(y_true, predictions, metrics, by, sample_weight, cluster, stratify, settings)
    if len(study.layout.models) < 2:
        raise InvalidArgumentError("predictions must map two or more model names to their arrays.")
    pairs = _pairs(study.layout.models, baseline)
    if n_resamples is None:
        n_resamples = max(DEFAULT_RESAMPLES, _RESAMPLES_A_PAIR * len(pairs))
    analysis = _Analysis.run(study, n_resamples, confidence_level, method, rng, paired=True)
    results = analysis.intervals().warned()
    records = list(analysis.differences(pairs, results.groups))
    _warn_of_notes([record for record in records if not math.isnan(record["difference"])])
    return Comparisons(records, results)
