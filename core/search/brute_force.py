"""The plain answer for a few queries, in NumPy alone: it shares no code with the searches."""

from collections.abc import Callable

import numpy as np

from ...storage.arrays import Rows, spans
from .join import Join
from .recall import SCORE_TOLERANCE

_BLOCK_ROWS = 4096
_BLOCK_SCORES = 1 << 19
QUERY_VALUES = 1 << 20
SHORTEST = 1e-12  # stands in for the length of a zero vector
_PAIR_VALUES = 1 << 17


def unit_rows(vectors: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    vectors = vectors.astype(dtype)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), SHORTEST)


def cosines(
    own: np.ndarray, theirs: np.ndarray, products: Callable[..., np.ndarray] = np.matmul
) -> np.ndarray:
    """Float64 sums the products of float16 unit vectors exactly, so no cut changes a cosine."""
    own, theirs = own.astype(np.float64, copy=False), theirs.astype(np.float64, copy=False)
    scores = products(own, theirs.T)
    scores /= _lengths(own)[:, None]
    scores /= _lengths(theirs)
    return scores


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), SHORTEST)


def best_scores(join: Join, queries: np.ndarray, k: int) -> np.ndarray:
    """Each query's K highest cosines in float64, descending, with -inf where there are fewer.

    A target within rounding of the ceiling is left out, as a search may rightly have done.
    """
    size = max(QUERY_VALUES // join.dimensions, 1)
    return np.vstack([_best_scores(join, queries[part], k) for part in spans(len(queries), size)])


def _best_scores(join: Join, queries: np.ndarray, k: int) -> np.ndarray:
    precise = join.queries.vectors[queries].astype(np.float64)
    vectors, groups = unit_rows(precise), join.queries.groups[queries][:, None]
    best = np.full((len(queries), k), -np.inf)
    for block in spans(len(join.targets), max(_BLOCK_SCORES // max(vectors.shape), 16)):
        # Float32 only picks out the pairs that are worth scoring.
        stored = join.targets.vectors[block]
        likely = vectors @ unit_rows(stored).T > (best[:, :1] - SCORE_TOLERANCE).astype(np.float32)
        rows, columns = (np.flatnonzero(likely.any(axis=axis)) for axis in (1, 0))
        scores = cosines(precise[rows], stored[columns])
        scores[groups[rows] == join.targets.groups[block][columns]] = -np.inf
        scores[scores > join.ceiling - SCORE_TOLERANCE] = -np.inf
        best[rows] = np.partition(np.hstack([best[rows], scores]), -k, axis=1)[:, -k:]
    return np.sort(best, axis=1)[:, ::-1]


def pair_scores(join: Join, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The float64 cosine of each query with each of its neighbours, with -inf for -1."""
    scores = np.full(neighbors.shape, -np.inf)
    size = max(_PAIR_VALUES // (neighbors.shape[1] * join.dimensions), 1)
    for rows in spans(len(queries), size):
        filled = neighbors[rows] >= 0
        own = join.queries.vectors[queries[rows]].astype(np.float64)[filled.nonzero()[0]]
        theirs = join.targets.vectors[neighbors[rows][filled]].astype(np.float64)
        scores[rows][filled] = np.einsum("ij,ij->i", own, theirs) / _lengths(own) / _lengths(theirs)
    return scores


def ranked_scores(join: Join, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    return np.sort(pair_scores(join, queries, neighbors), axis=1)[:, ::-1]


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
