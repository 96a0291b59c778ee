"""For states that have no smaller exact part than the rows themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.devices import engine_of
from fastmetrics.engines.groups import Groups
from fastmetrics.inputs.arrays import require_finite, require_unsigned_weights
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import take_rows
from fastmetrics.states.state import Placing, State


class Rows(NamedTuple):
    """Two columns, with any weights and group codes."""

    first: Array
    second: Array
    weights: Array | None
    codes: Array | None

    def take(self, rows: Array | slice) -> "Rows":
        return Rows._make(take_rows(each, rows) for each in self)

    def regrouped(self, places: Array, count: int) -> "Rows":
        if self.codes is None or len(places) == count:
            return self
        return self._replace(
            codes=engine_of(self.codes).look_up(narrow_codes(places, count), self.codes)
        )


def narrow_codes(codes: Array, count: int) -> Array:
    return codes.astype(np.min_scalar_type(count - 1))


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if any(part.weights is not None for part in parts):
        parts = [
            p._replace(weights=np.ones(len(p.first))) if p.weights is None else p for p in parts
        ]
    return Rows._make(
        None if own[0] is None else engine_of(*own).concatenated(own)
        for own in zip(*parts, strict=True)
    )


class KeptRows(NamedTuple):
    rows: Rows
    groups: int | None


class KeptBatch(Batch):
    """Rows that were read, checked and kept."""

    def __init__(self, kept: KeptRows) -> None:
        super().__init__(*kept.rows[:2], None)
        self._values, self.weights = kept.rows[:2], kept.rows.weights
        self.groups = None if kept.groups is None else Groups(kept.groups, kept.rows.codes)

    def require_weight(self) -> None:
        pass


@dataclass(frozen=True)
class FromRows(State):
    """A state that only `fill` defines. Its parts are the rows' values."""

    runs_on_devices = signed_weights = False

    def collect(self, batch: Batch) -> KeptRows:
        (y, p), weights, groups = batch.values(), batch.weights, batch.groups
        require_finite(y_true=y, y_pred=p)
        require_unsigned_weights(None if self.signed_weights else weights)
        weights = None if weights is None else weights.astype(np.float64)
        codes = None if groups is None else narrow_codes(groups.codes, groups.count)
        return KeptRows(Rows(y.copy(), p.copy(), weights, codes), batch.group_count)

    def merge(self, parts: Sequence[KeptRows], placing: Placing | None) -> KeptRows:
        if placing is None:
            return KeptRows(joined([part.rows for part in parts]), None)
        pairs = zip(parts, placing.places, strict=True)
        return KeptRows(
            joined([p.rows.regrouped(own, placing.groups) for p, own in pairs]), placing.groups
        )

    def size(self, part: KeptRows) -> int:
        return part.rows.first.size

    def finish(self, part: KeptRows) -> Any:
        return self.fill(KeptBatch(part))
