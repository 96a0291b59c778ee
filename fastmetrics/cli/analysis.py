"""From a dataset to its report: a thin layer on `Accumulator`, `bootstrap` and `compare`."""

import argparse
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.cli.constants import TruthSoFar
from fastmetrics.cli.dataset import Dataset, Rows
from fastmetrics.evaluation.accumulator import Accumulator
from fastmetrics.evaluation.evaluate import evaluate
from fastmetrics.evaluation.models import default_metrics, survey_models
from fastmetrics.evaluation.names import look_up
from fastmetrics.inputs.classes import as_array
from fastmetrics.inputs.reading import Settings
from fastmetrics.inputs.surveys import joined
from fastmetrics.inputs.tables import Truth
from fastmetrics.metrics.probabilities import calibration_error
from fastmetrics.progress import progress
from fastmetrics.report.content import Report


def _metrics(batches: Iterable[Rows], data: Dataset, chosen: list[str] | None) -> list[str]:
    if chosen:
        return chosen
    settings, seen = Settings.checked(**data.options), []
    for rows in batches:
        truth = Truth(rows.y, None, None, False)
        surveys = [truth.survey, *survey_models(truth, rows.predictions, settings, False).values()]
        if data.is_regression:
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
        TruthSoFar(data.is_regression),
    )
    overall, segments = Accumulator(metrics, **data.options), Accumulator(metrics, **data.options)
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
        **data.options,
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
        **data.options,
    }
    resamples = options.resamples or DEFAULT_RESAMPLES
    comparisons = (
        compare(*arguments, n_resamples=options.resamples, **shared)
        if len(rows.predictions) > 1
        else None
    )
    overall = (
        bootstrap(*arguments, n_resamples=resamples, **shared)
        if comparisons is None
        else comparisons.results
    )
    segments = (
        bootstrap(*arguments, by=rows.by, n_resamples=resamples, **shared) if options.by else None
    )
    facts = (
        {"segment_resamples": resamples} if options.by and resamples != overall.n_resamples else {}
    )
    return Report(overall, segments, comparisons, facts)


def analyse(paths: list[Path], options: argparse.Namespace, with_figures: bool) -> Report:
    with progress(None, "rows") as advance:
        data = Dataset(paths, options, advance)
    rows = None if options.resamples == 0 and not options.per else data.whole()
    if rows is None:
        report = _streamed(data, options)
    else:
        metrics, truth = (
            _requested(_metrics([rows], data, options.metrics)),
            TruthSoFar(data.is_regression),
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
        "classes": len(data.classes) or None,
        "predicted_but_never_true": data.strays[:20] or None,
        "threshold": options.threshold if len(data.classes) <= 2 else None,
        "probabilities": "rounded rows were scaled to sum to 1" if data.rescaled else None,
        "weight": options.weight,
        "mean_per": options.per,
        "calibration_bins": "10 of equal weight" if any(is_calibration) else None,
    }
    report.facts |= {key: value for key, value in facts.items() if value is not None}
    if with_figures:
        from fastmetrics.report import figures

        drawings = list(figures.of_results(report))
        if rows is not None:
            models = {name: np.asarray(as_array(each)) for name, each in rows.predictions.items()}
            settings = data.options | {"sample_weight": rows.weights}
            drawings += figures.of_predictions(report, as_array(rows.y), models, settings)
        report.figures = figures.drawn(*drawings)
    return report
