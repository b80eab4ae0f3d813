"""Users' files as text, whatever their encoding."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import product
from typing import BinaryIO, TextIO

from ..errors import warn_once
from . import limits
from .streams import BLOCK_BYTES, BlockStream, decompressed

_WIDE = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"(?s)(..\0\0){2}"): "utf-32-le",
    re.compile(rb"(?s)(\0\0..){2}"): "utf-32-be",
    re.compile(rb"([^\0]\0){4}"): "utf-16-le",
    re.compile(rb"(\0[^\0]){4}"): "utf-16-be",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# A true UTF-8 character, a word wholly of other bytes (as in Cyrillic), or a byte that 1252 lacks.
_NOT_WESTERN = re.compile(
    "[^\0-\x7f\udc80-\udcff]|[\udc80-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]"
)
_WESTERN = {0xDC00 + n: bytes([n]).decode("cp1252", "surrogateescape") for n in range(128, 256)}
# The end of a quotation such as „Spaß“ or « café » is, by accident, a character of UTF-8.
_CLOSING = "\xa0»«”“\u2019\u2018…\u2013—"
_ENDINGS = [*product("ßÉÈÊÍÓÚ", _CLOSING), *product("àáèéêìí", _CLOSING, _CLOSING)]
_ACCIDENTS = {
    ord(character): ending
    for ending in map("".join, _ENDINGS)
    if (character := ending.encode("cp1252").decode(errors="ignore"))
}
_WESTERN |= _ACCIDENTS


def decoded(raw: BinaryIO, newline: str | None) -> io.TextIOWrapper:
    blocks = decompressed(raw)
    first = next(blocks, b"")
    blocks = (block for part in ([first], blocks) for block in part)
    if encoding := _wide_encoding(first):
        return io.TextIOWrapper(io.BufferedReader(BlockStream(blocks)), encoding, newline=newline)
    stream = io.BufferedReader(BlockStream(_as_utf_8(blocks, getattr(raw, "name", "A file"))))
    # Stray bytes become lone surrogates, so that they spoil one record and not the file.
    return io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline=newline)


def _wide_encoding(start: bytes) -> str | None:
    if known := next((name for mark, name in _WIDE.items() if mark.match(start)), None):
        return known
    # In UTF-16, one byte of most letters of any alphabet is a low number that text never has.
    even, odd = (sum(byte < 9 for byte in start[first:512:2]) for first in (0, 1))
    if max(even, odd) >= max(len(start[:512]) / 4, 4) and min(even, odd) <= max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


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
    if not _looks_western(text):
        yield block
        yield from blocks
        return
    warn_once(f"{name!a} is not UTF-8, and is read as Windows-1252.")
    for part in (part for parts in ([text], map(decoder.decode, blocks)) for part in parts):
        yield part.translate(_WESTERN).encode(errors="surrogateescape")
    yield decoder.decode(b"", final=True).translate(_WESTERN).encode(errors="surrogateescape")


def _looks_western(text: str) -> bool:
    if not _STRAY_BYTE.search(text):
        return False
    return not _NOT_WESTERN.search(text.translate(dict.fromkeys(_ACCIDENTS, " ")))


def without_mark(line: str) -> str:
    """Files joined with `cat` carry a byte-order mark at each seam."""
    return line.lstrip("\ufeff")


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
