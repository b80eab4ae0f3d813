"""A corpus file's records with all their fields, as they are spelled there, to be written again."""

import codecs
import csv
import html
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice, pairwise
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from ..inputs.arrow_files import ArrowTable, open_table
from ..inputs.delimited import Table
from ..inputs.documents import Fields, corpus_table, settled_fields
from ..inputs.fields import field_named, with_value_at
from ..inputs.finding import plain_suffix
from ..inputs.json_files import is_json_lines, json_values, parsed_line, value_sources
from ..inputs.parts import Segment, range_text
from ..inputs.streams import opened
from ..inputs.text_files import decoded, encoding_of, lines_of, without_mark
from ..inputs.text_sections import sections, wiki_sections
from ..progress import unwatched
from .shards import ARROW_FILE, FILES, Shape, text_batch

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 1 << 20
_TABLE_ROWS = 256
_PACKINGS = {".gzip": ".gz", ".zstd": ".zst"} | {end: end for end in (".gz", ".zst", ".xz", ".bz2")}

Edits = Mapping[int, str]  # a new text, by the line of its record


class Records(NamedTuple):
    """Bad ones too. The lines are those that `read_segment` gives."""

    shape: Shape
    lines: np.ndarray
    batch: pa.RecordBatch


def whole_records(segment: Segment, fields: Fields, edits: Edits) -> Iterator[Records]:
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


def _ending(segment: Segment, default: str) -> str:
    path = segment.file.path
    return (plain_suffix(path) or default) + _PACKINGS.get(path.suffix.lower(), "")


def _unchanged(text: TextIO) -> TextIO:
    """A byte that does not decode, in a field that no one reads, goes out as it came."""
    text.reconfigure(errors="surrogateescape")  # pyright: ignore
    return text


def _ended(line: str) -> str:
    return line if line.endswith(("\n", "\r")) else f"{line}\n"


def _spelled(
    shape: Shape, records: Iterable[tuple[int, str]], edits: Edits, edit: Callable[[str, str], str]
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


def _by_line(
    shape: Shape, text: TextIO, edits: Edits, edit: Callable[[str, str], str]
) -> Iterator[Records]:
    """A block at a time, which takes half as long as a line at a time."""
    first = 1
    while block := text.read(_BATCH_CHARACTERS):
        data = _ended(block + text.readline()).encode(errors="surrogateescape")
        held = [line.removeprefix(codecs.BOM_UTF8) for line in data.splitlines(keepends=True)]
        lines = np.arange(first, first := first + len(held))
        for place, line in enumerate(lines.tolist() if edits else ()):
            if line in edits:
                held[place] = edit(held[place].decode(errors="replace"), edits[line]).encode()
        yield Records(shape, lines, text_batch(held))


def _json(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    shape, field, end = Shape(_ending(segment, ".jsonl")), segment.text_field, "\n"
    if edits and not field:
        first = next(value for _, value in json_values(raw) if isinstance(value, dict))
        field = settled_fields(fields, first).text
    encoding = "utf-8" if segment.text_field else encoding_of(raw)
    is_lines = segment.text_field or is_json_lines(raw, encoding)
    if not is_lines and decoded(raw, None, encoding).read(1 << 16).lstrip().startswith("["):
        shape, end = Shape(shape.ending, head="[\n", tail="\n]\n", trimmed=2), ",\n"

    def edit(record: str, text: str) -> str:
        row = with_value_at(parsed_line(record.rstrip().removesuffix(",")), field or "", text)
        return json.dumps(row, ensure_ascii=False) + end

    if is_lines:
        text = range_text(raw, segment, "", unwatched) if segment.text_field else None
        return _by_line(shape, _unchanged(text or decoded(raw, "", encoding)), edits, edit)
    records = (one + end for one in value_sources(_unchanged(decoded(raw, None, encoding))))
    return _spelled(shape, enumerate(records, start=1), edits, edit)


def _table(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    table, fields = corpus_table(segment.file, raw, fields)
    starts = np.fromiter((line for line, _ in table.cells(raw, segment.file.path)), np.int64)
    lines = map(without_mark, lines_of(_unchanged(decoded(raw, ""))))
    [head] = islice(lines, table.header_line - 1, table.header_line)
    shape = Shape(_ending(segment, ""), head=_ended(head), is_quoted=table.quoted)
    column = table.names.index(field_named(table.names, fields.text) or "")

    def records() -> Iterator[tuple[int, str]]:
        for start, stop in pairwise(chain([table.header_line + 1], map(int, starts), [0])):
            yield start, _ended("".join(islice(lines, stop - start if stop else None)))

    def edit(record: str, text: str) -> str:
        return _with_cell(table, record, column, text)

    return _spelled(shape, islice(records(), 1, None), edits, edit)


def _with_cell(table: Table, record: str, column: int, text: str) -> str:
    quoting: Any = csv.QUOTE_MINIMAL if table.quoted else csv.QUOTE_NONE
    lines = io.StringIO(record, newline="")
    form = {"delimiter": table.delimiter, "quoting": quoting, "skipinitialspace": table.spaced}
    cells = next(csv.reader(lines, **form))
    cells[column] = text
    if not table.quoted:
        return table.delimiter.join(cells) + "\n"
    csv.writer(written := io.StringIO(), delimiter=table.delimiter).writerow(cells)
    return written.getvalue().removesuffix("\r\n") + ("\r\n" if record[-2:] == "\r\n" else "\n")


def _columns(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    table = open_table(raw)
    schema, done = table.schema, 0
    shape = Shape(".parquet", schema=schema)
    if isinstance(table, ArrowTable):
        # Only a stream may change its dictionaries as it goes.
        is_stream = table.is_stream or "dictionary<" in schema.to_string()
        shape = Shape(".arrow" if is_stream else ARROW_FILE, schema=schema)
    path = settled_fields(fields, schema.names).text
    name = field_named(schema.names, path) or field_named(schema.names, path.partition(".")[0])
    for batch in table.batches(schema.names, _TABLE_ROWS):
        lines = np.arange(done, done := done + len(batch)) + 1
        if edits and not edits.keys().isdisjoint(lines.tolist()):
            rows = zip(lines.tolist(), batch.select([name]).to_pylist(), strict=True)
            new = [with_value_at(row, path, edits[n]) if n in edits else row for n, row in rows]
            column = pa.array([row[name] for row in new], schema.field(name).type)
            batch = batch.set_column(schema.names.index(name), schema.field(name), column)
        yield Records(shape, lines, batch)


def _file(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    path = segment.file.path
    is_unpacked = edits and path.suffix.lower() in _PACKINGS
    name, content = (
        path.stem if is_unpacked else path.name,
        edits[1].encode() if edits else raw.read(),
    )
    columns = {"content": pa.array([content], pa.large_binary()), "name": [name]}
    yield Records(FILES, np.array([1]), pa.record_batch(columns))


def _lines(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    shape = Shape(_ending(segment, ".txt"))
    return _by_line(shape, _unchanged(decoded(raw, "")), edits, lambda _, text: f"{text}\n")


def _sections(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    found = sections(lines_of(decoded(raw, None)), fields.split_at)
    records = ((line, f"{text}\n\n") for line, text in found)
    shape = Shape(_ending(segment, ".txt"), trimmed=1)
    return _spelled(shape, records, edits, lambda _, text: f"{text}\n\n")


def _wiki(segment: Segment, raw: BinaryIO, fields: Fields, edits: Edits) -> Iterator[Records]:
    def edit(record: str, text: str) -> str:
        return f"{record.splitlines()[0]}\n{html.escape(text, quote=False)}\n</doc>\n"

    found = wiki_sections(lines_of(_unchanged(decoded(raw, None))))
    return _spelled(Shape(_ending(segment, "")), ((n, f"{t}\n") for n, t in found), edits, edit)
