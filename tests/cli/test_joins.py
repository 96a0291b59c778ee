"""Truth and predictions in separate files, a file for each model, long format, and blanks."""

import numpy as np
import pandas as pd
import pytest

from fastmetrics.cli.reading import database, survey
from tests.cli.conftest import without_files, write

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(
    {
        "id": np.arange(200) * 3,
        "y": RNG.choice(["cat", "dog"], 200),
        "g": RNG.choice(["north", "south"], 200),
        "w": RNG.random(200),
        "a": RNG.random(200),
        "b": RNG.choice(["cat", "dog"], 200),
    }
)
USUAL = "--truth y --by g --weight w --pos-label dog --metrics f1"


def shuffled(frame):
    return frame.sample(frac=1, random_state=len(frame.columns))


@pytest.fixture(params=[7, 10**6])
def _any_batches(request, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", request.param)
    monkeypatch.setattr(survey, "KEPT_BYTES", request.param)


@pytest.mark.usefixtures("_any_batches")
@pytest.mark.parametrize("resamples", [0, 20])
@pytest.mark.parametrize("ids", ["id", "name", "high,low"])
@pytest.mark.one_in(5)
def test_every_shape_gives_the_wide_files_report(report, resamples, ids):
    wide = WIDE.assign(name=[f"r{i:03}" for i in WIDE.id], high=WIDE.id // 50, low=WIDE.id % 50)
    wide = shuffled(wide)
    keys, line = ids.split(","), f"{USUAL} --resamples {resamples}"
    write("wide.csv", wide)
    wide.drop(columns=["a", "b", "w"]).to_parquet("truth.parquet")
    write("both.csv", shuffled(wide[[*keys, "a", "b", "w"]]))
    each = {m: wide.drop(columns=["a", "b"]).assign(p=wide[m]) for m in "ab"}
    for model, rows in each.items():
        write(f"ordered/{model}.csv", rows)
        write(
            f"runs/{model}/out.csv", shuffled(rows.astype({"id": float})) if model == "b" else rows
        )
    write("long.csv", pd.concat([each["a"].assign(m="a"), shuffled(each["b"]).assign(m="b")]))
    expected = without_files(report(f"wide.csv --pred a,b {line}"))
    for shape in (
        f"both.csv --truth-file truth.parquet --id {ids} --pred a,b",
        "ordered --files models --pred p",
        f"runs/*/out.csv --files models --id {ids} --pred p",
        f"runs --files models --truth-file truth.parquet --id {ids} --pred p",
        f"long.csv --model-column m --id {ids} --pred p",
        f"long.csv --model-column m --truth-file truth.parquet --id {ids} --pred p",
    ):
        found = without_files(report(f"{shape} {line}"))
        for part in ("results", "comparisons"):
            assert found[part] == [pytest.approx(each) for each in expected[part]], shape


@pytest.mark.usefixtures("_any_batches")
def test_faults_of_ids_come_with_counts_and_examples(report, refusal):
    write("truth.csv", WIDE)
    line = f"mine.csv --truth-file truth.csv --id id --pred a {USUAL}"
    write("mine.csv", pd.concat([WIDE[8:], WIDE[:2].assign(id=[1, 2])]))
    message = refusal(line)
    assert "mine.csv lacks 8 ids: 0, 3, 6, 9, 12, ..." in message
    assert "mine.csv has 2 ids that the truth lacks: 1, 2." in message
    dropped = report(f"{line} --missing drop")
    assert (dropped["method"]["rows"], dropped["method"]["rows_dropped"]) == (192, 10)
    write("mine.csv", pd.concat([WIDE, WIDE[3:5], WIDE[4:5]]))
    assert "mine.csv repeats 2 ids: 9, 12." in refusal(f"{line} --missing drop")
    assert "--files models" in refusal(f"mine.csv --id id --pred a {USUAL}")
    write("mine.csv", WIDE.assign(id=WIDE.id.map("{:03}".format)))
    assert "mine.csv has 34 ids that the truth lacks: '0" in refusal(line)
    write("mine.csv", WIDE.assign(id=WIDE.id.where(WIDE.id != 6)))
    assert "row 3: the value is missing" in refusal(line)


def test_models_must_agree_on_the_truth(refusal):
    write("a.csv", WIDE)
    write("b.csv", shuffled(WIDE))
    assert "--id" in refusal(f"a.csv b.csv --files models --pred a {USUAL}")
    write("b.csv", WIDE.assign(y=WIDE.y.where(WIDE.id != 6, "eel")))
    assert "in 'y' for 1 id: 6" in refusal("a.csv b.csv --files models --id id --pred b --truth y")


def test_a_column_is_not_scored_against_itself(scores, refusal):
    write("truth.csv", "id,price\n1,2.5\n2,4.5\n3,1.5\n")
    write("mine.csv", "id,price\n3,2.5\n1,3.5\n2,5.5\n")
    line = "--truth price --pred price --metrics mae"
    assert "--truth-file" in refusal(f"truth.csv mine.csv {line}")
    assert "both the truth" in refusal(f"mine.csv --truth-file mine.csv --id id {line}")
    assert scores(f"mine.csv --truth-file truth.csv --id id {line}") == {"price": 1}


def test_files_with_one_truth_must_be_called_models_or_parts(scores, refusal):
    truth = [0, 1, 1, 0, 1, 0, 0, 0, 1, 1] * 4
    write("good.csv", pd.DataFrame({"y": truth, "p": truth}))
    pd.DataFrame({"y": np.array(truth, bool), "p": 0}).to_parquet("flat-0.5.parquet")
    line = "good.csv flat-0.5.parquet --truth y --pred p --metrics accuracy"
    assert "--files" in refusal(line)
    assert scores(f"{line} --files models") == {"good": 1, "flat-0.5": 0.5}
    assert scores(f"{line} --files parts") == {"p": 0.75}


@pytest.mark.parametrize("resamples", [0, 20])
def test_dropping_rows_that_lack_a_value(report, refusal, resamples):
    holes = WIDE.assign(a=WIDE.a.mask(WIDE.id < 9), b=WIDE.b.mask(WIDE.id.between(6, 12)))
    write("kept.csv", WIDE[5:])
    write("holes.csv", holes.to_csv(na_rep="NA"))
    holes.to_parquet("holes.parquet")
    line = f"--pred a,b {USUAL} --resamples {resamples}"
    for name in ("holes.csv", "holes.parquet", "holes.parquet --id id"):
        assert "--missing drop" in refusal(f"{name} {line}")
        found = report(f"{name} {line} --missing drop")
        assert found["results"] == report(f"kept.csv {line}")["results"]
        assert found["notes"] == [
            "Rows left out for every model: 5. Missing values: 3 in 'a', 3 in 'b'."
        ]
    write("holes.csv", holes[:4])
    assert "no row has every value" in refusal(f"holes.csv {line} --missing drop")


def test_a_join_works_past_memory(scores, monkeypatch):
    monkeypatch.setattr(database, "MEMORY", "70MB")  # the sides' rows take 96 MB
    ids = np.arange(2_000_000)
    pd.DataFrame({"id": ids, "y": ids / 2}).to_parquet("truth.parquet")
    shuffled(pd.DataFrame({"id": ids, "p": ids / 2 + 1})).to_parquet("mine.parquet")
    line = "mine.parquet --truth-file truth.parquet --id id --truth y --pred p --metrics max_error"
    assert scores(line) == {"p": 1}


def test_ids_as_different_tools_write_them(scores, command):
    hours, line = (
        pd.date_range("2024-01-01", periods=3, freq="12h"),
        "--truth y --pred p --metrics mae",
    )
    for truth, mine in (
        (hours, hours),
        (hours, hours.strftime("%Y-%m-%dT%H:%M:%S.000")),
        ([99_999, 100_000, 0], ["99999", "1e+05", "0"]),
        ([b"\xff", b"\x01", b"a"], ["ff", "01", "61"]),
    ):
        pd.DataFrame({"id": truth, "y": [1.5, 2.5, 3.5]}).to_parquet("truth.parquet")
        write("mine.csv", pd.DataFrame({"id": mine, "p": [2.5, 3.5, 4.5]})[::-1])
        assert scores(f"mine.csv --truth-file truth.parquet --id id {line}") == {"p": 1}
    write("truth.csv", ",y\n0,1.5\n1,2.5\n")
    write("mine.csv", ",p\n1,3.5\n0,2.5\n")
    arguments = [
        "report",
        "mine.csv",
        "--truth-file",
        "truth.csv",
        "--id",
        "Unnamed: 0",
        *line.split(),
    ]
    assert command(arguments)["results"][0]["value"] == 1


def test_quantities_in_another_order_are_no_parts(refusal):
    write("a.csv", WIDE)
    write("b.csv", shuffled(WIDE))
    assert "--files" in refusal("a.csv b.csv --truth w --pred a")


def test_parts_of_one_class_are_parts(scores):
    for part, label in enumerate((0, 0, 1)):
        write(f"scored/y={label}/{part}.csv", "p\n" + f"{0.2 + label / 2}\n" * 40)
    assert scores("scored --truth y --pred p") == {"p": 1}
