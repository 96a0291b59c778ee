"""`exact=False`: the bound on its error, its curves and its memory."""

import functools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import fastmetrics as fm
from fastmetrics.engines.cpu import bins
from fastmetrics.engines.cpu.kernels.bins import BINS
from tests.routes import RESAMPLING, TABLES

AREAS = ["roc_auc", "average_precision", "roc_auc@0.3"]
EDGES = [0.0, 5e-324, 1e-300, 0.5, 1.0, 2.0, 1e300, 1.7e308]
# Clumps of nearly equal scores, so that many share a bin.
CLUMPED = st.builds(
    lambda centre, sign, step, scale: sign * centre * (1 + step * scale),
    st.sampled_from(EDGES) | st.floats(0, 1),
    st.sampled_from([1, -1]),
    st.integers(-4, 4),
    st.sampled_from([0, 1e-15, 1e-5]),
)


def within_bounds(binned, exact):
    for record, truth in zip(binned, exact, strict=True):
        assert np.all(abs(record["value"] - truth["value"]) <= record["error_bound"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.booleans(), CLUMPED, st.floats(0.01, 100)), min_size=1), st.booleans())
def test_the_error_is_within_its_bound(rows, weighted):
    y, scores, weights = map(np.array, zip(*rows, (True, 0.3, 1), (False, 0.3, 1), strict=True))
    score = functools.partial(
        fm.evaluate, y, scores, AREAS, sample_weight=weights if weighted else None, kind="score"
    )
    within_bounds(score(exact=False), score())


@pytest.mark.parametrize("lead", [1, -1])
def test_the_worst_orders_within_a_bin(lead):
    y = np.arange(2000) % 1000 < 300
    scores = np.repeat([0.3, 0.7], 1000) - lead * np.arange(2000) * 1e-12
    binned, exact = (fm.evaluate(y, scores, AREAS, exact=each) for each in (False, True))
    within_bounds(binned, exact)
    error = abs(binned.value("roc_auc") - exact.value("roc_auc"))
    assert error == pytest.approx(binned.to_records()[0]["error_bound"])


def test_bins_ascend_over_all_floats():
    rng = np.random.default_rng(0)
    drawn = rng.integers(0, 0x7FF0 << 48, 50_000).view(np.float64)
    near = [np.nextafter(EDGES, side) for side in (-1, np.inf)]
    sizes = np.concatenate([drawn, EDGES, *near, rng.random(50_000), 1 - drawn[drawn < 1]])
    scores = np.unique(np.append(sizes, -sizes))
    found = bins.bin_scores(scores, np.zeros(len(scores), bool), None)
    assert (np.diff(found) >= 0).all()
    assert 0 <= found[0] < found[-1] < BINS
    least = bins.least_scores(found)
    assert (least <= scores).all()
    assert (least[1:] > scores[:-1])[np.diff(found) > 0].all()


SCORES = {
    "smooth": special.expit,
    "saturated": lambda z: special.expit(20 * z),
    "very saturated": lambda z: special.expit(100 * z),
    "logits": lambda z: 5 * z,
    "shifted logits": lambda z: z - 8,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SCORES)
def test_the_bound_is_tight(name, dtype):
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.3
    scores = SCORES[name](rng.normal(size=len(y)) + 1.5 * y - 1).astype(dtype)
    binned = fm.evaluate(y, scores, AREAS[:2], exact=False)
    within_bounds(binned, fm.evaluate(y, scores, AREAS[:2]))
    assert max(record["error_bound"] for record in binned) < 1e-3


@pytest.mark.parametrize("route", [each for each in TABLES if each not in RESAMPLING])
@pytest.mark.parametrize("form", ["vector", "classes", "labels"])
def test_every_route_gives_the_same(route, form):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3 if form == "classes" else 2, (3000, 3) if form == "labels" else 3000)
    logits = rng.normal(size=3000 if form == "vector" else (3000, 3)).round(3) + 40
    by_class = functools.partial(fm.average_precision_score, average=None)
    metrics, weights = {"a": "roc_auc_ovr", "b": by_class, "c": "accuracy"}, rng.random(3000)
    options = {"kind": "logit", "threshold": 0.5 if form == "labels" else None}
    whole = fm.evaluate(y, logits, metrics, sample_weight=weights, exact=False, **options)
    within_bounds(whole, fm.evaluate(y, logits, metrics, sample_weight=weights, **options))
    found = [
        r
        for r in TABLES[route](metrics, y, logits, weights, exact=False, **options)
        if r.get("group", 1)
    ]
    for own, expected in zip(found, whole, strict=True):
        assert own["value"] == pytest.approx(expected["value"], rel=1e-12)
        assert own["error_bound"] == pytest.approx(expected["error_bound"], abs=1e-13)
    assert found[-1]["error_bound"] == 0


@pytest.mark.parametrize("rows", [500, 60_000])
def test_a_curve_lies_on_the_exact_one(rows):
    rng = np.random.default_rng(0)
    y, scores = rng.random(rows) < 0.5, rng.normal(0.5, 0.3, rows)
    table = fm.evaluate(y, scores, "confusion_matrix_at_thresholds", exact=False)
    _, fps, _, tps, thresholds = table.value("confusion_matrix_at_thresholds")
    for counts, own in ((tps, scores[y]), (fps, scores[~y])):
        assert np.array_equal(counts, len(own) - np.sort(own).searchsorted(thresholds))


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_the_state_stops_growing(rows):
    rng, stream, sizes = np.random.default_rng(0), fm.Accumulator("roc_auc", exact=False), []
    for _ in range(4_000_000 // rows):
        stream.update(rng.random(rows) < 0.5, rng.uniform(0.1, 0.9, rows))
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes) < 2e6


@pytest.mark.parametrize("rows", [50, 60_000])
def test_bad_rows(rows):
    y, scores = np.arange(rows) % 2, np.linspace(0, 1, rows)
    with pytest.raises(ValueError, match="NaN in row 7"):
        fm.evaluate(y, np.where(np.arange(rows) == 7, np.nan, scores), "auc", exact=False)
    with pytest.raises(ValueError, match="negative"):
        fm.evaluate(y, scores, "auc", sample_weight=scores - 0.1, exact=False)
