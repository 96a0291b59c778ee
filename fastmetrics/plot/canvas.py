"""What all the figures share: axes, and text that stays text."""

from typing import Any

from matplotlib.axes import Axes

from fastmetrics.display import printable

GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 0}
_LONGEST_NAME = 40


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def literal(name: Any) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore."""
    text = printable(name)
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")
