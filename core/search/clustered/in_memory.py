"""A whole clustered search in one call, with nothing written: the steps of a job, as one region."""

import numpy as np

from ....storage.arrays import Computed, Rows, sparse_rows
from ....storage.progress import unwatched
from ...compute.devices import on_host
from ..backend import Backend
from ..brute_force import pair_scores
from ..centroids import Centroids
from ..cpu.folding import fold_into
from ..exact import search_all
from ..join import Join, Side, TopK
from ..recall import count_hits, estimate_recall, sample_rows, sample_size, tuning_size
from .region import Region, Travellers
from .tuning import MOST_SCANNED, ProbeNeeds, more_probes, train_lists


def search_to_recall(
    backend: Backend, kind: str, join: Join, k: int, recall: float, memory: int
) -> tuple[TopK, float] | None:
    """And the recall on a new sample. None where lists would be no faster than exact search."""
    centroids = train_lists(backend, join.targets.vectors, memory, 0)
    sample = sample_rows(len(join.queries), tuning_size(recall, len(join.queries)), [0])
    truth = backend.exact_for_sample(join, sample, k).ids
    needs = ProbeNeeds(backend, join, centroids, sample, truth)
    probes, _, breadth = needs.probes_for(recall)
    while probes < len(centroids.lists) and needs.scanned(probes) <= MOST_SCANNED:
        top = _search(backend, kind, join, k, centroids.with_breadth(breadth), probes)
        sample = sample_rows(len(join.queries), 2 * sample_size(recall), [probes])
        truth = backend.exact_for_sample(join, sample, k)
        if (reached := measured_recall(join, sample, top, truth)) >= recall:
            return top, reached
        probes = more_probes(probes)
    return None


def _search(
    backend: Backend, kind: str, join: Join, k: int, centroids: Centroids, probes: int
) -> TopK:
    def travellers(side: Side, lists: int) -> Travellers:
        own = centroids if side is join.queries else centroids.with_breadth(0)
        probed = backend.nearest_lists(side.vectors, own, lists)
        return Travellers(np.arange(len(side)), side, probed)

    members = travellers(join.targets, probes if join.is_self_join else 1)
    visitors = None if join.is_self_join else travellers(join.queries, probes)
    top = TopK.empty(len(join.queries), k)
    region = Region(backend, kind, join, k, len(centroids.lists), probes, members, visitors)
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
