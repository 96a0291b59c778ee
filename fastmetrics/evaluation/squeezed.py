"""Gives back its first axis to a stream's batch of one sample that was squeezed."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.inputs.positions import Shape, shape_of, without_ones


def _shape(data: Any, name: str) -> Shape:
    return () if isinstance(data, (numbers.Number, str)) else shape_of(data, name)


def _with_axis(data: Any) -> Any:
    is_array = hasattr(data, "shape") and not hasattr(data, "iloc")
    return data[None] if is_array else np.asarray(data)[None]


class Shapes(NamedTuple):
    """Of the inputs of a stream's first batch."""

    truth: Shape
    models: dict[Any, Shape]

    @classmethod
    def of(cls, y_true: Any, models: Mapping[Any, Any]) -> "Shapes":
        return cls(_shape(y_true, "y_true"), {k: _shape(p, "y_pred") for k, p in models.items()})

    def is_one_sample(self, shape: Shape) -> bool:
        own, sample = without_ones(shape), without_ones(self.truth[1:])
        alike = len(own) == len(sample) if len(sample) > 1 else own == sample
        return alike and len(shape) < len(self.truth)


def unsqueezed(
    y_true: Any, models: Mapping[Any, Any], beside: tuple[Any, ...], earlier: Shapes | None
) -> tuple[Any, Mapping[Any, Any], tuple[Any, ...]]:
    """`beside` has the keys and the weights."""
    if type(y_true) is list and len(y_true) != 1 and (earlier is None or len(earlier.truth) == 1):
        return y_true, models, beside
    shape = _shape(y_true, "y_true")
    if lacks_axis := not shape or (earlier is not None and earlier.is_one_sample(shape)):
        y_true = _with_axis(y_true)
    elif shape[0] != 1:
        return y_true, models, beside

    def restored(name: Any, data: Any) -> Any:
        own, known = _shape(data, "y_pred"), None if earlier is None else earlier.models.get(name)
        if known is None:
            is_short = not own or (not shape and own != (1,) and len(own) == 1)
        else:
            is_short = len(own) < len(known) and (lacks_axis or own[:1] != (1,))
        return _with_axis(data) if is_short else data

    def is_short(data: Any) -> bool:
        return (
            data is not None
            and not isinstance(data, Mapping)
            and _shape(data, "by") in ((), shape if lacks_axis else ())
        )

    beside = tuple(_with_axis(each) if is_short(each) else each for each in beside)
    return y_true, {name: restored(name, data) for name, data in models.items()}, beside
