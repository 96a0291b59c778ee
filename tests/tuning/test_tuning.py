"""Scorers in real searches, thresholds against brute force, and verdicts on known models."""

import functools
import pickle

import numpy as np
import pytest
import scipy.stats
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn import model_selection as selection
from sklearn.datasets import make_classification, make_moons, make_regression
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier

import fastmetrics as fm
from fastmetrics.policy import TablePolicy
from tests.cases import assert_close, make, make_weights
from tests.engines.test_runtime import run
from tests.metrics.test_against_sklearn import BITS, SCORES, rows_of

X, Y = make_classification(300, 6, flip_y=0.2, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 300)
NAMES = ["accuracy", "f1", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"]
GRID = {"C": [0.001, 0.1, 10]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sk.get_scorer_names())
def test_every_scorer_name(name):
    ours, theirs, compared = pickle.loads(pickle.dumps(fm.get_scorer(name))), sk.get_scorer(name), 0
    three = Y + (X[:, 0] > 0.5)
    for model, y in [
        (LogisticRegression(), Y),
        (LogisticRegression(), np.array(["a", "b", "c"])[three]),
        (KNeighborsClassifier(), np.column_stack((Y, three == 1))),
        (Ridge(), 9 + X[:, 0] + Y),
    ]:
        model.fit(X, y)
        try:
            expected = theirs(model, X, y)
        except (ValueError, AttributeError, TypeError):
            continue
        assert_close(ours(model, X, y), expected, 1e-9)
        compared += 1
    assert compared


def test_further_scorers_and_unknown_names():
    model = LogisticRegression().fit(X, Y)
    assert fm.get_scorer("specificity")(model, X, Y) == fm.specificity_score(Y, model.predict(X))
    assert fm.get_scorer("neg_calibration_error")(model, X, Y) == -fm.calibration_error(
        Y, model.predict_proba(X)
    )
    with pytest.raises(ValueError, match="Did you mean 'neg_log_loss'"):
        fm.get_scorer("log_loss")


@pytest.mark.parametrize("routing", [False, True])
def test_searches_agree(routing):
    def outcomes(module):
        def scorer(name):
            own = module.get_scorer(name)
            return own.set_score_request(sample_weight=True) if routing else own

        model = (
            LogisticRegression().set_fit_request(sample_weight=True)
            if routing
            else LogisticRegression()
        )
        scorers = {name: scorer(name) for name in NAMES}
        grid = selection.GridSearchCV(model, GRID, scoring=scorers, refit="f1").fit(
            X, Y, sample_weight=WEIGHTS
        )
        folds = selection.cross_validate(
            model, X, Y, scoring=scorers, params={"sample_weight": WEIGHTS}
        )
        halving = selection.HalvingGridSearchCV(
            model, GRID, scoring=scorer("roc_auc"), random_state=0
        )
        tuned = selection.TunedThresholdClassifierCV(model, scoring=scorer("f1"), thresholds=20)
        halving.fit(X, Y, sample_weight=WEIGHTS)
        tuned.fit(X, Y, **({"sample_weight": WEIGHTS} if routing else {}))
        return (
            [grid.cv_results_[f"mean_test_{name}"] for name in NAMES],
            [folds[f"test_{name}"] for name in NAMES],
            [grid.best_params_["C"], halving.best_params_["C"], halving.best_score_],
            [tuned.best_threshold_, tuned.best_score_],
        )

    with sklearn.config_context(enable_metadata_routing=routing):
        assert_close(outcomes(fm), outcomes(sk), 1e-9)


@pytest.mark.processes
@pytest.mark.thorough
def test_parallel_search_on_an_empty_cache_does_not_oversubscribe(tmp_path):
    program = """
        import joblib, numpy as np, fastmetrics as fm
        from sklearn.datasets import make_classification
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV
        X, y = make_classification(300, random_state=0)
        names = ["f1", "roc_auc"]
        scoring = fm.get_scorers(names) | {"threads": lambda *_: fm.get_num_threads()}
        def scores(scoring):
            grid = {"C": [0.01, 1]}
            search = GridSearchCV(LogisticRegression(), grid, scoring=scoring, refit="f1", n_jobs=2)
            return search.fit(X, y).cv_results_
        ours, theirs = scores(scoring), scores(names)
        same = all(np.allclose(ours[k], theirs[k], 1e-9) for k in theirs if "mean_test" in k)
        print(same, ours["mean_test_threads"].max() <= max(joblib.cpu_count() // 2, 1))
    """
    assert run(program, NUMBA_CACHE_DIR=tmp_path) == "True True"


GOALS = [
    (fm.f1_score, 1),
    (fm.accuracy_score, 1),
    (fm.matthews_corrcoef, 1),
    (fm.cohen_kappa_score, 1),
    (fm.zero_one_loss, -1),
    (functools.partial(fm.fbeta_score, beta=2), 1),
    (functools.partial(fm.precision_score, average="macro"), 1),
]


@given(rows_of(BITS, SCORES), st.sampled_from(GOALS))
def test_best_threshold_equals_brute_force(data, goal):
    ((y, s), weights), (metric, direction) = data, goal
    counted = np.ones(len(y), bool) if weights is None else np.array(weights) > 0
    assume(len(set(y[counted])) == 2 and len(set(s[counted])) > 1)
    cuts = [np.inf, *np.unique(s[counted])[::-1]]
    with TablePolicy():
        values = np.array([metric(y, s >= cut, sample_weight=weights) for cut in cuts])
    first = np.argmax(direction * values >= np.nanmax(direction * values) - 1e-13)
    assert_close(
        fm.best_threshold(y, s, metric, sample_weight=weights)[:2], (cuts[first], values[first])
    )


@pytest.mark.parametrize("signal", [1, 0, -1])
@pytest.mark.parametrize(("metric", "direction"), GOALS[:-1])
def test_pruning_a_long_curve_loses_nothing(metric, direction, signal):
    y = make("binary", 60_000)[0]
    s, weights = np.random.default_rng(0).normal(size=len(y)) + signal * y, make_weights(len(y))
    with TablePolicy():
        values, _ = fm.metric_at_thresholds(y, s, metric, sample_weight=weights)
        best = fm.best_threshold(y, s, metric, sample_weight=weights)
        assert direction * best.value >= np.nanmax(direction * values) - 1e-12
        assert_close(metric(y, s >= best.threshold, sample_weight=weights), best.value)


@pytest.mark.parametrize("rows", [200, 60_000])
def test_costs_and_constraints(rows):
    y, s = make("scores", rows)
    _, fp, fn, tp, cuts = fm.confusion_matrix_at_thresholds(y, s)
    precision, recall, costs = tp / (tp + fp), tp / (tp + fn), (5 * fn + fp) / rows
    for options, merit, values in [
        ({"cost_fn": 5}, -costs, costs),
        ({"metric": "recall", "min_precision": 0.8}, recall * (precision >= 0.8), recall),
        ({"metric": "precision", "min_recall": 0.9}, precision * (recall >= 0.9), precision),
    ]:
        best = fm.best_threshold(np.where(y, "ham", "spam"), s, pos_label="ham", **options)
        assert_close(best[:2], (cuts[merit.argmax()], values[merit.argmax()]))
    with pytest.raises(ValueError, match=r"No threshold gives precision of at least 0\.99"):
        fm.best_threshold(y, s, min_precision=0.99, min_recall=0.99)


def test_the_held_out_value_is_honest():
    y, s = make("scores", 80)
    folds, predicted = selection.KFold(4), np.empty(80, bool)
    for train, test in folds.split(s):
        predicted[test] = s[test] >= fm.best_threshold(y[train], s[train]).threshold
    assert_close(fm.best_threshold(y, s, cv=folds).held_out_value, fm.f1_score(y, predicted))
    runs = [fm.best_threshold(*make("scores", 60, seed), cv=5, rng=0) for seed in range(20)]
    assert np.mean([each.value - each.held_out_value for each in runs]) > 0.02


def test_a_bound_on_the_false_positive_rate():
    y, s = make("scores", 500)
    fpr, tpr, _ = fm.roc_curve(y, s, drop_intermediate=False)
    assert fm.best_threshold(y, s, "recall", max_fpr=0.1).value == tpr[fpr <= 0.1].max()


def test_constraints_are_reported_on_held_out_rows():
    y, s = make("scores", 200)
    folds, predicted = selection.KFold(4), np.empty(200, bool)
    for train, test in folds.split(s):
        cut = fm.best_threshold(y[train], s[train], "precision", min_recall=0.9).threshold
        predicted[test] = s[test] >= cut
    best = pickle.loads(
        pickle.dumps(fm.best_threshold(y, s, "precision", min_recall=0.9, cv=folds))
    )
    rates = fm.precision_score, fm.recall_score, fm.false_positive_rate
    assert_close(
        (best.held_out_precision, best.held_out_recall, best.held_out_fpr),
        [rate(y, predicted) for rate in rates],
    )
    assert len(best) == 3


def test_a_confident_bound_is_the_order_statistic():
    y, s = make("scores", 400)
    ascending = np.sort(s[y == 1])
    # The most positives that may be missed, if a true share of 10% would seldom give so few.
    missed = np.flatnonzero(scipy.stats.binom.cdf(np.arange(99), len(ascending), 0.1) <= 0.05)[-1]
    options = {"min_recall": 0.9, "confidence_level": 0.95}
    assert fm.best_threshold(y, s, "specificity", **options).threshold == ascending[missed]
    scaled = fm.best_threshold(y, s, "specificity", sample_weight=np.full(400, 50.0), **options)
    assert scaled.threshold == ascending[missed]
    with pytest.raises(ValueError, match="with 95% confidence"):
        fm.best_threshold(y[:20], s[:20], **options)
    with pytest.raises(ValueError, match="confidence_level is for a constraint"):
        fm.best_threshold(y, s, confidence_level=0.95)


def verdicts(*args, **options):
    return [record["verdict"] for record in fm.diagnose(*args, **options)]


def cosine():
    rng = np.random.RandomState(0)
    x = np.sort(rng.rand(30))
    return x[:, None], np.cos(1.5 * np.pi * x) + rng.randn(30) * 0.1


POLYNOMIALS = {"param_name": "polynomialfeatures__degree", "param_range": [1, 4, 15]}


@pytest.mark.parametrize("tol", [1e-6, 1e-16])
def test_polynomials(tol):
    model = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression(tol=tol))
    found = fm.diagnose(
        model, *cosine(), metric="mean_squared_error", cv=selection.KFold(10), **POLYNOMIALS
    )
    assert [record["verdict"] for record in found] == ["underfit", "good fit", "overfit"]
    errors = [record["validation"] for record in found]
    assert errors[:2] == pytest.approx([0.40773, 0.043209], rel=2e-5)
    assert tol > 1e-16 or errors[2] == pytest.approx(1.8e8, rel=0.05)
    assert (found.best, found.near_best, found.at_edge, found.pooled) == (4, [4], False, False)
    assert "more regularisation" in found.to_records()[2]["remedies"]
    assert "For underfit: a more complex model" in repr(found)


def test_small_folds_are_pooled():
    model, data, folds = (
        make_pipeline(PolynomialFeatures(4), LinearRegression()),
        cosine(),
        selection.LeaveOneOut(),
    )
    found = fm.diagnose(model, *data, metric="r2", cv=folds, **POLYNOMIALS)
    assert found.pooled
    assert_close(
        found.to_records()[1]["validation"],
        sk.r2_score(data[1], selection.cross_val_predict(model, *data, cv=folds)),
        1e-9,
    )
    assert [record["verdict"] for record in found] == ["underfit", "good fit", "overfit"]


@pytest.mark.parametrize("seed", range(4))
def test_trees_neighbours_and_penalties(seed):
    moons = make_moons(1000, noise=0.35, random_state=seed)
    wide = make_regression(100, 70, n_informative=8, noise=60, random_state=seed)
    for model, data, metric, name, settings in [
        (DecisionTreeClassifier(), moons, "roc_auc", "max_depth", [1, 4, 5, 30]),
        (KNeighborsClassifier(), moons, "accuracy", "n_neighbors", [700, 40, 20, 1]),
        (Ridge(), wide, "mean_squared_error", "alpha", [1e5, 30, 10, 1e-3]),
        (Lasso(max_iter=10**5), wide, "r2", "alpha", [1e3, 10, 5, 1e-2]),
        (ElasticNet(max_iter=10**5), wide, "r2", "alpha", [1e3, 0.7, 0.3, 1e-3]),
    ]:
        found = verdicts(
            model, *data, metric=metric, param_name=name, param_range=settings, rng=seed
        )
        assert (found[0], found[-1]) == ("underfit", "overfit"), model
        assert "good fit" in found[1:3]


def test_along_training_size():
    features, labels = make_moons(600, noise=0.35, random_state=0)
    assert (
        verdicts(DecisionTreeClassifier(), features, labels, metric="accuracy", rng=0)[-1]
        == "overfit"
    )
    assert verdicts(LinearRegression(), X, X[:, 0] ** 2, metric="r2", rng=0)[-1] == "underfit"
    assert verdicts(LinearRegression(), X, X[:, 0] + 0.3 * Y, metric="r2", rng=0)[-1] == "good fit"


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (selection.ShuffleSplit(1, test_size=0.4, random_state=0), None),
        (selection.LeavePOut(2), None),
        (3, np.arange(12) // 2),
    ],
)
def test_splitters_and_the_edge_of_the_range(cv, groups):
    x = np.arange(12.0)[:, None]
    found = fm.diagnose(
        Ridge(),
        x,
        x[:, 0] + np.sin(x[:, 0] * 9),
        metric="mean_absolute_error",
        cv=cv,
        groups=groups,
        param_name="alpha",
        param_range=[1, 1e3, 1e6],
        rng=0,
    )
    assert [record["verdict"] for record in found] == ["good fit", "underfit", "underfit"]
    assert found.at_edge


def test_an_integer_cv_shuffles_and_one_setting_is_unclear():
    (record,) = fm.diagnose(
        KNeighborsClassifier(),
        X[np.argsort(Y)],
        np.array(["a", "b"])[np.sort(Y)],
        metric="log_loss",
        param_name="n_neighbors",
        param_range=[40],
        rng=0,
    )
    assert record["verdict"] == "unclear"
    assert record["validation"] < np.log(2)


def test_pooled_scores_on_different_scales_are_unclear():
    data, settings = (X[:60], Y[:60]), {"param_name": "C", "param_range": [1e-4, 1]}
    found = verdicts(
        LogisticRegression(), *data, metric="roc_auc", cv=selection.LeaveOneOut(), rng=0, **settings
    )
    assert found == ["unclear", "good fit"]


def test_diagnose_asks_which_class_precision_is_about():
    with pytest.raises(ValueError, match="pos_label"):
        fm.diagnose(LogisticRegression(), X, np.where(Y, "fraud", "ok"), metric="average_precision")


def test_diagnose_takes_multilabel_probabilities():
    labels = np.column_stack((Y, X[:, 0] > 0))
    assert (
        fm.diagnose(KNeighborsClassifier(), X, labels, metric="roc_auc", rng=0).to_records()[-1][
            "validation"
        ]
        > 0.7
    )


def test_a_sweep_of_a_model_that_is_all_bias_has_no_good_fit():
    x = np.linspace(0, 1, 300)[:, None]
    found = fm.diagnose(
        Ridge(), x, x[:, 0] ** 2, metric="rmse", param_name="alpha", param_range=[1e-3, 10], rng=0
    )
    assert [record["verdict"] for record in found] == ["underfit", "underfit"]
    assert found.flexible < found.to_records()[0]["validation"] / 2 < found.constant


def test_the_flexible_model_reads_text_through_the_pipeline():
    words = np.where(Y[:, None], "yes", "no").astype(object)
    model = make_pipeline(OneHotEncoder(), LogisticRegression())
    found = fm.diagnose(model, words, Y, metric="accuracy", rng=0)
    assert (found.flexible, found.to_records()[-1]["verdict"]) == (1, "good fit")
    hidden = fm.diagnose(selection.GridSearchCV(model, {}, cv=2), words, Y, metric="accuracy", cv=2)
    assert hidden.flexible is None
    assert "Pass flexible=" in repr(hidden)
