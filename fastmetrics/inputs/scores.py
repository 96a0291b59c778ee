"""Checks of scores and probabilities."""

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.devices import engine_of
from fastmetrics.engines.terms import Bounds
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.matrices import built

SUM_TOLERANCE = 1.001e-5  # of a row of probabilities
_EPSILONS = {2: 2.0**-10, 4: 2.0**-23}


def epsilon(values: Array) -> float:
    """The machine epsilon of a float16 or float32 array, and otherwise float64's."""
    return _EPSILONS.get(values.itemsize, 2.0**-52) if values.dtype.kind == "f" else 2.0**-52


def sums_to_one(scores: Array, error: float) -> bool:
    """Whether rows that miss 1 by up to `error` do so only by rounding, half precision's too."""
    if not SUM_TOLERANCE < error <= 2.0**-6:
        return error <= SUM_TOLERANCE
    scores = built(scores)
    is_bfloat16, is_float16 = engine_of(scores).fit_half_precision(scores)
    return is_bfloat16 or (error <= 2.0**-9 and is_float16)


def orderable(scores: Array) -> tuple[Array, Array | None]:
    """Scores that keep their order in float64: themselves, or else their ranks.

    With ranks come the distinct scores that they index.
    """
    if scores.dtype.char in "df" or scores.itemsize < 8:
        return scores, None
    if scores.dtype.kind != "f" and int(scores.min()) >= -(2**53) and int(scores.max()) <= 2**53:
        return scores, None
    require_finite(y_score=scores)
    distinct, ranks = np.unique(scores, return_inverse=True)
    return ranks.reshape(scores.shape), distinct


def require_within(values: Array, bounds: Bounds, name: str) -> None:
    """Name what is wrong with them. This is slow, and runs once a kernel objects."""
    require_finite(**{name: values})
    low, high = float(values.min()), float(values.max())
    if low < bounds.low or high > bounds.high:
        is_probability = bounds.high == 1
        raise ValueError(
            f"{name} holds {values.min() if low < bounds.low else values.max()}, but this metric "
            f"needs {'probabilities' if is_probability else 'values'} {bounds.wording}. "
            + (
                'Apply a sigmoid or softmax to logits, or pass them to evaluate with kind="logit".'
                if is_probability
                else "Clip them, or choose another metric."
            )
        )
