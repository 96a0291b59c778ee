"""Dask partitions pair the right rows, and hold them as their sources did."""

import operator
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.evaluation.graphs import Graph
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.frames import frame_columns
from tests.evaluation.test_dask import cluster  # noqa: F401

IDS = np.arange(240)


def graph_of(**inputs):
    return Graph(inputs, {key: key for key in inputs})


def collect(**inputs):
    graph = graph_of(**inputs)
    return graph.compute(graph.task(list, graph.partitions))


def joined(parts, key):
    return np.concatenate([to_array(part[key], key) for part in parts])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two tables in which `y` and `p` both equal the row's id."""
    folder, mixed = tmp_path_factory.mktemp("tables"), np.random.default_rng(0).permutation(IDS)
    dd.from_pandas(pd.DataFrame({"id": IDS, "y": IDS, "u": 0}), 6).to_parquet(folder / "y")
    dd.from_pandas(pd.DataFrame({"id": mixed, "p": mixed, "v": 0}), 4).to_parquet(folder / "p")
    return dd.read_parquet(folder / "y"), dd.read_parquet(folder / "p")


REORDERED = {
    "merge": lambda y, p: y.merge(p, on="id"),
    "broadcast": lambda y, p: y.merge(p, on="id", broadcast=True),
    "lookup": lambda y, p: p.repartition(npartitions=1).merge(y, on="id"),
    "filtered": lambda y, p: y.merge(p, on="id").assign(w=1).query("y >= 0")[lambda f: f.p >= 0],
    "shuffle": lambda y, p: y.assign(p=y.y).shuffle("id"),
    "index": lambda y, p: p.assign(y=p.p).set_index("id"),
    "grouped": lambda y, p: p.assign(y=p.p).groupby("id").max(split_out=3),
}


@pytest.fixture(
    params=["sync disk", "threads disk", "threads tasks", "cluster tasks", "cluster p2p"]
)
def scheduler(request):
    name, method = request.param.split()
    chosen = request.getfixturevalue(name) if name == "cluster" else name
    with dask.config.set({"scheduler": chosen, "dataframe.shuffle.method": method}):
        yield


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("how", REORDERED)
@pytest.mark.one_in(3)
def test_columns_of_a_reordered_frame(files, how):
    frame = REORDERED[how](*files)
    derived = (frame.p * 2 - frame.u.mean() if "u" in frame else frame.p * 2).map_partitions(abs)
    graph = graph_of(y=frame.y, twice=derived, both=frame[["p", "y"]], whole=frame)
    assert graph.largest is None
    graph.compute(graph.partitions[0])
    for parts in (
        graph.compute(graph.task(list, graph.partitions)),
        collect(y=frame.y, twice=frame.p + frame.p),
    ):
        assert sorted(joined(parts, "y")) == IDS.tolist()
        assert (joined(parts, "twice") == 2 * joined(parts, "y")).all()
        for part in (each for each in parts if "both" in each):
            assert part["both"].equals(part["whole"][["p", "y"]])
            assert list(part["whole"]) == list(frame.columns)


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("how", REORDERED)
@pytest.mark.one_in(3)
def test_a_reordered_frame_pairs_with_nothing_else_until_persisted(files, how):
    frame = REORDERED[how](*files)
    for y, p in (
        (frame.y, IDS),
        (files[0].y, frame.p),
        (frame.y.values, frame.p.to_dask_array() * 2),
        (dd.from_dask_array(frame.y.values), IDS),
    ):
        with pytest.raises(ValueError, match=r"one frame.*persist"):
            graph_of(y=y, p=p)
    frame = frame.persist()
    parts = collect(y=frame.y, p=frame.p.values, position=IDS)
    assert (joined(parts, "y") == joined(parts, "p")).all()


def test_evaluate_on_a_merged_frame(files):
    frame = REORDERED["merge"](*files)
    assert fm.evaluate(frame.y, frame.p * 1.0, "r2").value("r2") == 1


def test_one_frame_is_read_once_and_only_as_far_as_needed():
    reads = []

    def read(part, columns=None):
        reads.append((part, columns and sorted(columns)))
        return pd.DataFrame({"y": [part], "p": [part], "unused": 0})[columns or slice(None)]

    frame = dd.from_map(read, range(5), meta={"y": int, "p": int, "unused": int})
    with dask.config.set(scheduler="sync"):
        graph = graph_of(y=frame.y, p=frame.p * 2)
        graph.compute(graph.task(operator.getitem, graph.partitions[0], "y"))
        assert reads == [(0, ["p", "y"])]
        graph.compute(graph.task(list, graph.partitions))
    assert len(reads) == 6


def test_other_sources_pair_by_position(files):
    lazy = da.from_array(IDS, 70)
    inputs = {
        "held": IDS.tolist(),
        "y": files[0].y,
        "array": lazy,
        "id": files[0].id,
        "indexed": da.from_array(IDS[::-1], 50)[np.arange(240)[::-1]],
        "unknown": lazy[lazy >= 0],
        "other": dd.from_pandas(pd.Series(np.arange(-99, 240)), 7).loc[99:],
    }
    parts = collect(**inputs)
    assert all(list(part) == list(inputs) and len(part["y"]) for part in parts)
    assert all(joined(parts, key).tolist() == IDS.tolist() for key in inputs)
    assert graph_of(y=files[0].y, p=files[1]).largest == 3 * 240


def test_unequal_lengths(files):
    frame = files[0]
    with pytest.raises(ValueError, match="y has 240 rows and p has 239"):
        graph_of(y=frame.y, p=IDS[1:])
    for others in ({}, {"w": IDS}):
        with pytest.raises(ValueError, match="partition of y"):
            collect(y=frame.y, p=frame.id[frame.id > 0], **others)


def test_blocks_of_different_dtypes_are_not_truncated():
    def lazy(block):
        return da.from_delayed(dask.delayed(block), block.shape, int)

    whole, halves = np.array([[1], [2], [3]]), np.array([[0.5], [1.5], [2.5]])
    rows = da.concatenate([lazy(whole), lazy(halves)])
    series = dd.from_map(pd.Series, [[1, 2, 3], [0.5, 1.5, 2.5]], enforce_metadata=False)
    parts = collect(rows=rows, series=series, finer=da.arange(6, chunks=2))
    for key in ("rows", "series"):
        assert joined(parts, key).ravel().tolist() == [1, 2, 3, 0.5, 1.5, 2.5]
    columns = da.concatenate([lazy(whole), lazy(halves)], axis=1)
    assert (joined(collect(p=columns), "p") == np.c_[whole, halves]).all()
    cube = IDS.reshape(10, 4, 6)
    assert (joined(collect(p=da.from_array(cube, 3)), "p") == cube).all()


def test_pandas_blocks_stay_as_they_are():
    frame = pd.DataFrame({"a": pd.Categorical(list("xyzx"), ordered=True), "b": 0.5}, [5, 6, 7, 8])
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, 2)
    parts = collect(by=lazy, index=lazy.index, y=da.arange(4, chunks=3), held=frame.a)
    pd.testing.assert_frame_equal(pd.concat(part["by"] for part in parts), frame)
    pd.testing.assert_series_equal(pd.concat(part["held"] for part in parts), frame.a)
    assert joined(parts, "index").tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    "wrap",
    [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.MultiIndex.from_frame(pd.DataFrame(c))],
)
def test_keys_in_memory_are_shipped_in_slices_of_their_own_types(wrap):
    ids = 2**60 + np.arange(20_000) % 2
    by, y = wrap({"id": ids, "share": np.full(len(ids), 0.5)}), da.ones(len(ids), chunks=1000)
    block = collect(y=y, by=by)[3]["by"]
    assert type(block) is type(by)
    assert to_array(frame_columns(block)[0], "by").tolist() == ids[:1000].tolist()
    assert len(pickle.dumps(block)) < len(pickle.dumps(by)) / 5
    table = fm.evaluate(y, ids % 2, "mean_absolute_error", by=by)
    assert [record["value"] for record in table.to_records()] == [1, 0]
