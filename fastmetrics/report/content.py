"""What a report says, apart from any format."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastmetrics import __version__
from fastmetrics.evaluation.results import Results
from fastmetrics.inference.tables import Comparisons, Intervals, format_pvalue
from fastmetrics.records import footnotes, format_cell, format_number, printable

BEST, TIED, THIN = "best", "tied", "thin"
THIN_ROWS = 30
CONSTANT = "(constant)"
_CONSTANT_NOTE = f"{CONSTANT} always predicts the commonest class, the class shares or the mean."
Record = dict[str, Any]


class Cell(NamedTuple):
    text: str
    interval: str = ""
    mark: str | None = None


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    key_columns: int  # those that name a row
    notes: list[str]
    marks: dict[str, str]  # the meaning of each mark in use

    def in_parts(self, width: int) -> Iterator["Table"]:
        """Tables of up to `width` columns of values, each with the key columns."""
        keys = self.key_columns
        for start in range(keys, max(len(self.header), keys + 1), width):
            kept = [*range(keys), *range(start, min(start + width, len(self.header)))]
            rows = [[row[index] for index in kept] for row in self.rows]
            yield self._replace(header=[self.header[index] for index in kept], rows=rows)


def _text(value: Any) -> Cell:
    return Cell(printable(value))


def _estimate(record: Record, key: str, mark: str | None = None) -> Cell:
    if record.get("classes"):
        fields = [name for name in (key, "low", "high") if name in record]
        cells = [
            (label, _estimate({name: record[name].item(at) for name in fields}, key))
            for at, label in enumerate(record["classes"])
        ]
        return _text("; ".join(f"{label}: {c.text} {c.interval}".strip() for label, c in cells))
    if isinstance(record[key], float) and math.isnan(record[key]):
        return Cell("undefined")
    if bound := record.get("error_bound"):
        return Cell(format_cell(record[key]), f"±{bound:.1e}", mark)
    low, high = record.get("low"), record.get("high")
    if low is None or high is None:
        return Cell(format_cell(record[key]), "", mark)
    bounds = "[none]" if math.isnan(low) else f"[{format_number(low)}, {format_number(high)}]"
    return Cell(format_cell(record[key]), bounds, mark)


def _is_defined(record: Record) -> bool:
    return not isinstance(record["value"], float) or not math.isnan(record["value"])


@dataclass
class Report:
    overall: Results | None
    segments: Results | None = None
    comparisons: Comparisons | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # for the method
    constant: dict[Any, Any] = field(default_factory=dict)  # a constant prediction's values
    figures: list[tuple[str, str]] = field(default_factory=list)  # captions and SVG images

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

    def _leaderboard(self) -> Table:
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
            [_text(own[0]["model"]), *(_estimate(r, "value", r["standing"]) for r in own)]
            for own in by_model
        ]
        notes = footnotes(records)
        if self.constant:
            values = ({"value": self.constant.get(name, math.nan)} for name in main.metrics)
            rows.append([Cell(CONSTANT), *(_estimate(each, "value") for each in values)])
            notes.insert(0, _CONSTANT_NOTE)
        level = 1 - getattr(main, "confidence_level", 0.95)
        meanings = {
            BEST: "best",
            TIED: f"can't be told from the best (adjusted p above {level:.2g})",
        }
        marks = {
            mark: text
            for mark, text in meanings.items()
            if any(r["standing"] == mark for r in records)
        }
        return Table(
            "Leaderboard",
            ["model", *map(printable, main.metrics)],
            rows,
            1,
            notes,
            marks,
        )

    def _differences(self, comparisons: Comparisons) -> Table:
        records = comparisons.to_records()
        keys = [key for key in ("metric", "class", "group", "model", "other") if key in records[0]]
        rows = [
            [
                *(_text("" if record[key] is None else record[key]) for key in keys),
                _estimate(record, "difference"),
                *(Cell(format_pvalue(record, key)) for key in ("pvalue", "pvalue_adjusted")),
            ]
            for record in records
        ]
        notes = ["The difference is model minus other, on shared resamples.", *footnotes(records)]
        return Table(
            "Paired comparisons",
            [*keys, "difference", "p", "adjusted p"],
            rows,
            len(keys),
            notes,
            {},
        )

    def _segments(self, segments: Results) -> Table:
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
                        _text(own[0]["model"]),
                        *(_estimate(r, "value") for r in own),
                    ]
                )
        meaning = "thin: too few rows, clusters or members of a class to rely on"
        marks = {THIN: meaning} if any(record["thin"] for record in records) else {}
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

    def _method(self) -> Table:
        def shown(value: Any) -> str:
            return ", ".join(map(str, value)) if isinstance(value, list) else f"{value}"

        facts = {key: value for key, value in self.method().items() if value is not None}
        rows = [[Cell(key.replace("_", " ")), _text(shown(value))] for key, value in facts.items()]
        return Table("Method", ["item", "value"], rows, 2, [], {})

    def tables(self) -> list[Table]:
        tables = [] if self.overall is None else [self._leaderboard()]
        tables += [] if self.comparisons is None else [self._differences(self.comparisons)]
        tables += [] if self.segments is None else [self._segments(self.segments)]
        return [*tables, self._method()]
