"""The clustered method on a folder: its centroids, its lists and its choice of probes."""

from dataclasses import replace

import numpy as np

from ...storage.arrays import Indirect, array_writer, spans
from ...storage.errors import NearfieldError
from ...storage.hashing import fingerprint
from ...storage.pieces import Piece, drafting
from ...storage.progress import Advance
from .exact_method import PIECE_OPERATIONS, exact_effort, exact_top_k, piece_rows, tuning_rows
from .request import Effort, Plan, Search
from .search.clustered import search_clustered, search_clustered_on_device, search_every_list
from .search.device_top_k import Tiling
from .search.join import Join, TopK
from .search.lists import Lists, nearest_lists, sort_into_lists, train_centroids
from .search.probes import ProbeNeeds

# Past this share of the targets, gathering the queries costs more than the lists save.
_MAX_SHARE = 0.5
# More vectors than the page cache surely holds are copied in list order, to be read in sequence.
_CACHED_BYTES = 1 << 29
_COPY_VALUES = 1 << 18
_MAX_ASSIGNED_ROWS = 1 << 22


class ClusteredMethod:
    def __init__(self, search: Search, join: Join) -> None:
        self._search = search
        self._join = join

    def train(self) -> str | None:
        search = self._search
        piece = Piece(search.root, f"trained/{search.run}")
        if not piece.is_done():
            centroids = train_centroids(
                self._join.targets.vectors,
                search.choice.memory,
                search.settings.seed,
                on_gpu=search.device.type == "cuda",
            )
            with drafting(search.root) as draft:
                draft.save(centroids=centroids)
                draft.commit(piece.name, vectors=len(self._join.targets))
        return piece.name

    def build_index(self, trained: str | None, tag: str, advance: Advance) -> list[str]:
        assert trained
        root, targets = self._search.root, self._join.targets
        source = Piece(root, trained)
        piece = Piece(root, f"indexes/{fingerprint(self._search.run, source.checksum, tag)}")
        if piece.is_done():
            return [piece.name]
        centroids = source.array("centroids")
        homes = self._assign(centroids, piece.name, advance)
        starts, members = sort_into_lists(targets, homes, len(centroids), self._search.settings.k)
        shape = (len(members), self._join.dimensions)
        with drafting(root) as draft:
            draft.save(centroids=centroids, homes=homes, starts=starts, members=members)
            if 2 * shape[0] * shape[1] > min(_CACHED_BYTES, self._search.choice.memory):
                with array_writer(draft.path / "vectors.npy", np.float16, shape) as append:
                    for block in spans(len(members), max(_COPY_VALUES // shape[1], 1)):
                        append(targets.vectors[members[block]])
            return [draft.commit(piece.name).name]

    def tune(self, trained: str | None, index: list[str], failed: Plan | None) -> Effort:
        search, join, lists = self._search, self._join, self._open(index)
        if failed and failed.effort.probes >= len(lists):
            raise NearfieldError("Every list was searched, and the recall is still too low.")
        sample = tuning_rows(search, join, failed)
        if search.device.type == "cpu":
            truth = search_every_list(join, lists, sample, search.settings.k)
        else:
            truth = exact_top_k(search, join, sample)
        needs = ProbeNeeds(join, lists, sample, truth.ids)
        least = failed.effort.probes * 5 // 4 + 1 if failed else 1
        lone = max(needs.probes_for(search.settings.recall, None), least)
        probes, rows = lone, self._piece_rows(needs, lists, lone)
        # Fewer probes allow larger pieces, in which more scores serve twice.
        while join.is_self_join and search.device.type == "cpu":
            fewer = max(needs.probes_for(search.settings.recall, rows), least)
            if fewer >= probes:
                break
            probes, rows = fewer, self._piece_rows(needs, lists, fewer)
        share = needs.scanned(probes) / len(lists.members)
        if share > _MAX_SHARE or search.settings.recall == 1:
            description = f"all {len(lists):,} lists, which is exact: fewer would not be faster"
            everything = {"probes": len(lists), "lone_probes": len(lists)}
            return replace(exact_effort(search, join), **everything, description=description)
        description = f"{probes:,} of {len(lists):,} lists, {share:.1%} of the vectors"
        return Effort(rows, probes, lone, description=description)

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        search, lists, probes = self._search, self._open(plan.index), plan.effort.probes
        if probes >= len(lists):
            return exact_top_k(search, self._join, queries, advance)
        asked = self._join, lists, queries, search.settings.k, probes
        if search.device.type == "cpu":
            return search_clustered(*asked, advance)
        tiling = Tiling.within(search.choice.memory)
        return search_clustered_on_device(*asked, search.device, tiling, advance)

    def _open(self, index: list[str]) -> Lists:
        piece = Piece(self._search.root, index[0])
        centroids, homes, starts, members = map(
            piece.array, ("centroids", "homes", "starts", "members")
        )
        copied = (piece.path / "vectors.npy").exists()
        vectors = (
            piece.array("vectors") if copied else Indirect(self._join.targets.vectors, members)
        )
        return Lists(centroids, homes, starts, members, vectors)

    def _piece_rows(self, needs: ProbeNeeds, lists: Lists, probes: int) -> int:
        width = self._join.dimensions
        operations = 2 * width * (needs.scanned(probes) + len(lists))
        return piece_rows(self._search, operations, 3 * width + 8 * probes)

    def _assign(self, centroids: np.ndarray, name: str, advance: Advance) -> np.ndarray:
        """Each target's nearest list, in pieces, as this takes hours on a large corpus."""
        search, vectors = self._search, self._join.targets.vectors
        size = int(PIECE_OPERATIONS[search.device.type] / (2 * centroids.size))
        homes = np.empty(len(vectors), np.int32)
        for block in spans(len(vectors), min(max(size, 1), _MAX_ASSIGNED_ROWS)):
            piece = Piece(search.root, f"{name}-{block.start}-{block.stop}")
            if not piece.is_done():
                ids = np.arange(block.start, block.stop)
                with drafting(search.root) as draft:
                    draft.save(homes=nearest_lists(vectors, ids, centroids, 1, search.device)[:, 0])
                    draft.commit(piece.name)
            homes[block] = piece.array("homes")
            advance(len(homes[block]))
        return homes
