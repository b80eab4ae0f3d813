"""Exact search on a CPU: matrix products in tiles, each folded into the top-K while in cache."""

import threading
from collections.abc import Callable
from concurrent.futures import as_completed
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn import functional

from ...storage.arrays import spans
from ..devices import worker_threads
from ..linear import Linear
from .join import Join, Side, TopK
from .top_k import fold_columns, fold_rows

TILE = 512


@dataclass(frozen=True)
class _Tile:
    ids: np.ndarray
    groups: np.ndarray
    # Always TILE rows: a product of another shape rounds differently, and shards would disagree.
    vectors: torch.Tensor
    lock: threading.Lock = field(default_factory=threading.Lock)


def unit_vectors(side: Side, ids: np.ndarray) -> torch.Tensor:
    """Stored vectors in float32, scaled so that their products are cosines."""
    return functional.normalize(torch.from_numpy(side.vectors[ids]).float(), dim=1)


def _load_tile(side: Side, ids: np.ndarray) -> _Tile:
    vectors = functional.pad(unit_vectors(side, ids), (0, 0, 0, TILE - len(ids)))
    return _Tile(ids, side.groups[ids], vectors)


def search_exact(
    join: Join, queries: np.ndarray, k: int, advance: Callable[[float], None] = lambda rows: None
) -> TopK:
    """The top-K of these queries among all targets. `advance` adds up to `len(queries)`."""
    top = TopK.empty(len(queries), k)
    rows = [np.arange(block.start, block.stop) for block in spans(len(queries), TILE)]
    shared = np.sort(queries) if join.is_self_join else queries[:0]
    others_before = shared - np.arange(len(shared))

    def fold(column: _Tile, count: int, mirror: int | None = None) -> int:
        """Score the first `count` query tiles against `column`, itself query tile `mirror`."""
        product = Linear(column.vectors, None, TILE)
        for number, tile in enumerate(tiles[:count]):
            scores = product(tile.vectors).numpy()
            with tile.lock:
                fold_rows(scores, rows[number], tile.groups, column.ids, column.groups, *top)
            if mirror is not None and number != mirror:
                with column.lock:
                    fold_columns(scores, rows[mirror], column.groups, tile.ids, tile.groups, *top)
        return count

    def fold_others(block: slice) -> int:
        """Score a tile of the targets that are not queries, counted among themselves."""
        ranks = np.arange(block.start, block.stop)
        ids = ranks + np.searchsorted(others_before, ranks, side="right")
        return fold(_load_tile(join.targets, ids), len(tiles))

    with worker_threads() as pool:
        tiles = list(pool.map(lambda part: _load_tile(join.queries, queries[part]), rows))
        # Among the queries of a self-join, one product serves both of its tiles.
        mirrored = range(len(tiles) if join.is_self_join else 0)
        work = [pool.submit(fold, tiles[number], number + 1, number) for number in mirrored]
        others = len(join.targets) - len(shared)
        work += [pool.submit(fold_others, block) for block in spans(others, TILE)]
        products = len(mirrored) * (len(mirrored) + 1) / 2 + len(tiles) * -(-others // TILE)
        for future in as_completed(work):
            advance(len(queries) * future.result() / products)
    return top
