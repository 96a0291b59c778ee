"""The parts of the states on labels: weights by group and class, dense or only where they occur."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.counts import fits_densely
from fastmetrics.inputs.classes import unite
from fastmetrics.states.state import Placing, combined


class Entries(NamedTuple):
    """The cells that occur in an array of `shape`, which is (groups, rows, classes)."""

    group: Array
    row: Array
    column: Array
    weight: Array
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, cells: Any) -> "Entries":
        if isinstance(cells, Entries):
            return cells
        cells = cells if cells.ndim == 3 else cells[None]
        return cls._make((*(found := np.nonzero(cells)), cells[found], cells.shape))

    def _flat(self) -> Array:
        return np.ravel_multi_index(self[:3], self.shape)

    def dense(self) -> Array:
        cells = np.bincount(self._flat(), self.weight, math.prod(self.shape))
        return cells.astype(np.result_type(self.weight, np.int64), copy=False).reshape(self.shape)

    def summed(self) -> Any:
        """With each cell once: as a dense array, if that is about as small."""
        if fits_densely(math.prod(self.shape), len(self.weight)):
            return self.dense()
        flat, places = np.unique(self._flat(), return_inverse=True)
        weight = np.bincount(places, self.weight).astype(np.result_type(self.weight, np.int64))
        return Entries._make((*np.unravel_index(flat, self.shape), weight, self.shape))


class Tally(NamedTuple):
    """`cells` has a column for each class. Its rows are (tp, fn, fp), or the true classes."""

    classes: Array
    cells: Any
    matches: Array | None = None  # for multilabel data: the wholly right rows' weight, and the rest

    @property
    def size(self) -> int:
        return self.cells.size if isinstance(self.cells, np.ndarray) else 4 * len(self.cells.weight)


def _added(parts: list[Any], placing: Placing | None) -> Array:
    """Weights that cancel leave just zero, as they do within one part."""
    whole = combined(np.add, parts, placing)
    if placing is None and whole.dtype.kind == "f":
        noise = 1e-14 * np.abs(parts).sum(axis=0)
        whole[(abs(whole) <= noise) | (abs(whole).max() <= noise.max())] = 0.0
    return whole


def merged(parts: Sequence[Tally], placing: Placing | None, square: bool) -> Tally:
    classes, places = unite([part.classes for part in parts], ("these labels", "earlier labels"))
    matches = parts[0].matches
    if matches is not None:
        matches = _added([part.matches for part in parts], placing)
    shape = (1 if placing is None else placing.groups, len(classes) if square else 3, len(classes))
    alike = all(isinstance(p.cells, np.ndarray) and len(p.classes) == len(classes) for p in parts)
    if alike and (
        math.prod(shape) <= max(part.size for part in parts)
        or fits_densely(math.prod(shape), sum(int(np.count_nonzero(part.cells)) for part in parts))
    ):
        return Tally(classes, _added([part.cells for part in parts], placing), matches)
    fields = []
    for index, (part, own) in enumerate(zip(parts, places, strict=True)):
        group, row, column, weight, _ = Entries.of(part.cells)
        group = group if placing is None else placing.places[index][group]
        fields.append((group, own[row] if square else row, own[column], weight))
    entries = Entries._make((*map(np.concatenate, zip(*fields, strict=True)), shape))
    return Tally(classes, entries.dense()[0] if placing is None else entries.summed(), matches)
