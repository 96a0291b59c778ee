"""The paths that only large inputs take: groups in place, narrow keys and rare positives."""

import numpy as np
import pytest
from sklearn import metrics as sk

import fastmetrics as fm
from fastmetrics.engines.cpu import ranks
from tests.cases import make, make_weights

ROWS = 700_000
KEYS = {
    "two": lambda n: n % 2 == 0,
    "a hundred, with gaps": lambda n: n % 100 * 3 - 50,
    "many": lambda n: n % 40_000,
    "one that no sample shows": lambda n: np.where(np.arange(len(n)) == 12_345, 9000, n % 300),
    "far apart": lambda n: n % 50 * 2**50,
    "two columns": lambda n: np.column_stack((n % 7, n % 11)),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("keys", KEYS)
def test_groups_on_any_number_of_threads(keys, weighted):
    (y, p), by = make("probabilities", ROWS), KEYS[keys](np.random.default_rng(1).permutation(ROWS))
    weights, tables = make_weights(ROWS) if weighted else None, []
    for threads in (1, 2, 7):
        fm.set_num_threads(threads)
        tables.append(fm.evaluate(y, p, ["f1", "r2", "auc"], by=by, sample_weight=weights))
    for table in tables[1:]:
        np.testing.assert_array_equal(table.columns["value"], tables[0].columns["value"])
    group = tables[0].groups[1]
    rows = (by.reshape(ROWS, -1) == group).all(axis=1)
    own = {"sample_weight": weights[rows]} if weighted else {}
    expected = [sk.f1_score(y[rows], p[rows] >= 0.5, **own)]
    expected += [metric(y[rows], p[rows], **own) for metric in (sk.r2_score, sk.roc_auc_score)]
    found = [tables[0].value(name, group=group) for name in tables[0].metrics]
    assert found == pytest.approx(expected, rel=1e-12)
    assert tables[0].layout.rows.tolist() == np.unique(by, axis=0, return_counts=True)[1].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("share", [1e-5, 0.005, 0.5])
@pytest.mark.parametrize("digits", [1, 9])
def test_areas_with_any_share_of_positives(dtype, share, digits, monkeypatch):
    rng, taken, rare = np.random.default_rng(0), [], ranks._sort_around_positives
    monkeypatch.setattr(ranks, "_sort_around_positives", lambda *a: taken.append(1) or rare(*a))
    y = rng.permutation(200_000) < 200_000 * share
    scores = (rng.normal(size=len(y)) + y).round(digits).astype(dtype)
    scores[:4] = 0.0, -0.0, np.finfo(dtype).smallest_subnormal, -np.finfo(dtype).max
    for name, options in (
        ("roc_auc", {}),
        ("roc_auc", {"max_fpr": 0.2}),
        ("average_precision", {}),
    ):
        ours, theirs = (getattr(m, f"{name}_score")(y, scores, **options) for m in (fm, sk))
        assert ours == pytest.approx(theirs, rel=1e-12)
    assert bool(taken) == (share < 0.5)
    for ours, theirs in zip(*(m.roc_curve(y, scores) for m in (fm, sk)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("orders", ["CC", "FF", "CF"])
@pytest.mark.parametrize("outputs", [23, 24, 70, 1100])
def test_many_outputs(outputs, orders):
    rng = np.random.default_rng(0)
    y = rng.normal(1e4, 1, (ROWS // outputs, outputs))
    y, p = map(np.asarray, (y, y + rng.normal(size=y.shape)), (None, None), orders)
    options = {"multioutput": "raw_values", "sample_weight": make_weights(len(y))}
    for name in ("r2_score", "explained_variance_score"):
        ours, theirs = (getattr(m, name)(y, p, **options) for m in (fm, sk))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-11)


def test_a_cpu_quota_limits_the_threads(monkeypatch):
    from fastmetrics.engines import threads

    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    threads._quota.cache_clear()
    assert fm.get_num_threads() == 1
    threads._quota.cache_clear()
