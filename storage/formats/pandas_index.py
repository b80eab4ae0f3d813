"""pandas stores an index of consecutive numbers as a range, which is wrong once rows go or move."""

import json
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class RangeIndex(NamedTuple):
    schema: pa.Schema  # with the index as its last column
    start: int
    step: int

    def added_to(self, batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
        return pa.record_batch([*batch, self.start + self.step * rows], schema=self.schema)


def named_range_index(schema: pa.Schema, rows: int) -> RangeIndex | None:
    """One with a name is the user's data, such as ids. Any other only counts the rows."""
    with suppress(KeyError, TypeError, ValueError):
        about = json.loads(schema.metadata[b"pandas"])
        [index] = about["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        if name is not None and len(numbers) == rows:
            field = "__index_level_0__" if str(name) in schema.names else str(name)
            types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            about["columns"].append({"name": name, "field_name": field} | types)
            metadata = {b"pandas": json.dumps(about | {"index_columns": [field]})}
            widened = schema.append(pa.field(field, pa.int64()))
            return RangeIndex(
                widened.with_metadata(schema.metadata | metadata), numbers.start, numbers.step
            )
    return None
