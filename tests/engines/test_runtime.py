"""The thread pool and the disk cache, under the conditions that break Numba's own."""

import compileall
import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.engines.threads import run_tasks
from tests.cases import make

pytestmark = pytest.mark.processes
PACKAGE = Path(fm.__file__).parent
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

SCORE = """
    import numpy as np, fastmetrics as fm
    from numba.core import event
    with event.install_recorder("numba:compile") as compiles:
        value = fm.mean_squared_error(np.array([0, 0.0]), np.array([1, 2.0]))
    print(value, "compiled" if compiles.buffer else "cached")
"""


def start(program, cwd=PACKAGE.parent, **variables):
    environment = {k: str(v) for k, v in {**os.environ, **variables}.items() if v is not None}
    command = [sys.executable, "-c", textwrap.dedent(program)]
    return subprocess.Popen(
        command, cwd=cwd, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def output(process):
    try:
        out, errors = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run(program, **options):
    return output(start(program, **options))


@pytest.fixture
def installed(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fastmetrics", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_a_second_process_hits_the_cache_and_survives_damage(tmp_path):
    assert run(SCORE, NUMBA_CACHE_DIR=tmp_path) == "2.5 compiled"
    assert run(SCORE, NUMBA_CACHE_DIR=tmp_path) == "2.5 cached"
    (entry,) = tmp_path.rglob("*.kernel")
    whole = entry.read_bytes()
    for damaged in (b"", whole[:100], whole[:2000] + bytes(500) + whole[2500:]):
        entry.write_bytes(damaged)
        assert run(SCORE, NUMBA_CACHE_DIR=tmp_path) == "2.5 compiled"
    assert run(SCORE, NUMBA_CACHE_DIR=tmp_path) == "2.5 cached"


def test_editing_a_callee_or_a_flag_recompiles(installed):
    settings = {"cwd": installed, "NUMBA_CACHE_DIR": installed / "cache", "NUMBA_BOUNDSCHECK": None}
    assert run(SCORE, **settings) == "2.5 compiled"
    assert run(SCORE, **{**settings, "NUMBA_BOUNDSCHECK": 1}) == "2.5 compiled"
    losses = installed / "fastmetrics/metrics/losses.py"
    losses.write_text(losses.read_text().replace("return (y - p) * (y - p)", "return 7.0"))
    assert run(SCORE, **settings) == "7.0 compiled"


@pytest.mark.parametrize(("zipped", "sourceless"), [(True, False), (False, True), (True, True)])
@pytest.mark.one_in(3)
def test_a_new_release_recompiles_however_it_is_installed(installed, zipped, sourceless):
    def release():
        site = installed / "site"
        shutil.copytree(installed / "fastmetrics", site / "fastmetrics", dirs_exist_ok=True)
        if sourceless:
            compileall.compile_dir(site, quiet=1, legacy=True, force=True)
            for source in list(site.rglob("*.py")):
                source.unlink()
        path = shutil.make_archive(site, "zip", site) if zipped else site
        return {"PYTHONPATH": path, "PYTHONSAFEPATH": 1}

    settings = release() | {"NUMBA_CACHE_DIR": installed / "cache"}
    assert [run(SCORE, **settings) for _ in range(2)] == ["2.5 compiled", "2.5 cached"]
    losses = installed / "fastmetrics/metrics/losses.py"
    losses.write_text(losses.read_text().replace("return (y - p) * (y - p)", "return 7.0"))
    release()
    assert run(SCORE, **settings) == "7.0 compiled"


def test_no_cache_without_sources(tmp_path):
    frozen = f"""
    import importlib.resources, pathlib, numba
    importlib.resources.files = lambda package: pathlib.Path({str(tmp_path)!r})
    """
    assert run(frozen + SCORE, NUMBA_CACHE_DIR=tmp_path) == "2.5 compiled"
    assert not list(tmp_path.iterdir())


def test_nowhere_to_write(installed):
    # Files in place of the folders stop even a user who may write anywhere.
    blocked = installed / "fastmetrics/engines/cpu/kernels/__pycache__"
    blocked.touch()
    homeless = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": None}
    assert run(SCORE, cwd=installed, **homeless) == "2.5 compiled"
    if sys.platform == "linux":
        with_home = {**homeless, "XDG_CACHE_HOME": installed / "home"}
        assert [run(SCORE, cwd=installed, **with_home) for _ in range(2)] == [
            "2.5 compiled",
            "2.5 cached",
        ]


def test_eight_processes_race_on_an_empty_cache(tmp_path):
    program = """
        import numpy as np, fastmetrics as fm
        y, p = np.array([0, 1, 1, 1], "{0}"), np.array([1, 1, 1, 0], "{0}")
        print(fm.mean_squared_error(y, p), fm.confusion_matrix(y, p).tolist())
    """
    dtypes = ["f8", "f4", "i8", "i4", "u1", "?", "f2", "i2"]
    for _ in range(2):  # the second round reads what the first wrote
        racers = [start(program.format(dtype), NUMBA_CACHE_DIR=tmp_path) for dtype in dtypes]
        assert {output(racer) for racer in racers} == {"0.5 [[0, 1], [1, 2]]"}


def test_read_only_and_writable_arrays_share_one_compilation(tmp_path):
    program = """
        import numpy as np, fastmetrics as fm
        writable = np.arange(4.0)
        frozen = np.frombuffer(writable.tobytes())
        for y in (writable, frozen, writable.astype(">f8"), writable.repeat(2)[::2]):
            for p in (writable, frozen):
                assert fm.mean_squared_error(y, p) == 0
    """
    run(program, NUMBA_CACHE_DIR=tmp_path)
    assert len(list(tmp_path.rglob("*.kernel"))) == 1


@needs_fork
def test_forked_pool_after_use_in_the_parent():
    program = """
        import multiprocessing, threading, numpy as np, fastmetrics as fm
        fm.set_num_threads(3)
        y = np.arange(1e6)
        def score(shift):
            value = fm.mean_squared_error(y, y + shift)
            return value, sum(thread.name == "fastmetrics" for thread in threading.enumerate())
        score(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(score, [1, 2]))
    """
    assert run(program) == "[(1.0, 2), (4.0, 2)]"


@needs_fork
def test_forking_while_another_thread_compiles(tmp_path):
    program = """
        import os, signal, threading, time, fastmetrics as fm
        from numba.core.compiler_lock import global_compiler_lock
        compiling = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                compiling.set()
                time.sleep(0.3)
        threading.Thread(target=compile_slowly).start()
        compiling.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(int(fm.max_error([0.0], [3.0])))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(program, NUMBA_CACHE_DIR=tmp_path) == "3"


def test_scoring_at_interpreter_exit():
    program = """
        import atexit, numpy as np, fastmetrics as fm
        y = np.arange(1e6)
        atexit.register(lambda: print(fm.mean_squared_error(y, y + 2)))
    """
    assert run(program) == "4.0"


def test_runs_inline_when_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    fm.set_num_threads(50)
    assert run_tasks(lambda index: index, 60) == list(range(60))


def test_nested_tasks_finish_and_the_first_error_is_raised():
    fm.set_num_threads(3)
    assert run_tasks(lambda i: sum(run_tasks(lambda j: i * j, 4)), 5) == [0, 6, 12, 18, 24]
    with pytest.raises(ValueError, match="'x1'"):
        run_tasks(lambda i: int(f"x{i}" if i else "0"), 9)


def test_concurrent_python_threads():
    data = [make("scores", 300_000, seed) for seed in range(4)]

    def score(pair):
        return fm.roc_auc_score(*pair), fm.r2_score(*pair), fm.f1_score(pair[0], pair[1] > 0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, data * 3)) == [score(pair) for pair in data] * 3


def test_thread_count(monkeypatch):
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, "1")
            assert fm.get_num_threads() == 1
            fm.set_num_threads(np.int64(5))
            assert fm.get_num_threads() == 5
            fm.set_num_threads(None)
    with pytest.raises(fm.InvalidArgumentError, match="n is 0"):
        fm.set_num_threads(0)


def test_scoring_loads_no_heavy_library_and_fixes_no_start_method():
    program = """
        import multiprocessing, sys, numpy as np, fastmetrics as fm
        fm.f1_score(np.arange(10**6) % 2, np.arange(10**6) % 2)
        multiprocessing.set_start_method("spawn")
        print([name for name in ("sklearn", "pandas", "dask", "matplotlib") if name in sys.modules])
    """
    assert run(program) == "[]"


@needs_fork
def test_ctrl_c_stops_a_long_call_and_the_pool_lives_on():
    program = """
        import signal, numpy as np, fastmetrics as fm
        fm.max_error([0.0], [0.0]), fm.mean_squared_error([0.0], [0.0])
        endless = np.broadcast_to(1.0, 10**10)
        fm.set_num_threads(2)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            fm.mean_squared_error(endless, endless)
        except KeyboardInterrupt:
            print(fm.mean_squared_error(endless[:10**6], endless[:10**6] + 1))
    """
    assert run(program) == "1.0"
