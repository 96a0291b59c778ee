"""Every metric gives the same value in every container and dtype."""

import sys
import types

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import fastmetrics as fm
from fastmetrics.inputs.containers import to_array, unwrap
from fastmetrics.inputs.frames import column_names, frame_columns, require_one_order
from tests import reference
from tests.cases import BASIC, Case, assert_close, make

NAMES = np.array(["ash", "birch", "oak", "yew"])
OTHERS = [
    Case("class_likelihood_ratios", "binary", {}),
    Case("multilabel_confusion_matrix", "multilabel", {}),
    Case("multilabel_confusion_matrix", "classes", {}),
    Case("precision_recall_fscore_support", "classes", {}),
    Case("classification_report", "classes", {"target_names": NAMES, "output_dict": True}),
    Case("metric_at_thresholds", "scores", {"metric_func": fm.f1_score}),
]


def column_or_frame(column, frame):
    return lambda a: (
        column(a) if a.ndim == 1 else frame({str(j): column(c) for j, c in enumerate(a.T)})
    )


def by_kind(integer, real):
    return lambda a: a.astype(real if a.dtype.kind == "f" else integer)


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def tensor(array, real="float32"):
    torch = pytest.importorskip("torch")
    data = torch.tensor(array)
    return data.to(getattr(torch, real)).requires_grad_() if data.is_floating_point() else data


def chunked(array):
    return pa.chunked_array([array[:5], array[5:5], array[5:]])


CONTAINERS = {
    "list": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a.tolist()),
    "object": lambda a: a.astype(object),
    "8 and 16 bits": by_kind(np.uint8, np.float16),
    "32 bits": by_kind(np.int32, np.float32),
    "widest": by_kind(np.uint64, np.longdouble),
    "floats": by_kind(np.float32, np.float64),
    "big-endian": by_kind(">i2", ">f8"),
    "strided": lambda a: np.stack((a, a), axis=-1)[..., 1],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "one column": lambda a: a.reshape(len(a), -1),
    "unaligned": unaligned,
    "read-only": read_only,
    "unmasked": np.ma.masked_array,
    "pandas": lambda a: (pd.Series if a.ndim == 1 else pd.DataFrame)(
        a, index=np.arange(len(a))[::-1]
    ),
    "pandas nullable": column_or_frame(lambda a: pd.Series(pd.array(a)), pd.DataFrame),
    "pandas categorical": column_or_frame(
        lambda a: pd.Categorical(a, np.unique(a)[::-1]), pd.DataFrame
    ),
    "pandas on Arrow": column_or_frame(
        lambda a: pd.Series(pd.arrays.ArrowExtensionArray(chunked(a))), pd.DataFrame
    ),
    "Polars": column_or_frame(pl.Series, pl.DataFrame),
    "Arrow": column_or_frame(lambda a: pa.array(np.append(a[:3], a))[3:], pa.table),
    "Arrow chunks": column_or_frame(chunked, pa.table),
    "Arrow dictionary": column_or_frame(lambda a: chunked(a).dictionary_encode(), pa.table),
    "PyTorch": tensor,
    "PyTorch bfloat16": lambda a: tensor(a, "bfloat16"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.one_in(5)
def test_every_metric(container):
    wrap = CONTAINERS[container]
    weights = np.arange(64) % 3 + 0.5
    for case in BASIC + OTHERS:
        y, p = (np.minimum(each, 15) for each in make(case.kind, 64, coarse=True))
        w = weights if case.weighs else None
        expected = case(y, p, w)
        assert_close(case(wrap(y), wrap(p), None if w is None else wrap(w)), expected)
        assert_close(case(y, wrap(p), w), expected)


STRINGS = {
    "list": list,
    "fixed": np.asarray,
    "fixed, big-endian": lambda a: a.astype(">U9"),
    "object": lambda a: a.astype(object),
    "variable": lambda a: a.astype(np.dtypes.StringDType()),
    "pandas str": lambda a: pd.Series(a, dtype="str"),
    "pandas Python strings": lambda a: pd.Series(a, dtype="string[python]"),
    "pandas categorical": lambda a: pd.Series(
        pd.Categorical(a, ["yew", "unused", "oak", "ash", "birch"])
    ),
    "Polars": pl.Series,
    "Polars categorical": lambda a: pl.Series(a, dtype=pl.Categorical),
    "Polars enum": lambda a: pl.Series(a, dtype=pl.Enum(["oak", "yew", "birch", "unused", "ash"])),
    "Arrow": chunked,
    "Arrow views": lambda a: pa.array(a.tolist(), pa.string_view()),
    "Arrow dictionaries that differ": lambda a: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (a[:3], a[3:])]
    ),
}


@pytest.mark.parametrize("container", STRINGS)
def test_string_labels_compare_by_value(container):
    wrap = STRINGS[container]
    for case in BASIC + OTHERS:
        if case.kind in ("classes", "matrix"):
            y, p = make(case.kind, 64)
            predicted = [p] if case.kind == "matrix" else [wrap(NAMES[p]), NAMES[p]]
            for each in predicted:
                assert_close(case(wrap(NAMES[y]), each), case(y, p))


@pytest.mark.parametrize(
    "wrap", [np.asarray, pd.array, pl.Series, lambda a: pa.array(np.append(a[:3], a))[3:]]
)
def test_booleans(wrap):
    y, p = make("binary", 99)
    assert fm.binary_counts(wrap(y == 1), wrap(p == 1)) == fm.binary_counts(y, p)


@pytest.mark.parametrize("form", ["csr_array", "csc_matrix", "coo_array", "lil_array"])
def test_sparse_multilabel(form):
    wrap = getattr(scipy.sparse, form)
    for case in BASIC + OTHERS:
        y, p = make(case.kind, 64)
        if case.kind in ("multilabel", "label scores"):
            assert_close(case(wrap(y), wrap(p) if case.kind == "multilabel" else p), case(y, p))


def test_untidy_sparse_matrices_are_read_and_left_alone():
    untidy = scipy.sparse.csr_array(([1, 0, 1, 1], [2, 1, 0, 1], [0, 3, 4]), shape=(2, 3))
    assert fm.accuracy_score(untidy, [[1, 0, 1], [0, 1, 0]]) == 1
    assert untidy.indices.tolist() == [2, 1, 0, 1]
    untidy.indices[0] = 10**6
    with pytest.raises(ValueError, match="indices"):
        fm.accuracy_score(untidy, untidy)


def test_memory_map(tmp_path):
    y, p = make("values", 100_000)
    np.save(tmp_path / "y.npy", y)
    assert fm.r2_score(np.load(tmp_path / "y.npy", mmap_mode="r"), p) == fm.r2_score(y, p)


@pytest.mark.parametrize(
    "wrap", [lambda a: pd.Series(a, copy=False), pl.Series, pa.array, np.ma.masked_array]
)
def test_numeric_columns_are_not_copied(wrap):
    values = np.arange(1000.0)
    assert np.shares_memory(to_array(wrap(values), "y"), values)


def test_log_loss_clips_at_the_epsilon_of_the_input():
    for dtype in (np.float16, np.float32, np.float64):
        eps = float(np.finfo(dtype).eps)
        assert_close(fm.log_loss([0, 1], np.array([1, 0], dtype)), -np.log(eps))


class OnDevice:
    """Like an array on a GPU, it gives up its values only when asked for a copy on the host."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, dl_device=None, **options):
        assert dl_device == (1, 0)
        return self.values.copy().__dlpack__(**options)


def test_device_arrays_are_copied_to_the_host(monkeypatch):
    class CupyLike:
        def __init__(self, values):
            self.get = values.copy

        def __array__(self, *args, **options):
            raise TypeError("no implicit copy")

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=CupyLike))
    y, s = make("probabilities", 50)
    for wrap in (OnDevice, CupyLike):
        assert fm.roc_auc_score(wrap(y), wrap(s)) == fm.roc_auc_score(y, s)
        assert fm.Accumulator("f1").update(wrap(y), wrap(s)).result().value("f1") == fm.f1_score(
            y, s >= 0.5
        )


def test_bfloat16_as_jax_gives_it():
    y, s = make("matrix", 50)
    narrow = s.astype(ml_dtypes.bfloat16)
    assert_close(fm.log_loss(y, narrow), reference.log_loss(y, narrow.astype(float), np.ones(50)))


@pytest.mark.parametrize("first", [0.1, 3])
@pytest.mark.parametrize(
    "last",
    [0.3, -7, True, 2**63 - 1, 2**63, 10**400, 1j, "2", None, np.float32(0.1), np.str_("2")],
    ids=lambda last: repr(last)[:24],
)
def test_a_long_list_is_read_like_a_short_one(first, last):
    long, short = (to_array([first] * count + [last], "y_true") for count in (5000, 1))
    assert long.dtype == short.dtype
    assert long[-2:].tolist() == short.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint64, bool])
def test_a_long_polars_frame(dtype):
    values = np.random.default_rng(0).uniform(0, 9, (40_000, 3)).astype(dtype)
    frame = pl.DataFrame(values, orient="row")
    np.testing.assert_array_equal(to_array(frame, "y_pred"), values, strict=True)
    with pytest.raises(ValueError, match="missing values"):
        to_array(frame.shift(), "y_pred")


def test_an_older_dlpack_producer():
    class Older:
        def __dlpack__(self, stream=None):
            return np.arange(3.0).__dlpack__()

    assert to_array(Older(), "y").tolist() == [0, 1, 2]


def test_narrow_floats_are_widened():
    torch = pytest.importorskip("torch")
    for dtype in ("bfloat16", "float8_e4m3fn"):
        plain = torch.tensor([0.5, 2]).to(getattr(torch, dtype))
        for data in (plain, np.array([0.5, 2], getattr(ml_dtypes, dtype))):
            np.testing.assert_array_equal(to_array(data, "y"), np.float32([0.5, 2]), strict=True)


def dictionaries(*parts, ordered=False):
    """A chunk for each list of values, whose rows are those that are not null."""
    codes = ([i for i, value in enumerate(part) if value is not None] for part in parts)
    return pa.chunked_array(
        pa.DictionaryArray.from_arrays(pa.array(each, pa.int8()), part, ordered=ordered)
        for each, part in zip(codes, parts, strict=True)
    )


@pytest.mark.parametrize(
    "parts",
    [
        [[f"{k}{i}" for i in range(100)] for k in "aba"],
        [list(range(100)), list(range(50, 170))],
        [["a", None], ["b", None, "a"]],
        [["a", "b"], ["a", "b"]],
    ],
)
def test_arrow_dictionaries_that_differ_by_chunk(parts):
    data = dictionaries(*parts)
    for each in (data, pd.Series(pd.arrays.ArrowExtensionArray(data)), pa.table({"y": data})):
        assert to_array(each, "y").ravel().tolist() == data.to_pylist()
    assert len(unwrap(pa.chunked_array([], data.type), "y")) == 0


def test_ordered_categories():
    order = ["low", "mid", "high"]
    for data in (
        pd.Series(pd.Categorical(["high", "low"], order, ordered=True)),
        pl.Series(["high", "low"], dtype=pl.Enum(order)),
        dictionaries(order, ordered=True).chunk(0)[1:],
        dictionaries(["low", "high"], order, ordered=True),
    ):
        column = unwrap(data, "y")[:1]
        assert (column.ordered, column.values.tolist()) == (True, order)
    for data in (
        pd.Categorical(order),
        pl.Series(order),
        pl.Series(order, dtype=pl.Categorical),
        dictionaries(order),
        dictionaries(order, order[::-1], ordered=True),
        dictionaries(["low", "high"], ["mid"], ordered=True),
    ):
        assert unwrap(data, "y").ordered is False


# The clocks go back between the first two, and the last is a nanosecond later.
TIMES = pd.to_datetime(1730611800 * 10**9 + np.array([0, 3600 * 10**9, 0, 1]), utc=True).tz_convert(
    "America/New_York"
)


@pytest.mark.parametrize(
    ("keys", "wrap"),
    [
        *((TIMES, wrap) for wrap in (pd.Index, pd.Series, pd.Categorical, pl.Series, pa.array)),
        (TIMES, lambda keys: pa.chunked_array([pa.array(keys[:1]), pa.array(keys[1:])])),
        (TIMES, lambda keys: pa.array(keys).dictionary_encode()),
        (pd.PeriodIndex(["2024Q2", "2024Q1", "2024Q2", "2023Q1"], freq="Q"), pd.Series),
        (pd.IntervalIndex.from_tuples([(0, 2), (0, 1), (0, 2), (1, 2)], "left"), pd.Index),
    ],
)
def test_keys_keep_their_type(keys, wrap):
    column = unwrap(wrap(keys), "by")
    assert len(set(column.values)) == len(column.values) == 3
    assert list(map(str, column.expand())) == list(map(str, keys))
    assert column.expand().tolist() == list(keys)
    assert len(unwrap(wrap(keys[:0]), "by")) == 0
    with pytest.raises(ValueError, match="missing"):
        unwrap(wrap(keys.insert(1, None)), "by")


@pytest.mark.parametrize("wrap", [pl.Series, pa.array])
def test_zoned_times_without_pandas(monkeypatch, wrap):
    coarse, fine = wrap(TIMES[:3].as_unit("us")), wrap(TIMES)
    monkeypatch.setitem(sys.modules, "pandas", None)
    times = to_array(coarse, "by")
    assert [f"{time:%H:%M%z}" for time in times] == ["01:30-0400", "01:30-0500", "01:30-0400"]
    assert len(set(times)) == 2
    assert len(set(to_array(fine, "by"))) == 3


def test_columns_and_their_names():
    columns = {"id": [2**60 + 1], "share": [0.5]}
    frames = [each(columns) for each in (pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch)]
    others = [pd.MultiIndex.from_frame(frames[0]), frames[0].to_records(index=False)]
    for data in frames + others:
        assert [to_array(each, "by").tolist() for each in frame_columns(data)] == [
            *columns.values()
        ]
    assert {column_names(each) for each in frames} == {("id", "share")}
    assert column_names(pd.DataFrame(np.eye(2), columns=[1, 0])) == (1, 0)
    for data in (np.eye(2), [1], pd.Series([1]), pl.Series([1])):
        assert frame_columns(data) is column_names(data) is None
    for data in (pd.DataFrame(np.eye(2)), pd.DataFrame(np.eye(2))[[0, 1]], pl.DataFrame(np.eye(2))):
        assert column_names(data) is None


def test_missing_key_inside_a_multi_index():
    by = pd.MultiIndex.from_arrays([[1, 1], ["a", None]])
    with pytest.raises(ValueError, match="missing"):
        fm.evaluate([0, 1], [0, 1], "accuracy", by=by)


@pytest.mark.parametrize(
    ("first", "second", "refused"),
    [
        (range(3), [2, 1, 0], True),
        ([0, 1, 2], [2.0, 1.0, 0.0], True),
        ([1, 1, 2], [1, 2, 1], True),
        ([1, np.nan, 2], [np.nan, 1, 2], True),
        (["a", 1, 2], [1, "a", 2], True),
        (pd.CategoricalIndex(list("abc")), list("cab"), True),
        (TIMES[1:], TIMES[:0:-1], True),
        ([[1, 1, 2], list("aba")], [[1, 1, 2], list("baa")], True),
        ([[1, 1, 2], list("aba")], [[1, 1, 2], list("baz")], False),
        ([[1, 1, 2], list("aba")], [1, 2, 1], False),
        (pd.CategoricalIndex(list("abc")), list("abc"), False),
        (range(3), [0, 1, 2], False),
        (range(3), [7, 1, 0], False),
        ([1, 1, 2], [2, 2, 1], False),
    ],
)
def test_one_index_in_two_orders(first, second, refused):
    inputs = {
        "y_true": pd.Series(0, [7, 8, 9]),
        "a": pd.Series(0, first),
        "by": np.zeros(3),
        "b": pd.Series(0, second).to_frame(),
    }
    if refused:
        with pytest.raises(ValueError, match="a and b have the same index"):
            require_one_order(inputs)
    else:
        require_one_order(inputs)
