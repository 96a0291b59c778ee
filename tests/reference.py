"""Each metric straight from its definition, with exactly rounded sums. Imports nothing of ours.

Every function takes arrays of truth, predictions and weights, and the options that cases use.
"""

import itertools
import math

import numpy as np


def total(values):
    return math.fsum(np.ravel(values).tolist())


def mean(values, w):
    return total(values * w) / total(w)


def centred(values, w):
    for _ in range(3):  # each round removes what rounding left of the mean
        values = values - mean(values, w)
    return values


# ---- Labels ----


def cells(y, p, w, label):
    """tp, fp, fn, tn of one class, or of one column of a multilabel matrix."""
    true, predicted = (
        (y[:, label] == 1, p[:, label] == 1) if y.ndim == 2 else (y == label, p == label)
    )
    return np.array(
        [total(w[(true == a) & (predicted == b)]) for a, b in ((1, 1), (0, 1), (1, 0), (0, 0))]
    )


def classes(y, p):
    return range(y.shape[1]) if y.ndim == 2 else np.union1d(y, p)


def rate(fraction):
    def metric(y, p, w, average="binary", labels=None, pos_label=1, zero_division=0, **options):
        def value(*counts):
            top, bottom = fraction(*counts, **options)
            return np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), zero_division)

        if average == "binary":
            return value(*cells(y, p, w, pos_label))
        if average == "samples":
            return mean(
                value(
                    *(
                        ((y == a) & (p == b)).sum(axis=1)
                        for a, b in ((1, 1), (0, 1), (1, 0), (0, 0))
                    )
                ),
                w,
            )
        table = np.array([cells(y, p, w, label) for label in labels or classes(y, p)])
        if average == "micro":
            return value(*table.sum(axis=0))
        shares = table[:, 0] + table[:, 2] if average == "weighted" else np.ones(len(table))
        return value(*table.T) if average is None else mean(value(*table.T), shares)

    return metric


precision_score = rate(lambda tp, fp, fn, tn: (tp, tp + fp))
recall_score = rate(lambda tp, fp, fn, tn: (tp, tp + fn))
f1_score = rate(lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn))
fbeta_score = rate(
    lambda tp, fp, fn, tn, beta: ((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)
)
jaccard_score = rate(lambda tp, fp, fn, tn: (tp, tp + fp + fn))
specificity_score = rate(lambda tp, fp, fn, tn: (tn, tn + fp))
false_positive_rate = rate(lambda tp, fp, fn, tn: (fp, tn + fp))
negative_predictive_value = rate(lambda tp, fp, fn, tn: (tn, tn + fn))


def binary_counts(y, p, w):
    return tuple(cells(y, p, w, 1))


def confusion_matrix(y, p, w, labels=None, normalize=None):
    labels = labels or classes(y, p)
    table = np.array(
        [[total(own) for own in (w[y == a][p[y == a] == b] for b in labels)] for a in labels]
    )
    if normalize is None:
        return table
    sums = table.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return table / np.where(sums == 0, 1, sums)


def accuracy_score(y, p, w, normalize=True):
    right = (y == p).reshape(len(y), -1).all(axis=1)
    return mean(right, w) if normalize else total(right * w)


def zero_one_loss(y, p, w):
    return 1 - accuracy_score(y, p, w)


def hamming_loss(y, p, w):
    return mean((y != p).reshape(len(y), -1).mean(axis=1), w)


def balanced_accuracy_score(y, p, w, adjusted=False):
    present = list(np.unique(y[w > 0]))
    score, chance = recall_score(y, p, w, "macro", present), 1 / len(present)
    return (score - chance) / (1 - chance) if adjusted else score


def matthews_corrcoef(y, p, w):
    def covariance(a, b):
        return sum(
            total(w * centred(1.0 * (a == c), w) * centred(1.0 * (b == c), w))
            for c in classes(y, p)
        )

    return covariance(y, p) / math.sqrt(covariance(y, y) * covariance(p, p))


def cohen_kappa_score(y, p, w, weights=None, labels=None):
    table = confusion_matrix(y, p, w, labels, "all")
    apart = abs(np.subtract.outer(np.arange(len(table)), np.arange(len(table))))
    cost = {None: apart > 0, "linear": apart, "quadratic": apart**2}[weights]
    return 1 - total(cost * table) / total(cost * np.outer(table.sum(axis=1), table.sum(axis=0)))


def positive_likelihood_ratio(y, p, w):
    return recall_score(y, p, w) / false_positive_rate(y, p, w)


def negative_likelihood_ratio(y, p, w):
    return (1 - recall_score(y, p, w)) / specificity_score(y, p, w)


# ---- Scores ----


def running(values):
    """Cumulative sums without drift: the coarse part adds exactly, and the rest is tiny."""
    coarse = np.round(values * 2**20) / 2**20
    return coarse.cumsum() + (values - coarse).cumsum()


def confusion_matrix_at_thresholds(y, s, w):
    y, s, w = (each[w > 0][np.argsort(-s[w > 0], kind="stable")] for each in (y, s, w))
    ends = np.append(s[1:] != s[:-1], True)
    tps, fps = running(w * (y == 1))[ends], running(w * (y != 1))[ends]
    return fps[-1] - fps, fps, tps[-1] - tps, tps, s[ends]


def roc_curve(y, s, w, drop_intermediate):
    _, fps, _, tps, thresholds = confusion_matrix_at_thresholds(y, s, w)
    return np.append(0, fps / fps[-1]), np.append(0, tps / tps[-1]), np.append(np.inf, thresholds)


def precision_recall_curve(y, s, w):
    _, fps, _, tps, thresholds = (each[::-1] for each in confusion_matrix_at_thresholds(y, s, w))
    return np.append(tps / (tps + fps), 1), np.append(tps / tps[0], 0), thresholds


def det_curve(y, s, w):
    fpr, tpr, thresholds = roc_curve(y, s, w, False)
    points = slice(np.flatnonzero(fpr == 0)[-1], np.flatnonzero(tpr == 1)[0] + 1)
    return fpr[points][::-1], 1 - tpr[points][::-1], thresholds[points][::-1]


def _averaged(binary, y, s, w, average):
    if s.ndim == 1:
        return binary(y, s, w)
    marks = y if y.ndim == 2 else 1 * (y[:, None] == np.unique(y))
    if average == "micro":
        return binary(marks.ravel(), s.ravel(), np.repeat(w, s.shape[1]))
    if average == "samples":
        return mean(
            np.array([binary(a, b, np.ones(len(a))) for a, b in zip(marks, s, strict=True)]), w
        )
    values = np.array([binary(a, b, w) for a, b in zip(marks.T, s.T, strict=True)])
    shares = w @ marks if average == "weighted" else np.ones(len(values))
    return values if average is None else mean(values, shares)


def roc_auc_score(y, s, w, average="macro", max_fpr=1.0, multi_class=None):
    def binary(y, s, w):
        fpr, tpr, _ = roc_curve(y, s, w, False)
        inside = fpr < max_fpr
        last = inside.sum() - 1
        edge = np.interp(max_fpr, fpr[last : last + 2], tpr[last : last + 2])
        fpr, tpr = np.append(fpr[inside], max_fpr), np.append(tpr[inside], edge)
        area, least = total(np.diff(fpr) * (tpr[1:] + tpr[:-1]) / 2), max_fpr**2 / 2
        return (1 + (area - least) / (max_fpr - least)) / 2

    if multi_class != "ovo":
        return _averaged(binary, y, s, w, average)
    pairs = [(a, (y == a) | (y == b)) for a, b in itertools.permutations(range(s.shape[1]), 2)]
    values = np.array([binary(y[rows] == a, s[rows, a], w[rows]) for a, rows in pairs])
    return mean(
        values, np.array([total(w[rows]) if average == "weighted" else 1 for _, rows in pairs])
    )


def average_precision_score(y, s, w, average="macro"):
    def binary(y, s, w):
        precision, recall, _ = precision_recall_curve(y, s, w)
        return total(-np.diff(recall) * precision[:-1])

    return _averaged(binary, y, s, w, average)


def _marks_and_matrix(y, s):
    s = np.column_stack((1 - s, s)) if s.ndim == 1 else s
    return (y if y.ndim == 2 else 1.0 * (y[:, None] == np.arange(s.shape[1]))), s


def log_loss(y, s, w, normalize=True):
    marks, s = _marks_and_matrix(y, s)
    losses = -(marks * np.log(np.clip(s, 2.0**-52, 1 - 2.0**-52))).sum(axis=1)
    return mean(losses, w) if normalize else total(losses * w)


def brier_score_loss(y, s, w, scale_by_half="auto"):
    marks, s = _marks_and_matrix(y, s)
    halved = s.shape[1] == 2 if scale_by_half == "auto" else scale_by_half
    return mean(((marks - s) ** 2).sum(axis=1), w) / (2 if halved else 1)


def _against_shares(loss):
    def metric(y, s, w):
        marks, matrix = _marks_and_matrix(y, s)
        shares = np.array([mean(column, w) for column in marks.T])
        return 1 - loss(y, s, w) / loss(y, np.broadcast_to(shares, matrix.shape), w)

    return metric


d2_log_loss_score, d2_brier_score = _against_shares(log_loss), _against_shares(brier_score_loss)


def calibration_error(y, s, w, n_bins=10, strategy="uniform"):
    if strategy == "quantile":
        y, s = (y, s) if s.ndim == 1 else (1 * (s.argmax(axis=1) == y), s.max(axis=1))
        rows, positives, _, scores, *_ = gains_table(y, s, w, n_bins)
        return total(abs(positives - rows * scores)) / total(w)
    y, s = (y, s) if s.ndim == 1 else (s.argmax(axis=1) == y, s.max(axis=1))
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, s)
    return sum(abs(total((w * (y - s))[bins == b])) for b in range(n_bins)) / total(w)


def hinge_loss(y, s, w):
    if s.ndim == 1:
        return mean(np.maximum(0, 1 - np.where(y == 1, s, -s)), w)
    marks = _marks_and_matrix(y, s)[0] == 1
    return mean(np.maximum(0, 1 - s[marks] + np.where(marks, -np.inf, s).max(axis=1)), w)


def top_k_accuracy_score(y, s, w, k=2):
    if s.ndim == 1:
        return mean((s > (0.5 if 0 <= s.min() <= s.max() <= 1 else 0)) == y, w)
    return mean((np.argsort(s, axis=1, kind="stable")[:, -k:] == y[:, None]).any(axis=1), w)


# ---- Within rows: at_least[row, i, j] says that item j scores at least as high as item i ----


def _at_least(s):
    return s[:, None, :] >= s[:, :, None]


def coverage_error(y, s, w):
    return mean((_at_least(s).sum(axis=2) * y).max(axis=1), w)


def label_ranking_average_precision_score(y, s, w):
    precision = (_at_least(s) * y[:, None, :]).sum(axis=2) / _at_least(s).sum(axis=2)
    return mean(np.where(y.any(axis=1), (precision * y).sum(axis=1) / y.sum(axis=1).clip(1), 1), w)


def label_ranking_loss(y, s, w):
    pairs = y[:, :, None] * (1 - y[:, None, :])
    return mean((pairs * _at_least(s)).sum(axis=(1, 2)) / pairs.sum(axis=(1, 2)).clip(1), w)


def _dcg(y, s, k, log_base):
    places = np.arange(1, y.shape[1] + 1)
    through = np.append(
        0, np.cumsum((places <= (k or len(places))) * math.log(log_base) / np.log(places + 1))
    )
    last, before = _at_least(s).sum(axis=2), (~_at_least(s)).sum(axis=1)
    return (y * (through[last] - through[before]) / (last - before)).sum(axis=1)


def dcg_score(y, s, w, k=None, log_base=2):
    return mean(_dcg(y, s, k, log_base), w)


def ndcg_score(y, s, w, k=None):
    ideal = _dcg(y, y, k, 2)
    return mean(_dcg(y, s, k, 2) / np.where(ideal == 0, 1, ideal), w)


# ---- Regression ----


def by_output(single):
    def metric(y, p, w, multioutput="uniform_average", **options):
        y, p = y.reshape(len(y), -1), p.reshape(len(y), -1)
        values = np.array([single(a, b, w, **options) for a, b in zip(y.T, p.T, strict=True)])
        if multioutput == "variance_weighted":
            return mean(values, np.array([scatter(column, w) for column in y.T]))
        if multioutput == "raw_values":
            return values
        return (
            values.mean()
            if multioutput == "uniform_average"
            else mean(values, np.array(multioutput))
        )

    return metric


def scatter(y, w):
    return total(w * centred(y, w) ** 2)


def sse(y, p, w):
    return total(w * (y - p) ** 2)


def quantile(values, w, level):
    values, w = values[w > 0], w[w > 0]
    order = np.argsort(values)
    values, through = values[order], running(w[order])
    target = level * through[-1]
    first = np.searchsorted(through, target * (1 - 1e-14))
    tied = through[first] <= target * (1 + 1e-14) and first + 1 < len(values)
    return (values[first] + values[first + tied]) / 2


def _pinball(y, p, w, alpha=0.5):
    return mean(np.maximum(alpha * (y - p), (alpha - 1) * (y - p)), w)


def _squared_log(y, p, w):
    return mean((np.log1p(y) - np.log1p(p)) ** 2, w)


def mean_tweedie_deviance(y, p, w, power=0):
    if power == 0:
        return mean((y - p) ** 2, w)
    if power == 1:
        return mean(2 * (y * np.log(np.where(y > 0, y, 1) / p) - y + p), w)
    if power == 2:
        return mean(2 * (np.log(p / y) + y / p - 1), w)
    q = 2 - power
    return mean(2 * (y.clip(0) ** q / (q * (q - 1)) - y * p ** (q - 1) / (q - 1) + p**q / q), w)


def mean_poisson_deviance(y, p, w):
    return mean_tweedie_deviance(y, p, w, 1)


def mean_gamma_deviance(y, p, w):
    return mean_tweedie_deviance(y, p, w, 2)


def d2_tweedie_score(y, p, w, power=0):
    return 1 - mean_tweedie_deviance(y, p, w, power) / mean_tweedie_deviance(
        y, mean(y, w), w, power
    )


def max_error(y, p, w):
    return abs(y - p).max()


mean_squared_error = by_output(lambda y, p, w: sse(y, p, w) / total(w))
root_mean_squared_error = by_output(lambda y, p, w: math.sqrt(sse(y, p, w) / total(w)))
mean_absolute_error = by_output(lambda y, p, w: mean(abs(y - p), w))
mean_absolute_percentage_error = by_output(
    lambda y, p, w: mean(abs(y - p) / abs(y).clip(2.0**-52), w)
)
mean_squared_log_error = by_output(_squared_log)
root_mean_squared_log_error = by_output(lambda y, p, w: math.sqrt(_squared_log(y, p, w)))
mean_pinball_loss = by_output(_pinball)
median_absolute_error = by_output(lambda y, p, w: quantile(abs(y - p), w, 0.5))
r2_score = by_output(lambda y, p, w: 1 - sse(y, p, w) / scatter(y, w))
explained_variance_score = by_output(lambda y, p, w: 1 - scatter(y - p, w) / scatter(y, w))
relative_squared_error = by_output(lambda y, p, w: sse(y, p, w) / scatter(y, w))
relative_absolute_error = by_output(
    lambda y, p, w: mean(abs(y - p), w) / mean(abs(centred(y, w)), w)
)
d2_pinball_score = d2_absolute_error_score = by_output(
    lambda y, p, w, alpha=0.5: (
        1 - _pinball(y, p, w, alpha) / _pinball(y, quantile(y, w, alpha), w, alpha)
    )
)


def sums_of_squares(y, p, w):
    return sse(y, p, w), total(w * (centred(y, w) + (p - y)) ** 2), scatter(y, w)


def adjusted_r2_score(y, p, w, n_features):
    return 1 - (1 - r2_score(y, p, w)) * (total(w) - 1) / (total(w) - n_features - 1)


def _log_likelihood(y, p, w):
    variance = sse(y, p, w) / total(w)
    return total(w * (-0.5 * np.log(2 * np.pi * variance) - (y - p) ** 2 / (2 * variance)))


def aic(y, p, w, n_features):
    return 2 * (n_features + 2) - 2 * _log_likelihood(y, p, w)


def bic(y, p, w, n_features):
    return math.log(total(w)) * (n_features + 2) - 2 * _log_likelihood(y, p, w)


def mallows_cp(y, p, w, n_features, noise_variance, scale="risk"):
    if scale == "risk":
        return (sse(y, p, w) + 2 * (n_features + 1) * noise_variance) / total(w)
    return sse(y, p, w) / noise_variance - total(w) + 2 * (n_features + 1)


def perplexity(y, p, w):
    return np.exp(log_loss(y, p, w))


# ---- Cuts, lists, forecasts and correlations ----

false_negative_rate = rate(lambda tp, fp, fn, tn: (fn, tp + fn))
selection_rate = rate(lambda tp, fp, fn, tn: (tp + fp, tp + fp + fn + tn))
base_rate = rate(lambda tp, fp, fn, tn: (tp + fn, tp + fp + fn + tn))


def gini_score(y, s, w):
    return 2 * roc_auc_score(y, s, w) - 1


def ks_score(y, s, w):
    fpr, tpr, _ = roc_curve(y, s, w, False)
    return abs(tpr - fpr).max()


def recall_at_fpr(y, s, w, max_fpr):
    fpr, tpr, _ = roc_curve(y, s, w, False)
    return tpr[fpr <= max_fpr].max()


def precision_at_recall(y, s, w, min_recall):
    precision, recall, _ = precision_recall_curve(y, s, w)
    return precision[:-1][recall[:-1] >= min_recall].max()


def _down_to(y, s, w, taken):
    """The positives, and the summed scores, within so much weight from the top."""
    _, fps, _, tps, scores = confusion_matrix_at_thresholds(y, s, w)
    sizes = np.append(0, tps + fps)
    sums = running(np.diff(sizes) * scores)
    return (np.interp(taken, sizes, np.append(0, each)) for each in (tps, sums))


def precision_at_top(y, s, w, top):
    taken = top if isinstance(top, int) else top * total(w)
    return next(_down_to(y, s, w, taken)) / taken


def recall_at_top(y, s, w, top):
    return next(_down_to(y, s, w, top if isinstance(top, int) else top * total(w))) / total(w * y)


def lift_at_top(y, s, w, top):
    return precision_at_top(y, s, w, top) / mean(y, w)


def gains_table(y, s, w, n_bins):
    edges = np.linspace(0, total(w), n_bins + 1)
    (found, sums), rows = _down_to(y, s, w, edges), np.diff(edges)
    rates, recall = np.diff(found) / rows, found[1:] / found[-1]
    ks = abs(recall - (edges - found)[1:] / (edges - found)[-1])
    return rows, np.diff(found), rates, np.diff(sums) / rows, rates / mean(y, w), recall, ks


def _by_list(single):
    def metric(y, s, w, k=None):
        rows, places = np.unique(np.column_stack((y > 0, s)), axis=0, return_inverse=True)
        pairs = (np.split(row, 2) for row in rows)
        values = np.array([single(a > 0, b, k or len(a)) if a.any() else 0 for a, b in pairs])
        return mean(values[places], w)

    return metric


@_by_list
def reciprocal_rank(relevant, s, k):
    best = s[relevant].max()
    above, orders = (s > best).sum(), itertools.permutations(relevant[s == best])
    places = [above + order.index(True) + 1 for order in orders]
    return np.mean([(place <= k) / place for place in places])


@_by_list
def mean_average_precision(relevant, s, k):
    ends = np.minimum([0, *((s >= score).sum() for score in np.unique(s)[::-1])], k)
    found = next(_down_to(relevant, s, np.ones(len(s)), ends))
    return total(np.diff(found) * found[1:] / ends[1:]) / relevant.sum()


def mean_prediction(y, p, w):
    return mean(p, w)


def calibration_ratio(y, p, w):
    return total(w * p) / total(w * y)


def normalized_entropy(y, s, w):
    return 1 - d2_log_loss_score(y, s, w)


weighted_absolute_percentage_error = by_output(
    lambda y, p, w: total(w * abs(y - p)) / total(w * abs(y))
)
symmetric_mean_absolute_percentage_error = by_output(
    lambda y, p, w: mean(2 * abs(y - p) / (abs(y) + abs(p)), w)
)
mean_error = by_output(lambda y, p, w: mean(p - y, w))


def pearson_correlation(y, p, w):
    return total(w * centred(y, w) * centred(p, w)) / math.sqrt(scatter(y, w) * scatter(p, w))


def spearman_correlation(y, p, w):
    def ranks(values):
        places = np.unique(values, return_inverse=True)[1]
        weights = np.bincount(places, w)
        return (running(weights) - weights / 2)[places]

    return pearson_correlation(ranks(y), ranks(p), w)
