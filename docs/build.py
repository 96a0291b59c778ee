"""Writes the reference pages, the outputs of examples and notebooks, and a report's picture."""

import contextlib
import inspect
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import fastmetrics as fm
from docs.examples import with_outputs
from fastmetrics.evaluation.evaluate import SHARED_PARAMETERS
from fastmetrics.metrics.definition import (
    ANY,
    HIGHER,
    LOWER,
    METRIC_NAMES,
    METRICS,
    SHORT_NAMES,
    Metric,
)
from fastmetrics.metrics.glossary import PARAMETERS

ROOT = Path(__file__).parents[1]
PAGES, LOOPS = (
    [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))],
    ROOT / "docs/training-loops.md",
)
WITH_EXAMPLES = [p for p in PAGES if "```python" in p.read_text("utf-8") and p != LOOPS]
SECTIONS = {
    "Metrics on labels": (
        "metrics.confusion",
        "metrics.rates",
        "metrics.agreement",
        "metrics.report",
    ),
    "Metrics on scores": (
        "metrics.ranking",
        "metrics.cuts",
        "metrics.curves",
        "metrics.calibration",
        "metrics.probabilities",
        "metrics.places",
        "tuning.sweep",
    ),
    "Rankings within rows": ("metrics.lists", "metrics.retrieval"),
    "Your own metrics": ("metrics.own",),
    "Regression": (
        "metrics.regression",
        "metrics.explained",
        "metrics.correlations",
        "metrics.criteria",
    ),
    "Tables and streams": ("evaluation",),
    "Uncertainty": ("inference",),
    "Leaderboards": ("leaderboards",),
    "Search": (
        "tuning.scorers",
        "tuning.boosters",
        "tuning.thresholds",
        "tuning.diagnosis",
        "tuning.verdicts",
    ),
    "Reports": ("report",),
    "Plots": ("plot",),
    "Runtime": ("engines", "precompile", "errors"),
}


def _parameters(described: dict[str, str]) -> str:
    return "\n".join(f"- `{name}`: {text}" for name, text in described.items())


def _signature(name: str, item: Any) -> str:
    if inspect.isclass(item) and item is not fm.Accumulator:
        return ""
    signature = inspect.signature(item)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"`{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}`"


def _entry(name: str, item: Any) -> str:
    pieces = re.split(r"\n*(Parameters|Examples)\n-+\n", inspect.getdoc(item))
    parts = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    listed = re.findall(r"^(\w+).*\n((?:    .*\n?)+)", parts.get("Parameters", ""), re.M)
    shared = {*PARAMETERS.values(), *(() if item is fm.evaluate else SHARED_PARAMETERS.values())}
    own = {key: text for key, lines in listed if (text := " ".join(lines.split())) not in shared}
    example = parts.get("Examples", "").replace("<BLANKLINE>", "").replace("  # doctest: +SKIP", "")
    blocks = (
        f"### {name}",
        _signature(name, item),
        pieces[0],
        _parameters(own),
        example and f"```pycon\n{example}\n```",
    )
    return "\n\n".join(filter(None, blocks))


def api_reference() -> str:
    public = {name: getattr(fm, name) for name in fm.__all__}
    public |= {
        f"{part}.{name}": getattr(getattr(fm, part), name)
        for part in ("plot", "report")
        for name in getattr(fm, part).__all__
        if name.islower()
    }
    blocks = [
        "# API reference",
        "Written by `make docs` from the docstrings, whose examples run as tests.",
        "## Shared parameters",
        _parameters(PARAMETERS),
        "`bootstrap`, `compare` and `Accumulator` also share those of [`evaluate`](#evaluate).",
    ]
    for title, modules in SECTIONS.items():
        prefixes = tuple(f"fastmetrics.{module}" for module in modules)
        names = sorted(
            (name for name in public if public[name].__module__.startswith(prefixes)), key=str.lower
        )
        blocks += [f"## {title}", *(_entry(name, public.pop(name)) for name in names)]
    assert not public, f"in no section: {list(public)}"
    return "\n\n".join(blocks) + "\n"


def _bound(value: float) -> str:
    return f"{value:g}".replace("inf", "∞").replace("-", "−")


def _metric_row(name: str, entry: Metric) -> str:
    known = {**METRIC_NAMES, **SHORT_NAMES}
    names = [key for key, (own, _) in known.items() if own is entry and key != name]
    needed = inspect.signature(entry.function).parameters.values()
    plan = entry.plan(
        **{p.name: 1 for p in needed if p.kind == p.KEYWORD_ONLY and p.default is p.empty}
    )
    cells = (
        f"[`{name}`](api.md#{name})" if name in fm.__all__ else f"`{name}` (a name only)",
        ", ".join(f"`{each}`" for each in names),
        f"`{entry.cut}`" if entry.cut else "",
        entry.takes.name,
        {HIGHER: "higher", LOWER: "lower"}.get(entry.better, ""),
        "" if entry.range == ANY else " to ".join(map(_bound, entry.range)),
        "yes" if all(state.runs_on_devices for state in plan.states) else "",
    )
    return f"| {' | '.join(cells)} |"


def metric_table() -> str:
    entries = sorted(
        METRICS.items(), key=lambda each: (each[1].takes.kind, each[1].takes.name, each[0])
    )
    rows = "\n".join(_metric_row(*each) for each in entries)
    return f"""# All metrics

Written by `make docs` from the definitions. A metric's names work wherever a
metric is asked for. `@` after a name sets its cut, as in `"ndcg@10"`. A blank direction marks a
table, a curve or a value with no better side. The last column is for default options; see
[GPUs](gpu.md).

| function | other names | `@` sets | input | better | range | on a GPU |
| --- | --- | --- | --- | --- | --- | --- |
{rows}
"""


GENERATED = {ROOT / "docs/api.md": api_reference, ROOT / "docs/metrics.md": metric_table}


def refresh(pages: list[Path]) -> None:
    for page in pages:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(with_outputs(page, draw=True), "utf-8")


def executed(path: Path) -> Any:
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    return nbclient.NotebookClient(
        notebook, timeout=300, record_timing=False, coalesce_streams=True
    ).execute()


def _photograph(page_path: Path, picture: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1380, "height": 1200})
        page.goto(page_path.as_uri())
        page.screenshot(path=picture)


if __name__ == "__main__":
    refresh([*WITH_EXAMPLES, LOOPS])
    import nbformat

    for path, text in GENERATED.items():
        path.write_text(text(), "utf-8")
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        nbformat.write(executed(path), path)
    _photograph(ROOT / "build/report.html", ROOT / "docs/report.png")
