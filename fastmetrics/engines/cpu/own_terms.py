"""Compiles users' functions of a few numbers, so that kernels can run them as they do our terms."""

import functools
import re
import types
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.jit import USERS_CODE, helper, jit_enabled
from fastmetrics.engines.cpu.kernels.own_terms import values_kernel
from fastmetrics.engines.cpu.rows import FLOAT64, label_dtype, plain
from fastmetrics.errors import InvalidArgumentError

_LIBRARIES = frozenset(["builtins", "cmath", "math", "numba", "numpy", "operator", "scipy"])
# A term may look a label up in a table, so its indices are checked.
_OPTIONS = {"error_model": "numpy", "forceinline": True, "boundscheck": True}


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _rebuilt(
    value: Any, finish: Callable[[Any], Any], names: set[str], within: tuple[Any, ...] = ()
) -> Any:
    """A copy of `value`, and of all that it refers to by `names`. Functions are then `finish`ed."""
    value = value.py_func if is_jitted(value) else value
    if isinstance(value, np.ndarray):
        return value.copy()
    is_module = isinstance(value, types.ModuleType)
    if not (is_module or isinstance(value, types.FunctionType)) or value in within:
        return value
    if str(value.__name__ if is_module else value.__module__).partition(".")[0] in _LIBRARIES:
        return value
    names, known = (
        (names, vars(value)) if is_module else (_names(value.__code__), value.__globals__)
    )
    copy = functools.partial(_rebuilt, finish=finish, names=names, within=(*within, value))
    copies = {name: copy(known[name]) for name in names if name in known}
    if is_module:
        vars(module := types.ModuleType(f"copy of {value.__name__}")).update(copies)
        return module
    cells = tuple(types.CellType(copy(cell.cell_contents)) for cell in value.__closure__ or ())
    defaults = value.__defaults__ and tuple(map(copy, value.__defaults__))
    copies["__name__"] = "<a term>"
    return finish(types.FunctionType(value.__code__, copies, value.__name__, defaults, cells))


def frozen(function: types.FunctionType) -> types.FunctionType:
    """With its globals and closure as they are now, so that later changes can't reach it."""
    return _rebuilt(function, lambda copy: copy, set())


def _explained(error: Exception) -> str:
    """The end of Numba's message: the cause, and the user's own line."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line for line in text.splitlines() if line.strip()]
    causes = [line for line in lines if not line.startswith(("Failed in", "During:", " ", "File "))]
    place = re.search(r'File "(?!.*own_terms\.py)(?:[^\n]*\n){1,6}? +\^', text)
    return "\n".join([*causes[:1], *([place[0]] if place else [])])


class CompiledTerm:
    """A `frozen` function of `arity` floats. Each has machine code of its own, never on disk."""

    def __init__(self, function: types.FunctionType, arity: int, token: str | None = None) -> None:
        self.function, self.arity, self._token = function, arity, token or uuid.uuid4().hex

        def call(numbers: tuple[float, ...]) -> float:
            return inner(*numbers)

        call.__name__ = call.__qualname__ = f"{USERS_CODE}{self._token}"
        signature = numba.float64(numba.types.UniTuple(numba.float64, arity))
        try:
            with jit_enabled():
                inner = _rebuilt(function, numba.njit(**_OPTIONS), set())
                self.call = compiled = numba.njit(signature, **_OPTIONS)(call)
        except (NumbaError, UnsupportedBytecodeError) as error:
            code = function.__code__
            raise InvalidArgumentError(
                f"Numba can't compile {function.__name__} ({code.co_filename}, line "
                f"{code.co_firstlineno}). It must give one number, by arithmetic, if, math and "
                f"NumPy's functions of numbers.\n{_explained(error)}"
            ) from None

        @helper
        def of_row(y: float, p: float, _: float) -> float:
            return compiled((y, p))

        self.of_row, self.kernel = of_row, values_kernel(compiled)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._token, self.arity, self.function)

    def values(self, arrays: Sequence[Array]) -> Array:
        """At each place of flat arrays. It is NaN where one of them is not finite."""
        own = tuple(plain(each, label_dtype(each.dtype)) for each in arrays)
        self.kernel(own, 0, len(own[0]), found := np.empty(len(own[0])))
        return found


_UNPICKLED: dict[str, CompiledTerm] = {}


def _unpickled(token: str, arity: int, function: types.FunctionType) -> CompiledTerm:
    """A worker compiles a term once, however many tasks bring it."""
    if token not in _UNPICKLED:
        _UNPICKLED[token] = CompiledTerm(function, arity)
    return _UNPICKLED[token]


class Computed:
    """A term's values as a vector that `rows.feed` works out a block at a time, in the cache."""

    dtype, ndim = FLOAT64, 1
    flags = types.SimpleNamespace(num=0, c_contiguous=False)

    def __init__(self, term: CompiledTerm, arrays: Sequence[Array]) -> None:
        self._term, self._arrays, self.size = term, arrays, len(arrays[0])

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Any) -> "Computed":
        return Computed(self._term, [each[rows] for each in self._arrays])

    def astype(self, _: Any) -> Array:
        return self._term.values(self._arrays)

    def reshape(self, *shape: int) -> Array:
        return self.astype(FLOAT64).reshape(shape)
