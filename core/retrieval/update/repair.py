"""Bringing the current map up to date, at the cost of the change.

A chunk that still stands keeps its row, and meets only the new targets. New chunks, and rows that
lost a neighbour, are unsettled: they search all the targets.
"""

from dataclasses import replace

import numpy as np

from ....storage.arrays import Computed, spans
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import MapPiece, MatchesPiece, PartialPiece
from ....storage.hashing import array_fingerprint
from ....storage.progress import Advance, unwatched
from ...job.crew import Crew, even_parts
from ...search.cpu.folding import carried, fold_into
from ...search.join import Found, TopK
from ..maps.clustered.method import ClusteredMethod
from ..maps.exact_method import ExactMethod
from ..maps.merging import Findings
from ..maps.methods import method_for
from ..maps.partial import partial_piece, write_partial
from ..maps.plan import Plan, Search
from ..maps.shards import search_rows
from .repair_plan import fresh_join, meets_both_ways

_BLOCK_SLOTS = 1 << 18
# Each range of targets gives every unsettled row a result to store.
_MOST_RANGES = 8


def repair_map(search: Search, plan: Plan, crew: Crew) -> Findings | None:
    """None where so many rows are unsettled that a new search is quicker."""
    assert plan.repair
    rows, shards = (
        DocumentTable(search.root, search.documents).chunks,
        crew.shards(search.settings.shards),
    )
    parts = even_parts(rows, max(shards, -(-rows // plan.repair.rows)))
    pieces = crew.each("repair", _keep_rows, search, plan, over=parts, total=rows, unit="rows")
    unsettled = np.concatenate([PartialPiece(search.root, name).unsettled for name in pieces])
    size = plan.repair.searched_rows
    if not meets_both_ways(search, plan):
        pieces += search_rows("search", search, plan, unsettled, size, crew)
    elif 2 * len(unsettled) > rows:
        return None
    else:
        groups = even_parts(len(unsettled), -(-len(unsettled) // size))
        ranges = even_parts(rows, min(-(-shards // max(len(groups), 1)), _MOST_RANGES))
        over = [(unsettled[group], targets) for group in groups for targets in ranges]
        asked = {"over": over, "total": len(unsettled) * len(ranges), "unit": "rows"}
        pieces += crew.each("search", _search_both_ways, search, plan, **asked)
    return Findings(plan, partials=pieces, searched=unsettled)


def _keep_rows(search: Search, plan: Plan, rows: slice, advance: Advance) -> str:
    """Stores what these rows gain from the new targets, and which of them are unsettled."""
    assert plan.repair
    if not (piece := partial_piece(search, plan, "kept", rows.start, rows.stop)).is_intact():
        matches, k = MatchesPiece(search.root, plan.repair.matches), search.k
        old = TopK(*MapPiece(search.root, plan.repair.old_map).searched_arrays())
        old_rows, new_ids = matches.old_rows, matches.new_ids
        among_fresh = _among_fresh(search, plan, matches, rows)
        gains: list[Found] = []
        unsettled = []
        for block in spans(rows.stop, max(_BLOCK_SLOTS // k, 1), rows.start):
            ids, (top, lost) = (
                np.arange(block.start, block.stop),
                carried(old, old_rows[block], new_ids),
            )
            if among_fresh:
                more = among_fresh.take(ids - rows.start)
                better = (more.scores[:, 0] >= top.scores[:, -1]) | (more.copies >= 0)
                gains.append((ids[gained := better & more.found_any()], more.take(gained)))
                fold_into(top, np.arange(len(ids)), more)
                # No old target outside the row scored above its old last place.
                before = old_rows[block]
                lost &= (
                    (before < 0)
                    | (top.scores[:, -1] < old.scores[before, -1])
                    | (top.copy_scores < old.copy_scores[before])
                )
            unsettled.append(ids[lost])
        count = sum(len(own) for own, _ in gains)
        write_partial(
            piece, search.open_join(), k, count, gains, unsettled=np.concatenate(unsettled)
        )
    advance(rows.stop - rows.start)
    return piece.name


def _among_fresh(search: Search, plan: Plan, matches: MatchesPiece, rows: slice) -> TopK | None:
    """The kept rows' best among the new targets, unless those are going to find them."""
    assert plan.repair
    if meets_both_ways(search, plan) or not len(fresh := matches.fresh_targets):
        return None
    join, index = fresh_join(search.open_join(), fresh), plan.repair.fresh_index
    method = method_for(search, join) if index else ExactMethod(search, join)
    top = TopK.empty(rows.stop - rows.start, search.k)
    if len(kept := np.flatnonzero(matches.old_rows[rows] >= 0)):
        found = method.top_k(replace(plan, index=index), rows.start + kept, unwatched)
        top.put(kept, found.renumbered(fresh))
    return top


def _search_both_ways(
    search: Search, plan: Plan, work: tuple[np.ndarray, slice], advance: Advance
) -> str:
    assert plan.repair
    queries, targets = work
    piece = partial_piece(search, plan, array_fingerprint(queries), targets.start, targets.stop)
    if piece.is_intact():
        advance(len(queries))
        return piece.name
    join, old_rows = search.open_join(), MatchesPiece(search.root, plan.repair.matches).old_rows
    last_scores = TopK(*MapPiece(search.root, plan.repair.old_map).searched_arrays()).scores[:, -1]

    def floors(ids: np.ndarray) -> np.ndarray:
        """A new target wants nothing here, as it has a search of its own."""
        return np.where(old_rows[ids] >= 0, last_scores[old_rows[ids]], np.float32(np.inf))

    lists, mutual = ClusteredMethod(search, join).lists(plan), old_rows[queries] < 0
    asked = targets, advance, mutual, Computed(len(old_rows), floors)
    write_partial(piece, join, search.k, -1, lists.both_ways(join, queries, search.k, *asked))
    return piece.name
