"""A digest is a few rows that read as all the data does, for data that is never whole in memory."""

from typing import Any

import numpy as np

from fastmetrics.catalogue.reading import has_fractions
from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.inputs.classes import encode

_MAX_EXAMPLES = 1 << 20


def _telling_rows(column: Array, name: str) -> Array:
    """Rows that show what a column holds: its extremes, a fraction, or else each distinct value."""
    flat, width = column.reshape(-1), column.size // len(column)
    picks = [flat.argmin(), flat.argmax()] if flat.dtype.kind in "fiub" else []
    if has_fractions(flat):
        return np.array([*picks, (np.floor(flat) != flat).argmax()]) // width
    classes, codes = encode(flat, name)
    examples = np.empty(len(classes), np.int64)
    examples[codes.astype(np.int64)] = np.arange(len(flat))
    return np.append(examples[:_MAX_EXAMPLES], np.array(picks, np.int64)) // width


def digest(parts: list[dict[Any, Array]]) -> dict[Any, Array]:
    """Of parts, or of their digests. Keys are "y_true" and, for each model, ``(name,)``."""
    keys = [key for key in parts[0] if key == "y_true" or isinstance(key, tuple)]
    columns = {
        key: parts[0][key] if len(parts) == 1 else np.concatenate([part[key] for part in parts])
        for key in keys
    }
    names = ["y_true" if key == "y_true" else "y_pred" for key in keys]
    rows = np.unique(np.concatenate(list(map(_telling_rows, columns.values(), names))))
    return {key: column[rows] for key, column in columns.items()}


def models_in(part: dict[Any, Array]) -> dict[Any, Array]:
    return {key[0]: data for key, data in part.items() if isinstance(key, tuple)}
