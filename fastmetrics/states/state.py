"""What every kind of state can do. Each route through the package uses only these calls."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.lanes import Resampler
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import take_rows
from fastmetrics.inputs.reading import Settings


class Placing(NamedTuple):
    """For each of some parts, where its groups lie among the merged ones."""

    places: Sequence[Array]
    groups: int


class Sample(NamedTuple):
    """The `rows` of a batch that are resampled together, with the unit and weight of each."""

    rows: Array | slice
    units: Groups
    weights: Array | None

    def take(self, column: Any) -> Any:
        return take_rows(column, self.rows)

    def shrinks_to(self, cells: int) -> bool:
        """Whether so many cells for each unit are fewer than the rows."""
        return self.units.count * cells < len(self.units.codes)


class State:
    """Describes what a metric needs to know about rows. It is hashable, and holds no data.

    A *part* is what it keeps of some rows. Parts never change, share no memory with the rows, and
    merge. A part finishes as the *filled state*, which formulas take. With groups, both have a
    leading axis for them; a filled state of resamples has one for those.
    """

    scans: ClassVar[
        tuple[str, ...]
    ] = ()  # the fields of `Scan` that it needs of a matrix of scores
    needs_matrix = True  # False if those fields are all that it needs of one
    runs_on_devices = True
    signed_weights = True
    can_wait = True  # whether a stream may check its rows by their range, and read them later
    ranks_scores = False  # whether its parts are `KeptRanks`, which Dask splits by range of score

    def under(self, settings: Settings) -> "State":
        """The state that serves in its place in a table with these settings."""
        return self

    def limits(self) -> tuple[float, ...]:
        """Where a range of values that it takes may end, besides 0 and 1."""
        return ()

    def checks(self) -> Sequence[Callable[..., bool]]:
        """Kernels that say whether it takes rows, where no `limits` can; see `values_kernel`."""
        return ()

    @property
    def column_names(self) -> tuple[str, ...]:
        """The further columns that it needs of a batch."""
        return ()

    def fill(self, batch: Batch) -> Any:
        """The filled state of rows that are all at hand."""
        return self.finish(self.collect(batch))

    def collect(self, batch: Batch) -> Any:
        raise NotImplementedError

    def merge(self, parts: Sequence[Any], placing: Placing | None) -> Any:
        """By default, parts are arrays that add."""
        return combined(np.add, parts, placing)

    def size(self, part: Any) -> int:
        """Roughly the work of merging it."""
        return np.size(part)

    def finish(self, part: Any) -> Any:
        return part

    def resampler(self, batch: Batch, sample: Sample) -> Resampler:
        """A function from a table of frequencies to the filled state of each resample."""
        raise NotImplementedError

    def guessed(self, filled: Any) -> Any:
        """The filled state of a model that guesses. What it leaves undefined, the truth does."""
        return filled

    def row_kinds(self, batch: Batch) -> Array | None:
        """A code for each row that is equal where rows count alike, if few kinds are likely."""
        return None

    def joined(self, other: "State") -> "State | None":
        """One state that serves the formulas of both at less cost than two, if there is one."""
        return self if self == other else None


def combined(combine: Callable[..., Any], parts: Sequence[Any], placing: Placing | None) -> Any:
    """For `np.add`, or for `np.maximum` of values from 0."""
    if placing is None:
        return combine.reduce(parts)  # type: ignore[attr-defined]
    merged = np.zeros((placing.groups, *parts[0].shape[1:]), np.result_type(*parts, np.int64))
    for part, places in zip(parts, placing.places, strict=True):
        own = slice(None) if len(places) == placing.groups else places
        merged[own] = combine(merged[own], part)
    return merged
