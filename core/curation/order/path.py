"""A greedy path through a graph of nearest neighbours, and places for the copies far from it."""

from pathlib import Path

import numpy as np

from ....storage.arrays import concatenated_ranges
from ...compute.compiled import compiled
from ...compute.mapped_rows import zeros_within

_APART = 32  # documents between two copies, where the corpus allows


def greedy_path(
    neighbors: np.ndarray, scores: np.ndarray, memory: int, root: Path
) -> tuple[np.ndarray, int]:
    """Every row once, and the number of jumps. Either of two rows may list the other.

    It moves to the nearest unvisited neighbour. With none, it jumps to an unvisited row of least
    degree. `root` lends scratch space to what does not fit the memory.
    """
    ends = np.cumsum(_listings(neighbors))
    listers = zeros_within(memory // 2, root, int(ends[-1]), np.int32)
    cosines = zeros_within(memory // 2, root, int(ends[-1]), np.float32)
    starts, degrees = _fill(neighbors, scores, ends, listers, cosines)
    by_degree = np.argsort(degrees, kind="stable")
    return _walk(neighbors, scores, starts, listers, cosines, by_degree)


@compiled
def _lists(neighbors: np.ndarray, row: int, other: int) -> bool:
    found = False
    for listed in neighbors[row]:
        found |= listed == other
    return found


@compiled
def _listings(neighbors: np.ndarray) -> np.ndarray:
    """For each row, how many list it that it does not list."""
    counts = np.zeros(len(neighbors) + 1, np.int64)
    for row in range(len(neighbors)):
        for other in neighbors[row]:
            if other >= 0 and not _lists(neighbors, other, row):
                counts[other] += 1
    return counts


@compiled
def _fill(
    neighbors: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    listers: np.ndarray,
    cosines: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`places` are the ends of the rows' lists, and become their starts."""
    degrees = np.zeros(len(neighbors), np.int32)
    for row in range(len(neighbors)):
        for slot, other in enumerate(neighbors[row]):
            degrees[row] += other >= 0
            if other >= 0 and not _lists(neighbors, other, row):
                places[other] -= 1
                listers[places[other]], cosines[places[other]] = row, scores[row, slot]
    for row in range(len(neighbors)):
        degrees[row] += places[row + 1] - places[row]
    return places, degrees


@compiled
def _walk(
    neighbors: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    listers: np.ndarray,
    cosines: np.ndarray,
    by_degree: np.ndarray,
) -> tuple[np.ndarray, int]:
    path, visited = np.empty(len(neighbors), np.int32), np.zeros(len(neighbors), np.bool_)
    filled, runs = 0, 0
    for row in by_degree:
        runs += not visited[row]
        while row >= 0 and not visited[row]:
            path[filled], visited[row] = row, True
            filled, nearest, best = filled + 1, -1, -np.inf
            for slot, other in enumerate(neighbors[row]):
                if other >= 0 and not visited[other]:
                    nearest, best = other, scores[row, slot]
                    break
            for place in range(starts[row], starts[row + 1]):
                if cosines[place] > best and not visited[listers[place]]:
                    nearest, best = listers[place], cosines[place]
            row = nearest
    return path, runs - 1


def with_copies(path: np.ndarray, copies: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """`heads` has each copy's original, which is on the path.

    The first copies of all originals follow in the path's order, then the second ones, and so on,
    which keeps a mirror's related documents together. Where such a round would be short, an
    original's copies are instead spread evenly over the whole.
    """
    if not len(copies):
        return path
    places = np.empty(max(path.max(), copies.max()) + 1, np.int64)
    places[path] = np.arange(len(path))
    order = np.argsort(places[heads], kind="stable")
    copies, origins = copies[order], places[heads][order]
    sizes = np.unique(origins, return_counts=True)[1]
    turns, sizes = concatenated_ranges(0 * sizes, sizes), np.repeat(sizes, sizes)
    in_rounds = sizes <= (np.bincount(turns) >= 2 * _APART).sum()
    rounds = copies[in_rounds][np.argsort(turns[in_rounds], kind="stable")]
    whole = np.concatenate([path, rounds])
    steps = (turns + 1)[~in_rounds] / (sizes + 1)[~in_rounds]
    spread = (origins[~in_rounds] + steps * len(whole)) % len(whole)
    order = np.argsort(np.concatenate([np.arange(len(whole)), spread]), kind="stable")
    return np.concatenate([whole, copies[~in_rounds]])[order]
