"""Figures on matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

Data is thinned to what a figure can show, so ten million rows draw as quickly as they sort.
"""

from fastmetrics.errors import require_extra

require_extra("report", "matplotlib")

from fastmetrics.plot.findings import bias_variance, diagnosis, forest  # noqa: E402
from fastmetrics.plot.predictions import (  # noqa: E402
    calibration,
    confusion_matrix,
    gains,
    lift,
    precision_recall,
    residuals,
    roc,
)
from fastmetrics.plot.standings import critical_difference, ranks  # noqa: E402

__all__ = [
    "bias_variance",
    "calibration",
    "confusion_matrix",
    "critical_difference",
    "diagnosis",
    "forest",
    "gains",
    "lift",
    "precision_recall",
    "ranks",
    "residuals",
    "roc",
]
