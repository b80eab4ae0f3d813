"""Whole JSON lines as a table, by PyArrow's parser, which does not hold the interpreter."""

import numpy as np
import pyarrow as pa
import pyarrow.json

_BREAK, _RETURN, _OPEN, _CLOSE = b"\n\r{}"
# The fields come from the first lines alone, or objects with ever new keys would each add columns.
_HEAD_BYTES = 1 << 16


def as_batch(data: bytes) -> pa.RecordBatch | None:
    """A row for each line. None unless all are objects with the fields and types of the first."""
    head, lines = data[: data.rfind(b"\n", 0, _HEAD_BYTES) + 1], _count_objects(data)
    if not (head and lines):
        return None
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data))
    try:
        schema = pyarrow.json.read_json(pa.BufferReader(head), reading).schema
        parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(data), reading, parsing)
    except pa.ArrowException:
        return None
    return table.combine_chunks().to_batches()[0] if len(table) == lines else None


def _count_objects(data: bytes) -> int:
    """The lines, if each starts and ends as an object does, or else 0. PyArrow counts none."""
    if not data.endswith(b"\n"):
        return 0
    ends = np.flatnonzero((values := np.frombuffer(data, np.uint8)) == _BREAK)
    returns = values[ends - 1] == _RETURN
    firsts, lasts = values[np.r_[0, ends[:-1] + 1]], values[ends - 1 - returns]
    is_plain = (firsts == _OPEN).all() and (lasts == _CLOSE).all()
    has_stray_return = _RETURN in data and np.count_nonzero(values == _RETURN) > returns.sum()
    return len(ends) if is_plain and not has_stray_return else 0
