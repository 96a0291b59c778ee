"""Opens the files, and deals their rows to sides: the truth's own file, and each model's rows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fastmetrics.cli.reading.arrays import as_numpy
from fastmetrics.cli.reading.headers import MODEL, Wanted
from fastmetrics.cli.reading.inputs import FileError, Input
from fastmetrics.cli.reading.sources import Batch, Source
from fastmetrics.cli.reading.survey import refuse_missing
from fastmetrics.cli.reading.text import ReadingOptions
from fastmetrics.cli.reading.vocabulary import meaning

TRUTH_SIDE = "\0truth"
MAX_SIDES = 1000
_KNOWN = re.compile(
    r"(\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|pq|feather|arrow|ipc|xls[xmb]?|ods|snappy|gz|gzip"
    r"|zst|zstd|bz2|xz|zip))+$",
    re.IGNORECASE,
)


def _as_models(found: dict[str, list[Input]]) -> dict[str, list[Input]]:
    """Each path is a model; or, if there is one folder, each file or folder in it."""
    if len(found) == 1:
        ((top, files),) = found.items()
        found = {}
        for file in files:
            inside = Path(file.name).relative_to(top).parts[:1]
            found.setdefault(str(Path(top, *inside)), []).append(file)
    paths = [Path(os.path.abspath(name)) for name in found]
    shared = os.path.commonpath([path.parent for path in paths])
    for names in (
        [_KNOWN.sub("", path.name) for path in paths],
        [path.parent.name for path in paths],
        [str(path.relative_to(shared)) for path in paths],
    ):
        if len(set(names)) == len(names) and all(names):
            break
    return dict(zip(names, found.values(), strict=True))


class Sides:
    def __init__(self) -> None:
        self.sources: dict[str, list[Source]] = {}
        self._empty: list[Source] = []

    def add(
        self,
        found: dict[str, list[Input]],
        wanted: Wanted,
        options: ReadingOptions,
        side: str | None = "",
    ) -> None:
        """With no `side`, each file is one."""
        files = [file for own in found.values() for file in own]
        sheet = "--truth-sheet" if side == TRUTH_SIDE else "--sheet"
        for name, own in (_as_models(found) if side is None else {side: files}).items():
            sources = [Source(file, wanted, options, sheet) for file in own]
            self.sources[name] = [source for source in sources if source.places]
            self._empty += [source for source in sources if not source.places]
            if not self.sources[name]:
                raise FileError(f"{sources[0].name} is empty.")

    def files(self) -> dict[str, int]:
        """The rows of each file, once they were read."""
        found: dict[str, int] = {}
        for source in (*(each for own in self.sources.values() for each in own), *self._empty):
            found[source.name + " (predictions)" * (source.name in found)] = source.rows
        return found

    def batches(self) -> Iterator[Batch]:
        models: set[str] = set()
        for side, sources in self.sources.items():
            for batch in (batch for source in sources for batch in source.batches()):
                for own in _by_model(batch.of_side(side)):
                    models.add(own.side)
                    if len(models) > MAX_SIDES:
                        raise FileError(f"{own.source.name} takes the models past {MAX_SIDES:,}.")
                    yield own
            if not any(source.rows for source in sources):
                raise FileError(f"{sources[0].name} has no rows of data.")


def _by_model(batch: Batch) -> Iterator[Batch]:
    """Rows in long format, split by their column of models."""
    key = next((key for key in batch.columns if key.role == MODEL), None)
    if key is None:
        yield batch
        return
    coded = batch.columns[key].dictionary_encode("encode")
    names = [str(meaning(each, is_key=True)) for each in coded.dictionary.to_pylist()]
    codes = as_numpy(coded.indices)
    if "" in names:
        raise refuse_missing(batch, key, codes == names.index(""))
    del batch.columns[key]
    order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    for name, rows in zip(names, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=True):
        yield batch.of_side(name, rows)
