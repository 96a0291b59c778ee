"""Leaderboards against published figures and plain references, and their tables."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from sklearn import model_selection as selection
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from statsmodels.stats.multitest import multipletests

import fastmetrics as fm
from fastmetrics import plot, report
from fastmetrics.plot.standings import cliques
from tests.cases import assert_close, make


def long(values, *roles, names=None):
    index = pd.MultiIndex.from_product(map(range, values.shape), names=["model", *roles])
    frame = pd.DataFrame({"value": values.ravel()}, index).reset_index()
    return frame.assign(model=[(names or "abcdefgh")[at] for at in frame.model])


def noisy(*shape, step=0.02):
    steps = np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    return 0.8 - step * steps + np.random.default_rng(0).normal(0, 0.02, shape)


def test_the_corrected_t_of_scikit_learns_example():
    grid = [{"kernel": ["linear"]}, {"kernel": ["poly"], "degree": [2, 3]}, {"kernel": ["rbf"]}]
    folds = selection.RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    search = selection.GridSearchCV(
        SVC(random_state=0), grid, scoring=fm.get_scorer("roc_auc"), cv=folds
    )
    board = fm.leaderboard(search.fit(*make_moons(100, noise=0.352, random_state=1)), rng=0)
    first, second, *_, last = board
    assert (first["params"], second["model"]) == ({"kernel": "rbf"}, "kernel=linear")
    assert_close((first["value"], second["value"]), (0.94, 0.93))
    pair = board.comparisons.to_records()[0]
    assert_close(
        (pair["difference"] / pair["standard_error"], pair["pvalue"]), (0.75031, 0.45485), 1e-5
    )
    assert (second["tied_with_best"], last["tied_with_best"], last["rank_low"]) == (True, False, 4)


@pytest.mark.parametrize(
    ("cv", "share"),
    [
        (4, "0.25"),
        (selection.ShuffleSplit(3, test_size=0.3, random_state=0), "0.3"),
        ([(np.arange(60), np.arange(60, 80)), (np.arange(20, 80), np.arange(20))], "0.25"),
        (selection.TimeSeriesSplit(2), None),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_searches_show_their_test_share_and_their_failures(cv, share):
    options = {"cv": cv, "scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss"}
    search = selection.GridSearchCV(LogisticRegression(), {"C": [-1, 0.01, 1]}, **options)
    search.fit(*make_moons(80, noise=0.3, random_state=0))
    if share is None:
        with pytest.raises(ValueError, match="test_share"):
            fm.leaderboard(search)
        return
    with pytest.warns(UserWarning, match="Left out.*C=-1"):
        board = fm.leaderboard(search)
    assert (board.models, board.metrics) == (["C=1", "C=0.01"], ["neg_log_loss"])
    assert f"each test {share} " in board.method


@pytest.mark.parametrize("digits", [2, 12])
@pytest.mark.one_in(2)
def test_data_sets_equal_scipy(digits):
    values = noisy(4, 13, step=0.015).round(digits)
    board = fm.leaderboard(long(values, "dataset"), dataset="dataset")
    assert_close(board.friedman, tuple(scipy.stats.friedmanchisquare(*values)))
    assert_close(
        [r["mean_rank"] for r in board], np.sort(scipy.stats.rankdata(-values, axis=0).mean(axis=1))
    )
    pairs = board.comparisons.to_records()
    rows = [[values["abcd".index(pair[key])] for key in ("model", "other")] for pair in pairs]
    expected = [scipy.stats.wilcoxon((a - b).round(12)).pvalue for a, b in rows]
    assert_close([pair["pvalue"] for pair in pairs], expected)
    assert_close(
        [pair["pvalue_adjusted"] for pair in pairs], multipletests(expected, method="holm")[1]
    )
    assert digits == 2 or all((p["pvalue"] <= 0.05) == (p["low"] > 0) for p in pairs)
    assert_close(
        board.grid.to_pandas().pivot(index="model", columns="dataset", values="value"), values
    )


def test_nemenyi():
    board = fm.leaderboard(long(noisy(4, 14), "dataset"), dataset="dataset")
    assert board.critical_difference == pytest.approx(1.2536, abs=1e-4)
    assert cliques(np.array([1.0, 1.5, 2.4, 4.0]), 1.25) == [(1.0, 1.5), (1.5, 2.4)]


def test_a_data_set_of_a_larger_scale_does_not_choose_the_best():
    values = noisy(2, 9, step=0.2)
    values[:, 0] = 1, 1000
    assert fm.leaderboard(long(values, "dataset"), dataset="dataset").models == ["a", "b"]


def test_runs_equal_welch():
    values = noisy(2, 6)
    frame = long(values, "run").iloc[:-2].sample(frac=1, random_state=0)
    board, theirs = (
        fm.leaderboard(frame, run="run"),
        scipy.stats.ttest_ind(values[0], values[1, :4], equal_var=False),
    )
    ((pair,), (first, _)) = board.comparisons, board
    assert_close(
        (pair["pvalue"], pair["low"], pair["high"]), (theirs.pvalue, *theirs.confidence_interval())
    )
    assert_close(
        (first["low"], first["high"]),
        tuple(scipy.stats.ttest_1samp(values[0], 0).confidence_interval()),
    )
    assert fm.leaderboard(frame, run="run", better="lower").models == ["b", "a"]
    assert fm.leaderboard(
        pl.from_pandas(frame).rename({"value": "RMSE"}), value="RMSE", run="run"
    ).models == ["b", "a"]


def test_items_are_judged_as_compare_does():
    y, p = make("values", 600)
    models, topic = {"a": p, "b": 1.1 * p, "c": 1.02 * p}, np.arange(600) // 10
    frame = long(np.abs(y - np.array(list(models.values()))), "item").assign(
        topic=np.tile(topic, 3)
    )
    options = {"better": "lower", "cluster": "topic", "n_resamples": 8000, "rng": 0}
    theirs = {
        r["model"]: r
        for r in fm.compare(y, models, "mae", cluster=topic, n_resamples=8000, rng=0).results
    }
    boards = fm.leaderboard(frame, item="item", **options), fm.leaderboard(frame, **options)
    assert boards[0].to_pandas().equals(boards[1].to_pandas())
    for record in boards[0]:
        other = theirs[record["model"]]
        assert_close(
            [record[k] for k in ("value", "low", "high")],
            [other[k] for k in ("value", "low", "high")],
            0.006,
        )
        assert record["tied_with_best"] == other["tied_with_best"]


def test_our_results_go_in_with_their_direction():
    (y, p), site = make("probabilities", 2000), np.arange(2000) % 10
    results = fm.evaluate(
        y, {"flat": 0 * p + 0.5, "sharp": p}, {"loss": "log_loss", "auc": "auc"}, by=site
    )
    assert fm.leaderboard(results, dataset="group", metric="loss").models == ["sharp", "flat"]
    assert fm.leaderboard(results.to_records(), dataset="group", metric="auc").models == [
        "sharp",
        "flat",
    ]
    with pytest.raises(ValueError, match="Choose one with metric="):
        fm.leaderboard(results, dataset="group")


FULL = long(noisy(3, 8, 2, 4), "dataset", "run", "item")
DESIGN = {role: role for role in ("dataset", "run", "item")}


@pytest.mark.parametrize(
    ("frame", "design", "words"),
    [
        (FULL.query("model != 'b' or dataset != 5"), DESIGN, "Model 'b' lacks 1 of 8 data sets: 5"),
        (FULL.drop(70), DESIGN, "Model 'b', run 1, on data set 0, lacks 1 of 4 items: 2"),
        (pd.concat([FULL, FULL[:2]]), DESIGN, "2 rows are repeated.*model 'a', data set 0"),
        (FULL, {"dataset": "dataset", "item": "item"}, "repeated.*with run="),
        (FULL.query("dataset == 0 and run == 0"), DESIGN, "single run"),
        (FULL.query("dataset == 0 and run == 0 and item == 0"), {}, "single run"),
        (
            FULL.query("dataset == 0 and item == 0")[1:],
            {"run": "run", "test_share": 0.2},
            "'a' lacks 1 of 2 runs",
        ),
        (
            FULL.assign(value=FULL.value.mask(FULL.index == 9)),
            DESIGN,
            "nan for model 'a', data set 1",
        ),
        (FULL, {"dataset": "Dataset"}, "Did you mean 'dataset'"),
        (FULL, {"test_share": 0.2}, "test_share"),
        (FULL.query("model == 'a'"), DESIGN, "one model"),
        (FULL.assign(topic=FULL.index % 3), DESIGN | {"cluster": "topic"}, "several clusters"),
        (np.ones((3, 3)), {}, "long frame"),
    ],
)
def test_bad_input(frame, design, words):
    with pytest.raises(ValueError, match=words):
        fm.leaderboard(frame, **design)


def test_too_few_data_sets_mark_nothing_as_tied():
    with pytest.warns(UserWarning, match="Only 4 data sets: too few for a verdict"):
        board = fm.leaderboard(long(noisy(3, 4, step=0.3), "dataset"), dataset="dataset")
    assert [(r["tied_with_best"], r["rank_low"], r["rank_high"]) for r in board] == [
        (None, 1, 3)
    ] * 3
    assert "can't be told" not in report.render(board)


NAMES = ["<b>&", "=1+1", "50%_$x$ \\o/", "a|b\x1b[31m*", *(f"model {at}" for at in range(26))]


@pytest.fixture(scope="module")
def large():
    frame = long(noisy(30, 12, 3, step=0.004), "dataset", "run", names=NAMES)
    return fm.leaderboard(
        frame.assign(dataset="set_" + frame.dataset.astype(str)),
        dataset="dataset",
        run="run",
        rng=0,
    )


@pytest.mark.parametrize("format", report.FORMATS)
def test_names_stay_text_in_every_format(large, format):
    text = report.render(large, format, digits=1, percent=True, spread="sd")
    assert "\x1b" not in text
    if format in ("html", "markdown"):
        page = text if format == "html" else MarkdownIt().enable("table").render(text)
        assert "&lt;b&gt;&amp;" in page
    if format == "json":
        assert {each["model"] for each in json.loads(text)["grid"]} == set(NAMES)
    elif format == "csv":
        assert '"\'=1+1"' in text
    else:
        best = next(each for each in large.grid if each["rank"] == 1)
        assert f"{100 * best['value']:.1f}" in text
        assert f"{100 * best['sd']:.1f}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_and_fits_the_page(large, tmp_path):
    tables = [
        report.render(large, "latex", percent=True, spread=each) for each in ("sd", "interval")
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), "utf-8")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, text=True)
    assert "Overfull" not in log


def test_plots(large):
    ax = plot.ranks(large, ax=Figure().subplots())
    first = large.to_records()[0]
    assert list(ax.lines[0].get_xdata()) == [first["rank_low"], first["rank_high"]]
    ax = plot.critical_difference(large, ax=Figure().subplots())
    assert len(ax.texts) == 30
    assert (
        max(np.ptp(line.get_xdata()) for line in ax.lines if len(line.get_xdata()) == 2)
        <= large.critical_difference
    )
