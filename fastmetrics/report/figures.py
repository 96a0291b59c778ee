"""The plots of the HTML page, as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from fastmetrics import plot
from fastmetrics.display import printable
from fastmetrics.leaderboards.board import Leaderboard
from fastmetrics.plot.findings import MAX_INTERVALS
from fastmetrics.report.content import Report

MAX_MODELS, _MAX_MATRICES = 10, 3
_STYLE = {
    "svg.hashsalt": "fastmetrics",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_Drawing = tuple[str, Callable[..., Any], int]  # a caption, how to draw, and its rows of text


def _svg(draw: Callable[..., Any], rows: int) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure, text = (
            Figure((4.4, max(3.2, 0.6 + 0.17 * rows)), layout="constrained"),
            io.StringIO(),
        )
        draw(ax=figure.subplots())
        figure.savefig(text, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return text.getvalue()


def of_results(report: Report) -> Iterator[_Drawing]:
    metric = printable(report.main.metrics[0])
    for caption, table in (
        (f"{metric} by model", report.overall),
        (f"Differences in {metric}", report.comparisons),
        (f"{metric} by segment", report.segments),
    ):
        rows = 0 if table is None else len(table) // len(report.main.metrics)
        if table is not None and rows <= MAX_INTERVALS and report.main.layout.metrics[0].direction:
            yield caption, partial(plot.forest, table), rows


def of_ranks(board: Leaderboard) -> Iterator[_Drawing]:
    if len(board) <= MAX_INTERVALS:
        yield "Ranks, with their intervals", partial(plot.ranks, board), len(board)
        if board.grid is not None:
            yield "Critical difference", partial(plot.critical_difference, board), len(board)


def of_predictions(
    report: Report, y: Any, models: Mapping[str, Any], options: dict[str, Any]
) -> Iterator[_Drawing]:
    """Whichever plots these predictions allow."""
    shown = dict(list(models.items())[:MAX_MODELS])
    if report.main.task == "regression":
        yield "Residuals", partial(plot.residuals, y, shown), 0
        return
    if report.main.task == "ranking":
        return
    scores = {name: p for name, p in shown.items() if p.dtype.kind == "f"}
    probabilities = {name: p for name, p in scores.items() if p.min() >= 0 and p.max() <= 1}
    shared: dict[str, Any] = {key: options.get(key) for key in ("pos_label", "sample_weight")}
    counted = y if shared["sample_weight"] is None else y[shared["sample_weight"] != 0]
    if scores and report.main.pos_label is not None and (counted != counted[0]).any():
        yield "ROC curve", partial(plot.roc, y, scores, **shared), 0
        yield "Precision and recall", partial(plot.precision_recall, y, scores, **shared), 0
        yield "Gains", partial(plot.gains, y, scores, **shared), 0
    shared["labels"] = options.get("labels")
    if probabilities:
        yield "Calibration", partial(plot.calibration, y, probabilities, **shared), 0
    if not scores or report.main.pos_label is None:
        for name in list(shown)[: _MAX_MATRICES * (report.facts.get("classes", 0) <= 100)]:
            draw = partial(plot.confusion_matrix, y, shown[name], **shared)
            yield f"Confusion matrix of {printable(name)}", draw, 0


def drawn(*drawings: _Drawing) -> list[tuple[str, str]]:
    return [(caption, _svg(draw, rows)) for caption, draw, rows in drawings]
