"""The centroids, and the search for a share of the rows, which streams the targets past them."""

from collections.abc import Iterator

import numpy as np

from .....storage.arrays import Rows, id_type, spans
from .....storage.corpus.maps import CentroidPiece, IndexPiece
from .....storage.folder.pieces import drafting
from .....storage.hashing import fingerprint
from .....storage.progress import Advance
from ..exact_method import Method, by_table_parts
from ..join import TopK
from ..lists import sort_into_lists
from ..plan import Plan
from ..table import load
from .tuning import sample_points, train_lists

_BLOCK_ROWS = _RESULT_SLOTS = 1 << 20
# Members of a list in one block of targets: enough to pay for fetching the queries that probe it.
_STREAMED_PER_LIST = {"cpu": 128, "cuda": 2048}


class ClusteredMethod(Method):
    def train(self) -> str:
        search, vectors, seed = self._search, self._join.targets.vectors, self._search.settings.seed
        piece = CentroidPiece.named(search.root, search.run)
        if not piece.is_intact():
            points = sample_points(self.backend, vectors, search.choice.memory, seed)
            centroids = train_lists(self.backend, points, len(vectors), seed)
            piece.write(centroids=centroids, vectors=len(vectors))
        return piece.name

    def build_index(
        self, trained: str | None, tag: str, advance: Advance, known: Rows | None = None
    ) -> list[str]:
        """Each target's list. Only those for which `known` has -1 are assigned."""
        assert trained
        root, targets = self._search.root, self._join.targets
        source = CentroidPiece(root, trained)
        piece = IndexPiece.named(root, fingerprint(self._search.run, source.checksum, tag))
        if piece.is_intact():
            return [piece.name]
        centroids = source.centroids
        with drafting(root) as draft:
            kind = id_type(len(centroids))
            with draft.appender(IndexPiece.homes, kind, (len(targets),)) as append:
                for block in spans(len(targets), _BLOCK_ROWS):
                    homes = np.full(block.stop - block.start, -1) if known is None else known[block]
                    if len(new := np.flatnonzero(homes < 0)):
                        vectors = targets.subset(block.start + new).vectors
                        homes[new] = self.backend.nearest_lists(vectors, centroids, 1)[:, 0]
                    append(homes)
                    advance(len(homes))
            return [draft.commit(piece).name]

    @by_table_parts
    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        *_, (_, top) = self.streamed(plan, queries, slice(0, len(self._join.targets)), advance)
        return top

    def streamed(
        self,
        plan: Plan,
        queries: np.ndarray,
        targets: slice,
        advance: Advance,
        mutual: np.ndarray | None = None,
        floors: Rows | None = None,
    ) -> Iterator[tuple[np.ndarray, TopK]]:
        """Yields rows with what they found: last the queries, and before them the targets that
        one of the `mutual` queries brought a score above their floor. The targets are read once.
        """
        assert plan.trained
        search, join, k = self._search, self._join, self._search.k
        centroids = CentroidPiece(search.root, plan.trained).centroids
        homes, probes = IndexPiece(search.root, plan.index[0]).homes, plan.tuning.lone_probes
        room = max(self.backend.table_rows(join.dimensions, k, probes) - len(queries), 1024)
        enough = _STREAMED_PER_LIST[search.device.type] * len(centroids)
        room = min(room, enough, targets.stop - targets.start)
        asking = join.queries.subset(queries)
        probed = self.backend.nearest_lists(asking.vectors, centroids, min(probes, len(centroids)))
        table = self.backend.table(room + len(queries), join.dimensions, k, join.ceiling)
        askers = room + np.arange(len(queries))
        load(table, askers, queries, asking)
        mutual = np.zeros(len(queries), bool) if mutual is None else mutual
        plain, both_ways = ((askers[which], probed[which]) for which in (~mutual, mutual))
        for block in spans(targets.stop, room, targets.start):
            side, ids = join.targets.part(block), np.arange(block.start, block.stop)
            usual = len(ids) / len(centroids)
            starts, places = sort_into_lists(side, homes[block], len(centroids), k, usual)
            # No query wants a surplus copy, but the copy may want a mutual query.
            surplus = np.flatnonzero(places < 0)
            more_starts, more_places = sort_into_lists(
                side, homes[block][surplus], len(centroids), k, np.inf
            )
            places[surplus] = starts[-1] + more_places
            load(table, places, ids, side, None if floors is None else floors[block])
            if not mutual.all():
                table.visit(*plain, starts, probes + 1)
            if mutual.any():
                table.visit(*both_ways, starts, 0)
                if len(surplus):
                    table.visit(*both_ways, starts[-1] + more_starts, 0)
                for part in spans(len(ids), max(_RESULT_SLOTS // k, 1)):
                    top = table.result(places[part])
                    yield ids[part][gained := top.found_any()], top.take(gained)
            advance(len(queries) * len(ids) / (targets.stop - targets.start))
        yield queries, table.result(askers)
