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
from fastmetrics.inputs.containers import to_array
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
