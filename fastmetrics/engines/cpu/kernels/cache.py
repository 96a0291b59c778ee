"""The disk cache of compiled kernels.

Numba's own cache shares an index between signatures, which racing processes can corrupt, and
it misses edits to callees. Here each signature is one self-checking file, replaced atomically.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

from fastmetrics.files import write_whole

_DIGEST_BYTES = hashlib.sha256().digest_size


def _stamp_sources() -> bytes:
    """A hash of the kernels' code, in a folder or a zip. Empty if that can't be read."""
    try:
        files = sorted(resources.files(__package__).iterdir(), key=lambda file: file.name)
        sources = [file.read_bytes() for file in files if file.name.endswith((".py", ".pyc"))]
    except (OSError, ValueError):
        return b""
    versions = f"{numba.__version__} {np.__version__} {sys.version}".encode()
    return hashlib.sha256(b"".join([versions, *sources])).digest() if sources else b""


# Taken at import, so that an upgrade under a running process can't mislabel its old code.
_STAMP = _stamp_sources()


@functools.cache
def _folders() -> list[Path]:
    """Where entries may lie. All are read; the first that can be written takes new ones."""
    if not _STAMP:  # one release's code couldn't be told from another's
        return []
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "fastmetrics")]
    beside = Path(__file__).with_name("__pycache__")
    return [beside, Path(user_cache_dir("fastmetrics", appauthor=False))]


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(_STAMP + name.encode() + payload).digest()


class KernelCache(NullCache):
    """Stores one kernel. A stale, damaged or unreachable entry is only a miss."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name

    def _entry_name(self, signature: Any, codegen: Any) -> str:
        flags = [getattr(config, name) for name in ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE")]
        key = repr((str(signature), codegen.magic_tuple(), flags, sys.implementation.cache_tag))
        return f"{self._kernel_name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Kernels allocate nothing, so loading one needs none of Numba's slow registry set-up.
        name = self._entry_name(sig, target_context.codegen())
        for folder in _folders():
            try:
                content = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if checksum == _checksum(name, payload):
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        name = self._entry_name(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())
        for folder in _folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                write_whole(folder / name, _checksum(name, payload) + payload)
                return
