"""Search shards, each a range of the map's rows, and their merge."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import array_writer, spans
from .errors import NearfieldError
from .pieces import Piece, drafting, family_name

_BLOCK_ROWS = 1 << 14


def shard_piece(root: Path, run: str, start: int, stop: int) -> Piece:
    """`run` is the fingerprint of everything that decides the map."""
    return Piece(root, family_name("shards", run, f"{start:012d}-{stop:012d}"))


def map_piece(root: Path, run: str) -> Piece:
    return Piece(root, f"maps/{run}")


def write_shard(root: Path, run: str, start: int, ids: np.ndarray, scores: np.ndarray) -> Piece:
    stop = start + len(ids)
    with drafting(root) as draft:
        draft.save(neighbors=ids, scores=scores)
        name = shard_piece(root, run, start, stop).name
        return draft.commit(name, run=run, start=start, stop=stop)


def remove_shards(root: Path) -> None:
    for path in sorted(root.glob("shards/*")):
        Piece(root, f"shards/{path.name}").remove()


def merge_shards(
    root: Path,
    run: str,
    shards: Sequence[Piece],
    shape: tuple[int, int],
    advance: Callable[[int], None],
    **facts: Any,
) -> Piece:
    """Stream shards into one map of `shape`, which they must cover exactly once."""
    shards = sorted(shards, key=lambda shard: shard.facts["start"])
    _check_cover(run, shards, shape[0])
    with drafting(root) as draft:
        with (
            array_writer(draft.path / "neighbors.npy", np.int64, shape) as append_ids,
            array_writer(draft.path / "scores.npy", np.float32, shape) as append_scores,
        ):
            for shard in shards:
                shard.check()
                ids, scores = shard.array("neighbors"), shard.array("scores")
                for block in spans(len(ids), _BLOCK_ROWS):
                    append_ids(ids[block])
                    append_scores(scores[block])
                    advance(block.stop - block.start)
        return draft.commit(map_piece(root, run).name, **facts)


def _check_cover(run: str, shards: Sequence[Piece], rows: int) -> None:
    covered = 0
    for shard in shards:
        start = shard.facts["start"]
        if shard.facts["run"] != run:
            raise NearfieldError(f"Cannot merge: {shard.path} is a shard of another run.")
        if start < covered:
            raise NearfieldError(f"Cannot merge: {shard.path} overlaps the shard before it.")
        if start > covered:
            raise NearfieldError(f"Cannot merge: a gap from row {covered} to {start - 1}.")
        covered = shard.facts["stop"]
    if covered < rows:
        raise NearfieldError(f"Cannot merge: a gap from row {covered} to {rows - 1}.")
    if covered > rows:
        raise NearfieldError(f"Cannot merge: the shards hold {covered} rows, the map {rows}.")
