import collections
import os
import shutil
import zlib

import pytest
from hypothesis import settings

import fastmetrics as fm

if shutil.which("nvidia-smi") is None:
    os.environ.setdefault("TRITON_INTERPRET", "1")  # before anything imports Triton

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run slow grids in full")


def pytest_collection_modifyitems(config, items):
    """Each grid starts at a place of its own, so that different tests take different cases."""
    seen, kept, left = collections.Counter(), [], []
    for item in items:
        marker, runs = item.get_closest_marker("one_in"), True
        if marker and not config.getoption("--every-case"):
            name = item.nodeid.partition("[")[0]
            runs = (seen[name] + zlib.crc32(name.encode())) % marker.args[0] == 0
            seen[name] += 1
        if item.get_closest_marker("thorough"):
            runs = config.getoption("--every-case")
        (kept if runs else left).append(item)
    config.hook.pytest_deselected(items=left)
    items[:] = kept


@pytest.fixture(autouse=True)
def default_threads():
    yield
    fm.set_num_threads(None)
