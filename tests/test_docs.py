"""The docs' examples and the notebooks run, and the reference is current."""

import re

import matplotlib
import pytest

from docs.build import ROOT, api_reference, executed

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")) for page in PAGES
}


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), {})  # they hold their own assertions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text("utf-8") == api_reference(), "run `make docs`"


@pytest.mark.processes
@pytest.mark.parametrize("name", ["classification", "regression", "scale"])
def test_notebook(name):
    cells = [
        cell
        for cell in executed(ROOT / f"notebooks/{name}.ipynb").cells
        if cell.cell_type == "code"
    ]
    assert all(cell.outputs for cell in cells)
