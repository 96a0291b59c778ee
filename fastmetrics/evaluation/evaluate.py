"""Many metrics, models and groups in one call."""

import collections
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.catalogue.needs import Cells, Context, Need, filled
from fastmetrics.catalogue.requests import Requests
from fastmetrics.catalogue.task import Settings, Truth
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.evaluation import finishing
from fastmetrics.evaluation.candidates import Filled, fill_stacked
from fastmetrics.evaluation.models import for_each_model, named, open_view, prepare
from fastmetrics.evaluation.results import Layout, Results
from fastmetrics.metrics.glossary import documented

SHARED_PARAMETERS = {
    "predictions": "One array of labels, scores or values, or a mapping from model name to array.",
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


def _stacked(needs: list[Need], models: list[list[Cells]]) -> dict[Need, Cells]:
    if len(models) == 1:
        return dict(zip(needs, models[0], strict=True))
    return {
        need: Cells(np.concatenate([cells.array for cells in parts]), parts[0].classes)
        for need, *parts in zip(needs, *models, strict=True)
    }


def tabulate(
    truth: Truth, requests: Requests, names: list[Any], states: list[Filled]
) -> tuple[Layout, list[Array]]:
    """Each metric's (models, groups) values. Formulas run once for all models of the same form."""
    alike: dict[Any, list[Filled]] = collections.defaultdict(list)
    for state in states:
        forms = [tuple(each.classes.tolist()) for each in state.cells if each.classes is not None]
        alike[state.reading, *forms].append(state)
    parts, sizes, models = [], truth.segments.sizes, []
    for (reading, *_), members in alike.items():
        stacked = _stacked(requests.needs, [state.cells for state in members])
        own = [index for state in members for index in state.models]
        classes = finishing.true_classes(truth, stacked)
        finishing.require_settled(reading, classes)
        context = Context(requests.settings, reading, classes, np.tile(sizes, len(own)))
        parts.append(finishing.apply_formulas(requests.items, stacked, context))
        models += own
    order = np.argsort(models)
    values = [
        np.concatenate(each).reshape(len(names), -1)[order] for each in zip(*parts, strict=True)
    ]
    return finishing.lay_out(requests, names, context._replace(rows=sizes), truth.groups), values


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

        return evaluate_on_dask(y_true, named(predictions), metrics, by, sample_weight, settings)
    truth, models, requests = prepare(y_true, predictions, metrics, by, sample_weight, settings)

    states = list(fill_stacked(truth, list(models.values()), requests))
    done = {index for state in states for index in state.models}
    left = {name: index for index, name in enumerate(models) if index not in done}

    def fill(own: Truth, name: Any, data: Any) -> Filled:
        view = open_view(own, data, requests)
        return Filled([left[name]], view.reading, [filled(need, view) for need in requests.needs])

    states += for_each_model(truth, {name: models[name] for name in left}, fill).values()
    layout, values = tabulate(truth, requests, list(models), states)
    return Results(layout, {"value": values}).warned()
