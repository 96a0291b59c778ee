"""Turns a stream's values into dictionaries, lists, strings and numbers, and back.

This is a stored format. The tags, and the fields of the records that they name, may change only
with a new `saved.VERSION` and a migration.
"""

import base64
import datetime
import decimal
import math
from typing import Any

import numpy as np

from fastmetrics.engines.devices import on_host
from fastmetrics.evaluation.summaries import Outline, Summary
from fastmetrics.inputs.containers import Categories, is_sparse
from fastmetrics.inputs.groups import Keys
from fastmetrics.inputs.reading import Reading
from fastmetrics.states.confusion import Table
from fastmetrics.states.kept import KeptRows, Rows
from fastmetrics.states.rankings import KeptScores
from fastmetrics.states.ranks import KeptRanks
from fastmetrics.states.tallies import Entries, Tally

_RECORDS: dict[str, Any] = {
    "outline": Outline,
    "summary": Summary,
    "keys": Keys,
    "reading": Reading,
    "tally": Tally,
    "entries": Entries,
    "table": Table,
    "rows": Rows,
    "kept rows": KeptRows,
    "kept scores": KeptScores,
    "kept ranks": KeptRanks,
}
_TAGS = {kind: tag for tag, kind in _RECORDS.items()}
_IN_ISO_FORM: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _of_pandas(value: Any) -> dict[str, Any] | None:
    match type(value).__name__ if type(value).__module__.startswith("pandas") else None:
        case "Timestamp":
            zone = getattr(value.tz, "key", None) or getattr(value.tz, "zone", None)
            return {"timestamp": [value.isoformat(), zone]}
        case "Period":
            return {"period": [value.ordinal, value.freqstr]}
        case "Interval":
            return {"interval": to_plain([value.left, value.right, value.closed])}
        case "Timedelta":
            return {"duration": value.isoformat()}
    return None


def _of_array(array: np.ndarray) -> dict[str, Any]:
    if array.dtype.kind in "OT":
        return {"objects": [list(array.shape), to_plain(array.ravel().tolist())]}
    return {"array": [array.dtype.str, list(array.shape), _text(array.tobytes())]}


def to_plain(value: Any) -> Any:
    kind = type(value := on_host(value))
    if value is None or kind in (bool, str) or (kind is int and abs(value) < 2**63):
        return value
    if kind in (int, float):  # JSON has no NaN, and PyTorch no huge integers
        return value if kind is float and math.isfinite(value) else {kind.__name__: repr(value)}
    if kind is list:
        return [to_plain(each) for each in value]
    if kind in _TAGS:
        return {_TAGS[kind]: {field: to_plain(own) for field, own in value._asdict().items()}}
    if kind in (tuple, dict):
        return {kind.__name__: to_plain([*map(list, value.items())] if kind is dict else [*value])}
    if kind is Categories:
        return {"categories": to_plain([value.values, value.codes, value.ordered])}
    if isinstance(value, np.generic):
        return {"scalar": _of_array(np.asarray(value))}
    if isinstance(value, np.ndarray) or is_sparse(value):
        return _of_array(value if isinstance(value, np.ndarray) else value.toarray())
    if kind in _IN_ISO_FORM.values():
        return {kind.__name__: value.isoformat()}
    if kind is datetime.timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if kind in (bytes, decimal.Decimal):
        return {"bytes": _text(value)} if kind is bytes else {"decimal": str(value)}
    if found := _of_pandas(value):
        return found
    raise ValueError(
        f"{value!r} is a {kind.__name__}, which a saved state can't hold. For labels, keys and "
        "names, use numbers, strings or times."
    )


def _to_pandas(tag: str, content: Any) -> Any:
    import pandas

    if tag == "timestamp":
        instant = pandas.Timestamp(content[0])
        return instant.tz_convert(content[1]) if content[1] else instant
    if tag == "period":
        return pandas.Period(ordinal=content[0], freq=content[1])
    return pandas.Interval(*from_plain(content)) if tag == "interval" else pandas.Timedelta(content)


def _to_array(dtype: str, shape: list[int], text: str) -> np.ndarray:
    return np.frombuffer(bytearray(base64.b64decode(text, validate=True)), dtype).reshape(shape)


_READERS: dict[str, Any] = {
    "int": int,
    "float": float,
    "tuple": lambda items: tuple(from_plain(items)),
    "dict": lambda pairs: dict(from_plain(pairs)),
    "categories": lambda fields: Categories(*from_plain(fields)),
    "scalar": lambda array: from_plain(array)[()],
    "array": lambda fields: _to_array(*fields),
    "objects": lambda fields: np.fromiter(from_plain(fields[1]), object).reshape(fields[0]),
    "timedelta": lambda fields: datetime.timedelta(*fields),
    "bytes": base64.b64decode,
    "decimal": decimal.Decimal,
} | {tag: kind.fromisoformat for tag, kind in _IN_ISO_FORM.items()}


def from_plain(data: Any) -> Any:
    if isinstance(data, list):
        return [from_plain(each) for each in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag in _RECORDS:
        return _RECORDS[tag](**{field: from_plain(own) for field, own in content.items()})
    if tag in ("timestamp", "period", "interval", "duration"):
        return _to_pandas(tag, content)
    return _READERS[tag](content)
