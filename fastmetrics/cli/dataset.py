"""Turns files into the arrays that `evaluate` takes: one pass surveys them, another reads."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.cli.headers import FileError, Wanted
from fastmetrics.cli.models import Models, is_near_one, joined_by_class
from fastmetrics.cli.numbers import DecimalMarks, read_numbers, require_present
from fastmetrics.cli.sources import Batch, Key, Source
from fastmetrics.cli.vocabulary import Fractional, Label, Spellings, Vocabulary, meaning
from fastmetrics.evaluation.requests import Requests
from fastmetrics.inputs.classes import preview
from fastmetrics.inputs.containers import Categories
from fastmetrics.inputs.reading import LABEL, SCORE, VALUE, Settings, require_classes
from fastmetrics.metrics.definition import LISTS


class Rows(NamedTuple):
    y: Any
    predictions: dict[str, Any]
    by: Any
    cluster: Any
    weights: Any
    time: Any
    per: Any


def _are_quantities(labels: set[Label]) -> bool:
    """Whether a column holds fractions, or more distinct values than labels would have."""
    fractions = sum(isinstance(label, Fractional) for label in labels)
    return not labels or 0 < fractions >= sum(type(label) is str for label in labels) / 2


def _shown(labels: set[Any]) -> str:
    return preview(np.array(sorted(labels), object))


def _joined(parts: list[Any]) -> Any:
    if parts[0] is None or len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], dict):
        return {name: _joined([each[name] for each in parts]) for name in parts[0]}
    if not isinstance(parts[0], Categories):
        return np.concatenate(parts)
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    codes = [part.codes + np.int32(start) for part, start in zip(parts, starts[:-1], strict=True)]
    return Categories(np.concatenate([part.values for part in parts]), np.concatenate(codes))


class Dataset:
    def __init__(
        self, paths: list[Path], options: argparse.Namespace, advance: Callable[[int], object]
    ) -> None:
        self._options, self._where = (
            options,
            str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1),
        )
        names = [
            options.truth,
            *options.pred,
            *options.by,
            *filter(None, (options.cluster, options.weight, options.time, options.per)),
        ]
        wanted = Wanted(list(dict.fromkeys(names)), options.pred)
        self._sources = [Source(path, wanted, options.encoding) for path in paths]
        for source in self._sources:
            if source.names.keys() != self._sources[0].names.keys():
                raise FileError(f"{source.path} has other columns of classes than {paths[0]}.")
        self._marks, self.rows = DecimalMarks(options.decimal), 0
        self._kept: list[Batch] = []
        self._labels = self._survey(advance)
        self._first = self._kept[0]
        self._truth: Key = options.truth, ""
        requests = Requests(options.metrics, Settings()).items if options.metrics else []
        self._has_lists = any(each.takes == LISTS or each.plan.on_lists for each in requests)
        self._takes = {request.takes.kind for request in requests}
        if (options.per or options.by) and all(request.plan.on_lists for request in requests):
            own = self._labels[self._truth]  # gains, unless they are two labels
            self._takes = {VALUE} if requests and len(own) != 2 else self._takes
        self._models = self._find_models()
        self.is_regression = self._is_regression()
        self.options: dict[str, Any] = (
            {"kind": "value"} if self.is_regression and not options.metrics else {}
        )
        if self.is_regression and (options.threshold, options.pos_label) != (None, None):
            raise FileError(
                f"{self._where} is read as regression, which has no --threshold or --pos-label."
            )
        self.rescaled = False
        self.classes: list[Any] = []
        self.strays: list[Any] = []
        self._label_columns: set[Key] = set()
        if not self.is_regression:
            self._settle_classes()

    def _survey(self, advance: Callable[[int], object]) -> dict[Key, set[Label]]:
        options = self._options
        keys = [*options.by, options.per, *[options.cluster] * bool(options.resamples != 0)]
        spellings = {
            key: Spellings(key[0] in keys and key[0] not in (options.truth, *options.pred))
            for key in self._sources[0].names
        }
        for batch in (batch for source in self._sources for batch in source.batches()):
            for key, own in spellings.items():
                array = require_present(batch, key)
                self._marks.observe(batch, key, array)
                own.observe(batch.source, array)
            self._kept += [batch] * (options.resamples != 0 or bool(options.per) or not self._kept)
            self.rows += len(batch.rows)
            advance(len(batch.rows))
        if not self.rows:
            raise FileError(f"{self._where} has no rows of data.")
        return {key: own.labels(key, self._marks) for key, own in spellings.items()}

    def _find_models(self) -> Models:
        keys, truth = list(self._labels), self._labels[self._truth]
        models = {
            name: {key[1]: key for key in keys if key[0] == name} for name in self._options.pred
        }
        if _are_quantities(truth) or self._options.task == "regression" or self._takes == {VALUE}:
            return models
        numeric = (
            name
            for name, own in models.items()
            if "" in own and all(type(each) is not str for each in self._labels[own[""]])
        )
        return joined_by_class(
            models,
            list(numeric),
            map(str, truth),
            lambda key: read_numbers(self._first, key, self._marks),
        )

    def _is_regression(self) -> bool:
        options, truth = self._options, self._labels[self._truth]
        if options.task or options.metrics:
            return options.task == "regression" if options.task else self._takes == {VALUE}
        if _are_quantities(truth):
            return True
        lone = [self._labels[own[""]] for own in self._models.values() if "" in own]
        if len(truth) < 3 or len(lone) < len(self._models) or not Vocabulary(truth).is_numeric:
            return False
        if any(map(_are_quantities, lone)):
            return True
        require_classes(truth, {each for each in set().union(*lone) if isinstance(each, int)})
        return False

    def _holds_scores(self, labels: set[Label], truth: set[Label]) -> bool:
        if labels <= truth or _are_quantities(truth):
            return not labels
        if _are_quantities(labels) or (
            len(truth) <= 2 and any(isinstance(each, Fractional) for each in labels)
        ):
            return True
        # Whether whole numbers beside two classes are scores is for the library's rule to say.
        whole = len(truth) <= 2 and all(isinstance(each, int) for each in labels)
        asked = self._options.threshold is not None or self._takes == {SCORE}
        comparable = asked or Vocabulary(truth).is_numeric
        return whole and comparable and self._options.task != "multiclass"

    def _settle_classes(self) -> None:
        options, truth = self._options, self._labels[self._truth]
        if not truth or (_are_quantities(truth) and options.task != "multiclass"):
            raise FileError(
                f"{self._where}, column {options.truth!r}: it holds quantities, not classes. Pass "
                "--task regression."
            )
        lone = (own[""] for own in self._models.values() if "" in own)
        self._label_columns = {
            key for key in lone if not self._holds_scores(self._labels[key], truth)
        }
        self._vocabulary = Vocabulary(
            truth.union(*(self._labels[key] for key in self._label_columns))
        )
        classes = self._vocabulary.values(truth)
        if options.task == "binary" and len(classes) > 2:
            raise FileError(
                f"{self._where}, column {options.truth!r}: it has {len(classes)} classes, "
                f"{_shown(classes)}, but the task is binary."
            )
        strays = set()
        for key in sorted(self._label_columns):
            predicted = self._vocabulary.values(self._labels[key])
            if (
                classes
                and predicted
                and not predicted & classes
                and not predicted | classes <= {0, 1}
            ):
                raise FileError(
                    f"{self._where}: columns {options.truth!r} and {key[0]!r} share no label. "
                    f"One holds {_shown(classes)} and the other {_shown(predicted)}."
                )
            strays |= predicted - classes
        self.classes, self.strays = sorted(classes), sorted(strays)
        self._order_columns()
        positive = (
            None
            if options.pos_label is None
            else self._vocabulary.value(meaning(options.pos_label))
        )
        self.options |= {"pos_label": positive, "threshold": options.threshold}
        if (
            options.task
            and len(self._label_columns) == len(self._models)
            and SCORE not in self._takes
        ):
            self.options["kind"] = LABEL
        elif options.task == "binary" and not self._label_columns:
            self.options["kind"] = SCORE

    def _order_columns(self) -> None:
        """Put each model's columns of probabilities in the order of their classes."""
        spelled = {str(label).casefold(): label for label in self.classes}
        for name, own in self._models.items():
            if "" not in own:
                values = (self._vocabulary.value(meaning(label)) for label in own)
                by_class = {
                    v if v in self.classes else spelled.get(str(v).casefold(), v): key
                    for v, key in zip(values, own.values(), strict=True)
                }
                same_type = all(isinstance(each, type(self.classes[0])) for each in by_class)
                if (
                    not same_type
                    or not set(self.classes) <= set(by_class)
                    or sorted(by_class) != self.options.setdefault("labels", sorted(by_class))
                ):
                    raise FileError(
                        f"{self._where}: the columns of {name!r} are for {_shown(set(own))}, but "
                        "the classes are "
                        f"{_shown(set(self.classes))}. Every model needs one column for each class."
                    )
                self._models[name] = {str(label): by_class[label] for label in sorted(by_class)}

    def _column(self, batch: Batch, key: Key) -> Any:
        if self.is_regression or key not in (self._truth, *self._label_columns):
            return read_numbers(batch, key, self._marks, self._has_lists and key != self._truth)
        return self._vocabulary.read(batch, key, self._marks)

    def _keys(self, batch: Batch, name: str) -> Any:
        vocabulary = Vocabulary(
            self._labels[name, ""], name not in (self._options.truth, *self._options.pred)
        )
        if name in self._options.by:
            vocabulary.allow("NA")  # a region, as often as not; and it shows in the report
        return vocabulary.read(batch, (name, ""), self._marks)

    def _times(self, batch: Batch, key: Key) -> Any:
        """Numbers, or text for the library to read as dates."""
        first = require_present(self._first, key)[0].as_py()
        if type(meaning(first, self._marks.shown(self._first.source, key))) is not str:
            return read_numbers(batch, key, self._marks)
        return Vocabulary(["", str(first)], True).read(batch, key, self._marks)

    def _probabilities(self, columns: list[Any]) -> np.ndarray:
        """Rows that were rounded when they were saved are scaled to sum to 1 again."""
        matrix = np.column_stack(columns)
        sums = matrix.sum(axis=1, dtype=np.float64)
        rounded = (
            is_near_one(sums, len(columns)) & (abs(sums - 1) > 5e-6) & (matrix.min(axis=1) >= 0)
        )
        matrix[rounded] /= sums[rounded, None]
        self.rescaled |= bool(rounded.any())
        return matrix

    def _read(self, batch: Batch) -> Rows:
        options, predictions = self._options, {}
        for name, own in self._models.items():
            columns = [self._column(batch, key) for key in own.values()]
            predictions[name] = columns[0] if "" in own else self._probabilities(columns)
        groups = {name: self._keys(batch, name) for name in options.by}
        weights = options.weight and read_numbers(batch, (options.weight, ""), self._marks)
        if options.weight and weights.min() < 0:
            raise batch.fault(
                (options.weight, ""), int(weights.argmin()), "the weight is negative."
            )
        resamples = options.resamples != 0
        cluster = self._keys(batch, options.cluster) if options.cluster and resamples else None
        time = self._times(batch, (options.time, "")) if options.time and resamples else None
        return Rows(
            self._column(batch, self._truth),
            predictions,
            groups or None,
            cluster,
            weights,
            time,
            self._keys(batch, options.per) if options.per else None,
        )

    def stream(self) -> Iterator[Rows]:
        return (self._read(batch) for source in self._sources for batch in source.batches())

    def whole(self) -> Rows:
        fields = [list(field) for field in zip(*map(self._read, self._kept), strict=True)]
        self._kept = []
        return Rows._make(map(_joined, fields))
