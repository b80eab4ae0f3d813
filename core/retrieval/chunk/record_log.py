"""What each part of a corpus holds, without the texts, and the parts' join into one list."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ....storage.arrays import spans
from ....storage.columns import as_keys, as_ragged, first_seen_codes, key_column
from ....storage.corpus.kept_fields import spelled
from ....storage.formats.documents import BadRecord, DefaultId, Document, place
from ....storage.inputs.parts import Segment
from ....storage.inputs.skipped import Problem
from ....storage.ragged import Ragged
from ...job.bad_records import BadRecords

pc: Any = pyarrow.compute  # its functions are made at run time

_BLOCK_ROWS = 1 << 14
_TEXT = pa.large_string()
# A default id is null, since a part does not know how many lines come before it.
_SCHEMA = pa.schema(
    {
        "segment": pa.int32(),
        "line": pa.int64(),
        "id": _TEXT,
        "content_hash": pa.binary(16),
        "reason": pa.binary(),  # of a bad record
        "fields": _TEXT,
    }
)


class RecordLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._writer = pa.ipc.new_stream(self._file, _SCHEMA)
        self._cells: list[object] = []  # row by row, with no tuples to busy the garbage collector
        self.has_bad_records = False  # of repeated ids, it sees only those that lie close

    def add(self, segment: int, record: Document, content_hash: bytes) -> None:
        given = None if isinstance(record.id, DefaultId) else record.id
        self._append(
            segment,
            record.line,
            given,
            content_hash,
            None,
            spelled(record.extras) if record.extras else None,
        )

    def add_block(
        self, segment: int, lines: np.ndarray, ids: pa.Array, content_hashes: np.ndarray
    ) -> None:
        self._flush()
        known = [np.full(len(ids), segment, np.int32), lines, ids, key_column(content_hashes)]
        self._write([*known, pa.nulls(len(ids), pa.binary()), pa.nulls(len(ids), _TEXT)])

    def add_bad(self, segment: int, record: BadRecord) -> None:
        self.has_bad_records = True
        self._append(
            segment, record.line, None, None, record.reason.encode(errors="surrogatepass"), None
        )

    def close(self) -> None:
        with self._file, self._writer:
            self._flush()

    def _append(self, *row: object) -> None:
        self._cells += row
        if len(self._cells) >= _BLOCK_ROWS * len(row):
            self._flush()

    def _flush(self) -> None:
        if self._cells:
            cells, self._cells = self._cells, []
            self._write([cells[number :: len(_SCHEMA)] for number in range(len(_SCHEMA))])

    def _write(self, columns: list[Any]) -> None:
        block = pa.record_batch(columns, schema=_SCHEMA)
        ids = block["id"].drop_null()
        self.has_bad_records |= len(ids.unique()) < len(ids)
        self._writer.write_batch(block)


class Documents(NamedTuple):
    ids: Ragged
    content_hashes: np.ndarray
    fields: Ragged | None = None  # None if no record has any


def join_logs(
    logs: Sequence[Path], segments: Sequence[Segment], line_counts: dict[int, int], bad: BadRecords
) -> Documents:
    """The good records in order. `line_counts` is by segment, for the ranges of files."""
    log = pa.concat_tables(pa.ipc.open_stream(pa.memory_map(str(p))).read_all() for p in logs)
    numbers = log["segment"].to_numpy()
    lines = log["line"].to_numpy() + _lines_before(segments, line_counts)[numbers]
    good = log["reason"].is_null().to_numpy()
    ids = _with_defaults(log["id"], segments, numbers, lines)
    firsts, rows = np.full(len(log), -1), np.flatnonzero(good)  # the first row with each one's id
    codes = first_seen_codes(ids if good.all() else ids.filter(good))
    firsts[rows] = rows[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0][codes]
    kept = firsts == np.arange(len(log))

    def where(row: int) -> str:
        return place(segments[numbers[row]].file, int(lines[row]))

    def problems(rows: np.ndarray) -> Iterator[Problem]:
        for row in rows.tolist():
            if good[row]:
                first = where(int(firsts[row]))
                reason = (
                    f"repeated id {ids[row].as_py()!r:.80}, first used in {first}; "
                    "make the ids unique or choose another --id-field"
                )
            else:
                reason = log["reason"][row].as_py().decode(errors="surrogatepass")
            yield Problem(segments[numbers[row]].file.path, int(lines[row]), where(row), reason)

    bad.add(problems(np.flatnonzero(~kept)))
    has_fields = log["fields"].null_count < len(log)
    fields = as_ragged(log["fields"].filter(kept).fill_null("[]")) if has_fields else None
    return Documents(as_ragged(ids.filter(kept)), as_keys(log["content_hash"].filter(kept)), fields)


def _lines_before(segments: Sequence[Segment], line_counts: dict[int, int]) -> np.ndarray:
    before = np.zeros(len(segments), np.int64)
    for number in (segment.number for segment in segments if segment.start):
        before[number] = before[number - 1] + line_counts.get(number - 1, 0)
    return before


def _with_defaults(
    ids: pa.ChunkedArray, segments: Sequence[Segment], numbers: np.ndarray, lines: np.ndarray
) -> pa.ChunkedArray:
    if not ids.null_count:
        return ids
    # A record that needs a label which is no text is a bad one already.
    labels = pa.array([one.file.label.encode(errors="replace") for one in segments], _TEXT)
    blocks = []
    for block in spans(len(ids), 16 * _BLOCK_ROWS):
        halves = labels.take(numbers[block]), pa.array(lines[block]).cast(_TEXT)
        defaults = pc.binary_join_element_wise(*halves, pa.scalar(":", _TEXT))
        blocks += pc.coalesce(ids[block], defaults).chunks
    return pa.chunked_array(blocks, _TEXT)
