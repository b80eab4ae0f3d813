"""Where in a text an item may stand: at a few of its runs of letters that other items lack."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..compute.compiled import compiled, inlined, kernel
from ..text import sieve
from .letters import Letters, starts_with_digit

RUN = 20  # letters, which is about four words
_MOST_ANCHORS = 6  # of a piece
_STEP = np.uint64(0x9E3779B97F4A7C15)
_OLDEST = np.uint64(pow(int(_STEP), RUN, 1 << 64))
_PUNCTUATION = np.isin(np.arange(256), list(b" \t\r\n,;:"))


class Anchors(NamedTuple):
    bits: np.ndarray
    keys: np.ndarray  # ascending
    items: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, items: np.ndarray) -> Self:
        order = np.argsort(keys, kind="stable")
        bits = sieve.empty_sieve(2 * len(keys), 1 << 30)
        sieve.add_all(bits, keys := keys[order])
        return cls(bits, keys, items[order].astype(np.int64))


@inlined
def _mixed(value: Any) -> Any:
    return (value ^ value >> np.uint64(29)) * _STEP


@inlined
def _rolled(value: Any, letters: np.ndarray, start: Any, place: Any) -> Any:
    """The hash of the run that ends at `place`, from that of the run before."""
    value = value * _STEP + letters[np.uint64(place)]
    return value - _OLDEST * letters[np.uint64(place - RUN)] if place - start >= RUN else value


@kernel
def _key(letters: np.ndarray, start: int, stop: int) -> Any:
    value = np.uint64(0)
    for place in range(start, stop):
        value = value * _STEP + letters[place]
    return _mixed(value)


@compiled
def count_holders(
    letters: np.ndarray, edges: np.ndarray, owners: np.ndarray, benchmarks: np.ndarray
) -> np.ndarray:
    """For the run that starts at each letter, how many items of its benchmark hold it.

    A shorter piece is one run. The pieces whose owner is -1 repeat another item's.
    """
    size = np.uint64(3 * len(letters) // 2 + 1)
    table = np.zeros((size, 3), np.uint32)  # a key's mark, its last holder and their count
    found = np.full(len(letters), -1, np.int32)
    for piece, owner in enumerate(owners):
        start, stop, rolling = edges[piece], edges[piece + 1], np.uint64(0)
        for place in range(start, stop):
            rolling = _rolled(rolling, letters, start, place)
            if place - start < RUN - 1 and place < stop - 1:
                continue
            key = _mixed(_mixed(rolling) + np.uint64(benchmarks[piece]))
            slot, mark = (
                (key >> np.uint64(32)) * size >> np.uint64(32),
                np.uint32(key) | np.uint32(1),
            )
            while table[slot, 0] and table[slot, 0] != mark:
                slot = slot + np.uint64(1) if slot + np.uint64(1) < size else np.uint64(0)
            table[slot, 0], found[max(place - RUN + 1, start)] = mark, slot
            if owner >= 0 and table[slot, 1] != owner + 1:
                table[slot, 1], table[slot, 2] = owner + 1, table[slot, 2] + 1
    for place, at in enumerate(found):
        found[place] = max(table[at, 2], 1) if at >= 0 else 0
    return found


@compiled
def rarest_runs(letters: np.ndarray, edges: np.ndarray, holders: np.ndarray) -> Any:
    """A few from all over each piece: their pieces, keys and holders."""
    room = _MOST_ANCHORS * len(edges)
    pieces, keys, rarity = (
        np.empty(room, np.int64),
        np.empty(room, np.uint64),
        np.empty(room, np.int64),
    )
    count = 0
    for piece in range(len(edges) - 1):
        runs = edges[piece + 1] - edges[piece] - RUN + 1
        sections = min(_MOST_ANCHORS, (runs + RUN - 1) // RUN)
        for section in range(sections):
            start, stop = (
                (edges[piece] + runs * section // sections),
                edges[piece] + runs * (section + 1) // sections,
            )
            best = (start + stop) // 2
            for place in range(start, stop):
                best = place if holders[place] < holders[best] else best
            pieces[count], keys[count], rarity[count] = (
                piece,
                _key(letters, best, best + RUN),
                holders[best],
            )
            count += 1
    return pieces[:count], keys[:count], rarity[:count]


@kernel
def pair_key(text: Letters, word: int, raw: np.ndarray) -> Any:
    """Of a word and the one before, for an item too terse for a run. Tables are full of numbers, so
    between two of those the sign counts."""
    key = _mixed(text.stems[word - 1] * _STEP + text.stems[word])
    if starts_with_digit(text, word) and starts_with_digit(text, word - 1):
        for place in range(text.places[word - 1, 1], text.places[word, 0]):
            if not _PUNCTUATION[raw[place]]:
                return _mixed(key + raw[place])
    return key


@compiled
def find_anchors(text: Letters, values: np.ndarray, offsets: np.ndarray, anchors: Anchors) -> Any:
    """Rows of a text, an item and a letter."""
    found = np.empty((1 << 16, 3), np.int64)
    count = _find(text, values, offsets, anchors, found)
    if count > len(found):
        found = np.empty((count, 3), np.int64)
        _find(text, values, offsets, anchors, found)
    return found[:count]


@kernel
def _find(
    text: Letters, values: np.ndarray, offsets: np.ndarray, anchors: Anchors, found: np.ndarray
) -> int:
    letters, count = text.letters, np.int64(0)
    for row in range(len(offsets) - 1):
        first, end = text.firsts[row], text.firsts[row + 1]
        start, rolling = text.edges[first], np.uint64(0)
        for place in range(start, text.edges[end]):
            rolling = _rolled(rolling, letters, start, place)
            if sieve.passes(anchors.bits, _mixed(rolling)):
                count = _note(anchors, _mixed(rolling), row, place - RUN // 2, found, count)
        raw = values[offsets[row] : offsets[row + 1]]
        for word in range(first + 1, end):
            key = pair_key(text, word, raw)
            if sieve.passes(anchors.bits, key):
                count = _note(anchors, key, row, text.edges[word], found, count)
    return count  # pyright: ignore


@kernel
def _note(anchors: Anchors, key: Any, row: int, letter: int, found: np.ndarray, count: Any) -> Any:
    place = sieve.first_from(anchors.keys, key)
    while place < len(anchors.keys) and anchors.keys[place] == key:
        if count < len(found):
            found[count, 0], found[count, 1], found[count, 2] = row, anchors.items[place], letter
        place, count = place + 1, count + 1
    return count
