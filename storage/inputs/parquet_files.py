"""Users' Parquet files, in batches that stay small whatever the file's encoding hides."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from . import limits
from .streams import decompressed

_MAGIC = b"PAR1"
_BATCH_BYTES = 1 << 28
_BYTES_PER_VALUE = 8


class ParquetTable:
    def __init__(self, raw: BinaryIO) -> None:
        self._size = raw.seek(0, io.SEEK_END)
        raw.seek(0)
        is_packed = raw.read(4) != _MAGIC and next(decompressed(raw), b"").startswith(_MAGIC)
        # Parquet is read from its end.
        self._source = io.BytesIO(b"".join(decompressed(raw))) if is_packed else raw
        self._file = self._open()
        self.schema: pa.Schema = self._file.schema_arrow
        self.rows: int = self._file.metadata.num_rows

    def batches(self, columns: Sequence[str], most_rows: int) -> Iterator[pa.RecordBatch]:
        groups = [self._chunks(group, columns) for group in range(self._file.num_row_groups)]
        declared = sum(
            max(chunk.total_uncompressed_size, _BYTES_PER_VALUE * chunk.num_values)
            for chunks in groups
            for chunk in chunks
        )
        limits.check_expansion(self._size, declared)
        unpacked = 0
        for group, chunks in enumerate(groups):
            row_bytes = sum(self._repeated_bytes(group, chunk) for chunk in chunks)
            rows = min(max(_BATCH_BYTES // max(row_bytes, 1), 1), most_rows)
            for batch in self._file.iter_batches(rows, [group], [*columns], use_threads=False):
                limits.check_expansion(self._size, unpacked := unpacked + batch.nbytes)
                yield batch

    def column(self, name: str) -> pa.ChunkedArray:
        """Whole, with any text as a dictionary."""
        sizes = (
            chunk.total_uncompressed_size
            for group in range(self._file.num_row_groups)
            for chunk in self._chunks(group, [name])
        )
        limits.check_expansion(self._size, sum(sizes))
        return self._open(read_dictionary=[name]).read([name], use_threads=False).column(0)

    def _open(self, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(self._source, buffer_size=1 << 20, pre_buffer=False, **options)

    def _chunks(self, group: int, columns: Sequence[str]) -> list[Any]:
        stored, starts = self._file.metadata.row_group(group), tuple(f"{n}." for n in columns)
        chunks = map(stored.column, range(stored.num_columns))
        return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(starts)]

    def _repeated_bytes(self, group: int, chunk: Any) -> int:
        """What a row could cost, if a text that is stored once stood in every place."""
        rows = self._file.metadata.row_group(group).num_rows
        if chunk.physical_type != "BYTE_ARRAY" or not rows:
            return 0
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            longest = chunk.total_uncompressed_size
        elif chunk.has_dictionary_page:
            path = [chunk.path_in_schema]
            coded = self._open(read_dictionary=path, metadata=self._file.metadata)
            longest = next(coded.iter_batches(1, [group], path, use_threads=False)).nbytes
        else:
            return 0
        return longest * chunk.num_values // rows
