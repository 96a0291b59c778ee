"""A stream as plain, versioned data, for checkpoints and for other processes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation import summaries
from fastmetrics.evaluation.plain_data import from_plain, to_plain
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.streams import Stream
from fastmetrics.inputs.groups import Grouped
from fastmetrics.inputs.matrices import built
from fastmetrics.inputs.reading import LOGIT, Settings
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import Truth

FORMAT, VERSION = "fastmetrics.Accumulator", 2
READABLE = (1, 2)  # version 2 only added fields: the names of key columns, and held `columns`


def described(requests: Requests) -> dict[str, dict[Any, Any]]:
    """All that two accumulators must share. Options and settings at their defaults are left out."""
    defaults, settings = Settings(), dataclasses.asdict(requests.settings)
    return {
        "metrics": {
            each.name: (each.identity[0], dict(each.identity[1])) for each in requests.items
        },
        "settings": {key: own for key, own in settings.items() if own != getattr(defaults, key)},
    }


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str | None:
    for what, own in ours.items():
        if own != theirs[what] and repr(own) != repr(theirs[what]):  # NaN is unequal to itself
            return f"their {what} are {own} and {theirs[what]}"
    return None


def _held_batch(truth: Truth, models: Mapping[Any, Survey]) -> dict[str, Any]:
    return {
        "y_true": (truth.given, truth.survey.headers),
        "models": {name: (built(own.given), own.headers) for name, own in models.items()},
        "weights": truth.weights,
        "columns": dict(truth.columns),
        "groups": truth.groups and (truth.keys, truth.groups.codes),
    }


def _held_rows(batch: dict[str, Any], requests: Requests) -> tuple[Truth, dict[Any, Survey]]:
    (column, headers), keys = batch["y_true"], batch["groups"] and Grouped(*batch["groups"])
    truth = Truth(column, keys, batch["weights"], requests.has_classes)
    truth.survey.headers, truth.of_logits = headers, requests.settings.kind == LOGIT
    truth.columns = batch.get("columns", {})
    models = {name: truth.beside(column) for name, (column, _) in batch["models"].items()}
    for name, survey in models.items():
        survey.headers = batch["models"][name][1]
    return truth, models


def save(stream: Stream) -> dict[str, Any]:
    requests, held = stream.requests, stream.held
    content = described(requests) | {
        "slots": dict(zip(requests.names, requests.slots, strict=True)),
        "rows": stream.rows,
        "outline": stream.outline,
        "summary": summaries.merge([each for each, _ in stream.summaries], requests),
        "held": [_held_batch(*each) for each in (held.batches[: held.length] if held else ())],
    }
    return {"format": FORMAT, "version": VERSION} | {k: to_plain(v) for k, v in content.items()}


def _restored(content: dict[str, Any], requests: Requests) -> Stream:
    stream = Stream(requests, content["outline"], rows=int(content["rows"]))
    if (summary := content["summary"]) is not None:
        stream = stream.with_summary(summaries.in_order(summary, content["slots"], requests))
    for batch in content["held"]:
        stream = stream.holding(*_held_rows(batch, requests))
    return stream


def load(state: Any, requests: Requests) -> Stream:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise InvalidArgumentError("state is not what an Accumulator's state_dict() gave.")
    if state.get("version") not in READABLE:
        raise ValueError(
            f"The state has format version {state.get('version')!r}, but this release reads up to "
            f"version {VERSION}. Upgrade fastmetrics to load a newer one."
        )
    try:
        content = {key: from_plain(own) for key, own in state.items()}
        if not (fault := differences(described(requests), content)):
            return _restored(content, requests)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"The state is damaged or incomplete: {error!r}.") from error
    raise ValueError(f"This accumulator and the saved one differ: {fault}.")
