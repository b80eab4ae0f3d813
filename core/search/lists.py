"""Inverted lists: the targets sorted by their nearest k-means centroid."""

import math

import numpy as np

from ...storage.arrays import Rows, spans, sparse_rows
from ...storage.hashing import short_keys, vector_keys
from ..compute.devices import on_host
from .cpu.tiles import TILE
from .join import Side
from .recall import sample_rows

_LEAST_MEMBERS = 24
_BLOCK_ROWS = 4096
_SPARSE = 12  # a denser sample touches most pages anyway


def list_count(targets: int, shortest: float = math.inf) -> int:
    """From 2√N to 28√N, as far as lists stay as long as `shortest`."""
    root = math.sqrt(targets)
    wanted = max(2 * root, min(targets / shortest, 28 * root))
    return max(min(round(wanted), targets // _LEAST_MEMBERS), 1)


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
    is_sparse = len(vectors) > _SPARSE * len(rows)
    for part in spans(len(rows), _BLOCK_ROWS):
        own = rows[part]
        sample[part] = on_host(sparse_rows(vectors, own) if is_sparse else vectors[own])
    return sample


def distinct_rows(sample: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(short_keys(vector_keys(sample)), return_index=True)[1])
