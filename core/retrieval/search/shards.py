"""Search shards, each a range of the map's rows, and their merge."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ....storage.arrays import array_writer, spans
from ....storage.errors import NearfieldError
from ....storage.folder.pieces import Piece, drafting, family_name
from ....storage.progress import Advance

MAP_ARRAYS = ("neighbors", "scores", "copies", "copy_scores")
_BLOCK_SLOTS = 1 << 18


def shard_piece(root: Path, run: str, start: int, stop: int) -> Piece:
    """`run` is the fingerprint of everything that decides the map."""
    return Piece(root, family_name("shards", run, f"{start:012d}-{stop:012d}"))


def map_piece(root: Path, run: str) -> Piece:
    return Piece(root, f"maps/{run}")


def write_shard(
    root: Path, run: str, start: int, arrays: Sequence[np.ndarray], reused_rows: int = 0
) -> Piece:
    """`arrays` are in the order of MAP_ARRAYS. `reused_rows` were repaired from an earlier map."""
    stop = start + len(arrays[0])
    with drafting(root) as draft:
        draft.save(**dict(zip(MAP_ARRAYS, arrays, strict=True)))
        name = shard_piece(root, run, start, stop).name
        return draft.commit(name, run=run, start=start, stop=stop, reused_rows=reused_rows)


def merge_shards(
    root: Path,
    run: str,
    shards: Sequence[Piece],
    rows: int,
    advance: Advance,
    facts: dict[str, Any],
) -> Piece:
    """Stream shards into one map of `rows` rows, which they must cover exactly once."""
    shards = sorted(shards, key=lambda shard: shard.facts["start"])
    _check_cover(run, shards, rows)
    with drafting(root) as draft:
        with ExitStack() as files:
            appends = []
            for name in MAP_ARRAYS:
                first = shards[0].array(name)
                path, shape = draft.path / f"{name}.npy", (rows, *first.shape[1:])
                appends.append(files.enter_context(array_writer(path, first.dtype, shape)))
            for shard in shards:
                shard.check()
                arrays = [shard.array(name) for name in MAP_ARRAYS]
                for block in spans(len(arrays[0]), max(_BLOCK_SLOTS // arrays[0].shape[1], 1)):
                    for append, array in zip(appends, arrays, strict=True):
                        append(array[block])
                    advance(block.stop - block.start)
        reused = sum(shard.facts["reused_rows"] for shard in shards)
        return draft.commit(map_piece(root, run).name, **facts, reused_rows=reused)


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
