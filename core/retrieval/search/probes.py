"""How many lists a query must probe, worked out from a sample's true neighbours."""

from bisect import bisect_left

import numpy as np
import torch

from ....storage.arrays import spans
from ...devices import upload
from .backend import Backend
from .join import Join
from .lists import Lists
from .recall import estimate_recall


class ProbeNeeds:
    """For each true pair of the sample, the number of probes at which the search finds it."""

    def __init__(
        self, backend: Backend, join: Join, lists: Lists, sample: np.ndarray, truth: np.ndarray
    ) -> None:
        self._lists = len(lists)
        self._population = len(join.queries)
        self._sample = sample
        self._truth = truth
        self._forward = np.empty(truth.shape, np.int64)
        self._reverse = np.full(truth.shape, len(lists))
        self._scanned = np.zeros(len(lists))
        size = max(backend.scores_at_once // (truth.shape[1] * max(lists.centroids.shape)), 1)
        score, sizes = backend.centroid_scorer(lists.centroids), np.diff(lists.starts)
        for rows in spans(len(sample), size):
            own, ids = score(join.queries.vectors, sample[rows]), np.maximum(truth[rows], 0)
            theirs = score(join.targets.vectors, ids.reshape(-1)).unflatten(0, ids.shape)
            their_homes = theirs.max(dim=2, keepdim=True).indices
            self._forward[rows] = _rank(own[:, None], their_homes)
            if join.is_self_join:
                homes = lists.homes[sample[rows]][:, None]
                wanted = upload(homes.clip(min=0), own.device).long()[:, :, None]
                self._reverse[rows] = np.where(homes >= 0, _rank(theirs, wanted), len(lists))
            in_turn = upload(sizes, own.device)[own.argsort(dim=1, descending=True, stable=True)]
            self._scanned += in_turn.sum(dim=0).cpu().numpy() / len(sample)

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


def _rank(scores: torch.Tensor, lists: torch.Tensor) -> np.ndarray:
    """Where each list stands among the scores of the last axis, counted from 1."""
    return (scores >= scores.take_along_dim(lists, dim=2)).sum(dim=2).cpu().numpy()
