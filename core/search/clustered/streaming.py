"""The search for a share of the rows: they stay in a table, and the targets stream past them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....storage.arrays import Rows, spans
from ....storage.progress import Advance
from ..backend import Backend
from ..centroids import Centroids
from ..join import Found, Join, TopK
from ..limits import RESULT_SLOTS
from ..lists import sort_into_lists
from ..table import load


@dataclass(frozen=True)
class StreamedLists:
    backend: Backend
    centroids: Centroids
    homes: Rows  # each target's list
    probes: int

    def top_k(self, join: Join, queries: np.ndarray, k: int, advance: Advance) -> TopK:
        top, everyone = TopK.empty(len(queries), k), slice(0, len(join.targets))
        for rows in self._parts(join, queries, k):
            mutual = np.zeros(rows.stop - rows.start, bool)
            [(_, found)] = self._streamed(join, queries[rows], k, everyone, advance, mutual, None)
            top.put(rows, found)
        return top

    def both_ways(
        self,
        join: Join,
        queries: np.ndarray,
        k: int,
        targets: slice,
        advance: Advance,
        mutual: np.ndarray,
        floors: Rows,
    ) -> Iterator[Found]:
        """The queries, and the targets that a `mutual` one brought a score above their floor."""
        for rows in self._parts(join, queries, k):
            asked = join, queries[rows], k, targets, advance, mutual[rows], floors
            yield from self._streamed(*asked)

    def _parts(self, join: Join, queries: np.ndarray, k: int) -> Iterator[slice]:
        """Each leaves room for targets in a table on this very device, and reads them once."""
        room = self.backend.table_rows(join.dimensions, k, self.probes)
        return spans(len(queries), max(room * 3 // 4, 1))

    def _streamed(
        self,
        join: Join,
        queries: np.ndarray,
        k: int,
        targets: slice,
        advance: Advance,
        mutual: np.ndarray,
        floors: Rows | None,
    ) -> Iterator[Found]:
        backend, lists, probes = self.backend, len(self.centroids.lists), self.probes
        room = max(backend.table_rows(join.dimensions, k, probes) - len(queries), 1024)
        # Any more of a list in one block would save little in fetching the queries that probe it.
        room = min(room, 2 * backend.shortest_list * lists, targets.stop - targets.start)
        asking = join.queries.subset(queries)
        probed = backend.nearest_lists(asking.vectors, self.centroids, min(probes, lists))
        table = backend.table(room + len(queries), join.targets.vectors, k)
        askers = room + np.arange(len(queries))
        load(table, askers, queries, asking, join.ceilings(queries))
        plain, both_ways = ((askers[which], probed[which]) for which in (~mutual, mutual))
        for block in spans(targets.stop, room, targets.start):
            side, homes = join.targets.part(block), self.homes[block]
            ids = np.arange(block.start, block.stop)
            starts, places = sort_into_lists(side, homes, lists, k, len(ids) / lists)
            # No query wants a surplus copy, but the copy may want a mutual query.
            surplus = np.flatnonzero(places < 0)
            more_starts, more_places = sort_into_lists(side, homes[surplus], lists, k, np.inf)
            places[surplus] = starts[-1] + more_places
            least = -np.inf if floors is None else floors[block]
            load(table, places, ids, side, join.ceiling, least)
            if not mutual.all():
                table.visit(*plain, starts, probes + 1)
            if mutual.any():
                table.visit(*both_ways, starts, 0)
                if len(surplus):
                    table.visit(*both_ways, starts[-1] + more_starts, 0)
                for part in spans(len(ids), max(RESULT_SLOTS // k, 1)):
                    top = table.result(places[part])
                    yield ids[part][gained := top.found_any()], top.take(gained)
            advance(len(queries) * len(ids) / (targets.stop - targets.start))
        yield queries, table.result(askers)
