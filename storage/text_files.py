"""Users' files as text, whatever their encoding."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO, TextIO

from . import limits
from .opening import BLOCK_BYTES, BlockStream, decompressed

_WIDE = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"([^\0]\0){4}"): "utf-16-le",
    re.compile(rb"(\0[^\0]){4}"): "utf-16-be",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# A true UTF-8 character, a word wholly of other bytes (as in Cyrillic), or a byte that 1252 lacks.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f\udc80-\udcff]|[\udc80-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]"
)
_WESTERN = {0xDC00 + n: bytes([n]).decode("cp1252", "surrogateescape") for n in range(128, 256)}

_logger = logging.getLogger(__name__)


def decoded(raw: BinaryIO, newline: str | None) -> io.TextIOWrapper:
    blocks = decompressed(raw)
    first = next(blocks, b"")
    blocks = (block for part in ([first], blocks) for block in part)
    for start, encoding in _WIDE.items():
        if start.match(first):
            return io.TextIOWrapper(
                io.BufferedReader(BlockStream(blocks)), encoding, newline=newline
            )
    stream = io.BufferedReader(BlockStream(_as_utf_8(blocks, getattr(raw, "name", "A file"))))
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
    text = decoder.decode(block, final=len(block) < BLOCK_BYTES)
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
