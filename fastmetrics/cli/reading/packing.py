"""Tells a file's container by its first bytes, and undoes its compression."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fastmetrics.cli.reading.inputs import FileError, Input

TEXT, PARQUET, ARROW, WORKBOOK = "text", "Parquet", "Arrow", "workbook"
BLOCK_BYTES = 1 << 22
_STREAMED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COPIED = {b"\xfd7zXZ\0": lzma.open} | {b"BZh%d1AY" % n: bz2.open for n in range(1, 10)}
_CONTAINERS = {
    b"PAR1": PARQUET,
    b"ARROW1": ARROW,
    b"\xff\xff\xff\xff": ARROW,
    b"\xd0\xcf\x11\xe0": WORKBOOK,
}
_FOREIGN = {
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format": "an SQLite database",
    b"%PDF": "a PDF document",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"Obj\x01": "an Avro file",
    b"ORC\n": "an ORC file",
    b"ORC\x11": "an ORC file",
    b"FEA1": "a Feather file of version 1",
    b"PARE": "an encrypted Parquet file",
    b"X\n\0\0\0": "an R data file",
    b"RDX": "an R data file",
    b"MATLAB 5": "a MATLAB file",
    b"<stata_dta>": "a Stata file",
    b"$FL2": "an SPSS file",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!": "a RAR archive",
    b"\x04\x22\x4d\x18": "an LZ4 archive",
    b"version https://git-lfs": "a Git LFS pointer to a file that was not fetched",
} | {bytes([0x80, protocol]): "a Python pickle" for protocol in range(2, 6)}
_FOREIGN_INSIDE = {(257, b"ustar"): "a tar archive", (8, b"DUCK@"): "a DuckDB database"}
_INSIDE_ARCHIVES = {".npy": "a NumPy archive", ".pkl": "a PyTorch file"}
DAMAGE = OSError, EOFError, pa.ArrowException, lzma.LZMAError, zlib.error, zipfile.BadZipFile


class Unpacked(NamedTuple):
    input: Input
    container: str = TEXT
    compression: str | None = None

    def open(self) -> pa.NativeFile:
        return pa.input_stream(self.input.path, self.compression)

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(BLOCK_BYTES), b"")

    def start(self) -> bytes:
        return next(self.blocks(), b"")

    def as_utf8(self, encoding: str) -> "Unpacked":
        """A copy. It lacks any byte-order mark."""
        with (
            io.TextIOWrapper(self.open(), encoding, newline="") as text,
            self.input.new_file("w", "utf-8") as copy,
        ):
            copy.write(text.read(1).removeprefix("\ufeff"))
            copy.writelines(iter(lambda: text.read(BLOCK_BYTES), ""))
        return Unpacked(self.input._replace(path=Path(copy.name)))


def _foreign(file: Input, what: str) -> FileError:
    return FileError(
        f"{file.name} is {what}, which can't be read. Save the table as CSV or Parquet."
    )


def _unzipped(file: Input, depth: int) -> Unpacked:
    with zipfile.ZipFile(file.path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(names):
            return Unpacked(file, WORKBOOK)
        for suffix in {Path(name).suffix for name in names} & _INSIDE_ARCHIVES.keys():
            raise _foreign(file, _INSIDE_ARCHIVES[suffix])
        if len(names) != 1:
            raise FileError(f"{file.name} is a ZIP archive of {len(names)} files. Unpack it first.")
        try:
            with archive.open(names[0]) as stream:
                return unpack(file.copied(stream), depth + 1)
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise _foreign(file, "a ZIP archive that is encrypted or unusually packed") from error


def unpack(file: Input, depth: int = 0) -> Unpacked:
    found = Unpacked(file)
    start = found.start()
    if depth > 2:
        raise _foreign(file, "an archive of archives")
    if start.startswith(b"PK\x03\x04"):
        return _unzipped(file, depth)
    for magic in filter(start.startswith, _COPIED):
        with _COPIED[magic](file.path) as stream:
            return unpack(file.copied(stream), depth + 1)
    for magic in filter(start.startswith, _STREAMED):
        found = found._replace(compression=_STREAMED[magic])
    start = found.start() if found.compression else start
    for magic in filter(start.startswith, _FOREIGN):
        raise _foreign(file, _FOREIGN[magic])
    for (offset, magic), what in _FOREIGN_INSIDE.items():
        if start.startswith(magic, offset):
            raise _foreign(file, what)
    if found.compression and start.startswith((*_CONTAINERS, *_STREAMED, b"PK\x03\x04")):
        with found.open() as stream:
            return unpack(file.copied(stream), depth + 1)
    for magic in filter(start.startswith, _CONTAINERS):
        return Unpacked(file, _CONTAINERS[magic])
    # Text has no such control characters, in any encoding but the wide ones.
    if (
        not start.startswith((b"\xff\xfe", b"\xfe\xff"))
        and len({*start[:2048]} & {*range(1, 8)}) > 2
    ):
        raise _foreign(file, "a binary file of an unknown kind")
    return found
