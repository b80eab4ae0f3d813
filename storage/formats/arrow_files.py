"""Arrow files and streams, as `datasets` saves them."""

import json
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import pyarrow as pa

from ..arrow_arrays import row_bytes
from ..errors import InputError
from . import limits
from .shapes import Shape

_FILE_MAGIC, _STREAM_MAGIC = b"ARROW1", b"\xff" * 4
_STREAM_END = _STREAM_MAGIC + bytes(4)
DATASET_STATE, DATASET_SPLITS = "state.json", "dataset_dict.json"
_BATCH_BYTES = 16 << 20


class ArrowTable:
    loses_nanoseconds, rows_before = False, 0

    def __init__(self, raw: BinaryIO) -> None:
        self._data = pa.py_buffer(mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ))
        self.is_stream = self._data[:4].to_pybytes() == _STREAM_MAGIC
        if self.is_stream and self._data[-8:].to_pybytes() != _STREAM_END:
            raise OSError("it is cut short")
        opener = pa.ipc.open_stream if self.is_stream else pa.ipc.open_file
        self._open = lambda: opener(self._data)
        self.schema: pa.Schema = self._open().schema
        self.rows: int = sum(map(len, self._stored()))

    def batches(self, columns: Sequence[str], most_rows: int) -> Iterator[pa.RecordBatch]:
        for stored in self._stored():
            batch = stored.select([*columns])
            batch.validate(full=True)  # or a damaged offset would be followed
            yield from (batch.slice(start, most_rows) for start in range(0, len(batch), most_rows))

    def whole_batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._stored():
            batch.validate(full=True)
            rows = max(_BATCH_BYTES * len(batch) // max(row_bytes(batch), 1), 1)
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def column(self, name: str) -> pa.ChunkedArray:
        """Whole, with any text as a dictionary."""
        parts = [batch.column(0) for batch in self.batches([name], self.rows or 1)]
        column = pa.chunked_array(parts, self.schema.field(name).type)
        is_text = column.type in (pa.string(), pa.large_string())
        return column.dictionary_encode() if is_text else column

    def _stored(self) -> Iterator[pa.RecordBatch]:
        reader, unpacked = self._open(), 0
        for batch in (
            reader if self.is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            limits.check_expansion(self._data.size, unpacked := unpacked + row_bytes(batch))
            yield batch


def is_arrow(start: bytes) -> bool:
    return start.startswith((_FILE_MAGIC, _STREAM_MAGIC))


def open_writer(file: IO[bytes], shape: Shape) -> Any:
    if shape.is_stream:
        return pa.ipc.new_stream(file, shape.schema)
    unified = pa.ipc.IpcWriteOptions(unify_dictionaries=True)
    return pa.ipc.new_file(file, shape.schema, options=unified)


def saved_dataset_files(folder: Path) -> list[Path] | None:
    """Those that `save_to_disk` lists, if it wrote this folder. Its other files are caches."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((folder / DATASET_STATE).read_bytes())["_data_files"]
        files = [folder / Path(one["filename"]).name for one in listed]
        if absent := [file for file in files if not file.exists()]:
            raise InputError(f"{folder / DATASET_STATE} lists {absent[0].name}, which is missing.")
        return files
    return None
