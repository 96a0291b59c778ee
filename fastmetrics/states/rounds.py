"""What the bias-variance decomposition keeps of each row, however many rounds there are."""

from typing import NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.rounds import add_round_moments, add_votes, read_votes
from fastmetrics.engines.cpu.rows import (
    FLOAT64,
    INT32,
    count_spans,
    feed,
    float_dtype,
    map_spans,
    plain,
)
from fastmetrics.inputs.classes import Encoded, encode, unite


class RowTerms(NamedTuple):
    """The decomposition of each row. The last two are for the 0-1 loss alone."""

    loss: Array
    bias: Array
    variance: Array
    main_prediction: Array
    unbiased_variance: Array | None = None
    biased_variance: Array | None = None


class Moments:
    """Sums of predictions about the first round's, which keeps them from cancelling."""

    def __init__(self, truth: Array) -> None:
        self.truth, self.rounds = truth, 0
        self.origin, self.first, self.second = np.zeros((3, truth.size))

    def add(self, predictions: Array) -> None:
        """Add (rounds, *truth.shape) predictions."""
        flat = predictions.reshape(len(predictions), -1)
        if not self.rounds:
            self.origin[:] = flat[0]
        arrays = (flat.T, self.origin, self.first, self.second)
        dtypes = (float_dtype(flat), *[FLOAT64] * 3)
        spans = min(count_spans(flat.size), flat.shape[1])
        map_spans(
            lambda _, *rows: feed(add_round_moments, arrays, dtypes, *rows), flat.shape[1], spans
        )
        self.rounds += len(flat)

    def terms(self) -> RowTerms:
        with np.errstate(all="ignore"):  # the caller checks the totals
            offset = self.first / self.rounds
            variance = np.maximum(self.second / self.rounds - offset * offset, 0.0)
            bias = np.square(self.origin - self.truth.reshape(-1) + offset)
            fields = (bias + variance, bias, variance, self.origin + offset)
        return RowTerms(*(field.reshape(self.truth.shape) for field in fields))


class Votes:
    """How often each row was given each class. Classes join as they appear."""

    def __init__(self, truth: Array, name: str = "y_true") -> None:
        self.shape, self.rounds, self.name = truth.shape, 0, name
        self.truth = encode(truth.reshape(-1), name)
        self.votes = np.zeros((truth.size, len(self.truth.classes)), np.int32)

    def add(self, predictions: Array) -> None:
        """Add (rounds, *truth.shape) labels."""
        found = encode(predictions.reshape(-1), "predictions")
        classes, (known, new) = unite(
            (self.truth.classes, found.classes), (self.name, "predictions")
        )
        if len(classes) > len(known):
            votes = np.zeros((len(self.votes), len(classes)), np.int32)
            votes[:, known] = self.votes
            self.truth, self.votes = Encoded(classes, self.truth.recoded(known)), votes
        codes = found.recoded(new).reshape(len(predictions), -1)
        add_votes(plain(codes, INT32), 0, len(self.votes), self.votes)
        self.rounds += len(predictions)

    def terms(self) -> RowTerms:
        tallies, modes = np.empty((len(self.votes), 2)), np.empty(len(self.votes), np.int64)
        read_votes(self.votes, plain(self.truth.codes, INT32), tallies, modes)
        off_mode, on_truth = (
            (self.rounds - tallies[:, 0]) / self.rounds,
            tallies[:, 1] / self.rounds,
        )
        wrong = (modes != self.truth.codes) * 1.0
        fields = (
            1 - on_truth,
            wrong,
            off_mode,
            self.truth.classes[modes],
            off_mode * (1 - wrong),
            on_truth * wrong,
        )
        return RowTerms(*(field.reshape(self.shape) for field in fields))
