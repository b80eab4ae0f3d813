"""What two texts share, by their very words. Hashes say where to look, and stand for the signs."""

from typing import Any, Self

import numpy as np

from ...storage.ragged import Ragged
from ..compute.bundles import Bundle
from ..compute.compiled import kernel
from ..compute.helpers import helper, hot_helper
from ..compute.mapped_rows import Spread, row_of
from ..text.characters import Folding, folding
from ..text.words import Words, eight_letters, grams_in, room_for


class _Indexed(Bundle):
    """Room for a text's words, and for a table of some of its grams."""

    words: Words
    table: np.ndarray
    firsts: np.ndarray  # for each gram, the first that is the same
    seen: np.ndarray  # for each gram, the last row whose text has it

    @classmethod
    def of(cls, longest: int) -> Self:
        most = len((words := room_for(longest)).hashes)
        sizes = 1 << most.bit_length(), most, most
        return cls(words, *(np.empty(size, np.int32) for size in sizes))


def exact_shares(texts: Ragged, holders: Ragged, holder_of: np.ndarray) -> np.ndarray:
    """The share of each text's grams that its holder has. One holder's texts should be together."""
    rows = Spread.of([(one.values, one.offsets) for one in (texts, holders)])
    return shares_among(rows, np.arange(len(texts)), len(texts) + holder_of)


def shares_among(texts: Spread, documents: np.ndarray, holders: np.ndarray) -> np.ndarray:
    pairs, shares = [one.astype(np.int64) for one in (documents, holders)], np.empty(len(holders))
    rooms = (_Indexed.of(int(texts.lengths[one].max())) for one in pairs)
    _shares(texts, *pairs, folding(), *rooms, shares)
    return shares


@kernel
def _shares(
    texts: Spread,
    documents: np.ndarray,
    holders: np.ndarray,
    fold: Folding,
    own: _Indexed,
    held: _Indexed,
    shares: np.ndarray,
) -> None:
    entered, count, mask = -1, 0, np.uint64(0)
    for row in range(len(holders)):
        text, theirs = row_of(texts, documents[row]), row_of(texts, holders[row])
        if _are_equal(text, theirs):
            shares[row] = 1
            continue
        if holders[row] != entered:
            entered, count = holders[row], grams_in(theirs, fold, held.words)[0]
            mask = _enter(held, count)
        shares[row] = _share(own, grams_in(text, fold, own.words)[0], held, count, mask, row)


@helper
def _are_equal(text: np.ndarray, other: np.ndarray) -> bool:
    place = np.uint64(0)
    while len(text) == len(other) and place < len(text) and text[place] == other[place]:
        place += np.uint64(1)
    return place == len(text) == len(other)


@helper
def _enter(text: _Indexed, count: int) -> Any:
    """All its grams. Returns the mask of the table's slots."""
    table, mask = text.table, _cleared(text.table, count)
    for gram in range(count):
        slot = _slot(text, mask, text.words, gram)
        if table[slot] < 0:
            table[slot] = gram
        text.firsts[np.uint64(gram)], text.seen[np.uint64(gram)] = table[slot], -1
    return mask


@helper
def _share(own: _Indexed, count: int, held: _Indexed, held_count: int, mask: Any, row: int) -> Any:
    """A gram that the holder has is a repeat if that one was seen before."""
    found = lacking = place = 0
    own_mask = _cleared(own.table, count)
    for gram in range(count):
        # A copy mostly goes on as its holder does.
        if place == held_count or not _is_same(own.words, gram, held.words, place):
            place = held.table[_slot(held, mask, own.words, gram)]
        if place >= 0:
            first = np.uint64(held.firsts[np.uint64(place)])
            found, held.seen[first] = found + (held.seen[first] != row), row
        else:
            slot = _slot(own, own_mask, own.words, gram)
            lacking, own.table[slot] = lacking + (own.table[slot] < 0), gram
        place += 1
    return found / (found + lacking)


@hot_helper
def _cleared(table: np.ndarray, count: int) -> Any:
    slots = 4
    while slots < min(3 * count, len(table)):
        slots *= 2
    for slot in range(slots):
        table[slot] = -1
    return np.uint64(slots - 1)


@hot_helper
def _slot(held: _Indexed, mask: Any, own: Words, gram: int) -> Any:
    """Where the table of `held` has this gram of `own`, or else would put it."""
    slot = own.hashes[np.uint64(gram)] & mask
    while held.table[slot] >= 0 and not _is_same(own, gram, held.words, held.table[slot]):
        slot = (slot + np.uint64(1)) & mask
    return slot


@hot_helper
def _is_same(own: Words, gram: int, held: Words, other: int) -> bool:
    if own.hashes[np.uint64(gram)] != held.hashes[np.uint64(other)]:
        return False
    (place, stop), (theirs, end) = _letters_of(own, gram), _letters_of(held, other)
    differences = (end - theirs) ^ (stop - place)
    while place < stop and not differences:
        mine = eight_letters(own.letters, place, stop)
        differences = mine ^ eight_letters(held.letters, theirs, end)
        place, theirs = place + np.uint64(8), theirs + np.uint64(8)
    return not differences


@hot_helper
def _letters_of(words: Words, gram: Any) -> tuple[Any, Any]:
    first, end = words.spans[np.uint64(gram), 0], words.spans[np.uint64(gram), 1]
    return words.edges[np.uint64(first)], words.edges[np.uint64(end)]
