"""The lists, and how many a row must probe, measured on a sample with known neighbours."""

from bisect import bisect_left

import numpy as np
import torch

from .....storage.arrays import Rows, spans
from ....devices import upload
from ..backend import Backend
from ..join import Join
from ..lists import distinct_rows, list_count, sampled_vectors
from ..recall import estimate_recall

# Past this share of the targets, gathering the queries costs more than the lists save.
MOST_SCANNED = 0.5


def sample_points(backend: Backend, vectors: Rows, memory: int, seed: int) -> np.ndarray:
    affordable = memory // (6 * vectors.shape[1])
    size = min(list_count(len(vectors)) * backend.points_per_list, affordable)
    return sampled_vectors(vectors, size, seed)


def train_lists(backend: Backend, points: np.ndarray, targets: int, seed: int) -> np.ndarray:
    """On distinct points: copies would crowd the centroids onto one."""
    points = points[distinct_rows(points)]
    return backend.train_centroids(points, max(min(list_count(targets), len(points) // 4), 1), seed)


class ProbeNeeds:
    """For each true pair of the sample, the number of probes at which the search finds it."""

    def __init__(
        self,
        backend: Backend,
        join: Join,
        centroids: np.ndarray,
        points: np.ndarray,
        sample: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        """`points` are a sample of the targets."""
        homes = backend.nearest_lists(points, centroids, 1)[distinct_rows(points), 0]
        shares = np.bincount(homes, minlength=len(centroids)) / len(homes)
        self._lists = len(centroids)
        self._population = len(join.queries)
        self._real = truth >= 0
        self._forward = np.empty(truth.shape, np.int64)
        self._reverse = np.full(truth.shape, self._lists)
        self._scanned = np.zeros(self._lists)
        size = max(backend.scores_at_once // (truth.shape[1] * max(centroids.shape)), 1)
        score = backend.centroid_scorer(centroids)
        for rows in spans(len(sample), size):
            own, ids = score(join.queries.vectors, sample[rows]), np.maximum(truth[rows], 0)
            theirs = score(join.targets.vectors, ids.reshape(-1)).unflatten(0, ids.shape)
            self._forward[rows] = _rank(own[:, None], theirs)
            if join.is_self_join:
                self._reverse[rows] = _rank(theirs, own[:, None])
            in_turn = upload(shares, own.device)[own.argsort(dim=1, descending=True, stable=True)]
            self._scanned += in_turn.sum(dim=0).cpu().numpy() / len(sample)

    def scanned(self, probes: int) -> float:
        """The share of the targets that a query meets, on average."""
        return float(self._scanned[:probes].sum())

    def probes_for(self, recall: float, mutual: bool) -> int:
        """The fewest whose recall is above the target with confidence, or else all the lists.

        If `mutual`, the neighbour may also be the one to find the pair.
        """
        needs = np.minimum(self._forward, self._reverse) if mutual else self._forward

        def suffices(probes: int) -> bool:
            hits = (self._real & (needs <= probes)).sum(axis=1)
            return estimate_recall(hits, self._real.sum(axis=1), self._population).low >= recall

        return bisect_left(range(self._lists), True, lo=1, key=suffices)


def _rank(asking: torch.Tensor, sought: torch.Tensor) -> np.ndarray:
    """Where the list of the sought vector stands among the asker's scores, counted from 1."""
    homes = sought.max(dim=2, keepdim=True).indices
    return (asking >= asking.take_along_dim(homes, dim=2)).sum(dim=2).cpu().numpy()
