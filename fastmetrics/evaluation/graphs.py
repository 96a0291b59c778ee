"""Lines up Dask inputs by partition, and builds a task graph over them."""

import bisect
import functools
import itertools
import math
import re
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from fastmetrics.inputs.arrays import count_rows
from fastmetrics.inputs.containers import to_array, unwrap
from fastmetrics.inputs.frames import frame_columns

_FAN_IN = 8
# The tasks of a frame's shuffles and merges. Once it has become an array, only their names tell.
_REORDERING = re.compile(
    r"zpartd-|(shuffle|hash-join)-transfer-|group-.*shuffle-|broadcastjoin-|blockwisemerge-"
)

_Blocks = dict[Any, Any]  # some rows of each input, under the input's key


def _is_frame(data: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, (frames.Series, frames.DataFrame))


def _origins(plan: Any) -> frozenset[str]:
    """The steps whose partitions `plan` transforms one by one. A frame's columns share them."""
    from dask.dataframe.dask_expr._expr import Blockwise

    origins, seen, steps = set(), set(), [plan]
    while steps:
        step = steps.pop()
        if step._name not in seen:
            seen.add(step._name)
            inputs = step.dependencies() if isinstance(step, Blockwise) else []
            # A mean or a lookup table goes whole to every partition, and brings no rows.
            inputs = [each for each in inputs if each.ndim and each.npartitions == step.npartitions]
            steps += inputs
            if not inputs:
                origins.add(step._name)
    return frozenset(origins)


def _in_one_plan(columns: list[Any]) -> list[Delayed]:
    """A tuple of blocks for each partition. Planned apart, columns may order their rows apart."""
    frames = sys.modules["dask.dataframe"]
    # The optimiser keeps the columns that `meta` names.
    meta = dict.fromkeys((name for each in columns for name in each.expr.columns), float)
    together = frames.map_partitions(
        _tuple_of,
        *columns,
        meta=meta,
        enforce_metadata=False,
        align_dataframes=False,
        clear_divisions=True,
    )
    optimised = together.optimize(fuse=False)
    if len({_origins(each) for each in optimised.expr.dependencies()}) == 1:
        together = type(together)(optimised.expr.fuse())  # it has not split the plan again
    return together.to_delayed(optimize_graph=False)


def _is_reordered(graph: Any) -> bool:
    """Persisted partitions keep their names, but are no longer tasks."""
    for key, node in graph.items():
        name = key[0] if isinstance(key, tuple) else key
        if isinstance(node, (Task, tuple)) and _REORDERING.match(str(name)):
            return True
        if isinstance(node, Task) and node.has_subgraph() and _is_reordered(node.args[0]):
            return True
    return False


def _tuple_of(*blocks: object) -> tuple[object, ...]:
    return blocks


def _named(keys: tuple[Hashable, ...], blocks: tuple[object, ...]) -> _Blocks:
    return dict(zip(keys, blocks, strict=True))


def _whole_rows(key: Hashable, name: str, grid: tuple[int, ...], blocks: list[Any]) -> _Blocks:
    """Dask's own rechunking would cast every block to the dtype of the first."""
    if len(blocks) == 1:
        return {key: blocks[0]}
    arrays = np.fromiter((to_array(block, name) for block in blocks), object)
    return {key: np.block(arrays.reshape(1, *grid).tolist())}


def _length(names: dict[Any, str], blocks: _Blocks) -> int:
    first, *others = blocks
    rows = blocks[first].shape[0]
    for key in others:
        if blocks[key].shape[0] != rows:
            lengths = range(rows), range(blocks[key].shape[0])
            count_rows(*lengths, names[key], f"A partition of {names[first]}")
    return rows


def _rows(data: Any, start: int, stop: int) -> Any:
    rows = getattr(data, "iloc", data)[start:stop]
    # A slice of an Arrow table would be pickled with all of the table's buffers.
    return rows.take(np.arange(stop - start)) if hasattr(rows, "num_rows") else rows


def _cut(blocks: _Blocks, start: int, stop: int) -> _Blocks:
    return {key: _rows(block, start, stop) for key, block in blocks.items()}


def _partition(names: dict[Any, str], pieces: list[_Blocks]) -> _Blocks:
    blocks = {key: block for piece in pieces for key, block in piece.items()}
    _length(names, blocks)
    return {key: blocks[key] for key in names}


class Graph:
    """Tasks in one flat layer: `dask.delayed` would take quadratic time and memory for a shuffle.

    `partitions` give dictionaries like `inputs`, each of the same rows, in their own containers.
    `largest` is the number of values in the largest input. Columns of one frame are not counted:
    there it is None, and a partition may be empty.
    """

    def __init__(self, inputs: dict[Any, Any], names: dict[Any, str]) -> None:
        self._names, self._token = {key: names[key] for key in inputs}, uuid.uuid4().hex
        self._tasks: dict[Any, Task] = {}
        self._priorities: dict[Any, int] = {}
        self._inputs: list[Any] = []
        self.largest: int | None = None
        sources: dict[Hashable, _Blocks] = {}
        held: _Blocks = {}
        for key, data in inputs.items():
            if _is_frame(data):
                sources.setdefault(_origins(data.expr), {})[key] = data
            elif isinstance(data, da.Array) and data.ndim:
                sources[key] = {key: data}
            else:
                keeps_container = hasattr(data, "iloc") or frame_columns(data)
                held[key] = data if keeps_container else unwrap(data, names[key])
        alone = len(sources) == 1 and not held
        # Each source goes by the key of its first input.
        parts = {next(iter(each)): self._read(each, alone) for each in sources.values()}
        first = next(iter(inputs))
        pieces: Iterator[tuple[Any, ...]]
        if alone and _is_frame(inputs[first]):
            pieces = zip(parts[first])
        else:
            pieces = self._by_position(inputs | held, parts, held)
        partition = functools.partial(_partition, self._names)
        self.partitions = [self.task(partition, list(each)) for each in pieces]

    def _read(self, source: _Blocks, alone: bool) -> list[TaskRef]:
        """The blocks of one array, or of one frame's columns, by partition."""
        key, data = next(iter(source.items()))
        if _is_frame(data):
            blocks = _in_one_plan(list(source.values()))
            graph, first = blocks[0].dask, blocks[0]
            parts = [self.task(_named, tuple(source), TaskRef(each.key)) for each in blocks]
        else:
            grid = data.to_delayed().reshape(data.numblocks[0], -1)
            graph, first = data.dask, grid[0, 0]
            join = functools.partial(_whole_rows, key, self._names[key], data.numblocks[1:])
            parts = [self.task(join, [TaskRef(each.key) for each in row]) for row in grid]
        if not alone and _is_reordered(graph):
            raise ValueError(
                f"{self._names[key]} comes from a shuffled or merged Dask frame, whose rows have "
                "no fixed order, so they can't be paired with another source's. Pass every input "
                "as a column of that one frame, or call frame.persist() before taking its columns."
            )
        self._inputs.append(first)
        return parts

    def _by_position(
        self, inputs: _Blocks, parts: dict[Any, list[TaskRef]], held: _Blocks
    ) -> Iterator[tuple[Any, ...]]:
        """Cut wherever any source has a boundary, so that no blocks need joining in one dtype."""
        sizes = {key: inputs[key].chunks[0] for key in parts if not _is_frame(inputs[key])}
        if unknown := [key for key in parts if key not in sizes or math.isnan(sum(sizes[key]))]:
            length = functools.partial(_length, self._names)
            counts = [
                self.task(_tuple_of, *(self.task(length, p) for p in parts[k])) for k in unknown
            ]
            sizes |= zip(unknown, self.compute(self.task(_tuple_of, *counts)), strict=True)
        sizes |= {key: [len(data)] for key, data in held.items()}
        edges = {key: [0, *itertools.accumulate(sizes[key])] for key in inputs if key in sizes}
        first = next(iter(inputs))
        for key, own in edges.items():
            rows = count_rows(
                range(edges[first][-1]), range(own[-1]), self._names[key], self._names[first]
            )
        self.largest = rows * max(math.prod(data.shape[1:]) for data in inputs.values())

        def piece(key: Hashable, start: int, stop: int) -> TaskRef:
            index = bisect.bisect_right(edges[key], start) - 1
            low, high = edges[key][index : index + 2]
            if (start, stop) == (low, high):
                return parts[key][index]
            return self.task(_cut, parts[key][index], start - low, stop - low)

        for start, stop in itertools.pairwise(sorted(set().union(*edges.values()))):
            yield _cut(held, start, stop), *(piece(key, start, stop) for key in parts)

    def task(self, function: Callable[..., Any], *arguments: Any, urgent: bool = False) -> TaskRef:
        """Arguments are constants, the results of tasks, or lists of those."""
        name = getattr(function, "func", function).__name__.strip("_")
        key = f"{name}-{self._token}", len(self._tasks)
        self._tasks[key] = Task(
            key, function, *(List(*each) if isinstance(each, list) else each for each in arguments)
        )
        self._priorities[key] = int(urgent)
        return TaskRef(key)

    def tree(self, combine: Callable[[list[Any]], Any], parts: list[TaskRef]) -> TaskRef:
        while len(parts) > 1:
            parts = [
                self.task(combine, parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)
            ]
        return parts[0]

    def compute(self, result: TaskRef) -> Any:
        """On whichever scheduler is active. Only the tasks that `result` needs are run."""
        layer = MaterializedLayer(dict(self._tasks), {"priority": self._priorities.__getitem__})
        graph = HighLevelGraph.from_collections(self._token, layer, self._inputs)
        return Delayed(result.key, graph, layer=self._token).compute()
