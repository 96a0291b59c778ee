"""What the dtype of scores and probabilities implies."""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.arrays import require_finite

_EPSILONS = {2: 2.0**-10, 4: 2.0**-23}


def epsilon(values: Array) -> float:
    """The machine epsilon of a float16 or float32 array, and otherwise float64's."""
    return _EPSILONS.get(values.itemsize, 2.0**-52) if values.dtype.kind == "f" else 2.0**-52


def rounding(values: Array) -> float:
    """How coarsely the values were stored, before any widening."""
    noted = values.dtype.metadata
    return (noted and noted.get("rounding")) or epsilon(values)


def orderable(scores: Array) -> tuple[Array, Array | None]:
    """Scores that keep their order in float64: themselves, or else their ranks.

    With ranks come the distinct scores that they index.
    """
    kind, size = scores.dtype.kind, scores.itemsize
    if size < 8 or (kind == "f" and size == 8):
        return scores, None
    if kind != "f" and int(scores.min()) >= -(2**53) and int(scores.max()) <= 2**53:
        return scores, None
    require_finite(y_score=scores)
    distinct, ranks = np.unique(scores, return_inverse=True)
    return ranks.reshape(scores.shape), distinct


def require_probabilities(probabilities: Array, name: str) -> None:
    """Name what is wrong with them. This is slow, and runs once a kernel objects."""
    require_finite(**{name: probabilities})
    low, high = probabilities.min(), probabilities.max()
    if low < 0 or high > 1:
        raise ValueError(
            f"{name} holds {low if low < 0 else high}, but probabilities lie from 0 to 1. "
            "Apply a sigmoid or softmax to raw scores."
        )
