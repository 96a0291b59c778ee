"""Logits, images, tokens and ignored rows, against scikit-learn on flat rows of probabilities."""

import functools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk

import fastmetrics as fm
from tests.routes import RESAMPLING, TABLES

partial, close = functools.partial, functools.partial(pytest.approx, rel=1e-11, abs=1e-13)
IGNORED = 255


def ece(y, p, sample_weight):
    return fm.calibration_error(y, p, sample_weight=sample_weight)


def of_best(metric, **options):
    return lambda y, p, **weights: metric(y, p.argmax(1), **options, **weights)


ON_CLASSES = {
    "accuracy": of_best(sk.accuracy_score),
    "miou": of_best(sk.jaccard_score, average="macro"),
    "mcc": of_best(sk.matthews_corrcoef),
    "top_k_accuracy@3": partial(sk.top_k_accuracy_score, k=3),
    "log_loss": sk.log_loss,
    "perplexity": lambda *rows, **weights: math.exp(sk.log_loss(*rows, **weights)),
    "d2_log_loss": sk.d2_log_loss_score,
    "brier_score": sk.brier_score_loss,
    "ece": ece,
    "roc_auc_ovr": partial(sk.roc_auc_score, multi_class="ovr"),
    "pr_auc": sk.average_precision_score,
}
ON_TWO = {
    "dice": lambda y, p, **weights: sk.f1_score(y, p >= 0.5, **weights),
    "youden": lambda y, p, **w: sk.balanced_accuracy_score(y, p >= 0.5, adjusted=True, **w),
    "auc": sk.roc_auc_score,
    "pr_auc": sk.average_precision_score,
    "logloss": sk.log_loss,
    "brier_score": sk.brier_score_loss,
    "ece": ece,
}
# The shape of the truth, the number of classes, and their axis.
FORMS = {
    "rows": ((90,), 5, 1),
    "wide rows": ((900,), 50, 1),
    "masks": ((6, 7, 9), 5, 1),
    "masks, classes last": ((6, 7, 9), 5, 3),
    "tokens": ((12, 80), 50, 2),
}


def sample(shape, classes, axis, ignoring, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permuted(np.resize(np.arange(classes), shape))
    logits = rng.normal(0, 2, (*shape, classes)) + 2 * np.eye(classes)[y]
    if ignoring:
        y[rng.random(shape) < 0.2] = IGNORED
        logits[y == IGNORED] = np.nan
    return y, np.ascontiguousarray(np.moveaxis(logits, -1, axis), np.float32)


def flat(y, logits, axis):
    keep, rows = y != IGNORED, np.moveaxis(logits, axis, -1).astype(np.float64)
    return y[keep], special.softmax(rows[keep], axis=1), keep


def agree(route, references, y, logits, flat_y, probabilities, weights, keep, **options):
    if route == "groups":
        options |= {"by": np.arange(2 * len(y)) // len(y), "sample_weight": weights}
        if weights is not None:
            options["sample_weight"] = np.concatenate([weights] * 2)
        table = fm.evaluate(
            *(np.concatenate([a] * 2) for a in (y, logits)), [*references], **options
        )
    else:
        table = TABLES[route]([*references], y, logits, weights, **options)
    where = {"groups": {"group": 1}, "compare": {"model": "a"}}.get(route, {})
    for name, reference in references.items():
        kept = None if weights is None else weights[keep]
        assert table.value(name, **where) == close(
            reference(flat_y, probabilities, sample_weight=kept)
        )


@pytest.mark.parametrize("route", TABLES)
@pytest.mark.parametrize("ignoring", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.one_in(3)
def test_class_logits(form, ignoring, route):
    shape, _, axis = FORMS[form]
    y, logits = sample(*FORMS[form], ignoring)
    flat_y, probabilities, keep = flat(y, logits, axis)
    weights = np.random.default_rng(1).random(shape) if ignoring else None
    options = {"kind": "logit", "ignore_index": IGNORED if ignoring else None}
    agree(route, ON_CLASSES, y, logits, flat_y, probabilities, weights, keep, **options)


@pytest.mark.parametrize("route", TABLES)
@pytest.mark.parametrize("form", ["vector", "masks", "one channel", "two columns", "two channels"])
def test_logits_of_two_classes(form, route):
    shape = (120,) if form in ("vector", "two columns") else (6, 5, 7)
    y, pair = sample(shape, 2, 1, True)
    flat_y, probabilities, keep = flat(y, pair, 1)
    lead = pair[:, 1].astype(np.float64) - pair[:, 0]
    logits = pair if "two" in form else lead[:, None] if form == "one channel" else lead
    options = {"kind": "logit", "ignore_index": IGNORED}
    agree(route, ON_TWO, y, logits, flat_y, probabilities[:, 1], None, keep, **options)


@pytest.mark.parametrize("route", TABLES)
def test_multilabel_logits(route):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, (80, 4))
    logits, macro = rng.normal(size=y.shape) + y - 0.5, {"average": "macro"}
    references = {
        "f1_macro": lambda y, p, **w: sk.f1_score(y, p >= 0.3, **macro, **w),
        "roc_auc": sk.roc_auc_score,
        "brier_score": lambda y, p, **_: ((y - p) ** 2).sum(axis=1).mean(),
        "log_loss": lambda y, p, **_: -(y * np.log(p)).sum(axis=1).mean(),
    }
    agree(
        route,
        references,
        y,
        logits,
        y,
        special.expit(logits),
        None,
        None,
        kind="logit",
        threshold=0.3,
    )


@pytest.mark.parametrize("route", TABLES)
@pytest.mark.one_in(3)
def test_probabilities_labels_and_values_of_any_shape(route):
    y, logits = sample((6, 7, 9), 5, 1, True)
    flat_y, probabilities, keep = flat(y, logits, 1)
    shares, rows = (
        special.softmax(logits.astype(np.float64), axis=1),
        (flat_y, probabilities, None, keep),
    )
    agree(route, ON_CLASSES, y, shares, *rows, ignore_index=IGNORED, labels=range(5))
    on_labels = {name: ON_CLASSES[name] for name in ("accuracy", "miou", "mcc")}
    agree(route, on_labels, y.astype(np.uint8), shares.argmax(1), *rows, ignore_index=IGNORED)
    depth, guess = np.where(keep, y + 0.5, np.nan), logits[:, 0]
    on_values = {"rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    rows = depth[keep], guess[keep].astype(np.float64), None, keep
    agree(route, on_values, depth, guess, *rows, ignore_index=math.nan)


@pytest.mark.parametrize(
    "view",
    [
        lambda y, z: (y[:, 1:], z[:, :, :-1]),
        lambda y, z: (y[::2, :, 3:], z[::2, :, :, 3:]),
        lambda y, z: (y[:, None], z),
        lambda y, z: (y, np.asfortranarray(z)),
        lambda y, z: (y.astype(np.uint8), z.astype(np.float16)),
        lambda y, z: (y.tolist(), z.tolist()),
    ],
)
@pytest.mark.parametrize("shape", [(4, 8, 7), (3, 300, 210)])
def test_any_layout(view, shape):
    y, logits = sample(shape, 5, 1, False)
    y[y + np.arange(shape[2]) == 3] = IGNORED
    y, logits = view(y, logits)
    flat_y, probabilities, _ = flat(np.squeeze(y), np.asarray(logits), 1)
    table = fm.evaluate(y, logits, ["accuracy", "log_loss"], kind="logit", ignore_index=IGNORED)
    assert table.value("accuracy") == close(np.mean(flat_y == probabilities.argmax(1)))
    assert table.value("log_loss") == close(sk.log_loss(flat_y, probabilities))


@pytest.mark.parametrize("shape", [(2, 19, 128, 256), (4, 3000, 128)])
def test_logits_are_not_copied(shape):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=shape).astype(np.float32)
    logits = logits if len(shape) == 4 else logits.transpose(0, 2, 1).copy()[:, :-1]
    y = rng.integers(0, 19, logits[:, 0].shape if len(shape) == 4 else logits.shape[:2])
    score = partial(fm.evaluate, y, logits, ["miou", "perplexity"], kind="logit", ignore_index=3)
    score()
    tracemalloc.start()
    score()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 2


@pytest.mark.parametrize("columns", [0, 2, 3, 60])
def test_any_magnitude(columns):
    def loss(y, lead):
        logits = np.zeros((len(y), max(columns, 2)))
        logits[:, 1], logits[:, 2:] = lead, -np.inf
        given = logits + 1e4 if columns else np.array(lead)
        return fm.evaluate(y, given, "log_loss", kind="logit").value("log_loss")

    assert loss([0, 1], [2000.0, -1000.0]) == 1500
    assert loss([0, 1], [-100.0, 100.0]) == close(math.exp(-100), abs=0)
    assert loss([0, 1], [-np.inf, 0.0]) == close(math.log(2) / 2)
    assert loss([1, 0], [-np.inf, 0.0]) == math.inf


def test_saturated_logits_keep_their_order_and_curves_give_probabilities():
    y, logits = [0, 0, 1, 1], np.array([-np.inf, 50.0, 60.0, 0.0])
    table = fm.evaluate(y, logits, ["auc", "roc_curve"], kind="logit")
    assert table.value("auc") == 0.75
    assert table.value("roc_curve")[2].tolist() == [math.inf, 1.0, 1.0, 0.5, 0.0]


def test_keys_and_weights_by_sample():
    y, logits = sample((6, 4, 7), 5, 1, True)
    y[5], keys, weights = IGNORED, ["a", "b", "a", "c", "b", "gone"], np.arange(1.0, 7)
    options = {"kind": "logit", "ignore_index": IGNORED}
    table = fm.evaluate(y, logits, "logloss", by=keys, sample_weight=weights, **options)
    assert table.groups == ["a", "b", "c"]
    flat_y, probabilities, keep = flat(y[[0, 2]], logits[[0, 2]], 1)
    spread = np.broadcast_to(weights[[0, 2], None, None], keep.shape)[keep]
    expected = sk.log_loss(flat_y, probabilities, sample_weight=spread)
    assert table.value("logloss", group="a") == close(expected)
    by_place = np.broadcast_to(np.array(keys)[:, None, None], y.shape)
    again = fm.evaluate(y, logits, "logloss", by=by_place, sample_weight=weights, **options)
    assert again.to_records() == table.to_records()
    with pytest.warns(UserWarning, match="Only 5 clusters"):
        fm.bootstrap(y, logits, "logloss", cluster=range(6), n_resamples=50, rng=0, **options)
    with pytest.raises(ValueError, match="2 columns"):
        fm.bootstrap(y, logits, "logloss", cluster=np.ones((6, 2)), **options)


def test_matrices_keep_their_readings():
    y, p = np.array([[0, 1, 1], [1, 0, 0]]), np.array([[0, 1, 0], [1, 0, 0]])
    assert fm.evaluate(y, p, "accuracy").value("accuracy") == 0.5
    assert fm.evaluate(2 * y, 2 * p, "accuracy", ignore_index=-100).value("accuracy") == 5 / 6
    assert fm.evaluate(2 * y + 1, 2 * p + 1, "accuracy").value("accuracy") == 5 / 6
    assert fm.evaluate(y * 2.5, p * 2.5, "rmse").value("rmse") == close(2.5 * 0.5**0.5 / 3)
    masks = np.stack([y, y], axis=2), np.stack([p, p], axis=2)
    assert fm.evaluate(*masks, "accuracy", class_axis=1).value("accuracy") == 0.5
    with pytest.raises(ValueError, match="only 0 and 1"):
        fm.evaluate(y + 2 * np.eye(2, 3, dtype=int), p, "accuracy")


def test_missing_labels_are_not_pooled_as_tokens():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, (40, 3)).astype(float)
    scores = y + rng.normal(size=y.shape) + [0, 3, 6]
    y[rng.random(y.shape) < 0.2] = np.nan
    for metrics in ("auc", "r2", None):
        with pytest.raises(ValueError, match=r"3 columns.*flatten.*per"):
            fm.evaluate(y, scores, metrics, ignore_index=np.nan)
    with pytest.raises(ValueError, match="3 columns"):
        fm.Accumulator("auc", ignore_index=np.nan).update(y, scores)
    known, column = ~np.isnan(y), np.tile(range(3), 40)
    areas = [sk.roc_auc_score(a[k], b[k]) for a, b, k in zip(y.T, scores.T, known.T, strict=True)]
    found = fm.evaluate(y.ravel(), scores.ravel(), "auc", ignore_index=np.nan, per=column)
    assert found.value("auc") == close(np.mean(areas))
    tags = np.array([[0, 1, -100], [0, 0, 0]])
    found = fm.evaluate(tags, 0 * tags, "accuracy", ignore_index=-100, labels=range(5))
    assert found.value("accuracy") == 4 / 5


def test_one_hot_masks():
    y, logits = sample((6, 4, 7), 5, 1, False)
    masks, shares = np.moveaxis(np.eye(5)[y], -1, 1), special.softmax(logits, axis=1)
    with pytest.raises(ValueError, match=r"one-hot.*class_axis=1"):
        fm.evaluate(masks, shares, "accuracy")
    found = fm.evaluate(masks, shares, "accuracy", class_axis=1).value("accuracy")
    assert found == np.mean(y == logits.argmax(1))


def test_named_classes_and_ignored_text():
    y = pd.Series(["oak", "pad", "ash", "elm"], dtype="category")
    frame = pd.DataFrame(3 * np.eye(3)[[0, 0, 1, 1]], columns=["oak", "ash", "elm"])
    table = fm.evaluate(y, frame, "accuracy", kind="logit", ignore_index="pad")
    assert table.to_records()[0] == {"model": "model", "metric": "accuracy", "value": 2 / 3, "n": 3}


@pytest.mark.parametrize(
    ("shape", "classes", "axis"),
    [((5,), 3, 1), ((5,), 0, 0), ((5, 4, 6), 3, 1), ((5, 3, 3), 3, 1), ((5, 4, 6), 0, 0)],
)
def test_a_squeezed_last_batch(shape, classes, axis):
    y, logits = sample(shape, classes or 2, axis if classes else -1, False)
    logits, weights = logits if classes else logits[..., 1], np.arange(1.0, 6)
    options = {"kind": "logit", "class_axis": 1 if shape == (5, 3, 3) else None}
    stream = fm.Accumulator("logloss", **options).update(
        y[:4], logits[:4], sample_weight=weights[:4]
    )
    stream.update(y[4], logits[4], sample_weight=weights[4])
    whole = fm.evaluate(y, logits, "logloss", sample_weight=weights, **options)
    assert stream.result().value("logloss") == close(whole.value("logloss"))


def test_squeezed_values_and_labels():
    stream = fm.Accumulator("mae").update(1.0, np.float32(3)).update([1.0], np.array(2.0))
    assert stream.result().value("mae") == 1.5
    stream = fm.Accumulator("hamming_loss").update(np.eye(3), np.eye(3))
    assert stream.update(np.ones(3), np.zeros(3)).result().value("hamming_loss") == 0.25


def spoiled(array, value, where=(1, 2, 1, 1)):
    array = array.copy()
    array[where[: array.ndim]] = value
    return array


Y, LOGITS = sample((4, 6, 7), 5, 1, False)
BAD = {
    "NaN in row": (Y, spoiled(LOGITS, np.nan)),
    r"\+inf in row": (Y, spoiled(LOGITS, np.inf)),
    "-inf for every class": (Y, spoiled(LOGITS, -np.inf, (1,))),
    r"holds \[5\].*0 to 4.*ignore_index": (spoiled(Y, 5), LOGITS),
    r"holds \[-100\]": (spoiled(Y, -100), LOGITS),
    "one more axis": (Y, LOGITS[:, :, :5]),
    "NaN in row 2": (Y[:, 0, 0] % 2, spoiled(LOGITS[:, 0, 0, 0], np.nan, (2,))),
    "softmax or for sigmoids": (np.eye(5)[Y[0, 0]], LOGITS[0, :, 0].T),
}


@pytest.mark.parametrize("route", [each for each in TABLES if each != "groups"])
@pytest.mark.parametrize("cause", BAD)
def test_bad_logits(cause, route):
    whole = route in ("evaluate", *RESAMPLING)
    with pytest.raises(ValueError, match=cause if whole else cause.removesuffix(" 2")):
        TABLES[route](["accuracy", "log_loss"], *BAD[cause], kind="logit")


@pytest.mark.parametrize("cause", list(BAD)[:6])
def test_a_bad_batch_changes_nothing(cause):
    stream = fm.Accumulator(["miou", "log_loss"], kind="logit").update(Y, LOGITS).update(Y, LOGITS)
    with pytest.raises(ValueError, match=cause):
        stream.update(*BAD[cause])
    expected = fm.evaluate(Y, LOGITS, ["miou", "log_loss"], kind="logit").to_dict()
    assert stream.result().to_dict() == close(expected)
    assert stream.result().to_records()[0]["n"] == 2 * Y.size


def test_an_ambiguous_class_axis():
    y, logits = sample((4, 5, 5), 5, 3, False)
    with pytest.raises(ValueError, match=r"axis 1 or 3.*class_axis"):
        fm.evaluate(y, logits, "accuracy", kind="logit")
    expected = np.mean(y == logits.argmax(-1))
    assert fm.evaluate(y, logits, "accuracy", class_axis=-1).value("accuracy") == expected
    stream = fm.Accumulator("accuracy", kind="logit").update(y[:, :2, :3], logits[:, :2, :3])
    assert stream.update(y, logits).result().to_records()[0]["n"] == 124
    with pytest.raises(ValueError, match="class_axis=2"):
        fm.evaluate(Y, LOGITS, "accuracy", class_axis=2)


@pytest.mark.parametrize(
    ("metric", "options", "cause"),
    [
        ("f1", {"threshold": 0}, "probability between 0 and 1"),
        ("mse", {}, "brier_score"),
        ("f1", {"ignore_index": [1]}, "ignore_index"),
        ("f1", {"class_axis": 0.5}, "class_axis"),
        ("f1", {"exact": "no"}, "exact"),
    ],
)
def test_bad_settings(metric, options, cause):
    with pytest.raises(ValueError, match=cause):
        fm.Accumulator(metric, kind="logit", **options)


def test_all_rows_ignored():
    y = np.full_like(Y, IGNORED)
    with pytest.raises(ValueError, match="ignore_index"):
        fm.evaluate(y, LOGITS, "accuracy", kind="logit", ignore_index=IGNORED)
    stream = fm.Accumulator("accuracy", kind="logit", ignore_index=IGNORED).update(y, LOGITS)
    assert stream.update(Y, LOGITS).update(y, LOGITS).result().to_records()[0]["n"] == Y.size
