"""Each class's confusion counts against the rest, as formulas take them."""

from typing import Any, Self

import numpy as np

from fastmetrics.basics import Array, Values
from fastmetrics.inputs.classes import locate, to_label_list
from fastmetrics.inputs.positives import positive_of_counts, require_binary
from fastmetrics.inputs.targets import to_column_list
from fastmetrics.states.tallies import Entries

_NOISE = 1e-11  # a difference of sums that is this small beside them is their rounding


def total(values: Array) -> Values:
    """The sum along the last axis."""
    if values.shape == (1,):
        return values.item()
    if values.shape[-1] == 2:  # reducing a short axis is slow in NumPy
        return values[..., 0] + values[..., 1]
    return np.add.reduce(values, -1)


class Margins:
    """`tp`, `fn` and `fp` are weights, with classes along the last axis.

    Formulas sum over classes only through `total`, so that `SparseMargins` can stand in.
    `matches`, for multilabel data alone, has the weight of the wholly right rows and of the rest.
    """

    named = False  # whether the user listed the classes, so that absent ones count too
    tn: Array | None = None

    def __init__(self, classes: Array, cells: Array, matches: Array | None = None) -> None:
        self.classes, self.matches = classes, matches
        fields = cells if cells.ndim == 2 else cells.swapaxes(0, 1)
        self.tp, self.fn, self.fp = fields[0], fields[1], fields[2]
        if matches is not None:
            self.named = True

    total = staticmethod(total)

    def count(self) -> int:
        return self.tp.shape[-1]

    def weight(self) -> Values:
        """Of all the rows."""
        return self.total(self.tp + self.fn) if self.matches is None else total(self.matches)

    def for_each_class(self, values: Values) -> Array:
        """The reverse of `total`, as far as shapes go."""
        return np.asarray(values)[..., None]

    def others(self, values: Array) -> Array:
        """For each class, the sum over the other classes, with no subtraction to cancel."""
        others = np.zeros(values.shape)
        others[..., 1:] = values[..., :-1].cumsum(axis=-1)
        others[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return others

    def true_negatives(self) -> Array:
        if self.tn is not None:
            return self.tn
        if self.matches is not None:
            weight = self.for_each_class(self.weight())
            rest = weight - (self.tp + self.fn + self.fp)
            return np.where(abs(rest) <= _NOISE * abs(weight), 0.0, rest)
        if len(self.classes) == 2 and type(self) is Margins:
            return self.tp[..., ::-1]
        # Subtract from the smaller total, so that an empty total gives exactly zero.
        negative, rejected = self.others(self.tp + self.fn), self.others(self.tp + self.fp)
        return np.where(abs(negative) <= abs(rejected), negative - self.fp, rejected - self.fn)

    def dense(self) -> "Margins":
        return self

    def _places(self, labels: Any) -> Array:
        if self.matches is not None:
            return to_column_list(labels, len(self.classes))
        return locate(to_label_list(labels), self.classes, ("labels", "y_true"))

    def of_classes(self, labels: Any, with_negatives: bool) -> Self:
        """Just the classes in `labels`, in that order. They need not occur."""
        if labels is None:
            return self
        places, chosen = self._places(labels), object.__new__(type(self))
        fields = [self.tp, self.fn, self.fp]
        if with_negatives:
            fields.append(self.true_negatives())
        picked = [each[..., places] for each in fields]
        if places.min() < 0:
            absent: tuple[Values, ...] = (0.0, 0.0, 0.0, self.for_each_class(self.weight()))
            picked = [np.where(places < 0, a, b) for a, b in zip(absent, picked, strict=False)]
        vars(chosen).update(zip(("tp", "fn", "fp", "tn"), picked, strict=False))
        chosen.classes, chosen.matches, chosen.named = places, self.matches, True
        return chosen

    def of_positive(self, pos_label: Any, remedy: str) -> tuple[Values, Values, Values, Values]:
        """The (tp, fn, fp, tn) of the positive one of two classes."""
        if self.matches is not None:
            raise ValueError(f"The data is multilabel, and has no one positive class. {remedy}")
        classes = self.classes[:3].tolist()
        if len(classes) > 2 or pos_label not in classes:
            require_binary(self.classes, remedy, "The data")
            pos_label = positive_of_counts(self.classes, pos_label)
        own: Any = self.dense()
        tp, fn, fp = own.tp.T, own.fn.T, own.fp.T
        if tp.ndim == 1:
            tp, fn, fp = tp.tolist(), fn.tolist(), fp.tolist()
        if pos_label not in classes:
            return fn[0], fn[0], fn[0], tp[0]  # with one class, fn is zero
        at = classes.index(pos_label)
        return tp[at], fn[at], fp[at], tp[1 - at] if len(classes) == 2 else fn[0]


class SparseMargins(Margins):
    """The same for many groups, with one flat entry for each class that occurs in each.

    Each group also has an entry of zeros, which stands for all its other classes.
    """

    def __init__(self, classes: Array, cells: Entries, matches: Array | None) -> None:
        self._cells, groups, width = cells, cells.shape[0], len(classes) + 1
        absent = np.arange(1, groups + 1) * width - 1
        flat, places = np.unique(
            np.append(cells.group * width + cells.column, absent), return_inverse=True
        )
        fields = np.zeros((3, len(flat)))
        fields[cells.row, places[: len(cells.row)]] = cells.weight
        super().__init__(classes, fields, matches)
        self._group, self._code = np.divmod(flat, width)
        self._count(np.ones(len(classes)), len(classes))

    def _count(self, copies: Array, classes: int) -> None:
        """Have each class count `copies` times, of `classes` in all."""
        self._classes = classes
        self._copies = np.append(copies, 0.0)[self._code]
        self._copies[self._code == len(copies)] = classes - np.bincount(self._group, self._copies)

    def count(self) -> int:
        return self._classes

    def total(self, values: Array) -> Array:
        return np.bincount(self._group, np.where(self._copies != 0, values, 0.0) * self._copies)

    def for_each_class(self, values: Values) -> Array:
        return values[self._group]

    def others(self, values: Array) -> Array:
        return np.bincount(self._group, values)[self._group] - values

    def dense(self) -> Margins:
        return Margins(self.classes, self._cells.dense(), self.matches)

    def of_classes(self, labels: Any, with_negatives: bool) -> Self:
        if labels is None:
            return self
        places, chosen = self._places(labels), object.__new__(type(self))
        vars(chosen).update(vars(self), named=True)
        chosen._count(np.bincount(places[places >= 0], minlength=len(self.classes)), len(places))
        return chosen
