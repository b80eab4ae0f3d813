"""Exact search on a CPU: matrix products in tiles, each folded into the top-K while in cache."""

import numpy as np
import torch

from ....storage.arrays import spans
from ....storage.progress import Advance, unwatched
from ...compute.compiled import kernel
from ...compute.devices import in_order, worker_threads
from ...compute.linear import Linear
from ..join import Join, TopK
from .sort_keys import EMPTY, id_of, score_of, sort_key
from .tiles import TILE, load_queries, unit_vectors
from .top_k import RunningTopK

# From this K, and with fewer targets than this for each of the K, selecting is faster.
_SELECTING_K = _TARGETS_PER_SLOT = 128


def search_exact(join: Join, queries: np.ndarray, k: int, advance: Advance = unwatched) -> TopK:
    """The top-K of these queries among all targets. `advance` adds up to `len(queries)`."""
    if k >= _SELECTING_K and len(join.targets) < _TARGETS_PER_SLOT * k:
        return _select_exact(join, queries, k, advance)
    groups = join.queries.groups[queries]
    running = RunningTopK(groups, k, join.ceilings(queries))
    tiles = [np.arange(block.start, block.stop) for block in spans(len(queries), TILE)]
    # Among the queries of a self-join, one product serves both of its tiles.
    mirrored = len(tiles) if join.is_self_join else 0
    shared = np.sort(queries) if join.is_self_join else queries[:0]
    others = len(join.targets) - len(shared)
    others_before = shared - np.arange(len(shared))

    def tile_vectors(number: int) -> torch.Tensor:
        # Always TILE rows: a product of another shape rounds differently, and shards would differ.
        return vectors[number * TILE : (number + 1) * TILE]

    def fold_queries(number: int) -> int:
        product, columns = Linear(tile_vectors(number), None, TILE), tiles[number]
        for other in range(number, -1, -1):  # its own first, which gives the columns their floors
            rows, scores = tiles[other], product(tile_vectors(other)).numpy()
            running.fold_rows(scores, rows, queries[columns], groups[columns])
            if other != number:
                running.fold_columns(scores, columns, queries[rows], groups[rows])
        return number + 1

    def fold_others(block: slice) -> int:
        """A tile of the targets that are not queries, counted among themselves."""
        ranks = np.arange(block.start, block.stop)
        ids = ranks + np.searchsorted(others_before, ranks, side="right")
        product = Linear(unit_vectors(join.targets.vectors[ids], TILE), None, TILE)
        target_groups = join.targets.groups[ids]
        for number, rows in enumerate(tiles):
            running.fold_rows(product(tile_vectors(number)).numpy(), rows, ids, target_groups)
        return len(tiles)

    products = mirrored * (mirrored + 1) / 2 + len(tiles) * -(-others // TILE)
    with worker_threads() as pool:
        vectors = load_queries(join.queries.vectors, queries, pool)
        for done in in_order(pool, fold_queries, reversed(range(mirrored))):
            advance(len(queries) * done / products)
        for done in in_order(pool, fold_others, spans(others, TILE)) if tiles else ():
            advance(len(queries) * done / products)
        return running.finish(pool)


def _select_exact(join: Join, queries: np.ndarray, k: int, advance: Advance) -> TopK:
    """For a K so large that few scores are skipped: NumPy's vectorised selection of sort keys."""
    top, ceilings = TopK.empty(len(queries), k), join.ceilings(queries)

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
            _write_keys(scores.numpy(), groups, *targets, ceilings[rows], keys, filled, copies)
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
    ceilings: np.ndarray,
    keys: np.ndarray,
    start: int,
    copies: np.ndarray,
) -> None:
    for row in range(len(keys)):
        own, group, copy = keys[row, start:], own_groups[row], copies[row, 0]
        ceiling = ceilings[row]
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
