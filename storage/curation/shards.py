"""Writing records into shards, each in the format that they came in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from xopen import xopen

from ..corpus.columns import as_ragged
from ..inputs.finding import plain_suffix

SHARD_BYTES = 256 << 20
ARROW_FILE = ".feather"
NUMBER_DIGITS = 9  # that start the name of a shard, until it is published
_GROUP_BYTES = 16 << 20
_NAME_CHARACTERS = 50  # of up to four bytes each, where a file's name has 255


@dataclass(frozen=True)
class Shape:
    """Records of equal shapes can share a shard."""

    ending: str
    head: str = ""
    tail: str = ""
    trimmed: int = 0  # bytes that the last record loses
    is_quoted: bool = True
    schema: pa.Schema | None = field(default=None, hash=False)  # None: the records are text

    def mixes_with(self, other: "Shape") -> bool:
        """Compression and the ends of lines may differ."""
        ours, theirs = (
            replace(one, ending=plain_suffix(Path(f"a{one.ending}")), head=one.head.strip())
            for one in (self, other)
        )
        return ours == theirs


FILES = Shape("a file for each document")


def text_batch(records: list[bytes]) -> pa.RecordBatch:
    return pa.record_batch({"content": pa.array(records, pa.large_binary())})


def write_shards(folder: Path, records: Iterable[tuple[Shape, pa.RecordBatch]]) -> int:
    """Returns how many records there were. The files' names sort in order."""
    names = (f"{number:0{NUMBER_DIGITS}d}" for number in count())
    rows = size = 0

    def shard_of(record: tuple[Shape, pa.RecordBatch]) -> tuple[Shape, int]:
        nonlocal rows, size
        before, rows, size = size, rows + len(record[1]), size + record[1].nbytes
        return record[0], before // SHARD_BYTES

    for (shape, _), group in groupby((one for one in records if len(one[1])), shard_of):
        batches = (batch for _, batch in group)
        if shape == FILES:
            for row in (row for batch in batches for row in batch.to_pylist()):
                name = f"{next(names)}-{row['name'][-_NAME_CHARACTERS:]}"
                (folder / name).write_bytes(row["content"])
        else:
            write = _write_text if shape.schema is None else _write_columns
            write(folder / f"{next(names)}{shape.ending}", shape, batches)
    return rows


def _write_text(path: Path, shape: Shape, batches: Iterator[pa.RecordBatch]) -> None:
    with xopen(path, "wb", threads=0) as file:
        held = shape.head.encode(errors="surrogateescape")
        for batch in batches:
            file.write(held)
            held = as_ragged(batch["content"]).values.data
        file.writelines([held[: len(held) - shape.trimmed], shape.tail.encode()])


def _write_columns(path: Path, shape: Shape, batches: Iterator[pa.RecordBatch]) -> None:
    openers = {
        ".parquet": lambda *place: pq.ParquetWriter(*place, compression="zstd"),
        ".arrow": pa.ipc.new_stream,
        ARROW_FILE: pa.ipc.new_file,
    }
    with path.open("wb") as file, openers[shape.ending](file, shape.schema) as writer:
        held, size = [], 0
        for batch in batches:
            if size >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held, shape.schema))
                held, size = [], 0
            held.append(batch)
            size += batch.nbytes
        writer.write_table(pa.Table.from_batches(held, shape.schema))
