"""One region's search: its members stay in memory, and its visitors stream past them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....storage.arrays import Rows, spans
from ....storage.progress import Advance
from ..backend import Backend
from ..join import Join, Side, TopK
from ..limits import RESULT_SLOTS
from ..lists import sort_into_lists
from ..table import load


class Travellers(NamedTuple):
    """A region's members, or its visitors, by ascending id."""

    ids: Rows
    side: Side
    probed: Rows  # their lists in this region, then -1


MEMBER_SHARE = 0.8  # of a table, as planned; the rest is for visitors
_MOST_MEMBER_SHARE = 0.9
_MOST_VISITORS = {"cpu": 1 << 20, "cuda": 1 << 23}


class Region:
    """Members that outgrow the plan, as copies of one text may, are taken a slab at a time."""

    def __init__(
        self,
        backend: Backend,
        kind: str,
        join: Join,
        k: int,
        lists: int,
        probes: int,
        members: Travellers | None,
        visitors: Travellers | None,
        floors: Rows | None = None,
    ) -> None:
        """With `floors`, the members have met each other, and only what is gained is yielded."""
        self._floors, self._among_members = floors, join.is_self_join and floors is None
        self._join, self._k, self._lists = join, k, lists
        self._members, self._visitors = members, visitors
        self._backend = backend
        room = max(self._backend.table_rows(join.dimensions, self._k, probes), 16)
        held, guests = (len(one.ids) if one else 0 for one in (members, visitors))
        self._slab = min(held, int(_MOST_MEMBER_SHARE * room))
        self._slabs = list(spans(held, max(self._slab, 1)))
        passing = guests + held * (self._among_members and len(self._slabs) > 1)
        self._block = max(min(room - self._slab, _MOST_VISITORS[kind], passing), 1)
        self.rows = len(self._slabs) * (guests + held * self._among_members)

    def run(self, advance: Advance) -> Iterator[tuple[np.ndarray, TopK]]:
        members, join = self._members, self._join
        if not (members and self.rows):
            return
        self._table = self._backend.table(self._slab + self._block, members.side.vectors, self._k)
        for slab in self._slabs:
            ids, side, probed = members.ids[slab], members.side.part(slab), members.probed[slab]
            usual = len(join.targets) / self._lists
            starts, places = sort_into_lists(side, probed[:, 0], self._lists, self._k, usual)
            # A surplus copy is in no list, but has neighbours to find.
            places[places < 0] = np.arange(starts[-1], len(places))
            load(self._table, places, ids, side, join.ceiling, self._floors_of(ids))
            guests = [(self._visitors, slice(0, len(self._visitors.ids)))] if self._visitors else []
            if self._among_members:
                order = np.empty_like(places)  # as the table has them, which the cache likes
                order[places] = np.arange(len(places))
                self._visit(np.arange(len(places)), probed[order], starts, 1, advance)
                guests += [(members, other) for other in self._slabs if other != slab]
            del probed
            for who, rows in guests:
                yield from self._receive(who, rows, starts, advance)
            yield from self._results(ids, places) if join.is_self_join else ()

    def _receive(
        self, who: Travellers, rows: slice, starts: np.ndarray, advance: Advance
    ) -> Iterator[tuple[np.ndarray, TopK]]:
        for block in spans(rows.stop, self._block, rows.start):
            ids, probed = who.ids[block], who.probed[block]
            order = np.argsort(probed[:, 0], kind="stable")
            askers, places = self._slab + np.arange(len(ids)), np.empty_like(order)
            places[order] = askers
            limits = self._join.ceilings(ids), self._floors_of(ids)
            load(self._table, places, ids, who.side.part(block), *limits)
            mutual_from = 0 if self._join.is_self_join else probed.shape[1] + 1
            self._visit(askers, probed[order], starts, mutual_from, advance)
            yield from self._results(ids, places)

    def _visit(
        self,
        askers: np.ndarray,
        probed: np.ndarray,
        starts: np.ndarray,
        mutual_from: int,
        advance: Advance,
    ) -> None:
        self._table.visit(
            askers, probed, starts, mutual_from, lambda share: advance(share * len(askers))
        )

    def _results(self, ids: np.ndarray, places: np.ndarray) -> Iterator[tuple[np.ndarray, TopK]]:
        for part in spans(len(ids), max(RESULT_SLOTS // self._k, 1)):
            top = self._table.result(places[part])
            wanted = slice(None) if self._floors is None else top.found_any()
            yield ids[part][wanted], top.take(wanted)

    def _floors_of(self, ids: np.ndarray) -> np.ndarray | float:
        return -np.inf if self._floors is None else self._floors[ids]
