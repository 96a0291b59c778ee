"""Runs a user's compiled function along some vectors."""

import math
from collections.abc import Callable
from typing import Any

from fastmetrics.engines.cpu.kernels.jit import OptionalOut, kernel, specialised
from fastmetrics.engines.cpu.kernels.primitives import select, unsigned
from fastmetrics.engines.cpu.kernels.views import finite_values_at


def values_kernel(function: Callable[..., float]) -> Callable[..., bool]:
    @kernel
    @specialised
    def write_values(arrays: Any, start: int, stop: int, values: OptionalOut) -> bool:
        """Return whether all are finite. An argument that is not gives NaN."""
        finite = 0
        for row in range(unsigned(start), unsigned(stop)):
            numbers, are_finite = finite_values_at(arrays, row)
            value = select(are_finite, function(numbers), math.nan)
            finite += abs(value) < math.inf
            if values is not None:
                values[row] = value
        return finite == stop - start

    return write_values
