"""A hash table from a word's bytes to its token ids.

Entries are only added, by one thread at a time. Readers take no lock: each heeds only the entries
that were complete when it began.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..compiled import inlined, kernel
from .slicing import append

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
def _find(table: WordTable, known: int, data: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    """The word's entry or -1, and the slot where the search ended."""
    code = np.uint64(0)
    for place in range(start, stop):
        code = (code + np.uint64(data[np.uint64(place)]) + np.uint64(1)) * _MIXER
    slot: Any = np.int64(code >> np.uint64(32))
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


@kernel
def split_words(
    data: np.ndarray,
    offsets: np.ndarray,
    whole: np.ndarray,
    kinds: np.ndarray,
    cuts: np.ndarray,
    edges: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """Finds all words' edges, and each text's first word. A text marked `whole` is one word."""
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


@kernel
def look_up(
    table: WordTable, known: int, data: np.ndarray, edges: np.ndarray, entries: np.ndarray
) -> int:
    """Finds each word's entry, or -1. Returns the number of ids that those entries hold."""
    total = 0
    for word in range(len(entries)):
        entries[word] = entry = _find(table, known, data, edges[word], edges[word + 1])[0]
        if entry >= 0:
            total += table.ends[entry + 1, 1] - table.ends[entry, 1]
    return total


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
