"""`nearest` beside Faiss's flat index, on a notebook's 2,000 vectors and on all 60,703."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import faiss
import numpy as np
from support.common import K, pep_vectors, print_table, print_target, race, timed
from support.faiss_tuning import search_on_each_core

from nearfield.core.retrieval import nearest

FIRST_CALL = """
import time
start = time.perf_counter()
import numpy as np
from nearfield.core.retrieval import nearest
imported = time.perf_counter()
nearest(np.random.rand(2000, 384).astype("float32"), 16, device="cpu")
print(f"import {imported - start:.1f} s, first call {time.perf_counter() - imported:.1f} s")
"""


def flat(vectors: np.ndarray, search: object) -> tuple[np.ndarray, np.ndarray]:
    """It is given unit vectors, and excludes nothing."""
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return search(index, vectors, K)


def main() -> None:
    stored, documents = pep_vectors()
    rows = []
    for count, rounds, goal in ((2000, 41, 1), (len(stored), 3, 1.7)):
        vectors = stored[:count].astype(np.float32)
        ours = partial(nearest, vectors, K, groups=documents[:count], device="cpu")
        ours()
        peers = {"plain": faiss.IndexFlatIP.search, "tuned": search_on_each_core}
        seconds = race(
            {"ours": ours} | {n: partial(flat, vectors, s) for n, s in peers.items()}, rounds
        )
        rows.append((f"{count:,}", *(f"{time:.3f}" for time in seconds.values())))
        lead = min(seconds["plain"], seconds["tuned"]) / seconds["ours"]
        print_target(f"speed-up at {count:,} rows", lead, goal)
    print_table(["Rows", "nearest", "IndexFlatIP, as it comes", "Tuned"], rows)
    ours(recall=0.95)
    seconds, found = timed(partial(ours, recall=0.95))
    print(f"recall=0.95: {seconds:.1f} s, at a recall of {found.recall:.3f}")
    with TemporaryDirectory() as cache:
        for state in ("After installing", "In a later process"):
            print(state, end=": ", flush=True)
            subprocess.run(
                [sys.executable, "-c", FIRST_CALL],
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                check=True,
            )


if __name__ == "__main__":
    main()
