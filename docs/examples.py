"""Runs a page's examples, and writes under each what it prints and draws."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import pyplot

_EXAMPLE = re.compile(r"(?s)```python\n(.*?)```\n(?:\n```text\n.*?```\n)?(?:\n!\[\]\([^)]*\)\n)*")


def with_outputs(page: Path, names: dict[str, Any] | None = None, draw: bool = False) -> str:
    """The page as it should read. The examples share `names`. With `draw`, figures are saved."""
    matplotlib.use("agg")
    names, figures = {} if names is None else names, []

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(example[1], page.name, "exec"), names)
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        text = f"```python\n{example[1]}```\n" + f"\n```text\n{output}```\n" * bool(output)
        for number in pyplot.get_fignums():
            figures.append(f"figures/{page.stem}-{len(figures) + 1}.png")
            text += f"\n![]({figures[-1]})\n"
            if draw:
                pyplot.figure(number).savefig(page.parent / figures[-1], dpi=80)
            pyplot.close(number)
        return text

    return _EXAMPLE.sub(run, page.read_text("utf-8"))
