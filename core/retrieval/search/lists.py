"""Inverted lists: the targets sorted by their nearest k-means centroid."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from ....storage.arrays import Rows, spans, sparse_rows
from ....storage.hashing import short_keys, vector_keys
from ...devices import in_order, on_host, worker_threads
from ..compiled import kernel
from .cpu.codes import Coded, pack, rough_cosines
from .cpu.lanes import LANES, above_floor, lowest_bit
from .cpu.tiles import TILE
from .cpu.top_k import cut_off
from .join import Side
from .recall import sample_rows

# From 12 to 24 points, better lists saved a CPU about what they cost.
POINTS_PER_LIST = 24
_SCORES_AT_ONCE = 1 << 18
_BLOCK_ROWS = 4096


def list_count(targets: int) -> int:
    return max(min(round(2 * math.sqrt(targets)), targets // POINTS_PER_LIST), 1)


def nearest_lists(vectors: Rows, centroids: np.ndarray, count: int) -> np.ndarray:
    """On a CPU: for each of these vectors, its `count` nearest lists, the nearest of all first."""
    found = np.empty((len(vectors), count), np.int32)
    panels = pack(Coded.of(centroids))

    def find(rows: slice) -> None:
        _highest_columns(rough_cosines(vectors[rows], panels), len(centroids), found[rows])

    size = max(_SCORES_AT_ONCE // max(centroids.shape), 64)
    with worker_threads() as pool:
        list(in_order(pool, find, spans(len(vectors), size)))
    return found


def _highest_columns(scores: np.ndarray, columns: int, found: np.ndarray) -> None:
    scores[:, columns:] = -np.inf
    found[:, 0] = scores.argmax(axis=1)
    if found.shape[1] > 1:
        _next_highest_columns(scores, found)


@kernel
def _next_highest_columns(scores: np.ndarray, found: np.ndarray) -> None:
    """Several times as fast as `np.argpartition`."""
    count = found.shape[1]
    for row in range(len(scores)):
        values = scores[row]
        best, values[found[row, 0]] = values[found[row, 0]], -np.inf
        low, high = cut_off(values, count - 1, best)
        taken = 1
        for floor in (high, low):  # ties between the two fill what room is left
            for start in range(0, len(values), LANES):
                bits = above_floor(scores, row * len(values) + start, floor)
                while bits and taken < count:
                    column = start + lowest_bit(bits)
                    bits &= bits - 1
                    found[row, taken], values[column] = column, -np.inf
                    taken += 1


def sort_into_lists(
    targets: Side, homes: np.ndarray, lists: int, k: int, usual_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where each list starts, and each target's place, which is -1 for a surplus copy."""
    # NumPy sorts 16-bit numbers by radix, ten times as fast.
    members = np.argsort(homes.astype(np.min_scalar_type(lists)), kind="stable")
    sizes = np.bincount(homes, minlength=lists)
    stops, wanted = np.cumsum(sizes), np.ones(len(homes), bool)
    for number in np.flatnonzero(sizes > max(8 * k, 8 * usual_size)):
        surplus = _surplus_copies(
            targets, members[stops[number] - sizes[number] : stops[number]], k
        )
        wanted[surplus] = False
        sizes[number] -= len(surplus)
    places = np.full(len(homes), -1)
    places[members[wanted[members]]] = np.arange(sizes.sum())
    return np.concatenate([[0], np.cumsum(sizes)]), places


def _surplus_copies(targets: Side, ids: np.ndarray, k: int) -> np.ndarray:
    """Copies of one vector that no query can want, because ties go to the lowest ids.

    A query wants the first K copies outside its group. Those are among the first K of all, or
    are the first K outside the group of one of these.
    """
    keys = [vector_keys(on_host(targets.vectors[ids[part]])) for part in spans(len(ids), TILE)]
    _, kinds, counts = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    surplus = [ids[:0]]
    for kind in np.flatnonzero(counts > 2 * k):
        copies = ids[kinds == kind]
        groups = targets.groups[copies]
        wanted = [np.flatnonzero(groups != group)[:k].copy() for group in np.unique(groups[:k])]
        surplus.append(np.delete(copies, np.concatenate([np.arange(k), *wanted])))
    return np.concatenate(surplus)


def sampled_vectors(vectors: Rows, size: int, seed: int) -> np.ndarray:
    rows = sample_rows(len(vectors), size, [seed, 0])
    sample = np.empty((len(rows), vectors.shape[1]), np.float16)
    for part in spans(len(rows), _BLOCK_ROWS):
        sample[part] = on_host(sparse_rows(vectors, rows[part]))
    return sample


def distinct_rows(sample: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(short_keys(vector_keys(sample)), return_index=True)[1])


def k_means(
    points: torch.Tensor,
    count: int,
    rounds: int,
    seed: int,
    assign: Callable[[np.ndarray], torch.Tensor],
) -> np.ndarray:
    """Spherical. `assign` gives each point's centroid; one that loses its points stays put."""
    first = torch.from_numpy(sample_rows(len(points), count, [seed, 3])).to(points.device)
    centroids = functional.normalize(points[first].float())
    for _ in range(rounds):
        homes, order = assign(centroids.cpu().numpy()).sort(stable=True)
        sizes = torch.bincount(homes, minlength=count)
        # Unlike `index_add_`, this sums in a fixed order on a GPU.
        means = functional.embedding_bag(order, points, sizes.cumsum(0) - sizes, mode="mean")
        centroids = torch.where(sizes[:, None] > 0, functional.normalize(means.float()), centroids)
    return centroids.cpu().numpy()
