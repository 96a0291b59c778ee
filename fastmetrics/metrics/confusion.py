"""The confusion counts themselves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import warn
from fastmetrics.formulas import agreement, rates
from fastmetrics.inputs.classes import to_label_list
from fastmetrics.inputs.options import check_flag, check_pos_label
from fastmetrics.inputs.targets import read_single_labels
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.labelled import Labelled
from fastmetrics.states.counts import Table, count_table


class BinaryCounts(NamedTuple):
    """The four cells of a binary confusion matrix: integers, or floats with weights."""

    tp: float
    fp: float
    fn: float
    tn: float


def _as_counted(cells: Array, weights: Array | None) -> Array:
    """Integers, if the weights are and their sums are exact."""
    whole = weights is None or (weights.dtype.kind != "f" and np.abs(cells).max() < 2**53)
    return cells.astype(np.int64, copy=False) if whole else cells


def warn_of_single_class() -> None:
    warn("Only one class occurs. If there are others, list them all in labels.")


@documented(normalize='"true", "pred" or "all" divides by the row, column or grand total.')
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
) -> Array:
    """How often each true class (rows) gets each prediction (columns).

    At most 32,768 classes. Rows of the data with a class outside `labels` are left out. Dividing
    by a total of zero gives 0.

    Examples
    --------
    >>> confusion_matrix([0, 0, 1, 1, 1], [0, 1, 1, 1, 1])
    array([[1, 1],
           [0, 3]])
    """
    truth, predicted, weights = read_single_labels(y_true, y_pred, sample_weight)
    table = count_table(
        truth, predicted, weights, None if labels is None else to_label_list(labels)
    )
    if len(table.classes) == 1:
        warn_of_single_class()
    if weights is not None:
        table = Table(table.classes, _as_counted(table.cells, weights))
    return agreement.normalized_table(table, normalize)


@documented(samplewise="For multilabel data, whether to count by row in place of by label.")
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> Array:
    """A matrix [[TN, FP], [FN, TP]] for each class against the rest.

    Examples
    --------
    >>> multilabel_confusion_matrix([0, 1, 2], [0, 2, 2], labels=[2])
    array([[[1, 1],
            [0, 1]]])
    """
    check_flag("samplewise", samplewise)
    data = Labelled(y_true, y_pred, sample_weight)
    if samplewise and not data.multilabel:
        raise ValueError("samplewise=True needs multilabel matrices, but there is one label a row.")
    counts, places = (
        (data.counts_by_row(labels), None)
        if samplewise
        else rates.with_classes(data.counts(), labels)
    )
    fields = (counts.true_negatives(), counts.fp, counts.fn, counts.tp)
    cells = np.empty(
        (len(rates.pick(counts.tp, places)), 4), np.int64 if data.weights is None else float
    )
    scale = data.row_weights() if samplewise else None
    for index, field in enumerate(fields):
        cells[:, index] = rates.pick(field, places) if scale is None else field * scale
    return cells.reshape(-1, 2, 2)


@documented()
def binary_counts(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> BinaryCounts:
    """True and false positives and negatives, by name.

    Examples
    --------
    >>> binary_counts([1, 1, 1, 0], [1, 0, 0, 1])
    BinaryCounts(tp=1, fp=1, fn=2, tn=0)
    """
    check_pos_label(pos_label)
    data = Labelled(y_true, y_pred, sample_weight)
    cells = rates.binary_cells(data.counts(), pos_label)
    return BinaryCounts(*(map(int, cells) if data.weights is None else cells))
