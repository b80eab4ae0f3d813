"""Getting a map: the published one if it still holds, else a repair, else a new search."""

import numpy as np

from ....storage.corpus.maps import MapPiece
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from ....storage.progress import Advance, Progress
from ..search.methods import full_rows, method_for, plan_new_search
from ..search.plan import Plan, Search
from ..search.shards import SearchShard, shard_pieces, split_rows, write_shard
from .repair import RowRepairer, plan_repair


def published_map(search: Search) -> str | None:
    """The folder's current map, if it answers this very search and is whole."""
    manifest = current_manifest(search.root)
    if manifest is None or manifest.map is None:
        return None
    piece = MapPiece(search.root, manifest.map)
    if not (piece.is_done() and piece.run == search.run and piece.is_intact()):
        return None
    if piece.trained and not Piece(search.root, piece.trained).is_intact():
        return None
    return piece.name


def plan_search(
    search: Search, failed: Plan | None, shards: int, progress: Progress
) -> tuple[Plan, list[SearchShard]]:
    """The map of `failed` had too low a recall."""
    join = search.open_join()
    targets = 0 if search.choice.method == "exact" else len(join.targets)
    with progress.bar("index", targets, "vectors") as advance:
        plan = None if failed else plan_repair(search, join, advance)
        # After a repair the old lists have drifted, so this is a first attempt anew.
        failed = None if failed and failed.repair else failed
        plan = plan or plan_new_search(search, join, failed, advance)
    if plan.repair:
        progress.note("Repairing the earlier map.")
    elif plan.tuning.description:
        progress.note(f"Searching {plan.tuning.description}.")
    return plan, split_rows(search, plan, shards)


def search_shard(search: Search, plan: Plan, shard: SearchShard, advance: Advance) -> list[str]:
    """Returns the names of the shard's pieces."""
    join = search.open_join()
    method = method_for(search, join)
    repairer = plan.repair and RowRepairer(search, join, plan, plan.repair)
    pieces = list(shard_pieces(search, plan, shard))
    for piece, rows in pieces:
        if piece.is_intact():
            advance(rows.stop - rows.start)
            continue
        queries = np.arange(rows.start, rows.stop)
        if repairer:
            top, reused = repairer.rows(queries, advance)
        else:
            top, reused = full_rows(search, join, method, plan, queries, advance), 0
        write_shard(search, plan, piece, rows, top, reused)
        del top  # before the next piece is allocated
    return [piece.name for piece, _ in pieces]
