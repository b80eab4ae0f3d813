"""The clustered method on a folder: its centroids, its lists and its choice of probes."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import torch

from ....storage.arrays import Indirect, spans
from ....storage.corpus.maps import CentroidPiece, IndexPiece, SearchTuning
from ....storage.errors import NearfieldError
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...devices import upload
from .backend import Backend
from .exact_method import PIECE_OPERATIONS, Method, exact_tuning, piece_rows, tuning_rows
from .join import Join, TopK
from .lists import Lists, list_count, sort_into_lists, training_sample
from .plan import Plan
from .recall import estimate_recall

# Past this share of the targets, gathering the queries costs more than the lists save.
_MAX_SHARE = 0.5
# More vectors than the page cache surely holds are copied in list order, to be read in sequence.
_CACHED_BYTES = 1 << 29
_COPY_VALUES = 1 << 18
_MAX_ASSIGNED_ROWS = 1 << 22


class ProbeNeeds:
    """For each true pair of the sample, the number of probes at which the search finds it."""

    def __init__(
        self, backend: Backend, join: Join, lists: Lists, sample: np.ndarray, truth: np.ndarray
    ) -> None:
        self._lists = len(lists)
        self._population = len(join.queries)
        self._sample = sample
        self._truth = truth
        self._forward = np.empty(truth.shape, np.int64)
        self._reverse = np.full(truth.shape, len(lists))
        self._scanned = np.zeros(len(lists))
        size = max(backend.scores_at_once // (truth.shape[1] * max(lists.centroids.shape)), 1)
        score, sizes = backend.centroid_scorer(lists.centroids), np.diff(lists.starts)
        for rows in spans(len(sample), size):
            own, ids = score(join.queries.vectors, sample[rows]), np.maximum(truth[rows], 0)
            theirs = score(join.targets.vectors, ids.reshape(-1)).unflatten(0, ids.shape)
            their_homes = theirs.max(dim=2, keepdim=True).indices
            self._forward[rows] = _rank(own[:, None], their_homes)
            if join.is_self_join:
                homes = lists.homes[sample[rows]][:, None]
                wanted = upload(homes.clip(min=0), own.device).long()[:, :, None]
                self._reverse[rows] = np.where(homes >= 0, _rank(theirs, wanted), len(lists))
            in_turn = upload(sizes, own.device)[own.argsort(dim=1, descending=True, stable=True)]
            self._scanned += in_turn.sum(dim=0).cpu().numpy() / len(sample)

    def scanned(self, probes: int) -> float:
        """The targets that a query meets, on average."""
        return float(self._scanned[:probes].sum())

    def probes_for(self, recall: float, piece_rows: int | None) -> int:
        """The fewest whose recall is above the target with confidence, or else all the lists.

        With `piece_rows`, a neighbour in the query's piece may also be the one to find the pair.
        """
        needs = self._forward
        if piece_rows:
            together = self._truth // piece_rows == self._sample[:, None] // piece_rows
            needs = np.where(together, np.minimum(needs, self._reverse), needs)
        real = self._truth >= 0

        def suffices(probes: int) -> bool:
            hits = (real & (needs <= probes)).sum(axis=1)
            return estimate_recall(hits, real.sum(axis=1), self._population).low >= recall

        return bisect_left(range(self._lists), True, lo=1, key=suffices)


def _rank(scores: torch.Tensor, lists: torch.Tensor) -> np.ndarray:
    """Where each list stands among the scores of the last axis, counted from 1."""
    return (scores >= scores.take_along_dim(lists, dim=2)).sum(dim=2).cpu().numpy()


class ClusteredMethod(Method):
    def train(self) -> str | None:
        search = self._search
        piece = CentroidPiece.named(search.root, search.run)
        if not piece.is_intact():
            vectors, count = self._join.targets.vectors, list_count(len(self._join.targets))
            affordable = search.choice.memory // (6 * self._join.dimensions)
            points = min(count * self.backend.points_per_list, affordable)
            sample = training_sample(vectors, points, search.settings.seed)
            count = max(min(count, len(sample) // 4), 1)
            centroids = self.backend.train_centroids(sample, count, search.settings.seed)
            piece.write(centroids=centroids, vectors=len(self._join.targets))
        return piece.name

    def build_index(self, trained: str | None, tag: str, advance: Advance) -> list[str]:
        assert trained
        root, targets = self._search.root, self._join.targets
        source = CentroidPiece(root, trained)
        piece = IndexPiece.named(root, fingerprint(self._search.run, source.checksum, tag))
        if piece.is_intact():
            return [piece.name]
        centroids = source.centroids
        homes = self._assign(centroids, piece.name, advance)
        starts, members = sort_into_lists(targets, homes, len(centroids), self._search.settings.k)
        shape = (len(members), self._join.dimensions)
        is_large = 2 * shape[0] * shape[1] > min(_CACHED_BYTES, self._search.choice.memory)
        with drafting(root) as draft:
            draft.save(centroids=centroids, homes=homes, starts=starts, members=members)
            if is_large and not self.backend.holds(targets.vectors):
                with draft.appender(IndexPiece.vectors, np.float16, shape) as append:
                    for block in spans(len(members), max(_COPY_VALUES // shape[1], 1)):
                        append(targets.vectors[members[block]])
            return [draft.commit(piece).name]

    def tune(self, trained: str | None, index: list[str], failed: Plan | None) -> SearchTuning:
        search, join, lists = self._search, self._join, self._open(index)
        if failed and failed.tuning.probes >= len(lists):
            raise NearfieldError("Every list was searched, and the recall is still too low.")
        sample = tuning_rows(search, join, failed)
        truth = self.backend.exact_with_lists(join, lists, sample, search.settings.k)
        needs = ProbeNeeds(self.backend, join, lists, sample, truth.ids)
        least = failed.tuning.probes * 5 // 4 + 1 if failed else 1
        lone = max(needs.probes_for(search.settings.recall, None), least)
        probes, rows = lone, self._piece_rows(needs, lists, lone)
        # Fewer probes allow larger pieces, in which more scores serve twice.
        while join.is_self_join:
            fewer = max(needs.probes_for(search.settings.recall, rows), least)
            if fewer >= probes:
                break
            probes, rows = fewer, self._piece_rows(needs, lists, fewer)
        share = needs.scanned(probes) / len(lists.members)
        if share > _MAX_SHARE or search.settings.recall == 1:
            description = f"all {len(lists):,} lists, which is exact: fewer would not be faster"
            everything = {"probes": len(lists), "lone_probes": len(lists)}
            tuning = exact_tuning(search, self.backend, join)
            return replace(tuning, **everything, description=description)
        description = f"{probes:,} of {len(lists):,} lists, {share:.1%} of the vectors"
        return SearchTuning(rows, probes, lone, description=description)

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        lists, k, probes = self._open(plan.index), self._search.settings.k, plan.tuning.probes
        if probes >= len(lists):
            return self.backend.exact(self._join, queries, k, advance)
        return self.backend.clustered(self._join, lists, queries, k, probes, advance)

    def _open(self, index: list[str]) -> Lists:
        piece, targets = IndexPiece(self._search.root, index[0]), self._join.targets.vectors
        members = piece.members
        vectors = piece.vectors if piece.holds(IndexPiece.vectors) else Indirect(targets, members)
        return Lists(piece.centroids, piece.homes, piece.starts, members, vectors)

    def _piece_rows(self, needs: ProbeNeeds, lists: Lists, probes: int) -> int:
        width = self._join.dimensions
        operations = 2 * width * (needs.scanned(probes) + len(lists))
        return piece_rows(self._search, self.backend, operations, 3 * width + 8 * probes)

    def _assign(self, centroids: np.ndarray, name: str, advance: Advance) -> np.ndarray:
        """Each target's nearest list, in pieces, as this takes hours on a large corpus."""
        search, vectors = self._search, self._join.targets.vectors
        size = int(PIECE_OPERATIONS[search.device.type] / (2 * centroids.size))
        homes = np.empty(len(vectors), np.int32)
        for block in spans(len(vectors), min(max(size, 1), _MAX_ASSIGNED_ROWS)):
            piece = IndexPiece(search.root, f"{name}-{block.start}-{block.stop}")
            if not piece.is_intact():
                piece.write(homes=self.backend.homes(vectors, block, centroids))
            homes[block] = piece.homes
            advance(len(homes[block]))
        return homes
