"""What two texts share, by their very words. Hashes say where to look, and stand for the signs."""

from typing import Any

import numpy as np

from ...storage.ragged import Ragged
from ..compute.compiled import compiled, inlined, kernel
from ..compute.mapped_rows import Spread, row_of
from ..text.characters import Folding, folding
from ..text.words import Words, eight_letters, read_grams, room_for


def exact_shares(texts: Ragged, holders: Ragged, holder_of: np.ndarray) -> np.ndarray:
    """The share of each text's grams that its holder has. One holder's texts should be together."""
    rooms = (room_for(int(one.lengths.max())) for one in (texts, holders))
    rows = (Spread.of([(one.values, one.offsets)]) for one in (texts, holders))
    return _shares(*rows, holder_of, folding(), *rooms)


@inlined
def _letters_of(words: Words, gram: Any) -> tuple[Any, Any]:
    first, end = words.spans[np.uint64(gram), 0], words.spans[np.uint64(gram), 1]
    return words.edges[np.uint64(first)], words.edges[np.uint64(end)]


@inlined
def _slot(table: np.ndarray, held: Words, own: Words, gram: int) -> Any:
    """Where the table of the grams of `held` has this gram of `own`, or else would put it."""
    value, mask = own.hashes[np.uint64(gram)], np.uint64(len(table) - 1)
    slot = value & mask
    while table[slot] >= 0:
        if held.hashes[np.uint64(table[slot])] == value:
            place, stop = _letters_of(own, gram)
            theirs, end = _letters_of(held, table[slot])
            differences = (end - theirs) ^ (stop - place)
            while place < stop and not differences:
                mine = eight_letters(own.letters, place, stop)
                differences = mine ^ eight_letters(held.letters, theirs, end)
                place, theirs = place + np.uint64(8), theirs + np.uint64(8)
            if not differences:
                break
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _enter(table: np.ndarray, words: Words, is_first: np.ndarray) -> None:
    for gram in range(len(is_first)):
        slot = _slot(table, words, words, gram)
        is_first[gram], table[slot] = table[slot] < 0, gram


@kernel
def _share(table: np.ndarray, held: Words, own: Words, is_first: np.ndarray) -> Any:
    found = distinct = 0
    for gram in range(len(is_first)):
        if is_first[gram]:
            found, distinct = found + (table[_slot(table, held, own, gram)] >= 0), distinct + 1
    return found / distinct


@compiled
def _indexed(text: np.ndarray, fold: Folding, words: Words) -> tuple[np.ndarray, np.ndarray]:
    """The table of a text's grams, and which are no repeats."""
    count, slots = read_grams(text, fold, words)[0], 4
    while slots < 3 * count:
        slots *= 2
    table, is_first = np.full(slots, -1, np.int32), np.empty(count, np.bool_)
    _enter(table, words, is_first)
    return table, is_first


@compiled
def _shares(
    texts: Spread, holders: Spread, holder_of: np.ndarray, fold: Folding, own: Words, held: Words
) -> np.ndarray:
    shares, table = np.empty(len(holder_of)), np.empty(0, np.int32)
    for row, holder in enumerate(holder_of):
        if row == 0 or holder != holder_of[row - 1]:
            table, _ = _indexed(row_of(holders, holder, np.uint8), fold, held)
        _, is_first = _indexed(row_of(texts, row, np.uint8), fold, own)
        shares[row] = _share(table, held, own, is_first)
    return shares
