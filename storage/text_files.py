"""Opening users' files, whatever their compression and encoding."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from . import limits
from .errors import InputError, first_line

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_WIDE = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"([^\0]\0){4}"): "utf-16-le",
    re.compile(rb"(\0[^\0]){4}"): "utf-16-be",
}
_BLOCK_BYTES = 1 << 16
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# A true UTF-8 character, a word wholly of other bytes (as in Cyrillic), or a byte that 1252 lacks.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f\udc80-\udcff]|[\udc80-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]"
)
_WESTERN = {0xDC00 + n: bytes([n]).decode("cp1252", "surrogateescape") for n in range(128, 256)}

_logger = logging.getLogger(__name__)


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


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._left = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


def _decompressed(raw: BinaryIO) -> Iterator[bytes]:
    start = raw.read(4)
    raw.seek(0)
    kinds = [kind for magic, kind in _COMPRESSIONS.items() if start.startswith(magic)]
    # Arrow closes what it reads, and the caller still needs the file.
    source = _Blocks(iter(lambda: raw.read(_BLOCK_BYTES), b""))
    stream = pa.CompressedInputStream(source, kinds[0]) if kinds else source
    unpacked = 0
    while block := stream.read(_BLOCK_BYTES):
        unpacked += len(block)
        limits.check_expansion(raw.tell(), unpacked)
        yield block


def parquet_file(raw: BinaryIO) -> pq.ParquetFile:
    source: Any = raw
    if raw.read(4).startswith(tuple(_COMPRESSIONS)):  # Parquet is read from its end
        raw.seek(0)
        source = io.BytesIO(b"".join(_decompressed(raw)))
    table = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    limits.check_expansion(raw.seek(0, io.SEEK_END), sum(one.total_byte_size for one in groups))
    return table


def decoded(raw: BinaryIO, newline: str | None) -> io.TextIOWrapper:
    raw.seek(0)
    blocks = _decompressed(raw)
    first = next(blocks, b"")
    blocks = (block for part in ([first], blocks) for block in part)
    for start, encoding in _WIDE.items():
        if start.match(first):
            return io.TextIOWrapper(io.BufferedReader(_Blocks(blocks)), encoding, newline=newline)
    stream = io.BufferedReader(_Blocks(_as_utf_8(blocks, getattr(raw, "name", "A file"))))
    # Stray bytes become lone surrogates, so that they spoil one record and not the file.
    return io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline=newline)


def _as_utf_8(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """The first text that is not ASCII tells UTF-8 from Windows-1252."""
    for block in blocks:
        if not block.isascii():
            break
        yield block
    else:
        return
    block += next(blocks, b"")
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text = decoder.decode(block, final=len(block) < _BLOCK_BYTES)
    if _NOT_WESTERN.search(text) or not _STRAY_BYTE.search(text):
        yield block
        yield from blocks
        return
    _warn_once(name)
    for part in (part for parts in ([text], map(decoder.decode, blocks)) for part in parts):
        yield part.translate(_WESTERN).encode(errors="surrogateescape")
    yield decoder.decode(b"", final=True).translate(_WESTERN).encode(errors="surrogateescape")


@lru_cache
def _warn_once(name: str) -> None:
    _logger.warning("%a is not UTF-8, and is read as Windows-1252.", name)


def lines_of(text: TextIO) -> Iterator[str]:
    while line := text.readline(limits.RECORD_CHARACTERS + 1):
        limits.check_record(len(line))
        yield line


def whole_text(text: TextIO) -> str:
    parts, size = [], 0
    while part := text.read(1 << 20):
        parts.append(part)
        limits.check_record(size := size + len(part))
    return "".join(parts)


class Unusable(Exception):
    """Why one record cannot be used."""


def as_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Unusable(
            f"character {error.start + 1} is not valid Unicode; save the file as UTF-8"
        ) from None
    return text


def as_id(value: object) -> str:
    if value is None or isinstance(value, bool | list | dict):
        raise Unusable(f"the id is {value!r:.40}; it must be text or a number")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    return as_unicode(value.hex() if isinstance(value, bytes) else str(value))
