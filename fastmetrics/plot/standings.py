"""Figures of a leaderboard's ranks."""

import math

import numpy as np
from matplotlib.axes import Axes

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.leaderboards.board import Leaderboard
from fastmetrics.plot.canvas import axes, literal
from fastmetrics.plot.findings import MAX_INTERVALS

_LINE_INCHES = 0.2


def _axes_for(board: Leaderboard, ax: Axes | None, width: float, lines: float) -> Axes:
    if len(board) > MAX_INTERVALS:
        raise ValueError(f"{len(board)} models are too many to draw; the limit is {MAX_INTERVALS}.")
    if ax is None:
        (ax := axes(None)).figure.set_size_inches(width, 1 + _LINE_INCHES * lines)  # type: ignore[union-attr]
    return ax


def ranks(board: Leaderboard, *, ax: Axes | None = None) -> Axes:
    """Each model's rank with its interval. Those that can't be told from the best are coloured."""
    records, ax = board.to_records(), _axes_for(board, ax, 6.4, len(board) + 2)
    for place, record in enumerate(records):
        colour = "C0" if record["tied_with_best"] else "0.45"
        ax.plot((record["rank_low"], record["rank_high"]), (place, place), color=colour, marker="|")
        ax.plot(record["rank"], place, "o", color=colour)
    ax.set_yticks(range(len(records)), [literal(record["model"]) for record in records])
    label = f"Rank, with its {100 * board.confidence_level:g}% interval"
    ax.set(xlabel=label, xlim=(0.5, len(records) + 0.5), ylim=(len(records) - 0.5, -0.5))
    ax.locator_params(axis="x", integer=True)
    ax.grid(axis="x", color="0.92")
    return ax


def cliques(mean_ranks: np.ndarray, critical: float) -> list[tuple[float, float]]:
    """The longest spans of ascending `mean_ranks` that lie within the critical difference."""
    lasts = mean_ranks.searchsorted(mean_ranks + critical, side="right") - 1
    return [
        (mean_ranks[first], mean_ranks[last])
        for first, last in enumerate(lasts)
        if last > first and (not first or last > lasts[first - 1])
    ]


def critical_difference(board: Leaderboard, *, ax: Axes | None = None) -> Axes:
    """Demšar's diagram of mean ranks. A bar joins models that Nemenyi's test can't tell apart."""
    if (critical := board.critical_difference) is None:
        raise InvalidArgumentError("The diagram needs a leaderboard over several data sets.")
    records, count = board.to_records(), len(board)
    bars, half = (
        cliques(np.array([each["mean_rank"] for each in records]), critical),
        math.ceil(count / 2),
    )
    top = 1 + 0.35 * len(bars)
    ax, margin = _axes_for(board, ax, 7.5, top + half + 1), 0.04 * count
    for at, ends in enumerate(bars):
        ax.plot(
            ends, [0.6 + 0.35 * at] * 2, color="C3", linewidth=3, solid_capstyle="round", zorder=3
        )
    for place, record in enumerate(records):
        is_left, rank = place < half, record["mean_rank"]
        depth, edge = (
            top + (place if is_left else count - 1 - place),
            1 - margin if is_left else count + margin,
        )
        ax.plot((rank, rank, edge), (0, depth, depth), color="0.25", linewidth=0.8)
        ax.annotate(
            f"{literal(record['model'])} ({rank:.2f})",
            (edge, depth),
            (-3 if is_left else 3, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
        )
    ax.set(xlim=(1 - margin, count + margin), ylim=(top + half - 0.5, 0), yticks=[])
    ax.set_xticks(
        np.unique(np.linspace(1, count, min(count, 8)).round())
        if count > 10
        else range(1, count + 1)
    )
    ax.xaxis.set(ticks_position="top", label_position="top")
    ax.set_xlabel(f"Mean rank (critical difference {critical:.2f})")
    for side, spine in ax.spines.items():
        spine.set_visible(side == "top")
    ax.spines["top"].set_bounds(1, count)
    return ax
