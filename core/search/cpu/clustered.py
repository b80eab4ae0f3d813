"""Clustered search on a CPU: list by list, one product for all the queries that probe the list."""

import math
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from ....storage.arrays import concatenated_ranges, spans
from ....storage.progress import Advance, unwatched
from ...compute.devices import in_order, worker_threads
from ..join import TopK
from ..table import Entering
from .codes import Coded
from .nearest_lists import by_list
from .screening import raise_floors, scout, screen
from .shortlists import Held, Shortlists, settle_rows
from .tiles import TILE

# The most work, and the most members, in one call of the kernel.
_TASK_PAIRS = 1 << 22
_TASK_MEMBERS = 4096
_SCOUTED_PER_SLOT = 16  # targets; more cost as much as their higher floor saves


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
    def __init__(self, rows: int, centre: np.ndarray, k: int) -> None:
        self._centre = centre
        ids, groups = np.empty((2, rows), np.int64)
        shapes, kinds = ((rows, k), (rows,)), (np.int64, np.float32)
        top = TopK(*(np.empty(shape, kind) for shape in shapes for kind in kinds))
        coded, ceilings = Coded.empty(rows, len(centre)), np.empty(rows, np.float32)
        self._held = Held(coded, ids, groups, ceilings, top, Shortlists.empty(rows, k))

    def put(self, places: np.ndarray, rows: Entering) -> None:
        held = self._held
        held.coded.put(places, rows.vectors, self._centre)
        held.ids[places], held.groups[places] = rows.ids, rows.groups
        held.shortlists.floors[places], held.ceilings[places] = rows.floors, rows.ceilings
        below = np.nextafter(rows.floors, np.float32(-np.inf))[:, None]
        for array, blank in zip(held.top, (-1, below, -1, -np.inf), strict=True):
            array[places] = blank

    def visit(
        self,
        askers: np.ndarray,
        probed: np.ndarray,
        starts: np.ndarray,
        mutual_from: int,
        advance: Advance = unwatched,
    ) -> None:
        held = self._held

        def run(task: _Visits) -> int:
            screen(held, task.spans, task.rows, task.both_ways)
            return int(task.pairs.sum())

        with worker_threads() as pool:
            self._scout(pool, askers, probed, starts)
            turn = min(mutual_from, probed.shape[1])
            for ranks in (slice(0, turn), slice(turn, probed.shape[1])):
                work = _visits(askers, probed[:, ranks], starts, ranks.start >= mutual_from)
                share, pairs = (ranks.stop - ranks.start) / probed.shape[1], int(work.pairs.sum())
                for done in in_order(pool, run, work.tasks()):
                    advance(share * done / pairs)
                advance(0 if pairs else share)
            parts = spans(len(held.ids), _TASK_MEMBERS)
            list(in_order(pool, lambda rows: settle_rows(held, rows.start, rows.stop), parts))

    def _scout(
        self, pool: Executor, askers: np.ndarray, probed: np.ndarray, starts: np.ndarray
    ) -> None:
        """Gives a first floor to the askers that have none."""
        held, k = self._held, self._held.top.ids.shape[1]
        fresh = held.shortlists.floors[askers] == -np.inf
        if 2 * k > held.shortlists.bounds.shape[1] or not fresh.any():
            return
        lists, members = np.count_nonzero(np.diff(starts)), max(starts[-1] - starts[0], 1)
        ranks = math.ceil(_SCOUTED_PER_SLOT * k * lists / members)
        held.shortlists.bounds[scouts := askers[fresh]] = -np.inf
        work = _visits(scouts, probed[fresh, :ranks], starts, False).tasks()
        list(in_order(pool, lambda task: scout(held, task.spans, task.rows), work))
        parts = (scouts[part] for part in spans(len(scouts), _TASK_MEMBERS))
        list(in_order(pool, partial(raise_floors, held), parts))

    def result(self, places: np.ndarray) -> TopK:
        top = self._held.top.take(places)
        top.scores[top.ids < 0] = -np.inf
        return top


def _visits(askers: np.ndarray, probed: np.ndarray, starts: np.ndarray, both_ways: bool) -> _Visits:
    """The work for each list, a long one cut into parts of at most TILE members."""
    edges, rows = by_list(askers, np.ascontiguousarray(probed, np.int32), len(starts) - 1)
    counts = -(-np.diff(starts) // TILE) * (np.diff(edges) > 0)
    lists = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[lists] + TILE * concatenated_ranges(0 * counts, counts)
    stops = np.minimum(firsts + TILE, starts[lists + 1])
    return _Visits(
        np.column_stack([firsts, stops, edges[lists], edges[lists + 1]]), rows, both_ways
    )
