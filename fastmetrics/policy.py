"""The table policy: all that tables do otherwise than the plain functions, on purpose.

Plain functions answer as scikit-learn does. Tables (`evaluate`, streams, Dask, intervals and the
command) put many values side by side, so within `TablePolicy` formulas change in two ways:

- A value that is undefined is NaN, with no warning of its own (`undefined`, `caution`).
- An average leaves out the parts that the truth alone makes undefined (`leave_out`).

The other half of the policy is how predictions are read, which is `inputs.tables.TableBatch`.
"""

import math
from contextvars import ContextVar
from typing import Self

from fastmetrics.basics import Values
from fastmetrics.errors import warn

_active: ContextVar["TablePolicy | None"] = ContextVar("the table policy", default=None)


class TablePolicy:
    """A context. `left_out` is the last average's count of such parts, and what they are."""

    left_out: tuple[Values, str] | None = None
    classes: Values = None  # those of the last values by class

    with_fallbacks = False  # whether an undefined value is the plain function's, though silently

    def __enter__(self) -> Self:
        self._token = _active.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.reset(self._token)


def in_table() -> bool:
    return _active.get() is not None


def undefined(fallback: float, reason: str | None = None) -> float:
    """The value of a metric that has none: `fallback`, with `reason` as a warning."""
    if (policy := _active.get()) is not None:
        return fallback if policy.with_fallbacks else math.nan
    if reason:
        from sklearn.exceptions import UndefinedMetricWarning  # slow to import, rarely needed

        warn(reason, UndefinedMetricWarning)
    return fallback


def caution(message: str) -> None:
    if not in_table():
        warn(message)


def leave_out(count: Values, part: str) -> None:
    """Record that an average lacks `count` of a `part`: a class, a label or a row."""
    if (policy := _active.get()) is not None:
        policy.left_out = count, part


def name_classes(classes: Values) -> None:
    """Record which class each value is for. None numbers them."""
    if (policy := _active.get()) is not None:
        policy.classes = classes
