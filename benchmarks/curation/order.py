"""The path through ten million documents, given their ten nearest neighbours."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial import KDTree
from support.common import print_target, timed

from nearfield.core.compute.working_memory import DEFAULT_WORKING_MEMORY
from nearfield.core.curation.order.path import greedy_path

DOCUMENTS, TOPIC, K = 10_000_000, 50_000, 10


def graph() -> tuple[np.ndarray, np.ndarray]:
    """The true neighbours within a topic, repeated. Documents lie in no order, as in a crawl."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(TOPIC, 12))
    distances, near = KDTree(points).query(points, K + 1, workers=-1)
    neighbors, scores = np.empty((DOCUMENTS, K), np.int64), np.empty((DOCUMENTS, K), np.float32)
    for rows in rng.permutation(DOCUMENTS).reshape(-1, TOPIC):
        neighbors[rows], scores[rows] = rows[near[:, 1:]], 1 / (1 + distances[:, 1:])
    return neighbors, scores


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        room = DEFAULT_WORKING_MEMORY, Path(scratch)
        greedy_path(np.array([[1], [0]]), np.ones((2, 1), np.float32), *room)  # compiles it
        given = graph()
        seconds, (path, jumps) = timed(lambda: greedy_path(*given, *room))
    print(f"{jumps:,} jumps")
    print_target("documents visited once", (np.bincount(path) == 1).sum(), DOCUMENTS)
    print_target("seconds for the path", seconds, 60, at_most=True)
