"""Sizes and distributions on both sides of each switch of algorithm."""

import math
from decimal import Decimal, getcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmetrics as fm
from benchmarks.jobs import peak_bytes
from fastmetrics.engines.cpu import counts
from fastmetrics.engines.cpu.encoding import FEW_CLASSES
from fastmetrics.engines.cpu.kernels import elementary, ranks, sums
from fastmetrics.engines.cpu.kernels.jit import Out, kernel
from fastmetrics.engines.cpu.kernels.sorting import FULL_CELL
from fastmetrics.engines.cpu.quantiles import NARROWING_ROWS
from fastmetrics.engines.cpu.ranks import ONE_LIST_ROWS
from fastmetrics.engines.cpu.rows import BLOCK_CELLS, SPAN_CELLS
from tests import reference
from tests.cases import assert_close, make_weights


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


def ones_or(weights, rows):
    return np.ones(rows) if weights is None else weights


SCORES = {
    "smooth": lambda z: 1 / (1 + np.exp(-z)),
    "logits": lambda z: z,
    "negative": lambda z: -np.exp(-z),
    "tied": lambda z: z.round(1),
    "constant": lambda z: np.full(len(z), 0.5),
    "sorted": np.sort,
    "saturated": lambda z: 1 / (1 + np.exp(-30 * z)),
    "narrow with outliers": lambda z: np.where(np.arange(len(z)) % 97, 0.5 + 1e-13 * z, 1e300 * z),
    "signed zeros": lambda z: np.where(abs(z) < 1, np.copysign(0.0, z), z),
    "every magnitude": lambda z: np.sign(z) * 2.0 ** (z * 9973 % 2090 - 1070),
    "neighbours across the sign": lambda z: np.where(z > 0, 2.0, -np.nextafter(2.0, 0)),
    "nested clusters": lambda z: 1 + 2.0 ** -(np.arange(len(z)) % 50) * (1 + z.round(2) / 64),
}


@pytest.mark.parametrize("shape", SCORES)
@pytest.mark.parametrize(
    "rows", [*around(FULL_CELL, ranks.TILE_ROWS), ONE_LIST_ROWS, ONE_LIST_ROWS + 1, 150_000]
)
def test_ranking(rows, shape):
    rng = np.random.default_rng(rows)
    y = np.arange(rows) % 3 == 0
    scores = SCORES[shape](rng.normal(size=rows) + y)
    for weights in (None, make_weights(rows)):
        w = ones_or(weights, rows)
        for name in ("roc_auc_score", "average_precision_score", "precision_recall_curve"):
            assert_close(
                getattr(fm, name)(y, scores, sample_weight=weights),
                getattr(reference, name)(y, scores, w),
            )
        thresholds = fm.roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)[2]
        assert np.array_equal(thresholds[:0:-1], np.unique(scores[w > 0]))


@given(
    st.lists(
        st.tuples(st.booleans(), st.floats(allow_nan=False, allow_infinity=False)), max_size=60
    )
)
def test_auc_counts_pairs_for_any_floats(rows):
    y, scores = zip((False, 0.0), (True, -0.0), *rows, strict=True)
    sides = (
        [s for label, s in zip(y, scores, strict=True) if label == side] for side in (True, False)
    )
    positives, negatives = sides
    wins = [(a > b) + (a == b) / 2 for a in positives for b in negatives]
    assert_close(fm.roc_auc_score(np.array(y), np.array(scores)), sum(wins) / len(wins))


def test_weighted_curves_never_step_back_and_stay_flat():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=400_000)
    fpr, tpr, thresholds = fm.roc_curve(scores > 0.3, scores, sample_weight=rng.random(400_000))
    assert np.diff(fpr).min() >= 0
    assert (tpr[thresholds <= 0.3] == 1).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integer_scores_beyond_float64_keep_their_order(dtype):
    scores = np.array([2**62, 2**62 + 1, 2**62 + 2], dtype)
    assert fm.roc_auc_score([0, 1, 0], scores) == 0.5
    assert fm.roc_auc_score([0, 0, 1], scores) == 1
    assert fm.precision_recall_curve([0, 0, 1], scores)[2].tolist() == scores.tolist()


LABELS = {
    "binary": [0, 1],
    "one class": [1],
    "signs": [-1, 1],
    **{
        f"{k} classes": list(range(k))
        for k in (counts.GUESSED_WIDTH, counts.GUESSED_WIDTH + 1, counts.TABLE_WIDTH + 1)
    },
    "sparse": [-(10**12), 3, 10**9],
    "extreme": [-(2**63), 2**63 - 2, 2**63 - 1],
    "floats": [-2.0, 0.0, 5.0],
    "huge floats": [1.0, 2.0**53, 1e300],
    "strings": ["", "a", "ab", "é"],
}


def check_counts(y, p, weights):
    classes, codes = np.unique(np.concatenate((y, p)), return_inverse=True)
    k, w = len(classes), ones_or(weights, len(y))
    sums = [
        np.bincount(c, w * keep, k)
        for c, keep in (
            (codes[: len(y)], y == p),
            (codes[: len(y)], y != p),
            (codes[len(y) :], y != p),
        )
    ]
    got = fm.multilabel_confusion_matrix(y, p, sample_weight=weights)
    assert_close((got[:, 1, 1], got[:, 1, 0], got[:, 0, 1]), tuple(sums))
    assert_close(fm.accuracy_score(y, p, sample_weight=weights), sums[0].sum() / w.sum())
    if 1 < k <= 2000:
        table = np.bincount(codes[: len(y)] * k + codes[len(y) :], w, k * k).reshape(k, k)
        got = fm.confusion_matrix(y, p, sample_weight=weights)
        assert_close(got, table)
        assert not np.signbit(got).any()
        chosen = np.roll(np.arange(k), 1)[:9]
        got = fm.confusion_matrix(y, p, sample_weight=weights, labels=classes[chosen])
        assert_close(got, table[np.ix_(chosen, chosen)])


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "rows", [100, *around(counts.SMALL_ROWS), 2 * SPAN_CELLS - 1, 2 * SPAN_CELLS]
)
def test_counting(rows, labels):
    y, p = np.random.default_rng(rows).choice(np.array(LABELS[labels]), (2, rows))
    check_counts(y, p, None)
    check_counts(y, p, make_weights(rows).round(2) * 25 // 1)


@pytest.mark.parametrize("classes", [*around(FEW_CLASSES), 1100, 50_000])
@pytest.mark.parametrize("stride", [1, 10**6])
def test_counting_many_classes(classes, stride):
    y, p = np.random.default_rng(0).integers(0, classes, (2, 70_000)) * stride
    check_counts(y, p, make_weights(70_000))


@pytest.mark.parametrize("stray", [2, -1, 5000, 10**15])
def test_a_class_that_the_sample_misses(stray):
    y, p = np.random.default_rng(0).integers(0, 2, (2, 300_001))
    p[-2] = stray
    check_counts(y, p, None)
    check_counts(y, p, 1.0 * (p != stray))  # of no weight, and still a class


def test_equal_fractional_weights_do_not_drift():
    y = np.arange(3_000_000) // 2_900_000 * 2
    assert_close(
        fm.confusion_matrix(y, y, sample_weight=np.full(len(y), 0.1)),
        [[290_000, 0], [0, 10_000]],
        1e-13,
    )


def test_labels_of_different_types_compare_exactly():
    assert fm.accuracy_score(np.array([2**53 + 1, 5]), np.array([2.0**53, 5])) == 0.5
    assert fm.accuracy_score(np.array([2**63 + 1, 5], np.uint64), np.array([-1, 5])) == 0.5
    assert fm.accuracy_score([2**70, 2**70 + 1], [2**70, 2**70]) == 0.5
    assert fm.accuracy_score([2**63, -1, 2**63 + 1], [2**63, -1, 2**63]) == 2 / 3
    assert fm.accuracy_score([-0.0, 7e20], [0.0, 7e20]) == 1


def test_a_million_distinct_labels_need_no_table():
    y = np.arange(10**6) * 7919
    assert fm.f1_score(y, y, average="macro") == 1
    assert peak_bytes(lambda: fm.f1_score(y, y, average="macro")) < 300 * len(y)
    with pytest.raises(ValueError, match="limit of 32768"):
        fm.confusion_matrix(y, y)


TARGETS = {
    "plain": lambda z: z,
    "sorted near 1e9": lambda z: 1e9 + np.sort(z),
    "outlier first": lambda z: np.append(1e7, z[1:]),
    "tiny variance": lambda z: 1 + 1e-13 * z,
    "steps": lambda z: 1e6 * (np.arange(len(z)) // 1000) + z,
}


@pytest.mark.parametrize("shape", TARGETS)
@pytest.mark.parametrize(
    "rows", [2, *around(sums.TILE_ROWS), BLOCK_CELLS + 1, 2 * SPAN_CELLS - 1, 2 * SPAN_CELLS]
)
@pytest.mark.one_in(2)
def test_centred_sums(rows, shape):
    rng = np.random.default_rng(rows)
    y = TARGETS[shape](rng.normal(size=rows))
    p = y + rng.normal(size=rows) * y.std()
    lopsided = np.append(1e-12, make_weights(rows)[1:])
    for weights in (None, lopsided):
        w = ones_or(weights, rows)
        got = fm.sums_of_squares(y[::-1].copy()[::-1], p, sample_weight=weights)
        assert got == pytest.approx(reference.sums_of_squares(y, p, w), rel=1e-12, abs=0)
        assert_close(
            fm.relative_absolute_error(y, p, sample_weight=weights),
            reference.relative_absolute_error(y, p, w),
        )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(5000, 2), (130, 63), (70, 1000), (300, 1000)])
def test_many_outputs(shape, order):
    y, p = (
        np.asarray(each, order=order)
        for each in 50 + np.random.default_rng(0).normal(size=(2, *shape))
    )
    w = make_weights(shape[0])
    for name in ("r2_score", "median_absolute_error"):
        got = getattr(fm, name)(y, p, sample_weight=w, multioutput="raw_values")
        assert_close(got, getattr(reference, name)(y, p, w, "raw_values"))


@pytest.mark.parametrize("rows", [3, 5000, 300_000])
def test_a_constant_target_is_exact_whatever_weightless_rows_hold(rows):
    y, weights = np.full(rows, 0.1), np.random.default_rng(0).random(rows)
    y[::2048], weights[::2048] = 1e9, 0
    assert fm.sums_of_squares(y, y + 1, sample_weight=weights).total == 0
    assert fm.r2_score(y, y + 1, sample_weight=weights) == 0
    assert fm.r2_score(y, y, sample_weight=weights) == 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_r2_survives_squares_that_leave_float64(scale):
    y, p = np.array([0, 1, 2, 5]) * scale, np.array([1, 1, 2, 4]) * scale
    assert_close(fm.r2_score(y, p), 1 - 2 / 14)
    assert_close(fm.explained_variance_score(y, p), 1 - 2 / 14)


def test_negative_weights_subtract_rows():
    rng = np.random.default_rng(0)
    y, p = rng.normal(size=(2, 3 * sums.TILE_ROWS))
    weights = np.repeat([1, -1, 1], sums.TILE_ROWS)
    y[weights < 0], p[weights < 0] = y[: sums.TILE_ROWS], p[: sums.TILE_ROWS]
    kept = slice(-sums.TILE_ROWS, None)
    assert_close(fm.r2_score(y, p, sample_weight=weights), fm.r2_score(y[kept], p[kept]))
    assert_close(
        fm.f1_score(y > 0, p > 0, sample_weight=weights), fm.f1_score(y[kept] > 0, p[kept] > 0)
    )


@pytest.mark.parametrize("shape", ["logits", "tied", "constant", "sorted", "signed zeros"])
@pytest.mark.parametrize("rows", [1, 2, NARROWING_ROWS - 1, NARROWING_ROWS, 2 * SPAN_CELLS])
def test_quantiles(rows, shape):
    errors = SCORES[shape](np.random.default_rng(rows).normal(size=rows))
    unsampled = np.where(np.arange(rows) == rows // 2 + 1, 1e9, 1.0)  # one row outweighs the rest
    for weights in (None, make_weights(rows), unsampled):
        expected = reference.quantile(abs(errors), ones_or(weights, rows), 0.5)
        assert_close(fm.median_absolute_error(errors, 0 * errors, sample_weight=weights), expected)
    equal = fm.median_absolute_error(errors, 0 * errors, sample_weight=np.full(rows, 0.7))
    assert_close(equal, np.median(abs(errors)))


@pytest.mark.parametrize("power", [-7, -1, 1, 1.5, 2, 3, 9])
@pytest.mark.parametrize("error", [1e-12, -1e-5, 0.02, -0.062, 0.063, 0.5, -0.999, 1e4])
def test_deviances_do_not_cancel(power, error):
    getcontext().prec = 80
    y, p, q = Decimal(1234.5 * (1 + error)), Decimal("1234.5"), 2 - Decimal(power)
    if power in (1, 2):
        half = y * (y / p).ln() - y + p if power == 1 else (p / y).ln() + y / p - 1
    else:
        half = y**q / (q * (q - 1)) - y * p ** (q - 1) / (q - 1) + p**q / q
    got = fm.mean_tweedie_deviance([float(y)], [float(p)], power=power)
    assert got == pytest.approx(float(2 * half), rel=1e-12, abs=0)


def test_small_losses_keep_their_digits():
    exact = {"rel": 1e-14, "abs": 0}
    assert fm.log_loss([0], [1e-12], labels=[0, 1]) == pytest.approx(-math.log1p(-1e-12), **exact)
    assert fm.root_mean_squared_log_error([1e9], [1e9 + 1]) == pytest.approx(
        math.log1p(1 / (1e9 + 1)), **exact
    )


def test_log_and_exp_are_within_two_ulps():
    @kernel
    def logs_and_exps(x, powers, logs: Out, exps: Out):
        for row in range(len(x)):
            logs[row], exps[row] = elementary.log(x[row]), elementary.exp(powers[row])

    rng = np.random.default_rng(0)
    x = np.concatenate((2.0 ** rng.uniform(-1074, 1023, 50_000), rng.uniform(0.5, 2, 50_000)))
    powers, logs, exps = rng.uniform(-745, 709, len(x)), np.empty(len(x)), np.empty(len(x))
    logs_and_exps(x, powers, logs, exps)
    np.testing.assert_array_max_ulp(logs, np.array([math.log(each) for each in x]), 2)
    np.testing.assert_array_max_ulp(exps, np.array([math.exp(each) for each in powers]), 2)
