"""Random numbers of our own (SplitMix64), so that a plan is the same under any NumPy."""

import numpy as np

from ...storage.hashing import fingerprint
from ..compute.compiled import compiled


def stream(*names: object) -> np.uint64:
    return np.uint64(int(fingerprint(*names)[:16], 16))


@compiled
def uniform(key: np.uint64, place: int) -> float:
    """The stream's number at `place`, in [0, 1)."""
    bits = key + np.uint64(place + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def uniforms(key: np.uint64, count: int) -> np.ndarray:
    values = np.empty(count)
    for place in range(count):
        values[place] = uniform(key, place)
    return values


@compiled
def shuffle_between(values: np.ndarray, edges: np.ndarray, key: np.uint64) -> None:
    for part in range(len(edges) - 1):
        start = edges[part]
        for place in range(start + 1, edges[part + 1]):
            other = start + int(uniform(key, place) * (place - start + 1))
            values[place], values[other] = values[other], values[place]


def permutation(key: np.uint64, count: int) -> np.ndarray:
    order = np.arange(count)
    shuffle_between(order, np.array([0, count]), key)
    return order


def noisy_order(durations: np.ndarray, factor: float, key: np.uint64) -> np.ndarray:
    """Sorted after adding uniform noise within ±factor * (longest - shortest) / 2."""
    noisy = uniforms(key, len(durations)) - 0.5
    noisy *= factor * np.ptp(durations)
    noisy += durations
    return stable_order(noisy)


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort, from two of NumPy's unstable sorts, which together are much faster."""
    order = np.argsort(values)
    keys = np.zeros(len(order), np.int64)
    np.cumsum(np.diff(values[order]) > 0, out=keys[1:])
    keys <<= 32
    keys |= order
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys
