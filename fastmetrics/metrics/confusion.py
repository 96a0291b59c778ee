"""The confusion counts themselves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import preview, to_label_list
from fastmetrics.inputs.containers import is_sparse
from fastmetrics.inputs.devices import also_on_devices
from fastmetrics.inputs.options import check_choice, check_flag, check_pos_label
from fastmetrics.inputs.targets import to_column_list
from fastmetrics.metrics.arithmetic import divide
from fastmetrics.metrics.definition import LABELS, NEITHER, Plan, cached_plan, metric
from fastmetrics.metrics.glossary import documented
from fastmetrics.policy import caution
from fastmetrics.states.confusion import ConfusionTable, Table, require_table_fits
from fastmetrics.states.counts import ClassCounts, margins_by_row

SINGLE_CLASS = "Only one class occurs. If there are others, list them all in labels."


class BinaryCounts(NamedTuple):
    """The four cells of a binary confusion matrix: integers, or floats with weights."""

    tp: float
    fp: float
    fn: float
    tn: float


def table_of(labels: Any) -> ConfusionTable:
    if labels is None:
        return ConfusionTable()
    require_table_fits(len(listed := to_label_list(labels)))
    if len(set(listed.tolist())) < len(listed):
        raise ValueError(f"labels is {preview(listed)}, which repeats a class. List each once.")
    return ConfusionTable(labels=tuple(listed.tolist()))


@cached_plan
def _confusion(labels: Any, normalize: str | None) -> Plan:
    check_choice("normalize", normalize, ("true", "pred", "all", None))

    def formula(table: Table) -> Array:
        cells = table.dense()
        if len(table.classes) == 1:
            caution(SINGLE_CLASS)
        if normalize is not None:
            axis = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}[normalize]
            return divide(cells, cells.sum(axis=axis, keepdims=True), 0.0)
        is_exact = cells.dtype.kind != "f" or (table.whole and np.abs(cells).max() < 2**53)
        return cells.astype(np.int64, copy=False) if is_exact else cells

    return Plan(formula, table_of(labels))


@metric(
    LABELS, NEITHER, normalize='"true", "pred" or "all" divides by the row, column or grand total.'
)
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
    return _confusion(labels, normalize).run(y_true, y_pred, sample_weight)


def counts_by_row(batch: Batch, labels: Any) -> tuple[Array, Array, Array, Array]:
    """Each row's unweighted (tp, fn, fp, tn) over the labels of multilabel data, or the chosen."""
    pair = batch.marks()
    if getattr(pair[0], "ndim", 1) == 1:
        raise ValueError('Counts by row, as for average="samples", need multilabel matrices.')
    if labels is not None:
        columns = to_column_list(labels, pair[0].shape[1])
        pair = tuple(
            m[:, columns].sorted_indices() if is_sparse(m) else m.take(columns, 1) for m in pair
        )
    tp, fn, fp = margins_by_row(batch, *pair)
    return tp, fn, fp, pair[0].shape[1] - (tp + fn + fp)


@documented(samplewise="For multilabel data, whether to count by row in place of by label.")
@also_on_devices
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
    batch = Batch(y_true, y_pred, sample_weight)
    counts = ClassCounts().fill(batch).of_classes(None if samplewise else labels, True)
    fields = (
        counts_by_row(batch, labels)
        if samplewise
        else (counts.tp, counts.fn, counts.fp, counts.true_negatives())
    )
    cells = np.empty((len(fields[0]), 4), np.int64 if batch.weights is None else float)
    for index, field in enumerate(reversed(fields)):
        cells[:, index] = (
            field * batch.weights if samplewise and batch.weights is not None else field
        )
    return cells.reshape(-1, 2, 2)


@documented()
@also_on_devices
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
    remedy = "Use multilabel_confusion_matrix to count each class against the rest."
    tp, fn, fp, tn = (
        ClassCounts().fill(Batch(y_true, y_pred, sample_weight)).of_positive(pos_label, remedy)
    )
    return BinaryCounts(*map(int if sample_weight is None else float, (tp, fp, fn, tn)))
