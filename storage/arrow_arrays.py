"""What Arrow's own functions do for most types of column, done for all."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa


def inner_arrays(array: pa.Array) -> list[pa.Array]:
    """What a struct, a list, a map or an extension type holds in these rows."""
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        return [array.storage]
    if pa.types.is_struct(kind):
        return array.flatten()
    if pa.types.is_map(kind):
        return [array.view(pa.list_(kind.field(0))).flatten()]
    return [array.flatten()] if hasattr(array, "value_lengths") else []


def dictionaries(array: pa.Array) -> Iterator[pa.Array]:
    """At any depth."""
    if isinstance(array, pa.DictionaryArray):
        yield array.dictionary
    elif has_dictionary(array.type):
        for inner in inner_arrays(array):
            yield from dictionaries(inner)


def has_dictionary(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(has_dictionary, inner))


def row_bytes(batch: pa.RecordBatch) -> int:
    """Without its dictionaries, which it shares with the other batches."""
    return batch.nbytes - sum(one.nbytes for column in batch for one in dictionaries(column))


def taken(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return pa.record_batch([_taken(column, rows) for column in batch], schema=batch.schema)


def _taken(array: pa.Array, rows: np.ndarray) -> pa.Array:
    try:
        return array.take(rows)
    except pa.ArrowNotImplementedError:  # as for string views
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_arrays([array.slice(run[0] if len(run) else 0, len(run)) for run in runs])


def joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    columns = [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
    return pa.record_batch(columns, schema=batches[0].schema)


def recoded(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """With a dictionary that holds these values and no others."""
    return values.dictionary_encode().cast(kind)


def with_nulls(columns: dict[str, Any], schema: pa.Schema) -> pa.RecordBatch:
    """These columns, and null in the others of the schema."""
    rows = len(next(iter(columns.values())))
    lacking = {one.name: pa.nulls(rows, one.type) for one in schema if one.name not in columns}
    return pa.record_batch(columns | lacking, schema=schema)
