"""Describes the machine and the libraries behind a page of figures."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import fastmetrics as fm

DOCS = Path(__file__).parents[1] / "docs"


def describe(*libraries: str) -> str:
    info = Path("/proc/cpuinfo")
    fields = (
        dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info.read_text(), re.M))
        if info.exists()
        else {}
    )
    processor = (
        "{model name} (family {cpu family})".format_map(fields)
        if len(fields) == 2
        else platform.machine()
    )
    versions = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", *libraries))
    threads, python = fm.get_num_threads(), platform.python_version()
    return f"{processor}, {threads} threads, Python {python}, {versions}"


def table(header: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}".replace("1e+03", "1,000")


def ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 3 else f"{value:.2f}x"


def size(count: float) -> str:
    return f"{count / 1e6:,.0f} MB" if count >= 1e7 else f"{count / 1e3:,.0f} kB"
