"""Turns a workbook's sheet into delimited text, so that titles and blanks follow the same rules."""

import csv
import itertools
from pathlib import Path

from fastmetrics.cli.reading.dialects import HEADER_LINES
from fastmetrics.cli.reading.headers import Wanted
from fastmetrics.cli.reading.inputs import FileError, Input
from fastmetrics.cli.reading.packing import Unpacked
from fastmetrics.errors import require_extra


def _spelled(cell: object) -> object:
    """A workbook has only floats, also for a header such as 2024."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def sheet_as_text(file: Input, wanted: Wanted, sheet: str | None, option: str) -> Unpacked:
    """Of the sheet named; or else of the one that has the columns."""
    require_extra("report", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    def hits(name: str) -> int:
        own = book.get_sheet_by_name(name)
        rows = itertools.islice(own.iter_rows(), HEADER_LINES) if own.height else ()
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
            chosen = book.get_sheet_by_name(names[0] if sheet is None else sheet)
            with file.new_file("w", "utf-8") as copy:
                rows = chosen.iter_rows() if chosen.height else ()
                csv.writer(copy, delimiter="\t").writerows(map(_spelled, row) for row in rows)
    except CalamineError as error:
        raise FileError(f"{file.name} is not a workbook that can be read: {error}") from error
    return Unpacked(file._replace(path=Path(copy.name)))
