"""Reduces many rounds of predictions, row by row. Predictions come as (rows, rounds)."""

from fastmetrics.engines.cpu.kernels.jit import Array, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import unsigned
from fastmetrics.engines.cpu.kernels.views import code_at, column_part, part, value_at

_TILE_ROWS = 1024


@kernel
def add_round_moments(
    predictions: Array, origin: Array, first: Out, second: Out, start: int, stop: int
) -> None:
    """Add each row's offsets from its `origin`, and their squares."""
    rounds = predictions.shape[1]
    for low in range(start, stop, _TILE_ROWS):
        high = min(low + _TILE_ROWS, stop)
        origins, sums, squares = (
            part(origin, low, high),
            part(first, low, high),
            part(second, low, high),
        )
        for index in range(0, rounds, 2):
            # Two rounds at a time halve the traffic to the sums. An odd one pairs with the origin.
            one = column_part(predictions, low, high, index, 0.0)
            two = column_part(predictions, low, high, min(index + 1, rounds - 1), 0.0)
            paired = 1.0 if index + 1 < rounds else 0.0
            for row in range(high - low):
                a, b = (
                    value_at(one, row) - origins[row],
                    (value_at(two, row) - origins[row]) * paired,
                )
                sums[row] += a + b
                squares[row] += a * a + b * b


@kernel
def add_votes(codes: Array, start: int, stop: int, votes: Out) -> None:
    """Count (rounds, rows) class codes into ``votes[rows, classes]``."""
    for index in range(len(codes)):
        for row in range(start, stop):
            votes[unsigned(row), code_at(codes[index], row, votes.shape[1])] += 1


@kernel
def read_votes(votes: Array, truth: Array, tallies: Out, modes: Out) -> None:
    """Write each row's first most-voted class, and the votes for it and for the truth."""
    for row in range(len(votes)):
        best = 0
        for code in range(votes.shape[1]):
            best = code if votes[row, code] > votes[row, best] else best
        modes[row] = best
        tallies[row, 0] = votes[row, best]
        tallies[row, 1] = votes[row, code_at(truth, row, votes.shape[1])]
