"""What two texts share, by their very words. Hashes only say where to look."""

from typing import Any

import numpy as np

from ....storage.ragged import Ragged
from ...retrieval.compiled import inlined, kernel
from ..kernels import compiled
from .words import Folding, Words, eight_letters, folding, read_grams, room_for


def exact_shares(texts: Ragged, holders: Ragged, holder_of: np.ndarray) -> np.ndarray:
    """The share of each text's grams that its holder has. One holder's texts should be together."""
    rooms = (room_for(int(one.lengths.max())) for one in (texts, holders))
    ragged = texts.values, texts.offsets, holders.values, holders.offsets
    return _shares(*ragged, holder_of, folding(), *rooms)


def shared_words(text: bytes, other: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each word's first byte, its end, and whether it is in a gram that the other text has."""
    words, arrays = (
        room_for(len(text), True),
        [np.frombuffer(one, np.uint8) for one in (text, other)],
    )
    marks = _marks(*arrays, folding(), words, room_for(len(other)))
    return words.places[: len(marks), 0], words.places[: len(marks), 1], marks


@inlined
def _slot(table: np.ndarray, held: Words, held_size: int, own: Words, size: int, gram: int) -> Any:
    """Where the table of the grams of `held` has this gram of `own`, or else would put it."""
    start, stop = own.edges[np.uint64(gram)], own.edges[np.uint64(gram + size)]
    value, mask = own.hashes[np.uint64(gram)], np.uint64(len(table) - 1)
    slot = value & mask
    while table[slot] >= 0:
        other = np.uint64(table[slot])
        if held.hashes[other] == value:
            theirs, place = held.edges[other], start
            end = held.edges[other + np.uint64(held_size)]
            differences = (end - theirs) ^ (stop - start)
            while place < stop and not differences:
                mine = eight_letters(own.letters, place, stop)
                differences = mine ^ eight_letters(held.letters, theirs, end)
                place, theirs = place + np.uint64(8), theirs + np.uint64(8)
            if not differences:
                break
        slot = (slot + np.uint64(1)) & mask
    return slot


@compiled
def _empty_table(grams: int) -> np.ndarray:
    slots = 4
    while slots < 3 * grams:
        slots *= 2
    return np.full(slots, -1, np.int32)


@kernel
def _enter(table: np.ndarray, words: Words, count: int, size: int, is_first: np.ndarray) -> None:
    for gram in range(count):
        slot = _slot(table, words, size, words, size, gram)
        is_first[gram], table[slot] = table[slot] < 0, gram


@kernel
def _look_up(
    table: np.ndarray, held: Words, held_size: int, own: Words, size: int, found: np.ndarray
) -> None:
    for gram in range(len(found)):
        found[gram] = table[_slot(table, held, held_size, own, size, gram)] >= 0


@compiled
def _indexed(text: np.ndarray, fold: Folding, words: Words) -> tuple[np.ndarray, int, np.ndarray]:
    """The table of a text's grams, the words in each, and which are no repeats."""
    count, size = read_grams(text, fold, words)
    table, is_first = _empty_table(count), np.empty(count, np.bool_)
    _enter(table, words, count, size, is_first)
    return table, size, is_first


@compiled
def _shares(
    texts: np.ndarray,
    offsets: np.ndarray,
    holders: np.ndarray,
    holder_offsets: np.ndarray,
    holder_of: np.ndarray,
    fold: Folding,
    own: Words,
    held: Words,
) -> np.ndarray:
    shares, table, held_size = np.empty(len(holder_of)), np.empty(0, np.int32), 0
    for row, holder in enumerate(holder_of):
        if row == 0 or holder != holder_of[row - 1]:
            text = holders[holder_offsets[holder] : holder_offsets[holder + 1]]
            table, held_size, _ = _indexed(text, fold, held)
        _, size, is_first = _indexed(texts[offsets[row] : offsets[row + 1]], fold, own)
        found = np.empty_like(is_first)
        _look_up(table, held, held_size, own, size, found)
        shares[row] = (found & is_first).sum() / is_first.sum()
    return shares


@compiled
def _marks(
    text: np.ndarray, other: np.ndarray, fold: Folding, own: Words, held: Words
) -> np.ndarray:
    table, held_size, _ = _indexed(other, fold, held)
    count, size = read_grams(text, fold, own)
    found, marks = np.empty(count, np.bool_), np.zeros(count + size - 1, np.bool_)
    _look_up(table, held, held_size, own, size, found)
    for gram in np.flatnonzero(found):
        marks[gram : gram + size] = True
    return marks
