"""Looking into a map in NeMo's format: `nemo exam`, and the counts of `nemo audit`."""

from collections import Counter
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.nemo.datasets import PaddedDataset
from ...storage.nemo.knn_map import MappedDatasets
from ..retrieval.chunk.tokenizer import Tokenizer
from .tokenizers import chunk_texts


def examine(
    files: MappedDatasets, tokenizer: Tokenizer, chunk: int, most: int | None
) -> dict[str, Any]:
    """A chunk's text, and its neighbours' with their continuations."""

    def described(dataset: PaddedDataset, ids: np.ndarray, continued: bool) -> list[dict[str, Any]]:
        texts = chunk_texts(tokenizer, dataset, dataset.chunks(ids, continued)).strings()
        columns = ids.tolist(), dataset.documents_of(ids).tolist(), texts
        names = "chunk_id", "document", "text"
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    if chunk not in files.covered:
        raise InputError(
            f"--chunk_ids {chunk} is outside the map, which covers chunks "
            f"{files.covered.start} to {files.covered.stop - 1}."
        )
    ids = files.map.rows[chunk - files.map.start][:most]
    if not files.in_range(ids[ids != -1]).all():
        raise InputError(f"Row {chunk} of {files.map.path} has an id that the database lacks.")
    [own] = described(files.train, np.array([chunk]), False)
    return own | {"neighbors": described(files.database, ids[ids >= 0], True)}


def count_faults(files: MappedDatasets) -> dict[str, Any]:
    """Shares are of the slots of chunks that hold text: one of pads alone needs no neighbours."""
    counts: Counter[str] = Counter()
    own_groups, groups = files.groups
    slots = 0
    for block in files.map.blocks():
        chunks = np.array(files.covered[block], np.int64)
        chunks = chunks[~files.train.all_pad(chunks)]
        ids = files.map.rows[chunks - files.map.start]
        valid = files.in_range(ids)
        own = np.broadcast_to(own_groups[chunks][:, None], ids.shape)[valid]
        slots += ids.size
        counts.update(
            empty_slots=int((ids == -1).sum()),
            same_document=int((groups[ids[valid]] == own).sum()),
            all_pad=int(files.database.all_pad(ids[valid]).sum()),
            out_of_range=int((~valid & (ids != -1)).sum()),
        )
    names = "empty_slots", "same_document", "all_pad", "out_of_range"
    uncovered = len(files.train) - len(files.covered)
    return {
        "chunks": len(files.train),
        "k": files.map.k,
        "slots": slots,
        **{name: counts[name] for name in names},
        "uncovered_chunks": uncovered,
        "surplus_rows": len(files.map.rows) - len(files.covered),
        "shares": {name: counts[name] / max(slots, 1) for name in names}
        | {"uncovered_chunks": uncovered / len(files.train)},
    }
