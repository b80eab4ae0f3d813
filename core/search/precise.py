"""Ranking in float64, for given vectors that float16 cannot tell apart.

A search of the rounded vectors brings each row some candidates more than K, which are ranked
again. Where rounding could still hide a neighbour, the row is compared with every target.
"""

import math

import numpy as np
import torch

from ...storage.arrays import Rows, spans
from ...storage.progress import Advance, unwatched
from ..compute.devices import upload
from .backend import Backend
from .device.best import DeviceTopK
from .join import Join, TopK
from .recall import SCORE_TOLERANCE, sample_rows

# Rounding to float16 turns each of two vectors by at most 2^-11.
_WORST_TURN = 1e-3
# An approximate search allows for the errors that are usual, not for the worst.
_USUAL_SHARE = 0.1
_SAME_VECTOR = 1e-14  # a smaller distance is float64's own rounding
_SAMPLE = 256
_MOST_SCORES = {"cpu": 1 << 21, "cuda": 1 << 26}


def candidate_count(k: int) -> int:
    return k + max(16, k // 4)


def raised_ceiling(ceiling: float) -> float:
    """For the rounded vectors: what scores above this is surely above `ceiling`."""
    if ceiling == np.inf:
        return ceiling
    return math.cos(max(math.acos(ceiling) - _WORST_TURN, 0)) + SCORE_TOLERANCE


def is_mostly_blurred(backend: Backend, rounded: Join, k: int, thorough: bool) -> bool:
    """Whether a search of the rounded vectors would leave most rows in doubt."""
    sample = sample_rows(len(rounded.queries), _SAMPLE, [0])
    best = backend.exact(rounded, sample, candidate_count(k)).scores
    return bool(_in_doubt(best[:, k - 1], best[:, -1], thorough).mean() > 0.5)


def _in_doubt(kth: np.ndarray, last_rounded: np.ndarray, thorough: bool) -> np.ndarray:
    """Whether a target that rounding put behind the last candidate could beat the K-th."""
    share = 1 if thorough else _USUAL_SHARE
    nearest_hidden = np.arccos(np.clip(last_rounded + share * SCORE_TOLERANCE, -1, 1))
    farthest_kept = np.arccos(np.clip(kth, -1, 1))
    return (last_rounded > -np.inf) & (farthest_kept >= nearest_hidden - share * _WORST_TURN)


class PreciseSearch:
    """It ranks by (cosine - 1) / 2, in which float32 keeps the smallest distances apart."""

    def __init__(self, join: Join, k: int, device: torch.device, memory: int) -> None:
        self._join, self._k, self._device = join, k, device
        # Every score of a tile may have to be sorted.
        self._scores = max(min(memory // 128, _MOST_SCORES[device.type]), 1 << 10)
        self._most_rows = max(self._scores // max(join.dimensions, k), 1)

    def exact(self, queries: np.ndarray, advance: Advance = unwatched) -> TopK:
        top = TopK.empty(len(queries), self._k)
        for rows in spans(len(queries), min(math.isqrt(2 * self._scores), self._most_rows)):
            top.put(rows, self._among_all(queries[rows]))
            advance(rows.stop - rows.start)
        return top

    def ranked(self, queries: np.ndarray, rounded: TopK, thorough: bool) -> tuple[TopK, np.ndarray]:
        """The best of each row's candidates, and whether the row is still in doubt."""
        top, candidates = TopK.empty(len(queries), self._k), rounded.candidates()
        at_zero = np.empty(len(queries), bool)  # nothing is nearer than K copies
        for rows in spans(len(queries), max(self._most_rows // candidates.shape[1], 1)):
            ids, best = candidates[rows], self._empty(queries[rows])
            own = self._unit(self._join.queries.vectors, queries[rows])
            theirs = self._unit(self._join.targets.vectors, np.maximum(ids, 0).reshape(-1))
            cosines = theirs.unflatten(0, ids.shape).mul_(own[:, None]).sum(dim=2)
            ids = upload(ids, self._device)
            real = ids >= 0
            best.offer(real.nonzero()[:, 0], ids[real], _nearness(cosines[real]))
            top.put(rows, self._result(best))
            at_zero[rows] = (best.floors == 0).cpu().numpy()
        return top, _in_doubt(top.scores[:, -1], rounded.scores[:, -1], thorough) & ~at_zero

    def _among_all(self, queries: np.ndarray) -> TopK:
        join, best = self._join, self._empty(queries)
        own = self._unit(join.queries.vectors, queries)
        groups = upload(join.queries.groups[queries], self._device)
        start, widest = 0, max(min(self._scores // len(queries), self._most_rows), 1)
        while start < len(join.targets):
            # Each step doubles what a row has met, and so brings it about K that are better.
            stop = min(start + min(max(start, 2 * self._k), widest), len(join.targets))
            ids = np.arange(start, stop)
            nearness = _nearness(own @ self._unit(join.targets.vectors, ids).T)
            rows, columns = (nearness > best.floors[:, None]).nonzero().T  # ties go to lower ids
            allowed = groups[rows] != upload(join.targets.groups[ids], self._device)[columns]
            rows, columns = rows[allowed], columns[allowed]
            best.offer(rows, start + columns, nearness[rows, columns])
            start = stop
        return self._result(best)

    def _unit(self, vectors: Rows, ids: np.ndarray) -> torch.Tensor:
        rows = upload(vectors[ids], self._device).to(torch.float64, copy=True)
        return rows.div_(torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=1e-12))

    def _empty(self, queries: np.ndarray) -> DeviceTopK:
        ceiling = (self._join.ceiling - 1) / 2
        return DeviceTopK(len(queries), self._k, ceiling, self._device, self._scores)

    def _result(self, best: DeviceTopK) -> TopK:
        top = best.result()
        cosines = np.minimum(1 + 2 * top.scores, np.float32(self._join.ceiling))
        return top._replace(scores=cosines, copy_scores=1 + 2 * top.copy_scores)


def _nearness(cosines: torch.Tensor) -> torch.Tensor:
    """It overwrites them."""
    nearness = cosines.sub_(1).float().mul_(0.5)
    return nearness.masked_fill_(nearness > -_SAME_VECTOR / 2, 0)
