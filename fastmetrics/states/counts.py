"""Confusion counts by class, and the full table for the few metrics that need it.

Labels in a narrow range of integers are counted where they lie. Others are encoded first.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.engines.cpu.kernels.counts import (
    LARGEST_DIRECT_LABEL,
    MARGIN_FIELDS,
    NOT_A_LABEL,
    TILE_ROWS,
    count_binary,
    count_cells,
    count_matches,
    gather_present,
    reduce_table,
    widen_range,
)
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.engines.cpu.rows import FLOAT64, count_spans, feed_spans
from fastmetrics.inputs.arrays import require_finite, require_some_weight
from fastmetrics.inputs.classes import (
    Encoded,
    encode,
    label_dtype,
    locate,
    preview,
    unite,
)
from fastmetrics.inputs.containers import Column

MAX_TABLE_CLASSES = 1 << 15  # 8 GiB of cells
SMALL_ROWS = 4 * TILE_ROWS  # up to here, a guess at the labels' range beats a look at it
GUESSED_WIDTH = 32
TABLE_WIDTH = 64  # up to here a table, with one update a row, is the quickest way to margins
_PROBE_ROWS = 1024
Labels = Column | Encoded
_ONE_CLASS = np.zeros(1, np.int64)
_NAMES = ("y_true", "y_pred")
_Dtypes = tuple[np.dtype, np.dtype, np.dtype]


class Counts(NamedTuple):
    """Float64 weights of each class against the rest. Classes run along the last axis."""

    classes: Array
    tp: Array
    fn: Array
    fp: Array
    tn: Array | None = None  # stored only for multilabel data, where the others don't imply it

    def true_negatives(self) -> Array:
        if self.tn is not None:
            return self.tn
        if len(self.classes) == 2:
            return self.tp[..., ::-1]
        # Subtract from the smaller total, so that an empty total gives exactly zero.
        negative, rejected = sum_of_others(self.tp + self.fn), sum_of_others(self.tp + self.fp)
        return np.where(abs(negative) <= abs(rejected), negative - self.fp, rejected - self.fn)


class Table(NamedTuple):
    """Rows are the truth and columns the prediction, along the last two axes."""

    classes: Array
    cells: Array


def sum_of_others(values: Array) -> Array:
    """For each class, the sum over the other classes, with no subtraction to cancel."""
    others = np.zeros(values.shape)
    others[..., 1:] = values[..., :-1].cumsum(axis=-1)
    others[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return others


def _kernel_dtypes(truth: Labels, predicted: Labels) -> _Dtypes | None:
    """How kernels read both columns and the weights, or None if they must be encoded first."""
    if not isinstance(truth, np.ndarray) or not isinstance(predicted, np.ndarray):
        return None
    first, second = truth.dtype, predicted.dtype
    if (
        first.kind not in "iubf"
        or second.kind not in "iubf"
        or first.itemsize + second.itemsize > 16
    ):
        return None
    dtype = label_dtype(first if first == second else np.promote_types(first, second))
    return dtype, dtype, FLOAT64


def _empty(shape: tuple[int, ...], weights: Array | None) -> Array:
    if weights is None:
        return np.zeros(shape, np.int64)
    cells = np.empty(shape)
    cells.fill(-0.0)
    return cells


def _merged(parts: Array, weights: Array | None) -> Array:
    cells = parts[0] if len(parts) == 1 else np.add.reduce(parts, initial=parts.dtype.type(-0.0))
    if weights is not None:
        if not math.isfinite(largest := np.abs(cells).max()):
            require_finite(sample_weight=weights)
            raise ValueError("sample_weight sums to more than float64 holds. Scale it down.")
        if not largest:
            require_some_weight(weights)
    return cells


def _binary_table(arrays: tuple[Any, ...], dtypes: _Dtypes) -> Array | None:
    parts = _empty((count_spans(len(arrays[0])), 2, 2), arrays[2])
    return None if feed_spans(count_binary, arrays, dtypes, parts) else _merged(parts, arrays[2])


def _cells(
    arrays: tuple[Any, ...], dtypes: _Dtypes, low: int, width: int, margins: bool
) -> Array | None:
    """The table or the margins of labels from `low`, or None if one lies outside `width`."""
    rows, weights, size = len(arrays[0]), arrays[2], width * (MARGIN_FIELDS if margins else width)
    if size > 1 << 20 and not margins:  # a huge table stays untouched, and free, where it is empty
        parts = np.zeros((1, 1, size), np.int64 if weights is None else np.float64)
    else:
        staged = weights is not None and rows > max(TILE_ROWS, size)
        parts = _empty((count_spans(rows, size), 1 + staged, size), weights)
    if feed_spans(count_cells, arrays, dtypes, parts, low, width, margins):
        return None
    return _merged(parts[:, 0], weights).reshape(width, -1)


def _label_range(truth: Array, predicted: Array, dtypes: _Dtypes) -> tuple[int, int] | None:
    """The least label and the width of the range, if it is narrow enough to index."""
    extremes = np.empty((count_spans(len(truth)), 2), np.int64)
    extremes[:] = NOT_A_LABEL, -NOT_A_LABEL
    feed_spans(widen_range, (truth, predicted), dtypes[:2], extremes)
    lows, highs = zip(*extremes.tolist(), strict=True)
    low, high = min(lows), max(highs)
    return (low, high - low + 1) if max(-low, high) < LARGEST_DIRECT_LABEL else None


def _margins_of(table: Array, weights: Array | None) -> Array:
    margins = _empty((len(table), MARGIN_FIELDS), weights)
    reduce_table(table, margins)
    return margins


def _count_in_place(
    arrays: tuple[Any, ...], dtypes: _Dtypes, want_table: bool
) -> tuple[int, Array | None, Array] | None:
    """The least label, the table if one was made, and the margins; None for unsuitable labels."""
    truth, predicted, weights = arrays
    rows = len(truth)
    if rows <= SMALL_ROWS and not want_table:
        if (margins := _cells(arrays, dtypes, 0, GUESSED_WIDTH, True)) is not None:
            return 0, None, margins
    elif (table := _binary_table(arrays, dtypes)) is not None:
        return 0, table, _margins_of(table, weights)
    # A sample nearly always shows the range. If the count proves it wrong, look at every row.
    for step in (rows // _PROBE_ROWS | 1, 1) if rows > SMALL_ROWS else (1,):
        if (found := _label_range(truth[::step], predicted[::step], dtypes)) is None:
            return None
        low, width = found
        if step > 1:
            low, width = low - width // 16 - 1, width + width // 8 + 2
        if width <= TABLE_WIDTH or (want_table and width * width <= min(rows, 1 << 20)):
            if (table := _cells(arrays, dtypes, low, width, False)) is not None:
                return low, table, _margins_of(table, weights)
        elif want_table or width > 2 * rows + _PROBE_ROWS:
            return None
        elif (margins := _cells(arrays, dtypes, low, width, True)) is not None:
            return low, None, margins
    return None


def _present(margins: Array, low: int) -> tuple[Array, Array]:
    """The labels that occurred, and their (tp, fn, fp)."""
    labels, counts = np.empty(len(margins), np.int64), np.empty((3, len(margins)))
    found = gather_present(margins, low, labels, counts)
    return labels[:found], counts[:, :found]


def _typed(labels: Array, truth: Any, predicted: Any) -> Array:
    """Labels in their inputs' own type, so that a report shows True or 1.0 as it was given."""
    if truth.dtype.kind == predicted.dtype.kind == "i":
        return labels
    return labels.astype(np.promote_types(truth.dtype, predicted.dtype))


def encode_together(
    truth: Labels, predicted: Labels, names: tuple[str, str] = _NAMES
) -> tuple[Array, Array, Array]:
    """The classes of both columns, and each column's codes into them."""
    first, second = encode(truth, names[0]), encode(predicted, names[1])
    classes, places = unite((first.classes, second.classes), names)
    return classes, first.recoded(places[0]), second.recoded(places[1])


def code_cells(
    truth: Array, predicted: Array, weights: Array | None, width: int, margins: bool
) -> Array:
    dtype = label_dtype(np.promote_types(truth.dtype, predicted.dtype))
    cells = _cells((truth, predicted, weights), (dtype, dtype, FLOAT64), 0, width, margins)
    assert cells is not None  # codes lie below the width
    return cells


def count_classes(
    truth: Labels, predicted: Labels, weights: Array | None, names: tuple[str, str] = _NAMES
) -> Counts:
    """Count the classes that occur in either column, in memory linear in their number."""
    dtypes = _kernel_dtypes(truth, predicted)
    if dtypes and (found := _count_in_place((truth, predicted, weights), dtypes, False)):
        labels, counts = _present(found[2], found[0])
        return Counts(_typed(labels, truth, predicted), counts[0], counts[1], counts[2])
    classes, true_codes, predicted_codes = encode_together(truth, predicted, names)
    by_code = count_classes(true_codes, predicted_codes, weights)
    return by_code._replace(classes=classes[by_code.classes.astype(np.int64)])


def count_agreement(truth: Labels, predicted: Labels, weights: Array | None) -> Counts:
    """All classes as one, which takes no table: TP are the rows that agree, and FN the rest."""
    dtypes, totals = _kernel_dtypes(truth, predicted), np.zeros((count_spans(len(truth)), 2))
    if not dtypes or feed_spans(count_matches, (truth, predicted, weights), dtypes, totals):
        return count_agreement(*encode_together(truth, predicted)[1:], weights)
    merged = _merged(totals, weights)
    return Counts(_ONE_CLASS, merged[:1], merged[1:], merged[1:])


def require_table_fits(classes: int) -> None:
    if classes > MAX_TABLE_CLASSES:
        raise ValueError(
            f"A confusion table of {classes} classes is past the limit of {MAX_TABLE_CLASSES}. "
            "Choose classes with labels, or use multilabel_confusion_matrix, which has no limit."
        )


def count_table(
    truth: Labels,
    predicted: Labels,
    weights: Array | None,
    labels: Array | None = None,
    names: tuple[str, str] = _NAMES,
) -> Table:
    """The table of the classes that occur, or of `labels` in their order.

    Cells are int64, or float64 with weights.
    """
    dtypes = _kernel_dtypes(truth, predicted)
    if labels is not None:
        require_table_fits(len(labels))
    if not dtypes or not (found := _count_in_place((truth, predicted, weights), dtypes, True)):
        return _count_encoded_table(truth, predicted, weights, labels, names)
    low, cells, margins = found
    assert cells is not None
    present, counts = _present(margins, low)
    if weights is not None:
        cells += 0.0  # empty cells are -0.0
    if labels is None:
        if len(present) < len(cells):
            cells = cells.take(present - low, axis=0).take(present - low, axis=1)
        return Table(_typed(present, truth, predicted), cells)
    places = _places_of(labels, present, names)
    if not (counts[0] + counts[1])[places[places >= 0]].any():
        _require_overlap(labels, encode(truth, names[0]).classes, names[0])
    rows = present[places] - low
    return Table(labels, cells[rows[:, None], rows] * np.outer(places >= 0, places >= 0))


def _places_of(labels: Array, classes: Array, names: tuple[str, str]) -> Array:
    if len(set(labels.tolist())) < len(labels):
        raise ValueError(f"labels is {preview(labels)}, which repeats a class. List each once.")
    return locate(labels, classes, ("labels", names[0]))


def _require_overlap(labels: Array, true_classes: Array, name: str) -> None:
    if locate(labels, true_classes, ("labels", name)).max() < 0:
        raise ValueError(
            f"None of labels, {preview(labels)}, occurs in {name}, which holds "
            f"{preview(true_classes)}. List at least one of those."
        )


def _count_encoded_table(
    truth: Labels,
    predicted: Labels,
    weights: Array | None,
    labels: Array | None,
    names: tuple[str, str],
) -> Table:
    if labels is None:
        head = 4 * MAX_TABLE_CLASSES
        if isinstance(truth, np.ndarray) and len(truth) > 4 * head:
            require_table_fits(len(encode(truth[:head], names[0]).classes))  # refuse at once
        classes, true_codes, predicted_codes = encode_together(truth, predicted, names)
        require_table_fits(len(classes))
    else:
        found, true_codes, predicted_codes = encode_together(truth, predicted, names)
        classes, places = labels, _places_of(labels, found, names)
        lookup = np.full(len(found) + 1, -1, np.int32)  # the spare entry takes absent labels
        lookup[places] = np.arange(len(labels))
        rows, columns = lookup.take(true_codes), lookup.take(predicted_codes)
        if rows.max() < 0:
            _require_overlap(labels, encode(truth, names[0]).classes, names[0])
        kept = (rows >= 0) & (columns >= 0)
        true_codes, predicted_codes = rows[kept], columns[kept]
        if weights is not None:
            require_finite(sample_weight=weights)
            require_some_weight(weights)
            if not (weights := weights[kept]).any():
                return Table(classes, np.zeros((len(classes), len(classes))))
    cells = code_cells(true_codes, predicted_codes, weights, len(classes), False)
    return Table(classes, cells + 0.0 if weights is not None and cells.size <= 1 << 20 else cells)
