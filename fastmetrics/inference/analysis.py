"""Resamples a study, and gives each of its values an interval with any caveats."""

import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.inference.draws import entropy_from
from fastmetrics.inference.intervals import METHODS, Distributions, clopper_pearson_at_edge, wilson
from fastmetrics.inference.replicates import Replicates, Resampling
from fastmetrics.inference.study import Study
from fastmetrics.inference.tables import Intervals
from fastmetrics.inference.units import Size
from fastmetrics.inputs.classes import preview
from fastmetrics.inputs.containers import objects
from fastmetrics.inputs.options import MAX_RESAMPLES, check_choice, check_integer, check_level
from fastmetrics.progress import progress
from fastmetrics.records import footnotes

DEFAULT_RESAMPLES = 1000
MAX_REPLICATES = 1 << 28  # of all metrics, models and groups: 2 GiB
FEW_CLUSTERS, FEW_ROWS, FEW_CARRIERS = 30, 20, 10
_KURTOSIS_OF_FEW = 50  # with less, a small sample's carriers are few for that reason alone
_FIELDS = ("value", "low", "high", "standard_error", "method", "n_undefined", "note")
_STEADY = "The resamples don't vary, which says nothing of new data."
Record = dict[str, Any]


def check_resampling(n_resamples: Any, confidence_level: Any, method: Any) -> None:
    check_choice("method", method, METHODS)
    check_integer("n_resamples", n_resamples, 2, MAX_RESAMPLES)
    check_level(confidence_level)


def counted(size: Size) -> str:
    if size.effective > size.number - 0.5:
        return f"{size.number:,} {size.noun}"
    return f"{size.effective:,.0f} effective {size.noun} of {size.number:,}"


def shortage(size: Size) -> str | None:
    """What there is too little of."""
    if round(size.effective) < (FEW_ROWS if size.noun == "rows" else FEW_CLUSTERS):
        return counted(size)
    if size.rarest is not None and 0 < round(size.rarest) < FEW_ROWS:
        effective = "effective " * (abs(size.rarest - round(size.rarest)) > 1e-6)
        return f"{size.rarest:.0f} {effective}rows of the rarest class"
    return None


def caveats(size: Size, undefined: int, is_carried: bool) -> Iterator[str]:
    if undefined:
        yield f"Undefined in {undefined} resamples, which are left out."
    if short := shortage(size):
        yield f"Only {short}: the interval may be too narrow."
    elif is_carried:
        yield f"A few {size.noun} carry the value: the interval may be too narrow."


def described(found: Distributions, row: int, low: float, is_carried: bool) -> str | None:
    if fault := found.fault(row):
        return fault
    if math.isnan(low):
        return _STEADY
    return " ".join(caveats(found.size, found.undefined[row], is_carried)) or None


def warn_of_notes(records: list[Record]) -> None:
    if notes := footnotes([r for r in records if r.get("method") != "clopper-pearson"]):
        more = f" There are {len(notes) - 1} more in the records' notes." * (len(notes) > 1)
        warn(f"Read some intervals with care. {notes[0]}{more}")


class Analysis:
    """`groups` has each group's replicates."""

    def __init__(
        self,
        study: Study,
        resamples: int,
        level: float,
        method: str,
        rng: Any,
        paired: bool = False,
    ) -> None:
        if study.values.size * resamples > MAX_REPLICATES:
            raise InvalidArgumentError(
                f"{resamples:,} resamples of {study.values.size:,} values are past the limit of "
                f"{MAX_REPLICATES:,} in all. Lower n_resamples, or ask for fewer groups or metrics."
            )
        self.study, self.level, self.method = study, float(level), method
        self.seed = int(rng) if isinstance(rng, numbers.Integral) else None
        self.entropy, self.resamples = entropy_from(rng), int(resamples)
        self.carried = np.zeros(study.values.shape, bool)
        self._last: tuple[int, Resampling] | None = None
        with progress(len(study.layout.rows) * self.resamples, "resamples") as advance:
            self.groups = [
                self._resampling(group).first(self.resamples, paired or method == "bca", advance)
                for group in range(len(study.layout.rows))
            ]

    def _resampling(self, group: int) -> Resampling:
        """Each holds its rows in order, so only the last is kept."""
        if self._last is None or self._last[0] != group:
            self._last = group, Resampling(self.study, group, self.entropy)
        return self._last[1]

    def draw_up_to(self, resamples: int) -> None:
        with progress(len(self.groups) * (resamples - self.resamples), "resamples") as advance:
            for group, found in enumerate(self.groups):
                self.groups[group] = self._resampling(group).more(found, resamples, advance)
        self.resamples = resamples

    def distributions(
        self, found: Replicates, fields: Iterable[Array], scales: Array
    ) -> Distributions:
        """`fields` are the estimates, the resampled values and the jackknifed ones."""
        estimates, resampled, jackknifed = fields
        result = Distributions(estimates, resampled, scales, found.size)
        if self.method == "bca":
            result.correct(jackknifed, found.copies, found.stratified)
        return result

    def _as_proportion(self, record: Record, place: tuple[int, int, int], is_few: bool) -> bool:
        """Resamples can't show the failures that the sample happens to lack. Trials can."""
        size, share = self.groups[place[2]].size, record["value"]
        at_edge = share in (0, 1) and math.isnan(record["standard_error"])
        is_uneven = size.effective < size.number / 2
        is_doubtful = self.method == "bca" and (is_few or is_uneven)
        if not ((at_edge or is_doubtful) and (trials := self.study.trials(*place))):
            return False
        if at_edge:
            low, high = clopper_pearson_at_edge(share, trials, self.level)
            kind = "trials" if trials == round(trials) else "effective trials"
            record["note"] = (
                f"All {trials:.0f} {kind} agree, so this is the Clopper-Pearson interval."
            )
            record |= {"low": low, "high": high, "method": "clopper-pearson"}
        elif is_uneven:  # Korn and Graubard's count: no more trials than the spread itself shows
            trials = np.fmin(trials, share * (1 - share) / record["standard_error"] ** 2)
            low, high = wilson(share, trials, self.level)
            record |= {"low": low, "high": high, "method": "wilson"}
        else:
            low, high = wilson(share, trials, self.level)
            record |= {"low": min(record["low"], low), "high": max(record["high"], high)}
        return True

    def _records(self, group: int) -> Array:
        """(series, models)."""
        study, found, estimates = self.study, self.groups[group], self.study.values[..., group]
        flat = (each.reshape(estimates.size, -1) for each in (found.resampled, found.jackknifed))
        with np.errstate(all="ignore"):
            own = self.distributions(found, (estimates.ravel(), *flat), abs(estimates.ravel()))
            low, high = (
                each.reshape(estimates.shape) for each in own.bounds(self.level, self.method)
            )
            widths = (own.critical(self.level) * own.errors).reshape(estimates.shape)
        for series, inflation in found.inflation.items() if self.method == "bca" else ():
            noise = np.quantile(np.nan_to_num(inflation), (1 + self.level) / 2, axis=1)
            low[series] = np.minimum(low[series], estimates[series] - noise)
            high[series] = np.maximum(high[series], estimates[series] + widths[series])
        records, notes = [], study.estimates.columns.get("note")
        for row, (series, model) in enumerate(np.ndindex(estimates.shape)):
            metric, place = study.series[series].metric, (series, model, group)
            least, most = study.ranges[metric]
            record = {
                "value": own.estimates[row],
                "low": max(low[series, model], least),
                "high": min(high[series, model], most),
                "standard_error": own.errors[row],
                "method": self.method,
                "n_undefined": own.undefined[row],
            }
            is_few = own.carriers[row] < FEW_CARRIERS
            is_mended = not own.faulty[row] and self._as_proportion(record, place, is_few)
            is_heavy = own.carriers[row] * _KURTOSIS_OF_FEW < found.size.number
            self.carried[place] = is_carried = is_few and is_heavy and not is_mended
            record.setdefault("note", described(own, row, record["low"], is_carried))
            if notes and (left_out := notes[metric][model, group]):
                record["note"] = f"{left_out} {record['note'] or ''}".strip()
            records.append(record)
        return objects(records).reshape(estimates.shape)

    def _by_class(self, own: list[int], records: Array) -> Record:
        """One record, with an array in each field, from the series of a metric's classes."""
        classes = [self.study.series[series].classes[0] for series in own]
        notes: dict[str, list[Any]] = {}
        for label, record in zip(classes, records, strict=True):
            notes.setdefault(record["note"], []).append(label)
        noted = [
            f"For {preview(objects(labels))}: {text}" for text, labels in notes.items() if text
        ]
        arrays = {key: np.array([record[key] for record in records]) for key in _FIELDS}
        return arrays | {"method": self.method, "note": " ".join(noted) or None, "classes": classes}

    def _design(self) -> dict[str, Any]:
        sizes, dependence = [found.size for found in self.groups], self.study.dependence
        in_time = dependence is not None and dependence.in_time
        design = {"clusters": dependence and dependence.clusters, "seed": self.seed}
        chosen = {
            "stretches_of_time": min(size.number for size in sizes) if in_time else None,
            "blocks": max(size.blocks or 0 for size in sizes),
        }
        return design | {"interval": self.method} | {k: v for k, v in chosen.items() if v}

    def intervals(self) -> Intervals:
        layout, series = self.study.layout, self.study.series
        shape, kinds = (len(layout.models), len(self.groups)), {"n_undefined": int}
        fields = (*_FIELDS, *["classes"] * ("classes" in self.study.estimates.columns))
        columns: dict[str, list[Any]] = {key: [] for key in fields}
        every, resampled = np.stack([found.resampled for found in self.groups], axis=2), []
        by_series = np.stack([self._records(group) for group in range(shape[1])], axis=2)
        for metric in range(len(layout.metrics)):
            own = [at for at, each in enumerate(series) if each.metric == metric]
            by_class = bool(series[own[0]].classes)
            records = [
                self._by_class(own, each) if by_class else each[0]
                for each in by_series[own].reshape(len(own), -1).T
            ]
            for key in fields:
                found = objects([record.get(key) for record in records]).reshape(shape)
                is_number = not by_class and key not in ("method", "note", "classes")
                columns[key].append(found.astype(kinds.get(key, float)) if is_number else found)
            resampled.append(np.moveaxis(every[own], 0, -1) if by_class else every[own[0]])
        if "n_keys" in self.study.estimates.columns:
            columns["n_keys"] = self.study.estimates.columns["n_keys"]
        thin = [shortage(found.size) is not None for found in self.groups]
        return Intervals(layout, columns, resampled, self.level, self._design(), thin)
