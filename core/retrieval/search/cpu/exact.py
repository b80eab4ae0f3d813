"""Exact search on a CPU: matrix products in tiles, each folded into the top-K while in cache."""

import numpy as np
import torch

from .....storage.arrays import spans
from .....storage.progress import Advance, unwatched
from ....devices import in_order, worker_threads
from ....linear import Linear
from ..join import Join, TopK
from .selecting import select_exact
from .tiles import TILE, load_queries, unit_vectors
from .top_k import RunningTopK

# From this K, and with fewer targets than this for each of the K, selecting is faster.
_SELECTING_K = _TARGETS_PER_SLOT = 128


def search_exact(join: Join, queries: np.ndarray, k: int, advance: Advance = unwatched) -> TopK:
    """The top-K of these queries among all targets. `advance` adds up to `len(queries)`."""
    if k >= _SELECTING_K and len(join.targets) < _TARGETS_PER_SLOT * k:
        return select_exact(join, queries, k, advance)
    groups = join.queries.groups[queries]
    running = RunningTopK(groups, k, join.ceiling)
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
        for other, rows in enumerate(tiles[: number + 1]):
            scores = product(tile_vectors(other)).numpy()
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
