"""Faiss indexes whose ids are chunk ids, in shards that can be joined."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...storage.arrays import spans
from ...storage.errors import InputError
from ..faiss_library import faiss_reason, load_faiss
from ..retrieval.search.faiss.indexes import read_index


def holds_ids(index: Any) -> bool:
    """Inverted lists do. Other kinds count from 0, so their shards are merged by adding anew."""
    faiss = load_faiss()
    while isinstance(index, faiss.IndexPreTransform):
        index = faiss.downcast_index(index.index)
    return isinstance(index, faiss.IndexIVF)


def add_rows(index: Any, vectors: np.ndarray, first_id: int, block_rows: int) -> None:
    for block in spans(len(vectors), block_rows):
        batch = vectors[block].astype(np.float32)
        if holds_ids(index) or hasattr(index, "id_map"):
            index.add_with_ids(batch, first_id + np.arange(block.start, block.stop))
        else:
            index.add(batch)


def stored_range(path: Path) -> range:
    """The chunks in a shard that has no side file."""
    faiss, index = load_faiss(), read_index(path)
    if not holds_ids(index):
        raise InputError(f"Cannot merge: {path} has no side file and no inverted lists.")
    lists = faiss.extract_index_ivf(index).invlists
    firsts = [
        faiss.rev_swig_ptr(lists.get_ids(number), size).min()
        for number in range(lists.nlist)
        if (size := lists.list_size(number))
    ]
    first = int(min(firsts, default=0))
    return range(first, first + index.ntotal)


def merge_lists(index: Any, paths: Sequence[Path]) -> None:
    faiss = load_faiss()
    for path in paths:
        try:
            faiss.merge_into(index, read_index(path), False)
        except RuntimeError as error:
            raise InputError(
                f"Cannot merge: {path} does not fit --learned_index ({faiss_reason(error)})."
            ) from error
