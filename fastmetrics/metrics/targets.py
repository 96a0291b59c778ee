"""One call's numeric truth and predictions, and the sums that regression metrics take of them."""

import math
from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.sums import Term
from fastmetrics.inputs.arrays import (
    count_rows,
    require_finite,
    require_same_shape,
    to_vector_or_matrix,
    to_weights,
)
from fastmetrics.inputs.options import is_number, refuse_option
from fastmetrics.states.sums import Sums, sum_terms

_SAFE_SCATTER = 1e-270  # squares below this may have lost digits to underflow
_DEVIANCES = {0: losses.squared, 1: losses.poisson, 2: losses.gamma}


def read_values(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Array, Array, Array | None]:
    y, p = to_vector_or_matrix(y_true, "y_true"), to_vector_or_matrix(y_pred, "y_pred")
    rows = count_rows(y, p)
    if y.ndim > 1 or p.ndim > 1:
        require_same_shape(y, p, "y_pred")
    return y, p, to_weights(sample_weight, rows)


def read_single_output(
    y_true: Any, y_pred: Any, sample_weight: Any
) -> tuple[Array, Array, Array | None]:
    y, p, weights = read_values(y_true, y_pred, sample_weight)
    if y.ndim > 1:
        raise ValueError(
            f"y_true has {y.shape[1]} outputs, but this metric takes one. Score each column."
        )
    return y, p, weights


def with_exact_errors(y: Array, p: Array) -> tuple[Array, Array]:
    """Values with the same absolute errors, which float64 holds even for nanosecond timestamps."""
    if y.dtype != p.dtype or y.dtype.kind not in "iu" or y.itemsize < 8:
        return y, p
    if max(-int(y.min()), int(y.max())) < 2**52:
        return y, p
    errors = (np.maximum(y, p) - np.minimum(y, p)).astype(np.uint64)
    return errors.astype(np.float64), np.zeros(y.shape)


def deviance_term(power: Any) -> Term:
    if not is_number(power) or not math.isfinite(power) or 0 < power < 1:
        refuse_option("power", power, "a finite number up to 0, or from 1")
    return _DEVIANCES.get(power, losses.tweedie)


def require_domain(y: Array, p: Array, loss: Term, power: float) -> None:
    if loss is losses.squared_log:
        rules, metric = [("y_true", y, -1, False), ("y_pred", p, -1, False)], "a logarithmic error"
    elif loss in (losses.poisson, losses.gamma, losses.tweedie):
        rules = [("y_true", y, 0, power < 2)] * (power > 0) + [("y_pred", p, 0, False)]
        metric = f"a deviance of power {power:g}"
    else:
        return
    for name, values, bound, inclusive in rules:
        if (least := values.min()) < bound or (least == bound and not inclusive):
            wanted = f"{'from' if inclusive else 'above'} {bound}"
            raise ValueError(
                f"{name} holds {least}, but {metric} needs values {wanted}. "
                "Clip them, or choose another metric."
            )


def checked_sums(
    y: Array,
    p: Array,
    weights: Array | None,
    loss: Term,
    value: Term | None = None,
    parameter: float = 0.0,
) -> Sums:
    sums = sum_terms(y, p, weights, loss, value, parameter)
    if not sums.is_finite():
        require_finite(y_true=y, y_pred=p, sample_weight=weights)
        require_domain(y, p, loss, parameter)
    return sums


def scale_free_squares(
    y: Array, p: Array, weights: Array | None, multioutput: Any = None
) -> tuple[Array, Array, Sums]:
    """Squared errors with the truth's moments, for a ratio of them.

    Where the squares would overflow or vanish, that output of `y` and `p` is rescaled first.
    """
    sums = sum_terms(y, p, weights, losses.squared, losses.truth)
    safe = (abs(sums.second) > _SAFE_SCATTER) & (abs(sums.second + sums.loss) < math.inf)
    if safe is True or np.all(safe):
        return y, p, sums
    if not sums.is_finite():
        require_finite(y_true=y, y_pred=p, sample_weight=weights)
    together = isinstance(multioutput, str) and multioutput == "variance_weighted"
    largest = np.maximum(y.max(axis=0).astype(np.float64), -y.min(axis=0).astype(np.float64))
    exponent = np.frexp(largest.max() if together else largest)[1]
    shift = np.where(abs(exponent) > 300, -exponent, 0)
    if not shift.any():  # a constant target
        return y, p, sums
    with np.errstate(over="ignore"):
        y, p = np.ldexp(y, shift, dtype=np.float64), np.ldexp(p, shift, dtype=np.float64)
    return y, p, sum_terms(y, p, weights, losses.squared, losses.truth)
