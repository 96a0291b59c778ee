"""The `fastmetrics` command."""

import argparse
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

from fastmetrics.cli.options import parse
from fastmetrics.cli.reading.inputs import FileError, Input, expand
from fastmetrics.display import printable
from fastmetrics.errors import require_extra
from fastmetrics.evaluation.requests import Request
from fastmetrics.files import write_whole
from fastmetrics.inputs.options import MAX_RESAMPLES, check_integer
from fastmetrics.policy import TablePolicy
from fastmetrics.report.content import of_leaderboard
from fastmetrics.report.output import checked_style, format_of, rendered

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
    'kind="logit"': "--logits",
    "test_share": "--test-share",
    "confidence_level": "--confidence-level",
    'spread="sd"': "--spread sd",
    **{f"{name}=": f"--{name}" for name in ("dataset", "run", "item", "metric", "better")},
    "y_true": "the truth",
    "y_pred": "the prediction",
    "y_proba": "the prediction",
    "y_score": "the prediction",
    "sample_weight": "weight",
}


def _in_command_terms(error: Exception) -> str:
    """Quoted names are the user's, and stay as they are."""
    pattern = "|".join(
        [r"(?<!\w)'[^']*'", *(rf"(?<!\w){re.escape(term)}(?!\w)" for term in _TERMS)]
    )
    return re.sub(pattern, lambda found: _TERMS.get(found[0], found[0]), str(error))


def _check_options(options: argparse.Namespace) -> None:
    """What can be refused before any file is read."""
    if options.resamples:
        check_integer("--resamples", options.resamples, 2, MAX_RESAMPLES)
    if options.digits is not None:
        check_integer("--digits", options.digits, 0, 17)
    if options.command != "report":
        return
    for metric in options.metrics or ():
        Request(metric)
    if (options.truth_file or options.model_column) and not options.id:
        raise ValueError(
            "--truth-file and --model-column need --id, the column that pairs the rows."
        )
    if options.model_column and options.files_are == "models":
        raise ValueError("Pass --model-column or --files models, not both.")
    if options.baseline is not None and options.resamples == 0:
        raise ValueError("--baseline is for comparisons, which --resamples 0 leaves out.")


def _check_output(output: Path, inputs: list[Input]) -> None:
    if output.exists() and any(output.samefile(each.path) for each in inputs):
        raise FileError(f"The output {output} is one of the inputs. Choose another name.")
    if output.is_dir() or not (output.exists() or output.resolve().parent.is_dir()):
        raise FileError(f"The output {output} must be a file in a folder that exists.")


def _is_standard_output(output: Path | None) -> bool:
    return output is None or str(output) in ("-", "/dev/stdout", "/dev/fd/1")


def _text(options: argparse.Namespace, format: str, scratch: Path) -> str:
    found = expand(options.files, scratch)
    truth = None if options.truth_file is None else expand([options.truth_file], scratch)
    if not _is_standard_output(options.output):
        groups = [*found.values(), *(truth or {}).values()]
        _check_output(options.output, [each for own in groups for each in own])
    style = checked_style(options.digits, options.percent, options.spread)
    try:
        if options.command == "leaderboard":
            from fastmetrics.cli.standings import rank

            board, facts = rank(found, options)
            return rendered(board, of_leaderboard(board, style, facts), format)
        from fastmetrics.cli.analysis import analyse
        from fastmetrics.cli.dataset import Dataset
        from fastmetrics.cli.layout import open_sides

        data = Dataset(open_sides(found, truth, options), options, scratch)
        report, drawings = analyse(data, options, format == "html")
        return rendered(report, report.document(style), format, *drawings)
    except FileError:
        raise
    except ValueError as error:
        where = ", ".join(list(found)[:3]) + ", ..." * (len(found) > 3)
        raise FileError(f"{where}: {_in_command_terms(error)}") from error


def _print(text: str, encoding: str | None) -> None:
    if sys.stdout is None:
        raise OSError("Standard output is closed.")
    rest = memoryview(text.encode(encoding or sys.stdout.encoding, "backslashreplace"))
    try:
        while rest:  # an unbuffered stream may take only a part
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _run(options: argparse.Namespace) -> None:
    require_extra("report", "duckdb", "pyarrow")
    try:
        _check_options(options)
    except ValueError as error:
        raise ValueError(_in_command_terms(error)) from error
    output = None if _is_standard_output(options.output) else options.output
    is_file = output is not None and (output.suffix or output.is_file() or not output.exists())
    format = options.format or (format_of(output) if output and is_file else "terminal")
    if format == "html":
        require_extra("report", "jinja2", "matplotlib")
    with (
        tempfile.TemporaryDirectory(prefix="fastmetrics-") as scratch,
        TablePolicy(),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("ignore", UserWarning)  # the report itself shows what they would say
        text = _text(options, format, Path(scratch))
    for each in caught:
        print(f"fastmetrics: warning: {printable(each.message)}", file=sys.stderr)
    if output is None:
        _print(text, None if format == "terminal" else "utf-8")
    else:
        write_whole(output, text.encode())


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    try:
        _run(options)
    except BrokenPipeError:  # as after `| head`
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
