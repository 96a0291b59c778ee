"""Sorts rows by descending score within lists, as packed keys, and reads statistics off them."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.bins import BINS, bin_of_score
from fastmetrics.engines.cpu.kernels.ranks import VALUES
from fastmetrics.engines.cpu.sorted_lists import Curve
from fastmetrics.engines.cuda import kernels
from fastmetrics.engines.cuda.arrays import CudaArray, PresumedMarks, tensor_of, wrapped
from fastmetrics.engines.cuda.cells import Cells
from fastmetrics.engines.cuda.programs import program_of
from fastmetrics.engines.cuda.runtime import BLOCK, constants, download, launch, programs_for
from fastmetrics.engines.cuda.sums import codes_of, terms_of
from fastmetrics.engines.devices import HostOnlyError, host_only
from fastmetrics.engines.groups import Groups
from fastmetrics.engines.terms import Statistic

LIST_ROWS = 1 << 27  # short lists are sorted together, up to this many rows
SORTED_ROWS = 2**31 - 1  # the most that PyTorch sorts


class Packing(NamedTuple):
    """Maps scores to the integers below `span`, in reverse order.

    They follow the scores' bits, less the gap between zero and the `least` other size. So float32
    scores of both signs nearly always leave room for a label in 32 bits.
    """

    dtype: Any
    least: int
    top: int
    span: int

    @classmethod
    def of(cls, scores: CudaArray) -> "Packing":
        facts: Any = scores.facts
        dtype = np.float32 if scores.dtype.kind == "f" and scores.itemsize <= 4 else np.float64
        sizes = np.abs(np.array([facts.least, facts.low, facts.high], dtype))
        least, *ends = sizes.view(f"i{sizes.itemsize}").tolist()
        bottom, top = (
            (bits - least + 1) * (1 if end > 0 else -1) if end else 0
            for bits, end in zip(ends, facts[:2], strict=True)
        )
        return cls(dtype, least, top, top - bottom + 1)

    def scores(self, places: Array) -> Array:
        signed = self.top - places
        bits = np.where(signed != 0, abs(signed) + (self.least - 1), 0)
        sizes = bits.astype(f"i{np.dtype(self.dtype).itemsize}").view(self.dtype)
        return np.where(signed < 0, -sizes, sizes).astype(np.float64)


_FROM_ZERO = Packing(np.float32, 1, 0x7F7FFFFF, 0x7F800000)  # any finite float32 from 0


def _run_sizes(keys: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, list[Any]]:
    """The distinct keys, and their weights as sums of integers times units.

    Running sums of integers are exact, and so come out the same on every run.
    """
    keys, order = keys.sort()
    keys, counts = keys.unique_consecutive(return_counts=True)
    rest, ends, limbs = weights[order].double(), counts.cumsum(0) - 1, list[Any]()
    bits, unit = 62 - len(rest).bit_length(), 2.0 ** math.frexp(rest.max().item())[1]
    while not limbs or rest.any():
        if len(limbs) == 6 or not 2.0**-400 < unit < 2.0**200:
            raise HostOnlyError
        unit *= 2.0**-bits
        digits = (rest / unit).floor_()
        rest -= digits * unit
        sums = digits.long().cumsum(0)[ends]
        limbs.append((sums.diff(prepend=sums.new_zeros(1)), unit))
    return keys, limbs


class SortedKeys:
    """Serves as the CPU's `SortedLists`. `reached` has (fp, tp) down to each distinct key."""

    fold_by_rival = host_only

    def __init__(self, keys: torch.Tensor, weights: Any, packing: Packing, count: int) -> None:
        self.packing, self.count, self.weights, self.lists = packing, count, weights, None
        self.distinct: Array | None = None  # the scores, if their ranks stood in for them
        if weights is None:
            self.keys, sizes = keys.unique(return_counts=True)  # it sorts the keys alone
            self.limbs = [(sizes, 1.0)]
        else:
            self.keys, self.limbs = _run_sizes(keys, weights)
        self.bounds = [len(keys)]
        if weights is None and count == 1:
            grid, size = (programs_for(len(sizes)),), len(sizes)
            launch(kernels.shift_by_label, grid, self.keys, sizes, size, BLOCK)
            self.reached = sizes.cumsum(0).view(torch.int32).view(-1, 2)
            self.totals = self.reached[-1:]
        else:
            self._accumulate()

    def _places(self, keys: Any) -> Any:
        return (keys >> 1) + (1 << (8 * self.keys.element_size() - 2))

    def _accumulate(self) -> None:
        lists = self._places(self.keys.long()) // self.packing.span
        starts = torch.searchsorted(lists, torch.arange(self.count + 1, device=lists.device))
        positive, reached, totals = (self.keys & 1).long(), 0.0, 0.0
        for sizes, unit in reversed(self.limbs):
            ones, sides, ends = sizes * positive, [], []
            for own in (sizes - ones, ones):
                running = torch.cat([own.new_zeros(1), own.cumsum(0)])
                bases = running[starts]
                sides.append(running[1:] - bases[lists] if self.count > 1 else running[1:])
                ends.append(bases.diff())
            reached = reached + torch.stack(sides, 1).double() * unit
            totals = totals + torch.stack(ends, 1).double() * unit
        self.reached, self.totals = reached, totals
        self.lists = lists if self.count > 1 else None

    def _fold(self, statistic: Statistic) -> Any:
        program, size = program_of(statistic.term, 6, statistic.parameter), len(self.keys)
        programs, table = programs_for(size), constants(self.keys.device, *program.constants)
        out = table.new_empty(programs if self.lists is None else size)
        arrays = self.keys, self.reached, self.lists, self.totals, table, out
        launch(
            kernels.fold_runs, (programs,), *arrays, size, program.steps, statistic.largest, BLOCK
        )
        if self.lists is None:
            return (out.amax if statistic.largest else out.sum)(0, keepdim=True)
        cells = Cells((self.lists, None, None), (self.count, 1, 1))
        return (cells.largest(out.clamp_(min=0)) if statistic.largest else cells.sums(out)).view(-1)

    def fold(self, statistics: tuple[Statistic, ...]) -> Array:
        found = download(torch.column_stack([self.totals, *map(self._fold, statistics)]))
        fields = np.zeros((self.count, VALUES + len(statistics)))
        fields[:, :2], fields[:, VALUES:] = found[:, 1::-1], found[:, 2:]
        return fields

    def _entries(self, keys: torch.Tensor) -> tuple[Array, Array]:
        """Their lists and scores."""
        lists, places = np.divmod(download(self._places(keys.long())), self.packing.span)
        scores = self.packing.scores(places)
        return lists, scores if self.distinct is None else self.distinct[scores.astype(np.int64)]

    def curves(self) -> list[Curve]:
        runs = self.keys | 1
        ends = torch.cat([runs[1:] != runs[:-1], runs.new_ones(1, dtype=torch.bool)])
        (lists, scores), reached = self._entries(self.keys[ends]), self.reached[ends]
        fps, tps = download(reached.T.double().contiguous())
        cuts = lists.searchsorted(np.arange(1, self.count))
        pieces = zip(*(np.split(each, cuts) for each in (tps, fps, scores)), strict=True)
        return [Curve(*map(np.append, (0.0, 0.0, math.inf), own)) for own in pieces]

    def collapsed(self) -> tuple[Array, Array, Array, Array]:
        (lists, scores), positive = self._entries(self.keys), download(self.keys & 1).astype(bool)
        weights: Any = sum(download(sizes) * unit for sizes, unit in reversed(self.limbs))
        if self.weights is None and self.count == 1:
            weights = weights * np.where(positive, 2.0**-32, 1.0)
        return scores, positive, weights, lists


def _packed(scores: CudaArray, positive: Any, lists: Groups | None, packing: Packing) -> Any:
    """The keys, or None if the packing does not fit a score."""
    values, codes = scores.tensor, codes_of(lists, scores.device)
    marks = tensor_of(
        positive.labels if type(positive) is PresumedMarks else positive, scores.device
    )
    is_narrow = (1 if lists is None else lists.count) * packing.span <= 2**31
    keys = values.new_empty(len(values), dtype=torch.int32 if is_narrow else torch.int64)
    strays, grid = values.new_zeros(2, dtype=torch.int64), (programs_for(len(keys)),)
    arrays = values, marks.contiguous(), None if codes is None else codes.contiguous(), keys, strays
    launch(kernels.pack_keys, grid, *arrays, len(keys), values.stride(0), *packing[1:], BLOCK)
    misfits, are_stray = strays.tolist()
    if are_stray:
        raise HostOnlyError
    return None if misfits else keys


def sort_scores(
    scores: CudaArray,
    positive: Any,
    weights: Any,
    lists: Groups | None = None,
    folds_only: bool = False,
) -> SortedKeys | None:
    count, distinct, packing, keys = 1 if lists is None else lists.count, None, _FROM_ZERO, None
    if len(scores) > SORTED_ROWS:
        raise HostOnlyError
    if scores.dtype.kind == "f" and scores.itemsize <= 4 and "facts" not in vars(scores):
        keys = _packed(scores, positive, lists, packing)  # probabilities need no survey
    if keys is None:
        if scores.facts is None:
            return None
        if count * (packing := Packing.of(scores)).span >= 2**63:
            found, ranks = (scores.tensor.double() + 0.0).unique(return_inverse=True)
            scores = CudaArray(ranks.double() if len(found) > 2**24 else ranks.float())
            distinct, packing = download(found), Packing.of(scores)
        if (
            count * packing.span >= 2**63
            or (keys := _packed(scores, positive, lists, packing)) is None
        ):
            raise HostOnlyError
    if weights is not None:
        facts, weights = (weights := wrapped(weights, scores.device)).facts, weights.tensor
        if facts is None or facts.low < 0 or not facts.high:
            raise HostOnlyError
        if not facts.low:
            keys, weights = keys[counts := weights != 0], weights[counts]
    found = SortedKeys(keys, weights, packing, count)
    found.distinct = distinct
    return found


def _bin(y: float, p: float, _: float) -> float:
    return bin_of_score(y)


def bin_scores(scores: CudaArray, positive: Any, weights: Any) -> CudaArray | None:
    own = scores.facts if weights is None else wrapped(weights, scores.device).facts
    if scores.facts is None or own is None or (weights is not None and own.low < 0):
        return None
    return CudaArray(terms_of(scores.tensor, None, _bin, 0.0, dtype=torch.float32))


def count_bins(scores: CudaArray, positive: Any, weights: Any) -> tuple[Array, Array, Array] | None:
    if (bins := bin_scores(scores, positive, weights)) is None:
        return None
    cells = Cells((None, bins.tensor, tensor_of(positive, bins.device)), (1, BINS, 2))
    table = cells.sums(tensor_of(weights, bins.device)).view(-1)
    used = table.nonzero()[:, 0]
    found = download(used)
    return (found >> 1).astype(np.float32), (found & 1).astype(bool), download(table[used])
