"""Figures of results: intervals, diagnoses and decompositions."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastmetrics.evaluation.results import Results
from fastmetrics.inference.decomposition import BiasVariance
from fastmetrics.inference.tables import Comparisons
from fastmetrics.plot.canvas import GUIDE, axes, literal
from fastmetrics.tuning.verdicts import GOOD_FIT, OVERFIT, UNCLEAR, UNDERFIT, Diagnosis

MAX_INTERVALS = 60
_MARKERS = {UNDERFIT: "v", GOOD_FIT: "o", OVERFIT: "^", UNCLEAR: "X"}
_LOG_SPAN = 100  # positive values that span this ratio get a logarithmic axis


def forest(table: Results | Comparisons, metric: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each value of one metric (by default the first) with its interval; or each difference."""
    results = table.results if isinstance(table, Comparisons) else table
    name = results.metrics[0 if metric is None else results.metric_index(metric)]
    records = [record for record in table.to_records() if record["metric"] == name]
    if len(records) > MAX_INTERVALS:
        raise ValueError(
            f"{len(records)} intervals are too many to draw; the limit is {MAX_INTERVALS}."
        )
    ax, paired = axes(ax), isinstance(table, Comparisons)
    records.sort(key=lambda record: results.groups.index(record["group"]) if results.groups else 0)
    for place, record in enumerate(records):
        colour = f"C{0 if paired else results.models.index(record['model']) % 10}"
        ax.plot(
            [record.get(side, np.nan) for side in ("low", "high")], (place, place), color=colour
        )
        ax.plot(record["difference" if paired else "value"], place, "o", color=colour)
    titles = [
        " − ".join(literal(record[key]) for key in ("model", "other") if key in record)
        + (f", {literal(record['group'])}" if "group" in record else "")
        for record in records
    ]
    ax.set_yticks(range(len(records)), titles)
    ax.set(xlabel="Difference in " * paired + literal(name), ylim=(len(records) - 0.5, -0.5))
    ax.grid(axis="x", color="0.92")
    if paired:
        ax.axvline(0, color="0.4", linewidth=1)
    return ax


def _is_wide(values: Sequence[float]) -> bool:
    return bool(0 < np.nanmin(values) < np.nanmax(values) / _LOG_SPAN)


def _positions(ax: Axes, settings: list[Any]) -> list[Any]:
    """Numbers lie on a scale, and other settings in their order."""
    if all(isinstance(each, numbers.Real) for each in settings):
        ax.set_xscale("log" if _is_wide(settings) else "linear")
        if all(isinstance(each, numbers.Integral) for each in settings) and not _is_wide(settings):
            ax.locator_params(axis="x", integer=True)
        return settings
    ax.set_xticks(range(len(settings)), [literal(each) for each in settings])
    return list(range(len(settings)))


def diagnosis(found: Diagnosis, *, ax: Axes | None = None) -> Axes:
    """The train and validation curves of `diagnose`, with a marker for each verdict."""
    ax, records = axes(ax), found.to_records()
    x = np.array(_positions(ax, [record["param"] for record in records]))
    train, validation, error, verdicts = (
        np.array([record[key] for record in records])
        for key in ("train", "validation", "standard_error", "verdict")
    )
    ax.plot(x, train, color="C0", label="train")
    ax.plot(x, validation, color="C1", label="validation")
    if _is_wide([*train, *validation]):
        ax.set_yscale("log")
        ax.autoscale_view()
        ax.set_autoscaley_on(False)  # a band that reaches zero would stretch the axis
    ax.fill_between(x, validation - error, validation + error, color="C1", alpha=0.2, linewidth=0)
    for verdict, marker in _MARKERS.items():
        if (own := verdicts == verdict).any():
            colour = "C2" if verdict == GOOD_FIT else "0.25"
            ax.plot(x[own], validation[own], marker, color=colour, label=verdict)
    ax.set(xlabel=literal(found.param_name), ylabel=literal(found.metric))
    ax.legend()
    return ax


def bias_variance(
    by_setting: Mapping[Any, BiasVariance], *, xlabel: str = "Complexity", ax: Axes | None = None
) -> Axes:
    """Loss, bias and variance against complexity, from a mapping of setting to decomposition."""
    ax, found = axes(ax), list(by_setting.values())
    x = _positions(ax, list(by_setting))
    for term in ("loss", "bias", "variance"):
        ax.plot(x, [getattr(each, term) for each in found], marker="o", markersize=4, label=term)
    if all(each.noise is not None for each in found):
        ax.plot(x, [each.noise or 0.0 for each in found], label="noise", **GUIDE)
    if _is_wide([term for each in found for term in each]):
        ax.set_yscale("log")
    ax.set(xlabel=literal(xlabel), ylabel="Mean over test rows")
    ax.legend()
    return ax
