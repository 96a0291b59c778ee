"""From files of results to their leaderboard."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics.cli.layout import Found, reading_options
from fastmetrics.cli.reading.arrays import as_numpy
from fastmetrics.cli.reading.headers import VALUE, Key, Wanted
from fastmetrics.cli.reading.sides import Sides
from fastmetrics.cli.reading.sources import Batch
from fastmetrics.cli.reading.survey import Survey, refuse_missing
from fastmetrics.cli.reading.vocabulary import Fractional, Vocabulary
from fastmetrics.cli.task import note_on_lookalikes
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.inputs.containers import Categories
from fastmetrics.leaderboards.board import Leaderboard
from fastmetrics.leaderboards.entries import ROLES
from fastmetrics.leaderboards.leaderboard import leaderboard

_NAMES = "names"  # the role of every column but the values
_METRIC = Key(_NAMES, "metric")


def _values(survey: Survey, key: Key) -> Vocabulary | None:
    """Items that are right or wrong may say true and false."""
    labels = survey.labels[key]
    if not labels or any(isinstance(each, Fractional) for each in labels):
        return None
    return own if (own := Vocabulary(labels)).is_numeric else None


def _of_metric(batches: Iterator[Batch], metric: str | None) -> Iterator[Batch]:
    """The rows of other metrics may have blanks, or another unit."""
    seen: set[str] = set()
    for batch in batches:
        if metric is None:
            yield batch
            continue
        coded = batch.columns[_METRIC].dictionary_encode("encode")
        names = [str(each) for each in coded.dictionary.to_pylist()]
        seen.update(names)
        if metric in names:
            yield batch.of_side(
                batch.side, np.flatnonzero(as_numpy(coded.indices) == names.index(metric))
            )
    if metric is not None and metric not in seen:
        raise refuse_name(metric, seen, "score")


def rank(found: Found, options: argparse.Namespace) -> tuple[Leaderboard, dict[str, Any]]:
    """With the facts for its method."""
    names = {role: getattr(options, role) for role in ROLES}
    by_file, value = options.files_are == "models", Key(VALUE, options.value)
    named = [
        name
        for role, name in names.items()
        if name is not None and not (by_file and role == "model")
    ]
    keys, metric = [Key(_NAMES, name) for name in dict.fromkeys(named)], [_METRIC]
    wanted = Wanted([value, *keys, *metric]) if options.metric else Wanted([value, *keys], metric)
    sides = Sides()
    sides.add(found, wanted, reading_options(options), None if by_file else "")
    survey = Survey(
        lambda: _of_metric(sides.batches(), options.metric),
        lambda key: key != value,
        options.decimal,
        True,
    )
    vocabularies = {
        key: _values(survey, key) if key == value else Vocabulary(labels, True, literal=True)
        for key, labels in survey.labels.items()
    }
    parts: dict[Key, list[np.ndarray]] = {key: [] for key in vocabularies}
    owners, models = [], list(survey.heads)
    for batch in survey.batches(last_time=True):
        owners.append(np.full(len(batch.rows), models.index(batch.side)))
        for key, vocabulary in vocabularies.items():
            if key not in batch.columns:
                raise ValueError(f"only some files have the column {key.name!r}.")
            values, missing = survey.read(batch, key, vocabulary)
            if missing is not None:
                raise refuse_missing(batch, key, missing)
            parts[key].append(values)
    columns: dict[str, Any] = {}
    for key, own in vocabularies.items():
        values = np.concatenate(parts[key])
        columns[key.name] = values if own is None else own.decoded(values)
    if by_file:
        columns[options.model] = Categories(np.array(models, object), np.concatenate(owners))
    board = leaderboard(
        columns,
        value=options.value,
        better=options.better,
        test_share=options.test_share,
        metric=options.metric,
        confidence_level=options.confidence_level,
        n_resamples=options.resamples,
        rng=options.seed,
        **names,
    )
    notes = note_on_lookalikes(board.models, "models")
    return board, {"files": sides.files(), "seed": options.seed, "note": notes or None}
