"""Turns the `metrics` argument (names, functions, partials) into plans."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmetrics.catalogue.entries import ANY, CATALOGUE, NEITHER, SIGNED, Metric
from fastmetrics.catalogue.needs import Called, Need
from fastmetrics.catalogue.plans import Plan
from fastmetrics.catalogue.reading import SCORE, VALUE
from fastmetrics.catalogue.task import Settings
from fastmetrics.errors import InvalidArgumentError

_RATES = [
    "precision",
    "recall",
    "f1",
    "jaccard",
    "specificity",
    "false_positive_rate",
    "negative_predictive_value",
]


def _known_names() -> dict[str, tuple[str, dict[str, Any]]]:
    """Each name's function and options: function names, and scikit-learn's scorer names."""
    names: dict[str, tuple[str, dict[str, Any]]] = {}
    for function in CATALOGUE:
        names[function] = names[function.removesuffix("_score")] = function, {}
    names["brier_score"] = "brier_score_loss", {}
    for rate in _RATES:
        for average in ("macro", "micro", "weighted", "samples"):
            names[f"{rate}_{average}"] = names[rate][0], {"average": average}
    for scheme in ("ovr", "ovo"):
        options = {"multi_class": scheme}
        names[f"roc_auc_{scheme}"] = "roc_auc_score", options
        names[f"roc_auc_{scheme}_weighted"] = "roc_auc_score", {**options, "average": "weighted"}
    return names


NAMES = _known_names()
_SHORT_FOR = {
    "auc": "roc_auc",
    "ap": "average_precision",
    "mcc": "matthews_corrcoef",
    "mae": "mean_absolute_error",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
}


def refuse_name(name: Any, known: Iterable[str], what: str = "metric") -> InvalidArgumentError:
    known = list(known)
    nearest = [each for each in known if each.removeprefix("neg_") == _SHORT_FOR.get(name, name)]
    nearest = nearest or difflib.get_close_matches(str(name).lower(), known, n=3, cutoff=0.5)
    hint = (
        f"Did you mean {' or '.join(map(repr, nearest))}?"
        if nearest
        else "See the list of metrics."
    )
    return InvalidArgumentError(f"There is no {what} named {name!r}. {hint}")


def is_catalogued(function: Any) -> bool:
    entry = CATALOGUE.get(getattr(function, "__name__", ""))
    return entry is not None and entry.function is function


def _resolve(metric: Any) -> tuple[Metric | None, dict[str, Any]]:
    if isinstance(metric, str):
        if metric.removeprefix("neg_") in NAMES and metric not in NAMES:
            raise InvalidArgumentError(
                f"Values keep their natural sign here: write {metric[4:]!r}, not {metric!r}."
            )
        if metric not in NAMES:
            raise refuse_name(metric, NAMES)
        return CATALOGUE[NAMES[metric][0]], dict(NAMES[metric][1])
    if not callable(metric):
        raise InvalidArgumentError(f"metrics holds {metric!r}. A metric is a name or a function.")
    if type(metric).__module__ == "sklearn.metrics._scorer":
        raise InvalidArgumentError(
            "metrics holds a scorer, which needs an estimator. Pass its name."
        )
    function, options = metric, {}
    if isinstance(metric, functools.partial) and not metric.args:
        function, options = metric.func, dict(metric.keywords)
    return (CATALOGUE[function.__name__], options) if is_catalogued(function) else (None, {})


def _default_name(metric: Any) -> str:
    if isinstance(metric, functools.partial):
        options = ", ".join(f"{key}={value!r}" for key, value in metric.keywords.items())
        return f"{_default_name(metric.func)}({options})"
    return metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


class Request:
    """One metric as the user asked for it."""

    def __init__(self, metric: Any, name: Any = None) -> None:
        self.metric, self.name = metric, _default_name(metric) if name is None else name
        self.entry, self.options = _resolve(metric)
        self.shared: dict[str, Any] = {}  # options that belong to the whole task
        if self.entry is None:
            self.takes, self.direction, self.range = VALUE, NEITHER, ANY
            self.plan = Plan((Called(metric),), lambda _, values: _numbers_if_all(values))
            return
        self.takes, self.direction, self.range = self.entry[1:4]
        if self.options.get("normalize") is False or self.options.get("max_fpr"):
            self.range = ANY
        if self.options.get("adjusted"):
            self.range = SIGNED
        self.plan = self.entry.plan(**self._own_options(self.entry))

    def _own_options(self, entry: Metric) -> dict[str, Any]:
        if "sample_weight" in self.options:
            raise InvalidArgumentError(f"{self.name}: pass sample_weight beside the data instead.")
        try:
            _signature(entry.function).bind(None, None, **self.options)
        except TypeError as error:
            raise InvalidArgumentError(
                f"{self.name}: {error}. Set its options with functools.partial."
            ) from None
        if entry.takes == SCORE:
            self.shared = {k: v for k, v in self.options.items() if k in ("labels", "pos_label")}
        return {key: value for key, value in self.options.items() if key not in self.shared}

    def __reduce__(self) -> tuple[Any, ...]:
        return Request, (self.metric, self.name)

    @functools.cached_property
    def identity(self) -> Any:
        """Equal for two ways of asking for the same thing."""
        if self.entry is None:
            function = self.metric
            return (
                (function.func, repr(function))
                if isinstance(function, functools.partial)
                else function
            )
        defaults = _signature(self.entry.function).parameters
        options = {
            k: np.asarray(v).tolist() if isinstance(v, (np.ndarray, tuple)) else v
            for k, v in self.options.items()
        }
        given = [
            (k, repr(v))
            for k, v in sorted(options.items())
            if repr(v) != repr(defaults[k].default) or k == "pos_label"
        ]
        return self.entry.function.__name__, tuple(given)

    def require_weights_allowed(self) -> None:
        parameters = inspect.signature(
            self.entry.function if self.entry else self.metric
        ).parameters
        if "sample_weight" not in parameters and all(
            p.kind != p.VAR_KEYWORD for p in parameters.values()
        ):
            raise InvalidArgumentError(
                f"{self.name} takes no sample_weight. Leave out the weights, or that metric."
            )


def _numbers_if_all(values: Any) -> Any:
    scalar = all(isinstance(value, (int, float, np.number, np.bool_)) for value in values)
    return values.astype(np.float64) if scalar else values


class Requests:
    """The metrics of one evaluation, with the settings that they share."""

    def __init__(self, metrics: Any, settings: Settings) -> None:
        if isinstance(metrics, Mapping):
            self.items = [Request(metric, name) for name, metric in metrics.items()]
        else:
            many = isinstance(metrics, Iterable) and not isinstance(metrics, str)
            self.items = [Request(metric) for metric in (metrics if many else [metrics])]
        self.names = [request.name for request in self.items]
        if not self.names:
            raise InvalidArgumentError("metrics is empty. Name at least one.")
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InvalidArgumentError(f"Two metrics are called {twice!r}. Name them in a mapping.")
        self.settings = functools.reduce(_with_shared, self.items, settings)
        named = {r.options.get("pos_label") for r in self.items} - {None}
        if self.settings.pos_label is None and len(named) == 1 and not named & {0, -1}:
            # Beside 0 or -1 the positive class is 1, and a metric only looks at the other one.
            self.settings = replace(self.settings, pos_label=named.pop())
        self.wants = frozenset(request.takes for request in self.items)
        self.needs: list[Need] = list(dict.fromkeys(n for r in self.items for n in r.plan.needs))
        self._weights_allowed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Requests, ({request.name: request.metric for request in self.items}, self.settings)

    def require_weights_allowed(self) -> None:
        if not self._weights_allowed:
            for request in self.items:
                request.require_weights_allowed()
            self._weights_allowed = True


def _with_shared(settings: Settings, request: Request) -> Settings:
    """Scores have one meaning for all metrics, so one metric's word on it holds for the rest."""
    given = Settings.checked(
        request.shared.get("labels"), request.shared.get("pos_label"), None, None
    )
    for name in request.shared:
        own, common = getattr(given, name), getattr(settings, name)
        if own is not None and common is not None and own != common:
            raise InvalidArgumentError(
                f"{request.name} sets {name} to {own!r}, but elsewhere it is {common!r}. "
                "Set it once, beside the data."
            )
        settings = replace(settings, **{name: common if own is None else own})
    return settings
