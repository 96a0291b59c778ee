"""What any design of a leaderboard finds, and how it is asked."""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.inference.verdicts import Verdict


class Question(NamedTuple):
    models: list[Any]
    direction: int
    level: float
    entropy: list[int]
    resamples: int | None
    test_share: float | None

    @property
    def alpha(self) -> float:
        return 1 - self.level

    @property
    def pairs(self) -> Array:
        return np.column_stack(np.triu_indices(len(self.models), 1))

    def percent(self) -> str:
        return f"{100 * self.level:g}%"


class Findings(NamedTuple):
    """`fields` has an array for each of the models' records: value, low, high and so on.

    Without a `verdict` there are values alone.
    """

    fields: dict[str, Any]
    merits: Array  # by which models rank, from the highest
    verdict: Verdict | None = None
    evidence: str = ""  # such as "5 runs"
    method: str = ""
    apart: Array | None = None  # the pairs that differ in rank, if not by the verdict's p-values
    resamples: int | None = None

    def rank_bounds(self, question: Question) -> tuple[Array, Array]:
        """A model may be any place that the models which differ from it leave open."""
        assert self.verdict is not None
        apart = self.verdict.adjusted <= question.alpha if self.apart is None else self.apart
        first, second = question.pairs[apart].T
        leads, count = np.sign(self.merits[first] - self.merits[second]), len(self.merits)
        winners, losers = (
            np.append(a[leads > 0], b[leads < 0]) for a, b in ((first, second), (second, first))
        )
        beaten = [each is False for each in self.verdict.tied(question.alpha)]
        low = 1 + np.maximum(np.bincount(losers, minlength=count), beaten)
        return low, count - np.bincount(winners, minlength=count)
