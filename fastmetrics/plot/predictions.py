"""Figures of predictions. `predictions` is one array or a mapping, as in `evaluate`."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastmetrics.basics import Array
from fastmetrics.evaluation.models import UNNAMED, for_each_model, open_batch, prepare
from fastmetrics.evaluation.tabulation import apply_formulas
from fastmetrics.inputs.classes import spread_rows
from fastmetrics.inputs.reading import Settings
from fastmetrics.inputs.tables import TableBatch
from fastmetrics.metrics import confusion
from fastmetrics.metrics.calibration import calibration_error
from fastmetrics.plot.canvas import GUIDE, axes, literal
from fastmetrics.states.equal_bins import POSITIVES, SCORES, WEIGHT
from fastmetrics.states.ranks import Folds

MAX_POINTS = 2000
MAX_CLASSES = 200
_CLASSES_WITH_VALUES, _CLASSES_WITH_NAMES = 12, 40
_UNIT = (-0.02, 1.02)
_TAKEN = "Share of rows taken, from the highest score"


class _Scored(NamedTuple):
    name: Any
    batch: TableBatch
    state: Any
    filled: Any
    value: Any


def _scored(
    y_true: Any, predictions: Any, metric: Any, weights: Any, curves: bool = False, **settings: Any
) -> list[_Scored]:
    """Each model, scored on a metric that has one state."""
    truth, models, requests = prepare(
        y_true, predictions, metric, Settings.checked(**settings), sample_weight=weights
    )
    state: Any = requests.states[0]
    state = replace(state, curves=True) if curves else state

    def score(name: Any, predicted: Any) -> _Scored:
        filled = state.fill(batch := open_batch(truth, predicted, requests))
        return _Scored(
            name, batch, state, filled, apply_formulas(requests, [filled], False)[0].values[0]
        )

    return list(for_each_model(models, score).values())


def _label(name: Any, summary: str) -> str:
    return summary if name is UNNAMED else f"{literal(name)} ({summary})"


def _thinned(folds: Folds) -> tuple[Array, Array]:
    """True and false positives at points spread along the curve, closer near its start."""
    tps, fps, _ = folds.curves
    if not tps[-1] or not fps[-1]:
        raise ValueError("y_true has one class, but a curve needs weighted rows of both.")
    if len(tps) <= MAX_POINTS:
        return tps, fps
    shares = np.linspace(0, 1, MAX_POINTS // 5)
    found = [counts.searchsorted(shares * counts[-1]) for counts in (tps, fps)]
    # The point before each one keeps a long jump, as at a tie, in its place.
    early = np.geomspace(1, len(tps) - 1, MAX_POINTS // 5).astype(np.int64)
    points = np.unique(
        np.concatenate((*found, *(each.clip(1) - 1 for each in found), early, [len(tps) - 1]))
    )
    return tps[points], fps[points]


def roc(
    y_true: Any,
    predictions: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve of each model's scores, with its exact area."""
    ax = axes(ax)
    for name, _, _, folds, area in _scored(
        y_true, predictions, "roc_auc", sample_weight, True, pos_label=pos_label, kind="score"
    ):
        tps, fps = _thinned(folds)
        ax.plot(fps / fps[-1], tps / tps[-1], label=_label(name, f"AUC {area:.3f}"))
    ax.plot((0, 1), (0, 1), **GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=_UNIT, ylim=_UNIT)
    ax.legend(loc="lower right")
    return ax


def precision_recall(
    y_true: Any,
    predictions: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The precision-recall curve of each model's scores, with its exact average precision."""
    ax = axes(ax)
    for name, _, _, folds, area in _scored(
        y_true,
        predictions,
        "average_precision",
        sample_weight,
        True,
        pos_label=pos_label,
        kind="score",
    ):
        tps, fps = _thinned(folds)
        precision = np.append(1.0, tps[1:] / (tps[1:] + fps[1:]))
        ax.plot(
            tps / tps[-1], precision, drawstyle="steps-pre", label=_label(name, f"AP {area:.3f}")
        )
    ax.axhline(precision[-1], **GUIDE)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT, ylim=_UNIT)
    ax.legend(loc="lower left")
    return ax


def _by_share_taken(
    y_true: Any, predictions: Any, pos_label: Any, sample_weight: Any
) -> Iterator[tuple[str, Array, Array]]:
    """Each model's label, shares of the rows from the highest score down, and their recall."""
    settings = {"pos_label": pos_label, "kind": "score"}
    for name, _, _, folds, lift in _scored(
        y_true, predictions, "lift@10%", sample_weight, True, **settings
    ):
        tps, fps = _thinned(folds)
        yield _label(name, f"lift {lift:.2f} at 10%"), (tps + fps) / (tps + fps)[-1], tps / tps[-1]


def gains(
    y_true: Any,
    predictions: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of the positives that each model finds, against the share of rows taken."""
    ax = axes(ax)
    for label, taken, found in _by_share_taken(y_true, predictions, pos_label, sample_weight):
        ax.plot(taken, found, label=label)
    ax.plot((0, 1), (0, 1), **GUIDE)
    ax.set(xlabel=_TAKEN, ylabel="Share of positives found", xlim=_UNIT, ylim=_UNIT)
    ax.legend(loc="lower right")
    return ax


def lift(
    y_true: Any,
    predictions: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each model's `lift_at_top`, from the highest 1% of the rows to all of them."""
    ax, shares = axes(ax), np.linspace(0.01, 1, 199)
    for label, taken, found in _by_share_taken(y_true, predictions, pos_label, sample_weight):
        ax.plot(shares, np.interp(shares, taken, found) / shares, label=label)
    ax.axhline(1, **GUIDE)
    ax.set(xlabel=_TAKEN, ylabel="Lift", xlim=_UNIT, ylim=(0, None))
    ax.legend(loc="upper right")
    return ax


def _bin_sums(scored: _Scored, strategy: str) -> tuple[Array, Array, Array]:
    """Each bin's weight, that of its positives, and its summed probabilities."""
    _, batch, state, bins, _ = scored
    if strategy == "quantile":
        return bins[::-1, WEIGHT], bins[::-1, POSITIVES], bins[::-1, SCORES]
    probabilities = state.forecasts(batch)[1]
    weighted = probabilities if batch.weights is None else probabilities * batch.weights
    predicted = np.bincount(state.bins_of(probabilities), weighted, len(bins))
    return bins[:, 1], predicted + bins[:, 0], predicted


def calibration(
    y_true: Any,
    predictions: Any,
    *,
    n_bins: int = 10,
    strategy: str = "quantile",
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed frequency against predicted probability, in the bins of `calibration_error`.

    The axes reach as far as the points do, so that rare positives can be seen.
    """
    ax, metric = axes(ax), functools.partial(calibration_error, n_bins=n_bins, strategy=strategy)
    settings, highest = {"labels": labels, "pos_label": pos_label, "kind": "score"}, 0.0
    for scored in _scored(y_true, predictions, metric, sample_weight, **settings):
        weight, observed, predicted = _bin_sums(scored, strategy)
        points = [each[weight != 0] / weight[weight != 0] for each in (predicted, observed)]
        ax.plot(
            *points,
            marker="o",
            markersize=4,
            label=_label(scored.name, f"error {scored.value:.3g}"),
        )
        highest = max(highest, float(np.max(points)))
    reach = np.multiply(_UNIT, min(1.2 * highest, 1.0) or 1.0).tolist()
    ax.plot((0, 1), (0, 1), **GUIDE)
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", xlim=reach, ylim=reach)
    ax.legend(loc="upper left")
    return ax


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    normalize: str | None = None,
    labels: Any = None,
    pos_label: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One model's confusion matrix, of up to 200 classes. Scores are cut as in `evaluate`."""
    from sklearn.metrics import ConfusionMatrixDisplay

    metric = functools.partial(confusion.confusion_matrix, normalize=normalize)
    settings = {"labels": labels, "pos_label": pos_label, "threshold": threshold}
    ((*_, table, cells),) = _scored(y_true, {UNNAMED: y_pred}, metric, sample_weight, **settings)
    if len(cells) > MAX_CLASSES:
        raise ValueError(
            f"{len(cells)} classes are too many to draw. Choose up to {MAX_CLASSES} with labels."
        )
    display = ConfusionMatrixDisplay(
        cells, display_labels=[literal(each) for each in table.classes.tolist()]
    )
    display.plot(
        ax=axes(ax),
        cmap="Blues",
        include_values=len(cells) <= _CLASSES_WITH_VALUES,
        colorbar=len(cells) > _CLASSES_WITH_VALUES,
        values_format=",d"
        if cells.dtype.kind == "i" and cells.max() < 10 ** (8 - len(cells) // 2)
        else ".2g",
        xticks_rotation="vertical" if sum(map(len, display.display_labels)) > 30 else "horizontal",
    )
    if len(cells) > _CLASSES_WITH_NAMES:
        display.ax_.set(xticks=[], yticks=[])
    return display.ax_


def residuals(y_true: Any, predictions: Any, *, ax: Axes | None = None) -> Axes:
    """Residuals against predictions, for an even sample of rows and the two most extreme."""
    ax = axes(ax)
    for name, batch, _, _, error in _scored(y_true, predictions, "root_mean_squared_error", None):
        y, p = batch.single_output()
        errors = np.subtract(y, p, dtype=np.float64)
        rows = np.union1d(
            spread_rows(len(y), min(len(y), MAX_POINTS)), (errors.argmin(), errors.argmax())
        )
        label = _label(name, f"RMSE {error:.3g}")
        size, alpha = (9, 0.5) if len(rows) > 200 else (24, 0.9)
        ax.scatter(
            p[rows], errors[rows], s=size, alpha=alpha, linewidths=0, label=label, rasterized=True
        )
    ax.axhline(0, **GUIDE)
    ax.set(xlabel="Predicted", ylabel="Actual minus predicted")
    ax.legend(loc="upper left")
    return ax
