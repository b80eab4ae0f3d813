"""`nearfield knn` from a cold start, server included, beside NeMo's method."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from support.common import (
    K,
    nearfield,
    pep_documents,
    pep_vectors,
    print_table,
    print_target,
    timed,
    workspace,
    write_corpus,
)

from nearfield.storage import open_result

CHUNKS = 16_000


def recall(vectors: np.ndarray, documents: np.ndarray, neighbors: np.ndarray) -> float:
    """Over every row: the share of slots that hold a true top-K neighbour, ties counted."""
    hits = 0
    for rows in np.array_split(np.arange(len(vectors)), 16):
        scores = vectors[rows] @ vectors.T
        scores[documents[rows, None] == documents] = -np.inf
        floor = np.partition(scores, -K, axis=1)[:, [-K]] - 1e-5
        found = np.take_along_axis(scores, neighbors[rows], axis=1)
        hits += ((found >= floor) & (neighbors[rows] >= 0)).sum()
    return hits / neighbors.size


def main() -> None:
    owners = pep_vectors()[1]
    documents = owners[owners <= owners[CHUNKS - 1]]
    with workspace() as folder:
        corpus, theirs = folder / "corpus.jsonl", folder / "nemo.npy"
        write_corpus(corpus, pep_documents()[: documents[-1] + 1])
        our_time, summary = timed(lambda: nearfield("knn", corpus, "--out", folder / "map"))
        nearfield("server", "stop")
        print(f"{summary['chunks']:,} chunks in {our_time:.0f} s: {summary['seconds']}", flush=True)
        peer = [sys.executable, "-m", "support.nemo_method", corpus, theirs]
        their_time, _ = timed(lambda: subprocess.run(peer, check=True, cwd=Path(__file__).parent))
        result = open_result(folder / "map")
        vectors = result.vectors(np.arange(len(result))).astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        runs = {
            "Nearfield": (our_time, np.array(result.neighbors)),
            "NeMo's method": (their_time, np.load(theirs)),
        }
    recalls = {name: recall(vectors, documents, found) for name, (_, found) in runs.items()}
    print_table(
        ["Method", "Seconds", "Recall", "Empty slots"],
        [
            (name, f"{time:.0f}", f"{recalls[name]:.4f}", f"{(found < 0).mean():.1%}")
            for name, (time, found) in runs.items()
        ],
    )
    print_target("speed-up", their_time / our_time, 3.5)
    print_target("recall", recalls["Nearfield"], 1)
    print_target("empty slots", (runs["Nearfield"][1] < 0).sum(), 0, at_most=True)


if __name__ == "__main__":
    main()
