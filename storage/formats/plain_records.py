"""Records that need no mending, read in blocks with no Python for each.

A block with any other record in it is read one record at a time, which mends it or says why not.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ..columns import as_ragged
from ..inputs.parts import Segment, line_records, read_segment, segment_bytes, text_field_of_lines
from ..progress import Advance
from ..ragged import Ragged
from . import limits
from .documents import DEFAULT_ID_FIELD, BadRecord, Document, Fields, as_record, table_batches
from .fields import plain
from .json_blocks import as_batch
from .streams import block_stream, opened
from .text_files import text_stream

pc: Any = pyarrow.compute  # its functions are made at run time

BLOCK_BYTES = 1 << 20
SMALL_BYTES = 1 << 16  # a block has costs of its own
_LONGEST_LINE = 1 << 24
_BLOCK_ROWS = 1 << 12
_TEXT = pa.large_string()


class PlainRecords(NamedTuple):
    lines: np.ndarray
    ids: pa.Array  # null for a record that has none
    texts: Ragged

    @property
    def size(self) -> int:
        return len(self.texts.values)


Found = PlainRecords | Document | BadRecord


def read_in_blocks(
    segment: Segment, fields: Fields, advance: Advance
) -> Generator[Found, None, int]:
    """As `read_segment`, for a corpus's `fields`."""
    file = segment.file
    if segment.stop - segment.start >= SMALL_BYTES and not fields.kept:
        with opened(file.path) as raw:
            if file.format == "parquet":
                yield from _read_table(segment, raw, fields, advance)
                return 0
            if file.format == "jsonl" and (
                text := segment.text_field or text_field_of_lines(raw, fields)
            ):
                return (yield from _read_lines(segment, raw, replace(fields, text=text), advance))
    return (yield from read_segment(segment, fields, advance))


def _read_lines(
    segment: Segment, raw: BinaryIO, fields: Fields, advance: Advance
) -> Generator[Found, None, int]:
    stream, before = block_stream(segment_bytes(raw, segment, advance)), 0
    while data := stream.read(BLOCK_BYTES) + stream.readline(_LONGEST_LINE):
        batch = as_batch(data) if len(data) <= limits.RECORD_CHARACTERS else None
        if batch and (found := _plain_rows(segment, batch, before, fields)):
            before += len(found.lines)
            yield found
        else:
            # With no line break in sight, the rest of the file must follow.
            rest = () if data.endswith(b"\n") else iter(partial(stream.read, BLOCK_BYTES), b"")
            encoding = "utf-8" if segment.start or before else "utf-8-sig"
            text = text_stream(block_stream(chain([data], rest)), encoding, None)
            before = yield from line_records(segment.file, text, fields, before)
    return before


def _read_table(
    segment: Segment, raw: BinaryIO, fields: Fields, advance: Advance
) -> Iterator[Found]:
    (batches, rows, fields), before = table_batches(segment.file, raw, fields, _BLOCK_ROWS), 0
    for batch in batches:
        if found := _plain_rows(segment, batch, before, fields):
            yield found
        else:
            for line, row in enumerate(batch.to_pylist(), before + 1):
                yield as_record(segment.file, line, row, fields)
        done, before = segment.stop * before // rows, before + len(batch)
        advance(segment.stop * before // rows - done)
    advance(0 if rows else segment.stop)


def _plain_rows(
    segment: Segment, batch: pa.RecordBatch, before: int, fields: Fields
) -> PlainRecords | None:
    names, id_name = batch.schema.names, fields.id or DEFAULT_ID_FIELD
    if not _has_one_text(fields) or batch.nbytes > limits.RECORD_CHARACTERS:
        return None
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:  # not UTF-8
        return None
    texts = _strings(batch, fields.text, or_integers=False)
    has_ids = fields.id or id_name in map(plain, names)
    ids = _strings(batch, id_name, or_integers=True) if has_ids else pa.nulls(len(batch), _TEXT)
    if texts is None or ids is None:
        return None
    # A record with a blank text is bad if another field holds its text.
    for row in np.flatnonzero(pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))).tolist():
        [record] = batch.slice(row, 1).to_pylist()
        if isinstance(as_record(segment.file, row, record, fields), BadRecord):
            return None
    return PlainRecords(np.arange(len(batch)) + before + 1, ids, as_ragged(texts))


def _strings(batch: pa.RecordBatch, name: str, or_integers: bool) -> pa.Array | None:
    if batch.schema.names.count(name) != 1 or (column := batch[name]).null_count:
        return None
    fits = column.type in (pa.string(), _TEXT) or (or_integers and pa.types.is_integer(column.type))
    return column.cast(_TEXT) if fits else None


def _has_one_text(fields: Fields) -> bool:
    return "," not in fields.text and fields.text != (fields.id or DEFAULT_ID_FIELD)
