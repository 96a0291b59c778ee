"""Runs or folds as the unit of evidence: Student's t, in the forms that each calls for."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fastmetrics.basics import Array
from fastmetrics.inference.differences import Differences, sign_floor
from fastmetrics.inference.draws import generator
from fastmetrics.inference.families import Family
from fastmetrics.inference.verdicts import Contest, judge
from fastmetrics.leaderboards.entries import Scores
from fastmetrics.leaderboards.findings import Findings, Question

_DRAWS, _MANY = 16_000, 1e6
_STEADY = "The difference is the same in every run, so its p-value is a sign test's."
_MULTIPLICITY = "pairs are adjusted by step-down max-t, and ties with the best by Hsu's method."


class Spread(NamedTuple):
    variance: Array
    freedom: Array

    @classmethod
    def summed(
        cls, parts: list[tuple[Array, Array | float]], least: Array | float = 0.0
    ) -> "Spread":
        """Satterthwaite's, for independent (variance, freedom) `parts`. Some may subtract."""
        total = np.maximum(sum(variance for variance, _ in parts), least)
        scale = np.where(total > 0, total, 1.0)
        doubt = sum((variance / scale) ** 2 / freedom for variance, freedom in parts)
        return cls(total, np.maximum(1 / np.maximum(doubt, 1e-12), 1.0))

    def half_width(self, level: float) -> Array:
        return special.stdtrit(self.freedom, (1 + level) / 2) * np.sqrt(self.variance)


def t_differences(
    leads: Array, spread: Spread, level: float, scale: float, floors: Array
) -> Differences:
    """`floors` are the p-values of leads that never vary, and `scale` the size of the values."""
    errors = np.sqrt(spread.variance)
    is_flat, is_zero = errors <= 1e-14 * scale, abs(leads) <= 1e-14 * scale
    by_t = 2 * special.stdtr(spread.freedom, -abs(leads) / np.where(is_flat, 1.0, errors))
    by_t, floors = np.where(is_flat, 1.0 * is_zero, by_t), floors * (is_flat & ~is_zero)
    half = np.where(is_flat, math.nan, spread.half_width(level))
    notes, none = np.array([None, _STEADY])[1 * (floors > 0)], np.zeros(len(leads), int)
    pvalues = np.maximum(by_t, floors)
    return Differences(
        leads, leads - half, leads + half, errors, none, notes, pvalues, floors, by_t
    )


def _found(
    by_run: list[Array],
    own: Spread,
    between: Callable[[Array, Array], tuple[Spread, Array]],
    family: Family,
    question: Question,
) -> Findings:
    """`own` is of each model's mean. `between` gives that of some pairs, and their floors."""
    means, half = np.array([each.mean() for each in by_run]), own.half_width(question.level)

    def differences(pairs: Array) -> Differences:
        spread, floors = between(*pairs.T)
        leads = means[pairs[:, 0]] - means[pairs[:, 1]]
        return t_differences(leads, spread, question.level, abs(means).max(), floors)

    fields = {
        "value": means,
        "low": means - half,
        "high": means + half,
        "standard_error": np.sqrt(own.variance),
        "note": np.full(len(means), None),
        "sd": np.array([each.std(ddof=1) for each in by_run]),
        "n": np.array([len(each) for each in by_run]),
    }
    merits = question.direction * means
    (verdict,) = judge([Contest(merits, differences, family)], question.pairs)
    return Findings(fields, merits, verdict)


def _counted(sizes: Array, noun: str) -> str:
    return (
        " to ".join(f"{each:,}" for each in dict.fromkeys((sizes.min(), sizes.max()))) + f" {noun}"
    )


def over_folds(scores: Scores, question: Question) -> Findings:
    """Training sets overlap, so the variance shrinks by less than 1 / k (Nadeau and Bengio)."""
    values, share = scores.values.reshape(len(question.models), -1), question.test_share or 0.0
    folds, ratio = values.shape[1], share / (1 - share)

    def spread(rows: Array) -> Spread:
        return Spread(
            rows.var(axis=1, ddof=1) * (1 / folds + ratio), np.full(len(rows), folds - 1.0)
        )

    def between(first: Array, second: Array) -> tuple[Spread, Array]:
        parts = [
            spread(values[first[at : at + 4096]] - values[second[at : at + 4096]])
            for at in range(0, len(first), 4096)
        ]
        return Spread._make(map(np.concatenate, zip(*parts, strict=True))), sign_floor(
            np.full(len(first), folds)
        )

    family = Family(values, np.ones(folds), _DRAWS, generator(question.entropy))
    method = (
        f"Means over {folds:,} folds that each test {share:.3g} of the rows, with "
        f"{question.percent()} "
        f"intervals and paired tests by Nadeau and Bengio's corrected t; {_MULTIPLICITY}"
    )
    found = _found(list(values), spread(values), between, family, question)
    return found._replace(evidence=f"{folds:,} folds", method=method)


def _by_cluster(values: Array, clusters: Array | None) -> Array:
    """Each run's deviations from its mean, summed by cluster and scaled to that mean's error."""
    shares = (values - values.mean(axis=1, keepdims=True)) / values.shape[1]
    if clusters is not None:
        shares = np.array([np.bincount(clusters, each) for each in shares])
    return shares * math.sqrt(shares.shape[1] / max(shares.shape[1] - 1, 1))


def over_runs(scores: Scores, question: Question) -> Findings:
    """Runs are not paired across models, but items are.

    The variance over runs and that over items both hold their interaction, which counts once.
    """
    by_model, items = scores.by_model(), scores.values.shape[1]
    by_run, runs = [each.mean(axis=1) for each in by_model], np.bincount(scores.owners)
    deviations = [_by_cluster(each, scores.clusters) for each in by_model]
    shared = np.array([each.mean(axis=0) for each in deviations])
    sizes = np.ones(items) if scores.clusters is None else np.bincount(scores.clusters)
    freedom = max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 1.0)
    of_runs = np.array([each.var(ddof=1) for each in by_run]) / runs
    of_both = np.array([each.var(axis=0, ddof=1).sum() for each in deviations]) / runs
    products = shared @ shared.T

    def spread(of_items: Array, *models: Array) -> Spread:
        parts = [(of_runs[each], runs[each] - 1.0) for each in models]
        parts += [(-of_both[each], (runs[each] - 1.0) * freedom) for each in models]
        least = np.maximum(of_items, sum(of_runs[each] for each in models))
        return Spread.summed([*parts, (of_items, freedom)], least)

    def between(first: Array, second: Array) -> tuple[Spread, Array]:
        of_items = products[first, first] + products[second, second] - 2 * products[first, second]
        floors = 2 / special.comb(runs[first] + runs[second], runs[first])
        return spread(np.maximum(of_items, 0.0), first, second), floors

    # Only the correlations are wanted of the rotations here, which a wide, empty column ensures.
    axes = np.hstack(
        (np.diag(np.sqrt(np.maximum(of_runs - of_both, 0.0))), shared, 0 * runs[:, None])
    )
    copies = np.append(np.ones(axes.shape[1] - 1), _MANY)
    family = Family(axes, copies, _DRAWS, generator(question.entropy))
    own = spread(products.diagonal(), np.arange(len(runs)))
    evidence, source = _counted(runs, "runs"), "Welch's t over the runs"
    if items > 1:
        units = "items" if scores.clusters is None else "clusters"
        evidence += f" of {items:,} items" + f" in {len(sizes):,} clusters" * (units == "clusters")
        source = f"Student's t on the variance over both runs and {units}"
    method = (
        f"Means over {evidence}, with {question.percent()} intervals and tests by {source}; "
        f"{_MULTIPLICITY}"
    )
    return _found(by_run, own, between, family, question)._replace(evidence=evidence, method=method)
