"""Reads the further columns that users' terms take by name."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastmetrics.basics import Array
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.inputs.arrays import count_rows, to_vector
from fastmetrics.inputs.frames import column_names
from fastmetrics.inputs.positions import Positions


def pick_columns(columns: Any, names: Iterable[str]) -> dict[str, Any]:
    """From a mapping or a frame, which may have others too."""
    known = columns if isinstance(columns, Mapping) else getattr(columns, "columns", None)
    known = () if known is None else column_names(columns) or known
    if absent := [name for name in names if name not in known]:
        raise InvalidArgumentError(
            f"A term takes {absent[0]!r}, but columns has {list(known) or 'nothing'}. Pass "
            f"columns={{{absent[0]!r}: values}}, or give that argument a default."
        )
    return {name: columns[name] for name in names}


def read_columns(
    columns: Any, names: Iterable[str], rows: int, positions: Positions | None = None
) -> dict[str, Array]:
    found = {}
    for key, data in pick_columns(columns, names).items():
        name = f"The column {key!r}"
        found[key] = to_vector(
            data if positions is None else positions.of_weights(data, name), name
        )
        if rows or len(found[key]):
            count_rows(range(rows), found[key], name.lower())
    return found
