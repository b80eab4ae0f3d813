"""Whether a document says something of its own, though a kept one has most of its grams.

A prompt, a menu or a licence can be most of any number of distinct documents. So the stretches that
the kept one lacks are weighed against only that text of the document which is as rare as they are.

A stretch is the document's own if it has several new words. A shorter one may be an edit, where one
of the two has the words that most holders have. Where neither has, it fills a slot of a template.
Slots are the document's own if together they hold more than a counter or a date, or if they are in
a task's turn or field. So is a new word amid text that is far rarer than the bulk.
"""

from typing import Any, NamedTuple

import numpy as np

from ...retrieval.compiled import inlined, kernel
from ..kernels import compiled
from . import sieve
from .characters import Folding, is_digit
from .counting import COMMON, Counts, holders_of
from .grams import needed
from .signs import read_signs
from .words import GRAM_WORDS, PLAIN, SETTING, TASK, Words, has_parts, read_grams, word_hash

# It has nothing of its own, something that this holder lacks, or something that all others lack.
NOTHING, SOMETHING, UNIQUE = range(3)
_NEW_WORDS = 8
_LONG = 24  # words, of which enough are surely new
_TELLING_WORDS = 3  # without digits: a date has a day's name and a month's
_SAMPLE = 512  # grams, for how many documents hold the bulk of a longer text
_NEWLINE, _TAB = b"\n\t"
# The columns of a table of stretches: its grams, the words that only they cover, the gram beside
# it (or -1), and the words of its part.
_FIRST, _STOP, _WORD, _END, _BESIDE, _PART_WORD, _PART_END = range(7)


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
def own_text(judge: Judge, one: Side, holder: Side, is_crowded: bool) -> int:
    """Only a crowded document's grams have been counted."""
    if not (is_crowded or has_parts(one.text)):
        return NOTHING
    words, verdict = judge.own, NOTHING
    theirs, is_read = np.empty((0, 7), np.int32), False
    for part in range(read_grams(one.text, judge.fold, words)[1]):
        first, stop, kind = words.parts[part, 0], words.parts[part + 1, 0], words.parts[part, 1]
        stretches, lacking = _stretches(words, words.parts[part : part + 2], holder.grams), 0
        for stretch in stretches:
            lacking += stretch[_STOP] - stretch[_FIRST]
        if kind != PLAIN and lacking:
            if not is_read:
                theirs, is_read = _held_stretches(judge, holder, one), True
            may_slip = len(stretches) == 1 and lacking <= GRAM_WORDS <= (stop - first) // 2
            if kind == TASK and _changes_the_task(judge, stretches, theirs):
                verdict = SOMETHING
            elif may_slip and _is_slip(judge, stretches[0], theirs):
                if holders_of(judge.counts, words.hashes[stretches[0, _BESIDE]]) < COMMON:
                    continue
            elif stop - first - lacking < needed(stop - first, judge.threshold):
                verdict = SOMETHING
        if is_crowded and _may_be_own(judge, one.text, stretches, kind):
            verdict = max(verdict, _own_stretches(judge, one, holder, stretches, first, stop, kind))
        if verdict == UNIQUE:
            break
    return verdict


@compiled
def _stretches(words: Words, parts: np.ndarray, others: np.ndarray) -> np.ndarray:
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
                row[_FIRST], row[_STOP] = start, gram
                row[_PART_WORD], row[_PART_END] = spans[first, 0], spans[stop - 1, 1]
                row[_WORD] = spans[start - 1, 1] if start > first else row[_PART_WORD]
                row[_END] = max(spans[gram, 0] if gram < stop else row[_PART_END], row[_WORD])
                row[_BESIDE] = start - 1 if start > first else gram if gram < stop else -1
            start = gram + 1
    return found[:count]


@compiled
def _held_stretches(judge: Judge, holder: Side, one: Side) -> np.ndarray:
    _, parts = read_grams(holder.text, judge.fold, judge.held)
    return _stretches(judge.held, judge.held.parts[: parts + 1], one.grams)


@kernel
def _has(grams: np.ndarray, gram: Any) -> bool:
    place = sieve.first_from(grams, gram)
    return place < len(grams) and grams[place] == gram


@kernel
def _is_slip(judge: Judge, stretch: np.ndarray, theirs: np.ndarray) -> bool:
    """One changed word, which is no number, and no letter as of a choice."""
    own, changed = judge.own, 0
    found = _opposite(judge.held, theirs, own.hashes[stretch[_BESIDE]], 0)
    if found < 0 or theirs[found, _END] - theirs[found, _WORD] != stretch[_END] - stretch[_WORD]:
        return False
    for word in range(stretch[_WORD], stretch[_END]):
        other = theirs[found, _WORD] + word - stretch[_WORD]
        if word_hash(own, word) != word_hash(judge.held, other):
            changed += 1 + (own.edges[word + 1] - own.edges[word] <= 2 or _has_digit(own, word))
    return changed == 1


@kernel
def _changes_the_task(judge: Judge, stretches: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether only a sign differs somewhere, or a number, or two texts have changed places."""
    own, held, last = judge.own, judge.held, 0
    for stretch in stretches:
        beside = stretch[_BESIDE]
        found = _opposite(held, theirs, own.hashes[beside], last) if beside >= 0 else -1
        if found < 0:
            continue
        last, opposite = found, theirs[found]
        size, is_same = stretch[_END] - stretch[_WORD], True
        if size == opposite[_END] - opposite[_WORD]:
            for word in range(stretch[_WORD], stretch[_END]):
                other = opposite[_WORD] + word - stretch[_WORD]
                if word_hash(own, word) != word_hash(held, other):
                    if _is_number(own, word) and _is_number(held, other):
                        return True
                    is_same = False
            if is_same:
                return True
        for elsewhere in theirs:
            is_apart = elsewhere[_PART_WORD] != opposite[_PART_WORD]
            if is_apart and size and _same_words(judge, stretch, elsewhere):
                return True
    return False


@kernel
def _same_words(judge: Judge, stretch: np.ndarray, theirs: np.ndarray) -> bool:
    size = stretch[_END] - stretch[_WORD]
    is_same = size == theirs[_END] - theirs[_WORD]
    for n in range(size * is_same):
        mine = word_hash(judge.own, stretch[_WORD] + n)
        is_same &= mine == word_hash(judge.held, theirs[_WORD] + n)
    return is_same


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
    if stretch[_END] - stretch[_WORD] >= _LONG:
        return _LONG, _LONG
    for word in range(stretch[_WORD], stretch[_END]):
        value = word_hash(words, word)
        is_new = not (len(moved) and sieve.passes(moved, value))
        for opposite in theirs:
            for other in range(opposite[_WORD], min(opposite[_END], opposite[_WORD] + _LONG)):
                is_new &= word_hash(judge.held, other) != value
        new, telling = new + is_new, telling + (is_new and not _has_digit(words, word))
    for word in range(max(stretch[_WORD], stretch[_PART_WORD] + 1), stretch[_END] + 1):
        if word < stretch[_PART_END] and _is_number(words, word - 1) and _is_number(words, word):
            begin, end = words.places[word - 1, 1], words.places[word, 0]
            if end - begin > 1 and read_signs(text, begin, end, judge.fold)[0]:
                telling = _TELLING_WORDS  # a sum. A date has no spaces round its signs
    return new, telling


@compiled
def _moved_words(held: Words, stretches: np.ndarray) -> np.ndarray:
    """A sieve of the words of its short stretches, which lines in another order leave behind."""
    moved = np.zeros(_LONG * (len(stretches) + _LONG), np.uint64)
    for stretch in stretches:
        if stretch[_END] - stretch[_WORD] < _LONG:
            for word in range(stretch[_WORD], stretch[_END]):
                sieve.add(moved, word_hash(held, word))
    return moved


@inlined
def _is_number(words: Words, word: int) -> bool:
    return is_digit(words.letters[words.edges[word]])


@kernel
def _has_digit(words: Words, word: int) -> bool:
    found = False
    for letter in words.letters[words.edges[word] : words.edges[word + 1]]:
        found |= is_digit(letter)
    return found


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
        some = _holders(counts, own.hashes[stretch[_FIRST] : stretch[_STOP] : 1])
        level = _median(some)
        if stretch[_END] - stretch[_WORD] >= _LONG or stretch[_BESIDE] < 0:
            levels[number] = level
            continue
        if not is_read:
            theirs, is_read = _held_stretches(judge, holder, one), True
            moved = _moved_words(held, theirs)
        around, is_edit = holders_of(counts, own.hashes[stretch[_BESIDE]]), False
        found = _opposite(held, theirs, own.hashes[stretch[_BESIDE]], opposite)
        if found >= 0:
            opposite = found
            grams, usual = held.hashes[theirs[found, _FIRST] : theirs[found, _STOP]][:_LONG], 0
            for gram in grams:
                usual += 2 * holders_of(counts, gram) > around
            # Where each has an edit, and those are close, each also has some of the usual text.
            is_edit = usual == len(grams) or (usual > 0 and _at_most(some, around // 2) < len(some))
        new, tell = _new_words(judge, one.text, stretch, theirs[found : found + 1], moved)
        if not (new or tell or kind == TASK):
            continue
        if new >= _NEW_WORDS:
            levels[number] = level
        elif tell and 2 * around <= bulk:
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
def _opposite(held: Words, stretches: np.ndarray, beside: Any, last: int) -> int:
    """The holder's stretch beside the same gram, or -1. It is seldom far from the last one."""
    for step in range(len(stretches)):
        number = (last + step) % len(stretches)
        if stretches[number, _BESIDE] >= 0 and held.hashes[stretches[number, _BESIDE]] == beside:
            return number
    return -1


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
                some = holders[stretches[number, _FIRST] - first : stretches[number, _STOP] - first]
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
