"""The error for bad options, warnings at the caller's line, and what an undefined value gives."""

import contextlib
import importlib.util
import math
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_PACKAGE = os.path.dirname(__file__) + os.sep
_strict = ContextVar("undefined values are NaN", default=False)


class InvalidArgumentError(ValueError, TypeError):
    """An argument has a type or value that the function does not take.

    Examples
    --------
    >>> issubclass(InvalidArgumentError, ValueError), issubclass(InvalidArgumentError, TypeError)
    (True, True)
    """


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def undefined(fallback: float, reason: str | None = None) -> float:
    """The value of a metric that has none: `fallback`, with `reason` as a warning."""
    if _strict.get():
        return math.nan
    if reason:
        from sklearn.exceptions import UndefinedMetricWarning  # slow to import, rarely needed

        warn(reason, UndefinedMetricWarning)
    return fallback


@contextlib.contextmanager
def undefined_as_nan() -> Iterator[None]:
    """Within this, `undefined` gives NaN and no warning, so that formulas serve tables too."""
    token = _strict.set(True)
    try:
        yield
    finally:
        _strict.reset(token)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise ImportError(
            f"This needs {', '.join(missing)}. From a checkout of fastmetrics, run: "
            f'pip install ".[{extra}]"'
        )
