"""Finds the files that arguments name: paths, globs, folders of parts and standard input."""

import glob
import re
import shutil
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import IO, NamedTuple

_MARKERS = re.compile(r"_SUCCESS|_(common_)?metadata|_(committed|started)_.*|\..*\.crc")
_NOT_PLAIN_PARTS = {
    "_delta_log": "is a Delta table, which keeps deleted rows too. Export its current version.",
    ".hoodie": "is a Hudi table, which keeps old rows too. Export its current version.",
    "_temporary": "holds _temporary, so the job that writes it has not finished.",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileError(ValueError):
    """A fault in an input file. The message names the file, the place and the cause."""


class Input(NamedTuple):
    name: str  # as the user knows it
    path: Path
    scratch: Path  # a folder that is removed when the command ends

    def partitions(self) -> dict[str, str]:
        """The columns that folders such as year=2024 stand for."""
        pairs = (part.split("=", 1) for part in Path(self.name).parts[:-1] if "=" in part)
        found = {urllib.parse.unquote(key): urllib.parse.unquote(value) for key, value in pairs}
        return {key: "" if value == _NULL_PARTITION else value for key, value in found.items()}

    def new_file(self, mode: str = "wb", encoding: str | None = None) -> IO:
        newline = encoding and ""
        return tempfile.NamedTemporaryFile(
            mode, encoding=encoding, newline=newline, dir=self.scratch, delete=False
        )

    def copied(self, stream: IO[bytes]) -> "Input":
        """Under the same name, with the bytes of `stream`."""
        with self.new_file() as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        return self._replace(path=Path(copy.name))


def _parts(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if path.name in _NOT_PLAIN_PARTS and path.is_dir() and any(path.iterdir()):
            raise FileError(f"{folder} {_NOT_PLAIN_PARTS[path.name]}")
        if not path.name.startswith((".", "_", "~$")) or (path.is_dir() and "=" in path.name):
            found += _parts(path) if path.is_dir() else [path]
    return found


def _input(path: Path, scratch: Path) -> Input:
    """A pipe can be read only once, so it is copied."""
    found = Input(str(path), path, scratch)
    if path.is_file():
        return found
    with path.open("rb") as stream:
        return found.copied(stream)


def expand(patterns: list[str], scratch: Path) -> dict[str, list[Input]]:
    """The files of each path that was named or matched. None comes twice."""
    found: dict[str, list[Input]] = {}
    seen: set[Path] = set()
    for pattern in dict.fromkeys(patterns):
        if pattern == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise FileError("The name - means standard input, but nothing is piped into it.")
            piped = Input("standard input", Path(), scratch).copied(sys.stdin.buffer)
            found[piped.name] = [piped]
            continue
        names = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
        if not pattern or not names:
            raise FileError(f"No file matches {pattern}.")
        for path in (each for each in map(Path, names) if not _MARKERS.fullmatch(each.name)):
            parts = [
                p for p in (_parts(path) if path.is_dir() else [path]) if p.resolve() not in seen
            ]
            seen.update(part.resolve() for part in parts)
            if parts:
                found[str(path)] = [_input(part, scratch) for part in parts]
    if not found:
        raise FileError(f"{patterns[0]} holds no files of data.")
    return found
