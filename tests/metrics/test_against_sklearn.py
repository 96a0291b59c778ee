"""The same calls on both libraries: values, types, warnings and refusals."""

import functools
import inspect
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning

import fastmetrics as fm
from tests.cases import CASES, assert_close, make, make_weights

MODULES = [f"sklearn.metrics._{area}" for area in ("classification", "ranking", "regression")]
DROP_IN = [name for name in sk.__all__ if getattr(getattr(sk, name), "__module__", "") in MODULES]


def outcome(module, name, *arrays, **options):
    """The value or the error, and whether an undefined value was announced."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = getattr(module, name)(*arrays, **options)
        except ValueError as error:
            value = error
    return value, any(each.category is UndefinedMetricWarning for each in caught)


def assert_same(name, *arrays, **options):
    (ours, we_warn), (theirs, they_warn) = (outcome(m, name, *arrays, **options) for m in (fm, sk))
    assert isinstance(ours, ValueError) == isinstance(theirs, ValueError), (ours, theirs)
    if not isinstance(ours, ValueError):
        assert_close(ours, theirs, 1e-9)
        assert type(ours) is type(theirs) or isinstance(theirs, np.number | int)
        assert we_warn or not they_warn or name.startswith(("fbeta", "precision_recall_f"))


def test_all_52_have_the_same_signatures():
    assert len(DROP_IN) == 52
    for name in DROP_IN:
        ours, theirs = (inspect.signature(getattr(m, name)).parameters.values() for m in (fm, sk))
        assert getattr(fm, name).__module__.startswith("fastmetrics.")
        assert [(p.name, p.kind, repr(p.default)) for p in ours] == [
            (p.name, p.kind, repr(p.default)) for p in theirs
        ]


def test_other_names_are_forwarded():
    assert fm.make_scorer is sk.make_scorer
    assert all(hasattr(fm, name) for name in sk.__all__)
    with pytest.raises(AttributeError, match="no_such_metric"):
        _ = fm.no_such_metric


@pytest.mark.parametrize("case", [case for case in CASES if case.name in DROP_IN], ids=str)
def test_cases(case):
    for rows, coarse in ((12, True), (60, False)):
        y, p = make(case.kind, rows, coarse=coarse)
        assert_same(case.name, y, p, **case.options)
        if case.weighs:
            assert_same(case.name, y, p, sample_weight=make_weights(rows), **case.options)


@st.composite
def rows_of(draw, *elements, least=1):
    """Short columns of one length, so that classes go missing; and perhaps weights."""
    size = draw(st.integers(least, 9))
    column = functools.partial(st.lists, min_size=size, max_size=size)
    weights = draw(st.none() | column(st.sampled_from([0.0, 0.5, 1.0, 3.0])))
    return [np.array(draw(column(each))) for each in elements], weights


LABELS, BITS = st.integers(-1, 2), st.integers(0, 1)
MARKS = st.lists(BITS, min_size=3, max_size=3)
SCORES = st.sampled_from([-2.0, -0.0, 0.0, 0.25, 0.5, 1.0])
SCORE_ROWS = st.lists(SCORES, min_size=3, max_size=3)
CHOSEN = st.none() | st.lists(st.integers(0, 3), min_size=1, max_size=3, unique=True)
AVERAGES = st.sampled_from(["binary", "micro", "macro", "weighted", "samples", None])
TARGETS = rows_of(LABELS, LABELS) | rows_of(BITS, BITS) | rows_of(MARKS, MARKS)


@pytest.mark.parametrize(
    "name",
    [
        "precision_score",
        "recall_score",
        "f1_score",
        "jaccard_score",
        "precision_recall_fscore_support",
    ],
)
@given(TARGETS, AVERAGES, CHOSEN, st.sampled_from(["warn", 0, 1, np.nan]), BITS, st.booleans())
def test_rates(name, data, average, labels, zero_division, pos_label, sparse):
    (y, p), weights = data
    if name == "jaccard_score" and zero_division != zero_division:
        zero_division = 1  # scikit-learn refuses NaN there
    y = scipy.sparse.csr_array(y) if sparse and y.ndim == 2 else y
    options = {"average": average, "labels": labels, "zero_division": zero_division}
    assert_same(name, y, p, sample_weight=weights, pos_label=pos_label, **options)


@given(TARGETS, CHOSEN, st.sampled_from([0, 0.3, 2, np.inf]), st.booleans(), st.integers(0, 4))
def test_counts_and_reports(data, labels, beta, flag, digits):
    (y, p), weights = data
    shared = {"sample_weight": weights, "labels": labels}
    assert_same("fbeta_score", y, p, beta=beta, average="weighted", **shared)
    assert_same("multilabel_confusion_matrix", y, p, samplewise=flag, **shared)
    assert_same("classification_report", y, p, output_dict=flag, digits=digits, **shared)
    assert_same("confusion_matrix", y, p, normalize="pred" if flag else None, **shared)
    assert_same("cohen_kappa_score", y, p, weights="linear" if flag else None, **shared)
    for name in ("accuracy_score", "zero_one_loss"):
        assert_same(name, y, p, normalize=flag, sample_weight=weights)
    for name in ("hamming_loss", "matthews_corrcoef", "balanced_accuracy_score"):
        assert_same(name, y, p, sample_weight=weights)


@given(rows_of(BITS, BITS), st.sampled_from([np.nan, 1.0, {"LR+": 7.0, "LR-": 0.5}]), st.booleans())
def test_likelihood_ratios(data, fallback, flipped):
    (y, p), weights = data
    options = {"labels": [1, 0] if flipped else [0, 1], "replace_undefined_by": fallback}
    assert_same("class_likelihood_ratios", y, p, sample_weight=weights, **options)


@pytest.mark.parametrize("labels", [[False, True], [1.0, 2.0], ["ash", "a rather long label"]])
def test_report_text_names_classes_as_given(labels):
    y, p = (np.array(labels)[codes] for codes in make("binary", 50))
    assert fm.classification_report(y, p) == sk.classification_report(y, p)


@given(
    rows_of(BITS, SCORES),
    st.booleans(),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([None, 0.4]),
)
def test_curves_and_areas(data, drop, pos_label, max_fpr):
    (y, s), weights = data
    options = {"sample_weight": weights, "pos_label": pos_label}
    assert_same("confusion_matrix_at_thresholds", y, s, **options)
    assert_same("roc_curve", y, s, drop_intermediate=drop, **options)
    assert_same("precision_recall_curve", y, s, drop_intermediate=drop, **options)
    assert_same("average_precision_score", y, s, sample_weight=weights)
    assert_same("det_curve", y, s, pos_label=pos_label, drop_intermediate=drop)
    assert_same("roc_auc_score", y, s, max_fpr=max_fpr)
    assert_same("auc", np.sort(s)[:: -1 if drop else 1], y)


@given(rows_of(MARKS, SCORE_ROWS), st.none() | st.integers(1, 4), st.booleans())
def test_rankings_within_rows(data, k, ignore_ties):
    (y, s), weights = data
    weights = None if weights is None else np.add(weights, 0.25)
    for name in ("coverage_error", "label_ranking_average_precision_score", "label_ranking_loss"):
        assert_same(name, y, s, sample_weight=weights)
    s = s + ignore_ties * np.arange(3) / 64  # their order of ties depends on NumPy's build
    for name in ("dcg_score", "ndcg_score"):
        assert_same(name, y, s, k=k, ignore_ties=ignore_ties, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f1_score", {}),
        ("precision_score", {"pos_label": 0}),
        ("recall_score", {"average": "macro", "zero_division": np.nan}),
        ("fbeta_score", {"beta": 2, "average": None, "labels": [1, 0]}),
        ("balanced_accuracy_score", {}),
        ("matthews_corrcoef", {}),
        ("cohen_kappa_score", {"weights": "linear"}),
        ("confusion_matrix", {"labels": [0, 1]}),
        ("class_likelihood_ratios", {}),
        ("mean_squared_error", {}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_metric_at_thresholds(name, options):
    y, s = make("scores", 40, coarse=True)
    for weights in (None, make_weights(40)):
        ours, theirs = (
            m.metric_at_thresholds(
                y, s, getattr(m, name), sample_weight=weights, metric_params=options
            )
            for m in (fm, sk)
        )
        assert_close(ours, theirs)


def test_metric_at_thresholds_scans_signed_labels_and_many_thresholds():
    y, s = make("scores", 40_000)
    values, thresholds = fm.metric_at_thresholds(
        2 * y - 1, s, fm.f1_score, metric_params={"average": "macro"}
    )
    for index in (0, 16_383, 16_384, 39_998, 39_999):
        assert_close(
            values[index], sk.f1_score(2 * y - 1, 1 * (s >= thresholds[index]), average="macro")
        )


def test_scikit_learns_own_suite():
    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("sklearn_suite.py")],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[-2000:]


@pytest.mark.parametrize(("true", "predicted"), [(int, float), (bool, int), (float, bool)])
def test_report_keys_follow_the_truth(true, predicted):
    y, p = make("binary", 20)
    assert_same("classification_report", y.astype(true), p.astype(predicted), output_dict=True)
    assert_same("classification_report", y, p, target_names={5: 0, 6: 1}.keys(), output_dict=True)


def test_extreme_magnitudes_and_signed_weights():
    y, s, stamp = [0, 1, 1, 0, 1], [0.1, 0.4, 0.35, 0.8, 0.9], 1_700_000_000_000_000_000
    for scale in (1e-170, 3e-162, 6e153, 1e160):
        assert_same("roc_auc_score", y, s, sample_weight=np.full(5, scale))
    assert_same("log_loss", y, s, normalize=False, sample_weight=[1, -1, 1, -1, 0])
    assert_same("max_error", [stamp + 100, stamp], [stamp, stamp])
    assert_same("mean_tweedie_deviance", [1.0], [1e-45], power=-6)
    assert_same("d2_pinball_score", [0, 1, 2.0], [1, 1, 3.0], alpha=0, sample_weight=[1e-15, 1, 1])
    assert_same("hamming_loss", [[1, -1], [-1, -1]], [[1, 1], [-1, -1]])
    tiny = np.array([[[1, 1], [2, 2], [3, 4]], [[3, 1], [2, 2], [1, 4]]]) * [1, 1e-150]
    assert_same("r2_score", *tiny, multioutput="variance_weighted")
