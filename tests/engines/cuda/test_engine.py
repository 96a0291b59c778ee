"""The CUDA engine's own cases: types and strides, logits, streams, and the card's hazards."""

import contextlib
import functools
import inspect
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.engines import cuda, devices
from fastmetrics.engines.cuda import kernels, ranks
from fastmetrics.evaluation import queues
from tests.cases import CASES, assert_close, make, make_weights
from tests.engines.cuda.conftest import DEVICE, INTERPRETED, on_a_card, tensor, torch
from tests.engines.cuda.test_catalogue import OnDevice, is_covered
from tests.inputs import test_logits_and_shapes as shapes

LOGIT = {"kind": "logit", "ignore_index": shapes.IGNORED}
SCANNED = ["miou", "accuracy", "top_k_accuracy@3", "log_loss", "brier_score", "ece", "hinge_loss"]


def agree(y, p, metrics, engine=None, **options):
    """Between the host, one call on the device, and a stream there. `y` and `p` are tensors."""
    beside = {key: options.pop(key) for key in ("by", "sample_weight") if key in options}
    moved, half = {key: tensor(own) for key, own in beside.items()}, len(y) // 2
    stream = fm.Accumulator(metrics, **options)
    for rows in (slice(half), slice(half, None)):
        stream.update(y[rows], p[rows], **{key: own[rows] for key, own in moved.items()})
    found = fm.evaluate(y, p, metrics, **moved, **options), stream.result()
    assert engine is None or not engine.copies
    expected = fm.evaluate(*map(on_host, (y, p)), metrics, **beside, **options)
    for table in found:
        assert table.title() == expected.title()
        for key in {"value", "error_bound"} & set(expected.columns):
            assert_close(*(tuple(record[key] for record in each) for each in (table, expected)))


def on_host(values):
    is_opaque = values.dtype.is_floating_point and values.dtype.itemsize < 4
    return (values.float() if is_opaque else values).detach().cpu().numpy()


INTEGERS = ["uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn"]


@pytest.mark.parametrize("name", ["bool", *INTEGERS, *FLOATS])
@pytest.mark.one_in(3)
def test_every_dtype(name, engine):
    dtype, (y, scores) = getattr(torch, name), make("scores", 200, coarse=True)
    given = tensor(scores if name in FLOATS else abs(scores * 16).round(), dtype)
    agree(tensor(y, dtype), given, ["auc", "pr_auc", "mse", "max_error"], engine, kind="score")
    agree(tensor(y, dtype), tensor(1 - y[::-1], dtype), ["f1", "accuracy"], engine)
    if name in FLOATS:
        y, logits = shapes.sample((60,), 5, 1, False)
        agree(tensor(y), tensor(logits, dtype), SCANNED, engine, kind="logit")


def test_half_precision_probabilities(engine):
    y, shares = make("matrix", 200)
    agree(tensor(y), tensor(shares, torch.bfloat16), ["roc_auc_ovr", "log_loss"], engine)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.repeat_interleave(3, 0)[1::3],
        lambda a: torch.stack([a, a], -1)[..., 1],
        lambda a: a.T.contiguous().T if a.ndim > 1 else torch.cat([a, a])[len(a) :],
        lambda a: a.clone().requires_grad_(a.is_floating_point()),
    ],
)
@pytest.mark.parametrize(
    ("kind", "metrics"),
    [
        ("probabilities", ["auc", "f1", "log_loss", "ece"]),
        ("classes", ["f1_macro", "confusion_matrix"]),
        ("matrix", ["roc_auc_ovr", "accuracy", "log_loss"]),
        ("outputs", ["r2", "mae"]),
    ],
)
@pytest.mark.one_in(3)
def test_any_strides(view, kind, metrics, engine):
    agree(*(view(tensor(each)) for each in make(kind, 100)), metrics, engine)


def test_a_stride_of_zero_and_a_single_row(engine):
    y, constant = tensor(np.arange(50.0)), tensor(np.array([0.5])).expand(50)
    assert fm.mean_absolute_error(y, constant) == pytest.approx(np.abs(np.arange(50) - 0.5).mean())
    assert fm.mean_squared_error(y[3:4], constant[:1]) == 6.25
    assert fm.accuracy_score(y[1:2], y[1:2]) == 1
    assert fm.average_precision_score(y[1:2], constant[:1]) == 1
    assert not engine.copies


@pytest.mark.parametrize("ignoring", [False, True])
@pytest.mark.parametrize("form", ["rows", "masks", "masks, classes last"])
@pytest.mark.one_in(3)
def test_logits_of_any_shape(form, ignoring, engine):
    y, logits = shapes.sample(*shapes.FORMS[form], ignoring)
    beside = {
        "sample_weight": make_weights(len(y)),
        "by": np.array(["a", "b"])[np.arange(len(y)) % 2],
    }
    options = LOGIT | beside if ignoring else {"kind": "logit"}
    agree(tensor(y), tensor(logits), SCANNED, engine, **options)
    agree(tensor(y), tensor(logits), ["roc_auc_ovr", "d2_log_loss"], engine, **options)


def test_wide_logits_with_minus_infinity(engine):
    y, logits = shapes.sample((2, 9), 1500, 2, True)
    logits[..., 1400::2], logits[0, 0, 1300] = -np.inf, 3e4
    agree(tensor(y)[:, 1:], tensor(logits)[:, 1:], SCANNED[:5], engine, **LOGIT)


@pytest.mark.parametrize("columns", [0, 2])
@pytest.mark.parametrize("exact", [True, False])
def test_logits_of_two_classes(columns, exact, engine):
    y, pair = shapes.sample((300,), 2, 1, True)
    metrics = [*shapes.ON_TWO, "roc_curve"]
    agree(tensor(y), tensor(pair if columns else pair[:, 1]), metrics, engine, exact=exact, **LOGIT)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.one_in(2)
def test_bins_are_the_cpus(weighted, engine):
    y, scores = make("scores", 50_000)
    beside = {"sample_weight": make_weights(len(y))} if weighted else {}
    scores[:8] = 0.0, 1.0, 0.5, -1.0, 1e-300, 1e300, -1e300, 1 - 2**-53
    agree(tensor(y), tensor(scores), ["auc", "pr_auc"], engine, exact=False, **beside)
    agree(*map(tensor, make("matrix", 300)), "roc_auc_ovr", engine, exact=False)


def test_scores_of_any_range(engine):
    y, scores = make("scores", 300)
    scores[:6] = 0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308
    narrow = np.append(scores[6:], [0.0, -0.0, 1e-45, -1e-45, 3e38, -3e38]).astype(np.float32)
    for own in (scores, narrow, -abs(narrow), 0 * narrow):
        agree(tensor(y), tensor(own), ["auc", "roc_curve"], engine, kind="score")


@pytest.mark.parametrize("low", [-3, 1000, 2**40])
def test_many_classes(low, engine):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 400, 3000) + low
    p = np.where(rng.random(3000) < 0.5, y, rng.permuted(y))
    agree(tensor(y), tensor(p), ["f1_macro", "accuracy"], engine)
    agree(tensor(y), tensor(p), ["mcc", "cohen_kappa"], engine, sample_weight=make_weights(3000))


def test_moments_keep_their_digits(engine):
    y, p = (each + 1e9 for each in make("values", 5000))
    y[0] = 0.0
    weights, by = np.append(0.0, make_weights(4999)), np.arange(5000) % 3
    for beside in ({}, {"by": by}):
        table = fm.evaluate(tensor(y), tensor(p), "r2", sample_weight=weights, **beside)
        assert_close(
            table.to_dict(), fm.evaluate(y, p, "r2", sample_weight=weights, **beside).to_dict()
        )
    assert fm.r2_score(tensor(np.full(5000, 0.1)), tensor(p), sample_weight=weights) == 0
    assert not engine.copies


@pytest.mark.parametrize("weight", [1e-200, 1e-30, 1e250])
def test_extreme_weights(weight):
    y, scores = make("probabilities", 200)
    weights = make_weights(200) * np.where(y == 1, weight, 1.0)
    agree(
        tensor(y), tensor(scores), ["auc", "pr_auc", "precision", "log_loss"], sample_weight=weights
    )


def test_a_stray_label_that_no_sample_shows():
    y, scores = make("probabilities", 5000)
    y[1] = 2
    for metric in (fm.log_loss, fm.roc_auc_score):
        with pytest.raises(ValueError, match="3 class"):
            metric(tensor(y), tensor(scores))


# ---- Where the card differs from the interpreter ----


def test_constants_stay_float64(engine):
    below = tensor(np.array([0.69999999, 0.7, 0.2]))
    assert fm.evaluate([0, 1, 0], below, "accuracy", threshold=0.7).value("accuracy") == 1
    assert fm.evaluate([0, 0, 0], below.float(), "accuracy", threshold=0.7).value("accuracy") == 1
    assert fm.mean_pinball_loss([1.0], tensor(np.zeros(1)), alpha=0.1) == 0.1
    near = np.array([math.nextafter(-1, 0)])
    assert_close(
        fm.mean_squared_log_error([0.0], tensor(near)), fm.mean_squared_log_error([0.0], near)
    )
    assert not engine.copies


@pytest.mark.parametrize("columns", [3, 40, 1100])
@pytest.mark.parametrize("place", [0, 1, -1])
def test_a_nan_is_seen_in_any_lane(columns, place):
    logits = np.zeros((2, columns), np.float32)
    logits[1, place] = np.nan
    with pytest.raises(ValueError, match="NaN in row 1"):
        fm.evaluate([0, 1], tensor(logits), "accuracy", kind="logit")
    with pytest.raises(ValueError, match="NaN in row 1"):
        fm.Accumulator("accuracy", kind="logit").update([0, 1], tensor(logits)).result()


@pytest.mark.parametrize("label", [31, 32, -1, 2**32, 2**32 + 1, 2**62, 1e30])
def test_labels_outside_the_bins_are_counted(label):
    y, p = np.array([0, 1, label, label]), np.array([0, 1, 1, label])
    assert fm.accuracy_score(tensor(y), tensor(p)) == 0.75
    assert_close(fm.confusion_matrix(tensor(y), tensor(p)), fm.confusion_matrix(y, p))


def test_bfloat16_is_compared_by_value():
    logits = tensor(np.array([[-2.0, -1.0, -3.0], [-0.0, 0.0, -1.0]]), torch.bfloat16)
    assert fm.evaluate([1, 0], logits, "accuracy", kind="logit").value("accuracy") == 1
    assert fm.roc_auc_score([0, 1, 0], logits[0]) == 1


def test_results_do_not_depend_on_the_order_of_programs():
    """Only the sums of integers are shared between programs, so no race can show."""
    sources = [path.read_text() for path in Path(kernels.__file__).parent.glob("*.py")]
    for line in "".join(sources).splitlines():
        assert "tl.atomic" not in line or any(
            k in line for k in ("int64", "ones", "bits", "digits")
        )
    y, p = make("values", 3000 if INTERPRETED else 3_000_000)
    beside = {"by": tensor(np.arange(len(y)) % 5), "sample_weight": tensor(make_weights(len(y)))}
    y, p, marks = tensor(y), tensor(p), tensor(y > 5)

    def run():
        tables = [fm.evaluate(y, p, ["r2", "mae"], **own) for own in ({}, beside)]
        tables += [
            fm.evaluate(marks, p, ["pr_auc", "f1"], threshold=5, **own) for own in ({}, beside)
        ]
        return [table.to_dict() for table in tables]

    assert run() == run()


def _described(name, arguments, ones):
    """As `compile_variants` takes it. With `ones`, every integer is 1."""
    kinds = {"bool": "u1", "bfloat16": "bf16"}

    def describe(parameter, given):
        if isinstance(given, torch.Tensor):
            kind = str(given.dtype).removeprefix("torch.")
            return "*" + kinds.get(
                kind, kind.replace("float", "fp").replace("uint", "u").replace("int", "i")
            )
        if given is None or parameter.isupper():
            return given
        return 1 if ones or given == 1 else "i32" if abs(given) < 2**31 else "i64"

    parameters = inspect.signature(getattr(kernels, name).kernel.fn).parameters
    return name, tuple(map(describe, parameters, arguments))


@pytest.mark.processes
def test_every_variant_compiles_for_real_cards(engine, tmp_path):
    for case in filter(is_covered, CASES):
        OnDevice(*case)(*make(case.kind, 12))
    y, logits = shapes.sample((3, 4, 6), 5, 1, True)
    y, logits, beside = (
        tensor(y),
        tensor(logits, torch.bfloat16),
        {"by": [0, 1, 1], "sample_weight": [1, 2, 3]},
    )
    fm.Accumulator(SCANNED, **LOGIT).update(y, logits).result()
    fm.evaluate(y, logits, [*SCANNED, "roc_auc_ovr"], **LOGIT, **beside)
    fm.evaluate(y % 2, logits[:, 0].nan_to_num(), list(shapes.ON_TWO), kind="logit", exact=False)
    fm.log_loss(*map(tensor, make("probabilities", 3000)))
    fm.r2_score(*map(tensor, make("outputs", 12)), sample_weight=np.ones(12))
    variants = {}
    for name, arguments in engine.launches:
        form = tuple(
            each if each is None or type(each) in (tuple, bool) else 0 for each in arguments
        )
        variants[name, form] = _described(name, arguments, False)
        variants[name] = _described(name, arguments, True)
    (tmp_path / "launches").write_bytes(pickle.dumps(list(variants.values())))
    variables = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    for arch in ("80", "90"):
        built = subprocess.check_output(
            [
                sys.executable,
                "-m",
                "tests.engines.cuda.compile_variants",
                tmp_path / "launches",
                arch,
            ],
            env=variables,
            cwd=Path(__file__).parents[3],
            text=True,
        )
        kinds = {name for name, own in vars(kernels).items() if hasattr(own, "kernel")}
        assert set(built.split()) == kinds - {"touch"}


# ---- Streams ----


def batches(count=6, rows=40):
    y, logits = shapes.sample((count, rows), 5, 2, True)
    return list(zip(tensor(y), tensor(logits), strict=True))


@pytest.mark.parametrize("metrics", [["miou", "log_loss"], ["roc_auc_ovr"]])
@pytest.mark.parametrize("call", ["result", "state_dict", "merge", "pickle"])
@pytest.mark.one_in(3)
def test_bad_batches_add_nothing_and_are_named(metrics, call):
    stream, good = fm.Accumulator(metrics, **LOGIT), fm.Accumulator(metrics, **LOGIT)
    for number, (y, logits) in enumerate(batches(), 1):
        if number not in (3, 5):
            good.update(on_host(y), on_host(logits))
        stream.update(
            y.clamp(max=5) if number == 5 else y, logits * (math.nan if number == 3 else 1)
        )
        y[:], logits[:] = 0, math.nan  # the caller reuses its tensors
    calls = {
        "merge": lambda: fm.Accumulator(metrics, **LOGIT).merge(stream),
        "pickle": lambda: pickle.dumps(stream),
    }
    with pytest.raises(ValueError, match=r"Batch 3 added nothing.*NaN.*bad too: 5\."):
        (calls.get(call) or getattr(stream, call))()
    assert_close(stream.result().to_dict(), good.result().to_dict())


def test_a_long_stream_is_read_as_it_goes(monkeypatch):
    monkeypatch.setattr(queues, "QUEUED_BATCHES", 4)
    metrics, data = ["f1_macro", "roc_auc_ovr"], batches(14, 30)
    stream, good = fm.Accumulator(metrics, **LOGIT), fm.Accumulator(metrics, **LOGIT)
    for number, (y, logits) in enumerate(data, 1):
        stream.update(
            *(
                (on_host(y), on_host(logits))
                if number == 7
                else (y, logits * (math.inf if number == 2 else 1))
            )
        )
        good.update(on_host(y)[: 30 * (number != 2)], on_host(logits)[: 30 * (number != 2)])
        if not INTERPRETED:
            torch.cuda.synchronize()
    assert len(stream._stream.queue.entries) <= 4
    with pytest.raises(ValueError, match="Batch 2"):
        stream.result()
    saved = fm.Accumulator(metrics, **LOGIT).load_state_dict(stream.state_dict())
    for each in (stream, saved, pickle.loads(pickle.dumps(stream)), stream.gathered()):
        assert_close(each.result().to_dict(), good.result().to_dict())


def test_batches_of_changing_form(engine):
    y, scores = make("probabilities", 90)
    stream, names = fm.Accumulator(["auc", "f1"]), np.array(["b", "a", "c"])[np.arange(90) // 30]
    for rows in np.split(np.arange(90), [1, 25, 50, 89]):
        own = tensor(y[rows]).squeeze(), tensor(scores[rows]).squeeze()
        stream.update(
            *own, by=names[rows], sample_weight=np.ones(len(rows)) if rows[0] == 25 else None
        )
    assert_close(
        stream.result().to_dict(), fm.evaluate(y, scores, ["auc", "f1"], by=names).to_dict()
    )


@pytest.mark.parametrize("cropped", [False, True])
def test_batches_of_one_form_at_any_address(cropped, engine):
    y, logits = shapes.sample((12, 3, 7), 5, 1, True)
    own, stream = (tensor(y), tensor(logits)), fm.Accumulator(["miou", "top_k_accuracy"], **LOGIT)
    for rows in np.split(np.arange(12), [2, 4, 6, 7, 9, 11]):
        stream.update(*(each[rows[0] : rows[-1] + 1, ..., int(cropped) :] for each in own))
    whole = fm.evaluate(
        y[..., int(cropped) :], logits[..., int(cropped) :], ["miou", "top_k_accuracy"], **LOGIT
    )
    assert_close(stream.result().to_dict(), whole.to_dict())
    assert not engine.copies


def test_several_models_and_default_metrics(engine):
    y, shares = make("matrix", 100)
    models = {"a": shares, "b": shares[::-1]}
    moved = {name: tensor(own) for name, own in models.items()}
    assert_close(fm.evaluate(y, moved).to_dict(), fm.evaluate(y, models).to_dict())
    stream = fm.Accumulator("accuracy", labels=range(4)).update(y, moved)
    assert_close(stream.result().to_dict(), fm.evaluate(y, models, "accuracy").to_dict())
    assert not engine.copies
    with pytest.raises(ValueError, match=r"Batch 2.*models were"):
        stream.update(y, moved["a"]).result()


def test_running_out_of_memory_loses_nothing(monkeypatch):
    y, scores = map(tensor, make("scores", 100))
    stream = fm.Accumulator("auc").update(y, scores)

    def exhausted(*_, **__):
        raise torch.OutOfMemoryError

    for owner, name, call in (
        (cuda, "copied", lambda: stream.update(y, -scores)),
        (cuda, "copied", stream.result),
        (ranks, "SortedKeys", stream.result),
        (ranks, "SortedKeys", lambda: fm.roc_auc_score(y, scores)),
    ):
        with monkeypatch.context() as patch, pytest.raises(MemoryError, match="keeps its rows"):  # noqa: PT012
            patch.setattr(owner, name, exhausted)
            call()
    assert stream.result().value("auc") == fm.roc_auc_score(y, scores)


# ---- What goes to the host ----


def test_the_rest_is_copied_and_right(engine):
    y, p = make("values", 100)
    own = {"median": "median_absolute_error", "own": lambda a, b: float(np.mean(a - b)), "r2": "r2"}
    assert_close(fm.evaluate(tensor(y), tensor(p), own).to_dict(), fm.evaluate(y, p, own).to_dict())
    interval = functools.partial(fm.bootstrap, metrics="mae", n_resamples=20, rng=0)
    assert interval(tensor(y), tensor(p)).to_records() == interval(y, p).to_records()
    assert fm.mean_absolute_error(list(tensor(y)), list(tensor(p))) == fm.mean_absolute_error(y, p)
    names, scores = np.array(["no", "yes"])[1 * (y > 5)], p / p.max()
    stream = fm.Accumulator("f1", pos_label="yes").update(names, tensor(scores))
    assert stream.result().value("f1") == fm.f1_score(y > 5, scores >= 0.5)


@pytest.mark.parametrize("lacking", ["triton", "room to sort"])
def test_without(lacking, engine, monkeypatch):
    patch = (
        (devices, "cuda_engine", lambda: None) if lacking == "triton" else (ranks, "SORTED_ROWS", 9)
    )
    monkeypatch.setattr(*patch)
    agree(*map(tensor, make("probabilities", 100)), ["auc", "f1"])
    assert engine.copies


@pytest.mark.processes
def test_nothing_is_imported_for_the_cpu():
    program = "import sys, fastmetrics as fm; fm.Accumulator('f1').update([1], [1]).result(); "
    program += "assert not {'torch', 'triton', 'fastmetrics.engines.cuda'} & set(sys.modules)"
    subprocess.check_call([sys.executable, "-c", program])


# ---- On a card only ----


@on_a_card
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries(library, engine, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays, (y, scores) = pytest.importorskip(library), make("probabilities", 999)
    own, scores = [arrays.asarray(y), arrays.asarray(scores, "float32")], scores.astype(np.float32)
    assert_close(
        fm.roc_auc_score(own[0][::-2], own[1][::-2]), fm.roc_auc_score(y[::-2], scores[::-2])
    )
    stream = fm.Accumulator("log_loss").update(*own)
    assert_close(stream.result().value("log_loss"), fm.log_loss(y, scores.astype(float)))
    assert {"fold_runs", "add_sums"} <= {name for name, _ in engine.launches}


@contextlib.contextmanager
def busy_card():
    """Checks on leaving that the current stream still has the work that it was given first."""
    torch.cuda._sleep(3 * 10**9)
    (done := torch.cuda.Event()).record()
    yield
    assert not done.query()


@on_a_card
@pytest.mark.parametrize("metrics", [SCANNED, ["roc_auc_ovr"]])
def test_update_does_not_wait(metrics, monkeypatch):
    monkeypatch.setattr(queues, "QUEUED_BATCHES", 8)
    data, by = batches(12), np.arange(40) % 2
    with torch.cuda.stream(torch.cuda.Stream()):
        for is_warm in (False, True):
            stream = fm.Accumulator(metrics, **LOGIT)
            torch.cuda.synchronize()
            for batch in data[:6]:
                stream.update(*batch, by=by)
            torch.cuda.synchronize()
            with busy_card() if is_warm else contextlib.nullcontext():
                for batch in data[6:]:
                    stream.update(*batch, by=by)
            found = stream.result()
    whole = (on_host(torch.cat(own)) for own in zip(*data, strict=True))
    assert_close(
        found.to_dict(), fm.evaluate(*whole, metrics, by=np.tile(by, 12), **LOGIT).to_dict()
    )


@on_a_card
def test_kernels_follow_the_current_stream():
    y, p = torch.zeros(10**6, device=DEVICE), torch.zeros(10**6, device=DEVICE)
    fm.mean_squared_error(y, p)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        p += 3
        assert fm.mean_squared_error(y, p) == 9


@on_a_card
def test_more_than_2_to_the_31_elements(engine):
    rows = 2**31 + 4099
    if torch.cuda.mem_get_info()[0] < 30 * rows:
        pytest.skip("needs 60 GB")
    y, p = (
        torch.zeros(rows, dtype=torch.uint8, device=DEVICE),
        torch.zeros(rows, dtype=torch.half, device=DEVICE),
    )
    y[-4000:], p[-1000:] = 1, 1
    assert fm.mean_squared_error(y, p) == 3000 / rows
    assert fm.confusion_matrix(y, p).tolist() == [[rows - 4000, 0], [3000, 1000]]
    assert fm.evaluate(y, p, "auc", exact=False).value("auc") == 0.625
    logits, labels = (
        p[: rows // 1000 * 1000].view(-1, 1000),
        torch.zeros(rows // 1000, device=DEVICE),
    )
    assert fm.evaluate(labels, logits, "accuracy", kind="logit").value("accuracy") == 1 - 1 / len(
        labels
    )
    assert not engine.copies
