"""Users' Parquet files, in batches that stay small whatever the file's encoding hides."""

import io
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import IO, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..arrow_arrays import dictionaries, inner_arrays, row_bytes
from ..columns import as_ragged
from . import limits
from .shapes import Shape
from .source import CHANGED, Source, Span
from .streams import decompressed

_MAGIC = b"PAR1"
_BATCH_BYTES = 1 << 28
_BYTES_PER_VALUE = 8
_STORED_BATCH_BYTES = 16 << 20
_WHOLE_BATCH_ROWS = 1 << 16


class ParquetTable:
    """Its batches are those of the row groups in `span`."""

    def __init__(self, raw: BinaryIO, span: Span | None = None) -> None:
        self._size = raw.seek(0, io.SEEK_END)
        raw.seek(0)
        is_packed = raw.read(4) != _MAGIC and next(decompressed(raw), b"").startswith(_MAGIC)
        # Parquet is read from its end.
        self._source = io.BytesIO(b"".join(decompressed(raw))) if is_packed else raw
        self._time_unit = "us"
        self._file = self._open()
        self.loses_nanoseconds = self._settle_time_unit()
        self.schema: pa.Schema = self._file.schema_arrow
        self.rows: int = self._file.metadata.num_rows
        self._groups, self.rows_before = range(self._file.num_row_groups), 0
        if span and (groups := span.row_groups):
            rows, places = _edges(self._file.metadata, self._size)
            if places[groups.start : groups.stop + 1 : len(groups)] != [span.start, span.stop]:
                raise OSError(CHANGED)
            self._groups, self.rows_before = groups, rows[groups.start]

    def batches(self, columns: Sequence[str], most_rows: int) -> Iterator[pa.RecordBatch]:
        unpacked = 0
        for batch in self._batches(columns, most_rows):
            limits.check_expansion(self._size, unpacked := unpacked + _decoded_bytes(batch))
            yield batch

    def whole_batches(self) -> Iterator[pa.RecordBatch]:
        """To be copied, which a value that every row repeats does not make much slower."""
        return self._batches(None, _WHOLE_BATCH_ROWS)

    def _batches(self, columns: Sequence[str] | None, most_rows: int) -> Iterator[pa.RecordBatch]:
        names = self.schema.names if columns is None else columns
        groups = [self._chunks(group, names) for group in range(self._file.num_row_groups)]
        declared = [
            sum(max(one.total_uncompressed_size, _BYTES_PER_VALUE * one.num_values) for one in some)
            for some in groups
        ]
        limits.check_expansion(self._size, sum(declared))
        for group in self._groups:
            stored = self._file.metadata.row_group(group).num_rows
            repeated = sum(self._repeated_bytes(group, chunk) for chunk in groups[group])
            rows = min(
                _BATCH_BYTES // max(repeated, 1),
                _STORED_BATCH_BYTES * stored // max(declared[group], 1),
                most_rows,
            )
            wanted = None if columns is None else [*columns]
            yield from self._file.iter_batches(max(rows, 1), [group], wanted, use_threads=False)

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
        options = {"coerce_int96_timestamp_unit": self._time_unit} | options
        return pq.ParquetFile(self._source, buffer_size=1 << 20, pre_buffer=False, **options)

    def _settle_time_unit(self) -> bool:
        """Spark's INT96 times reach the year 9999, and nanoseconds only 2262. Microseconds serve
        unless a time is finer. Returns whether neither unit holds them all."""
        leaves = self._file.schema
        paths = [one.path for one in leaves if one.physical_type == "INT96"]
        if not paths:
            return False
        finer, is_fine, is_far = self._open(coerce_int96_timestamp_unit="ns"), False, False
        readings = (_times(file, paths) for file in (self._file, finer))
        for micro, nano in zip(*readings, strict=True):
            is_fine |= bool((micro * 1000 != nano).any())  # both wrap round alike
            is_far |= bool((abs(micro) >= np.iinfo(np.int64).max // 1000).any())
        if is_fine and not is_far:
            self._time_unit, self._file = "ns", finer
        return is_fine and is_far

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
            first = next(coded.iter_batches(1, [group], path, use_threads=False))
            sizes = [_lengths(one).max(initial=0) for one in dictionaries(first.column(0))]
            longest = int(max(sizes, default=first.nbytes))
        else:
            return 0
        return longest * chunk.num_values // rows


def cut(source: Source, count: int) -> list[Span]:
    """Into about so many ranges of row groups. Each stands for its rows' share of the bytes."""
    if source.raw.read(4) != _MAGIC:
        return []
    places = _edges(pq.read_metadata(source.raw), size := source.span.stop)[1]
    cuts = {bisect_left(places, size * number // count) for number in range(1, count)}
    edges = [0, *sorted(cut for cut in cuts if 0 < places[cut] < size), len(places) - 1]
    return [Span(places[a], places[b], None, range(a, b)) for a, b in pairwise(edges)]


def _edges(about: pq.FileMetaData, size: int) -> tuple[list[int], list[int]]:
    """The rows before each row group and after the last, and their share of the bytes."""
    rows = [0, *accumulate(about.row_group(n).num_rows for n in range(about.num_row_groups))]
    return rows, [size * before // rows[-1] for before in rows] if rows[-1] else [0, size]


def stored_ranges(raw: BinaryIO, groups: range) -> Iterator[tuple[int, int]]:
    """The bytes that decide what these row groups hold: their columns, and the footer."""
    about, size = pq.read_metadata(raw), raw.seek(0, io.SEEK_END)
    if groups.stop > about.num_row_groups:
        raise OSError(CHANGED)
    for group in map(about.row_group, groups):
        for chunk in map(group.column, range(group.num_columns)):
            start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset, size)))
            yield start, min(start + chunk.total_compressed_size, size)
    yield size - about.serialized_size - 8, size


def open_writer(file: IO[bytes], shape: Shape) -> pq.ParquetWriter:
    return pq.ParquetWriter(file, shape.schema, compression="zstd")


def _lengths(texts: pa.Array) -> np.ndarray:
    return np.diff(as_ragged(texts.cast(pa.large_binary())).offsets)


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    coded = (column for column in batch if isinstance(column, pa.DictionaryArray))
    return row_bytes(batch) + sum(column.dictionary_decode().nbytes for column in coded)


def _times(file: pq.ParquetFile, paths: list[str]) -> Iterator[np.ndarray]:
    def within(array: pa.Array) -> Iterator[np.ndarray]:
        if pa.types.is_timestamp(array.type):
            yield array.drop_null().view(pa.int64()).to_numpy()
        for inner in inner_arrays(array):
            yield from within(inner)

    for batch in file.iter_batches(columns=paths, use_threads=False):
        for column in batch:
            yield from within(column)
