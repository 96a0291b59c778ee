"""Each parameter that several metrics share, described once and added to their docstrings."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

PARAMETERS = {
    "y_true": "The truth, one entry or one row of a matrix for each sample.",
    "y_pred": "The predictions, shaped like the truth.",
    "y_score": "Scores, higher meaning more likely: one a row, or a column for each sorted class.",
    "y_proba": "Probabilities: the positive class's, or a column for each sorted class.",
    "sample_weight": "One weight a row. An integer weight acts as that many copies of the row.",
    "labels": "The classes to use, in order. By default, those that occur, sorted.",
    "pos_label": "The positive class of a binary task.",
    "average": 'How classes combine: "macro" (evenly), "weighted" (by support), "micro" (pooled), '
    '"samples" (by row, for multilabel data), None (not at all) or, for metrics on labels, '
    '"binary" (`pos_label` alone).',
    "zero_division": 'The value of 0/0: 0, 1, nan (left out of averages), or "warn" for 0 with a '
    "warning.",
    "normalize": "True for a weighted mean over rows, False for the sum.",
    "multioutput": 'How outputs combine: "uniform_average", "raw_values" (not at all), one weight '
    'for each, or, for `r2_score` and `explained_variance_score`, "variance_weighted".',
    "force_finite": "For a constant target, True gives 1 to a perfect prediction and 0 to any "
    "other; False gives NaN and -inf.",
    "drop_intermediate": "Whether to leave out points that don't change the curve's shape.",
    "n_features": "The number of fitted coefficients, not counting the intercept.",
    "beta": "How many times as much recall matters as precision; from 0 to infinity.",
    "alpha": "The quantile that is predicted, from 0 to 1.",
    "power": "The Tweedie power: 0 is normal, 1 Poisson, 2 gamma. None lies between 0 and 1.",
    "ignore_ties": "False gives tied items their mean discount; True ranks the later one first.",
}
OF_COLUMNS: dict[str, Any] = {
    "labels": "The class of each column, ascending. Needed when y_true lacks one."
}
OF_A_VECTOR: dict[str, Any] = {
    "pos_label": "The class that a vector of probabilities is for; by default the greater."
}


def documented(**own: str) -> Callable[[_Function], _Function]:
    """Add a Parameters section before Examples. `own` describes parameters that are not shared."""

    def describe(function: _Function) -> _Function:
        if function.__doc__:  # absent under `python -OO`
            code, texts = inspect.unwrap(function).__code__, PARAMETERS | own
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            entries = "".join(f"{name}\n    {texts[name]}\n" for name in names)
            section = f"Parameters\n----------\n{entries}\nExamples\n"
            function.__doc__ = inspect.cleandoc(function.__doc__).replace("Examples\n", section, 1)
        return function

    return describe
