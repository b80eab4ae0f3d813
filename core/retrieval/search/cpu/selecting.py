"""Exact search on a CPU where K is a large share of the targets, so that few scores are skipped.

Every score becomes a sort key, and NumPy's vectorised selection keeps the best.
"""

import numpy as np

from .....storage.arrays import spans
from .....storage.progress import Advance
from ....devices import in_order, worker_threads
from ....linear import Linear
from ...compiled import kernel
from ..join import Join, TopK
from .sort_keys import EMPTY, id_of, score_of, sort_key
from .tiles import TILE, unit_vectors


def select_exact(join: Join, queries: np.ndarray, k: int, advance: Advance) -> TopK:
    top, ceiling = TopK.empty(len(queries), k), np.float32(join.ceiling)

    def select(rows: slice) -> int:
        groups = join.queries.groups[queries[rows]]
        vectors = unit_vectors(join.queries.vectors[queries[rows]], TILE)
        keys, copies = np.full((len(groups), 2 * k + TILE), EMPTY), np.full((len(groups), 1), EMPTY)
        filled = 0
        for block in spans(len(join.targets), TILE):
            ids = np.arange(block.start, block.stop)
            if filled + len(ids) > keys.shape[1]:
                keys[:, :filled].partition(k - 1)
                filled = k
            scores = Linear(unit_vectors(join.targets.vectors[ids], TILE), None, TILE)(vectors)
            targets = ids, join.targets.groups[ids]
            _write_keys(scores.numpy(), groups, *targets, ceiling, keys, filled, copies)
            filled += len(ids)
        keys[:, : max(filled, k)].partition(k - 1)
        keys[:, :k].sort()
        _read_keys(keys, top.ids[rows], top.scores[rows])
        _read_keys(copies, top.copies[rows].reshape(-1, 1), top.copy_scores[rows].reshape(-1, 1))
        return len(groups)

    with worker_threads() as pool:
        for done in in_order(pool, select, spans(len(queries), TILE)):
            advance(done)
    return top


@kernel
def _write_keys(
    scores: np.ndarray,
    own_groups: np.ndarray,
    ids: np.ndarray,
    groups: np.ndarray,
    ceiling: float,
    keys: np.ndarray,
    start: int,
    copies: np.ndarray,
) -> None:
    for row in range(len(keys)):
        own, group, copy = keys[row, start:], own_groups[row], copies[row, 0]
        for column in range(len(ids)):
            score = scores[row, column]
            key = EMPTY if groups[column] == group else sort_key(score, ids[column])
            own[column] = EMPTY if score > ceiling else key
            copy = min(copy, key if score > ceiling else EMPTY)
        copies[row, 0] = copy


@kernel
def _read_keys(keys: np.ndarray, ids: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(ids)):
        for slot in range(ids.shape[1]):
            key = keys[row, slot]
            if key != EMPTY:
                ids[row, slot], scores[row, slot] = id_of(key), score_of(key)
