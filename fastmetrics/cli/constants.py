"""What a prediction that is the same for every row would score."""

import collections
import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastmetrics.evaluation.accumulator import Accumulator
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.requests import Request
from fastmetrics.inputs.classes import encode, to_label_list
from fastmetrics.inputs.reading import LABEL, SCORE, VALUE

_Batches = Iterable[tuple[Any, Any]]  # of the truth and any weights


def _repeated(value: Any, rows: int) -> Any:
    return np.broadcast_to(value, (rows, *np.shape(value)))


class TruthSoFar:
    """The weight of each class; or of all the rows, and their weighted sum."""

    def __init__(self, is_regression: bool) -> None:
        self._is_regression = is_regression
        self._totals: dict[Any, float] = collections.defaultdict(float)

    def add(self, y: Any, weights: Any) -> None:
        if self._is_regression:
            self._totals["weight"] += len(y) if weights is None else weights.sum(dtype=np.float64)
            self._totals["sum"] += (y if weights is None else y * weights).sum(dtype=np.float64)
            return
        classes, codes = encode(y, "y_true")
        if weights is None and len(classes) == 2:
            sizes: Any = len(codes) - (ones := np.count_nonzero(codes)), ones
        else:
            sizes = np.bincount(codes, weights, len(classes))
        for label, size in zip(classes.tolist(), sizes, strict=True):
            self._totals[label] += size

    def _of_classes(self, kind: str, pos_label: Any) -> tuple[Any, dict[str, Any], _Batches]:
        """The constant, the options that it needs, and one weighted row for each class."""
        counted = {label: size for label, size in sorted(self._totals.items()) if size}
        classes, weights = to_label_list(list(counted)), np.array(list(counted.values()))
        options, shares = {"pos_label": pos_label, "kind": kind}, weights / weights.sum()
        if kind == LABEL:
            return classes[[weights.argmax()]].reshape(()), options, [(classes, weights)]
        constant = shares if len(classes) > 2 else shares[classes == pos_label].sum()
        return constant, options | {"kind": SCORE if kind == SCORE else None}, [(classes, weights)]

    def scores_of_constant(
        self, metrics: dict[str, Any], pos_label: Any, batches: _Batches, per: Any = None
    ) -> dict[str, float]:
        """By each metric that such a prediction has a number for."""
        found: dict[str, Any] = {}
        kinds = {name: Request(metric).takes.kind for name, metric in metrics.items()}
        for kind in {VALUE} if self._is_regression else set(kinds.values()):
            own = {
                k: metric
                for k, metric in metrics.items()
                if self._is_regression or kinds[k] == kind
            }
            options: dict[str, Any]
            if self._is_regression:
                constant, options, rows = self._totals["sum"] / self._totals["weight"], {}, batches
            else:
                constant, options, rows = self._of_classes(kind, pos_label)
            with contextlib.suppress(ValueError):  # as when a metric takes no weights
                if per is None:
                    stream = Accumulator(own, **options)
                    for y, weights in rows:
                        stream.update(y, _repeated(constant, len(y)), sample_weight=weights)
                    found |= stream.result().to_dict()
                else:
                    ((y, weights),) = batches
                    predicted = _repeated(constant, len(y))
                    found |= evaluate(
                        y, predicted, own, per=per, sample_weight=weights, **options
                    ).to_dict()
        return {name: found[name] for name in metrics if name in found}
