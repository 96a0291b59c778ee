"""Inputs are read by what their containers say, alike on every route, or refused where in doubt."""

import math
import tracemalloc
from functools import partial

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import KFold

import fastmetrics as fm
from tests import reference
from tests.cases import assert_close, make, make_weights
from tests.routes import RESAMPLING, ROUTES, TABLES, lazy, take

Y, SCORE = make("probabilities", 60)
CLASSES, PROBA = make("matrix", 60)
ONES = np.ones(60)
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}

quietly = pytest.mark.filterwarnings("ignore::UserWarning")
each_table = pytest.mark.parametrize("table", TABLES.values(), ids=list(TABLES))
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=list(FRAMES))
on_tables = pytest.mark.parametrize("route", [ROUTES[name] for name in TABLES], ids=list(TABLES))
with_plain = pytest.mark.parametrize(
    "route", [ROUTES[name] for name in ("plain", *TABLES)], ids=["plain", *TABLES]
)


def values(table):
    return [record["value"] for record in table.to_records()]


def columns(names, matrix, order=None):
    return {names[column]: matrix[:, column] for column in order or range(len(names))}


# ---- The same numbers in another dtype ----


@on_tables
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float64])
def test_whole_numbers_in_any_dtype(route, dtype):
    p = (SCORE > 0.5).astype(dtype)
    assert_close(route("f1", Y.astype(dtype), p), fm.f1_score(Y, SCORE > 0.5))
    assert_close(route("roc_auc", 2 * Y - 1, p), fm.roc_auc_score(Y, SCORE > 0.5))
    with pytest.raises(ValueError, match="kind"):
        route("accuracy", 2 * Y - 1, p)


@on_tables
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_a_predicted_label_that_is_no_class_in_any_dtype(route, dtype):
    p = np.where(np.arange(60) % 5, CLASSES, 7)
    assert_close(route("accuracy", CLASSES, p.astype(dtype)), 0.8)


@on_tables
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_log_loss_clips_at_one_epsilon(route, dtype):
    y, p = [0, 1, 0, 1], np.array([1, 0.5, 0.5, 0.5], dtype)
    for scores in (p, np.column_stack((1 - p, p))):
        assert_close(route("log_loss", y, scores), (52 + 3) * math.log(2) / 4)


def test_only_the_plain_log_loss_clips_by_dtype():
    y, p = [0, 1], np.float32([1, 0.5])
    assert_close(fm.log_loss(y, p), 12 * math.log(2))
    table = fm.evaluate(y, {"narrow": p, "wide": p.astype(float)}, "log_loss")
    assert_close(values(table), [26.5 * math.log(2)] * 2)


# ---- Frames with names ----

NAMINGS = {
    "bare": (["ash", "elm", "fir", "oak"], "{}"),
    "stem": (["ash", "elm", "fir", "oak"], "proba_{}"),
    "numbers": ([1, 2, 10, 11], "{}"),
    "stem and numbers": ([1, 2, 10, 11], "p_{}"),
    "classes with a stem of their own": (["class_a", "class_b", "class_c", "class_d"], "p_{}"),
}
ON_MATRICES = [
    fm.log_loss,
    fm.brier_score_loss,
    fm.d2_log_loss_score,
    fm.calibration_error,
    fm.hinge_loss,
    fm.top_k_accuracy_score,
    fm.average_precision_score,
    partial(fm.roc_auc_score, multi_class="ovr"),
]


@with_plain
@each_frame
@pytest.mark.parametrize(("classes", "pattern"), NAMINGS.values(), ids=list(NAMINGS))
def test_columns_named_by_class(route, frame, classes, pattern):
    named = frame(columns([pattern.format(each) for each in classes], PROBA, [2, 0, 3, 1]))
    assert_close(route(fm.log_loss, np.array(classes)[CLASSES], named), fm.log_loss(CLASSES, PROBA))


@with_plain
@pytest.mark.parametrize("metric", ON_MATRICES)
def test_every_metric_aligns_columns_by_name(route, metric):
    named = pd.DataFrame(columns(range(4), PROBA, [2, 0, 3, 1]))
    assert_close(route(metric, CLASSES, named), metric(CLASSES, PROBA))


@on_tables
@each_frame
@pytest.mark.parametrize("scale", [1, 7])
def test_the_highest_named_column_gives_the_label(route, frame, scale):
    y = ["low", "mid", "high"]
    assert route("accuracy", y, frame(columns(y, scale * (0.1 + 0.7 * np.eye(3))))) == 1


@on_tables
@each_frame
def test_two_named_columns(route, frame):
    y, named = np.where(Y, "spam", "ham"), frame({"p_spam": SCORE, "p_ham": 1 - SCORE})
    assert_close(route("roc_auc", y, named, pos_label="spam"), fm.roc_auc_score(Y, SCORE))
    assert_close(route("f1", y, named, pos_label="ham"), fm.f1_score(1 - Y, SCORE < 0.5))


@with_plain
def test_a_named_column_whose_class_never_occurs(route):
    named = pd.DataFrame({"c": [0.5, 0.25], "a": [0.25, 0.25], "b": [0.25, 0.5]})
    assert_close(route(fm.log_loss, ["c", "b"], named, labels=["a", "b", "c"]), math.log(2))


def test_batches_with_their_columns_in_different_orders():
    stream = fm.Accumulator("log_loss")
    for rows, order in ((slice(30), [2, 0, 3, 1]), (slice(30, 60), [3, 2, 1, 0])):
        stream.update(CLASSES[rows], pd.DataFrame(columns(range(4), PROBA[rows], order)))
    assert_close(values(stream.result()), [fm.log_loss(CLASSES, PROBA)])


@with_plain
@each_frame
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("outputs", fm.mean_squared_error),
        ("multilabel", partial(fm.f1_score, average="macro")),
        ("label scores", fm.roc_auc_score),
    ],
)
def test_two_frames_with_the_same_names_in_two_orders(route, frame, kind, metric):
    y, p = (each[:, :3] for each in make(kind, 60))
    truth, predictions = frame(columns("abc", y)), frame(columns("abc", p, [2, 0, 1]))
    assert_close(route(metric, truth, predictions), metric(y, p))


@on_tables
@each_frame
def test_other_names_over_rows_that_sum_to_one(route, frame):
    named = frame(columns(["north", "east", "south", "west"], PROBA))
    assert_close(route("log_loss", CLASSES, named), fm.log_loss(CLASSES, PROBA))


@each_frame
@pytest.mark.parametrize("name", [name for name in TABLES if name != "compare"])
@pytest.mark.parametrize(
    ("kind", "metric"),
    [("probabilities", fm.roc_auc_score), ("classes", fm.accuracy_score), ("values", fm.r2_score)],
)
def test_a_column_for_each_model(name, frame, kind, metric):
    y, forest = make(kind, 60)
    models = {"forest": forest, "net": np.roll(forest, 1)}
    found = TABLES[name](metric, y, frame(models))
    assert found.models == ["forest", "net"]
    by_model = {record["model"]: record["value"] for record in found.to_records()}
    assert_close(by_model, {model: metric(y, p) for model, p in models.items()})


@quietly
@each_frame
def test_comparing_the_columns_of_a_frame(frame):
    models = frame({"forest": [0.1, 0.9, 0.7, 0.8], "net": [0.3, 0.6, 0.4, 0.7]})
    found = fm.compare([0, 1, 0, 1], models, "accuracy", n_resamples=20, rng=0).results
    assert [found.value("accuracy", model=model) for model in ("forest", "net")] == [0.75, 1]


# ---- Two columns for two classes ----


@on_tables
@pytest.mark.parametrize("metric", ["f1", "accuracy", "roc_auc", "log_loss", "calibration_error"])
def test_two_probabilities_equal_their_vector(route, metric):
    y, p = [1, 1, 0, 0, 1], np.array([0.5, 0.75, 0.25, 0.625, 0.5])
    assert_close(route(metric, y, np.column_stack((1 - p, p))), route(metric, y, p))


@on_tables
def test_a_score_on_the_threshold_is_positive(route):
    y, p = [1, 1, 0, 0], np.array([0.5, 0.75, 0.25, 0.25])
    for scores in (p, np.column_stack((1 - p, p)), np.column_stack((3 - p, 2 + p))):
        assert route("f1", y, scores) == 1
        assert route(partial(fm.top_k_accuracy_score, k=1), y, scores) == 1
    assert route("recall", y, np.column_stack((1 - p, p)), threshold=0.75) == 0.5


@on_tables
def test_two_logits_are_their_difference(route):
    y, logits = [0, 1, 0, 1], [[5, 3], [0, 2], [4, 2], [-1, 0.5]]
    for metric in ("roc_auc", "average_precision", "accuracy"):
        assert route(metric, y, logits) == 1
    assert route("average_precision", y, logits, pos_label=0) == 1
    assert route("recall", y, logits, threshold=2) == 0.5


@on_tables
def test_a_difference_within_zero_and_one_is_cut_at_zero(route):
    assert route("recall", [1, 1, 0], [[2, 2.25], [3, 3.125], [4, 4.75]]) == 1


@pytest.mark.parametrize("name", ["stream", "merge", "dask"])
def test_a_first_row_that_sums_to_one_by_chance_misleads_nothing(name):
    y, logits = [1, 0, 1, 0], [[0.25, 0.75], [5, 3], [0, 1.5], [4, 2.5]]
    try:
        outcome = ROUTES[name]("roc_auc", y, logits)
    except ValueError as error:
        outcome = "refused" if "kind" in str(error) else error
    assert outcome in (1, "refused")


# ---- More columns ----

LOGITS = np.log(PROBA) + np.random.default_rng(0).normal(0, 3, (60, 1))


@on_tables
def test_logits_serve_the_highest_and_the_top_k(route):
    assert_close(route("accuracy", CLASSES, LOGITS), np.mean(PROBA.argmax(axis=1) == CLASSES))
    assert_close(route("top_k_accuracy", CLASSES, LOGITS), fm.top_k_accuracy_score(CLASSES, PROBA))


@on_tables
def test_tied_columns_go_to_the_first(route):
    y, scores = [0, 1, 0, 2], [[2.5, 2.5, 1], [0, 3, 3], [1, 1, 1], [4, 4, 4]]
    assert route("accuracy", y, scores) == 0.75
    for k in (1, 2):
        assert route(partial(fm.top_k_accuracy_score, k=k), y, scores) == 0.75


@on_tables
@pytest.mark.parametrize("metric", ["average_precision", "roc_auc_ovr", "roc_auc_ovo"])
@pytest.mark.parametrize("scores", [LOGITS, 0.9 * PROBA], ids=["logits", "short of one"])
def test_ranking_within_columns_needs_a_kind(route, metric, scores):
    with pytest.raises(ValueError, match="kind"):
        route(metric, CLASSES, scores)


@on_tables
def test_scores_are_ranked_as_they_are(route):
    for metric, name in (("average_precision",) * 2, ("roc_auc_ovr", "roc_auc")):
        expected = getattr(reference, f"{name}_score")(CLASSES, LOGITS, ONES)
        assert_close(route(metric, CLASSES, LOGITS, kind="score"), expected)


@on_tables
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_half_precision_probabilities_after_widening(route, half, dtype):
    exact = PROBA.astype(half).astype(float)
    assert abs(exact.sum(axis=1) - 1).max() > 1e-4
    for metric, expected in (
        ("roc_auc_ovr", reference.roc_auc_score),
        ("log_loss", reference.log_loss),
    ):
        assert_close(route(metric, CLASSES, exact.astype(dtype)), expected(CLASSES, exact, ONES))


@on_tables
@pytest.mark.parametrize("dtype", [bool, int, float])
def test_one_hot_truth_beside_rows_that_sum_to_one(route, dtype):
    y, highest = np.eye(4, dtype=dtype)[CLASSES], PROBA.argmax(axis=1)
    assert_close(route("accuracy", y, PROBA), np.mean(highest == CLASSES))
    assert_close(route("f1_macro", y, PROBA), fm.f1_score(CLASSES, highest, average="macro"))
    cut = fm.f1_score(y, PROBA >= 0.25, average="macro")
    assert_close(route("f1_macro", y, PROBA, threshold=0.25), cut)


@on_tables
def test_one_hot_truth_beside_other_rows_is_multilabel(route):
    y, scores = np.eye(3, dtype=int), [[0.9, 0.6, 0.1], [0.1, 0.4, 0.2], [0.1, 0.2, 0.9]]
    assert_close(route("accuracy", y, scores), 1 / 3)


# ---- Whole numbers ----

RISK = (100 * SCORE).astype(int)
each_number_type = pytest.mark.parametrize("dtype", [int, float])


@on_tables
@each_number_type
def test_whole_scores_for_two_classes(route, dtype):
    risk = RISK.astype(dtype)
    assert_close(route("roc_auc", Y, risk), fm.roc_auc_score(Y, RISK))
    assert_close(route("f1", Y, risk, threshold=50), fm.f1_score(Y, RISK >= 50))
    assert route("accuracy", Y, risk, kind="label") == 0
    assert_close(route("mean_absolute_error", Y, risk), np.abs(RISK - Y).mean())
    for metrics in ("accuracy", ["roc_auc", "accuracy"]):
        with pytest.raises(ValueError, match="kind"):
            route(metrics, Y, risk)


@each_number_type
@pytest.mark.parametrize("name", ["evaluate", "groups", "dask", *RESAMPLING])
def test_whole_numbers_with_no_metrics_named(name, dtype):
    table, many = TABLES[name], np.arange(63) % 21
    twenty = many % 20
    assert table(None, twenty, twenty.astype(dtype)).task == "multiclass classification"
    for y, p in ((many, np.roll(many, 1)), (CLASSES, CLASSES + 1), (Y, RISK)):
        with pytest.raises(ValueError, match="kind"):
            table(None, y, p.astype(dtype))
    assert table(None, many, np.roll(many, 1).astype(dtype), kind="value").task == "regression"
    assert table(None, many, many.astype(dtype), kind="label").task == "multiclass classification"


@on_tables
def test_named_metrics_settle_many_whole_numbers(route):
    y = np.arange(50)
    p = y + 100 * (y % 2)
    assert_close((route("accuracy", y, p), route("mean_absolute_error", y, p)), (0.5, 50))


@on_tables
@pytest.mark.parametrize(
    ("metric", "y", "p", "expected"),
    [
        ("roc_auc", [-1, 1, -1, 1], [1, 1, 0.2, 1.5], 0.875),
        ("roc_auc", [0, 1, 0, 1], [0, 1, 7, 9], 0.75),
        ("accuracy", [0, 1, 0, 1], [0, 1, 0.25, 0.25], 0.75),
        ("accuracy", [0, 1, 1, 2, 3], [3, 2, 1, 2, 3], 0.6),
        ("accuracy", [0, 0, 0, 0, 1], [1, 1, 0, 0, 1], 0.6),
    ],
)
def test_early_rows_do_not_settle_the_reading(route, metric, y, p, expected):
    assert_close(route(metric, y, p), expected)


def test_a_stream_whose_first_scores_look_like_labels():
    stream = fm.Accumulator("roc_auc").update([-1, 1], [1.0, 1.0]).update([-1, 1], [0.2, 1.5])
    assert values(stream.result()) == [0.875]


# ---- Rows of weight zero ----


@on_tables
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("binary", fm.f1_score),
        ("classes", partial(fm.f1_score, average="macro")),
        ("classes", partial(fm.specificity_score, average="macro")),
        ("classes", fm.balanced_accuracy_score),
        ("probabilities", fm.roc_auc_score),
        ("probabilities", fm.brier_score_loss),
        ("matrix", fm.log_loss),
        ("matrix", partial(fm.roc_auc_score, multi_class="ovr")),
    ],
)
def test_a_row_of_weight_zero_names_no_class(route, kind, metric):
    (y, p), weights = make(kind, 60), make_weights(60)
    weights[0] = 0
    kept = weights > 0
    expected = metric(y[kept], p[kept], sample_weight=weights[kept])
    assert_close(route(metric, np.where(kept, y, -100), p, weights), expected)


@on_tables
def test_a_label_of_weight_zero_claims_no_column(route):
    y, proba, weights = (
        [0, 1, -100, 1, -100],
        np.eye(3)[[0, 1, 1, 1, 0]] * 0.7 + 0.1,
        [1, 1, 0, 1, 0],
    )
    assert route("accuracy", y, proba, weights, labels=[0, 1, 2]) == 1
    with pytest.raises(ValueError, match="labels"):
        route("accuracy", y, proba, weights)


@on_tables
def test_text_in_a_row_of_weight_zero(route):
    y, p = ["?", "ham", "spam", "spam"], ["?", "ham", "spam", "ham"]
    assert_close(route("f1", y, p, [0, 1, 1, 1], pos_label="spam"), 2 / 3)
    assert_close(route("f1_macro", y, p, [0, 1, 1, 1]), 2 / 3)


# ---- Ordered categories and keys ----

GRADES = ["low", "mid", "unused", "high", "extreme"]
ORDERED = {
    "pandas": lambda codes: pd.Series(pd.Categorical.from_codes(codes, GRADES, ordered=True)),
    "polars": lambda codes: pl.Series([GRADES[code] for code in codes], dtype=pl.Enum(GRADES)),
    "arrow": lambda codes: pa.DictionaryArray.from_arrays(np.int8(codes), GRADES, ordered=True),
}
each_ordered = pytest.mark.parametrize("ordered", ORDERED.values(), ids=list(ORDERED))


@with_plain
@each_ordered
@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa_follows_the_categories(route, ordered, weights):
    y, p = (np.array([0, 1, 3, 4])[each] for each in make("classes", 60))
    expected = reference.cohen_kappa_score(y, p, ONES, weights, labels=range(5))
    assert_close(
        route(partial(fm.cohen_kappa_score, weights=weights), ordered(y), ordered(p)), expected
    )


def keyed_by_stream(y, p, metric, by):
    first, rest = (
        fm.Accumulator(metric).update(y[rows], p[rows], by=take(by, rows))
        for rows in (slice(1), slice(1, None))
    )
    return first.merge(rest).result()


def keyed_by_dask(y, p, metric, by):
    return fm.evaluate(lazy(y), lazy(p), metric, by=by)


KEYED = {
    "evaluate": fm.evaluate,
    "stream": keyed_by_stream,
    "dask": keyed_by_dask,
    "bootstrap": partial(fm.bootstrap, n_resamples=20, rng=0),
    "compare": lambda y, p, metric, by: (
        fm.compare(y, {"a": p, "b": p}, metric, by=by, n_resamples=20, rng=0).results
    ),
}
each_keyed = pytest.mark.parametrize("keyed", KEYED.values(), ids=list(KEYED))


def errors_by_key(keyed, by):
    """Each key with its mean error, where the rows' errors are 1, 2, 3 and 4."""
    table = keyed(np.zeros(4), np.arange(1.0, 5), "mean_absolute_error", by=by)
    return list({record["group"]: record["value"] for record in table.to_records()}.items())


@quietly
@each_keyed
@each_ordered
def test_groups_come_in_the_categories_order(keyed, ordered):
    assert errors_by_key(keyed, ordered([3, 0, 1, 0])) == [("low", 3), ("mid", 3), ("high", 1)]


@quietly
@each_keyed
def test_ordered_categories_in_a_frame_of_keys(keyed):
    by = pd.DataFrame({"grade": ORDERED["pandas"]([3, 0, 1, 0]), "fold": [1, 2, 1, 1]})
    expected = [(("low", 1), 4), (("low", 2), 2), (("mid", 1), 3), (("high", 1), 1)]
    assert errors_by_key(keyed, by) == expected


DAYS = pd.Series(pd.to_datetime(["2026-02-01", "2026-01-01"] * 2))
ZONED = DAYS.dt.tz_localize("Asia/Tokyo")


@quietly
@each_keyed
@pytest.mark.parametrize("wrap", [pd.Series, pd.Index, pl.from_pandas, pa.array])
def test_keys_keep_their_time_zone(keyed, wrap):
    found = errors_by_key(keyed, wrap(ZONED))
    assert found == [(ZONED[1], 3), (ZONED[0], 2)]
    assert [key.utcoffset().total_seconds() for key, _ in found] == [9 * 3600] * 2


@quietly
@each_keyed
def test_keys_stay_periods(keyed):
    found = errors_by_key(keyed, DAYS.dt.to_period("M"))
    assert found == [(pd.Period("2026-01"), 3), (pd.Period("2026-02"), 2)]


@quietly
@each_keyed
@each_frame
def test_keys_of_two_types(keyed, frame):
    by = frame({"id": [2**60, 2**60, 2**60 + 1, 2**60 + 1], "share": [0.5] * 4})
    assert errors_by_key(keyed, by) == [((2**60, 0.5), 1.5), ((2**60 + 1, 0.5), 3.5)]


@quietly
@each_keyed
@pytest.mark.parametrize(
    "by",
    [
        pd.MultiIndex.from_arrays([[1] * 4, [math.nan] * 4]),
        pd.DataFrame({"site": list("aabb"), "dose": [1, 2, math.nan, 1]}),
        pl.DataFrame({"site": ["a", None, "b", "b"], "dose": [1, 2, 1, 1]}),
        pd.Series(pd.PeriodIndex(["2026-01", None, "2026-01", "2026-02"], freq="M")),
        ZONED.where([True, True, False, True]),
    ],
    ids=["MultiIndex", "pandas", "polars", "period", "time zone"],
)
def test_missing_keys(keyed, by):
    with pytest.raises(ValueError, match="missing"):
        errors_by_key(keyed, by)


# ---- One index in two orders ----

INDEXED = pd.DataFrame({"y": Y, "p": SCORE, "w": make_weights(60), "site": np.arange(60) % 2})
INDEXED.index += 100
SHUFFLED = INDEXED.sample(frac=1, random_state=0)


@quietly
@pytest.mark.parametrize(
    "call",
    [
        partial(fm.evaluate, metrics="roc_auc"),
        partial(fm.bootstrap, metrics="roc_auc", n_resamples=20, rng=0),
        lambda y, p, **rest: fm.Accumulator("roc_auc").update(y, p, **rest),
        lambda y, p, **rest: fm.compare(y, {"a": SCORE, "b": p}, "roc_auc", n_resamples=20, **rest),
    ],
    ids=["evaluate", "bootstrap", "stream", "compare"],
)
@pytest.mark.parametrize(
    ("p", "rest"),
    [
        (SHUFFLED.p, {}),
        (pd.DataFrame({0: 1 - SHUFFLED.p, 1: SHUFFLED.p}), {}),
        (INDEXED.p, {"sample_weight": SHUFFLED.w}),
        (INDEXED.p, {"by": SHUFFLED.site}),
        (INDEXED.p, {"by": SHUFFLED[["site"]]}),
    ],
    ids=["predictions", "frame", "weights", "keys", "frame of keys"],
)
def test_one_index_in_two_orders(call, p, rest):
    with pytest.raises(ValueError, match="index"):
        call(INDEXED.y, p, **rest)


@quietly
def test_clusters_in_another_order():
    with pytest.raises(ValueError, match="index"):
        fm.bootstrap(INDEXED.y, INDEXED.p, "roc_auc", cluster=SHUFFLED.site, n_resamples=20, rng=0)


def test_the_plain_functions_pair_by_position():
    assert fm.roc_auc_score(INDEXED.y, SHUFFLED.p) == fm.roc_auc_score(Y, SHUFFLED.p.to_numpy())


@on_tables
def test_unrelated_or_equal_indexes_pair_by_position(route):
    expected = fm.roc_auc_score(Y, SCORE)
    assert_close(route("roc_auc", INDEXED.y, pd.Series(SCORE)), expected)
    assert_close(route("roc_auc", SHUFFLED.y, SHUFFLED.p), expected)


# ---- A metric's own positive class ----


@each_table
@pytest.mark.parametrize(
    ("function", "p"),
    [
        (fm.average_precision_score, SCORE),
        (fm.brier_score_loss, SCORE),
        (fm.f1_score, SCORE >= 0.5),
        (fm.recall_score, SCORE >= 0.5),
    ],
    ids=["average_precision", "brier", "f1", "recall"],
)
def test_a_metrics_pos_label_affects_it_alone(table, function, p):
    metrics = {"own": partial(function, pos_label=0), "auc": "roc_auc", "precision": "precision"}
    found = {record["metric"]: record["value"] for record in table(metrics, Y, SCORE).to_records()}
    expected = {
        "own": function(Y, p, pos_label=0),
        "auc": fm.roc_auc_score(Y, SCORE),
        "precision": fm.precision_score(Y, SCORE >= 0.5),
    }
    assert_close(found, expected)


@each_table
def test_two_metrics_with_their_own_positive_classes(table):
    y = np.where(Y, "spam", "ham")
    metrics = {
        name: partial(fm.average_precision_score, pos_label=name) for name in ("ham", "spam")
    }
    found = {record["metric"]: record["value"] for record in table(metrics, y, SCORE).to_records()}
    assert_close(found, {name: metric(y, SCORE) for name, metric in metrics.items()})


# ---- Undefined parts of an average ----

MARKS = [[1, 0, 0], [0, 0, 1], [1, 0, 1]]
MARK_SCORES = [[0.9, 0.1, 0.2], [0.2, 0.3, 0.8], [0.7, 0.2, 0.6]]
ONE_EMPTY_ROW = [[1, 0], [0, 0], [1, 1]], [[1, 0], [0, 1], [1, 0]]
FPR_MACRO = partial(fm.false_positive_rate, average="macro")


@each_table
@pytest.mark.parametrize(
    ("metric", "y", "p", "expected", "left_out"),
    [
        ("recall_macro", [0, 0, 1, 1, 2], [0, 3, 1, 4, 2], 2 / 3, 2),
        ("recall_macro", MARKS, MARK_SCORES, 1, 1),
        ("recall_samples", *ONE_EMPTY_ROW, 0.75, 1),
        ("specificity_macro", [[1, 0], [1, 0], [1, 1]], [[1, 0], [0, 1], [1, 1]], 0.5, 1),
        (FPR_MACRO, [[1, 0], [1, 0], [1, 1]], [[1, 0], [0, 1], [1, 1]], 0.5, 1),
        ("average_precision", MARKS, MARK_SCORES, 1, 1),
        ("roc_auc", MARKS, MARK_SCORES, 1, 1),
    ],
)
def test_what_the_truth_leaves_undefined_is_left_out(table, metric, y, p, expected, left_out):
    record = table(metric, y, p).to_records()[-1]
    assert_close(record["value"], expected)
    assert any(f"{left_out} {part}" in record["note"] for part in ("class", "label", "row"))


@quietly
@on_tables
@pytest.mark.parametrize(
    ("metric", "y", "p", "expected"),
    [
        ("precision_macro", [0, 0, 0, 0, 1, 2], [0] * 6, 2 / 9),
        ("precision_weighted", [0, 0, 0, 0, 1, 2], [0] * 6, 4 / 9),
        ("negative_predictive_value_macro", [0, 0, 0, 0, 1, 2], [0] * 6, 5 / 9),
        ("precision_samples", *ONE_EMPTY_ROW[::-1], 0.5),
        ("f1_macro", MARKS, MARK_SCORES, 2 / 3),
        ("ndcg", [[0, 0], [1, 0]], [[0.3, 0.2], [0.9, 0.4]], 0.5),
        ("label_ranking_average_precision", [[0, 0], [1, 0]], [[0.3, 0.2], [0.1, 0.4]], 0.75),
        ("label_ranking_loss", [[0, 0], [1, 0]], [[0.3, 0.2], [0.1, 0.4]], 0.5),
    ],
)
def test_other_parts_count_as_in_the_plain_function(route, metric, y, p, expected):
    assert_close(route(metric, y, p), expected)


def test_whole_averages_carry_no_note():
    (record,) = fm.evaluate(*make("classes", 60), "recall_macro").to_records()
    assert "note" not in record


@quietly
@each_keyed
@pytest.mark.parametrize(("labels", "expected"), [(None, 1), ([0, 1, 2], 2 / 3)])
def test_a_class_foreign_to_a_group_counts_only_if_named(keyed, labels, expected):
    y, metric = np.array([0, 1, 2, 0, 1]), partial(fm.f1_score, average="macro", labels=labels)
    assert_close(values(keyed(y, y, metric, by=list("aaabb")))[-2:], [1, expected])


@pytest.mark.parametrize("weights", [[0, 0, 0, 0], [1, -1, 2, -2], [0.1, 0.1, 0.1, -0.3]])
@pytest.mark.parametrize("metric", ["accuracy", "mean_squared_error"])
def test_a_group_without_weight_is_nan(metric, weights):
    y, p, options = [0, 1] * 3, [0, 0, 1, 1, 0, 0], {"by": list("aaaabb")}
    with pytest.warns(UndefinedMetricWarning) as caught:
        table = fm.evaluate(y, p, metric, sample_weight=[*weights, 1, 1], **options)
    assert len(caught) == 1
    assert_close(values(table), [np.nan, 0.5])


@with_plain
@pytest.mark.parametrize(
    ("metric", "y", "p", "weights", "cause"),
    [
        (partial(fm.confusion_matrix, labels=[0, 0, 1]), [0, 1, 1], [0, 1, 0], None, "repeats"),
        (
            partial(fm.roc_auc_score, average="samples"),
            [[1, 0], [0, 1]],
            [[0.9, 0.1], [0.6, 0.4]],
            [-1, 2],
            "negative",
        ),
    ],
)
def test_checks_of_the_plain_functions(route, metric, y, p, weights, cause):
    with pytest.raises(ValueError, match=f"{cause}|number"):
        route(metric, y, p, weights)


@on_tables
def test_extreme_scales(route):
    assert_close(route("r2", 1e160 * Y, 1e160 * SCORE), fm.r2_score(Y, SCORE))
    assert_close(route("roc_auc", Y, SCORE, 1e200 * ONES), fm.roc_auc_score(Y, SCORE))


AVERAGED = [
    partial(function, average=average)
    for function in (fm.precision_score, fm.f1_score, fm.negative_predictive_value)
    for average in ("macro", "weighted")
]


@quietly
@pytest.mark.parametrize("metric", AVERAGED, ids=lambda m: f"{m.func.__name__}-{m.keywords}")
@pytest.mark.parametrize("y", [[0] * 9 + [1], [0] + [1] * 9], ids=["rare", "common"])
def test_best_threshold_agrees_with_the_plain_average(metric, y):
    for score in (np.linspace(0.9, 0.1, 10), np.linspace(0.1, 0.9, 10)):
        best = fm.best_threshold(y, score, metric)
        assert_close(best.value, metric(y, score >= best.threshold))
        assert_close(best.value, max(metric(y, score >= cut) for cut in [*score, np.inf]))


@quietly
@pytest.mark.parametrize("metric", AVERAGED, ids=lambda m: f"{m.func.__name__}-{m.keywords}")
def test_diagnose_agrees_with_the_plain_average(metric):
    y, settings = np.tile([0, 0, 0, 0, 1, 2], 12), {"param_name": "constant", "param_range": [0, 1]}
    model = DummyClassifier(strategy="constant")
    found = fm.diagnose(model, np.zeros((72, 1)), y, metric=metric, cv=KFold(3), rng=0, **settings)
    for constant, record in enumerate(found.to_records()):
        expected = metric(y, np.full(72, constant))
        assert_close((record["train"], record["validation"]), (expected, expected))


# ---- Memory follows the cells that occur ----

ROWS, GROUPS = 100_000, 5_000


def in_one_call(metric, y, p, by):
    return fm.evaluate(y, p, {"it": metric}, by=by)


def in_batches(metric, y, p, by):
    stream = fm.Accumulator({"it": metric})
    for rows in np.array_split(np.arange(len(by)), 4):
        stream.update(y[rows], p[rows], by=by[rows])
    return stream.result()


def check_memory(run, metric, y, p, by, limit):
    run(metric, y[:2000], p[:2000], by[:2000] % 7)  # compiling takes memory too
    tracemalloc.start()
    try:
        table = run(metric, y, p, by)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    for group in by[:4].tolist():
        # A class that a group lacks still has negatives there, and so a specificity.
        counts_all = getattr(metric, "func", None) is fm.specificity_score
        told = {"labels": np.union1d(y, p)} if counts_all else {}
        assert_close(table.value("it", group=group), metric(y[by == group], p[by == group], **told))
    assert peak < limit


@quietly
@pytest.mark.parametrize("run", [in_one_call, in_batches])
@pytest.mark.parametrize(
    ("metric", "classes"),
    [
        (fm.accuracy_score, 5000),
        (partial(fm.f1_score, average="macro"), 5000),
        (fm.matthews_corrcoef, 5000),
        (partial(fm.specificity_score, average="macro"), 5000),
        (partial(fm.cohen_kappa_score, weights="quadratic", labels=list(range(300))), 300),
    ],
    ids=["accuracy", "f1_macro", "mcc", "specificity_macro", "kappa"],
)
def test_memory_of_many_groups_and_classes(run, metric, classes):
    rng = np.random.default_rng(0)
    y, guess = rng.integers(0, classes, (2, ROWS))
    p, by = np.where(rng.random(ROWS) < 0.6, y, guess), rng.permutation(ROWS) % GROUPS
    check_memory(run, metric, y, p, by, 100e6)


@quietly
@pytest.mark.parametrize("run", [in_one_call, in_batches])
@pytest.mark.parametrize(
    "metric",
    [fm.hamming_loss, *(partial(fm.f1_score, average=each) for each in ("macro", "samples"))],
    ids=["hamming_loss", "f1_macro", "f1_samples"],
)
def test_memory_of_sparse_labels_in_groups(run, metric):
    """At a byte for each entry, one dense matrix would take 100 MB."""
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    marked = rng.integers(0, 5000, len(rows))
    y, p = (
        scipy.sparse.csr_array((np.ones(len(rows), np.int8), (rows, own)), (len(rows), 5000))
        for own in (marked, np.where(rng.random(len(rows)) < 0.6, marked, marked[::-1]))
    )
    check_memory(run, metric, y, p, rows % 10, 20e6)
