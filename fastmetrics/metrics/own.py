"""Your own metrics: a line of arithmetic that runs on every route, as ours do."""

import functools
import hashlib
import inspect
import math
import pickle
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Values, cached
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.beside import read_columns
from fastmetrics.inputs.options import check_choice, refuse_option
from fastmetrics.inputs.positives import own_label
from fastmetrics.metrics.arithmetic import undefined_where
from fastmetrics.metrics.definition import (
    ANY,
    HIGHER,
    LABELS,
    LOWER,
    NEITHER,
    NO_DATA,
    PROBABILITIES,
    SCORES,
    VALUES,
    Metric,
    Plan,
    as_python,
)
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.outputs import mean_loss, ratio_of_sums
from fastmetrics.states.counts import ClassCounts
from fastmetrics.states.margins import Margins
from fastmetrics.states.own import CompiledTerm, OwnSums, Terms, frozen

_TAKES = {each.name: each for each in (VALUES, LABELS, SCORES, PROBABILITIES)}
_PARAMETERS = {
    "better": '"lower" or "higher".',
    "name": "Its name in tables. By default, that of the function.",
    "takes": 'What `p` is: "values", as they are; "labels", cut at the table\'s threshold; or the '
    'positive class\'s "probabilities" or "scores", with `y` as 0 or 1. By default it is "values", '
    "and a threshold beside scores is refused.",
}
_PROBES = np.array([0, 1, 1, 0.03, 0.27, 0.5, 0.81, 2, 5, 37.5, 1200, -0.6, -3])


def _direction(better: Any, *others: Any) -> int:
    check_choice("better", better, ("lower", "higher", *others))
    return {"lower": LOWER, "higher": HIGHER, None: NEITHER}[better]


def _name(name: Any, function: Any, fallback: str) -> str:
    if not (name is None or isinstance(name, str)):
        refuse_option("name", name, "a string")
    own = getattr(getattr(function, "func", function), "__name__", fallback)
    return name or (fallback if own == "<lambda>" else own)


def _compiled(given: Any, role: str, leading: str) -> tuple[CompiledTerm, tuple[str, ...]]:
    """Also the names of its arguments after the `leading` ones. Those with defaults keep them."""
    is_partial = isinstance(given, functools.partial) and not given.args
    function = given.func if is_partial else given
    function = getattr(function, "py_func", function)
    if not isinstance(function, types.FunctionType):
        refuse_option(role, given, "a Python function, from def or lambda")
    parameters = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    defaults |= given.keywords if is_partial else {}
    names, code, least = [p.name for p in parameters], function.__code__, len(leading.split(", "))
    free = names[: len(names) - len(defaults)]
    if (
        len(free) < least
        or set(free) & set(defaults)
        or len(names) > code.co_argcount + code.co_kwonlyargcount
    ):
        raise InvalidArgumentError(
            f"{role} takes {inspect.signature(given)}, but must take {leading} first, and any "
            "arguments with defaults last."
        )
    code = code.replace(co_argcount=len(names), co_kwonlyargcount=0)
    values = tuple(defaults[key] for key in names[len(free) :]) or None
    plain = types.FunctionType(code, function.__globals__, None, values, function.__closure__)
    return CompiledTerm(frozen(plain), len(free)), tuple(free[least:])


def _probes(arity: int) -> list[Any]:
    """Arguments of all sizes, in the same order in every release."""
    steps = np.arange(len(_PROBES) ** 2)
    places = [steps, steps // len(_PROBES), *(steps * (at + 2) + steps // 5 for at in range(arity))]
    return [_PROBES[each % len(_PROBES)] for each in places[:arity]]


def _behaviour(term: CompiledTerm, arguments: list[Any]) -> list[str]:
    found = []
    for numbers in zip(*arguments, strict=True):
        try:
            found.append(f"{term.call(numbers):.8g}")
        except Exception:  # a term may refuse numbers that are none of its own
            found.append("refused")
    return found


def _fractions(function: Any) -> Iterator[float]:
    """Those that it holds, which may differ by too little for a probe to show."""
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    held = *function.__code__.co_consts, *function.__globals__.values(), *cells
    for each in (*held, *(function.__defaults__ or ())):
        if isinstance(each, float) and not each.is_integer():
            yield float(each)


class OwnMetric:
    """A metric with the usual signature, from `mean_of`, `ratio_of` or `from_counts`."""

    def __init__(
        self,
        name: str,
        better: int,
        takes: str | None,
        compiled: tuple[CompiledTerm, ...],
        *rest: Any,
    ) -> None:
        self.__name__, self._compiled = name, compiled
        self._arguments: tuple[Any, ...] = name, better, takes, compiled, *rest
        self.definition = Metric(self, _TAKES[takes or "values"], better, ANY, False, None)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<metric {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # pickle itself has no way with a lambda

        return _unpickled, (type(self), cloudpickle.dumps(self._arguments))

    def __deepcopy__(self, _: Any) -> "OwnMetric":
        return self

    @cached
    def fingerprint(self) -> str:
        """Tells it from another of its name. It goes by behaviour, which outlasts bytecode."""
        facts = [
            (
                _behaviour(term, _probes(term.arity)),
                sorted(map(repr, set(_fractions(term.function)))),
            )
            for term in self._compiled
        ]
        described = repr((facts, self.definition.takes.name, self._arguments[4:]))
        return hashlib.sha256(described.encode()).hexdigest()[:16]


def _unpickled(kind: type, content: bytes) -> Any:
    return kind(*pickle.loads(content))


class _OfTerms(OwnMetric):
    @cached
    def _plan(self) -> Plan:
        name, _, takes, compiled, columns = self._arguments
        own = Terms(name, compiled, columns, takes and _TAKES[takes].kind)
        if len(compiled) == 1:
            return Plan(mean_loss, OwnSums.of(own, True))
        y, p, *rest = _probes(compiled[1].arity)
        by_truth = _behaviour(compiled[1], [y, p, *rest]) == _behaviour(compiled[1], [y, y, *rest])
        reason = f"The denominator of {name} sums to zero, so it is undefined."
        return Plan(lambda totals: ratio_of_sums(totals, reason), OwnSums.of(own, by_truth))

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
        **named: ArrayLike,
    ) -> Any:
        plan = self._plan
        state, wanted = plan.states[0], plan.states[0].column_names
        if strays := [key for key in named if key not in wanted or y_true is NO_DATA]:
            raise InvalidArgumentError(
                f"{self.__name__} has no option {strays[0]!r}. Pass a term's arrays as columns=."
            )
        if not wanted or y_true is NO_DATA:
            return plan.run(y_true, y_pred, sample_weight)
        batch = Batch(y_true, y_pred, sample_weight)
        rows = len(batch.once(own := self._plan.states[0].argument, lambda: own.pair(batch))[0])  # type: ignore[attr-defined]
        batch.columns = read_columns(named if columns is None else columns, wanted, rows)
        return as_python(plan.formula(state.fill(batch)))


def _of_terms(
    functions: dict[str, Any], better: str, name: Any, takes: Any, word: str
) -> OwnMetric:
    direction = _direction(better)
    check_choice("takes", takes, (*_TAKES, None))
    compiled, columns = zip(
        *(_compiled(f, role, "y, p") for role, f in functions.items()), strict=True
    )
    name = _name(name, next(iter(functions.values())), word)
    return _OfTerms(name, direction, takes, compiled, columns)


@documented(term="``term(y, p, ...)`` of one row's numbers.", **_PARAMETERS)
def mean_of(
    term: Callable[..., float], *, better: str, name: str | None = None, takes: str | None = None
) -> Callable[..., Any]:
    """A metric that is the weighted mean of `term` over the rows, compiled by Numba.

    Further arguments of the term are `columns`, which every route takes by name. Its globals and
    closure are read once, now. It must give a finite number for every row.

    Examples
    --------
    >>> shortage = mean_of(lambda y, p, price: price * max(y - p, 0), better="lower")
    >>> shortage([5, 5], [3, 9], columns={"price": [10, 20]})
    10.0
    """
    return _of_terms({"term": term}, better, name, takes, "mean")  # type: ignore[return-value]


@documented(numerator="A term, as in `mean_of`.", denominator="Another.", **_PARAMETERS)
def ratio_of(
    numerator: Callable[..., float],
    denominator: Callable[..., float],
    *,
    better: str,
    name: str | None = None,
    takes: str | None = None,
) -> Callable[..., Any]:
    """A metric that is one weighted sum of terms over another. NaN where the second is zero.

    Examples
    --------
    >>> fill_rate = ratio_of(lambda y, p: min(y, p), lambda y, p: y, better="higher")
    >>> fill_rate([5, 5], [3, 9])
    0.8
    """
    functions = {"numerator": numerator, "denominator": denominator}
    return _of_terms(functions, better, name, takes, "ratio")  # type: ignore[return-value]


class _OfCounts(OwnMetric):
    def _formula(self, counts: Margins, pos_label: Any) -> Values:
        tp, fn, fp, tn = counts.of_positive(pos_label, f"{self.__name__} takes two classes.")
        if np.ndim(tp):
            values = self._compiled[0].values([np.asarray(c, np.float64) for c in (tp, fp, fn, tn)])
        else:
            values = self._compiled[0].call((float(tp), float(fp), float(fn), float(tn)))
        reason = f"{self.__name__} is undefined for these counts, and so NaN."
        return undefined_where(~np.isfinite(values), values, math.nan, reason)

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: Any = 1,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        plan = Plan(
            lambda counts: self._formula(counts, pos_label), ClassCounts(own_label(pos_label))
        )
        return plan.run(y_true, y_pred, sample_weight)


@documented(formula="``formula(tp, fp, fn, tn)`` of the four weighted counts.", **_PARAMETERS)
def from_counts(
    formula: Callable[[float, float, float, float], float], *, better: str, name: str | None = None
) -> Callable[..., Any]:
    """A metric on two classes that is a `formula` of their counts, compiled by Numba.

    It takes `pos_label`, and `best_threshold` can tune it. Where it is not finite, it is undefined.

    Examples
    --------
    >>> margin = from_counts(lambda tp, fp, fn, tn: 10 * tp - 3 * fp, better="higher")
    >>> margin([1, 1, 0], [1, 0, 1])
    7.0
    """
    direction, (compiled, more) = (
        _direction(better),
        _compiled(formula, "formula", "tp, fp, fn, tn"),
    )
    if more:
        raise InvalidArgumentError(f"formula takes only the four counts. Give {more[0]} a default.")
    return _OfCounts(_name(name, formula, "formula"), direction, "labels", (compiled,))


class OwnFunction:
    """A plain function, with what it takes and which way is better."""

    def __init__(self, function: Callable[..., Any], takes: str, better: int, name: str) -> None:
        self.__wrapped__, self.__name__ = function, name
        self.takes, self.better = _TAKES[takes], better

    def __call__(self, y_true: Any, y_pred: Any, **options: Any) -> Any:
        return self.__wrapped__(y_true, y_pred, **options)


@documented(
    **_PARAMETERS
    | {
        "function": "``function(y_true, y_pred)`` of whole arrays.",
        "takes": '"labels", cut at the table\'s threshold; "probabilities" or "scores", of the '
        'positive class or of each; or "values", as they are.',
    }
)
def from_function(
    function: Callable[..., Any], *, takes: str, better: str | None = None, name: str | None = None
) -> Callable[..., Any]:
    """Any function of whole arrays as a metric, which gets the predictions in the form it `takes`.

    It is called for each group and resample, so it is slower than `mean_of`, and can't stream.

    Examples
    --------
    >>> from fastmetrics import evaluate
    >>> flagged = from_function(lambda y, p: p.mean(), takes="labels", name="flagged")
    >>> evaluate([0, 1], [0.2, 0.4], flagged, threshold=0.3).value("flagged")
    0.5
    """
    if not callable(function):
        refuse_option("function", function, "a function")
    check_choice("takes", takes, tuple(_TAKES))
    return OwnFunction(function, takes, _direction(better, None), _name(name, function, "function"))
