"""A progress bar for long runs, on a terminal or in a notebook. Elsewhere it is silent."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

DELAY_SECONDS = 1.0


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def progress(total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that reports more steps done. Any thread may call it."""
    if not _is_watched():
        yield lambda _: None
        return
    from tqdm import tqdm

    class Bar(tqdm):
        _lock = threading.RLock()  # tqdm's own lock would fix multiprocessing's start method
        monitor_interval = 0

    with Bar(total=total, unit=f" {unit}", delay=DELAY_SECONDS, leave=False, miniters=1) as bar:
        yield bar.update
