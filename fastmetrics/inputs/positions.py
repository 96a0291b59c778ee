"""Images, tokens and other inputs of any shape as rows, less those that `ignore_index` marks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines import cpu
from fastmetrics.engines.devices import engine_of, on_host
from fastmetrics.inputs.arrays import count_rows
from fastmetrics.inputs.containers import Categories, is_sparse, to_array, unwrap
from fastmetrics.inputs.frames import frame_columns
from fastmetrics.inputs.groups import Grouped, read_groups
from fastmetrics.inputs.matrices import ClassMatrix, ScannedMatrix
from fastmetrics.inputs.reading import LABEL, Settings
from fastmetrics.inputs.surveys import Survey

Shape = tuple[int, ...]
_TELLING_ROWS = 8  # fewer can be one-hot by chance


def shape_of(data: Any, name: str) -> Shape:
    return tuple(data.shape if hasattr(data, "shape") else unwrap(data, name).shape)


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


class Positions:
    """Each place in `shape` is a row. The first axis counts the samples.

    With `by_label`, the truth has a further axis, of labels or outputs. `axis` is the class axis,
    if the user or an earlier batch has shown it.
    """

    keep: Array | None = None

    def __init__(self, shape: Shape, settings: Settings, axis: int | None, by_label: bool) -> None:
        self.shape, self.settings, self.axis, self.by_label = shape, settings, axis, by_label
        self.rows = math.prod(shape)

    def _flat(self, values: Any) -> Any:
        if not self.by_label:
            return values if values.ndim == 1 else values.reshape(-1)
        return np.moveaxis(values, axis := self.axis or 0, -1).reshape(-1, values.shape[axis])

    def _kept(self, flat: Any) -> Any:
        if self.keep is None:
            return flat
        if isinstance(flat, Categories):
            return flat[on_host(self.keep)]
        return engine_of(self.keep).keep_rows(flat, self.keep)

    def of_truth(self, truth: Any) -> Any:
        """Call it first: it finds the rows to leave out."""
        flat, ignored = self._flat(truth), self.settings.ignore_index
        if ignored is None or not self.rows:
            return flat
        if isinstance(flat, Categories):
            keep = cpu.mark_other_than(flat.values, ignored)[flat.codes]
        else:
            keep = engine_of(flat).mark_other_than(flat.reshape(-1), ignored)
        if self.by_label:
            cells: Any = keep.reshape(flat.shape)
            if ((keep := cells.any(axis=1)) != cells.all(axis=1)).any():
                raise ValueError(
                    f"ignore_index marks some of a row's {flat.shape[1]} labels, but can only "
                    "leave out whole rows. Flatten the inputs to score each label's place as a row."
                )
        self.keep = keep
        kept = self._kept(flat)
        self.keep, self.rows = None if len(kept) == len(flat) else keep, len(kept)
        return kept

    def _class_axis(self, shape: Shape) -> int:
        fits = [axis for axis in range(len(shape)) if _without(shape, axis) == self.shape]
        given = self.settings.class_axis
        if self.axis is not None and self.axis % len(shape) in fits:
            return self.axis % len(shape)
        fits = [axis for axis in fits if axis] or fits  # the first axis counts the samples
        if len(fits) == 1 and given is None:
            return fits[0]
        start = f"y_true has shape {self.shape} and y_pred has shape {shape}"
        if given is None and fits:
            raise ValueError(
                f"{start}, so the classes may lie along axis {fits[0]} or {fits[-1]}. "
                "Say which with class_axis."
            )
        where = (
            "one more axis for the classes" if given is None else f"classes at class_axis={given}"
        )
        raise ValueError(f"{start}. Give y_pred the shape of y_true, or that with {where}.")

    def of_predictions(self, predictions: Any) -> Any:
        if isinstance(predictions, ScannedMatrix):
            return predictions.kept(self.keep)
        values: Any = unwrap(predictions, "y_pred")
        if self.by_label:
            if _without(values.shape, (self.axis or 0) % values.ndim) != self.shape:
                self._class_axis(values.shape)
            return self._kept(self._flat(values))
        if without_ones(values.shape) == without_ones(self.shape):
            return self._kept(self._flat(values))
        axis = self._class_axis(values.shape)
        self.axis = axis if self.settings.class_axis is None else self.axis
        order = (*_without(tuple(range(values.ndim)), axis), axis)
        matrix = ClassMatrix(values.transpose(order), self.keep, self.rows)
        is_plain = values.ndim == 2 and self.keep is None
        return matrix.built() if is_plain or values.dtype.kind != "f" else matrix

    def _spread(self, values: Array) -> Array:
        """From one value a sample."""
        return self._kept(values.repeat(math.prod(self.shape[1:])))

    def of_weights(self, given: Any, name: str = "sample_weight") -> Array:
        """Or of any other numbers, for each place or for each sample."""
        weights = to_array(given, name)
        if without_ones(weights.shape) == without_ones(self.shape):
            return self._kept(weights.reshape(-1))
        if without_ones(weights.shape) != without_ones(self.shape[:1]):
            raise ValueError(
                f"{name} has shape {weights.shape}, but y_true has shape {self.shape}. "
                "Give it that shape, or one value for each sample along the first axis."
            )
        return self._spread(weights.reshape(-1))

    def of_keys(self, keys: Any, name: str) -> Any:
        """They have the truth's shape, or else name each sample."""
        if type(keys) is Grouped:
            count_rows(range(self.shape[0]), keys.codes, name)
            return Grouped(keys.keys, self._spread(keys.codes))
        is_table = isinstance(keys, Mapping) or frame_columns(keys)
        if not is_table and (keys := unwrap(keys, name)).shape == self.shape:
            return self._kept(keys if isinstance(keys, Categories) else keys.reshape(-1))
        found, groups = read_groups(keys, self.shape[0], name)
        return Grouped(found, self._spread(groups.codes))


def remembered(found: Positions | None) -> Positions | None:
    """What a stream's later batches need of one's positions, if those span several axes."""
    if found is None or len(found.shape) < 2:
        return None
    return Positions(found.shape, found.settings, found.axis, found.by_label)


def _are_class_numbers(truth: Array, predictions: Sequence[Any], settings: Settings) -> bool:
    """Whether matrices of one shape hold a class in each place, as no multilabel ones do."""
    surveys = [Survey(each, "y_true") for each in [truth, *predictions] if each.size]
    wide = [not survey.indicator for survey in surveys]
    return bool(wide) and (any(wide) if settings.kind == LABEL else all(wide))


def _refuse_one_hot(truth: Any) -> None:
    """Scoring each place by itself is unlikely to be meant for masks with a class axis."""
    for axis in (1, truth.ndim - 1) if truth.dtype.kind in "iubf" else ():
        is_large = truth.shape[axis] > 1 and truth.size >= _TELLING_ROWS * truth.shape[axis]
        if is_large and all(((own != 0).sum(axis) == 1).all() for own in (truth[:1], truth)):
            raise ValueError(
                f"y_true is one-hot along axis {axis}, so the classes may lie there. If so, pass "
                f"class_axis={axis}, or the class numbers. To score each place, flatten the inputs."
            )


def _shows_classes(truth: Any, settings: Settings) -> bool:
    """Whether the cells that are not ignored have other classes than a multilabel truth could."""
    if settings.labels is not None and len(settings.labels) > 2:
        return True
    for rows in (truth[:_TELLING_ROWS], truth):
        survey = Survey(Positions(rows.shape, settings, None, False).of_truth(rows), "y_true")
        if not survey.numeric:
            return True
        if survey.column.size and not survey.fractions and abs(survey.some_values()).max() > 1:
            return True
    return False


def _require_classes(truth: Any, settings: Settings, has_classes: bool | None) -> None:
    """An ignored cell of a matrix may be padding, or a label or output that was not measured."""
    if has_classes is not False and _shows_classes(truth, settings):
        return
    raise ValueError(
        f"With ignore_index, the {truth.shape[1]} columns of y_true may be places, such as tokens, "
        "or labels or outputs. To score each place as a row, flatten the inputs. For a mean over "
        "the columns, also pass each place's column as per. To ignore whole rows, pass "
        "class_axis=1."
    )


def find_positions(
    truth: Any,
    predictions: Sequence[Any],
    sample_weight: Any,
    settings: Settings,
    has_classes: bool | None,
    earlier: Positions | None,
) -> Positions | None:
    """None if the rows of the unwrapped `truth` are the rows, as they stand.

    `has_classes` is None while no metric has said.
    """
    shape, given = truth.shape, settings.class_axis
    chosen = settings.ignore_index is not None or given is not None
    if is_sparse(truth) and chosen:
        raise ValueError("ignore_index and class_axis need a dense y_true. Call its .toarray().")
    if is_sparse(truth) or (len(shape) == 1 and not chosen):
        return None
    if any(isinstance(each, ScannedMatrix) for each in predictions):  # whose axes are read already
        return Positions(shape, settings, None, False)
    axis = given if given is not None or earlier is None else earlier.axis
    shapes = [shape_of(each, "y_pred") for each in predictions]
    widest = max(shapes, key=lambda each: (len(each), math.prod(each)))
    if given is not None and not -len(widest) <= given < len(widest):
        raise ValueError(f"class_axis is {given}, but y_pred has shape {widest}.")
    if len(widest) == len(shape) > 1:
        lone = [at for at in range(1, len(shape)) if shape[at] == 1 and widest[at] != 1]
        if given is not None and widest == shape and shape[given] > 1:
            return Positions(_without(shape, given % len(shape)), settings, given, True)
        if len(lone) == 1 and len(shape) > 2:  # such as masks of (N, 1, H, W)
            return Positions(_without(shape, lone[0]), settings, lone[0], False)
    if len(shape) > 2 and widest == shape and has_classes is not False and earlier is None:
        _refuse_one_hot(truth)
    if len(shape) != 2 or len(widest) > 2:
        return Positions(shape, settings, axis, False)
    if shape[1] == 1:
        return Positions(shape[:1], settings, axis, False) if chosen else None
    by_place = sample_weight is not None and shape_of(sample_weight, "sample_weight") == shape
    if chosen and widest == shape and not by_place and earlier is None:
        _require_classes(truth, settings, has_classes)
    if chosen or by_place or earlier is not None:
        return Positions(shape, settings, axis, False)
    if (has_classes or settings.kind == LABEL) and truth.dtype.kind in "iu" and widest == shape:
        given_labels = [to_array(each, "y_pred") for each in predictions if not is_sparse(each)]
        are_whole = given_labels and all(each.dtype.kind in "iu" for each in given_labels)
        if are_whole and _are_class_numbers(truth, given_labels, settings):
            return Positions(shape, settings, None, False)
    return None
