"""Resampled states against real resamples, and intervals against SciPy and the truth."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.stats

import fastmetrics as fm
from fastmetrics.inference.draws import Design
from fastmetrics.inference.opening import open_study
from fastmetrics.inference.units import choose_units
from fastmetrics.inputs.reading import Settings
from tests.cases import CATALOGUED, assert_close, make, make_weights, untied

SCALAR = [
    c for c in CATALOGUED if isinstance(c(*make(c.kind, 40)), float) and c.name != "max_error"
]
FIRST_ORDER = [c for c in SCALAR if "spearman" in c.name or "strategy" in c.options]
quietly = pytest.mark.filterwarnings("ignore::UserWarning")


@quietly
@pytest.mark.parametrize(("weighted", "size"), [(False, 2), (True, 2), (True, 30)])
@pytest.mark.parametrize("case", [c for c in SCALAR if c not in FIRST_ORDER], ids=str)
@pytest.mark.one_in(4)
def test_frequencies_equal_materialised_resamples(case, weighted, size):
    y, p = make(case.kind, 90, coarse=True)
    weights = make_weights(90) if weighted and case.weighs else None
    study = open_study(
        y, p, case.metric, Settings(), sample_weight=weights, cluster=np.arange(90) // size
    )
    sample, design, _ = choose_units(study.rows(0), np.random.default_rng(0))
    frequencies = design.resamples(np.random.default_rng(0), 3)
    values = study.scorer(sample)(frequencies, design.whole())[0, 0]
    for counts, got in zip(frequencies.T, values, strict=True):
        rows = np.repeat(np.arange(90), counts[sample.units.codes])
        assert_close(
            got, case(y[rows], untied(case, p)[rows], None if weights is None else weights[rows])
        )


@quietly
@pytest.mark.parametrize("case", FIRST_ORDER, ids=str)
def test_first_order_resamples_follow_materialised_ones(case):
    (y, p), weights = make(case.kind, 3000), make_weights(3000)
    study = open_study(y, p, case.metric, Settings(), sample_weight=weights)
    sample, design, _ = choose_units(study.rows(0), np.random.default_rng(0))
    frequencies = design.resamples(np.random.default_rng(0), 64)
    got = study.scorer(sample)(frequencies, design.whole())[0, 0]
    expected = np.array([case(y, p, weights * counts) for counts in frequencies.T])
    assert got.std() == pytest.approx(expected.std(), rel=0.15)
    assert np.corrcoef(got, expected)[0, 1] > (0.99 if "spearman" in case.name else 0.8)


@pytest.mark.parametrize("strata", [[0, 7], [0, 1300], [0, 3, 700, 1500]])
def test_draws_are_multinomial_within_strata(strata):
    counts = Design(np.array(strata)).resamples(np.random.default_rng(0), 4000).astype(float)
    for low, high in itertools.pairwise(strata):
        own, size = counts[low:high], high - low
        assert (own.sum(axis=0) == size).all()
        assert scipy.stats.chisquare(own.sum(axis=1)).pvalue > 1e-3
        assert own.var() == pytest.approx(1 - 1 / size, rel=0.03)
        share = (size // 3) / size
        assert own[: size // 3].sum(axis=0).var() == pytest.approx(
            size * share * (1 - share), rel=0.08
        )


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize(
    ("kind", "metric"),
    [("scores", fm.roc_auc_score), ("binary", fm.f1_score), ("values", fm.r2_score)],
)
def test_agrees_with_scipy(kind, metric, method):
    y, p = make(kind, 600)
    theirs = scipy.stats.bootstrap(
        (y, p), metric, paired=True, vectorized=False, method=method, n_resamples=6000, rng=0
    )
    (ours,) = fm.bootstrap(y, p, metric, method=method, n_resamples=6000, rng=0)
    error = theirs.standard_error
    assert ours["standard_error"] == pytest.approx(error, rel=0.04)
    assert (ours["low"], ours["high"]) == pytest.approx(
        theirs.confidence_interval, abs=0.17 * error
    )


def test_weights_stay_with_their_rows():
    y, p = make("binary", 4000)
    weights = np.random.default_rng(0).lognormal(0, 1, 4000) / 50
    (record,) = fm.bootstrap(y, p, "accuracy", sample_weight=weights, n_resamples=4000, rng=0)
    expected = np.linalg.norm(weights * ((y == p) - record["value"])) / weights.sum()
    assert record["standard_error"] == pytest.approx(expected, rel=0.05)


def test_clusters_of_copies_count_once():
    y, p = make("values", 100)
    single = fm.bootstrap(y, p, "r2", rng=0)
    copied = fm.bootstrap(y.repeat(9), p.repeat(9), "r2", cluster=np.arange(900) // 9, rng=0)
    assert_close(copied.interval("r2"), single.interval("r2"), 1e-9)


@pytest.mark.parametrize("rows", [12, 400])
@quietly
def test_stratified_resamples_keep_the_class_sizes(rows):
    y = np.arange(rows) % 4 == 0
    table = fm.bootstrap(y, np.ones(rows, bool), "precision", stratify=True, rng=0)
    assert (table.replicates("precision") == 0.25).all()


def test_seeds():
    y, s = make("probabilities", 5000)
    runs = []
    for threads, seed in ((1, 0), (2, 0), (7, 0), (2, 1)):
        fm.set_num_threads(threads)
        runs.append(fm.bootstrap(y, s, ["log_loss", "roc_auc"], n_resamples=300, rng=seed))
    assert runs[0].to_records() == runs[1].to_records() == runs[2].to_records()
    assert len({*runs[0].replicates("log_loss"), *runs[3].replicates("log_loss")}) == 600


def test_groups_are_resampled_by_themselves_in_the_whole_datas_terms():
    y, p = make("classes", 900)
    by = np.where((y == 3) | (p == 3) | (np.arange(900) % 2 == 0), "all", "three classes")
    table = fm.bootstrap(y, p, ["specificity_macro", "accuracy"], by=by, rng=0)
    for record in table:
        replicates = table.replicates(record["metric"], group=record["group"])
        assert replicates.mean() == pytest.approx(
            record["value"], abs=0.2 * record["standard_error"]
        )


def test_own_function():
    y, p = make("values", 60)
    table = fm.bootstrap(
        y, p, {"own": lambda y, p: np.abs(y - p).mean(), "ours": "mean_absolute_error"}, rng=0
    )
    assert_close(table.replicates("own"), table.replicates("ours"))


def test_thirty_out_of_thirty():
    y = np.arange(30) % 3 == 0
    with pytest.warns(UserWarning, match="don't vary"):
        table = fm.bootstrap(y, y, ["accuracy", "false_positive_rate", "f1", "roc_auc"], rng=0)
    accuracy, rate, *others = table
    exact = [scipy.stats.binomtest(*counts).proportion_ci() for counts in ((30, 30), (0, 20))]
    assert_close([(r["low"], r["high"]) for r in (accuracy, rate)], exact, 1e-9)
    assert accuracy["method"] == rate["method"] == "clopper-pearson"
    assert all(np.isnan(record["low"]) and "vary" in record["note"] for record in others)
    weights = 1 + y
    (weighted,) = fm.bootstrap(y, y, "accuracy", sample_weight=weights, rng=0)
    assert_close(weighted["low"], 0.025 ** ((weights**2).sum() / weights.sum() ** 2))
    assert "27 effective trials" in weighted["note"]


def test_undefined_resamples_and_thin_data_are_reported():
    scores = np.random.default_rng(0).random(100)
    with pytest.warns(UserWarning, match="left out. Only 3 rows of the rarest class"):
        (record,) = fm.bootstrap(np.arange(100) < 3, scores, "roc_auc", rng=0)
    assert 20 < record["n_undefined"] < 80
    assert record["low"] < record["value"] < record["high"]
    with pytest.warns(UserWarning, match="too many to trust"):
        assert np.isnan(
            fm.bootstrap(np.arange(100) < 1, scores, "roc_auc", rng=0).interval("roc_auc")
        ).all()
    with pytest.warns(UserWarning, match="Only 5 clusters"):
        assert "Only 5 clusters" in repr(
            fm.bootstrap(scores, scores**2, "r2", cluster=np.arange(100) % 5)
        )


@quietly
def test_a_resample_with_a_constant_target_is_undefined():
    table = fm.bootstrap([0.1] * 5 + [0.7], [0.2] * 6, "r2", rng=0)
    assert np.nanmin(table.replicates("r2")) > -10
    assert table.to_records()[0]["n_undefined"] > 250


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "max_error"}, "max_error"),
        ({"metrics": "roc_curve"}, "single number"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"method": "BCA!"}, "method"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"cluster": [1, 2]}, "cluster has 2"),
        ({"stratify": True, "cluster": [1, 1, 2, 2]}, "stratify"),
        ({"rng": "seed"}, "rng"),
        ({"n_resamples": 10**12}, "n_resamples is 1000000000000"),
        (
            {"cluster": [[1, 1], [1, 2], [2, 1], [2, 2]]},
            r"cluster has 2 columns.*leaderboard\(run=",
        ),
        ({"cluster": [1, 1, 2, 2], "time": [1, 2, 3, 4]}, "cluster or time"),
        ({"time": ["1/2/2020", "2/1/2020", "3/1/2020", "4/1/2020"]}, "order is in doubt"),
        ({"time": [1, 2, 3, np.nan]}, "time"),
        ({"time": [1, 2, 3]}, "time has 3"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fm.bootstrap([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4], **{"metrics": "roc_auc", **options})


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "log_loss"])
def test_the_clearly_best_of_ten_is_declared_so(metric):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1500)
    models = {
        k: scipy.special.expit(rng.normal(size=1500) + (2 * y - 1) * (1.2 if k == 4 else 0.6))
        for k in range(10)
    }
    table = fm.compare(y, models, metric, rng=0)
    assert len(table) == 45
    for record in table:
        values = [table.results.value(metric, model=record[key]) for key in ("model", "other")]
        assert record["difference"] == values[0] - values[1]
        assert 0 < record["pvalue"] <= record["pvalue_adjusted"]
        assert (record["pvalue_adjusted"] <= 0.01) == (4 in (record["model"], record["other"]))


def test_comparisons_are_paired():
    y, p = make("values", 500)
    models = {"base": p, "nudged": p + 0.01 * (y - p), "same": p}
    with pytest.warns(UserWarning, match="don't vary"):
        nudged, same = fm.compare(y, models, "r2", baseline="base", rng=0)
    assert (nudged["model"], nudged["other"]) == ("nudged", "base")
    assert 0 < nudged["low"] < nudged["high"] < 0.01
    assert (same["difference"], same["pvalue"]) == (0, 1)
    with pytest.raises(ValueError, match="Did you mean 'base'"):
        fm.compare(y, models, "r2", baseline="basel")


def placements(y, scores):
    wins = (scores[y == 1, None] > scores[y == 0]) + 0.5 * (scores[y == 1, None] == scores[y == 0])
    return wins.mean(axis=1), wins.mean(axis=0)


def delong_error(sides):
    return np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))


@pytest.mark.parametrize("rows", [50, 70_000])
def test_delong(rows):
    y, a = make("scores", rows, coarse=True)
    y[300:], b = 0, a + np.random.default_rng(0).normal(size=rows)
    first, second = placements(y, a), placements(y, b)
    area, error, z = first[0].mean(), delong_error(first), scipy.stats.norm.ppf(0.975)
    assert_close(fm.delong_interval(y, a), (area, area - z * error, area + z * error, error))
    statistic = (area - second[0].mean()) / delong_error(map(np.subtract, first, second))
    assert_close(
        fm.delong_test(y, a, b), (statistic, 2 * scipy.stats.norm.sf(abs(statistic))), 1e-10
    )
    assert fm.delong_test(y, a, 2 * a) == (0, 1)
    test, lead = pickle.loads(pickle.dumps(fm.delong_test(y, a, b))), area - second[0].mean()
    half = z * lead / statistic
    assert_close((test.difference, test.low, test.high), (lead, lead - half, lead + half), 1e-10)


def test_delong_does_not_claim_certainty():
    with pytest.warns(UserWarning, match="variance is zero"):
        assert np.isnan(fm.delong_interval([0, 0, 1, 1], [1, 2, 3, 4]).low)


@pytest.mark.parametrize(("only_a", "only_b"), [(0, 0), (1, 0), (2, 9), (700, 610)])
def test_mcnemar(only_a, only_b):
    a, b = (np.repeat(labels, (only_a, only_b, 5, 5)) for labels in (list("yxyx"), list("xyyz")))
    expected = scipy.stats.binomtest(only_a, only_a + only_b).pvalue if only_a else 1
    assert_close(fm.mcnemar_test(["y"] * len(a), a, b).pvalue, expected, 1e-10)


@quietly
@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize(("metric", "positives"), [("recall", 3), ("f1", 3), ("accuracy", 500)])
def test_three_rows_can_not_make_a_difference_significant(metric, positives, stratify):
    y = np.arange(1000) < positives
    (record,) = fm.compare(
        y, {"a": y, "b": y & (np.arange(1000) >= 3)}, metric, stratify=stratify, rng=0
    )
    assert record["pvalue"] == pytest.approx(0.25, abs=0.01)


def test_weightless_rows_are_no_evidence():
    with pytest.warns(UserWarning, match="Only 5 rows"):
        fm.bootstrap(
            *make("values", 200), "mean_squared_error", sample_weight=np.arange(200) < 5, rng=0
        )


@quietly
def test_own_functions_can_be_stratified():
    y, s = make("scores", 100)
    table = fm.bootstrap(y, s, {"share": lambda y, s: y.mean()}, stratify=True, rng=0)
    assert_close(table.replicates("share"), np.full(1000, y.mean()))


def test_notes_count_effective_rows_and_clusters():
    y, p = make("values", 400)
    with pytest.warns(UserWarning, match="Only 4 effective rows of 400"):
        fm.bootstrap(y, p, "mae", sample_weight=np.where(np.arange(400) < 4, 1e4, 1), rng=0)
    with pytest.warns(UserWarning, match="Only 2 effective clusters of 101"):
        fm.bootstrap(y, p, "mae", cluster=np.arange(400).clip(max=100), rng=0)


def test_too_many_replicates_are_refused_before_any_is_drawn():
    with pytest.raises(ValueError, match="past the limit"):
        fm.bootstrap(*make("values", 2000), by=np.arange(2000) // 2, n_resamples=10**6)


@quietly
def test_times_of_any_type_and_order_give_the_same_stretches():
    import pandas as pd

    rng = np.random.default_rng(0)
    day = rng.permutation(1200) // 3
    y, p = np.zeros(1200), np.convolve(rng.normal(size=409), np.ones(10), "valid")[day]
    dates = np.datetime64("2020-01-01") + day
    names = [f"day {at}" for at in range(400)]
    forms = [
        day / 7,
        dates,
        dates.astype(str),
        pd.Series(dates).dt.tz_localize("Asia/Tokyo"),
        pd.Series(dates).dt.to_period("D"),
        pd.Categorical.from_codes(day, names, ordered=True),
    ]
    first = fm.bootstrap(y, p, "mae", time=day, rng=0)
    assert 8 <= first.design["stretches_of_time"] < 30
    for time in forms:
        assert fm.bootstrap(y, p, "mae", time=time, rng=0).to_records() == first.to_records()
    unrelated = fm.bootstrap(y, p, "mae", time=rng.permutation(day), rng=0)
    assert unrelated.design["stretches_of_time"] > 100
    assert np.ptp(first.interval("mae")) > 2.5 * np.ptp(unrelated.interval("mae"))
