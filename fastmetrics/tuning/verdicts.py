"""The rules that turn train and validation scores into verdicts, and the table that shows them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastmetrics.display import Cell, Style, Table, format_number, printable
from fastmetrics.records import Records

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
DISTORTED = UNCLEAR, "The folds' scores are on different scales. Use larger folds."
_NO_SIGNAL = "Nothing beats a constant prediction: no setting, and no more flexible model."
_NO_REFERENCE = (
    "No flexible model could be fitted, so bias can't be told from noise. Pass flexible=."
)
_CLEAR = 2.0  # standard errors
_CLEAR_OF_CHANCE = 3.0  # more, since the best of several tries is the one tested
_MATERIAL = 0.1  # of an error


class Score(NamedTuple):
    train: float
    validation: float
    standard_error: float  # of the validation score


class Goal(NamedTuple):
    direction: int
    perfect: float  # infinite if there is no such value

    def better_of(self, first: float, second: float) -> float:
        return second if self.direction * (second - first) > 0 else first

    def error(self, value: float) -> float:
        return abs(value - self.perfect) if math.isfinite(self.perfect) else math.nan


class Evidence(NamedTuple):
    """Validation scores, on the metric that is judged. What is unknown is NaN or None."""

    goal: Goal
    scores: list[Score]
    best: int
    constant: float
    flexible: float
    best_beats: bool | None  # whether the best setting beats the constant
    flexible_beats: bool | None  # whether it, or else the flexible model, does
    error_from_leader: Callable[[int], float]  # of a setting's gap to the better of those two

    def is_near_best(self, index: int) -> bool:
        best = self.scores[self.best]
        behind = self.goal.direction * (best.validation - self.scores[index].validation)
        return behind <= 1e-12 * abs(best.validation) or behind <= best.standard_error


def beats(value: float, by_chance: float, error: float, goal: Goal) -> bool | None:
    """A few rows suffice where most of the error is gone."""
    gain = goal.direction * (value - by_chance)
    if math.isnan(gain + error):
        return None
    is_vast = 3 * goal.error(value) < goal.error(by_chance)
    return gain > (1 if is_vast else _CLEAR_OF_CHANCE) * error + 1e-12 * abs(by_chance)


def _shortfall(found: Evidence, index: int, by_size: bool) -> _Verdict | None:
    """If the flexible model, or more rows, do clearly better: whether bias or variance is why.

    Training flatters a fit by about as much as variance costs it on new rows. So halfway between
    the two scores lie the noise and the bias, and the leader's score stands for the noise.
    """
    goal, (train, validation, _) = found.goal, found.scores[index]
    leader = goal.better_of(found.scores[found.best].validation, found.flexible)
    gap, variance = (goal.direction * (each - validation) for each in (leader, train))
    if not gap > 1e-9 * abs(found.constant - leader) or gap < _MATERIAL * goal.error(leader):
        return None
    if found.best_beats is not False and not gap > _CLEAR * found.error_from_leader(index):
        return None
    bias, who = (
        gap - variance / 2,
        "A more flexible model" if leader == found.flexible else "More rows",
    )
    lead = f"{who} would do clearly better on the same folds"
    # The best setting of a parameter is a fair trade of bias for variance, unless it is all bias.
    if bias > variance / 2 * (1 if by_size or found.best_beats is False else 4):
        return UNDERFIT, f"{lead}, and even the training score falls short of that."
    return (
        (OVERFIT, f"{lead}, though training looks good.")
        if by_size or found.best_beats is False
        else None
    )


def _along_complexity(found: Evidence, index: int) -> _Verdict:
    """Near the best is a good fit. Otherwise the training score says on which side it lies."""
    score, best = found.scores[index], found.scores[found.best]
    if found.is_near_best(index):
        if verdict := _shortfall(found, found.best, False):
            return verdict
        if found.best_beats is False:
            return UNCLEAR, "This does not beat a constant prediction, but a flexible model does."
        if len(found.scores) == 1:
            return UNCLEAR, "One setting has no others to be compared with."
        return GOOD_FIT, "Validation is within one standard error of the best setting's."
    gain = found.goal.direction * (score.train - best.train)
    if not math.isfinite(gain + score.validation + best.standard_error):
        return UNCLEAR, "A score or its standard error is undefined."
    if abs(gain) <= 1e-9 * abs(best.train):
        return UNCLEAR, "Validation is worse than the best setting's, but training is the same."
    if gain < 0:
        return UNDERFIT, "Both training and validation are worse than at the best setting."
    return OVERFIT, "Training is better than at the best setting, but validation is worse."


def _along_size(found: Evidence, index: int) -> _Verdict:
    score, scale = found.scores[index], found.goal.error(found.constant)
    if math.isnan(score.train + score.validation):
        return UNCLEAR, "A score is undefined."
    train, validation = (found.goal.error(each) / (scale or math.nan) for each in score[:2])
    errors = f"Errors are {train:.0%} (training) and {validation:.0%} (validation) of a constant's."
    errors = "" if math.isnan(train) else errors
    if validation > 2 * train and validation - train > max(_MATERIAL, score.standard_error / scale):
        return OVERFIT, errors
    if verdict := _shortfall(found, index, True):
        return verdict[0], f"{verdict[1]} {errors}".strip()
    if not found.best_beats or found.goal.direction * (score.validation - found.constant) <= 0:
        return UNCLEAR, f"This is not shown to beat a constant prediction. {errors}".strip()
    if math.isnan(found.flexible):
        return UNCLEAR, f"{_NO_REFERENCE} {errors}".strip()
    return GOOD_FIT, f"It beats a constant, and a flexible model does no better. {errors}".strip()


def judged(found: Evidence, by_size: bool) -> list[_Verdict]:
    if found.best_beats is False and not found.flexible_beats:
        evidence = _NO_SIGNAL if found.flexible_beats is False else "No setting beats a constant."
        return [(UNCLEAR, evidence)] * len(found.scores)
    rule = _along_size if by_size else _along_complexity
    return [rule(found, index) for index in range(len(found.scores))]


class Diagnosis(Records):
    """A verdict for each setting, from `diagnose`.

    `to_records()` gives dictionaries with the keys ``param``, ``train``, ``validation``,
    ``standard_error``, ``verdict``, ``evidence`` and ``remedies``. `best` is the setting with the
    best validation score, and `near_best` lists those within one standard error of it. `at_edge`
    says that the best is the first or last setting, so a better one may lie beyond. `pooled` says
    that folds were too small to score one by one. `constant` and `flexible` are the validation
    scores of a constant prediction and of the flexible model, and `beats_constant` says whether
    the best setting clearly does. Each is None where it could not be found.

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
        evidence: Evidence,
        pooled: bool,
        constant: float | None,
        flexible: float | None,
    ) -> None:
        (self.metric, self.param_name), self.pooled, best = names, pooled, evidence.best
        self.constant, self.flexible, self.beats_constant = constant, flexible, evidence.best_beats
        self._rows = list(zip(settings, scores, verdicts, strict=True))
        self.best, self.at_edge = settings[best], best in (0, len(settings) - 1)
        self.near_best = [each for at, each in enumerate(settings) if evidence.is_near_best(at)]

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

    def table(self, style: Style, most: int | None = None) -> Table:
        rows = [
            [Cell.of(each), Cell(verdict), *(Cell(style.number(value)) for value in score)]
            for each, score, (verdict, _) in self._rows
        ]
        notes = [
            f"Best: {printable(self.best)}. Within one standard error: {printable(self.near_best)}."
        ]
        beside = {"A constant": self.constant, "A flexible model": self.flexible}
        notes += [f"{k} scores {format_number(v)}." for k, v in beside.items() if v is not None]
        notes += dict.fromkeys(text for _, _, (verdict, text) in self._rows if verdict == UNCLEAR)
        if self.at_edge and self.beats_constant is not False and self.param_name != TRAINING_ROWS:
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
        return Table(
            title,
            [printable(self.param_name), "verdict", "train", "validation", "error"],
            rows,
            2,
            notes,
        )
