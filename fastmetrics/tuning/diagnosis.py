"""Train and validation scores along a parameter or the training size."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.parallel import Parallel, delayed

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.requests import Request
from fastmetrics.inference.bootstrap import standard_error
from fastmetrics.inference.refitting import FitError, all_rows, features, indexable, seeded_clone
from fastmetrics.inference.replicates import entropy_from
from fastmetrics.inputs.arrays import count_rows, flatten_column
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.positives import resolve_positive
from fastmetrics.inputs.reading import LABEL, SCORE
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import TablePolicy
from fastmetrics.progress import progress
from fastmetrics.tuning import verdicts
from fastmetrics.tuning.splits import split_rows
from fastmetrics.tuning.verdicts import Diagnosis, Score

SMALL_FOLD = 10
_SHARES_OF_ROWS = (0.1, 0.25, 0.5, 0.75, 1.0)
_Split = tuple[Array, Array]


class _Scoring(NamedTuple):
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


def _scoring(request: Request, estimator: Any, y: Array) -> _Scoring:
    _, kind, methods = request.takes
    if kind != SCORE or y.ndim > 1:
        labels = kind == LABEL and y.ndim == 1
        return _Scoring(request.metric, methods, None, {"kind": kind} if labels else {})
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
    return _Scoring(request.metric, methods, classes, options, request.plan.states[0].ranks_scores)


class _Fit(NamedTuple):
    train: float
    response: Array  # for the test rows
    standing: Array | None  # of a binary score among the fold's training scores


def _fit(model: Any, X: Any, y: Array, split: _Split, scoring: _Scoring, where: str) -> _Fit:
    train = split[0]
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
    return _Fit(scoring.score(y[train], responses[0]), responses[1], standing)


class _Validation(NamedTuple):
    """One setting's scores."""

    train: float
    by_fold: Array
    response: Array  # for the test rows of all folds in turn
    pooled: float
    distortion: float  # how much of `pooled` is owed to the folds' different scales

    def needs_pooling(self, sizes: Array) -> bool:
        if np.isnan(self.by_fold).any():
            return not math.isnan(self.pooled)
        # A mean over rows comes to the same either way, so small folds do it no harm.
        return sizes.min() < SMALL_FOLD and not np.isclose(
            np.average(self.by_fold, weights=sizes), self.pooled, 1e-9, 0
        )


def _validated(
    fits: Sequence[_Fit], y: Array, tests: list[Array], scoring: _Scoring
) -> _Validation:
    trains, responses, standings = zip(*fits, strict=True)
    defined, response = [each for each in trains if not math.isnan(each)], np.concatenate(responses)
    by_fold = np.array(
        [scoring.score(y[rows], each) for rows, each in zip(tests, responses, strict=True)]
    )
    truth = y[np.concatenate(tests)]
    pooled = scoring.score(truth, response)
    levelled = pooled if standings[0] is None else scoring.score(truth, np.concatenate(standings))
    train = float(np.mean(defined)) if defined else math.nan
    return _Validation(train, by_fold, response, pooled, abs(pooled - levelled))


def _summarised(
    found: _Validation, pooled: bool, y: Array, rows: Array, scoring: _Scoring, rng: Any
) -> Score:
    folds = len(found.by_fold)
    if pooled or folds == 1:
        repeats = rows if len(np.unique(rows)) < len(rows) else None
        error = standard_error(
            y[rows], found.response, scoring.metric, repeats, rng, **scoring.options
        )
        return Score(found.train, found.pooled, error)
    # Folds that share test rows carry no more information than disjoint ones of their size.
    independent = min(folds, len(y) * folds / len(rows))
    return Score(
        found.train,
        float(found.by_fold.mean()),
        float(found.by_fold.std(ddof=1) / math.sqrt(independent)),
    )


def _smaller_splits(
    splits: list[_Split], y: Array, stratify: bool, entropy: list[int]
) -> Iterator[list[_Split]]:
    """The splits with each share of their training rows, drawn at random within each class."""
    rng, most = np.random.default_rng(entropy), min(len(train) for train, _ in splits)
    codes = encode(y, "y").codes if stratify else np.zeros(len(y), int)
    orders = []
    for train, _ in splits:
        shuffled, place = rng.permutation(train), np.empty(len(train))
        for code in np.unique(codes[shuffled]):
            own = codes[shuffled] == code
            place[own] = np.arange(own.sum()) / own.sum()
        orders.append(shuffled[np.argsort(place, kind="stable")])
    least = min(max(SMALL_FOLD, 2 * len(np.unique(codes))), most)
    for size in sorted({max(round(share * most), least) for share in _SHARES_OF_ROWS}):
        yield [(order[:size], test) for order, (_, test) in zip(orders, splits, strict=True)]


def _constant_score(estimator: Any, y: Array, splits: list[_Split], scoring: _Scoring) -> float:
    dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
    rows = np.concatenate([test for _, test in splits])
    with contextlib.suppress(ValueError):
        return _fit(dummy, np.zeros((len(y), 1)), y, (rows, rows[:1]), scoring, "a constant")[0]
    return math.nan


@documented(
    estimator="A scikit-learn estimator. It is cloned, and stays as it is.",
    X="The features.",
    y="The targets.",
    metric="One metric, as `evaluate` takes it.",
    cv="A number of shuffled folds, stratified for a classifier; or any scikit-learn splitter.",
    groups="Keys of rows that must stay on one side of each split.",
    param_name="The parameter that sets the model's complexity. By default, training size varies.",
    param_range="Its settings, in order.",
    rng="The seed for folds, subsets and each `random_state` that is unset.",
    greater_is_better="Needed only for your own function as the metric.",
    n_jobs="How many fits joblib runs at once.",
)
def diagnose(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    metric: Any,
    cv: Any = 5,
    groups: Any = None,
    param_name: str | None = None,
    param_range: Any = None,
    rng: Any = None,
    greater_is_better: bool | None = None,
    n_jobs: int | None = None,
) -> Diagnosis:
    """Call each setting "underfit", "good fit", "overfit" or "unclear", with evidence and remedies.

    A setting within one standard error of the best validation score is a good fit. Otherwise, a
    worse training score than the best setting's means underfit, and a better one overfit. Along
    training size, errors are judged against those of a constant prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> found = diagnose(DecisionTreeClassifier(), *load_iris(return_X_y=True), metric="accuracy",
    ...                  param_name="max_depth", param_range=[1, 3], rng=0)
    >>> [record["verdict"] for record in found]
    ['underfit', 'good fit']
    """
    request, entropy = Request(metric), entropy_from(rng)
    direction = request.direction if greater_is_better is None else 2 * bool(greater_is_better) - 1
    if not direction:
        raise InvalidArgumentError(f"Say which way {request.name} improves with greater_is_better.")
    if (param_name is None) != (param_range is None):
        raise InvalidArgumentError("param_name and param_range go together. Pass both, or neither.")
    X, y = indexable(X), flatten_column(to_array(y, "y"))
    count_rows(all_rows(X), y, "y", "X")
    stratify, scoring = is_classifier(estimator) and y.ndim == 1, _scoring(request, estimator, y)
    splits = split_rows(cv, X, y, groups, stratify, entropy)
    if param_name is None:
        runs = [(estimator, own) for own in _smaller_splits(splits, y, stratify, entropy)]
        settings = [len(own[0][0]) for _, own in runs]
    else:
        settings = (
            param_range.tolist() if isinstance(param_range, np.ndarray) else list(param_range)
        )
        runs = [(clone(estimator).set_params(**{param_name: each}), splits) for each in settings]
    if not runs or not splits:
        raise InvalidArgumentError("There is nothing to fit: param_range or cv is empty.")
    name, tests = param_name or verdicts.TRAINING_ROWS, [test for _, test in splits]
    jobs = (
        delayed(_fit)(
            seeded_clone(model, np.random.SeedSequence([*entropy, fold])),
            X,
            y,
            split,
            scoring,
            f"{name}={setting!r}, fold {fold}",
        )
        for setting, (model, own) in zip(settings, runs, strict=True)
        for fold, split in enumerate(own)
    )
    found, fits = [], []
    with progress(len(runs) * len(splits), "fits") as advance:
        for fit in Parallel(n_jobs, return_as="generator")(jobs):
            fits.append(fit)
            advance(1)
            if len(fits) == len(splits):
                found.append(_validated(fits, y, tests, scoring))
                fits = []
    pooled = any(each.needs_pooling(np.array([len(test) for test in tests])) for each in found)
    scores = [
        _summarised(each, pooled, y, np.concatenate(tests), scoring, entropy) for each in found
    ]
    merits = direction * np.array([score.validation for score in scores])
    if np.isnan(merits).all():
        raise ValueError(f"{request.name} is undefined on the validation rows at every setting.")
    best = int(np.nanargmax(merits))
    if param_name is None:
        constant, perfect = (
            _constant_score(estimator, y, splits, scoring),
            request.range[direction > 0],
        )
        judged = [verdicts.along_size(score, constant, perfect) for score in scores]
    elif len(scores) == 1:
        judged = [(verdicts.UNCLEAR, "One setting has nothing to be compared with.")]
    else:
        judged = [verdicts.along_complexity(score, scores[best], direction) for score in scores]
    for index, (each, score) in enumerate(zip(found, scores, strict=True)):
        if pooled and each.distortion > max(0.02, np.nan_to_num(score.standard_error)):
            judged[index] = (
                verdicts.UNCLEAR,
                "The folds' scores are on different scales. Use larger folds.",
            )
    return Diagnosis((request.name, name), settings, scores, judged, best, direction, pooled)
