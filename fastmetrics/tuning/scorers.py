"""scikit-learn scorers over our functions."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import sklearn.metrics

from fastmetrics.catalogue.entries import CATALOGUE, LOWER, Metric
from fastmetrics.catalogue.reading import SCORE
from fastmetrics.catalogue.requests import NAMES, refuse_name
from fastmetrics.errors import InvalidArgumentError


def response_methods(entry: Metric) -> tuple[str, ...]:
    """The estimator's methods that can feed a metric, best first."""
    if entry.takes != SCORE and not entry.ranks_rows:
        return ("predict",)
    if entry.function.__name__ == "hinge_loss":
        return ("decision_function",)
    return ("predict_proba",) if entry.probabilities else ("decision_function", "predict_proba")


def _needs_only_data(entry: Metric) -> bool:
    options = list(inspect.signature(entry.function).parameters.values())[2:]
    return bool(entry.direction) and all(option.default is not option.empty for option in options)


_SCORERS = {
    "neg_" * (CATALOGUE[function].direction == LOWER) + name: (CATALOGUE[function], options)
    for name, (function, options) in NAMES.items()
    if _needs_only_data(CATALOGUE[function])
}


def get_scorer_names() -> list[str]:
    """The names that `get_scorer` takes: all of scikit-learn's, and those of our further metrics.

    Examples
    --------
    >>> {"roc_auc", "specificity", "neg_calibration_error"} <= set(get_scorer_names())
    True
    """
    return sorted({*_SCORERS, *sklearn.metrics.get_scorer_names()})


def get_scorer(scoring: Any) -> Any:
    """A scikit-learn scorer that computes with fastmetrics, for the `scoring` of any search.

    As in scikit-learn, higher is better, so errors start with ``neg_``. Clustering names give
    scikit-learn's own scorers, and a callable or None is returned as it is.

    Examples
    --------
    >>> get_scorer("neg_log_loss")
    make_scorer(log_loss, greater_is_better=False, response_method='predict_proba')
    """
    if scoring is None or callable(scoring):
        return scoring
    if not isinstance(scoring, str):
        raise InvalidArgumentError(f"scoring is {scoring!r}. Pass one name, or use get_scorers.")
    if scoring not in _SCORERS:
        if scoring not in sklearn.metrics.get_scorer_names():
            raise refuse_name(scoring, get_scorer_names(), "scorer")
        return sklearn.metrics.get_scorer(scoring)
    entry, given = _SCORERS[scoring]
    options = dict(given)
    methods = ("predict_proba",) if "multi_class" in options else response_methods(entry)
    if "average" in options and "multi_class" not in options:
        options["pos_label"] = None  # or scikit-learn would insist that 1 is a class
    if scoring.endswith("likelihood_ratio"):
        options["replace_undefined_by"] = 1.0
    return sklearn.metrics.make_scorer(
        entry.function,
        response_method=methods[0] if len(methods) == 1 else methods,
        greater_is_better=entry.direction != LOWER,
        **options,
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
    return {name: get_scorer(name) for name in ([names] if isinstance(names, str) else names)}
