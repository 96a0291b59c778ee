"""Least squares on a resample, through its weighted Gram matrix."""

import math

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array, Out, kernel
from fastmetrics.engines.cpu.kernels.primitives import add_unordered, unsigned
from fastmetrics.engines.cpu.kernels.views import column_part, part, stack_array, value_at

_TILE_ROWS = 128  # a tile of a few dozen columns stays in the first-level cache


@kernel
def fill_gram(columns: Array, rows: Array, weights: Array | None, counts: Out, gram: Out) -> None:
    """Write the lower triangle of Σ w x xᵀ over the drawn `rows` of the column-major `columns`."""
    for row in range(len(counts)):
        counts[row] = 0.0
    for draw in range(len(rows)):
        counts[unsigned(rows[draw])] += value_at(weights, rows[draw])
    last, scaled = columns.shape[1] - 1, stack_array(_TILE_ROWS, np.float64)
    for i in range(last + 1):
        for j in range(last + 1):
            gram[i, j] = 0.0
    for low in range(0, len(counts), _TILE_ROWS):
        high = min(low + _TILE_ROWS, len(counts))
        own = part(counts, low, high)
        for i in range(last + 1):
            left = column_part(columns, low, high, i, 0.0)
            for row in range(len(own)):
                scaled[row] = own[row] * left[row]
            for j in range(i + 1):
                right, total = column_part(columns, low, high, j, 0.0), 0.0
                for row in range(len(own)):
                    total = add_unordered(total, scaled[row] * right[row])
                gram[i, j] += total


@kernel
def solve_gram(gram: Out, penalties: Array, coefficients: Out, work: Out) -> tuple[float, float]:
    """Solve for ``coefficients[targets, features]``. The targets are the last columns of `gram`.

    Return how much the solution magnifies rounding, relative to the residuals; and a bound on
    the squared condition number of the penalised features. Both are infinite if it fails.
    """
    features, width = len(penalties), len(gram)
    scales, trace = work[0], 0.0
    for i in range(width):
        gram[i, i] += penalties[i] if i < features else 0.0
        scales[i] = gram[i, i]
        trace += gram[i, i] if i < features else 0.0
    # Cholesky's factor. The targets' rows become their projections, and leave their residuals.
    signal = 1.0
    for i in range(width):
        for j in range(min(i, features)):
            for k in range(j):
                gram[i, j] -= gram[i, k] * gram[j, k]
            gram[i, j] /= gram[j, j]
            gram[i, i] -= gram[i, j] * gram[i, j]
        if not 0.0 < gram[i, i] < math.inf:
            return math.inf, math.inf
        signal = max(signal, scales[i] / gram[i, i]) if i >= features else signal
        gram[i, i] = math.sqrt(gram[i, i])
    for target in range(width - features):
        for i in range(features - 1, -1, -1):
            value = gram[features + target, i]
            for k in range(i + 1, features):
                value -= gram[k, i] * coefficients[target, k]
            coefficients[target, i] = value / gram[i, i]
    inflation = inverse_trace = 0.0
    column = work[1]
    for j in range(features):
        diagonal = 0.0  # of the inverse Gram matrix, from a column of the inverse factor
        for i in range(j, features):
            value = 1.0 if i == j else 0.0
            for k in range(j, i):
                value -= gram[i, k] * column[k]
            column[i] = value / gram[i, i]
            diagonal += column[i] * column[i]
        inflation, inverse_trace = inflation + diagonal * scales[j], inverse_trace + diagonal
    return inflation * math.sqrt(signal), trace * inverse_trace


@kernel
def predict_linear(columns: Array, coefficients: Array, offsets: Array, predictions: Out) -> None:
    """Write ``predictions[rows, targets]`` from the column-major `columns`."""
    totals = stack_array(_TILE_ROWS, np.float64)
    for low in range(0, len(columns), _TILE_ROWS):
        high = min(low + _TILE_ROWS, len(columns))
        for target in range(len(coefficients)):
            for row in range(high - low):
                totals[row] = 0.0
            for feature in range(columns.shape[1]):
                values, factor = (
                    column_part(columns, low, high, feature, 0.0),
                    coefficients[target, feature],
                )
                for row in range(high - low):
                    totals[row] += factor * values[row]
            for row in range(high - low):
                predictions[unsigned(low + row), target] = totals[row] + offsets[target]
