"""Fits estimators on folds, and scores their predictions with standard errors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.requests import Request
from fastmetrics.inference.analysis import Analysis
from fastmetrics.inference.estimators import FitError, features, seeded_clone
from fastmetrics.inference.opening import open_study
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.groups import read_groups
from fastmetrics.inputs.positives import resolve_positive
from fastmetrics.inputs.reading import LABEL, SCORE, Settings
from fastmetrics.policy import TablePolicy
from fastmetrics.progress import progress
from fastmetrics.tuning.splits import SMALL_FOLD, Split
from fastmetrics.tuning.verdicts import Score


class Scoring(NamedTuple):
    metric: Any
    methods: tuple[str, ...]
    classes: Array | None
    options: dict[str, Any]  # for `evaluate`
    ranks: bool = False  # whether the metric compares scores across rows

    def respond(self, model: Any, X: Any) -> Array:
        """The model's predictions; scores have a column for each class of the whole data."""
        method = next((name for name in self.methods if hasattr(model, name)), self.methods[0])
        response = getattr(model, method)(X)
        if method != "predict" and isinstance(response, list):  # a matrix for each label
            return np.column_stack(
                [
                    each[:, -1] if own[-1] else 0 * each[:, 0]
                    for each, own in zip(response, model.classes_, strict=True)
                ]
            )
        response = np.asarray(response)
        if method == "predict" or self.classes is None:
            return response
        if response.ndim == 1 and len(self.classes) == 2:
            return response if self.options["pos_label"] == model.classes_[-1] else -response
        response = np.column_stack((-response, response)) if response.ndim == 1 else response
        full = np.zeros((len(response), len(self.classes)))
        if method == "decision_function":
            full += response.min() - 1
        full[:, self.classes.searchsorted(model.classes_)] = response
        return full

    def score(self, y: Array, response: Array) -> float:
        with TablePolicy():
            (record,) = evaluate(y, response, self.metric, **self.options)
        if not isinstance(record["value"], float):
            raise InvalidArgumentError("metric must give a single number.")
        return record["value"]


def scoring_for(request: Request, y: Array) -> Scoring:
    _, kind, methods = request.takes
    if kind != SCORE or y.ndim > 1:
        labels = kind == LABEL and y.ndim == 1
        return Scoring(request.metric, methods, None, {"kind": kind} if labels else {})
    classes = encode(y, "y").classes
    options = {
        "labels": classes,
        "kind": kind,
        "pos_label": request.options.get("pos_label"),
    }
    if len(classes) == 2:
        # Either class serves the other metrics on scores alike, but precision is about one.
        if options["pos_label"] is None and request.identity[0] != "average_precision_score":
            options["pos_label"] = classes.tolist()[1]
        options["pos_label"] = resolve_positive(classes, options["pos_label"])
    return Scoring(request.metric, methods, classes, options, request.plan.states[0].ranks_scores)


class Fit(NamedTuple):
    trains: list[float]  # by each scoring
    response: Array  # for the test rows
    standing: Array | None  # of a binary score among the fold's training scores


def fit(model: Any, X: Any, y: Array, split: Split, scorings: Sequence[Scoring], where: str) -> Fit:
    """All `scorings` take the same response."""
    train, scoring = split[0], scorings[0]
    try:
        model.fit(features(model, X, train, train), y[train])
        responses = [scoring.respond(model, features(model, X, rows, train)) for rows in split]
    except Exception as error:
        raise FitError(f"The fit at {where} failed with {type(error).__name__}: {error}") from error
    standing: Any = None
    if scoring.ranks and scoring.classes is not None and len(scoring.classes) == 2:
        column = scoring.classes.tolist().index(scoring.options["pos_label"])
        known, new = (each if each.ndim == 1 else each[:, column] for each in responses)
        standing = sum(np.sort(known).searchsorted(new, side) for side in ("left", "right")) / len(
            known
        )
    return Fit([each.score(y[train], responses[0]) for each in scorings], responses[1], standing)


class Run(NamedTuple):
    model: Any
    splits: list[Split]
    name: str


def fit_all(
    runs: Sequence[Run],
    X: Any,
    y: Array,
    scorings: Sequence[Scoring],
    entropy: list[int],
    n_jobs: Any,
) -> Iterator[list[Fit]]:
    """Each run's fits in turn. A fold has the same seed in every run."""
    jobs = (
        delayed(fit)(
            seeded_clone(run.model, np.random.SeedSequence([*entropy, fold])),
            *(X, y, split, scorings, f"{run.name}, fold {fold}"),
        )
        for run in runs
        for fold, split in enumerate(run.splits)
    )
    folds, fits = len(runs[0].splits), []
    with progress(len(runs) * folds, "fits") as advance:
        for each in Parallel(n_jobs, return_as="generator")(jobs):
            fits.append(each)
            advance(1)
            if len(fits) == folds:
                yield fits
                fits = []


class Validation(NamedTuple):
    """One model's scores."""

    train: float
    by_fold: Array
    response: Array  # for the test rows of all folds in turn
    pooled: float
    distortion: float  # how much of `pooled` is owed to the folds' different scales


class Judge:
    """Scores on one set of folds. `pooled` says to score all their test rows at once."""

    pooled = False

    def __init__(
        self, scoring: Scoring, y: Array, splits: list[Split], groups: Any, entropy: list[int]
    ) -> None:
        self.scoring, self._entropy = scoring, entropy
        self._sizes = np.array([len(test) for _, test in splits])
        rows = np.concatenate([test for _, test in splits])
        self.truth, self._distinct = y[rows], len(np.unique(rows))
        self._trained = np.mean([len(train) for train, _ in splits])
        keys = (
            np.arange(len(y)) if groups is None else read_groups(groups, len(y), "groups")[1].codes
        )
        self._clusters = None if groups is None and self._distinct == len(rows) else keys[rows]
        # Folds that share test rows carry no more information than disjoint ones of their size.
        self._independent = min(len(splits), len(y) * len(splits) / len(rows))

    def of_response(
        self, train: float, response: Array, standing: Array | None = None
    ) -> Validation:
        parts = (np.split(each, self._sizes.cumsum()[:-1]) for each in (self.truth, response))
        by_fold = np.array([self.scoring.score(*fold) for fold in zip(*parts, strict=True)])
        pooled = self.scoring.score(self.truth, response)
        levelled = pooled if standing is None else self.scoring.score(self.truth, standing)
        return Validation(train, by_fold, response, pooled, abs(pooled - levelled))

    def of_fits(self, fits: Sequence[Fit], scoring: int) -> Validation:
        trains = [value for each in fits if not math.isnan(value := each.trains[scoring])]
        _, responses, standings = zip(*fits, strict=True)
        return self.of_response(
            float(np.mean(trains)) if trains else math.nan,
            np.concatenate(responses),
            None if standings[0] is None else np.concatenate(standings),
        )

    def needs_pooling(self, found: Validation) -> bool:
        if np.isnan(found.by_fold).any():
            return not math.isnan(found.pooled)
        # A mean over rows comes to the same either way, so small folds do it no harm.
        return self._sizes.min() < SMALL_FOLD and not np.isclose(
            np.average(found.by_fold, weights=self._sizes), found.pooled, 1e-9, 0
        )

    def value(self, found: Validation) -> float:
        return found.pooled if self.pooled else float(found.by_fold.mean())

    def _resampled(self, *responses: Array) -> float:
        """The standard error over rows of one score, or of the difference between two."""
        settings, models = Settings.checked(**self.scoring.options), dict(enumerate(responses))
        try:
            study = open_study(
                self.truth, models, self.scoring.metric, settings, cluster=self._clusters
            )
            analysis = Analysis(
                study, 1000 // len(responses) ** 2, 0.95, "percentile", self._entropy
            )
        except InvalidArgumentError:  # a metric that can't be resampled
            return math.nan
        values = np.subtract.reduce(analysis.groups[0].resampled[0])
        defined = values[~np.isnan(values)]
        return float(defined.std(ddof=1)) if len(defined) > len(values) / 2 else math.nan

    def score(self, found: Validation) -> Score:
        if self.pooled or len(self._sizes) == 1:
            return Score(found.train, found.pooled, self._resampled(found.response))
        error = found.by_fold.std(ddof=1) / math.sqrt(self._independent)
        return Score(found.train, self.value(found), float(error))

    def error_between(self, first: Validation, second: Validation) -> float:
        """By rows or by folds, whichever is larger.

        Both have Nadeau and Bengio's allowance for training sets that overlap.
        """
        by_rows = self._resampled(first.response, second.response)
        by_rows *= math.sqrt(1 + self._distinct / self._trained)
        if self.pooled or len(self._sizes) == 1:
            return by_rows
        share = 1 / len(self._sizes) + self._sizes.mean() / self._trained
        by_folds = (first.by_fold - second.by_fold).std(ddof=1) * math.sqrt(share)
        return float(np.fmax(by_rows, by_folds))
