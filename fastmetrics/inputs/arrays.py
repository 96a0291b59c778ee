"""Shapes and types of numeric inputs, and the diagnosis of what a kernel found wrong."""

import math
import numbers
from collections.abc import Sized
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.errors import InvalidArgumentError, UndecidedError
from fastmetrics.inputs.containers import refuse_missing, to_array

NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)


def is_missing(value: Any) -> bool:
    if isinstance(value, NUMBER_TYPES):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def to_numbers(data: Any, name: str) -> Array:
    """A boolean, integer or float array of any shape. Kernels check the values as they go."""
    array = to_array(data, name)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype != object:
        raise InvalidArgumentError(f"{name} has dtype {array.dtype}, but must hold real numbers.")
    kinds = set(map(type, array.flat))
    if not all(issubclass(kind, NUMBER_TYPES) for kind in kinds):
        stray = next(value for value in array.flat if not isinstance(value, NUMBER_TYPES))
        if is_missing(stray):
            refuse_missing(name, repr(stray))
        raise InvalidArgumentError(f"{name} holds {stray!r}, but must hold real numbers.")
    whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
    fits = whole and array.size and array.min() >= -(2**63) and array.max() < 2**63
    return array.astype(np.int64 if fits else np.float64)


def flatten_column(array: Any) -> Any:
    """An (n, 1) array as (n,), so that it never broadcasts. Other shapes are unchanged."""
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def require_vector(array: Any, name: str) -> Any:
    if array.ndim != 1 and (array := flatten_column(array)).ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must have one value for each row.")
    return array


def to_vector(data: Any, name: str) -> Array:
    return require_vector(to_numbers(data, name), name)


def to_vector_or_matrix(data: Any, name: str) -> Array:
    if type(data) is np.ndarray and data.ndim == 1 and data.dtype.kind in "fiub":
        return data
    array = to_numbers(data, name)
    if array.ndim == 1:
        return array
    if array.ndim > 2 or not array.shape[1]:
        raise ValueError(f"{name} has shape {array.shape}, but must be (rows,) or (rows, columns).")
    return flatten_column(array)


def count_rows(
    truth: Sized, other: Sized, other_name: str = "y_pred", truth_name: str = "y_true"
) -> int:
    """The length that both share, which is not zero."""
    rows = len(truth)
    if rows != len(other):
        raise ValueError(
            f"{truth_name} has {rows} rows and {other_name} has {len(other)}. "
            "Rows pair by position, so the lengths must be equal."
        )
    if not rows:
        raise ValueError(f"{truth_name} and {other_name} are empty. A metric needs a row or more.")
    return rows


def require_same_shape(truth: Any, other: Any, other_name: str) -> None:
    if truth.shape != other.shape:
        raise ValueError(
            f"y_true has shape {truth.shape} and {other_name} has shape {other.shape}. "
            "They must have the same rows and columns."
        )


def to_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = to_vector(sample_weight, "sample_weight")
    if len(weights) != rows:
        raise ValueError(
            f"sample_weight has {len(weights)} values for {rows} rows. Give one a row."
        )
    return weights


def has_fractions(values: Array) -> bool:
    """Whether any value is not a whole number, NaN included."""
    if values.dtype.kind != "f" or not values.size:
        return False
    if not float(values.item(0)).is_integer():
        return True
    return any((np.floor(part) != part).any() for part in (values[:1024], values))


def require_finite(**arrays: Array | None) -> None:
    """Name the first value that is not finite. This is slow, and runs once a kernel objects."""
    for name, array in arrays.items():
        if array is not None and not (finite := np.isfinite(array)).all():
            index = np.unravel_index(np.argmin(finite), array.shape)
            form = "NaN" if np.isnan(array[index]) else "infinity"
            raise ValueError(f"{name} has {form} in row {index[0]}. Drop or fill such rows first.")


def refuse_rewritten() -> NoReturn:
    """A kernel objected to something that is no longer there."""
    raise ValueError("An input changed during the call. Leave it as it is until the call ends.")


def refuse_weightless() -> NoReturn:
    raise ValueError("sample_weight is zero in every row. Give at least one row some weight.")


def net_weight(weight: Values, mass: Values) -> Values:
    """The total weight, for a mean. `mass` sums its absolute values.

    Weights that cancel, even to rounding noise, leave no mean: an error, or NaN for a group.
    """
    cancelled = abs(weight) <= 1e-14 * mass
    if isinstance(cancelled, np.ndarray):
        return np.where(cancelled, np.nan, weight)
    if cancelled:
        raise UndecidedError(
            "sample_weight sums to zero, so no mean exists. Check its negative values."
        )
    return weight


def require_summable(total: float, weights: Array | None) -> None:
    """`total` is any sum that every weight went into."""
    if weights is not None and not math.isfinite(total):
        require_finite(sample_weight=weights)
        raise ValueError("sample_weight sums to more than float64 holds. Scale it down.")


def require_unsigned_weights(weights: Array | None) -> None:
    if weights is not None and weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative in row {np.argmax(weights < 0)}. Curves, areas and "
            "quantiles have no meaning with negative weights: use weights from 0."
        )
