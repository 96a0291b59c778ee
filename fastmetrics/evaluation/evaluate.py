"""Many metrics, models and groups in one call."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.evaluation.candidates import MIN_MODELS, score_stacked
from fastmetrics.evaluation.models import name_model, named, open_batch, prepare
from fastmetrics.evaluation.per_key import score_per_key
from fastmetrics.evaluation.requests import requests_for
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.tabulation import apply_formulas, fill, known_classes, tabulate
from fastmetrics.inputs.devices import Placed, tried_on_device
from fastmetrics.inputs.reading import Settings
from fastmetrics.metrics.glossary import documented

SHARED_PARAMETERS = {
    "predictions": "One array of labels, scores or values, or a mapping from model name to array, "
    "or a frame with a column for each class or for each model.",
    "metrics": "A metric, or a list or mapping of them: a name such as ``'f1_macro'``, one of our "
    "functions, a `functools.partial` of one, or your own ``f(y_true, y_pred)``.",
    "by": "A group for each row; with several columns, each combination is a group.",
    "per": "A query, user or other key for each row. Each key is scored, and the values averaged.",
    "columns": "Further arrays by name, for the terms of `mean_of` and `ratio_of`.",
    "labels": "The classes, where the truth may lack some or a matrix's columns need naming.",
    "pos_label": "The positive class. Needed unless labels are within {0, 1} or {-1, 1}.",
    "threshold": "A score from here up is positive. The default, 0.5, is for scores in [0, 1].",
    "kind": '"label", "score" or "value", if the predictions leave a doubt; or "logit", for '
    "scores that a softmax or a sigmoid turns into probabilities.",
    "ignore_index": "A value of `y_true`, such as -100 or 255, whose rows are left out.",
    "class_axis": "The axis of the predictions that has the classes, where several could.",
    "exact": "False ranks scores by fixed bins, and gives each area an ``error_bound``.",
}


def _uses_dask(*inputs: Any) -> bool:
    dask = sys.modules.get("dask")
    return dask is not None and any(
        type(each) is not np.ndarray and dask.is_dask_collection(each) for each in inputs
    )


@documented(**SHARED_PARAMETERS)
def evaluate(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    by: ArrayLike | None = None,
    per: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    kind: str | None = None,
    ignore_index: Any = None,
    class_axis: int | None = None,
    exact: bool = True,
) -> Results:
    """Score any number of models on any number of metrics and groups, filling each state once.

    Without `metrics` it picks a set for the task. An undefined value is NaN, with one warning for
    the whole table. Dask arrays and series are scored partition by partition.

    Examples
    --------
    >>> evaluate([0, 1, 1, 0], {"old": [0.6, 0.7, 0.4, 0.1], "new": [0.2, 0.9, 0.6, 0.1]},
    ...          ["roc_auc", "f1"])
    Binary classification, positive class 1, 4 rows
    model  roc_auc      f1
    old     0.7500  0.5000
    new     1.0000  1.0000
    """
    options = labels, pos_label, threshold, kind, ignore_index, class_axis, exact
    requests = None if metrics is None else requests_for(metrics, *options)
    settings = Settings.checked(*options) if requests is None else requests.settings
    more: dict[str, Any] = {} if per is columns is None else {"per": per, "columns": columns}
    in_memory = type(y_true) is type(predictions) is np.ndarray and by is sample_weight is None
    if not in_memory and _uses_dask(y_true, by, per, sample_weight, *named(predictions).values()):
        from fastmetrics.evaluation.distributed import evaluate_on_dask

        return evaluate_on_dask(y_true, predictions, requests, settings, by, sample_weight, **more)
    if (
        type(predictions) is not np.ndarray
        and per is None
        and (requests is None or requests.run_on_devices)
    ):

        def work(own: Placed) -> Results:
            return _in_memory(own.y_true, own.models, requests, settings, own.by, own.sample_weight)

        found = tried_on_device(work, y_true, named(predictions), sample_weight, by)
        if found is not None:
            return found.warned()
    return _in_memory(y_true, predictions, requests, settings, by, sample_weight, **more).warned()


def _in_memory(
    y_true: Any,
    predictions: Any,
    requests: Any,
    settings: Settings,
    by: Any,
    weights: Any,
    **more: Any,
) -> Results:
    truth, models, requests = prepare(
        y_true, predictions, requests, settings, by=by, sample_weight=weights, **more
    )
    if more and more["per"] is not None:
        return score_per_key(truth, models, requests, more["per"]).results
    reading: Any
    columns, reading = (
        score_stacked(truth, models, requests) if len(models) >= MIN_MODELS else ({}, None)
    )
    for name, predicted in models.items():
        if name not in columns:
            try:
                batch = open_batch(truth, predicted, requests)
                reading, filled = batch.reading, fill(batch, requests)
                columns[name] = apply_formulas(requests, filled, truth.groups is not None)
            except ValueError as error:
                name_model(error, name)
                raise
    ordered, classes = {name: columns[name] for name in models}, known_classes(truth, reading)
    return tabulate(
        requests, ordered, reading, classes, truth.keys, truth.sizes, truth.group_weights()
    )
