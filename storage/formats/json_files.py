"""JSON as people have it: a value on each line, an array, or pretty-printed objects in a row."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pydantic_core import from_json

from ..errors import Unusable
from . import limits
from .streams import opened
from .text_files import decoded, encoding_of, lines_of, without_mark

_SNIFFED_CHARACTERS = 1 << 16
# An array, or an object whose first line ends before its last field or runs into the next object.
_NOT_LINES = re.compile(r'\s*(\[|\{[^\n]*?(?<=[{\[,])[ \t]*\n\s*["{]|\{[ \t]*\n)')
_BETWEEN = re.compile(r"[\s\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def json_values(raw: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Each with its line or its number. A bad line is an `Unusable`, and spoils only itself."""
    if is_json_lines(raw, encoding := encoding_of(raw)):
        yield from line_values(decoded(raw, None, encoding))
    else:
        yield from enumerate(_Stream(decoded(raw, None, encoding)).values(), start=1)


def line_values(text: TextIO) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines_of(text), start=1):
        if not line.isspace():
            yield number, parsed_line(line)


def value_sources(text: TextIO) -> Iterator[str]:
    """Each value as it is spelled, in a file that is not of lines."""
    stream = _Stream(text)
    return (stream.source for _ in stream.values())


def json_unit(path: Path) -> str:
    with opened(path) as raw:
        return "line" if is_json_lines(raw, encoding_of(raw)) else "item"


def is_array(raw: BinaryIO, encoding: str | None = None) -> bool:
    return decoded(raw, None, encoding).read(_SNIFFED_CHARACTERS).lstrip().startswith("[")


def as_object(value: Any) -> dict[str, Any]:
    if isinstance(value, Unusable):
        raise value
    if not isinstance(value, dict):
        raise Unusable(f"a {type(value).__name__}, not an object")
    return value


def is_json_lines(raw: BinaryIO, encoding: str) -> bool:
    """A file whose second line is a whole object is lines, however broken its first."""
    start = decoded(raw, None, encoding).read(_SNIFFED_CHARACTERS)
    if not _NOT_LINES.match(start):
        return True
    second = "".join(start.lstrip().split("\n")[1:2])
    return start.lstrip()[0] == "{" and isinstance(parsed_line(second), dict)


def parsed_line(line: str) -> Any:
    """Pydantic's parser is three times as fast. What it refuses, Python's mends or explains."""
    try:
        return from_json(line, cache_strings="keys")
    except (ValueError, TypeError):
        return _leniently_parsed(line)


def _leniently_parsed(line: str) -> Any:
    try:
        return _mended(json.loads(without_mark(line).rstrip("\n")), line)
    except (ValueError, RecursionError) as error:
        return Unusable(f"not valid JSON ({_detail(error)})")


def _detail(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(error).replace("line 1 ", "").partition(" (char")[0]


def _mended(value: Any, source: str) -> Any:
    """An escape of half a character, as a cut emoji leaves, becomes U+FFFD."""
    if not _ESCAPED_SURROGATE.search(source) or _SURROGATE.search(source):
        return value
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


class _Stream:
    """Holds one value at a time. After a fault it cannot tell where the next one starts."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._buffer, self._place, self._lines = text, "", 0, 1
        self.source = ""  # of the last value
        self._decode = json.JSONDecoder().raw_decode

    def values(self) -> Iterator[Any]:
        while start := self._peek():
            if start == "[":
                yield from self._array()
            else:
                yield self._value()
            self._place += self._peek() == ","

    def _array(self) -> Iterator[Any]:
        self._place += 1
        while self._peek() != "]":
            yield self._value()
            if self._peek() not in (",", "]"):
                raise self._fault("a comma or the array's end is missing", self._place)
            self._place += self._peek() == ","
        self._place += 1

    def _peek(self) -> str:
        while True:
            if gap := _BETWEEN.match(self._buffer, self._place):
                self._place = gap.end()
            if self._place < len(self._buffer) or not self._read_more():
                return self._buffer[self._place : self._place + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._buffer, self._place)
                if end < len(self._buffer) or not self._read_more():
                    self.source, self._place = self._buffer[self._place : end], end
                    return _mended(value, self.source)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if not (cut and self._read_more()):
                    raise self._fault(error.msg.removesuffix(" at"), error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._fault(_detail(error), self._place) from None

    def _read_more(self) -> bool:
        limits.check_record(held := len(self._buffer) - self._place)
        room = limits.RECORD_CHARACTERS + 1 - held
        if more := self._text.read(min(max(held, _SNIFFED_CHARACTERS), room)):
            self._lines += self._buffer.count("\n", 0, self._place)
            self._buffer, self._place = self._buffer[self._place :] + more, 0
        return bool(more)

    def _fault(self, cause: str, place: int) -> OSError:
        line = self._lines + self._buffer.count("\n", 0, place)
        return OSError(f"line {line} is not valid JSON ({cause})")
