"""Chooses how long stretches of time must be to count as independent."""

import math

import numpy as np
from scipy import special

from fastmetrics.basics import Array

MIN_STRETCHES = 8
_LOST_VARIANCE = 0.05  # the share that may lie between neighbouring stretches


def count_stretches(influence: Array) -> int:
    """From the (series, times) influence of each time on some values.

    Stretches of length L lose about `memory` / L of the variance, where `memory` is that of an
    autoregression. Slow drifts show only in sums over many times, so each scale is fitted in turn.
    """
    times, memory = influence.shape[1], 0.0
    scales = [
        2**power for power in range(times.bit_length()) if times >> power >= 2 * MIN_STRETCHES
    ]
    by_chance = -special.ndtri(0.05 / max(len(scales) * len(influence), 1))
    for scale in scales:
        count = times // scale
        sums = influence[:, : count * scale].reshape(len(influence), count, scale).sum(axis=2)
        sums = sums - sums.mean(axis=1, keepdims=True)
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
        correlation = min((sums[:, 1:] * sums[:, :-1]).sum(axis=1).max() + 1 / count, 0.99)
        if scale == 1 or correlation * math.sqrt(count) > by_chance:
            memory = max(memory, scale * 2 * correlation / (1 - correlation**2))
    return min(times, max(int(times / max(memory / _LOST_VARIANCE, 1)), MIN_STRETCHES))
