"""Which rows and targets of the earlier map still stand, found in bounded memory."""

from collections.abc import Iterable, Iterator, Sized

import numpy as np

from ....storage.arrays import Computed, Indirect, Rows, id_type, spans
from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.maps import MatchesPiece
from ....storage.corpus.result import Result
from ....storage.corpus.vectors import ChunkVectors
from ....storage.folder.contents import Array
from ....storage.folder.pieces import Draft, drafting
from ....storage.hashing import KEY, fingerprint
from ....storage.mapping import map_array
from ...compute.key_join import paired_places
from ...search.join import Join
from ..chunk.changes import match_documents
from ..maps.plan import Search
from ..maps.stored_join import result_join

_BLOCK_ROWS = 1 << 18
# Odd, so no two groups collide. It spreads them over all bits, as a hash table needs.
_SPREAD = np.int64(-0x61C8864680B583EB)


def match_chunks(search: Search, join: Join, earlier: Result) -> MatchesPiece:
    """Raises DamagedError or InputError if what the earlier map was made from is gone."""
    piece = MatchesPiece.named(
        search.root, fingerprint("matches", search.run, earlier.map_piece.checksum)
    )
    if piece.is_intact():
        return piece
    old, vectors = result_join(earlier), ChunkVectors(search.root, search.vector_rows)
    for result in {earlier, earlier.database}:
        for part in (result.corpus.table, *result.chunk_vectors.pieces):
            part.check_once()
    if earlier.groups:
        earlier.groups.check_once()

    def paired(before: Rows, now: Rows) -> Iterator[np.ndarray]:
        return paired_places(search.root, before, now, search.choice.memory)

    with drafting(search.root) as draft:
        # With a database or a piece of groups, those are hashes, alike in every snapshot.
        groups = (old.queries.groups, join.queries.groups)
        are_hashes = search.job.database or search.groups
        groups = groups if are_hashes else _comparable(search, earlier, *groups)
        keys = map(_keys, (earlier.chunk_vectors, vectors), groups)
        old_rows = old_targets = _saved(
            draft, MatchesPiece.old_rows, old.queries, join.queries, paired(*keys)
        )
        if search.job.database:
            stored = earlier.database.chunk_vectors, search.job.database.open().chunk_vectors
            keys = map(_keys, stored, (old.targets.groups, join.targets.groups))
            old_targets = _saved(
                draft, MatchesPiece.old_targets, old.targets, join.targets, paired(*keys)
            )
        inverse = _inverse(old_targets, len(old.targets), search.choice.memory)
        _saved(draft, MatchesPiece.new_ids, join.targets, old.targets, inverse)
        fresh = [np.flatnonzero(old_targets[b] < 0) + b.start for b in _blocks(old_targets)]
        draft.save(fresh_targets=np.concatenate(fresh))
        kept = sum(int(np.count_nonzero(old_rows[block] >= 0)) for block in _blocks(old_rows))
        return draft.commit(piece, kept_rows=kept)


def _comparable(
    search: Search, earlier: Result, old: Rows, new: Rows
) -> tuple[Rows | None, Rows | None]:
    """Both snapshots' groups by their earlier numbers, or None if a chunk excludes only itself."""
    tables = earlier.corpus.table, DocumentTable(search.root, search.documents)
    one_row_each = all(table.chunks == table.documents - table.empty_documents for table in tables)
    if search.job.keep_same_document or one_row_each:
        return None, None
    return old, Indirect(match_documents(*tables), new)


def _keys(vectors: ChunkVectors, groups: Rows | None) -> Rows:
    hashes = vectors.keys

    def with_groups(rows: np.ndarray) -> np.ndarray:
        words = np.array(hashes[rows]).view(np.int64)
        words[1::2] ^= 0 if groups is None else groups[rows] * _SPREAD
        return words.view(KEY)

    return Computed(len(vectors), with_groups)


def _saved(
    draft: Draft, array: Array, values: Sized, rows: Sized, blocks: Iterable[np.ndarray]
) -> np.ndarray:
    """For each of `rows`, a place among `values`."""
    kind = np.promote_types(id_type(len(values)), np.int32)
    with draft.appender(array, kind, (len(rows),)) as append:
        for block in blocks:
            append(block)
    return map_array(draft.path / f"{array.name}.npy")


def _inverse(old_ids: np.ndarray, old_count: int, memory: int) -> Iterator[np.ndarray]:
    for part in spans(old_count, memory // 16):
        new_ids = np.full(part.stop - part.start, -1)
        for block in _blocks(old_ids):
            own = old_ids[block]
            inside = np.flatnonzero((own >= part.start) & (own < part.stop))
            new_ids[own[inside] - part.start] = block.start + inside
        yield new_ids


def _blocks(array: np.ndarray) -> Iterator[slice]:
    return spans(len(array), _BLOCK_ROWS)
