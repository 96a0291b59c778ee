"""Many metrics, models and groups in one call."""

import sys
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from fastmetrics.evaluation.candidates import score_stacked
from fastmetrics.evaluation.models import for_each_model, named, open_batch, prepare
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill, known_classes, tabulate
from fastmetrics.inputs.reading import Reading, Settings
from fastmetrics.inputs.surveys import Survey
from fastmetrics.metrics.glossary import documented

SHARED_PARAMETERS = {
    "predictions": "One array of labels, scores or values, or a mapping from model name to array, "
    "or a frame with a column for each class or for each model.",
    "metrics": "A metric, or a list or mapping of them: a name such as ``'f1_macro'``, one of our "
    "functions, a `functools.partial` of one, or your own ``f(y_true, y_pred)``.",
    "by": "A group for each row; with several columns, each combination is a group.",
    "labels": "The classes, where the truth may lack some or a matrix's columns need naming.",
    "pos_label": "The positive class. Needed unless labels are within {0, 1} or {-1, 1}.",
    "threshold": "A score from here up is positive. The default, 0.5, is for scores in [0, 1].",
    "kind": '"label", "score" or "value", if the predictions leave a doubt.',
}


def _uses_dask(*inputs: Any) -> bool:
    dask = sys.modules.get("dask")
    return dask is not None and any(map(dask.is_dask_collection, inputs))


@documented(**SHARED_PARAMETERS)
def evaluate(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    by: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    kind: str | None = None,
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
    settings = Settings.checked(labels, pos_label, threshold, kind)
    if _uses_dask(y_true, by, sample_weight, *named(predictions).values()):
        from fastmetrics.evaluation.distributed import evaluate_on_dask

        return evaluate_on_dask(y_true, predictions, metrics, by, sample_weight, settings)
    truth, models, requests = prepare(
        y_true, predictions, metrics, settings, by=by, sample_weight=sample_weight
    )
    stacked, last, reading = score_stacked(truth, models, requests), [*models][-1], Reading("")

    def score(name: Any, predicted: Survey) -> list[Column]:
        nonlocal reading
        if name in stacked and name is not last:
            return stacked[name]
        batch = open_batch(truth, predicted, requests)
        reading = batch.reading
        return apply_formulas(requests, fill(batch, requests), truth.groups is not None)

    columns = for_each_model(models, score)
    return tabulate(
        requests, columns, reading, known_classes(truth, reading), truth.keys, truth.totals()
    ).warned()
