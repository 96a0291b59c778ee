"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning

import fastmetrics as fm
from tests.cases import BAD_OPTIONS, BASIC, RETRIEVAL, WITH_A_GAP, make

TRUTH, PREDICTION = r"y_true|y1", r"y_pred|y2|y_score|y_proba|pred_decision"
each_case = pytest.mark.parametrize("case", BASIC, ids=str)


def spoiled(array, value, row):
    array = array.astype(np.float64)
    array.reshape(len(array), -1)[row, -1] = value
    return array


@each_case
def test_shapes(case):
    y, p = make(case.kind, 20)
    with pytest.raises(ValueError, match=f"({TRUTH}).*20.*19"):
        case(y, p[1:])
    with pytest.raises(ValueError, match="empty"):
        case(y[:0], p[:0])
    with pytest.raises(ValueError, match="shape"):
        case(np.zeros((20, 2, 2)), np.zeros((20, 2, 2)))
    with pytest.raises(fm.InvalidArgumentError, match=TRUTH):
        case(None, p)


@each_case
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)
def test_values_that_are_not_finite(case, value, word):
    for rows in (20, 70_000):
        y, p = make(case.kind, rows)
        weightless = np.where(np.arange(rows) == rows - 2, 0.0, 1.0) if case.weighs else None
        with pytest.raises(ValueError, match=f"({TRUTH}).*{word}"):
            case(spoiled(y, value, -2), p)
        with pytest.raises(ValueError, match=f"({PREDICTION}).*{word}"):
            case(y, spoiled(p, abs(value) if case.name in RETRIEVAL else value, -2), weightless)
        if case.weighs:
            with pytest.raises(ValueError, match=f"sample_weight.*{word}"):
                case(y, p, spoiled(np.ones(rows), value, -2))


@pytest.mark.parametrize("case", [case for case in BASIC if case.weighs], ids=str)
def test_weights(case):
    y, p = make(case.kind, 20)
    for weights, cause in (
        (np.ones(19), "19"),
        (np.zeros(20), "zero"),
        (np.ones((20, 2)), "shape"),
    ):
        with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
            case(y, p, weights)


@pytest.mark.parametrize(
    "metric", [fm.roc_curve, fm.average_precision_score, fm.median_absolute_error]
)
def test_areas_and_quantiles_refuse_negative_weights(metric):
    with pytest.raises(ValueError, match="sample_weight is negative in row 1"):
        metric([0, 1, 1], [1, 2, 3], sample_weight=[1, -1, 3])


@pytest.mark.parametrize("metric", [fm.accuracy_score, fm.roc_auc_score, fm.mean_squared_error])
@pytest.mark.parametrize("column", WITH_A_GAP, ids=lambda column: type(column).__name__)
def test_missing_values(metric, column):
    with pytest.raises(ValueError, match="y_true has missing"):
        metric(column, [0, 1, 1])


@pytest.mark.parametrize(
    "column",
    [
        ["a", None],
        [np.nan, "a"],
        pd.Series(["a", None], dtype="str"),
        pd.Series(["a", None], dtype="string[python]"),
        np.array(
            ["a", None], getattr(np.dtypes, "StringDType", lambda **_: object)(na_object=None)
        ),
    ],
    ids=str,
)
def test_missing_strings(column):
    with pytest.raises(ValueError, match="y_pred has missing"):
        fm.accuracy_score(["a", "b"], column)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.f1_score([0, 1], [0.2, 0.9]), "y_pred holds continuous"),
        (lambda: fm.roc_auc_score([0.2, 0.9], [0, 1]), "y_true holds continuous"),
        (lambda: fm.f1_score(["0", "1"], [0, 1]), "y_true holds strings and y_pred holds numbers"),
        (lambda: fm.f1_score([0, "1"], [0, 1]), "y_true mixes strings with numbers"),
        (lambda: fm.f1_score([0, 1], [0, 1], labels=["a"], average=None), "labels holds strings"),
        (lambda: fm.f1_score([0, 1, 2], [0, 1, 2]), "3 classes.*average"),
        (lambda: fm.f1_score([2, 3], [2, 3]), "pos_label is 1"),
        (
            lambda: fm.f1_score([[0, 2], [1, 0]], [[0, 1], [1, 0]], average=None),
            "y_true.*only 0 and 1",
        ),
        (lambda: fm.confusion_matrix([0, 1], [0, 1], labels=[0, 0]), "repeats"),
        (lambda: fm.r2_score(["1", "2"], [1, 2]), "y_true holds '1'"),
        (lambda: fm.r2_score([1, 2], [1j, 2]), "y_pred has dtype complex"),
        (lambda: fm.r2_score([[1, 2], [3]], [1, 2]), "y_true has rows of different lengths"),
        (lambda: fm.r2_score([1, 2], [[1, 2], [3, 4]]), "shape"),
        (lambda: fm.r2_score([1, 2], [1, 2], sample_weight=[1, -1]), "sums to zero"),
        (lambda: fm.log_loss([0, 1], [0.5, 1.5]), "y_proba holds 1.5"),
        (lambda: fm.log_loss([1, 1], [0.5, 0.5]), "1 class.*labels"),
        (lambda: fm.roc_auc_score([0, 1], [[0.5, 0.5], [0.5, 0.5]]), r"y_score\[:, 1\]"),
        (lambda: fm.roc_curve([1, 2], [0.5, 0.5]), "pos_label"),
        (lambda: fm.hinge_loss([7, 7], [1, 2]), "labels"),
        (lambda: fm.mean_poisson_deviance([1, 2], [0, 1]), "y_pred holds 0.*above 0"),
        (lambda: fm.mean_squared_log_error([-1, 2], [0, 1]), "y_true holds -1"),
        (lambda: fm.auc([0, 2, 1], [0, 1, 1]), "x both rises and falls"),
    ],
)
def test_message(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("metric", "option"), BAD_OPTIONS)
def test_bad_option(metric, option):
    with pytest.raises(fm.InvalidArgumentError, match=next(iter(option))):
        metric([0, 1], [0, 1], **option)


def test_warnings_point_at_the_caller():
    with pytest.warns(UndefinedMetricWarning, match="zero_division") as caught:
        assert fm.precision_score([0, 1], [0, 0]) == 0
    assert caught[0].filename == __file__


def test_a_fold_of_positives_alone_is_scored_as_positives():
    assert fm.hinge_loss([1, 1], [2.0, 3.0]) == 0
    assert fm.hinge_loss(["b", "b"], [2.0, 3.0], labels=["a", "b"]) == 0
    assert fm.brier_score_loss([2, 2], [0.0, 0.0], labels=[2, 3]) == 0
