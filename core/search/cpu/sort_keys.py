"""A score and an id as one integer, lowest for the best, so that a sort also breaks ties by id."""

import numpy as np

from ...compute.compiled import kernel
from ..join import ID_BITS

EMPTY = np.iinfo(np.int64).max


@kernel
def sort_key(score: float, target: int) -> int:
    """The bits of a float32 below 2, without its sign, are a 30-bit number in the same order."""
    size = np.int64(np.float32(abs(score)).view(np.int32))
    return EMPTY if target < 0 else int(-size if score > 0 else size) << ID_BITS | target


@kernel
def id_of(key: int) -> int:
    return key & (1 << ID_BITS) - 1


@kernel
def score_of(key: int) -> np.float32:
    size = np.int32(abs(key >> ID_BITS)).view(np.float32)
    return -size if key >> ID_BITS > 0 else size


@kernel
def merge_waiting(ids: np.ndarray, scores: np.ndarray, halves: np.ndarray, count: int) -> None:
    """`halves[0]` starts with `count` keys, in any order, that may repeat or be in the row."""
    side = _sort(halves, count)
    merge_sorted(ids, scores, halves[side], halves[1 - side], count)


@kernel
def merge_sorted(
    ids: np.ndarray, scores: np.ndarray, keys: np.ndarray, places: np.ndarray, count: int
) -> None:
    """The same for keys that ascend. It overwrites them, and `places`."""
    place = taken = 0
    for key in keys[:count]:
        while place + taken < len(ids) and sort_key(scores[place], ids[place]) < key:
            place += 1
        if place + taken == len(ids):
            break
        if sort_key(scores[place], ids[place]) != key and not (taken and keys[taken - 1] == key):
            keys[taken], places[taken] = key, place + taken
            taken += 1
    stop = len(ids)
    for number in range(taken - 1, -1, -1):
        for slot in range(stop - 1, places[number], -1):
            ids[slot], scores[slot] = ids[slot - number - 1], scores[slot - number - 1]
        stop = places[number]
        ids[stop], scores[stop] = id_of(keys[number]), score_of(keys[number])


@kernel
def _sort(halves: np.ndarray, count: int) -> int:
    """A merge sort. Returns the half that holds them afterwards."""
    side, width = 0, 1
    while width < count:
        source, merged = halves[side], halves[1 - side]
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for place in range(start, stop):
                one = source[left] if left < middle else EMPTY
                other = source[right] if right < stop else EMPTY
                merged[place] = min(one, other)
                left, right = left + (one <= other), right + (one > other)
        side, width = 1 - side, 2 * width
    return side
