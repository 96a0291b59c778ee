"""Resamples and jackknife samples, as tables of how often each unit is in each of them.

A unit is a row, a cluster, a block of those, or a cell of identical rows. Tables depend on the seed
and the data's size alone, never on the number of threads.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels import draws as kernels
from fastmetrics.engines.cpu.rows import count_spans, map_spans
from fastmetrics.engines.groups import Groups
from fastmetrics.errors import InvalidArgumentError

JACKKNIFE_BLOCKS = 200


def entropy_from(rng: Any) -> list[int]:
    """`rng` is anything that `numpy.random.default_rng` takes."""
    try:
        return np.random.default_rng(rng).integers(2**32, size=4).tolist()
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(
            f"rng is {rng!r}, but must be a seed from 0, a Generator or None."
        ) from error


def generator(entropy: list[int], *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=stream))


def deal(count: int, blocks: int, rng: np.random.Generator) -> Groups:
    """`count` things at random, in blocks of equal size."""
    codes, sizes = np.empty(count, np.int32), np.zeros((count_spans(count), blocks), np.int64)
    first, second = rng.integers(2**63, size=2).tolist()
    map_spans(lambda at, i, j: kernels.deal(codes, i, j, sizes[at], first), count, len(sizes))
    wanted = count // blocks + (np.arange(blocks) < count % blocks)
    kernels.even_out(codes, sizes.sum(axis=0) - wanted, second)
    return Groups(blocks, codes, sizes=wanted)


class Design(NamedTuple):
    """Units are numbered by stratum; those of stratum s run from ``strata[s]`` to the next."""

    strata: Array
    multiplicity: Array | None = None  # rows in each unit, when units are cells

    @property
    def units(self) -> int:
        return int(self.strata[-1])

    @property
    def draws(self) -> int:
        """Independent observations."""
        return self.units if self.multiplicity is None else int(self.multiplicity.sum())

    def whole(self) -> Array:
        """The table of the data itself, in the type that resamples have."""
        if self.multiplicity is None:
            return np.ones((self.units, 1), np.uint8)
        return self.multiplicity[:, None].astype(np.float64)

    def resamples(self, rng: np.random.Generator, lanes: int) -> Array:
        if self.multiplicity is None:
            return self._of_single_units(rng, lanes)
        frequencies = np.empty((self.units, lanes))
        for low, high in itertools.pairwise(self.strata.tolist()):
            frequencies[low:high] = _multinomial(rng, self.multiplicity[low:high], lanes)
        return frequencies

    def _of_single_units(self, rng: np.random.Generator, lanes: int) -> Array:
        """First how many draws fall in each block of units, and then where in the block."""
        bounds = np.union1d(self.strata, np.arange(0, self.units, kernels.BLOCK_UNITS))
        sizes, firsts = np.diff(bounds), bounds.searchsorted(self.strata)
        totals = np.repeat(sizes[:, None], lanes, axis=1)
        for stratum in np.flatnonzero(np.diff(firsts) > 1):
            own = slice(firsts[stratum], firsts[stratum + 1])
            totals[own] = _multinomial(rng, sizes[own], lanes)
        frequencies = np.empty((self.units, lanes), np.uint8)  # 256 draws of one unit never happen
        kernels.draw_in_blocks(bounds, totals, int(rng.integers(2**63)), frequencies)
        return frequencies


def _multinomial(rng: np.random.Generator, sizes: Array, lanes: int) -> Array:
    return rng.multinomial(sizes.sum(), sizes / sizes.sum(), lanes).T


class Jackknife:
    """Deletes each unit in turn, or each of at most JACKKNIFE_BLOCKS random blocks of them."""

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.cells = design.multiplicity
        self.count = min(design.units, JACKKNIFE_BLOCKS)
        self.copies = np.ones(self.count)  # how many deletions each sample stands for
        if self.cells is None:
            # Dealing out each stratum in random order keeps every block's strata in proportion.
            self.blocks = np.resize(np.arange(self.count, dtype=np.uint8), design.units)
            for low, high in itertools.pairwise(design.strata.tolist()):
                rng.shuffle(self.blocks[low:high])
        elif design.units == self.count:
            self.deleted: Array = np.eye(self.count)
            self.copies = self.cells.astype(np.float64)
        else:
            self.deleted = rng.multinomial(self.cells, np.full(self.count, 1 / self.count))

    def samples(self, start: int, stop: int) -> Array:
        if self.cells is None:
            return (self.blocks[:, None] != np.arange(start, stop, dtype=np.uint8)).view(np.uint8)
        return np.subtract(
            self.cells[:, None], self.deleted[:, start:stop], dtype=np.float64, order="C"
        )
