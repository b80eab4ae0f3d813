"""Opening users' files, and unpacking those that are compressed or archives."""

import io
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from ..errors import InputError, first_line
from . import limits

BLOCK_BYTES = 1 << 16
TAR_FAULTS = tarfile.TarError, EOFError, zlib.error
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_SUSPECT_EXPANSION = 20


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Any failure to read, inside the block too, becomes an error that names the file."""
    try:
        with path.open("rb") as raw:
            yield raw
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {path}: {first_line(error).rstrip('.')}. Repair the file or leave it out."
        ) from error


class BlockStream(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._left = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def compression_of(raw: BinaryIO) -> str | None:
    raw.seek(0)
    start = raw.read(4)
    raw.seek(0)
    return next((kind for magic, kind in _COMPRESSIONS.items() if start.startswith(magic)), None)


def decompressed(raw: BinaryIO) -> Iterator[bytes]:
    """A file that expands a lot is measured first, since parsing up to the limit takes minutes."""
    unpacked, measured = 0, False
    for block in _blocks(raw):
        unpacked += len(block)
        if not measured and unpacked > _SUSPECT_EXPANSION * raw.tell():
            _check_whole(raw)
            measured = True
        yield block


def _blocks(raw: BinaryIO) -> Iterator[bytes]:
    kind = compression_of(raw)
    # Arrow closes what it reads, and the caller still needs the file.
    source = BlockStream(iter(lambda: raw.read(BLOCK_BYTES), b""))
    stream = pa.CompressedInputStream(source, kind) if kind else source
    while block := stream.read(BLOCK_BYTES):
        yield block


def _check_whole(raw: BinaryIO) -> None:
    place, size, unpacked = raw.tell(), raw.seek(0, io.SEEK_END), 0
    for block in _blocks(raw):
        limits.check_expansion(size, unpacked := unpacked + len(block))
    raw.seek(place)


def files_in(archive: tarfile.TarFile, size: int) -> Iterator[tarfile.TarInfo]:
    """Each is checked before the next is sought, which unpacks it. `size` is the archive's."""
    declared = 0
    for member in archive:
        limits.check_expansion(size, declared := declared + tarfile.BLOCKSIZE + member.size)
        if member.isfile():
            yield member
