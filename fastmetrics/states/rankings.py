"""The binary rankings that scores hold, and the compact form in which a stream keeps them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.encoding import rows_by_code, spread_rows
from fastmetrics.engines.cpu.ranks import count_above
from fastmetrics.engines.cpu.sorted_lists import SortedLists
from fastmetrics.engines.devices import HostOnlyError, engine_of, on_host
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.arrays import refuse_rewritten
from fastmetrics.inputs.batch import Scored
from fastmetrics.states.kept import Rows, joined, narrow_codes

# A matrix is ranked by column, as one pool of all its values, or by ordered pair of classes.
COLUMN, POOLED, PAIR = "column", "pooled", "pair"
_MIN_ROWS_TO_COLLAPSE = 1024
_SCRAMBLE = 0x5851F42D4C957F2D  # so that rows of one score and different tags seldom look alike
_CHUNK_ROWS = 1 << 16  # longer chunks are not copied again until they are sorted


class Rankings(NamedTuple):
    """Consecutive rankings of the `sizes` given. Entry i comes from row ``rows[i]`` of the data."""

    scores: Array
    positive: Array
    sizes: Sequence[int]
    rows: Array | None  # None if each ranking has every row

    def by_entry(self, values: Any) -> Any:
        """Per-row values, such as weights, for each entry."""
        if values is None or (self.rows is None and len(self.sizes) == 1):
            return values
        return np.tile(values, len(self.sizes)) if self.rows is None else values[self.rows].ravel()

    def lists(self, groups: Groups | None) -> Groups | None:
        """A list for each group's part of each ranking, group by group."""
        count = len(self.sizes)
        if groups is None and self.rows is None:
            return None if count == 1 else Groups(count, each=self.sizes[0])
        if groups is not None and count == 1 and self.rows is None:
            return groups
        codes = np.repeat(np.arange(count, dtype=np.int32), self.sizes)
        if groups is None:
            return None if count == 1 else Groups(count, codes)
        return Groups(groups.count * count, self.by_entry(groups.codes * np.int32(count)) + codes)


def count_rankings(scored: Scored, mode: str) -> int:
    columns = 1 if scored.scores.ndim == 1 or mode == POOLED else scored.scores.shape[1]
    return (
        columns * (columns - 1)
        if mode == PAIR and columns > 1 and scored.truth.ndim == 1
        else columns
    )


def rankings_of(scored: Scored, mode: str, start: int, stop: int) -> Rankings:
    truth, scores, _ = scored
    if scores.ndim == 1:
        return Rankings(scores, truth, [len(scores)], None)
    rows, columns = scores.shape
    if mode == PAIR and truth.ndim == 1:
        order, bounds = rows_by_code(truth, columns)
        members = np.split(order, bounds[1:-1])
        pairs = list(itertools.islice(itertools.permutations(range(columns), 2), start, stop))
        sizes = [len(members[own]) + len(members[other]) for own, other in pairs]
        chosen = np.concatenate([members[each] for pair in pairs for each in pair])
        scored_class = np.repeat([own for own, _ in pairs], sizes)
        return Rankings(scores[chosen, scored_class], truth[chosen] == scored_class, sizes, chosen)
    start, stop = (0, columns) if mode == POOLED else (start, stop)
    marks = (
        truth[:, start:stop].T
        if truth.ndim == 2
        else engine_of(scores).mark_classes(truth, start, stop)
    )
    flat = scores[:, start] if stop == start + 1 else scores[:, start:stop].T.ravel()
    if mode == POOLED:
        return Rankings(
            flat, marks.ravel(), [len(flat)], np.broadcast_to(np.arange(rows), (columns, rows))
        )
    return Rankings(flat, marks.ravel(), [rows] * (stop - start), None)


class KeptScores(NamedTuple):
    """Unsorted rows of `lists` lists: scores, labels, and any weights and list numbers."""

    chunks: tuple[Rows, ...]
    lists: int

    @classmethod
    def of(cls, rankings: Rankings, weights: Array | None, groups: Groups | None) -> "KeptScores":
        copied = engine_of(rankings.scores).copied
        narrow, lists = np.can_cast(rankings.scores.dtype, np.float32), rankings.lists(groups)
        scores, positive = (
            copied(rankings.scores, "f" if narrow else "d"),
            engine_of(rankings.positive).copied(rankings.positive),
        )
        weights = None if weights is None else rankings.by_entry(weights.astype(np.float64))
        codes = None if lists is None else narrow_codes(lists.codes, lists.count)
        return cls((Rows(scores, positive, weights, codes),), 1 if lists is None else lists.count)

    @classmethod
    def join(cls, stores: Sequence["KeptScores"]) -> "KeptScores":
        chunks = [chunk for store in stores for chunk in store.chunks]
        short = [chunk for chunk in chunks if len(chunk.first) < _CHUNK_ROWS]
        kinds = ([c for c in short if (c.weights is None) == bare] for bare in (True, False))
        long = (chunk for chunk in chunks if len(chunk.first) >= _CHUNK_ROWS)
        return cls((*long, *(joined(kind) for kind in kinds if kind)), stores[0].lists)

    @property
    def rows(self) -> int:
        return sum(len(chunk.first) for chunk in self.chunks)

    def regrouped(self, places: Array, groups: int) -> "KeptScores":
        each = self.lists // len(places)
        lookup = (places[:, None] * each + np.arange(each)).ravel()
        return KeptScores(
            tuple(c.regrouped(lookup, groups * each) for c in self.chunks), groups * each
        )

    @property
    def engine(self) -> Any:
        return engine_of(*(chunk.first for chunk in self.chunks))

    def sorted(self) -> SortedLists:
        try:
            scores, positive, weights, codes = joined(self.chunks)
            lists = None if codes is None else Groups(self.lists, codes)
            return self.engine.sort_scores(scores, positive, weights, lists) or refuse_rewritten()
        except HostOnlyError:
            return self._replace(
                chunks=tuple(Rows._make(map(on_host, c)) for c in self.chunks)
            ).sorted()

    def class_weights(self) -> Array:
        """Each list's positive and negative weight."""
        total = np.zeros((self.lists, 2))
        for _, positive, weights, codes in self.chunks:
            groups = None if codes is None else Groups(self.lists, codes)
            cells = cpu.count_codes(positive, positive, weights, groups, 2, False)
            total += refuse_rewritten() if cells is None else cells[..., 0, ::-1]
        return total

    def split(self, splitters: Array) -> list["KeptScores"]:
        """Cut at the ascending `splitters` into ranges, from the highest scores down."""
        pieces = []
        for chunk in self.chunks:
            order, bounds = rows_by_code(count_above(chunk.first, splitters), len(splitters) + 1)
            pieces.append([chunk.take(own) for own in np.split(order, bounds[1:-1])])
        return [KeptScores(each, self.lists) for each in zip(*pieces, strict=True)]

    def sample(self, size: int) -> Rows:
        """About `size` distinct rows, evenly spread."""
        rows = spread_rows(self.rows, size) if self.rows else np.empty(0, np.int64)
        rows = rows[np.diff(rows, prepend=-1) > 0]
        starts = np.cumsum([0, *(len(chunk.first) for chunk in self.chunks)])
        cuts = rows.searchsorted(starts).tolist()
        return joined(
            [
                Rows._make([each if each is None else each[picks] for each in chunk])
                for index, chunk in enumerate(self.chunks)
                for picks in [rows[cuts[index] : cuts[index + 1]] - starts[index]]
            ]
        )

    def compacted(self, copies: float) -> "KeptScores":
        """With repeated rows merged, if a sample shows about that many `copies` of each."""
        if self.rows < _MIN_ROWS_TO_COLLAPSE or self.engine is not cpu:
            return self
        scores, positive, _, codes = self.sample(4 * math.isqrt(self.rows))
        tags = positive if codes is None else 2.0 * codes + positive
        entries = scores.astype(np.float64).view(np.int64) + tags.astype(np.int64) * _SCRAMBLE
        entries.sort()
        # If each row has r copies, about 8 (r - 1) of the sampled ones are repeats.
        if np.count_nonzero(entries[1:] == entries[:-1]) < 8 * (copies - 1):
            return self
        rows = self.collapsed()
        single = rows.weights == 1
        bare = rows.take(np.flatnonzero(single))._replace(weights=None)
        chunks = (bare, rows.take(np.flatnonzero(~single)))
        return KeptScores(tuple(each for each in chunks if len(each.first)) or (bare,), self.lists)

    def collapsed(self) -> Rows:
        """One weighted row for each list, score and label."""
        merged, positive, weights, lists = self.sorted().collapsed()
        dtype = np.result_type(*(chunk.first.dtype for chunk in self.chunks))
        codes = None if self.chunks[0].codes is None else narrow_codes(lists, self.lists)
        return Rows(merged.astype(dtype), positive, weights, codes)
