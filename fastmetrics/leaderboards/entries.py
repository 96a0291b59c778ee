"""Reads a long table of results, and refuses it unless all models had the same cases."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.groups import Groups
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.inputs.arrays import count_rows, to_vector
from fastmetrics.inputs.frames import column_names, frame_columns
from fastmetrics.inputs.groups import read_groups, shared_within, subdivided
from fastmetrics.records import Records

ROLES = ("model", "dataset", "run", "item", "cluster")
_NOUNS = {"dataset": "data set"}


def columns_of(data: Any) -> Mapping[Any, Any]:
    """From a frame, a mapping of columns, our results, or a list of records."""
    data = data.to_records() if isinstance(data, Records) else data
    if isinstance(data, Mapping):
        return data
    if isinstance(data, list) and data and all(isinstance(each, Mapping) for each in data):
        return {key: [each.get(key) for each in data] for key in data[0]}
    if (columns := frame_columns(data)) is None:
        raise InvalidArgumentError(
            f"data is a {type(data).__name__}, but must be a long frame, a mapping of columns, "
            "records, or a fitted search."
        )
    names = column_names(data) or getattr(getattr(data, "dtype", None), "names", None)
    names = names or range(len(columns))
    if len(found := dict(zip(names, columns, strict=True))) < len(columns):
        raise ValueError("Two columns of data have one name. Give each its own.")
    return found


class Factor(NamedTuple):
    """The distinct `keys` of one column, in the order to show them, and each row's."""

    keys: list[Any]
    codes: Array

    @classmethod
    def of(cls, column: Any, rows: int, name: str) -> "Factor":
        keys, groups = read_groups(column, rows, name)
        listed, order = keys.listed(), keys.shown_order()
        if order is None:
            return cls(listed, groups.codes)
        return cls([listed[at] for at in order], np.argsort(order)[groups.codes])

    @property
    def groups(self) -> Groups:
        return Groups(len(self.keys), self.codes)

    def of_rows(self, rows: Array) -> "Factor":
        used, groups = read_groups(self.codes[rows], len(rows), "data")
        return Factor([self.keys[at] for at in used.values.tolist()], groups.codes)


def _some(keys: Sequence[Any]) -> str:
    return ", ".join(map(repr, keys[:5])) + f" and {len(keys) - 5:,} more" * (len(keys) > 5)


class Entries(NamedTuple):
    """`factors` has those of the `ROLES` that were named."""

    values: Array
    factors: dict[str, Factor]
    where: str = ""  # for messages

    @classmethod
    def read(cls, columns: Mapping[Any, Any], value: Any, names: Mapping[str, Any]) -> "Entries":
        given = [value, *(name for name in names.values() if name is not None)]
        for name in given:
            if name not in columns:
                raise refuse_name(name, map(str, columns), "column")
            if given.count(name) > 1 and not names["item"] == names["cluster"] == name:
                raise InvalidArgumentError(f"The column {name!r} is named for two roles.")
        values = to_vector(columns[value], f"The column {value!r}").astype(np.float64, copy=False)
        rows = count_rows(values, values, "its keys", "data")
        factors = {
            role: Factor.of(columns[name], rows, f"The column {name!r}")
            for role, name in names.items()
            if name is not None
        }
        entries = cls(values, factors)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise ValueError(
                f"{value!r} is {values[bad[0]]} for {entries.described(bad[0])}"
                f"{f', and is not finite in {len(bad) - 1:,} more rows' * (len(bad) > 1)}. Fill it "
                "in, or drop that case for every model."
            )
        if len(factors["model"].keys) < 2:
            raise ValueError("data has one model, but a leaderboard needs two or more.")
        entries.require_no_repeats()
        return entries

    def described(self, row: int) -> str:
        return ", ".join(
            f"{_NOUNS.get(role, role)} {own.keys[own.codes[row]]!r}"
            for role, own in self.factors.items()
        )

    def _cells(self, *roles: str) -> Groups:
        found = [self.factors[role].groups for role in roles if role in self.factors]
        return next(reversed(list(itertools.accumulate(found, lambda a, b: subdivided(a, b)[0]))))

    def require_no_repeats(self) -> None:
        if "cluster" in self.factors and "item" not in self.factors:
            return  # a cluster's rows are its items
        cells = self._cells("model", "dataset", "run", "item")
        if cells.count < len(self.values):
            row = int((cells.sizes[cells.codes] > 1).argmax())
            unnamed = " or ".join(f"{role}=" for role in ROLES[1:4] if role not in self.factors)
            remedy = (
                f"Name the column that tells them apart with {unnamed}, or drop"
                if unnamed
                else "Drop"
            )
            raise ValueError(
                f"{len(self.values) - cells.count:,} rows are repeated, such as that of "
                f"{self.described(row)}. {remedy} the repeats."
            )

    def _refuse_absent(self, who: str, role: str, absent: Array, lacking: int) -> ValueError:
        keys, noun = self.factors[role].keys, _NOUNS.get(role, role)
        more = f" {lacking - 1:,} more lack some too." * (lacking > 1)
        return ValueError(
            f"{who}{self.where} lacks {len(absent):,} of {len(keys):,} {noun}s: "
            f"{_some([keys[at] for at in absent])}.{more} A mean over fewer can't be compared: add "
            f"those rows, or drop those {noun}s for every model."
        )

    def require_crossed(self, role: str) -> None:
        """That every model has every key of `role`."""
        models, other = self.factors["model"], self.factors[role]
        seen = np.zeros((len(models.keys), len(other.keys)), bool)
        seen[models.codes, other.codes] = True
        if len(lacking := np.flatnonzero(~seen.all(axis=1))):
            who, absent = f"Model {models.keys[lacking[0]]!r}", np.flatnonzero(~seen[lacking[0]])
            raise self._refuse_absent(who, role, absent, len(lacking))

    def by_dataset(self) -> Iterator[tuple[Any, "Entries"]]:
        self.require_crossed("dataset")
        (keys, codes), rest = self.factors["dataset"], dict(self.factors)
        del rest["dataset"]
        order = np.argsort(codes, kind="stable")
        for key, rows in zip(keys, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=True):
            factors = {role: own.of_rows(rows) for role, own in rest.items()}
            yield key, Entries(self.values[rows], factors, f", on data set {key!r},")

    def _numbered_within_clusters(self) -> "Entries":
        """Without their names, a cluster's items are paired in order. Only its sum matters."""
        cells, clusters = self._cells("model", "run", "cluster"), self.factors["cluster"]
        order, place = np.argsort(cells.codes, kind="stable"), np.empty(len(self.values), np.int64)
        place[order] = np.arange(len(order)) - (cells.sizes.cumsum() - cells.sizes).repeat(
            cells.sizes
        )
        items, joint = subdivided(clusters.groups, Groups(width := int(place.max()) + 1, place))
        keys = [(clusters.keys[at // width], at % width + 1) for at in joint.tolist()]
        return self._replace(factors=self.factors | {"item": Factor(keys, items.codes)})

    def scores(self, by_fold: bool) -> "Scores":
        if "cluster" in self.factors and "item" not in self.factors:
            return self._numbered_within_clusters().scores(by_fold)
        factors, fits = self.factors, self._cells("model", "run")
        firsts = np.empty(fits.count, np.int64)
        firsts[fits.codes] = np.arange(len(self.values))
        owners = factors["model"].codes[firsts].astype(np.int64)
        if by_fold:
            self.require_crossed("run")
        if "item" not in factors or by_fold:
            if "item" in factors:  # each fold has its own items
                folded, joint = subdivided(factors["run"].groups, factors["item"].groups)
                width, names = len(factors["item"].keys), factors["item"].keys
                paired = Factor([names[at % width] for at in joint.tolist()], folded.codes)
                self._replace(factors=factors | {"item": paired}).require_crossed("item")
            return Scores(
                (np.bincount(fits.codes, self.values) / fits.sizes)[:, None], owners, None
            )
        items, clusters = factors["item"], None
        if len(lacking := np.flatnonzero(fits.sizes < len(items.keys))):
            row, own = firsts[lacking[0]], items.codes[fits.codes == lacking[0]]
            fit = self._replace(factors={k: factors[k] for k in ("model", "run") if k in factors})
            absent = np.setdiff1d(np.arange(len(items.keys)), own)
            raise self._refuse_absent("M" + fit.described(row)[1:], "item", absent, len(lacking))
        matrix = np.empty((fits.count, len(items.keys)))
        matrix[fits.codes, items.codes] = self.values
        if (
            "cluster" in factors
            and (clusters := shared_within(factors["cluster"].codes, items.groups)) is None
        ):
            raise ValueError(
                "An item lies in several clusters. Give each item one name and one cluster."
            )
        return Scores(matrix, owners, clusters)


class Scores(NamedTuple):
    """`values` has a row for each model and run, in that order, and a column for each item."""

    values: Array
    owners: Array  # the model of each row
    clusters: Array | None  # of each item

    def by_model(self) -> list[Array]:
        return np.split(self.values, np.bincount(self.owners).cumsum()[:-1])
