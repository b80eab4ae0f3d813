"""Inverted lists: the targets sorted by their nearest k-means centroid."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ....storage.arrays import Rows, spans
from ....storage.hashing import vector_keys
from ...devices import in_order, upload, worker_threads
from .codes import Coded, Panels, pack, rough_cosines
from .faiss_library import load_faiss
from .join import Side
from .lanes import LANES, above_floor, kernel, lowest_bit
from .recall import sample_rows
from .screening import cut_off
from .tiles import TILE, unit_vectors

# From 12 to 24 points and 2 to 3 rounds, better lists saved about what they cost.
_POINTS_PER_LIST = 24
_ROUNDS = 3
_SCORES_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 24}


@dataclass(frozen=True)
class Lists:
    centroids: np.ndarray
    homes: np.ndarray  # each target's list, or -1 for a surplus copy
    starts: np.ndarray  # list n is members[starts[n] : starts[n + 1]]
    members: np.ndarray
    vectors: Rows  # of `members`

    def __len__(self) -> int:
        return len(self.centroids)


def list_count(targets: int) -> int:
    return max(min(round(2 * math.sqrt(targets)), targets // _POINTS_PER_LIST), 1)


def training_sample(vectors: Rows, size: int, seed: int) -> np.ndarray:
    """Unit vectors in float32, each distinct: copies would crowd the centroids onto one point."""
    rows = sample_rows(len(vectors), size, [seed, 0])
    keys = np.concatenate([vector_keys(vectors[rows[part]]) for part in spans(len(rows), TILE)])
    rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
    sample = np.empty((len(rows), vectors.shape[1]), np.float32)
    for part in spans(len(rows), TILE):
        sample[part] = unit_vectors(vectors[rows[part]]).numpy()
    return sample


def train_centroids(vectors: Rows, memory: int, seed: int, on_gpu: bool = False) -> np.ndarray:
    faiss = load_faiss()
    count, dimensions = list_count(len(vectors)), vectors.shape[1]
    points = min(count * _POINTS_PER_LIST, memory // (6 * dimensions))
    sample = training_sample(vectors, points, seed)
    kmeans = faiss.Kmeans(
        dimensions,
        max(min(count, len(sample) // 4), 1),
        niter=_ROUNDS,
        spherical=True,
        seed=seed,
        min_points_per_centroid=1,
        gpu=on_gpu and faiss.get_num_gpus() > 0,
    )
    kmeans.train(sample)
    return kmeans.centroids


def nearest_lists(
    vectors: Rows, ids: np.ndarray, centroids: np.ndarray, count: int, device: torch.device
) -> np.ndarray:
    """For each of these vectors, its `count` nearest lists, the nearest of all first."""
    found = np.empty((len(ids), count), np.int32)
    targets = pack(Coded.of(centroids)) if device.type == "cpu" else upload(centroids, device)

    def find(rows: slice) -> None:
        block = vectors[ids[rows]]
        if isinstance(targets, Panels):
            _highest_columns(rough_cosines(block, targets), len(centroids), found[rows])
        else:
            found[rows] = (upload(block, device).float() @ targets.T).topk(count).indices.cpu()

    size = max(_SCORES_AT_ONCE[device.type] // max(centroids.shape), 64)
    with worker_threads(None if device.type == "cpu" else 2) as pool:
        list(in_order(pool, find, spans(len(ids), size)))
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
    targets: Side, homes: np.ndarray, lists: int, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `starts` and `members`. Surplus copies get the home -1, in place."""
    members = np.argsort(homes, kind="stable")
    sizes = np.bincount(homes, minlength=lists)
    stops = np.cumsum(sizes)
    for number in np.flatnonzero(sizes > max(8 * k, 4 * len(homes) // lists)):
        ids = members[stops[number] - sizes[number] : stops[number]]
        surplus = _surplus_copies(targets, ids, k)
        homes[surplus] = -1
        sizes[number] -= len(surplus)
    return np.concatenate([[0], np.cumsum(sizes)]), members[homes[members] >= 0]


def _surplus_copies(targets: Side, ids: np.ndarray, k: int) -> np.ndarray:
    """Copies of one vector that no query can want, because ties go to the lowest ids.

    A query wants the first K copies outside its group. Those are among the first K of all, or
    are the first K outside the group of one of these.
    """
    keys = [vector_keys(targets.vectors[ids[part]]) for part in spans(len(ids), TILE)]
    _, kinds, counts = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    surplus = [ids[:0]]
    for kind in np.flatnonzero(counts > 2 * k):
        copies = ids[kinds == kind]
        groups = targets.groups[copies]
        wanted = [np.flatnonzero(groups != group)[:k].copy() for group in np.unique(groups[:k])]
        surplus.append(np.delete(copies, np.concatenate([np.arange(k), *wanted])))
    return np.concatenate(surplus)
