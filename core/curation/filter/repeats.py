"""How much of a text repeats what stands earlier in it."""

import numpy as np

from ...compute.helpers import helper, hot_helper
from .page import MOST_ITEMS, MULTIPLIER, NEWLINE, Page, code_at, stripped


@hot_helper
def _find_firsts(page: Page, count: int) -> None:
    """For each of the `keys` the first that equals it, and for each first how many do."""
    table, keys, bits = page.table, page.keys, 2
    while 1 << bits < 4 * count:
        bits += 1
    for place in range(1 << bits):
        table[place] = -1
    last, shift = np.uint64((1 << bits) - 1), np.uint64(64 - bits)
    for item in range(count):
        slot = keys[item] * MULTIPLIER >> shift
        while table[slot] >= 0 and keys[table[slot]] != keys[item]:
            slot = slot + np.uint64(1) & last
        first = table[slot] = item if table[slot] < 0 else table[slot]
        page.firsts[item], page.counts[item] = first, 0
        page.counts[first] += 1


@hot_helper
def repeated_blocks(
    page: Page, start: int, stop: int, breaks: int, with_blank: bool
) -> tuple[float, float]:
    """Of what so many line breaks part: the share that repeats, and the characters in those."""
    codes, count, place = page.codes, 0, start
    while place <= stop and count < MOST_ITEMS:
        first, key = place, np.uint64(0)
        while place < stop:
            code = code_at(page, place)
            if code == NEWLINE and codes[place + breaks - 1] == NEWLINE:
                break
            key, place = key * MULTIPLIER + code, place + 1
        page.keys[count], page.sizes[count] = key, place - first
        left, right = stripped(page, first, place)
        count += with_blank or left < right
        place += 1
        while place < stop and codes[place] == NEWLINE:
            place += 1
    _find_firsts(page, count)
    repeats = characters = 0
    for item in range(count):
        if page.firsts[item] != item:
            repeats, characters = repeats + 1, characters + page.sizes[item]
    unread = (stop - start) / max(place - start, 1) if place < stop else 1.0
    return repeats / max(count, 1), characters * unread


@helper
def repeated_runs(page: Page, words: int, length: int, found: np.ndarray, column: int) -> None:
    """For runs of 2 to 10 `words`, whose `sizes` are summed. Only a run that repeats can be the
    start of a longer one that does, so each length has fewer to look at."""
    keys, places, count = page.keys, page.places, words
    for word in range(words):
        keys[word], places[word] = page.words[word], word
    for size in range(2, 11):
        if count and places[count - 1] + size > words:
            count -= 1
        for item in range(count):
            keys[item] = (keys[item] ^ keys[item] >> np.uint64(29)) * MULTIPLIER
            keys[item] += page.words[places[item] + size - 1]
        _find_firsts(page, count)
        characters = _commonest(page, count, size) if size < 5 else _repeated(page, count, size)
        found[column + size - 2] = characters / length
        left = 0
        for item in range(count):
            keys[left], places[left] = keys[item], places[item]
            left += page.counts[page.firsts[item]] != 1
        count = left


@hot_helper
def _commonest(page: Page, count: int, size: int) -> int:
    """Its characters, with spaces, as often as it stands. Nothing, if no run stands twice."""
    most, characters = 1, 0
    for item in range(count):
        if page.counts[item] > most:
            most, place = page.counts[item], page.places[item]
            characters = int(most * (page.sizes[place + size] - page.sizes[place] + size - 1))
    return characters


@hot_helper
def _repeated(page: Page, count: int, size: int) -> int:
    """No word counts twice. The count of a run that has been seen is made negative."""
    characters = after = 0
    for item in range(count):
        first, place = page.firsts[item], page.places[item]
        if place >= after and page.counts[first] < 0:
            characters += int(page.sizes[place + size] - page.sizes[place])
            after = place + size
        elif place >= after and page.counts[first] > 1:
            page.counts[first] = -1
    return characters
