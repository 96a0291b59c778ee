"""Runs a page's examples and commands, and writes under each what it prints and draws."""

import contextlib
import io
import re
import shlex
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import pyplot

from fastmetrics.cli.command import main

_EXAMPLE = re.compile(
    r"(?s)```(python|sh(?=\nfastmetrics ))\n(.*?)```\n"
    r"(?:\n```text\n.*?```\n)?(?:\n!\[\]\([^)]*\)\n)*"
)


def with_outputs(page: Path, names: dict[str, Any] | None = None, draw: bool = False) -> str:
    """The page as it should read. The examples share `names`. With `draw`, figures are saved."""
    matplotlib.use("agg")
    pyplot.close("all")
    names, figures = {} if names is None else names, []

    def run(example: re.Match[str]) -> str:
        printed = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with contextlib.redirect_stdout(printed):
            if example[1] == "python":
                exec(compile(example[2], page.name, "exec"), names)
            elif main(shlex.split(example[2].replace("\\\n", ""))[1:]):
                raise RuntimeError(f"{page.name}: this command failed: {example[2]}")
        lines = printed.buffer.getvalue().decode().splitlines()
        output = "".join(f"{line.rstrip()}\n" for line in lines)
        text = f"```{example[1]}\n{example[2]}```\n" + f"\n```text\n{output}```\n" * bool(output)
        for number in pyplot.get_fignums():
            figures.append(f"figures/{page.stem}-{len(figures) + 1}.png")
            text += f"\n![]({figures[-1]})\n"
            if draw:
                pyplot.figure(number).savefig(page.parent / figures[-1], dpi=80)
            pyplot.close(number)
        return text

    return _EXAMPLE.sub(run, page.read_text("utf-8"))
