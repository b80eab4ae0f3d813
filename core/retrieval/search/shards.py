"""Search shards, each a range of the map's rows, and their merge."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import pairwise

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import MapPiece, ShardPiece
from ....storage.errors import NearfieldError
from ....storage.folder.pieces import Piece, drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from .join import TopK
from .plan import Plan, Search

_BLOCK_SLOTS = 1 << 18


@dataclass(frozen=True)
class SearchShard:
    start: int
    stop: int


def split_rows(search: Search, plan: Plan, shards: int) -> list[SearchShard]:
    """No shards at all, if the plan's map is already there."""
    if MapPiece.named(search.root, _run(search, plan)).is_intact():
        return []
    rows = DocumentTable(search.root, search.documents).chunks
    # An approximate piece shares work among its rows, so shards must not move its edges.
    unit = 1 if search.choice.method == "exact" else plan.tuning.piece_rows
    units = -(-rows // unit)
    shards = min(shards, units)
    edges = [min(units * number // shards * unit, rows) for number in range(shards + 1)]
    return [SearchShard(start, stop) for start, stop in pairwise(edges)]


def shard_pieces(
    search: Search, plan: Plan, shard: SearchShard
) -> Iterator[tuple[ShardPiece, slice]]:
    run = _run(search, plan)
    for rows in spans(shard.stop, plan.tuning.piece_rows, shard.start):
        yield ShardPiece.in_family(search.root, run, f"{rows.start:012d}-{rows.stop:012d}"), rows


def write_shard(
    search: Search, plan: Plan, piece: ShardPiece, rows: slice, top: TopK, reused: int
) -> None:
    arrays = {array.name: values for array, values in zip(piece.ARRAYS, top, strict=True)}
    facts = {"run": _run(search, plan), "start": rows.start, "stop": rows.stop}
    piece.write(**arrays, **facts, reused_rows=reused)


def merge_map(search: Search, plan: Plan, pieces: list[str], advance: Advance) -> str:
    """With no `pieces`, the map is there already."""
    run = _run(search, plan)
    merged = MapPiece.named(search.root, run)
    if not pieces:
        return merged.name
    shards = sorted((ShardPiece(search.root, name) for name in pieces), key=lambda one: one.start)
    rows = DocumentTable(search.root, search.documents).chunks
    check_cover(run, shards, rows)
    with drafting(search.root) as draft:
        with ExitStack() as files:
            appends = [
                files.enter_context(draft.appender(array, first.dtype, (rows, *first.shape[1:])))
                for array, first in zip(merged.ARRAYS, shards[0].arrays(), strict=True)
            ]
            for shard in shards:
                shard.check()
                arrays = shard.arrays()
                for block in spans(len(arrays[0]), max(_BLOCK_SLOTS // search.settings.k, 1)):
                    for append, array in zip(appends, arrays, strict=True):
                        append(array[block])
                    advance(block.stop - block.start)
        return draft.commit(
            merged,
            search=search.choice.method,
            rules=search.rules,
            run=search.run,
            attempt=plan.attempt,
            trained=plan.trained,
            effort=None if search.choice.method == "exact" else plan.tuning,
            reused_rows=sum(shard.reused_rows for shard in shards),
        ).name


def check_cover(run: str, shards: Sequence[ShardPiece], rows: int) -> None:
    covered = 0
    for shard in shards:
        start = shard.start
        if shard.run != run:
            raise NearfieldError(f"Cannot merge: {shard.path} is a shard of another run.")
        if start < covered:
            raise NearfieldError(f"Cannot merge: {shard.path} overlaps the shard before it.")
        if start > covered:
            raise NearfieldError(f"Cannot merge: a gap from row {covered} to {start - 1}.")
        covered = shard.stop
    if covered < rows:
        raise NearfieldError(f"Cannot merge: a gap from row {covered} to {rows - 1}.")
    if covered > rows:
        raise NearfieldError(f"Cannot merge: the shards hold {covered} rows, the map {rows}.")


def _run(search: Search, plan: Plan) -> str:
    if search.choice.method == "exact":
        return search.run
    trained = plan.trained and Piece(search.root, plan.trained).checksum
    repair = plan.repair and plan.repair.matches
    return fingerprint(search.run, plan.attempt, trained, asdict(plan.tuning), repair)
