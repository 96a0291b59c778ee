"""Finds which columns belong to one model."""

from collections.abc import Callable, Iterable

import numpy as np

from fastmetrics.cli.headers import CLASS_SEPARATORS
from fastmetrics.cli.sources import Key

# Each model's columns, by the class that each is for; "" for a lone column.
Models = dict[str, dict[str, Key]]
ROUNDING = 0.00501  # of a probability that was saved with two decimals


def is_near_one(sums: np.ndarray, columns: int) -> np.ndarray:
    return abs(sums - 1) <= min(ROUNDING * columns, 0.05)


def joined_by_class(
    models: Models, listed: list[str], classes: Iterable[str], head: Callable[[Key], np.ndarray]
) -> Models:
    """Join `listed` columns that end in the names of all the classes and whose rows sum to 1."""
    longest_first = sorted(classes, key=len, reverse=True)
    stems: dict[str, set[str]] = {}
    for name in listed:
        if label := next(
            (each for each in longest_first if name.casefold().endswith(each.casefold())), None
        ):
            stems.setdefault(name[: -len(label)], set()).add(label)
    for stem in (stem for stem, found in stems.items() if len(found) == len(longest_first)):
        columns = {
            name[len(stem) :]: (name, "")
            for name in listed
            if name.startswith(stem) and name != stem
        }
        model, sums = (
            stem.rstrip(CLASS_SEPARATORS) or "model",
            np.sum([head(key) for key in columns.values()], axis=0),
        )
        if len(columns) > 1 and model not in models and is_near_one(sums, len(columns)).all():
            models = {
                name: own for name, own in models.items() if (name, "") not in columns.values()
            }
            models[model] = columns
    return models
