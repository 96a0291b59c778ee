"""Progress shows on a terminal only, Ctrl-C stops every thread, and `warmup` fills the cache."""

import io
import sys

import pytest
from sklearn.dummy import DummyRegressor

import fastmetrics as fm
from fastmetrics import progress
from tests.cases import make
from tests.engines.test_runtime import needs_fork, run

Y, P = make("values", 50)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress(terminal, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Screen())
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    fm.bootstrap(Y, P, "r2")
    fm.bias_variance_decomp(DummyRegressor(), P[:, None], Y, P[:, None], Y, "mse", 3)
    shown = sys.stderr.getvalue()
    assert ("resamples" in shown, "rounds" in shown, bool(shown)) == (terminal,) * 3


@needs_fork
@pytest.mark.processes
def test_ctrl_c_stops_a_bootstrap():
    program = """
        import signal, numpy as np, fastmetrics as fm
        y = np.random.default_rng(0).random(10**6)
        fm.bootstrap(y, y * y, "d2_pinball", n_resamples=2)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            fm.bootstrap(y, y * y, "d2_pinball", n_resamples=10**6)  # would take minutes
        except KeyboardInterrupt:
            print(fm.r2_score(y, y))
    """
    assert run(program) == "1.0"


@pytest.mark.processes
@pytest.mark.thorough
def test_nothing_common_compiles_after_warmup():
    run("import fastmetrics; fastmetrics.warmup()")
    program = """
        import numpy as np, fastmetrics as fm
        from numba.core import event
        y, s = np.arange(10**6) % 2, np.linspace(0.1, 0.9, 10**6)
        with event.install_recorder("numba:compile") as compiles:
            for rows in (100, 10**6):
                for metric in (fm.roc_auc_score, fm.log_loss, fm.roc_curve):
                    metric(y[:rows], s[:rows])
                fm.r2_score(s[:rows], s[:rows]), fm.f1_score(y[:rows], y[:rows])
        print(len(compiles.buffer))
    """
    assert run(program) == "0"
