"""Whether a passage is a copy or an excerpt of a positive, or only shares a template with it."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby

import numpy as np

from ....storage.ragged import Ragged
from ...copies.exact import exact_shares
from ...text.characters import folding
from ...text.words import GRAM_WORDS, read_grams, room_for

_LEAST_SHARE = 0.25  # of grams, below which two texts are not looked at word by word
_SHORT_BYTES = 256  # but an edit or two can spoil every gram of a text that is shorter
_WORDS_AN_EDIT = 4
_OWN_PASSAGE = 4  # new words in a row

Words = Sequence[bytes]


class Likeness(IntEnum):
    """Of texts that differ in under a quarter of their words, two signs show a template at work.

    Each has a passage of its own; and the passage lacks a word that the positive has from the
    query. Texts that one sign sets apart may as well be versions of one another.
    """

    DISTINCT = 0
    BOTH_SIGNS = 1
    ONE_SIGN = 2
    COPY = 3


def likeness(queries: Ragged, positives: Ragged, passages: Ragged) -> np.ndarray:
    """Of the texts that stand in the same place."""
    shares = np.maximum(*_shares_both_ways(positives, passages))
    is_query = np.minimum(*_shares_both_ways(queries, passages)) == 1
    found = np.where((shares == 1) | is_query, Likeness.COPY, Likeness.DISTINCT).astype(np.int8)
    is_short = np.minimum(positives.lengths, passages.lengths) < _SHORT_BYTES
    for row in np.flatnonzero(((shares >= _LEAST_SHARE) | is_short) & (found == 0)).tolist():
        found[row] = _by_words(queries[row], _words(positives[row]), _words(passages[row]))
    return found


def _shares_both_ways(texts: Ragged, others: Ragged) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(len(texts))
    return exact_shares(texts, others, rows), exact_shares(others, texts, rows)


def _words(text: np.ndarray) -> Words:
    room = room_for(len(text))
    grams, _ = read_grams(text, folding(), room)
    count = room.spans[grams - 1, 1]  # where the last gram ends
    return room.letters[: int(room.edges[count]) - 1].tobytes().split(b"\0")


def _by_words(query: np.ndarray, positive: Words, passage: Words) -> Likeness:
    sides = _edits(positive, passage), _edits(passage, positive)
    if not (runs := [_longest_run(marks) for marks in sides if marks is not None]):
        return Likeness.DISTINCT
    has_a_passage, is_excerpt = min(runs) >= _OWN_PASSAGE, sides[0] is None
    if not min(runs) or (is_excerpt and not has_a_passage):
        return Likeness.COPY
    lacks_a_word = not set(_words(query)).isdisjoint(set(positive) - set(passage))
    return Likeness(Likeness.COPY - has_a_passage - lacks_a_word)


def _edits(words: Words, holder: Words) -> np.ndarray | None:
    """Marks the words that the holder does not have in their context. None if they are many."""
    most, known = (len(words) - 1) // _WORDS_AN_EDIT, set(holder)
    if sum(word not in known for word in words) > most:
        return None
    if len(words) < GRAM_WORDS:
        return None if (new := ~_covered(words, holder, len(words))).any() else new
    # Pairs of words mend what an edit spoils of the grams. A long text has them all by chance.
    stretch = _likest_stretch(words, holder)
    held = _covered(words, holder, GRAM_WORDS) | _covered(words, stretch, 2)
    held[[0, -1]] |= [words[0] in stretch, words[-1] in stretch]
    return ~held if (~held).sum() <= most else None


def _grams(words: Words, size: int) -> list[tuple[bytes, ...]]:
    return list(zip(*(words[start:] for start in range(size)), strict=False))


def _covered(words: Words, holder: Words, size: int) -> np.ndarray:
    """Marks the words that are in a run of `size` that the holder has."""
    known = set(_grams(holder, size))
    return np.convolve([gram in known for gram in _grams(words, size)], np.ones(size)) > 0


def _likest_stretch(words: Words, holder: Words) -> Words:
    if len(holder) <= (size := 2 * len(words)):
        return holder
    own = set(_grams(words, 2))
    counts = np.cumsum([0, *(pair in own for pair in _grams(holder, 2))])
    inside = counts[size - 1 :] - counts[: 1 - size]
    start = int(np.argmax(inside))  # the first of equals, which ends with the last pair in common
    return holder[start : start + size + 2]


def _longest_run(marks: np.ndarray) -> int:
    return max((len(list(run)) for is_new, run in groupby(marks) if is_new), default=0)
