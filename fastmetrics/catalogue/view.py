"""One model's predictions beside the truth, in each of the forms that states are filled from."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue.reading import LABEL, Reading
from fastmetrics.catalogue.task import Truth, as_array
from fastmetrics.engines.cpu.kernels import matrices
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.arrays import require_finite, require_same_shape, to_numbers
from fastmetrics.inputs.classes import Encoded
from fastmetrics.inputs.scores import orderable
from fastmetrics.inputs.targets import align_with_columns, read_labels
from fastmetrics.metrics.ranking import require_rows_sum_to_one
from fastmetrics.states.matrices import row_terms
from fastmetrics.states.rankings import Ranking
from fastmetrics.states.segments import Segments, partition, take_rows

DEFAULT_THRESHOLD = 0.5


class Problem(NamedTuple):
    """A binary ranking over `rows` of the data, which ascend; None means all of them."""

    scores: Array
    positive: Array
    rows: Array | None = None


class View:
    def __init__(self, truth: Truth, predicted: Any, reading: Reading) -> None:
        self.truth, self.predicted, self.reading = truth, predicted, reading
        self.weights, self.segments = truth.weights, truth.segments
        self.memo: dict[Any, Any] = {}

    def values(self) -> tuple[Array, Array]:
        y, p = self.truth.numbers, to_numbers(as_array(self.predicted), "y_pred")
        if y.ndim > 1 or p.ndim > 1:
            require_same_shape(y, p, "y_pred")
        return y, p

    def scored(self) -> tuple[Array, Array]:
        """The codes of the truth, and the scores that they index.

        Beside a vector of scores the codes mark the positives, and for multilabel data each label.
        """
        if "scored" not in self.memo:
            self.memo["scored"] = self._scored()
        return self.memo["scored"]

    def _scored(self) -> tuple[Array, Array]:
        truth, reading = self.truth, self.reading
        if reading.kind == LABEL and not reading.either:
            raise ValueError(
                "The predictions are class labels, but a metric needs scores or probabilities. "
                'Pass those, or kind="score" if these are scores.'
            )
        scores = to_numbers(as_array(self.predicted), "y_pred")
        if reading.multilabel:
            require_same_shape(truth.column, scores, "y_pred")
            return truth.encoded.codes, scores
        if reading.columns:
            return self.columns.codes, scores
        if len(truth.classes) > 2:
            require_finite(y_pred=scores)  # labels with a NaN among them look like scores
        return truth.positive_rows, scores

    @functools.cached_property
    def columns(self) -> Encoded:
        """The class of each column of a score matrix, and the truth as column numbers."""
        truth = self.truth
        labels = truth.settings.labels
        if labels is None and len(truth.classes) == self.reading.columns:
            labels = tuple(truth.classes.tolist())
        return align_with_columns(truth.encoded, labels, self.predicted, "y_pred")

    def binary_or_matrix(self) -> tuple[Array, Array]:
        """As `scored`, but two columns give way to the positive class's."""
        codes, scores = self.scored()
        if self.reading.columns != 2 or self.reading.multilabel:
            return codes, scores
        classes = self.columns.classes
        column = classes.tolist().index(self.truth.settings.positive(classes))
        require_finite(y_pred=scores[:, 1 - column])
        return codes == column, scores[:, column]

    def _thresholded(self, scores: Array) -> Array:
        threshold = self.truth.settings.threshold
        low, high = float(scores.min()), float(scores.max())
        if not -np.inf < low <= high < np.inf:
            require_finite(y_pred=scores)
        if threshold is None and (low < 0 or high > 1):
            raise ValueError(
                f"The scores run from {low:g} to {high:g}, so 0.5 is no natural cut for metrics "
                "on labels. Pass a threshold, such as threshold=0 for logits."
            )
        return scores >= (DEFAULT_THRESHOLD if threshold is None else threshold)

    def labelled(self) -> tuple[Any, Any]:
        """True and predicted labels. A vector of scores gives booleans, with True positive."""
        if "labelled" not in self.memo:
            self.memo["labelled"] = self._labelled()
        return self.memo["labelled"]

    def _labelled(self) -> tuple[Any, Any]:
        truth, reading = self.truth, self.reading
        if reading.kind == LABEL:
            if reading.multilabel:
                return read_labels(truth.column, self.predicted, None)[:2]
            return truth.for_counting, self.predicted
        codes, scores = self.scored()
        if reading.multilabel or not reading.columns:
            return codes, np.ascontiguousarray(self._thresholded(scores))
        classes = self.columns.classes
        if truth.settings.threshold is None:
            best = row_terms(matrices.best_column, codes, orderable(scores)[0], "y_pred")[0]
            return self.columns, Encoded(classes, best.astype(np.int32))
        if len(classes) > 2:
            raise ValueError("threshold needs two classes. With more, the highest score decides.")
        above = self._thresholded(self.binary_or_matrix()[1])
        return self.columns, Encoded(
            classes, above == (classes[1] == truth.settings.positive(classes))
        )

    def problems(self, mode: str) -> Iterator[Problem]:
        """The binary rankings of a matrix: by "column", "pooled" into one, or by "pair"."""
        codes, scores = self.binary_or_matrix()
        if scores.ndim == 1:
            yield Problem(scores, codes)
        elif mode == "pooled":
            rows, columns = scores.shape
            marks = codes if codes.ndim == 2 else codes[:, None] == np.arange(columns)
            yield Problem(scores.ravel(), marks.ravel(), np.repeat(np.arange(rows), columns))
        elif mode == "pair" and codes.ndim == 1:
            order, classes = partition(codes, scores.shape[1])
            members = [order[own] for own in classes.slices()]
            for own, other in itertools.permutations(range(classes.count), 2):
                both = np.sort(np.concatenate((members[own], members[other])), kind="stable")
                yield Problem(scores[both, own], codes[both] == own, both)
        else:
            for c in range(scores.shape[1]):
                yield Problem(scores[:, c], codes[:, c] if codes.ndim == 2 else codes == c)

    def require_multiclass_probabilities(self) -> None:
        if self.reading.columns > 2 and not self.reading.multilabel:
            require_rows_sum_to_one(*self.scored())

    def arguments(self, problem: Problem) -> tuple[Array, Array, Array | None, Segments]:
        """What it takes to rank a problem by group."""
        scores, positive, rows = problem
        segments = (
            self.segments if rows is None else Segments(rows.searchsorted(self.segments.bounds))
        )
        return scores, positive, take_rows(self.weights, rows), segments

    def rankings(self, mode: str) -> list[Ranking]:
        key = "rankings", mode if self.reading.columns > 2 or self.reading.multilabel else None
        if key not in self.memo:
            exact = (p._replace(scores=orderable(p.scores)[0]) for p in self.problems(mode))
            self.memo[key] = [Ranking(*self.arguments(problem)) for problem in exact]
        return self.memo[key]
