"""The search stages: plan, search ranges of rows, and merge them into the map."""

from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

from ....storage.arrays import spans
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece, drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ..search.methods import full_rows, method_for
from ..search.plan import Effort, Plan, Search
from ..search.shards import map_piece, merge_shards, shard_piece, write_shard
from .repair import RowRepairer, plan_repair


@dataclass(frozen=True)
class SearchShard:
    start: int
    stop: int


def published_map(search: Search) -> str | None:
    """The folder's current map, if it answers this very search and is whole."""
    manifest = current_manifest(search.root)
    if manifest is None or manifest.map is None:
        return None
    piece = Piece(search.root, manifest.map)
    if not piece.is_done() or piece.facts["run"] != search.run:
        return None
    trained = piece.facts["trained"]
    return piece.name if trained is None or Piece(search.root, trained).is_done() else None


def plan_search(search: Search, failed: Plan | None, advance: Advance) -> Plan:
    """Plan a repair, or else train, index and tune. The map of `failed` had too low a recall."""
    join = search.open_join()
    if failed is None and (repair := plan_repair(search, join, advance)):
        return repair
    if failed and failed.repair:  # the old lists have drifted, so this is a first attempt anew
        failed = None
    method = method_for(search, join)
    trained = method.train()
    index = method.build_index(trained, "all", advance)
    attempt = failed.attempt + 1 if failed else 0
    name = fingerprint(search.run, attempt, search.choice.memory, search.device.type)
    record = Piece(search.root, f"plans/{name}")
    if not record.is_done():
        with drafting(search.root) as draft:
            draft.commit(record.name, **asdict(method.tune(trained, index, failed)))
    return Plan(attempt, trained, index, Effort(**record.facts))


def split_rows(search: Search, plan: Plan, shards: int) -> list[SearchShard]:
    """No shards at all, if the plan's map is already there."""
    if map_piece(search.root, _run(search, plan)).is_done():
        return []
    rows = Piece(search.root, search.documents).facts["chunks"]
    # An approximate piece shares work among its rows, so shards must not move its edges.
    unit = 1 if search.choice.method == "exact" else plan.effort.piece_rows
    units = -(-rows // unit)
    shards = min(shards, units)
    edges = [min(units * number // shards * unit, rows) for number in range(shards + 1)]
    return [SearchShard(start, stop) for start, stop in pairwise(edges)]


def search_shard(search: Search, plan: Plan, shard: SearchShard, advance: Advance) -> list[str]:
    """Returns the names of the shard's pieces."""
    join, run = search.open_join(), _run(search, plan)
    method = method_for(search, join)
    repairer = plan.repair and RowRepairer(search, join, plan, plan.repair)
    names = []
    for rows in spans(shard.stop, plan.effort.piece_rows, shard.start):
        piece = shard_piece(search.root, run, rows.start, rows.stop)
        names.append(piece.name)
        if piece.is_done():
            advance(rows.stop - rows.start)
        else:
            queries = np.arange(rows.start, rows.stop)
            if repairer:
                top, reused = repairer.rows(queries, advance)
            else:
                top, reused = full_rows(search, join, method, plan, queries, advance), 0
            write_shard(search.root, run, rows.start, top, reused)
            del top  # before the next piece is allocated
    return names


def merge_map(search: Search, plan: Plan, pieces: list[str], advance: Advance) -> str:
    run = _run(search, plan)
    merged = map_piece(search.root, run)
    if not merged.path.exists():
        rows = Piece(search.root, search.documents).facts["chunks"]
        exact = search.choice.method == "exact"
        facts = {
            "search": search.choice.method,
            "rules": search.rules,
            "run": search.run,
            "attempt": plan.attempt,
            "trained": plan.trained,
            "effort": None if exact else asdict(plan.effort),
        }
        shards = [Piece(search.root, name) for name in pieces]
        merge_shards(search.root, run, shards, rows, advance, facts)
    return merged.name


def _run(search: Search, plan: Plan) -> str:
    if search.choice.method == "exact":
        return search.run
    trained = plan.trained and Piece(search.root, plan.trained).checksum
    repair = plan.repair and plan.repair.matches
    return fingerprint(search.run, plan.attempt, trained, asdict(plan.effort), repair)
