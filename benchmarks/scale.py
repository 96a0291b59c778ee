"""Memory, growth and start-up at scale. Each check runs in a process of its own.

python -m benchmarks.scale [check]
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastmetrics as fm
from benchmarks import jobs
from benchmarks.machine import DOCS, describe, duration, ratio, size, table

Lines = Iterator[tuple[str, str, str]]  # what, the measurement, the target


def _seconds(call: Callable[[], Any], repeat: int = 1) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def _resident_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def billion_rows() -> Lines:
    y, scores = jobs.binary(10**6)
    stream = fm.Accumulator(["f1", "r2"])
    fm.Accumulator(["f1", "r2"]).update(y, scores)
    seconds = _seconds(lambda: [stream.update(y, scores) for _ in range(1000)])
    assert abs(stream.result().value("r2") - fm.r2_score(y, scores)) < 1e-12
    yield (
        "F1 and R² of 1e9 rows, one batch of 1e6 repeated",
        f"{duration(seconds)}, {size(_resident_peak())} resident",
        "under 500 MB",
    )

    def small(count: int) -> float:
        stream = fm.Accumulator(["f1", "r2", "roc_auc"])
        batches = zip(y.reshape(-1, 50)[:count], scores.reshape(-1, 50), strict=False)
        return [stream.update(*batch, by=np.full(50, i)) for i, batch in enumerate(batches)][-1]

    times = [_seconds(lambda count=count: small(count), 2) for count in (2000, 20_000)]
    yield (
        "20,000 batches of 50 rows, each a new group, over 2,000",
        ratio(times[1] / times[0]),
        "about 10x",
    )


def ranking_streams() -> Lines:
    rng, stream = np.random.default_rng(0), fm.Accumulator(["auc", "pr_auc"], exact=False)
    for _ in range(1000):
        y = rng.random(10**6, np.float32) < 0.3
        stream.update(y, rng.standard_normal(10**6, np.float32) + y)
    bound = max(record["error_bound"] for record in stream.result())
    yield (
        "AUC and average precision of 1e9 scores, `exact=False`",
        f"{size(_resident_peak())} resident; error bound {bound:.1e}",
        "under 200 MB",
    )
    y, scores = jobs.binary(10**7)
    batches = list(zip(np.split(y, 1000), np.split(scores.astype(np.float32), 1000), strict=True))

    def exact() -> Any:
        stream = fm.Accumulator("roc_auc")
        return [stream.update(*batch) for batch in batches][-1].result()

    exact()
    found = f"{jobs.peak_bytes(exact) / len(y):.1f} bytes a row"
    yield "peak of an exact AUC stream, 1e7 float32 scores that partly repeat", found, "20"


def growth() -> Lines:
    data = {
        "f1_score": lambda n: jobs.classes(n, 2),
        "r2_score": jobs.values,
        "roc_auc_score": jobs.binary,
        "log_loss": jobs.binary,
        "median_absolute_error": jobs.values,
    }
    for name, make in data.items():
        arrays = make(10**8)
        calls = [
            lambda rows=rows, arrays=arrays, name=name: getattr(fm, name)(
                *(a[:rows] for a in arrays)
            )
            for rows in (10**7, 10**8)
        ]
        times, peaks = (
            [_seconds(call, 4) for call in calls],
            [jobs.peak_bytes(call) for call in calls],
        )
        found = f"{duration(times[1])}: {ratio(times[1] / times[0])} the time, {ratio(peaks[1] / peaks[0])} the memory"
        yield f"`{name}`, 1e8 rows over 1e7", found, "about 12x at most"


def large_bootstrap() -> Lines:
    y, scores = jobs.binary(10**7)
    fm.bootstrap(y[: 10**5], scores[: 10**5], "roc_auc", n_resamples=10)
    before = _resident_peak()
    seconds = _seconds(lambda: fm.bootstrap(y, scores, "roc_auc"))
    extra = (_resident_peak() - before) / (y.nbytes + scores.nbytes)
    found = f"{duration(seconds)}, {ratio(extra)} the input in memory"
    yield "AUC interval, 1e7 rows x 1,000", found, "a small multiple"
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 3)
    due = time.perf_counter() + 3
    try:
        fm.bootstrap(y, scores, ["roc_auc", "f1", "log_loss"], n_resamples=10**6)
    except KeyboardInterrupt:
        yield (
            "from Ctrl-C to the end of a long `bootstrap`",
            duration(time.perf_counter() - due),
            "under 1 s",
        )


def _block(seed: int) -> np.ndarray:
    return np.column_stack(jobs.binary(2_000_000, seed))


def cluster() -> Lines:
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    from benchmarks.scale import _block

    blocks = [
        da.from_delayed(dask.delayed(_block)(seed), (2_000_000, 2), float) for seed in range(100)
    ]
    data = da.concatenate(blocks)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "dashboard_address": None,
    }
    with (
        LocalCluster(host="127.0.0.1", silence_logs=40, **options) as local,
        Client(local) as client,
    ):
        started = time.perf_counter()
        area = fm.evaluate(data[:, 0], data[:, 1], "roc_auc").value("roc_auc")
        seconds, peaks = time.perf_counter() - started, client.run(_resident_peak).values()
    found = (
        f"{duration(seconds)}; workers {size(max(peaks))}, client {size(_resident_peak())} resident"
    )
    error = abs(area - fm.roc_auc_score(*data.compute(scheduler="synchronous").T))
    yield (
        "exact AUC of 2e8 rows (3.2 GB) on two Dask workers of 1 GB",
        f"{found}; {error:.0e} from one call",
        "a third of release 0.1.0's time on the same machine",
    )


def _command(*arguments: Any) -> tuple[float, int]:
    """The time and the resident peak of one report."""
    program = "import sys; from fastmetrics.cli.command import main; status = main(sys.argv[1:]); "
    program += "print(open('/proc/self/status').read()); sys.exit(status)"
    started = time.perf_counter()
    status = subprocess.check_output(
        [sys.executable, "-c", program, "report", *map(str, arguments)], text=True
    )
    return time.perf_counter() - started, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def command() -> Lines:
    import pyarrow.parquet as pq
    from sklearn import metrics as sk

    from benchmarks.demo import predictions
    from fastmetrics.metrics.definition import LABELS, METRIC_NAMES

    with tempfile.TemporaryDirectory() as folder:
        small, large, huge, out = (
            Path(folder, n) for n in ("s.parquet", "l.parquet", "h.parquet", "r.json")
        )
        rows, models = (
            predictions(10**6, dict.fromkeys("abcd", 0.8)),
            ("--truth", "y", "--pred", "a,b,c,d"),
        )
        pq.write_table(rows[:1000], small)
        pq.write_table(rows, large)
        importing = _seconds(
            lambda: subprocess.check_call([sys.executable, "-c", "import sklearn.metrics"]), 5
        )
        for kind, output in (("terminal", ()), ("HTML", ("-o", out.with_suffix(".html")))):
            seconds = min(_command(small, *models, *output)[0] for _ in range(5))
            yield (
                f"{kind} report on 1,000 rows, over `import sklearn.metrics`",
                f"{duration(seconds)}, {ratio(seconds / importing)}",
                "under 2x",
            )
        seconds, report = _command(large, *models, "-o", out)[0], json.loads(out.read_text())
        drawn = np.random.default_rng(0).integers(0, 10**6, 10**6)
        y, scores = (rows[name].to_numpy()[drawn] for name in "ya")
        entries = [METRIC_NAMES[record["metric"]][0] for record in report["results"]]
        calls = [
            (
                getattr(sk, e.function.__name__),
                1 * (scores >= 0.5) if e.takes == LABELS else scores,
            )
            for e in entries
        ]
        theirs = report["method"]["resamples"] * _seconds(lambda: [f(y, p) for f, p in calls], 2)
        found = f"{duration(seconds)}; scikit-learn, from one resample, {theirs / 3600:.1f} h: {ratio(theirs / seconds)}"
        yield (
            "default report, 1e6 rows, 4 models",
            found,
            "20x, and a fifth of release 0.1.0's time",
        )
        with pq.ParquetWriter(huge, rows.select(["y", "a"]).schema) as writer:
            for _ in range(100):
                writer.write_table(rows.select(["y", "a"]))
        seconds, peak = _command(
            huge, "--truth", "y", "--pred", "a", "--metrics", "f1,r2", "--resamples", 0
        )
        yield (
            "F1 and R² of a 1e8-row Parquet file",
            f"{duration(seconds)}, {size(peak)} resident",
            "under 1 GB",
        )


def join() -> Lines:
    import polars as pl

    (y, scores), columns = jobs.binary(10**7), ("--truth", "y", "--pred", "a")
    rows = pl.DataFrame({"y": y, "a": scores}).with_row_index("id")
    for kind, ids in (("whole numbers", pl.col("id")), ("text", pl.format("user_{}", "id"))):
        with tempfile.TemporaryDirectory() as folder:
            one, truth, mine = (Path(folder, name) for name in ("one", "truth", "mine"))
            (own := rows.with_columns(id=ids)).write_parquet(one)
            own.select("id", "y").write_parquet(truth)
            own.select("id", "a").sample(fraction=1, shuffle=True, seed=0).write_parquet(mine)
            alone, joined = (
                min(_command(*files, *columns)[0] for _ in range(2))
                for files in ([one], [mine, "--truth-file", truth, "--id", "id"])
            )
        name = f"report on two files of 1e7 rows joined by {kind} in no order, over that on one"
        yield name, f"{duration(joined)}, {ratio(joined / alone)}", "3x"


def plots() -> Lines:
    from matplotlib.figure import Figure

    data, times = jobs.binary(10**7), {}
    for name in ("roc", "precision_recall", "calibration", "confusion_matrix", "residuals"):
        draw = getattr(fm.plot, name)
        times[name] = _seconds(
            lambda d=draw: d(*data, ax=Figure().subplots()).figure.savefig(
                os.devnull, format="png"
            ),
            2,
        )
    slowest = max(times, key=times.get)
    yield "the slowest plot of 1e7 rows", f"`{slowest}`, {duration(times[slowest])}", "2 s"


def first_calls() -> Lines:
    setup = (
        "import time, numpy as np, fastmetrics as fm; r = np.random.default_rng(0); n = 600_000; "
    )
    setup += "y = np.arange(n) % 4; s = r.random(n).astype('f'); m = np.full((n, 4), 0.25); w = r.random(n); "
    calls = [
        "f1_score(y.astype('U2'), y.astype('U2'), average='macro', sample_weight=w)",
        "roc_curve(y > 1, s, sample_weight=w)",
        "roc_auc_score(y, m, multi_class='ovo')",
        "roc_auc_score(y, m, multi_class='ovr', sample_weight=w)",
        "d2_absolute_error_score(w, s, sample_weight=w)",
        "d2_tweedie_score(w, s, power=1.5)",
        "d2_log_loss_score(y, m, sample_weight=w)",
        "ndcg_score(m, m)",
        "evaluate(y > 1, s, by=y)",
        "evaluate(y, s, ['ndcg@10', 'map', 'mrr'], per=np.arange(n) // 50)",
        "evaluate(y, m, kind='logit')",
        "bootstrap(y > 1, s)",
        "spearman_correlation(w, s)",
        "metric_at_thresholds(y // 2, s, fm.f1_score)",
    ]
    times = {}
    for call in [*calls, "warmup()"]:
        with tempfile.TemporaryDirectory() as empty:
            program = f"{setup}t = time.perf_counter(); fm.{call}; print(time.perf_counter() - t)"
            times[call] = float(
                subprocess.check_output(
                    [sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": empty}
                )
            )
    slowest = max(calls, key=times.get)
    yield (
        f"the slowest of {len(calls)} heavy first calls on an empty cache",
        f"`{slowest}`, {duration(times[slowest])}; {sum(times[c] > 5 for c in calls)} are over 5 s",
        "under 5 s",
    )
    yield "`warmup()` on an empty cache", duration(times["warmup()"]), ""


CHECKS = {
    check.__name__: check
    for check in (
        billion_rows,
        ranking_streams,
        growth,
        large_bootstrap,
        cluster,
        command,
        join,
        plots,
        first_calls,
    )
}


def page() -> str:
    outputs = (
        subprocess.check_output([sys.executable, "-m", "benchmarks.scale", name]) for name in CHECKS
    )
    lines = [line for output in outputs for line in json.loads(output)]
    return f"""# Scale

Written by `make bench` on {describe("scikit-learn", "dask", "duckdb")}. Resident memory is the
whole process's peak, as Linux reports it.

{table(["job", "measured", "target"], lines, 3)}
"""


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(list(CHECKS[sys.argv[1]]()), ensure_ascii=False))
    else:
        (DOCS / "benchmarks-scale.md").write_text(page())
