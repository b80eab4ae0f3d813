"""Writing records into a shard, in the format that they came in."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from xopen import xopen

from ..arrow_arrays import has_dictionary, row_bytes
from ..columns import as_ragged
from ..hashing import Checksum
from ..inputs.finding import Format
from ..table_digest import TableDigest

SHARD_BYTES = 256 << 20
_GROUP_BYTES = 16 << 20


@dataclass(frozen=True)
class Shape:
    """All of a file but its records."""

    format: Format
    ending: str  # of its name, before any `packing`
    packing: str = ""
    text_field: str | None = None  # where the file's first record or its columns settle it
    head: str = ""
    tail: str = ""
    separators: tuple[bytes, ...] = ()  # one of which ends each record, and the last loses it
    is_quoted: bool = True
    schema: pa.Schema | None = None  # None: the records are text
    container: Literal["parquet", "stream", "file"] = "parquet"
    changes_dictionaries: bool = False  # from batch to batch


class Shard(NamedTuple):
    path: Path
    shape: Shape
    records: int
    digest: str  # of what it is meant to hold


def text_batch(records: list[bytes], opens: list[str | None] | None = None) -> pa.RecordBatch:
    """`opens` is set for a record that cannot follow another in a file. It is any name it has."""
    names = pa.array(opens, pa.string()) if opens else pa.nulls(len(records), pa.string())
    return pa.record_batch({"content": pa.array(records, pa.large_binary()), "opens": names})


def in_shards(
    shape: Shape, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[tuple[int, str], pa.RecordBatch]]:
    """Records of several files, each batch with its shard's number and any name."""
    number, size = 0, 0
    for batch in batches:
        opens = batch["opens"].to_pylist() if shape.schema is None else [None] * len(batch)
        starts = {0, len(batch), *(row for row, name in enumerate(opens) if name is not None)}
        for start, stop in pairwise(sorted(starts)):
            if opens[start] is not None or size >= SHARD_BYTES:
                number, size = number + 1, 0
            size += row_bytes(batch[start:stop])
            yield (number, opens[start] or ""), batch[start:stop]


def write_shard(
    folder: Path, number: int, shape: Shape, batches: Iterable[pa.RecordBatch]
) -> Shard:
    """The names of a folder's shards sort by their numbers."""
    path, records = folder / f"{number:09d}{shape.packing}", 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal records
        for batch in filter(len, batches):
            records += len(batch)
            yield batch

    with xopen(path, "wb", threads=0) if shape.packing else path.open("wb") as file:
        write = _write_text if shape.schema is None else _write_columns
        digest = write(file, shape, counted())
    return Shard(path, shape, records, digest)


def _write_text(file: IO[bytes], shape: Shape, batches: Iterator[pa.RecordBatch]) -> str:
    checksum = Checksum()
    for block in _text_blocks(shape, batches):
        checksum.update(block)
        file.write(block)
    return checksum.hexdigest()


def _text_blocks(shape: Shape, batches: Iterator[pa.RecordBatch]) -> Iterator[bytes | memoryview]:
    held = shape.head.encode(errors="surrogateescape")
    for batch in batches:
        block = as_ragged(batch["content"]).values.data
        # A reader takes the first U+FEFF of a file for its byte-order mark.
        is_marked = not held and block[:3] == codecs.BOM_UTF8 and shape.format != "text"
        yield codecs.BOM_UTF8 if is_marked else held
        held = block
    lost = next((len(one) for one in shape.separators if held[-len(one) :] == one), 0)
    yield held[: len(held) - lost]
    yield shape.tail.encode()


def _write_columns(file: IO[bytes], shape: Shape, batches: Iterator[pa.RecordBatch]) -> str:
    digest, unified = TableDigest(), pa.ipc.IpcWriteOptions(unify_dictionaries=True)
    open_writer = {
        "parquet": lambda: pq.ParquetWriter(file, shape.schema, compression="zstd"),
        "stream": lambda: pa.ipc.new_stream(file, shape.schema),
        "file": lambda: pa.ipc.new_file(file, shape.schema, options=unified),
    }[shape.container]
    with open_writer() as writer:
        for group in _groups(shape, batches):
            for batch in group:
                digest.add(batch)
            writer.write_table(pa.Table.from_batches(group, shape.schema))
    return digest.hexdigest()


def _groups(shape: Shape, batches: Iterator[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    most = _GROUP_BYTES
    if has_dictionary(pa.struct(shape.schema)):
        # Two dictionaries in a row group may outgrow their indices. An Arrow file has one for all.
        most = float("inf") if shape.container == "file" and shape.changes_dictionaries else 0
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + row_bytes(batch)) >= most:
            yield held
            held, size = [], 0
    if held:
        yield held
