"""How tables read: the truth once for all models, and each model by its `Reading`.

`TableBatch` is the reading half of the table policy. Each method that it overrides is a way in
which tables differ from the plain functions on purpose.
"""

import contextlib
import copy
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.engines import cpu, terms
from fastmetrics.engines.cpu.kernels.sums import MASS, WEIGHT
from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.devices import ARRAYS, engine_of
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.arrays import (
    count_rows,
    has_fractions,
    require_finite,
    require_same_shape,
    require_vector,
    to_numbers,
    to_weights,
)
from fastmetrics.inputs.batch import BOTH, NAMES, REFUSED, Batch, Scored, Scoring
from fastmetrics.inputs.classes import Encoded, as_array, take_rows
from fastmetrics.inputs.columns import (
    align_with_columns,
    classes_by_name,
    in_class_order,
    in_order_of,
)
from fastmetrics.inputs.containers import Categories, is_sparse
from fastmetrics.inputs.frames import column_names
from fastmetrics.inputs.groups import Keys, read_groups
from fastmetrics.inputs.matrices import (
    ClassMatrix,
    built,
    finite_logits,
    logit_differences,
    refuse_logits,
)
from fastmetrics.inputs.positions import Positions
from fastmetrics.inputs.positives import resolve_positive
from fastmetrics.inputs.reading import LABEL, LOGIT, NEEDS_SCORES, SCORE, Reading, Settings
from fastmetrics.inputs.scores import sums_to_one
from fastmetrics.inputs.surveys import LogitSurvey, MatrixSurvey, Survey
from fastmetrics.inputs.targets import read_target, to_indicator


def _numbers_unboxed(column: Any) -> Any:
    """Numbers held as objects or categories, as a plain array, so that they read as numbers."""
    values = column.values if isinstance(column, Categories) else column
    if is_sparse(values) or not values.size or isinstance(values.flat[0], str):
        return column
    with contextlib.suppress(ValueError):  # the metric's own check names the fault
        plain = to_numbers(as_array(column), "y_pred")
        is_exact = plain.dtype.kind != "f" or has_fractions(plain) or abs(plain).max() < 2**53
        return plain if is_exact else column
    return column


class Truth:
    """The true values with their weights and groups.

    Where it `has_classes`, a weightless row takes the label of one that counts, and so names no
    class of its own. `earlier` has the classes of the rest of a stream.
    """

    keys: Keys | None = None
    groups: Groups | None = None
    positions: Positions | None = None
    columns: Mapping[str, Array] = {}  # further arguments of users' terms
    of_logits = False  # whether the predictions are
    _stand_ins: Array | None = None  # for each row, the row whose label it takes

    def __init__(
        self,
        y_true: Any,
        by: Any,
        sample_weight: Any,
        has_classes: bool,
        earlier: Array | None = None,
    ) -> None:
        try:
            column = read_target(y_true, "y_true")
        except ValueError:
            if sample_weight is None or not has_classes or not hasattr(y_true, "__array__"):
                raise
            column = read_target(np.ma.asarray(y_true, object).filled(np.nan), "y_true")  # blanks
        self.given, self.rows, self.has_weight = column, column.shape[0], True
        self.weights = weights = to_weights(sample_weight, self.rows)
        if weights is not None and self.rows:
            require_finite(sample_weight=weights)
            counts = weights != 0
            self.has_weight = bool(counts.any())
            if has_classes and self.has_weight and not counts.all():
                self._stand_ins = engine_of(counts).stand_ins(counts)
                column = take_rows(column, self._stand_ins)
        if isinstance(column, np.ndarray) and column.dtype == object:
            column = _numbers_unboxed(column)
        self.survey = Survey(
            column, "y_true", column_names(y_true) if column.ndim > 1 else None, earlier
        )
        if by is not None and self.rows:
            self.keys, self.groups = read_groups(by, self.rows, "by")

    @property
    def sizes(self) -> Array:
        return np.array([self.rows]) if self.groups is None else self.groups.sizes

    def group_weights(self) -> Array | None:
        """Each group's weight and sum of absolute weights, if there are both."""
        if self.weights is None or self.groups is None:
            return None
        sums = engine_of(self.weights).sum_terms(
            self.weights, None, self.weights, self.groups, terms.truth
        )
        return sums[:, 0, WEIGHT : MASS + 1]

    def after(self, classes: Array | None) -> "Truth":
        """The same rows, as part of data that also has `classes`."""
        truth, survey = copy.copy(self), self.survey
        truth.survey = Survey(survey.column, survey.name, survey.headers, classes)
        return truth

    @cached
    def marks(self) -> Array:
        return to_indicator(self.survey.column, "y_true")

    def beside(self, predictions: Any) -> Survey:
        """One model's predictions for these rows."""
        column, headers = predictions, None
        if self.positions is not None:
            column = self.positions.of_predictions(predictions)
        is_plain = type(column) is np.ndarray and column.shape == (self.rows,)
        if is_plain and self._stand_ins is None and column.dtype.kind in "fiub":
            return (LogitSurvey if self.of_logits else Survey)(column, "y_pred")
        if isinstance(column, ClassMatrix):
            kind = LogitSurvey if self.of_logits else MatrixSurvey
            return kind(column, "y_pred", column_names(predictions))
        column = read_target(column, "y_pred")
        if not isinstance(column, ARRAYS) or column.dtype == object:
            column = _numbers_unboxed(column)
        if column.shape[0] != self.rows:
            count_rows(range(self.rows), range(column.shape[0]))
        if column.ndim > 1:
            headers = column_names(predictions)
            column = in_order_of(self.survey.headers, headers, column)
        if self.of_logits:
            return LogitSurvey(to_numbers(column, "y_pred"), "y_pred", headers)
        survey = Survey(column, "y_pred", headers)
        if self._stand_ins is not None and column.ndim == 1 and not survey.fractions:
            require_finite(y_pred=column if survey.numeric else None)
            survey = Survey(take_rows(column, self._stand_ins), "y_pred")
        survey.given = column
        return survey


class TableBatch(Batch):
    """One model of a table. `scans` has all that its metrics need of a matrix."""

    later_wins = False  # as `argmax` has it, so that top 1 is accuracy
    is_plain = False
    sample_weight = None
    names = NAMES

    def __init__(
        self,
        truth: Truth,
        predicted: Survey,
        settings: Settings,
        reading: Reading,
        scans: frozenset[str],
    ) -> None:
        self.truth, self.predicted, self.settings, self.reading = (
            truth,
            predicted,
            settings,
            reading,
        )
        self.y_true, self.y_pred = truth.survey.column, predicted.column
        self.weights, self.groups, self.scans = truth.weights, truth.groups, scans
        self.logits, self.columns = settings.kind == LOGIT, truth.columns
        if type(self.y_pred) is not np.ndarray:
            self.engine = getattr(self.y_pred, "engine", cpu)
        if (
            predicted.numeric
            and truth.survey.numeric
            and not predicted.columns + truth.survey.columns
        ):
            self._values = self.y_true, self.y_pred

    def require_weight(self) -> None:
        """A part of a table may have none. The whole is checked by itself."""

    def clip(self, probabilities: Array) -> float:
        return 2.0**-52  # for every dtype, or the same numbers would score differently

    @cached
    def _matrix(self) -> tuple[Array, Scored]:
        """The class of each column, ascending; and the scores, with the truth as columns."""
        scores, survey = self.y_pred, self.truth.survey
        scores = scores if isinstance(scores, ClassMatrix) else to_numbers(scores, "y_pred")
        if self.reading.one_hot:
            return np.arange(survey.columns), Scored(self.truth.marks.argmax(axis=1), scores, True)
        known = self.settings.with_labels(survey.values)
        labels: Any = classes_by_name(self.predicted.headers, known, "y_pred")
        if labels is not None:
            scores, labels = in_class_order(built(scores), labels)
        elif self.logits and self.settings.labels is None:
            labels = np.arange(scores.shape[1])
        elif (labels := self.settings.labels) is None and len(known) == scores.shape[1]:
            labels = known if len(known) > len(survey.encoded.classes) else None
        elif labels is None:
            align_with_columns(Encoded(known, known), None, scores.shape[1], "y_pred")
        classes, codes = align_with_columns(survey.encoded, labels, scores.shape[1], "y_pred")
        return classes, Scored(codes, scores)

    def _binary(self, own: Any, fallback: Any, raw: bool) -> tuple[Array, Any, Scored]:
        """Both classes, the positive one, and its vector. A metric's `own` class overrules."""
        if self.reading.columns:
            classes, (codes, scores, _) = self._matrix
        else:
            classes, scores = self.truth.survey.values, to_numbers(as_array(self.y_pred), "y_pred")
            if len(classes) > 2:
                require_finite(y_pred=scores)  # labels with a NaN among them look like scores
        classes, positive = self.settings.binary(classes, fallback)
        if own is not None:
            positive = resolve_positive(classes, own)
        if scores.ndim == 1:
            scores = self._for_sigmoid if self.logits else scores
            return classes, positive, Scored(self.truth.survey.encoded.rows_of(positive), scores)
        first = int(classes[0] != positive)
        own, other = (scores := built(scores))[:, first], scores[:, 1 - first]
        if self.logits:
            own = logit_differences(scores, first)
        elif raw and self.reading.differences:
            require_finite(y_pred=scores)
            own = np.subtract(own, other, dtype=np.float64)
        elif self.reading.differences:
            require_finite(y_pred=other)
        return classes, positive, Scored(codes == (classes[1] == positive), own)

    @cached
    def _for_sigmoid(self) -> Array:
        return finite_logits(self.y_pred)

    def _by_label(self) -> Array:
        scores = to_numbers(self.y_pred, "y_pred")
        require_same_shape(self.y_true, scores, "y_pred")
        return self._for_sigmoid if self.logits else scores

    @cached
    def _whole_matrix(self) -> Scored:
        """For a metric that needs more than a scan. Logits become probabilities."""
        scores = built((scored := self._matrix[1]).scores)
        if self.logits and (scores := self.engine.softmax(scores)) is None:
            self.refuse_scores(scored.scores)
        return scored._replace(scores=scores)

    def as_scores(self) -> "TableBatch":
        """This model read as scores, for a metric that can take values too."""
        if self.reading.kind == SCORE:
            return self
        batch = copy.copy(self)
        batch.reading = Reading(SCORE, self.predicted.columns)
        return batch

    def true_labels(self) -> Any:
        if self.reading.one_hot:
            return Encoded(self._matrix[0], self._matrix[1].truth)
        if isinstance(self.y_pred, ARRAYS):
            self.predicted.require_usable()
        return self.truth.marks if self.truth.survey.columns else self.truth.survey.encoded

    def column_classes(self) -> Array | None:
        kind, columns, multilabel = self.reading[:3]
        return self._matrix[0] if kind == SCORE and columns and not multilabel else None

    def refuse_scores(self, scores: Any) -> NoReturn:
        if self.logits:
            refuse_logits(built(scores), not self.reading.multilabel and scores.ndim > 1)
        super().refuse_scores(built(scores))

    def scored(self, rule: Scoring) -> Scored:
        reading = self.reading
        if reading.kind != SCORE and not reading.either:
            if not self.predicted.columns:
                self.predicted.some_values()  # a missing value makes numbers look like labels
            raise ValueError(NEEDS_SCORES)
        if reading.multilabel:
            if not rule.multilabel:
                require_vector(self.y_true, "y_true")
            return Scored(self.truth.marks, self._by_label(), True)
        if reading.columns > 2 or (
            reading.columns and rule.two_columns == BOTH and not self.logits
        ):
            return self._matrix[1] if rule.scans else self._whole_matrix
        own, raw = rule.pos_label, rule.two_columns == REFUSED
        return self.once((own, raw), lambda: self._binary(own, own, raw))[2]

    def _scan(self, scored: Scored, wanted: Any) -> Scan:
        fields = frozenset(wanted) | (self.scans if scored.truth.ndim == 1 else frozenset())
        fields = fields - {"sums"} if self.logits else fields
        return self.once(fields, lambda: self._scanned(scored, fields))

    def _scanned(self, scored: Scored, fields: frozenset[str]) -> Scan:
        codes, scores, _ = scored
        if isinstance(scores, ClassMatrix):
            found = scores.scan(codes, fields, self.logits)
        elif self.logits:
            found = self.engine.scan_rows(scores, codes, fields, False, True)
        else:
            return Batch._scan(self, scored, fields)
        return self.refuse_scores(scores) if found is None else found

    def require_comparable_rows(self, scored: Scored, strict: bool) -> None:
        if self.settings.kind is None:
            low, _, error = self._scan(scored, ["sums"]).sums
            if low < 0 or not sums_to_one(scored.scores, error):
                raise ValueError(
                    "The rows of y_pred are not probabilities that sum to 1. Logits rank otherwise "
                    'than their softmax: pass kind="logit", or kind="score" to rank them as given.'
                )

    @property
    def threshold(self) -> float | None:
        """None stands for 0.5, and for scores from 0 to 1 only."""
        given = self.settings.threshold
        if self.logits:
            return 0.0 if given is None else math.log(given / (1 - given))
        return 0.0 if given is None and self.reading.differences else given

    def cuts(self, scores: Array) -> list[Array]:
        cuts = (0.5, 0.0) if self.threshold is None else (self.threshold,) * 2
        return [scores >= np.float64(cut) for cut in cuts]

    def _cut(self, scores: Array) -> Array:
        threshold = self.threshold
        if (
            found := self.engine.cut_scores(scores, 0.5 if threshold is None else threshold)
        ) is None:
            self.refuse_scores(scores)
        marks, low, high = found
        if threshold is None and (low < 0 or high > 1):
            raise ValueError(
                f"The scores run from {low:g} to {high:g}, so 0.5 is no natural cut for metrics "
                "on labels. Pass a threshold, such as threshold=0 for logits."
            )
        return marks

    def labels(self, pos_label: Any = None) -> tuple[Any, Any]:
        """Scores are for the table's positive class or, if it has none, for `pos_label`."""
        if self._values is not None and self.reading.kind == LABEL:
            return self._values
        return self.once(("labels", pos_label), lambda: self._labelled(pos_label))

    def marks(self) -> tuple[Any, Any]:
        if not self.reading.one_hot:
            return self.labels()
        return self.truth.marks, self.labels()[1].codes[:, None] == np.arange(self.reading.columns)

    def _labelled(self, pos_label: Any) -> tuple[Any, Any]:
        reading, survey = self.reading, self.truth.survey
        if reading.kind == LABEL:
            truth, predicted = self._read_labels()
            return truth if survey.numeric or survey.columns else survey.encoded, predicted
        if reading.multilabel:
            return self.truth.marks, self._cut(self._by_label())
        if reading.columns > 2:
            if self.settings.threshold is not None:
                raise ValueError(
                    "threshold needs two classes. With more, the highest score decides."
                )
            classes, scored = self._matrix
            return Encoded(classes, scored.truth), Encoded(
                classes, self._scan(scored, ["best"]).best
            )
        if reading.columns and pos_label is None and self.settings.threshold is None:
            pos_label = self._matrix[0].tolist()[1]  # if no class is positive, the higher one wins
        classes, positive, (marks, scores, _) = self._binary(None, pos_label, True)
        pair = marks, self._cut(scores)
        true, predicted = pair if classes[1] == positive else map(np.logical_not, pair)
        return Encoded(classes, true), Encoded(classes, predicted)
