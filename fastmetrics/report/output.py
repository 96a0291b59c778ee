"""Renders results, and writes them whole or not at all."""

import dataclasses
import os
from pathlib import Path

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.results import Results
from fastmetrics.files import write_whole
from fastmetrics.inference.tables import Comparisons
from fastmetrics.inputs.options import check_choice
from fastmetrics.report.content import Report
from fastmetrics.report.formats import RENDERERS

FORMATS = tuple(RENDERERS)
_EXTENSIONS = {".txt": "terminal", ".md": "markdown", ".tex": "latex", ".htm": "html"}


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if (format := _EXTENSIONS.get(suffix, suffix[1:])) not in FORMATS:
        raise InvalidArgumentError(
            f"The name {path} shows no format. Choose one of {', '.join(FORMATS)}."
        )
    return format


def render(
    results: Results | Comparisons, format: str = "terminal", *, segments: Results | None = None
) -> str:
    """The report of what `evaluate`, `bootstrap` or `compare` returned.

    `format` is "terminal", "markdown", "latex", "csv", "json" or "html". `segments` adds a table
    from a call with ``by=``.

    Examples
    --------
    >>> from fastmetrics import evaluate
    >>> print(render(evaluate([1, 2], {"line": [1, 3]}, "max_error"), "csv"), end="")
    "model","metric","value","n","standing"
    "line","max_error",1.0,2,""
    """
    check_choice("format", format, FORMATS)
    comparisons = results if isinstance(results, Comparisons) else None
    values = results.results if isinstance(results, Comparisons) else results
    if not isinstance(values, Results) or (
        segments is not None and (segments.groups is None or values.groups)
    ):
        raise InvalidArgumentError(
            "Pass what evaluate, bootstrap or compare returned; only segments may add groups."
        )
    report = (
        Report(values, segments, comparisons)
        if values.groups is None
        else Report(None, values, comparisons)
    )
    if format == "html":
        from fastmetrics.report import figures

        report = dataclasses.replace(report, figures=figures.drawn(*figures.of_results(report)))
    return RENDERERS[format](report)


def write(
    results: Results | Comparisons,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    segments: Results | None = None,
) -> None:
    """Save `render`'s text as UTF-8, by default in the format that the extension names."""
    text = render(results, format or format_of(Path(path)), segments=segments)
    write_whole(Path(path).resolve(), text.encode())
