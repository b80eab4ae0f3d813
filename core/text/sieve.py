"""A Bloom filter of hashes, which spares most of them a search."""

from typing import Any

import numpy as np

from ..compute.compiled import inlined, kernel

_BITS_EACH = 32
SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so no two hashes become one


def empty_sieve(hashes: int, memory: int) -> np.ndarray:
    """With little memory it only lets more through."""
    return np.zeros(min(hashes * _BITS_EACH // 64, memory // 8, 1 << 31) + 1, np.uint64)


@inlined
def spread(gram: Any) -> Any:
    """A document's first grams have low hashes. This one is again anywhere."""
    return gram * SPREAD


@inlined
def _place(sieve: np.ndarray, key: Any) -> tuple[Any, Any]:
    one, six, high = np.uint64(1), np.uint64(63), np.uint64(32)
    bits = one << (key >> np.uint64(8) & six) | one << (key >> np.uint64(20) & six)
    return (key >> high) * np.uint64(len(sieve)) >> high, bits


@inlined
def add(sieve: np.ndarray, key: Any) -> None:
    word, bits = _place(sieve, key)
    sieve[word] |= bits


@kernel
def add_all(sieve: np.ndarray, keys: np.ndarray) -> None:
    for key in keys:
        add(sieve, key)


@inlined
def passes(sieve: np.ndarray, key: Any) -> bool:
    word, bits = _place(sieve, key)
    return sieve[word] & bits == bits


@inlined
def find(sieve: np.ndarray, keys: np.ndarray, key: Any) -> int:
    """Its first place among the ascending keys that the sieve was made of, or -1."""
    if not passes(sieve, key):
        return -1
    place = first_from(keys, key)
    return place if place < len(keys) and keys[place] == key else -1


@kernel
def first_from(keys: np.ndarray, key: Any) -> int:
    """`np.searchsorted` for hashes, whose value says about where they are."""
    place, density = 0, len(keys) / 2.0**64
    for _ in range(3 if len(keys) else 0):
        step = (np.float64(key) - np.float64(keys[place])) * density
        place = min(max(place + int(step), 0), len(keys) - 1)
    while place > 0 and keys[place - 1] >= key:
        place -= 1
    while place < len(keys) and keys[place] < key:
        place += 1
    return place
