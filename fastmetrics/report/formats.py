"""A report as text in each format. Users' names are escaped, so that they stay text."""

import base64
import csv
import io
import json
import math
import re
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

from fastmetrics.errors import require_extra
from fastmetrics.records import align
from fastmetrics.report.content import BEST, THIN, TIED, Cell, Record, Report, Table

_SIGNS = {BEST: "*", TIED: "=", THIN: "!"}
_COLUMNS_A_PAGE = 3  # of values with intervals, for the formats that can't scroll
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def _parts(table: Table) -> list[Table]:
    has_intervals = any(cell.interval for row in table.rows for cell in row)
    return list(table.in_parts(_COLUMNS_A_PAGE * (1 if has_intervals else 2)))


def terminal(report: Report) -> str:
    def text(cell: Cell, is_key: bool) -> str:
        joined, sign = f"{cell.text} {cell.interval}".rstrip(), _SIGNS.get(cell.mark or "", "")
        return f"{joined} {sign}".rstrip() if is_key else f"{sign} {joined}".lstrip()

    blocks = []
    for table in report.tables():
        keys = table.key_columns
        grids = [
            align(
                part.header,
                [[text(c, i < keys) for i, c in enumerate(row)] for row in part.rows],
                keys,
            )
            for part in _parts(table)
        ]
        notes = [f"{_SIGNS[mark]} {meaning}" for mark, meaning in table.marks.items()] + table.notes
        blocks.append("\n".join([table.title, "-" * len(table.title), "\n\n".join(grids), *notes]))
    return "\n\n".join(blocks) + "\n"


def _markdown_text(text: str) -> str:
    """Escapes what could start markup, a mention or a link. A word's inner underscores can't."""
    text = re.sub(
        r"[\\`*{}\[\]|~$#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]", r"\\\g<0>", text
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(report: Report) -> str:
    styles = {BEST: "**{}**", TIED: "{}†", THIN: "{}‡", None: "{}"}

    def text(cell: Cell) -> str:
        value = cell.text if re.fullmatch(r"-[\d.,e+-]+", cell.text) else _markdown_text(cell.text)
        return f"{styles[cell.mark].format(value)} {cell.interval}".rstrip()

    lines = []
    for table in report.tables():
        rule = ["---" if i < table.key_columns else "---:" for i in range(len(table.header))]
        grid = [map(_markdown_text, table.header), rule, *(map(text, row) for row in table.rows)]
        lines += [f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in grid), ""]
        notes = [
            styles[mark].format("Bold" * (mark == BEST)) + f": {meaning}."
            for mark, meaning in table.marks.items()
        ]
        lines += [
            line for note in (*notes, *map(_markdown_text, table.notes)) for line in (note, "")
        ]
    return "\n".join(lines)


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text).replace("--", "-{}-")


def latex(report: Report) -> str:
    styles = {BEST: r"\textbf{%s}", TIED: r"%s$^\dagger$", THIN: r"%s$^\ddagger$", None: "%s"}

    def text(cell: Cell, is_key: bool) -> str:
        value, interval = (
            each if is_key else re.sub(r"(?<!e)-", "$-$", each)
            for each in map(_latex_text, cell[:2])
        )
        return styles[cell.mark] % value + (rf" {{\scriptsize {interval}}}" if interval else "")

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in report.tables():
        keys = table.key_columns
        notes = [
            styles[mark] % ("Bold" * (mark == BEST)) + f": {meaning}."
            for mark, meaning in table.marks.items()
        ]
        caption = " ".join([f"{table.title}.", *notes, *map(_latex_text, table.notes[:2])])
        for part in _parts(table):
            for start in range(0, len(part.rows), 40):  # a float can't break across pages
                rows = [
                    [text(c, i < keys) for i, c in enumerate(row)]
                    for row in part.rows[start : start + 40]
                ]
                header, *body = (
                    " & ".join(row) + r" \\" for row in [map(_latex_text, part.header), *rows]
                )
                columns = "l" * keys + "r" * (len(part.header) - keys)
                lines += [
                    r"\begin{table}[htbp]",
                    r"\centering\footnotesize",
                    rf"\caption{{{caption}}}",
                ]
                lines += [
                    rf"\begin{{tabular}}{{{columns}}}",
                    r"\toprule",
                    header,
                    r"\midrule",
                    *body,
                ]
                lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _plain(value: Any) -> Any:
    """As JSON's own types, with null for what is not finite."""
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.number | np.bool_):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _results(report: Report) -> list[Record]:
    records = report.overall_records() + report.segment_records()
    order = ("model", "metric", "group")
    keys = [
        key
        for key in dict.fromkeys([*order, *records[0], *records[-1]])
        if key in records[0] or key in records[-1]
    ]
    return [{key: _plain(record.get(key)) for key in keys} for record in records]


def as_json(report: Report) -> str:
    comparisons = _plain(list(report.comparisons or ()))
    whole = {
        "results": _results(report),
        "comparisons": comparisons,
        "constant": _plain(report.constant),
        "method": _plain(report.method()),
    }
    return json.dumps(whole, indent=2, allow_nan=False) + "\n"


def as_csv(report: Report) -> str:
    def cell(value: Any) -> Any:
        # A spreadsheet would run text that starts like a formula.
        is_formula = isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", value)
        return f"'{value}" if is_formula else value

    records, text = _results(report), io.StringIO()
    rows = [map(cell, records[0]), *(map(cell, record.values()) for record in records)]
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def html(report: Report) -> str:
    require_extra("report", "jinja2")
    import jinja2

    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    figures = [
        (caption, base64.b64encode(svg.encode()).decode()) for caption, svg in report.figures
    ]
    return (
        template.render(summary=report.main.title(), tables=report.tables(), figures=figures) + "\n"
    )


RENDERERS: dict[str, Callable[[Report], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "latex": latex,
    "csv": as_csv,
    "json": as_json,
    "html": html,
}
