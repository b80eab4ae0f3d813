"""The exact method, and the sizes of search pieces, which the other methods share."""

import numpy as np

from ....storage.corpus.maps import SearchTuning
from ....storage.progress import Advance
from ...search.backend import Backend
from ...search.cpu.tiles import TILE
from ...search.exact import search_all
from ...search.join import Join, TopK
from ...search.limits import PIECE_OPERATIONS
from ...search.recall import sample_rows, tuning_size
from .plan import Plan, Search

_FLOAT64_COST = {"cpu": 4, "cuda": 100}


def piece_rows(
    search: Search, backend: Backend, operations_per_row: float, bytes_per_row: int
) -> int:
    by_time = PIECE_OPERATIONS[search.device.type] / max(operations_per_row, 1)
    by_memory = backend.piece_rows(bytes_per_row, search.k)
    return max(int(min(by_time, by_memory)) // TILE, 1) * TILE


def exact_tuning(search: Search, backend: Backend, join: Join) -> SearchTuning:
    width = join.dimensions
    return SearchTuning(piece_rows(search, backend, 2 * width * len(join.targets), 4 * width))


def precise_piece_rows(search: Search, backend: Backend, join: Join) -> int:
    operations = 2 * join.dimensions * len(join.targets)
    return piece_rows(search, backend, _FLOAT64_COST[search.device.type] * operations, 0)


def tuning_rows(search: Search, queries: int, failed: Plan | None) -> np.ndarray:
    """Each attempt draws a new and larger sample."""
    attempt = failed.attempt + 1 if failed else 0
    size = tuning_size(search.settings.recall, queries) * (1 + attempt)
    return sample_rows(queries, size, [search.settings.seed, 1, attempt])


class ExactMethod:
    """Exact search, which needs no training and no index. The other methods override it."""

    def __init__(self, search: Search, join: Join) -> None:
        self._search = search
        self._join = join
        self.backend = search.open_backend(join)

    def train(self) -> str | None:
        return None

    def build_index(self, trained: str | None, tag: str, advance: Advance) -> list[str]:
        """Pieces for the join's targets. `tag` tells apart the joins of one run."""
        return []

    def tune(self, trained: str | None, index: list[str], failed: Plan | None) -> SearchTuning:
        """Meet the recall target on a sample, with more effort than a plan that `failed`."""
        return exact_tuning(self._search, self.backend, self._join)

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        """The plan may be from a larger or less busy GPU, so the queries need not fit at once."""
        return search_all(self.backend, self._join, queries, self._search.k, advance)
