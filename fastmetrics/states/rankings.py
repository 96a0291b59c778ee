"""The ranks of many groups, and the compact form in which a stream keeps them."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.quantiles import read_quantiles
from fastmetrics.engines.cpu.kernels.ranks import AREA_FIELDS, NEGATIVE, collapse_runs, sum_areas
from fastmetrics.engines.cpu.rows import FLOAT64, plain
from fastmetrics.engines.threads import run_tasks
from fastmetrics.states.ranks import (
    ONE_LIST_ROWS,
    Curve,
    Ranks,
    rank,
    rank_lists,
    refuse_ranking,
    spread_rows,
)
from fastmetrics.states.segments import Segments, partition, take_rows

_MIN_ROWS_TO_COLLAPSE = 1024


class _Piece(NamedTuple):
    """Consecutive groups, sorted as lists. A large group is alone, and has its `ranks` too."""

    groups: slice
    keys: Array
    weights: Array | None
    bounds: Array
    ranks: Ranks | None = None


class Ranking:
    """Each group's rows in order of score."""

    def __init__(
        self, scores: Array, positive: Array, weights: Array | None, segments: Segments
    ) -> None:
        self.count, bounds = segments.count, segments.bounds
        weights = None if weights is None else plain(weights, FLOAT64)

        def sort(groups: slice, large: bool) -> _Piece:
            edges = bounds[groups.start : groups.stop + 1]
            rows = slice(edges[0], edges[-1])
            own = take_rows(weights, rows)
            if large and (own is None or own.any()):
                ranks = rank(scores[rows], positive[rows], own)
                return _Piece(groups, *ranks.as_list(), ranks)
            lists = 1 if len(edges) == 2 else edges - edges[0]
            if (ranked := rank_lists(scores[rows], positive[rows], lists, own)) is None:
                refuse_ranking(scores, weights)
            return _Piece(groups, *ranked)

        if self.count == 1:
            self._pieces = [sort(slice(0, 1), len(scores) > ONE_LIST_ROWS)]
            return
        large = np.flatnonzero(segments.sizes > ONE_LIST_ROWS)
        even = bounds.searchsorted(np.arange(0, bounds[-1], ONE_LIST_ROWS))
        cuts = np.unique(np.concatenate(([0, self.count], even, large, large + 1))).tolist()
        small = [slice(*pair) for pair in itertools.pairwise(cuts) if pair[0] not in large]
        self._pieces = run_tasks(lambda index: sort(small[index], False), len(small))
        self._pieces += [sort(slice(group, group + 1), True) for group in large.tolist()]
        self._pieces.sort(key=lambda piece: piece.groups.start)

    def areas(self, limits: Array | None = None, above: Array | None = None) -> Array:
        """The fields of `Areas`, as (groups, AREA_FIELDS), up to negative weights of `limits`.

        `above` has each group's positive and negative weight at scores higher than any here.
        """
        areas = np.zeros((self.count, AREA_FIELDS))
        if above is not None:
            areas[:, :2] = above

        def scan(index: int) -> None:
            groups, keys, weights, bounds, ranks = self._pieces[index]
            if ranks is not None and above is None:
                areas[groups] = ranks.areas(
                    math.inf if limits is None else limits.item(groups.start)
                )
            else:
                own = math.inf if limits is None else limits[groups]
                sum_areas(keys, weights, bounds, own, areas[groups])

        run_tasks(scan, len(self._pieces))
        return areas

    def partial_areas(self, max_fpr: float) -> Array:
        areas = self.areas()
        return areas if max_fpr == 1 else self.areas(max_fpr * areas[:, NEGATIVE])

    def curves(self) -> list[Curve]:
        curves = []
        for _, keys, weights, bounds, ranks in self._pieces:
            for first in range(0, len(bounds) - 1, 2):
                own = bounds[first : first + 3]
                curves.append((ranks or Ranks(keys, weights, own, int(own[1]), None)).curve())
        return curves

    def quantiles(self, level: float) -> Array:
        found = np.empty(self.count)

        def read(index: int) -> None:
            groups, keys, weights, bounds, _ = self._pieces[index]
            read_quantiles(keys, weights, bounds, level, 0.0, 0.0, found[groups])

        run_tasks(read, len(self._pieces))
        return found

    def collapsed(self) -> "Scored":
        """One weighted entry for each distinct (group, score, label)."""
        parts = []
        for groups, keys, weights, bounds, _ in self._pieces:
            entries = np.empty(bounds[-1]), np.empty(bounds[-1], np.int64), np.empty(bounds[-1])
            written = collapse_runs(keys, weights, bounds, *entries)
            scores, tags, totals = (each[:written] for each in entries)
            parts.append(Scored(scores, _as_tags(tags + 2 * groups.start, self.count), totals))
        return _joined(parts)


class Scored(NamedTuple):
    """Unsorted rows in at most 12 bytes each, and 8 more with a weight."""

    scores: Array
    tags: Array  # twice the group, plus the label
    weights: Array | None

    def take(self, rows: Array) -> "Scored":
        return Scored(*(take_rows(each, rows) for each in self))


def _as_tags(tags: Array, groups: int) -> Array:
    return tags.astype(np.min_scalar_type(2 * groups - 1), copy=False)


def _joined(parts: list[Scored]) -> Scored:
    if len(parts) == 1:
        return parts[0]
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(p.tags)) if p.weights is None else p.weights for p in parts]
        )
    scores, tags = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    return Scored(scores, tags, weights)


class KeptScores(NamedTuple):
    """What a stream keeps for one exact ranking. It owns its arrays and never changes them."""

    parts: tuple[Scored, ...]  # at most one without weights and one with

    @classmethod
    def of(
        cls, scores: Array, positive: Array, weights: Array | None, segments: Segments
    ) -> "KeptScores":
        tags = 2 * segments.group_of_row + positive if segments.count > 1 else positive
        own = np.array(scores, np.float32 if np.can_cast(scores.dtype, np.float32) else np.float64)
        weights = None if weights is None else weights.astype(np.float64)
        return cls((Scored(own, _as_tags(tags, segments.count), weights),)).compacted(
            segments.count
        )

    @classmethod
    def join(cls, stores: list["KeptScores"], groups: int) -> "KeptScores":
        parts = [part for store in stores for part in store.parts]
        kinds = ([p for p in parts if (p.weights is None) == bare] for bare in (True, False))
        return cls(tuple(_joined(kind) for kind in kinds if kind)).compacted(groups)

    @property
    def rows(self) -> int:
        return sum(len(part.tags) for part in self.parts)

    def regrouped(self, places: Array, groups: int) -> "KeptScores":
        if len(places) == groups:
            return self
        lookup = _as_tags((2 * places[:, None] + (0, 1)).ravel(), groups)
        return KeptScores(tuple(part._replace(tags=lookup[part.tags]) for part in self.parts))

    def ranking(self, groups: int) -> Ranking:
        rows, segments = _joined(list(self.parts)), Segments.whole(self.rows)
        if groups > 1:
            order, segments = partition(rows.tags >> 1, groups)
            rows = rows.take(order)
        return Ranking(rows.scores, (rows.tags & 1).astype(bool), rows.weights, segments)

    def class_weights(self, groups: int) -> Array:
        """Each group's positive and negative weight."""
        weights = sum(np.bincount(part.tags, part.weights, 2 * groups) for part in self.parts)
        return np.reshape(weights, (groups, 2))[:, ::-1] + 0.0

    def split(self, splitters: Array) -> list["KeptScores"]:
        """Cut at the ascending `splitters` into ranges, from the highest scores down."""
        pieces = []
        for part in self.parts:
            order, ranges = partition(splitters.searchsorted(part.scores), len(splitters) + 1)
            pieces.append([part.take(order[rows]) for rows in reversed(ranges.slices())])
        return [KeptScores(each) for each in zip(*pieces, strict=True)]

    def sample(self, size: int) -> Scored:
        """About `size` distinct rows, evenly spread."""
        counts = [min(len(p.tags), size * len(p.tags) // max(self.rows, 1) + 1) for p in self.parts]
        picks = (
            np.unique(spread_rows(len(p.tags), max(n, 1))[:n])
            for p, n in zip(self.parts, counts, strict=True)
        )
        return _joined([part.take(rows) for part, rows in zip(self.parts, picks, strict=True)])

    def compacted(self, groups: int) -> "KeptScores":
        """With repeated entries merged, if a sample shows enough of them to pay for a sort."""
        if self.rows < _MIN_ROWS_TO_COLLAPSE:
            return self
        sample = self.sample(8 * math.isqrt(self.rows))
        entries = np.sort(sample.scores + 1j * sample.tags.astype(np.float64))
        # If each entry has r copies, about 32 (r - 1) of the sampled ones are repeats.
        if np.count_nonzero(entries[1:] == entries[:-1]) < 24:
            return self
        merged = self.ranking(groups).collapsed()
        scores = merged.scores.astype(np.result_type(*(part.scores for part in self.parts)))
        merged, single = merged._replace(scores=scores), merged.weights == 1
        bare = merged.take(np.flatnonzero(single))._replace(weights=None)
        parts = (bare, merged.take(np.flatnonzero(~single)))
        return KeptScores(tuple(part for part in parts if len(part.tags)) or (bare,))
