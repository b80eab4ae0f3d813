"""What two texts share, by their very words. Hashes only say where to look."""

from typing import Any

import numpy as np

from ....storage.ragged import Ragged
from ..kernels import compiled
from .words import Folding, Words, folding, read_grams, room_for


def exact_shares(texts: Ragged, holders: Ragged, holder_of: np.ndarray) -> np.ndarray:
    """The share of each text's grams that its holder has. One holder's texts should be together."""
    rooms = (room_for(int(one.lengths.max())) for one in (texts, holders))
    ragged = texts.values, texts.offsets, holders.values, holders.offsets
    return _shares(*ragged, holder_of, folding(), *rooms)


def shared_words(text: bytes, other: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each word's first byte, its end, and whether it is in a gram that the other text has."""
    words, arrays = room_for(len(text)), [np.frombuffer(one, np.uint8) for one in (text, other)]
    marks = _marks(*arrays, folding(), words, room_for(len(other)))
    return words.starts[: len(marks)], words.stops[: len(marks)], marks


@compiled
def _slot(table: np.ndarray, held: Words, held_size: int, own: Words, size: int, gram: int) -> Any:
    """Where the table of the grams of `held` has this gram of `own`, or else would put it."""
    start, length = own.edges[gram], own.edges[gram + size] - own.edges[gram]
    slot = np.int64(own.hashes[gram] & np.uint64(len(table) - 1))
    while table[slot] >= 0:
        other = table[slot]
        theirs = held.edges[other]
        if (
            held.hashes[other] == own.hashes[gram]
            and held.edges[other + held_size] - theirs == length
        ):
            differences = np.uint32(0)
            for n in range(length):
                differences |= (
                    own.letters[np.uint64(start + n)] ^ held.letters[np.uint64(theirs + n)]
                )
            if not differences:
                break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled
def _table(words: Words, count: int, size: int) -> np.ndarray:
    slots = 2
    while slots < 2 * count:
        slots *= 2
    table = np.full(slots, -1, np.int32)
    for gram in range(count):
        table[_slot(table, words, size, words, size, gram)] = gram
    return table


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
            count, held_size = read_grams(text, fold, held)
            table = _table(held, count, held_size)
        count, size = read_grams(texts[offsets[row] : offsets[row + 1]], fold, own)
        distinct = shared = 0
        for gram in _table(own, count, size):
            if gram >= 0:
                distinct += 1
                shared += table[_slot(table, held, held_size, own, size, gram)] >= 0
        shares[row] = shared / distinct
    return shares


@compiled
def _marks(
    text: np.ndarray, other: np.ndarray, fold: Folding, own: Words, held: Words
) -> np.ndarray:
    count, held_size = read_grams(other, fold, held)
    table = _table(held, count, held_size)
    count, size = read_grams(text, fold, own)
    marks = np.zeros(count + size - 1, np.bool_)
    for gram in range(count):
        if table[_slot(table, held, held_size, own, size, gram)] >= 0:
            marks[gram : gram + size] = True
    return marks
