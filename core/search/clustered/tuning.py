"""The lists, and how many a row must probe, measured on a sample with known neighbours."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from ....storage.arrays import Rows, spans, sparse_rows
from ..backend import Backend
from ..centroids import Centroids
from ..join import Join
from ..lists import distinct_rows, list_count, sampled_vectors
from ..recall import estimate_recall

# Past this share of the targets, gathering the queries costs more than the lists save.
MOST_SCANNED = 0.5
_MOST_SCANNED_ALONE = 0.9  # a few rows may scan more, in a repair
_SIZING_POINTS = 4096
_VALUES_AT_ONCE = 1 << 22


def train_lists(backend: Backend, vectors: Rows, memory: int, seed: int) -> Centroids:
    """On distinct points: copies would crowd the centroids onto one."""
    count, affordable = list_count(len(vectors), backend.shortest_list), memory // 6
    size = min(count * backend.points_per_list, affordable // vectors.shape[1])
    points = sampled_vectors(vectors, size, seed)
    points = points[distinct_rows(points)]
    return backend.train_centroids(points, max(min(count, len(points) // 8), 1), seed)


def more_probes(probes: int) -> int:
    """For the next attempt, after a recall that fell short."""
    return probes * 5 // 4 + 1


class ProbeNeeds:
    """For each true pair of the sample, the number of probes at which the search finds it."""

    def __init__(
        self,
        backend: Backend,
        join: Join,
        centroids: Centroids,
        sample: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        self._backend, self._join, self._centroids = backend, join, centroids
        self._lists = len(centroids.lists)
        self._truth, self._real = np.maximum(truth, 0), truth >= 0
        self._queries = sparse_rows(join.queries.vectors, sample)
        self._probed: dict[int, np.ndarray] = {}
        points = sampled_vectors(join.targets.vectors, _SIZING_POINTS, 0)
        homes = backend.nearest_lists(points[distinct_rows(points)], centroids, 1)[:, 0]
        self._shares = np.bincount(homes, minlength=self._lists) / len(homes)
        self._homes = np.concatenate([theirs[:, :, 0] for _, theirs in self._their_lists(1)])

    def scanned(self, probes: int) -> float:
        """The share of the targets that a query meets, on average."""
        return float(self._shares[self._own_lists(probes)].sum() / len(self._queries))

    def probes_for(self, recall: float) -> tuple[int, int, int]:
        """The fewest whose recall is above the target with confidence, or else all the lists.

        The second number is for a row alone. In a self-join the first is lower, since the neighbour
        may also be the one to find the pair. The third is the breadth that the first needs.
        """
        most = 1
        while not (alone := self._fewest(self._lone_needs(most), most, recall)):
            if most >= self._lists or self.scanned(most) > _MOST_SCANNED_ALONE:
                alone = self._lists
                break
            most *= 2
        # Above half of `most`, or a row alone would look into fewer cells.
        lone, breadth = max(alone, most // 2 + 1), self._centroids.breadth
        unaided = alone, lone, breadth(most)
        if not self._join.is_self_join:
            return unaided
        most = 1 << max(lone // 3 - 1, 0).bit_length()
        while not (mutual := self._fewest(self._mutual_needs(most), most, recall)):
            if most >= lone or self.scanned(most) > MOST_SCANNED:
                return unaided
            most *= 2
        return mutual, lone, breadth(most)

    def _fewest(self, needs: np.ndarray, most: int, recall: float) -> int | None:
        def suffices(probes: int) -> bool:
            hits, slots = (self._real & (needs <= probes)).sum(axis=1), self._real.sum(axis=1)
            return estimate_recall(hits, slots, len(self._join.queries)).low >= recall

        probes = bisect_left(range(most + 1), True, lo=1, key=suffices)
        return min(probes, self._lists) if probes <= most else None

    def _lone_needs(self, probes: int) -> np.ndarray:
        own = self._own_lists(probes)
        return np.column_stack([_rank(own, homes) for homes in self._homes.T])

    def _mutual_needs(self, probes: int) -> np.ndarray:
        own, needs = self._own_lists(probes)[:, None], np.empty_like(self._truth)
        for rows, theirs in self._their_lists(probes):
            forward, reverse = _rank(own[rows], theirs[:, :, 0]), _rank(theirs, own[rows, :, 0])
            needs[rows] = np.minimum(forward, reverse)
        return needs

    def _own_lists(self, probes: int) -> np.ndarray:
        if (probes := min(probes, self._lists)) not in self._probed:
            self._probed[probes] = self._backend.nearest_lists(
                self._queries, self._centroids, probes
            )
        return self._probed[probes]

    def _their_lists(self, probes: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Those of the true neighbours, for some rows of the sample at a time."""
        probes, k = min(probes, self._lists), self._truth.shape[1]
        size = max(_VALUES_AT_ONCE // (k * max(probes, self._join.dimensions)), 1)
        for rows in spans(len(self._truth), size):
            vectors = sparse_rows(self._join.targets.vectors, self._truth[rows].reshape(-1))
            found = self._backend.nearest_lists(vectors, self._centroids, probes)
            yield rows, found.reshape(-1, k, probes)


def _rank(probed: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """Where each sought list stands among the probed, from 1, and far beyond if it is not there."""
    marks = probed == sought[..., None]
    return np.where(marks.any(axis=-1), marks.argmax(axis=-1) + 1, np.iinfo(np.int32).max)
