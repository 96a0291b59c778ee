"""How a metric is defined, once, for every route.

A public function makes a `Plan` from its options and calls it on the data. Every other route calls
that same function to get the plan, and fills the plan's states in its own way.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from fastmetrics.engines import devices
from fastmetrics.inputs.batch import NAMES, Batch
from fastmetrics.inputs.devices import Placed, tried_on_device
from fastmetrics.inputs.positives import TablesPositive
from fastmetrics.inputs.reading import LABEL, SCORE, VALUE
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.state import State

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Options = ParamSpec("_Options")
NO_DATA: Any = object()

HIGHER, LOWER, NEITHER = 1, -1, 0
Range = tuple[float, float]
UNIT, SIGNED = (0.0, 1.0), (-1.0, 1.0)
FROM_ZERO, UP_TO_ONE, ANY = (0.0, math.inf), (-math.inf, 1.0), (-math.inf, math.inf)


class Takes(NamedTuple):
    """What a metric takes as predictions, and an estimator's methods that give it, best first."""

    name: str
    kind: str
    methods: tuple[str, ...]


LABELS, VALUES = Takes("labels", LABEL, ("predict",)), Takes("values", VALUE, ("predict",))
SCORES = Takes("scores", SCORE, ("decision_function", "predict_proba"))
PROBABILITIES = Takes("probabilities", SCORE, ("predict_proba",))
MARGINS = Takes("decision values", SCORE, ("decision_function",))
FORECASTS = Takes("values or probabilities", VALUE, ("predict_proba", "predict"))
LISTS = Takes("lists", VALUE, SCORES.methods)


class Plan:
    """A metric with its options set: the states that it needs, and the formula over them.

    `range` and `takes` overrule the metric's own. If the value is a plain proportion, `trials` is
    the formula of its denominator. If noise inflates it, ``inflation(resampled, whole)`` says by
    how much at most, in each resample of its one state. `on_lists` is the plan that tables use
    for lists of items. `names` are those of the first two arguments.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        *states: State,
        names: tuple[str, str] = NAMES,
        range: Range | None = None,
        takes: Takes | None = None,
        trials: Callable[..., Any] | None = None,
        inflation: Callable[[Any, Any], Any] | None = None,
        on_lists: "Plan | None" = None,
    ) -> None:
        self.formula, self.states, self.names, self.on_lists = formula, states, names, on_lists
        self.range, self.takes, self.trials, self.inflation = range, takes, trials, inflation

    def run(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if type(y_pred) is not np.ndarray:
            if y_true is NO_DATA:
                return self
            if devices.is_on_gpu(y_pred) and all(state.runs_on_devices for state in self.states):
                filled = tried_on_device(self._fill, y_true, {None: y_pred}, sample_weight)
                if filled is not None:
                    return as_python(self.formula(*filled))
        batch, states = Batch(y_true, y_pred, sample_weight, self.names), self.states
        if len(states) == 1:
            value = self.formula(states[0].fill(batch))
        else:
            value = self.formula(*[state.fill(batch) for state in states])
        return value if type(value) is float else as_python(value)

    def _fill(self, given: Placed) -> list[Any]:
        batch = Batch(given.y_true, given.models[None], given.sample_weight, self.names)
        return [state.fill(batch) for state in self.states]


def as_python(value: Any) -> Any:
    is_scalar = not value.ndim if type(value) is np.ndarray else isinstance(value, np.generic)
    return float(value) if is_scalar else value


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return value is None or isinstance(value, (str, int, float, np.generic, TablesPositive))


def cached_plan(planner: Callable[_Options, Plan]) -> Callable[_Options, Plan]:
    """Check options once. Those that could change, such as lists, are checked on every call."""

    @functools.lru_cache(maxsize=256, typed=True)
    def remembered(*options: Any) -> Plan:
        if not is_constant(options):
            raise TypeError
        return planner(*options)  # type: ignore[call-arg]

    def plan(*options: Any) -> Plan:
        try:
            return remembered(*options)
        except TypeError:  # as a bad option is too: the call below raises that afresh
            pass
        return planner(*options)  # type: ignore[call-arg]

    return plan  # type: ignore[return-value]


class Metric(NamedTuple):
    function: Callable[..., Any]
    takes: Takes
    better: int  # NEITHER for a table or a curve
    range: Range
    monotone: bool  # it never gets worse with more true positives, or fewer false ones
    cut: str | None  # the option that "@" sets in its name
    basis: str | None = None  # the mean loss of which it is only a rescaling

    def plan(self, **options: Any) -> Plan:
        return self.function(NO_DATA, None, **options)


METRICS: dict[str, Metric] = {}  # by function name
METRIC_NAMES: dict[str, tuple[Metric, Mapping[str, Any]]] = {}  # each with its options
SHORT_NAMES: dict[str, tuple[Metric, Mapping[str, Any]]] = {}  # the same, but not for scorers


def metric(
    takes: Takes,
    better: int,
    range: Range = ANY,
    *,
    monotone: bool = False,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    short: Mapping[str, Mapping[str, Any]] | None = None,
    cut: str | None = None,
    basis: str | None = None,
    **parameters: Any,
) -> Callable[[_Function], _Function]:
    """Register a function that runs a `Plan`, and return it as it is.

    It goes by its name, with or without "_score". `variants` are endings of that name which set
    options, such as "_macro", and `short` are whole names that may; one that ends in "@" needs a
    cut. `parameters` describe those
    that the glossary lacks.
    """

    def register(function: _Function) -> _Function:
        name = function.__name__
        entry = Metric(function, takes, better, range, monotone, cut, basis)
        SHORT_NAMES.update((key, (entry, options)) for key, options in (short or {}).items())
        METRICS[name], METRIC_NAMES[name] = entry, (entry, {})
        stem = (
            name.replace("_score_loss", "_score")
            if "_score_" in name
            else name.removesuffix("_score")
        )
        for ending, options in {"": {}, **(variants or {})}.items():
            METRIC_NAMES[stem + ending] = entry, options
        return documented(**parameters)(function)

    return register
