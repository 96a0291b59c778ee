"""Exact metrics over a stream of batches."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from fastmetrics.engines.devices import HostOnlyError
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation import saved
from fastmetrics.evaluation.models import UNNAMED, named, read_truth, survey_models
from fastmetrics.evaluation.queues import Queue
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.squeezed import Shapes, unsqueezed
from fastmetrics.evaluation.streams import Stream
from fastmetrics.evaluation.summaries import conclude
from fastmetrics.inputs.beside import pick_columns
from fastmetrics.inputs.devices import Placed, placed
from fastmetrics.inputs.positions import Positions, remembered
from fastmetrics.inputs.reading import Settings

_ALIVE: "weakref.WeakSet[Accumulator]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child lacks the thread that held one, whose update never happened there."""
    for accumulator in _ALIVE:
        accumulator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class Accumulator:
    """Metrics over rows that arrive in batches, equal to `evaluate` on all of them at once.

    It takes `evaluate`'s options, and any metric but a plain function. Counts and sums take
    constant memory, and so do ranking metrics with ``exact=False``; otherwise those keep each
    score. Medians, quantile D² and RAE keep rows.

    - ``update(y_true, predictions, *, by=None, sample_weight=None, columns=None)`` adds a batch.
    - ``result()`` gives the `Results` so far, and ``reset()`` forgets them.
    - ``merge(other)`` adds the rows of an accumulator with the same settings.
    - ``gathered(group=None)`` gives a new one with the rows of all `torch.distributed` ranks.
    - ``state_dict()`` and ``load_state_dict(state)`` save and restore it, across releases.

    On a GPU `update` does not wait, so a bad batch's error comes from the next call that does.
    A call that fails or is interrupted changes nothing. It pickles, within one version.

    Examples
    --------
    >>> stream = Accumulator("roc_auc")
    >>> _ = stream.update([0, 1], [0.1, 0.2])
    >>> _ = stream.update([0, 1], [0.3, 0.4])
    >>> stream.result().value("roc_auc")
    0.75
    """

    def __init__(
        self,
        metrics: Any,
        *,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        threshold: float | None = None,
        kind: str | None = None,
        ignore_index: Any = None,
        class_axis: int | None = None,
        exact: bool = True,
    ) -> None:
        options = labels, pos_label, threshold, kind, ignore_index, class_axis, exact
        requests = Requests(metrics, Settings.checked(*options))
        requests.require_mergeable()
        self.__setstate__(Stream(requests))

    def __getstate__(self) -> Stream:
        return self._settled().detached()

    def __setstate__(self, stream: Stream) -> None:
        self._stream, self._lock = stream, threading.RLock()
        self._updates = 0  # so that a late error can say which batch it is for
        self._shapes: Shapes | None = None
        self._positions: Positions | None = None
        _ALIVE.add(self)

    def __repr__(self) -> str:
        stream = self._stream
        rows = stream.rows + (stream.stage.rows if stream.stage else 0)
        queued = len(stream.queue.entries) if stream.queue else 0
        more = f" and {queued:,} batches on a GPU" * (queued > 0)
        return f"<Accumulator of {stream.requests.names} over {rows:,} rows{more}>"

    def _settled(self) -> Stream:
        """The stream, with no rows left on its stage or in its queue."""
        with self._lock:
            if (queue := self._stream.queue) is not None:
                self._stream = queue.read_into(self._stream, self._read, True)
                self._stream.queue.raise_errors()
            self._stream = stream = self._stream.flushed()
            return stream._replace(stage=None, queue=None)

    def _working(self) -> Any:
        """A context for work on whichever device has kept scores."""
        queue = self._stream.queue
        return queue.engine.working_on(queue.device) if queue else contextlib.nullcontext()

    def update(
        self,
        y_true: ArrayLike,
        predictions: ArrayLike | Mapping[Any, ArrayLike],
        *,
        by: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Add a batch, which may be empty. Its arrays may be reused as soon as this returns."""
        with self._lock:
            stage, is_pair = self._stream.stage, by is sample_weight is None
            if stage and 4 * stage.rows > 3 * stage.capacity:
                self._stream = self._stream.flushed()
                stage = self._stream.stage
            self._updates += 1
            if is_pair and stage and stage.pairs and stage.take_pair(y_true, predictions):
                return self
            queue = self._stream.queue
            if not (is_pair and queue and queue.take_pair(self._updates, y_true, predictions)):
                self._add(y_true, predictions, by, sample_weight, columns)
        return self

    def _add(
        self, y_true: Any, predictions: Any, by: Any, sample_weight: Any, columns: Any
    ) -> None:
        pair = (y_true, predictions) if by is sample_weight is None else None
        picked = pick_columns(columns, self._stream.requests.column_names)
        y_true, given, (by, sample_weight, *beside) = unsqueezed(
            y_true, named(predictions), (by, sample_weight, *picked.values()), self._shapes
        )
        picked = dict(zip(picked, beside, strict=True))
        on_devices = self._stream.requests.run_on_devices
        rows = placed(y_true, given, sample_weight, by) if on_devices else None
        shapes: Shapes | None = self._shapes or Shapes.of(y_true, given)
        if rows is None or not self._enqueue(rows, pair):
            predictions = given if isinstance(predictions, Mapping) else given[UNNAMED]
            self._stream = self._read(self._stream, y_true, predictions, by, sample_weight, picked)
            shapes = shapes if self._stream.outline else self._shapes
        self._shapes = shapes

    def _read(
        self,
        stream: Stream,
        y_true: Any,
        predictions: Any,
        by: Any,
        weights: Any,
        columns: Any = None,
    ) -> Stream:
        requests, (known, classes, _) = stream.requests, stream.outline or ((), None, None)
        reading = requests.settings, requests.has_classes
        truth = read_truth(
            y_true, predictions, *reading, classes, self._positions, by, weights, columns
        )
        requests.require_weights_allowed(truth.weights)
        models = survey_models(truth, predictions, *reading, known)
        if truth.rows:
            positions = remembered(truth.positions) or self._positions
            stream, self._positions = stream.with_batch(truth, models), positions
        return stream

    def _enqueue(self, rows: Placed, pair: Any) -> bool:
        """Return whether the batch could be."""
        stream, device = self._stream, rows.y_true.device
        if stream.queue is None:
            self._stream = stream._replace(queue=Queue(rows.engine, device))
        elif stream.queue.device != device:
            return False
        elif stream.queue.is_full:
            self._stream = stream.queue.read_into(stream, self._read, False)
        try:
            with rows.working():
                found = self._stream.queue.add(
                    self._updates, rows, self._stream, self._positions, pair
                )
            self._positions = remembered(found) or self._positions
        except HostOnlyError:
            return False
        return True

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of `other`, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise InvalidArgumentError(f"Only an Accumulator merges, not a {type(other).__name__}.")
        requests, theirs = self._stream.requests, other._stream.requests
        if fault := saved.differences(saved.described(requests), saved.described(theirs)):
            raise ValueError(f"These accumulators can't merge: {fault}.")
        added = other._settled().for_requests(requests)
        with self._lock:
            self._settled()
            stream, queue = self._stream.merged(added), other._stream.queue
            self._stream = stream._replace(
                queue=stream.queue or (queue and Queue(queue.engine, queue.device))
            )
        return self

    def result(self) -> Results:
        """The metrics over all rows so far. The stream can go on afterwards."""
        stream = self._settled()
        with self._working():
            if (summary := stream.summary()) is None:
                raise ValueError("The accumulator has no rows yet. Call update first.")
            return conclude(summary, stream.requests).warned()

    def reset(self) -> Self:
        """Forget all rows, as before the next epoch. The metrics and settings stay."""
        return self._restart(Stream(self._stream.requests))

    def _restart(self, stream: Stream) -> Self:
        with self._lock:
            self._stream, self._shapes, self._positions, self._updates = stream, None, None, 0
        return self

    def state_dict(self) -> dict[str, Any]:
        """The state as dictionaries, lists, strings and numbers, which later releases also load.

        ``torch.load(weights_only=True)`` and `json` take it.
        """
        return saved.save(self._settled())

    def load_state_dict(self, state: Mapping[str, Any]) -> Self:
        """Take the rows of a saved accumulator with the same settings, in place of any here."""
        return self._restart(saved.load(state, self._stream.requests))

    def gathered(self, group: Any = None) -> "Accumulator":
        """A new accumulator with the rows of every rank of a `torch.distributed` group.

        All ranks must call it, and each gets the same. In a lone process it gives a copy.
        """
        whole, requests = Accumulator.__new__(Accumulator), self._stream.requests
        stream, ranks = Stream(requests), sys.modules.get("torch.distributed")
        if ranks is None or not (ranks.is_available() and ranks.is_initialized()):
            stream = self.__getstate__()
        else:
            for state in _of_every_rank(self.state_dict, ranks, group):
                stream = stream.merged(saved.load(state, requests))
        whole.__setstate__(stream)
        return whole


def _of_every_rank(make: Callable[[], Any], ranks: Any, group: Any) -> list[Any]:
    """A rank that fails still takes part, or the others would wait for it for ever."""
    try:
        own: tuple[Any, str | None] = make(), None
    except Exception as error:
        own = None, str(error)
    found: list[Any] = [None] * ranks.get_world_size(group)
    ranks.all_gather_object(found, own, group)
    for rank, (_, fault) in enumerate(found):
        if fault is not None:
            raise ValueError(f"On rank {rank}: {fault}")
    return [state for state, _ in found]
