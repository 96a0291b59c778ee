"""Turns a term into a list of operations that a kernel can run. See `engines.terms`.

The term itself is called, once, on symbols that record what is done with them. So loops, closures
and helpers need no translating, and every constant reaches the card as a float64.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from fastmetrics.engines import terms

# The operations. Each makes a new register from up to three earlier ones.
(
    CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, BELOW, UP_TO, EQUAL, BOTH, EITHER,
    ABSOLUTE, SELECT, MULTIPLY_ADD, LOG, EXP, ROOT, LEADING_BITS, COPY,
) = range(18)  # fmt: skip


class Program(NamedTuple):
    steps: tuple[int, ...]  # four numbers for each operation: its code, and its operands
    constants: tuple[float, ...]


class _Trace:
    def __init__(self, inputs: int) -> None:
        self.inputs, self.constants = inputs, list[float]()
        self.steps: dict[tuple[int, ...], int] = {}  # each with its register

    def record(self, *step: int) -> "_Symbol":
        step = (*step, 0, 0)[:4]
        return _Symbol(self, self.steps.setdefault(step, self.inputs + len(self.steps)))

    def register(self, value: Any) -> int:
        if isinstance(value, _Symbol):
            return value.register
        self.constants.append(float(value))
        return self.record(CONSTANT, len(self.constants) - 1).register

    def apply(self, code: int, *operands: Any) -> "_Symbol":
        return self.record(code, *map(self.register, operands))


def _operator(code: int, swapped: bool = False) -> Any:
    def apply(self: "_Symbol", other: Any) -> "_Symbol":
        return self.trace.apply(code, *((other, self) if swapped else (self, other)))

    return apply


class _Symbol:
    def __init__(self, trace: _Trace, register: int) -> None:
        self.trace, self.register = trace, register

    __add__, __radd__ = _operator(ADD), _operator(ADD, True)
    __sub__, __rsub__ = _operator(SUBTRACT), _operator(SUBTRACT, True)
    __mul__, __rmul__ = _operator(MULTIPLY), _operator(MULTIPLY, True)
    __truediv__, __rtruediv__ = _operator(DIVIDE), _operator(DIVIDE, True)
    __lt__, __gt__ = _operator(BELOW), _operator(BELOW, True)
    __le__, __ge__ = _operator(UP_TO), _operator(UP_TO, True)
    __eq__ = _operator(EQUAL)

    def __and__(self, other: Any) -> Any:
        return self.trace.apply(BOTH, self, other) if isinstance(other, _Symbol) else other and self

    def __or__(self, other: Any) -> Any:
        return (
            self.trace.apply(EITHER, self, other) if isinstance(other, _Symbol) else other or self
        )

    __rand__, __ror__ = __and__, __or__

    def __abs__(self) -> "_Symbol":
        return self.trace.apply(ABSOLUTE, self)

    def __neg__(self) -> "_Symbol":
        return self * -1.0

    def __bool__(self) -> bool:
        raise TypeError("A term can't branch on a row's value. Choose with select.")


def _primitives(trace: _Trace) -> dict[Any, Any]:
    def select(condition: Any, first: Any, second: Any) -> Any:
        if isinstance(condition, _Symbol):
            return trace.apply(SELECT, condition, first, second)
        return first if condition else second

    apply = functools.partial
    return {
        terms.select: select,
        terms.multiply_add: apply(trace.apply, MULTIPLY_ADD),
        terms.log_of_normal: apply(trace.apply, LOG),
        terms.log: lambda x: trace.apply(LOG, select(x > 0.0, x, 1.0)),  # finite, as on the CPU
        terms.exp: apply(trace.apply, EXP),
        math.sqrt: apply(trace.apply, ROOT),
        terms.leading_bits: lambda x, shift: trace.record(LEADING_BITS, trace.register(x), shift),
    }


def _rebound(value: Any, primitives: dict[Any, Any]) -> Any:
    """A function that calls the `primitives` in place of the CPU's, and so do its helpers."""
    if callable(value) and value in primitives:
        return primitives[value]
    if not isinstance(value, types.FunctionType):
        return value
    known = value.__globals__
    names = {
        key: _rebound(known[key], primitives) for key in value.__code__.co_names if key in known
    }
    cells = [types.CellType(_rebound(c.cell_contents, primitives)) for c in value.__closure__ or ()]
    return types.FunctionType(value.__code__, names, None, value.__defaults__, tuple(cells))


@functools.lru_cache(maxsize=1024)
def program_of(term: Callable[..., float], inputs: int, *fixed: float) -> Program:
    """Of a term whose first `inputs` arguments vary by row, and whose others are `fixed`."""
    trace = _Trace(inputs)
    symbols = [_Symbol(trace, register) for register in range(inputs)]
    trace.apply(COPY, _rebound(term, _primitives(trace))(*symbols, *fixed))
    return Program(tuple(number for step in trace.steps for number in step), tuple(trace.constants))
