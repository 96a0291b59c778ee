"""The bias-variance decomposition of a matrix of predictions."""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.rows import SPAN_CELLS
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inputs.arrays import flatten_column, has_fractions, require_finite, to_numbers
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.options import check_choice, refuse_option
from fastmetrics.metrics.glossary import documented
from fastmetrics.states.rounds import Moments, RowTerms, Votes

SQUARED, ZERO_ONE = "mse", "0-1_loss"
PARAMETERS = {
    "loss": '"mse" for regression, or "0-1_loss" for class labels.',
    "noise_variance": 'For "mse", the variance of the noise in the truth: one value, or one a row.',
}


class BiasVariance(tuple[float, float, float]):
    """Unpacks as ``(loss, bias, variance)``, each a mean over rows.

    For "mse", ``loss = bias + variance + noise``. `bias` is the squared bias; it includes the
    noise unless `noise` was given, which is None otherwise.

    For "0-1_loss" the main prediction is the mode, ties going to the smallest label. `bias` is
    its error rate, and `variance` the rate of disagreeing with it. What adds up is
    ``loss = bias + unbiased_variance - biased_variance``: the share of predictions off a right
    mode, and the share on the truth where the mode is wrong.

    `rows` has the same terms for each row, and `main_prediction`.

    Examples
    --------
    >>> bias_variance([0, 1], [[0, 0], [0, 0], [1, 1], [0, 0]], loss="0-1_loss").biased_variance
    0.125
    """

    loss: float
    bias: float
    variance: float
    noise: float | None
    unbiased_variance: float | None
    biased_variance: float | None
    rows: RowTerms

    def __new__(cls, rows: RowTerms, noise: float | None) -> "BiasVariance":
        names = ("loss", "bias", "variance", "unbiased_variance", "biased_variance")
        fields = [getattr(rows, name) for name in names]
        means: list[Any] = [None if field is None else float(field.mean()) for field in fields]
        result = super().__new__(cls, means[:3])
        vars(result).update(zip(names, means, strict=True), noise=noise, rows=rows)
        return result

    def __getnewargs__(self) -> Any:
        return self.rows, self.noise

    def __repr__(self) -> str:
        shown = (f"{k}={v:.6g}" for k, v in vars(self).items() if isinstance(v, float))
        return f"BiasVariance({', '.join(shown)})"


def refuse_fractions(name: str) -> NoReturn:
    raise ValueError(
        f'{name} holds continuous values, but loss="0-1_loss" needs class labels. '
        'For regression, pass loss="mse".'
    )


def read_values(data: Any, name: str, loss: str) -> Array:
    if loss == SQUARED:
        return to_numbers(data, name)
    values = to_array(data, name)
    if values.size and has_fractions(head := values[:1] if values.ndim > 1 else values):
        require_finite(**{name: head})
        refuse_fractions(name)
    return values


def read_truth(data: Any, name: str, loss: str, noise_variance: Any) -> tuple[Array, Array | None]:
    """The truth, and the noise variance of each of its values."""
    check_choice("loss", loss, (SQUARED, ZERO_ONE))
    truth = flatten_column(read_values(data, name, loss))
    if not truth.size or truth.ndim > 2:
        raise ValueError(f"{name} has shape {truth.shape}. Give it (rows,) or (rows, outputs).")
    if loss == SQUARED:
        require_finite(**{name: truth})
    if noise_variance is None:
        return truth, None
    noise = flatten_column(np.asarray(noise_variance, np.float64))
    if (
        loss != SQUARED
        or noise.shape not in ((), truth.shape)
        or not (np.isfinite(noise) & (noise >= 0)).all()
    ):
        refuse_option("noise_variance", noise_variance, 'from 0, one or one a row, with loss="mse"')
    return truth, noise


def concluded(terms: RowTerms, noise: Array | None) -> BiasVariance:
    if noise is None:
        return BiasVariance(terms, None)
    return BiasVariance(terms._replace(bias=terms.bias - noise), float(noise.mean()))


def require_finite_rounds(predictions: Array, first_round: int = 0) -> None:
    for index, values in enumerate(predictions, first_round):
        require_finite(**{f"Round {index} of the predictions": values})


def _vote(truth: Array, predictions: Array) -> RowTerms:
    """By blocks of rows, so that votes never take a table of all rows by all classes."""
    step = min(max(SPAN_CELLS // predictions[:, 0].size, 16), 2048)

    def count(block: int) -> RowTerms:
        rows = slice(block * step, (block + 1) * step)
        votes = Votes(truth[rows])
        votes.add(predictions[:, rows])
        return votes.terms()

    blocks = run_tasks(count, math.ceil(len(truth) / step))
    return RowTerms(*(np.concatenate(field) for field in zip(*blocks, strict=True)))


@documented(**PARAMETERS, predictions="A row of predictions for each round: (rounds, rows).")
def bias_variance(
    y_true: ArrayLike, predictions: ArrayLike, *, loss: str, noise_variance: Any = None
) -> BiasVariance:
    """Split the mean loss of many rounds of predictions into bias and variance.

    Each round is one model, fitted to its own sample, predicting the same rows. With several
    outputs, `predictions` is (rounds, rows, outputs).

    Examples
    --------
    >>> bias_variance([0, 4], [[0.25, 3.5], [0.75, 4.5]], loss="mse")
    BiasVariance(loss=0.28125, bias=0.125, variance=0.15625)
    """
    truth, noise = read_truth(y_true, "y_true", loss, noise_variance)
    rounds = read_values(predictions, "predictions", loss)
    if rounds.shape[1:] == (*truth.shape, 1):
        rounds = rounds[..., 0]
    if rounds.shape[1:] != truth.shape or not len(rounds):
        raise ValueError(
            f"predictions has shape {rounds.shape}, but y_true has {truth.shape}. Give one row of "
            "predictions for each round, and transpose them if rounds are in columns."
        )
    if loss == ZERO_ONE:
        return concluded(_vote(truth, rounds), None)
    moments = Moments(truth)
    moments.add(rounds)
    result = concluded(moments.terms(), noise)
    if not math.isfinite(result.loss):
        require_finite_rounds(rounds)
    return result
