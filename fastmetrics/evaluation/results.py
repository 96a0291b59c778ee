"""Values by model, metric and group."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics.basics import Array, cached
from fastmetrics.display import Cell, Style, Table, printable
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import refuse_name
from fastmetrics.evaluation.requests import MetricInfo, Request
from fastmetrics.inputs.groups import Keys
from fastmetrics.policy import undefined
from fastmetrics.records import Records, footnotes, omitted

UNNAMED = "model"  # of predictions that came without a name
_FIELDS = frozenset(
    [
        "model",
        "other",
        "metric",
        "group",
        "class",
        "classes",
        "value",
        "difference",
        "low",
        "high",
        "standard_error",
        "method",
        "note",
        "n",
        "n_keys",
        "n_undefined",
        "error_bound",
        "pvalue",
        "pvalue_adjusted",
        "pvalue_floor",
        "tied_with_best",
        "standing",
        "thin",
    ]
)
UNSET: Any = type("Unset", (), {"__repr__": lambda _: "..."})()


class Layout(NamedTuple):
    """What was evaluated."""

    task: str
    positive: Any
    models: list[Any]
    metrics: list[MetricInfo]
    groups: Keys | None
    rows: Array  # in each group


def _index(what: str, wanted: Any, places: dict[Any, int]) -> int:
    if wanted is UNSET and len(places) == 1:
        return 0
    if wanted is UNSET:
        raise InvalidArgumentError(f"There are {len(places)} {what}s. Choose one with {what}=.")
    if wanted in places:
        return places[wanted]
    # Times of different types can be equal and still hash differently.
    if (found := next((place for key, place in places.items() if key == wanted), None)) is None:
        raise refuse_name(wanted, map(str, places), what)
    return found


def _count_undefined(values: Array) -> int:
    if values.size == 1:
        return type(value := values.item()) is float and value != value
    return int(np.count_nonzero(np.isnan(values))) if values.dtype.kind == "f" else 0


class Results(Records):
    """A long table of metric values, from `evaluate`, `Accumulator` or `bootstrap`.

    `to_records()` gives dictionaries with the keys ``model``, ``metric``, ``value`` and ``n``
    (rows), ``group`` when there are groups, and ``note`` when an average left out any part.
    Several key columns also come by their own names, and `per` adds ``n_keys``.
    Values by class are arrays, with their ``classes``; ``exact=False`` adds ``error_bound``.
    `bootstrap` adds ``low``, ``high``, ``standard_error``, ``method``, ``n_undefined`` and
    ``note``. `to_pandas()` gives the same as a frame, `to_dict()` numbers for a logger, and
    `value()` one number. `task` says what kind of task the data was read as, and `pos_label` which
    class was positive.

    Examples
    --------
    >>> from fastmetrics import evaluate
    >>> evaluate([0, 1, 1, 1], [0, 1, 1, 0], "accuracy").to_records()
    [{'model': 'model', 'metric': 'accuracy', 'value': 0.75, 'n': 4}]
    """

    def __init__(self, layout: Layout, columns: dict[str, list[Array]]) -> None:
        # A column has one (models, groups) array for each metric.
        self.layout, self.columns = layout, columns
        self.task, self.pos_label, self.models = layout[:3]

    @cached
    def metrics(self) -> list[Any]:
        return [metric.name for metric in self.layout.metrics]

    @cached
    def groups(self) -> list[Any] | None:
        return None if self.layout.groups is None else self.layout.groups.listed()

    @cached
    def _places(self) -> dict[str, dict[Any, int]]:
        keys = {"metric": self.metrics, "model": self.models, "group": self.groups or []}
        return {what: {key: place for place, key in enumerate(own)} for what, own in keys.items()}

    @cached
    def key_names(self) -> list[str]:
        """Those of several key columns, as records have them."""
        names: list[str] = []
        for name in self.layout.groups.names if self.layout.groups else ():
            while name in _FIELDS or name in names:
                name = f"group_{name}"
            names.append(name)
        return names

    def group_fields(self, group: int) -> dict[str, Any]:
        key = (self.groups or [])[group]
        return {"group": key} | {name: key[at] for at, name in enumerate(self.key_names)}

    def __len__(self) -> int:
        return len(self.models) * len(self.metrics) * len(self.layout.rows)

    def _keys(self) -> dict[str, list[Any]]:
        groups, metrics = len(self.layout.rows), len(self.metrics)
        keys = {
            "model": [model for model in self.models for _ in range(metrics * groups)],
            "metric": [metric for metric in self.metrics for _ in range(groups)] * len(self.models),
        }
        if self.groups is not None:
            keys["group"] = self.groups * (len(self.models) * metrics)
            keys |= {
                name: [key[at] for key in keys["group"]] for at, name in enumerate(self.key_names)
            }
        return keys

    def _flat(self) -> dict[str, list[Any]]:
        flat = {
            name: np.stack(each, axis=1).ravel().tolist() for name, each in self.columns.items()
        }
        sizes = self.layout.rows.tolist() * (len(self.models) * len(self.metrics))
        return {**self._keys(), "value": flat.pop("value"), "n": sizes, **flat}

    def to_records(self) -> list[dict[str, Any]]:
        flat = self._flat()
        return [dict(zip(flat, row, strict=True)) for row in zip(*flat.values(), strict=True)]

    def to_dict(self) -> dict[str, float]:
        """``{name: float}``, for a logger. Curves and tables, which are no numbers, are left out.

        A name is ``model/metric/group/class``, with only the parts that there are.
        """
        named: dict[str, float] = {}
        for record in self.to_records():
            parts = [record[key] for key in ("model", "metric", "group") if key in record]
            stem, value = "/".join(map(str, parts[self.models == [UNNAMED] :])), record["value"]
            pairs = [(stem, value)] if type(value) is float else []
            if record.get("classes"):
                by_class = zip(record["classes"], value.tolist(), strict=True)
                pairs = [(f"{stem}/{label}", each) for label, each in by_class]
            if clashing := [name for name, _ in pairs if name in named]:
                raise ValueError(f"Two values would be logged as {clashing[0]!r}. Rename one.")
            named.update(pairs)
        return named

    def metric_index(self, metric: Any) -> int:
        if isinstance(metric, str) and metric in self.metrics:
            return self.metrics.index(metric)
        try:
            request = Request(metric)
        except InvalidArgumentError:
            return _index("metric", metric, self._places["metric"])
        identities = [info.identity for info in self.layout.metrics]
        if request.definition and request.identity in identities:
            return identities.index(request.identity)
        return _index("metric", request.name, self._places["metric"])

    def _place(self, metric: Any, model: Any, group: Any) -> tuple[int, tuple[int, int]]:
        if self.groups is None and group is not UNSET and group is not None:
            raise InvalidArgumentError("There are no groups: the rows were scored without by=.")
        where = 0 if self.groups is None else _index("group", group, self._places["group"])
        return self.metric_index(metric), (_index("model", model, self._places["model"]), where)

    def value(self, metric: Any, *, model: Any = UNSET, group: Any = UNSET) -> Any:
        """One value. `model` and `group` are needed where there are several."""
        values = self.columns["value"]
        if model is group is UNSET and type(metric) is str and values[0].size == 1:
            for index, known in enumerate(self.layout.metrics):  # as in the loop of a search
                if known.name == metric:
                    return values[index].item()
        index, place = self._place(metric, model, group)
        return self.columns["value"][index].item(place)

    def warned(self) -> Self:
        """Give one warning for all the undefined values."""
        values = self.columns["value"]
        if any(counts := list(map(_count_undefined, values))):
            listed = ", ".join(
                f"{name}" + f" ({count:,} of {values[0].size:,})" * (values[0].size > 1)
                for name, count in zip(self.metrics, counts, strict=True)
                if count
            )
            undefined(
                np.nan,
                f"Undefined, and so NaN: {listed}. The usual causes are a missing class, a class "
                "that is never predicted, a constant target or too few rows.",
            )
        return self

    def _cell(self, style: Style, metric: int, place: tuple[int, ...] | None) -> Cell:
        """`place` is a model and a group, and for a value by class, its position."""
        if place is None:
            return Cell("")
        fields = {key: own[metric].item(place[:2]) for key, own in self.columns.items()}
        if place[2:]:
            fields = {k: v.item(place[2]) for k, v in fields.items() if isinstance(v, np.ndarray)}
        return style.cell(fields)

    def _lines(self) -> Iterator[tuple[int, int, Any, list[tuple[int, ...] | None]]]:
        """For each printed line: its model, group and class, and the place of each metric."""
        by_metric = self.columns.get("classes", [None] * len(self.metrics))
        for place in np.ndindex(len(self.models), len(self.layout.rows)):
            listed = [own if own is None else own.item(place) for own in by_metric]
            if None in listed:
                yield place[0], place[1], "", [place if own is None else None for own in listed]
            found = [{label: at for at, label in enumerate(own or ())} for own in listed]
            for label in dict.fromkeys(itertools.chain(*found)):
                own = [(*place, each[label]) if label in each else None for each in found]
                yield place[0], place[1], label, own

    def title(self) -> str:
        positive = "" if self.pos_label is None else f", positive class {self.pos_label!r}"
        title = f"{self.task.capitalize()}{positive}, {int(self.layout.rows.sum()):,} rows"
        if "n_keys" in self.columns:
            title += f", means over {self.columns['n_keys'][0][0].sum():,} keys"
        return printable(title)

    def table(self, style: Style, most: int | None = None) -> Table:
        groups, sizes, by_class = self.groups, self.layout.rows, "classes" in self.columns
        names = [] if groups is None else self.key_names or ["group"]
        rows = [
            [
                Cell.of(self.models[model]),
                *(Cell.of(self.group_fields(group)[name]) for name in names),
                *[Cell.of(label)] * by_class,
                *[Cell(f"{sizes[group]:,}")] * bool(names),
                *(self._cell(style, *each) for each in enumerate(places)),
            ]
            for model, group, label, places in itertools.islice(self._lines(), most)
        ]
        keys = ["model", *names, *["class"] * by_class]
        header = list(map(printable, [*keys, *["n"] * bool(names), *self.metrics]))
        lines = sum(1 for _ in self._lines()) if by_class else len(self.models) * len(sizes)
        notes = footnotes(self.to_records()) if "note" in self.columns else []
        return Table(self.title(), header, rows, len(keys), omitted(lines, most) + notes)
