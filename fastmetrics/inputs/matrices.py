"""Class scores that are not a plain matrix, and the checks of logits."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.scans import Scan
from fastmetrics.engines.devices import engine_of, on_host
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
        self.itemsize, self.engine = self.dtype.itemsize, engine_of(values)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.built(), dtype)

    def built(self) -> Array:
        if self.keep is None:
            return self.values.reshape(self.shape)
        return self.values[self.keep.reshape(self.values.shape[:-1])]

    def scan(self, codes: Array | None, wanted: Collection[str], logits: bool) -> Scan | None:
        return self.engine.scan_rows(self.values, codes, wanted, False, logits, self.keep)


class ScannedMatrix(ClassMatrix):
    """Only the scan is left of it, which has all that the table's metrics need."""

    def __init__(self, scan: Scan, shape: tuple[int, int], dtype: np.dtype) -> None:
        self.found, self.shape, self.dtype, self.itemsize = scan, shape, dtype, dtype.itemsize
        self.engine = engine_of(next((each for each in scan if each is not None), None))

    @classmethod
    def of(cls, fields: Mapping[str, Any], columns: int, logits: bool) -> "ScannedMatrix":
        """From the fields of an engine's `Scanner`."""
        if (faults := fields["fault"]).any():
            refuse_row(row := (faults != 0).argmax(), int(faults[row]), logits)
        scan = Scan._make(fields.get(name) for name in Scan._fields)
        return cls(scan, (len(faults), columns), faults.dtype)

    def on_host(self) -> "ScannedMatrix":
        scan = Scan._make(map(on_host, self.found))
        best: Any = None if scan.best is None else scan.best.astype(np.int32)
        return ScannedMatrix(scan._replace(best=best), self.shape, self.dtype)

    def kept(self, keep: Array | None) -> "ScannedMatrix":
        if keep is None:
            return self
        scan = Scan._make(each if each is None else each[keep] for each in self.found)
        return ScannedMatrix(scan, (int(keep.sum()), self.shape[1]), self.dtype)

    def scan(self, codes: Array | None, wanted: Collection[str], logits: bool) -> Scan:
        return self.found


def built(scores: Any) -> Any:
    return scores.built() if isinstance(scores, ClassMatrix) else scores


def refuse_logits(logits: Array, by_row: bool) -> NoReturn:
    """Name what a kernel objected to. `by_row` says that a softmax runs along the rows."""
    marks = (logits == -math.inf).all(axis=-1) & by_row, logits == math.inf, np.isnan(logits)
    for fault in (3, 2, 1):
        if (found := np.atleast_1d(marks[fault - 1])).any():
            refuse_row(int(np.unravel_index(found.argmax(), found.shape)[0]), fault, True)
    refuse_rewritten()


def refuse_row(row: int, fault: int, logits: bool) -> NoReturn:
    """A `fault` is 3 for NaN, 2 for infinity, and 1 for minus infinity in every column."""
    form = ("-inf for every class", "+inf" if logits else "infinity", "NaN")[fault - 1]
    raise ValueError(
        f"y_pred has {form} in row {row}{', so those logits give no probabilities' * logits}. "
        "Look for an overflow in the model, or leave such rows out with ignore_index."
    )


def finite_logits(logits: Array) -> Array:
    """Logits for a sigmoid, with `IMPOSSIBLE` in place of minus infinity."""
    if engine_of(logits).cut_scores(logits, None) is not None:
        return logits
    if not (logits < math.inf).all():
        refuse_logits(logits, False)
    return np.maximum(logits, IMPOSSIBLE, dtype=np.float64)


def logit_differences(pair: Array, column: int) -> Array:
    """The logit for a sigmoid that gives what a softmax gives one of two columns."""
    if (engine := engine_of(pair)).scan_rows(pair, None, (), logits=True) is None:
        refuse_logits(pair, True)
    return engine.term_values(pair[:, column], pair[:, 1 - column], _lead, -IMPOSSIBLE)[:, 0]
