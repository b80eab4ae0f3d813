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

from ..compute.helpers import helper, hot_helper
from ..text import sieve
from ..text.signs import read_signs
from ..text.words import GRAM_WORDS, PLAIN, SETTING, TASK, has_parts, word_hash
from .counting import COMMON, holders_of
from .grams import needed
from .stretches import (
    AT_ONCE,
    BESIDE,
    END,
    FIRST,
    LONG,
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
    parts_in,
    stretches_in,
)
from .turns import changes_the_task, is_slip

# It has nothing of its own, something that this holder lacks, or something that all others lack.
NOTHING, SOMETHING, UNIQUE = range(3)
_NEW_WORDS = 8
_TELLING_WORDS = 3  # without digits: a date has a day's name and a month's
_SAMPLE = 512  # grams, for how many documents hold the bulk of a longer text
_NEWLINE, _TAB = b"\n\t"


@helper
def own_text(judge: Judge, one: Side, holder: Side, is_crowded: bool) -> int:
    """Only a crowded document's grams have been counted."""
    if not (is_crowded or has_parts(one.text)):
        return NOTHING
    words, verdict = judge.own, NOTHING
    theirs, is_read = judge.theirs[:0], False
    for part in range(parts_in(judge, one.text, False)):
        first, stop, kind = words.parts[part, 0], words.parts[part + 1, 0], words.parts[part, 1]
        count = stretches_in(words, words.parts[part : part + 2], holder.grams, judge.stretches)
        stretches, lacking = judge.stretches[:count], 0
        for stretch in stretches:
            lacking += stretch[STOP] - stretch[FIRST]
        if kind != PLAIN and lacking:
            if not is_read:
                theirs, is_read = judge.theirs[: held_stretches(judge, holder, one)], True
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


@helper
def _may_be_own(judge: Judge, text: np.ndarray, stretches: np.ndarray, kind: int) -> bool:
    """Before the holder is read, which a page with a counter can do without."""
    for stretch in stretches:
        new, telling = _new_words(judge, text, stretch, stretches[:0], judge.moved[:0])
        if kind == TASK or new >= _NEW_WORDS or telling:
            return True
    return False


@helper
def _new_words(
    judge: Judge, text: np.ndarray, stretch: np.ndarray, theirs: np.ndarray, moved: np.ndarray
) -> Any:
    """How many of its words are in neither `theirs` nor the sieve `moved`, and how many tell."""
    words, new, telling = judge.own, 0, 0
    if stretch[END] - stretch[WORD] >= LONG:
        return LONG, LONG
    for word in range(stretch[WORD], stretch[END]):
        value = word_hash(words, word)
        is_new = not (len(moved) and sieve.passes(moved, value))
        for opposite in theirs:
            for other in range(opposite[WORD], min(opposite[END], opposite[WORD] + LONG)):
                is_new &= word_hash(judge.held, other) != value
        new, telling = new + is_new, telling + (is_new and not has_digit(words, word))
    for word in range(max(stretch[WORD], stretch[PART_WORD] + 1), stretch[END] + 1):
        if word < stretch[PART_END] and is_number(words, word - 1) and is_number(words, word):
            begin, end = words.places[word - 1, 1], words.places[word, 0]
            if end - begin > 1 and read_signs(text, begin, end, judge.fold)[0]:
                telling = _TELLING_WORDS  # a sum. A date has no spaces round its signs
    return new, telling


@helper
def _note_moved(judge: Judge, stretches: np.ndarray, moved: np.ndarray) -> None:
    """A sieve of the words of its short stretches, which lines in another order leave behind."""
    for place in range(len(moved)):
        moved[place] = 0
    for stretch in stretches:
        if stretch[END] - stretch[WORD] < LONG:
            for word in range(stretch[WORD], stretch[END]):
                sieve.add(moved, word_hash(judge.held, word))


@helper
def _own_stretches(
    judge: Judge, one: Side, holder: Side, stretches: np.ndarray, first: int, stop: int, kind: int
) -> int:
    own, held, counts = judge.own, judge.held, judge.counts
    # Most copies can be told without looking up every gram, which is the dearest part.
    bulk = _median(judge.holders[: _holders(judge, first, stop, (stop - first) // _SAMPLE + 1)])
    # For each: how many documents hold it, or 0 if it is not its own. Slots are negative.
    levels, theirs, moved = judge.levels[: len(stretches)], stretches[:0], judge.moved[:0]
    telling, opposite, is_read = 0, 0, False
    for number, stretch in enumerate(stretches):
        some = judge.holders[: _holders(judge, stretch[FIRST], stretch[STOP], 1)]
        level, levels[number] = _median(some), 0
        if stretch[END] - stretch[WORD] >= LONG or stretch[BESIDE] < 0:
            levels[number] = level
            continue
        if not is_read:
            theirs, is_read = judge.theirs[: held_stretches(judge, holder, one)], True
            moved = judge.moved[: LONG * (len(theirs) + LONG)]
            _note_moved(judge, theirs, moved)
        around, is_edit = holders_of(counts, own.hashes[stretch[BESIDE]]), False
        found = opposite_of(held, theirs, own.hashes[stretch[BESIDE]], opposite)
        if found >= 0:
            opposite = found
            grams, usual = held.hashes[theirs[found, FIRST] : theirs[found, STOP]][:LONG], 0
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
    holders = judge.holders[: _holders(judge, first, stop, 1)]
    return _outweighs(stretches, levels, holders, first, judge.threshold)


@helper
def _holders(judge: Judge, first: int, stop: int, step: int) -> int:
    """Fills `judge.holders` for some of the document's grams, and returns their number."""
    counts, found, count = judge.counts, judge.found, 0
    while first < stop:
        taken = 0
        while first < stop and taken < AT_ONCE:
            judge.sought[taken], judge.holders[count + taken] = judge.own.hashes[first], 1
            first, taken = first + step, taken + 1
        for n in range(sieve.find_all(counts.bits, counts.keys, judge.asked[:taken], found)):
            judge.holders[count + found[0, n]] = counts.holders[found[1, n]]
        count += taken
    return count


@hot_helper
def _at_most(holders: np.ndarray, level: int) -> int:
    count = 0
    for one in holders:
        count += one <= level
    return count


@helper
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


@helper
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


@helper
def means_little(judge: Judge, text: np.ndarray) -> bool:
    """Whether its cosines say nothing: it is about an image or audio, or is mostly a template."""
    place = 0
    while has_parts(text) and text[place] != _NEWLINE:
        if text[place] == _TAB:  # before the checksum of its media
            return True
        place += 1
    words, template = judge.own, 0
    parts = parts_in(judge, text, False)
    for part in range(parts):
        for gram in words.hashes[words.parts[part, 0] : words.parts[part + 1, 0]]:
            template += words.parts[part, 1] == SETTING or holders_of(judge.counts, gram) >= COMMON
    return 2 * template > words.parts[parts, 0]
