"""A fitted scikit-learn search as a long table of folds."""

import collections
import numbers
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.errors import InvalidArgumentError, warn
from fastmetrics.evaluation.names import refuse_name


class Search(NamedTuple):
    columns: dict[str, Any]  # "model", "run" and "value"
    metric: str
    parameters: dict[str, dict[str, Any]]  # of each candidate
    notes: list[str]


def is_search(data: Any) -> bool:
    return hasattr(data, "estimator") and hasattr(data, "cv") and hasattr(data, "fit")


def share_tested(search: Any) -> float:
    """Where the splitter shows it without the data."""
    from sklearn import model_selection as splitters

    cv, folds = search.cv, search.n_splits_
    in_turn = "KFold StratifiedKFold GroupKFold StratifiedGroupKFold LeaveOneOut LeaveOneGroupOut"
    if cv is None or isinstance(cv, numbers.Integral) or type(cv).__name__ in in_turn.split():
        return 1 / folds
    if isinstance(cv, splitters.RepeatedKFold | splitters.RepeatedStratifiedKFold):
        return cv.n_repeats / folds
    if isinstance(cv, splitters.PredefinedSplit | list | tuple):
        splits = cv.split() if hasattr(cv, "split") else cv
        sizes = [
            [own.sum() if own.dtype == bool else len(own) for own in map(np.asarray, s)]
            for s in splits
        ]
        trained, tested = np.sum(sizes, axis=0)
        return tested / (trained + tested)
    if type(cv).__name__.endswith("ShuffleSplit"):
        tested, trained = cv.test_size, cv.train_size
        if tested is trained is None:
            return 0.2 if isinstance(cv, splitters.GroupShuffleSplit) else 0.1
        if all(each is None or isinstance(each, float) for each in (tested, trained)):
            tested = 1 - trained if tested is None else tested
            return tested / (1.0 if trained is None else tested + trained)
    raise InvalidArgumentError(
        f"The search's {type(cv).__name__} does not show what share of the rows each fold tests. "
        "Pass it as test_share."
    )


def _key(search: Any, metric: Any) -> str:
    known = [k.removeprefix("mean_test_") for k in search.cv_results_ if k.startswith("mean_test_")]
    if not getattr(search, "multimetric_", False):
        if metric not in (None, search.scoring, *known):
            raise refuse_name(metric, [str(search.scoring)], "score")
        return known[0]
    if metric is None and not isinstance(search.refit, str):
        raise InvalidArgumentError(f"The search has the scores {known}. Choose one with metric=.")
    if (key := search.refit if metric is None else metric) not in known:
        raise refuse_name(key, known, "score")
    return key


def read_search(search: Any, metric: Any) -> Search:
    if not hasattr(search, "cv_results_"):
        raise InvalidArgumentError("The search is not fitted. Call its fit first.")
    results, key, notes = search.cv_results_, _key(search, metric), []
    scores = np.column_stack([results[f"split{at}_test_{key}"] for at in range(search.n_splits_)])
    kept = np.ones(len(scores), bool)
    if "iter" in results:  # earlier rounds of a halving search had fewer resources
        rounds = np.asarray(results["iter"])
        kept = rounds == np.flatnonzero(np.bincount(rounds) > 1).max(initial=0)
        notes.append("Only the candidates of the search's last contested round are ranked.")
    parameters: dict[str, dict[str, Any]] = {}
    seen: collections.Counter[str] = collections.Counter()
    for settings in (each for each, keep in zip(results["params"], kept, strict=True) if keep):
        name = ", ".join(
            f"{k}={f'{v:.6g}' if isinstance(v, float) else v}" for k, v in settings.items()
        )
        seen[name] += 1
        parameters[name + f" #{seen[name]}" * (seen[name] > 1)] = settings
    names, scores = np.array(list(parameters), object), scores[kept]
    if (failed := ~np.isfinite(scores).all(axis=1)).any():
        notes.append(f"Left out, with no score in some fold: {'; '.join(names[failed])}.")
        warn(notes[-1])
    names, scores = names[~failed], scores[~failed]
    columns = {
        "model": names.repeat(scores.shape[1]),
        "run": np.tile(np.arange(scores.shape[1]), len(names)),
        "value": scores.ravel(),
    }
    label = search.scoring if isinstance(search.scoring, str) else key
    return Search(columns, label, parameters, notes)
