"""Turns the `metrics` argument (names, functions, partials) into plans, and shares their states."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import cached
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import look_up
from fastmetrics.inputs.positives import TablesPositive, default_positive
from fastmetrics.inputs.reading import LABEL, LOGIT, SCORE, VALUE, Settings
from fastmetrics.inputs.staging import Needs
from fastmetrics.metrics.definition import ANY, LISTS, METRICS, NEITHER, VALUES, Metric, Plan
from fastmetrics.metrics.own import OwnFunction, OwnMetric
from fastmetrics.states.calls import Called
from fastmetrics.states.state import State

_CONSTANTS = frozenset([type(None), str, int, float, bool])


def definition_of(function: Any) -> Metric | None:
    if isinstance(function, OwnMetric):
        return function.definition
    found = METRICS.get(getattr(function, "__name__", ""))
    return found if found is not None and found.function is function else None


def _resolve(metric: Any) -> tuple[Metric | None, dict[str, Any]]:
    if isinstance(metric, str):
        return look_up(metric)
    if not callable(metric):
        raise InvalidArgumentError(f"metrics holds {metric!r}. A metric is a name or a function.")
    if hasattr(metric, "_score_func"):
        raise InvalidArgumentError(
            "metrics holds a scorer, which needs an estimator. Pass its name."
        )
    if isinstance(metric, functools.partial) and not metric.args and definition_of(metric.func):
        return definition_of(metric.func), dict(metric.keywords)
    return definition_of(metric), {}


def _default_name(metric: Any) -> str:
    if isinstance(metric, functools.partial):
        options = ", ".join(f"{key}={value!r}" for key, value in metric.keywords.items())
        return f"{_default_name(metric.func)}({options})"
    return metric if isinstance(metric, str) else getattr(metric, "__name__", type(metric).__name__)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


class Request:
    """One metric as the user asked for it. `definition` is None for the user's own function."""

    def __init__(self, metric: Any, name: Any = None, settings: Settings | None = None) -> None:
        self.metric, self.name = metric, _default_name(metric) if name is None else name
        self.definition, self.options = definition, _ = _resolve(metric)
        if definition is None:
            said = metric if isinstance(metric, OwnFunction) else None
            self.plan = Plan(
                lambda values: values, Called(metric, self.name, said.takes.kind if said else None)
            )
            self.takes, self.direction = (said.takes, said.better) if said else (VALUES, NEITHER)
            self.range = ANY
            return
        self.plan = definition.plan(**self._all_options(definition, settings or Settings()))
        self.takes, self.direction = self.plan.takes or definition.takes, definition.better
        self.range = self.plan.range or definition.range

    def use_lists(self) -> None:
        if self.plan.on_lists is not None:
            self.plan, self.takes = self.plan.on_lists, LISTS

    def _all_options(self, definition: Metric, settings: Settings) -> dict[str, Any]:
        """Its own, and else the table's."""
        if "sample_weight" in self.options:
            raise InvalidArgumentError(f"{self.name}: pass sample_weight beside the data instead.")
        signature, options = _signature(definition.function), dict(self.options)
        try:
            signature.bind(None, None, **options)
        except TypeError as error:
            raise InvalidArgumentError(
                f"{self.name}: {error}. Set its options with functools.partial."
            ) from None
        if "pos_label" in signature.parameters and options.get("pos_label") is None:
            listed = np.sort(settings.labels or ())
            doubtful = len(listed) == 2 and default_positive(listed) is None
            options["pos_label"] = TablesPositive(settings.pos_label, doubtful)
        on_labels = definition.takes.kind == LABEL and "labels" in signature.parameters
        if on_labels and options.get("labels") is None:
            options["labels"] = settings.labels
        return options

    @cached
    def identity(self) -> Any:
        """Equal for two ways of asking for the same thing."""
        if self.definition is None:
            function = self.metric
            return (
                (function.func, repr(function))
                if isinstance(function, functools.partial)
                else function
            )
        defaults = _signature(self.definition.function).parameters
        options = {
            k: np.asarray(v).tolist() if isinstance(v, (np.ndarray, tuple)) else v
            for k, v in self.options.items()
        }
        given = [
            (k, repr(v))
            for k, v in sorted(options.items())
            if repr(v) != repr(defaults[k].default) or k == "pos_label"
        ]
        if isinstance(own := self.definition.function, OwnMetric):
            given.append(("definition", own.fingerprint))
        return own.__name__, tuple(given)

    def takes_weights(self) -> bool:
        function = self.definition.function if self.definition else self.metric
        parameters = inspect.signature(function).parameters.values()
        return any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters)


def _with_column_labels(settings: Settings, request: Request) -> Settings:
    """The classes of a matrix's columns are a fact of the data, whichever metric names them."""
    if request.takes.kind != SCORE or request.options.get("labels") is None:
        return settings
    own = Settings.checked(request.options["labels"]).labels
    if settings.labels not in (None, own):
        raise InvalidArgumentError(
            f"{request.name} sets labels to {own!r}, but elsewhere it is {settings.labels!r}. "
            "Set it once, beside the data."
        )
    return replace(settings, labels=own)


class MetricInfo(NamedTuple):
    name: Any
    direction: int  # 1 if higher is better, -1 if lower is, and 0 if unknown
    identity: Any


class Requests:
    """The metrics of one table, and the fewest `states` that serve them all.

    Those that can take lists of items do so `on_lists`, or beside one that takes nothing else.
    """

    def __init__(self, metrics: Any, settings: Settings, on_lists: bool = False) -> None:
        if isinstance(metrics, Mapping):
            self.items = [Request(metric, name, settings) for name, metric in metrics.items()]
        else:
            many = isinstance(metrics, Iterable) and not isinstance(metrics, str)
            self.items = [
                Request(each, None, settings) for each in (metrics if many else [metrics])
            ]
        self.names, self._given = [request.name for request in self.items], settings
        if not self.names:
            raise InvalidArgumentError("metrics is empty. Name at least one.")
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InvalidArgumentError(f"Two metrics are called {twice!r}. Name them in a mapping.")
        self.settings = functools.reduce(_with_column_labels, self.items, settings)
        self._on_lists = on_lists or any(request.takes == LISTS for request in self.items)
        for request in self.items if self._on_lists else ():
            request.use_lists()
        self.may_take_lists = any(request.plan.on_lists for request in self.items)
        self.wants = frozenset(request.takes.kind for request in self.items)
        self.has_classes = self.wants != {VALUE}
        for request in self.items if settings.kind == LOGIT else ():
            if request.definition and request.takes == VALUES:
                raise InvalidArgumentError(
                    f'{request.name} is for regression, but kind="logit" is for classes. '
                    "For the squared error of probabilities, ask for brier_score; for a term of "
                    'your own, define it with takes="probabilities".'
                )
        on_labels = LABEL in self.wants and SCORE not in self.wants and settings.threshold is None
        self.counts_first = on_labels and settings.kind in (None, LABEL)
        self.states: list[State] = []
        self.slots = [
            [self._slot(state.under(settings)) for state in each.plan.states] for each in self.items
        ]
        self.column_names = [*dict.fromkeys(key for s in self.states for key in s.column_names)]
        self.scans = frozenset(field for state in self.states for field in state.scans)

    @cached
    def described(self) -> list[MetricInfo]:
        return [MetricInfo(r.name, r.direction, r.definition and r.identity) for r in self.items]

    @cached
    def needs(self) -> Needs:
        scans = self.scans - {"sums"} if self.settings.kind == LOGIT else self.scans
        whole = any(state.needs_matrix for state in self.states)
        limits = tuple(each for state in self.states for each in state.limits())
        checks = tuple(each for state in self.states for each in state.checks())
        return Needs(None if whole else scans, limits, checks, all(s.can_wait for s in self.states))

    @cached
    def run_on_devices(self) -> bool:
        return all(state.runs_on_devices for state in self.states)

    @cached
    def task_on_values(self) -> str:
        takes = {request.takes for request in self.items if request.definition}
        return "ranking" if LISTS in takes else "regression" if takes else "custom metrics"

    def _slot(self, state: State) -> int:
        for slot, known in enumerate(self.states):
            if (both := known.joined(state)) is not None:
                self.states[slot] = both
                return slot
        self.states.append(state)
        return len(self.states) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Requests, (self._by_name(), self._given, self._on_lists)

    def _by_name(self) -> dict[Any, Any]:
        return {request.name: request.metric for request in self.items}

    @cached
    def on_lists(self) -> "Requests":
        return Requests(self._by_name(), self._given, True)

    def require_weights_allowed(self, weights: Any) -> None:
        if weights is not None and self._unweighted:
            raise InvalidArgumentError(
                f"{self._unweighted[0]} takes no sample_weight. "
                "Leave out the weights, or that metric."
            )

    @cached
    def _unweighted(self) -> list[Any]:
        return [request.name for request in self.items if not request.takes_weights()]

    def require_mergeable(self) -> None:
        for request in self.items:
            if request.definition is None:
                raise InvalidArgumentError(
                    f"{request.name} has no state that can be merged: it needs all rows at once. "
                    "Pass it to evaluate with arrays in memory, or define it with mean_of, "
                    "ratio_of or from_counts."
                )


@functools.lru_cache(maxsize=128, typed=True)
def _named_requests(names: Any, *settings: Any) -> Requests:
    return Requests(names, Settings.checked(*settings))


def requests_for(metrics: Any, *settings: Any) -> Requests:
    """Takes `Settings.checked`'s arguments. Names and defined metrics are planned only once."""
    names = tuple(metrics) if type(metrics) is list else metrics
    listed = names if type(names) is tuple else (names,)
    are_fixed = type(names) is str or all(type(m) is str or definition_of(m) for m in listed)
    if are_fixed and _CONSTANTS.issuperset(map(type, settings)):
        return _named_requests(names, *settings)
    return Requests(metrics, Settings.checked(*settings))
