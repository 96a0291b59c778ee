"""Blocks of rows, and the stand-ins that rankings and quantiles are resampled in."""

import functools

import numpy as np
import pytest
import scipy.stats

import fastmetrics as fm
from fastmetrics.engines.cpu import lanes
from fastmetrics.inference.draws import deal
from tests.cases import assert_close, make

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_blocks_are_even_and_follow_no_order():
    blocks = deal(600_001, 100, np.random.default_rng(0))
    assert (np.bincount(blocks.codes) == blocks.sizes).all()
    assert np.ptp(blocks.sizes) == 1
    for parts in (np.arange(600_001) // 6001, np.arange(600_001) % 100):
        table = np.bincount(100 * blocks.codes + parts).reshape(100, 100)
        assert 0.001 < scipy.stats.chi2_contingency(table).pvalue < 0.999


@pytest.mark.parametrize("options", [{}, {"stratify": True}, {"cluster": np.arange(50_000) // 2}])
def test_standard_errors_from_blocks_match_delongs(options):
    y, s = make("scores", 50_000)
    order = np.argsort(s) if "cluster" not in options else slice(None)
    table = fm.bootstrap(y[order], s[order], "roc_auc", rng=0, **options)
    assert table.design["blocks"] == 2048
    expected = fm.delong_interval(y, s).standard_error
    assert table.to_records()[0]["standard_error"] == pytest.approx(expected, rel=0.08)


def test_a_count_has_the_binomial_error():
    y, p = make("binary", 600_000)
    (record,) = fm.bootstrap(y, p, {"n": fm.accuracy_score}, rng=0)

    (count,) = fm.bootstrap(y, p, functools.partial(fm.accuracy_score, normalize=False), rng=0)
    error = np.sqrt(record["value"] * (1 - record["value"]) / len(y))
    assert record["standard_error"] == pytest.approx(error, rel=0.08)
    assert count["standard_error"] == pytest.approx(error * len(y), rel=0.08)


def ranked(kind, rng, rows=300_000):
    y = rng.random(rows) < (0.001 if kind == "rare" else 0.4)
    s = (5 if kind == "nearly perfect" else 1.5) * y + rng.normal(size=rows)
    models = {"a": s, "twin": s + 0.01 * rng.normal(size=rows)}
    if kind == "tied":
        models = {name: each.round(1).clip(-1, None) for name, each in models.items()}
    return y, models, rng.lognormal(0, 2, rows) if kind == "weighted" else None


@pytest.mark.parametrize("kind", ["smooth", "rare", "nearly perfect", "tied", "weighted"])
def test_a_thinned_ranking_varies_as_the_whole_does(kind, monkeypatch):
    y, models, weights = ranked(kind, np.random.default_rng(0))
    metrics = ["roc_auc", "average_precision", "roc_auc@0.1"]
    found = []
    for rows in (lanes.THIN_ROWS, 10**9):
        monkeypatch.setattr(lanes, "THIN_ROWS", rows)
        table = fm.bootstrap(
            y, models, metrics, sample_weight=weights, n_resamples=64, method="percentile", rng=0
        )
        found.append(np.array([[table.replicates(m, model=k) for m in metrics] for k in models]))
    thin, exact = found
    assert kind == "tied" or (thin != exact).any()
    assert ((thin - exact).std(axis=-1) < 0.1 * exact.std(axis=-1)).all()
    assert (abs((thin - exact).mean(axis=-1)) < 0.05 * exact.std(axis=-1)).all()
    spreads = [(each[0] - each[1]).std(axis=-1) for each in found]
    # Where a few rows carry the difference between twins, it may be overstated.
    least, most = (0.95, 1.05) if kind in ("smooth", "tied") else (0.85, 1.5)
    assert ((least < spreads[0] / spreads[1]) & (spreads[0] / spreads[1] < most)).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_a_thinned_median_is_exact(weighted, monkeypatch):
    (y, p), found = make("values", 300_000), []
    weights = np.random.default_rng(0).lognormal(0, 2, len(y)) if weighted else None
    for rows in (lanes.THIN_ROWS, 10**9):
        monkeypatch.setattr(lanes, "THIN_ROWS", rows)
        table = fm.bootstrap(
            y, p, "median_absolute_error", sample_weight=weights, n_resamples=64, rng=0
        )
        found.append(table.replicates("median_absolute_error"))
    assert_close(*found)


def test_blocks_give_the_same_bits_at_any_thread_count():
    (y, s), runs = make("probabilities", 600_000), []
    for threads in (1, 3):
        fm.set_num_threads(threads)
        runs.append(fm.bootstrap(y, s, n_resamples=64, rng=0).to_records())
    assert runs[0] == runs[1]
