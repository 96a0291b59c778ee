"""Every route gives the plain function's value or refusal, except under the policy for tables."""

import functools
import inspect
import itertools
import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import UndefinedMetricWarning

import fastmetrics as fm
from tests import reference
from tests.cases import (
    BAD_OPTIONS,
    BASIC,
    CATALOGUED,
    RETRIEVAL,
    WITH_A_GAP,
    assert_close,
    make,
    make_weights,
)
from tests.routes import RESAMPLING, ROUTES, TABLES, plain, scorer_name

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")

ROWS = 24
SOME = [case for case in BASIC if case in CATALOGUED]
# Compare shares bootstrap's reader, and a merge reads as a stream does.
READERS = [route for route in ROUTES if route not in ("compare", "merge")]


def cases(chosen, keep=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in chosen if keep(case)], ids=str)


class Refusal(NamedTuple):
    cause: str  # a pattern


def weighs_nothing(weights):
    return weights is not None and abs(weights.sum()) <= 1e-15 * abs(weights).sum()


# ---- The policy for tables ----

UNDEFINED_BY_TRUTH = (
    "recall_score",
    "specificity_score",
    "false_positive_rate",
    "false_negative_rate",
)
AREAS = ("roc_auc_score", "average_precision_score")
KEEP_THEIR_VALUES = """balanced_accuracy_score ndcg_score label_ranking_loss
    label_ranking_average_precision_score"""


def takes(case, option):
    return option in inspect.signature(case.function).parameters


def in_a_table(route, case, y, p, weights, labels, outcome):
    """What a table gives where the plain function's outcome is this value or refusal."""
    if route in RESAMPLING and weights is not None and (weights < 0).any():
        return Refusal("negative|zero" if weighs_nothing(weights) else "negative")
    if route == "groups" and weighs_nothing(weights):
        return np.nan
    if isinstance(outcome, Refusal):
        return outcome
    told = {"labels": labels} if labels is not None and takes(case, "labels") else {}
    average = case.options.get("average", "macro" if case.name in AREAS else "binary")
    if takes(case, "zero_division") and "zero_division" not in case.options:
        counted = (
            average in ("macro", "weighted", "samples") and case.name not in UNDEFINED_BY_TRUTH
        )
        return plain(case.metric, y, p, weights, zero_division=0 if counted else np.nan)
    if case.name in RETRIEVAL:
        kept = y.any(axis=1)
        return case(y[kept], p[kept], None if weights is None else weights[kept])
    if case.name in AREAS and p.ndim == 2 and average != "micro":
        return mean_of_defined_areas(case, y, p, weights, average)
    if case.name == "top_k_accuracy_score" and p.ndim == 1:
        return fm.accuracy_score(
            y, p >= 0.5 * (0 <= p.min() <= p.max() <= 1), sample_weight=weights
        )
    if case.name == "top_k_accuracy_score":  # a tie goes to the first column
        return plain(case.metric, p.shape[1] - 1 - y, p[:, ::-1], weights, **told)
    if case.name == "matthews_corrcoef" and not (np.ptp(y) and np.ptp(p)):
        return np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wide = p.astype(float) if "log_loss" in case.name else p
        value = plain(case.metric, y, wide, weights, **told)
    if case.name == "confusion_matrix" and case.options.get("normalize") in ("true", "pred"):
        totals = value.sum(axis=int(case.options["normalize"] == "true"), keepdims=True)
        return np.where(totals == 0, np.nan, value)
    undefined = any(each.category is UndefinedMetricWarning for each in caught)
    if isinstance(value, float) and case.name not in KEEP_THEIR_VALUES.split():
        return np.nan if undefined or np.isinf(value) else value
    return value


def mean_of_defined_areas(case, y, p, weights, average):
    """A class, pair, label or row is left out where its truth lacks a class that the area needs."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    marks = y if y.ndim == 2 else np.eye(p.shape[1], dtype=int)[y]
    options = {key: value for key, value in case.options.items() if key == "max_fpr"}

    def area(truth, scores, own):
        if not truth.any() or (truth.all() and case.name == "roc_auc_score"):
            return np.nan
        return getattr(reference, case.name)(truth, scores, own, **options)

    if average == "samples":
        parts = [
            (area(a, b, np.ones(len(a))), w) for a, b, w in zip(marks, p, weights, strict=True)
        ]
    elif case.options.get("multi_class") == "ovo":
        pairs = [(a, (y == a) | (y == b)) for a, b in itertools.permutations(np.unique(y), 2)]
        parts = [(area(y[rows] == a, p[rows, a], weights[rows]), rows.sum()) for a, rows in pairs]
    else:
        parts = [(area(a, b, weights), weights @ a) for a, b in zip(marks.T, p.T, strict=True)]
    values, shares = np.array(parts).T
    defined = ~np.isnan(values)
    if average is None:
        return values
    return np.average(values[defined], weights=None if average == "macro" else shares[defined])


# ---- Running a case on every route ----


def gives_a_number(case):
    return isinstance(case(*make(case.kind, ROWS)), float)


def routes_for(case, routes=ROUTES):
    resamples = case.name != "max_error" and gives_a_number(case)
    lacking = () if resamples else RESAMPLING
    lacking += () if scorer_name(case.metric) else ("scorer",)
    return [route for route in routes if route not in lacking]


def check(expected, metric, y, p, weights=None, **options):
    """Hold each route to its expected value or refusal, and report all that differ."""
    faults = {}
    for route, wanted in expected.items():
        try:
            got = ROUTES[route](metric, y, p, weights, **options)
        except ValueError as error:
            if not (isinstance(wanted, Refusal) and re.search(wanted.cause, str(error))):
                faults[route] = f"refused with {error!r}, not {wanted}"
            continue
        try:
            assert not isinstance(wanted, Refusal)
            assert_close(got, wanted)
        except (AssertionError, TypeError):
            faults[route] = f"gave {got}, not {wanted}"
    assert not faults, "\n".join(f"{route} {fault}" for route, fault in faults.items())


def refused(cause, case, y, p, weights=None, routes=READERS):
    check(dict.fromkeys(routes_for(case, routes), Refusal(cause)), case.metric, y, p, weights)


def agree(case, y, p, weights=None, labels=None):
    told = {"labels": labels} if labels is not None and takes(case, "labels") else {}
    try:
        outcome = plain(case.metric, y, p, weights, **told)
    except ValueError as error:
        outcome = Refusal(re.search("negative|zero", str(error))[0])
    routes = [route for route in routes_for(case) if route not in ("plain", "compare")]
    if weighs_nothing(weights) and not gives_a_number(case):
        routes.remove("groups")  # an undefined curve or table has no one shape
    expected = {
        route: in_a_table(route, case, y, p, weights, labels, outcome)
        if route in TABLES
        else outcome
        for route in routes
    }
    if "likelihood_ratio" in case.name and isinstance(outcome, float) and np.isnan(outcome):
        expected["scorer"] = plain(case.metric, y, p, weights, replace_undefined_by=1.0)
    check(expected, case.metric, y, p, weights, **({} if labels is None else {"labels": labels}))
    return outcome


# ---- Bad input ----


def spoiled(array, value):
    array = array.astype(np.float64)
    array.reshape(len(array), -1)[-2, -1] = value
    return array


@cases(SOME)
def test_shapes(case):
    y, p = make(case.kind, ROWS)
    refused("rows|length", case, y, p[1:])
    refused("empty|no rows", case, y[:0], p[:0])
    refused("shape|dimension", case, np.zeros((ROWS, 2, 2)), np.zeros((ROWS, 2, 3)))


@pytest.mark.parametrize("function", [fm.evaluate, fm.bootstrap])
def test_no_truth(function):
    with pytest.raises(fm.InvalidArgumentError, match="y_true"):
        function(None, [0, 1], "accuracy")
    with pytest.raises(fm.InvalidArgumentError, match="y_true"):
        fm.Accumulator("accuracy").update(None, [0, 1])


@cases(SOME)
@pytest.mark.one_in(3)
def test_truth_that_is_not_finite(case):
    y, p = make(case.kind, ROWS)
    refused("NaN", case, spoiled(y, np.nan), p)
    refused("infinity", case, spoiled(y, np.inf), p)


@cases(SOME)
def test_predictions_that_are_not_finite(case):
    y, p = make(case.kind, ROWS)
    weightless = spoiled(np.ones(ROWS), 0) if case.weighs else None
    refused("NaN", case, y, spoiled(p, np.nan), weightless)
    refused("infinity", case, y, spoiled(p, np.inf))
    if case.name not in RETRIEVAL and "top" not in case.options:
        refused("infinity", case, y, spoiled(p, -np.inf), weightless)


@cases(SOME, lambda case: case.weighs)
def test_bad_weights(case):
    y, p = make(case.kind, ROWS)
    refused("NaN", case, y, p, spoiled(np.ones(ROWS), np.nan))
    refused("infinity", case, y, p, spoiled(np.ones(ROWS), np.inf))
    refused("rows|length", case, y, p, np.ones(ROWS - 1))
    refused("shape", case, y, p, np.ones((ROWS, 2)))
    assert agree(case, y, p, np.zeros(ROWS)) == Refusal("zero")


@pytest.mark.parametrize("metric", [fm.accuracy_score, fm.roc_auc_score, fm.mean_squared_error])
@pytest.mark.parametrize("column", WITH_A_GAP, ids=lambda column: type(column).__name__)
def test_missing_values(metric, column):
    expected = dict.fromkeys(TABLES, Refusal("missing|NaN"))
    check(expected, metric, column, [0, 1, 1])
    check(expected, metric, [0, 1, 1], column)


@pytest.mark.parametrize(
    "column",
    [
        ["a", None],
        pd.Series(["a", None], dtype="str"),
        pd.Series(["a", None], dtype="string[python]"),
        pl.Series(["a", None]),
        np.array(["a", None], np.dtypes.StringDType(na_object=None)),
    ],
    ids=lambda column: type(column).__name__,
)
def test_missing_strings(column):
    check(dict.fromkeys(TABLES, Refusal("missing")), fm.accuracy_score, ["a", "b"], column)


@pytest.mark.parametrize(
    ("name", "options", "y", "p", "cause"),
    [
        ("roc_auc_score", {}, [0.2, 0.9], [0, 1], "continuous"),
        ("accuracy_score", {}, ["0", "1"], [0, 1], "strings"),
        ("accuracy_score", {}, np.array([0, "1"], object), [0, 1], "strings"),
        ("f1_score", {"labels": ["a"], "average": "macro"}, [0, 1], [0, 1], "strings"),
        ("f1_score", {}, [0, 1, 2], [0, 1, 2], "average|pos_label"),
        ("f1_score", {}, [2, 3], [2, 3], "pos_label"),
        ("f1_score", {"pos_label": 7}, [0, 1], [0, 1], "pos_label"),
        ("f1_score", {"average": "macro"}, [[0, 2], [1, 0]], [[0, 1], [1, 0]], "0 and 1"),
        ("cohen_kappa_score", {"labels": [0, 0, 1]}, [0, 1], [0, 1], "repeats"),
        ("r2_score", {}, ["1", "2"], [1, 2], "numbers"),
        ("r2_score", {}, [1, 2], [1j, 2j], "complex"),
        ("r2_score", {}, [1, 2], [[1, 2], [3, 4]], "shape"),
        ("r2_score", {"multioutput": [1, 2, 3]}, [[1, 2], [3, 5]], [[1, 2], [3, 4]], "multioutput"),
        ("log_loss", {}, [0, 1], [0.5, 1.5], r"1\.5"),
        ("brier_score_loss", {}, [0, 1], [0.5, -0.5], r"-0\.5"),
        ("calibration_error", {}, [0, 1], [0.5, 1.5], r"1\.5"),
        ("average_precision_score", {}, [2, 3], [0.5, 0.25], "pos_label"),
        ("hinge_loss", {}, [7, 7], [1.5, 2.5], "label"),
        ("ndcg_score", {}, [[1, 0], [-1, 2]], [[0.5, 0.2], [0.1, 0.3]], "negative|-1"),
        ("mean_poisson_deviance", {}, [1, 2], [1, 0], "above 0"),
        ("mean_poisson_deviance", {}, [1, -2], [1, 1], "-2"),
        ("mean_gamma_deviance", {}, [1, 0], [1, 1], "above 0"),
        ("d2_tweedie_score", {"power": 1.5}, [1, 2], [1, -3], "above 0"),
        ("mean_squared_log_error", {}, [2, -1], [0, 1], "-1"),
        ("root_mean_squared_log_error", {}, [2, 1], [0, -4], "-4"),
    ],
)
def test_domains(name, options, y, p, cause):
    metric = functools.partial(getattr(fm, name), **options)
    routes = [route for route in ROUTES if route != "scorer" or scorer_name(metric)]
    check(dict.fromkeys(routes, Refusal(cause)), metric, np.asarray(y), np.asarray(p))


@pytest.mark.parametrize("route", ["plain", *TABLES])
@pytest.mark.parametrize(("metric", "option"), BAD_OPTIONS)
def test_bad_option(route, metric, option):
    with pytest.raises(fm.InvalidArgumentError, match=next(iter(option))):
        ROUTES[route](functools.partial(metric, **option), [0, 1], [0, 1])


@pytest.mark.parametrize("route", RESAMPLING)
def test_the_largest_error_is_not_resampled(route):
    with pytest.raises(ValueError, match="max_error"):
        ROUTES[route](fm.max_error, *make("values", ROWS))


# ---- Hostile data ----

SCALE_FREE = """r2_score explained_variance_score relative_squared_error relative_absolute_error
    d2_absolute_error_score d2_pinball_score mean_gamma_deviance roc_auc_score ndcg_score
    average_precision_score coverage_error label_ranking_loss
    label_ranking_average_precision_score"""


@pytest.mark.parametrize("scale", [1e160, 1e-200])
@cases(CATALOGUED, lambda case: case.name in SCALE_FREE.split() and case.kind != "matrix")
def test_extreme_scales(case, scale):
    y, p = make(case.kind, ROWS)
    truth = y * scale if case.kind in ("values", "outputs", "gains") else y
    assert_close(agree(case, truth, p * scale), case(y, p))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@cases(SOME, lambda case: case.weighs and "n_features" not in case.options)  # those count rows
@pytest.mark.one_in(3)
def test_extreme_weights(case, scale):
    agree(case, *make(case.kind, ROWS), make_weights(ROWS) * scale)


@cases(CATALOGUED, lambda case: case.weighs)
def test_negative_weights(case):
    """The first batch of a stream weighs less than nothing."""
    weights = make_weights(ROWS)
    weights[[0, -3]] = -0.25
    agree(case, *make(case.kind, ROWS), weights)


def plainly(case, y, p, weights):
    try:
        value = case(y, p, weights)
    except ValueError:
        return "refused"
    return "undefined" if isinstance(value, float) and np.isnan(value) else "defined"


@cases(SOME, lambda case: case.weighs)
def test_cancelling_weights(case):
    """Where a sum of zero gives no value, nor does one that misses zero only by rounding."""
    y, p = make(case.kind, ROWS)
    exact, rounded = (np.resize(each, ROWS) for each in ([1.0, 1, 1, -3], [0.1, 0.1, 0.1, -0.3]))
    outcome = plainly(case, y, p, exact)
    for weights in [exact] if outcome == "defined" else [exact, rounded]:
        assert plainly(case, y, p, weights) == outcome
        if plainly(case, y, p, spoiled(np.ones(ROWS), -0.25)) == "refused":
            refused("negative|zero", case, y, p, weights)
        else:
            agree(case, y, p, weights)


@cases(CATALOGUED, lambda case: case.kind not in ("binary", "classes", "multilabel"))
def test_ties(case):
    """Three rows of predictions recur, with ties within each and scores on the threshold."""
    y, p = make(case.kind, ROWS, coarse=True)
    rows = [[0.375, 0.375, 0.125, 0.125], [0.25] * 4, [0.125, 0.25, 0.25, 0.375]]
    if "matrix" not in case.kind:
        rows = {"scores": [0, -0.5, 0.5], "probabilities": [0.5, 0.25, 0.75]}.get(case.kind, p[:3])
    p = np.array(rows)[np.random.default_rng(0).integers(0, 3, ROWS)]
    agree(case, y, p, make_weights(ROWS) if case.weighs else None)


def by_default(case):
    return case._replace(options={k: v for k, v in case.options.items() if k != "zero_division"})


def without_the_last_class(array):
    if array.ndim == 2:
        return array * (np.arange(array.shape[1]) < array.shape[1] - 1)
    return np.where(array == array.max(), 0, array)


@pytest.mark.parametrize("side", ["truth", "predictions"])
@cases(map(by_default, CATALOGUED), lambda case: case.kind in ("binary", "classes", "multilabel"))
def test_absent_labels(case, side):
    y, p = make(case.kind, ROWS)
    y, p = (without_the_last_class(y), p) if side == "truth" else (y, without_the_last_class(p))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the plain functions remark on the absence
        agree(case, y, p)


@cases(CATALOGUED, lambda case: case.kind in ("matrix", "label scores", "gains"))
def test_scores_of_an_absent_class(case):
    y, p = make(case.kind, ROWS)
    y = without_the_last_class(y)
    if y.ndim == 2:
        y[0] = 0
    labels = [0, 1, 2, 3] if y.ndim == 1 else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if case.name in AREAS and y.ndim == 1:  # the plain areas need every class
            routes = routes_for(case, TABLES)
            marks = np.eye(4, dtype=int)[y]
            if case.options["average"] == "micro":
                value = case.function(marks, p, average="micro")
            else:
                value = mean_of_defined_areas(case, y, p, None, case.options["average"])
            check(dict.fromkeys(routes, value), case.metric, y, p, labels=labels)
        else:
            agree(case, y, p, labels=labels)


@cases(SOME, lambda case: "log_loss" in case.name and case.kind == "probabilities")
def test_saturated_narrow_probabilities(case):
    y, p = make(case.kind, ROWS, coarse=True)
    p[:2] = 1, 0
    agree(case, y, p.astype(np.float32))


@pytest.mark.parametrize("route", [route for route in TABLES if route not in RESAMPLING])
@pytest.mark.parametrize(
    ("metric", "y", "p"),
    [
        ("precision", [0, 1, 1, 0], [0, 0, 0, 0]),
        ("recall", [0, 0, 0, 0], [0, 1, 1, 0]),
        ("matthews_corrcoef", [0, 1, 1, 0], [1, 1, 1, 1]),
        ("positive_likelihood_ratio", [0, 1, 1, 0], [0, 1, 0, 0]),
        ("roc_auc", [1, 1, 1, 1], [0.1, 0.2, 0.3, 0.4]),
        ("average_precision", [0, 0, 0, 0], [0.1, 0.2, 0.3, 0.4]),
        ("d2_brier", [1, 1, 1, 1], [0.1, 0.2, 0.3, 0.4]),
        ("r2", [2.5, 2.5, 2.5, 2.5], [0.1, 0.2, 0.3, 0.4]),
        ("mean_squared_error", [1e200, 0, 0, 0], [-1e200, 0, 0, 0]),
    ],
)
def test_undefined_or_infinite_is_nan_with_one_warning(route, metric, y, p):
    with pytest.warns(UndefinedMetricWarning) as caught:
        assert np.isnan(ROUTES[route](metric, y, p))
    assert len(caught) == 1
