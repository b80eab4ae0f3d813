"""`nemo build-index`: train a Faiss index, fill it or a shard of it, and merge shards."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ....storage.arrays import spans
from ....storage.errors import InputError
from ....storage.nemo.datasets import PaddedDataset, open_padded
from ....storage.nemo.index_files import describe_chunks, embeddings_writer, open_embeddings
from ....storage.nemo.side_file import identity, read_facts, replacing_with_facts
from ...search.faiss.indexes import (
    add_vectors,
    fit_index,
    holds_ids,
    new_index,
    read_index,
    write_index,
)
from ...search.recall import sample_rows
from .embedder import ChunkEmbedder, chunk_embedder
from .flags import Flags, Note
from .sharding import (
    Shard,
    check_stage,
    in_order,
    merge_lists,
    shard_files,
    shard_range,
    stored_range,
)

_CODE_CENTROIDS = 256
_POINTS_PER_LIST = 40


def build_index(flags: Flags, note: Note) -> dict[str, Any]:
    check_stage(flags)
    learned = flags.path("learned_index")
    if flags.stage in (1, 2):
        flags.require("learned_index")
    if flags.stage == 0 and learned:
        raise InputError("--learned_index has no meaning with --stage 0, which writes it.")
    index = _read_learned(learned) if learned else None
    if learned and flags.stage == 2:
        return _merge(flags, learned, index)
    dataset = open_padded(flags.input_file)
    chunks = _indexed_chunks(flags, dataset)
    with chunk_embedder(flags, [dataset], learned) as embedder:
        run = embedder.facts | {"dataset": dataset.chunk_identity, "chunks": chunks}
        run["learned_index"] = identity([learned]) if learned else None
        if index is None:
            index = _untrained(flags, embedder.dimensions(), chunks, note)
        elif index.d != embedder.dimensions():
            raise InputError(f"--learned_index has {index.d} dimensions, and the model does not.")
        if flags.stage == 0:
            sample = _training_rows(flags, chunks)
            blocks = _embedded(flags, embedder, dataset, sample, note)
            fit_index(index, np.concatenate([vectors for _, vectors in blocks], dtype=np.float32))
            _write(flags.output, index, {"run": run})
        else:
            rows = shard_range(flags, chunks)
            blocks = _embedded(flags, embedder, dataset, np.arange(rows.start, rows.stop), note)
            described = ((vectors, describe_chunks(dataset, ids)) for ids, vectors in blocks)
            _fill(flags, index, rows, described, run)
    return {"path": str(flags.output), "vectors": index.ntotal, "embedded": embedder.embedded}


def _indexed_chunks(flags: Flags, dataset: PaddedDataset) -> int:
    documents = int(dataset.documents * flags.percent)
    if documents == 0:
        raise InputError(f"--percent {flags.percent} leaves none of the documents.")
    return len(dataset) if flags.percent == 1 else int(dataset.first_chunks[documents])


def _read_learned(path: Path) -> Any:
    index = read_index(path)
    if index.ntotal or not index.is_trained:
        raise InputError(f"--learned_index {path} must be trained and empty, as stage 0 writes it.")
    return index


def _training_rows(flags: Flags, chunks: int) -> np.ndarray:
    default = max(_POINTS_PER_LIST * int(4 * math.sqrt(chunks)), 10_000)
    return sample_rows(chunks, flags.train_index_size or default, [0])


def _untrained(flags: Flags, dimensions: int, chunks: int, note: Note) -> Any:
    points = len(_training_rows(flags, chunks))
    lists = max(min(int(4 * math.sqrt(chunks)), points // 4), 1)
    if flags.faiss_factory and flags.no_pq:
        raise InputError("--no_pq would override --faiss_factory. Give one of them.")
    if flags.faiss_factory:
        by_product = flags.faiss_factory_metric == "IP"
        return new_index(flags.faiss_factory, dimensions, points, by_product, "--faiss_factory")
    if not flags.no_pq and dimensions % flags.subquantizers:
        raise InputError(f"--subquantizers {flags.subquantizers} must divide {dimensions}.")
    codes = "Flat" if flags.no_pq else f"PQ{flags.subquantizers}np"
    if not flags.no_pq and points < _CODE_CENTROIDS:
        note(f"{points} chunks are too few to train codes on, so the index is not compressed.")
        codes = "Flat"
    return new_index(f"IVF{lists},{codes}", dimensions, points, by_product=False)


def _embedded(
    flags: Flags, embedder: ChunkEmbedder, dataset: PaddedDataset, ids: np.ndarray, note: Note
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for block in spans(len(ids), flags.train_chunk_size):
        yield ids[block], embedder.vectors(dataset, ids[block])
        note(f"Embedded {block.stop:,} of {len(ids):,} chunks.")


def _fill(
    flags: Flags,
    index: Any,
    rows: range,
    blocks: Iterable[tuple[np.ndarray, np.ndarray]],
    run: dict[str, Any],
) -> None:
    """Store the embeddings, and train and fill the index from them as far as it needs."""
    with embeddings_writer(flags.output, len(rows), index.d) as written:
        for vectors, described in blocks:
            written.append(vectors, described)
        stored, embeddings = written.finish()
        if not index.is_trained:
            fit_index(index, stored.vectors[_training_rows(flags, len(rows))].astype(np.float32))
        if index.ntotal == 0:
            add_vectors(index, stored.vectors, slice(0, len(rows)), rows.start)
        facts = {"run": run, "rows": [rows.start, rows.stop], "embeddings": embeddings}
        _write(flags.output, index, facts)


def _write(path: Path, index: Any, facts: dict[str, Any]) -> None:
    with replacing_with_facts(path, facts) as temporary:
        write_index(index, temporary)


def _merge(flags: Flags, learned: Path, index: Any) -> dict[str, Any]:
    paths = shard_files(flags.shard_index_input, flags.output, learned)
    shards = [_open_shard(path) for path in paths if path.name != "merged.index"]
    chunks = _indexed_chunks(flags, open_padded(flags.input_file)) if flags.input_file else None
    shards = in_order(shards, chunks, flags.total_shards)
    for shard in shards:
        if shard.facts and shard.facts["run"]["learned_index"] != identity([learned]):
            raise InputError(f"Cannot merge: {shard.path} is not a shard of --learned_index.")
    stored = [open_embeddings(shard.path, shard.facts.get("embeddings")) for shard in shards]
    run = shards[0].facts.get("run", {})
    if holds_ids(index):
        merge_lists(index, [shard.path for shard in shards])
    if all(stored):
        blocks = (
            (part.vectors[block], part.chunks[block])
            for part in filter(None, stored)
            for block in spans(len(part.chunks), flags.train_chunk_size)
        )
        _fill(flags, index, range(shards[-1].rows.stop), blocks, run)
    elif index.ntotal:
        _write(flags.output, index, {"run": run})
    else:
        raise InputError("Cannot merge: this kind of index needs the embeddings beside its shards.")
    return {"path": str(flags.output), "vectors": index.ntotal, "embedded": 0}


def _open_shard(path: Path) -> Shard:
    facts = read_facts(path)
    if facts and "rows" not in facts:
        raise InputError(f"Cannot merge: {path} is not a shard. Move it, or lengthen the prefix.")
    return Shard(path, range(*facts["rows"]) if facts else stored_range(path), facts)
