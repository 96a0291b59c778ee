"""A list does not say which class each place is for, so the data must bear the usual order out."""

import numpy as np

from fastmetrics.cli.models import shown
from fastmetrics.cli.reading.survey import Columns
from fastmetrics.cli.reading.vocabulary import Label, present
from fastmetrics.cli.task import Task
from fastmetrics.inputs.classes import as_array

_LOWEST_LOGIT = -50  # so that one impossible class does not decide a mean


class ListOrder:
    """Each class's place must be higher, on average, in its own rows than in any other class's."""

    def __init__(self, task: Task, spellings: set[Label], named: list[str] | None) -> None:
        self._task, self._labels = task, np.array(task.options.get("labels", []), object)
        has_words = any(isinstance(each, str) for each in present(spellings) - {"true", "false"})
        may_start_at_one = 0 not in task.classes and len(task.classes) < len(self._labels)
        count, in_doubt = len(self._labels), not named and (has_words or may_start_at_one)
        self._sizes = np.zeros(count)
        self._sums = {
            name: np.zeros((count, count))
            for name, own in task.models.items()
            if in_doubt and isinstance(next(iter(own.values())).label, int)
        }

    def add(self, columns: Columns) -> None:
        if not self._sums:
            return
        task, count = self._task, len(self._labels)
        numbers, rows = np.unique(columns[task.truth], return_inverse=True)
        codes = self._labels.searchsorted(as_array(task.vocabularies[task.truth].decoded(numbers)))[
            rows
        ]
        self._sizes += np.bincount(codes, minlength=count)
        for name, own in self._sums.items():
            for place, key in enumerate(task.models[name].values()):
                own[:, place] += np.bincount(codes, columns[key].clip(_LOWEST_LOGIT), count)

    def require_shown(self) -> None:
        seen = np.flatnonzero(self._sizes)
        for name, own in self._sums.items():
            means = own[np.ix_(seen, seen)] / self._sizes[seen, None]
            if (means.diagonal() < means.max(axis=0)).any():
                raise ValueError(
                    f"the lists of {name!r} don't show that their places are for the classes "
                    f"{shown(self._labels)}. Name the class of each place with --labels."
                )
