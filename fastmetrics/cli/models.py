"""Finds which columns belong to one model, and which class each is for."""

import argparse
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastmetrics.cli.reading.headers import CLASS_SEPARATORS, PRED, Key
from fastmetrics.cli.reading.survey import Survey
from fastmetrics.cli.reading.vocabulary import Label, Vocabulary, meaning, present
from fastmetrics.inputs.classes import preview

Model = dict[Any, Key]  # its columns, by the class that each is for; "" for a lone column
ROUNDING = 0.00501  # of a probability that was saved with two decimals
_PREDICTED_LABEL = {"class", "label"}  # as tidymodels puts .pred_class beside .pred_cat


def shown(labels: Iterable[Any]) -> str:
    return preview(np.array(sorted(labels), object))


def is_near_one(sums: np.ndarray, columns: int) -> np.ndarray:
    return abs(sums - 1) <= min(ROUNDING * columns, 0.05)


def sum_to_one(keys: Iterable[Key], survey: Survey) -> bool:
    """By the first rows."""
    heads = [survey.head(key) for key in keys]
    sums = np.sum(heads, axis=0)
    known = sums[~np.isnan(sums)]
    return len(heads) > 1 and len(known) > 0 and bool(is_near_one(known, len(heads)).all())


def numeric_columns(models: dict[str, Model], survey: Survey) -> dict[str, Key]:
    """The lone columns that hold only numbers."""
    lone = ((name, own[""]) for name, own in models.items() if "" in own)
    return {
        n: key
        for n, key in lone
        if all(type(each) is not str for each in present(survey.labels[key]))
    }


def _require_one_reading(
    names: list[str], labels: Iterable[Any], options: argparse.Namespace
) -> None:
    """Numbered columns that don't sum to 1 may be a score for each class, or several models."""
    if all(str(label).isdecimal() for label in labels) and not options.task:
        raise ValueError(
            f"the columns {shown(names)} may be several models, or one model's scores by class. "
            "Pass --task, and in --pred list the columns of models, or name the stem of the scores."
        )


def _require_scores(own: Model, survey: Survey) -> None:
    heads = (survey.head(key) for key in own.values())
    if not any((np.floor(each) < each).any() for each in heads) and not sum_to_one(
        own.values(), survey
    ):
        raise ValueError(
            f"the lists of {own[0].name!r} hold whole numbers, which may be ranked classes. Those "
            "can't be scored; if they are a score for each class, pass --task."
        )


def _joined_by_class(
    models: dict[str, Model], classes: set[str], survey: Survey, options: argparse.Namespace
) -> dict[str, Model]:
    """Join listed columns that end in the names of all the classes, and are one model's."""
    listed, longest_first = numeric_columns(models, survey), sorted(classes, key=len, reverse=True)
    stems: dict[str, set[str]] = {}
    for name in listed:
        endings = (each for each in longest_first if name.casefold().endswith(each.casefold()))
        if label := next(endings, None):
            stems.setdefault(name[: -len(label)], set()).add(label)
    for stem in (stem for stem, found in stems.items() if found == classes):
        names = [name for name in listed if name.startswith(stem) and name != stem]
        model, columns = (
            stem.rstrip(CLASS_SEPARATORS) or "model",
            {n[len(stem) :]: listed[n] for n in names},
        )
        if options.logits and len(columns) == 2:
            _require_one_reading(names, columns, options)
        are_logits = options.logits and (len(columns) > 2 or not "".join(columns).isdecimal())
        if model not in models and (are_logits or sum_to_one(columns.values(), survey)):
            models = {name: own for name, own in models.items() if name not in names} | {
                model: columns
            }
    return models


def find_models(
    survey: Survey, classes: set[Label] | None, options: argparse.Namespace
) -> dict[str, Model]:
    """By the name to report. Listed columns are joined only if there are `classes`."""
    spelled, found = {str(each) for each in present(classes or set())} - {""}, {}
    for side, head in survey.heads.items():
        models: dict[str, Model] = {}
        for key in (key for key in head.columns if key.role == PRED):
            if key.label in spelled or str(key.label).casefold() not in _PREDICTED_LABEL:
                models.setdefault(key.name, {})[key.label] = key
        for own in models.values():
            is_stem = all(isinstance(label, str) and label for label in own)
            if is_stem and classes and not options.logits and not sum_to_one(own.values(), survey):
                _require_one_reading(
                    [head.source.name_of(key) for key in own.values()], own, options
                )
            if isinstance(next(iter(own)), int) and not (options.logits or options.task):
                _require_scores(own, survey)
        models = _joined_by_class(models, spelled, survey, options) if len(spelled) > 1 else models
        for name, own in models.items():
            found[side if side and len(models) == 1 else f"{side} {name}".lstrip()] = own
    return found


def in_class_order(
    name: str, own: Model, classes: list[Any], vocabulary: Vocabulary, order: list[str] | None
) -> Model:
    """With the value of each class as its key. `order` has the classes of a list's places."""
    labels = list(own)
    if isinstance(labels[0], int):
        if order is not None and len(order) != len(own):
            raise ValueError(
                f"the lists of {name!r} have {len(own)} values, and --labels {len(order)}."
            )
        if order is None and not set(classes) <= set(labels) and len(classes) == len(own):
            return dict(zip(classes, own.values(), strict=True))
        labels = order or labels
    spelled = {str(label).casefold(): label for label in classes}
    values = (vocabulary.value(meaning(label)) for label in labels)
    by_class = {
        value if value in classes else spelled.get(str(value).casefold(), value): key
        for value, key in zip(values, own.values(), strict=True)
    }
    same_type = all(isinstance(each, type(classes[0])) for each in by_class)
    if not same_type or len(by_class) < len(own) or not set(classes) <= set(by_class):
        hint = " Name the class of each place with --labels." * isinstance(next(iter(own)), int)
        raise ValueError(
            f"the columns of {name!r} are for {shown(labels)}, but the classes are "
            f"{shown(classes)}. Every model needs one column for each class.{hint}"
        )
    return {label: by_class[label] for label in sorted(by_class)}
