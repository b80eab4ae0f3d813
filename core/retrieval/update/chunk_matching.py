"""Which chunks of an earlier map still stand: the same vector, under the same exclusions."""

from typing import NamedTuple

import numpy as np

from ....storage.corpus.document_table import DocumentTable
from ....storage.corpus.result import Result
from ....storage.corpus.vectors import VectorRows
from ....storage.hashing import KEY
from ..chunk.changes import match_documents, match_keys
from ..search.join import Join
from ..search.plan import Search
from ..search.stored_join import result_join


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
