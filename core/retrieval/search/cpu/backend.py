"""The back end for a CPU: MKL's products and Numba's kernels, on all cores."""

from collections.abc import Callable

import numpy as np
import torch

from .....storage.arrays import Rows
from .....storage.progress import Advance, unwatched
from ..brute_force import best_scores
from ..join import Join, TopK
from ..lists import POINTS_PER_LIST, Lists, k_means, nearest_lists
from .clustered import search_clustered, search_every_list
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

    def holds(self, vectors: Rows) -> bool:
        return False

    def exact(self, join: Join, queries: np.ndarray, k: int, advance: Advance = unwatched) -> TopK:
        return search_exact(join, queries, k, advance)

    def exact_with_lists(self, join: Join, lists: Lists, queries: np.ndarray, k: int) -> TopK:
        return search_every_list(join, lists, queries, k)

    def clustered(
        self,
        join: Join,
        lists: Lists,
        queries: np.ndarray,
        k: int,
        probes: int,
        advance: Advance = unwatched,
    ) -> TopK:
        return search_clustered(join, lists, queries, k, probes, advance)

    def rescore(self, join: Join, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK:
        return rescore(join, queries, candidates, k)

    def best_scores(self, join: Join, queries: np.ndarray, k: int) -> np.ndarray:
        return best_scores(join, queries, k)

    def train_centroids(self, sample: np.ndarray, count: int, seed: int) -> np.ndarray:
        def assign(centroids: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(self.homes(sample, slice(0, len(sample)), centroids))

        return k_means(torch.from_numpy(sample), count, _K_MEANS_ROUNDS, seed, assign)

    def homes(self, vectors: Rows, rows: slice, centroids: np.ndarray) -> np.ndarray:
        return nearest_lists(vectors, np.arange(rows.start, rows.stop), centroids, 1)[:, 0]

    def centroid_scorer(self, centroids: np.ndarray) -> Callable[[Rows, np.ndarray], torch.Tensor]:
        panels, count = pack(Coded.of(centroids)), len(centroids)
        return lambda vectors, ids: torch.from_numpy(rough_cosines(vectors[ids], panels)[:, :count])
