"""One call's true and predicted labels, counted at most once however many values it needs."""

from typing import Any

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.arrays import require_finite, require_some_weight
from fastmetrics.inputs.targets import read_labels, to_column_list
from fastmetrics.states.counts import Counts, count_agreement, count_classes
from fastmetrics.states.indicators import count_by_label, count_by_row


class Labelled:
    __slots__ = ("_by_class", "_by_row", "multilabel", "predicted", "truth", "weights")

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        self.truth, self.predicted, self.weights = read_labels(y_true, y_pred, sample_weight)
        self.multilabel = self.truth.ndim == 2
        self._by_class: Counts | None = None
        self._by_row: Counts | None = None

    def counts(self) -> Counts:
        if self._by_class is None:
            count = count_by_label if self.multilabel else count_classes
            self._by_class = count(self.truth, self.predicted, self.weights)
        return self._by_class

    def counts_by_row(self, labels: Any = None) -> Counts:
        """For multilabel data. Every request within a call has the same `labels`."""
        if self._by_row is None:
            columns = None if labels is None else to_column_list(labels, self.truth.shape[1])
            self._by_row = count_by_row(self.truth, self.predicted, columns)
        return self._by_row

    def row_weights(self) -> Array | None:
        require_finite(sample_weight=self.weights)
        require_some_weight(self.weights)
        return None if self.weights is None else self.weights.astype(np.float64, copy=False)

    def exact_matches(self) -> Counts:
        """Counts whose TP are the rows predicted wholly right, and whose FN are the rest."""
        if not self.multilabel:
            return count_agreement(self.truth, self.predicted, self.weights)
        by_row = self.counts_by_row()
        wrong = by_row.fp + by_row.fn != 0
        return count_agreement(np.zeros(len(wrong), bool), wrong, self.weights)
