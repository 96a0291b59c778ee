"""The per-class summary of a classifier, as text or as a dictionary."""

from collections.abc import KeysView, Mapping, ValuesView
from typing import Any

from numpy.typing import ArrayLike

from fastmetrics.errors import warn
from fastmetrics.inputs.batch import Batch
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.devices import also_on_devices
from fastmetrics.inputs.options import check_flag, check_integer
from fastmetrics.metrics.glossary import documented
from fastmetrics.metrics.rates import F1, PRECISION, RECALL, counts_of, rate_of, support

_COLUMNS = ("precision", "recall", "f1-score", "support")
_RATES = (PRECISION, RECALL, F1)
_Line = tuple[str, list[Any]]


def _present_classes(batch: Batch) -> list[Any]:
    """Spelled as the truth has them, unless the predictions add a class."""
    classes = counts_of(batch).classes
    if classes.dtype.kind in "fiub" and counts_of(batch).matches is None:
        truth, predicted = batch.labels()
        mixed = len({getattr(each, "dtype", classes.dtype).kind for each in (truth, predicted)}) > 1
        if mixed and len(own := encode(truth, "y_true").classes) == len(classes):
            return own.tolist()
    return classes.tolist()


def _names(classes: list[Any], target_names: Any, labels_given: bool) -> list[Any]:
    if target_names is None:
        return [str(label) for label in classes]
    listed = isinstance(target_names, Mapping | KeysView | ValuesView)
    names = list(target_names) if listed else to_array(target_names, "target_names").tolist()
    if len(names) != len(classes):
        mismatch = f"target_names has {len(names)} names for {len(classes)} classes"
        if not labels_given:
            raise ValueError(f"{mismatch}. Name each class, or choose the classes with labels.")
        warn(f"{mismatch}. The report lists only as many as both have.")
    return names


def _as_text(class_lines: list[_Line], summary: list[_Line], width: int, digits: int) -> str:
    def render(title: str, cells: Any) -> str:
        return str(title).rjust(width) + " " + "".join(" " + cell.rjust(9) for cell in cells) + "\n"

    def render_values(title: str, values: list[Any]) -> str:
        scores = ["" if value is None else f"{value:.{digits}f}" for value in values[:3]]
        return render(title, [*scores, str(values[3])])

    blocks = ("".join(render_values(*line) for line in lines) for lines in (class_lines, summary))
    return "\n".join([render("", _COLUMNS), *blocks])


def _as_dict(lines: list[_Line]) -> dict[str, Any]:
    return {
        title: values[2]
        if values[0] is None
        else dict(zip(_COLUMNS, map(float, values), strict=True))
        for title, values in lines
    }


@documented(
    target_names="A display name for each class.",
    digits="Decimal places in the text.",
    output_dict="Whether to return unrounded values in a dictionary.",
)
@also_on_devices
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: float | str = "warn",
) -> Any:
    """Precision, recall, F1 and support for each class, with their averages.

    The micro average is shown as accuracy when it covers every class.

    Examples
    --------
    >>> print(classification_report(["ash", "oak", "oak"], ["ash", "oak", "ash"]))
                  precision    recall  f1-score   support
    <BLANKLINE>
             ash       0.50      1.00      0.67         1
             oak       1.00      0.50      0.67         2
    <BLANKLINE>
        accuracy                           0.67         3
       macro avg       0.75      0.75      0.67         3
    weighted avg       0.83      0.67      0.67         3
    <BLANKLINE>
    """
    check_integer("digits", digits, 0)
    check_flag("output_dict", output_dict)
    batch = Batch(y_true, y_pred, sample_weight)
    sizes, present = support(batch, labels), _present_classes(batch)
    multilabel = counts_of(batch).matches is not None
    if not multilabel and not counts_of(batch).tp.any():
        sizes = sizes.astype(float)  # as scikit-learn prints it when no row is right
    classes = present if labels is None else to_array(labels, "labels").tolist()
    names = _names(classes, target_names, labels is not None)

    def scores(average: str | None) -> list[Any]:
        return [rate_of(batch, rate, labels, 1, average, zero_division) for rate in _RATES]

    columns = [column.tolist() for column in (*scores(None), sizes)]
    class_lines = [(name, values) for name, *values in zip(names, *columns, strict=False)]
    averages = ["micro", "macro", "weighted", *["samples"] * multilabel]
    summary = [(f"{average} avg", [*scores(average), sizes.sum().item()]) for average in averages]
    if not multilabel and set(present) <= set(classes):
        summary[0] = "accuracy", [None, None, *summary[0][1][2:]]
    if output_dict:
        return _as_dict(class_lines + summary)
    width = max(digits, len("weighted avg"), *(len(str(name)) for name in names))
    return _as_text(class_lines, summary, width, digits)
