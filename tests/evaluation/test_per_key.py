"""Means over keys, and lists given as one row an item."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import scipy.stats

import fastmetrics as fm
from fastmetrics.policy import TablePolicy
from tests.cases import BASIC, CATALOGUED, assert_close, make, make_weights

TREC = {
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "map": "map",
    "map@10": "map_cut_10",
    "mrr": "recip_rank",
    "precision@5": "P_5",
    "recall@20": "recall_20",
}


def searches(seed, queries=60):
    rng = np.random.default_rng(seed)
    query = rng.permutation(np.arange(queries).repeat(rng.integers(2, 50, queries)))
    gain = rng.integers(0, 4, len(query)) * (rng.random(len(query)) < 0.3)
    firsts = np.unique(query, return_index=True)[1]
    score = np.where(rng.random(len(query)) < 0.1, -np.inf, rng.normal(size=len(query)) + gain / 2)
    gain[firsts], score[firsts] = 1, rng.normal(size=queries)
    return gain, score, query


@pytest.mark.parametrize("seed", range(3))
def test_lists_equal_trec_eval(seed):
    gain, score, query = searches(seed)
    qrels, run = {}, {}
    for item, (g, s, q) in enumerate(
        zip(gain.tolist(), score.tolist(), map(str, query), strict=True)
    ):
        qrels.setdefault(q, {})[str(item)] = g
        run.setdefault(q, {}).update({str(item): s} if s > -np.inf else {})
    measures = {"ndcg_cut.10", "ndcg", "map", "map_cut.10", "recip_rank", "P.5", "recall.20"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run)
    stream = fm.Accumulator(list(TREC))
    for rows in np.array_split(np.arange(len(gain)), 9):
        stream.update(gain[rows], score[rows], by=query[rows])
    lazy = [da.from_array(each, 400) for each in (gain, score, query)]
    means = [
        fm.evaluate(gain, score, list(TREC), per=query),
        fm.evaluate(*lazy[:2], list(TREC), per=lazy[2]),
        fm.bootstrap(gain, score, list(TREC), per=query, rng=0),
    ]
    for name, measure in TREC.items():
        expected = [theirs[str(each)][measure] for each in range(60)]
        for table in (fm.evaluate(gain, score, name, by=query), stream.result()):
            assert_close([r["value"] for r in table if r["metric"] == name], expected)
        assert_close([table.value(name) for table in means], [np.mean(expected)] * 3)


@pytest.mark.parametrize("name", ["ndcg@2", "dcg", "map", "mrr", "precision@2", "recall@3"])
def test_long_and_wide_lists_agree_on_ties(name):
    gains, scores = make("gains", 80, coarse=True)
    gains[:, 0] += gains.sum(axis=1) == 0
    scores, weights, order = (
        scores.round(),
        make_weights(80),
        np.random.default_rng(0).permutation(320),
    )
    long = (
        each.ravel()[order] for each in (gains, scores, np.arange(80).repeat(4), weights.repeat(4))
    )
    y, s, query, w = long
    assert_close(
        fm.evaluate(y, s, name, per=query, sample_weight=w).value(name),
        fm.evaluate(gains, scores, name, sample_weight=weights).value(name),
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("case", [c for c in BASIC if c in CATALOGUED], ids=str)
def test_any_metric_is_the_mean_of_its_keys(case):
    (y, p), keys, site = make(case.kind, 600), np.arange(600) % 6, np.arange(600) % 4 == 0
    beside = {"sample_weight": make_weights(600)} if case.weighs else {}
    cells = fm.evaluate(y, p, case.metric, by={"site": site, "key": keys}, **beside).to_records()
    if not (isinstance(cells[0]["value"], float) or cells[0].get("classes")):
        with pytest.raises(ValueError, match="no mean over keys"):
            fm.evaluate(y, p, case.metric, per=keys, **beside)
        return
    for record in fm.evaluate(y, p, case.metric, by=site, per=keys, **beside):
        own = [each["value"] for each in cells if each["site"] == record["group"]]
        assert_close(record["value"], np.mean(own, axis=0))
        assert record["n_keys"] == len(own)


def test_only_the_truth_leaves_a_key_out():
    y, p, key = [0, 0, 1, 1, 0, 1], [0, 1, 0, 0, 0, 1], [0, 0, 1, 1, 2, 2]
    recall, precision, matthews = fm.evaluate(y, p, ["recall", "precision", "mcc"], per=key)
    assert (recall["value"], precision["value"], matthews["value"]) == (0.5, 1 / 3, 1)
    assert "1 key left out" in recall["note"]
    assert "1 key undefined through the predictions" in precision["note"]
    with TablePolicy():
        values = [1.0, 2, 1, 2, 3, 3]
        (flat,) = fm.evaluate(values, [1, 2, 5, 5, 1, 2], "pearson", per=key)
        (varied,) = fm.evaluate(values, [1, 2, 5, 4, 1, 2], "pearson", per=key)
    assert np.isnan(flat["value"])
    assert_close(varied["value"], 0)


def test_intervals_resample_keys():
    (y, s), user = make("scores", 6000), np.arange(6000) % 200
    models = {"a": s, "b": s + np.random.default_rng(0).normal(size=6000)}
    values = fm.evaluate(y, models, "auc", by=user).to_pandas().value.to_numpy().reshape(2, 200)
    table = fm.compare(y, models, "auc", per=user, rng=0)
    (difference,), (first, _) = table, table.results
    assert first["standard_error"] == pytest.approx(scipy.stats.sem(values[0]), rel=0.08)
    assert difference["standard_error"] == pytest.approx(
        scipy.stats.sem(values[0] - values[1]), rel=0.08
    )
    with pytest.warns(UserWarning, match="Only 10 clusters"):
        fm.bootstrap(y, s, "auc", per=user, cluster=user % 10, rng=0)
    with pytest.raises(ValueError, match="cluster differs within a key"):
        fm.bootstrap(y, s, "auc", per=user, cluster=np.arange(6000) % 7)


def test_dice_per_image():
    rng = np.random.default_rng(0)
    masks, predicted = rng.integers(0, 2, (2, 5, 8, 8))
    expected = np.mean(
        [fm.f1_score(a.ravel(), b.ravel()) for a, b in zip(masks, predicted, strict=True)]
    )
    assert_close(fm.evaluate(masks, predicted, "dice", per=range(5)).value("dice"), expected)


def test_keys_within_groups_on_dask():
    (y, p), key, site = (
        make("values", 500),
        np.arange(500) % 9,
        np.array(["b", "a"])[np.arange(500) // 250],
    )
    lazy = fm.evaluate(da.from_array(y, 130), da.from_array(p, 130), "wape", per=key, by=site)
    pd.testing.assert_frame_equal(
        lazy.to_pandas(), fm.evaluate(y, p, "wape", per=key, by=site).to_pandas()
    )


def test_lists_refuse_what_has_no_meaning():
    gain, score, query = searches(0)
    with pytest.raises(ValueError, match="per="):
        fm.evaluate(gain, score, "ndcg")
    with pytest.raises(ValueError, match="per="):
        fm.bootstrap(gain, score, "ndcg", by=query)
    with pytest.raises(ValueError, match="weighs whole lists"):
        fm.evaluate(gain, score, "ndcg", per=query, sample_weight=np.arange(len(gain)))
    with pytest.raises(ValueError, match="infinity"):
        fm.evaluate(gain, -score, "ndcg", per=query)
    with pytest.raises(ValueError, match="pos_label"):
        fm.evaluate(1 + (gain > 0), score.clip(-9), "precision@5", per=query)


def test_several_key_columns_come_back_by_name():
    (y, p), rows = make("values", 40), np.arange(40)
    keys = pd.DataFrame({"site": np.array(["n", "s"])[rows % 2], "value": rows % 4 // 2})
    stream = fm.Accumulator("mae").update(y, p, by=keys)
    restored = fm.Accumulator("mae").load_state_dict(stream.state_dict())
    for table in (fm.evaluate(y, p, "mae", by=keys), restored.result()):
        frame = table.to_pandas()
        assert (
            list(zip(frame["site"], frame["group_value"], strict=True)) == frame["group"].tolist()
        )
        assert repr(table).splitlines()[1].split() == ["model", "site", "group_value", "n", "mae"]


def test_scipy_agrees():
    (y, s), (a, b) = make("scores", 500, coarse=True), make("values", 500, coarse=True)
    assert_close(fm.ks_score(y, s), scipy.stats.ks_2samp(s[y == 1], s[y == 0]).statistic)
    assert_close(fm.pearson_correlation(a + 1e9, b * 1e-9), scipy.stats.pearsonr(a, b).statistic)
    assert_close(fm.spearman_correlation(a, b), scipy.stats.spearmanr(a, b).statistic)


def test_quantile_bins_tell_reversed_probabilities_from_true_ones():
    rng = np.random.default_rng(0)
    p = np.sort(rng.uniform(0, 0.06, 50_000))
    y = rng.random(50_000) < p
    errors = [fm.calibration_error(y, each, strategy="quantile") for each in (p, p[::-1])]
    assert errors[1] > 5 * errors[0]
