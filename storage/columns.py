"""Ids and hashes as Arrow's columns, which are compared and written with no loop in Python."""

import numpy as np
import pyarrow as pa

from .hashing import KEY
from .ragged import Ragged


def string_column(strings: Ragged) -> pa.Array:
    buffers = map(pa.py_buffer, (strings.offsets, strings.values))
    return pa.LargeStringArray.from_buffers(len(strings), *buffers)


def key_column(keys: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(16), len(keys), [None, pa.py_buffer(keys.view("u1"))])


def as_ragged(column: pa.Array | pa.ChunkedArray) -> Ragged:
    """Of large strings or large binaries."""
    if not len(column):
        return Ragged.of_strings([])
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    _, offsets, data = whole.buffers()
    edges = np.frombuffer(offsets, np.int64, len(whole) + 1, 8 * whole.offset)
    return Ragged(np.frombuffer(data, np.uint8), edges).part(slice(0, len(whole)))


def as_keys(column: pa.ChunkedArray) -> np.ndarray:
    blocks = [
        np.frombuffer(block.buffers()[1], KEY, len(block), 16 * block.offset)
        for block in column.chunks
        if len(block)
    ]
    return np.concatenate([np.empty(0, KEY), *blocks])


def first_seen_codes(column: pa.ChunkedArray) -> np.ndarray:
    """Equal values get equal numbers, which count up as new values appear."""
    blocks = [block.indices.to_numpy() for block in column.dictionary_encode().chunks]
    codes = np.concatenate([np.empty(0, np.int64), *blocks])
    pa.default_memory_pool().release_unused()  # the hash table
    return codes
