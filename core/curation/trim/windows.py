"""A window is `--min-words` words in a row, with the signs between them.

Its anchor is the lowest hash among its shorter runs of words. Equal windows have equal anchors, and
neighbours mostly share theirs. So a few anchors rule out most windows, and never a repeated one.
"""

import mmap
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ....storage.ragged import Ragged
from ...compute.bundles import Bundle
from ...compute.compiled import kernel
from ...compute.helpers import helper, hot_helper
from ...compute.slicing import frozen
from ...text import sieve
from ...text.characters import Folding, folding
from ...text.signs import read_signs
from ...text.words import Words, read_words, room_for, word_hash

_STEP, _MIX = np.uint64(0xD6E8FEB86659FD93), np.uint64(0xBF58476D1CE4E5B9)
_PLAIN = np.isin(np.arange(256), list(b' \n,_"'))  # bytes that are never a sign


def blank(kind: DTypeLike, *shape: int) -> np.ndarray:
    """Of which little will be filled. On the heap, the rest would in time take memory too."""
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    return np.ndarray(shape, kind, mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE))


class Room(Bundle):
    """For one text. Only what is filled takes memory."""

    fold: Folding
    words: Words
    signs: np.ndarray  # a hash of those before each word
    hashes: np.ndarray  # of each word, with those signs
    runs: np.ndarray  # a hash of the words from each one on
    starts: np.ndarray  # of the windows that may be repeats

    @classmethod
    def of(cls, longest: int) -> Self:
        words = Words(
            *(blank(one.dtype, *one.shape) for one in room_for(longest).members().values())
        )
        runs, starts = (blank(kind, len(words.hashes)) for kind in (np.uint64, np.int32))
        return cls(folding(), words, words.mends, words.hashes, runs, starts)


def anchors_of(texts: Ragged, size: int) -> Ragged:
    keys, ends = blank(np.uint64, 2 * len(texts.values)), np.zeros(len(texts) + 1, np.int64)
    room = Room.of(int(texts.lengths.max()))
    _anchors(frozen(texts.values), frozen(texts.offsets), size, room, keys, ends)
    return Ragged(keys[: ends[-1]].copy(), ends)


def windows_of(texts: Ragged, documents: np.ndarray, size: int, shared: np.ndarray) -> np.ndarray:
    """Rows of a key and a place, for each window whose anchor passes the sieve `shared`."""
    found, room = blank(np.int64, 2 * len(texts.values), 2), Room.of(int(texts.lengths.max()))
    values, offsets = frozen(texts.values), frozen(texts.offsets)
    return found[: _windows(values, offsets, documents, size, shared, room, found)].copy()


@hot_helper
def place_of(document: int, byte: int) -> int:
    """Ascending in the order of the corpus. It is never 0, which stands for no place."""
    return (document + 1) << 32 | byte


@hot_helper
def located(place: int) -> tuple[int, int]:
    return (place >> 32) - 1, place & 0xFFFFFFFF


@kernel
def _anchors(
    values: np.ndarray,
    offsets: np.ndarray,
    size: int,
    room: Room,
    keys: np.ndarray,
    ends: np.ndarray,
) -> None:
    filled = 0
    for row in range(len(offsets) - 1):
        count, lowest = read_text(values[offsets[row] : offsets[row + 1]], room), -1
        reach = _hash_short_runs(room, count, size)
        for window in range(count - size + 1):
            before, lowest = lowest, _lowest(room.runs, window, window + reach, lowest)
            if lowest != before:
                keys[filled] = key = sieve.spread(room.runs[lowest])
                # Two in a row say that a text repeats itself, and a million say no more.
                filled += filled < ends[row] + 2 or not keys[filled - 1] == keys[filled - 2] == key
        ends[row + 1] = filled


@kernel
def _windows(
    values: np.ndarray,
    offsets: np.ndarray,
    documents: np.ndarray,
    size: int,
    shared: np.ndarray,
    room: Room,
    found: np.ndarray,
) -> int:
    filled = 0
    for row in range(len(documents)):
        count = read_text(values[offsets[row] : offsets[row + 1]], room)
        for n in range(hash_windows(room, count, size, shared)):
            found[filled, 0] = sieve.spread(room.runs[n])
            found[filled, 1] = place_of(documents[row], room.words.places[room.starts[n], 0])
            filled += 1
    return filled


@helper
def read_text(text: np.ndarray, room: Room) -> int:
    """Returns the number of its words."""
    room.words.edges[0] = 0
    count = read_words(text, room.fold, room.words, 0)
    _hash_words(text, room, count)
    return count


@hot_helper
def _hash_words(text: np.ndarray, room: Room, count: int) -> None:
    places, start = room.words.places, len(text)
    for word in range(count):
        place, stop, signs = start, places[word, 0], np.uint64(0)
        while place < stop and _PLAIN[text[np.uint64(place)]]:
            place += 1
        if place < stop:
            signs = read_signs(text, start, stop, room.fold)[0] * _MIX
        room.signs[word], room.hashes[word] = signs, word_hash(room.words, word) + signs
        start = places[word, 1]


@helper
def hash_windows(room: Room, count: int, size: int, shared: np.ndarray) -> int:
    """Fills `starts` and `runs` for those whose anchor is shared, and returns how many they are."""
    reach, lowest, found, passes = _hash_short_runs(room, count, size), -1, 0, False
    for window in range(count - size + 1):
        before, lowest = lowest, _lowest(room.runs, window, window + reach, lowest)
        if lowest != before:
            passes = sieve.passes(shared, sieve.spread(room.runs[lowest]))
        room.starts[found] = window
        found += passes
    _hash_runs(room, count, size)
    for n in range(found):
        room.runs[n] = room.runs[room.starts[n]]
    return found


@helper
def _hash_short_runs(room: Room, count: int, size: int) -> int:
    """Returns how many a window has. Shorter ones make fewer anchors, and more shared by chance."""
    length = max(2 * size // 5, 3)
    _hash_runs(room, count, length)
    return size - length + 1


@hot_helper
def _hash_runs(room: Room, count: int, length: int) -> None:
    """Without the signs before a run's first word."""
    rolling, oldest = np.uint64(0), np.uint64(1)
    for word in range(min(length - 1, count)):
        rolling, oldest = rolling * _STEP + room.hashes[word], oldest * _STEP
    for word in range(count - length + 1):
        rolling = rolling * _STEP + room.hashes[np.uint64(word + length - 1)]
        value = rolling - oldest * room.signs[word]
        room.runs[word] = (value ^ value >> np.uint64(32)) * _MIX
        rolling -= oldest * room.hashes[word]


@hot_helper
def _lowest(runs: np.ndarray, start: int, stop: int, before: Any) -> int:
    """The last of the lowest. `before` is the answer for the range that starts one earlier."""
    if before >= start:
        return stop - 1 if runs[np.uint64(stop - 1)] <= runs[np.uint64(before)] else before
    lowest, least = start, runs[start]
    for n in range(start + 1, stop):
        value = runs[np.uint64(n)]
        lowest, least = n if value <= least else lowest, min(value, least)
    return lowest
