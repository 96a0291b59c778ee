"""Class scores that are not a plain matrix, and the checks of logits."""

import math
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.terms import select, term
from fastmetrics.inputs.arrays import refuse_rewritten

IMPOSSIBLE = -1e308  # stands for a logit of minus infinity


@term
def _lead(y: float, p: float, limit: float) -> float:
    return select(y - p > limit, limit, select(p - y > limit, -limit, y - p))


class ClassMatrix:
    """Stands for a (rows, classes) matrix, which is built only if a metric needs more than a scan.

    `values` has the classes along its last axis, and a row at each place of the others. Of those,
    just the ones that `keep` marks count.
    """

    ndim = 2

    def __init__(self, values: Array, keep: Array | None, rows: int) -> None:
        self.values, self.keep = values, keep
        self.shape, self.dtype = (rows, values.shape[-1]), values.dtype
        self.itemsize = self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.built(), dtype)

    def built(self) -> Array:
        if self.keep is None:
            return self.values.reshape(self.shape)
        return self.values[self.keep.reshape(self.values.shape[:-1])]

    def scan(self, codes: Array | None, wanted: Collection[str], logits: bool) -> Scan | None:
        return cpu.scan_rows(self.values, codes, wanted, False, logits, self.keep)


class ScannedMatrix(ClassMatrix):
    """Only the scan is left of it, which has all that the table's metrics need."""

    def __init__(self, scan: Scan, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.found, self.shape, self.dtype, self.itemsize = scan, shape, dtype, dtype.itemsize

    def scan(self, codes: Array | None, wanted: Collection[str], logits: bool) -> Scan:
        return self.found


def built(scores: Any) -> Any:
    return scores.built() if isinstance(scores, ClassMatrix) else scores


def refuse_logits(logits: Array, by_row: bool) -> NoReturn:
    """Name what a kernel objected to. `by_row` says that a softmax runs along the rows."""
    for found, fault in (
        (np.isnan(logits), "NaN"),
        (logits == math.inf, "+inf"),
        ((logits == -math.inf).all(axis=-1) & by_row, "-inf for every class"),
    ):
        if found.any():
            row = np.unravel_index(found.argmax(), found.shape)[0] if found.ndim else 0
            raise ValueError(
                f"y_pred has {fault} in row {row}, so those logits give no probabilities. "
                "Look for an overflow in the model, or leave such rows out with ignore_index."
            )
    refuse_rewritten()


def finite_logits(logits: Array) -> Array:
    """Logits for a sigmoid, with `IMPOSSIBLE` in place of minus infinity."""
    if cpu.cut_scores(logits, None) is not None:
        return logits
    if not (logits < math.inf).all():
        refuse_logits(logits, False)
    return np.maximum(logits, IMPOSSIBLE, dtype=np.float64)


def logit_differences(pair: Array, column: int) -> Array:
    """The logit for a sigmoid that gives what a softmax gives one of two columns."""
    if cpu.scan_rows(pair, None, (), logits=True) is None:
        refuse_logits(pair, True)
    return cpu.term_values(pair[:, column], pair[:, 1 - column], _lead, -IMPOSSIBLE)[:, 0]
