"""The difference between each of some pairs of models: its interval and p-value, one by one."""

import math
from typing import NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inference.analysis import DEFAULT_RESAMPLES, Analysis, described
from fastmetrics.inputs.containers import objects

_CELLS_AT_ONCE = 1 << 18


class Differences(NamedTuple):
    """Each field has an entry for each pair."""

    difference: Array
    low: Array
    high: Array
    standard_error: Array
    n_undefined: Array
    note: Array
    pvalue: Array
    pvalue_floor: Array
    by_t: Array  # the p-value of Student's t alone, which has no floor


def pseudo_values(estimates: Array, jackknifed: Array, copies: Array) -> Array:
    """One number for each unit, whose mean is about the estimate."""
    with np.errstate(invalid="ignore"):
        changes = estimates[:, None] - jackknifed
    return estimates[:, None] + (copies.sum() - 1) * np.where(np.isfinite(changes), changes, 0.0)


def sign_floor(units: Array | float) -> Array:
    """The p-value of a sign test in which all of so many units agree."""
    return np.minimum(0.5 ** (np.minimum(units, 99.0) - 1), 1.0)


def _contributors(analysis: Analysis, series: int, group: int, pairs: Array) -> Array:
    """In effect, how many units each difference comes from."""
    study, found = analysis.study, analysis.groups[group]
    estimates, (first, second), size = study.values[series, :, group], pairs.T, found.size
    pseudo = pseudo_values(estimates, found.jackknifed[series], found.copies)
    sizes = abs(pseudo[first] - pseudo[second])
    sizes /= sizes.max(axis=1, keepdims=True)
    counts = np.fmin((sizes @ found.copies) ** 2 / (sizes**2 @ found.copies), size.number)
    # A metric may ignore most rows, as recall does the negatives.
    moves = ~(abs(found.jackknifed[series] - estimates[:, None]) <= 1e-13 * abs(estimates[:, None]))
    active = (moves[first] | moves[second]) @ found.copies
    if not active.all():  # then the rows that count all agree
        is_binary = study.layout.task == "binary classification"
        hidden = study.trials(series, first[0], group) or (is_binary and size.rarest) or size.number
        active[active == 0] = hidden
    return np.minimum(counts, active)


def _of_some(analysis: Analysis, series: int, group: int, pairs: Array) -> Differences:
    found, (first, second), level = analysis.groups[group], pairs.T, analysis.level
    estimates = analysis.study.values[series, :, group]
    fields = estimates, found.resampled[series], found.jackknifed[series]
    own = analysis.distributions(
        found, (each[first] - each[second] for each in fields), abs(estimates[first])
    )
    leads, (low, high) = own.estimates, own.bounds(level, analysis.method)
    # Either model's bias may be what sets it apart, so t starts from the smaller lead.
    unbiased = 2 * leads - own.mean
    if series in found.inflation:
        inflation = np.nan_to_num(found.inflation[series]).mean(axis=1)
        unbiased = leads - (inflation[first] - inflation[second])
    least, most = np.minimum(leads, unbiased), np.maximum(leads, unbiased)
    by_t = own.two_sided(np.clip(0.0, least, most) / own.errors)
    by_t[own.is_flat] = abs(leads[own.is_flat]) <= own.tolerance[own.is_flat]
    pvalues = np.where(own.is_flat, by_t, own.pvalues(analysis.method))
    if analysis.method == "bca":
        # Between equal models the skew is chance, and correcting for it raises false alarms.
        widths, pvalues = own.critical(level) * own.errors, np.maximum(pvalues, by_t)
        low, high = np.fmin(low, least - widths), np.fmax(high, most + widths)
    resolution = min(2 / (max(analysis.resamples, DEFAULT_RESAMPLES) + 1), (1 - level) / 10)
    floors = np.maximum(sign_floor(_contributors(analysis, series, group, pairs)), resolution)
    pvalues = np.where(own.faulty, math.nan, np.maximum(pvalues, floors))
    pvalues[(low <= 0) & (high >= 0) & (pvalues <= 1 - level)] = math.nextafter(1 - level, 1)
    in_doubt = pvalues > 1 - level
    low, high = (
        np.where(in_doubt, np.minimum(low, 0), low),
        np.where(in_doubt, np.maximum(high, 0), high),
    )
    carried = analysis.carried[series, first, group] | analysis.carried[series, second, group]
    notes = objects(
        [described(own, *each) for each in zip(range(len(low)), low, carried, strict=True)]
    )
    by_t[own.faulty] = math.nan
    return Differences(leads, low, high, own.errors, own.undefined, notes, pvalues, floors, by_t)


def differences(analysis: Analysis, series: int, group: int, pairs: Array) -> Differences:
    """The first of each pair of models minus the second."""
    step = max(_CELLS_AT_ONCE // analysis.resamples, 1)
    with np.errstate(all="ignore"):
        parts = [
            _of_some(analysis, series, group, pairs[start : start + step])
            for start in range(0, len(pairs), step)
        ]
    return Differences._make(map(np.concatenate, zip(*parts, strict=True)))
