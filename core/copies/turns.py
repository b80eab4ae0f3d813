"""Which small differences make another turn of a chat, or another field of a task."""

import numpy as np

from ..compute.helpers import helper
from ..text.words import word_hash
from .stretches import BESIDE, END, PART_WORD, WORD, Judge, has_digit, is_number, opposite_of


@helper
def is_slip(judge: Judge, stretch: np.ndarray, theirs: np.ndarray) -> bool:
    """One changed word, which is no number, and no letter as of a choice."""
    own, changed = judge.own, 0
    found = opposite_of(judge.held, theirs, own.hashes[stretch[BESIDE]], 0)
    if found < 0 or theirs[found, END] - theirs[found, WORD] != stretch[END] - stretch[WORD]:
        return False
    for word in range(stretch[WORD], stretch[END]):
        other = theirs[found, WORD] + word - stretch[WORD]
        if word_hash(own, word) != word_hash(judge.held, other):
            changed += 1 + (own.edges[word + 1] - own.edges[word] <= 2 or has_digit(own, word))
    return changed == 1


@helper
def changes_the_task(judge: Judge, stretches: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether only a sign differs somewhere, or a number, or two texts have changed places."""
    own, held, last = judge.own, judge.held, 0
    for stretch in stretches:
        beside = stretch[BESIDE]
        found = opposite_of(held, theirs, own.hashes[beside], last) if beside >= 0 else -1
        if found < 0:
            continue
        last, opposite = found, theirs[found]
        size, is_same = stretch[END] - stretch[WORD], True
        if size == opposite[END] - opposite[WORD]:
            for word in range(stretch[WORD], stretch[END]):
                other = opposite[WORD] + word - stretch[WORD]
                if word_hash(own, word) != word_hash(held, other):
                    if is_number(own, word) and is_number(held, other):
                        return True
                    is_same = False
            if is_same:
                return True
        for elsewhere in theirs:
            is_apart = elsewhere[PART_WORD] != opposite[PART_WORD]
            if is_apart and size and _same_words(judge, stretch, elsewhere):
                return True
    return False


@helper
def _same_words(judge: Judge, stretch: np.ndarray, theirs: np.ndarray) -> bool:
    size = stretch[END] - stretch[WORD]
    is_same = size == theirs[END] - theirs[WORD]
    for n in range(size * is_same):
        mine = word_hash(judge.own, stretch[WORD] + n)
        is_same &= mine == word_hash(judge.held, theirs[WORD] + n)
    return is_same
