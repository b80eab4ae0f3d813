"""Clustered search on a CPU: list by list, one product for all the queries that probe the list."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .....storage.arrays import spans
from .....storage.progress import Advance, unwatched
from ....devices import in_order, worker_threads
from ..join import Join, TopK
from ..lists import Lists, nearest_lists
from .codes import Coded
from .screening import fold_screened
from .tiles import TILE
from .top_k import RunningTopK

# The most work, and the most members, in one call of the kernel.
_TASK_PAIRS = 1 << 22
_TASK_MEMBERS = 1024


class _Visits(NamedTuple):
    """Each of `spans` is a start and a stop in the lists' members, and the same in `rows`."""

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


def search_clustered(
    join: Join, lists: Lists, queries: np.ndarray, k: int, probes: int, advance: Advance = unwatched
) -> TopK:
    """`queries` ascend. In a self-join, a score also serves the member if it is a query too."""
    probed = nearest_lists(join.queries.vectors, queries, lists.centroids, probes)
    # Each query's own list goes first, which raises its K-th score early.
    work = _visits(lists, probed[:, :1], TILE).tasks()
    work += _visits(lists, probed[:, 1:], TILE)._replace(both_ways=join.is_self_join).tasks()
    del probed
    return _make_visits(join, lists, queries, k, work, advance)


def search_every_list(join: Join, lists: Lists, queries: np.ndarray, k: int) -> TopK:
    everyone = [(part.start, part.stop, 0, len(queries)) for part in spans(len(lists.members), 256)]
    work = _Visits(np.array(everyone), np.arange(len(queries), dtype=np.int32)).tasks()
    return _make_visits(join, lists, queries, k, work, unwatched)


def _make_visits(
    join: Join, lists: Lists, queries: np.ndarray, k: int, work: list[_Visits], advance: Advance
) -> TopK:
    running = RunningTopK(join.queries.groups[queries], k, join.ceiling)
    coded = Coded.empty(len(queries), join.dimensions)

    def load(rows: slice) -> None:
        coded.put(rows, join.queries.vectors[queries[rows]])

    def fold(task: _Visits) -> int:
        places = slice(task.spans[0, 0], task.spans[-1, 1])
        ids = np.array(lists.members[places])
        member_rows = _places_in(queries, ids) if task.both_ways else np.full(len(ids), -1)
        members = Coded.of(lists.vectors[places]), ids, join.targets.groups[ids], member_rows
        visits = task.spans - [places.start, places.start, 0, 0]
        fold_screened(running.state, (coded, queries, running.groups), members, visits, task.rows)
        return int(task.pairs.sum())

    pairs = sum(int(task.pairs.sum()) for task in work)
    with worker_threads() as pool:
        list(in_order(pool, load, spans(len(queries), 4 * TILE)))
        for done in in_order(pool, fold, work):
            advance(len(queries) * done / pairs)
        return running.finish(pool)


def _visits(lists: Lists, probed: np.ndarray, width: int) -> _Visits:
    """The work for each list, a long one cut into parts of at most `width` members."""
    edges, rows = _rows_by_list(probed, len(lists))
    starts, stops = lists.starts.tolist(), edges.tolist()
    parts = [
        (places.start, places.stop, stops[number], stops[number + 1])
        for number in np.flatnonzero(np.diff(edges)).tolist()
        for places in spans(starts[number + 1], width, starts[number])
    ]
    return _Visits(np.array(parts, np.int64).reshape(-1, 4), rows)


@njit(nogil=True, cache=True)
def _rows_by_list(probed: np.ndarray, lists: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort. The rows are places in one piece, not ids, so 32 bits hold them."""
    edges = np.zeros(lists + 1, np.int64)
    for row in range(len(probed)):
        for number in probed[row]:
            edges[number + 1] += 1
    edges = np.cumsum(edges)
    free = edges.copy()
    rows = np.empty(probed.size, np.int32)
    for row in range(len(probed)):
        for number in probed[row]:
            rows[free[number]] = row
            free[number] += 1
    return edges, rows


def _places_in(ascending: np.ndarray, ids: np.ndarray) -> np.ndarray:
    places = np.minimum(np.searchsorted(ascending, ids), len(ascending) - 1)
    return np.where(ascending[places] == ids, places, -1)
