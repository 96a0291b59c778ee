"""Counts, sums and maxima by cell, with the same bits on every run.

Atomic additions of floats come out in any order. So values are scaled by their cell's largest, and
added as integers, which keeps 90 bits of each.
"""

import math
from typing import NamedTuple

import torch

from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.runtime import BLOCK, launch, programs_for
from fastmetrics.engines.devices import HostOnlyError

_SPREAD_CELLS = 1 << 17  # copies of a small table keep threads from queueing for one cell
_LIMB = 2.0**-30


class Cells(NamedTuple):
    """Each row's cell in a table of `shape`: its group, and two codes that count from `low`."""

    codes: tuple[torch.Tensor | None, torch.Tensor | None, torch.Tensor | None]
    shape: tuple[int, int, int]
    low: int = 0

    def _fill(self, values: torch.Tensor | None, scales: torch.Tensor | None) -> torch.Tensor:
        """As (limbs, copies, cells)."""
        codes = [None if each is None else each.contiguous() for each in self.codes]
        like, cells = next(each for each in codes if each is not None), math.prod(self.shape)
        copies, limbs = (
            max(min(_SPREAD_CELLS, len(like) // 64) // cells, 1),
            1 if scales is None else 3,
        )
        table = like.new_zeros(limbs * copies * cells + 1, dtype=torch.int64)
        arrays, sizes = (
            (*codes, values, scales, table, table[-1:]),
            (len(like), self.low, *self.shape),
        )
        launch(kernels.add_by_cell, (programs_for(len(like)),), *arrays, *sizes, copies, BLOCK)
        if scales is None and table[-1].item():
            raise HostOnlyError
        return table[:-1].view(limbs, copies, cells)

    def counts(self) -> torch.Tensor:
        return self._fill(None, None)[0].sum(0).view(self.shape)

    def largest(self, values: torch.Tensor) -> torch.Tensor:
        """The largest absolute value, or NaN if there is one."""
        return self._fill(values.contiguous(), None)[0].amax(0).view(torch.float64).view(self.shape)

    def sums(self, values: torch.Tensor | None) -> torch.Tensor:
        """In float64. Without `values` it counts. A value that is not finite spoils its cell."""
        if values is None:
            return self.counts().double()
        largest = self.largest(values := values.contiguous()).view(-1)
        exponents = (largest.view(torch.int64) >> 52).clamp_(1, 2044)
        scales = ((2045 - exponents) << 52).view(torch.float64)
        first, second, third = self._fill(values, scales).sum(1).double()
        totals = (first + (second + third * _LIMB) * _LIMB) * _LIMB / scales
        return torch.where(largest < 2.0**1021, totals, math.nan).view(self.shape)
