"""Search through Faiss indexes, with the candidates scored again from the stored vectors."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from ....storage.arrays import spans
from ....storage.errors import InputError
from ....storage.progress import Advance, unwatched
from ...compute.devices import in_order, worker_threads
from ...compute.faiss_library import load_faiss
from ..join import Join, TopK
from ..recall import Recall
from .indexes import GPU_MAX_DEPTH, max_probes, read_index, set_probes, spread_over_gpus

_QUERY_VALUES = 1 << 18  # each has 32 bytes or more in Faiss's look-up tables
_MOST_FETCHED = 1024


class Depth(NamedTuple):
    probes: int  # 0 for an index without lists or a graph
    fetch: int


class Ranker(Protocol):
    """Picks among an index's candidates. Every `Backend` is one."""

    candidates_at_once: int

    def rescore(self, join: Join, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK: ...


class FaissShards:
    """Index files over consecutive ranges of the targets, loaded as many at a time as fit."""

    def __init__(
        self,
        paths: Sequence[Path],
        memory: int,
        gpus: Sequence[int] = (),
        read: Callable[[Path], Any] = read_index,
    ) -> None:
        self.gpus = gpus
        self._read = read
        self._batches: list[list[Path]] = [[]]
        room = memory
        for path in paths:
            size = path.stat().st_size
            if size > room and self._batches[-1]:
                self._batches.append([])
                room = memory
            self._batches[-1].append(path)
            room -= size
        self.max_probes = max_probes(read(paths[0]))
        self._resident = self._load(self._batches[0]) if len(self._batches) == 1 else None

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        return iter([self._resident]) if self._resident else map(self._load, self._batches)

    def deepest(self, join: Join, k: int, most_fetched: int = _MOST_FETCHED) -> Depth:
        fetch = min(max(most_fetched, 8 * k), len(join.targets))
        if self.gpus:
            return Depth(min(self.max_probes, GPU_MAX_DEPTH), min(fetch, GPU_MAX_DEPTH))
        return Depth(self.max_probes, fetch)

    def _load(self, paths: list[Path]) -> Any:
        indexes = [self._read(path) for path in paths]
        if self.gpus:
            indexes = [spread_over_gpus(index, self.gpus) for index in indexes]
        if len(indexes) == 1:
            return indexes[0]
        threaded, successive_ids = False, True
        joined = load_faiss().IndexShards(indexes[0].d, threaded, successive_ids)
        for index in indexes:
            joined.add_shard(index)
        return joined


def search_faiss(
    join: Join,
    shards: FaissShards,
    queries: np.ndarray,
    k: int,
    depth: Depth,
    ranker: Ranker,
    advance: Advance = unwatched,
    most_fetched: int = _MOST_FETCHED,
) -> TopK:
    """Rows that the exclusions leave short are fetched again, deeper, as far as the index goes."""
    deepest = shards.deepest(join, k, most_fetched)
    depth = Depth(*map(min, depth, deepest))
    top = _search_once(join, shards, queries, k, depth, ranker, advance)
    while depth != deepest and len(short := np.flatnonzero(top.ids[:, -1] < 0)):
        depth = Depth(min(2 * depth.probes, deepest.probes), min(4 * depth.fetch, deepest.fetch))
        top.put(short, _search_once(join, shards, queries[short], k, depth, ranker))
    return top


def _search_once(
    join: Join,
    shards: FaissShards,
    queries: np.ndarray,
    k: int,
    depth: Depth,
    ranker: Ranker,
    advance: Advance = unwatched,
) -> TopK:
    top = TopK.empty(len(queries), k)

    def fold(index: Any, first_id: int, rows: slice) -> int:
        load_faiss().omp_set_num_threads(1)  # for this thread: a search a core is the fastest
        vectors = torch.tensor(join.queries.vectors[queries[rows]]).float().numpy()
        found = index.search(vectors, depth.fetch)[1]
        if found.max() >= index.ntotal:
            raise InputError("The ids in the Faiss index are not the row numbers of the vectors.")
        found = np.where(found >= 0, found + first_id, -1)
        candidates = np.column_stack([top.ids[rows], top.copies[rows], found])
        top.put(rows, ranker.rescore(join, queries[rows], candidates, k))
        return len(vectors)

    size = max(ranker.candidates_at_once // depth.fetch, 1)
    size = (
        size if shards.gpus else min(size, max(_QUERY_VALUES // join.queries.vectors.shape[1], 1))
    )
    first_id = 0
    for index in shards:
        if depth.probes:
            set_probes(index, depth.probes, on_gpu=bool(shards.gpus))
        with worker_threads(1 if shards.gpus else None) as pool:
            for done in in_order(pool, partial(fold, index, first_id), spans(len(queries), size)):
                advance(done / len(shards))
        first_id += index.ntotal
        del index  # freed before the next is loaded
    return top


def choose_depth(
    measure: Callable[[Depth], Recall], start: Depth, deepest: Depth, target: float
) -> tuple[Depth, Recall]:
    """Probe more or fetch more, whichever gains more, until the target holds or neither can."""
    depth = Depth(*map(min, start, deepest))
    recall = measure(depth)
    while recall.low < target and recall.value < 1 and depth != deepest:
        steps = {
            depth._replace(probes=min(depth.probes * 3 // 2 + 1, deepest.probes)),
            depth._replace(fetch=min(depth.fetch * 2, deepest.fetch)),
        }
        recall, depth = max((measure(step), step) for step in steps - {depth})
    return depth, recall
