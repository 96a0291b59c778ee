"""Checks of keyword options."""

import math
import numbers
from typing import Any, NoReturn

import numpy as np

from fastmetrics.errors import InvalidArgumentError

MAX_RESAMPLES = 1_000_000


def refuse_option(name: str, value: Any, wanted: str) -> NoReturn:
    raise InvalidArgumentError(f"{name} is {value!r}, but must be {wanted}.")


def check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        refuse_option(name, value, "one of " + ", ".join(map(repr, choices)))


def check_flag(name: str, value: Any) -> None:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        refuse_option(name, value, "True or False")


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float, numbers.Real))


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, exclusive: bool = False
) -> float:
    """`value` as a float from `low` to `high`. With `exclusive`, finite and above `low`."""
    if not is_number(value) or not low <= value <= high or (exclusive and value in (low, math.inf)):
        upper = "" if high == math.inf else f" up to {high}"
        kind = "a finite number above" if exclusive else "a number from"
        refuse_option(name, value, f"{kind} {low}{upper}")
    return float(value)


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not isinstance(value, (int, numbers.Integral)) or not low <= int(value) <= high:
        upper = "" if high == math.inf else f" up to {high}"
        refuse_option(name, value, f"an integer from {low}{upper}")
    return int(value)


def check_pos_label(value: Any) -> None:
    if value is not None and not isinstance(value, (int, str, numbers.Real, np.bool_)):
        refuse_option("pos_label", value, "one label: a number, a string or a boolean")


def check_level(confidence_level: Any) -> float:
    if check_number("confidence_level", confidence_level, 0, 1, exclusive=True) == 1:
        refuse_option("confidence_level", confidence_level, "below 1")
    return float(confidence_level)
