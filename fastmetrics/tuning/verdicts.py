"""The rules that turn train and validation scores into verdicts, and the table that shows them."""

import math
from typing import Any, NamedTuple

from fastmetrics.evaluation.records import Records, format_number, printable

UNDERFIT, GOOD_FIT, OVERFIT, UNCLEAR = "underfit", "good fit", "overfit", "unclear"
REMEDIES = {
    UNDERFIT: ["a more complex model", "less regularisation", "more features", "longer training"],
    OVERFIT: [
        "a simpler model",
        "more regularisation",
        "fewer features",
        "more rows",
        "an ensemble",
    ],
    GOOD_FIT: [],
    UNCLEAR: [],
}
TRAINING_ROWS = "training rows"
_Verdict = tuple[str, str]  # with its evidence


class Score(NamedTuple):
    train: float
    validation: float
    standard_error: float  # of the validation score


def is_near(score: Score, best: Score, direction: int) -> bool:
    behind = direction * (best.validation - score.validation)
    return behind <= 1e-12 * abs(best.validation) or behind <= best.standard_error


def along_complexity(score: Score, best: Score, direction: int) -> _Verdict:
    """Near the best is a good fit. Otherwise the training score says on which side it lies."""
    if is_near(score, best, direction):
        return GOOD_FIT, "Validation is within one standard error of the best setting's."
    gain = direction * (score.train - best.train)
    if not math.isfinite(gain + score.validation + best.standard_error):
        return UNCLEAR, "A score or its standard error is undefined."
    if abs(gain) <= 1e-9 * abs(best.train):
        return UNCLEAR, "Validation is worse than the best setting's, but training is the same."
    if gain < 0:
        return UNDERFIT, "Both training and validation are worse than at the best setting."
    return OVERFIT, "Training is better than at the best setting, but validation is worse."


def along_size(score: Score, constant: float, perfect: float) -> _Verdict:
    """With no other setting to go by, errors are measured against a constant prediction's."""
    scale = abs(constant - perfect)
    if not 0 < scale < math.inf or math.isnan(sum(score)):
        return UNCLEAR, "The scores can't be set against those of a constant prediction."
    train, validation = (abs(each - perfect) / scale for each in score[:2])
    gap = validation - train
    evidence = (
        f"Errors are {train:.0%} (training) and {validation:.0%} (validation) of a constant's."
    )
    if gap > max(0.1, score.standard_error / scale) and validation > 2 * train:
        return OVERFIT, evidence
    if train >= 0.5 and validation <= 1.25 * train:
        return UNDERFIT, evidence
    return GOOD_FIT if validation <= 0.25 and gap <= 0.1 else UNCLEAR, evidence


class Diagnosis(Records):
    """A verdict for each setting, from `diagnose`.

    `to_records()` gives dictionaries with the keys ``param``, ``train``, ``validation``,
    ``standard_error``, ``verdict``, ``evidence`` and ``remedies``. `best` is the setting with the
    best validation score, and `near_best` lists those within one standard error of it. `at_edge`
    says that the best is the first or last setting, so a better one may lie beyond. `pooled` says
    that folds were too small to score one by one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from fastmetrics import diagnose
    >>> diagnose(DecisionTreeClassifier(), *load_iris(return_X_y=True), metric="accuracy",
    ...          param_name="max_depth", param_range=[1, 3], rng=0).at_edge
    True
    """

    def __init__(
        self,
        names: tuple[str, str],
        settings: list[Any],
        scores: list[Score],
        verdicts: list[_Verdict],
        best: int,
        direction: int,
        pooled: bool,
    ) -> None:
        (self.metric, self.param_name), self.pooled = names, pooled
        self._rows = list(zip(settings, scores, verdicts, strict=True))
        self.best, self.at_edge = settings[best], best in (0, len(settings) - 1)
        self.near_best = [
            each for each, score, _ in self._rows if is_near(score, scores[best], direction)
        ]

    def to_records(self) -> list[dict[str, Any]]:
        return [
            {
                "param": setting,
                **score._asdict(),
                "verdict": verdict,
                "evidence": evidence,
                "remedies": [*REMEDIES[verdict]],
            }
            for setting, score, (verdict, evidence) in self._rows
        ]

    def _display(self) -> tuple[str, list[str], list[list[str]], int, list[str]]:
        rows = [
            [printable(each), verdict, *map(format_number, score)]
            for each, score, (verdict, _) in self._rows
        ]
        notes = [
            f"Best: {printable(self.best)}. Within one standard error: {printable(self.near_best)}."
        ]
        if self.at_edge and self.param_name != TRAINING_ROWS:
            notes.append("The best setting is at the edge of the range: try beyond it.")
        found = {verdict for _, _, (verdict, _) in self._rows}
        notes += [
            f"For {name}: {', '.join(fixes)}."
            for name, fixes in REMEDIES.items()
            if fixes and name in found
        ]
        title = printable(
            f"{self.metric} by {self.param_name}" + ", pooled over folds" * self.pooled
        )
        return (
            title,
            [printable(self.param_name), "verdict", "train", "validation", "error"],
            rows,
            2,
            notes,
        )
