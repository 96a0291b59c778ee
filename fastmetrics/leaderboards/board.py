"""What `leaderboard` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastmetrics.display import BEST, TIED, Cell, Record, Style, Table, printable
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inference.tables import Comparisons, Significance
from fastmetrics.records import Records, footnotes, omitted

_MARKS = {BEST: "best", TIED: "can't be told from the best"}


def _cell(style: Style, record: Record, key: str = "value") -> Cell:
    mark = BEST if record["rank"] == 1 else TIED if record["tied_with_best"] else None
    return style.cell(record, key, mark)


class Grid(Records):
    """Each model on each data set, with what that data set's own runs or items show."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records

    def to_records(self) -> list[Record]:
        return [dict(record) for record in self._records]

    def table(self, style: Style, most: int | None = None) -> Table:
        by_model: dict[Any, list[Record]] = {}
        for record in self._records:
            by_model.setdefault(record["model"], []).append(record)
        has_bounds = any(record["low"] == record["low"] for record in self._records)
        style = style if has_bounds else style._replace(spread="none")
        rows = [
            [Cell.of(model), *(_cell(style, r) for r in own)] for model, own in by_model.items()
        ]
        header = ["model", *(printable(each["dataset"]) for each in next(iter(by_model.values())))]
        notes = omitted(len(rows), most) + footnotes(self._records)
        return Table("By data set", header, rows[:most], 1, notes, _MARKS)


class Heading(NamedTuple):
    metric: Any
    direction: int
    evidence: str
    method: str
    level: float
    resamples: int | None
    notes: list[str]


class Leaderboard(Records):
    """Models in order, best first, from `leaderboard`.

    `to_records()` gives dictionaries with the keys ``model``, ``value``, ``low``, ``high``,
    ``rank``, ``rank_low``, ``rank_high``, ``tied_with_best`` (None where there is no verdict),
    ``standard_error``, ``sd`` (over runs), ``n`` and ``note``; ``mean_rank`` over several data
    sets; and ``params`` for a search. `comparisons` has each pair, as `compare` gives them, and
    `method` a sentence for a paper.

    Over several data sets, `grid` has each model on each, `friedman` has ``statistic`` and
    ``pvalue``, and there is Nemenyi's `critical_difference`. Otherwise those are None.

    Examples
    --------
    >>> from fastmetrics import leaderboard
    >>> data = {"model": ["a", "b"] * 3, "seed": [0, 0, 1, 1, 2, 2], "value": [9, 5, 8, 4, 9, 6]}
    >>> [record["tied_with_best"] for record in leaderboard(data, run="seed", rng=0)]
    [True, False]
    """

    grid: Grid | None = None
    friedman: Significance | None = None
    critical_difference: float | None = None
    groups = None

    def __init__(self, records: list[Record], pairs: list[Record], heading: Heading) -> None:
        self._records, self._heading, self.method = records, heading, heading.method
        self.models, self.metrics = [record["model"] for record in records], [heading.metric]
        self.confidence_level, self.n_resamples = heading.level, heading.resamples
        self.comparisons = Comparisons(pairs, self)

    def to_records(self) -> list[Record]:
        return [dict(record) for record in self._records]

    def add_field(self, key: str, by_model: Mapping[Any, Any]) -> None:
        for record in self._records:
            record[key] = by_model[record["model"]]

    def __len__(self) -> int:
        return len(self._records)

    def method_title(self) -> str:
        metric, direction, evidence = self._heading[:3]
        better = "higher" if direction > 0 else "lower"
        return printable(f"{metric} ({better} is better): {len(self)} models on {evidence}")

    def table(self, style: Style, most: int | None = None) -> Table:
        records, notes = self._records[:most], [self.method, *map(printable, self._heading.notes)]
        spreads = [each["sd"] for each in (self.grid or self._records)]
        if style.spread == "sd" and not any(each == each for each in spreads):
            raise InvalidArgumentError(
                'spread="sd" is over runs, and there are none. Use "interval".'
            )
        ranks = [Cell(f"{r['rank']}", f"[{r['rank_low']}, {r['rank_high']}]") for r in records]
        if self.grid is None:
            header = ["model", printable(self.metrics[0]), "rank"]
            rows = [
                [Cell.of(r["model"]), _cell(style, r), c]
                for r, c in zip(records, ranks, strict=True)
            ]
        else:
            _, header, rows, *_ = self.grid.table(style, most)
            header = [*header, "mean", "mean rank", "rank"]
            for row, record, rank in zip(rows, records, ranks, strict=True):
                mean_rank = _cell(Style(2, spread="none"), record, "mean_rank")
                row += [style._replace(spread="none").cell(record), mean_rank, rank]
        units = [f"{'Higher' if self._heading.direction > 0 else 'Lower'} is better."]
        units += ["Values are percentages (%)."] * style.percent
        units += ["± is the standard deviation over runs."] * (style.spread == "sd")
        notes[0] = " ".join([*units, notes[0]])
        notes += omitted(len(self), most) + footnotes([*self._records, *(self.grid or ())])
        return Table(self.method_title(), header, rows, 1, notes, _MARKS)
