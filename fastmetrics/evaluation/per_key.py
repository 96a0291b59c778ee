"""``per=``: each key's rows are scored by themselves, and the values averaged."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.groups import Groups
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.models import for_each_model, open_batch
from fastmetrics.evaluation.requests import Requests
from fastmetrics.evaluation.results import Results
from fastmetrics.evaluation.summaries import Summary
from fastmetrics.evaluation.tabulation import Column, apply_formulas, fill, known_classes, tabulate
from fastmetrics.inputs.containers import objects
from fastmetrics.inputs.groups import Keys, read_groups, shared_within, subdivided
from fastmetrics.inputs.reading import Reading
from fastmetrics.inputs.surveys import Survey
from fastmetrics.inputs.tables import Truth


class KeyValues(NamedTuple):
    """One metric of one model. `values` is (1 or classes, keys), and NaN where it is left out."""

    values: Array
    classes: list[Any] | None
    spoilt: Array  # marks of values that the model made undefined, and that have no stand-in
    stood_in: Array  # marks of those that have one


def _as_rows(column: Column, name: Any) -> Array:
    if column.values.dtype != object:
        return column.values[None]
    if column.classes is None:
        raise InvalidArgumentError(f"{name} is not a number, so it has no mean over keys. Use by=.")
    return np.stack(list(column.values), axis=1)


def key_values(requests: Requests, filled: Sequence[Any]) -> list[KeyValues]:
    """A key is left out only where no model could have had a value."""

    def scored(states: Sequence[Any], with_fallbacks: bool = False) -> list[Array]:
        columns = apply_formulas(requests, states, True, with_fallbacks)
        return list(map(_as_rows, columns, requests.names))

    columns = apply_formulas(requests, filled, True)
    values = possible = plain = list(map(_as_rows, columns, requests.names))
    if any(np.isnan(each).any() for each in values):
        guessed = [state.guessed(own) for state, own in zip(requests.states, filled, strict=True)]
        if any(first is not second for first, second in zip(guessed, filled, strict=True)):
            possible, plain = scored(guessed), scored(filled, True)
    found = []
    for column, own, allowed, instead in zip(columns, values, possible, plain, strict=True):
        by_model = np.isnan(own) & ~np.isnan(allowed)
        spoilt = by_model & np.isnan(instead)
        found.append(
            KeyValues(np.where(by_model, instead, own), column.classes, spoilt, by_model & ~spoilt)
        )
    return found


def _note(left_out: int, stood_in: int, spoilt: int) -> str | None:
    texts = (
        (left_out, "left out of the mean: the truth makes the metric undefined there."),
        (stood_in, "undefined through the predictions, and counted as in the plain function."),
        (spoilt, "undefined through the predictions, which leaves no mean."),
    )
    return " ".join(f"{n:,} key{'s' * (n > 1)} {text}" for n, text in texts if n) or None


class Averaging(NamedTuple):
    """The group of each key, and its weight. A key in several groups counts in each."""

    owners: Groups
    weights: Array

    def _totals(self, values: Array) -> Array:
        codes, count = self.owners.codes, self.owners.count
        return np.array([np.bincount(codes, each, count) for each in values])

    def mean(self, found: KeyValues) -> Column:
        counts = self.weights != 0
        defined = ~np.isnan(found.values) & counts
        with np.errstate(all="ignore"):
            means = self._totals(np.where(defined, found.values * self.weights, 0.0))
            means /= self._totals(defined * self.weights)
        marks = counts & ~defined & ~found.spoilt, counts & found.stood_in, counts & found.spoilt
        notes = None
        if any(each.any() for each in marks):
            tallies = [self._totals(each).astype(int) for each in marks]
            means[tallies[2] > 0] = math.nan
            notes = objects(list(map(_note, *(each.max(axis=0).tolist() for each in tallies))))
        return Column(objects(list(means.T)) if found.classes else means[0], notes, found.classes)

    def counts(self) -> Array:
        return self._totals((self.weights != 0)[None])[0].astype(np.int64)


def split(truth: Truth, per: Any) -> tuple[Truth, Averaging]:
    """The same truth with a group for each key of each group, and how to average those."""
    keys = per if truth.positions is None else truth.positions.of_keys(per, "per")
    by_key, cells = copy.copy(truth), read_groups(keys, truth.rows, "per")[1]
    owners = Groups(1, np.zeros(cells.count, np.uint8))
    if truth.groups is not None:
        count, (cells, joint) = cells.count, subdivided(truth.groups, cells)
        owners = Groups(truth.groups.count, joint // count)
    by_key.groups, weights = cells, np.ones(cells.count)
    if truth.weights is not None:
        # Weights that never differ within a key would have no effect there: they are the keys'.
        shared, sums = shared_within(truth.weights, cells), by_key.group_weights()
        weights = 1.0 * (sums[:, 1] != 0) if shared is None else shared / abs(shared).max()  # type: ignore[index]
        if weights.min() < 0:
            raise ValueError(
                "sample_weight is negative for a whole key of per. Use weights from 0."
            )
    return by_key, Averaging(owners, weights)


def require_exact(requests: Requests) -> None:
    if not requests.settings.exact:
        raise InvalidArgumentError("per= ranks each key's rows exactly. Leave out exact=False.")


class PerKey(NamedTuple):
    results: Results
    means: list[list[Column]]  # of each model
    values: list[list[KeyValues]]
    averaging: Averaging
    cells: Groups  # each row's key within its group


def score_per_key(
    truth: Truth, models: Mapping[Any, Survey], requests: Requests, per: Any
) -> PerKey:
    require_exact(requests)
    by_key, averaging = split(truth, per)

    def score(_: Any, predicted: Survey) -> tuple[Reading, list[KeyValues]]:
        batch = open_batch(by_key, predicted, requests)
        return batch.reading, key_values(requests, fill(batch, requests))

    readings, values = zip(*for_each_model(models, score).values(), strict=True)
    means, classes = (
        [list(map(averaging.mean, own)) for own in values],
        known_classes(truth, readings[-1]),
    )
    named_means = dict(zip(models, means, strict=True))
    results = tabulate(
        requests,
        named_means,
        readings[-1],
        classes,
        truth.keys,
        truth.sizes,
        None,
        averaging.counts(),
    )
    return PerKey(results, means, list(values), averaging, by_key.groups)  # type: ignore[arg-type]


def with_keys_as_groups(truth: Truth, per: Any) -> Truth:
    """For parts that merge by their keys. Under groups, each is a pair with its group."""
    given = per if truth.positions is None else truth.positions.of_keys(per, "per")
    by_key, (keys, cells) = copy.copy(truth), read_groups(given, truth.rows, "per")
    by_key.keys, by_key.groups = Keys(keys.values, (None,)), cells
    if truth.keys is not None and truth.groups is not None:
        by_key.groups, joint = subdivided(truth.groups, cells)
        owners, own = truth.keys.listed(), keys.listed()
        pairs = ((owners[at // len(own)], own[at % len(own)]) for at in joint.tolist())
        orders = *truth.keys.orders, None
        by_key.keys = Keys(np.fromiter(pairs, object, len(joint)), orders, truth.keys.names)
    return by_key


def conclude_per_key(summary: Summary, requests: Requests) -> Results:
    """Of rows that were read `with_keys_as_groups`."""
    outline, keys, sizes, _, parts = summary
    assert keys is not None
    assert parts is not None
    groups, owners = None, Groups(1, np.zeros(len(sizes), np.uint8))
    if len(keys.orders) > 1:
        firsts = [key[0] for key in keys.values]
        places = {key: at for at, key in enumerate(dict.fromkeys(firsts))}
        owners = Groups(len(places), np.array([places[key] for key in firsts]))
        groups = Keys(objects(list(places)), keys.orders[:-1], keys.names)
    averaging = Averaging(owners, np.ones(len(sizes)))

    def score(_: Any, own: list[Any]) -> list[Column]:
        filled = [state.finish(part) for state, part in zip(requests.states, own, strict=True)]
        return list(map(averaging.mean, key_values(requests, filled)))

    reading, rows = [*outline.readings.values()][-1], np.bincount(owners.codes, sizes).astype(int)
    means = for_each_model(parts, score)
    return tabulate(
        requests, means, reading, outline.classes, groups, rows, None, averaging.counts()
    )
