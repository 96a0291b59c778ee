"""Data sets as the unit of evidence: mean ranks, and the tests that Demšar (2006) recommends."""

import functools
import math

import numpy as np
from scipy import special, stats

from fastmetrics.basics import Array
from fastmetrics.inference.differences import Differences, sign_floor
from fastmetrics.inference.families import across
from fastmetrics.inference.tables import Significance
from fastmetrics.inference.verdicts import Verdict
from fastmetrics.leaderboards.findings import Findings, Question
from fastmetrics.leaderboards.runs import Spread

_MOST_EXACT = 50  # data sets


def rounded(values: Array, scale: Array | float) -> Array:
    """So that means which differ only by the order of their sums tie."""
    unit = 10.0 ** (np.floor(np.log10(np.where(scale, scale, 1.0))) - 12)
    return np.round(values / unit) * unit


def friedman(ranks: Array) -> Significance:
    """Of (models, data sets) `ranks`, with the correction for ties."""
    offsets = ranks - (len(ranks) + 1) / 2
    if not (scatter := np.square(offsets).sum()):
        return Significance(0.0, 1.0)
    statistic = (len(ranks) - 1) * np.square(offsets.sum(axis=1)).sum() / scatter
    return Significance(float(statistic), float(special.chdtrc(len(ranks) - 1, statistic)))


@functools.cache
def critical_difference(models: int, datasets: int, level: float) -> float:
    """Nemenyi's: mean ranks that lie further apart differ."""
    spread = math.sqrt(models * (models + 1) / (12 * datasets))
    return float(stats.studentized_range.ppf(level, models, math.inf) * spread)


@functools.lru_cache(maxsize=1024)
def _chances_up_to(doubled_ranks: tuple[int, ...]) -> Array:
    """Of each doubled sum of the ranks that have one sign, if signs are random."""
    chances = np.zeros(sum(doubled_ranks) + 1)
    chances[0] = 1.0
    for rank in doubled_ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return chances.cumsum()


def wilcoxon(leads: Array) -> float:
    """The two-sided p-value of the signed-rank test. Zeros are dropped."""
    leads = leads[leads != 0]
    ranks = stats.rankdata(abs(leads))
    least = min(ranks[leads > 0].sum(), ranks[leads < 0].sum())
    if len(leads) > _MOST_EXACT:
        return float(2 * special.ndtr((least - ranks.sum() / 2) / math.sqrt(ranks @ ranks / 4)))
    doubled = tuple(np.sort(2 * ranks).astype(int).tolist())
    return min(2 * _chances_up_to(doubled)[int(2 * least)], 1.0)


def _walsh_bounds(leads: Array, alpha: float) -> tuple[float, float]:
    """Hodges and Lehmann's interval, of the shifts that the signed-rank test does not reject."""
    count, (first, second) = len(leads), np.triu_indices(len(leads))
    if count > _MOST_EXACT:
        spread = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
        place = math.floor(len(first) / 2 + special.ndtri(alpha / 2) * spread)
    else:
        chances = _chances_up_to(tuple(range(2, 2 * count + 1, 2)))[::2]
        place = int(chances.searchsorted(alpha / 2, side="right")) - 1
    if place < 0:
        return math.nan, math.nan
    means = np.partition((leads[first] + leads[second]) / 2, (place, -1 - place))
    return means[place], means[-1 - place]


def _differences(values: Array, pairs: Array, alpha: float) -> Differences:
    leads = rounded(values[pairs[:, 0]] - values[pairs[:, 1]], abs(values).max(axis=0))
    means, pvalues = leads.mean(axis=1), np.array([wilcoxon(each) for each in leads])
    low, high = np.array([_walsh_bounds(each, alpha) for each in leads]).T
    reach = np.where(pvalues > alpha, 0.0, means)
    low, high = (
        np.minimum(low, np.minimum(means, reach)),
        np.maximum(high, np.maximum(means, reach)),
    )
    errors, none = leads.std(axis=1, ddof=1) / math.sqrt(values.shape[1]), np.zeros(len(pairs), int)
    notes = np.full(len(pairs), None)
    return Differences(means, low, high, errors, none, notes, pvalues, 0.0 * none, pvalues)


def _holm(pvalues: Array) -> Array:
    return np.concatenate(across(list(pvalues[:, None])))


def _needed(tests: int, alpha: float) -> int:
    """The data sets that must all agree for one of so many tests to be significant."""
    return math.ceil(1 + math.log2(tests / alpha))


def over_datasets(values: Array, question: Question) -> tuple[Findings, Significance, float]:
    """From (models, data sets) `values`. Also gives Friedman's test and the critical difference."""
    (models, count), pairs, alpha = values.shape, question.pairs, question.alpha
    ranks = stats.rankdata(-question.direction * rounded(values, abs(values).max(axis=0)), axis=0)
    mean_ranks, means, overall = ranks.mean(axis=1), values.mean(axis=1), friedman(ranks)
    found, critical = (
        _differences(values, pairs, alpha),
        critical_difference(models, count, question.level),
    )
    best = np.lexsort((-question.direction * means, mean_ranks))[0]
    with_best, versus_best = (pairs == best).any(axis=1), np.ones(models)
    # The best of many equal models leads by luck, so Friedman's test must first find a difference.
    gate = overall.pvalue if models > 2 else 0.0
    versus_best[pairs[with_best].sum(axis=1) - best] = np.maximum(
        _holm(found.pvalue[with_best]), gate
    )
    versus_best[mean_ranks == mean_ranks[best]] = 1.0
    reason, apart, by_rank = None, None, "those pairs"
    if sign_floor(count) * (models - 1) > alpha:
        reason = (
            f"Only {count} data sets: too few for a verdict on {models} models, which needs "
            f"{_needed(models - 1, alpha)}."
        )
    if sign_floor(count) * len(pairs) > alpha:
        apart = abs(mean_ranks[pairs[:, 0]] - mean_ranks[pairs[:, 1]]) > critical
        apart, by_rank = apart & (reason is None), "Nemenyi's critical difference"
        if reason is None:
            found.note[:] = (
                f"Among {len(pairs):,} pairs, an adjusted p needs "
                f"{_needed(len(pairs), alpha)} data sets to be significant."
            )
    spread = Spread(values.var(axis=1, ddof=1) / count, np.full(models, count - 1.0))
    fields = {
        "value": means,
        "low": means - spread.half_width(question.level),
        "high": means + spread.half_width(question.level),
        "standard_error": np.sqrt(spread.variance),
        "note": np.full(models, None),
        "sd": np.full(models, math.nan),
        "n": np.full(models, count),
        "mean_rank": mean_ranks,
    }
    method = (
        f"Models are ordered by mean rank over {count:,} data sets (Friedman's chi-squared "
        f"{overall.statistic:.1f}, p = {overall.pvalue:.2g}), and means have {question.percent()} "
        "t intervals over them; pairs, and ties with the best, are judged by Wilcoxon's "
        f"signed-rank test with Holm's correction, and intervals of ranks by {by_rank}."
    )
    verdict = Verdict(found, _holm(found.pvalue), versus_best, reason)
    return (
        Findings(fields, -mean_ranks, verdict, f"{count:,} data sets", method, apart),
        overall,
        critical,
    )
