"""The peers of clustered search. Each leaves out the own document as well as it can."""

from dataclasses import dataclass

import faiss
import numba
import numpy as np
from support.common import K
from support.faiss_tuning import search_on_each_core

FAMILIES = {
    "Faiss fast-scan + refine": [
        f"IVF{lists},PQ{codes}x4fs,RFlat" for lists in (256, 512, 1024) for codes in (96, 128, 192)
    ],
    "Faiss RaBitQ + refine": [f"IVF{lists},RaBitQfs,RFlat" for lists in (256, 512)],
}
FETCHES = (32, 64, 128)


@dataclass(frozen=True)
class Setting:
    factory: str
    probes: int
    fetch: int


def build(factory: str, vectors: np.ndarray) -> faiss.Index:
    """With short training: Faiss's defaults take five times as long and gain less than that."""
    index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    if not index.is_trained:
        lists = faiss.downcast_index(faiss.extract_index_ivf(index))
        lists.cp.niter, lists.cp.min_points_per_centroid = 4, 1
        if hasattr(lists, "pq"):
            lists.pq.cp.niter, lists.pq.cp.max_points_per_centroid = 5, 64
        index.train(vectors[np.random.default_rng(0).permutation(len(vectors))[: 32 * lists.nlist]])
    index.add(vectors)
    return index


def filtered(ids: np.ndarray, rows: np.ndarray, documents: np.ndarray) -> np.ndarray:
    ids = np.where(documents[ids] == documents[rows, None], -1, ids)
    return np.take_along_axis(ids, np.argsort(ids < 0, axis=1, kind="stable")[:, :K], axis=1)


def search(
    index: faiss.Index,
    setting: Setting,
    vectors: np.ndarray,
    documents: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Rows that the filter leaves short are fetched once more, deeper."""
    faiss.ParameterSpace().set_index_parameter(index, "nprobe", setting.probes)
    found = filtered(search_on_each_core(index, vectors[rows], setting.fetch)[1], rows, documents)
    if len(short := np.flatnonzero(found[:, -1] < 0)) > 1:
        ids = search_on_each_core(index, vectors[rows[short]], 4 * setting.fetch)[1]
        found[short] = filtered(ids, rows[short], documents)
    return found


@numba.njit(fastmath=True)
def _distance_between_documents(one: np.ndarray, other: np.ndarray) -> float:
    if one[-1] == other[-1]:
        return 4.0
    product = np.float32(0)
    for place in range(len(one) - 1):
        product += one[place] * other[place]
    return 2 - product


def nn_descent(vectors: np.ndarray, documents: np.ndarray, neighbors: int) -> np.ndarray:
    """The document rides in a tiny last coordinate, so that the metric itself excludes it."""
    from pynndescent import NNDescent

    tagged = np.column_stack([vectors, documents * 1e-8]).astype(np.float32)
    graph = NNDescent(
        tagged, _distance_between_documents, n_neighbors=neighbors, random_state=0, n_jobs=-1
    )
    return filtered(graph.neighbor_graph[0], np.arange(len(vectors)), documents)


def pipnn(vectors: np.ndarray, documents: np.ndarray, fetch: int, degree: int) -> np.ndarray:
    from pipnn import self_knn_graph

    ids = self_knn_graph(vectors, fetch, beam_L=fetch, R=degree, l_max=degree)[0]
    return filtered(ids.astype(np.int64), np.arange(len(vectors)), documents)
