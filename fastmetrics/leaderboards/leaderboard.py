"""Chooses a leaderboard's unit of evidence from the design of its table."""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmetrics.display import Record
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.evaluation.names import look_up, refuse_name
from fastmetrics.evaluation.results import Results
from fastmetrics.inference.analysis import DEFAULT_RESAMPLES, check_resampling, warn_of_notes
from fastmetrics.inference.draws import entropy_from
from fastmetrics.inference.verdicts import pair_records
from fastmetrics.inputs.containers import objects, to_array
from fastmetrics.inputs.options import check_choice, check_number, refuse_option
from fastmetrics.leaderboards.board import Grid, Heading, Leaderboard
from fastmetrics.leaderboards.datasets import over_datasets, rounded
from fastmetrics.leaderboards.entries import ROLES, Entries, Factor, columns_of
from fastmetrics.leaderboards.findings import Findings, Question
from fastmetrics.leaderboards.items import over_items
from fastmetrics.leaderboards.runs import over_folds, over_runs
from fastmetrics.leaderboards.searches import is_search, read_search, share_tested
from fastmetrics.metrics.glossary import documented

_FIELDS = "value", "low", "high"
_LOWER_WORDS = frozenset(
    [
        "loss",
        "logloss",
        "nll",
        "error",
        "err",
        "errors",
        "mse",
        "rmse",
        "mae",
        "mape",
        "wape",
        "smape",
        "rmsle",
        "brier",
        "ece",
        "deviance",
        "perplexity",
        "ppl",
        "wer",
        "cer",
        "fid",
        "regret",
        "cost",
        "latency",
        "time",
        "runtime",
        "seconds",
    ]
)
_MORE_FIELDS = "mean_rank", "standard_error", "sd", "n", "note"


def _of_one_metric(
    columns: Mapping[Any, Any], metric: Any, used: list[Any]
) -> tuple[Mapping[Any, Any], Any]:
    """The rows of one metric, where a column called "metric" names some; and its name."""
    if "metric" not in columns or "metric" in used:
        if metric is not None:
            raise InvalidArgumentError(
                'metric chooses rows by a column "metric", which data lacks.'
            )
        return columns, None
    names, codes = Factor.of(columns["metric"], len(columns["metric"]), "The column 'metric'")
    if metric is None and len(names) > 1:
        raise InvalidArgumentError(f"data has the metrics {names[:8]}. Choose one with metric=.")
    if metric is None or names == [metric]:
        return columns, names[0]
    if metric not in names:
        raise refuse_name(metric, map(str, names), "score")
    rows = np.flatnonzero(codes == names.index(metric))

    def chosen(column: Any) -> Any:
        return (
            objects(column)[rows].tolist()
            if isinstance(column, list)
            else to_array(column, "data")[rows]
        )

    return {key: chosen(own) if key in used else None for key, own in columns.items()}, metric


def _direction(better: Any, data: Any, name: Any) -> int:
    """As given; or else as the metric of that name has it; or else higher."""
    check_choice("better", better, ("higher", "lower", None))
    known = 0
    if isinstance(data, Results):
        known = data.layout.metrics[data.metric_index(name)].direction
    elif isinstance(name, str):
        with contextlib.suppress(InvalidArgumentError):
            known = look_up(name.lower())[0].better
        words = set(re.findall("[a-z]+", name.lower()))
        if better is None and not known and words & _LOWER_WORDS and "neg" not in words:
            raise InvalidArgumentError(
                f"By its name, {name!r} may be better when lower. Say which with better=."
            )
    return (known or 1) if better is None else 1 if better == "higher" else -1


def _findings(entries: Entries, question: Question, alone: bool) -> Findings:
    """Of one data set. Unless it is `alone`, it may have bare values."""
    scores = entries.scores(question.test_share is not None)
    runs, items = np.bincount(scores.owners), scores.values.shape[1]
    if "run" not in entries.factors and items > 1:
        return over_items(scores, question)
    if runs.min() > 1:
        return (over_runs if question.test_share is None else over_folds)(scores, question)
    if alone:
        who = f"Model {question.models[runs.argmin()]!r}" if runs.max() > 1 else "Each model"
        remedy = (
            "leave out run= to judge these very fits on the items"
            if items > 1
            else "name item= or dataset="
        )
        raise ValueError(
            f"{who} has a single run, which says nothing of how its value varies. Add "
            f"runs, or {remedy}."
        )
    means, unknown = (
        np.array([own.mean() for own in scores.by_model()]),
        np.full(len(runs), math.nan),
    )
    fields = dict.fromkeys(("low", "high", "standard_error", "sd"), unknown)
    fields |= {"value": means, "n": runs, "note": np.full(len(runs), None)}
    return Findings(fields, question.direction * means)


def _records(found: Findings, question: Question) -> list[Record]:
    """In the order of the models."""
    merits, fields = rounded(found.merits, abs(found.merits).max()), found.fields
    ranks = 1 + np.sort(-merits).searchsorted(-merits)
    columns = {
        "model": question.models,
        **{key: fields[key].tolist() for key in _FIELDS},
        "rank": ranks.tolist(),
    }
    tied: list[Any] = [None] * len(merits)
    if found.verdict is not None:
        low, high = found.rank_bounds(question)
        columns |= {
            "rank_low": np.minimum(low, ranks).tolist(),
            "rank_high": np.maximum(high, ranks).tolist(),
        }
        tied = found.verdict.tied(question.alpha)
    columns |= {"tied_with_best": tied} | {
        key: fields[key].tolist() for key in _MORE_FIELDS if key in fields
    }
    if found.verdict is not None and (reason := found.verdict.no_verdict):
        columns["note"] = [f"{reason} {note or ''}".strip() for note in columns["note"]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _board(found: Findings, question: Question, metric: Any, notes: list[str]) -> Leaderboard:
    assert found.verdict is not None
    records, sizes = _records(found, question), found.fields["n"].tolist()
    records.sort(key=lambda record: (record["rank"], -question.direction * record["value"]))
    places = {record["model"]: place for place, record in enumerate(records)}
    pairs = []
    for record, (a, b) in zip(
        pair_records(found.verdict, question.pairs, question.models),
        question.pairs.tolist(),
        strict=True,
    ):
        if places[record["model"]] > places[record["other"]]:  # the better one comes first
            record["model"], record["other"] = record["other"], record["model"]
            record["difference"], record["low"], record["high"] = (
                0 - record[key] for key in ("difference", "high", "low")
            )
        pairs.append({"metric": metric, **record, "n": min(sizes[a], sizes[b])})
    pairs.sort(key=lambda record: (places[record["model"]], places[record["other"]]))
    heading = Heading(
        metric,
        question.direction,
        found.evidence,
        found.method,
        question.level,
        found.resamples,
        notes,
    )
    return Leaderboard(records, pairs, heading)


def _over_datasets(parts: dict[Any, Entries], question: Question, metric: Any) -> Leaderboard:
    within = {name: _findings(own, question, False) for name, own in parts.items()}
    values = np.column_stack([each.fields["value"] for each in within.values()])
    found, friedman, critical = over_datasets(values, question)
    if inner := next((each.method for each in within.values() if each.method), None):
        alike = len({each.method for each in within.values()}) == 1
        source = "Within each data set" if alike else "Within a data set, for example"
        found = found._replace(method=f"{found.method} {source}: {inner[0].lower()}{inner[1:]}")
    board, cells = (
        _board(found, question, metric, []),
        [_records(each, question) for each in within.values()],
    )
    board.friedman, board.critical_difference = friedman, critical
    board.grid = Grid(
        [
            {"model": model, "dataset": name} | own[question.models.index(model)]
            for model in board.models
            for name, own in zip(within, cells, strict=True)
        ]
    )
    return board


@documented(
    data="A long frame, a mapping of columns, records or our `Results`; or a fitted search.",
    model="The column that names each row's model.",
    value="The column of scores.",
    better='"higher" or "lower". By default "higher", unless the value is named after one of our '
    "metrics that is better lower. A name such as val_loss needs it.",
    dataset="The column of data sets or tasks.",
    run="The column of seeds, or of folds.",
    item="The column of test items, on which all models were scored.",
    cluster="The column of the items' documents, topics or the like.",
    test_share="For folds: the share of the rows that each tests, such as 0.2 for five.",
    metric='Which to rank by, in a search with several scores or data with a column "metric".',
    confidence_level="Of the intervals; the tests are at one minus it.",
    n_resamples="Of items, as in `compare`.",
    rng="A seed or a `numpy.random.Generator`.",
)
def leaderboard(
    data: Any,
    *,
    model: Any = "model",
    value: Any = "value",
    better: str | None = None,
    dataset: Any = None,
    run: Any = None,
    item: Any = None,
    cluster: Any = None,
    test_share: float | None = None,
    metric: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Any = None,
) -> Leaderboard:
    """Rank models from a table of results, with intervals, ties with the best and all the pairs.

    The columns that you name choose the unit of evidence: items, clusters, runs, folds or data
    sets. Every model must have every data set, item and fold.

    Examples
    --------
    >>> data = {"model": ["a", "b"] * 3, "seed": [0, 0, 1, 1, 2, 2], "value": [9, 5, 8, 4, 9, 6]}
    >>> [(each["model"], each["rank_high"]) for each in leaderboard(data, run="seed", rng=0)]
    [('a', 1), ('b', 2)]
    """
    check_resampling(
        DEFAULT_RESAMPLES if n_resamples is None else n_resamples, confidence_level, "bca"
    )
    names, search = dict(zip(ROLES, (model, dataset, run, item, cluster), strict=True)), None
    if is_search(data):
        if better == "lower" or (dataset, run, item, cluster) != (None,) * 4:
            raise InvalidArgumentError("A search has its own folds, and higher scores are better.")
        search, value, better = read_search(data, metric), "value", "higher"
        columns, metric, names = (
            search.columns,
            search.metric,
            names | {"model": "model", "run": "run"},
        )
        test_share = share_tested(data) if test_share is None else test_share
    else:
        columns, metric = _of_one_metric(columns_of(data), metric, [value, *names.values()])  # type: ignore[assignment]
        metric = value if metric is None else metric
    if test_share is not None and (
        check_number("test_share", test_share, 0, 1, exclusive=True) == 1 or names["run"] is None
    ):
        refuse_option("test_share", test_share, "below 1, with the folds as run=")
    entries, direction = Entries.read(columns, value, names), _direction(better, data, metric)
    models = entries.factors["model"].keys
    question = Question(
        models, direction, float(confidence_level), entropy_from(rng), n_resamples, test_share
    )
    parts = {None: entries} if dataset is None else dict(entries.by_dataset())
    if len(parts) > 1:
        board = _over_datasets(parts, question, metric)
    else:
        found = _findings(next(iter(parts.values())), question, True)
        board = _board(found, question, metric, search.notes if search else [])
    if search is not None:
        board.add_field("params", search.parameters)
    warn_of_notes(board.to_records())
    return board
