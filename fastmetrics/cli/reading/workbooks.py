"""Turns a workbook's sheet into delimited text, so that titles and blanks follow the same rules."""

import csv
from pathlib import Path
from typing import Any

from fastmetrics.cli.reading.dialects import HEADER_LINES
from fastmetrics.cli.reading.headers import Wanted
from fastmetrics.cli.reading.inputs import FileError, Input
from fastmetrics.cli.reading.packing import Unpacked
from fastmetrics.cli.reading.text import ReadingOptions
from fastmetrics.errors import require_extra


def _spelled(cell: object, mark: str = ".") -> object:
    """A workbook has only floats, also for a header such as 2024."""
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() else repr(cell).replace(".", mark)


def _rows(book: Any, name: str) -> list[list[Any]]:
    """A cell that is merged over several rows holds for them all."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def sheet_as_text(file: Input, wanted: Wanted, options: ReadingOptions, option: str) -> Unpacked:
    """Of the sheet named; or else of the one that has the columns."""
    require_extra("report", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    sheet, mark = options.sheet, options.decimal or "."

    def hits(name: str) -> int:
        rows = _rows(book, name)[:HEADER_LINES]
        return max((wanted.hits([str(_spelled(c)) for c in row])[0] for row in rows), default=-1)

    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise FileError(f"{file.name} has no sheet {sheet!r}. Its sheets are {names}.")
            if sheet is None and len(names) > 1:
                found = {name: hits(name) for name in names}
                names = [name for name in names if found[name] == max(found.values())]
                if len(names) > 1 and found[names[0]] == len(wanted.required):
                    raise FileError(
                        f"{file.name} has these columns in the sheets {names}. Choose "
                        f"one with {option}."
                    )
            rows = _rows(book, names[0] if sheet is None else sheet)
            with file.new_file("w", "utf-8") as copy:
                csv.writer(copy, delimiter="\t").writerows(
                    [_spelled(cell, mark) for cell in row] for row in rows
                )
    except CalamineError as error:
        raise FileError(f"{file.name} is not a workbook that can be read: {error}") from error
    return Unpacked(file._replace(path=Path(copy.name)))
