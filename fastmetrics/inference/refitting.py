"""The bias-variance decomposition of an estimator, refitted on samples of its training rows."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from fastmetrics.basics import Array
from fastmetrics.engines.cpu.kernels.draws import keep_below
from fastmetrics.engines.threads import run_tasks
from fastmetrics.inference import decomposition
from fastmetrics.inference.decomposition import SQUARED, ZERO_ONE, BiasVariance
from fastmetrics.inference.estimators import FitError, all_rows, features, indexable, seeded_clone
from fastmetrics.inference.linear_rounds import LinearRounds, is_linear, linear_rounds
from fastmetrics.inputs.arrays import count_rows, flatten_column, has_fractions
from fastmetrics.inputs.containers import to_array
from fastmetrics.inputs.options import check_choice, check_integer, refuse_option
from fastmetrics.metrics.glossary import documented
from fastmetrics.progress import progress
from fastmetrics.states.rounds import Moments, RowTerms, Votes

_BATCH_CELLS = 1 << 18
_MIN_BATCH, _MAX_BATCH = 8, 32
_PARTS = {SQUARED: 2, ZERO_ONE: 5}


class _Problem(NamedTuple):
    estimator: Any
    X_train: Any
    y_train: Array
    X_test: Any
    fit_params: dict[str, Any]
    entropy: Any


def _is_weight(name: str, value: Any) -> bool:
    return name.rpartition("__")[2] == "sample_weight" and np.ndim(value) == 1


def _refit(problem: _Problem, index: int, rows: Array) -> Array:
    estimator, X_train, y_train, X_test, fit_params, entropy = problem
    model = seeded_clone(estimator, np.random.SeedSequence(entropy, spawn_key=(index,)))
    options = {k: v[rows] if _is_weight(k, v) else v for k, v in fit_params.items()}
    try:
        model.fit(features(model, X_train, rows, rows), y_train[rows], **options)
        # Some transformers work in place, so each round gets a copy.
        predictions = model.predict(features(model, X_test, np.arange(len(all_rows(X_test))), rows))
    except Exception as error:
        message = f"The fit in round {index} (from 0) failed with {type(error).__name__}: {error}"
        raise FitError(message) from error
    return flatten_column(to_array(predictions, "predictions"))


def _checked(predictions: Array, index: int, truth: Array, loss: str) -> Array:
    if predictions.shape != truth.shape:
        raise ValueError(
            f"Round {index} predicted shape {predictions.shape}, but y_test has {truth.shape}. "
            "Give y_train and y_test the same outputs."
        )
    if predictions.dtype.kind == "f":
        decomposition.require_finite_rounds(predictions[None], index)
    if loss == ZERO_ONE and has_fractions(predictions):
        decomposition.refuse_fractions("The estimator's prediction")
    return decomposition.read_values(predictions, "predictions", loss)[None]


def _draws(entropy: Any, rows: int, rounds: int, batch: int = 1) -> Iterator[Array]:
    """The rows of each round, as mlxtend draws them, `batch` rounds at a time."""
    generator, ready = np.random.RandomState(entropy), np.empty(0, np.int64)
    # `randint(0, rows)` draws below the next power of two and rejects, but one number at a time.
    limit = 1 << (rows - 1).bit_length()
    for done in range(0, rounds, batch):
        wanted = min(batch, rounds - done) * rows
        while len(ready) < wanted:
            raw = generator.randint(0, limit, (wanted - len(ready)) * limit // rows + 1024)
            ready = np.concatenate((ready, raw[: keep_below(raw, rows)]))
        yield ready[:wanted].reshape(-1, rows)
        ready = ready[wanted:]


def _disjoint_sets(entropy: Any, rows: int, splits: int, parts: int) -> Iterator[Array]:
    generator = np.random.default_rng(entropy)
    for _ in range(splits):
        yield from generator.permutation(rows)[: rows - rows % parts].reshape(parts, -1)


def _over_splits(predictions: Iterator[Array], truth: Array, loss: str, parts: int) -> RowTerms:
    """Only the fits within one split are independent, so each split has terms of its own."""
    tally = functools.partial(Moments if loss == SQUARED else Votes, truth)
    pooled, own, totals = tally(), tally(), None
    for each in predictions:
        pooled.add(each)
        own.add(each)
        if own.rounds == parts:
            terms = own.terms()._asdict()
            terms = {k: v for k, v in terms.items() if v is not None and k != "main_prediction"}
            totals = terms if totals is None else {k: v + totals[k] for k, v in terms.items()}
            own = tally()
    means = {key: total * parts / pooled.rounds for key, total in (totals or {}).items()}
    if loss == SQUARED:  # the mean of a few fits still varies, which would count as bias
        means["bias"] -= means["variance"] / (parts - 1)
        means["variance"] *= parts / (parts - 1)
    return pooled.terms()._replace(**means)


def _refitted(
    problem: _Problem, rounds: list[int], draws: Iterator[Array], n_jobs: int | None
) -> Iterator[tuple[int, Array]]:
    wanted = set(rounds)
    fits = (delayed(_refit)(problem, at, rows) for at, rows in enumerate(draws) if at in wanted)
    return zip(rounds, Parallel(n_jobs, return_as="generator")(fits), strict=True)


def _accepts(problem: _Problem, truth: Array) -> bool:
    """Whether scikit-learn takes these options and columns, which a fit to two rows shows."""
    rows = np.array([0, len(problem.y_train) - 1])
    trial = problem._replace(X_test=_safe_indexing(problem.X_test, [0]))
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(FitError):
        return _refit(trial, 0, rows).shape[1:] == truth.shape[1:]
    return False


def _run_compiled(
    linear: LinearRounds,
    entropy: Any,
    rounds: int,
    moments: Moments,
    advance: Callable[[int], object],
) -> set[int]:
    """Add the rounds that it can. Return those that need a real fit."""
    rows = len(linear.columns)
    size = int(np.clip(_BATCH_CELLS // max(rows, moments.truth.size), _MIN_BATCH, _MAX_BATCH))
    batches, left = _draws(entropy, rows, rounds, size), set(range(rounds))
    drawn, first = next(batches), 0
    while drawn is not None:
        predictions = np.empty((len(drawn), *linear.shape))

        def work(task: int, drawn: Array = drawn, predictions: Array = predictions) -> Any:
            # Drawing is serial, so the next batch is drawn beside this one's fits.
            return (
                linear.predict(drawn[task - 1], predictions[task - 1])
                if task
                else next(batches, None)
            )

        drawn, *trusted = run_tasks(work, 1 + len(drawn))
        usable = [index for index, good in enumerate(trusted) if good]
        if not usable:
            break
        moments.add(predictions if len(usable) == len(trusted) else predictions[usable])
        left.difference_update(first + index for index in usable)
        first += len(trusted)
        advance(len(usable))
    return left


def _solved(
    problem: _Problem,
    linear: LinearRounds,
    draws: Iterator[Array],
    truth: Array,
    advance: Callable[[int], object],
) -> Iterator[Array]:
    """Each round in turn, by the compiled loop or else by a real fit."""
    for index, rows in enumerate(draws):
        found = np.empty(linear.shape)
        found = found if linear.predict(rows, found) else _refit(problem, index, rows)
        yield _checked(found, index, truth, SQUARED)
        advance(1)


@documented(
    **decomposition.PARAMETERS,
    estimator="Anything with `fit` and `predict`. It is cloned, and stays as it is.",
    X_train="The features to resample: an array, a frame or a sparse matrix.",
    y_train="Their targets.",
    X_test="The features that every round predicts.",
    y_test="Their targets.",
    num_rounds="How many samples to fit.",
    sampling='"bootstrap" asks how fits vary about this training set. "disjoint" splits it into '
    "parts, and asks how fits of that smaller size vary between independent training sets.",
    num_parts='For "disjoint": by default 2 for "mse", and 5 for the vote of "0-1_loss".',
    random_seed="An integer that fixes the samples, and each `random_state` that is unset.",
    n_jobs="How many fits joblib runs at once. The result does not depend on it.",
)
def bias_variance_decomp(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    loss: str = "0-1_loss",
    num_rounds: int = 200,
    random_seed: int | None = None,
    *,
    sampling: str = "bootstrap",
    num_parts: int | None = None,
    n_jobs: int | None = None,
    noise_variance: Any = None,
    **fit_params: Any,
) -> BiasVariance:
    """Refit on samples of the rows, and split the mean test loss into bias and variance.

    The bootstrap gives mlxtend's values for the same seed. Other keywords go to `fit`, and
    `sample_weight` is resampled with the rows. `LinearRegression` and `Ridge`, alone or after
    `PolynomialFeatures`, run in compiled code wherever that equals refitting.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = np.arange(20.0)[:, None], np.arange(20.0) ** 2
    >>> loss, bias, variance = bias_variance_decomp(
    ...     LinearRegression(), X[::2], y[::2], X[1::2], y[1::2], "mse", random_seed=0
    ... )
    >>> bias > 3 * variance  # a line can't follow a parabola
    True
    """
    truth, noise = decomposition.read_truth(y_test, "y_test", loss, noise_variance)
    rounds, targets = (
        check_integer("num_rounds", num_rounds, 1),
        flatten_column(to_array(y_train, "y_train")),
    )
    if loss == ZERO_ONE and hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise ValueError(
            'The estimator is a regressor, but loss="0-1_loss" is for classifiers. Pass loss="mse".'
        )
    rows = count_rows(all_rows(X_train), targets, "y_train", "X_train")
    count_rows(all_rows(X_test), truth, "y_test", "X_test")
    for name, value in fit_params.items():
        if _is_weight(name, value):
            fit_params[name] = to_array(value, name)
            count_rows(targets, value, name, "y_train")
    seed = np.random.SeedSequence().generate_state(4) if random_seed is None else random_seed
    entropy = seed if random_seed is None else check_integer("random_seed", seed, 0, 2**32 - 1)
    problem = _Problem(
        estimator, indexable(X_train), targets, indexable(X_test), fit_params, entropy
    )
    check_choice("sampling", sampling, ("bootstrap", "disjoint"))
    if sampling == "disjoint":
        parts = _PARTS[loss] if num_parts is None else num_parts
        parts = check_integer("num_parts", parts, 2, rows)
        rounds = math.ceil(rounds / parts) * parts
    elif num_parts is not None:
        refuse_option("num_parts", num_parts, 'left out unless sampling="disjoint"')
    with progress(rounds, "rounds") as advance:

        def predictions(left: Iterable[int], draws: Iterator[Array]) -> Iterator[Array]:
            for index, found in _refitted(problem, sorted(left), draws, n_jobs):
                yield _checked(found, index, truth, loss)
                advance(1)

        linear = None
        if loss == SQUARED and is_linear(estimator) and _accepts(problem, truth):
            linear = linear_rounds(estimator, X_train, targets, X_test, fit_params)
        if sampling == "disjoint":
            sets = _disjoint_sets(entropy, rows, rounds // parts, parts)
            fits = predictions(range(rounds), sets)
            fits = fits if linear is None else _solved(problem, linear, sets, truth, advance)
            return decomposition.concluded(_over_splits(fits, truth, loss, parts), noise)
        state = Moments(truth) if loss == SQUARED else Votes(truth, "y_test")
        left = set(range(rounds))
        if linear is not None and isinstance(state, Moments):
            left = _run_compiled(linear, entropy, rounds, state, advance)
        for each in (
            predictions(left, (own[0] for own in _draws(entropy, rows, rounds))) if left else ()
        ):
            state.add(each)
    return decomposition.concluded(state.terms(), noise)
