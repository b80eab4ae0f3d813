"""The exact method, and the sizes of search pieces, which the other methods share."""

import numpy as np

from ...storage.progress import Advance, unwatched
from .request import Effort, Plan, Search
from .search.device_exact import search_exact_on_device
from .search.device_top_k import Tiling
from .search.exact import search_exact
from .search.join import Join, TopK
from .search.recall import sample_rows, sample_size
from .search.tiles import TILE

# Under a minute on two cores or on one GPU.
PIECE_OPERATIONS = {"cpu": 5e12, "cuda": 1e16}


def piece_rows(search: Search, operations_per_row: float, bytes_per_row: int) -> int:
    """A piece fills at most half the working memory, which leaves room for an index or a tile."""
    by_time = PIECE_OPERATIONS[search.device.type] / max(operations_per_row, 1)
    by_memory = search.choice.memory / 2 / (bytes_per_row + 16 * search.settings.k + 64)
    return max(int(min(by_time, by_memory)) // TILE, 1) * TILE


def exact_effort(search: Search, join: Join) -> Effort:
    width = join.dimensions
    return Effort(piece_rows(search, 2 * width * len(join.targets), 4 * width))


def exact_top_k(
    search: Search, join: Join, queries: np.ndarray, advance: Advance = unwatched
) -> TopK:
    k = search.settings.k
    if search.device.type == "cpu":
        return search_exact(join, queries, k, advance)
    tiling = Tiling.within(search.choice.memory)
    return search_exact_on_device(join, queries, k, search.device, tiling, advance)


def tuning_rows(search: Search, join: Join, failed: Plan | None) -> np.ndarray:
    """Each attempt draws a new and larger sample."""
    attempt = failed.attempt + 1 if failed else 0
    # A long search can afford a larger sample, and has more to lose from a misleading one.
    affordable = min(len(join.queries) // 256, 8192)
    size = max(sample_size(search.settings.recall), affordable) * (1 + attempt)
    return sample_rows(len(join.queries), size, [search.settings.seed, 1, attempt])


class ExactMethod:
    def __init__(self, search: Search, join: Join) -> None:
        self._search = search
        self._join = join

    def train(self) -> str | None:
        return None

    def build_index(self, trained: str | None, tag: str, advance: Advance) -> list[str]:
        return []

    def tune(self, trained: str | None, index: list[str], failed: Plan | None) -> Effort:
        return exact_effort(self._search, self._join)

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        return exact_top_k(self._search, self._join, queries, advance)
