"""A hash table from a word's bytes to its token ids.

Entries are only added, by one thread at a time. Readers take no lock: each heeds only the entries
that were complete when it began.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit

from .slicing import append

_LONGEST_WORD = 96


class WordTable(NamedTuple):
    slots: np.ndarray  # an entry's number plus one, or 0
    ends: np.ndarray  # row n + 1: where entry n ends in `words`, and in `ids`
    words: np.ndarray
    ids: np.ndarray

    @classmethod
    def empty(cls, entries: int) -> Self:
        """`entries` is a power of two. Each takes 48 bytes."""
        slots, ends = np.zeros(2 * entries, np.int32), np.zeros((entries + 1, 2), np.int32)
        return cls(slots, ends, np.empty(16 * entries, np.uint8), np.empty(4 * entries, np.int32))


@njit(inline="always")
def _find(table: WordTable, known: int, data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The word's entry or -1, and the slot where the search ended."""
    code = np.uint64(0)
    for place in range(start, stop):
        code = (code + np.uint64(data[np.uint64(place)]) + np.uint64(1)) * np.uint64(
            0x9E3779B97F4A7C15
        )
    slot = np.int64(code >> np.uint64(32))
    while True:
        slot &= len(table.slots) - 1
        entry = table.slots[slot] - 1
        if entry < 0 or entry >= known:
            return -1, slot
        shift, place = table.ends[entry, 0] - start, start
        if table.ends[entry + 1, 0] - shift == stop:
            while place < stop and table.words[np.uint64(place + shift)] == data[np.uint64(place)]:
                place += 1
            if place == stop:
                return entry, slot
        slot += 1


@njit(nogil=True, cache=True)
def split_words(
    data: np.ndarray, offsets: np.ndarray, whole: np.ndarray, kinds: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges of all words, and each text's first word. Texts marked `whole` are one word."""
    edges, firsts = np.empty(len(data) + 1, np.int64), np.empty(len(offsets), np.int64)
    count = 0
    for text in range(len(whole)):
        start, stop, firsts[text] = offsets[text], offsets[text + 1], count
        edges[count] = start
        count += stop > start
        if stop - start > 2 and not whole[text]:
            triple = kinds[data[start]] * 8 + kinds[data[start + 1]]
            for place in range(start + 1, stop - 1):
                triple = (triple * 8 + kinds[data[np.uint64(place + 1)]]) & 511
                edges[np.uint64(count)] = place
                count += cuts[np.uint64(triple)]
    edges[count], firsts[-1] = len(data), count
    return edges[: count + 1], firsts


@njit(nogil=True, cache=True)
def look_up(table: WordTable, known: int, data: np.ndarray, edges: np.ndarray) -> np.ndarray:
    entries = np.empty(len(edges) - 1, np.int32)
    for word in range(len(entries)):
        entries[word] = _find(table, known, data, edges[word], edges[word + 1])[0]
    return entries


@njit(nogil=True, cache=True)
def gather_ids(
    table: WordTable, entries: np.ndarray, firsts: np.ndarray, ids: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and offsets of the texts. The entry `~n` stands for row n of `ids` and `ends`."""
    total, table_ends, table_ids = 0, table.ends[:, 1], table.ids
    for entry in entries:
        total += (
            table_ends[entry + 1] - table_ends[entry] if entry >= 0 else ends[-entry] - ends[~entry]
        )
    found, offsets, filled = np.empty(total, np.int32), np.zeros(len(firsts), np.int64), 0
    for text in range(len(firsts) - 1):
        for entry in entries[firsts[text] : firsts[text + 1]]:
            if entry >= 0:
                filled = append(found, filled, table_ids, table_ends[entry], table_ends[entry + 1])
            else:
                filled = append(found, filled, ids, ends[~entry], ends[-entry])
        offsets[text + 1] = filled
    return found, offsets


@njit(nogil=True, cache=True)
def add_words(
    table: WordTable,
    known: int,
    data: np.ndarray,
    edges: np.ndarray,
    ids: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Returns the number of entries afterwards, or -1 if the table is full."""
    for word in range(len(edges) - 1):
        start, stop = edges[word], edges[word + 1]
        if stop - start > _LONGEST_WORD:
            continue
        entry, slot = _find(table, known, data, start, stop)
        if entry >= 0:
            continue
        word_start, id_start = table.ends[known]
        if (
            known + 1 == len(table.ends)
            or word_start + stop - start > len(table.words)
            or id_start + ends[word + 1] - ends[word] > len(table.ids)
        ):
            return -1
        known += 1
        table.ends[known, 0] = append(table.words, word_start, data, start, stop)
        table.ends[known, 1] = append(table.ids, id_start, ids, ends[word], ends[word + 1])
        table.slots[slot] = known
    return known
