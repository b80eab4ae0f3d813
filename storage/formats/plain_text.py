"""Plain text: a document in each file, line or section, or in WikiExtractor's default form."""

import codecs
import html
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ..errors import Unusable
from . import limits
from .documents import BadRecord, Document, Fields, as_record
from .shapes import Edits, Records, Shape
from .source import Source
from .spelled import by_line, from_each, spelled, text_batch
from .streams import decompressed
from .text_files import decoded, encoding_of, is_utf_8, lines_of, whole_text

_WIKI_START = '^<doc id="([^"]*)"'
_ONLY_TEXT = Fields()


def read_file(source: Source) -> Iterator[Document | BadRecord]:
    text = whole_text(decoded(source.raw, None))
    yield as_record(source, 1, {"id": source.label, "text": text}, _ONLY_TEXT)


def read_lines(source: Source) -> Iterator[Document | BadRecord]:
    for number, line in enumerate(lines_of(decoded(source.raw, None)), start=1):
        yield as_record(source, number, {"text": line.strip()}, _ONLY_TEXT)


def read_sections(source: Source) -> Iterator[Document | BadRecord]:
    for number, text in _sections(source, source.fields.split_at):
        yield as_record(source, number, {"text": text}, _ONLY_TEXT)


def read_wiki(source: Source) -> Iterator[Document | BadRecord]:
    for number, text in _sections(source, _WIKI_START):
        if (start := re.match(_WIKI_START, text)) and text.endswith("\n</doc>"):
            body = html.unescape(text.removesuffix("</doc>").partition("\n")[2].strip())
            yield as_record(source, number, {"id": start[1], "text": body}, source.fields)
        else:
            yield BadRecord(number, "it does not run from a <doc> line to a </doc> line")


def _sections(source: Source, start: str | None) -> Iterator[tuple[int, str]]:
    """Each with its first line. One begins where `start` matches, or else after a blank line."""
    pattern, first, held, size, after_blank = start and re.compile(start), 1, [], 0, False
    for number, line in enumerate(lines_of(decoded(source.raw, None)), start=1):
        begins = pattern.search(line.rstrip("\n")) if pattern else after_blank and line.strip()
        if begins or not held:
            if text := "".join(held).strip():
                yield first, text
            first, held, size = number, [], 0
        held.append(line)
        limits.check_record(size := size + len(line))
        after_blank = not line.strip()
    if text := "".join(held).strip():
        yield first, text


def copy_file(source: Source, edits: Edits) -> Iterator[Records]:
    content, name = b"".join(decompressed(source.raw)), source.path.name
    if edits:
        content = _with_whole_text(content, encoding_of(source.raw), edits[1])
    shape, name = source.shape(), name.encode(errors="replace").decode()
    yield Records(shape, np.array([1]), text_batch([content], [name]))


def _with_whole_text(content: bytes, encoding: str, text: str) -> bytes:
    """In the encoding of its file, like the files beside it that are copied."""
    if is_utf_8(encoding):
        encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    return _with_ends_of(content.decode(encoding), text).encode(encoding)


def _within(record: str, text: str) -> str:
    """With the spaces round the record, which are no part of its text."""
    before, after = record[: len(record) - len(record.lstrip())], record[len(record.rstrip()) :]
    return before + _with_ends_of(record, text) + after


def copy_lines(source: Source, edits: Edits) -> Iterator[Records]:
    return by_line(source.shape(".txt"), decoded(source.raw, ""), edits, _within)


def copy_sections(source: Source, edits: Edits) -> Iterator[Records]:
    shape, start = source.shape(".txt"), source.fields.split_at
    records = from_each(_sections(source, start), source.raw)
    return _headed(shape, start, records, edits) if start else _paragraphs(shape, records, edits)


def _paragraphs(
    shape: Shape, records: Iterable[tuple[int, str]], edits: Edits
) -> Iterator[Records]:
    def closed(record: str) -> str:
        is_closed = io.StringIO(record, newline="").readlines()[-1].isspace()
        return record if is_closed else record + _with_ends_of(record, "\n")

    def edit(record: str, text: str) -> str:
        """A blank line, where a whole line was cut, would make two documents of one."""
        return _within(record, "\n".join(filter(str.strip, text.split("\n"))))

    shape = replace(shape, separators=(b"\r\n", b"\n", b"\r"))
    return spelled(shape, ((line, closed(one)) for line, one in records), edits, edit)


def _headed(
    shape: Shape, start: str, records: Iterator[tuple[int, str]], edits: Edits
) -> Iterator[Records]:
    def headings(record: str) -> list[int]:
        lines = io.StringIO(record, newline=None)
        return [n for n, line in enumerate(lines) if re.search(start, line.rstrip("\n"))]

    def edit(record: str, text: str) -> str:
        if headings(edited := _within(record, text)) != headings(record):
            raise Unusable(
                f"the section {record.strip().splitlines()[0]!r:.60} would lose its start"
            )
        return edited

    first = list(islice(records, 1))
    for one in spelled(shape, first, edits, edit):
        # What stands above a file's first heading would run on from any section before it.
        opens = [None if headings(first[0][1]) else ""]
        yield one._replace(batch=text_batch(one.batch["content"].to_pylist(), opens))
    yield from spelled(shape, records, edits, edit)


def copy_wiki(source: Source, edits: Edits) -> Iterator[Records]:
    def edit(record: str, text: str) -> str:
        start, stop = len(io.StringIO(record, newline="").readline()), record.rindex("</doc>")
        body = _within(record[start:stop], html.escape(text, quote=False))
        return record[:start] + body + record[stop:]

    records = from_each(_sections(source, _WIKI_START), source.raw)
    return spelled(source.shape(), records, edits, edit)


def _with_ends_of(original: str, text: str) -> str:
    """Readers of plain text see every end of a line as `\\n`."""
    end = re.search("\r\n?|\n", original)
    return text.replace("\n", end[0]) if end else text
