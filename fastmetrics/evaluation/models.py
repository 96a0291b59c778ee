"""Pairs each model's predictions with the truth, and picks metrics when none are named."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from fastmetrics.catalogue.reading import LABEL, SCORE, VALUE, Reading, decide, has_fractions
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.catalogue.view import View
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, require_some_weight, to_numbers
from fastmetrics.inputs.classes import mark_binary
from fastmetrics.inputs.containers import Categories, is_sparse
from fastmetrics.inputs.targets import read_target
from fastmetrics.states.segments import take_rows

UNNAMED = "model"
_Result = TypeVar("_Result")

_REGRESSION = ["r2", "root_mean_squared_error", "mean_absolute_error"]
# By task: the metrics on labels, those on any scores, and those on probabilities.
_Defaults = tuple[list[str], list[str], list[str]]
_BINARY: _Defaults = (
    ["accuracy", "precision", "recall", "f1", "matthews_corrcoef"],
    ["roc_auc", "average_precision"],
    ["log_loss", "brier_score"],
)
_MULTICLASS: _Defaults = (
    ["accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef"],
    [],
    ["roc_auc_ovr", "log_loss"],
)
_MULTILABEL: _Defaults = (
    ["f1_micro", "f1_macro", "hamming_loss"],
    ["roc_auc", "average_precision"],
    [],
)


def named(predictions: Any) -> Mapping[Any, Any]:
    if not isinstance(predictions, Mapping):
        return {UNNAMED: predictions}
    if not predictions:
        raise InvalidArgumentError("predictions is empty. Map each model's name to its array.")
    return predictions


def _numbers_unboxed(column: Any) -> Any:
    """Numbers held as objects or categories, as a plain array, so that they can be scores."""
    values = column.values if isinstance(column, Categories) else column
    if (
        is_sparse(values)
        or values.dtype != object
        or not values.size
        or isinstance(values.flat[0], str)
    ):
        return column
    try:
        plain = to_numbers(column.expand() if isinstance(column, Categories) else column, "y_pred")
    except ValueError:
        return column  # the metric's own check names the fault
    return plain if plain.dtype.kind != "f" or has_fractions(plain) else column


def read_predictions(truth: Truth, data: Any) -> Any:
    column = read_target(data, "y_pred")
    if not isinstance(column, np.ndarray) or column.dtype == object:
        column = _numbers_unboxed(column)
    if column.shape[0] != truth.rows:
        count_rows(range(truth.rows), range(column.shape[0]))
    return take_rows(column, truth.order)


def open_view(
    truth: Truth,
    data: Any,
    requests: Requests,
    earlier: Reading | None = None,
    complete: bool = True,
) -> View:
    column = read_predictions(truth, data)
    return View(truth, column, decide(truth, column, requests.wants, earlier, complete))


def for_each_model(
    truth: Truth, predictions: Mapping[Any, Any], task: Callable[[Truth, Any, Any], _Result]
) -> dict[Any, _Result]:
    """Run ``task(truth, name, data)``. An error names the model, and rows as the user has them."""
    results = {}
    for name, data in predictions.items():
        try:
            try:
                results[name] = task(truth, name, data)
            except ValueError:
                if truth.order is not None:
                    task(truth.ungrouped(), name, data)
                raise
        except ValueError as error:
            if name is not UNNAMED and error.args:
                error.args = (f"Model {name!r}: {error.args[0]}", *error.args[1:])
            raise
    return results


def _is_regression(truth: Truth, columns: list[Any]) -> bool:
    y, kind = truth.column, truth.settings.kind
    if kind is not None or truth.settings.labels is not None:
        return kind == VALUE
    if not isinstance(y, np.ndarray) or y.dtype.kind not in "iuf":
        return False
    if truth.multilabel:
        return mark_binary(y.reshape(-1)) is None
    if has_fractions(y):
        return True
    vectors = [each for each in columns if isinstance(each, np.ndarray) and each.ndim == 1]
    return any(map(has_fractions, vectors)) and len(truth.classes) > 2


def _are_probabilities(view: View) -> bool:
    scores = view.scored()[1]
    inside = bool(scores.min() >= 0 and scores.max() <= 1)
    if scores.ndim == 1 or view.reading.multilabel:
        return inside
    return inside and bool(np.abs(scores.sum(axis=1, dtype=np.float64) - 1).max() <= 1e-5)


def default_metrics(
    truth: Truth, predictions: Mapping[Any, Any], regression: bool | None = None
) -> list[str]:
    """A sensible set for the task, which every model's predictions can serve."""
    columns = for_each_model(truth, predictions, lambda own, _, data: read_predictions(own, data))
    if _is_regression(truth, list(columns.values())) if regression is None else regression:
        return _REGRESSION
    views = [
        View(truth, each, decide(truth, each, frozenset([LABEL, SCORE])))
        for each in columns.values()
    ]
    scoring = [view for view in views if view.reading.kind == SCORE]
    classes = max(
        len(truth.settings.with_labels(truth.classes)), *(v.reading.columns for v in views)
    )
    on_labels, on_scores, on_probabilities = (
        _MULTILABEL if truth.multilabel else _BINARY if classes <= 2 else _MULTICLASS
    )
    uncut = [view for view in scoring if truth.multilabel or not view.reading.columns]
    can_label = truth.settings.threshold is not None or all(map(_are_probabilities, uncut))
    if len(scoring) < len(views):
        rankable = all(view.reading.kind == SCORE or view.reading.either for view in views)
        return on_labels if can_label or not rankable else on_scores
    return (
        on_scores + on_labels * can_label + on_probabilities * all(map(_are_probabilities, scoring))
    )


def prepare(
    y_true: Any, predictions: Any, metrics: Any, by: Any, sample_weight: Any, settings: Settings
) -> tuple[Truth, Mapping[Any, Any], Requests]:
    """Read everything that the models share, for data that is all at hand."""
    requests = None if metrics is None else Requests(metrics, settings)
    truth = Truth.read(y_true, by, sample_weight, requests.settings if requests else settings)
    predictions = named(predictions)
    if not truth.rows:
        raise ValueError("y_true is empty. A metric needs a row or more.")
    require_some_weight(truth.weights)
    requests = requests or Requests(default_metrics(truth, predictions), settings)
    if truth.weights is not None:
        requests.require_weights_allowed()
    return truth, predictions, requests
