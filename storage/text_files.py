"""Opening users' text files, whatever their compression and byte-order mark."""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from .errors import InputError, first_line

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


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


def decompressed(raw: BinaryIO) -> Any:
    start = raw.read(4)
    raw.seek(0)
    for magic, compression in _COMPRESSIONS.items():
        if start.startswith(magic):
            return io.BufferedReader(pa.CompressedInputStream(raw, compression))
    return raw


def decoded(raw: BinaryIO, newline: str | None) -> io.TextIOWrapper:
    stream = decompressed(raw)
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(stream, "utf-16", newline=newline)
    # Stray bytes become lone surrogates, so that they spoil one record and not the file.
    return io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline=newline)


class Unusable(Exception):
    """Why one record cannot be used."""


def parse_json_line(line: str) -> Any:
    try:
        # Files joined with `cat` carry a byte-order mark at each seam.
        return json.loads(line.lstrip("\ufeff").rstrip("\r\n"))
    except (ValueError, RecursionError) as error:
        detail = str(error).replace("line 1 ", "").partition(" (char")[0]
        raise Unusable(f"not valid JSON ({detail}); write one object on each line") from None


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
