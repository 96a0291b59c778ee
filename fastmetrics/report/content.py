"""What a report says, apart from any format."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastmetrics import __version__
from fastmetrics.display import BEST, THIN, TIED, Cell, Record, Style, Table, printable
from fastmetrics.evaluation.results import Results
from fastmetrics.inference.tables import Comparisons, Intervals
from fastmetrics.leaderboards.board import Leaderboard
from fastmetrics.records import footnotes

_MOST_PAIRS = 45  # that a leaderboard's report shows; its JSON has them all
THIN_ROWS = 30
CONSTANT = "(constant)"
_CONSTANT_NOTE = f"{CONSTANT} always predicts the commonest class, the class shares or the mean."


class Document(NamedTuple):
    """All that a format needs: `tables` for people, `records` for CSV, and `data` for JSON."""

    title: str
    summary: str
    tables: list[Table]
    records: list[Record]
    data: dict[str, Any]
    figures: Sequence[tuple[str, str]] = ()  # captions and SVG images


def _estimate(style: Style, record: Record, mark: str | None = None) -> Cell:
    """Values by class share the cell."""
    if not record.get("classes"):
        return style.cell(record, mark=mark)
    fields = [name for name in ("value", "low", "high") if name in record]
    cells = (
        f"{label}: {style.cell({name: record[name].item(at) for name in fields}).as_text(False)}"
        for at, label in enumerate(record["classes"])
    )
    return Cell.of("; ".join(cells))


def differences_table(comparisons: Comparisons, style: Style) -> Table:
    table = comparisons.table(style)
    notes = ["The difference is model minus other.", *table.notes]
    return table._replace(title="Paired comparisons", notes=notes)


def method_table(facts: dict[str, Any]) -> Table:
    rows = [
        [Cell(key.replace("_", " ")), Cell.of(each)]
        for key, value in facts.items()
        if value is not None
        for each in (_listed(value) if key == "files" else [", ".join(map(str, _listed(value)))])
    ]
    return Table("Method", ["item", "value"], rows, 2)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [f"{name}: {count:,} rows" for name, count in value.items()]
    return value if isinstance(value, list) else [value]


def of_leaderboard(
    board: Leaderboard, style: Style, facts: dict[str, Any] | None = None
) -> Document:
    method = {"description": board.method, **(facts or {}), "version": __version__}
    data = {
        "results": board.to_records(),
        "grid": board.grid and board.grid.to_records(),
        "comparisons": board.comparisons.to_records(),
        "friedman": board.friedman and board.friedman._asdict(),
        "critical_difference": board.critical_difference,
        "method": method,
    }
    tables = [board.table(style)._replace(title="Leaderboard")]
    if len(board.comparisons) <= _MOST_PAIRS:
        tables.append(differences_table(board.comparisons, style))
    tables.append(method_table({key: method[key] for key in list(method)[1:]}))
    records = (
        [{"dataset": None} | each for each in board] + list(board.grid)
        if board.grid
        else list(board)
    )
    return Document("Leaderboard", board.method_title(), tables, records, data)


def _is_defined(record: Record) -> bool:
    return not isinstance(record["value"], float) or not math.isnan(record["value"])


@dataclass
class Report:
    overall: Results | None
    segments: Results | None = None
    comparisons: Comparisons | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # for the method
    constant: dict[Any, Any] = field(default_factory=dict)  # a constant prediction's values
    notes: list[str] = field(default_factory=list)  # on the data
    segment_comparisons: Comparisons | None = None

    @property
    def main(self) -> Results:
        main = self.segments if self.overall is None else self.overall
        assert main is not None
        return main

    def method(self) -> dict[str, Any]:
        main = self.main
        method = {
            "task": main.task,
            "positive_class": main.pos_label,
            "rows": int(main.layout.rows.sum()),
        }
        method |= {"clusters": None, "resamples": 0, "seed": None}
        if isinstance(main, Intervals):
            method |= main.design | {
                "resamples": main.n_resamples,
                "confidence_level": main.confidence_level,
            }
        return method | self.facts | {"version": __version__}

    def _marked(self, records: list[Record]) -> list[Record]:
        """With `standing`: the best on each metric, and those that can't be told from it."""
        marked: list[Record] = [record | {"standing": None} for record in records]
        for metric in self.main.layout.metrics:
            rivals = [r for r in marked if r["metric"] == metric.name and _is_defined(r)]
            if metric.direction and len(rivals) > 1 and isinstance(rivals[0]["value"], float):
                best = max(rivals, key=lambda record: metric.direction * record["value"])
                for record in rivals:
                    if record["value"] == best["value"]:
                        record["standing"] = BEST
                    elif record.get("tied_with_best"):
                        record["standing"] = TIED
        return marked

    def overall_records(self) -> list[Record]:
        return [] if self.overall is None else self._marked(self.overall.to_records())

    def segment_records(self) -> list[Record]:
        records = [] if self.segments is None else self.segments.to_records()
        thin = {r["group"] for r in records if r["n"] < THIN_ROWS or np.any(r.get("n_undefined"))}
        if isinstance(self.segments, Intervals):
            thin.update(itertools.compress(self.segments.groups or (), self.segments.thin))
        return [record | {"thin": record["group"] in thin} for record in records]

    def _leaderboard(self, style: Style) -> Table:
        records, main = self.overall_records(), self.main
        by_model = [
            records[i : i + len(main.metrics)] for i in range(0, len(records), len(main.metrics))
        ]
        if (direction := main.layout.metrics[0].direction) and isinstance(
            records[0]["value"], float
        ):
            by_model.sort(
                key=lambda own: -direction * own[0]["value"] if _is_defined(own[0]) else math.inf
            )
        rows = [
            [Cell.of(own[0]["model"]), *(_estimate(style, r, r["standing"]) for r in own)]
            for own in by_model
        ]
        notes = [*map(printable, self.notes), *footnotes(records)]
        if self.constant:
            values = ({"value": self.constant.get(name, math.nan)} for name in main.metrics)
            rows.append([Cell(CONSTANT), *(_estimate(style, each) for each in values)])
            notes.insert(0, _CONSTANT_NOTE)
        level = 1 - getattr(main, "confidence_level", 0.95)
        meanings = {
            BEST: "best",
            TIED: f"can't be told from the best (adjusted p above {level:.2g})",
        }
        return Table(
            "Leaderboard", ["model", *map(printable, main.metrics)], rows, 1, notes, meanings
        )

    def _segments(self, segments: Results, style: Style) -> Table:
        records, groups, metrics = (
            self.segment_records(),
            len(segments.layout.rows),
            len(segments.metrics),
        )
        rows, keys = [], segments.key_names or ["group"]
        for group in range(groups):
            for start in range(group, len(records), groups * metrics):
                own = records[start : start + groups * metrics - group : groups]
                first, *others = (printable(own[0][key]) for key in keys)
                rows.append(
                    [
                        Cell(first, "", THIN if own[0]["thin"] else None),
                        *map(Cell, others),
                        Cell(f"{own[0]['n']:,}"),
                        Cell.of(own[0]["model"]),
                        *(_estimate(style, r) for r in own),
                    ]
                )
        marks = {THIN: "thin: too few rows, clusters or members of a class to rely on"}
        return Table(
            "Segments",
            [
                *map(
                    printable,
                    [*(segments.key_names or ["segment"]), "rows", "model", *segments.metrics],
                )
            ],
            rows,
            len(keys) + 2,
            footnotes(records),
            marks,
        )

    def document(self, style: Style) -> Document:
        tables = [] if self.overall is None else [self._leaderboard(style)]
        tables += [] if self.comparisons is None else [differences_table(self.comparisons, style)]
        tables += [] if self.segments is None else [self._segments(self.segments, style)]
        if self.segment_comparisons is not None:
            table = differences_table(self.segment_comparisons, style)
            tables.append(table._replace(title="Paired comparisons by segment"))
        records = self.overall_records() + self.segment_records()
        data = {
            "results": records,
            "comparisons": [*(self.comparisons or ()), *(self.segment_comparisons or ())],
            "constant": self.constant,
            "notes": self.notes,
            "method": self.method(),
        }
        tables.append(method_table(self.method()))
        return Document("Model report", self.main.title(), tables, records, data)
