"""The recall of a map in NeMo's format, by brute force on a sample of its rows."""

from pathlib import Path
from typing import Any

import numpy as np

from ...storage.arrays import spans
from ...storage.errors import InputError
from ...storage.nemo.index_files import open_embeddings
from ...storage.nemo.knn_map import MappedDatasets
from ...storage.nemo.side_file import read_facts
from ..retrieval.search.brute_force import best_scores, pair_scores
from ..retrieval.search.join import Join, Side
from ..retrieval.search.recall import count_hits, estimate_recall, sample_rows
from .embedder import EncoderFlags, chunk_embedder
from .stages import Note
from .tokenizers import TokenizerFlags

_BLOCK_CHUNKS = 8192


def measure_recall(
    files: MappedDatasets,
    encoder: EncoderFlags,
    named: TokenizerFlags,
    index: Path | None,
    sample: int,
    note: Note,
) -> dict[str, Any]:
    """True neighbours are of other documents and hold text. `index` may bring the embeddings."""
    train, database, k = files.train, files.database, files.map.k
    rows = files.covered.start + sample_rows(len(files.covered), sample, [0])
    rows = rows[~train.all_pad(rows)]
    if not len(rows):
        raise InputError(f"{files.map.path} covers no chunk that holds text.")
    listed = np.sort(files.map.rows[rows - files.map.start], axis=1)
    listed[:, 1:][listed[:, 1:] == listed[:, :-1]] = -1
    facts = read_facts(index) if index else {}
    stored = open_embeddings(index, facts.get("embeddings")) if index else None
    best, found = (np.full(listed.shape, -np.inf, np.float32) for _ in range(2))
    with chunk_embedder(encoder, named.load_for(train, database), index, facts, stored) as embedder:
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
