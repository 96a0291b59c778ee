"""Corrections for many pairs, ties with the best, and what a comparison costs."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

import fastmetrics as fm
from benchmarks.jobs import peak_bytes
from fastmetrics.inference.families import Family, across
from fastmetrics.report import render
from tests.cases import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def labelled(accuracies, rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    return y, {f"m{i}": y ^ (rng.random(rows) > each) for i, each in enumerate(accuracies)}


def ties(table):
    return [record["tied_with_best"] for record in table.results]


@given(
    st.integers(0, 10**6),
    st.integers(4, 150),
    st.sampled_from(["accuracy", "roc_auc", "log_loss", "f1", "calibration_error"]),
    st.sampled_from(["bca", "percentile", "basic"]),
    st.sampled_from([0.8, 0.95]),
)
def test_pvalues_and_intervals_agree(seed, rows, metric, method, level):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    models = {k: scipy.special.expit(k * (y - 0.5) + rng.normal(size=rows)) for k in (1, 2, 3)}
    options = {"method": method, "confidence_level": level, "n_resamples": 200, "rng": seed}
    for record in fm.compare(y, models, metric, **options):
        if not np.isnan(record["low"]):
            assert (record["pvalue"] > 1 - level) == (record["low"] <= 0 <= record["high"])
            assert record["pvalue_floor"] <= record["pvalue"] <= record["pvalue_adjusted"] <= 1


def test_rotations_give_tukeys_and_dunnetts_chances():
    values = np.linalg.qr(np.random.default_rng(0).normal(size=(5000, 6)))[0].T
    family = Family(values, np.ones(5000), 100_000, np.random.default_rng(0))
    pairs, least = np.column_stack(np.triu_indices(6, 1)), 2 * scipy.stats.norm.sf(2.8)
    adjusted = family.step_down(pairs, np.append(least, np.ones(14)))
    tukey = scipy.stats.studentized_range.sf(2.8 * 2**0.5, 6, np.inf)
    assert adjusted[0] == pytest.approx(tukey, rel=0.05)
    dunnett = 1 - scipy.stats.multivariate_normal(cov=(1 + np.eye(5)) / 2).cdf(np.full(5, 2.8))
    found = family.against_all(0, np.arange(1, 6), np.array([least]), 1)
    assert found.item() == pytest.approx(dunnett, rel=0.1)


def test_parts_of_one_pair_are_adjusted_as_by_holm():
    pvalues = np.array([0.04, 0.01, 0.03, 0.7])
    found = across([*pvalues[:, None], np.array([np.nan])])
    assert_close(np.concatenate(found), [*multipletests(pvalues, method="holm")[1], np.nan])


@pytest.mark.parametrize("options", [{"n_resamples": 20}, {"cluster": np.arange(3000) % 10}])
def test_nothing_hides_a_plain_difference(options):
    table = fm.compare(*labelled([0.99, *[0.8, 0.6] * 10], 3000), "accuracy", rng=0, **options)
    assert ties(table) == [True] + [False] * 20
    assert all(r["pvalue_adjusted"] < 0.003 for r in table if r["model"] == "m0")
    assert "<0.0020" in repr(table)


def test_too_few_clusters_give_no_verdict():
    y, models = labelled([0.99, 0.5], 1000)
    table = fm.compare(y, models, "accuracy", cluster=np.arange(1000) % 4, rng=0)
    assert ties(table) == [None, None]
    assert "too few for a verdict" in table.to_records()[0]["note"]
    text = render(table)
    assert "too few for a verdict" in text
    assert "can't be told" not in text


def test_ties_are_with_the_best_whatever_the_baseline():
    y, models = labelled([0.6, 0.9, 0.9, 0.8], 2000)
    table = fm.compare(y, models, ["accuracy", "zero_one_loss"], baseline="m0", rng=0)
    assert ties(table) == np.repeat([False, True, True, False], 2).tolist()


def test_resamples_grow_only_with_doubt():
    assert fm.compare(*labelled([0.9, 0.8, 0.7, 0.6], 3000), "accuracy", rng=0).n_resamples == 1000
    y = np.zeros(400, int)
    close = {"a": np.arange(400) < 41, "b": (np.arange(400) >= 41) & (np.arange(400) < 101)}
    assert fm.compare(y, close, "accuracy", rng=0).n_resamples > 1000
    assert fm.compare(y, close, "accuracy", n_resamples=500, rng=0).n_resamples == 500


def test_fifty_models_take_little_memory():
    y, models = labelled(np.linspace(0.6, 0.9, 50), 200)
    assert peak_bytes(lambda: fm.compare(y, models, "accuracy", rng=0)) < 100e6
