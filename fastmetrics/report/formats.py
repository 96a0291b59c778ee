"""A report as text in each format. Users' names are escaped, so that they stay text."""

import base64
import csv
import io
import json
import math
import re
import textwrap
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

from fastmetrics.display import BEST, THIN, TIED, Cell, Record, printable
from fastmetrics.errors import require_extra
from fastmetrics.report.content import Document

_TERMINAL_WIDTH, _PAGE_WIDTH, _PAGE_ROWS = 100, 96, 40  # in characters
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
    "±": r"$\pm$",
}


def terminal(document: Document) -> str:
    blocks = []
    for table in document.tables:
        grids = "\n\n".join(part.grid() for part in table.in_parts(_TERMINAL_WIDTH))
        notes = (
            textwrap.fill(each, _TERMINAL_WIDTH, break_on_hyphens=False)
            for each in table.footnotes()
        )
        blocks.append("\n".join([table.title, "-" * len(table.title), grids, *notes]))
    return "\n\n".join(blocks) + "\n"


def _markdown_text(text: str) -> str:
    """Escapes what could start markup, a mention or a link. A word's inner underscores can't."""
    text = re.sub(
        r"[\\`*{}\[\]|~$#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]", r"\\\g<0>", text
    )
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown(document: Document) -> str:
    styles = {BEST: "**{}**", TIED: "{}†", THIN: "{}‡", None: "{}"}

    def text(cell: Cell) -> str:
        value = cell.text if re.fullmatch(r"-[\d.,e+-]+", cell.text) else _markdown_text(cell.text)
        return f"{styles[cell.mark].format(value)} {cell.spread}".rstrip()

    lines = []
    for table in document.tables:
        rule = ["---" if i < table.key_columns else "---:" for i in range(len(table.header))]
        grid = [map(_markdown_text, table.header), rule, *(map(text, row) for row in table.rows)]
        lines += [f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in grid), ""]
        notes = [
            styles[mark].format("Bold" * (mark == BEST)) + f": {meaning}."
            for mark, meaning in table.used_marks().items()
        ]
        lines += [
            line for note in (*notes, *map(_markdown_text, table.notes)) for line in (note, "")
        ]
    return "\n".join(lines)


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text).replace("--", "-{}-")


def latex(document: Document) -> str:
    styles = {BEST: r"\textbf{%s}", TIED: r"%s$^\dagger$", THIN: r"%s$^\ddagger$", None: "%s"}

    def text(cell: Cell, is_key: bool) -> str:
        value, interval = (
            each if is_key else re.sub(r"(?<!e)-", "$-$", each)
            for each in map(_latex_text, cell[:2])
        )
        return styles[cell.mark] % value + (rf" {{\scriptsize {interval}}}" if interval else "")

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in document.tables:
        keys = table.key_columns
        notes = [
            styles[mark] % ("Bold" * (mark == BEST)) + f": {meaning}."
            for mark, meaning in table.used_marks().items()
        ]
        caption = " ".join([f"{table.title}.", *notes, *map(_latex_text, table.notes[:2])])
        for part in table.in_parts(_PAGE_WIDTH):
            for start in range(0, len(part.rows), _PAGE_ROWS):  # a float can't break across pages
                rows = [
                    [text(c, i < keys) for i, c in enumerate(row)]
                    for row in part.rows[start : start + _PAGE_ROWS]
                ]
                header, *body = (
                    " & ".join(row) + r" \\" for row in [map(_latex_text, part.header), *rows]
                )
                columns = "l" * keys + "r" * (len(part.header) - keys)
                lines += [
                    r"\begin{table}[htbp]",
                    r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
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
                caption = f"{table.title}, continued."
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


def _with_all_keys(records: list[Record]) -> list[Record]:
    seen = dict.fromkeys([*records[0], *records[-1]])
    keys = dict.fromkeys([*(key for key in ("model", "metric", "group") if key in seen), *seen])
    return [{key: _plain(record.get(key)) for key in keys} for record in records]


def as_json(document: Document) -> str:
    whole = document.data | {"results": _with_all_keys(document.data["results"])}
    return json.dumps(_plain(whole), indent=2, allow_nan=False) + "\n"


def as_csv(document: Document) -> str:
    def cell(value: Any) -> Any:
        # A spreadsheet would run text that starts like a formula.
        is_formula = isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", value)
        value = printable(value) if isinstance(value, str) else value
        return f"'{value}" if is_formula else value

    records, text = _with_all_keys(document.records), io.StringIO()
    rows = [map(cell, records[0]), *(map(cell, record.values()) for record in records)]
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def html(document: Document) -> str:
    require_extra("report", "jinja2")
    import jinja2

    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    figures = [
        (caption, base64.b64encode(svg.encode()).decode()) for caption, svg in document.figures
    ]
    return template.render(document._asdict(), figures=figures) + "\n"


RENDERERS: dict[str, Callable[[Document], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "latex": latex,
    "csv": as_csv,
    "json": as_json,
    "html": html,
}
