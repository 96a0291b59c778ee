"""From a dataset to its report: a thin layer on `Accumulator`, `bootstrap` and `compare`."""

import argparse
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastmetrics.cli.constants import TruthSoFar
from fastmetrics.cli.dataset import Dataset, Rows
from fastmetrics.cli.models import shown
from fastmetrics.evaluation.accumulator import Accumulator
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.models import default_metrics, survey_models
from fastmetrics.evaluation.names import look_up
from fastmetrics.inputs.classes import as_array
from fastmetrics.inputs.reading import LOGIT, Settings
from fastmetrics.inputs.surveys import joined
from fastmetrics.inputs.tables import Truth
from fastmetrics.metrics.calibration import calibration_error
from fastmetrics.progress import progress
from fastmetrics.report.content import Report


def _metrics(batches: Iterable[Rows], data: Dataset, chosen: list[str] | None) -> list[str]:
    if chosen:
        return chosen
    settings, seen = Settings.checked(**data.task.options), []
    for rows in batches:
        truth = Truth(rows.y, None, None, False)
        truth.of_logits = settings.kind == LOGIT
        surveys = [truth.survey, *survey_models(truth, rows.predictions, settings, False).values()]
        if data.task.is_regression:
            break
        seen.append([survey.detached() for survey in surveys])
        surveys = seen[0] = [joined(own) for own in zip(*seen, strict=True)]
        del seen[1:]
    return default_metrics(
        surveys[0], dict(zip(rows.predictions, surveys[1:], strict=True)), settings
    )


def _requested(names: list[str]) -> dict[str, Any]:
    """Equal widths would put all the rows of a rare class in one bin of calibration."""
    by_quantile = functools.partial(calibration_error, strategy="quantile")
    return {
        name: by_quantile if look_up(name)[0].function is calibration_error else name
        for name in names
    }


def _streamed(data: Dataset, options: argparse.Namespace) -> Report:
    metrics, truth = (
        _requested(_metrics(data.stream(), data, options.metrics)),
        TruthSoFar(data.task.is_regression),
    )
    overall, segments = (
        Accumulator(metrics, **data.task.options),
        Accumulator(metrics, **data.task.options),
    )
    with progress(data.rows, "rows") as advance:
        for rows in data.stream():
            overall.update(rows.y, rows.predictions, sample_weight=rows.weights)
            truth.add(rows.y, rows.weights)
            if options.by:
                segments.update(rows.y, rows.predictions, by=rows.by, sample_weight=rows.weights)
            advance(len(rows.y))
    report = Report(overall.result(), segments.result() if options.by else None)
    batches = ((rows.y, rows.weights) for rows in data.stream())
    report.constant = truth.scores_of_constant(metrics, report.main.pos_label, batches)
    return report


def _evaluated(rows: Rows, metrics: dict[str, Any], data: Dataset) -> Report:
    score = functools.partial(
        evaluate,
        rows.y,
        rows.predictions,
        metrics,
        per=rows.per,
        sample_weight=rows.weights,
        **data.task.options,
    )
    return Report(score(), rows.by and score(by=rows.by))


def _resampled(
    rows: Rows, metrics: dict[str, Any], data: Dataset, options: argparse.Namespace
) -> Report:
    from fastmetrics.inference.analysis import DEFAULT_RESAMPLES
    from fastmetrics.inference.bootstrap import bootstrap
    from fastmetrics.inference.compare import compare

    arguments = rows.y, rows.predictions, metrics
    shared = {
        "cluster": rows.cluster,
        "time": rows.time,
        "per": rows.per,
        "sample_weight": rows.weights,
        "rng": options.seed,
        **data.task.options,
    }
    resamples, names = options.resamples or DEFAULT_RESAMPLES, list(rows.predictions)
    if options.baseline is not None and (options.baseline not in names or len(names) < 2):
        raise ValueError(f"--baseline must be one of several models, but they are {shown(names)}.")

    def judged(by: Any) -> tuple[Any, Any]:
        if len(names) < 2:
            return bootstrap(*arguments, by=by, n_resamples=resamples, **shared), None
        own = compare(
            *arguments, baseline=options.baseline, by=by, n_resamples=options.resamples, **shared
        )
        return own.results, own

    overall, comparisons = judged(None)
    segments, differences = judged(rows.by) if options.by else (None, None)
    facts = {}
    if segments is not None and segments.n_resamples != overall.n_resamples:
        facts["segment_resamples"] = segments.n_resamples
    return Report(overall, segments, comparisons, facts, segment_comparisons=differences)


def analyse(
    data: Dataset, options: argparse.Namespace, with_figures: bool
) -> tuple[Report, list[Any]]:
    """With the drawings of its predictions."""
    rows = None if data.is_streamed else data.whole()
    if rows is None:
        report = _streamed(data, options)
    else:
        metrics, truth = (
            _requested(_metrics([rows], data, options.metrics)),
            TruthSoFar(data.task.is_regression),
        )
        bare = options.resamples == 0
        report = (
            _evaluated(rows, metrics, data) if bare else _resampled(rows, metrics, data, options)
        )
        truth.add(rows.y, rows.weights)
        report.constant = truth.scores_of_constant(
            metrics, report.main.pos_label, [(rows.y, rows.weights)], rows.per
        )
    is_calibration = (
        look_up(name)[0].function is calibration_error for name in report.main.metrics
    )
    facts: dict[str, Any] = {
        "rows_dropped": data.dropped if options.missing == "drop" else None,
        "files": data.files,
        "baseline": options.baseline,
        "scores": "logits" if options.logits else None,
        "classes": len(data.task.classes) or None,
        "predicted_but_never_true": data.task.strays[:20] or None,
        "threshold": options.threshold if len(data.task.classes) <= 2 else None,
        "probabilities": "rounded rows were scaled to sum to 1" if data.rescaled else None,
        "weight": options.weight,
        "mean_per": options.per,
        "calibration_bins": "10 of equal weight" if any(is_calibration) else None,
    }
    report.facts |= {key: value for key, value in facts.items() if value is not None}
    report.notes += data.notes
    if data.dropped:
        report.notes.append(
            " ".join([f"Rows left out for every model: {data.dropped:,}.", *data.left_out])
        )
    if not with_figures or rows is None:
        return report, []
    from fastmetrics.report import figures

    models = {name: np.asarray(as_array(each)) for name, each in rows.predictions.items()}
    if options.logits:
        from scipy.special import expit, softmax

        models = {
            k: expit(each) if each.ndim == 1 else softmax(each, 1) for k, each in models.items()
        }
    settings = data.task.options | {"sample_weight": rows.weights}
    return report, list(figures.of_predictions(report, as_array(rows.y), models, settings))
