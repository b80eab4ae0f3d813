"""Clustered search on a CPU: list by list, one product for all the queries that probe the list."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .....storage.arrays import concatenated_ranges, spans, sparse_rows
from .....storage.progress import Advance, unwatched
from ....devices import in_order, worker_threads
from ..join import Join, TopK
from .codes import Coded
from .screening import fold_screened
from .tiles import TILE
from .top_k import RunningTopK

# The most work, and the most members, in one call of the kernel.
_TASK_PAIRS = 1 << 22
_TASK_MEMBERS = 1024


class _Visits(NamedTuple):
    """Each of `spans` is a start and a stop among the members, and the same in `rows`."""

    spans: np.ndarray
    rows: np.ndarray  # of the queries that probe those members
    both_ways: bool = False

    @property
    def pairs(self) -> np.ndarray:
        return (self.spans[:, 1] - self.spans[:, 0]) * (self.spans[:, 3] - self.spans[:, 2])

    def tasks(self) -> list["_Visits"]:
        marks = self.pairs.cumsum() // _TASK_PAIRS + self.spans[:, 0] // _TASK_MEMBERS
        parts = np.split(self.spans, np.flatnonzero(np.diff(marks)) + 1)
        return [self._replace(spans=part) for part in parts if len(part)]


class CpuTable:
    def __init__(self, rows: int, dimensions: int, k: int, ceiling: float) -> None:
        self._coded = Coded.empty(rows, dimensions)
        self._ids = np.empty(rows, np.int64)
        self._running = RunningTopK(np.empty(rows, np.int64), k, ceiling)
        self._own_rows, self._no_rows = np.arange(rows), np.full(rows, -1)

    def put(
        self,
        places: np.ndarray,
        ids: np.ndarray,
        vectors: np.ndarray,
        groups: np.ndarray,
        floors: np.ndarray,
    ) -> None:
        for held, given in zip(self._coded, Coded.of(vectors), strict=True):
            held[places] = given
        self._ids[places] = ids
        self._running.restart(places, groups, floors)

    def visit(
        self,
        askers: np.ndarray,
        probed: np.ndarray,
        starts: np.ndarray,
        mutual_from: int,
        advance: Advance = unwatched,
    ) -> None:
        # Each asker's nearest list goes first, which raises its K-th score early.
        work = _visits(askers, probed[:, :1], starts, mutual_from < 1).tasks()
        work += _visits(askers, probed[:, 1:], starts, mutual_from <= 1).tasks()
        rows = self._coded, self._ids, self._running.groups

        def fold(task: _Visits) -> int:
            members = *rows, self._own_rows if task.both_ways else self._no_rows
            fold_screened(self._running.state, rows, members, task.spans, task.rows)
            return int(task.pairs.sum())

        pairs = sum(int(task.pairs.sum()) for task in work)
        with worker_threads() as pool:
            for done in in_order(pool, fold, work):
                advance(done / pairs)
        advance(0 if work else 1)

    def result(self, places: np.ndarray) -> TopK:
        return self._running.take(places)


def search_screened(join: Join, queries: np.ndarray, k: int) -> TopK:
    """Every target, by the byte codes."""
    running = RunningTopK(join.queries.groups[queries], k, join.ceiling)
    askers = Coded.of(sparse_rows(join.queries.vectors, queries)), queries, running.groups
    everyone = np.arange(len(queries), dtype=np.int32)

    def fold(block: slice) -> None:
        ids = np.arange(block.start, block.stop)
        members = Coded.of(join.targets.vectors[block]), ids, join.targets.groups[ids]
        visits = [(part.start, part.stop, 0, len(queries)) for part in spans(len(ids), 256)]
        fold_screened(running.state, askers, (*members, ids * 0 - 1), np.array(visits), everyone)

    with worker_threads() as pool:
        list(in_order(pool, fold, spans(len(join.targets), _TASK_MEMBERS)))
        return running.finish(pool)


def _visits(askers: np.ndarray, probed: np.ndarray, starts: np.ndarray, both_ways: bool) -> _Visits:
    """The work for each list, a long one cut into parts of at most TILE members."""
    edges, rows = _rows_by_list(askers, np.ascontiguousarray(probed, np.int32), len(starts) - 1)
    counts = -(-np.diff(starts) // TILE) * (np.diff(edges) > 0)
    lists = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[lists] + TILE * concatenated_ranges(0 * counts, counts)
    stops = np.minimum(firsts + TILE, starts[lists + 1])
    return _Visits(
        np.column_stack([firsts, stops, edges[lists], edges[lists + 1]]), rows, both_ways
    )


@njit(nogil=True, cache=True)
def _rows_by_list(
    askers: np.ndarray, probed: np.ndarray, lists: int
) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort. The rows are places in one table, not ids, so 32 bits hold them."""
    edges = np.zeros(lists + 1, np.int64)
    for row in range(len(probed)):
        for number in probed[row]:
            edges[number + 1] += number >= 0
    edges = np.cumsum(edges)
    free = edges.copy()
    rows = np.empty(edges[-1], np.int32)
    for row in range(len(probed)):
        for number in probed[row]:
            if number >= 0:
                rows[free[number]] = askers[row]
                free[number] += 1
    return edges, rows
