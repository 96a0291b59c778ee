"""Ranks the labels or items within each row of a matrix, for a value that `Sums` can add up."""

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.ranks import discounted_gains, within_rows
from fastmetrics.engines.cpu.scans import coverage
from fastmetrics.engines.terms import Statistic
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.scores import orderable
from fastmetrics.states.ranks import Folds


def folds_by_row(batch: Batch, marks: Array, scores: Array, statistic: Statistic) -> Folds:
    """Ranks the labels within each row of a matrix."""
    fields = within_rows(lambda lists: lists.fold((statistic,)), orderable(scores)[0], marks)
    return batch.refuse_scores(scores) if fields is None else Folds.of(fields.T, (statistic,))


def coverage_by_row(batch: Batch, marks: Array, scores: Array) -> Array:
    found = coverage(marks, scores)
    return batch.refuse_scores(scores) if found is None else found


def gains_by_row(
    batch: Batch, gains: Array, scores: Array, discounts: Array, share_ties: bool
) -> Array:
    if (found := discounted_gains(gains, scores, discounts, share_ties)) is None:
        batch.refuse_scores(scores)
    if not np.isfinite(found).all():
        require_finite(y_true=gains)
    return found
