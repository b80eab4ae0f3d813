"""One text as the rules see it: its characters, what each is, and room to work in."""

import string
import unicodedata
from functools import cache
from typing import Any

import numpy as np

from ...compute.bundles import Bundle
from ...compute.helpers import hot_helper
from ...text.characters import character

SPACE, BREAK, LETTER, LOWER, UPPER, DIGIT, ICON, CURRENCY = (1 << n for n in range(8))
PUNCTUATION, MARK, FULL_STOP, QUOTE, OPENS, CLOSES, DASH, JOINS = (1 << n for n in range(8, 16))
NEWLINE, DOT, ELLIPSIS = map(ord, "\n.…")
# Repetition is measured on this many words or lines at most, which bounds the memory.
MOST_ITEMS = 1 << 18
MULTIPLIER = np.uint64(0x2545F4914F6CDD1D)  # to the compiler, a signed product never overflows

_CODE_POINTS = 0x32400  # all that `character` gives
_BY_CATEGORY = {"Ll": LETTER | LOWER, "Lu": LETTER | UPPER, "Lt": LETTER | UPPER, "Zs": SPACE}
_BY_CATEGORY |= dict.fromkeys(("Lo", "Lm"), LETTER | LOWER | UPPER)
_BY_CATEGORY |= dict.fromkeys(("Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po"), PUNCTUATION | MARK)
_BY_CATEGORY |= {"So": ICON | OPENS | CLOSES, "Sc": CURRENCY | OPENS, "Cc": MARK}
_BY_CHARACTER = {
    "\t\x1f": SPACE,
    "\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029": SPACE | BREAK,
    string.digits: DIGIT,
    string.punctuation: MARK,  # which alone makes no word
    ".!?‼⁇⁈⁉。．！？｡।॥؟۔։።။។": FULL_STOP,
    "'\"`´‘’‚“”„«»,「」『』（）【】《》〈〉": QUOTE | OPENS | CLOSES,
    "…:;!?¿¡()[]{}<>_#*&–—·。？！，、；：～।،؛؟۔": OPENS | CLOSES,
    "§%=": OPENS,
    "-–—~": DASH,
    ":<>=/": JOINS,
}


class Page(Bundle):
    kinds: np.ndarray  # of every code point
    codes: np.ndarray
    offsets: np.ndarray  # of each character, in bytes
    starts: np.ndarray  # of words and marks
    stops: np.ndarray
    tails: np.ndarray  # where the marks at the end of a word stop
    words: np.ndarray  # their hashes
    sizes: np.ndarray
    keys: np.ndarray  # of the lines or runs of words that are being compared
    places: np.ndarray
    firsts: np.ndarray  # for each key, the first that equals it
    counts: np.ndarray
    table: np.ndarray


@cache
def _kinds() -> np.ndarray:
    categories = map(unicodedata.category, map(chr, range(_CODE_POINTS)))
    kinds = np.array([_BY_CATEGORY.get(one, 0) for one in categories], np.uint16)
    for characters, kind in _BY_CHARACTER.items():
        kinds[list(map(ord, characters))] |= kind
    return kinds


def page_for(longest: int) -> Page:
    size, items = longest + 2, min(longest, MOST_ITEMS) + 2
    return Page(
        kinds=_kinds(),
        codes=np.empty(size, np.uint32),
        **{name: np.empty(size, np.int32) for name in ("offsets", "starts", "stops", "tails")},
        **{name: np.empty(items, np.uint64) for name in ("words", "keys")},
        **{name: np.empty(items, np.int32) for name in ("sizes", "places", "firsts", "counts")},
        table=np.empty(8 * items, np.int32),
    )


@hot_helper
def decode(page: Page, text: np.ndarray, start: int, stop: int) -> int:
    """Returns its length. Windows's line end is one character, or no line would end in a stop."""
    codes, offsets, length, place, last = page.codes, page.offsets, 0, start, 0
    while place < stop:
        offsets[np.uint64(length)], code = place - start, np.int64(text[np.uint64(place)])
        code, place = (code, place + 1) if code < 0x80 else character(text, place)
        if last == 13 and code == NEWLINE:
            length -= 1
        codes[np.uint64(length)], last = code, code
        length += 1
    codes[length], offsets[length] = NEWLINE, stop - start
    return length


@hot_helper
def code_at(page: Page, place: int) -> Any:
    return page.codes[np.uint64(place)]  # which saves the test for a negative place


@hot_helper
def kind_at(page: Page, place: int) -> Any:
    return page.kinds[code_at(page, place)]


@hot_helper
def stripped(page: Page, start: int, stop: int) -> tuple[int, int]:
    while start < stop and kind_at(page, start) & SPACE:
        start += 1
    while start < stop and kind_at(page, stop - 1) & SPACE:
        stop -= 1
    return start, stop


@hot_helper
def line_end(page: Page, place: int) -> int:
    """A line break stands after the text."""
    while not kind_at(page, place) & BREAK:
        place += 1
    return place


@hot_helper
def ends_in_dots(page: Page, start: int, stop: int) -> bool:
    codes = page.codes
    return stop - start >= 3 and codes[stop - 1] == codes[stop - 2] == codes[stop - 3] == DOT


@hot_helper
def hash_at(page: Page, start: int, stop: int) -> Any:
    key = np.uint64(0)
    for place in range(start, stop):
        key = key * MULTIPLIER + code_at(page, place)
    return key


def hashes_of(words: str) -> tuple[np.uint64, ...]:
    """As `hash_at` gives them."""
    keys = (
        sum(ord(c) * int(MULTIPLIER) ** n for n, c in enumerate(w[::-1])) for w in words.split()
    )
    return tuple(np.uint64(key % 2**64) for key in keys)
