"""Plans: each takes a metric's options, and gives its needs and the formula over their states."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.catalogue import row_terms
from fastmetrics.catalogue.count_needs import ClassCounts, FullTable, truth_alone
from fastmetrics.catalogue.needs import Context, Need, objects
from fastmetrics.catalogue.rank_needs import Curves, MulticlassCheck, RankedAreas
from fastmetrics.catalogue.sum_needs import (
    BinnedGaps,
    MeanDeviance,
    MeanDeviation,
    QuantileLoss,
    TermSums,
    error_sums,
)
from fastmetrics.engines.cpu.kernels import losses
from fastmetrics.formulas import agreement, areas, rates
from fastmetrics.formulas import losses as formulas
from fastmetrics.formulas.arithmetic import divide
from fastmetrics.inputs.classes import to_label_list
from fastmetrics.inputs.options import check_choice, check_flag, check_integer, check_number
from fastmetrics.metrics.ranking import AVERAGES, check_multiclass_auc
from fastmetrics.metrics.targets import deviance_term
from fastmetrics.states.calibration import MAX_BINS
from fastmetrics.states.counts import Counts, Table
from fastmetrics.states.ranks import Areas, Curve
from fastmetrics.states.sums import Sums


class Plan(NamedTuple):
    needs: tuple[Need, ...]
    formula: Callable[..., Any]  # of the context and each need's state; gives a value a group
    trials: Callable[..., Any] | None = None  # the same for a proportion's denominator, or None


Planner = Callable[..., Plan]


def on(formula: Callable[..., Any], *needs: Need) -> Planner:
    """The usual plan: fixed needs, and options that go straight to the formula."""
    return lambda **options: Plan(needs, lambda _, *states: formula(*states, **options))


def _guarded(planner: Planner, is_wrong: Callable[..., bool], message: str) -> Planner:
    def plan(**options: Any) -> Plan:
        inner = planner(**options)

        def formula(context: Context, *states: Any) -> Any:
            if is_wrong(context, *states):
                raise ValueError(message)
            return inner.formula(context, *states)

        return inner._replace(formula=formula)

    return plan


def one_class_a_row(planner: Planner, name: str) -> Planner:
    message = f"{name} needs one class a row, not multilabel matrices."
    return _guarded(planner, lambda context, *_: context.reading.multilabel, message)


def one_output(planner: Planner, name: str) -> Planner:
    message = f"y_true has several outputs, but {name} takes one."
    return _guarded(planner, lambda _, sums, *__: sums.loss.shape[-1] > 1, message)


def share_of_rows(planner: Planner) -> Planner:
    """Marks a metric as the share of rows for which something holds."""

    def plan(**options: Any) -> Plan:
        def trials(context: Context, state: Any) -> Any:
            by_label = getattr(state, "tn", None) is not None
            return context.rows if options.get("normalize", True) and not by_label else None

        return planner(**options)._replace(trials=trials)

    return plan


def _chosen(labels: Any, context: Context) -> Any:
    return context.settings.labels if labels is None else labels


def positive_of(counts: Counts, context: Context, pos_label: Any = None) -> Any:
    if pos_label is not None or counts.tn is not None or len(counts.classes) > 2:
        return 1 if pos_label is None else pos_label  # the formula then names the real fault
    return context.settings.positive(counts.classes)


def rate(fraction: rates.Rate) -> Planner:
    def plan(
        labels: Any = None,
        pos_label: Any = None,
        average: Any = "binary",
        zero_division: Any = "warn",
    ) -> Plan:
        rates.check_averaging(average, pos_label, zero_division)
        if average == "samples":
            chosen = None if labels is None else tuple(to_label_list(labels).tolist())
            fill = "warn" if zero_division != zero_division else zero_division
            need = TermSums(row_terms.rate_by_row, (fraction, chosen, fill))
            return Plan((need,), lambda _, sums: divide(sums.loss[:, 0], sums.loss[:, 1]))

        def formula(context: Context, counts: Counts) -> Any:
            positive = positive_of(counts, context, pos_label) if average == "binary" else None
            chosen = _chosen(labels, context)
            return rates.average_rate(counts, fraction, chosen, positive, average, zero_division)

        def trials(context: Context, counts: Counts) -> Any:
            if average == "binary" and {*fraction.part, *fraction.rest} == {0, 1}:
                counts, place = rates.with_positive_class(
                    counts, positive_of(counts, context, pos_label), ""
                )
                return fraction.fraction(counts)[1][:, place]
            is_accuracy = average == "micro" and fraction in (
                rates.PRECISION,
                rates.RECALL,
                rates.F1,
            )
            whole = counts.tn is None and _chosen(labels, context) is None
            return context.rows if is_accuracy and whole else None

        return Plan((ClassCounts(),), formula, trials)

    return plan


def f_beta(beta: float, **options: Any) -> Plan:
    return rate(rates.f_beta(beta))(**options)


def likelihood_ratio(side: int) -> Planner:
    def plan(pos_label: Any = None, replace_undefined_by: Any = math.nan) -> Plan:
        def formula(context: Context, counts: Counts) -> Any:
            cells = rates.binary_cells(counts, positive_of(counts, context, pos_label))
            return agreement.likelihood_ratio(side, *cells, replace_undefined_by)

        return Plan((ClassCounts(),), formula)

    return plan


def _on_table(formula: Callable[[Table], Any], labels: Any) -> Plan:
    need = FullTable()
    return Plan(
        (need,), lambda context, table: formula(need.in_order(table, _chosen(labels, context)))
    )


def kappa(labels: Any = None, weights: str | None = None, **options: Any) -> Plan:
    if labels is None and weights is None:
        return on(agreement.kappa, ClassCounts())(**options)
    return _on_table(lambda table: agreement.table_kappa(table, weights, **options), labels)


def confusion(labels: Any = None, normalize: str | None = None) -> Plan:
    def formula(table: Table) -> Any:
        cells = agreement.normalized_table(table, normalize)
        whole = normalize is None and (cells % 1 == 0).all() and abs(cells).max() < 2**53
        return cells.astype(np.int64) if whole else cells

    return _on_table(formula, labels)


def _on_areas(
    formula: Callable[[Areas], Any], average: Any, max_fpr: float = 1.0, multi_class: Any = None
) -> Plan:
    check_choice("average", average, AVERAGES)
    if average == "samples":
        need = TermSums(row_terms.area_by_row, (multi_class is not None, max_fpr))
        return Plan((need,), lambda _, sums: row_terms.mean_unless_undefined(sums))

    def finish(context: Context, by_class: Areas, *_: Any) -> Any:
        if not context.reading.multilabel and context.reading.columns <= 2:
            return formula(by_class)[:, 0]
        if multi_class is not None and not context.reading.multilabel:
            check_multiclass_auc(multi_class, average, max_fpr, False)
            if multi_class == "ovo":
                return areas.one_versus_one(by_class, average)
        pooling = "macro" if average == "micro" else average
        return areas.average_over_classes(formula(by_class), by_class, pooling)

    mode = "pooled" if average == "micro" else "pair" if multi_class == "ovo" else "column"
    checks = (MulticlassCheck(),) if multi_class in ("ovr", "ovo") else ()
    return Plan((RankedAreas(mode, max_fpr), *checks), finish)


def roc_auc(average: Any = "macro", max_fpr: Any = None, multi_class: str = "raise") -> Plan:
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    limit = 1.0 if max_fpr is None else check_number("max_fpr", max_fpr, 0, 1, exclusive=True)
    return _on_areas(lambda each: areas.roc_area(each, limit), average, limit, multi_class)


def average_precision(average: Any = "macro") -> Plan:
    return _on_areas(areas.average_precision, average)


def curve(formula: Callable[..., Any]) -> Planner:
    def plan(**options: Any) -> Plan:
        def trace(points: Curve) -> Any:
            undefined = formula is areas.detection_errors and not points.tps[-1] * points.fps[-1]
            return math.nan if undefined else formula(points, **options)

        return Plan((Curves(),), lambda _, curves: objects([trace(points) for points in curves]))

    return plan


def brier(scale_by_half: Any = "auto") -> Plan:
    return on(formulas.mean_loss, TermSums(row_terms.brier, (scale_by_half,)))()


def d2_of_classes(need: TermSums, prior: Callable[[Counts], Any]) -> Planner:
    def formula(sums: Sums, truth: Counts) -> Any:
        return formulas.d2(sums.loss, prior(truth)[:, None], sums.rows)

    return on(formula, need, ClassCounts(truth_alone))


def top_k(k: int = 2, normalize: bool = True) -> Plan:
    check_flag("normalize", normalize)

    def formula(_: Context, sums: Sums) -> Any:
        hits = sums.loss[:, 0]
        if sums.loss.shape[1] > 1:  # see `row_terms.top_k`
            hits = np.where(sums.loss[:, 2] != 0, sums.loss[:, 1], hits)
        return divide(hits, sums.weight[:, 0]) if normalize else hits

    return Plan((TermSums(row_terms.top_k, (check_integer("k", k, 1),)),), formula)


def calibration(n_bins: int = 10) -> Plan:
    return on(formulas.calibration, BinnedGaps(check_integer("n_bins", n_bins, 1, MAX_BINS)))()


def within_rows(by_row: Callable[..., Any]) -> Planner:
    def plan(**options: Any) -> Plan:
        return on(
            formulas.mean_loss, TermSums(row_terms.listwise, (by_row, *sorted(options.items())))
        )()

    return plan


def pinball(alpha: float = 0.5, **options: Any) -> Plan:
    need = error_sums(losses.pinball, None, check_number("alpha", alpha, 0, 1))
    return on(formulas.mean_loss, need)(**options)


def d2_pinball(alpha: float = 0.5, **options: Any) -> Plan:
    alpha = check_number("alpha", alpha, 0, 1)
    needs = error_sums(losses.pinball, None, alpha), QuantileLoss(alpha)
    return on(formulas.d2_of_quantile, *needs)(**options)


def tweedie(power: float = 0) -> Plan:
    return on(formulas.mean_loss, error_sums(deviance_term(power), None, power))()


def d2_tweedie(power: float = 0) -> Plan:
    need = error_sums(deviance_term(power), losses.truth, power)
    if power == 0:
        return on(lambda sums: formulas.d2(sums.loss, sums.scatter, sums.rows), need)()
    return on(
        lambda sums, base: formulas.d2(sums.loss, base, sums.rows), need, MeanDeviance(float(power))
    )()


relative_absolute = on(
    lambda sums, baseline, **options: formulas.relative_loss(sums.loss, baseline, **options),
    MeanDeviation.moments,
    MeanDeviation(),
)
