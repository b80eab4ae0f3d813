"""The plain answer for a few queries, in NumPy alone: it shares no code with the searches."""

import numpy as np

from ....storage.arrays import Rows, spans
from .join import Join
from .recall import SCORE_TOLERANCE

_BLOCK_ROWS = 4096
_BLOCK_SCORES = 1 << 19


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def best_scores(join: Join, queries: np.ndarray, k: int) -> np.ndarray:
    """Each query's K highest cosines, descending, with -inf where there are fewer.

    A target within rounding of the ceiling is left out, as a search may rightly have done.
    """
    vectors = unit_rows(join.queries.vectors[queries])
    groups = join.queries.groups[queries][:, None]
    best = np.full((len(queries), k), -np.inf, np.float32)
    for block in spans(len(join.targets), max(_BLOCK_SCORES // max(vectors.shape), 64)):
        scores = vectors @ unit_rows(join.targets.vectors[block]).T
        rows = np.flatnonzero(scores.max(axis=1) > best[:, 0])
        scores = scores[rows]
        scores[groups[rows] == join.targets.groups[block]] = -np.inf
        if join.ceiling < np.inf:
            scores[scores > join.ceiling - SCORE_TOLERANCE] = -np.inf
        best[rows] = np.partition(np.hstack([best[rows], scores]), -k, axis=1)[:, -k:]
    return np.sort(best, axis=1)[:, ::-1]


def pair_scores(join: Join, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The cosine of each query with each of its neighbours, with -inf for -1."""
    scores = np.full(neighbors.shape, -np.inf, np.float32)
    for row, vector in enumerate(unit_rows(join.queries.vectors[queries])):
        filled = neighbors[row] >= 0
        scores[row, filled] = unit_rows(join.targets.vectors[neighbors[row, filled]]) @ vector
    return scores


def nearest(vector: np.ndarray, targets: Rows, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids and cosines of one vector's K nearest targets, ties by id."""
    vector = unit_rows(vector)
    ids, scores = np.empty(0, np.int64), np.empty(0, np.float32)
    for block in spans(len(targets), _BLOCK_ROWS):
        ids = np.concatenate([ids, np.arange(block.start, block.stop)])
        scores = np.concatenate([scores, (unit_rows(targets[block]) * vector).sum(axis=1)])
        order = np.argsort(-scores, kind="stable")[:k]
        ids, scores = ids[order], scores[order]
    return ids, scores
