"""Looking into a map in NeMo's format: `nemo exam` and `nemo audit`."""

from collections import Counter
from typing import Any

import numpy as np

from ....storage.arrays import spans
from ....storage.errors import InputError
from ....storage.nemo.datasets import PaddedDataset
from ....storage.nemo.index_files import open_embeddings
from ....storage.nemo.knn_map import MappedDatasets
from ....storage.nemo.side_file import read_facts
from ...text.tokenizer import Tokenizer
from .flags import Flags, Note
from .tokenizers import chunk_texts, tokenizer_of

_BLOCK_CHUNKS = 8192


def exam(flags: Flags, note: Note) -> dict[str, Any]:
    files = _open(flags)
    tokenizer = tokenizer_of(flags, files.train, files.database)
    chunks = flags.chunk_ids or files.covered[1:8:2] or files.covered
    return {"chunks": [_examine(files, tokenizer, chunk, flags.neighbors) for chunk in chunks]}


def audit(flags: Flags, note: Note) -> dict[str, Any]:
    files = _open(flags)
    if flags.sentence_transformer_model:
        return _count_faults(files) | _measure_recall(files, flags, note)
    if flags.faiss_index or flags.devices:
        raise InputError("--faiss_index and --devices need --sentence_transformer_model.")
    return _count_faults(files) | {"recall": None}


def _open(flags: Flags) -> MappedDatasets:
    prefixes = flags.input_data_prefix, flags.input_retrieval_prefix
    return MappedDatasets.open(*prefixes, flags.knn_index)


def _examine(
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


def _count_faults(files: MappedDatasets) -> dict[str, Any]:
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


def _measure_recall(files: MappedDatasets, flags: Flags, note: Note) -> dict[str, Any]:
    """True neighbours are of other documents and hold text. An index may bring the embeddings."""
    from ...search.brute_force import best_scores, pair_scores  # counting needs no torch
    from ...search.join import Join, Side
    from ...search.recall import count_hits, estimate_recall, sample_rows
    from .embedder import chunk_embedder

    train, database, k = files.train, files.database, files.map.k
    index, sample = flags.path("faiss_index"), flags.sample
    rows = files.covered.start + sample_rows(len(files.covered), sample, [0])
    rows = rows[~train.all_pad(rows)]
    if not len(rows):
        raise InputError(f"{files.map.path} covers no chunk that holds text.")
    listed = np.sort(files.map.rows[rows - files.map.start], axis=1)
    listed[:, 1:][listed[:, 1:] == listed[:, :-1]] = -1
    stored = open_embeddings(index, read_facts(index).get("embeddings")) if index else None
    best, found = (np.full(listed.shape, -np.inf) for _ in range(2))
    with chunk_embedder(flags, [train, database], index, stored) as embedder:
        queries = Side(embedder.vectors(train, rows), files.groups[0][rows])
        for block in spans(len(database), _BLOCK_CHUNKS):
            ids = np.arange(block.start, block.stop)
            if not len(ids := ids[~database.all_pad(ids)]):
                continue
            join = Join(queries, Side(embedder.vectors(database, ids), files.groups[1][ids]))
            both = np.hstack([best, best_scores(join, np.arange(len(rows)), k)])
            best = np.sort(both, axis=1)[:, : -k - 1 : -1]
            places = np.minimum(np.searchsorted(ids, listed), len(ids) - 1)
            counts = (ids[places] == listed) & (
                join.targets.groups[places] != queries.groups[:, None]
            )
            scores = pair_scores(join, np.arange(len(rows)), np.where(counts, places, -1))
            found = np.maximum(found, scores)
            note(f"Compared with {block.stop:,} of {len(database):,} chunks.")
    population = len(rows) if sample >= len(files.covered) else len(files.covered)
    recall = estimate_recall(*count_hits(found, best), population)
    return {"recall": recall.value, "recall_interval": recall[1:], "recall_rows": len(rows)}
