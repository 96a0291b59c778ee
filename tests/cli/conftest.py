import json
from pathlib import Path

import pandas as pd
import pytest

from fastmetrics.cli.command import main


def write(name, content):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def without_files(report):
    assert sum(report["method"].pop("files").values()) >= report["method"]["rows"]
    return report


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs in a scratch folder, and gives the JSON or else the one message."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, fails=False):
        status = main([*arguments, "--format", "json"])
        out, errors = capsys.readouterr()
        assert (status, errors.count("\n"), bool(out) and fails) == (fails, fails, False), errors
        return errors if fails else json.loads(out or "null")

    return run


@pytest.fixture
def report(command):
    return lambda line: command(["report", "--resamples", "0", *line.split()])


@pytest.fixture
def refusal(command):
    return lambda line: command(["report", "--resamples", "0", *line.split()], fails=True)


@pytest.fixture
def scores(report):
    """Each model's first value."""
    return lambda line: {r["model"]: r["value"] for r in reversed(report(line)["results"])}
