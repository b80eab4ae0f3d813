"""Faiss at its best on a CPU."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
from threadpoolctl import threadpool_info


def _restart_with_the_best_blas() -> None:
    """On a CPU newer than itself, Faiss's OpenBLAS falls back to SSE3. NumPy's knows better."""
    kinds = {library.get("architecture") for library in threadpool_info()} - {None}
    if "Prescott" in kinds and len(kinds) > 1 and "OPENBLAS_CORETYPE" not in os.environ:
        best = "SkylakeX" if kinds & {"SkylakeX", "Cooperlake", "SapphireRapids"} else "Haswell"
        os.execve(sys.executable, sys.orig_argv, os.environ | {"OPENBLAS_CORETYPE": best})


_restart_with_the_best_blas()


def search_on_each_core(
    index: faiss.Index, queries: np.ndarray, fetch: int
) -> tuple[np.ndarray, np.ndarray]:
    """One single-threaded search a core, which measured faster than Faiss's own threading."""
    cores = faiss.omp_get_max_threads()
    with ThreadPoolExecutor(cores, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        parts = np.array_split(queries, max(len(queries) // 2048, cores))
        scores, ids = zip(*pool.map(lambda part: index.search(part, fetch), parts), strict=True)
    return np.concatenate(scores), np.concatenate(ids)
