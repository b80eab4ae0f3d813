"""Exact search for any number of queries."""

import numpy as np

from ...storage.arrays import spans
from ...storage.progress import Advance, unwatched
from .backend import Backend
from .join import Join, TopK


def search_all(
    backend: Backend, join: Join, queries: np.ndarray, k: int, advance: Advance = unwatched
) -> TopK:
    """Exactly, as many queries at a time as the memory allows."""
    size = max(backend.piece_rows(4 * join.dimensions, k), 1)
    if len(queries) <= size:
        return backend.exact(join, queries, k, advance)
    top = TopK.empty(len(queries), k)
    for rows in spans(len(queries), size):
        top.put(rows, backend.exact(join, queries[rows], k, advance))
    return top
