"""One table of every metric with its options, and seeded data of each kind that metrics take."""

import functools
import inspect
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import fastmetrics as fm
from fastmetrics.metrics.definition import METRICS

RETRIEVAL = ("reciprocal_rank", "mean_average_precision")  # where -inf means "not retrieved"


def _exact(values):
    """Rounded so that every float type holds them, and scores tie."""
    return np.round(values * 16) / 16


def make(kind, rows, seed=0, coarse=False):
    """Truth and predictions. Every class occurs in the first eight rows."""
    rng = np.random.default_rng([seed, rows])
    rounded = _exact if coarse else np.asarray
    classes = 2 if kind in ("binary", "scores", "probabilities") else 4
    y = rng.integers(0, classes, rows)
    y[:8] = np.arange(8)[:rows] % classes
    marks = 1 * (rng.random((rows, 4)) < 0.4)
    marks[np.arange(rows), y], marks[np.arange(rows), (y + 1) % 4] = 1, 0
    if kind in ("binary", "classes"):
        return y, np.where(rng.random(rows) < 0.6, y, rng.integers(0, classes, rows))
    if kind == "scores":
        return y, rounded(rng.normal(size=rows) + y - 0.5)
    if kind == "probabilities":
        return y, rounded(0.1 + 0.6 * rng.random(rows) + 0.2 * y)
    if kind in ("matrix", "marked matrix"):
        shares = rng.multinomial(12, [0.25] * 4, rows) + 1 if coarse else rng.random((rows, 4))
        return (y if kind == "matrix" else marks), shares / shares.sum(axis=1, keepdims=True)
    if kind == "multilabel":
        return marks, np.where(rng.random(marks.shape) < 0.7, marks, 1 - marks)
    if kind in ("label scores", "gains"):
        truth = marks if kind == "label scores" else marks * rng.integers(0, 4, marks.shape)
        return truth, _exact(rng.normal(size=marks.shape) + marks)
    y = rng.gamma(4, size=rows if kind == "values" else (rows, 3)) + 1
    return rounded(y), rounded(y * rng.uniform(0.6, 1.3, y.shape))


def make_weights(rows, seed=0):
    """Fractional, and zero in some rows after the first eight."""
    rng = np.random.default_rng([seed, rows, 1])
    return rng.uniform(0.5, 2, rows) * ((rng.random(rows) < 0.9) | (np.arange(rows) < 8))


class Case(NamedTuple):
    name: str
    kind: str
    options: dict

    def __str__(self):
        return "-".join([self.name, self.kind, *(f"{k}={v}" for k, v in self.options.items())])

    @property
    def function(self):
        return getattr(fm, self.name, None) or METRICS[self.name].function

    @property
    def metric(self):
        return functools.partial(self.function, **self.options)

    @property
    def weighs(self):
        weighted = "sample_weight" in inspect.signature(self.function).parameters
        return weighted and self.options.get("multi_class") != "ovo"

    def __call__(self, y, p, weights=None):
        return self.metric(y, p) if weights is None else self.metric(y, p, sample_weight=weights)


def _cases():
    def add(names, kinds, *variants):
        for name in names.split():
            for kind in kinds.split(", "):
                yield from (Case(name, kind, options) for options in variants or [{}])

    def vary(option, *values, **fixed):
        return [{option: value, **fixed} for value in values]

    averages, silent = ("micro", "macro", "weighted", None), {"zero_division": 0}
    rates = "precision_score recall_score f1_score jaccard_score specificity_score"
    rates += " false_positive_rate negative_predictive_value false_negative_rate"
    yield from add(rates, "binary", *vary("pos_label", 1, 0, **silent))
    yield from add(rates, "classes", *vary("average", *averages, **silent))
    yield from add(rates, "classes", {"average": "macro", "labels": [3, 9, 1], "zero_division": 1})
    yield from add(rates, "multilabel", *vary("average", "macro", "micro", "samples", **silent))
    yield from add("fbeta_score", "classes", *vary("beta", 0.5, 3, average="macro", **silent))
    yield from add("accuracy_score zero_one_loss hamming_loss", "binary, classes, multilabel")
    yield from add("accuracy_score", "classes", {"normalize": False})
    yield from add("balanced_accuracy_score", "classes", *vary("adjusted", False, True))
    yield from add("matthews_corrcoef cohen_kappa_score confusion_matrix", "binary, classes")
    yield from add("cohen_kappa_score", "classes", *vary("weights", "linear", "quadratic"))
    yield from add("cohen_kappa_score confusion_matrix", "classes", {"labels": [3, 9, 0, 1]})
    yield from add("confusion_matrix", "classes", *vary("normalize", "true", "pred", "all"))
    yield from add("binary_counts positive_likelihood_ratio negative_likelihood_ratio", "binary")
    yield from add("selection_rate base_rate", "binary", *vary("pos_label", 1, 0))

    areas = "roc_auc_score average_precision_score"
    yield from add(
        f"{areas} precision_recall_curve det_curve confusion_matrix_at_thresholds", "scores"
    )
    yield from add("roc_curve", "scores", {"drop_intermediate": False})
    yield from add("roc_auc_score", "scores, label scores", {"max_fpr": 0.3})
    yield from add("roc_auc_score", "matrix", *vary("average", *averages, multi_class="ovr"))
    yield from add(
        "roc_auc_score", "matrix", *vary("average", "macro", "weighted", multi_class="ovo")
    )
    yield from add("average_precision_score", "matrix", *vary("average", *averages))
    yield from add(areas, "label scores", *vary("average", *averages, "samples"))
    yield from add("gini_score ks_score", "scores")
    yield from add("gains_table", "scores", *vary("n_bins", 10, 3))
    yield from add("recall_at_fpr", "scores", *vary("max_fpr", 0.25, 0))
    yield from add("precision_at_recall", "scores", *vary("min_recall", 0.75, 0))
    yield from add("precision_at_top recall_at_top lift_at_top", "scores", *vary("top", 0.3, 7))
    yield from add("mean_prediction calibration_ratio", "probabilities, values")
    proper = "normalized_entropy log_loss brier_score_loss d2_log_loss_score d2_brier_score"
    yield from add(proper, "probabilities, matrix, marked matrix")
    yield from add("log_loss", "probabilities", {"normalize": False})
    yield from add("perplexity", "probabilities, matrix")
    yield from add("brier_score_loss", "probabilities, matrix", *vary("scale_by_half", True, False))
    yield from add("calibration_error", "probabilities, matrix", *vary("n_bins", 10, 16))
    yield from add("calibration_error", "probabilities, matrix", {"strategy": "quantile"})
    yield from add("hinge_loss", "scores, matrix")
    yield from add("top_k_accuracy_score", "scores, probabilities, matrix", {"k": 1})
    yield from add("top_k_accuracy_score", "matrix", {"k": 2})
    yield from add(
        "coverage_error label_ranking_average_precision_score label_ranking_loss", "label scores"
    )
    yield from add("dcg_score ndcg_score", "gains", {}, {"k": 2})
    yield from add(" ".join(RETRIEVAL), "label scores", {}, {"k": 2})
    yield from add("dcg_score", "gains", {"log_base": 10})

    by_output = """mean_squared_error root_mean_squared_error mean_absolute_error r2_score
        mean_absolute_percentage_error mean_squared_log_error root_mean_squared_log_error
        median_absolute_error explained_variance_score relative_squared_error
        relative_absolute_error d2_absolute_error_score weighted_absolute_percentage_error
        symmetric_mean_absolute_percentage_error mean_error"""
    yield from add(by_output, "values, outputs")
    yield from add(by_output, "outputs", *vary("multioutput", "raw_values", [1, 0, 3]))
    yield from add(
        "r2_score explained_variance_score", "outputs", {"multioutput": "variance_weighted"}
    )
    yield from add(
        "mean_pinball_loss d2_pinball_score", "values, outputs", *vary("alpha", 0.1, 0.75)
    )
    yield from add(
        "mean_tweedie_deviance d2_tweedie_score", "values", *vary("power", -1.5, 0, 1, 1.5, 2, 3)
    )
    yield from add("mean_poisson_deviance mean_gamma_deviance max_error sums_of_squares", "values")
    yield from add("pearson_correlation spearman_correlation", "values")
    yield from add("adjusted_r2_score aic bic", "values", {"n_features": 2})
    yield from add(
        "mallows_cp",
        "values",
        *vary("scale", "risk", "classical", n_features=2, noise_variance=0.5),
    )


CASES = list(_cases())
CATALOGUED = [case for case in CASES if case.name in METRICS]
# One case for each metric and kind of data.
BASIC = list({(case.name, case.kind): case for case in reversed(CASES)}.values())


def assert_close(actual, expected, tolerance=1e-12):
    """Relative, or absolute below 1. Tuples are compared part by part."""
    if isinstance(expected, tuple):
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted, tolerance)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_close(tuple(actual.values()), tuple(expected.values()), tolerance)
    elif expected is None or isinstance(expected, str):
        assert actual == expected
    else:
        actual, expected = np.asarray(actual, float), np.asarray(expected, float)
        assert actual.shape == expected.shape
        scale = np.maximum(1, np.abs(np.nan_to_num(expected, posinf=1, neginf=1)))
        np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)


def untied(case, p):
    """Scores on which the plain top k breaks ties as tables do."""
    if case.name != "top_k_accuracy_score":
        return p
    return p + 1e-9 if p.ndim == 1 else p - 1e-9 * np.arange(p.shape[1])


WITH_A_GAP = [
    [0, None, 1],
    [0, pd.NA, 1],
    np.ma.masked_array([0, 1, 1], [0, 1, 0]),
    pd.Series([0, None, 1], dtype="Int64"),
    pd.Series([0, None, 1], dtype="category"),
    pd.Series([0, None, 1], dtype="int64[pyarrow]"),
    pl.Series([0, None, 1]),
    pa.array([0, None, 1]),
    pa.array([0, None, 1]).dictionary_encode(null_encoding="encode"),
]

BAD_OPTIONS = [
    (fm.f1_score, {"average": "mean"}),
    (fm.f1_score, {"zero_division": 2}),
    (fm.fbeta_score, {"beta": -1}),
    (fm.accuracy_score, {"normalize": "yes"}),
    (fm.cohen_kappa_score, {"weights": "cubic"}),
    (fm.roc_auc_score, {"max_fpr": 0}),
    (fm.top_k_accuracy_score, {"k": 0}),
    (fm.mean_squared_error, {"multioutput": "variance_weighted"}),
    (fm.mean_pinball_loss, {"alpha": 2}),
    (fm.mean_tweedie_deviance, {"power": 0.5}),
    (fm.calibration_error, {"n_bins": 2.5}),
    (fm.aic, {"n_features": -1}),
]
