"""Installed outside the checkout, from a wheel and from a git URL, it scores predictions."""

import shutil
import subprocess
import sys

import pytest

from docs.build import ROOT
from tests.engines.test_runtime import run

pytestmark = pytest.mark.processes
PIP = [sys.executable, "-m", "pip", "--quiet"]


def wheel(source):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", source, source], check=True)
    return next(source.glob("*.whl"))


def git_url(source):
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Add the source"]):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [wheel, git_url])
def test_install(packaged, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "fastmetrics", source / "fastmetrics", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, packaged(source)], check=True)
    program = "import fastmetrics as fm; print(fm.__file__, fm.r2_score([0, 4], [1, 3]))"
    assert run(program, cwd=tmp_path, PYTHONPATH=site) == f"{site}/fastmetrics/__init__.py 0.75"
    assert all(
        (site / "fastmetrics" / name).exists() for name in ("py.typed", "report/page.html.jinja")
    )
