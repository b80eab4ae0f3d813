"""Faiss at its best on a CPU."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np


def search_on_each_core(
    index: faiss.Index, queries: np.ndarray, fetch: int
) -> tuple[np.ndarray, np.ndarray]:
    """One single-threaded search a core, which measured faster than Faiss's own threading."""
    cores = faiss.omp_get_max_threads()
    with ThreadPoolExecutor(cores, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        parts = np.array_split(queries, max(len(queries) // 2048, cores))
        scores, ids = zip(*pool.map(lambda part: index.search(part, fetch), parts), strict=True)
    return np.concatenate(scores), np.concatenate(ids)
