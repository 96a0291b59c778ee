"""Bootstrap intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.evaluation.evaluate import SHARED_PARAMETERS
from fastmetrics.inference.analysis import (
    DEFAULT_RESAMPLES,
    Analysis,
    check_resampling,
    warn_of_notes,
)
from fastmetrics.inference.opening import open_study
from fastmetrics.inference.tables import Intervals
from fastmetrics.inputs.reading import Settings
from fastmetrics.metrics.glossary import documented

PARAMETERS = SHARED_PARAMETERS | {
    "n_resamples": "How many resamples to draw, up to a million.",
    "confidence_level": "The share of samples whose interval should hold the true value.",
    "method": '"bca" (corrected for bias, skew and few observations), "percentile" or "basic".',
    "cluster": "A user, document or other key for each row. Whole clusters are resampled.",
    "time": "Each row's time. Stretches of it are resampled, as long as the data calls for.",
    "stratify": "Whether to resample within each class, keeping its size.",
    "rng": "A seed or a `numpy.random.Generator`. A seed fixes the result at any thread count.",
}


@documented(**PARAMETERS)
def bootstrap(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    n_resamples: int = DEFAULT_RESAMPLES,
    confidence_level: float = 0.95,
    method: str = "bca",
    cluster: ArrayLike | None = None,
    time: ArrayLike | None = None,
    stratify: bool = False,
    rng: Any = None,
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
) -> Intervals:
    """`evaluate`, with a confidence interval for each value.

    A weight travels with its row, and each group is resampled by itself. Where no interval can be
    trusted the bounds are NaN, and the record's ``note`` says why. The result also has
    ``interval(metric)`` and ``replicates(metric)``, which take `model` and `group` as `value` does.

    Examples
    --------
    >>> low, high = bootstrap([0, 1] * 15, [0, 1] * 15, "accuracy", rng=0).interval("accuracy")
    >>> round(low, 2), high
    (0.88, 1.0)
    """
    check_resampling(n_resamples, confidence_level, method)
    settings = Settings.checked(labels, pos_label, threshold, kind, ignore_index, class_axis)
    beside = {"by": by, "sample_weight": sample_weight, "cluster": cluster, "time": time}
    study = open_study(
        y_true, predictions, metrics, settings, stratify, per=per, columns=columns, **beside
    )
    table = Analysis(study, n_resamples, confidence_level, method, rng).intervals().warned()
    warn_of_notes([record for record in table.to_records() if not np.isnan(record["value"]).all()])
    return table
