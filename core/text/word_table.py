"""A hash table from a word's bytes to its token ids.

Entries are only added, by one thread at a time. Readers take no lock: each heeds only the entries
that were complete when it began.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..compute.compiled import inlined, kernel
from ..compute.slicing import append

_LONGEST_WORD = 96
_MIXER = np.uint64(0x9E3779B97F4A7C15)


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


@inlined
def _hash(data: np.ndarray, start: int, stop: int) -> Any:
    code = np.uint64(0)
    for place in range(start, stop):
        code = (code + np.uint64(data[np.uint64(place)]) + np.uint64(1)) * _MIXER
    return np.int64(code >> np.uint64(32))


@inlined
def _find(table: WordTable, known: int, data: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    """The word's entry or -1, and the slot where the search ended."""
    slot = _hash(data, start, stop)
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


@inlined
def _are_equal(data: np.ndarray, edges: np.ndarray, one: int, other: int) -> bool:
    place, stop, shift = edges[one], edges[one + 1], edges[other] - edges[one]
    if edges[other + 1] - shift != stop:
        return False
    while place < stop and data[place] == data[place + shift]:
        place += 1
    return place == stop


@kernel
def look_up(
    table: WordTable, known: int, data: np.ndarray, edges: np.ndarray, entries: np.ndarray
) -> int:
    """Finds each word's entry, or -1. Returns how many have none."""
    misses = 0
    for word in range(len(entries)):
        entries[word] = entry = _find(table, known, data, edges[word], edges[word + 1])[0]
        misses += entry < 0
    return misses


@kernel
def number_missed(
    data: np.ndarray, edges: np.ndarray, entries: np.ndarray, slots: np.ndarray, missed: np.ndarray
) -> int:
    """Lists the distinct words with no entry in `missed`, and gives the nth the entry `~n`.

    Returns their number. `slots` is a power of two of zeros, more than there are misses.
    """
    distinct, mask = 0, len(slots) - 1
    for word in range(len(entries)):
        if entries[word] < 0:
            slot = _hash(data, edges[word], edges[word + 1]) & mask
            while slots[slot] and not _are_equal(data, edges, word, missed[slots[slot] - 1]):
                slot = (slot + 1) & mask
            if not slots[slot]:
                missed[distinct] = word
                slots[slot] = distinct = distinct + 1
            entries[word] = -slots[slot]
    return distinct


@kernel
def count_ids(table: WordTable, entries: np.ndarray, ends: np.ndarray) -> int:
    """How many `gather_ids` will find."""
    total = 0
    for entry in entries:
        if entry >= 0:
            total += table.ends[entry + 1, 1] - table.ends[entry, 1]
        else:
            total += ends[-entry] - ends[~entry]
    return int(total)


@kernel
def gather_ids(
    table: WordTable,
    entries: np.ndarray,
    firsts: np.ndarray,
    ids: np.ndarray,
    ends: np.ndarray,
    found: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Finds the texts' ids and offsets. The entry `~n` stands for row n of `ids` and `ends`."""
    table_ends, filled = table.ends[:, 1], 0
    for text in range(len(firsts) - 1):
        for entry in entries[firsts[text] : firsts[text + 1]]:
            if entry >= 0:
                filled = append(found, filled, table.ids, table_ends[entry], table_ends[entry + 1])
            else:
                filled = append(found, filled, ids, ends[~entry], ends[-entry])
        offsets[text + 1] = filled


@kernel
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
        word_start, id_start = table.ends[known, 0], table.ends[known, 1]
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
