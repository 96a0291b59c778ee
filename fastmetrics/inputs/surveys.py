"""What a column holds, as far as that decides how it is read."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines.devices import ARRAYS, engine_of
from fastmetrics.inputs.arrays import has_fractions, refuse_rewritten, require_finite
from fastmetrics.inputs.classes import Encoded, encode, holds_text, union
from fastmetrics.inputs.matrices import ScannedMatrix, built, finite_logits
from fastmetrics.inputs.scores import sums_to_one

_SAMPLE_ROWS = 24


class Survey:
    """Each fact is found when it is first asked for. `joined` serves data that comes in parts.

    `earlier` has the distinct values of the parts before this one.
    """

    def __init__(
        self, column: Any, name: str, headers: Any = None, earlier: Array | None = None
    ) -> None:
        self.column, self.name, self.headers, self.earlier = column, name, headers, earlier
        self.given = column  # before any weightless rows were replaced
        self.columns: int = column.shape[1] if column.ndim == 2 else 0
        self.numeric = isinstance(column, ARRAYS) and column.dtype.kind in "iubf"

    @cached
    def fractions(self) -> bool:
        return self.numeric and has_fractions(self.column)

    @cached
    def encoded(self) -> Encoded:
        return encode(self.column, self.name)

    @cached
    def values(self) -> Array:
        """The distinct labels of a vector, ascending."""
        return union(self.encoded.classes, self.earlier, (self.name, "the earlier rows"))

    @cached
    def _sampled(self) -> set[Any]:
        return set(self.column[:: len(self.column) // _SAMPLE_ROWS | 1].tolist())

    def some_values(self) -> Array:
        """`values`, or at least three of them, which a few rows or the earlier ones often show."""
        if "values" in self.__dict__ or not self.numeric or self.column.dtype.kind == "f":
            return self.values
        if self.earlier is not None and len(self.earlier) > 2 and not holds_text(self.earlier):
            return self.earlier
        if len(self._sampled) <= 2:
            return self.values
        sampled = np.array(sorted(self._sampled), self.column.dtype)
        return union(sampled, self.earlier, (self.name, "the earlier rows"))

    def may_be_binary(self) -> bool:
        """Whether it holds integers, of which only a pass over all could show more than two."""
        if not self.numeric or self.columns or self.column.dtype.kind == "f":
            return False
        return len(self._sampled) <= 2 and (self.earlier is None or len(self.earlier) <= 2)

    def learn(self, values: Array) -> None:
        """Take the distinct labels from a count that was needed anyway."""
        self.__dict__["values"] = union(values, self.earlier, (self.name, "the earlier rows"))

    @cached
    def extremes(self) -> tuple[float, float]:
        if (found := engine_of(self.column).cut_scores(self.column, None)) is None:
            require_finite(**{self.name: self.column})
            refuse_rewritten()
        return found[1:]

    @cached
    def in_unit(self) -> bool:
        return self.numeric and self.extremes[0] >= 0 and self.extremes[1] <= 1

    @cached
    def normalised(self) -> bool:
        """Whether it is a matrix of probabilities whose rows sum to 1."""
        if not self.numeric or not self.columns:
            return False
        if not abs(self.column[0].sum(dtype=np.float64) - 1) < 0.1:
            return False
        scan = engine_of(self.column).scan_rows(self.column, None, ["sums"])
        return scan is not None and scan.sums[0] >= 0 and sums_to_one(self.column, scan.sums[2])

    @cached
    def indicator(self) -> bool:
        """Whether it is a matrix of 0 and 1, or of -1 and 1."""
        if not self.numeric or not self.columns:
            return bool(self.columns)  # a sparse matrix can be nothing else
        flat = self.column.reshape(-1, order="A")
        return engine_of(flat).mark_binary(flat) is not None or (
            abs(flat[0]) == 1 and bool((abs(flat) == 1).all())
        )

    @cached
    def one_hot(self) -> bool:
        return self.normalised and self.indicator

    def require_usable(self) -> None:
        """For rows that no kernel will look at."""
        require_finite(**{self.name: self.column if self.numeric else None})

    def _one_fraction(self) -> Array:
        flat = self.column.reshape(-1)
        return flat[[(np.floor(flat) != flat).argmax()]]

    def detached(self) -> "Survey":
        """With every fact found, and without the rows."""
        survey = object.__new__(Survey)
        facts = ["name", "headers", "columns", "numeric", *_JOINS]
        survey.__dict__.update((fact, getattr(self, fact)) for fact in facts)
        if self.fractions:  # one of them stays, for `values` to refuse
            survey.column = self._one_fraction()
        else:
            survey.__dict__["values"] = None if self.columns else self.values
        survey.earlier = None
        return survey


class MatrixSurvey(Survey):
    """Of a `ClassMatrix`, which holds scores whatever their values."""

    fractions: Any = True
    indicator: Any = False

    def __init__(self, column: Any, name: str, headers: Any = None) -> None:
        super().__init__(column, name, headers)
        self.numeric = True

    @cached
    def _sums(self) -> tuple[float, float, float]:
        if (scan := self.column.scan(None, ["sums"], False)) is None:
            require_finite(**{self.name: self.column.built()})
            refuse_rewritten()
        return scan.sums

    @cached
    def extremes(self) -> tuple[float, float]:
        return self._sums[:2]

    @cached
    def normalised(self) -> bool:
        return self._sums[0] >= 0 and sums_to_one(self.column, self._sums[2])

    def require_usable(self) -> None:
        if type(self.column) is not ScannedMatrix:
            self._check(built(self.column))

    def _check(self, values: Array) -> None:
        require_finite(**{self.name: values})

    def _one_fraction(self) -> Array:
        return np.array([0.5])


class LogitSurvey(MatrixSurvey):
    """Its facts are those of the probabilities that logits of any shape stand for."""

    in_unit: Any = True
    normalised: Any = True

    def _check(self, values: Array) -> None:
        finite_logits(values)


_JOINS = {"fractions": any, "in_unit": all, "normalised": all, "indicator": all, "one_hot": all}


def joined(surveys: Sequence[Survey]) -> Survey:
    """The survey of all the rows of detached ones."""
    whole, name = max(surveys, key=lambda each: each.fractions).detached(), surveys[0].name
    if len(widths := {survey.columns for survey in surveys}) > 1:
        raise ValueError(f"{name} has {max(widths)} columns in some rows, but not in all.")
    for fact, join in _JOINS.items():
        whole.__dict__[fact] = join(getattr(survey, fact) for survey in surveys)
    if not whole.fractions:
        unite = functools.partial(union, names=(name, "the earlier rows"))
        whole.learn(functools.reduce(unite, [survey.values for survey in surveys]))
    return whole
