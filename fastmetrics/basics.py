"""The array type and the memoising property that every layer uses."""

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# What a formula takes and gives: a float, or an array over groups, resamples, classes or outputs.
Values: TypeAlias = Any
_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """`functools.cached_property` without Python 3.11's lock, which a forked child can inherit."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: object, _: type | None = None) -> _Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self.compute.__name__] = self.compute(owner)
        return value
