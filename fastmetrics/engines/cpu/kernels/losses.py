"""Per-row terms for `sums`: ``term(truth, prediction, parameter)`` on float64 scalars.

A loss is not finite when an input is not finite or lies outside its domain. That is how the
pass checks its inputs.
"""

import math

from fastmetrics.engines.cpu.kernels.elementary import exp, log, log_of_normal
from fastmetrics.engines.cpu.kernels.jit import helper
from fastmetrics.engines.cpu.kernels.primitives import multiply_add, select

# Within this relative error a deviance cancels badly, and its series takes over.
_NEAR = 1 / 16
_SERIES_DEGREES = tuple(float(degree) for degree in range(1, 13, 2))


@helper
def truth(y: float, p: float, _: float) -> float:
    return y


@helper
def residual(y: float, p: float, _: float) -> float:
    return y - p


@helper
def squared(y: float, p: float, _: float) -> float:
    return (y - p) * (y - p)


@helper
def absolute(y: float, p: float, offset: float) -> float:
    """The distance from ``p + offset``, without rounding that sum."""
    return abs(y - p - offset)


@helper
def relative(y: float, p: float, floor: float) -> float:
    return abs(y - p) / select(abs(y) > floor, abs(y), floor)


@helper
def pinball(y: float, p: float, alpha: float) -> float:
    return (y - p) * select(y >= p, alpha, alpha - 1.0)


@helper
def squared_log(y: float, p: float, _: float) -> float:
    """(log(1 + y) - log(1 + p))², as one logarithm, which keeps its digits when y is near p."""
    low = select(y < p, y, p)
    excess = abs(y - p) / (1.0 + low)
    ratio = 1.0 + excess
    difference = log_of_normal(ratio) + (excess - (ratio - 1.0)) / ratio
    return select(low > -1.0, difference * difference, math.nan)


@helper
def _deviance_series(error: float, power: float) -> float:
    """The Tweedie deviance of ``1 + error`` from 1."""
    # Coefficients depend on the power alone, so they are worked out once, before the loop on rows.
    coefficient, total, raised, square = 1.0, 0.0, error * error, error * error
    for degree in _SERIES_DEGREES:
        following = coefficient * ((1.0 - power - degree) / (degree + 2.0))
        total = multiply_add(multiply_add(following, error, coefficient), raised, total)
        coefficient = following * ((-power - degree) / (degree + 3.0))
        raised *= square
    return total


@helper
def poisson(y: float, p: float, _: float) -> float:
    error = (y - p) / p
    near = abs(error) < _NEAR
    far = 2.0 * (y * log(y / p) - (y - p))
    deviance = select(near, p * _deviance_series(error, 1.0), far)
    return select((y >= 0.0) & (p > 0.0), deviance + 0.0 * error, math.nan)


@helper
def gamma(y: float, p: float, _: float) -> float:
    error = (y - p) / p
    near = abs(error) < _NEAR
    deviance = select(
        near,
        _deviance_series(error, 2.0),
        select(y / p > 0.0, 2.0 * (error - log(y / p)), math.inf),
    )
    return select((y > 0.0) & (p > 0.0), deviance, math.nan)


@helper
def tweedie(y: float, p: float, power: float) -> float:
    """For powers other than 0, 1 and 2."""
    error = (y - p) / p
    order = 2.0 - power
    growth = order * log(y / p)
    # Where y's own power dwarfs the rest, move its size to the other factor, lest either overflow.
    excess = select((y > 0.0) & (growth > 100.0) & (abs(order - 1.0) > 1.0), growth - 100.0, 0.0)
    grown = select(y > 0.0, exp(growth - excess), 0.0)
    far = (grown - select(excess > 0.0, 0.0, 1.0 + order * error)) * (2.0 / (order * (order - 1.0)))
    near = abs(error) * max(1.0, abs(power) / 4.0) < _NEAR
    deviance = exp(order * log(p) + excess) * select(near, _deviance_series(error, power), far)
    allowed = (power < 0.0) | (y > 0.0) | ((y == 0.0) & (power < 2.0))
    return select(allowed & (p > 0.0), deviance, math.nan)


@helper
def surprise(y: float, p: float, eps: float) -> float:
    """Minus the log of the probability given to what happened; y is 0 or 1."""
    clipped = select(p < eps, eps, select(p > 1.0 - eps, 1.0 - eps, p))
    complement = 1.0 - clipped
    lost = (1.0 - complement) - clipped  # the digits of a small p that the subtraction dropped
    loss = -log_of_normal(select(y > 0.0, clipped, complement)) - select(y > 0.0, 0.0, lost)
    return select((p >= 0.0) & (p <= 1.0), loss, math.nan)


@helper
def squared_probability(y: float, p: float, scale: float) -> float:
    return select((p >= 0.0) & (p <= 1.0), scale * (y - p) * (y - p), math.nan)


@helper
def hinge(y: float, p: float, _: float) -> float:
    """y is 0 or 1."""
    shortfall = 1.0 - select(y > 0.0, p, -p)
    return select(shortfall > 0.0, shortfall, 0.0) + 0.0 * p
