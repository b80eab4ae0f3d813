"""A whole clustered search in one call, with nothing written: the steps of a job, as one region."""

import math

import numpy as np

from .....storage.arrays import Computed, Rows, sparse_rows
from .....storage.progress import unwatched
from ....devices import on_host
from ..backend import Backend
from ..brute_force import pair_scores
from ..cpu.folding import fold_into
from ..exact_method import search_all
from ..join import Join, Side, TopK
from ..recall import count_hits, estimate_recall, sample_rows, sample_size
from .region_search import Region
from .routing import Travellers
from .tuning import MOST_SCANNED, ProbeNeeds, sample_points, train_lists


def search_to_recall(
    backend: Backend, kind: str, join: Join, k: int, recall: float, memory: int
) -> tuple[TopK, float] | None:
    """And the recall on a new sample. None where lists would be no faster than exact search."""
    points = sample_points(backend, join.targets.vectors, memory, 0)
    centroids = train_lists(backend, points, len(join.targets), 0)
    size = max(sample_size(recall), min(math.isqrt(len(join.queries)), 8192))
    sample = sample_rows(len(join.queries), size, [0])
    truth = backend.exact_for_sample(join, sample, k).ids
    needs = ProbeNeeds(backend, join, centroids, points, sample, truth)
    probes = needs.probes_for(recall, True)
    while probes < len(centroids) and needs.scanned(probes) <= MOST_SCANNED:
        top = _search(backend, kind, join, k, centroids, probes)
        sample = sample_rows(len(join.queries), 2 * sample_size(recall), [probes])
        truth = backend.exact_for_sample(join, sample, k)
        if (reached := measured_recall(join, sample, top, truth)) >= recall:
            return top, reached
        probes = probes * 5 // 4 + 1
    return None


def _search(
    backend: Backend, kind: str, join: Join, k: int, centroids: np.ndarray, probes: int
) -> TopK:
    def travellers(side: Side, lists: int) -> Travellers:
        probed = backend.nearest_lists(side.vectors, centroids, lists)
        return Travellers(np.arange(len(side)), side, probed)

    members = travellers(join.targets, probes if join.is_self_join else 1)
    visitors = None if join.is_self_join else travellers(join.queries, probes)
    top = TopK.empty(len(join.queries), k)
    region = Region(backend, kind, join, k, len(centroids), probes, members, visitors)
    for rows, found in region.run(unwatched):
        fold_into(top, rows, found)
    if len(short := np.flatnonzero(top.ids[:, -1] < 0)):
        top.put(short, search_all(backend, join, short, k))
    return top


class _OnHost(Computed):
    def __init__(self, vectors: Rows) -> None:
        super().__init__(len(vectors), lambda ids: on_host(sparse_rows(vectors, ids)))
        self.shape = vectors.shape


def measured_recall(join: Join, sample: np.ndarray, top: TopK, truth: TopK) -> float:
    """`truth` has the rows of the sample."""
    queries, targets = (Side(_OnHost(s.vectors), s.groups) for s in (join.queries, join.targets))
    plain = Join(queries, targets)
    found, best = (pair_scores(plain, sample, ids) for ids in (top.ids[sample], truth.ids))
    counts = count_hits(found, -np.sort(-best), join.is_precise)
    return estimate_recall(*counts, len(join.queries)).value
