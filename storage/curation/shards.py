"""Writing records into a shard, in the format that they came in."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from xopen import xopen

from ..arrow_arrays import row_bytes
from ..formats.corpus_formats import FORMATS
from ..formats.shapes import Shape

SHARD_BYTES = 256 << 20


class Shard(NamedTuple):
    path: Path
    shape: Shape
    records: int
    digest: str  # of what it is meant to hold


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
        digest = FORMATS[shape.format].write(file, shape, counted())
    return Shard(path, shape, records, digest)
