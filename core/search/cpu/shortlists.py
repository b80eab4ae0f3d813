"""Each row's likely targets by rough scores. Only those that stay to the end are scored truly.

Most targets that enter a top-K leave it again, and a true score costs as much as thirty rough ones.
Any threads may note any pairs, in any order and more than once, and the outcome is the same.
"""

from typing import NamedTuple, Self

import numpy as np

from ...compute.compiled import compiled, inlined, kernel
from ..join import TopK
from .codes import ROUNDING, SLACK, Coded, half_product
from .lanes import LANES, equal_to, prefetch, try_lock, unlock
from .sort_keys import EMPTY, merge_sorted, sort_key
from .top_k import cut_off

_CACHE_LINE = 64


def shortlist_length(k: int) -> int:
    return min(max(-(-3 * k // LANES), 2), 12) * LANES


class Shortlists(NamedTuple):
    """Targets are rows of the same table. A bound is a rough score with its slack added."""

    places: np.ndarray  # then -1
    bounds: np.ndarray
    counts: np.ndarray
    locks: np.ndarray
    floors: np.ndarray  # no target with a lower bound is wanted

    @classmethod
    def empty(cls, rows: int, k: int) -> Self:
        shape = rows, shortlist_length(k)
        places, bounds = np.full(shape, -1, np.int32), np.empty(shape, np.float32)
        counts, locks = np.zeros((2, rows), np.int32)
        return cls(places, bounds, counts, locks, np.empty(rows, np.float32))


class Held(NamedTuple):
    """The rows of a table."""

    coded: Coded
    ids: np.ndarray
    groups: np.ndarray
    ceilings: np.ndarray
    top: TopK  # an empty slot's score is just below the least that the row wants
    shortlists: Shortlists


class Scratch(NamedTuple):
    lowest: np.ndarray
    keys: np.ndarray


@compiled
def scratch_for(held: Held) -> Scratch:
    length = held.shortlists.places.shape[1]
    return Scratch(np.empty(length, np.float32), np.empty((2, length), np.int64))


@inlined
def gap_of(coded: Coded, row: int) -> np.float32:
    """For `lowered`. A difference has √2 times the error of one score, and alike vectors round
    alike, which lifts their product by a twelfth for each dimension."""
    return np.float32(1.5 * SLACK + coded.codes.shape[1] / 12) * coded.steps[row]


@inlined
def lowered(bound: np.float32, gap: np.float32, other_step: np.float32) -> np.float32:
    """A pair whose own bound is below this is surely the worse one."""
    return bound - gap * other_step - np.float32(2) * ROUNDING


@inlined
def note(held: Held, row: int, place: int, bound: float, scratch: Scratch) -> float:
    """Returns the row's floor afterwards."""
    places, bounds, counts, locks, floors = held.shortlists
    length, known = places.shape[1], 0
    while not try_lock(locks, row):
        pass
    for start in range(row * length, (row + 1) * length, LANES):
        known |= equal_to(places, start, place)
    own = np.uint64(row)  # so that no index is checked for being negative
    count = np.uint64(counts[own])
    places[own, count], bounds[own, count] = -1 if known else place, bound
    counts[own] += known == 0
    if counts[own] == length:
        _make_room(held, row, scratch)
    floor = floors[own]
    unlock(locks, row)
    return floor


@compiled
def settle_rows(held: Held, start: int, stop: int) -> None:
    """Nothing else may touch the table meanwhile, except to settle other rows."""
    scratch, counts = scratch_for(held), held.shortlists.counts
    rows = start + np.flatnonzero(counts[start:stop])
    for turn in range(len(rows) + 1):
        if turn < len(rows):  # its vectors arrive while the row before it is scored
            _thin(held, rows[turn], scratch.lowest)
            _fetch_targets(held, rows[turn])
        if turn:
            _settle(held, rows[turn - 1], scratch.keys)


@kernel
def _make_room(held: Held, row: int, scratch: Scratch) -> None:
    _thin(held, row, scratch.lowest)
    if 4 * held.shortlists.counts[row] > 3 * len(scratch.lowest):
        _fetch_targets(held, row)
        _settle(held, row, scratch.keys)


@kernel
def _thin(held: Held, row: int, lowest: np.ndarray) -> None:
    """Drops the targets that K others surely beat."""
    lists, steps, k = held.shortlists, held.coded.steps, held.top.ids.shape[1]
    places, bounds, count = lists.places[row], lists.bounds[row], lists.counts[row]
    floor = lists.floors[row]
    if count > k:
        gap, ceiling = gap_of(held.coded, row), held.ceilings[row]
        for n in range(count):
            lowest[n] = steps[np.uint32(places[n])]
        for n in range(len(lowest)):
            lower = lowered(bounds[n], gap, lowest[n])
            lowest[n] = lower if (bounds[n] <= ceiling) & (places[n] >= 0) else np.float32(-np.inf)
        floor = max(floor, cut_off(lowest, k, np.float32(2))[0])
    kept = np.uint32(0)
    for n in range(count):
        place, bound = places[n], bounds[n]
        places[kept], bounds[kept] = place, bound
        kept = np.uint32(kept + (bound >= floor))
    for n in range(kept, count):
        places[n] = -1
    lists.counts[row], lists.floors[row] = kept, floor


@kernel
def _fetch_targets(held: Held, row: int) -> None:
    for place in held.shortlists.places[row, : held.shortlists.counts[row]]:
        prefetch_row(held.coded.bits, place)
        prefetch(held.ids, place)
        prefetch(held.coded.inverse_lengths, place)


@kernel
def _settle(held: Held, row: int, keys: np.ndarray) -> None:
    """Scores the shortlist truly, and empties it into the top-K."""
    lists, coded, top = held.shortlists, held.coded, held.top
    places, own, least, taken = lists.places[row], coded.bits[row], top.scores[row, -1], 0
    for n in range(lists.counts[row]):
        place, places[n] = np.uint32(places[n]), -1
        score = half_product(own, coded.bits[place])
        score *= coded.inverse_lengths[row] * coded.inverse_lengths[place]
        if score <= held.ceilings[row]:
            keys[0, taken] = sort_key(score, held.ids[place])
            taken += score >= least
        elif (score, -held.ids[place]) > (top.copy_scores[row], -top.copies[row]):
            top.copies[row], top.copy_scores[row] = held.ids[place], score
    _sort_distinct(keys[0], keys[1], taken)
    merge_sorted(top.ids[row], top.scores[row], keys[1], keys[0], taken)
    lists.counts[row], lists.floors[row] = 0, max(lists.floors[row], top.scores[row, -1])


@inlined
def _sort_distinct(keys: np.ndarray, ordered: np.ndarray, count: int) -> None:
    """By counting the lower ones, which has no branch and takes many at a time."""
    padded = count + -count % LANES
    for n in range(count, padded):
        keys[n] = EMPTY
    for n in range(count):
        key, rank = keys[n], np.uint64(0)
        for other in range(padded):
            rank += np.uint64(keys[other] < key)
        ordered[rank] = key


@inlined
def prefetch_row(array: np.ndarray, row: int) -> None:
    width = array.shape[1]
    for place in range(0, width, _CACHE_LINE // array.itemsize):
        prefetch(array, row * width + place)
