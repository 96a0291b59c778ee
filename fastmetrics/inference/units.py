"""Chooses the units in which one group's rows are resampled, and counts what they are worth."""

import itertools
from typing import NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu.encoding import rows_by_code, translate
from fastmetrics.engines.groups import Groups
from fastmetrics.inference.dependence import Dependence
from fastmetrics.inference.draws import Design, deal
from fastmetrics.inputs.classes import Encoded, encode, take_rows
from fastmetrics.states.state import Sample
from fastmetrics.states.sums import Totals

MAX_UNITS, BLOCKS = 10_000, 2048  # more rows or clusters than that are dealt into so many blocks
ROWS_A_KIND = 8  # with fewer, drawing over kinds of row gains nothing
_BLOCKS_A_STRATUM = 64


class Rows(NamedTuple):
    """One group's rows, and all that bears on drawing them."""

    places: Array | slice
    number: int
    weights: Array | None = None
    dependence: Dependence | None = None
    classes: Encoded | None = None
    kinds: Array | None = None  # equal for rows that count alike
    stratify: bool = False
    noun: str = "rows"


class Size(NamedTuple):
    """The independent observations. Where they weigh unequally, `effective` is Kish's count."""

    number: int  # of those that have weight
    effective: float
    noun: str
    rarest: float | None = None  # the effective rows of the truth's smallest class
    blocks: int | None = None


class Units(NamedTuple):
    sample: Sample
    design: Design
    size: Size


def _effective(weights: Array, groups: Groups | None = None) -> Array:
    if not 1e-100 < (largest := weights.max()) < 1e100:
        weights = weights / (largest or 1.0)
    sums = Totals.of(cpu.sum_terms(weights, None, weights, groups, terms.truth))
    return np.ravel(np.square(sums.weight) / np.where(sums.loss, sums.loss, 1.0))


def size_of(weights: Array, noun: str, rarest: float | None = None) -> Size:
    return Size(int(np.count_nonzero(weights)), _effective(weights).item(), noun, rarest)


def unit_weights(sample: Sample) -> Array:
    units, weights = sample.units, sample.weights
    if weights is None:
        return units.sizes.astype(np.float64)
    return Totals.of(cpu.sum_terms(weights, None, None, units, terms.truth)).loss[:, 0]


def _rarest(rows: Rows) -> float | None:
    if rows.classes is None:
        return None
    classes, codes = rows.classes
    if rows.weights is None and codes.dtype == bool:
        return min(ones := int(np.count_nonzero(codes)), len(codes) - ones)
    groups = Groups(max(len(classes), 2), codes.view(np.uint8) if codes.dtype == bool else codes)
    sizes = groups.sizes if rows.weights is None else _effective(rows.weights, groups)
    return float(sizes.min() if len(classes) <= 2 else sizes[sizes > 0].min(initial=len(codes)))


def _strata(classes: Encoded) -> tuple[Array, Array]:
    found, codes = encode(classes.codes, "y_true")
    return rows_by_code(codes, len(found))


def _by_kind(rows: Rows) -> tuple[Sample, Design] | None:
    """One row of each kind, and how many it stands for."""
    if rows.kinds is None:
        return None
    found, kinds = encode(rows.kinds, "rows")
    if len(found) * ROWS_A_KIND > rows.number:
        return None
    order, bounds = rows_by_code(kinds, len(found))
    firsts, multiplicity, strata = order[bounds[:-1]], np.diff(bounds), np.array([0, len(found)])
    if rows.stratify:
        order, strata = _strata(take_rows(rows.classes, firsts))
        firsts, multiplicity = firsts[order], multiplicity[order]
    places = firsts if isinstance(rows.places, slice) else rows.places[firsts]
    return Sample(places, Groups(len(found), each=1), None), Design(strata, multiplicity)


def _by_stratum(rows: Rows, classes: Encoded, rng: np.random.Generator) -> tuple[Groups, Array]:
    (order, bounds), codes = _strata(classes), np.empty(rows.number, np.int32)
    if rows.number <= MAX_UNITS:
        codes[order] = np.arange(rows.number)
        return Groups(rows.number, codes), bounds
    strata, blocks = [0], max(BLOCKS // (len(bounds) - 1), _BLOCKS_A_STRATUM)
    for low, high in itertools.pairwise(bounds.tolist()):
        own = deal(high - low, blocks, rng) if high - low > blocks else Groups(high - low, each=1)
        codes[order[low:high]] = strata[-1] + own.codes
        strata.append(strata[-1] + own.count)
    return Groups(strata[-1], codes), np.array(strata)


def choose_units(rows: Rows, rng: np.random.Generator) -> Units:
    """With times, the units are short stretches, which the caller may join."""
    strata, rarest = None, _rarest(rows)
    if rows.dependence is not None:
        units = rows.dependence.units()
        noun = "stretches of time" if rows.dependence.in_time else "clusters"
        size = size_of(unit_weights(Sample(rows.places, units, rows.weights)), noun, rarest)
        if (count := units.count) > MAX_UNITS:
            units = Groups(BLOCKS, translate(units.codes, deal(count, BLOCKS, rng).codes))
    else:
        size = Size(count := rows.number, count, rows.noun, rarest)
        size = size if rows.weights is None else size_of(rows.weights, rows.noun, rarest)
        if by_kind := _by_kind(rows):
            return Units(*by_kind, size)
        if rows.stratify and rows.classes is not None:
            units, strata = _by_stratum(rows, rows.classes, rng)
        else:
            units = deal(count, BLOCKS, rng) if count > MAX_UNITS else Groups(count, each=1)
    return Units(
        Sample(rows.places, units, rows.weights),
        Design(np.array([0, units.count]) if strata is None else strata),
        size._replace(blocks=units.count if units.count < count else None),
    )
