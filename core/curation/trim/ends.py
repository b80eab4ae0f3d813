"""Where lines and sentences end, and which of the signs between two words belong to each."""

from typing import Any

import numpy as np

from ...compute.helpers import helper, hot_helper
from ...text.characters import character, is_digit
from .guards import FREE

# What may happen before a word. A cut that stops after a title takes it from the text below.
NOTHING, MAY_START, MAY_STOP_TOO = range(3)
_NO_END, _LINE, _WRAP, _SENTENCE = range(4)
_NEWLINE, _SPACE, _DOT, _COMMA, _COLON, _HASH = b"\n .,:#"
_THAI_AND_LAO = 0xE00, 0xF00  # where a space ends a sentence
_NARROWEST, _WIDEST = 40, 120  # characters of a line that may have been wrapped
_FULL, _USUAL = 50, 80
_SHORT_FORMS = b"al approx ca cf dr eq etc fig inc jr ltd mr mrs ms nr prof sr st vol vs"
_ABBREVIATIONS = np.sort([int.from_bytes(one) for one in _SHORT_FORMS.split()])


def _table(characters: str) -> np.ndarray:
    return np.array(sorted(map(ord, characters)))


_SPACED_STOPS = _table(".!?…؟۔։")
_STOPS = _table("。！？｡।॥።။។")  # which need no space after them
_CLOSERS = _table("\"')]*_»”’」』）】》")
_UNDERLINES = _table("=-~^")
_LOWER = np.array([chr(code).islower() for code in range(0x590)])


@helper
def mark_ends(text: np.ndarray, guards: np.ndarray, places: np.ndarray, ends: np.ndarray) -> None:
    """For each word, and after the last. Where a sentence was only wrapped, there is no end."""
    count, in_sentence = len(places), False
    for word in range(count, 0, -1):
        start, stop = places[word - 1, 1], places[word, 0] if word < count else len(text)
        ends[word] = NOTHING
        if stop == start or (
            stop == start + 1 and text[start] == _SPACE and text[start - 1] < 0x80
        ):
            continue
        is_prose = guards[start] == FREE
        kind = _end_between(text, places[word - 1, 0], start, stop, is_prose)
        if kind != _NO_END and not (kind == _WRAP and in_sentence and is_prose):
            leads_on = kind != _SENTENCE and is_prose and _leads_on(text, start, stop)
            ends[word] = MAY_START if leads_on else MAY_STOP_TOO
        if kind in (_LINE, _SENTENCE):
            in_sentence = kind == _SENTENCE or _ends_with_colon(text, start, stop)
    ends[0] = ends[count] = MAY_STOP_TOO


@helper
def _end_between(text: np.ndarray, word: int, start: int, stop: int, is_prose: bool) -> int:
    newlines, has_stop = newlines_in(text, start, stop)[0], _after_stop(text, start, stop) >= 0
    if stop == len(text) or newlines:
        if has_stop:
            return _SENTENCE
        is_wrap = newlines == 1 and stop < len(text) and _may_be_wrapped(text, start, stop)
        return _WRAP if is_wrap else _LINE
    if has_stop and is_prose:
        return _NO_END if text[start] == _DOT and _is_abbreviated(text, word, start) else _SENTENCE
    is_thai = _THAI_AND_LAO[0] <= character(text, word)[0] < _THAI_AND_LAO[1]
    return _SENTENCE if is_thai and is_prose and text[start] == _SPACE else _NO_END


@helper
def _may_be_wrapped(text: np.ndarray, start: int, stop: int) -> bool:
    """Before a name or a number, only if both lines are as wide as wrapped ones usually are."""
    width = _line_before(text, start)[1]
    if _is_lower(text, stop) or text[start] == _COMMA:
        return _NARROWEST <= width <= _WIDEST
    first = after_spaces(text, newlines_in(text, start, stop)[1])
    second = text[min(first + 1, len(text) - 1)]
    is_item = second == _SPACE if first < stop else is_digit(text[first]) and second == _DOT
    end = _line_end(text, stop, min(stop + 4 * _WIDEST, len(text)))
    return not is_item and _FULL <= width <= _USUAL and _line_before(text, end)[1] <= _USUAL


@helper
def _is_abbreviated(text: np.ndarray, start: int, stop: int) -> bool:
    """As an initial is, or the number of an item."""
    letters = 0
    for place in range(start, min(stop, start + 7)):
        letters = letters << 8 | text[place] | 0x20
    is_initial = character(text, start)[1] == stop and stop - start <= 2
    return (
        is_initial
        or (stop - start == 2 and is_digit(text[start]))
        or _is_among(_ABBREVIATIONS, letters)
    )


@helper
def _after_stop(text: np.ndarray, start: int, stop: int) -> int:
    """The place after a full stop and any quotes that it closes, or -1."""
    place, is_stopped, needs_space = start, False, True
    while place < stop and text[place] != _NEWLINE:
        code, after = character(text, place)
        if _is_among(_STOPS, code):
            is_stopped, needs_space = True, False
        elif _is_among(_SPACED_STOPS, code):
            is_stopped = True
        elif is_stopped and not _is_among(_CLOSERS, code):
            if code <= _SPACE or code == 0xA0 or not needs_space:
                return place
            is_stopped = False
        place = after
    return place if is_stopped and (place < stop or stop == len(text) or not needs_space) else -1


@helper
def _is_among(codes: np.ndarray, code: int) -> bool:
    place = 0
    while place < len(codes) - 1 and codes[place] < code:
        place += 1
    return codes[place] == code


@helper
def _is_lower(text: np.ndarray, place: int) -> Any:
    code = character(text, place)[0]
    return code < len(_LOWER) and _LOWER[code]


@helper
def _line_before(text: np.ndarray, place: int) -> tuple[int, int]:
    """Its start and its characters, unless it is too wide to matter."""
    characters = 0
    while place and text[place - 1] != _NEWLINE and characters <= _WIDEST:
        place -= 1
        characters += text[place] & 0xC0 != 0x80
    return place, characters


@helper
def _leads_on(text: np.ndarray, start: int, stop: int) -> bool:
    """Whether the line that ends between two words is a title, or ends with a colon."""
    end = _line_end(text, start, stop)
    first, width = _line_before(text, before_spaces(text, end))
    under = after = min(end + 1, stop)
    while after < stop and _is_among(_UNDERLINES, text[after]):
        after += 1
    is_title = width <= _WIDEST and (text[first] == _HASH or after - under >= max(width, 3))
    return end < stop and (is_title or _ends_with_colon(text, start, stop))


@helper
def _ends_with_colon(text: np.ndarray, start: int, stop: int) -> bool:
    return text[before_spaces(text, _line_end(text, start, stop)) - 1] == _COLON


@helper
def _line_end(text: np.ndarray, place: int, stop: int) -> int:
    while place < stop and text[place] != _NEWLINE:
        place += 1
    return place


@helper
def first_byte(text: np.ndarray, places: np.ndarray, word: int) -> int:
    """Of the line or sentence that starts with this word."""
    start, stop = places[word - 1, 1] if word else 0, places[word, 0]
    newlines, place = newlines_in(text, start, stop)
    if not newlines:
        place = max(_after_stop(text, start, stop), start) if word else 0
    return after_spaces(text, place)


@helper
def last_byte(text: np.ndarray, places: np.ndarray, word: int) -> int:
    """The place after the line or sentence that ends before this word."""
    start, stop = places[word - 1, 1], places[word, 0] if word < len(places) else len(text)
    place = _line_end(text, start, stop)
    if place == stop and word < len(places):
        place = max(_after_stop(text, start, stop), start)
    return before_spaces(text, place)


@hot_helper
def after_spaces(text: np.ndarray, place: int) -> int:
    while place < len(text) and text[place] <= _SPACE:
        place += 1
    return place


@hot_helper
def before_spaces(text: np.ndarray, place: int) -> int:
    while place and text[place - 1] <= _SPACE:
        place -= 1
    return place


@helper
def newlines_in(text: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """How many, and the place after the last. That is `stop` if there is none."""
    count, after = 0, stop
    for place in range(start, stop):
        if text[place] == _NEWLINE:
            count, after = count + 1, place + 1
    return count, after
