"""A type checker outside the project sees each public function's real signature."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastmetrics as fm

pytest.importorskip("mypy")
pytestmark = pytest.mark.processes

ROOT = Path(__file__).parent.parent
FUNCTIONS = [name for name in fm.__all__ if not inspect.isclass(getattr(fm, name))]
RIGHT = 'fm.f1_score([0, 1], [0, 1], average="macro")'
MISSPELLED = 'fm.f1_score([0, 1], [0, 1], avrage="macro")'
# Our signatures are under test, and reading these libraries would take most of the time.
CONFIG = """
[mypy]
follow_imports = silent
ignore_missing_imports = True

[mypy-dask.*,distributed.*,duckdb.*,matplotlib.*,numba.*,pandas.*,polars.*,pyarrow.*,torch.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    """What mypy says about each line of a user's program."""
    folder = tmp_path_factory.mktemp("user")
    lines = ["import fastmetrics as fm", RIGHT, MISSPELLED]
    lines += [f"reveal_type(fm.{name})" for name in FUNCTIONS]
    (folder / "program.py").write_text("\n".join(lines))
    (folder / "mypy.ini").write_text(CONFIG)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"],
        cwd=folder,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    said = dict.fromkeys(lines, "")
    for number, message in re.findall(r"^program\.py:(\d+): (.*)", done.stdout, re.MULTILINE):
        said[lines[int(number) - 1]] += message
    return said


@pytest.mark.parametrize("name", FUNCTIONS)
def test_parameters_are_visible(messages, name):
    revealed = messages[f"reveal_type(fm.{name})"]
    assert re.search(r'Revealed type is "(Overload\()?def ', revealed)
    assert not re.search(r'is "def \(\*Any', revealed)
    for parameter in inspect.signature(getattr(fm, name)).parameters:
        assert re.search(rf"[( *]{parameter}: ", revealed), f"{parameter} is not in {revealed}"


def test_a_misspelled_keyword_is_an_error(messages):
    assert not messages[RIGHT]
    assert 'error: Unexpected keyword argument "avrage"' in messages[MISSPELLED]
