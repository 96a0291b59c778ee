"""Predictions in the units of the truth: amounts, or the probabilities of a positive class."""

from typing import Any

from fastmetrics.basics import Array
from fastmetrics.engines.terms import sigmoid
from fastmetrics.inputs.arrays import count_rows, require_vector, to_vector
from fastmetrics.inputs.batch import Batch, Scoring
from fastmetrics.inputs.classes import encode
from fastmetrics.inputs.positives import named_class
from fastmetrics.inputs.reading import SCORE
from fastmetrics.inputs.targets import read_target


def marks_and_scores(batch: Batch, rule: Scoring) -> tuple[Array, Array]:
    """The positive rows, and their class's score. A logit becomes a probability."""
    truth, scores, _ = batch.scored(rule)
    if scores.ndim > 1:
        raise ValueError(
            f"{batch.names[1]} has shape {scores.shape}, but this metric takes two classes, and "
            "one score for each row."
        )
    return truth, batch.engine.term_values(truth, scores, sigmoid, 0.0)[
        :, 0
    ] if batch.logits else scores


def forecasts(batch: Any, pos_label: Any) -> tuple[Array, Array]:
    """The truth as it is, unless a positive class is named or the predictions are scores."""
    if batch.is_plain:
        if pos_label is None:
            return batch.single_output()
        truth = encode(require_vector(read_target(batch.y_true, "y_true"), "y_true"), "y_true")
        scores = to_vector(batch.y_pred, batch.names[1])
        count_rows(truth.codes, scores, batch.names[1])
        batch.read_weights(len(scores))
        return named_class(truth, None, pos_label, batch.names[1]), scores
    is_named = (pos_label, batch.settings.pos_label) != (None, None)
    has_classes = is_named or batch.logits or batch.reading.kind == SCORE
    if not (has_classes or batch.predicted.columns == 2 > batch.y_true.ndim):
        return batch.single_output()
    return marks_and_scores(batch.as_scores(), Scoring(named_class, pos_label=pos_label))
