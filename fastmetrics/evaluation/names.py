"""The names by which tables know the metrics."""

import contextlib
import difflib
from collections.abc import Iterable
from typing import Any

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.metrics.definition import METRIC_NAMES, METRICS, SHORT_NAMES, Metric

_LISTS = {"metric": "fastmetrics.get_metric_names()", "scorer": "fastmetrics.get_scorer_names()"}


def get_metric_names() -> list[str]:
    """The names that `evaluate`, `Accumulator`, `bootstrap` and `compare` take.

    ``@`` after a name gives the metric its cut, as in ``"top_k_accuracy@5"`` and ``"ndcg@10"``.

    Examples
    --------
    >>> {"roc_auc", "auc", "f1_macro", "miou"} <= set(get_metric_names())
    True
    """
    return sorted({*METRIC_NAMES, *(name.removesuffix("@") for name in SHORT_NAMES)})


def refuse_name(name: Any, known: Iterable[str], what: str = "metric") -> InvalidArgumentError:
    known, wanted = list(known), str(name).lower().removeprefix("neg_")
    meant = SHORT_NAMES.get(wanted) or METRIC_NAMES.get(wanted)
    nearest = [
        each for each in known if meant and METRIC_NAMES.get(each.removeprefix("neg_")) == meant
    ]
    nearest = nearest[:1] or difflib.get_close_matches(str(name).lower(), known, n=3, cutoff=0.75)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    where = f"{_LISTS[what]} lists them all" if what in _LISTS and len(known) > 50 else None
    where = where or f"There are {', '.join(map(repr, known[:8]))}{', ...' * (len(known) > 8)}"
    return InvalidArgumentError(f"There is no {what} named {name!r}.{hint} {where}.")


def _cut(name: str, text: str) -> float:
    with contextlib.suppress(ValueError):
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if text.isdecimal() else float(text)
    raise InvalidArgumentError(f"In {name!r}, @ must be followed by a number, such as 5 or 1%.")


def look_up(name: str) -> tuple[Metric, dict[str, Any]]:
    """The metric, and the options that its name sets."""
    stem, has_cut, text = name.partition("@")
    found = SHORT_NAMES.get(stem + has_cut) or METRIC_NAMES.get(stem) or SHORT_NAMES.get(stem)
    if found is None:
        if name.startswith("neg_") and stem[4:] in get_metric_names():
            raise InvalidArgumentError(
                f"Values keep their natural sign here: write {name[4:]!r}, not {name!r}."
            )
        raise refuse_name(stem, get_metric_names())
    metric, options = found
    if not has_cut:
        return metric, dict(options)
    if metric.cut is None:
        cut = ", ".join(key.removesuffix("_score") for key, each in METRICS.items() if each.cut)
        raise InvalidArgumentError(f"{stem} has no cut to set with @. These have one: {cut}.")
    return metric, {**options, metric.cut: _cut(name, text)}
