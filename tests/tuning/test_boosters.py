"""Real boosters stop where their built-in metrics stop them."""

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.datasets import make_classification

import fastmetrics as fm
from tests.cases import assert_close


def split(classes):
    X, y = make_classification(
        1200, 8, n_informative=4, n_classes=classes, flip_y=0.3, random_state=0
    )
    weights = np.random.default_rng(0).integers(1, 5, 1200) * 1.0
    return (X[:700], y[:700]), (X[700:], y[700:]), weights[700:]


def ranked():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 4))
    y = (X[:, 0] + rng.normal(size=1600)).clip(0, 3).astype(int)
    y[::20] = 1
    return (X[:800], y[:800]), (X[800:], y[800:]), [20] * 40


@pytest.mark.parametrize(
    ("classes", "ours", "theirs"), [(2, "roc_auc", "auc"), (3, "log_loss", "multi_logloss")]
)
def test_lightgbm(classes, ours, theirs):
    train, valid, weights = split(classes)
    settings = {"verbose": -1, "num_threads": 1, "learning_rate": 0.05, "early_stopping_round": 8}
    objective = (
        {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": 3}
    )

    def native(metric, **more):
        sets = [lightgbm.Dataset(*valid, weight=weights)]
        return lightgbm.train(
            settings | objective | {"metric": metric}, lightgbm.Dataset(*train), 200, sets, **more
        )

    built_in, own = native(theirs), native("None", feval=fm.for_lightgbm(ours))
    model = lightgbm.LGBMClassifier(n_estimators=200, metric="None", **settings)
    model.fit(
        *train,
        eval_X=valid[0],
        eval_y=valid[1],
        eval_sample_weight=[weights],
        eval_metric=fm.for_lightgbm([ours]),
    )
    assert 2 < built_in.best_iteration == own.best_iteration == model.best_iteration_ < 190
    assert_close(own.best_score["valid_0"][ours], built_in.best_score["valid_0"][theirs], 1e-9)


@pytest.mark.parametrize(
    ("classes", "ours", "theirs"), [(2, "roc_auc", "auc"), (3, "log_loss", "mlogloss")]
)
def test_xgboost(classes, ours, theirs):
    train, valid, weights = split(classes)
    settings = {"learning_rate": 0.05, "max_depth": 3, "n_jobs": 1}
    models = [
        xgboost.XGBClassifier(
            n_estimators=300, early_stopping_rounds=8, eval_metric=each, **settings
        )
        for each in (theirs, fm.for_xgboost(ours))
    ]
    for model in models:
        model.fit(*train, eval_set=[valid], sample_weight_eval_set=[weights], verbose=False)
    objective = (
        {"objective": "binary:logistic"}
        if classes == 2
        else {"objective": "multi:softprob", "num_class": 3}
    )
    native = xgboost.train(
        settings | objective,
        xgboost.DMatrix(*train),
        300,
        evals=[(xgboost.DMatrix(*valid, weight=weights), "valid")],
        custom_metric=fm.for_xgboost(["accuracy", ours]),
        early_stopping_rounds=8,
        verbose_eval=False,
    )
    assert 2 < models[0].best_iteration == models[1].best_iteration == native.best_iteration < 290
    assert_close(abs(native.best_score), models[0].best_score, 1e-6)


def test_rankers():
    train, valid, sizes = ranked()
    query = np.arange(40).repeat(20)
    light = lightgbm.LGBMRanker(n_estimators=3, verbose=-1, n_jobs=1)
    light.fit(
        *train,
        group=sizes,
        eval_X=valid[0],
        eval_y=valid[1],
        eval_group=[sizes],
        eval_metric=fm.for_lightgbm("mrr"),
    )
    extreme = xgboost.XGBRanker(n_estimators=3, n_jobs=1, eval_metric=fm.for_xgboost("mrr"))
    extreme.fit(*train, qid=query, eval_set=[valid], eval_qid=[query], verbose=False)
    found = (
        light.evals_result_["valid_0"]["mrr"][-1],
        -extreme.evals_result()["validation_0"]["neg_mrr"][-1],
    )
    expected = [
        fm.evaluate(valid[1], each.predict(valid[0]), "mrr", per=query).value("mrr")
        for each in (light, extreme)
    ]
    assert_close(found, tuple(expected), 1e-6)


def test_names_that_xgboost_would_maximise_and_metrics_with_no_direction():
    assert fm.for_xgboost({"prediction: error": "mae"}).__name__ == "loss_prediction_error"
    with pytest.raises(ValueError, match="no better direction"):
        fm.for_lightgbm("mean_error")
