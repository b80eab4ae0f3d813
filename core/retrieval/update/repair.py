"""Bringing the current map up to date, at the cost of the change.

A chunk that still stands keeps its row and searches only the new targets. New chunks, and rows
that lost a neighbour which no new target makes up for, search everything.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import MapPiece, MatchesPiece, SearchTuning, TrainedPiece
from ....storage.corpus.result import Result
from ....storage.corpus.vectors import VectorRows
from ....storage.errors import DamagedError, InputError
from ....storage.folder.ownership import current_manifest
from ....storage.hashing import KEY, fingerprint
from ....storage.progress import Advance, unwatched
from ..chunk.changes import match_documents, match_keys
from ..search.backend import Backend
from ..search.exact_method import Method, exact_tuning, piece_rows
from ..search.join import Join, TopK
from ..search.lists import list_count
from ..search.methods import full_rows, method_for
from ..search.plan import Plan, Repair, Search
from ..search.stored_join import result_join

_MATCHING_BYTES_PER_CHUNK = 160
# Lists trained for a corpus this much smaller are too long to search quickly.
_MAX_GROWTH = 4
# With fewer new targets for each list, finding a row's lists costs as much as scoring them all.
_INDEXED_PER_LIST = 4
_MERGED_SLOTS = 1 << 16


class Matches(NamedTuple):
    """For each new query and target, its id in the earlier map, or -1."""

    queries: np.ndarray
    targets: np.ndarray


def match_chunks(search: Search, join: Join, earlier: Result) -> Matches:
    """Raises DamagedError or InputError if what the earlier map was made from is gone."""
    old = result_join(earlier)
    rows = VectorRows(search.root, search.vector_rows)
    for piece in (earlier.corpus.table, earlier.database.corpus.table):
        piece.check()
    if search.job.database:  # groups are hashes of content, and mean the same in every snapshot
        target_rows = search.job.database.open().chunk_vectors.rows
        return Matches(
            _match(earlier, old.queries.groups[:], rows, join.queries.groups[:]),
            _match(earlier.database, old.targets.groups[:], target_rows, join.targets.groups[:]),
        )
    old_groups, groups = old.queries.groups[:], join.queries.groups[:]
    if _are_distinct(old_groups) and _are_distinct(groups):  # a chunk excludes only itself
        old_groups, groups = np.zeros_like(old_groups), np.zeros_like(groups)
    else:
        groups = match_documents(
            earlier.corpus.table, DocumentTable(search.root, search.documents)
        )[groups]
    found = _match(earlier, old_groups, rows, groups)
    return Matches(found, found)


def _are_distinct(groups: np.ndarray) -> bool:
    return bool(np.bincount(groups).max() == 1)


def _match(
    earlier: Result, old_groups: np.ndarray, rows: VectorRows, groups: np.ndarray
) -> np.ndarray:
    earlier.chunk_vectors.rows.check()
    return match_keys(_keys(earlier.chunk_vectors.rows, old_groups), _keys(rows, groups))


def _keys(rows: VectorRows, groups: np.ndarray) -> np.ndarray:
    words = np.array(rows.vector_keys).view(np.int64)
    words[1::2] ^= groups
    return words.view(KEY)


def plan_repair(search: Search, join: Join, advance: Advance) -> Plan | None:
    """None where there is no map to repair, or where a new search would cost about as much."""
    earlier = _repairable_result(search, join)
    if earlier is None:
        return None
    try:
        matches = match_chunks(search, join, earlier)
        old_targets = len(earlier.database)
    except (DamagedError, InputError):
        return None
    kept_queries, kept_targets = (int((side >= 0).sum()) for side in matches)
    if 2 * kept_queries < len(join.queries) or 2 * kept_targets < old_targets:
        return None
    piece = _write_matches(search, earlier.map_piece, matches, old_targets)
    trained, fresh = earlier.map_piece.trained, piece.fresh_targets
    method = method_for(search, join)
    index = method.build_index(trained, "all", advance)
    fresh_index = []
    if trained and len(fresh) > _INDEXED_PER_LIST * list_count(len(join.targets)):
        fresh_method = method_for(search, _fresh_join(join, fresh))
        fresh_index = fresh_method.build_index(trained, piece.name, unwatched)
    lost_rows = search.settings.k * (1 - kept_targets / old_targets)
    share = 1 - kept_queries / len(join.queries) + lost_rows + len(fresh) / len(join.targets)
    tuning = _tuning(search, method.backend, join, earlier.map_piece, min(share, 1))
    return Plan(0, trained, index, tuning, Repair(earlier.map_piece.name, piece.name, fresh_index))


def _repairable_result(search: Search, join: Join) -> Result | None:
    manifest = current_manifest(search.root)
    if manifest is None or manifest.map is None:
        return None
    if _MATCHING_BYTES_PER_CHUNK * max(len(join.queries), len(join.targets)) > search.choice.memory:
        return None
    earlier = Result(search.root, manifest, search.job.database and search.job.database.path)
    if not earlier.map_piece.is_intact() or earlier.map_piece.rules != search.rules:
        return None
    if name := earlier.map_piece.trained:
        trained = TrainedPiece(search.root, name)
        if not trained.is_intact() or len(join.targets) > _MAX_GROWTH * trained.vectors:
            return None
    return earlier


def _write_matches(
    search: Search, old_map: MapPiece, matches: Matches, old_targets: int
) -> MatchesPiece:
    kept = np.flatnonzero(matches.targets >= 0)
    new_ids = np.full(old_targets, -1)
    new_ids[matches.targets[kept]] = kept
    piece = MatchesPiece.named(search.root, fingerprint(search.run, old_map.checksum))
    fresh = np.flatnonzero(matches.targets < 0)
    return piece.write(old_rows=matches.queries, new_ids=new_ids, fresh_targets=fresh)


def _tuning(
    search: Search, backend: Backend, join: Join, old_map: MapPiece, share: float
) -> SearchTuning:
    """The earlier tuning, in pieces as much larger as a row now costs less."""
    if old := old_map.effort:
        probes = f", {old.lone_probes:,} probes" if old.lone_probes else ""
        tuning = replace(old, probes=old.lone_probes, description=f"an earlier index{probes}")
        tuning = replace(tuning, piece_rows=old.full_piece_rows or old.piece_rows)
    else:
        tuning = exact_tuning(search, backend, join)
    row_bytes = 4 * join.dimensions + 8 * tuning.probes + 32 * search.settings.k
    most = piece_rows(search, backend, 0, row_bytes)
    rows = min(int(tuning.piece_rows / max(share, 1e-9)), most)
    return replace(tuning, piece_rows=rows, full_piece_rows=tuning.piece_rows)


def _fresh_join(join: Join, fresh: np.ndarray) -> Join:
    return replace(join, targets=join.targets.subset(fresh))


class RowRepairer:
    def __init__(self, search: Search, join: Join, plan: Plan, repair: Repair) -> None:
        self._search = search
        self._join = join
        self._plan = plan
        self._method = method_for(search, join)
        self._old = TopK(*MapPiece(search.root, repair.old_map).arrays())
        matches = MatchesPiece(search.root, repair.matches)
        self._old_rows = matches.old_rows
        self._new_ids = matches.new_ids
        self._fresh = matches.fresh_targets
        self._fresh_plan = replace(plan, index=repair.fresh_index)
        make = method_for if repair.fresh_index else Method
        self._fresh_method = make(search, _fresh_join(join, self._fresh))

    def rows(self, queries: np.ndarray, advance: Advance) -> tuple[TopK, int]:
        """The rows of these queries, and how many of them needed no search of everything."""
        k = self._search.settings.k
        top, again = TopK.empty(len(queries), k), np.ones(len(queries), bool)
        kept = np.flatnonzero(self._old_rows[queries] >= 0)
        if len(self._fresh) and len(kept):
            among_fresh = self._fresh_method.top_k(self._fresh_plan, queries[kept], unwatched)
            top.put(kept, renumbered(among_fresh, self._fresh))
        for part in spans(len(kept), max(_MERGED_SLOTS // k, 1)):
            rows = kept[part]
            old = self._old.take(self._old_rows[queries[rows]])
            new = merged(renumbered(old, self._new_ids), top.take(rows))
            top.put(rows, new)
            # No old target outside the row scored above its old last place.
            weaker = new.scores[:, -1] < old.scores[:, -1]
            again[rows] = weaker | (new.copy_scores < old.copy_scores)
            if self._plan.trained:  # an index may have missed the targets that fill a short row
                again[rows] |= new.ids[:, -1] < 0
        reused = int((~again).sum())
        advance(reused)
        if again.any():
            asked = self._search, self._join, self._method, self._plan, queries[again]
            top.put(again, full_rows(*asked, advance))
        return top, reused


def renumbered(top: TopK, new_ids: np.ndarray) -> TopK:
    """A target whose new id is -1 leaves an empty slot, which may be in mid-row."""

    def translate(ids: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ids = np.where(ids >= 0, new_ids[ids], -1)
        return ids, np.where(ids >= 0, scores, np.float32(-np.inf))

    return TopK(*translate(top.ids, top.scores), *translate(top.copies, top.copy_scores))


def merged(one: TopK, other: TopK) -> TopK:
    """The two must have no target in common."""

    def best(place: int, count: int) -> list[np.ndarray]:
        ids, scores = (np.column_stack([one[n], other[n]]) for n in (place, place + 1))
        order = np.lexsort((ids, -scores), axis=1)[:, :count]
        return [np.take_along_axis(array, order, axis=1) for array in (ids, scores)]

    return TopK(*best(0, one.ids.shape[1]), *(column[:, 0] for column in best(2, 1)))
