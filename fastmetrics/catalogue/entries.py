"""One entry for each metric that tables, streams, intervals and scorers can serve."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastmetrics.catalogue import plans, row_terms
from fastmetrics.catalogue.count_needs import ClassCounts, exact_matches
from fastmetrics.catalogue.plans import Planner, on, one_class_a_row, one_output, share_of_rows
from fastmetrics.catalogue.reading import LABEL, SCORE, VALUE
from fastmetrics.catalogue.sum_needs import LargestError, MedianError, TermSums, error_sums
from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.formulas import agreement, areas, rates
from fastmetrics.formulas import losses as formulas
from fastmetrics.metrics import agreement as whole
from fastmetrics.metrics import confusion, criteria, curves, explained, lists, ranking, regression
from fastmetrics.metrics import probabilities as proba
from fastmetrics.metrics import rates as ratios

HIGHER, LOWER, NEITHER = 1, -1, 0
UNIT, SIGNED = (0.0, 1.0), (-1.0, 1.0)
FROM_ZERO, UP_TO_ONE, ANY = (0.0, math.inf), (-math.inf, 1.0), (-math.inf, math.inf)


class Metric(NamedTuple):
    function: Callable[..., Any]
    takes: str  # labels, scores or plain values
    direction: int  # which way is better; NEITHER for a table or a curve
    range: tuple[float, float]
    plan: Planner
    probabilities: bool = False  # whether scores must be probabilities

    @property
    def ranks_rows(self) -> bool:
        """Whether it ranks the items within each row."""
        return self.function.__module__ == lists.__name__


_COUNTS, _MATCHES = ClassCounts(), ClassCounts(exact_matches)
_SQUARES, _SQUARED_LOGS = error_sums(losses.squared), error_sums(losses.squared_log)
_SCATTER = error_sums(losses.squared, losses.truth)
_RESIDUALS = error_sums(losses.squared, losses.residual)
_RELATIVE = error_sums(losses.relative, None, regression.RELATIVE_FLOOR)
_LOG_LOSS, _FULL_BRIER = TermSums(row_terms.log_loss), TermSums(row_terms.brier, (False,))

# fmt: off
_ENTRIES = [
    Metric(whole.accuracy_score, LABEL, HIGHER, UNIT,
           share_of_rows(on(agreement.accuracy, _MATCHES))),
    Metric(whole.zero_one_loss, LABEL, LOWER, UNIT,
           share_of_rows(on(agreement.error_rate, _MATCHES))),
    Metric(whole.hamming_loss, LABEL, LOWER, UNIT,
           share_of_rows(on(agreement.hamming, _COUNTS))),
    Metric(whole.balanced_accuracy_score, LABEL, HIGHER, UNIT,
           one_class_a_row(on(agreement.balanced_accuracy, _COUNTS), "Balanced accuracy")),
    Metric(whole.matthews_corrcoef, LABEL, HIGHER, SIGNED,
           one_class_a_row(on(agreement.matthews, _COUNTS), "Matthews' coefficient")),
    Metric(whole.cohen_kappa_score, LABEL, HIGHER, SIGNED, one_class_a_row(plans.kappa, "Kappa")),
    Metric(whole.positive_likelihood_ratio, LABEL, HIGHER, FROM_ZERO, plans.likelihood_ratio(0)),
    Metric(whole.negative_likelihood_ratio, LABEL, LOWER, FROM_ZERO, plans.likelihood_ratio(1)),
    Metric(ratios.precision_score, LABEL, HIGHER, UNIT, plans.rate(rates.PRECISION)),
    Metric(ratios.recall_score, LABEL, HIGHER, UNIT, plans.rate(rates.RECALL)),
    Metric(ratios.f1_score, LABEL, HIGHER, UNIT, plans.rate(rates.F1)),
    Metric(ratios.fbeta_score, LABEL, HIGHER, UNIT, plans.f_beta),
    Metric(ratios.jaccard_score, LABEL, HIGHER, UNIT, plans.rate(rates.JACCARD)),
    Metric(ratios.specificity_score, LABEL, HIGHER, UNIT, plans.rate(rates.SPECIFICITY)),
    Metric(ratios.false_positive_rate, LABEL, LOWER, UNIT, plans.rate(rates.FALSE_POSITIVE_RATE)),
    Metric(ratios.negative_predictive_value, LABEL, HIGHER, UNIT,
           plans.rate(rates.NEGATIVE_PREDICTIVE_VALUE)),
    Metric(confusion.confusion_matrix, LABEL, NEITHER, ANY, plans.confusion),

    Metric(ranking.roc_auc_score, SCORE, HIGHER, UNIT, plans.roc_auc),
    Metric(ranking.average_precision_score, SCORE, HIGHER, UNIT, plans.average_precision),
    Metric(curves.roc_curve, SCORE, NEITHER, ANY, plans.curve(areas.roc)),
    Metric(curves.precision_recall_curve, SCORE, NEITHER, ANY, plans.curve(areas.precision_recall)),
    Metric(curves.det_curve, SCORE, NEITHER, ANY, plans.curve(areas.detection_errors)),
    Metric(curves.confusion_matrix_at_thresholds, SCORE, NEITHER, ANY,
           plans.curve(areas.counts_at_thresholds)),
    Metric(proba.hinge_loss, SCORE, LOWER, FROM_ZERO,
           on(formulas.mean_loss, TermSums(row_terms.hinge))),
    Metric(proba.top_k_accuracy_score, SCORE, HIGHER, UNIT, share_of_rows(plans.top_k)),
    Metric(proba.log_loss, SCORE, LOWER, FROM_ZERO, on(formulas.mean_loss, _LOG_LOSS), True),
    Metric(proba.brier_score_loss, SCORE, LOWER, (0.0, 2.0), plans.brier, True),
    Metric(proba.calibration_error, SCORE, LOWER, UNIT, plans.calibration, True),
    Metric(proba.d2_log_loss_score, SCORE, HIGHER, UP_TO_ONE,
           plans.d2_of_classes(_LOG_LOSS, formulas.prior_log_loss), True),
    Metric(proba.d2_brier_score, SCORE, HIGHER, UP_TO_ONE,
           plans.d2_of_classes(_FULL_BRIER, formulas.prior_brier), True),

    Metric(lists.coverage_error, VALUE, LOWER, FROM_ZERO, plans.within_rows(lists.coverage_by_row)),
    Metric(lists.label_ranking_average_precision_score, VALUE, HIGHER, UNIT,
           plans.within_rows(lists.precision_by_row)),
    Metric(lists.label_ranking_loss, VALUE, LOWER, UNIT,
           plans.within_rows(lists.ranking_errors_by_row)),
    Metric(lists.dcg_score, VALUE, HIGHER, ANY, plans.within_rows(lists.dcg_by_row)),
    Metric(lists.ndcg_score, VALUE, HIGHER, UNIT, plans.within_rows(lists.ndcg_by_row)),

    Metric(regression.mean_squared_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.mean_loss, _SQUARES)),
    Metric(regression.root_mean_squared_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.root_mean_loss, _SQUARES)),
    Metric(regression.mean_absolute_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.mean_loss, error_sums(losses.absolute))),
    Metric(regression.mean_absolute_percentage_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.mean_loss, _RELATIVE)),
    Metric(regression.mean_squared_log_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.mean_loss, _SQUARED_LOGS)),
    Metric(regression.root_mean_squared_log_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.root_mean_loss, _SQUARED_LOGS)),
    Metric(regression.mean_pinball_loss, VALUE, LOWER, FROM_ZERO, plans.pinball),
    Metric(regression.median_absolute_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.combine, MedianError())),
    Metric(regression.max_error, VALUE, LOWER, FROM_ZERO, on(lambda x: x, LargestError())),
    Metric(regression.mean_tweedie_deviance, VALUE, LOWER, FROM_ZERO,
           one_output(plans.tweedie, "a deviance")),
    Metric(regression.mean_poisson_deviance, VALUE, LOWER, FROM_ZERO,
           one_output(lambda: plans.tweedie(1), "a deviance")),
    Metric(regression.mean_gamma_deviance, VALUE, LOWER, FROM_ZERO,
           one_output(lambda: plans.tweedie(2), "a deviance")),
    Metric(explained.r2_score, VALUE, HIGHER, UP_TO_ONE, on(formulas.r2, _SCATTER)),
    Metric(explained.explained_variance_score, VALUE, HIGHER, UP_TO_ONE,
           on(formulas.explained_variance, _SCATTER, _RESIDUALS)),
    Metric(explained.relative_squared_error, VALUE, LOWER, FROM_ZERO,
           on(formulas.relative_squared, _SCATTER)),
    Metric(explained.relative_absolute_error, VALUE, LOWER, FROM_ZERO, plans.relative_absolute),
    Metric(explained.d2_tweedie_score, VALUE, HIGHER, UP_TO_ONE,
           one_output(plans.d2_tweedie, "a deviance")),
    Metric(explained.d2_pinball_score, VALUE, HIGHER, UP_TO_ONE, plans.d2_pinball),
    Metric(explained.d2_absolute_error_score, VALUE, HIGHER, UP_TO_ONE, plans.d2_pinball),
    Metric(criteria.adjusted_r2_score, VALUE, HIGHER, UP_TO_ONE,
           on(formulas.adjusted_r2, _SCATTER)),
    Metric(criteria.aic, VALUE, LOWER, ANY, one_output(on(formulas.akaike, _SQUARES), "AIC")),
    Metric(criteria.bic, VALUE, LOWER, ANY, one_output(on(formulas.bayesian, _SQUARES), "BIC")),
    Metric(criteria.mallows_cp, VALUE, LOWER, ANY,
           one_output(on(formulas.mallows, _SQUARES), "Mallows' Cp")),
]
# fmt: on

CATALOGUE = {entry.function.__name__: entry for entry in _ENTRIES}
