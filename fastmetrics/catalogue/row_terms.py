"""The per-row terms of classification and ranking metrics, as `TermSums` makes them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.catalogue.task import as_array
from fastmetrics.catalogue.view import View
from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import undefined_as_nan
from fastmetrics.formulas import areas
from fastmetrics.formulas.arithmetic import divide
from fastmetrics.formulas.rates import Rate
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.classes import Encoded
from fastmetrics.inputs.scores import orderable
from fastmetrics.inputs.targets import to_column_list
from fastmetrics.metrics import scored
from fastmetrics.metrics.probabilities import brier_scale
from fastmetrics.states.indicators import count_by_row
from fastmetrics.states.matrices import areas_by_row
from fastmetrics.states.sums import Sums, Terms


def _columns(*columns: Array) -> Terms:
    return Terms(np.array(columns, np.float64).T, None)


def _one_class_a_row(view: View, name: str) -> tuple[Array, Array]:
    if view.reading.multilabel:
        raise ValueError(f"{name} needs one class a row, not multilabel matrices.")
    return view.binary_or_matrix()


def log_loss(view: View) -> Terms:
    return scored.log_loss_terms(*view.scored())


def brier(view: View, scale_by_half: Any) -> Terms:
    codes, probabilities = view.scored()
    terms, scale = (
        scored.brier_terms(codes, probabilities),
        brier_scale(probabilities, scale_by_half),
    )
    return terms._replace(y=terms.y * scale) if terms.p is None else terms._replace(parameter=scale)


def hinge(view: View) -> Terms:
    codes, scores = _one_class_a_row(view, "hinge_loss")
    if scores.ndim == 1:
        return Terms(codes, scores, losses.hinge)
    return scored.hinge_terms(Encoded(view.columns.classes, codes), scores, None)


def top_k(view: View, k: int) -> Terms:
    """For a vector of scores: the hits at 0.5, the hits at 0, and the scores outside [0, 1]."""
    codes, scores = _one_class_a_row(view, "top_k_accuracy_score")
    if scores.ndim == 2:
        with undefined_as_nan():
            return scored.top_k_terms(Encoded(view.columns.classes, codes), scores, None, k)
    require_finite(y_pred=scores)
    hits = [((scores > threshold) == codes) | (k > 1) for threshold in (0.5, 0)]
    return _columns(*hits, (scores < 0) | (scores > 1))


def listwise(view: View, by_row: Callable[..., Array], *options: tuple[str, Any]) -> Terms:
    return Terms(by_row(view.truth.column, as_array(view.predicted), **dict(options)), None)


def rate_by_row(view: View, rate: Rate, labels: Any, zero_division: Any) -> Terms:
    """Each row's rate, or 0 where it is undefined; and whether it is defined."""
    if not view.reading.multilabel:
        raise ValueError('average="samples" needs multilabel matrices. Use "micro" or "macro".')
    truth, predicted = view.labelled()
    labels = view.truth.settings.labels if labels is None else labels
    columns = None if labels is None else to_column_list(labels, truth.shape[1])
    with undefined_as_nan():
        values = rate.divide(*rate.fraction(count_by_row(truth, predicted, columns)), zero_division)
    return _columns(np.nan_to_num(values), values == values)


def area_by_row(view: View, roc: bool, max_fpr: float) -> Terms:
    """Each row's area, or 0 where it is undefined; and whether it is undefined."""
    codes, scores = view.scored()
    if scores.ndim == 1 or (roc and codes.ndim == 1):
        raise ValueError('average="samples" needs multilabel matrices. Use "micro" or "macro".')
    marks = codes if codes.ndim == 2 else codes[:, None] == np.arange(scores.shape[1])
    by_row = areas_by_row(marks, orderable(scores)[0], max_fpr)
    with undefined_as_nan():
        values = areas.roc_area(by_row, max_fpr) if roc else areas.average_precision(by_row)
    return _columns(np.nan_to_num(values), values != values)


def mean_unless_undefined(sums: Sums) -> Array:
    return np.where(sums.loss[:, 1] != 0, math.nan, divide(sums.loss[:, 0], sums.weight[:, 0]))
