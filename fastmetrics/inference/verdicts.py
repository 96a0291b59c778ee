"""From the pairs' differences to verdicts that allow for all the pairs, groups and classes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inference.differences import Differences
from fastmetrics.inference.families import Family, across


class Contest(NamedTuple):
    """The models on one metric, in one group."""

    merits: Array  # higher is better; all NaN if no direction is
    differences: Callable[[Array], Differences]  # of the (pairs, 2) models given
    family: Family
    no_verdict: str | None = None  # why the data could show no difference, however plain


class Verdict(NamedTuple):
    pairs: Differences
    adjusted: Array
    versus_best: Array  # for each model, the adjusted p-value that it is no worse than the best
    no_verdict: str | None

    def tied(self, alpha: float) -> list[bool | None]:
        unknown = np.isnan(self.versus_best) | (self.versus_best > alpha) & bool(self.no_verdict)
        tied = (self.versus_best > alpha).tolist()
        return [None if doubt else each for each, doubt in zip(tied, unknown, strict=True)]


def _versus_best(contest: Contest, pairs: Array, adjusted: Array, contests: int) -> Array:
    merits = contest.merits
    found, ranked = np.full(len(merits), math.nan), np.flatnonzero(~np.isnan(merits))
    if len(ranked) < 2:
        return found
    best = ranked[merits[ranked].argmax()]
    others = ranked[ranked != best]
    own = contest.differences(np.column_stack((others, np.full(len(others), best))))
    for model, pvalue, by_t in zip(others, own.pvalue, own.by_t, strict=True):
        if not math.isnan(pvalue):
            chance = contest.family.against_all(model, ranked[ranked != model], by_t[None], 1)
            found[model] = min(max(chance.item() * contests, pvalue), 1.0)
    # A pair that differs among all the pairs is not tied either.
    with_best = (pairs == best).any(axis=1)
    rivals = pairs[with_best].sum(axis=1) - best
    found[rivals] = np.minimum(found[rivals], adjusted[with_best])
    # The best of many equal models leads by luck, so first some pair must differ among them all.
    if len(pairs) == len(merits) * (len(merits) - 1) // 2 and not np.isnan(adjusted).all():
        found = np.maximum(found, np.nanmin(adjusted))
    found[merits == merits[best]] = 1.0
    return found


def judge(contests: Sequence[Contest], pairs: Array) -> list[Verdict]:
    """All the `pairs` of all the `contests` are one family."""
    found = [contest.differences(pairs) for contest in contests]
    within = [c.family.step_down(pairs, own.by_t) for c, own in zip(contests, found, strict=True)]
    verdicts = []
    for contest, own, by_t in zip(contests, found, across(within), strict=True):
        # The floor is the chance that all units agree, which is one event for every pair.
        adjusted = np.maximum(by_t, own.pvalue)
        versus_best = _versus_best(contest, pairs, adjusted, len(contests))
        verdicts.append(Verdict(own, adjusted, versus_best, contest.no_verdict))
    return verdicts


def pair_records(verdict: Verdict, pairs: Array, models: Sequence[Any]) -> list[dict[str, Any]]:
    own = verdict.pairs
    columns = {
        "model": [models[index] for index in pairs[:, 0]],
        "other": [models[index] for index in pairs[:, 1]],
        "difference": own.difference.tolist(),
        "pvalue": own.pvalue.tolist(),
        "pvalue_adjusted": verdict.adjusted.tolist(),
    }
    for key in ("pvalue_floor", "low", "high", "standard_error", "n_undefined", "note"):
        columns[key] = getattr(own, key).tolist()
    if verdict.no_verdict:
        columns["note"] = [f"{verdict.no_verdict} {note or ''}".strip() for note in own.note]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
