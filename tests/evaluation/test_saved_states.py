"""An accumulator's life: reset, saved states, and several processes."""

import ast
import datetime
import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm

SAMPLES = [Path(__file__).parents[1] / f"data/accumulators_v{version}.json" for version in (1, 2)]
SINCE_VERSION_2 = ("cuts", "forecasts", "lists", "own")


@functools.cache
def stored_cases():
    """Name, metrics, options and a batch. They hold every kind of part, so never change one."""
    steps = np.arange(300)
    y, noise, weights = steps % 3, np.sin(steps), 1 + steps % 4 / 4
    logits = np.cos(np.outer(steps, [1, 2, 3])) + np.eye(3)[y]
    kappa = functools.partial(fm.cohen_kappa_score, weights="linear")
    on_classes = [
        "miou",
        "accuracy",
        kappa,
        "d2_log_loss",
        "ece",
        "roc_auc_ovo",
        "top_k_accuracy@2",
    ]
    on_values = ["r2", "explained_variance", "d2_tweedie", "max_error", "median_absolute_error"]
    return {
        "classes": (
            on_classes,
            {"kind": "logit", "ignore_index": -100},
            (y, logits),
            {"by": steps % 2},
        ),
        "values": (
            on_values,
            {},
            (y + 0.5, {"a": y + noise, "b": noise}),
            {"by": np.array(["x", "y"])[steps % 2]},
        ),
        "bins": (["auc", "pr_auc"], {"exact": False}, (y == 1, noise), {"sample_weight": weights}),
        "labels": (
            ["f1_macro", "f1_samples", "hamming_loss"],
            {},
            (np.eye(3)[y], logits > 0.5),
            {},
        ),
        "sparse": (
            ["accuracy", "f1_micro"],
            {},
            (np.arange(1200), np.arange(1200) // 2 * 2),
            {"by": np.arange(1200) // 3},
        ),
        "cuts": (
            [
                "ks",
                "lift@10%",
                "base_rate",
                functools.partial(fm.calibration_error, strategy="quantile"),
            ],
            {},
            (y == 1, noise**2),
            {"by": {"first": steps % 2, "second": steps // 150}},
        ),
        "forecasts": (["wape", "pearson", "spearman", "calibration_ratio"], {}, (y, y + noise), {}),
        "lists": (["ndcg@3", "mrr", "recall@5"], {}, (y, noise), {"by": steps % 7}),
        "own": (
            [fm.mean_of(lambda y, p, cost: 0.25 * cost * abs(y - p), better="lower"), "accuracy"],
            {},
            (y[:2], np.array([0.25, 0.5])),
            {"columns": {"cost": weights[:2]}},
        ),
        "held": (["accuracy"], {}, (["b", "b"], np.array([[0.1, 0.9], [0.7, 0.3]])), {}),
    }


def values(stream):
    return stream.result().to_dict()


@pytest.mark.parametrize("name", stored_cases())
def test_stored_states_load(name):
    metrics, options, batch, beside = stored_cases()[name]
    loaded, fresh = fm.Accumulator(metrics, **options), fm.Accumulator(metrics, **options)
    loaded.load_state_dict(json.loads(SAMPLES[name in SINCE_VERSION_2].read_text())[name])
    fresh.update(*batch, **beside)
    more = (["a", "b"], batch[1]) if name == "held" else [_rolled(batch[0]), batch[1]]
    assert values(loaded.update(*more, **beside)) == pytest.approx(
        values(fresh.update(*more, **beside)), rel=1e-12
    )
    assert repr(loaded) == repr(fresh)


def _rolled(y):
    return np.roll(y, 1, axis=0)


@pytest.mark.parametrize("name", stored_cases())
def test_torch_loads_it_safely(name, tmp_path):
    torch = pytest.importorskip("torch")
    metrics, options, batch, beside = stored_cases()[name]
    state = fm.Accumulator(metrics, **options).update(*batch, **beside).state_dict()
    torch.save({"scores": state}, tmp_path / "checkpoint")
    assert torch.load(tmp_path / "checkpoint", weights_only=True)["scores"] == state


@pytest.mark.parametrize(
    "keys",
    [
        pd.date_range("2021-10-31", periods=4, freq="h", tz="Europe/Paris"),
        pd.date_range("2021-01-01", periods=4).to_numpy(),
        pd.period_range("2021-01", periods=4, freq="M"),
        pd.cut([1, 2, 3, 4], 4),
        pd.to_timedelta([1, 2, 3, 4], "ns").astype(object),
        [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
        pd.DataFrame({"a": [1, 1, 2, 2], "b": ["x", "é", "x", "é"]}),
        [2**70, 1, 2, 3],
    ],
)
def test_keys_of_any_type(keys):
    stream = fm.Accumulator("mae").update([1, 2, 3, 4], [0, 0, 0, 0], by=keys)
    loaded = fm.Accumulator("mae").load_state_dict(json.loads(json.dumps(stream.state_dict())))
    assert repr(loaded.result().groups) == repr(stream.result().groups)
    assert len(loaded.update([1, 2, 3, 4], [0, 0, 0, 0], by=keys).result()) == 4


def test_metrics_in_another_order():
    y, scores = [0, 1, 1, 0] * 100, [0.2, 0.4, 0.9, 0.6] * 100
    first, second = fm.Accumulator(["f1", "auc"]).update(y, scores), fm.Accumulator(["auc", "f1"])
    assert values(second.load_state_dict(first.state_dict()).merge(first)) == values(first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s | {"version": 3}, "version 3.*Upgrade"),
        (lambda s: {"weight": 1}, "not what"),
        (lambda s: {k: v for k, v in s.items() if k != "summary"}, "damaged"),
        (lambda s: json.loads(json.dumps(s).replace("AAAA", "", 1)), "damaged"),
        (lambda s: fm.Accumulator("f1", threshold=0.3).state_dict(), "settings.*0.3"),
        (lambda s: fm.Accumulator("recall").state_dict(), "metrics.*recall"),
    ],
)
def test_a_bad_state_changes_nothing(change, cause):
    stream = fm.Accumulator("f1").update([0, 1, 1], [0, 1, 0])
    with pytest.raises(ValueError, match=cause):
        stream.load_state_dict(change(stream.state_dict()))
    assert values(stream) == {"f1": 2 / 3}


def test_reset_forgets_rows_and_their_form():
    stream = fm.Accumulator("accuracy")
    for _ in range(3):
        stream.update(np.array([0, 1]), np.array([1, 0]))
    with pytest.raises(ValueError, match="no rows"):
        stream.reset().result()
    assert values(stream.update(["a"], ["a"], by=[7])) == {"accuracy/7": 1}


def test_gathered_in_a_lone_process_is_a_copy():
    stream = fm.Accumulator("mae").update(np.ones(2), np.zeros(2)).update(np.ones(2), np.zeros(2))
    copy = stream.gathered().update([9.0] * 4, [0.0] * 4)
    assert (values(stream), values(copy)) == ({"mae": 1}, {"mae": 5})


@pytest.mark.processes
def test_two_processes_match_one(tmp_path):
    torch = pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / "docs/training-loops.md").read_text()
    (program,) = re.findall(r"(?s)```py\n(.*?)```", page)
    idle = "print((whole if dist.get_rank() else scores.reset()).gathered().result().to_dict())"
    whole = 'whole = fm.Accumulator(metrics, kind="logit").update(y, logits)'
    (tmp_path / "program.py").write_text(
        program.replace("dist.destroy", f"{whole}\n{idle}\ndist.destroy")
    )
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    output = subprocess.check_output(
        [
            *launcher,
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
            "program.py",
        ],
        cwd=tmp_path,
        text=True,
        timeout=280,
    )
    torch.manual_seed(0)
    expected = fm.evaluate(
        torch.randint(4, (1001,)), torch.randn(1001, 4), ["f1_macro", "roc_auc_ovr"], kind="logit"
    )
    printed = [ast.literal_eval(each) for each in re.findall(r"\{.*?\}", output)]
    assert printed == [pytest.approx(expected.to_dict(), rel=1e-14)] * 4
