"""`nemo build-knn-map`: search an index for a dataset's chunks, and merge shards of the map."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ....storage.arrays import Computed, Rows, spans
from ....storage.errors import InputError
from ....storage.nemo.datasets import PaddedDataset, open_padded
from ....storage.nemo.index_files import Embedded, open_embeddings
from ....storage.nemo.knn_map import KnnMap, join_maps, write_map
from ....storage.nemo.side_file import identity, read_facts
from ....storage.progress import unwatched
from ...compute.faiss_library import faiss_gpus
from ...compute.working_memory import DEFAULT_WORKING_MEMORY
from ...search.backend import Backend, open_backend
from ...search.cpu.backend import CpuBackend
from ...search.faiss.indexes import read_index
from ...search.faiss.searching import Depth, FaissShards, search_faiss
from ...search.join import Join, Side, TopK
from .embedder import chunk_embedder, device_names
from .flags import Flags, Note
from .sharding import Shard, check_stage, in_order, shard_files, shard_range

# Eight-byte codes rank badly, so with the embeddings at hand many more candidates are scored.
_CANDIDATES_PER_NEIGHBOR = 16

Groups = Callable[[np.ndarray], np.ndarray]


def build_map(flags: Flags, note: Note) -> dict[str, Any]:
    check_stage(flags)
    if flags.stage == 2:
        return _merge(flags)
    flags.require("faiss_index")
    dataset, path = open_padded(flags.input_file), Path(flags.faiss_index).expanduser()
    index, facts = read_index(path), read_facts(path)
    _check_whole(path, index, facts)
    stored = open_embeddings(path, facts.get("embeddings"))
    indexed = facts.get("run", {}).get("dataset")
    same = indexed == dataset.chunk_identity if indexed else _could_be(dataset, index.ntotal)
    own_groups, groups = _groups(flags, dataset, index.ntotal, stored, same)
    all_pad = stored.chunks["all_pad"] if stored else None
    if all_pad is None and same and (indexed or flags.remove_duplicate):
        all_pad = Computed(index.ntotal, dataset.all_pad)
    k, rows = flags.K_neighbors, shard_range(flags, len(dataset))
    with chunk_embedder(flags, [dataset], path, stored) as embedder:
        if stored is None and embedder.dimensions() != index.d:
            raise InputError(f"--faiss_index has {index.d} dimensions, and the model does not.")
        vectors = stored.vectors if stored and embedder.facts["unit_length"] else None
        gpus = faiss_gpus(devices := device_names(flags))
        # What a GPU cannot fetch deeply enough is left to the CPU.
        places = [
            FaissShards([path], 0, some, lambda _: index) for some in ([gpus, []] if gpus else [[]])
        ]
        backend = (
            None if vectors is None else open_backend(devices[0], index.d, DEFAULT_WORKING_MEMORY)
        )
        targets = Side(groups if vectors is None else vectors, groups)
        ranker = _Ranker(all_pad, backend)
        fetch = k + flags.dedup_margin
        fetch = fetch if vectors is None else max(fetch, _CANDIDATES_PER_NEIGHBOR * k)

        def blocks() -> Iterator[np.ndarray]:
            for block in spans(rows.stop, flags.process_chunk_size, rows.start):
                ids = np.arange(block.start, block.stop)
                queries = Side(embedder.vectors(dataset, ids), own_groups(ids))
                yield _neighbors(
                    Join(queries, targets), places, k, Depth(flags.nprobe, fetch), ranker
                )
                note(f"Searched {block.stop - rows.start:,} of {len(rows):,} chunks.")

        run = {"dataset": dataset.chunk_identity, "chunks": len(dataset), "index": identity([path])}
        run |= {"--remove_duplicate": flags.remove_duplicate, "model": embedder.facts["model"]}
        known = {"run": run, "queries": dataset.chunk_identity, "database": indexed}
        write_map(flags.output, k, rows, blocks(), known)
    return _summary(flags.output, embedder.embedded)


class _Ranker:
    """By the true cosine, or with no back end, as the index ranks. No all-pad chunk is chosen."""

    def __init__(self, all_pad: Rows | None, backend: Backend | None) -> None:
        self._all_pad, self._backend = all_pad, backend
        self.candidates_at_once = (backend or CpuBackend).candidates_at_once

    def rescore(self, join: Join, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK:
        flat, shape = np.maximum(candidates, 0).reshape(-1), candidates.shape
        if self._all_pad is not None:
            candidates[self._all_pad[flat].reshape(shape)] = -1
        if self._backend:
            return self._backend.rescore(join, queries, candidates, k)
        own = join.targets.groups[flat].reshape(shape) == join.queries.groups[queries][:, None]
        candidates[own] = -1
        order = np.argsort(candidates < 0, axis=1, kind="stable")[:, :k]
        return TopK.empty(len(queries), k)._replace(ids=np.take_along_axis(candidates, order, 1))


def _neighbors(
    join: Join, places: list[FaissShards], k: int, depth: Depth, ranker: _Ranker
) -> np.ndarray:
    found = np.full((len(join.queries), k), -1)
    for shards in places:
        short, everything = np.flatnonzero(found[:, -1] < 0), len(join.targets)
        found[short] = search_faiss(
            join, shards, short, k, depth, ranker, unwatched, everything
        ).ids
    return found


def _check_whole(path: Path, index: Any, facts: dict[str, Any]) -> None:
    if index.ntotal == 0:
        raise InputError(
            f"--faiss_index {path} is empty, as stage 0 of build-index leaves it. "
            "Run stages 1 and 2, or build-index without --stage."
        )
    if index.ntotal != facts.get("run", {}).get("chunks", index.ntotal):
        raise InputError(f"--faiss_index {path} is one shard. Merge the shards with --stage 2.")


def _could_be(dataset: PaddedDataset, vectors: int) -> bool:
    """Whether an index of unknown origin has the size of the dataset, or of a `--percent` of it."""
    return vectors == len(dataset) or vectors in dataset.first_chunks


def _groups(
    flags: Flags, dataset: PaddedDataset, targets: int, stored: Embedded | None, same: bool
) -> tuple[Groups, Rows]:
    """The groups of queries and of targets. A query never gets a target of its own group."""
    if not flags.remove_duplicate:
        return np.ones_like, Computed(targets, np.zeros_like)
    if same:
        return dataset.documents_of, Computed(targets, dataset.documents_of)
    if stored:
        return dataset.content_keys, stored.chunks["document"]
    raise InputError(
        "--remove_duplicate cannot be honoured: --faiss_index is not an index of --input_file, and "
        "has no side files to say which documents it holds. Build it with `nearfield nemo "
        "build-index`, or leave the flag out."
    )


def _merge(flags: Flags) -> dict[str, Any]:
    maps = {path: KnnMap(path) for path in shard_files(flags.shard_index_input, flags.output)}
    if len(widths := {part.k for part in maps.values()}) > 1:
        raise InputError(f"Cannot merge: the shards differ in K, {sorted(widths)}.")
    shards = [
        Shard(path, range(part.start, part.stop), part.facts if "run" in part.facts else {})
        for path, part in maps.items()
    ]
    chunks = len(open_padded(flags.input_file)) if flags.input_file else None
    shards = in_order(shards, chunks, flags.total_shards)
    facts = {name: shards[0].facts.get(name) for name in ("queries", "database")}
    join_maps(flags.output, [maps[shard.path] for shard in shards], facts)
    return _summary(flags.output, 0)


def _summary(path: Path, embedded: int) -> dict[str, Any]:
    written = KnnMap(path)
    empty = sum(int((written.rows[block] < 0).sum()) for block in written.blocks())
    rows = len(written.rows)
    return {"path": str(path), "rows": rows, "empty_slots": empty, "embedded": embedded}
