"""Searching one Faiss index until every row is as full as the exclusions allow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...storage.arrays import Rows, spans
from ..retrieval.search.cpu.rescore import rescore
from ..retrieval.search.faiss.gpu import GPU_MAX_DEPTH, spread_over_gpus
from ..retrieval.search.faiss.indexes import max_probes, set_probes
from ..retrieval.search.faiss.searching import Depth
from ..retrieval.search.join import Join, Side

_RESULTS_AT_ONCE = 1 << 21


class IndexSearch:
    """With `vectors`, candidates are ranked by their true cosine, and otherwise by the index."""

    def __init__(
        self,
        index: Any,
        gpus: Sequence[int],
        groups: Rows,
        all_pad: Rows | None,
        vectors: Rows | None,
    ) -> None:
        self._index = index
        self._on_gpus = spread_over_gpus(index, gpus) if gpus else None
        self._groups = groups
        self._all_pad = all_pad
        self._vectors = vectors
        self.deepest = Depth(max_probes(index), index.ntotal)

    def neighbors(self, queries: Side, k: int, depth: Depth) -> np.ndarray:
        found = np.full((len(queries), k), -1)
        rows = np.arange(len(queries))
        while True:
            depth = Depth(*map(min, depth, self.deepest))
            for part in spans(len(rows), max(_RESULTS_AT_ONCE // depth.fetch, 1)):
                ids = self._search(queries, rows[part], k, depth)
                found[rows[part], : ids.shape[1]] = ids
            rows = rows[found[rows, -1] < 0]
            if not len(rows) or depth == self.deepest:
                return found
            depth = Depth(2 * depth.probes, 4 * depth.fetch)

    def _search(self, queries: Side, rows: np.ndarray, k: int, depth: Depth) -> np.ndarray:
        on_gpu = self._on_gpus is not None and max(depth) <= GPU_MAX_DEPTH
        index: Any = self._on_gpus if on_gpu else self._index
        if depth.probes:
            set_probes(index, depth.probes, on_gpu)
        ids = index.search(queries.vectors[rows].astype(np.float32), depth.fetch)[1]
        flat = np.maximum(ids, 0).reshape(-1)
        ids[self._groups[flat].reshape(ids.shape) == queries.groups[rows][:, None]] = -1
        if self._all_pad is not None:
            ids[self._all_pad[flat].reshape(ids.shape)] = -1
        if self._vectors is not None:
            return rescore(Join(queries, Side(self._vectors, self._groups)), rows, ids, k).ids
        return np.take_along_axis(ids, np.argsort(ids < 0, axis=1, kind="stable")[:, :k], axis=1)
