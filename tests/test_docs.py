"""The docs' examples and the notebooks run, and the reference is current."""

import re

import pytest

from docs.build import GENERATED, LOOPS, PAGES, ROOT, WITH_EXAMPLES, executed
from docs.examples import with_outputs


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:::(lightning|transformers|torch|accelerate)")
def test_training_loops(tmp_path, monkeypatch):
    pytest.importorskip("lightning")
    monkeypatch.chdir(tmp_path)
    names = {}
    assert with_outputs(LOOPS, names) == LOOPS.read_text("utf-8"), "run `make docs`"
    assert (
        abs(names["found"]["eval_perplexity"] - names["gpt"](**names["inputs"]).loss.exp()) < 1e-3
    )
    saved = names["torch"].load("run.ckpt", weights_only=True)["scores"]
    assert saved["rows"] == 16 * 14 * 16
    resumed = names["Segmenter"].load_from_checkpoint("run.ckpt").scores
    assert resumed.state_dict() == saved
    assert "miou" in (tmp_path / "logs/lightning_logs/version_0/metrics.csv").read_text()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_give_the_output_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert with_outputs(page) == page.read_text("utf-8"), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in (
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ), path


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_generated_pages_are_current(page):
    assert page.read_text("utf-8") == GENERATED[page](), "run `make docs`"


@pytest.mark.processes
@pytest.mark.parametrize("name", ["benchmark", "classification", "regression", "scale"])
@pytest.mark.one_in(4)
def test_notebook(name):
    cells = [
        cell
        for cell in executed(ROOT / f"notebooks/{name}.ipynb").cells
        if cell.cell_type == "code"
    ]
    assert all(cell.outputs for cell in cells)
