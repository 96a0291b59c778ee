"""The per-row losses that several families of metrics share."""

import math

from fastmetrics.engines import terms
from fastmetrics.engines.terms import (
    ABOVE_ZERO,
    FINITE,
    Loss,
    exp,
    log,
    multiply_add,
    select,
    sqrt,
    term,
)
from fastmetrics.inputs.options import check_number, is_number, refuse_option

# Within this relative error a deviance cancels badly, and its series takes over.
_NEAR = 1 / 16
_SERIES_DEGREES = tuple(float(degree) for degree in range(1, 13, 2))


@term
def squared(y: float, p: float, _: float) -> float:
    return (y - p) * (y - p)


# These are not finite whenever an input is not, so they need no check of their own.
SQUARED, ABSOLUTE = Loss(squared), Loss(terms.absolute)


def pinball(alpha: float) -> Loss:
    return Loss(terms.pinball, check_number("alpha", alpha, 0, 1))


@term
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


@term
def _poisson(y: float, p: float, _: float) -> float:
    error = (y - p) / p
    near = abs(error) < _NEAR
    far = 2.0 * (y * log(y / p) - (y - p))
    return select(near, p * _deviance_series(error, 1.0), far)


@term
def _gamma(y: float, p: float, _: float) -> float:
    error = (y - p) / p
    far = select(y / p > 0.0, 2.0 * (error - log(y / p)), math.inf)
    return select(abs(error) < _NEAR, _deviance_series(error, 2.0), far)


@term
def _tweedie(y: float, p: float, power: float) -> float:
    """For powers other than 0, 1 and 2."""
    error = (y - p) / p
    order = 2.0 - power
    growth = order * log(y / p)
    # Where y's own power dwarfs the rest, move its size to the other factor, lest either overflow.
    excess = select((y > 0.0) & (growth > 100.0) & (abs(order - 1.0) > 1.0), growth - 100.0, 0.0)
    grown = select(y > 0.0, exp(growth - excess), 0.0)
    far = (grown - select(excess > 0.0, 0.0, 1.0 + order * error)) * (2.0 / (order * (order - 1.0)))
    near = abs(error) * max(1.0, abs(power) / 4.0) < _NEAR
    return exp(order * log(p) + excess) * select(near, _deviance_series(error, power), far)


@term
def _compound_poisson(y: float, p: float, _: float) -> float:
    """At the usual power, 1.5, it is 4 (√y - √p)² / √p."""
    root = sqrt(p)
    gap = (y - p) / (sqrt(y) + root)
    return 4.0 * gap * (gap / root)


@term
def _inverse_gaussian(y: float, p: float, _: float) -> float:
    error = (y - p) / p
    return error * (error / y)


_CLOSED_FORMS = {1.0: _poisson, 1.5: _compound_poisson, 2.0: _gamma, 3.0: _inverse_gaussian}


def deviance(power: float) -> Loss:
    if not is_number(power) or not math.isfinite(power) or 0 < power < 1:
        refuse_option("power", power, "a finite number up to 0, or from 1")
    if power == 0:
        return SQUARED
    truth = FINITE if power < 0 else terms.FROM_ZERO if power < 2 else ABOVE_ZERO
    return Loss.of(_CLOSED_FORMS.get(power, _tweedie), power, truth, ABOVE_ZERO)
