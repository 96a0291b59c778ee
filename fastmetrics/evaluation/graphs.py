"""Lines up Dask inputs by partition, and builds a task graph over them."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from fastmetrics.inputs.arrays import count_rows
from fastmetrics.inputs.containers import to_array

_FAN_IN = 8


def _as_dask_array(data: Any, name: str) -> Any:
    if hasattr(data, "map_partitions"):
        columns = (len(data.columns),) if data.ndim == 2 else ()
        sized = zip(data.to_delayed(), data.map_partitions(len).compute(), strict=True)
        read = dask.delayed(functools.partial(to_array, name=name))
        return da.concatenate(
            [da.from_delayed(read(part), (rows, *columns), float) for part, rows in sized]
        )
    if not dask.is_dask_collection(data):
        return da.from_array(to_array(data, name), chunks=-1, name=False)
    return data.copy().compute_chunk_sizes() if np.isnan(data.shape).any() else data


def _named(names: list[Any], blocks: list[Any]) -> dict[Any, Any]:
    return dict(zip(names, blocks, strict=True))


class Graph:
    """Tasks in one flat layer: `dask.delayed` would take quadratic time and memory for a shuffle.

    `partitions` give dictionaries like `inputs`, each of the same rows and none empty.
    """

    def __init__(self, inputs: dict[Any, Any], names: dict[Any, str]) -> None:
        arrays = {key: _as_dask_array(data, names[key]) for key, data in inputs.items()}
        rows = range(next(iter(arrays.values())).shape[0])
        for key, array in arrays.items():
            count_rows(rows, range(array.shape[0]), names[key])
        finest = max((array.chunks[0] for array in arrays.values()), key=len)
        chunks = tuple(size for size in finest if size)
        self.largest = max(array.size for array in arrays.values())
        rechunked = (each.rechunk((chunks, *[-1] * (each.ndim - 1))) for each in arrays.values())
        blocks = [each.to_delayed().ravel() for each in rechunked]
        self._inputs, self._token = [each[0] for each in blocks], uuid.uuid4().hex
        self._tasks: dict[Any, Task] = {}
        named = functools.partial(_named, list(arrays))
        self.partitions = [
            self.task(named, [TaskRef(each.key) for each in own])
            for own in zip(*blocks, strict=True)
        ]

    def task(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Arguments are constants, the results of tasks, or lists of those."""
        name = getattr(function, "func", function).__name__.strip("_")
        key = f"{name}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(
            key, function, *(List(*each) if isinstance(each, list) else each for each in arguments)
        )
        return TaskRef(key)

    def tree(self, combine: Callable[[list[Any]], Any], parts: list[TaskRef]) -> TaskRef:
        while len(parts) > 1:
            parts = [
                self.task(combine, parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        return parts[0]

    def compute(self, result: TaskRef) -> Any:
        """On whichever scheduler is active."""
        graph = HighLevelGraph.from_collections(self._token, dict(self._tasks), self._inputs)
        return Delayed(result.key, graph, layer=self._token).compute()
