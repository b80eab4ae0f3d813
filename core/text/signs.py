"""The operators and signs between two words. Marks that only lay a text out are none."""

from typing import Any

import numpy as np

from ..compute.helpers import helper
from .characters import LINE_END, SPACE, Folding, character, is_digit

_STEP = np.uint64(0x9E3779B97F4A7C15)
_RULE = 3  # so many of one sign in a row draw a line, or a prompt
_DRAWS = np.isin(np.arange(128), list(b"-=*~>#+^"))
_HYPHEN, _QUOTE, _HASH, _BANG, _EQUALS, _BRACKET, _NEWLINE, _RETURN = b"->#!=(\n\r"
_DOT, _COLON, _PRIME, _SLASH, _INDEX_END = b".:'/]"


@helper
def read_signs(text: np.ndarray, start: int, stop: int, fold: Folding) -> tuple[Any, Any, Any]:
    """Hashes of them all, of those that end the word before, and of those that start the next.

    The last two are what a text keeps if it is cut at a space. Each is 0 if there are none.
    """
    every = ending = starting = np.uint64(0)
    place, is_spaced, starts_line = start, False, start == 0
    while place < stop:
        begin = place
        code, place = character(text, place)
        if code < 0x80 and _DRAWS[code]:
            end = place
            while end < stop and text[end] == code:
                end += 1
            if end - begin >= _RULE:
                place = end
                continue
        for n in range(fold.offsets[code], fold.offsets[code + 1]):
            sign = fold.signs[n]
            if sign in (SPACE, LINE_END):
                ending = ending if is_spaced else every
                starting, is_spaced = np.uint64(0), True
                starts_line |= sign == LINE_END
            elif sign and not (sign == _QUOTE and starts_line):
                starts_line = False
                if _counts(text, sign, 0 < begin == start, begin, place, stop):
                    every, starting = every * _STEP + sign, starting * _STEP + sign
    if start == 0 or stop == len(text):
        return every, every, every
    return every, ending, starting if is_spaced else np.uint64(0)


@helper
def _counts(text: np.ndarray, sign: Any, ends_word: bool, begin: int, end: int, stop: int) -> bool:
    following = text[end] if end < len(text) else 0
    starts_word = end == stop < len(text)
    if sign == _HYPHEN and ends_word and not is_digit(text[begin - 1]):
        joins = starts_word and not is_digit(following)
        return not (joins or following in (_NEWLINE, _RETURN))
    # These also punctuate prose, where they count for nothing.
    if sign in (_BANG, _DOT, _COLON, _PRIME) and end > begin + 1:
        return False
    after_next = text[end + 1] if end + 1 < len(text) else 0
    if sign == _BANG:
        is_factorial = ends_word and is_digit(text[begin - 1])
        return starts_word or is_factorial or following in (_EQUALS, _BRACKET)
    if sign == _DOT:
        in_path = following == _SLASH or (following == _DOT and after_next == _SLASH)
        return in_path or is_digit(following)
    if sign == _COLON:
        return is_digit(following) or following in (_INDEX_END, _HYPHEN, _EQUALS)
    if sign == _PRIME:
        return following == _BRACKET or (following == _PRIME and after_next == _BRACKET)
    return sign != _HASH or ends_word  # as in C#, and not before a comment or a heading
