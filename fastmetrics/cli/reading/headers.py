"""Finds the columns that the user named among those of a file."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fastmetrics.cli.reading.inputs import FileError

TRUTH, PRED, VALUE, WEIGHT, TIME = "truth", "pred", "value", "weight", "time"
BY, PER, CLUSTER, ID, MODEL = "by", "per", "cluster", "id", "model"
CLASS_SEPARATORS = "_.:- "


class Key(NamedTuple):
    """A column as the user named it, for one purpose."""

    role: str
    name: str
    label: str | int = ""  # the class of one of a model's columns, or a place in its lists
    side: str = ""  # the model that a file, or a value of a column of models, stands for


class Wanted(NamedTuple):
    required: Sequence[Key]
    optional: Sequence[Key] = ()

    def excusing(self, names: Iterable[str]) -> "Wanted":
        excused = set(map(folded, names))
        given = [key for key in self.required if folded(key.name) in excused]
        return Wanted([key for key in self.required if key not in given], [*self.optional, *given])

    def matches(self, columns: Sequence[str]) -> dict[Key, dict[str, list[int]]]:
        """The columns that answer to each name, by the class that each is for, or else ""."""
        found = {}
        for same in (folded, str.strip):  # the exact spelling wins
            places: dict[str, list[int]] = {}
            for index, column in enumerate(columns):
                places.setdefault(same(column), []).append(index)
            for key in (*self.required, *self.optional):
                if same(key.name) in places:
                    found[key] = {"": places[same(key.name)]}
        taken = {index for own in found.values() for index in own[""]}
        for key in self.required:
            if key.role == PRED and key not in found:
                free = ((at, name) for at, name in enumerate(columns) if at not in taken)
                if len(by_class := _by_class(key.name, free)) > 1:
                    found[key] = by_class
        return found

    def hits(self, columns: Sequence[str]) -> tuple[int, int]:
        found = self.matches(named(columns))
        return sum(key in found for key in self.required), len(found)

    def located(self, columns: Sequence[str], where: str) -> dict[Key, int]:
        found, places = self.matches(columns), {}
        for key in self.required:
            if key not in found:
                raise _refuse_absent(key.name, columns, where)
        for key in (key for key in (*self.required, *self.optional) if key in found):
            for label, indices in found[key].items():
                if len(indices) > 1:
                    name = columns[indices[0]]
                    raise FileError(
                        f"{where} has {len(indices)} columns called {name!r}. Rename one."
                    )
                places[key._replace(label=label)] = indices[0]
        return places


def named(columns: Sequence[str]) -> list[str]:
    """A column without a name, such as an index, gets the one that pandas gives it."""
    return [name or f"Unnamed: {at}" for at, name in enumerate(columns)]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _by_class(stem: str, columns: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    """Such as p_cat and p_dog, or p0 and p1."""
    found: dict[str, list[int]] = {}
    for index, column in columns:
        start, rest = column.strip()[: len(stem)], column.strip()[len(stem) :]
        if rest and folded(start) == folded(stem):
            parted = rest[0] in CLASS_SEPARATORS
            if label := (
                rest[1:] if parted else rest * (rest.isdecimal() or stem[-1] in CLASS_SEPARATORS)
            ):
                found.setdefault(label.strip(), []).append(index)
    return found


def _refuse_absent(name: str, columns: Sequence[str], where: str) -> FileError:
    longer = [each for each in columns if folded(name) in folded(each)]
    nearest = difflib.get_close_matches(name, columns, n=1)
    shown = [repr(each[:60]) for each in columns[:12]] + ["..."] * (len(columns) > 12)
    hint = f"Its columns are {', '.join(shown)}."
    if nearest and len(longer) < 2:
        hint = f"Did you mean {nearest[0]!r}?"
    elif any(each.lstrip("-").replace(".", "").isdecimal() for each in columns):
        hint += " If it has no header, name its columns with --header."
    return FileError(f"{where} has no column {name!r}. {hint}")
