"""The command, on files as people save them."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.cli.command import main
from fastmetrics.cli.reading import database
from tests.cases import assert_close, make
from tests.cli.conftest import without_files, write
from tests.evaluation.test_per_key import searches

Y, A = make("probabilities", 240)
FRAME = pd.DataFrame(
    {
        "y": Y,
        "a": A.round(4),
        "b": (A + np.sin(np.arange(240)) / 11).round(4),
        "segment": np.resize(["north", "north", "NA", "#south"], 240),
        "user": np.arange(240) // 3,
        "w": np.resize([1, 2.5, 3], 240),
    }
)
CLEAN = FRAME.to_csv(index=False)
OPTIONS = "--truth y --pred a,b --by segment --cluster user --weight w"
OPTIONS += " --metrics roc_auc,f1 --resamples 50"


@pytest.fixture
def run(command):
    def report(content, options=OPTIONS, name="p.csv", fails=False):
        if content is not None:
            write(name, content)
        found = command(["report", name, *options.split()], fails)
        return found if fails else found and without_files(found)

    return report


def values(report):
    return [record["value"] for record in report["results"]]


def test_it_is_a_thin_layer(run):
    report, models = run(CLEAN), dict(FRAME[["a", "b"]].items())
    shared = {"cluster": FRAME.user, "sample_weight": FRAME.w, "n_resamples": 50, "rng": 0}
    compared = fm.compare(FRAME.y, models, ["roc_auc", "f1"], **shared)
    segments = fm.compare(
        FRAME.y, models, ["roc_auc", "f1"], by={"segment": FRAME.segment}, **shared
    )
    assert report["comparisons"] == [*compared, *segments]
    for got, expected in zip(
        report["results"], [*compared.results, *segments.results], strict=True
    ):
        assert got.items() >= expected.items()
    method = {
        "task": "binary classification",
        "positive_class": 1,
        "rows": 240,
        "clusters": 80,
        "seed": 0,
    }
    assert (
        report["method"].items() >= (method | {"resamples": 50, "version": fm.__version__}).items()
    )
    assert run(CLEAN, OPTIONS + " --seed 1") != report == run(CLEAN)


def relabelled(*spellings):
    return FRAME.assign(
        y=[spellings[y + 2 * (row % (len(spellings) // 2))] for row, y in enumerate(Y)]
    )


SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "semicolons and points": FRAME.to_csv(index=False, sep=";"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "an index": FRAME.to_csv(),
    "a title": 'Results of a, b; "final",,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n", 3) + ",,,,,\n",
    "line breaks in the title and header": '"Two\nlines",\r\n'
    + FRAME.assign(**{"a\nnote": "x\ny"}).to_csv(index=False, lineterminator="\r\n"),
    "CRLF with line breaks in a cell": FRAME.assign(note="x\ny").to_csv(
        index=False, lineterminator="\r\n"
    ),
    "a title with an open quote": '"Results\n' + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("y,a,b,segment", " Y ,A,B,Segment"),
    "a first field with #": FRAME[["segment", "y", "a", "b", "user", "w"]],
    "line breaks in another column": FRAME.assign(comment='one,\n"two"'),
    "TRUE and true": relabelled("FALSE", "TRUE", "false", "true"),
    "yes and no": relabelled("no", "yes", "No", "YES"),
    "1 and 1.0": relabelled("0", "1", "0.0", "1.0", "0.000e+00", "1.000e+00"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(run, form):
    assert run(SAVED[form]) == run(CLEAN)


def test_formats_compression_and_globs(run, tmp_path):
    expected, lines = run(CLEAN), FRAME.to_json(orient="records", lines=True)
    FRAME.astype({"y": bool, "segment": "category"}).to_parquet(tmp_path / "it's [1].parquet")
    for index, part in enumerate((FRAME[:100], FRAME[100:][FRAME.columns[::-1]])):
        part.to_csv(
            tmp_path / f"part{index}.csv", index=False, sep=",;"[index], decimal=".,"[index]
        )
    assert run(None, name="it's [1].parquet") == expected
    assert run(None, name="part*.csv") == expected
    assert run(lines, name="p.jsonl") == expected
    assert run(gzip.compress(lines.encode()), name="p.jsonl.gz") == expected
    assert run(gzip.compress(CLEAN.encode()), name="p.csv.gz") == expected
    assert run(pa.compress(CLEAN.encode(), "zstd", asbytes=True), name="p.tsv.zst") == expected
    assert (
        run(FRAME.assign(unit="€").to_csv().encode("cp1252"), OPTIONS + " --encoding cp1252")
        == expected
    )
    assert run(CLEAN.encode("utf-16"), OPTIONS + " --encoding utf-16") == expected


def test_streaming_and_batches_change_nothing(run, monkeypatch):
    expected = run(CLEAN)
    monkeypatch.setattr(database, "BATCH_ROWS", 7)
    assert run(CLEAN) == expected
    streamed = run(CLEAN, OPTIONS + " --resamples 0")
    assert_close(values(streamed), values(expected))
    assert (streamed["comparisons"], streamed["method"]["resamples"]) == ([], 0)


def test_a_fraction_after_many_integers(run):
    report = run(
        "y,p\n" + "1,1\n0,0\n" * 20_000 + "0,0.4\n",
        "--truth y --pred p --metrics max_error --resamples 0",
    )
    assert values(report) == [0.4]


def test_007_is_not_7(run):
    assert values(
        run("y,p\n007,7\n7,7.0\nx,x\nx,x\n", "--truth y --pred p --metrics accuracy")
    ) == [0.75]


def test_named_positive_class_and_threshold(run):
    frame = FRAME.assign(y=np.where(Y, "ham", "spam"), a=FRAME.a - 0.5, b=FRAME.b - 0.5)
    assert values(run(frame, OPTIONS + " --pos-label ham --threshold 0")) == values(run(CLEAN))
    assert "--pos-label" in run(frame, fails=True)


@pytest.mark.parametrize("resamples", [0, 20])
@pytest.mark.parametrize("pred", ["m", "m_yew,m_ash,m_Oak,m_birch"])
def test_a_column_of_probabilities_for_each_class(run, pred, resamples):
    y, p = make("matrix", 200)
    frame = pd.DataFrame(p, columns=["m_ash", "m_birch", "m_Oak", "m_yew"]).iloc[:, ::-1]
    frame["y"] = np.array(["ash", "birch", "oak", "yew"])[y]
    report, expected = (
        run(frame, f"--truth y --pred {pred} --resamples {resamples}"),
        fm.evaluate(y, p),
    )
    assert report["method"]["task"] == "multiclass classification"
    assert_close(values(report), [record["value"] for record in expected])
    assert "one column for each class" in run(
        frame.drop(columns="m_yew"), "--truth y --pred m", fails=True
    )


def test_regression_and_thousands(run):
    options = "--truth y --pred p --metrics mean_absolute_error"
    assert run("y,p\n1,1.5\n2,2\n7,6\n", "--truth y --pred p")["method"]["task"] == "regression"
    assert values(run('y,p\n"1,000.5",1000\n"2,000",2000\n', options)) == [0.25]
    assert values(run("y;p\n1.000,5;1000\n2.000;2000\n", options)) == [0.25]
    assert "ambiguous" in run("y;p\n1,234;1\n2,500;2\n", options, fails=True)
    assert values(run("y;p\n1,250;1\n2,250;2\n", options + " --decimal ,")) == [0.25]


def test_standings_thin_segments_and_null(run):
    frame = FRAME.assign(c=A[::-1].round(4), segment=np.where(np.arange(240) == 1, "lone", "rest"))
    report = run(frame, "--truth y --pred c,a,b --by segment --metrics average_precision,roc_auc")
    overall = [
        r["standing"] for r in report["results"] if r["group"] is None and r["metric"] == "roc_auc"
    ]
    assert overall[:2] == [None, "best"]
    lone = [r for r in report["results"] if r["group"] == "lone"]
    assert all(record["thin"] for record in lone)
    assert lone[1]["value"] is None
    assert not any(r["thin"] for r in report["results"] if r["group"] == "rest")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("y,a\n0,0.1\n1,\n", ["'a'", "row 2", "missing"]),
        ("y,a\n0,0.1\nNA,0.2\n1,0.3\n", ["'y'", "row 2", "missing"]),
        ("y,a\n0,0.1\n1,nan\n", ["'a'", "row 2", "missing"]),
        ("y,a\n0,0.1\n1,inf\n", ["'a'", "row 2", "infinite"]),
        ("y,a\n0,0.1\n1,0.2x\n", ["'a'", "row 2", "not a number"]),
        ("y;a\n0;0.1\n1;0,2\n", ["'a'", "row 2", "decimal mark"]),
        ("y,a,other\n0,0.1,x\n1,0.2\n0,0.3,x\n", ["line 3", "ragged"]),
        ("y,a\n0,0.1\n1,0,2\n", ["line 3", "ragged"]),
        ('y,a\n0,0.1\n1,0.9\n"1,0.2\n0,0.3\n', ["line 4", "quotation"]),
        ("y,a\n0,0.1\n1,0,2,3,4\n", ["line 3", "more fields"]),
        ('y,a\n0,"0.1\n1,0.2\n', ["line 2", "quotation"]),
        ("y,a\ncat,cat\ny,a\ndog,cat\n", ["row 2", "header repeats"]),
        ("y,a\ncaf\xe9,0.1\n".encode("latin-1"), ["line 2", "--encoding"]),
        ("y,a\n0,0.1\n".encode("utf-16"), ["--encoding"]),
        ("y,aa\n0,0.1\n", ["no column 'a'", "'aa'"]),
        ("y,a,a\n0,0.1,0.2\n", ["2 columns"]),
        ("y,a\ncat,0\ndog,1\n", ["share no label"]),
        ("y,a\n", ["no rows"]),
        ("title\n\ny,a\n0,0.1\n1\n", ["line 5", "ragged"]),
        ("y,a\n10,12\n20,19\n35,31\n", ["--task regression"]),
        ("y,a\n1,0.9\n0,err\n1,timeout\n0,#DIV/0!\n", ["row 2", "not a number"]),
        ("", ["empty"]),
    ],
)
def test_one_message_names_the_file_the_place_and_the_cause(run, content, words):
    message = run(content, "--truth y --pred a", fails=True)
    assert all(word in message for word in ["p.csv", *words]), message


def test_damaged_and_absent_files(run):
    for content, name in (
        (b"PAR1", "p.parquet"),
        (gzip.compress(CLEAN.encode())[:-200], "p.csv.gz"),
        (b'{"y": 1\n', "p.jsonl"),
        (None, "absent.csv"),
    ):
        assert name in run(content, name=name, fails=True)


def test_column_names_stay_text_in_sql(run, tmp_path):
    name = "x');DROP--\"{a}"
    frame = FRAME[["y", "a"]].rename(columns={"y": name})
    frame.to_parquet(tmp_path / "p.parquet")
    options = f"--truth {name} --pred a --resamples 0"
    expected = run(CLEAN, "--truth y --pred a --resamples 0")
    assert run(frame, options) == run(None, options, "p.parquet") == expected
    assert run(frame.to_json(orient="records", lines=True), options, "p.jsonl") == expected


def test_output_is_whole_or_absent_and_never_an_input(run, tmp_path):
    (tmp_path / "old.json").write_text("old")
    run("y,a\n0,\n", "--truth y --pred a --output old.json", fails=True)
    (tmp_path / "link.csv").symlink_to("p.csv")
    assert "one of the inputs" in run(CLEAN, OPTIONS + " --output link.csv", fails=True)
    assert [(tmp_path / name).read_text() for name in ("old.json", "p.csv")] == ["old", CLEAN]
    run(CLEAN, OPTIONS + " --output old.json")
    assert without_files(json.loads((tmp_path / "old.json").read_text())) == run(CLEAN)
    assert len(list(tmp_path.iterdir())) == 3


def test_without_the_extra_it_gives_the_install_line():
    program = "import sys, runpy; sys.modules['duckdb'] = None; "
    program += "runpy.run_module('fastmetrics', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", program, "report", "p.csv", *OPTIONS.split()],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[report]"' in done.stderr


def test_listed_columns_join_only_if_they_are_probabilities(run):
    ratings = pd.DataFrame({"y": np.arange(60) % 3 + 1})
    ratings = ratings.assign(
        **{f"model{k}": ratings.y + np.sin(np.arange(60)) / k for k in (1, 2, 3)}
    )
    assert (
        run(ratings, "--truth y --pred model1,model2,model3 --resamples 0")["method"]["task"]
        == "regression"
    )
    pair = pd.DataFrame({"y": np.where(Y, "dog", "cat"), "f_cat": 1 - A, "f_dog": A})
    report = run(
        pair, "--truth y --pred f_cat,f_dog --pos-label dog --metrics roc_auc --resamples 0"
    )
    assert [(r["model"], r["value"]) for r in report["results"]] == [("f", fm.roc_auc_score(Y, A))]


def test_rounded_probabilities_keep_their_metrics(run):
    y, p = make("matrix", 200)
    report = run(
        pd.DataFrame(p.round(3)).add_prefix("m_").assign(y=y), "--truth y --pred m --resamples 0"
    )
    assert values(report)[-2] == pytest.approx(fm.roc_auc_score(y, p, multi_class="ovr"), abs=1e-3)
    assert "scaled" in report["method"]["probabilities"]


def test_keys_that_look_like_numbers_stay_apart(run):
    keys = ["+44", "1.1", "1.10", "1000", "1e3", "NO"]
    report = run(
        FRAME.assign(segment=np.resize(keys, 240)),
        "--truth y --pred a --by segment --metrics log_loss --resamples 0",
    )
    assert [record["group"] for record in report["results"]] == [None, *keys]


def test_parquet_columns_that_differ_in_case_and_nested_ones(run, tmp_path):
    pd.DataFrame({"y": [1, 0], "p": [1, 0], "P": [0, 1], "q": [[1, 1], [0, 1]]}).to_parquet(
        tmp_path / "p.parquet"
    )
    assert values(
        run(None, "--truth y --pred P,p --metrics accuracy --resamples 0", "p.parquet")
    ) == [0, 1]
    assert "lists or objects" in run(None, "--truth q --pred p", "p.parquet", fails=True)
    assert "lists or objects" in run(FRAME.to_json(), name="p.json", fails=True)


@pytest.mark.parametrize("resamples", [0, 20])
def test_integer_risk_scores_are_ranked(run, resamples):
    risks = (A * 10).astype(int)
    report = run(FRAME.assign(a=risks), f"--truth y --pred a --task binary --resamples {resamples}")
    assert_close(values(report), [fm.roc_auc_score(Y, risks), fm.average_precision_score(Y, risks)])


def test_a_stream_chooses_its_metrics_from_all_rows(run, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 2)
    for last in ("0.4", "-7.5"):
        content = f"y,p\n0,0\n1,1\n1,0.8\n0,{last}\n"
        streamed, whole = (run(content, f"--truth y --pred p --resamples {n}") for n in (0, 9))
        assert_close(values(streamed), values(whole))


def test_messages_speak_of_options_and_keep_users_names(run):
    message = run("y,y_pred\n0,-1.5\n1,2.5\n", "--truth y --pred y_pred --metrics f1", fails=True)
    assert "'y_pred'" in message
    assert "--threshold" in message
    assert "root_mean_squared_error" in run(CLEAN, "--truth y --pred a --metrics RMSE", fails=True)


def _json_report(path, *arguments):
    output = path.with_suffix(".json")
    assert main(["report", str(path), "--truth", "y", "-o", str(output), *arguments]) == 0
    return json.loads(output.read_text())


@pytest.mark.parametrize("resamples", ["0", "20"])
def test_a_constant_prediction_stands_beside_the_models(tmp_path, resamples):
    rng = np.random.default_rng(0)
    y, amount = np.arange(400) % 20 == 0, rng.normal(size=400)
    frame = pd.DataFrame({"y": y, "m": rng.random(400) / 9, "a": np.arange(400) % 2, "b": 1})
    frame.to_csv(path := tmp_path / "rare.csv")
    report = _json_report(path, "--pred", "m", "--resamples", resamples, "--by", "a,b")
    expected = {"accuracy": 0.95, "roc_auc": 0.5, "average_precision": 0.05, "brier_score": 0.0475}
    assert_close({key: report["constant"][key] for key in expected}, expected)
    assert (report["results"][-1]["a"], report["results"][-1]["b"]) == (1, 1)
    report = _json_report(path, "--pred", "m", "--resamples", resamples, "--metrics", "ece")
    assert_close(
        report["results"][0]["value"], fm.calibration_error(y, frame.m, strategy="quantile")
    )
    frame.assign(y=amount).to_csv(path)
    report = _json_report(path, "--pred", "m", "--resamples", resamples)
    assert_close(report["constant"]["root_mean_squared_error"], amount.std())


@pytest.mark.parametrize("resamples", ["0", "20"])
@pytest.mark.parametrize("metrics", ["ndcg@5,mrr", "precision@3"])
def test_means_per_query(tmp_path, resamples, metrics):
    gain, score, query = searches(0)
    pd.DataFrame({"y": gain, "m": score, "q": query}).to_csv(path := tmp_path / "run.csv")
    options = "--pred", "m", "--per", "q", "--metrics", metrics, "--resamples", resamples
    found = {
        record["metric"]: record["value"] for record in _json_report(path, *options)["results"]
    }
    assert_close(found, fm.evaluate(gain, score, metrics.split(","), per=query).to_dict())


def test_times(tmp_path):
    y, p = make("values", 300)
    days = pd.date_range("2024-01-01", periods=300)
    pd.DataFrame({"y": y, "m": p + 5 * np.sin(np.arange(300) / 20), "day": days}).to_csv(
        path := tmp_path / "f.csv"
    )
    assert _json_report(path, "--pred", "m", "--time", "day")["method"]["stretches_of_time"] < 100
