"""Kernels that copy rows, choosing or checking them on the way."""

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, OptionalOut, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import unsigned
from fastmetrics.engines.cpu.kernels.views import part

# Which of the values from a low to a high one are allowed.
ANY_BETWEEN, WHOLE_BETWEEN, ENDS_ONLY = range(3)


@kernel
def pack_kept(values: Array, keep: Array, packed: Out) -> None:
    """Fill `packed` with the values that `keep` marks."""
    at = 0
    for row in range(len(values)):
        if at == len(packed):
            return
        packed[unsigned(at)] = values[row]
        at += keep[row]


@kernel
def copy_allowed(
    values: Array,
    buffer: Out,
    at: int,
    low: float,
    high: float,
    rule: int,
    ignored: float,
    keep: OptionalOut,
) -> int:
    """Copy the values to ``buffer[at:]``. Return their number, or -1 unless all are allowed.

    With `keep`, leave out those that are `ignored`, which may be NaN, and mark the others there.
    """
    copied, count, refused = part(buffer, at, at + len(values)), 0, False
    for row in range(len(values)):
        if keep is None:
            copied[row] = values[row]
        else:
            copied[unsigned(count)] = own = values[row]
            keep[row] = is_kept = (own != ignored) & ((own == own) | (ignored == ignored))
            count += is_kept
    count = len(values) if keep is None else count
    for row in range(count):
        value = np.float64(copied[row])
        refused |= not (value >= low) & (value <= high)
        refused |= (rule == WHOLE_BETWEEN) & (np.floor(value) != value)
        refused |= (rule == ENDS_ONLY) & (value != low) & (value != high)
    return -1 if refused else count
