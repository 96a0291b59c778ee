"""Writes the tables and the chart in docs/, and the README's headline, from pytest-benchmark's JSON."""

import itertools
import json
import re
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.jobs import FLOOR, OURS, SKLEARN
from benchmarks.machine import DOCS, describe, duration, ratio, size, table

LARGE, SMALL, START, DROP_IN, UNTUNED = (
    "Ten million rows",
    "One thousand rows",
    "Import and first call",
    "Drop-in",
    "Untuned inputs",
)
HEADLINES = {
    "macro F1, 1e7 rows": (LARGE, "macro F1, 10 classes"),
    "ROC AUC, 1e7 rows": (LARGE, "ROC AUC"),
    "MSE, 1e7 rows": (LARGE, "MSE"),
    "F1 by 100 groups, 1e7 rows": ("Groups, ten million rows", "f1 by 100"),
    "a stream of 2,000 batches of 32 x 10": (
        "Streams",
        "2,000 updates of accuracy, tensors of 32 x 10",
    ),
    "an interval of ROC AUC, 1e5 rows": (
        "Intervals, 1,000 resamples",
        "percentile, roc_auc, 1e5 rows",
    ),
}
PEERS = (
    "scikit-learn",
    "rapidstats",
    "scors",
    "polars-ds",
    "torchmetrics",
    "torcheval",
    "mlxtend",
    "duckdb",
    "polars",
)


@dataclass
class Row:
    section: str
    name: str
    target: float | None
    seconds: dict[str, float] = field(default_factory=dict)
    peak: int = 0

    @property
    def rival(self) -> str:
        return min(
            (each for each in self.seconds if each not in (OURS, FLOOR)), key=self.seconds.get
        )

    def lead(self, other: str | None = None) -> float:
        return self.seconds[other or self.rival] / self.seconds[OURS]

    @property
    def misses(self) -> bool:
        return self.target is not None and self.lead() < self.target

    def verdict(self) -> list[str]:
        return [
            ratio(self.lead()),
            "" if self.target is None else f"{self.target:.3g}x" + " **missed**" * self.misses,
        ]


def read(path: Path) -> dict[str, list[Row]]:
    rows: dict[tuple[str, str], Row] = {}
    for run in json.loads(path.read_text())["benchmarks"]:
        info = run["extra_info"]
        row = rows.setdefault(
            (info["section"], info["job"]), Row(info["section"], info["job"], info["target"])
        )
        row.seconds[info["contender"]] = run["stats"]["median"]
        row.peak = info.get("peak_bytes", row.peak)
    return {
        name: list(own) for name, own in itertools.groupby(rows.values(), lambda row: row.section)
    }


def _section(name: str, rows: list[Row]) -> str:
    columns = {"job": lambda row: row.name, OURS: lambda row: duration(row.seconds[OURS])}
    if name in (LARGE, SMALL):
        columns[SKLEARN] = lambda row: duration(row.seconds[SKLEARN])
    columns["fastest other"] = lambda row: f"{row.rival}, {duration(row.seconds[row.rival])}"
    columns |= {"ratio": lambda row: row.verdict()[0], "target": lambda row: row.verdict()[1]}
    if name == LARGE:
        columns["bare read"] = lambda row: duration(row.seconds[FLOOR])
    if name not in (SMALL, START):
        columns["peak memory"] = lambda row: size(row.peak)
    return f"## {name}\n\n" + table(
        list(columns), [[cell(row) for cell in columns.values()] for row in rows]
    )


def _main_page(sections: dict[str, list[Row]]) -> str:
    parts = [
        _section(name, rows) for name, rows in sections.items() if name not in (DROP_IN, UNTUNED)
    ]
    return (
        f"""# Benchmarks

Written by `make bench` on {describe(*PEERS)}.

Each time is the median of repeated, warm calls through the public function with all its checks, in
one process on the same data, with every core free. Values agree before a time counts. A ratio is
the fastest other contender's time over ours. The bare read is our threads reading both inputs and
doing nothing else. Peak memory is what our call allocates, by `tracemalloc`. Labels are int64 and
values float64. On a shared machine, ratios often vary by a fifth from run to run, and at times by a
factor of two.

See also [all 52 functions](benchmarks-drop-in.md), [untuned inputs](benchmarks-untuned.md),
[scale](benchmarks-scale.md), [many cores](benchmarks-threads.md) and [a GPU](benchmarks-gpu.md).

![Time for ten million rows](speed.svg)

"""
        + "\n\n".join(parts)
        + "\n"
    )


def _drop_in_page(rows: list[Row]) -> str:
    arrays = [row for row in rows if "| list |" not in row.name]
    cells: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in sorted(rows, key=lambda row: row.lead() / row.target):
        function, count, container, weights = row.name.split(" | ")
        cells.setdefault((function, count, weights), {})[container] = row
    containers = list(dict.fromkeys(row.name.split(" | ")[2] for row in rows))

    def shown(row: Row) -> str:
        return f"**{ratio(row.lead())}**" if row.misses else ratio(row.lead())

    lines = [
        [*key, duration(own["NumPy"].seconds[OURS]), *(shown(own[each]) for each in containers)]
        for key, own in sorted(
            cells.items(), key=lambda item: min(r.lead() for c, r in item[1].items() if c != "list")
        )
    ]
    return f"""# All 52 functions against scikit-learn

scikit-learn's time over ours, slowest first, measured as in [Benchmarks](benchmarks.md). A call of
scikit-learn's that takes over 0.1 s is timed once, after a first call.

The target is 5x; 2x where a logarithm or power for each row sets the floor; and 1x for lists.
Misses are bold: {sum(row.misses for row in rows)} of {len(rows):,}. Lists aside, the geometric mean is {ratio(statistics.geometric_mean(row.lead() for row in arrays))} (target 30x).

Label metrics have 10 classes, matrices 5 columns, and `metric_at_thresholds` 16 distinct scores.
The four metrics for which scikit-learn loops over rows in Python stop at 20,000 rows. Arrow is
timed on vectors; its matrices are NumPy's. So are the weights of
`label_ranking_average_precision_score`, which scikit-learn fails to read from some containers.

{table(["function", "rows", "weights", "our time (NumPy)", *containers], lines, 3)}
"""


def _untuned_page(rows: list[Row]) -> str:
    return f"""# Untuned inputs

Measured as in [Benchmarks](benchmarks.md), slowest first, on a million values unless a row says
otherwise. torcheval checks no values.

{_section("Against the fastest other library", sorted(rows, key=Row.lead))}
"""


def _chart(rows: list[Row]) -> None:
    figure = Figure((7.5, 4), layout="constrained")
    ax = figure.subplots()
    series = {SKLEARN: "0.7", "fastest other": "C1", OURS: "C0"}
    for place, (name, colour) in enumerate(series.items()):
        times = [1e3 * row.seconds.get(name, row.seconds[row.rival]) for row in rows]
        bars = ax.barh(
            [i + 0.27 * place for i in range(len(rows))], times, 0.27, color=colour, label=name
        )
        ax.bar_label(bars, [duration(each / 1e3) for each in times], padding=2, fontsize=7)
    ax.axvline(
        1e3 * statistics.median(row.seconds[FLOOR] for row in rows),
        color="k",
        linestyle=":",
        label=FLOOR,
    )
    ax.set_yticks([i + 0.27 for i in range(len(rows))], [row.name for row in rows])
    ax.set(xscale="log", xlim=(1, 1e4), xlabel="Milliseconds for ten million rows")
    ax.invert_yaxis()
    ax.legend(loc="lower right")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def _headline(sections: dict[str, list[Row]]) -> str:
    found = {(row.section, row.name): row for own in sections.values() for row in own}
    lines = [
        [
            name,
            duration(row.seconds[OURS]),
            ratio(row.lead(SKLEARN)) if SKLEARN in row.seconds else "",
            f"{ratio(row.lead())} {row.rival}",
        ]
        for name, row in ((name, found[key]) for name, key in HEADLINES.items())
    ]
    cached, empty = (
        [row.seconds[OURS] for row in sections[START] if word in row.name]
        for word in ("cached", "empty")
    )
    return f"""
{table(["on two cores", "time", "against scikit-learn", "against the fastest other"], lines)}

The first call of a metric compiles it: import and call take {min(empty):.1f} to {max(empty):.1f} s once, and {max(cached):.1f} s in later processes. A whole table or interval [takes longer](docs/benchmarks-scale.md) the first time.
"""


def write(path: Path) -> None:
    sections = read(path)
    (DOCS / "benchmarks.md").write_text(_main_page(sections))
    (DOCS / "benchmarks-drop-in.md").write_text(_drop_in_page(sections[DROP_IN]))
    (DOCS / "benchmarks-untuned.md").write_text(_untuned_page(sections[UNTUNED]))
    _chart(sections[LARGE])
    readme = DOCS.parent / "README.md"
    readme.write_text(
        re.sub(
            r"(?s)(?<=<!-- speed -->).*(?=<!-- /speed -->)", _headline(sections), readme.read_text()
        )
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]))
