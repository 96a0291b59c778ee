"""The tables that `bootstrap` and `compare` return."""

import math
from typing import Any, NamedTuple

from fastmetrics.basics import Array
from fastmetrics.display import Cell, Style, Table, printable
from fastmetrics.evaluation.results import UNSET, Layout, Results
from fastmetrics.records import Records, footnotes, omitted


def _format_pvalue(record: dict[str, Any], key: str) -> str:
    """A small p that can go no lower is shown as a bound."""
    value, floor = record[key], record["pvalue_floor"]
    if value <= floor < 0.05:
        digits = max(4, 1 - math.floor(math.log10(floor)))
        return f"<{math.ceil(floor * 10**digits) / 10**digits:.{digits}f}"
    return f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


class Significance(NamedTuple):
    statistic: float
    pvalue: float


class Intervals(Results):
    """`Results` with an interval for each value. `thin` marks the groups with too little data."""

    def __init__(
        self,
        layout: Layout,
        columns: dict[str, list[Array]],
        resampled: list[Array],
        confidence_level: float,
        design: dict[str, Any],
        thin: list[bool],
    ) -> None:
        super().__init__(layout, columns)
        self._resampled, self.confidence_level = resampled, confidence_level
        self.n_resamples, self.design, self.thin = resampled[0].shape[2], design, thin

    def replicates(self, metric: Any, *, model: Any = UNSET, group: Any = UNSET) -> Array:
        """The metric in each resample, NaN where it was undefined. Any classes are columns."""
        index, place = self._place(metric, model, group)
        return self._resampled[index][place].copy()

    def interval(self, metric: Any, *, model: Any = UNSET, group: Any = UNSET) -> tuple[Any, Any]:
        """The bounds of one value: two floats, or two arrays for values by class."""
        index, place = self._place(metric, model, group)
        return self.columns["low"][index].item(place), self.columns["high"][index].item(place)

    def method_title(self) -> str:
        level = f"{self.confidence_level * 100:g}% intervals"
        return f"{self.title()}; {level} from {self.n_resamples:,} resamples"

    def table(self, style: Style, most: int | None = None) -> Table:
        return super().table(style, most)._replace(title=self.method_title())


class Comparisons(Records):
    """Paired differences between models, from `compare`.

    `to_records()` gives dictionaries with the keys ``metric``, ``model``, ``other``,
    ``difference`` (model minus other), ``low``, ``high``, ``standard_error``, ``pvalue``,
    ``pvalue_adjusted``, ``pvalue_floor`` (the least that either could be), ``n``, ``n_undefined``
    and ``note``; ``group`` when there are groups; and ``class`` when a metric has values by class,
    each of which then has its own records. `to_pandas()` gives the same as a frame.

    `results` has each model's own intervals, from the same resamples. Its records gain
    ``tied_with_best``, which is None where the data can't support a verdict.

    Examples
    --------
    >>> from fastmetrics import compare
    >>> y = [0, 1] * 50
    >>> table = compare(y, {"a": y, "b": y[:60] + [0] * 40}, "accuracy", rng=0)
    >>> round(table.to_records()[0]["difference"], 2)
    0.2
    """

    def __init__(self, records: list[dict[str, Any]], results: Any) -> None:
        self._records, self.results, self.n_resamples = records, results, results.n_resamples

    def to_records(self) -> list[dict[str, Any]]:
        return [dict(record) for record in self._records]

    def table(self, style: Style, most: int | None = None) -> Table:
        groups = getattr(self.results, "key_names", None) or ["group"]
        keys = [k for k in ("metric", "class", *groups, "model", "other") if k in self._records[0]]
        rows = [
            [
                *(Cell.of(record[key]) for key in keys),
                style._replace(spread="interval").cell(record, "difference"),
                *(Cell(_format_pvalue(record, key)) for key in ("pvalue", "pvalue_adjusted")),
            ]
            for record in self._records[:most]
        ]
        notes = omitted(len(self._records), most) + footnotes(self._records)
        header = [*map(printable, keys), "difference", "p", "adjusted p"]
        return Table(self.results.method_title(), header, rows, len(keys), notes)
