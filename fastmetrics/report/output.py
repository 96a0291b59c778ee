"""Renders results, and writes them whole or not at all."""

import os
from pathlib import Path
from typing import Any

from fastmetrics.display import Style
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.results import Results
from fastmetrics.files import write_whole
from fastmetrics.inference.tables import Comparisons
from fastmetrics.inputs.options import check_choice, check_flag, check_integer
from fastmetrics.leaderboards.board import Leaderboard
from fastmetrics.report.content import Document, Report, of_leaderboard
from fastmetrics.report.formats import RENDERERS

FORMATS, SPREADS = tuple(RENDERERS), ("interval", "sd", "none")
_EXTENSIONS = {".txt": "terminal", ".md": "markdown", ".tex": "latex", ".htm": "html"}


def format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if (format := _EXTENSIONS.get(suffix, suffix[1:])) not in FORMATS:
        raise InvalidArgumentError(
            f"The name {path} shows no format. Choose one of {', '.join(FORMATS)}."
        )
    return format


def checked_style(digits: Any, percent: Any, spread: Any) -> Style:
    check_flag("percent", percent)
    check_choice("spread", spread, SPREADS)
    return Style(
        None if digits is None else check_integer("digits", digits, 0, 17), percent, spread
    )


def _report(results: Any, segments: Results | None) -> Report:
    comparisons = results if isinstance(results, Comparisons) else None
    values = results if comparisons is None else results.results
    if not isinstance(values, Results) or (
        segments is not None and (segments.groups is None or values.groups)
    ):
        raise InvalidArgumentError(
            "Pass what evaluate, bootstrap, compare or leaderboard returned; only segments may add "
            "groups."
        )
    if values.groups is None:
        return Report(values, segments, comparisons)
    return Report(None, values, comparisons)


def render(
    results: Results | Comparisons | Leaderboard,
    format: str = "terminal",
    *,
    segments: Results | None = None,
    digits: int | None = None,
    percent: bool = False,
    spread: str = "interval",
) -> str:
    """The report of what `evaluate`, `bootstrap`, `compare` or `leaderboard` returned.

    `format` is "terminal", "markdown", "latex", "csv", "json" or "html". `segments` adds a table
    from a call with ``by=``. `digits` sets the decimals shown. `spread` is "interval", "none", or
    for a leaderboard "sd", the standard deviation over runs. `percent` shows a leaderboard's values
    times 100. CSV and JSON always have the numbers in full.

    Examples
    --------
    >>> from fastmetrics import evaluate
    >>> print(render(evaluate([1, 2], {"line": [1, 3]}, "max_error"), "csv"), end="")
    "model","metric","value","n","standing"
    "line","max_error",1.0,2,""
    """
    check_choice("format", format, FORMATS)
    style = checked_style(digits, percent, spread)
    if isinstance(results, Leaderboard):
        return rendered(results, of_leaderboard(results, style), format)
    if percent or spread == "sd":
        raise InvalidArgumentError('percent and spread="sd" are for a leaderboard.')
    report = _report(results, segments)
    return rendered(report, report.document(style), format)


def rendered(source: Report | Leaderboard, document: Document, format: str, *drawings: Any) -> str:
    """An HTML page gets the plots of its `source`, and any further `drawings`."""
    if format == "html":
        from fastmetrics.report import figures

        own = figures.of_results(source) if isinstance(source, Report) else figures.of_ranks(source)
        document = document._replace(figures=figures.drawn(*own, *drawings))
    return RENDERERS[format](document)


def write(
    results: Results | Comparisons | Leaderboard,
    path: str | os.PathLike[str],
    format: str | None = None,
    **options: Any,
) -> None:
    """Save `render`'s text as UTF-8, by default in the format that the extension names."""
    text = render(results, format or format_of(Path(path)), **options)
    write_whole(Path(path), text.encode())
