"""Needs that come from sorting scores. All those with one `mode` share one sort."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastmetrics.catalogue.needs import SCORES, Cells, Context, Need, objects
from fastmetrics.catalogue.view import View
from fastmetrics.inputs.scores import orderable
from fastmetrics.states.rankings import Ranking
from fastmetrics.states.ranks import Areas


@dataclass(frozen=True)
class Ranked(Need):
    kept: ClassVar[str] = SCORES
    mode: str = "column"  # see `View.problems`

    def check(self, view: View) -> None:
        """Refuse predictions that this need can't take."""

    def reduce(self, rankings: list[Ranking]) -> Cells:
        raise NotImplementedError

    def fill(self, view: View) -> Cells:
        self.check(view)
        return self.reduce(view.rankings(self.mode))


@dataclass(frozen=True)
class RankedAreas(Ranked):
    """Cells are (groups, problems, AREA_FIELDS)."""

    max_fpr: float = 1.0

    def reduce(self, rankings: list[Ranking]) -> Cells:
        areas = [ranking.partial_areas(self.max_fpr) for ranking in rankings]
        return Cells(areas[0][:, None] if len(areas) == 1 else np.stack(areas, axis=1))

    def read(self, cells: Cells, context: Context) -> Areas:
        return Areas(*cells.array.transpose(2, 0, 1))


@dataclass(frozen=True)
class Curves(Ranked):
    """Cells hold a `Curve` for each group."""

    def check(self, view: View) -> None:
        scores = view.binary_or_matrix()[1]
        if scores.ndim > 1:
            raise ValueError("A curve needs two classes, and one score for each row.")
        require_exact_scores(scores)

    def reduce(self, rankings: list[Ranking]) -> Cells:
        return Cells(objects(rankings[0].curves()))


@dataclass(frozen=True)
class MulticlassCheck(Need):
    """No state: ROC AUC takes a matrix of more than two classes only as probabilities."""

    def fill(self, view: View) -> Cells:
        view.require_multiclass_probabilities()
        return Cells(np.empty((view.segments.count, 0)))


def require_exact_scores(scores: Any) -> None:
    if orderable(scores)[1] is not None:
        raise ValueError(
            "The scores are too fine or too large for float64 to tell apart. Subtract their "
            "smallest, or rank them, first."
        )
