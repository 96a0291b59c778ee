"""Writes a file so that nobody ever sees part of it."""

import uuid
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """A pipe or a device can only be written to, and a link stays a link."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
