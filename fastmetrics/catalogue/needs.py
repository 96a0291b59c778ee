"""Needs: the states that metrics ask for, as hashable values, so that each is filled once.

A filled need is `Cells`, an array with one entry for each group. That is what gets merged, and
what `read` turns into the state that formulas take.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastmetrics.catalogue.reading import Reading
from fastmetrics.catalogue.task import Settings, as_array
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.states.segments import take_rows

# What a stream keeps for a need: its cells, the scores to rank, or whole rows.
CELLS, SCORES, ROWS = "cells", "scores", "rows"


class Cells(NamedTuple):
    array: Array
    classes: Any = None  # for counts: an array, of the last axis or the last two


class Context(NamedTuple):
    """What formulas know besides their states."""

    settings: Settings
    reading: Reading
    classes: Any  # of the truth: an array, or None where it has none
    rows: Array  # in each group


# Some cells, and the index of each of their groups among the merged groups.
Placed = tuple[Cells, Array]


@dataclass(frozen=True)
class Need:
    kept: ClassVar[str] = CELLS

    def fill(self, view: View) -> Cells:
        raise NotImplementedError

    def read(self, cells: Cells, context: Context) -> Any:
        return cells.array

    def plainest(self, view: View) -> "Need":
        """The need whose cells are the same as this one's on such data."""
        return self

    def onto(self, cells: Cells, classes: Array | None) -> Cells:
        """The cells over `classes`, which include their own."""
        return cells

    def merge(self, parts: Sequence[Placed], groups: int) -> Cells:
        """By default, cells add."""
        merged = np.zeros((groups, *parts[0][0].array.shape[1:]))
        for cells, places in parts:
            merged[places] += cells.array
        return Cells(merged, parts[0][0].classes)


def filled(need: Need, view: View) -> Cells:
    if (cells := view.memo.get(need)) is None:
        cells = view.memo[need] = (
            need.fill(view) if (same := need.plainest(view)) is need else filled(same, view)
        )
    return cells


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True)
class Called(Need):
    """A user's own function, called on each group's rows."""

    kept: ClassVar[str] = ROWS
    function: Callable[..., Any]

    def call(self, view: View, rows: Any) -> Any:
        arrays = (view.truth.column, view.predicted, view.weights)
        y, p, weights = (_read_only(as_array(take_rows(each, rows))) for each in arrays)
        return (
            self.function(y, p) if weights is None else self.function(y, p, sample_weight=weights)
        )

    def fill(self, view: View) -> Cells:
        return Cells(objects([self.call(view, rows) for rows in view.segments.slices()]))


def _read_only(array: Any) -> Any:
    """Other metrics, and the caller, share these rows."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array
