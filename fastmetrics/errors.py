"""The error for bad options, and warnings at the caller's line."""

import importlib.util
import os
import sys
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


class InvalidArgumentError(ValueError, TypeError):
    """An argument has a type or value that the function does not take.

    Examples
    --------
    >>> issubclass(InvalidArgumentError, ValueError), issubclass(InvalidArgumentError, TypeError)
    (True, True)
    """


class UndecidedError(ValueError):
    """The rows so far are refused, but with more of a stream they might not be."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise ImportError(
            f"This needs {', '.join(missing)}. From a checkout of fastmetrics, run: "
            f'pip install ".[{extra}]"'
        )
