"""Reads the arguments of `bootstrap` and `compare` into a study."""

from typing import Any

import numpy as np

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import prepare
from fastmetrics.evaluation.per_key import score_per_key
from fastmetrics.inference.dependence import read_dependence
from fastmetrics.inference.means import MeanStudy
from fastmetrics.inference.row_study import RowStudy
from fastmetrics.inference.study import Study, by_series, series_of
from fastmetrics.inputs.arrays import require_unsigned_weights
from fastmetrics.inputs.groups import shared_within
from fastmetrics.inputs.options import check_flag
from fastmetrics.inputs.reading import Settings


def open_study(
    y_true: Any,
    predictions: Any,
    metrics: Any,
    settings: Settings,
    stratify: bool = False,
    **beside: Any,
) -> Study:
    """`beside` may have `by`, `per`, `sample_weight`, `columns`, `cluster` and `time`."""
    check_flag("stratify", stratify)
    truth, models, requests = prepare(y_true, predictions, metrics, settings, **beside)
    require_unsigned_weights(truth.weights)
    dependence, per = (
        read_dependence(truth, beside.get("cluster"), beside.get("time")),
        beside.get("per"),
    )
    if stratify and (
        dependence or per is not None or truth.survey.columns or truth.survey.fractions
    ):
        raise InvalidArgumentError(
            "stratify=True needs one class a row, and no cluster, time or per."
        )
    if per is None:
        return RowStudy(truth, models, requests, dependence, stratify)
    estimates, columns, by_key, averaging, cells = score_per_key(truth, models, requests, per)
    if dependence is not None:
        if (keys := shared_within(dependence.keys, cells)) is None:
            name = "time" if dependence.in_time else "cluster"
            raise ValueError(
                f"{name} differs within a key of per, but whole keys are resampled. Give each key "
                f"one {name}, or leave {name} out."
            )
        dependence = dependence._replace(keys=keys)
    series = series_of(columns, requests.names)
    order = None if truth.keys is None else truth.keys.shown_order()
    shown = np.arange(len(truth.sizes)) if order is None else order
    values, ranges = by_series(series, columns)[..., shown], [each.range for each in requests.items]
    found = by_series(series, by_key)
    return MeanStudy(estimates, series, ranges, values, found, averaging, shown, dependence, "keys")
