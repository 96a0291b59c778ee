"""Per-row terms of a score matrix: from a row kernel, or from ranking each row's own items."""

from collections.abc import Callable

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.kernels.matrices import (
    FINDINGS,
    NOT_FINITE,
    OUTSIDE_UNIT,
    SUM_ERROR,
    RowTerm,
    row_terms_kernel,
)
from fastmetrics.engines.cpu.kernels.ranks import AREA_FIELDS, discount_gains
from fastmetrics.engines.cpu.rows import (
    BLOCK_CELLS,
    BOOL,
    FLOAT64,
    INT32,
    count_spans,
    feed_spans,
    float_dtype,
    map_spans,
    plain,
)
from fastmetrics.inputs.arrays import require_finite
from fastmetrics.states.ranks import Areas, list_areas, rank_lists, refuse_ranking


def row_terms(
    term: RowTerm, truth: Array, scores: Array, name: str, parameter: float = 0.0
) -> tuple[Array, bool, float]:
    """Each row's term; whether any score is outside [0, 1]; and how far a row's sum is from 1."""
    terms, findings = np.empty(len(scores)), np.zeros((count_spans(scores.size), FINDINGS))
    dtypes = (INT32 if truth.ndim == 1 else BOOL, float_dtype(scores), FLOAT64)
    feed_spans(row_terms_kernel(term), (truth, scores, terms), dtypes, findings, parameter)
    worst = (findings[0] if len(findings) == 1 else findings.max(axis=0)).tolist()
    if worst[NOT_FINITE]:
        require_finite(**{name: scores})
    return terms, worst[OUTSIDE_UNIT] > 0, worst[SUM_ERROR]


def _by_blocks(task: Callable[[slice], None], scores: Array) -> None:
    """Run `task` over blocks of rows that are small enough to sort in cache."""
    step = max(BLOCK_CELLS // scores.shape[1], 1)

    def run(_: int, start: int, stop: int) -> None:
        for low in range(start, stop, step):
            task(slice(low, min(low + step, stop)))

    map_spans(run, len(scores), count_spans(8 * scores.size))


def areas_by_row(relevant: Array, scores: Array, max_fpr: float = 1.0) -> Areas:
    """Rank each row's labels. `relevant` is a boolean matrix."""
    areas = np.empty((len(scores), AREA_FIELDS))

    def fill(rows: slice) -> None:
        ranked = rank_lists(scores[rows].ravel(), relevant[rows].ravel(), rows.stop - rows.start)
        if ranked is None:
            refuse_ranking(scores, None)
        areas[rows] = list_areas(*ranked, max_fpr)

    _by_blocks(fill, scores)
    return Areas(*areas.T)


def discounted_gains(gains: Array, scores: Array, discounts: Array, share_ties: bool) -> Array:
    """For each row, the sum of its gains times the discounts of their places by score."""
    totals = np.empty(len(scores))

    def fill(rows: slice) -> None:
        carried = plain(gains[rows].ravel(), FLOAT64)
        unlabelled = np.zeros(len(carried), bool)
        ranked = rank_lists(scores[rows].ravel(), unlabelled, rows.stop - rows.start, gains=carried)
        if ranked is None:
            refuse_ranking(scores, None)
        keys, ordered, bounds = ranked
        assert ordered is not None
        discount_gains(keys, ordered, bounds, discounts, share_ties, totals[rows])

    _by_blocks(fill, scores)
    if not np.isfinite(totals).all():
        require_finite(y_true=gains)
    return totals
