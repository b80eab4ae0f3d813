"""The stretches of one document that another lacks, and what stands in their place there."""

from typing import Any, NamedTuple

import numpy as np

from ..compute.compiled import compiled, inlined, kernel
from ..text import sieve
from ..text.characters import Folding, is_digit
from ..text.words import Words, read_grams
from .counting import Counts

# The columns of a table of stretches: its grams, the words that only they cover, the gram beside
# it (or -1), and the words of its part.
FIRST, STOP, WORD, END, BESIDE, PART_WORD, PART_END = range(7)


class Judge(NamedTuple):
    threshold: float
    counts: Counts
    fold: Folding
    own: Words
    held: Words


class Side(NamedTuple):
    text: np.ndarray
    grams: np.ndarray  # distinct and ascending


@compiled
def stretches_in(words: Words, parts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The runs of grams that are not among `others`. The last row of `parts` only ends them."""
    most = (parts[-1, 0] - parts[0, 0]) // 2 + len(parts)
    found, count, spans = np.empty((most, 7), np.int32), 0, words.spans
    for part in range(len(parts) - 1):
        first, stop = parts[part, 0], parts[part + 1, 0]
        start = first
        for gram in range(first, stop + 1):
            if gram < stop and not _has(others, words.hashes[gram]):
                continue
            if gram > start:
                row, count = found[count], count + 1
                row[FIRST], row[STOP] = start, gram
                row[PART_WORD], row[PART_END] = spans[first, 0], spans[stop - 1, 1]
                row[WORD] = spans[start - 1, 1] if start > first else row[PART_WORD]
                row[END] = max(spans[gram, 0] if gram < stop else row[PART_END], row[WORD])
                row[BESIDE] = start - 1 if start > first else gram if gram < stop else -1
            start = gram + 1
    return found[:count]


@compiled
def held_stretches(judge: Judge, holder: Side, one: Side) -> np.ndarray:
    _, parts = read_grams(holder.text, judge.fold, judge.held)
    return stretches_in(judge.held, judge.held.parts[: parts + 1], one.grams)


@kernel
def _has(grams: np.ndarray, gram: Any) -> bool:
    place = sieve.first_from(grams, gram)
    return place < len(grams) and grams[place] == gram


@kernel
def opposite_of(held: Words, stretches: np.ndarray, beside: Any, last: int) -> int:
    """The holder's stretch beside the same gram, or -1. It is seldom far from the last one."""
    for step in range(len(stretches)):
        number = (last + step) % len(stretches)
        if stretches[number, BESIDE] >= 0 and held.hashes[stretches[number, BESIDE]] == beside:
            return number
    return -1


@inlined
def is_number(words: Words, word: int) -> bool:
    return is_digit(words.letters[words.edges[word]])


@kernel
def has_digit(words: Words, word: int) -> bool:
    found = False
    for letter in words.letters[words.edges[word] : words.edges[word + 1]]:
        found |= is_digit(letter)
    return found
