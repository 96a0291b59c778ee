"""Exact metrics over a stream of batches."""

import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import read_truth, survey_models
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.streams import Stream
from fastmetrics.evaluation.summaries import conclude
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

    It takes `evaluate`'s options, and any metric but your own functions. Counts and sums take
    constant memory; ranking metrics keep each score; medians, quantile D² and RAE keep rows.

    - ``update(y_true, predictions, *, by=None, sample_weight=None)`` adds a batch.
    - ``merge(other)`` adds the rows of an accumulator with the same settings.
    - ``result()`` gives the `Results` so far.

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
    ) -> None:
        requests = Requests(metrics, Settings.checked(labels, pos_label, threshold, kind))
        requests.require_mergeable()
        self.__setstate__(Stream(requests))

    def __getstate__(self) -> Stream:
        return self._stream._replace(held=self._stream.held and self._stream.held.copied())

    def __setstate__(self, stream: Stream) -> None:
        self._stream, self._lock = stream, threading.RLock()
        _ALIVE.add(self)

    def __repr__(self) -> str:
        return f"<Accumulator of {self._stream.requests.names} over {self._stream.rows:,} rows>"

    def update(
        self,
        y_true: ArrayLike,
        predictions: ArrayLike | Mapping[Any, ArrayLike],
        *,
        by: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch, which may be empty. Its arrays may be reused as soon as this returns."""
        with self._lock:
            stream = self._stream
            requests, (known, classes, _) = stream.requests, stream.outline or ((), None, None)
            truth = read_truth(
                y_true,
                predictions,
                requests.has_classes,
                classes,
                by=by,
                sample_weight=sample_weight,
            )
            requests.require_weights_allowed(truth.weights)
            models = survey_models(
                truth, predictions, requests.settings, requests.has_classes, known
            )
            if truth.rows:
                self._stream = stream.with_batch(truth, models)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of `other`, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise InvalidArgumentError(f"Only an Accumulator merges, not a {type(other).__name__}.")
        ours, theirs = self._stream.requests, other._stream.requests
        for what, mine, yours in (
            ("metrics", *({r.name: r.identity for r in each.items} for each in (ours, theirs))),
            ("settings", ours.settings, theirs.settings),
        ):
            if mine != yours:
                raise ValueError(
                    f"These accumulators can't merge: their {what} are {mine} and {yours}."
                )
        with self._lock:
            self._stream = self._stream.merged(other._stream)
        return self

    def result(self) -> Results:
        """The metrics over all rows so far. The stream can go on afterwards."""
        stream = self._stream
        if (summary := stream.summary()) is None:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        return conclude(summary, stream.requests).warned()
