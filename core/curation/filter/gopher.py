"""The measures of Gopher's rules (Rae et al., 2021), in the order of `rules.GOPHER`."""

import numpy as np

from ...compute.helpers import helper, hot_helper
from .page import (
    DOT,
    ELLIPSIS,
    LETTER,
    MARK,
    MOST_ITEMS,
    MULTIPLIER,
    Page,
    code_at,
    ends_in_dots,
    hashes_of,
    line_end,
    stripped,
)
from .repeats import repeated_blocks, repeated_runs
from .words import split_words

_STOP_WORDS = hashes_of("the be to of and that have with")
_HASH, _BULLETS = ord("#"), (ord("•"), ord("-"))


@helper
def measure_gopher(page: Page, length: int, counts_marks: bool, found: np.ndarray) -> None:
    size, (start, stop) = max(length, 1), stripped(page, 0, length)
    found[10], characters = repeated_blocks(page, start, stop, 2, True)
    found[11] = characters / size
    found[12], characters = repeated_blocks(page, 0, length, 1, True)
    found[13] = characters / size
    count = split_words(page, 0, length)
    _measure_words(page, count, counts_marks, found)
    _measure_signs(page, length, max(count, 1), found)
    _measure_lines(page, length, found)
    read = size if count <= MOST_ITEMS else page.starts[MOST_ITEMS]
    repeated_runs(page, min(count, MOST_ITEMS), read, found, 14)


@hot_helper
def _measure_words(page: Page, count: int, counts_marks: bool, found: np.ndarray) -> None:
    """It leaves their hashes and summed sizes on the page."""
    words = characters = alphabetic = stop_words = page.sizes[0] = 0
    for word in range(count):
        start, stop = page.starts[word], page.stops[word]
        key, in_any, in_all = np.uint64(0), 0, MARK
        for place in range(start, stop):
            code = code_at(page, place)
            kind = page.kinds[code]
            key, in_any, in_all = key * MULTIPLIER + code, in_any | kind, in_all & kind
        if not in_all:
            words, characters = words + 1, characters + stop - start
        alphabetic += in_any & LETTER != 0
        if stop_words != 0xFF:
            for number in range(8):
                stop_words |= (key == _STOP_WORDS[number]) << number
        if word < MOST_ITEMS:
            page.words[word], page.sizes[word + 1] = key, page.sizes[word] + stop - start
    found[0] = found[1] = words
    found[2] = found[3] = characters / max(words, 1)
    found[8], found[9] = alphabetic / max(count if counts_marks else words, 1), 0
    for number in range(8):
        found[9] += stop_words >> number & 1


@hot_helper
def _measure_signs(page: Page, length: int, words: int, found: np.ndarray) -> None:
    hashes = ellipses = dots = 0
    for place in range(length):
        code = code_at(page, place)
        dots = (dots + 1) * (code == DOT)
        hashes, ellipses = hashes + (code == _HASH), ellipses + (code == ELLIPSIS)
        if dots == 3:
            ellipses, dots = ellipses + 1, 0
    found[4], found[5] = hashes / words, ellipses / words


@hot_helper
def _measure_lines(page: Page, length: int, found: np.ndarray) -> None:
    lines = bullets = trailing = place = 0
    while place < length:
        end = line_end(page, place)
        start, stop = stripped(page, place, end)
        if start < stop:
            bullets += page.codes[start] in _BULLETS
            trailing += page.codes[stop - 1] == ELLIPSIS or ends_in_dots(page, start, stop)
        lines, place = lines + 1, end + 1
    found[6], found[7] = bullets / max(lines, 1), trailing / max(lines, 1)
