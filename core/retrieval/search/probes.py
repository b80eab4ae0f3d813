"""How many lists a query must probe, worked out from a sample's true neighbours."""

from bisect import bisect_left

import numpy as np

from ....storage.arrays import spans
from .codes import Coded, pack, rough_cosines
from .join import Join
from .lists import Lists
from .recall import estimate_recall

_SCORES_AT_ONCE = 1 << 19


class ProbeNeeds:
    """For each true pair of the sample, the number of probes at which the search finds it."""

    def __init__(self, join: Join, lists: Lists, sample: np.ndarray, truth: np.ndarray) -> None:
        self._lists = len(lists)
        self._population = len(join.queries)
        self._sample = sample
        self._truth = truth
        self._forward = np.empty(truth.shape, np.int64)
        self._reverse = np.full(truth.shape, len(lists))
        self._scanned = np.zeros(len(lists))
        size = max(_SCORES_AT_ONCE // (truth.shape[1] * max(lists.centroids.shape)), 1)
        centroids, sizes = pack(Coded.of(lists.centroids)), np.diff(lists.starts)
        for rows in spans(len(sample), size):
            own = rough_cosines(join.queries.vectors[sample[rows]], centroids)[:, : len(lists)]
            ids = np.maximum(truth[rows], 0)
            theirs = rough_cosines(join.targets.vectors[ids.reshape(-1)], centroids)
            theirs = theirs.reshape(*ids.shape, -1)[..., : len(lists)]
            self._forward[rows] = _rank(own[:, None], theirs.argmax(axis=2))
            if join.is_self_join:
                homes = lists.homes[sample[rows]][:, None]
                self._reverse[rows] = np.where(homes >= 0, _rank(theirs, homes), len(lists))
            self._scanned += sizes[np.argsort(-own, axis=1)].sum(axis=0) / len(sample)

    def scanned(self, probes: int) -> float:
        """The targets that a query meets, on average."""
        return float(self._scanned[:probes].sum())

    def probes_for(self, recall: float, piece_rows: int | None) -> int:
        """The fewest whose recall is above the target with confidence, or else all the lists.

        With `piece_rows`, a neighbour in the query's piece may also be the one to find the pair.
        """
        needs = self._forward
        if piece_rows:
            together = self._truth // piece_rows == self._sample[:, None] // piece_rows
            needs = np.where(together, np.minimum(needs, self._reverse), needs)
        real = self._truth >= 0

        def suffices(probes: int) -> bool:
            hits = (real & (needs <= probes)).sum(axis=1)
            return estimate_recall(hits, real.sum(axis=1), self._population).low >= recall

        return bisect_left(range(self._lists), True, lo=1, key=suffices)


def _rank(scores: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Where each list stands among the scores of the last axis, counted from 1."""
    return (scores >= np.take_along_axis(scores, lists[..., None], axis=2)).sum(axis=2)
