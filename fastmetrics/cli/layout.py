"""How a report's files fit together: as parts, as models, or as predictions beside their truth."""

import argparse
import collections
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy
from fastmetrics.cli.reading.cells import as_ids
from fastmetrics.cli.reading.headers import (
    BY,
    CLUSTER,
    ID,
    MODEL,
    PER,
    PRED,
    TIME,
    TRUTH,
    WEIGHT,
    Key,
    Wanted,
)
from fastmetrics.cli.reading.inputs import FileError, Input
from fastmetrics.cli.reading.joins import ABSENT, AT_ODDS, EXTRA, REPEATED, Join
from fastmetrics.cli.reading.sides import TRUTH_SIDE, Sides
from fastmetrics.cli.reading.sources import Batch, Source
from fastmetrics.cli.reading.survey import Survey, refuse_missing
from fastmetrics.cli.reading.text import ReadingOptions

_BY_CHANCE = 30  # fewer rows than this may well have the same truth in two parts
Found = dict[str, list[Input]]


def reading_options(options: argparse.Namespace) -> ReadingOptions:
    return ReadingOptions(
        options.encoding, options.header, options.quotes, options.sheet, options.decimal
    )


def _require_two_columns(source: Source, truth: Source, options: argparse.Namespace) -> None:
    own = truth.name_of(Key(TRUTH, options.truth))
    same = Path(source.name).resolve() == Path(truth.name).resolve()
    same &= source is truth or options.sheet == options.truth_sheet
    if same and own in (source.name_of(key) for key in source.places if key.role == PRED):
        raise FileError(
            f"{source.name}: the column {own!r} is both the truth and a prediction. If the truth "
            "is in a file of its own, name that with --truth-file, and the rows' ids with --id."
        )


def open_sides(found: Found, truth_files: Found | None, options: argparse.Namespace) -> Sides:
    resampled = options.resamples != 0
    single = {PER: options.per, WEIGHT: options.weight}
    single |= {CLUSTER: options.cluster, TIME: options.time} if resampled else {}
    truth, ids = Key(TRUTH, options.truth), [Key(ID, name) for name in options.id]
    others = [Key(BY, name) for name in options.by]
    others += [Key(role, name) for role, name in single.items() if name is not None]
    own = [Key(PRED, name) for name in options.pred]
    own += [Key(MODEL, options.model_column)] if options.model_column else []
    sides, reading = Sides(), reading_options(options)
    if truth_files is None:
        required = [truth, *own, *others, *ids]
    else:
        its_own = reading._replace(sheet=options.truth_sheet, header=None)
        sides.add(truth_files, Wanted([truth, *ids], others), its_own, TRUTH_SIDE)
        required = [
            *own,
            *(k for k in others if k not in sides.sources[TRUTH_SIDE][0].places),
            *ids,
        ]
    sides.add(found, Wanted(required), reading, None if options.files_are == "models" else "")
    for side, sources in sides.sources.items():
        for source in sources if side != TRUTH_SIDE else ():
            for other in sides.sources.get(TRUTH_SIDE, [source]):
                _require_two_columns(source, other, options)
    return sides


class _Fingerprint:
    """Of a column: `digest` depends on its order, and `total` does not."""

    def __init__(self) -> None:
        self.digest, self.total = hashlib.sha256(), 0
        self.ends: set[int] = set()

    def add(self, values: np.ndarray) -> None:
        bits = values.astype(np.float64).view(np.uint64)
        self.digest.update(bits.data)
        self.total = (self.total + int(((bits ^ bits >> np.uint64(31)) ** 3).sum())) % 2**64
        self.ends.update((int(bits.min()), int(bits.max())))


def require_parts(
    sources: list[Source],
    survey: Survey,
    truth_of: Callable[[Batch], np.ndarray],
    in_any_order: bool,
) -> None:
    """Refuse files with the same truth, which are more likely models than parts."""
    sizes = collections.Counter(source.rows for source in sources)
    compared = (
        s for s in sources if sizes[s.rows] > 1 and (s.rows >= _BY_CHANCE or len(sizes) == 1)
    )
    prints = {source: _Fingerprint() for source in compared}
    for batch in survey.batches() if prints else ():
        if batch.source in prints:
            prints[batch.source].add(truth_of(batch))
    same: dict[object, list[Source]] = {}
    for source, own in prints.items():
        if len(own.ends) > 1:  # parts that were split by class share their one value
            same.setdefault(own.total if in_any_order else own.digest.digest(), []).append(source)
    for key, (first, second, *_) in (each for each in same.items() if len(each[1]) > 1):
        if first.rows >= _BY_CHANCE or len(same[key]) == len(sources):
            raise FileError(
                f"{first.name} and {second.name} have the same truth. If each file is a model, "
                "pass --files models; if they are parts of one test set, --files parts."
            )


def ids_of(batch: Batch, survey: Survey, earlier: int) -> list[pa.Array]:
    """Without columns of ids, a row's is its number, after the `earlier` rows of its side."""
    found = []
    for key, array in batch.columns.items():
        if key.role != ID:
            continue
        ids = as_ids(array)
        if key in survey.text_ids:
            ids = ids.cast(pa.string())
            blank = as_numpy(array.is_null(nan_is_null=True))
            if blank.any() or (blank := as_numpy(pc.binary_length(ids)) == 0).any():
                raise refuse_missing(batch, key, blank)
        found.append(ids)
    return found or [as_arrow(np.arange(earlier + 1, earlier + len(batch.rows) + 1))]


def require_joined(join: Join, survey: Survey, options: argparse.Namespace) -> list[str]:
    """Refuse what the join found wrong, or else say what it left out."""
    heads, noun, found = list(survey.heads.values()), "id" if options.id else "row", []
    faults = {
        REPEATED: "repeats {}",
        ABSENT: "lacks {}",
        EXTRA: "has {} that the truth lacks",
        AT_ODDS: f"differs from the other models in {join.at_odds!r} for {{}}",
    }
    for fault, side in sorted(join.counts, key=lambda each: list(faults).index(each[0])):
        count = join.counts[fault, side]
        head, shown = heads[side], ", ".join(map(repr, join.examples[fault, side]))
        is_long = options.model_column and head.side != TRUTH_SIDE
        who = f"{head.source.name}, model {head.side!r}," if is_long else head.source.name
        what = faults[fault].replace("{}", f"{count:,} {noun}{'s' * (count > 1)}")
        found.append(f"{who} {what}: {shown}{', ...' * (count > len(join.examples[fault, side]))}.")
    kinds = {fault for fault, _ in join.counts}
    if kinds and not options.id:
        remedy = "The files' rows are paired in order. Name a column of ids with --id."
    elif REPEATED in kinds:
        remedy = "An id must come once for each model."
        if options.files_are != "models" and not options.model_column:
            remedy += " If these are several models, pass --files models or --model-column."
    elif AT_ODDS in kinds:
        remedy = "It must be the same for all."
    elif kinds and options.missing != "drop":
        remedy = "To score the ids that all have, pass --missing drop."
    else:
        return found[:10]
    raise FileError(" ".join([*found[:6], remedy]))
