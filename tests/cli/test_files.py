"""Containers, dialects and spellings: each gives the clean result, or its cause."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from tests.cli.conftest import write

TABLE = pd.DataFrame({"y": [0, 1, 1, 0], "p": [0.1, 0.8, 0.3, 0.4]})
CSV = TABLE.to_csv(index=False).encode()
USUAL, AUC = "--truth y --pred p --metrics roc_auc", {"p": 0.75}
ERROR = "--truth y --pred p --metrics mae"


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped(a=data),
}
WRITERS = {
    "a.xlsx": lambda path: TABLE.to_excel(path, startrow=2, startcol=1),
    "a.feather": TABLE.to_feather,
    "a.arrows": pl.from_pandas(TABLE).write_ipc_stream,
    "a.parquet.gzip": TABLE.to_parquet,
    "part-0": pl.from_pandas(TABLE).write_parquet,
    "a.json": lambda path: TABLE.to_json(path, orient="records", indent=2),
    "a.txt": pl.from_pandas(TABLE).write_ndjson,
    "marked.json": lambda path: write(path, "\ufeff" + TABLE.to_json(orient="records")),
    "a.parquet.gz": lambda path: write(path, gzip.compress(TABLE.to_parquet())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_containers(scores, name):
    WRITERS[name](name)
    assert scores(f"{name} {USUAL}") == AUC


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("as_json", [False, True])
def test_compressed_files_are_whole_or_refused(report, refusal, packer, as_json):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.integers(0, 2, 20_000), "p": rng.random(20_000)})
    text = frame.to_json(orient="records", lines=True) if as_json else frame.to_csv()
    write("a", packed := PACKERS[packer](text.encode()))
    assert report(f"a {USUAL}")["method"]["files"] == {"a": 20_000}
    for length in (len(packed) // 2, len(packed) - 3):
        write("a", packed[:length])
        assert "a is damaged or cut off" in refusal(f"a {USUAL}")


def test_standard_input(report, monkeypatch):
    for content in (CSV, TABLE.to_parquet(), gzip.compress(CSV)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert report(f"- {USUAL}")["method"]["files"] == {"standard input": 4}


def test_other_binary_files_are_named(refusal):
    np.save("NumPy array.npy", [1])
    np.savez("NumPy archive.npz", y=[1])
    write("pickle.x", pickle.dumps(TABLE))
    write("2 files.x", zipped(a=CSV, b=CSV))
    write("binary file.x", bytes(range(256)))
    (database := sqlite3.connect("SQLite.x")).execute("create table t (y)")
    database.close()
    for name in (
        "NumPy array.npy",
        "NumPy archive.npz",
        "pickle.x",
        "2 files.x",
        "binary file.x",
        "SQLite.x",
    ):
        with open(name, "rb") as file:
            write("a.csv", file.read())
        message = refusal(f"a.csv {USUAL}")
        assert name.partition(".")[0] in message
        assert "encoding" not in message


def test_a_folder_of_parts(report, refusal):
    TABLE.assign(g=["a/1", "a/1", None, None]).to_parquet("scored", partition_cols=["g"])
    for marker in ("_SUCCESS", ".part-0.crc", "g=c/part-1.csv", "g=d/part-2.csv.gz"):
        write(f"scored/{marker}", gzip.compress(b"") if marker.endswith("gz") else "")
    write("scored/g=e/part-3.csv", "y,p\n")
    for files in ("scored", "scored/*"):
        found = report(f"{files} {USUAL} --by g")
        assert [(r["group"], r["value"]) for r in found["results"]] == [
            (None, 0.75),
            ("a/1", 1),
            ("(blank)", 0),
        ]
        assert sorted(found["method"]["files"].values()) == [0, 0, 0, 2, 2]
    write("scored/_delta_log/0.json", "{}")
    assert "Delta" in refusal(f"scored {USUAL}")


def test_sheets(scores, refusal):
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="blank")
        TABLE.assign(p=TABLE.p * 1e-14).to_excel(book, sheet_name="test")
        TABLE.rename(columns={"p": "q"}).to_excel(book, sheet_name="one")
        TABLE.assign(q=-TABLE.p)[["y", "q"]].to_excel(book, sheet_name="two")
    assert scores(f"a.xlsx {USUAL}") == AUC
    assert "--sheet" in refusal("a.xlsx --truth y --pred q")
    assert scores("a.xlsx --truth y --pred q --metrics auc --sheet two") == {"q": 0.25}


TEXTS = {
    "csv on Windows": CSV.replace(b"\n", b"\r\r\n"),
    "mixed endings": "y,p\r\n0,0.1\r1,0.8\n1,0.3\r\n0,0.4\n",
    "Spark's escapes": 'text,y,p\n"a \\"b\\", c",0,0.1\nd,1,0.8\ne,1,0.3\nf,0,0.4\n',
    "a path that ends a cell": 'text,y,p\n"C:\\a\\",0,0.1\n"""d""",1,0.8\ne,1,0.3\nf,0,0.4\n',
    "write.csv": '"","y","p"\n"1",0,0.1\n"2",1,0.8\n"3",1,0.3\n"4",0,4e-01\n',
    "write.table": '"y" "p"\n"7" FALSE 0.1\n"2" TRUE 0.8\n"9" TRUE 0.3\n"4" FALSE 0.4\n',
    "row names without quotes": "y\tp\n1\t0\t0.1\n2\t1\t0.8\n3\t1\t0.3\n4\t0\t0.4\n",
    "Excel's hint": "sep=;\r\ny;p\r\n0;0,1\r\n1;0,8\r\n1;0,3\r\n0;0,4\r\n",
    "a last delimiter": "y,p\n0,0.1,\n1,0.8,\n1,0.3,\n0,0.4,\n",
    "spaces before quotes": '"y", "p"\n"0", "0.1"\n"1", "0.8"\n"1", "0.3"\n"0", "0.4"\n',
    "a typeset minus": "y,p\n0,−2.5\n1,1.5\n1,−1.0\n0,–0.5\n",
    "thin spaces": "y;p\n0;1\u202f000,5\n1;8\xa0000\n1;3 000\n0;4'000\n",
    "percentages": "y,p\n0,10%\n1,80.5%\n1,30 %\n0,40%\n",
    "inches": 'size\ty\tp\n5"\t0\t0.1\n7" or so\t1\t0.8\n9\t1\t0.3\n1"\t0\t0.4\n',
    "a cell of two lines": 'y,text,p\n0,"a, b\nc, d",0.1\n1,,0.8\n1,,0.3\n0,,0.4\n',
    "lists": 'y,p\n0,"[0.9, 0.1]"\n1,[0.2 0.8]\n1,"[0.7,0.3]"\n0,[ 6e-1  0.4 ]\n',
    "lists of one": "y,p\n0,[0.1]\n1,[0.8]\n1,[0.3]\n0,[0.4]\n",
    "H2O": '"predict","p0","p1",y\n0,.9,.1,0\n1,.2,.8,1\n0,.7,.3,1\n0,.6,.4,0\n',
    "tidymodels": "y,p_class,p_0,p_1\n0,0,.9,.1\n1,1,.2,.8\n1,0,.7,.3\n0,0,.6,.4\n",
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_tools_write_it(scores, form):
    write("a.csv", TEXTS[form])
    assert scores(f"a.csv {USUAL}") == AUC


def test_text_without_a_header(scores, refusal):
    write("a.csv", TABLE.to_csv(header=False))
    assert "--header" in refusal(f"a.csv {USUAL}")
    assert scores(f"a.csv {USUAL} --header row,y,p") == AUC


@pytest.mark.parametrize(
    "text",
    [
        'text\ty\tp\n"so\t0\t0.1\nfine\t1\t0.8\nit is"\t1\t0.3\nno\t0\t0.4\n',
        'y,p,text\n0,0.1,"so\n1,0.8,fine\n1,0.3,it is\n0,0.4,no\n',
        'y,text,p\n0,"so,0.1\n1,"fine",0.8\n1,it is,0.3\n0,no,0.4\n',
    ],
)
def test_a_stray_quotation_mark_swallows_no_row(scores, refusal, text):
    write("a.csv", text)
    assert "line 2: a quotation mark" in refusal(f"a.csv {USUAL}")
    assert scores(f"a.csv {USUAL} --quotes none") == AUC


def test_an_overlong_line(scores, refusal):
    write("a.csv", TABLE.assign(text=["", "x" * 3_000_000, "", ""]))
    assert scores(f"a.csv {USUAL}") == AUC
    write("a.csv", TABLE.assign(text=["", "x" * 13_000_000, "", ""]))
    assert "longer than 4 MB" in refusal(f"a.csv {USUAL}")


@pytest.mark.parametrize(
    ("spelling", "error"),
    [
        ("${:,}", 58.5),
        ("{:,}.00 €", 58.5),
        ("(${:,})", 58.5),
        ("-£{}", 58.5),
        ("{}%", 0.585),
        ("{} kg", None),
        ("USD {}", None),
    ],
)
def test_numbers_with_a_unit_are_not_classes(report, refusal, spelling, error):
    rows = [(spelling.format(1000 + 37 * i), spelling.format(1000 + 40 * i)) for i in range(40)]
    write("a.csv", pd.DataFrame(rows, columns=["y", "p"]))
    if error is None:
        assert "Remove any unit" in refusal("a.csv --truth y --pred p")
    else:
        found = {r["metric"]: r["value"] for r in report("a.csv --truth y --pred p")["results"]}
        assert found["mean_absolute_error"] == pytest.approx(error)


def test_mixed_units_are_refused_and_few_measures_are_classes(scores, refusal):
    for rows in ("5%,4%\n7%,6\n", "5%,4\n7%,6\n", "$5,$4\n$7,€6\n", "$5,€4\n$7,€6\n"):
        write("a.csv", "y,p\n" + rows)
        assert "unit" in refusal(f"a.csv {ERROR}")
    write("a.csv", "y,p\n8GB,8GB\n16GB,8GB\n32GB,32GB\n8GB,8GB\n")
    assert scores("a.csv --truth y --pred p") == {"p": 0.75}


def test_a_question_mark_is_missing_unless_said_to_be_a_label(scores, refusal):
    write("a.csv", "y,p\ncat,cat\ndog,dog\n?,cat\n?,?\n")
    line = "a.csv --truth y --pred p --metrics accuracy"
    assert "--missing label" in refusal(line)
    assert [scores(f"{line} --missing {way}")["p"] for way in ("drop", "label")] == [1, 0.75]


def test_labels_that_look_alike_get_a_note(report):
    write("a.csv", "y,p\nbig cat,big\xa0cat\ndog,Dog\ndog,dog\neel,eel\n")
    (note,) = report("a.csv --truth y --pred p")["notes"]
    assert "'Dog' and 'dog'" in note
    assert "'big cat'" in note


def test_months_and_days_keep_their_names(report):
    months = pd.period_range("2024-01", periods=2, freq="M").repeat(2)
    TABLE.assign(month=months, day=months.to_timestamp()).to_parquet("a.parquet")
    last = report(f"a.parquet {USUAL} --by month,day")["results"][-1]
    assert (last["month"], last["day"]) == ("2024-02", "2024-02-01")


def test_a_blank_segment_is_one_of_its_own(report):
    for keys, shown in (([10, None, 2, 2], ["2", "10"]), (["b", "", "NA", "b"], ["NA", "b"])):
        TABLE.assign(g=keys).to_parquet("a.parquet")
        write("a.csv", TABLE.assign(g=keys))
        for name in ("a.parquet", "a.csv"):
            groups = [r["group"] for r in report(f"{name} {ERROR} --by g")["results"]]
            assert groups == [None, *shown, "(blank)"]


def test_lists_vectors_and_structs(scores, refusal):
    pairs = [[1 - p, p] for p in TABLE.p]
    dense = [{"type": 1, "size": None, "indices": None, "values": each} for each in pairs]
    sparse = [{"type": 0, "size": 2, "indices": [0], "values": [1.0]}, *dense[1:]]
    for column in (pairs, dense, sparse, [{"1": p, "0": q} for q, p in pairs]):
        pq.write_table(pa.table({"y": TABLE.y, "p": column}), "a.parquet")
        assert scores(f"a.parquet {USUAL}") == AUC
    rows = [{"y": y, "out": {"p": p, "a/b": {"all": [1 - p, p]}}} for y, p in TABLE.values]
    write("a.jsonl", "\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for name in ("a.jsonl", "a.parquet"):
        assert scores(f"{name} --truth y --pred out.p,out.a/b.all") == {
            "out.p": 0.75,
            "out.a/b.all": 0.75,
        }
    TABLE.assign(p=[*pairs[:3], [1.0]]).to_parquet("a.parquet")
    assert "row 4: its list has 1 values" in refusal(f"a.parquet {USUAL}")


def test_the_order_of_a_list_is_never_guessed(scores, refusal):
    y, p = ["ash", "elm", "oak"] * 2, np.tile(np.eye(3) * 0.7 + 0.1, (2, 1))
    line = "a.parquet --truth y --pred p --metrics accuracy"
    pd.DataFrame({"y": y, "p": list(p)}).to_parquet("a.parquet")
    assert scores(line) == {"p": 1}
    pd.DataFrame({"y": y, "p": list(p[:, ::-1])}).to_parquet("a.parquet")
    assert "--labels" in refusal(line)
    assert scores(f"{line} --labels oak,elm,ash") == {"p": 1}


@pytest.mark.parametrize("pred", ["l", "l_0,l_1,l_2", "listed"])
def test_logits(command, scores, pred):
    y, logits = np.arange(60) % 3, np.random.default_rng(0).normal(size=(60, 3))
    pd.DataFrame(logits).add_prefix("l_").assign(y=y, listed=list(logits)).to_parquet("a.parquet")
    line = f"a.parquet --truth y --pred {pred} --logits --metrics log_loss"
    expected = fm.evaluate(y, logits, "log_loss", kind="logit").value("log_loss")
    assert list(scores(line).values()) == [pytest.approx(expected)]


def test_columns_with_two_readings_are_refused(refusal, report):
    write("a.csv", "y,p_0,p_1,p_2\n1,.8,.1,.1\n2,.1,.8,.1\n3,.2,.2,.6\n1,.7,.2,.1\n")
    for pred in ("p_0,p_1,p_2", "p_1"):
        assert "look like probabilities" in refusal(f"a.csv --truth y --pred {pred}")
    assert "one column for each class" in refusal("a.csv --truth y --pred p")
    write("a.csv", TABLE.assign(seed_0=TABLE.p, seed_1=TABLE.p / 2, other=1 - TABLE.p))
    assert "several models" in refusal("a.csv --truth y --pred seed")
    assert "sum to 1" in report("a.csv --truth y --pred other,p")["notes"][0]
    write("a.csv", "label_true,label_pred\n0,1\n1,1\n0,0\n")
    assert "label_true" in refusal("a.csv --truth label --pred label")


def test_merged_cells_hold_for_all_their_rows(report):
    TABLE.assign(g=list("aabb"), row=range(4)).set_index(["g", "row"]).to_excel(
        "a.xlsx", startcol=2
    )
    assert [r["n"] for r in report(f"a.xlsx {USUAL} --by g")["results"]] == [4, 2, 2]


def test_one_models_stray_answer_leaves_the_others_alone(scores):
    write("a.csv", "y,a,b\nyes,yes,yes\nno,No,no\nyes,TRUE,unsure\nno,0,no\n")
    assert scores("a.csv --truth y --pred a,b") == {"a": 1, "b": 0.75}


@pytest.mark.parametrize(
    ("rows", "options", "remedy"),
    [
        ("120 ms,130 ms\n1.5 s,1.4 s\n800 ms,800 ms", "", "Remove any unit"),
        ("yes,[.8 .2]\nno,[.1 .9]", "", "--labels"),
        ("1,[.8 .1 .1]\n2,[.1 .8 .1]", "", "--labels"),
        ("0,.1\n1,.9\n-100,.5", "", "--task"),
        ("0,[0 1 2]\n1,[1 0 2]\n2,[2 1 0]", "", "ranked classes"),
        ("1,0.9\n0,.2\n1,[.3 .7]", "--missing drop", "not a number"),
    ],
)
def test_more_inputs_with_two_readings(refusal, rows, options, remedy):
    write("a.csv", "y,p\n" + rows)
    assert remedy in refusal(f"a.csv --truth y --pred p {options}")


@pytest.mark.parametrize(
    "form",
    [
        "[np.float64({q}), np.float64({p})]",
        "tensor({p})",
        "({q}, {p})",
        "[[{q} {p}]]",
        "c({q}, {p})",
    ],
)
def test_probabilities_as_programs_print_them(scores, form):
    write("a.csv", TABLE.assign(p=[form.format(p=p, q=1 - p) for p in TABLE.p]))
    assert scores(f"a.csv {USUAL}") == AUC


def test_answers_of_language_models(scores):
    write(
        "a.jsonl",
        "".join(json.dumps({"y": y, "p": [p]}) + "\n" for y, p in ("AA", "BB", "CA", "BB")),
    )
    write("a.md", "| y | p |\n|---|---|\n| 18 | 18 |\n| 3 | 3 |\n| 7 | 7 |\n| 540 | 2.5 |\n")
    for name in ("a.jsonl", "a.md"):
        assert scores(f"{name} --truth y --pred p --task multiclass") == {"p": 0.75}


def test_a_decimal_mark_is_for_a_workbooks_text_alone(scores):
    pd.DataFrame({"y": [1.234, "2,345"], "p": [1.2, 2.5]}).to_excel("a.xlsx")
    assert scores(f"a.xlsx {ERROR} --decimal ,") == {"p": pytest.approx(0.0945)}


def test_an_impossible_class_among_logits(scores):
    write("a.csv", "y,p\n0,[2 0 -inf]\n1,[0 3 2]\n2,[0 0 4]\n")
    assert scores("a.csv --truth y --pred p --logits") == {"p": 1}


def test_codes_that_differ_in_trailing_zeros(scores, refusal):
    options = "a.csv --truth y --pred p --task multiclass"
    write("a.csv", "y,p\n250.0,250.0\n250.00,250.0\n250.1,250.1\n401.9,250.1\n")
    assert "row 2: '250.0' and '250.00'" in refusal(options)
    write("a.csv", "y,p\n250.0,250.0\n250,250.00\n250.1,250.1\n401.9,250.1\n")
    assert scores(options) == {"p": 0.75}
