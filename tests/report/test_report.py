"""Each format keeps users' text as text; plots show the data; and the page needs no network."""

import csv
import io
import json
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import fastmetrics as fm
from fastmetrics import plot, report
from fastmetrics.cli.command import main
from tests.cases import assert_close, make

matplotlib.use("agg")
Y, S = make("probabilities", 400)
HOSTILE = [
    "=cmd|'/c'!A1",
    "<script>alert(1)</script>",
    r"_$\frac{a$ & 50% [x](y) **b** `c`",
    "\x1b[2J",
]
MODELS = {
    name: (S + np.sin(np.arange(400) * (1 + index)) / 11) for index, name in enumerate(HOSTILE)
}


@pytest.fixture(scope="module")
def compared():
    return fm.compare(Y, MODELS, ["roc_auc", "log_loss"], n_resamples=300, rng=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_terminal_marks_and_escapes(compared):
    text = report.render(compared)
    assert "\x1b" not in text
    assert "* best" in text
    assert "= can't be told from the best" in text


def test_markdown_shows_names_as_typed(compared):
    tokens = MarkdownIt().enable("table").parse(report.render(compared, "markdown"))
    inline = [token.children for token in tokens if token.children]
    assert {child.type for children in inline for child in children} <= {
        "text",
        "strong_open",
        "strong_close",
    }
    assert set(HOSTILE[:3]) <= {"".join(child.content for child in children) for children in inline}


def test_latex_escapes(compared):
    text = report.render(compared, "latex")
    assert r"\_\$\textbackslash{}frac\{a\$ \& 50\% {[}x{]}(y)" in text
    assert text.count(r"\toprule") == text.count(r"\bottomrule") == 5  # two are too wide, and split


def test_csv_holds_no_formula_and_json_the_names_themselves(compared):
    rows = list(csv.DictReader(io.StringIO(report.render(compared, "csv"))))
    assert rows[0]["model"] == "'" + HOSTILE[0]
    assert float(rows[0]["value"]) == compared.results.value("roc_auc", model=HOSTILE[0])
    assert json.loads(report.render(compared, "json"))["results"][0]["model"] == HOSTILE[0]


@pytest.mark.parametrize("format", report.FORMATS)
def test_any_results_render_the_same_each_time(format, tmp_path):
    grouped = fm.evaluate(Y, S, ["f1", "confusion_matrix", "roc_curve"], by=np.arange(400) // 390)
    for results, segments in ((grouped, None), (fm.evaluate(Y, S, "f1"), grouped)):
        report.write(results, tmp_path / "out", format, segments=segments)
        assert (tmp_path / "out").read_text("utf-8") == report.render(
            results, format, segments=segments
        )
        assert "confusion" in (tmp_path / "out").read_text("utf-8")


def test_the_page_in_a_browser(tmp_path):
    browser_path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not browser_path:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    pd.DataFrame({"y": Y, "g": np.resize(HOSTILE, 400), **MODELS}).to_parquet(
        tmp_path / "p.parquet"
    )
    arguments = [
        "report",
        tmp_path / "p.parquet",
        "--truth",
        "y",
        "--by",
        "g",
        "--pred",
        ",".join(HOSTILE),
    ]
    assert not main([*map(str, arguments), "--resamples", "100", "-o", str(tmp_path / "r.html")])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path)
        page, problems, requests = browser.new_page(viewport={"width": 380, "height": 800}), [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert problems == []
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        assert HOSTILE[1] in page.inner_text("table")
        browser.close()


@pytest.mark.parametrize("coarse", [False, True])
def test_thinned_curves_keep_their_areas(ax, coarse):
    y, s = make("scores", 300_000)
    s = np.where(abs(s) < 0.5, 0, s) if coarse else s
    fpr, tpr = plot.roc(y, s, ax=ax).lines[0].get_data()
    assert len(fpr) <= 2001
    assert fm.auc(fpr, tpr) == pytest.approx(fm.roc_auc_score(y, s), abs=1e-4)
    recall, precision = plot.precision_recall(y, s, ax=Figure().subplots()).lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(
        fm.average_precision_score(y, s), abs=1e-3
    )


@pytest.mark.parametrize(
    ("strategy", "points"),
    [("uniform", ([0.2, 0.85], [1 / 3, 1])), ("quantile", ([0.18, 0.74], [0.4, 0.8]))],
)
def test_calibration_points(ax, strategy, points):
    plot.calibration([0, 0, 1, 1, 1], [0.1, 0.3, 0.2, 0.8, 0.9], n_bins=2, strategy=strategy, ax=ax)
    assert_close(ax.lines[0].get_data(), points)


def test_gains_and_lift(ax):
    y, s = make("scores", 300)
    taken, found = plot.gains(y, s, ax=ax).lines[0].get_data()
    assert_close(np.interp(0.2, taken, found), fm.recall_at_top(y, s, top=0.2))
    shares, lifts = plot.lift(y, s, ax=ax).lines[2].get_data()
    assert_close(lifts[::40], [fm.lift_at_top(y, s, top=each) for each in shares[::40].tolist()])


def test_confusion_matrix(ax):
    plot.confusion_matrix(["b", "$a$", "b"], [0.9, 0.2, 0.1], pos_label="b", ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 0], [1, 1]]
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"\$a\$", "b"]


def test_residuals_keep_the_outlier(ax):
    y, p = make("values", 100_000)
    y[12_345] += 1000
    points = plot.residuals(y, p, ax=ax).collections[0].get_offsets()
    assert len(points) <= 2002
    assert points[:, 1].max() == (y - p).max()


def test_forest(compared, ax):
    plot.forest(compared.results, fm.log_loss, ax=ax).figure.savefig(io.BytesIO())
    assert_close(
        ax.lines[0].get_xdata(), np.array(compared.results.interval("log_loss", model=HOSTILE[0]))
    )
    assert len(plot.forest(compared, ax=Figure().subplots()).get_yticks()) == 6


def test_diagnosis_and_bias_variance(ax):
    X, alphas = S[:, None], [0.1, 10, 1000]
    found = fm.diagnose(Ridge(), X, Y, metric="r2", param_name="alpha", param_range=alphas, rng=0)
    plot.diagnosis(found, ax=ax)
    assert (ax.get_xscale(), list(ax.lines[1].get_ydata())) == (
        "log",
        [r["validation"] for r in found],
    )
    terms = {
        alpha: fm.bias_variance_decomp(Ridge(alpha), X, Y, X, Y, "mse", 5, 0) for alpha in alphas
    }
    assert list(plot.bias_variance(terms).lines[2].get_ydata()) == [
        each.variance for each in terms.values()
    ]
