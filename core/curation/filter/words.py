"""Words and marks, split much as spaCy splits English, on which FineWeb's limits were set."""

import numpy as np

from ...compute.helpers import helper, hot_helper
from .page import (
    CLOSES,
    CURRENCY,
    DASH,
    DIGIT,
    DOT,
    ELLIPSIS,
    FULL_STOP,
    ICON,
    JOINS,
    LETTER,
    LOWER,
    OPENS,
    PUNCTUATION,
    QUOTE,
    SPACE,
    UPPER,
    Page,
    hash_at,
    hashes_of,
    kind_at,
)

_ABBREVIATIONS = hashes_of(
    "Mr. Mrs. Ms. Dr. Prof. St. Mt. Jr. Gen. Gov. Rep. Rev. Sen. Inc. Ltd. Co. Corp. Bros. Ph.D. "
    "vs. e.g. i.e. a.m. p.m. Jan. Feb. Mar. Apr. Jun. Jul. Aug. Sep. Sept. Oct. Nov. Dec."
)
_SHORT_FORMS = hashes_of("'s 'S 'm 'd ’s ’S ’m ’d n't 're 've 'll n’t ’re ’ve ’ll")
_UNITS = hashes_of("m g K M G T km cm mm kg mg lb oz ft in am pm kb mb gb KB MB GB TB mph")
_PLUS, _MINUS, _PERCENT, _COMMA, _COLON, _SLASH, _APOSTROPHE = map(ord, "+-%,:/'")
_OPERATORS, _IN_HOSTS, _AFTER_HOSTS = (tuple(map(ord, some)) for some in ("+-*^", "-_@", "/:?#"))


@hot_helper
def split_words(page: Page, place: int, stop: int) -> int:
    """Fills `starts` and `stops`, and returns their number. A space stands at `stop`."""
    count = 0
    while place < stop:
        start, are_letters = place, LETTER
        while not kind_at(page, place) & SPACE:
            are_letters &= kind_at(page, place)
            place += 1
        count = (
            _add(page, count, start, place) if are_letters else _split(page, count, start, place)
        )
        place += 1
    return count


@hot_helper
def _add(page: Page, count: int, start: int, stop: int) -> int:
    page.starts[np.uint64(count)], page.stops[np.uint64(count)] = start, stop
    return count + (stop > start)


@helper
def _split(page: Page, count: int, start: int, stop: int) -> int:
    """What stands between two spaces."""
    while start < stop:
        size = _head(page, start, stop)
        if not size:
            break
        count = _add(page, count, start, start + size)
        start += size
    tails = _find_tails(page, start, stop)
    count = _split_at_joints(page, count, start, page.tails[tails])
    for tail in range(tails, 0, -1):
        count = _add(page, count, page.tails[tail], page.tails[tail - 1])
    return count


@hot_helper
def _find_tails(page: Page, start: int, stop: int) -> int:
    """Fills `tails` with the edges of the marks at the end, from the last, and counts the marks."""
    count, page.tails[0] = 0, stop
    while page.tails[count] - start > 1:
        size = _tail(page, start, page.tails[count])
        if not size:
            break
        page.tails[count + 1] = page.tails[count] - size
        count += 1
    return count


@hot_helper
def _split_at_joints(page: Page, count: int, start: int, stop: int) -> int:
    place = stop if _is_address(page, start, stop) else start + 1
    while place < stop:
        size = _joint(page, place, stop)
        if size:
            count = _add(page, _add(page, count, start, place), place, place + size)
            start = place + size
        place += max(size, 1)
    return _add(page, count, start, stop)


@hot_helper
def _dots(page: Page, place: int, end: int, step: int) -> int:
    """The length of a run of two or more."""
    count = 0
    while place != end and page.codes[place] == DOT:
        count, place = count + 1, place + step
    return count if count > 1 else 0


@hot_helper
def _are_apostrophes(page: Page, start: int, stop: int) -> bool:
    """Two of them stand for a quotation mark."""
    return start + 1 < stop and page.codes[start] == page.codes[start + 1] == _APOSTROPHE


@hot_helper
def _head(page: Page, start: int, stop: int) -> int:
    if kind_at(page, start) & OPENS:
        return 2 if _are_apostrophes(page, start, stop) else 1
    if page.codes[start] == _PLUS and not kind_at(page, start + 1) & DIGIT:
        return 1
    return _dots(page, start, stop, 1)


@hot_helper
def _tail(page: Page, start: int, stop: int) -> int:
    code, kind = page.codes[stop - 1], kind_at(page, stop - 1)
    if kind & CLOSES:
        return 2 if _are_apostrophes(page, stop - 2, stop) else 1
    if code == DOT:
        return _dots(page, stop - 1, start - 1, -1) or int(_is_full_stop(page, start, stop))
    if kind & CURRENCY or code in (_PLUS, _PERCENT):
        return 1 if kind_at(page, stop - 2) & DIGIT else 0
    for size in range(1, min(4, stop - start)):
        key = hash_at(page, stop - size, stop)
        if key in _SHORT_FORMS or (kind_at(page, stop - size - 1) & DIGIT and key in _UNITS):
            return size
    return 0


@hot_helper
def _is_full_stop(page: Page, start: int, stop: int) -> bool:
    """Whether its last dot is no part of an abbreviation."""
    before = kind_at(page, stop - 2)
    if stop - start == 2 and before & LETTER and page.codes[start] < 128:
        return False
    if stop - start <= 5 and hash_at(page, start, stop) in _ABBREVIATIONS:
        return False
    if before & (LOWER | DIGIT | CLOSES) or page.codes[stop - 2] in (_PERCENT, _PLUS, _MINUS):
        return True
    return stop - start > 2 and before & kind_at(page, stop - 3) & UPPER != 0


@hot_helper
def _joint(page: Page, place: int, stop: int) -> int:
    """The length of a mark that parts two words."""
    code, kind = page.codes[place], kind_at(page, place)
    if kind & (LETTER | DIGIT):
        return 0
    if kind & ICON or code == ELLIPSIS:
        return 1
    if place + 1 == stop:
        return 0
    before, after = kind_at(page, place - 1), kind_at(page, place + 1)
    if code == DOT:
        is_between = before & (LOWER | QUOTE) != 0 and after & (UPPER | QUOTE) != 0
        return _dots(page, place, stop, 1) or int(is_between)
    if code == _COMMA:
        return 1 if before & after & LETTER else 0
    if before & DIGIT and code in _OPERATORS and (after & DIGIT or page.codes[place + 1] == _MINUS):
        return 1
    if not (before & (LETTER | DIGIT) and kind & (DASH | JOINS)):
        return 0
    size = 1
    while code == _MINUS and size < 3 and page.codes[place + size] == _MINUS:
        size += 1
    return size if place + size < stop and kind_at(page, place + size) & LETTER else 0


@hot_helper
def _is_address(page: Page, start: int, stop: int) -> bool:
    """Of a site or a mailbox, which stays whole."""
    domain = -1  # small letters since the last dot
    for place in range(start, stop):
        code, kind = page.codes[place], kind_at(page, place)
        if code == DOT and domain:
            domain = 0
        elif kind & LOWER and domain >= 0:
            domain += 1
        elif kind & (LETTER | DIGIT) or code in _IN_HOSTS:
            domain = -1
        elif code == _COLON and page.codes[place + 1] == _SLASH:
            return True
        else:
            return domain >= 2 and code in _AFTER_HOSTS
    return domain >= 2


@hot_helper
def count_sentences(page: Page, words: int) -> int:
    """One starts with the first word after a full stop."""
    count, has_ended = min(words, 1), False
    for word in range(words):
        kind = kind_at(page, page.starts[word])
        if kind & FULL_STOP and page.stops[word] - page.starts[word] == 1:
            has_ended = True
        elif has_ended and not kind & kind_at(page, page.stops[word] - 1) & PUNCTUATION:
            count, has_ended = count + 1, False
    return count
