"""Scorers match probabilities through the estimator's classes, and stored ones go on loading."""

import math
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score, cross_validate

import fastmetrics as fm
from tests import reference
from tests.cases import assert_close, make, make_weights
from tests.routes import ReplayClassifier, ReplayRegressor

ROWS = 60
Y, PROBA = make("matrix", ROWS)
TREES = np.array(["ash", "elm", "fir", "oak"])
# Each is defined although a class is absent. They take columns in the order of the classes.
ON_COLUMNS = {
    "neg_log_loss": reference.log_loss,
    "neg_brier_score": reference.brier_score_loss,
    "neg_hinge_loss": reference.hinge_loss,
    "neg_calibration_error": reference.calibration_error,
    "top_k_accuracy": reference.top_k_accuracy_score,
    "d2_log_loss_score": reference.d2_log_loss_score,
    "d2_brier_score": reference.d2_brier_score,
}
AREAS = {
    "average_precision": reference.average_precision_score,
    "roc_auc_ovr": reference.roc_auc_score,
    "roc_auc_ovr_weighted": partial(reference.roc_auc_score, average="weighted"),
    "roc_auc_ovo": partial(reference.roc_auc_score, multi_class="ovo"),
}


def expected(name, y, p, weights=None):
    value = (ON_COLUMNS | AREAS)[name](y, p, np.ones(len(y)) if weights is None else weights)
    return -value if name.startswith("neg_") else value


def test_a_fold_that_lacks_a_class():
    model = DummyClassifier().fit(np.zeros((3, 1)), [0, 1, 2])
    assert_close(fm.get_scorer("neg_log_loss")(model, np.zeros((3, 1)), [0, 1, 0]), -math.log(3))


def test_leaving_one_out():
    options = {"cv": LeaveOneOut(), "scoring": fm.get_scorer("neg_log_loss")}
    found = cross_val_score(DummyClassifier(), np.zeros((6, 1)), [0, 1] * 3, **options)
    assert_close(found, [math.log(2 / 5)] * 6)


def test_text_labels():
    X, y = np.zeros((4, 1)), ["no", "no", "no", "yes"]
    assert_close(fm.get_scorer("neg_brier_score")(DummyClassifier().fit(X, y), X, y), -3 / 16)


@pytest.mark.parametrize("classes", [np.arange(4), TREES], ids=["numbers", "text"])
@pytest.mark.parametrize("present", [[0, 1, 2], [1, 2, 3], [0, 3]], ids=str)
@pytest.mark.parametrize("name", ON_COLUMNS)
def test_columns_of_absent_classes(name, present, classes):
    y, p = Y[np.isin(Y, present)], PROBA[np.isin(Y, present)]
    found = fm.get_scorer(name)(ReplayClassifier(classes), p, classes[y])
    assert_close(found, expected(name, y, p))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_an_area_over_an_absent_class_is_the_plain_functions(average):
    y, p = TREES[Y[Y != 1]], PROBA[Y != 1]
    scorer = fm.get_scorer("roc_auc_ovr" + "_weighted" * (average == "weighted"))
    plain = fm.roc_auc_score(y, p, multi_class="ovr", average=average, labels=TREES)
    assert_close(scorer(ReplayClassifier(TREES), p, y), plain)


@pytest.mark.parametrize("classes", [[0, 1], [1, 2], ["no", "yes"]], ids=str)
@pytest.mark.parametrize("present", [0, 1])
@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score", "neg_hinge_loss"])
def test_a_fold_with_one_of_two_classes(name, present, classes):
    y, p = np.full(3, present), np.array([0.125, 0.25, 0.75])
    found = fm.get_scorer(name)(ReplayClassifier(classes), p, np.array(classes)[y])
    assert_close(found, expected(name, y, p))


@pytest.mark.parametrize("name", ON_COLUMNS | AREAS)
def test_unsorted_classes(name):
    order = [2, 0, 3, 1]
    found = fm.get_scorer(name)(ReplayClassifier(TREES[order]), PROBA[:, order], TREES[Y])
    assert_close(found, expected(name, Y, PROBA))


@pytest.mark.parametrize("name", ["neg_log_loss", "neg_brier_score", "neg_hinge_loss", "roc_auc"])
def test_two_unsorted_classes(name):
    """The scores are for the model's second class, which sorts first."""
    y, p = make("probabilities", ROWS)
    classes = np.array(["yes", "no"])
    found = fm.get_scorer(name)(ReplayClassifier(classes), p, classes[y])
    assert_close(found, expected("roc_auc_ovr" if name == "roc_auc" else name, y, p))


def test_a_class_that_the_model_never_saw():
    """The fold has as many classes as the model, but not the same ones."""
    p = np.full((3, 3), 1 / 3)
    with pytest.raises(ValueError, match="oak"):
        fm.get_scorer("neg_log_loss")(ReplayClassifier(TREES[:3]), p, ["ash", "elm", "oak"])


@pytest.mark.parametrize("routing", [False, True])
def test_several_metrics_on_folds_that_lack_a_class(routing):
    order = np.r_[np.flatnonzero(Y < 2)[:10], np.flatnonzero(Y >= 2), np.flatnonzero(Y < 2)[10:]]
    X, y, weights = PROBA[order] + np.eye(4)[Y[order]], Y[order], make_weights(ROWS) + 0.5
    folds = [(np.arange(ROWS), test) for _, test in KFold(3).split(X)]
    assert min(len(set(y[test])) for _, test in folds) in (2, 3)
    with sklearn.config_context(enable_metadata_routing=routing):
        model, scoring, params = LogisticRegression(), fm.get_scorers([*ON_COLUMNS, "accuracy"]), {}
        if routing:
            model, params = model.set_fit_request(sample_weight=False), {"sample_weight": weights}
            scoring = {k: v.set_score_request(sample_weight=True) for k, v in scoring.items()}
        found = cross_validate(
            model, X, TREES[y], scoring=scoring, cv=folds, params=params, error_score="raise"
        )
    model.fit(X, y)
    for fold, (_, test) in enumerate(folds):
        own = weights[test] if routing else None
        for name in ON_COLUMNS:
            respond = model.decision_function if "hinge" in name else model.predict_proba
            assert_close(
                found[f"test_{name}"][fold], expected(name, y[test], respond(X[test]), own)
            )
        right = np.average(model.predict(X[test]) == y[test], weights=own)
        assert_close(found["test_accuracy"][fold], right)


def test_a_routing_request_stays_with_its_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        asking = fm.get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        fresh, stored = fm.get_scorer("neg_log_loss"), pickle.loads(pickle.dumps(asking))
        assert stored.get_metadata_routing().score.requests["sample_weight"] is True
        assert fresh.get_metadata_routing().score.requests.get("sample_weight") is None


# ---- Scorers pickled by release 0.1.0 ----

STORED = Path(__file__).parents[1] / "data" / "scorers_0.1.0.pickle"
# The first word found in a scorer's name gives the kind of data that it takes.
KINDS = {
    "samples": "multilabel",
    "macro micro": "classes",
    "ovr ovo top_k": "matrix",
    "weighted": "classes",
    "dcg ranking coverage": "label scores",
    "roc_auc average_precision brier log_loss calibration hinge": "probabilities",
    "error r2 explained deviance pinball tweedie": "values",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_stored_scorers_score_as_new_ones():
    stored = pickle.loads(STORED.read_bytes())
    assert len(stored) == 102
    for name, scorer in stored.items():
        kinds = (kind for words, kind in KINDS.items() if any(w in name for w in words.split()))
        kind = next(kinds, "binary")
        y, p = make(kind, ROWS)
        classes = range(2 if kind in ("binary", "probabilities") else 4)
        model = ReplayRegressor() if kind == "values" else ReplayClassifier(classes)
        weighs = "max_error" not in name and "ovo" not in name
        for options in [{}, {"sample_weight": make_weights(ROWS)}][: 1 + weighs]:
            old, new = (each(model, p, y, **options) for each in (scorer, fm.get_scorer(name)))
            assert math.isfinite(old), name
            assert_close(old, new)
