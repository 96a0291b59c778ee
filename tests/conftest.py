import os
import shutil

import pytest
from hypothesis import settings

import fastmetrics as fm

if shutil.which("nvidia-smi") is None:
    os.environ.setdefault("TRITON_INTERPRET", "1")  # before anything imports Triton

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def default_threads():
    yield
    fm.set_num_threads(None)
