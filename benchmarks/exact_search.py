"""Exact search of every vector against every other, beside Faiss's flat index."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from support.common import K, pep_vectors, print_table, print_target, race
from support.faiss_tuning import search_on_each_core

from nearfield.core.search.cpu.exact import search_exact
from nearfield.core.search.join import Join, Side

ROUNDS = 3


def main() -> None:
    stored, documents = pep_vectors()
    side = Side(stored, documents)
    join = Join(side, side)
    vectors = stored.astype(np.float32)
    faiss.normalize_L2(vectors)
    search_exact(join, np.arange(1024), K)  # compiles the kernels
    found = {}

    def flat(fetch: int, search: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray]:
        index = faiss.IndexFlatIP(vectors.shape[1])
        index.add(vectors)
        return search(index, vectors, fetch)

    # Fetching only K spares Faiss the document filter, which Nearfield applies.
    seconds = race(
        {
            "Nearfield": lambda: found.update(ours=search_exact(join, np.arange(len(side)), K)),
            "IndexFlatIP, as it comes": lambda: flat(K, faiss.IndexFlatIP.search),
            "IndexFlatIP, tuned": lambda: flat(K, search_on_each_core),
            "IndexFlatIP, tuned, fetch 256": lambda: found.update(
                flat=flat(256, search_on_each_core)
            ),
        },
        ROUNDS,
    )
    ours = seconds.pop("Nearfield")
    rows = [(name, f"{time:.1f}", f"{time / ours:.2f}×") for name, time in seconds.items()]
    print_table(["Method", "Seconds", "Nearfield is"], [("Nearfield", f"{ours:.1f}", ""), *rows])

    scores, ids = found["flat"]
    scores[documents[ids] == documents[:, None]] = -np.inf
    best = np.sort(scores, axis=1)[:, : -K - 1 : -1]
    difference = np.abs(found["ours"].scores - best)[np.isfinite(best)].max()
    print_target("largest difference from Faiss's scores", difference, 1e-5, at_most=True)
    print_target("speed-up", min(seconds.values()) / ours, 1.7)


if __name__ == "__main__":
    main()
