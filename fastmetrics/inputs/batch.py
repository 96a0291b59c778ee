"""A batch is one model's predictions beside the truth. States fill themselves from its forms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.devices import ARRAYS, engine_of
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.arrays import (
    count_rows,
    refuse_rewritten,
    refuse_weightless,
    require_finite,
    require_same_shape,
    require_vector,
    to_numbers,
    to_vector_or_matrix,
    to_weights,
)
from fastmetrics.inputs.classes import Encoded, encode, to_label_list, union
from fastmetrics.inputs.columns import (
    ClassScores,
    align_with_columns,
    classes_by_name,
    in_class_order,
    paired_columns,
)
from fastmetrics.inputs.containers import Categories, is_sparse, unwrap
from fastmetrics.inputs.frames import column_names
from fastmetrics.inputs.scores import epsilon, orderable, sums_to_one
from fastmetrics.inputs.targets import read_target, to_indicator, to_sparse_indicator

_Form = TypeVar("_Form")
_NUMBERS = frozenset(map(np.dtype, "?bBilqfd"))
NAMES = ("y_true", "y_pred")
# What becomes of two columns for two classes. A table takes their vector in place of refusing.
REFUSED, BOTH, POSITIVE_ONLY = "refused", "both", "positive only"


@dataclass(frozen=True)
class Scoring:
    """How a metric takes scores. Tables share what is equal, and ignore the other fields."""

    positive: Callable[[Encoded, Any, Any, str], Array] = field(compare=False)  # see `positives`
    labels: Any = field(default=None, compare=False)
    pos_label: Any = None
    two_columns: str = REFUSED
    multilabel: bool = False  # whether the truth may be a matrix
    scans: tuple[str, ...] = ()  # the fields of `Scan` that it needs of a matrix


class Scored(NamedTuple):
    """Beside a vector, or multilabel scores, `truth` marks the positives. Else it has columns."""

    truth: Array
    scores: Any  # an array, or a `ClassMatrix` for a rule that needs only scans
    by_label: bool = False  # whether the truth came as a matrix


class Batch:
    """One plain call, read as scikit-learn would. Reading a form also reads the weights."""

    engine: Any = cpu
    groups: Groups | None = None
    weights: Array | None = None
    counted: Any = None  # the count of each class, if the reading already needed it
    columns: Mapping[str, Array] = {}  # further arguments of users' terms
    later_wins = True  # which of two tied columns ranks first
    is_plain = True
    logits = False  # whether a vector or a scan of scores is of logits
    _values: tuple[Array, Array] | None = None
    _labels: tuple[Any, Any] | None = None
    _scored: Scored | None = None

    def __init__(
        self, y_true: Any, y_pred: Any, sample_weight: Any, names: tuple[str, str] = NAMES
    ) -> None:
        self.y_true, self.y_pred = y_true, y_pred
        self.sample_weight, self.names = sample_weight, names
        # Two vectors of numbers are every form as they stand, which spares a small call a third.
        if (
            type(y_true) is type(y_pred) is np.ndarray
            and y_true.ndim == y_pred.ndim == 1
            and len(y_true) == len(y_pred) > 0
            and (dtype := y_true.dtype) in _NUMBERS
            and (y_pred.dtype is dtype or y_pred.dtype in _NUMBERS)
        ):
            self._values = self._labels = y_true, y_pred
            if sample_weight is not None:
                self.weights = to_weights(sample_weight, len(y_true))
        else:
            self.engine = engine_of(y_pred)

    def read_weights(self, rows: int) -> None:
        if self.sample_weight is not None:
            self.weights = to_weights(self.sample_weight, rows)

    def _paired(self, truth: Any, predicted: Any) -> Any:
        """Check that the rows pair up, and any columns. Return the predictions in that order."""
        rows = truth.shape[0]
        if rows != predicted.shape[0] or not rows:
            count_rows(range(rows), range(predicted.shape[0]), self.names[1], self.names[0])
        self.read_weights(rows)
        if truth.ndim == 1:
            return predicted
        require_same_shape(truth, predicted, self.names[1])
        return paired_columns(self.y_true, self.y_pred, predicted)

    @property
    def group_count(self) -> int | None:
        return None if self.groups is None else self.groups.count

    def once(self, key: Any, make: Callable[[], _Form]) -> _Form:
        """What several metrics can share."""
        forms = self.__dict__.setdefault("_forms", {})
        if key not in forms:
            forms[key] = make()
        return forms[key]

    def values(self) -> tuple[Array, Array]:
        """Numbers of one shape: (rows,) or (rows, outputs)."""
        if self._values is None:
            y = to_vector_or_matrix(self.y_true, "y_true")
            p = self._paired(y, to_vector_or_matrix(self.y_pred, self.names[1]))
            if y.ndim != p.ndim:
                require_same_shape(y, p, self.names[1])
            self._values = y, p
        return self._values

    def single_output(self) -> tuple[Array, Array]:
        y, p = self.values()
        if y.ndim > 1:
            raise ValueError(
                f"y_true has {y.shape[1]} outputs, but this metric takes one. Score each column."
            )
        return y, p

    def lists(self, ordered: bool = True) -> tuple[Any, Array]:
        """Two matrices, to rank within each row. The truth is not yet checked."""
        truth = self.y_true.toarray() if is_sparse(self.y_true) else self.y_true
        y, p = to_numbers(truth, "y_true"), to_numbers(self.y_pred, self.names[1])
        if y.ndim != 2 or not y.shape[1]:
            raise ValueError(
                f"y_true has shape {y.shape}, but this metric ranks within rows. Pass a matrix "
                "with a column for each label or item; a single list is one row. With one row an "
                "item, pass each item's list to evaluate as per=."
            )
        p = self._paired(y, p)
        return y, orderable(p)[0] if ordered else p

    def labels(self, pos_label: Any = None) -> tuple[Any, Any]:
        """Two columns of labels, two boolean matrices or two CSR matrices."""
        if self._labels is None:
            self._labels = self._read_labels()
        return self._labels

    def true_labels(self) -> Any:
        """As in `labels`, for a metric that only checks the predictions."""
        truth, predicted = read_target(self.y_true, "y_true"), read_target(self.y_pred, "y_pred")
        if truth.ndim > 1:
            self._paired(truth, predicted)
        self.read_weights(count_rows(range(truth.shape[0]), range(predicted.shape[0])))
        if isinstance(predicted, ARRAYS) and predicted.dtype.kind == "f":
            require_finite(y_pred=predicted)
        if truth.ndim == 1:
            return truth
        return (to_sparse_indicator if is_sparse(truth) else to_indicator)(truth, "y_true")

    def marks(self) -> tuple[Any, Any]:
        """The same, but as matrices if the truth came as one."""
        return self.labels()

    def _read_labels(self) -> tuple[Any, Any]:
        first, second = self.names
        truth = read_target(self.y_true, first)
        predicted = self._paired(truth, read_target(self.y_pred, second))
        if truth.ndim == 1:
            if predicted.ndim > 1:
                require_same_shape(truth, predicted, second)
            return truth, predicted
        read = to_sparse_indicator if is_sparse(truth) or is_sparse(predicted) else to_indicator
        return read(truth, first), read(predicted, second)

    def class_order(self) -> Array | None:
        """The categories of the truth, or else of the predictions, if they are ordered."""
        for data in (self.y_true, self.y_pred):
            column = (
                None if isinstance(data, ARRAYS) or type(data) is list else unwrap(data, "y_true")
            )
            if isinstance(column, Categories) and column.ordered:
                return to_label_list(column.values)
        return None

    def scored(self, rule: Scoring) -> Scored:
        if self._scored is None:
            if self._values is None:
                self._scored = self._read_scores(rule)
            else:
                truth, name = encode(self.y_true, "y_true"), self.names[1]
                marks = rule.positive(truth, rule.labels, rule.pos_label, name)
                self._scored = tuple.__new__(Scored, (marks, self.y_pred, False))
        return self._scored

    def _read_scores(self, rule: Scoring) -> Scored:
        name, data = self.names[1], self.y_pred
        classes: Any = None
        if type(data) is ClassScores:
            data, classes = data
        column = read_target(self.y_true, "y_true")
        if column.ndim > 1 and not rule.multilabel:
            require_vector(column, "y_true")
        scores = self._paired(column, to_vector_or_matrix(data, name))
        if column.ndim > 1:
            return Scored(to_indicator(column, "y_true"), scores, True)
        truth, labels = encode(column, "y_true"), rule.labels
        if scores.ndim == 1 and classes is None:
            return Scored(rule.positive(truth, labels, rule.pos_label, name), scores)
        if classes is None and (names := column_names(data)) is not None:
            listed = None if labels is None else np.unique(to_label_list(labels))
            classes = classes_by_name(
                names, union(truth.classes, listed, ("y_true", "labels")), name
            )
        if scores.ndim == 1:
            align_with_columns(truth, np.sort(classes), 2, name)
            return Scored(truth.rows_of(classes.tolist()[-1]), scores)
        if classes is not None:
            scores, labels = in_class_order(scores, classes)
        if scores.shape[1] == 2 and len(truth.classes) <= 2 and rule.two_columns == REFUSED:
            raise ValueError(
                f"y_true is binary, but {name} has 2 columns. Pass the positive class's column "
                f"alone, such as {name}[:, 1]."
            )
        return Scored(align_with_columns(truth, labels, scores.shape[1], name).codes, scores)

    def column_classes(self) -> Array | None:
        """The class of each column of scores, where results are to name them."""
        return None

    def scan(self, rule: Scoring) -> Scan:
        """One pass over a matrix of scores."""
        scored = self.scored(rule)
        return self._scan(scored, rule.scans if scored.truth.ndim == 1 else ["sums"])

    def _scan(self, scored: Scored, wanted: Any) -> Scan:
        codes, scores = scored.truth if scored.truth.ndim == 1 else None, scored.scores
        if scores.dtype.kind != "f" and not {"own", "lead", "squares"} & set(wanted):
            scores = orderable(scores)[0]
        if (found := self.engine.scan_rows(scores, codes, wanted, self.later_wins)) is None:
            self.refuse_scores(scores)
        return found

    def refuse_scores(self, scores: Any) -> NoReturn:
        require_finite(**{self.names[1]: scores})
        refuse_rewritten()

    def require_comparable_rows(self, scored: Scored, strict: bool) -> None:
        """Ranking within a column needs rows on one scale. Only a `strict` metric insists."""
        if strict and not sums_to_one(scored.scores, error := self._scan(scored, ["sums"]).sums[2]):
            raise ValueError(
                f"A row of {self.names[1]} sums to {error:.3g} away from 1, but multiclass ROC AUC "
                "needs probabilities. Apply a softmax, or use predict_proba."
            )

    def cuts(self, scores: Array) -> list[Array]:
        """The positives of a vector of scores, if they are probabilities and if they are not."""
        return [scores > 0.5, scores > 0]

    def clip(self, probabilities: Array) -> float:
        """How close to 0 and 1 log loss takes them to lie."""
        return epsilon(probabilities)

    def require_weight(self) -> None:
        """For a state that came out empty."""
        if self.weights is not None and not self.weights.any():
            refuse_weightless()
