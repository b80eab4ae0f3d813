"""The one reader of a corpus: a part of it becomes Arrow batches, whatever its formats."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.arrow_arrays import joined, with_nulls
from ...storage.columns import as_ragged
from ...storage.corpus.kept_fields import spelled
from ...storage.curation.pieces import TEXT, RecordsPiece
from ...storage.errors import Unusable
from ...storage.formats.documents import BadRecord, Document, Fields
from ...storage.formats.plain_records import Found, PlainRecords
from ...storage.formats.record_text import JoinedText
from ...storage.formats.source import Mapper
from ...storage.inputs.parts import Part, Segment, read_segment
from ...storage.progress import Advance
from ..compute.background import Background
from ..compute.threads import thread_count
from .ranks import as_rank

_BATCH_RECORDS = 4096
_BATCH_CHARACTERS = 1 << 20
_MOST_THREADS = 4  # more would wait for the one that takes the batches

# A row for each record, in the order of the part. What a record lacks is null.
SCHEMA = pa.schema(
    [
        *RecordsPiece.SCHEMA,
        ("tokens", pa.large_list(pa.int64())),  # of a dataset that is tokenised, with no text
        ("reason", TEXT),  # for which it is bad
    ]
)

_Held = list[tuple[int, Document | BadRecord]]  # each with the number of its segment


@dataclass
class PartReader:
    """It cannot know how many lines come before a range. `Places` adds those."""

    part: Part
    fields: Fields
    line_counts: list[int] = field(default_factory=list)  # of the segments read to their end

    def batches(self, advance: Advance, blocks: Mapper = map) -> Iterator[pa.RecordBatch]:
        """Each holds about a megabyte of text, or one longer text."""
        held, size, self.line_counts = [], 0, []
        for batch in self._batches(advance, blocks):
            held.append(batch)
            if (size := size + batch.nbytes) >= _BATCH_CHARACTERS // 4:
                yield joined(held) if len(held) > 1 else batch
                held, size = [], 0
        if held:
            yield joined(held)

    def _batches(self, advance: Advance, blocks: Mapper) -> Iterator[pa.RecordBatch]:
        held, size = [], 0
        for number, segment in enumerate(self.part):
            for found in self._read(segment, advance, blocks):
                if not (is_block := isinstance(found, PlainRecords)):
                    held.append((number, found))
                    size += found.size if isinstance(found, Document) else 0
                if held and (is_block or len(held) >= _BATCH_RECORDS or size >= _BATCH_CHARACTERS):
                    yield self._of_records(held)
                    held, size = [], 0
                if is_block:
                    yield from plain_batches(number, found)
        if held:
            yield self._of_records(held)

    def _read(self, segment: Segment, advance: Advance, blocks: Mapper) -> Iterator[Found]:
        self.line_counts.append((yield from read_segment(segment, self.fields, advance, blocks)))

    def _of_records(self, held: _Held) -> pa.RecordBatch:
        fields = self.fields
        if fields.pairs:
            held = [(segment, pair) for segment, one in held for pair in _pairs(one)]
        elif fields.rank:
            held = [(segment, _ranked(one, fields.rank)) for segment, one in held]
        segments, records = zip(*held, strict=True)
        documents = (Document(r.line, None, "") if type(r) is BadRecord else r for r in records)
        lines, names, texts, tokens, extras = zip(*documents, strict=True)
        columns: dict[str, Any] = {"segment": segments, "line": lines, "name": names, "text": texts}
        columns["reason"] = [_reason(one) if type(one) is BadRecord else None for one in records]
        columns |= _of_joined(texts, fields)
        if fields.pairs or fields.rank:
            columns["paired" if fields.pairs else "rank"] = [(one or [None])[-1] for one in extras]
        if count := len(fields.kept):
            columns["fields"] = [spelled(one[:count]) if one else None for one in extras]
        if any(one is not None for one in tokens):
            columns["tokens"] = [None if one is None else one.astype(np.int64) for one in tokens]
        return with_nulls(columns, SCHEMA)


def _of_joined(texts: Sequence[str], fields: Fields) -> dict[str, list[Any]]:
    each = [text if type(text) is JoinedText else None for text in texts]
    columns: dict[str, list[Any]] = {
        "is_joined": [one is not None and not one.is_one_field for one in each],
        "own_bytes": [None if one is None else one.own_bytes for one in each],
    }
    if fields.compared:
        columns["parts"] = [None if one is None else one.packed for one in each]
    if fields.made_of:
        made = (None if one is None else one.made_of for one in each)
        columns["made_of"] = [None if one is None else spelled(one) for one in made]
    return columns


def plain_batches(segment: int, records: PlainRecords) -> Iterator[pa.RecordBatch]:
    count, first, done = len(records.ids), records.first_line, 0
    place = {"segment": np.full(count, segment, np.int32), "line": np.arange(first, first + count)}
    own = {"name": records.ids, "text": records.texts, "is_joined": np.zeros(count, bool)}
    batch = with_nulls(place | own, SCHEMA)
    for some in as_ragged(records.texts).blocks(2 * _BATCH_CHARACTERS):
        yield batch[done : (done := done + len(some))]


def _reason(record: BadRecord) -> str:
    return record.reason.encode(errors="backslashreplace").decode()


def _pairs(record: Document | BadRecord) -> list[Document | BadRecord]:
    """A row for each passage."""
    if isinstance(record, BadRecord):
        return [record]
    return [record._replace(extras=(passage,)) for passage in record.extras]


def _ranked(record: Document | BadRecord, field: str) -> Document | BadRecord:
    if isinstance(record, BadRecord) or not record.extras:
        return record
    try:
        return record._replace(extras=(*record.extras[:-1], as_rank(record.extras[-1])))
    except Unusable:
        held = f"field {field!r} holds {record.extras[-1]!r:.40}"
        return BadRecord(record.line, f"{held}, and --keep-by needs a number or an ISO date")


def in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """To parse blocks side by side, where a process reads one part at a time."""
    with Background(min(thread_count(), _MOST_THREADS)) as threads:
        for item in items:
            yield from threads.run(work, item)
        yield from threads.finish()
