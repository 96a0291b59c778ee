"""Logarithms and powers that vectorise. The system's run one row at a time.

`log` and `exp` are accurate to two units in the last place.
"""

import math

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import helper
from fastmetrics.engines.cpu.kernels.primitives import (
    from_bits,
    multiply_add,
    select,
    to_bits,
    unsigned,
)

_LN2 = math.log(2)
_LN2_TAIL = 2.3190468138462996e-17  # ln 2 minus its float64
_LN2_HEAD = math.floor(_LN2 * 2**32) / 2**32  # short, so that its small multiples are exact
_LN2_REST = _LN2 - _LN2_HEAD + _LN2_TAIL
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL = 2.0**-1022
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338000000000000
_ATANH_SERIES = tuple(2 / odd for odd in range(19, 1, -2))
_EXP_SERIES = tuple(1 / math.factorial(degree) for degree in range(13, 1, -1))


@helper
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Evaluate at `x`; the highest power's coefficient comes first."""
    # Two chains, of the odd and of the even powers, run side by side.
    square, ahead, behind = x * x, 0.0, 0.0
    for coefficient in coefficients:
        ahead, behind = behind, multiply_add(ahead, square, coefficient)
    return multiply_add(ahead, x, behind)


@helper
def log_of_normal(x: float) -> float:
    """The natural logarithm of a finite `x` of at least 2**-1022."""
    bits = to_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = from_bits(bits - (exponent << 52))  # within a factor √2 of 1
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = multiply_add(s * s * s, polynomial(s * s, _ATANH_SERIES), s + s)
    return multiply_add(from_bits(_ROUNDER_BITS + exponent) - _ROUNDER, _LN2, series)


@helper
def log(x: float) -> float:
    """The natural logarithm of a finite, positive `x`. Other values give an arbitrary number."""
    tiny = x < _SMALLEST_NORMAL
    return log_of_normal(x * select(tiny, 2.0**54, 1.0)) - select(tiny, 54 * _LN2, 0.0)


@helper
def log_one_plus(x: float) -> float:
    """``log(1 + x)`` for a finite `x` from 0, with the digits that the addition drops."""
    total = 1.0 + x
    return log_of_normal(total) + (x - (total - 1.0)) / total


@helper
def _split_exp(x: float) -> tuple[float, int]:
    """``exp(x)`` as a factor near 1, and a number of doublings."""
    rounded = multiply_add(x, 1 / _LN2, _ROUNDER)
    doublings = rounded - _ROUNDER
    rest = multiply_add(doublings, -_LN2_REST, multiply_add(doublings, -_LN2_HEAD, x))
    grown = multiply_add(rest * rest, polynomial(rest, _EXP_SERIES), rest)
    return 1.0 + grown, to_bits(rounded) - _ROUNDER_BITS


@helper
def exp(x: float) -> float:
    factor, count = _split_exp(select(x < -750.0, -750.0, select(x > 750.0, 750.0, x)))
    half = count >> 1  # two factors, so that overflow and underflow come out right
    return factor * from_bits((half + 1023) << 52) * from_bits((count - half + 1023) << 52)


@helper
def exp_of_negative(x: float) -> float:
    """`exp` for an `x` up to 0, at less cost. A result below 2**-1022 is 0."""
    factor, count = _split_exp(select(x > -709.0, x, -709.0))
    return factor * from_bits((count + 1023) << 52)


@helper
def leading_bits(x: float, shift: int) -> float:
    """The bits of an `x` from 0, shifted right by 32 or more, as a number."""
    return from_bits(np.int64(unsigned(to_bits(x)) >> unsigned(shift)) | _ROUNDER_BITS) - _ROUNDER
