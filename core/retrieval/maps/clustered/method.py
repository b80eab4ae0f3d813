"""A map's centroids and lists as stored pieces, and the search for a share of its rows."""

import numpy as np

from .....storage.arrays import Rows, id_type, spans
from .....storage.corpus.maps import CentroidPiece, IndexPiece
from .....storage.folder.pieces import drafting
from .....storage.hashing import fingerprint
from .....storage.progress import Advance
from ....search.centroids import Centroids
from ....search.clustered.streaming import StreamedLists
from ....search.clustered.tuning import train_lists
from ....search.join import TopK
from ..exact_method import ExactMethod
from ..plan import Plan

_BLOCK_ROWS = 1 << 20


class ClusteredMethod(ExactMethod):
    def train(self) -> str:
        search, vectors, seed = self._search, self._join.targets.vectors, self._search.settings.seed
        piece = CentroidPiece.named(search.root, search.run)
        if not piece.is_intact():
            train_lists(self.backend, vectors, search.choice.memory, seed).write(
                piece, len(vectors)
            )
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
        centroids = Centroids.stored(root, trained)
        with drafting(root) as draft:
            kind = id_type(len(centroids.lists))
            with draft.appender(IndexPiece.homes, kind, (len(targets),)) as append:
                for block in spans(len(targets), _BLOCK_ROWS):
                    homes = np.full(block.stop - block.start, -1) if known is None else known[block]
                    if len(new := np.flatnonzero(homes < 0)):
                        vectors = targets.subset(block.start + new).vectors
                        homes[new] = self.backend.nearest_lists(vectors, centroids, 1)[:, 0]
                    append(homes)
                    advance(len(homes))
            return [draft.commit(piece).name]

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        return self.lists(plan).top_k(self._join, queries, self._search.k, advance)

    def lists(self, plan: Plan) -> StreamedLists:
        assert plan.trained
        root, probes = self._search.root, plan.tuning.lone_probes
        homes = IndexPiece(root, plan.index[0]).homes
        return StreamedLists(self.backend, Centroids.stored(root, plan.trained), homes, probes)
