"""Clustered search: list by list, one product for all the queries that probe the list."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit

from ....storage.arrays import spans
from ...devices import CPU, in_order, upload, worker_threads
from .codes import Coded
from .device_top_k import Block, DeviceTopK, Tiling, padded, prefetched
from .join import Join, TopK
from .lists import Lists, nearest_lists
from .rescore import rescore
from .screening import fold_screened
from .tiles import TILE
from .top_k import RunningTopK


@dataclass(frozen=True)
class _Visit:
    places: slice  # in the lists' members
    rows: np.ndarray  # of the queries that probe them

    @property
    def pairs(self) -> int:
        return (self.places.stop - self.places.start) * len(self.rows)


def search_clustered(
    join: Join,
    lists: Lists,
    queries: np.ndarray,
    k: int,
    probes: int,
    advance: Callable[[float], None] = lambda rows: None,
) -> TopK:
    """`queries` ascend. In a self-join, a score also serves the member if it is a query too."""
    probed = nearest_lists(join.queries.vectors, queries, lists.centroids, probes, CPU)
    # Each query's own list goes first, which raises its K-th score early.
    own_lists, other_lists = (
        _visits(lists, probed[:, :1], TILE),
        _visits(lists, probed[:, 1:], TILE),
    )
    del probed
    work = [(visit, False) for visit in own_lists]
    work += [(visit, join.is_self_join) for visit in other_lists]
    return _make_visits(join, lists, queries, k, work, advance)


def search_every_list(join: Join, lists: Lists, queries: np.ndarray, k: int) -> TopK:
    rows = np.arange(len(queries), dtype=np.int32)
    work = [(_Visit(places, rows), False) for places in spans(len(lists.members), TILE)]
    return _make_visits(join, lists, queries, k, work, lambda rows: None)


def _make_visits(
    join: Join,
    lists: Lists,
    queries: np.ndarray,
    k: int,
    work: list[tuple[_Visit, bool]],
    advance: Callable[[float], None],
) -> TopK:
    running = RunningTopK(join.queries.groups[queries], k, join.ceiling)
    coded = Coded.empty(len(queries), join.dimensions)

    def load(rows: slice) -> None:
        coded.put(rows, join.queries.vectors[queries[rows]])

    def fold(visit: _Visit, both_ways: bool) -> int:
        ids = np.array(lists.members[visit.places])
        members = Coded.of(lists.vectors[visit.places]), ids, join.targets.groups[ids]
        member_rows = _places_in(queries, ids) if both_ways else np.full(len(ids), -1)
        fold_screened(running, coded, queries, visit.rows, *members, member_rows)
        return visit.pairs

    pairs = sum(visit.pairs for visit, _ in work)
    with worker_threads() as pool:
        list(in_order(pool, load, spans(len(queries), 4 * TILE)))
        for done in in_order(pool, lambda item: fold(*item), work):
            advance(len(queries) * done / pairs)
    return running.top


def search_clustered_on_device(
    join: Join,
    lists: Lists,
    queries: np.ndarray,
    k: int,
    probes: int,
    device: torch.device,
    tiling: Tiling,
    advance: Callable[[float], None] = lambda rows: None,
) -> TopK:
    """A score serves only its query here."""
    probed = nearest_lists(join.queries.vectors, queries, lists.centroids, probes, device)
    visits = _visits(lists, probed, tiling.targets)
    del probed
    pairs = sum(visit.pairs for visit in visits)
    running = DeviceTopK(join, queries, k, device)

    def load(visit: _Visit) -> Block:
        ids = lists.members[visit.places]
        arrays = ids, lists.vectors[visit.places], join.targets.groups[ids]
        return padded(Block(*(upload(array, device) for array in arrays)))

    for visit, block in zip(visits, prefetched(load, visits, device), strict=True):
        for part in spans(len(visit.rows), tiling.queries):
            running.fold(upload(visit.rows[part], device).long(), block)
        advance(len(queries) * visit.pairs / pairs)
    return rescore(join, queries, running.candidates(), k, device)


def _visits(lists: Lists, probed: np.ndarray, width: int) -> list[_Visit]:
    """The work for each list, a long one cut into parts of at most `width` members."""
    edges, rows = _rows_by_list(probed, len(lists))
    starts = lists.starts.tolist()
    return [
        _Visit(places, rows[edges[number] : edges[number + 1]])
        for number in np.flatnonzero(np.diff(edges)).tolist()
        for places in spans(starts[number + 1], width, starts[number])
    ]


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
