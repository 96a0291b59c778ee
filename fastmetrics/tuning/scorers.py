"""scikit-learn scorers over our functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sklearn.metrics
from sklearn.metrics._scorer import _Scorer

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.evaluation.requests import Request, definition_of
from fastmetrics.inputs.columns import ClassScores
from fastmetrics.inputs.positives import resolve_positive
from fastmetrics.inputs.reading import SCORE
from fastmetrics.metrics.definition import LOWER, METRIC_NAMES, Metric, Takes
from fastmetrics.metrics.own import OwnFunction


class ClassScorer(_Scorer):
    """A scorer that tells its metric which class each of the estimator's scores is for."""

    def _score(
        self, method_caller: Callable[..., Any], estimator: Any, *data: Any, **options: Any
    ) -> Any:
        def respond(*arguments: Any, pos_label: Any) -> Any:
            # Scorers share one response whatever their pos_label, so all must ask for the same.
            scores = method_caller(*arguments, pos_label=None)
            classes = getattr(estimator, "classes_", None)
            columns = 2 if np.ndim(scores) == 1 else np.shape(scores)[1]
            if not isinstance(classes, np.ndarray) or len(classes) != columns:
                return scores
            if (
                scores.ndim == 1
                and pos_label
                and resolve_positive(classes, pos_label) == classes[0]
            ):
                return ClassScores(-scores, classes[::-1])  # only a ranking has such a default
            return ClassScores(scores, classes)

        return super()._score(respond, estimator, *data, **options)


def _needs_only_data(metric: Metric) -> bool:
    options = list(inspect.signature(metric.function).parameters.values())[2:]
    return bool(metric.better) and all(option.default is not option.empty for option in options)


_SCORERS = {
    "neg_" * (metric.better == LOWER) + name: (metric, options)
    for name, (metric, options) in METRIC_NAMES.items()
    if _needs_only_data(metric)
}


def get_scorer_names() -> list[str]:
    """The names that `get_scorer` takes: all of scikit-learn's, and those of our further metrics.

    Examples
    --------
    >>> {"roc_auc", "specificity", "neg_calibration_error"} <= set(get_scorer_names())
    True
    """
    return sorted({*_SCORERS, *sklearn.metrics.get_scorer_names()})


def _methods(takes: Takes) -> str | tuple[str, ...]:
    return takes.methods[0] if len(takes.methods) == 1 else takes.methods


def _asked_for(scoring: Any) -> tuple[Metric, dict[str, Any]]:
    """From a function, or from a name with a cut."""
    request = Request(scoring.removeprefix("neg_") if isinstance(scoring, str) else scoring)
    if request.definition is None or not request.direction:
        raise InvalidArgumentError(f"{request.name} has no better direction, so it has no scorer.")
    if isinstance(scoring, str) and scoring != (
        name := "neg_" * (request.direction == LOWER) + request.name
    ):
        raise InvalidArgumentError(f"A scorer is higher for better models: write {name!r}.")
    return request.definition, request.options


def get_scorer(scoring: Any) -> Any:
    """A scikit-learn scorer that computes with fastmetrics, for the `scoring` of any search.

    As in scikit-learn, higher is better, so errors start with ``neg_``. A name may have a cut, as
    in ``"lift@1%"``. It also takes one of our functions or your own metric, or a partial of one.
    Clustering names give scikit-learn's own scorers, and any other callable or None comes back.

    Examples
    --------
    >>> get_scorer("neg_log_loss")
    make_scorer(log_loss, greater_is_better=False, response_method='predict_proba')
    """
    if isinstance(scoring, OwnFunction) and scoring.better:
        return _Scorer(scoring, scoring.better, {}, _methods(scoring.takes))
    if scoring is None or (
        callable(scoring) and not definition_of(getattr(scoring, "func", scoring))
    ):
        return scoring
    if not isinstance(scoring, str) and not callable(scoring):
        raise InvalidArgumentError(f"scoring is {scoring!r}. Pass one name, or use get_scorers.")
    if callable(scoring) or "@" in scoring:
        metric, options = _asked_for(scoring)
    elif scoring in _SCORERS:
        metric, options = _SCORERS[scoring][0], dict(_SCORERS[scoring][1])
    elif scoring in sklearn.metrics.get_scorer_names():
        return sklearn.metrics.get_scorer(scoring)
    else:
        raise refuse_name(scoring, get_scorer_names(), "scorer")
    takes = metric.plan(**options).takes or metric.takes
    if options.get("average", "binary") != "binary" and takes.kind != SCORE:
        options["pos_label"] = None  # or scikit-learn would insist that 1 is a class
    if metric.function.__name__.endswith("likelihood_ratio") and isinstance(scoring, str):
        options["replace_undefined_by"] = 1.0
    return (ClassScorer if takes.kind == SCORE else _Scorer)(
        metric.function, metric.better, options, _methods(takes)
    )


def get_scorers(names: str | Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """A dictionary of `get_scorer`'s scorers, for a search on several metrics.

    Examples
    --------
    >>> list(get_scorers(["f1", "roc_auc"]))
    ['f1', 'roc_auc']
    """
    if isinstance(names, Mapping):
        return {key: get_scorer(name) for key, name in names.items()}
    listed = [names] if isinstance(names, str) else names
    return {getattr(each, "__name__", each): get_scorer(each) for each in listed}
