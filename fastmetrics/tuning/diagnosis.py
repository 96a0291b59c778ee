"""Under- and overfitting, along a parameter or the training size."""

import contextlib
import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.requests import Request
from fastmetrics.inference.draws import entropy_from
from fastmetrics.inference.estimators import all_rows, indexable
from fastmetrics.inputs.arrays import count_rows, flatten_column
from fastmetrics.inputs.containers import to_array
from fastmetrics.metrics.definition import METRICS
from fastmetrics.metrics.glossary import documented
from fastmetrics.tuning import verdicts
from fastmetrics.tuning.folds import Judge, Run, Validation, fit, fit_all, scoring_for
from fastmetrics.tuning.splits import smaller_splits, split_rows
from fastmetrics.tuning.verdicts import Diagnosis, Evidence

_SHUFFLES = 8
_TREES, _ROWS_A_TREE, _MANY_FEATURES = 64, 20_000, 100


def _basis(request: Request) -> Request:
    """R² and RMSE are both judged as MSE, so that the choice between them changes no verdict."""
    if request.definition is None or request.definition.basis is None:
        return request
    function = METRICS[request.definition.basis].function
    known = inspect.signature(function).parameters
    options = {key: value for key, value in request.options.items() if key in known}
    if str(options.get("multioutput")) == "variance_weighted":  # as plain MSE weighs them
        del options["multioutput"]
    return Request(functools.partial(function, **options))


def _forest(estimator: Any, X: Any, rows: int) -> Any:
    """It takes numbers as they are, and anything else through the estimator's own pipeline."""
    kind = ExtraTreesClassifier if is_classifier(estimator) else ExtraTreesRegressor
    forest = kind(_TREES, min_samples_leaf=3, max_features="sqrt")
    if rows > _ROWS_A_TREE:
        forest.set_params(bootstrap=True, max_samples=_ROWS_A_TREE)
    with contextlib.suppress(ValueError, TypeError):
        width = check_array(X, accept_sparse=True, ensure_all_finite="allow-nan").shape[1]
        return forest if width > _MANY_FEATURES else forest.set_params(max_features=0.7)
    steps = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    return Pipeline([*steps, ("flexible model", forest)])


def _constant(estimator: Any, judge: Judge) -> Validation | None:
    """Fitted to all the test rows, since a constant for each fold would rank them."""
    dummy = DummyClassifier() if is_classifier(estimator) else DummyRegressor()
    rows = np.arange(len(judge.truth))
    with contextlib.suppress(ValueError):
        found = fit(dummy, np.zeros((len(rows), 1)), judge.truth, (rows, rows), [judge.scoring], "")
        return judge.of_response(found.trains[0], found.response)
    return None


def _beats(
    model: Validation | None, constant: Validation | None, judge: Judge, goal: verdicts.Goal
) -> bool | None:
    """It must also beat its own predictions, shuffled: random labels get an F1 above 0."""
    if model is None or constant is None:
        return None
    rng, value = np.random.default_rng(0), judge.value(model)
    shuffled = [
        judge.scoring.score(judge.truth, rng.permutation(model.response)) for _ in range(_SHUFFLES)
    ]
    by_chance = goal.better_of(judge.value(constant), float(np.mean(shuffled)))
    return verdicts.beats(value, by_chance, judge.error_between(model, constant), goal)


def _evidence(
    found: list[Validation],
    flexible: Validation | None,
    constant: Validation | None,
    judge: Judge,
    goal: verdicts.Goal,
) -> Evidence:
    scores = [judge.score(each) for each in found]
    merits = goal.direction * np.array([score.validation for score in scores])
    if np.isnan(merits).all():
        raise ValueError("The metric is undefined on the validation rows at every setting.")
    best = int(np.nanargmax(merits))
    beats = _beats(found[best], constant, judge, goal)
    of_flexible = math.nan if flexible is None else judge.value(flexible)
    leads = goal.direction * of_flexible > merits[best]
    leader = flexible if leads and flexible is not None else found[best]
    return Evidence(
        goal,
        scores,
        best,
        constant=math.nan if constant is None else judge.value(constant),
        flexible=of_flexible,
        best_beats=beats,
        flexible_beats=beats or _beats(flexible, constant, judge, goal),
        error_from_leader=lambda index: judge.error_between(leader, found[index]),
    )


@documented(
    estimator="A scikit-learn estimator. It is cloned, and stays as it is.",
    X="The features.",
    y="The targets.",
    metric="One metric, as `evaluate` takes it.",
    cv="A number of shuffled folds, stratified for a classifier; or any scikit-learn splitter.",
    groups="Keys of rows that must stay on one side of each split.",
    param_name="The parameter that sets the model's complexity. By default, training size varies.",
    param_range="Its settings, in order.",
    flexible="A model with little bias, which shows how much of the error is noise. By default, "
    "extremely randomised trees.",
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
    flexible: Any = None,
    rng: Any = None,
    greater_is_better: bool | None = None,
    n_jobs: int | None = None,
) -> Diagnosis:
    """Call each setting "underfit", "good fit", "overfit" or "unclear", with evidence and remedies.

    It first asks whether anything beats a constant prediction. A more flexible model, on the same
    folds, then tells bias from noise. Along a parameter, a setting within one standard error of the
    best is a good fit; a worse training score than the best's means underfit, and a better overfit.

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
    basis, stratify = _basis(request), is_classifier(estimator) and y.ndim == 1
    scorings = [scoring_for(request, y)]
    scorings += [scorings[0]._replace(metric=basis.metric)] * (basis is not request)
    splits, name = (
        split_rows(cv, X, y, groups, stratify, entropy),
        param_name or verdicts.TRAINING_ROWS,
    )
    if param_name is None:
        smaller = list(smaller_splits(splits, y, stratify, entropy)) if splits else []
        settings, fitted = [len(own[0][0]) for own in smaller], [(estimator, s) for s in smaller]
    else:
        settings = (
            param_range.tolist() if isinstance(param_range, np.ndarray) else list(param_range)
        )
        fitted = [(clone(estimator).set_params(**{param_name: each}), splits) for each in settings]
    if not fitted or not splits:
        raise InvalidArgumentError("There is nothing to fit: param_range or cv is empty.")
    runs = [Run(*own, f"{name}={each!r}") for own, each in zip(fitted, settings, strict=True)]
    judges = [Judge(each, y, splits, groups, entropy) for each in scorings]

    def validated(runs: list[Run]) -> list[list[Validation]]:
        """Each run's, by the metric as asked for and then as it is judged."""
        return [
            [judge.of_fits(fits, index) for index, judge in enumerate(judges)]
            for fits in fit_all(runs, X, y, scorings, entropy, n_jobs)
        ]

    found = validated(runs)
    reference: Sequence[Validation | None] = [None]
    with contextlib.suppress(ValueError) if flexible is None else contextlib.nullcontext():
        model = _forest(estimator, X, len(splits[0][0])) if flexible is None else flexible
        (reference,) = validated([Run(model, splits, "the flexible model")])
    for index, judge in enumerate(judges):
        judge.pooled = any(judge.needs_pooling(each[index]) for each in found)
    constants = [_constant(estimator, judge) for judge in judges]
    direction = direction if basis is request else basis.direction
    evidence = _evidence(
        [each[-1] for each in found],
        reference[-1],
        constants[-1],
        judges[-1],
        verdicts.Goal(direction, basis.range[direction > 0]),
    )
    judged = verdicts.judged(evidence, param_name is None)
    for index, (each, score) in enumerate(zip(found, evidence.scores, strict=True)):
        if judges[-1].pooled and each[-1].distortion > max(
            0.02, np.nan_to_num(score.standard_error)
        ):
            judged[index] = verdicts.DISTORTED
    shown = judges[0]
    scores = evidence.scores if basis is request else [shown.score(each[0]) for each in found]
    beside = (each and shown.value(each) for each in (constants[0], reference[0]))
    return Diagnosis(
        (request.name, name), settings, scores, judged, evidence, shown.pooled, *beside
    )
