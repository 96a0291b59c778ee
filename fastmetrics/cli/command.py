"""The `fastmetrics` command."""

import argparse
import codecs
import csv
import os
import re
import sys
import warnings
from pathlib import Path

from fastmetrics import __version__
from fastmetrics.display import printable
from fastmetrics.errors import require_extra
from fastmetrics.evaluation.requests import Request
from fastmetrics.files import write_whole
from fastmetrics.inputs.options import MAX_RESAMPLES, check_integer
from fastmetrics.policy import TablePolicy
from fastmetrics.report.formats import RENDERERS
from fastmetrics.report.output import FORMATS, format_of

# How the library's messages read on a command line.
_TERMS = {
    "with pos_label": "with --pos-label",
    "pos_label is": "--pos-label is",
    "Pass a threshold, such as threshold=0": "Pass --threshold, such as 0",
    'a threshold or kind="score"; if labels, pass kind="label"': "--threshold, or --metrics "
    "roc_auc to rank them; if labels, --task multiclass",
    'kind="label" or kind="value", or name the metrics': "--task multiclass or --task regression",
    'kind="score"': "--threshold",
    'Set average to "macro", "micro", "weighted" or None.': "Use an average, such as f1_macro.",
    'set multi_class to "ovr" or "ovo"': "use roc_auc_ovr or roc_auc_ovo",
    "Set its options with functools.partial.": "It can be used only from Python.",
    "Pass cluster or time": "Pass --cluster or --time",
    "to evaluate as per=": "as --per",
    "keys as per=": "keys as --per",
    "n_resamples": "--resamples",
    "can't be resampled": "needs --resamples 0",
    "so it has no interval": "so it needs --resamples 0",
    "y_true": "the truth",
    "y_pred": "the prediction",
    "y_proba": "the prediction",
    "y_score": "the prediction",
    "sample_weight": "weight",
}


def _names(text: str) -> list[str]:
    """Separated by commas. A name that holds one goes in double quotes."""
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    if not names or not all(names) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"{text!r} must list names between commas, each once")
    return names


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding") from None


def _in_command_terms(error: Exception) -> str:
    """Quoted names are the user's, and stay as they are."""
    pattern = "|".join(
        [r"(?<!\w)'[^']*'", *(rf"(?<!\w){re.escape(term)}(?!\w)" for term in _TERMS)]
    )
    return re.sub(pattern, lambda found: _TERMS.get(found[0], found[0]), str(error))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastmetrics", description="Judge machine-learning models."
    )
    parser.add_argument("--version", action="version", version=f"fastmetrics {__version__}")
    summary = (
        "Report on the models in a file of predictions, with intervals and paired comparisons."
    )
    report = parser.add_subparsers(required=True, metavar="report").add_parser(
        "report", help=summary, description=summary
    )
    add = report.add_argument
    add("files", nargs="+", help="CSV, TSV, Parquet or JSON Lines files or globs; .gz and .zst too")
    add("--truth", required=True, metavar="COLUMN", help="the true labels or values")
    add(
        "--pred",
        required=True,
        type=_names,
        action="extend",
        metavar="COLUMNS",
        help="a column for each model, or the stem of its columns MODEL_CLASS",
    )
    add(
        "--by",
        type=_names,
        default=[],
        action="extend",
        metavar="COLUMNS",
        help="also report each segment",
    )
    add("--per", metavar="COLUMN", help="score each query, user or series, and average")
    add("--cluster", metavar="COLUMN", help="resample whole users, documents or the like")
    add("--time", metavar="COLUMN", help="resample stretches of time: numbers or ISO dates")
    add("--weight", metavar="COLUMN", help="a weight for each row")
    add(
        "--metrics",
        type=_names,
        action="extend",
        metavar="NAMES",
        help="default: a set for the task; the first ranks",
    )
    add("--task", choices=("binary", "multiclass", "regression"), help="default: from the data")
    add("--threshold", type=float, help="a score from here up is positive; default: 0.5")
    add("--pos-label", metavar="LABEL", help="the positive class, unless it is 1, true or yes")
    add(
        "--resamples",
        type=_count,
        metavar="N",
        help="default: 1000, and more while a verdict is in doubt; 0 streams, with no intervals",
    )
    add("--seed", type=_count, default=0, help="default: 0")
    add("--output", "-o", type=Path, metavar="FILE", help="default: standard output")
    add("--format", choices=FORMATS, help="default: from the output's extension")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="'.' or ',', if the numbers don't show it",
    )
    add("--encoding", type=_encoding, default="utf-8", help="of CSV and TSV files, such as cp1252")
    return parser


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"The output {output} is one of the inputs. Choose another name.")
    if not output.resolve().parent.is_dir() or (output.exists() and not output.is_file()):
        raise ValueError(f"The output {output} must be a file in a folder that exists.")


def _report(options: argparse.Namespace) -> None:
    require_extra("report", "duckdb", "pyarrow")
    from fastmetrics.cli.analysis import analyse
    from fastmetrics.cli.headers import FileError
    from fastmetrics.cli.sources import expand

    try:
        for metric in options.metrics or ():
            Request(metric)
    except ValueError as error:
        raise ValueError(_in_command_terms(error)) from error
    if options.resamples:
        check_integer("--resamples", options.resamples, 2, MAX_RESAMPLES)
    paths, output = expand(options.files), options.output
    format = options.format or ("terminal" if output is None else format_of(output))
    if output is not None:
        _check_output(output, paths)
    if format == "html":
        require_extra("report", "jinja2", "matplotlib")
    try:
        # The report itself shows what the warnings would say.
        with TablePolicy(), warnings.catch_warnings(action="ignore", category=UserWarning):
            text = RENDERERS[format](analyse(paths, options, format == "html"))
    except FileError:
        raise
    except ValueError as error:
        raise FileError(f"{', '.join(options.files[:3])}: {_in_command_terms(error)}") from error
    if output is not None:
        write_whole(output.resolve(), text.encode())
        return
    encoding = sys.stdout.encoding if format == "terminal" else "utf-8"
    sys.stdout.buffer.write(text.encode(encoding, "backslashreplace"))
    sys.stdout.flush()


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _report(options)
    except BrokenPipeError:  # as after `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, ImportError, OSError) as error:
        print(f"fastmetrics: {printable(error)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("fastmetrics: out of memory. --resamples 0 streams the data.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
