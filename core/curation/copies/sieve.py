"""A Bloom filter of hashes, which spares most of them a search."""

from typing import Any

import numpy as np

from ..kernels import compiled

_BITS_EACH = 32
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so no two hashes become one


def empty_sieve(hashes: int, memory: int) -> np.ndarray:
    """With little memory it only lets more through."""
    return np.zeros(min(hashes * _BITS_EACH // 64, memory // 8, 1 << 31) + 1, np.uint64)


@compiled
def spread(gram: Any) -> Any:
    """A document's first grams have low hashes. This one is again anywhere."""
    return gram * _SPREAD


@compiled
def _place(sieve: np.ndarray, key: Any) -> tuple[Any, Any]:
    one, six, high = np.uint64(1), np.uint64(63), np.uint64(32)
    bits = one << (key >> np.uint64(8) & six) | one << (key >> np.uint64(20) & six)
    return (key >> high) * np.uint64(len(sieve)) >> high, bits


@compiled
def add(sieve: np.ndarray, key: Any) -> None:
    word, bits = _place(sieve, key)
    sieve[word] |= bits


@compiled
def add_all(sieve: np.ndarray, keys: np.ndarray) -> None:
    for key in keys:
        add(sieve, key)


@compiled
def passes(sieve: np.ndarray, key: Any) -> bool:
    word, bits = _place(sieve, key)
    return sieve[word] & bits == bits


@compiled
def find(sieve: np.ndarray, keys: np.ndarray, key: Any) -> int:
    """Its first place among the ascending keys that the sieve was made of, or -1."""
    if not passes(sieve, key):
        return -1
    place = np.searchsorted(keys, key)
    return place if place < len(keys) and keys[place] == key else -1  # pyright: ignore
