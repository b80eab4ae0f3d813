"""True cosines, on a CPU, for candidates that a rougher search proposed."""

import numpy as np

from ....storage.arrays import spans
from ...compute.compiled import kernel
from ..join import Join, TopK
from .codes import half_product

_BATCH_VALUES = 1 << 21


def rescore(join: Join, queries: np.ndarray, candidates: np.ndarray, k: int) -> TopK:
    """The best of each query's candidates, which may be repeated, excluded, or -1."""
    top = TopK.empty(len(queries), k)
    size = max(_BATCH_VALUES // (candidates.shape[1] * join.dimensions), 1)
    for rows in spans(len(queries), size):
        ids = np.sort(candidates[rows], axis=1)
        ids[:, 1:][ids[:, 1:] == ids[:, :-1]] = -1
        flat = np.maximum(ids, 0).reshape(-1)
        own_groups = join.queries.groups[queries[rows]][:, None]
        ids[join.targets.groups[flat].reshape(ids.shape) == own_groups] = -1
        scores = _cosines(join.queries.vectors[queries[rows]], join.targets.vectors[flat])
        scores[ids < 0] = -np.inf
        is_copy = scores > np.float32(join.ceiling)
        found, found_scores = _best(ids, np.where(is_copy, -np.inf, scores), k)
        copies, copy_scores = _best(ids, np.where(is_copy, scores, -np.inf), 1)
        top.put(rows, TopK(found, found_scores, copies[:, 0], copy_scores[:, 0]))
    return top


def _cosines(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    scores = np.empty((len(queries), len(targets) // len(queries)), np.float32)
    bits = (side.astype(np.float16, copy=False).view(np.uint16) for side in (queries, targets))
    _half_cosines(*bits, scores)
    return scores


@kernel
def _half_cosines(queries: np.ndarray, targets: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(queries)):
        squares = np.float64(half_product(queries[row], queries[row]))
        for place in range(scores.shape[1]):
            target = targets[row * scores.shape[1] + place]
            lengths = np.sqrt(squares * half_product(target, target))
            scores[row, place] = half_product(queries[row], target) / max(lengths, 1e-12)


def _best(ids: np.ndarray, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`ids` ascend, so a stable sort breaks ties by id."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = TopK.empty(len(ids), k)
    filled = slice(None), slice(order.shape[1])
    best.scores[filled] = np.take_along_axis(scores, order, axis=1)
    best.ids[filled] = np.take_along_axis(ids, order, axis=1)
    return np.where(best.scores > -np.inf, best.ids, -1), best.scores
