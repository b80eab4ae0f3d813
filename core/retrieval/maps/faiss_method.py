"""The Faiss method on a folder: its trained index, its shards and its choice of depth."""

from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.maps import IndexPiece, SearchTuning, TrainedFaissPiece
from ....storage.errors import InputError, NearfieldError
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...compute.faiss_library import faiss_gpus, load_faiss
from ...compute.own_device import own_device
from ...search.brute_force import pair_scores, ranked_scores
from ...search.faiss.indexes import (
    add_vectors,
    checked_given_index,
    default_factory,
    new_index,
    read_index,
    require_gpu_form,
    train_index,
    write_index,
)
from ...search.faiss.searching import Depth, FaissShards, choose_depth, search_faiss
from ...search.join import TopK
from ...search.recall import Recall, count_hits, estimate_recall
from ..job import MapJob
from ..settings import SearchSettings
from .exact_method import ExactMethod, piece_rows, tuning_rows
from .plan import Plan

_MAX_SHARD_ROWS = 1 << 20
_GRAPH_LINK_BYTES = 512
# What a score costs, counted in the operations of a matrix product that take as long.
_SCAN_OPERATIONS_PER_DIMENSION = 4
_RESCORE_OPERATIONS_PER_DIMENSION = 200


def check_faiss_settings(
    job: MapJob, settings: SearchSettings, targets: int, dimensions: int, memory: int
) -> None:
    load_faiss()
    gpus = faiss_gpus(job.devices)
    if len(job.devices) > 1 and not gpus:
        raise InputError("Several --devices need faiss-gpu. Install the extra [gpu], or name one.")
    if settings.faiss_factory:
        require_gpu_form(new_index(settings.faiss_factory, dimensions, targets), gpus)
    if settings.faiss_index:
        path = Path(settings.faiss_index)
        if settings.memory and path.stat().st_size > memory / 2:
            raise InputError(f"--faiss-index {path} is loaded whole, and --memory is too small.")
        require_gpu_form(checked_given_index(path, dimensions, targets), gpus)


class FaissMethod(ExactMethod):
    _shards: FaissShards | None = None

    @property
    def _gpus(self) -> list[int]:
        return faiss_gpus(list(dict.fromkeys(map(own_device, self._search.job.devices))))

    def train(self) -> str | None:
        """None for a `--faiss-index` that already holds the vectors."""
        search, settings, vectors = self._search, self._search.settings, self._join.targets.vectors
        piece = TrainedFaissPiece.named(search.root, search.run)
        if piece.is_intact():
            return piece.name
        if settings.faiss_index:
            factory, index = "the given index", read_index(Path(settings.faiss_index))
            if index.ntotal:
                return None
        else:
            sized = default_factory(len(vectors), vectors.shape[1], bool(self._gpus))
            factory = settings.faiss_factory or sized
            index = train_index(factory, vectors, search.choice.memory, settings.seed)
        with drafting(search.root) as draft:
            write_index(index, draft.path / piece.index.name)
            return draft.commit(piece, factory=factory, vectors=len(vectors)).name

    def build_index(self, trained: str | None, tag: str, advance: Advance) -> list[str]:
        if trained is None:
            return []
        root, vectors = self._search.root, self._join.targets.vectors
        source = TrainedFaissPiece(root, trained)
        name = fingerprint(self._search.run, source.checksum, tag)
        names = []
        for rows in spans(len(vectors), self._shard_rows(source)):
            piece = IndexPiece.named(root, f"{name}-{rows.start}-{rows.stop}")
            if not piece.is_intact():
                index = read_index(source.index)
                add_vectors(index, vectors, rows)
                with drafting(root) as draft:
                    write_index(index, draft.path / piece.index.name)
                    draft.commit(piece)
            names.append(piece.name)
            advance(rows.stop - rows.start)
        return names

    def tune(self, trained: str | None, index: list[str], failed: Plan | None) -> SearchTuning:
        search, join, k = self._search, self._join, self._search.k
        shards, target = self._open(index), search.settings.recall
        deepest = shards.deepest(join, k)
        sample = tuning_rows(search, len(join.queries), failed)
        truth = ranked_scores(join, sample, self.backend.exact(join, sample, k).ids)

        def measure(depth: Depth) -> Recall:
            found = search_faiss(join, shards, sample, k, depth, self.backend)
            counts = count_hits(pair_scores(join, sample, found.ids), truth)
            return estimate_recall(*counts, len(join.queries))

        depth = Depth(failed.tuning.probes, failed.tuning.fetch) if failed else None
        if failed and depth == deepest:
            raise _unreachable(target, failed.reached or 0, failed.tuning.description)
        start = Depth(depth.probes * 3 // 2 + 1, depth.fetch * 2) if depth else Depth(4, 2 * k + 16)
        depth, recall = choose_depth(measure, start, deepest, target)
        source = TrainedFaissPiece(search.root, trained).factory if trained else "the given index"
        probing = f", {depth.probes:,} probes" if depth.probes else ""
        description = f"{source}{probing}, {depth.fetch:,} candidates a row"
        if recall.value < target:
            raise _unreachable(target, recall.value, description)
        rows = self._piece_rows(shards, depth)
        return SearchTuning(rows, depth.probes, depth.probes, depth.fetch, description)

    def top_k(self, plan: Plan, queries: np.ndarray, advance: Advance) -> TopK:
        depth, search = Depth(plan.tuning.probes, plan.tuning.fetch), self._search
        shards = self._open(plan.index)
        return search_faiss(self._join, shards, queries, search.k, depth, self.backend, advance)

    def _open(self, index: list[str]) -> FaissShards:
        if self._shards is None:
            search = self._search
            paths = [IndexPiece(search.root, name).index for name in index]
            given = [Path(search.settings.faiss_index or "")]
            self._shards = FaissShards(paths or given, search.choice.memory // 2, self._gpus)
        return self._shards

    def _shard_rows(self, trained: TrainedFaissPiece) -> int:
        """A shard fills a quarter of the working memory: its lists double as they grow."""
        index = read_index(trained.index)
        try:
            per_row = index.sa_code_size() + 8
        except RuntimeError:  # a graph, which holds the vectors and their links
            per_row = 4 * index.d + _GRAPH_LINK_BYTES
        return int(np.clip(self._search.choice.memory / 4 / per_row, 1, _MAX_SHARD_ROWS))

    def _piece_rows(self, shards: FaissShards, depth: Depth) -> int:
        share = depth.probes / shards.max_probes if depth.probes else 1
        scan = _SCAN_OPERATIONS_PER_DIMENSION * share * len(self._join.targets)
        again = _RESCORE_OPERATIONS_PER_DIMENSION * depth.fetch * len(shards)
        return piece_rows(self._search, self.backend, self._join.dimensions * (scan + again), 0)


def _unreachable(target: float, reached: float, description: str) -> NearfieldError:
    return NearfieldError(
        f"The index cannot reach --recall {target}. At its deepest ({description}) it reached "
        f"{reached:.4f}. Lower --recall, use larger codes, or use --search clustered."
    )
