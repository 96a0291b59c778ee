"""A first pass over the files, for what only all their rows can show."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fastmetrics.cli.reading.cells import as_ids
from fastmetrics.cli.reading.headers import ID, Key
from fastmetrics.cli.reading.inputs import FileError
from fastmetrics.cli.reading.numbers import DecimalMarks
from fastmetrics.cli.reading.sources import Batch
from fastmetrics.cli.reading.vocabulary import Spellings, Vocabulary
from fastmetrics.progress import progress

HEAD_ROWS = 10_000
KEPT_BYTES = 1 << 27  # a stream this small is not read again
Columns = dict[Key, np.ndarray]
_T = TypeVar("_T")


def ahead(items: Iterable[_T]) -> Iterator[_T]:
    """Makes each item on another thread, while the one before is used."""
    with ThreadPoolExecutor(1) as thread:
        own = iter(items)
        coming = thread.submit(next, own, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, own, None)
            yield item


class Survey:
    """`labels` has the distinct values of each column that `is_key` does not answer None for."""

    def __init__(
        self,
        batches: Callable[[], Iterable[Batch]],
        is_key: Callable[[Key], bool | None],
        decimal: str | None,
        keep: bool,
    ) -> None:
        self._batches, size = batches, 0
        self._kept: collections.deque[Batch] | None = collections.deque()
        self.marks, self.rows = DecimalMarks(decimal), 0
        self.heads: dict[str, Batch] = {}  # the first rows of each side
        self.text_ids: set[Key] = set()  # those that are not all whole numbers
        spellings: dict[Key, Spellings] = {}
        with progress(None, "rows") as advance:
            for batch in ahead(batches()):
                self._require_same_columns(batch)
                for key, array in batch.columns.items():
                    if key.role == ID:
                        if key not in self.text_ids and as_ids(array).type != "int64":
                            self.text_ids.add(key)
                        continue
                    self.marks.observe(batch, key)
                    if (own := is_key(key)) is not None:
                        spellings.setdefault(key, Spellings(own)).observe(batch.source, array)
                size += sum(array.nbytes for array in batch.columns.values())
                if self._kept is not None and (keep or size < KEPT_BYTES):
                    self._kept.append(batch)
                else:
                    self._kept = None
                self.rows += len(batch.rows)
                advance(len(batch.rows))
        self.labels = {key: own.labels(key, self.marks) for key, own in spellings.items()}

    def _require_same_columns(self, batch: Batch) -> None:
        if (head := self.heads.get(batch.side)) is None:
            columns = {key: array[:HEAD_ROWS] for key, array in batch.columns.items()}
            self.heads[batch.side] = batch._replace(columns=columns, rows=batch.rows[:HEAD_ROWS])
        elif odd := batch.columns.keys() ^ head.columns.keys():
            raise FileError(
                f"{batch.source.name}, from data row {batch.rows[0]}, has other columns or lists "
                f"for {min(key.name for key in odd)!r} than {head.source.name} starts with."
            )

    def batches(self, last_time: bool = False) -> Iterator[Batch]:
        if self._kept is None or not last_time:
            yield from ahead(self._batches()) if self._kept is None else self._kept
        while last_time and self._kept:
            yield self._kept.popleft()

    def head(self, key: Key) -> np.ndarray:
        """The first numbers of a column."""
        return self.marks.read(next(h for h in self.heads.values() if key in h.columns), key)

    def read(
        self, batch: Batch, key: Key, vocabulary: Vocabulary | None, may_be_lowest: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Labels or else numbers, and which are missing. With `may_be_lowest`, -inf is allowed."""
        if vocabulary is not None:
            return vocabulary.read(batch, key, self.marks)
        values = self.marks.read(batch, key)
        if np.isfinite(values).all():
            return values, None
        if (infinite := np.isposinf(values) if may_be_lowest else np.isinf(values)).any():
            raise batch.fault(key, int(infinite.argmax()), "the value is infinite.")
        return values, missing if (missing := np.isnan(values)).any() else None


def refuse_missing(batch: Batch, key: Key, missing: np.ndarray, remedy: str = "") -> FileError:
    index = int(missing.argmax())
    spelled = batch.columns[key][index].as_py()
    shown = "" if spelled in (None, "") else f" ({spelled!r})"
    return batch.fault(key, index, f"the value is missing{shown}.{remedy}")
