"""Our metrics in the forms that LightGBM and XGBoost take for evaluation and early stopping."""

import re
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.requests import Requests
from fastmetrics.inputs.reading import LABEL, SCORE, Settings
from fastmetrics.metrics.definition import HIGHER, LISTS
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import TablePolicy

_MAXIMISED = ("auc", "pre", "map", "ndcg")  # XGBoost goes by how a name begins
_PARAMETERS = {
    "metrics": "One metric or several, as `evaluate` takes them. Each needs a direction.",
    "threshold": "For metrics on labels: a probability from here up is positive; 0.5 by default.",
    "kind": '"logit" with an objective of your own, for which a booster gives raw scores.',
}


class _Evaluation:
    def __init__(self, metrics: Any, threshold: float | None, kind: str | None) -> None:
        self._requests = Requests(metrics, Settings.checked(threshold=threshold, kind=kind))
        self._options: dict[str, Any] = {"threshold": threshold, "kind": kind}
        for request in self._requests.items:
            if not request.direction:
                raise InvalidArgumentError(
                    f"{request.name} has no better direction, which early stopping needs. For "
                    "your own function, give it one with from_function."
                )

    def _values(self, y: Array, predicted: Array, weights: Any, sizes: Any = None) -> list[float]:
        """`sizes` has the rows of each query, in order."""
        requests, options = self._requests, dict(self._options)
        if predicted.ndim == 2 and y.size == len(predicted) and requests.has_classes:
            options["labels"] = np.arange(predicted.shape[1])  # an evaluation set may lack a class
        elif y.size == predicted.size:
            y = y.reshape(predicted.shape)  # XGBoost flattens several targets
            is_cut = requests.wants & {LABEL, SCORE} and y.max() <= 1 and sizes is None
            options["kind"] = options["kind"] or (SCORE if is_cut else None)
        if sizes is not None and len(sizes):
            options["per"] = np.arange(len(sizes)).repeat(sizes)
        metrics = {request.name: request.metric for request in requests.items}
        with TablePolicy():
            table = evaluate(y, predicted, metrics, sample_weight=weights, **options)
        values = [record["value"] for record in table]
        if not all(isinstance(each, float) for each in values):
            raise InvalidArgumentError(
                "A booster needs one number from each metric. Set its average."
            )
        return values


class _ForLightGBM(_Evaluation):
    def __call__(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> list[tuple[str, float, bool]]:
        if hasattr(second, "get_label"):  # the native interface gives predictions and a Dataset
            first, second, weight, group = (
                second.get_label(),
                first,
                second.get_weight(),
                second.get_group(),
            )
        values = self._values(np.asarray(first), np.asarray(second), weight, group)
        named = zip(self._requests.items, values, strict=True)
        return [(str(each.name), value, each.direction == HIGHER) for each, value in named]


class _ForXGBoost(_Evaluation):
    def _names(self) -> list[str]:
        """XGBoost parses them out of a line of text."""
        names = []
        for request in self._requests.items:
            name = re.sub(r"[^\w@%.]+", "_", str(request.name)).strip("_")
            is_misread = name.startswith(_MAXIMISED) and name != "mape"
            names.append(("neg_" if request.direction == HIGHER else "loss_" * is_misread) + name)
        return names

    @property
    def __name__(self) -> str:
        return self._names()[0]

    def _losses(self, *data: Any) -> list[float]:
        named = zip(self._requests.items, self._values(*data), strict=True)
        return [-request.direction * value for request, value in named]

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        if hasattr(second, "get_label"):  # the native interface gives predictions and a DMatrix
            sizes, weights = (
                np.diff(second.get_uint_info("group_ptr")).astype(int),
                second.get_weight(),
            )
            weights = weights.repeat(sizes) if len(weights) == len(sizes) else weights
            data = (
                second.get_label(),
                first,
                weights if len(weights) else None,
                sizes if len(sizes) else None,
            )
            return list(zip(self._names(), self._losses(*data), strict=True))
        if len(self._requests.items) > 1:
            raise InvalidArgumentError(
                "XGBoost's scikit-learn interface takes one function. Give for_xgboost one metric, "
                "or use xgboost.train."
            )
        request = self._requests.items[0]
        if request.takes == LISTS or (request.plan.on_lists and first.max() > 1):
            # A ranker passes one query at a time, and averages. One with nothing relevant adds 0.
            return float(np.nan_to_num(self._losses(first, second, None, [len(first)])[0]))
        return self._losses(first, second, sample_weight)[0]


@documented(**_PARAMETERS)
def for_lightgbm(metrics: Any, *, threshold: float | None = None, kind: str | None = None) -> Any:
    """What LightGBM takes as `feval`, or as `eval_metric` in its scikit-learn interface.

    It honours weights, several classes and queries. To stop on these metrics alone, also set
    LightGBM's own ``metric="None"``.

    Examples
    --------
    >>> for_lightgbm("ks")(np.array([0, 1, 1]), np.array([0.2, 0.1, 0.9]))
    [('ks', 0.5, True)]
    """
    return _ForLightGBM(metrics, threshold, kind)


@documented(**_PARAMETERS)
def for_xgboost(metrics: Any, *, threshold: float | None = None, kind: str | None = None) -> Any:
    """What XGBoost takes as `custom_metric`, or as `eval_metric` in its scikit-learn interface.

    XGBoost minimises a metric that it does not know, so one where higher is better is negated, and
    its name starts with ``neg_``. Leave `maximize` unset. It stops on the last of several metrics.

    Examples
    --------
    >>> metric = for_xgboost("ks")
    >>> metric.__name__, metric(np.array([0, 1, 1]), np.array([0.2, 0.1, 0.9]))
    ('neg_ks', -0.5)
    """
    return _ForXGBoost(metrics, threshold, kind)
