"""The back end for a CPU: MKL's products and Numba's kernels, on all cores."""

from collections.abc import Callable

import numpy as np
import torch

from .....storage.arrays import Rows, sparse_rows
from .....storage.progress import Advance, unwatched
from ..brute_force import best_scores
from ..join import Join, TopK
from ..lists import POINTS_PER_LIST, k_means, nearest_lists
from .clustered import CpuTable, search_screened
from .codes import Coded, pack, rough_cosines
from .exact import search_exact
from .rescore import rescore

# From 2 to 3 rounds, better lists saved about what they cost.
_K_MEANS_ROUNDS = 3


class CpuBackend:
    name = "Numba on cpu"
    points_per_list = POINTS_PER_LIST
    candidates_at_once = 1 << 15
    scores_at_once = 1 << 19

    def __init__(self, memory: int) -> None:
        self._memory = memory

    def piece_rows(self, bytes_per_row: int, k: int) -> int:
        """Half the memory, which leaves room for an index or a tile."""
        return self._memory // 2 // (bytes_per_row + 16 * k + 64)

    def table_rows(self, dimensions: int, k: int, probes: int) -> int:
        return int(0.9 * self._memory) // (3 * dimensions + 16 * k + 10 * probes + 96)

    def table(self, rows: int, dimensions: int, k: int, ceiling: float) -> CpuTable:
        return CpuTable(rows, dimensions, k, ceiling)

    def exact(self, join: Join, queries: np.ndarray, k: int, advance: Advance = unwatched) -> TopK:
        return search_exact(join, queries, k, advance)

    def exact_for_sample(self, join: Join, queries: np.ndarray, k: int) -> TopK:
        return search_screened(join, queries, k)

    def rescore(self, join: Join, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK:
        return rescore(join, queries, candidates, k)

    def best_scores(self, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
        return best_scores(join, queries, k)

    def train_centroids(self, sample: np.ndarray, count: int, seed: int) -> np.ndarray:
        def assign(centroids: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(nearest_lists(sample, centroids, 1)[:, 0].copy())

        return k_means(torch.from_numpy(sample), count, _K_MEANS_ROUNDS, seed, assign)

    def nearest_lists(self, vectors: Rows, centroids: np.ndarray, count: int) -> np.ndarray:
        return nearest_lists(vectors, centroids, count)

    def centroid_scorer(self, centroids: np.ndarray) -> Callable[[Rows, np.ndarray], torch.Tensor]:
        panels, count = pack(Coded.of(centroids)), len(centroids)
        return lambda vectors, ids: torch.from_numpy(
            rough_cosines(sparse_rows(vectors, ids), panels)[:, :count]
        )
