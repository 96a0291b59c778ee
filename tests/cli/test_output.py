"""What the commands print and write, and that no input ends in a traceback."""

import contextlib
import os
import random
import stat
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from fastmetrics.cli.command import main
from fastmetrics.report.output import FORMATS
from tests.cli.conftest import write

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((40, 3)).round(3), columns=["a", "b", "c"]).assign(
    y=np.arange(40) % 2, g=np.arange(40) // 20, id=range(40)
)
RESULTS = pd.DataFrame(
    [(m, d, s, RNG.random() + m) for m in range(3) for d in "uvwxyzst" for s in range(3)],
    columns=["model", "task", "seed", "value"],
).replace({"model": dict(enumerate("abc"))})
LINE = [
    "report",
    "p.csv",
    "--truth",
    "y",
    "--pred",
    "a,b,c",
    "--metrics",
    "auc",
    "--resamples",
    "20",
]


def test_baseline_digits_and_differences_by_segment(command, capsys):
    write("p.csv", FRAME)
    pairs = command([*LINE, "--baseline", "b", "--by", "g"])["comparisons"]
    assert {(r["model"], r["other"], r.get("group")) for r in pairs} == {
        (model, "b", group) for model in "ac" for group in (None, 0, 1)
    }
    assert "'a', 'b', 'c'" in command([*LINE, "--baseline", "d"], fails=True)
    main([*LINE, "--digits", "2", "--by", "g"])
    shown = capsys.readouterr().out
    assert f"{fm.roc_auc_score(FRAME.y, FRAME.a):.2f} [" in shown
    assert "Paired comparisons by segment" in shown
    assert "p.csv: 40 rows" in shown


def test_leaderboard_is_a_thin_layer(command):
    write("r.csv", RESULTS.to_csv(sep=";", decimal=","))
    for model, rows in RESULTS.groupby("model"):
        write(
            f"each/{model}.jsonl", rows.drop(columns="model").to_json(orient="records", lines=True)
        )
    design = ["--dataset", "task", "--run", "seed", "--better", "lower"]
    expected = fm.leaderboard(RESULTS, dataset="task", run="seed", better="lower", rng=0)
    for files in (["r.csv"], ["each", "--files", "models"]):
        found = command(["leaderboard", *files, *design])
        assert found["results"] == [pytest.approx(each | {"sd": None}) for each in expected]
        assert found["method"]["description"] == expected.method
    assert "--run" in command(["leaderboard", "r.csv", "--dataset", "task"], fails=True)
    write("r.csv", RESULTS[3:])
    assert "lacks 1 of 8 data sets: 'u'" in command(["leaderboard", "r.csv", *design], fails=True)


def test_leaderboard_of_items_and_of_one_metric(command):
    rows = pd.DataFrame(
        {"model": ["a", "b"] * 50, "q": np.arange(100) // 2, "value": RNG.random(100) < 0.6}
    )
    write(
        "r.csv",
        pd.concat(
            [rows.assign(metric="exact"), rows.assign(metric="other", value=[True, False] * 50)]
        ),
    )
    assert "--metric" in command(["leaderboard", "r.csv", "--item", "q"], fails=True)
    found = command(["leaderboard", "r.csv", "--item", "q", "--metric", "exact"])["results"]
    assert {r["model"]: r["value"] for r in found} == pytest.approx(
        dict(rows.groupby("model").value.mean())
    )


@pytest.mark.parametrize("format", FORMATS)
def test_no_escape_reaches_the_terminal(command, capsys, format):
    name = "\x1b]0;x\x07\x9b2J\u202e"
    write(
        f"{name}.csv",
        FRAME.assign(**{name: FRAME.a}, g=[name, name.upper()] * 20, y=[name] * 9 + ["z"] * 31),
    )
    write("r.csv", RESULTS.replace({"a": name, "u": name}))
    report = ["report", f"{name}.csv", "--truth", "y", "--pred", f"{name},b", "--resamples", "9"]
    for line, status in (
        ([*report, "--by", "g", "--pos-label", name], 0),
        (["leaderboard", "r.csv", "--dataset", "task", "--run", "seed"], 0),
        (report, 1),
        ([*report, f"--{name}"], 2),
    ):
        with pytest.raises(SystemExit, match=str(status)):
            sys.exit(main([*line, "--format", format]))
        assert not set("".join(capsys.readouterr())) & set("\x1b\x07\x9b\u202e")


def test_a_pipe_is_written_to_and_not_replaced(command):
    write("p.csv", FRAME)
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    command([*LINE, "--output", "pipe"])
    assert b'"results"' in os.read(reader, 1000)
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    os.close(reader)


@pytest.mark.processes
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_fails(command, unbuffered):
    write("p.csv", FRAME)
    program = "import resource as r, sys; from fastmetrics.cli.command import main; "
    program += "r.setrlimit(r.RLIMIT_FSIZE, (10**7, 10**7)); sys.exit(main())"
    with open("out", "wb") as out:
        out.seek(10**7 - 50)
        done = subprocess.run(
            [sys.executable, "-c", program, *LINE],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


CELLS = [
    "",
    " ",
    "NA",
    "?",
    "nan",
    "-inf",
    "1e999",
    "9" * 30,
    "1e-400",
    "-1",
    "2",
    "0,5",
    "1,234",
    "5%",
    "$3",
]
CELLS += [
    '"',
    '""',
    '"a',
    "\\",
    '\\"x',
    "\0",
    "\n",
    "\r",
    "y",
    "é",
    "[]",
    "[1]",
    "[.5 .5]",
    "{}",
    "true",
    "٣",
    "2024-01-01",
]
OPTIONS = [
    "--by g",
    "--by y",
    "--by a",
    "--per g",
    "--cluster g",
    "--time id",
    "--time g",
    "--weight c",
    "--weight y",
]
OPTIONS += [
    "--id id",
    "--id g",
    "--id id --truth-file p",
    "--id id --model-column g",
    "--files models",
    "--logits",
]
OPTIONS += ["--missing drop"] * 4 + [
    "--missing label",
    "--labels 0,1",
    "--pos-label x",
    "--threshold 0",
    "--decimal ,",
]
OPTIONS += [
    "--task binary",
    "--task multiclass",
    "--task regression",
    "--metrics f1,auc",
    "--metrics mae",
    "--pred b",
]
OPTIONS += [
    "--quotes none",
    "--quotes backslash",
    "--encoding utf-16",
    "--header a,b",
    "--baseline a",
    "--digits 0",
]
OPTIONS += ["--resamples 5"] * 4 + [
    "--format latex",
    "--format csv",
    "--format json",
    "--pred p",
    "--sheet s",
]


def mangled(rng):
    rows = [
        list(map(str, row)) for row in [FRAME.columns, *FRAME[:: rng.choice([1, 7, 19, 40])].values]
    ]
    for _ in range(rng.randrange(4)):
        column, cell = rng.randrange(6), rng.choice([*CELLS, "p_0", "p_1", "a"])
        for row in rng.choice(
            [rows[:1], rows[1:], rows[1::2], [rng.choice(rows)], [rng.choice(rows)]]
        ):
            row[column] = cell
    frame, form = pd.DataFrame(rows[1:], columns=rows[0]), rng.randrange(6)
    if form == 0 and frame.columns.is_unique:
        for name in frame:
            with contextlib.suppress(ValueError):
                frame[name] = frame[name].replace("", None).astype(float)
        content = frame.to_parquet()
    elif form == 1 and frame.columns.is_unique:
        content = frame.to_json(orient="records", lines=rng.random() < 0.5).encode()
    else:
        content = "\n".join(map(rng.choice(",,;\t ").join, rows)).encode()
    at = rng.randrange(len(content))
    return rng.choice([content] * 8 + [content[:at], content[:at] + b"\xff" + content[at + 1 :]])


@pytest.mark.parametrize("seed", range(int(os.environ.get("MANGLED_SEEDS", "4"))))
@pytest.mark.one_in(2)
def test_no_input_ends_in_a_traceback(command, capsys, seed):
    rng, statuses = random.Random(seed), set()
    for _ in range(150):
        write("p", mangled(rng))
        line = "report p --truth y --pred a --resamples 0 " + " ".join(
            rng.sample(OPTIONS, rng.randrange(4))
        )
        if rng.random() < 0.15:
            line = (
                f"leaderboard p --model g --value a --{rng.choice(['run', 'item', 'dataset'])} id"
            )
        statuses.add(status := main(line.split()))
        out, errors = capsys.readouterr()
        assert (bool(out), errors.count("\n")) == (not status, status), (line, errors)
    assert statuses == {0, 1}


def test_leaderboard_asks_which_way_a_loss_goes(command):
    rows = RESULTS[RESULTS.task == "u"].rename(columns={"value": "val_loss"})
    write("r.csv", rows)
    line = ["leaderboard", "r.csv", "--value", "val_loss", "--run", "seed"]
    assert "--better" in command(line, fails=True)
    assert command([*line, "--better", "lower"])["results"][0]["model"] == "a"
