"""Settles what a report's columns are: quantities, or classes with labels or scores."""

import argparse
from typing import Any

from fastmetrics.cli.models import find_models, in_class_order, numeric_columns, shown, sum_to_one
from fastmetrics.cli.reading.headers import PRED, TRUTH, Key
from fastmetrics.cli.reading.survey import Survey
from fastmetrics.cli.reading.vocabulary import (
    Fractional,
    Label,
    Measure,
    Vocabulary,
    lookalikes,
    meaning,
    present,
)
from fastmetrics.evaluation.requests import Requests
from fastmetrics.inputs.reading import (
    LABEL,
    LOGIT,
    MANY_CLASSES,
    SCORE,
    VALUE,
    Settings,
    require_classes,
)
from fastmetrics.metrics.definition import LISTS


def _are_quantities(labels: set[Label]) -> bool:
    """Whether a column holds fractions, or more distinct values than labels would have."""
    labels = present(labels)
    fractions = sum(isinstance(label, Fractional) for label in labels)
    return not labels or 0 < fractions >= sum(type(label) is str for label in labels) / 2


def note_on_lookalikes(labels: Any, what: str) -> list[str]:
    pairs = "; ".join(" and ".join(map(repr, own[:3])) for own in lookalikes(labels)[:5])
    return [f"These {what} differ only in case or spaces, and count apart: {pairs}."] * bool(pairs)


class Task:
    """`options` are for `evaluate`. `vocabularies` has one for each column of labels."""

    def __init__(self, survey: Survey, given: argparse.Namespace) -> None:
        self._survey, self._given, self.truth = survey, given, Key(TRUTH, given.truth)
        self._labels = dict(survey.labels)
        self._read_measures_as_classes_where_they_are()
        truth = self._labels[self.truth]
        requests = Requests(given.metrics, Settings()).items if given.metrics else []
        self.has_lists = any(each.takes == LISTS or each.plan.on_lists for each in requests)
        self._takes = {request.takes.kind for request in requests}
        on_lists = (given.per or given.by) and all(request.plan.on_lists for request in requests)
        if on_lists and requests and len(present(truth)) != 2:
            self._takes = {VALUE}  # gains, unless they are two labels
        may_be_classes = not (
            _are_quantities(truth) or given.task == "regression" or self._takes == {VALUE}
        )
        self.models = find_models(survey, truth if may_be_classes else None, given)
        self._lone = [own[""] for own in self.models.values() if "" in own]
        self.is_regression = self._is_regression()
        self.options: dict[str, Any] = (
            {"kind": VALUE} if self.is_regression and not requests else {}
        )
        self.vocabularies: dict[Key, Vocabulary] = {}
        self.classes: list[Any] = []
        self.strays: list[Any] = []
        self.notes: list[str] = []
        if self.is_regression:
            self._require_quantities()
        else:
            self._settle_classes()

    def _read_measures_as_classes_where_they_are(self) -> None:
        """Such as 8GB and 16GB, or 1st and 2nd: few or in several units, and predicted as such."""
        truth = present(self._labels[self.truth])
        units = {each.unit for each in truth if isinstance(each, Measure)}
        predicted = [present(own) for key, own in self._labels.items() if key.role == PRED]
        strays = {each for own in predicted for each in own - truth if isinstance(each, Measure)}
        has_values = len(truth) > 2 and any(not own & truth for own in predicted)
        are_classes = (len(truth) <= MANY_CLASSES or len(units) > 1) and not has_values
        are_classes &= len(strays) <= len(truth) // 10
        if units and (self._given.task != "regression" if self._given.task else are_classes):
            for key, own in self._labels.items():
                if own & truth:
                    self._labels[key] = {
                        str(each) if isinstance(each, Measure) else each for each in own
                    }

    def _is_regression(self) -> bool:
        given, truth = self._given, present(self._labels[self.truth])
        if given.task or given.metrics:
            return given.task == "regression" if given.task else self._takes == {VALUE}
        if _are_quantities(truth):
            return True
        if len(truth) < 3 or len(self._lone) < len(self.models) or not Vocabulary(truth).is_numeric:
            return False
        lone = [self._labels[key] for key in self._lone]
        if any(map(_are_quantities, lone)):
            self._require_no_probabilities(truth)
            return True
        require_classes(truth, {each for each in set().union(*lone) if isinstance(each, int)})
        return False

    def _require_no_probabilities(self, truth: set[Any]) -> None:
        """Whole numbers beside fractions from 0 to 1 may be classes beside their probabilities."""
        columns = numeric_columns(self.models, self._survey).values()
        keys = [k for k in columns if not (abs(self._survey.head(k) - 0.5) > 0.5).any()]
        if keys and (len(truth) <= MANY_CLASSES or len(keys) > 1):
            raise ValueError(
                f"the columns {shown({key.name for key in keys})} look like probabilities, but "
                f"are not one for each of the classes {shown(truth)}. End each name in its class "
                "or, if these are quantities, pass --task regression."
            )

    def _require_quantities(self) -> None:
        given = self._given
        if (given.threshold, given.pos_label, given.labels, given.logits) != (
            None,
            None,
            None,
            False,
        ):
            raise ValueError(
                "it is read as regression, which has no --threshold, --pos-label, "
                "--labels or --logits."
            )
        for name in (name for name, own in self.models.items() if "" not in own):
            raise ValueError(
                f"{name!r} has {len(self.models[name])} values a row, but a regression model has "
                "one. Name each model's own column in --pred."
            )

    def _holds_scores(self, labels: set[Label], truth: set[Label]) -> bool:
        if self._given.logits:
            return True
        if self._given.task == "multiclass" and labels & truth:
            return False
        if labels <= truth or _are_quantities(truth):
            return not labels
        if _are_quantities(labels) or (
            len(truth) <= 2 and any(type(each) is Fractional for each in labels)
        ):
            return True
        # Whether whole numbers beside two classes are scores is for the library's rule to say.
        whole = len(truth) <= 2 and all(isinstance(each, int) for each in labels)
        asked = self._given.threshold is not None or self._takes == {SCORE}
        return (
            whole and (asked or Vocabulary(truth).is_numeric) and self._given.task != "multiclass"
        )

    def _settle_classes(self) -> None:
        given, truth = self._given, self._labels[self.truth]
        if not truth or (_are_quantities(truth) and given.task != "multiclass"):
            raise ValueError(
                f"the column {given.truth!r} holds quantities, not classes. Pass --task regression."
            )
        labelled = [
            k
            for k in self._lone
            if not self._holds_scores(present(self._labels[k]), present(truth))
        ]
        spellings = truth.union(*(self._labels[key] for key in labelled))
        vocabulary = Vocabulary(spellings, literal=given.missing == "label", truth=truth)
        self.vocabularies = dict.fromkeys([self.truth, *labelled], vocabulary)
        classes, strays = vocabulary.values(truth), set()
        if not classes:
            raise ValueError(f"every value of the column {given.truth!r} is missing.")
        if given.task == "binary" and len(classes) > 2:
            raise ValueError(
                f"the column {given.truth!r} has {len(classes)} classes, {shown(classes)}, but "
                "the task is binary."
            )
        for key in labelled:
            predicted = vocabulary.values(self._labels[key])
            if predicted and not predicted & classes and not predicted | classes <= {0, 1}:
                raise ValueError(
                    f"the columns {given.truth!r} and {key.name!r} share no label. One holds "
                    f"{shown(classes)} and the other {shown(predicted)}."
                )
            strays |= predicted - classes
        self.classes, self.strays = sorted(classes), sorted(strays)
        self.notes += note_on_lookalikes(classes | strays, "labels")
        self._order_columns(vocabulary)
        positive = None if given.pos_label is None else vocabulary.value(meaning(given.pos_label))
        self.options |= {"pos_label": positive, "threshold": given.threshold}
        if given.logits:
            self.options["kind"] = LOGIT
        elif given.task and len(labelled) == len(self.models) and SCORE not in self._takes:
            self.options["kind"] = LABEL
        elif given.task == "binary" and not labelled:
            self.options["kind"] = SCORE

    def _order_columns(self, vocabulary: Vocabulary) -> None:
        for name, own in self.models.items():
            if "" not in own:
                own = self.models[name] = in_class_order(
                    name, own, self.classes, vocabulary, self._given.labels
                )
                if list(own) != self.options.setdefault("labels", list(own)):
                    raise ValueError(
                        f"the columns of {name!r} are for other classes than another model's."
                    )
        numeric = numeric_columns(self.models, self._survey).values()
        for side in self._survey.heads:
            keys = [key for key in numeric if key.side == side]
            if sum_to_one([key for key in keys if key not in self.vocabularies], self._survey):
                self.notes.append(
                    f"The columns {shown(key.name for key in keys)} sum to 1, like one model's "
                    "probabilities. Each is scored as a model, for the positive class."
                )
