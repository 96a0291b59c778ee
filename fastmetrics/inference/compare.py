"""Paired comparisons of models, on the same resamples."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.inference.analysis import (
    DEFAULT_RESAMPLES,
    Analysis,
    check_resampling,
    counted,
    warn_of_notes,
)
from fastmetrics.inference.bootstrap import PARAMETERS
from fastmetrics.inference.differences import differences, pseudo_values, sign_floor
from fastmetrics.inference.families import Family
from fastmetrics.inference.opening import open_study
from fastmetrics.inference.replicates import rotations
from fastmetrics.inference.study import Study
from fastmetrics.inference.tables import Comparisons, Intervals
from fastmetrics.inference.verdicts import Contest, Verdict, judge, pair_records
from fastmetrics.inputs.containers import objects
from fastmetrics.inputs.reading import Settings
from fastmetrics.metrics.glossary import documented

MOST_RESAMPLES = 16_000  # that a verdict in doubt can call for
_WORK = 1 << 31  # of further resamples, in rows scored: about a second
_ROWS_A_PAIR = 150  # what one difference costs
_NOISE = 2.7  # of a p-value's normal score near 5%, times the square root of the resamples


def all_pairs(models: list[Any], baseline: Any = None) -> Array:
    if baseline is None:
        return np.column_stack(np.triu_indices(len(models), 1))
    if baseline not in models:
        raise refuse_name(baseline, map(str, models), "model")
    at = models.index(baseline)
    return np.array([(index, at) for index in range(len(models)) if index != at])


def contest_of(analysis: Analysis, series: int, group: int) -> Contest:
    study, found, alpha = analysis.study, analysis.groups[group], 1 - analysis.level
    estimates, reason = study.values[series, :, group], None
    metric, classes = study.series[series]
    direction = not classes and study.layout.metrics[metric].direction
    if sign_floor(found.size.effective) > alpha:
        reason = f"Only {counted(found.size)}: too few for a verdict on any difference."
    family = Family(
        pseudo_values(estimates, found.jackknifed[series], found.copies),
        found.copies,
        min(2 * max(analysis.resamples, DEFAULT_RESAMPLES), MOST_RESAMPLES),
        rotations(analysis.entropy, group, series),
    )
    of_pairs = functools.partial(differences, analysis, series, group)
    return Contest(estimates * (direction or math.nan), of_pairs, family, reason)


def _verdicts(analysis: Analysis, pairs: Array) -> dict[tuple[int, int], Verdict]:
    """By series and group. A metric's classes and groups are one family."""
    study = analysis.study
    found: dict[tuple[int, int], Verdict] = {}
    for metric in range(len(study.layout.metrics)):
        own = [at for at, series in enumerate(study.series) if series.metric == metric]
        places = [(series, group) for series in own for group in range(len(analysis.groups))]
        contests = [contest_of(analysis, *place) for place in places]
        found.update(zip(places, judge(contests, pairs), strict=True))
    return found


def _is_in_doubt(analysis: Analysis, verdict: Verdict) -> bool:
    """Whether other resamples might have put a p-value on the other side of the level."""
    drawn = verdict.adjusted[verdict.adjusted > verdict.pairs.pvalue_floor]
    with_best = verdict.versus_best[~np.isin(verdict.versus_best, verdict.pairs.pvalue_floor)]
    scores = special.ndtri(np.append(drawn, with_best) / 2) - special.ndtri(
        (1 - analysis.level) / 2
    )
    return bool((abs(scores) < 3 * _NOISE / math.sqrt(analysis.resamples)).any())


def _most_resamples(study: Study, pairs: int) -> int:
    work = study.work() + _ROWS_A_PAIR * pairs * len(study.series) * len(study.layout.rows)
    return min(_WORK // work // DEFAULT_RESAMPLES * DEFAULT_RESAMPLES, MOST_RESAMPLES)


def settle(
    analysis: Analysis, pairs: Array, may_draw: bool
) -> tuple[Intervals, dict[tuple[int, int], Verdict]]:
    """The intervals and the verdicts, with more resamples while one of those is in doubt."""
    most = _most_resamples(analysis.study, len(pairs)) if may_draw else 0
    while True:
        intervals, verdicts = analysis.intervals(), _verdicts(analysis, pairs)
        in_doubt = (_is_in_doubt(analysis, each) for each in verdicts.values())
        if most < 2 * analysis.resamples or not any(in_doubt):
            return intervals, verdicts
        analysis.draw_up_to(min(4 * analysis.resamples, most))


def tabulated(
    analysis: Analysis, results: Intervals, verdicts: dict[tuple[int, int], Verdict], pairs: Array
) -> Comparisons:
    study, layout, records = analysis.study, results.layout, []
    shape = len(layout.models), len(layout.rows)
    tied = results.columns["tied_with_best"] = [np.full(shape, None) for _ in layout.metrics]
    for (series, group), verdict in verdicts.items():
        metric, classes = study.series[series]
        where = {"metric": layout.metrics[metric].name}
        where |= {"class": classes[0] if classes else None} if "classes" in results.columns else {}
        where |= {} if results.groups is None else results.group_fields(group)
        rows = {"n": int(layout.rows[group])}
        records += [where | each | rows for each in pair_records(verdict, pairs, layout.models)]
        tied[metric][:, group] = verdict.tied(1 - analysis.level)
        if verdict.no_verdict and not classes:
            notes = results.columns["note"][metric][:, group]
            notes[:] = objects([f"{verdict.no_verdict} {note or ''}".strip() for note in notes])
    return Comparisons(records, results)


@documented(
    **PARAMETERS
    | {
        "predictions": "Two models or more: a mapping from name to array, or a frame.",
        "baseline": "The model to compare all others with. By default every pair is compared.",
        "n_resamples": "By default 1,000, and up to 16,000 while a verdict is in doubt.",
    }
)
def compare(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    metrics: Any = None,
    *,
    baseline: Any = None,
    cluster: ArrayLike | None = None,
    time: ArrayLike | None = None,
    n_resamples: int | None = None,
    confidence_level: float = 0.95,
    method: str = "bca",
    stratify: bool = False,
    rng: Any = None,
    by: ArrayLike | None = None,
    per: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    labels: ArrayLike | None = None,
    pos_label: Any = None,
    threshold: float | None = None,
    kind: str | None = None,
    ignore_index: Any = None,
    class_axis: int | None = None,
) -> Comparisons:
    """Differences between models, each scored on the same resamples, with intervals and p-values.

    A p-value is two-sided, and significant just when the interval leaves out zero. The adjusted
    one allows for all the pairs, groups and classes of its metric.

    Examples
    --------
    >>> y = [0, 1] * 50
    >>> (record,) = compare(y, {"a": y, "b": y[:60] + [0] * 40}, "accuracy", rng=0)
    >>> record["low"] > 0, record["pvalue_adjusted"] < 0.01
    (True, True)
    """
    resamples = DEFAULT_RESAMPLES if n_resamples is None else n_resamples
    check_resampling(resamples, confidence_level, method)
    settings = Settings.checked(labels, pos_label, threshold, kind, ignore_index, class_axis)
    beside = {"by": by, "sample_weight": sample_weight, "cluster": cluster, "time": time}
    study = open_study(
        y_true, predictions, metrics, settings, stratify, per=per, columns=columns, **beside
    )
    if len(study.layout.models) < 2:
        raise InvalidArgumentError("predictions must map two or more model names to their arrays.")
    pairs = all_pairs(study.layout.models, baseline)
    analysis = Analysis(study, resamples, confidence_level, method, rng, paired=True)
    results, verdicts = settle(analysis, pairs, n_resamples is None)
    table = tabulated(analysis, results.warned(), verdicts, pairs)
    warn_of_notes([record for record in table if not math.isnan(record["difference"])])
    return table
