"""The third and fourth stages: search ranges of rows, and merge them into the map."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.corpus import ChunkVectors, Corpus
from ...storage.hashing import fingerprint
from ...storage.pieces import Piece
from ...storage.shards import map_piece, merge_shards, shard_piece, write_shard
from .exact import TILE, search_exact
from .exact_device import search_on_device
from .job import Database
from .join import Join
from .stored_join import corpus_join

# About half a minute on two cores or on one GPU.
_PIECE_OPERATIONS = {"cpu": 4e12, "cuda": 1e16}
_PIECE_BYTES = {"cpu": 1 << 28, "cuda": 1 << 32}


@dataclass(frozen=True)
class Search:
    """All that a task needs to search any rows of one map."""

    root: Path
    documents: str
    links: str
    database: Database | None
    k: int
    keep_same_document: bool
    device: str

    @property
    def run(self) -> str:
        snapshot = self.database and self.database.snapshot
        return fingerprint(self.links, snapshot, self.k, self.keep_same_document)

    def open_join(self) -> Join:
        return corpus_join(
            Corpus(self.root, self.documents),
            ChunkVectors(self.root, self.links),
            self.database.open() if self.database else None,
            self.keep_same_document,
        )


@dataclass(frozen=True)
class SearchShard:
    start: int
    stop: int
    piece_rows: int

    @property
    def pieces(self) -> list[slice]:
        return list(spans(self.stop, self.piece_rows, self.start))


def plan_search(search: Search, shards: int) -> list[SearchShard]:
    """No shards at all, if the map is already there."""
    if map_piece(search.root, search.run).is_done():
        return []
    join = search.open_join()
    rows = len(join.queries)
    shards = min(shards, rows)
    edges = [rows * number // shards for number in range(shards + 1)]
    piece_rows = _piece_rows(join, search.k, search.device)
    return [SearchShard(edges[n], edges[n + 1], piece_rows) for n in range(shards)]


def search_shard(search: Search, shard: SearchShard, advance: Callable[[float], None]) -> list[str]:
    """Returns the names of the shard's pieces."""
    join = search.open_join()
    names = []
    for rows in shard.pieces:
        piece = shard_piece(search.root, search.run, rows.start, rows.stop)
        names.append(piece.name)
        if piece.is_done():
            advance(rows.stop - rows.start)
            continue
        queries = np.arange(rows.start, rows.stop)
        if search.device == "cpu":
            top = search_exact(join, queries, search.k, advance)
        else:
            top = search_on_device(join, queries, search.k, search.device, advance)
        write_shard(search.root, search.run, rows.start, *top)
    return names


def merge_map(search: Search, pieces: list[str], advance: Callable[[int], None]) -> str:
    shape = (Piece(search.root, search.documents).facts["chunks"], search.k)
    merged = map_piece(search.root, search.run)
    if not merged.path.exists():
        shards = [Piece(search.root, name) for name in pieces]
        merge_shards(search.root, search.run, shards, shape, advance, search="exact")
    return merged.name


def _piece_rows(join: Join, k: int, device: str) -> int:
    kind = device.partition(":")[0]
    by_time = _PIECE_OPERATIONS[kind] / (2 * join.dimensions * len(join.targets))
    by_memory = _PIECE_BYTES[kind] / (4 * join.dimensions + 12 * k)
    return max(int(min(by_time, by_memory)) // TILE, 1) * TILE
