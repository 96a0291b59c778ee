"""Pairs each model's predictions with the truth, and picks metrics when none are named."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.devices import engine_of
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import UNNAMED as UNNAMED
from fastmetrics.inputs.arrays import refuse_weightless
from fastmetrics.inputs.beside import pick_columns, read_columns
from fastmetrics.inputs.columns import classes_by_name
from fastmetrics.inputs.containers import is_sparse, unwrap
from fastmetrics.inputs.frames import column_names, frame_columns, require_one_order
from fastmetrics.inputs.positions import Positions, find_positions
from fastmetrics.inputs.positives import default_positive
from fastmetrics.inputs.reading import (
    LABEL,
    LOGIT,
    SCORE,
    VALUE,
    Reading,
    Settings,
    decide,
    is_regression,
)
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import TableBatch, Truth
from fastmetrics.states.counts import count_classes

_LABELS = Reading(LABEL)
_Item = TypeVar("_Item")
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


def name_model(error: ValueError, name: Any) -> None:
    if name is not UNNAMED and error.args:
        error.args = (f"Model {name!r}: {error.args[0]}", *error.args[1:])


def for_each_model(
    models: Mapping[Any, _Item], task: Callable[[Any, _Item], _Result]
) -> dict[Any, _Result]:
    """Run ``task(name, item)``. An error names the model."""
    results = {}
    for name, item in models.items():
        try:
            results[name] = task(name, item)
        except ValueError as error:
            name_model(error, name)
            raise
    return results


def holds_models(truth: Truth, frame: Any, settings: Settings, has_classes: bool) -> bool:
    """Whether predictions are a frame with a model in each column, not a class."""
    headers = column_names(frame)
    if headers is None or len(headers) < 2 or truth.survey.columns or not truth.rows:
        return False
    if not has_classes or truth.survey.fractions:
        return True
    survey, classes = truth.beside(frame), settings.with_labels(truth.survey.values)
    if (survey.normalised and not truth.of_logits) or not survey.numeric:
        return not survey.numeric
    if (labels := classes_by_name(headers, classes, "y_pred")) is None:
        return True
    numbered = labels.dtype != object and set(map(str, headers)) != set(map(str, labels))
    if (
        numbered
        and settings.kind not in (SCORE, LOGIT)
        and (not survey.fractions or (len(labels) == 2 and survey.in_unit))
    ):
        raise ValueError(
            f"The columns {list(headers)[:6]} don't sum to 1, so they may be numbered models or "
            'the scores of those classes. Pass a mapping of models, or kind="score".'
        )
    return False


def by_column(frame: Any) -> dict[Any, Any]:
    columns = frame_columns(frame) or []
    if len(models := dict(zip(column_names(frame) or (), columns, strict=True))) < len(columns):
        raise ValueError("Two columns of predictions have one name. Give each model its own.")
    return models


def survey_models(
    truth: Truth, predictions: Any, settings: Settings, has_classes: bool, known: Any = ()
) -> dict[Any, Survey]:
    """Each model's predictions. `known` has the models of a stream's earlier batches."""
    if type(predictions) is np.ndarray:
        return {UNNAMED: truth.beside(predictions)}
    if not isinstance(predictions, Mapping):
        is_split = known and UNNAMED not in known and column_names(predictions)
        if is_split or (not known and holds_models(truth, predictions, settings, has_classes)):
            predictions = by_column(predictions)
    return for_each_model(named(predictions), lambda _, data: truth.beside(data))


def open_batch(
    truth: Truth,
    predicted: Survey,
    requests: Requests,
    earlier: Reading | None = None,
    complete: bool = True,
) -> TableBatch:
    settings, own = requests.settings, truth.survey
    batch = TableBatch(truth, predicted, settings, _LABELS, requests.scans)
    # Two classes of integers must be confirmed by every row. Counting them does so for nothing.
    if (
        requests.counts_first
        and truth.weights is None
        and (earlier is None or earlier.kind == LABEL)
        and own.may_be_binary()
        and predicted.may_be_binary()
    ):
        tally = count_classes(batch, own.column, predicted.column)
        if len(tally.classes) == 2 and type(tally.cells) is np.ndarray:
            cells = tally.cells if truth.groups is None else tally.cells[:64].sum(axis=0)
            if all(cells[0].tolist()):  # so both classes are in both
                own.learn(tally.classes)
                predicted.learn(tally.classes)
        batch.counted = tally if type(tally.cells) is np.ndarray else None
    batch.reading = decide(own, predicted, settings, requests.wants, earlier, complete)
    return batch


def default_metrics(truth: Survey, models: Mapping[Any, Survey], settings: Settings) -> list[str]:
    """A sensible set for the task, which every model's predictions can serve."""
    if is_regression(truth, list(models.values()), settings):
        return _REGRESSION
    found = for_each_model(
        models, lambda _, each: decide(truth, each, settings, frozenset([LABEL]))
    )
    readings = list(found.values())
    scoring = [(r, s) for r, s in zip(readings, models.values(), strict=True) if r.kind == SCORE]
    known = 0 if truth.columns else len(settings.with_labels(truth.some_values()))
    for reading, survey in zip(readings, models.values(), strict=True):
        if known and reading.kind == LABEL and not survey.columns:  # it may predict a third class
            known = max(known, len({*truth.some_values().tolist(), *survey.values.tolist()}))
    binary = max(known, *(reading.columns for reading in readings)) <= 2
    multilabel = any(reading.multilabel for reading in readings)
    on_labels, on_scores, on_probabilities = (
        _MULTILABEL if multilabel else _BINARY if binary else _MULTICLASS
    )
    uncut = [survey for reading, survey in scoring if reading.multilabel or not reading.columns]
    can_label = settings.threshold is not None or all(survey.in_unit for survey in uncut)
    if len(scoring) < len(readings):
        rankable = all(reading.kind == SCORE or reading.either for reading in readings)
        return on_labels if can_label or not rankable else on_scores
    are_probabilities = all(s.in_unit if s in uncut else s.normalised for _, s in scoring)
    return on_scores + on_labels * can_label + on_probabilities * are_probabilities


def read_truth(
    y_true: Any,
    predictions: Any,
    settings: Settings,
    has_classes: bool | None,
    earlier: Array | None = None,
    positions: Positions | None = None,
    by: Any = None,
    sample_weight: Any = None,
    columns: dict[str, Any] | None = None,
    **beside: Any,
) -> Truth:
    """`beside` has any other columns whose rows must pair up.

    `has_classes` is None while no metric has said. `earlier` has the classes of a stream's earlier
    batches, and `positions` those of the last one.
    """
    is_bare = type(y_true) is type(predictions) is np.ndarray and by is sample_weight is None
    beside |= {f"the column {key!r}": data for key, data in columns.items()} if columns else {}
    if beside or not is_bare:
        models = {
            f"the predictions of {name!r}": data
            for name, data in named(predictions).items()
            if hasattr(data, "iloc")
        }
        require_one_order(
            {"y_true": y_true, **models, "by": by, "sample_weight": sample_weight, **beside}
        )
    found, chosen = None, settings.ignore_index is not None or settings.class_axis is not None
    is_frame = not is_bare and frame_columns(y_true) is not None
    if chosen or not (is_frame or getattr(y_true, "ndim", 0) == 1):
        column = y_true if is_sparse(y_true) else unwrap(y_true, "y_true")
        given = list(named(predictions).values())
        found = find_positions(column, given, sample_weight, settings, has_classes, positions)
        y_true = y_true if is_frame and found is None else column
    if found is not None:
        y_true = found.of_truth(y_true)
        sample_weight = None if sample_weight is None else found.of_weights(sample_weight)
        by = None if by is None or not found.rows else found.of_keys(by, "by")
    has_classes = settings.kind != VALUE if has_classes is None else has_classes
    truth = Truth(y_true, by, sample_weight, has_classes, earlier)
    truth.positions, truth.of_logits = found, settings.kind == LOGIT
    if columns:
        truth.columns = read_columns(columns, columns, truth.rows, found)
    return truth


def _are_lists(
    truth: Truth, models: Mapping[Any, Survey], has_keys: bool, settings: Settings
) -> bool:
    """Whether the truth can only be the gains of items. Labels 0 and 1 give the same either way."""
    survey = truth.survey
    if survey.columns or not (has_keys and survey.numeric and settings.pos_label in (None, 1)):
        return bool(survey.columns)
    if survey.fractions or len(survey.values) > 2 or (0 in survey.values and survey.values[-1] > 1):
        return True
    floats = [
        each.column for each in models.values() if each.numeric and each.column.dtype.kind == "f"
    ]
    unretrieved = (engine_of(each).cut_scores(each, None) is None for each in floats)
    return default_positive(survey.values) == 1 and any(unretrieved)


def prepare(
    y_true: Any,
    predictions: Any,
    metrics: Any,
    settings: Settings,
    columns: Any = None,
    **beside: Any,
) -> tuple[Truth, dict[Any, Survey], Requests]:
    """Read all that the models share, for data that is all at hand. `metrics` may be `Requests`."""
    requests = (
        metrics if metrics is None or type(metrics) is Requests else Requests(metrics, settings)
    )
    has_classes = settings.kind != VALUE if requests is None else requests.has_classes
    if requests is not None and requests.column_names:
        beside["columns"] = pick_columns(columns, requests.column_names)
    truth = read_truth(
        y_true, predictions, settings, None if requests is None else has_classes, **beside
    )
    if not truth.rows:
        left = " but for the rows that ignore_index marks" * (settings.ignore_index is not None)
        raise ValueError(f"y_true is empty{left}. A metric needs a row or more.")
    if not truth.has_weight:
        refuse_weightless()
    models = survey_models(
        truth, predictions, settings if requests is None else requests.settings, has_classes
    )
    if requests is None:
        requests = Requests(default_metrics(truth.survey, models, settings), settings)
    has_keys = truth.groups is not None or beside.get("per") is not None
    if requests.may_take_lists and _are_lists(truth, models, has_keys, settings):
        requests = requests.on_lists
    if truth.weights is not None:
        requests.require_weights_allowed(truth.weights)
    return truth, models, requests
