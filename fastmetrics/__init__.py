"""scikit-learn's metrics on compiled, threaded kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from fastmetrics.engines.threads import get_num_threads, set_num_threads
from fastmetrics.errors import InvalidArgumentError
from fastmetrics.metrics.agreement import (
    accuracy_score,
    balanced_accuracy_score,
    class_likelihood_ratios,
    cohen_kappa_score,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from fastmetrics.metrics.calibration import (
    calibration_error,
    calibration_ratio,
    gains_table,
    mean_prediction,
)
from fastmetrics.metrics.confusion import (
    binary_counts,
    confusion_matrix,
    multilabel_confusion_matrix,
)
from fastmetrics.metrics.correlations import pearson_correlation, spearman_correlation
from fastmetrics.metrics.criteria import adjusted_r2_score, aic, bic, mallows_cp, sums_of_squares
from fastmetrics.metrics.curves import (
    auc,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from fastmetrics.metrics.cuts import (
    gini_score,
    ks_score,
    lift_at_top,
    precision_at_recall,
    precision_at_top,
    recall_at_fpr,
    recall_at_top,
)
from fastmetrics.metrics.explained import (
    d2_absolute_error_score,
    d2_pinball_score,
    d2_tweedie_score,
    explained_variance_score,
    r2_score,
    relative_absolute_error,
    relative_squared_error,
)
from fastmetrics.metrics.lists import (
    coverage_error,
    dcg_score,
    label_ranking_average_precision_score,
    label_ranking_loss,
    ndcg_score,
)
from fastmetrics.metrics.places import hinge_loss, top_k_accuracy_score
from fastmetrics.metrics.probabilities import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    log_loss,
    normalized_entropy,
    perplexity,
)
from fastmetrics.metrics.ranking import average_precision_score, roc_auc_score
from fastmetrics.metrics.rates import (
    base_rate,
    f1_score,
    false_negative_rate,
    false_positive_rate,
    fbeta_score,
    jaccard_score,
    negative_predictive_value,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    selection_rate,
    specificity_score,
)
from fastmetrics.metrics.regression import (
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_error,
    mean_gamma_deviance,
    mean_pinball_loss,
    mean_poisson_deviance,
    mean_squared_error,
    mean_squared_log_error,
    mean_tweedie_deviance,
    median_absolute_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
    symmetric_mean_absolute_percentage_error,
    weighted_absolute_percentage_error,
)
from fastmetrics.metrics.report import classification_report
from fastmetrics.metrics.retrieval import mean_average_precision, reciprocal_rank

__version__ = "0.2.0"

# Names that load on first use, with their modules.
_LAZY = {
    "Accumulator": "evaluation.accumulator",
    "evaluate": "evaluation.evaluate",
    "get_metric_names": "evaluation.names",
    "Results": "evaluation.results",
    "bootstrap": "inference.bootstrap",
    "compare": "inference.compare",
    "delong_interval": "inference.classical",
    "delong_test": "inference.classical",
    "mcnemar_test": "inference.classical",
    "BiasVariance": "inference.decomposition",
    "bias_variance": "inference.decomposition",
    "bias_variance_decomp": "inference.refitting",
    "Comparisons": "inference.tables",
    "from_counts": "metrics.own",
    "from_function": "metrics.own",
    "mean_of": "metrics.own",
    "ratio_of": "metrics.own",
    "for_lightgbm": "tuning.boosters",
    "for_xgboost": "tuning.boosters",
    "Leaderboard": "leaderboards.board",
    "leaderboard": "leaderboards.leaderboard",
    "warmup": "precompile",
    "diagnose": "tuning.diagnosis",
    "get_scorer": "tuning.scorers",
    "get_scorer_names": "tuning.scorers",
    "get_scorers": "tuning.scorers",
    "metric_at_thresholds": "tuning.sweep",
    "best_threshold": "tuning.thresholds",
    "Diagnosis": "tuning.verdicts",
}

if TYPE_CHECKING:
    from fastmetrics.evaluation.accumulator import Accumulator
    from fastmetrics.evaluation.evaluate import evaluate
    from fastmetrics.evaluation.names import get_metric_names
    from fastmetrics.evaluation.results import Results
    from fastmetrics.inference.bootstrap import bootstrap
    from fastmetrics.inference.classical import delong_interval, delong_test, mcnemar_test
    from fastmetrics.inference.compare import compare
    from fastmetrics.inference.decomposition import BiasVariance, bias_variance
    from fastmetrics.inference.refitting import bias_variance_decomp
    from fastmetrics.inference.tables import Comparisons
    from fastmetrics.leaderboards.board import Leaderboard
    from fastmetrics.leaderboards.leaderboard import leaderboard
    from fastmetrics.metrics.own import from_counts, from_function, mean_of, ratio_of
    from fastmetrics.precompile import warmup
    from fastmetrics.tuning.boosters import for_lightgbm, for_xgboost
    from fastmetrics.tuning.diagnosis import diagnose
    from fastmetrics.tuning.scorers import get_scorer, get_scorer_names, get_scorers
    from fastmetrics.tuning.sweep import metric_at_thresholds
    from fastmetrics.tuning.thresholds import best_threshold
    from fastmetrics.tuning.verdicts import Diagnosis

__all__ = [
    "Accumulator",
    "BiasVariance",
    "Comparisons",
    "Diagnosis",
    "InvalidArgumentError",
    "Leaderboard",
    "Results",
    "accuracy_score",
    "adjusted_r2_score",
    "aic",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "base_rate",
    "best_threshold",
    "bias_variance",
    "bias_variance_decomp",
    "bic",
    "binary_counts",
    "bootstrap",
    "brier_score_loss",
    "calibration_error",
    "calibration_ratio",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "compare",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "coverage_error",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "dcg_score",
    "delong_interval",
    "delong_test",
    "det_curve",
    "diagnose",
    "evaluate",
    "explained_variance_score",
    "f1_score",
    "false_negative_rate",
    "false_positive_rate",
    "fbeta_score",
    "for_lightgbm",
    "for_xgboost",
    "from_counts",
    "from_function",
    "gains_table",
    "get_metric_names",
    "get_num_threads",
    "get_scorer",
    "get_scorer_names",
    "get_scorers",
    "gini_score",
    "hamming_loss",
    "hinge_loss",
    "jaccard_score",
    "ks_score",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "leaderboard",
    "lift_at_top",
    "log_loss",
    "mallows_cp",
    "matthews_corrcoef",
    "max_error",
    "mcnemar_test",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_average_precision",
    "mean_error",
    "mean_gamma_deviance",
    "mean_of",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_prediction",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "metric_at_thresholds",
    "multilabel_confusion_matrix",
    "ndcg_score",
    "negative_predictive_value",
    "normalized_entropy",
    "pearson_correlation",
    "perplexity",
    "precision_at_recall",
    "precision_at_top",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "ratio_of",
    "recall_at_fpr",
    "recall_at_top",
    "recall_score",
    "reciprocal_rank",
    "relative_absolute_error",
    "relative_squared_error",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "selection_rate",
    "set_num_threads",
    "spearman_correlation",
    "specificity_score",
    "sums_of_squares",
    "symmetric_mean_absolute_percentage_error",
    "top_k_accuracy_score",
    "warmup",
    "weighted_absolute_percentage_error",
    "zero_one_loss",
]


def __getattr__(name: str) -> Any:
    """Load a heavy part, or forward a public name of `sklearn.metrics` that has no twin here."""
    if name in _LAZY:
        globals()[name] = getattr(importlib.import_module(f"fastmetrics.{_LAZY[name]}"), name)
        return globals()[name]
    if name in ("plot", "report"):
        return importlib.import_module(f"fastmetrics.{name}")
    if not name.startswith("_"):
        import sklearn.metrics

        if name in (*sklearn.metrics.__all__, "pairwise"):
            return getattr(sklearn.metrics, name)
    raise AttributeError(f"module 'fastmetrics' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
