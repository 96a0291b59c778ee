"""The one file that docs/architecture.md shows gives two metrics that run on every route."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def check_every_route():
    import fastmetrics as fm
    from fastmetrics.evaluation import distributed
    from tests.cases import make, make_weights
    from tests.routes import ROUTES

    added, weights = sys.modules["added"], make_weights(3000)
    distributed.RANGE_ROWS, splits, split = 500, [], distributed.merge_by_range
    distributed.merge_by_range = lambda *given: splits.append(1) or split(*given)
    (y, p), (marks, scores) = make("values", 3000), make("scores", 3000, coarse=True)
    error, (fpr, tpr, _) = abs(y - p), fm.roc_curve(marks, scores, sample_weight=weights)
    huber = np.average(np.where(error < 1, error**2 / 2, error - 0.5), weights=weights)
    for name, route in ROUTES.items():
        assert route(added.huber_loss, y, p, weights) == pytest.approx(huber), name
        assert route(added.separation_score, marks, scores, weights) == pytest.approx(
            max(tpr - fpr)
        )
    assert splits


@pytest.mark.processes
def test_one_file_is_enough(tmp_path):
    (source,) = re.findall(
        r"(?s)```py\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8")
    )
    (tmp_path / "added.py").write_text(source)
    program = f"import sys; sys.path.append({str(tmp_path)!r}); import added; "
    program += "from tests.metrics.test_new_metrics import check_every_route; check_every_route()"
    subprocess.check_call([sys.executable, "-c", program], cwd=ROOT)
