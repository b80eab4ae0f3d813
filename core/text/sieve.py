"""A Bloom filter of hashes, which spares most of them a search."""

from typing import Any

import numpy as np

from ..compute.compiled import kernel
from ..compute.helpers import helper, hot_helper

_BITS_EACH = 32
_STEPS, _NEAR = 3, 4  # after so many guesses, a key is mostly within so many places
SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so no two hashes become one


def empty_sieve(hashes: int, memory: int) -> np.ndarray:
    """With little memory it only lets more through."""
    return np.zeros(min(hashes * _BITS_EACH // 64, memory // 8, 1 << 31) + 1, np.uint64)


def room_to_find(offsets: np.ndarray) -> np.ndarray:
    """For `find_all` on any one of these rows."""
    return np.empty((2, np.diff(offsets).max(initial=0)), np.int64)


@hot_helper
def spread(gram: Any) -> Any:
    """A document's first grams have low hashes. This one is again anywhere."""
    return gram * SPREAD


@hot_helper
def _place(sieve: np.ndarray, key: Any) -> tuple[Any, Any]:
    one, six, high = np.uint64(1), np.uint64(63), np.uint64(32)
    bits = one << (key >> np.uint64(8) & six) | one << (key >> np.uint64(20) & six)
    return (key >> high) * np.uint64(len(sieve)) >> high, bits


@hot_helper
def add(sieve: np.ndarray, key: Any) -> None:
    word, bits = _place(sieve, key)
    sieve[word] |= bits


@kernel
def add_all(sieve: np.ndarray, keys: np.ndarray) -> None:
    for key in keys:
        add(sieve, key)


@hot_helper
def passes(sieve: np.ndarray, key: Any) -> bool:
    word, bits = _place(sieve, key)
    return sieve[word] & bits == bits


@helper
def find(sieve: np.ndarray, keys: np.ndarray, key: Any) -> int:
    """Its first place among the ascending keys that the sieve was made of, or -1."""
    if not passes(sieve, key):
        return -1
    place = first_from(keys, key)
    return place if place < len(keys) and keys[place] == key else -1


@hot_helper
def sift(sieve: np.ndarray, grams: np.ndarray, numbers: np.ndarray) -> int:
    """Fills `numbers` with those of the grams that pass, and returns how many do."""
    for number in range(len(grams)):  # apart, so that no load waits for the one before
        numbers[number] = passes(sieve, spread(grams[number]))
    count = np.uint64(0)
    for number in range(len(grams)):
        has_passed, numbers[count] = numbers[number], number
        count += np.uint64(has_passed)
    return np.int64(count)  # pyright: ignore


@helper
def find_all(sieve: np.ndarray, keys: np.ndarray, grams: np.ndarray, found: np.ndarray) -> int:
    """Fills two rows with the numbers of the grams that are among the keys, and their places.

    All take each step together, and so wait for the memory together. Returns how many there are.
    """
    numbers, places, count = found[0], found[1], 0
    passed = sift(sieve, grams, numbers) if len(keys) else 0
    for step in range(_STEPS):
        for n in range(passed):
            places[n] = _nearer(keys, spread(grams[np.uint64(numbers[n])]), places[n] * (step > 0))
    for n in range(passed):
        key = spread(grams[np.uint64(numbers[n])])
        place = _settled(keys, key, places[n])
        numbers[np.uint64(count)], places[np.uint64(count)] = numbers[n], place
        count += place < len(keys) and keys[np.uint64(place)] == key
    return count


@hot_helper
def first_from(keys: np.ndarray, key: Any) -> int:
    """`np.searchsorted` for hashes, whose value says about where they are."""
    place = 0
    for _ in range(_STEPS if len(keys) else 0):
        place = _nearer(keys, key, place)
    return _settled(keys, key, place)


@hot_helper
def _nearer(keys: np.ndarray, key: Any, place: int) -> Any:
    one = np.uint64(1)
    distance = np.int64(key >> one) - np.int64(keys[np.uint64(place)] >> one)
    return min(max(place + np.int64(distance * (len(keys) / 2.0**63)), 0), len(keys) - 1)


@hot_helper
def _settled(keys: np.ndarray, key: Any, place: int) -> int:
    if _NEAR <= place <= len(keys) - _NEAR:  # counting needs no branch, which would mislead
        first = place = place - _NEAR
        for n in range(2 * _NEAR):
            place += keys[np.uint64(first + n)] < key
    while place > 0 and keys[np.uint64(place - 1)] >= key:
        place -= 1
    while place < len(keys) and keys[np.uint64(place)] < key:
        place += 1
    return place
