"""The stretches of one document that another lacks, and what stands in their place there."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..compute.bundles import Bundle
from ..compute.helpers import helper, hot_helper
from ..compute.slicing import frozen
from ..text import sieve
from ..text.characters import Folding, folding, is_digit
from ..text.words import Words, grams_in, room_for
from .counting import Counts

# The columns of a table of stretches: its grams, the words that only they cover, the gram beside
# it (or -1), and the words of its part.
FIRST, STOP, WORD, END, BESIDE, PART_WORD, PART_END = range(7)
LONG = 24  # words, of which enough are surely new
AT_ONCE = 1 << 10  # grams that are looked up
_MOST_MOVED = 1 << 20  # stretches. With more, the sieve of their words lets more through


class Judge(Bundle):
    threshold: float
    counts: Counts
    fold: Folding
    own: Words
    held: Words
    # Room to work in, of which only what is filled takes memory.
    stretches: np.ndarray
    theirs: np.ndarray  # the holder's stretches
    levels: np.ndarray  # one for each stretch
    holders: np.ndarray  # one for each gram
    moved: np.ndarray  # a sieve of words
    sought: np.ndarray  # these three for `sieve.find_all`
    asked: np.ndarray  # the same, read-only
    found: np.ndarray
    read: np.ndarray  # for `own` and `held`: the address and length of its text, and its parts

    @classmethod
    def of(cls, threshold: float, counts: Counts, longest: int) -> Self:
        own, held, most = room_for(longest), room_for(longest), longest + 2
        stretches, theirs = (np.empty((most, 7), np.int32) for _ in range(2))
        levels, holders = np.empty(most, np.int64), np.empty(len(own.hashes), np.int32)
        moved = np.empty(LONG * (min(most, _MOST_MOVED) + LONG), np.uint64)
        sought, found = np.empty(AT_ONCE, np.uint64), np.empty((2, AT_ONCE), np.int64)
        room = stretches, theirs, levels, holders, moved, sought, frozen(sought), found
        return cls(
            float(threshold), counts, folding(), own, held, *room, np.zeros((2, 3), np.int64)
        )


class Side(NamedTuple):
    text: np.ndarray
    grams: np.ndarray  # distinct and ascending


@helper
def stretches_in(words: Words, parts: np.ndarray, others: np.ndarray, found: np.ndarray) -> int:
    """Fills `found` with the runs of grams that are not among `others`, and returns their number.

    The last row of `parts` only ends them.
    """
    count, spans = 0, words.spans
    for part in range(len(parts) - 1):
        first, stop = parts[part, 0], parts[part + 1, 0]
        start = first
        for gram in range(first, stop + 1):
            if gram < stop and not _has(others, words.hashes[np.uint64(gram)]):
                continue
            if gram > start:
                row, count = found[count], count + 1
                row[FIRST], row[STOP] = start, gram
                row[PART_WORD], row[PART_END] = spans[first, 0], spans[stop - 1, 1]
                row[WORD] = spans[start - 1, 1] if start > first else row[PART_WORD]
                row[END] = max(spans[gram, 0] if gram < stop else row[PART_END], row[WORD])
                row[BESIDE] = start - 1 if start > first else gram if gram < stop else -1
            start = gram + 1
    return count


@helper
def parts_in(judge: Judge, text: np.ndarray, is_held: bool) -> int:
    """Reads a stored text, unless it was the last: a document meets several holders in a row."""
    last, address = judge.read[np.int64(is_held)], np.int64(text.ctypes.data)
    if not last[2] or last[0] != address or last[1] != len(text):
        last[0], last[1] = address, len(text)
        last[2] = grams_in(text, judge.fold, judge.held if is_held else judge.own)[1]
    return last[2]


@helper
def held_stretches(judge: Judge, holder: Side, one: Side) -> int:
    """Fills `judge.theirs`."""
    parts = parts_in(judge, holder.text, True)
    return stretches_in(judge.held, judge.held.parts[: parts + 1], one.grams, judge.theirs)


@hot_helper
def _has(grams: np.ndarray, gram: Any) -> bool:
    place = sieve.first_from(grams, gram)
    return place < len(grams) and grams[place] == gram


@helper
def opposite_of(held: Words, stretches: np.ndarray, beside: Any, last: int) -> int:
    """The holder's stretch beside the same gram, or -1. It is seldom far from the last one."""
    for step in range(len(stretches)):
        number = (last + step) % len(stretches)
        if stretches[number, BESIDE] >= 0 and held.hashes[stretches[number, BESIDE]] == beside:
            return number
    return -1


@hot_helper
def is_number(words: Words, word: int) -> bool:
    return is_digit(words.letters[words.edges[word]])


@helper
def has_digit(words: Words, word: int) -> bool:
    found = False
    for letter in words.letters[words.edges[word] : words.edges[word + 1]]:
        found |= is_digit(letter)
    return found
