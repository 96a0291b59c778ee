"""The state of the metrics on the order of scores: statistics folded over one sort, and curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu import lanes
from fastmetrics.engines.cpu.kernels.ranks import NEGATIVE, POSITIVE, VALUES
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.cpu.sorted_lists import Curve as Curve
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.cpu.sorted_lists import divided as divided
from fastmetrics.engines.cpu.sums import term_values
from fastmetrics.engines.terms import Statistic, sigmoid
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inputs.arrays import require_finite, require_summable, require_unsigned_weights
from fastmetrics.inputs.batch import Batch, Scored, Scoring
from fastmetrics.inputs.reading import LOGIT, Settings
from fastmetrics.inputs.scores import orderable
from fastmetrics.states.counts import count_codes
from fastmetrics.states.rankings import (
    COLUMN,
    PAIR,
    KeptScores,
    Rankings,
    count_rankings,
    rankings_of,
)
from fastmetrics.states.state import Placing, Sample, State
from fastmetrics.states.tallies import Entries

_ROWS_AT_ONCE = 1 << 24
BINARY, MULTICLASS, MULTILABEL = "binary", "multiclass", "multilabel"


class Folds(NamedTuple):
    """Floats for one ranking of all rows. A matrix has its rankings along the last axis.

    Weights may have been scaled, all alike, to keep their products within float64.
    """

    positive: Values  # the weight of each class
    negative: Values
    values: dict[Statistic, Values]
    form: str = BINARY
    curves: Any = None  # a `Curve`, or a list with each group's
    classes: Array | None = None  # of a matrix's columns
    bounds: "tuple[Folds, Folds] | None" = None  # for binned scores: in their worst order and best

    @classmethod
    def of(
        cls, fields: Any, statistics: Sequence[Statistic], form: str = BINARY, curves: Any = None
    ) -> "Folds":
        values = dict(zip(statistics, fields[VALUES:]))  # noqa: B905
        return tuple.__new__(
            cls, (fields[POSITIVE], fields[NEGATIVE], values, form, curves, None, None)
        )


class KeptRanks(NamedTuple):
    """A part. Once Dask has folded its ranges of scores, `fields` stands in for `scores`."""

    scores: Any  # KeptScores
    form: str
    groups: int | None
    classes: Array | None = None
    fields: Array | None = None


@dataclass(frozen=True)
class Ranks(State):
    """Fills as `Folds`. `mode` says how a matrix is ranked; see `rankings`."""

    rule: Scoring
    statistics: tuple[Statistic, ...] = ()
    mode: str = COLUMN
    curves: bool = False
    needs_probabilities: bool = field(default=False, compare=False)  # of a multiclass matrix
    logits: bool = False  # then a curve's thresholds are turned into probabilities
    scans = ("sums",)
    signed_weights = False
    copies = 8.0  # of each kept row, on average, from which merging them pays for a sort

    def under(self, settings: Settings) -> State:
        from fastmetrics.states.bins import BinnedRanks

        kind = Ranks if settings.exact else BinnedRanks
        return kind(**vars(replace(self, logits=settings.kind == LOGIT)))

    @property
    def ranks_scores(self) -> bool:  # type: ignore[override]
        return not self.curves

    def joined(self, other: State) -> State | None:
        if type(other) is not type(self) or not isinstance(other, Ranks):
            return None
        if (other.rule.pos_label, other.mode) != (self.rule.pos_label, self.mode):
            return None
        statistics = tuple(dict.fromkeys(self.statistics + other.statistics))
        rule = min(self.rule, other.rule, key=lambda each: each.multilabel)
        return replace(self, rule=rule, statistics=statistics, curves=self.curves or other.curves)

    def _read(self, batch: Batch) -> tuple[Scored, str]:
        scored = batch.scored(self.rule)
        if scored.scores.ndim == 1:
            return scored, BINARY
        if self.curves:
            raise ValueError(
                f"{batch.names[1]} has shape {scored.scores.shape}, but a curve needs two classes, "
                "and one score for each row."
            )
        if scored.truth.ndim == 1:
            batch.require_comparable_rows(scored, self.needs_probabilities)
            if self.mode == PAIR and batch.weights is not None:
                raise ValueError(
                    'multi_class="ovo" takes no sample_weight. Use "ovr" with weights.'
                )
        by_pair = self.mode == PAIR and scored.truth.ndim == 1
        return scored, MULTILABEL if scored.by_label and not by_pair else MULTICLASS

    def _refuse(self, batch: Batch) -> NoReturn:
        require_finite(sample_weight=batch.weights)
        require_unsigned_weights(batch.weights)
        batch.refuse_scores(batch.scored(self.rule).scores)

    def _sort(self, batch: Batch, *rows: Any) -> SortedLists:
        lists = batch.engine.sort_scores(*rows) or self._refuse(batch)
        if batch.weights is not None and not lists.bounds[-1]:
            batch.require_weight()
        return lists

    def fill(self, batch: Batch) -> Folds:
        truth, scores, _ = batch.scored(self.rule)
        scores, distinct = orderable(scores)
        weights, groups = batch.weights, batch.groups
        if scores.ndim > 1:
            return self._fill_matrix(batch, scores)._replace(classes=batch.column_classes())
        if weights is not None or groups is not None or self.curves:
            lists = self._sort(batch, scores, truth, weights, groups)
            return self._read_off(lists, BINARY, batch.group_count, distinct)
        lists = batch.engine.sort_scores(scores, truth, None, None, True) or self._refuse(batch)
        return Folds.of(lists.fold(self.statistics).tolist()[0], self.statistics)

    def _fill_matrix(self, batch: Batch, scores: Array) -> Folds:
        (scored, form), weights, groups = self._read(batch), batch.weights, batch.groups
        scored = scored._replace(scores=scores)
        count, step = (
            count_rankings(scored, self.mode),
            max(batch.engine.LIST_ROWS // len(scores), 1),
        )
        if self.mode == PAIR and scored.truth.ndim == 1:
            return self._finished(self._by_pair(batch, scored), form, batch.group_count)

        def fold(task: int) -> Array:
            own = rankings_of(scored, self.mode, task * step, min((task + 1) * step, count))
            lists = self._sort(
                batch, own.scores, own.positive, own.by_entry(weights), own.lists(groups)
            )
            fields = lists.fold(self.statistics)
            return fields.reshape(-1, len(own.sizes), VALUES + len(self.statistics))

        # Columns are sorted side by side, as far as that takes little memory.
        at_once = max(_ROWS_AT_ONCE // len(scores), 1) if batch.engine is cpu else 1
        parts = run_tasks(fold, -(-count // step), min(at_once, 1 + (scores.size >> 17)))
        return self._finished(np.concatenate(parts, axis=1), form, batch.group_count)

    def _by_pair(self, batch: Batch, scored: Scored) -> Array:
        """The same as ranking each pair by itself, with one sort a class."""
        (codes, scores, _), groups = scored, batch.groups
        count, classes = scores.shape[1], codes + 1.0
        sizes = count_codes(batch, codes, codes, count, False)
        sizes = Entries.of(sizes).dense()[:, 0]
        fields = np.zeros((len(sizes), count, count, VALUES + len(self.statistics)))
        fields[..., POSITIVE], fields[..., NEGATIVE] = sizes[:, :, None], sizes[:, None]
        for own in range(count):
            lists = self._sort(batch, scores[:, own], codes == own, classes, groups)
            for place, statistic in enumerate(self.statistics, VALUES):
                fields[:, own, :, place] = lists.fold_by_rival(statistic, count)
        return fields[:, ~np.eye(count, dtype=bool)]

    def _with_thresholds(self, curve: Curve) -> Curve:
        if self.logits:
            logits = curve.thresholds[1:]
            logits[:] = term_values(logits, logits, sigmoid, 0.0)[:, 0] if len(logits) else logits
        return curve

    def _read_off(
        self, lists: SortedLists, form: str, groups: int | None, distinct: Array | None = None
    ) -> Folds:
        curves: Any = None
        if self.curves:
            curves = [self._with_thresholds(_with_scores(c, distinct)) for c in lists.curves()]
            require_summable(
                max(float(c.tps[-1]) + float(c.fps[-1]) for c in curves), lists.weights
            )
            curves = curves[0] if groups is None else curves
        if not self.statistics:
            return Folds(None, None, {}, form, curves)
        return self._finished(lists.fold(self.statistics), form, groups, curves)

    def _finished(self, fields: Array, form: str, groups: int | None, curves: Any = None) -> Folds:
        """`fields` has a row for each list, group by group."""
        if form == BINARY and groups is None:
            found: Any = fields.tolist()[0]
            total = found[POSITIVE] + found[NEGATIVE]
        else:
            found = fields.reshape(groups or 1, -1, fields.shape[-1]).transpose(2, 0, 1)
            found = found[..., 0] if form == BINARY else found[:, 0] if groups is None else found
            total = found[:2].max()
        if not math.isfinite(total):
            raise ValueError("sample_weight sums to more than float64 holds. Scale it down.")
        return Folds.of(found, self.statistics, form, curves)

    def collect(self, batch: Batch) -> KeptRanks:
        scored, form = self._read(batch)
        require_unsigned_weights(batch.weights)
        if orderable(scored.scores)[1] is not None:
            raise ValueError(
                "The scores are too fine or too large for float64 to tell apart. Subtract their "
                "smallest, or rank them, first."
            )
        rankings = rankings_of(scored, self.mode, 0, count_rankings(scored, self.mode))
        kept = self._keep(batch, rankings).compacted(self.copies)
        classes = None if form == BINARY else batch.column_classes()
        return KeptRanks(kept, form, batch.group_count, classes)

    def _keep(self, batch: Batch, rankings: Rankings) -> KeptScores:
        kept = KeptScores.of(rankings, batch.weights, batch.groups)
        if batch.engine.cut_scores(kept.chunks[0].first, None) is None:
            self._refuse(batch)
        return kept

    def merge(self, parts: Sequence[KeptRanks], placing: Placing | None) -> KeptRanks:
        stores, groups = [part.scores for part in parts], placing and placing.groups
        if stores[0] is None:
            return parts[0]._replace(groups=groups)
        if placing is not None:
            stores = [
                s.regrouped(own, placing.groups)
                for s, own in zip(stores, placing.places, strict=True)
            ]
        whole = KeptScores.join(stores)
        # Until scores have been seen to repeat, look again only each time the rows grow fourfold.
        grown = whole.rows.bit_length() // 2 > max(each.rows for each in stores).bit_length() // 2
        if grown or any(chunk.weights is not None for chunk in whole.chunks):
            whole = whole.compacted(self.copies)
        return parts[0]._replace(scores=whole, groups=groups)

    def size(self, part: KeptRanks) -> int:
        return part.scores.rows

    def finish(self, part: KeptRanks) -> Folds:
        if part.fields is None:
            folds = self._read_off(part.scores.sorted(), part.form, part.groups)
        else:
            folds = self._finished(part.fields, part.form, part.groups)
        return folds._replace(classes=part.classes)

    def fold_range(self, scores: KeptScores, above: Array, totals: Array) -> Array:
        """The fields of one range of scores, from the class weights `above` it and in all."""
        return scores.sorted().fold(self.statistics, np.hstack((totals, above)))

    def join_ranges(self, ranges: Sequence[Array]) -> Array:
        fields = ranges[0].copy()
        for place, statistic in enumerate(self.statistics, VALUES):
            combine = np.maximum if statistic.largest else np.add
            fields[:, place] = combine.reduce([each[:, place] for each in ranges])
        return fields

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        (truth, scores, by_label), form = self._read(batch)
        scored, folds = Scored(sample.take(truth), orderable(sample.take(scores))[0], by_label), []
        for index in range(count_rankings(scored, self.mode)):
            own = rankings_of(scored, self.mode, index, index + 1)
            rows = (
                own.by_entry(sample.weights),
                own.by_entry(sample.units.codes),
                sample.units.count,
            )
            folds.append(lanes.folds(own.scores, own.positive, *rows, self.statistics))
        return lambda table: self._finished(
            np.stack([f(table) for f in folds], axis=1), form, table.shape[1]
        )._replace(classes=batch.column_classes())


def _with_scores(curve: Curve, distinct: Array | None) -> Curve:
    """The curve of `orderable` ranks, in terms of the scores that they stand for."""
    if distinct is None:
        return curve
    exact = np.array([np.inf, *distinct[curve.thresholds[1:].astype(np.int64)]], object)
    return curve._replace(thresholds=exact)
