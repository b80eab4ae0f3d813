"""A result as one Parquet table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..arrays import spans
from ..atomic import replacing
from .result import Result

_SNAPSHOT_KEY = b"nearfield.snapshot"
_BLOCK_ROWS = 1 << 14


def export_parquet(result: Result, path: Path) -> None:
    tables = (_table(result, block) for block in spans(len(result), _BLOCK_ROWS))
    first = next(tables)
    with (
        replacing(path) as temporary,
        pq.ParquetWriter(temporary, first.schema, compression="zstd") as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def is_export(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _SNAPSHOT_KEY in (pq.read_schema(file).metadata or {})
    except (OSError, pa.ArrowException):  # its reader will say what is wrong
        return False


def _table(result: Result, block: slice) -> pa.Table:
    chunks = np.arange(block.start, block.stop)
    documents = result.corpus.chunk_documents[block].tolist()
    columns = {
        "chunk_id": chunks,
        "document_id": pa.array(map(result.corpus.document_id, documents), pa.string()),
    }
    if result.corpus.has_text:
        columns["text"] = pa.array(result.corpus.texts(chunks), pa.string())
    if result.has_map:
        columns["neighbors"] = _lists(result.neighbors[block])
        columns["scores"] = _lists(result.scores[block])
    return pa.table(columns, metadata={_SNAPSHOT_KEY: result.snapshot})


def _lists(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.reshape(-1))
