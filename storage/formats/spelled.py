"""A corpus file's records with all their fields, as they are spelled there, to be written again."""

import codecs
import html
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from ..arrow_arrays import taken
from ..curation.edits import recoded, with_cell, with_ends_of, with_json_text, with_texts
from ..curation.shards import Shape, text_batch
from ..errors import InputError, Unusable
from ..inputs.finding import plain_suffix
from ..inputs.parts import Segment, range_text
from ..progress import unwatched
from .arrow_files import ArrowTable, open_table
from .documents import Fields, corpus_table, settled_fields
from .fields import field_named, plain
from .json_files import is_array, is_json_lines, line_values, parsed_line, value_sources
from .pandas_index import named_range_index
from .plain_text import sections, wiki_sections
from .streams import decompressed, opened
from .text_files import decoded, encoding_of, is_utf_8, lines_of, without_mark

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 1 << 20
_PACKINGS = {".gzip": ".gz", ".zstd": ".zst"} | {end: end for end in (".gz", ".zst", ".xz", ".bz2")}

Edits = Mapping[int, str]  # a new text, by the line of its record
Edit = Callable[[str, str], str]  # of a record, with its new text


class Records(NamedTuple):
    """Bad ones too. The lines are those that `read_segment` gives."""

    shape: Shape
    lines: np.ndarray
    batch: pa.RecordBatch

    def among(self, wanted: np.ndarray) -> pa.RecordBatch:
        """Those on these lines, which ascend."""
        nearest = wanted.take(np.searchsorted(wanted, self.lines), mode="clip")
        rows = np.flatnonzero(nearest == self.lines)
        batch = self.batch if len(rows) == len(self.batch) else taken(self.batch, rows)
        for number in _coded_texts(self.shape):  # or the texts that go would stay in the dictionary
            column = recoded(batch[number].dictionary_decode(), batch.field(number).type)
            batch = batch.set_column(number, batch.field(number), column)
        return batch


def whole_records(segment: Segment, fields: Fields, edits: Edits) -> Iterator[Records]:
    """Raises `Unusable` for an edit that the format cannot hold."""
    read = {
        "jsonl": _json,
        "parquet": _columns,
        "table": _table,
        "text": _file,
        "lines": _lines,
        "sections": _sections,
        "wiki": _wiki,
    }[segment.file.format]
    with opened(segment.file.path) as raw:
        yield from read(segment, raw, fields, edits)


def packing_of(path: Path) -> str:
    return _PACKINGS.get(path.suffix.lower(), "")


def _shape(segment: Segment, usual_ending: str = "") -> Shape:
    path = segment.file.path
    return Shape(segment.file.format, plain_suffix(path) or usual_ending, packing_of(path))


def _unchanged(text: TextIO) -> TextIO:
    """A byte that does not decode, in a field that no one reads, goes out as it came."""
    text.reconfigure(errors="surrogateescape")  # pyright: ignore
    return text


def _ended(line: str) -> str:
    return line if line.endswith(("\n", "\r")) else f"{line}\n"


def _spelled(
    shape: Shape, records: Iterable[tuple[int, str]], edits: Edits, edit: Edit
) -> Iterator[Records]:
    lines, held, size = [], [], 0
    for line, record in records:
        lines.append(line)
        record = edit(record, edits[line]) if line in edits else record
        held.append(record.encode(errors="surrogateescape"))
        if (size := size + len(record)) >= _BATCH_CHARACTERS or len(held) >= _BATCH_ROWS:
            yield Records(shape, np.array(lines), text_batch(held))
            lines, held, size = [], [], 0
    if held:
        yield Records(shape, np.array(lines), text_batch(held))


def _line_blocks(text: TextIO) -> Iterator[list[bytes]]:
    """In UTF-8. A block at a time, and undecoded, takes a quarter as long as a line at a time."""

    def read(size: int) -> bytes:
        if is_utf_8(text.encoding):
            return text.buffer.read(size)
        return text.read(size).encode(errors="surrogateescape")

    last = read(3).removeprefix(codecs.BOM_UTF8) if is_utf_8(text.encoding) else b""
    while block := read(max(_BATCH_CHARACTERS, len(last))):
        *lines, last = (last + block).splitlines(keepends=True)
        yield lines
    lines = last.splitlines(keepends=True)
    yield [line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines]


def _by_line(shape: Shape, text: TextIO, edits: Edits, edit: Edit) -> Iterator[Records]:
    first, mark = 1, codecs.BOM_UTF8 if shape.format == "jsonl" else b""
    for block in filter(None, _line_blocks(text)):
        held = [line.removeprefix(mark) for line in block]
        lines = np.arange(first, first := first + len(held))
        for place, line in enumerate(lines.tolist() if edits else ()):
            if line in edits:
                record = edit(held[place].decode(errors="surrogateescape"), edits[line])
                held[place] = record.encode(errors="surrogateescape")
        yield Records(shape, lines, text_batch(held))


def _from_each(starts: Iterable[tuple[int, object]], raw: BinaryIO) -> Iterator[tuple[int, str]]:
    """The lines from each start up to the next."""
    numbers = np.fromiter((line for line, _ in starts), np.int64)
    lines = islice(
        lines_of(_unchanged(decoded(raw, ""))), numbers[0] - 1 if len(numbers) else 0, None
    )
    for start, stop in pairwise(chain(map(int, numbers), [0])):
        yield start, _ended("".join(islice(lines, stop - start if stop else None)))


def _json(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    shape, field, end = _shape(segment, ".jsonl"), segment.text_field, "\n"
    encoding = "utf-8" if segment.text_field else encoding_of(raw)
    is_lines = segment.text_field or is_json_lines(raw, encoding)
    if not field:
        text = decoded(raw, None, encoding)
        values = (
            (v for _, v in line_values(text)) if is_lines else map(parsed_line, value_sources(text))
        )
        field = settled_fields(fields, next((v for v in values if isinstance(v, dict)), {})).text
    shape = replace(shape, text_field=field)
    if not is_lines and is_array(raw, encoding):
        shape, end = replace(shape, head="[\n", tail="\n]\n", separators=(b",\n",)), ",\n"

    def edit(record: str, text: str) -> str:
        return with_json_text(record, field, text)

    if is_lines:
        text = range_text(raw, segment, "", unwatched) if segment.text_field else None
        return _by_line(shape, _unchanged(text or decoded(raw, "", encoding)), edits, edit)
    records = (one + end for one in value_sources(_unchanged(decoded(raw, None, encoding))))
    return _spelled(shape, enumerate(records, start=1), edits, edit)


def _table(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    table, fields = corpus_table(segment.file, raw, fields)
    starts = chain([(table.header_line, None)], table.cells(raw, segment.file.path))
    records = _from_each(starts, raw)
    head = without_mark(io.StringIO(next(records)[1], newline="").readline())
    shape = replace(_shape(segment), text_field=fields.text, head=head, is_quoted=table.quoted)

    def edit(record: str, text: str) -> str:
        column = table.names.index(field_named(table.names, fields.text) or "")
        return with_cell(table, record, column, text)

    return _spelled(shape, records, edits, edit)


def _columns(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    """The first batch is empty, so that a file with no rows has a shape too."""
    table, done = open_table(raw), 0
    if table.loses_nanoseconds:
        raise InputError(
            f"{segment.file.path} has INT96 times with nanoseconds, and others outside the years "
            "1677 to 2262. No Arrow type holds both. Save its times in microseconds."
        )
    path = settled_fields(fields, table.schema.names).text
    index = named_range_index(table.schema, table.rows)
    shape = replace(_shape(segment, ".parquet"), text_field=path, schema=(index or table).schema)
    if isinstance(table, ArrowTable):
        shape = replace(shape, packing="", container="stream" if table.is_stream else "file")
    shape = replace(shape, changes_dictionaries=bool(_coded_texts(shape)))
    yield Records(shape, np.empty(0, int), text_batch([]))
    for batch in table.whole_batches():
        lines = np.arange(done, done := done + len(batch)) + 1
        if edits and (
            texts := {n: edits[at] for n, at in enumerate(lines.tolist()) if at in edits}
        ):
            batch = with_texts(batch, path, texts)
        yield Records(shape, lines, index.added_to(batch, lines - 1) if index else batch)


def _coded_texts(shape: Shape) -> list[int]:
    """The columns of text that are dictionaries."""
    if shape.schema is None:
        return []
    layout = Fields(shape.text_field or "", more_texts=True).layout(shape.schema.names)
    names, columns = set(map(plain, layout.own + layout.more)), enumerate(shape.schema)
    return [
        n for n, one in columns if plain(one.name) in names and pa.types.is_dictionary(one.type)
    ]


def _file(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    content, name = b"".join(decompressed(raw)), segment.file.path.name
    if edits:
        content = _with_whole_text(content, encoding_of(raw), edits[1])
    shape, name = _shape(segment), name.encode(errors="replace").decode()
    yield Records(shape, np.array([1]), text_batch([content], [name]))


def _with_whole_text(content: bytes, encoding: str, text: str) -> bytes:
    """In the encoding of its file, like the files beside it that are copied."""
    if is_utf_8(encoding):
        encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    return with_ends_of(content.decode(encoding), text).encode(encoding)


def _within(record: str, text: str) -> str:
    """With the spaces round the record, which are no part of its text."""
    before, after = record[: len(record) - len(record.lstrip())], record[len(record.rstrip()) :]
    return before + with_ends_of(record, text) + after


def _lines(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    return _by_line(_shape(segment, ".txt"), _unchanged(decoded(raw, "")), edits, _within)


def _sections(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    shape, start = _shape(segment, ".txt"), fields.split_at
    records = _from_each(sections(lines_of(decoded(raw, None)), start), raw)
    return _headed(shape, start, records, edits) if start else _paragraphs(shape, records, edits)


def _paragraphs(
    shape: Shape, records: Iterable[tuple[int, str]], edits: Edits
) -> Iterator[Records]:
    def closed(record: str) -> str:
        is_closed = io.StringIO(record, newline="").readlines()[-1].isspace()
        return record if is_closed else record + with_ends_of(record, "\n")

    def edit(record: str, text: str) -> str:
        """A blank line, where a whole line was cut, would make two documents of one."""
        return _within(record, "\n".join(filter(str.strip, text.split("\n"))))

    shape = replace(shape, separators=(b"\r\n", b"\n", b"\r"))
    return _spelled(shape, ((line, closed(one)) for line, one in records), edits, edit)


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
    for one in _spelled(shape, first, edits, edit):
        # What stands above a file's first heading would run on from any section before it.
        opens = [None if headings(first[0][1]) else ""]
        yield one._replace(batch=text_batch(one.batch["content"].to_pylist(), opens))
    yield from _spelled(shape, records, edits, edit)


def _wiki(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    def edit(record: str, text: str) -> str:
        start, stop = len(io.StringIO(record, newline="").readline()), record.rindex("</doc>")
        body = _within(record[start:stop], html.escape(text, quote=False))
        return record[:start] + body + record[stop:]

    records = _from_each(wiki_sections(lines_of(decoded(raw, None))), raw)
    return _spelled(_shape(segment), records, edits, edit)
