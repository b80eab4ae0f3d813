"""Whether a document says something of its own, though a kept one has most of its grams.

A prompt, a menu or a licence can be most of any number of distinct documents. So the stretches that
the kept one lacks are weighed against only that text of the document which is as rare as they are.

A stretch is the document's own if it has several new words. A shorter one may be an edit, where one
of the two has the words that most holders have. Where neither has, it fills a slot of a template.
Slots are the document's own if together they hold more than a counter or a date, or if they are in
a task's turn or field. So is a new word amid text that is rare, or far rarer than the bulk.
"""

from typing import Any

import numpy as np

from ..compute.compiled import compiled, kernel
from ..text import sieve
from ..text.signs import read_signs
from ..text.words import GRAM_WORDS, PLAIN, SETTING, TASK, Words, has_parts, read_grams, word_hash
from .counting import COMMON, Counts, holders_of
from .grams import needed
from .stretches import (
    BESIDE,
    END,
    FIRST,
    PART_END,
    PART_WORD,
    STOP,
    WORD,
    Judge,
    Side,
    has_digit,
    held_stretches,
    is_number,
    opposite_of,
    stretches_in,
)
from .turns import changes_the_task, is_slip

# It has nothing of its own, something that this holder lacks, or something that all others lack.
NOTHING, SOMETHING, UNIQUE = range(3)
_NEW_WORDS = 8
_LONG = 24  # words, of which enough are surely new
_TELLING_WORDS = 3  # without digits: a date has a day's name and a month's
_SAMPLE = 512  # grams, for how many documents hold the bulk of a longer text
_NEWLINE, _TAB = b"\n\t"


@compiled
def own_text(judge: Judge, one: Side, holder: Side, is_crowded: bool) -> int:
    """Only a crowded document's grams have been counted."""
    if not (is_crowded or has_parts(one.text)):
        return NOTHING
    words, verdict = judge.own, NOTHING
    theirs, is_read = np.empty((0, 7), np.int32), False
    for part in range(read_grams(one.text, judge.fold, words)[1]):
        first, stop, kind = words.parts[part, 0], words.parts[part + 1, 0], words.parts[part, 1]
        stretches, lacking = stretches_in(words, words.parts[part : part + 2], holder.grams), 0
        for stretch in stretches:
            lacking += stretch[STOP] - stretch[FIRST]
        if kind != PLAIN and lacking:
            if not is_read:
                theirs, is_read = held_stretches(judge, holder, one), True
            may_slip = len(stretches) == 1 and lacking <= GRAM_WORDS <= (stop - first) // 2
            if kind == TASK and changes_the_task(judge, stretches, theirs):
                verdict = SOMETHING
            elif may_slip and is_slip(judge, stretches[0], theirs):
                if holders_of(judge.counts, words.hashes[stretches[0, BESIDE]]) < COMMON:
                    continue
            elif stop - first - lacking < needed(stop - first, judge.threshold):
                verdict = SOMETHING
        if is_crowded and _may_be_own(judge, one.text, stretches, kind):
            verdict = max(verdict, _own_stretches(judge, one, holder, stretches, first, stop, kind))
        if verdict == UNIQUE:
            break
    return verdict


@kernel
def _may_be_own(judge: Judge, text: np.ndarray, stretches: np.ndarray, kind: int) -> bool:
    """Before the holder is read, which a page with a counter can do without."""
    for stretch in stretches:
        new, telling = _new_words(judge, text, stretch, stretches[:0], judge.counts.bits[:0])
        if kind == TASK or new >= _NEW_WORDS or telling:
            return True
    return False


@kernel
def _new_words(
    judge: Judge, text: np.ndarray, stretch: np.ndarray, theirs: np.ndarray, moved: np.ndarray
) -> Any:
    """How many of its words are in neither `theirs` nor the sieve `moved`, and how many tell."""
    words, new, telling = judge.own, 0, 0
    if stretch[END] - stretch[WORD] >= _LONG:
        return _LONG, _LONG
    for word in range(stretch[WORD], stretch[END]):
        value = word_hash(words, word)
        is_new = not (len(moved) and sieve.passes(moved, value))
        for opposite in theirs:
            for other in range(opposite[WORD], min(opposite[END], opposite[WORD] + _LONG)):
                is_new &= word_hash(judge.held, other) != value
        new, telling = new + is_new, telling + (is_new and not has_digit(words, word))
    for word in range(max(stretch[WORD], stretch[PART_WORD] + 1), stretch[END] + 1):
        if word < stretch[PART_END] and is_number(words, word - 1) and is_number(words, word):
            begin, end = words.places[word - 1, 1], words.places[word, 0]
            if end - begin > 1 and read_signs(text, begin, end, judge.fold)[0]:
                telling = _TELLING_WORDS  # a sum. A date has no spaces round its signs
    return new, telling


@compiled
def _moved_words(held: Words, stretches: np.ndarray) -> np.ndarray:
    """A sieve of the words of its short stretches, which lines in another order leave behind."""
    moved = np.zeros(_LONG * (len(stretches) + _LONG), np.uint64)
    for stretch in stretches:
        if stretch[END] - stretch[WORD] < _LONG:
            for word in range(stretch[WORD], stretch[END]):
                sieve.add(moved, word_hash(held, word))
    return moved


@compiled
def _own_stretches(
    judge: Judge, one: Side, holder: Side, stretches: np.ndarray, first: int, stop: int, kind: int
) -> int:
    own, held, counts = judge.own, judge.held, judge.counts
    # Most copies can be told without looking up every gram, which is the dearest part.
    bulk = _median(_holders(counts, own.hashes[first : stop : (stop - first) // _SAMPLE + 1]))
    # For each: how many documents hold it, or 0 if it is not its own. Slots are negative.
    levels, theirs, moved = (
        np.zeros(len(stretches), np.int64),
        stretches[:0],
        np.zeros(0, np.uint64),
    )
    telling, opposite, is_read = 0, 0, False
    for number, stretch in enumerate(stretches):
        some = _holders(counts, own.hashes[stretch[FIRST] : stretch[STOP] : 1])
        level = _median(some)
        if stretch[END] - stretch[WORD] >= _LONG or stretch[BESIDE] < 0:
            levels[number] = level
            continue
        if not is_read:
            theirs, is_read = held_stretches(judge, holder, one), True
            moved = _moved_words(held, theirs)
        around, is_edit = holders_of(counts, own.hashes[stretch[BESIDE]]), False
        found = opposite_of(held, theirs, own.hashes[stretch[BESIDE]], opposite)
        if found >= 0:
            opposite = found
            grams, usual = held.hashes[theirs[found, FIRST] : theirs[found, STOP]][:_LONG], 0
            for gram in grams:
                usual += 2 * holders_of(counts, gram) > around
            # Where each has an edit, and those are close, each also has some of the usual text.
            is_edit = usual == len(grams) or (usual > 0 and _at_most(some, around // 2) < len(some))
        new, tell = _new_words(judge, one.text, stretch, theirs[found : found + 1], moved)
        if not (new or tell or kind == TASK):
            continue
        if new >= _NEW_WORDS:
            levels[number] = level
        elif tell and (around < COMMON or 2 * around <= bulk):
            levels[number], telling = max(level, around), telling + tell
        elif 2 * level <= around and not is_edit:
            levels[number], telling = -level, telling + tell
        elif 2 * around <= bulk:
            levels[number], telling = -max(level, around), telling + tell
    has_own = False
    for number, level in enumerate(levels):
        levels[number] = abs(level) if kind == TASK or telling >= _TELLING_WORDS else max(level, 0)
        has_own |= levels[number] > 0
    if not has_own:
        return NOTHING
    holders = _holders(counts, own.hashes[first:stop:1])
    return _outweighs(stretches, levels, holders, first, judge.threshold)


@compiled
def _holders(counts: Counts, grams: np.ndarray) -> np.ndarray:
    holders = np.empty(len(grams), np.int32)
    for number in range(len(grams)):
        holders[number] = holders_of(counts, grams[number])
    return holders


@kernel
def _at_most(holders: np.ndarray, level: int) -> int:
    count = 0
    for one in holders:
        count += one <= level
    return count


@kernel
def _median(holders: np.ndarray) -> int:
    low = high = 1
    while 2 * _at_most(holders, high) < len(holders):
        low, high = high + 1, 2 * high
    while low < high:
        middle = (low + high) // 2
        if 2 * _at_most(holders, middle) < len(holders):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _outweighs(
    stretches: np.ndarray, levels: np.ndarray, holders: np.ndarray, first: int, threshold: float
) -> int:
    """Whether, of the grams up to any level of rarity, too many are in stretches of its own."""
    level = COMMON - 1
    while level:
        lacking = unique = following = 0
        for number, own in enumerate(levels):
            if 0 < own <= level:
                some = holders[stretches[number, FIRST] - first : stretches[number, STOP] - first]
                lacking, unique = lacking + _at_most(some, level), unique + _at_most(some, 1)
            elif own and (own < following or not following):
                following = own
        rare = _at_most(holders, level)
        if lacking and (rare - lacking) / rare < threshold:
            return UNIQUE if (rare - unique) / rare < threshold else SOMETHING
        level = following
    return NOTHING


@compiled
def means_little(judge: Judge, text: np.ndarray) -> bool:
    """Whether its cosines say nothing: it is about an image or audio, or is mostly a template."""
    place = 0
    while has_parts(text) and text[place] != _NEWLINE:
        if text[place] == _TAB:  # before the checksum of its media
            return True
        place += 1
    words, template = judge.own, 0
    count, parts = read_grams(text, judge.fold, words)
    for part in range(parts):
        for gram in words.hashes[words.parts[part, 0] : words.parts[part + 1, 0]]:
            template += words.parts[part, 1] == SETTING or holders_of(judge.counts, gram) >= COMMON
    return 2 * template > count
