"""A result as one Parquet table, with a row for each chunk or for each pair."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..arrays import spans
from ..atomic import replacing
from .chunk_columns import ChunkColumns
from .result import Result

_SNAPSHOT_KEY = b"nearfield.snapshot"
_BLOCK_ROWS = 1 << 14
_BLOCK_EDGES = 1 << 18
_FIRST_COLUMNS = "chunk_id", "document_id", "text", "neighbors", "scores"


def export_parquet(result: Result, path: Path, own: ChunkColumns) -> int:
    blocks = spans(len(result), _BLOCK_ROWS)
    return _write(result, path, (_chunks(result, own, block) for block in blocks))


def export_edges(result: Result, path: Path, own: ChunkColumns, theirs: ChunkColumns) -> int:
    blocks = spans(len(result), max(_BLOCK_EDGES // result.neighbors.shape[1], 1))
    return _write(result, path, (_edges(result, own, theirs, block) for block in blocks))


def _write(result: Result, path: Path, blocks: Iterator[dict[str, pa.Array]]) -> int:
    tables = (pa.table(columns, metadata={_SNAPSHOT_KEY: result.snapshot}) for columns in blocks)
    first = next(tables)
    with (
        replacing(path) as temporary,
        pq.ParquetWriter(temporary, first.schema, compression="zstd") as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return pq.read_metadata(path).num_rows


def is_export(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _SNAPSHOT_KEY in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowException):  # its reader will say what is wrong
        return False


def _chunks(result: Result, own: ChunkColumns, block: slice) -> dict[str, pa.Array]:
    columns = own.of(chunks := np.arange(block.start, block.stop))
    if result.corpus.has_text:
        columns["text"] = pa.array(result.corpus.texts(chunks), pa.string())
    if result.has_map:
        columns["neighbors"] = _lists(result.neighbors[block])
        columns["scores"] = _lists(result.scores[block])
    return {name: columns[name] for name in _FIRST_COLUMNS if name in columns} | columns


def _edges(
    result: Result, own: ChunkColumns, theirs: ChunkColumns, block: slice
) -> dict[str, pa.Array]:
    rows, slots = np.nonzero(filled := result.neighbors[block] >= 0)
    others = theirs.of(result.neighbors[block][filled])
    pair = {
        "rank": pa.array(slots + 1, pa.int32()),
        "score": pa.array(result.scores[block][filled]),
    }
    return own.of(block.start + rows) | {f"neighbor_{n}": one for n, one in others.items()} | pair


def _lists(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.reshape(-1))
