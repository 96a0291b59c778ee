"""The state of `mean_of` and `ratio_of`, and the forms in which users' metrics take predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import terms
from fastmetrics.engines.cpu.own_terms import CompiledTerm as CompiledTerm
from fastmetrics.engines.cpu.own_terms import Computed
from fastmetrics.engines.cpu.own_terms import frozen as frozen
from fastmetrics.engines.terms import Loss
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.classes import encode, holds_text
from fastmetrics.inputs.positives import named_class
from fastmetrics.inputs.reading import LABEL, SCORE
from fastmetrics.states.forecasts import marks_and_scores
from fastmetrics.states.sums import AS_GIVEN, FIRST, LOSS, Summands, Sums, Totals


def require_no_cut(batch: Any, name: str, remedy: str) -> None:
    """For a metric that has not said whether it takes labels or scores."""
    if batch.is_plain or batch.settings.threshold is None:
        return
    if batch.predicted.numeric and batch.reading.kind != LABEL:
        raise InvalidArgumentError(
            f"There is a threshold, so {name} might take labels, or the scores as they are. Say "
            f'which: {remedy} takes="labels", or takes="values".'
        )


def _as_numbers(batch: Any, column: Any, name: str) -> Array:
    if getattr(column, "ndim", 1) == 2:
        return column.toarray() if hasattr(column, "toarray") else column
    found, positive = encode(column, name), None if batch.is_plain else batch.settings.pos_label
    if positive is not None:
        return found.rows_of(positive)
    if holds_text(found.classes):
        raise ValueError(f"{name} holds text, but a term takes numbers. Name the pos_label.")
    return found.codes if found.classes.tolist() == [0, 1] else found.classes.take(found.codes)


class Terms(NamedTuple):
    """A term, or a numerator and a denominator, and the `columns` that each takes besides."""

    name: str
    compiled: tuple[CompiledTerm, ...]
    columns: tuple[tuple[str, ...], ...]
    kind: str | None  # of the predictions that it takes; None if it has not said

    def pair(self, batch: Batch) -> tuple[Array, Array]:
        if self.kind == SCORE:
            return marks_and_scores(batch, Scoring(named_class))
        if self.kind == LABEL:
            truth, predicted = batch.labels()
            return _as_numbers(batch, truth, "y_true"), _as_numbers(batch, predicted, "y_pred")
        if self.kind is None:
            require_no_cut(batch, self.name, "define it with")
        return batch.values()

    def computed(self, batch: Batch) -> list[Any]:
        y, p = batch.once(self, lambda: self.pair(batch))
        if y.ndim > 1 and any(self.columns):
            raise ValueError(f"y_true has shape {y.shape}, but a term with columns takes vectors.")
        return [
            Computed(term, [y.reshape(-1), p.reshape(-1), *(batch.columns[key] for key in keys)])
            for term, keys in zip(self.compiled, self.columns, strict=True)
        ]


def _summands(batch: Batch, own: Terms) -> Summands:
    if not any(own.columns):
        return *batch.once(own, lambda: own.pair(batch)), Loss.of(own.compiled[0].of_row)
    first, *second = own.computed(batch)
    return first, second[0] if second else None, AS_GIVEN


@dataclass(frozen=True)
class OwnSums(Sums):
    """Sums a term. A denominator is the value whose moments are taken."""

    by_truth: bool = True  # whether the truth alone decides the denominator
    runs_on_devices = False

    @classmethod
    def of(cls, own: Terms, by_truth: bool) -> "OwnSums":
        second = [terms.prediction if any(own.columns) else t.of_row for t in own.compiled[1:]]
        return cls(own, _summands, second[0] if second else None, by_truth=by_truth)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(key for keys in self.argument.columns for key in keys)

    @property
    def can_wait(self) -> bool:  # type: ignore[override]
        return self.argument.kind not in (LABEL, SCORE) and not self.column_names

    def checks(self) -> list[Callable[..., bool]]:
        return [each.kernel for each in self.argument.compiled]

    def _check(self, batch: Batch, part: Array, summands: Summands) -> None:
        if np.isfinite(part[..., LOSS] + part[..., FIRST]).all():
            return
        own: Terms = self.argument
        y, p = batch.once(own, lambda: own.pair(batch))
        require_finite(y_true=y, y_pred=p, sample_weight=batch.weights)
        require_finite(**{f"The column {key!r}": batch.columns[key] for key in self.column_names})
        for term, computed in zip(own.compiled, own.computed(batch), strict=True):
            values = computed.astype(np.float64)
            if not (finite := np.isfinite(values)).all():
                form = "NaN" if np.isnan(values[at := int(finite.argmin())]) else "infinity"
                raise ValueError(
                    f"{own.name}: {term.function.__name__} gives {form} "
                    f"in row {at // (y.size // len(y))}, where the truth is {y.flat[at]} and the "
                    f"prediction {p.flat[at]}. Have it give a number there, or drop that row."
                )

    def guessed(self, filled: Totals) -> Totals:
        return filled if self.by_truth else filled._replace(origin=1.0, first=0.0, second=0.0)
