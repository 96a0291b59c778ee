"""The one way that code in this package gets compiled."""

import contextlib
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeAlias, TypeVar, cast

from numba.core import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import overload, register_jitable

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.cache import KernelCache

# The only arrays that a kernel may write. All others are compiled as read-only.
Out: TypeAlias = Annotated[Array, "written"]
OptionalOut: TypeAlias = Annotated[Array | None, "written"]

USERS_CODE = "_users_code_"  # in the name of all that is compiled from it, which stays off the disk

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No fast-math flag is set anywhere: `primitives.add_unordered` frees single additions instead.
# Without Numba's runtime (`_nrt`) kernels can't allocate, and start and return faster.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}

if hasattr(os, "register_at_fork"):
    # A child forked during a compilation would inherit the lock with nobody to release it.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Numba's switch is for users debugging their own code. Kernels can't run as Python."""
    with global_compiler_lock:
        switch, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = switch


class _Kernel(CPUDispatcher):
    """A dispatcher whose one read-only variant also serves writable arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions={**_OPTIONS, "nopython": True, "nogil": True})
        if not function.__name__.endswith(USERS_CODE):
            self._cache = KernelCache(function.__qualname__)

    def _compile_for_args(self, *args: Any, **_: Any) -> Any:
        given = [self.typeof_pyval(value) for value in args]
        parameters = inspect.signature(self.py_func).parameters.values()
        shared = [
            kind.copy(readonly=True)
            if isinstance(kind, types.Array) and parameter.annotation not in (Out, OptionalOut)
            else kind
            for kind, parameter in zip(given, parameters, strict=True)
        ]
        with jit_enabled():
            entry_point = self.compile(tuple(shared))
            aliases = self.__dict__.setdefault("_aliases", set())
            # Registering a signature twice would make it ambiguous.
            if given != shared and tuple(given) not in aliases:
                aliases.add(tuple(given))
                self._insert([kind._code for kind in given], entry_point, False)
        return entry_point


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, for calls from Python, without the GIL.

    Arrays must be plain (see `rows.is_plain`): Numba does not reliably refuse other ones.
    Outputs are passed in, and annotated `Out`.
    """
    return cast(_Function, _Kernel(function))


def helper(function: _Function) -> _Function:
    """Let kernels call `function`. It is inlined there, and stays callable from Python."""
    return cast(_Function, register_jitable(**_INLINED)(function))


def helper_by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper whose body `choose` picks from the Numba types of the arguments."""

    def placeholder(*args: Any) -> Any:
        raise TypeError(f"{choose.__name__} can be called only inside a kernel")

    overload(placeholder, jit_options=_INLINED, strict=False)(choose)
    return placeholder


def _described(value: Any, seen: set[int]) -> Any:
    """All that decides the machine code of a function: its instructions and what they refer to."""
    if inspect.iscode(value):
        return value.co_code, value.co_names, [_described(each, seen) for each in value.co_consts]
    if isinstance(value, tuple):
        return [_described(each, seen) for each in value]
    if not inspect.isfunction(value):
        return getattr(value, "__name__", None) or repr(value)
    if id(value) in seen:
        return value.__name__
    seen.add(id(value))
    named = (value.__globals__.get(name) for name in value.__code__.co_names)
    enclosed = (cell.cell_contents for cell in value.__closure__ or ())
    return _described((value.__code__, value.__defaults__, *named, *enclosed), seen)


def specialised(function: _Function) -> _Function:
    """Name a closure after all that it closes over.

    Cache entries and machine-code symbols go by name, so two closures must never share one.
    """
    described = repr(_described(function, set()))
    name = f"{function.__name__}_{hashlib.sha256(described.encode()).hexdigest()[:24]}"
    function.__name__ = function.__qualname__ = name + USERS_CODE * (USERS_CODE in described)
    return function
