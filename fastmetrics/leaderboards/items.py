"""Items, or their clusters, as the unit of evidence: the paired resampling of `compare`."""

import math

import numpy as np

from fastmetrics.engines.groups import Groups
from fastmetrics.evaluation.per_key import Averaging
from fastmetrics.evaluation.requests import MetricInfo
from fastmetrics.evaluation.results import Layout, Results
from fastmetrics.inference.analysis import DEFAULT_RESAMPLES, Analysis
from fastmetrics.inference.compare import settle
from fastmetrics.inference.dependence import Dependence
from fastmetrics.inference.means import MeanStudy
from fastmetrics.inference.study import Series
from fastmetrics.leaderboards.entries import Scores
from fastmetrics.leaderboards.findings import Findings, Question
from fastmetrics.metrics.definition import ANY, UNIT


def over_items(scores: Scores, question: Question) -> Findings:
    values, count = scores.values, scores.values.shape[1]
    metric, means = MetricInfo("value", question.direction, None), values.mean(axis=1)
    layout = Layout("leaderboard", None, question.models, [metric], None, np.array([count]))
    clusters = None if scores.clusters is None else len(np.unique(scores.clusters))
    study = MeanStudy(
        Results(layout, {"value": [means[:, None]]}),
        [Series(0)],
        [UNIT if ((values == 0) | (values == 1)).all() else ANY],
        means[None, :, None],
        values[None],
        Averaging(Groups(1, np.zeros(count, np.uint8)), np.ones(count)),
        np.zeros(1, int),
        None if scores.clusters is None else Dependence(scores.clusters, clusters),
        "items",
    )
    resamples = question.resamples or DEFAULT_RESAMPLES
    analysis = Analysis(study, resamples, question.level, "bca", question.entropy, paired=True)
    intervals, verdicts = settle(analysis, question.pairs, question.resamples is None)
    keys = "value", "low", "high", "standard_error", "note"
    fields = {key: intervals.columns[key][0][:, 0] for key in keys}
    evidence = f"{count:,} items" + (f" in {clusters:,} clusters" if clusters else "")
    method = (
        f"Means over {evidence}, with {question.percent()} BCa intervals from "
        f"{analysis.resamples:,} "
        f"paired bootstrap resamples of the {'clusters' if clusters else 'items'}; pairs are "
        "adjusted by step-down max-t, and ties with the best by Hsu's method."
    )
    fields |= {"sd": np.full(len(means), math.nan), "n": np.full(len(means), count)}
    merits = question.direction * means
    return Findings(fields, merits, verdicts[0, 0], evidence, method, None, analysis.resamples)
