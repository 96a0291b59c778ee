"""The options of the commands."""

import argparse
import codecs
import csv
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from fastmetrics import __version__
from fastmetrics.display import printable
from fastmetrics.report.output import FORMATS, SPREADS

_Add = Callable[..., Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\nSee {self.prog} --help.\n")


def _names(text: str) -> list[str]:
    """Separated by commas. A name that holds one goes in double quotes."""
    try:
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error:
        names = []
    if not names or not all(names) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"{text!r} must list names between commas, each once")
    return names


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")


def _encoding(name: str) -> str:
    try:
        "".encode(name)  # which refuses codecs that are not for text
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding") from None


def _listed(add: _Add, option: str, metavar: str, help: str, **more: Any) -> None:
    add(option, type=_names, action="extend", metavar=metavar, help=help, **more)


def _shared(command: argparse.ArgumentParser) -> _Add:
    """Those for reading and writing. Gives the way to add more for output."""
    add: _Add = command.add_argument_group("reading").add_argument
    add("files", nargs="+", help="files, globs or folders; - for standard input")
    add("--files", dest="files_are", choices=("models", "parts"), help="what several files are")
    add("--sheet", help="of a workbook, if several have the columns")
    _listed(add, "--header", "COLUMNS", "the names of all columns, for text without a header")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="'.' or ',', if the numbers don't show it",
    )
    add(
        "--quotes",
        choices=("double", "backslash", "none"),
        help="if the text doesn't show their use",
    )
    add("--encoding", type=_encoding, default="utf-8", help="of text, such as cp1252")
    add = command.add_argument_group("output").add_argument
    add("--output", "-o", type=Path, metavar="FILE", help="default: standard output")
    add("--format", choices=FORMATS, help="default: from the output's extension")
    add("--digits", type=_count, metavar="N", help="decimals to show")
    add("--seed", type=_count, default=0, help="default: 0")
    return add


def _report(command: argparse.ArgumentParser) -> None:
    add: _Add = command.add_argument_group("columns").add_argument
    add("--truth", required=True, metavar="COLUMN", help="the true labels or values")
    _listed(
        add,
        "--pred",
        "COLUMNS",
        "a column for each model, or the stem of its columns MODEL_CLASS",
        required=True,
    )
    _listed(add, "--by", "COLUMNS", "also report each segment", default=[])
    add("--per", metavar="COLUMN", help="score each query, user or series, and average")
    add("--cluster", metavar="COLUMN", help="resample whole users, documents or the like")
    add("--time", metavar="COLUMN", help="resample stretches of time: numbers or ISO dates")
    add("--weight", metavar="COLUMN", help="a weight for each row")
    _listed(add, "--id", "COLUMNS", "what pairs the rows of several files or models", default=[])
    add("--truth-file", metavar="FILE", help="where the truth is, if apart; needs --id")
    add("--truth-sheet", metavar="SHEET", help="of a workbook with the truth")
    add("--model-column", metavar="COLUMN", help="names each row's model; needs --id")
    add(
        "--missing",
        choices=("refuse", "drop", "label"),
        help="drop: score the rows that all models have; label: NA and ? are labels",
    )
    add = command.add_argument_group("scoring").add_argument
    _listed(add, "--metrics", "NAMES", "default: a set for the task; the first ranks")
    add("--task", choices=("binary", "multiclass", "regression"), help="default: from the data")
    add("--threshold", type=_number, help="a score from here up is positive; default: 0.5")
    add("--pos-label", metavar="LABEL", help="the positive class, unless it is 1, true or yes")
    add("--logits", action="store_true", help="the scores are logits")
    _listed(add, "--labels", "CLASSES", "the class of each place in lists of probabilities")
    add("--baseline", metavar="MODEL", help="compare the others with this one alone")
    add(
        "--resamples",
        type=_count,
        metavar="N",
        help="default: 1000, and more while a verdict is in doubt; 0 streams, with no intervals",
    )
    _shared(command)
    command.set_defaults(percent=False, spread="interval")


def _leaderboard(command: argparse.ArgumentParser) -> None:
    add: _Add = command.add_argument_group("columns").add_argument
    add("--model", default="model", metavar="COLUMN", help="default: model")
    add("--value", default="value", metavar="COLUMN", help="the scores; default: value")
    add("--dataset", metavar="COLUMN", help="data sets or tasks")
    add("--run", metavar="COLUMN", help="seeds, or folds")
    add("--item", metavar="COLUMN", help="test items, on which all models were scored")
    add("--cluster", metavar="COLUMN", help="the items' documents, topics or the like")
    add = command.add_argument_group("ranking").add_argument
    add(
        "--better",
        choices=("higher", "lower"),
        help="default: higher, or as the metric of that name",
    )
    add(
        "--test-share",
        type=_number,
        metavar="SHARE",
        help="for folds: the share of rows that each tests",
    )
    add("--metric", help="which rows to take, by a column called metric")
    add("--confidence-level", type=_number, default=0.95, metavar="LEVEL", help="default: 0.95")
    add("--resamples", type=_count, metavar="N", help="of items; default: 1000 or more")
    add = _shared(command)
    add("--percent", action="store_true", help="show values times 100")
    add("--spread", choices=SPREADS, default="interval", help="sd is the deviation over runs")
    command.set_defaults(truth_file=None)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="fastmetrics", description="Judge machine-learning models.")
    parser.add_argument("--version", action="version", version=f"fastmetrics {__version__}")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, fill, summary in (
        ("report", _report, "Report on predictions, with intervals and paired comparisons."),
        ("leaderboard", _leaderboard, "Rank models from a long table of results."),
    ):
        fill(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    for name in ("pred", "by", "id", "metrics"):  # which may be given several times
        if getattr(options, name, None):
            setattr(options, name, list(dict.fromkeys(getattr(options, name))))
    return options
