"""One call, `evaluate`, any split through `Accumulator`, and Dask all agree."""

import functools
import inspect
import pickle
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning

import fastmetrics as fm
from fastmetrics.policy import TablePolicy
from tests.cases import CATALOGUED, assert_close, make, make_weights, untied

ROWS = 240
each_case = pytest.mark.parametrize("case", CATALOGUED, ids=str)
quietly = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


def data_for(case, weighted):
    """Rows in order of truth, so that classes and groups first appear in late batches."""
    y, p = make(case.kind, ROWS, coarse=True)
    groups = np.random.default_rng(0).choice(["a", "b", "c"], ROWS).astype("U4")
    order = np.argsort(y.reshape(ROWS, -1)[:, 0], kind="stable")
    groups[:12], groups[-1], groups[-30:-1] = "head", "last", "tail"
    weights = make_weights(ROWS) if weighted and case.weighs else None
    if weights is not None:
        weights[-1] = 1
    return y[order], p[order], groups, weights


def take(array, rows):
    return None if array is None else array[rows]


def assert_same_table(actual, expected):
    assert (actual.task, actual.pos_label) == (expected.task, expected.pos_label)
    for got, wanted in zip(actual.to_records(), expected.to_records(), strict=True):
        assert_close(got.pop("value"), wanted.pop("value"))
        assert got == wanted


@quietly
@pytest.mark.parametrize("weighted", [False, True])
@each_case
@pytest.mark.one_in(5)
def test_every_route_gives_one_value(case, weighted):
    y, p, groups, weights = data_for(case, weighted)
    metrics = {"it": case.metric}
    assert_close(
        fm.evaluate(y, p, metrics, sample_weight=weights).value("it"),
        case(y, untied(case, p), weights),
    )
    cuts = [0, 0, 1, 7, 60, 61, 150, 239, ROWS]
    for by in (None, groups):
        whole = fm.evaluate(y, p, metrics, by=by, sample_weight=weights)
        streams = [fm.Accumulator(metrics), fm.Accumulator(metrics)]
        for index, rows in enumerate(map(slice, cuts, cuts[1:])):
            streams[index % 2].update(
                y[rows], p[rows], by=take(by, rows), sample_weight=take(weights, rows)
            )
        assert_same_table(streams[0].merge(pickle.loads(pickle.dumps(streams[1]))).result(), whole)
    lazy = fm.evaluate(
        da.from_array(y, 100), da.from_array(p, 70), metrics, by=groups, sample_weight=weights
    )
    assert_same_table(lazy, whole)


def in_the_same_terms(case, y, p, weights):
    """The plain function on one group, told the whole data's classes."""
    options, parameters = dict(case.options), inspect.signature(case.function).parameters
    # Without labels, a class that is nowhere in a group has no precision, recall or F1 to average.
    unseen = case.name.startswith(("precision_s", "recall", "f1", "fbeta", "jaccard"))
    if "labels" in parameters and case.kind not in ("multilabel", "label scores", "marked matrix"):
        classes = range(4 if case.kind in ("classes", "matrix") else 2)
        if not (unseen and options.get("average") == "macro"):
            options.setdefault("labels", list(classes))
    options.pop("zero_division", None)
    with warnings.catch_warnings(), TablePolicy():
        warnings.simplefilter("ignore")
        return case._replace(options=options)(y, untied(case, p), weights)


@quietly
@pytest.mark.parametrize("weighted", [False, True])
@each_case
def test_groups_equal_a_loop(case, weighted):
    y, p, groups, weights = data_for(case, weighted)
    options = {key: value for key, value in case.options.items() if key != "zero_division"}
    table = fm.evaluate(
        y, p, {"it": functools.partial(case.function, **options)}, by=groups, sample_weight=weights
    )
    for group in table.groups:
        rows = groups == group
        try:
            expected = in_the_same_terms(case, y[rows], p[rows], take(weights, rows))
        except ValueError:  # the plain function can't be told of missing classes
            assert group in ("head", "tail", "last")
            continue
        got = table.value("it", group=group)
        if not isinstance(expected, tuple):
            expected = np.where(np.isfinite(expected), expected, np.nan)
            expected = np.broadcast_to(expected, np.shape(got)) if rows.sum() == 1 else expected
        assert_close(got, expected)


@quietly
def test_huge_and_tiny_groups_together():
    y, s = make("probabilities", 400_000)
    by = np.where(np.arange(len(y)) % 3, 50, np.arange(len(y)) // 1000)
    weights = make_weights(len(y)) * (by != 7)
    metrics = [fm.roc_auc_score, fm.r2_score, fm.median_absolute_error, fm.log_loss]
    table = fm.evaluate(y, s, metrics, by=by, sample_weight=weights)
    for metric in metrics:
        assert np.isnan(table.value(metric, group=7))
        for group in (0, 49, 50, 51, 399):
            rows = by == group
            assert_close(
                table.value(metric, group=group),
                metric(y[rows], s[rows], sample_weight=weights[rows]),
            )


def test_undefined_is_nan_with_one_warning():
    with pytest.warns(
        UndefinedMetricWarning, match=r"precision \(1 of 2\), roc_auc \(1 of 2\)"
    ) as caught:
        table = fm.evaluate(
            [0, 0, 0, 1],
            [0.1, 0.2, 0.3, 0.9],
            ["precision", "roc_auc", "accuracy"],
            by=list("aabb"),
        )
    assert len(caught) == 1
    assert_close([record["value"] for record in table], [np.nan, 1, np.nan, 1, 1, 1])


def test_one_positive_class_serves_every_metric():
    y, s = np.array([1, 2, 1, 2]), np.array([0.9, 0.1, 0.8, 0.3])
    metrics = ["roc_auc", "f1", "average_precision", "confusion_matrix", "brier_score"]
    with pytest.raises(ValueError, match="pos_label"):
        fm.evaluate(y, s, metrics)
    for scores in (s, np.column_stack((s, 1 - s))):
        table = fm.evaluate(y, scores, metrics, pos_label=1)
        assert_close(tuple(r["value"] for r in table), (1, 1, 1, [[2, 0], [0, 2]], 0.15 / 4))


def test_readings():
    def f1(predictions, y=(0, 1, 1, 0), **options):
        return fm.evaluate(y, predictions, "f1", **options).value("f1")

    assert f1([0.0, 1.0, 1.0, 0.0]) == f1([0.49, 0.5, 1.0, 0.0]) == 1
    assert f1([-1.5, 0.0, 2.0, -3.0], threshold=0) == f1([-1, 0, 2, -3], threshold=0) == 1
    assert f1([1.0, 2.0, 2.0, 1.0], y=[1, 2, 2, 1], pos_label=1) == 1
    assert f1([1.0, 2.0, 2.0, 1.0], y=[1, 2, 2, 1], pos_label=2, kind="score", threshold=2) == 1
    assert fm.evaluate([0, 1, 1], [0, 1, 0], "roc_auc").value("roc_auc") == 0.75
    for logits in ([-1.5, 0.0, 2.0, -3.0], [-1.0, 0.0, 2.0, -3.0]):
        with pytest.raises(ValueError, match="threshold"):
            fm.evaluate([0, 1, 1, 0], logits, "accuracy")
    with pytest.raises(ValueError, match='kind="score"'):
        fm.evaluate([1, 2], [1, 2], "roc_auc", pos_label=1)
    matrix = [[0.1, 0.2, 0.7], [0.6, 0.3, 0.1], [0.2, 0.5, 0.3]]
    assert (
        fm.evaluate(["c", "a", "a"], matrix, "accuracy", labels=list("abc")).value("accuracy")
        == 2 / 3
    )


def test_one_models_classes_do_not_affect_another():
    y, tame, wild = [0, 1, 2, 2], [0, 1, 2, 1], [0, 7, 2, 2]
    metrics = ["f1_macro", "specificity_macro", "confusion_matrix"]
    together = fm.evaluate(y, {"tame": tame, "wild": wild, "again": tame}, metrics)
    for metric in metrics:
        for name, predictions in (("tame", tame), ("wild", wild), ("again", tame)):
            assert_close(
                together.value(metric, model=name),
                fm.evaluate(y, predictions, metric).value(metric),
            )


@pytest.mark.parametrize(
    ("kind", "task", "included", "excluded"),
    [
        ("binary", "binary classification", "f1", "roc_auc"),
        ("probabilities", "binary classification", "log_loss", "r2"),
        ("scores", "binary classification", "roc_auc", "f1"),
        ("classes", "multiclass classification", "f1_macro", "log_loss"),
        ("matrix", "multiclass classification", "roc_auc_ovr", "f1"),
        ("multilabel", "multilabel classification", "f1_micro", "roc_auc"),
        ("values", "regression", "r2", "accuracy"),
        ("outputs", "regression", "r2", "accuracy"),
    ],
)
def test_default_metrics(kind, task, included, excluded):
    y, p = make(kind, 50)
    for table in (fm.evaluate(y, p), fm.evaluate(da.from_array(y, 20), da.from_array(p, 20))):
        assert table.task == task
        assert included in table.metrics
        assert excluded not in table.metrics
        assert repr(table).lower().startswith(task)


def test_whole_numbers_with_fractional_predictions_are_regression():
    assert fm.evaluate([3, 10, 25], [2.5, 11.2, 24.0]).task == "regression"


def test_own_functions_get_each_groups_rows():
    def bias(y_true, y_pred):
        return float(np.mean(y_pred - y_true))

    table = fm.evaluate([1, 2, 3], [2, 2, 6], [bias, "max_error"], by=["b", "a", "b"])
    assert [record["value"] for record in table] == [0, 2, 0, 3]
    assert table.value(bias, group="b") == 2
    for metric in (bias, "max_error"):
        with pytest.raises(ValueError, match="takes no sample_weight"):
            fm.evaluate([1, 2], [1, 2], metric, sample_weight=[1, 1])


@pytest.mark.parametrize(
    ("by", "groups"),
    [
        ([0.5, -1.5, 0.5], [-1.5, 0.5]),
        (
            pd.to_datetime(["2026-02-01", "2026-01-01", "2026-02-01"]),
            list(np.array(["2026-01-01", "2026-02-01"], "M8[s]")),
        ),
        (pd.Categorical(["x", "w", "x"], ["x", "unused", "w"]), ["w", "x"]),
        (pd.DataFrame({"site": ["n", "n", "n"], "fold": [2, 1, 2]}), [("n", 1), ("n", 2)]),
    ],
)
def test_kinds_of_group(by, groups):
    table = fm.evaluate([0, 0, 0], [1, 5, 3], "mean_absolute_error", by=by)
    assert [(r["group"], r["value"], r["n"]) for r in table] == [
        (groups[0], 5, 1),
        (groups[1], 2, 2),
    ]
    stream = (
        fm.Accumulator("mean_absolute_error")
        .update([0], [1], by=by[:1])
        .update([0, 0], [5, 3], by=by[1:])
    )
    assert_same_table(stream.result(), table)


def test_results_as_records_frame_and_text():
    models = {"<b>\x1b[2J": [0, 1, 1, 1], "plain": [0, 1, 0, 1]}
    table = fm.evaluate(
        [0, 1, 0, 1],
        models,
        [fm.f1_score, functools.partial(fm.fbeta_score, beta=2)],
        by=[1, 1, 2, 2],
    )
    assert table.metrics == ["f1_score", "fbeta_score(beta=2)"]
    assert list(table.to_pandas().columns) == ["model", "metric", "group", "value", "n"]
    assert len(table) == len(table.to_pandas()) == 8
    assert table.value("f1", model="plain", group=2) == 1
    assert "\x1b" not in repr(table)
    assert "<b>" not in table._repr_html_()
    assert pickle.loads(pickle.dumps(table)).to_records() == table.to_records()
    with pytest.raises(ValueError, match="2 models"):
        table.value("f1", group=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": "roc_acu"}, "Did you mean 'roc_auc'"),
        ({"metrics": "neg_log_loss"}, "write 'log_loss'"),
        ({"metrics": ["f1", "f1"]}, "Two metrics"),
        ({"metrics": fm.fbeta_score}, "beta"),
        ({"metrics": []}, "empty"),
        ({"by": [1, 2]}, "by has 2"),
        ({"by": [1, None, 2]}, "by has missing"),
        ({"sample_weight": [0, 0, 0]}, "zero"),
        ({"predictions": {"a": [0.1, 0.2, 0.3], "b": [0.1, 0.2]}}, "Model 'b'.*has 2"),
        ({"predictions": [np.nan, 0.2, 0.3], "by": [9, 1, 1]}, "NaN in row 0"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        fm.evaluate(
            **{
                "y_true": [0, 1, 1],
                "predictions": [0.1, 0.2, 0.3],
                "metrics": "roc_auc",
                **arguments,
            }
        )


def test_a_column_whose_class_never_occurs():
    recall = functools.partial(fm.recall_score, average="macro", labels=[1])
    assert (
        fm.evaluate([1, 1, 2, 2], np.eye(3)[[1, 1, 2, 1]], recall, labels=[0, 1, 2]).value(recall)
        == 1
    )


def test_another_metric_never_changes_how_integers_are_read():
    y, p = [-1, 1, -1, 1], [0, 1, 0, 1]
    assert fm.evaluate(y, p, "accuracy", kind="label").value("accuracy") == fm.accuracy_score(y, p)
    for metrics in ("accuracy", ["accuracy", "roc_auc"]):
        with pytest.raises(ValueError, match='kind="score"'):
            fm.evaluate(y, p, metrics)


def test_a_metrics_own_positive_class_reads_the_scores():
    f1 = functools.partial(fm.f1_score, pos_label="ham")
    assert fm.evaluate(["ham", "spam"], [0.9, 0.2], f1).value(f1) == 1
    with pytest.raises(ValueError, match="pos_label is 'zzz'"):
        fm.evaluate([0, 1], [0, 1], "accuracy", pos_label="zzz")


def test_each_column_of_groups_keeps_its_type():
    by = pd.DataFrame({"user": [2**60, 2**60 + 1], "dose": [0.5, 0.5]})
    assert fm.evaluate([0, 0], [1, 2], "max_error", by=by).groups == [
        (2**60, 0.5),
        (2**60 + 1, 0.5),
    ]


@quietly
@pytest.mark.parametrize("by", [None, np.arange(60) % 7])
@pytest.mark.parametrize(
    ("kind", "metrics"),
    [
        ("probabilities", ["roc_auc", "f1", "log_loss", "d2_brier", "confusion_matrix"]),
        ("classes", ["specificity_macro", "cohen_kappa"]),
        ("values", ["r2", "median_absolute_error"]),
    ],
)
def test_many_candidates_equal_each_alone(kind, metrics, by):
    y = make(kind, 60)[0]
    for odd in (None, y, np.where(np.arange(60), y, 1 if kind == "probabilities" else 9)):
        models = {seed: make(kind, 60, seed)[1] for seed in range(20)}
        models[3] = models[3] if odd is None else odd.astype(models[3].dtype)
        together = fm.evaluate(
            y, models, metrics, by=by, sample_weight=make_weights(60)
        ).to_records()
        alone = (
            fm.evaluate(y, {name: p}, metrics, by=by, sample_weight=make_weights(60))
            for name, p in models.items()
        )
        assert_close(
            tuple(r["value"] for r in together), tuple(r["value"] for table in alone for r in table)
        )


@pytest.mark.parametrize("kind", ["binary", "probabilities", "matrix", "label scores", "values"])
@pytest.mark.one_in(2)
def test_metrics_that_share_a_table_give_what_each_does_alone(kind):
    kinds = {"probabilities": ("binary", "scores", "probabilities")}.get(kind, (kind,))
    metrics = {
        str(c): c.metric for c in CATALOGUED if c.kind in kinds and "labels" not in c.options
    }
    data, by = make(kind, 400), np.arange(400) % 3
    alone = [fm.evaluate(*data, each, by=by).to_records() for each in metrics.values()]
    together = (
        fm.Accumulator(metrics).update(*data, by=by).result(),
        fm.evaluate(*data, metrics, by=by),
    )
    for table in together:
        assert_close(
            tuple(r["value"] for r in table), tuple(r["value"] for own in alone for r in own)
        )
