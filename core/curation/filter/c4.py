"""C4's rules (Raffel et al., 2020): the lines that go, and the measures of `rules.C4`."""

import numpy as np

from ...compute.bundles import Bundle
from ...compute.helpers import helper, hot_helper
from .page import (
    DIGIT,
    LETTER,
    LOWER,
    NEWLINE,
    SPACE,
    Page,
    code_at,
    ends_in_dots,
    hash_at,
    hashes_of,
    kind_at,
    line_end,
    stripped,
)
from .words import count_sentences, split_words

# Places in `rules.SHAPING`.
_LONGEST_WORD, _LINE_END, _LINE_WORDS, _JAVASCRIPT, _POLICY, _CITATIONS = range(6)
_STAYS = -1
_ENDS, _BEFORE_CITATIONS = (tuple(map(ord, some)) for some in (".?!\"'”’", '.,;:?!"”'))
_OPEN, _CLOSE, _CURLY, _COMMA = map(ord, "[]{,")
_EDIT, _CITATION, _NEEDED = hashes_of("[edit] [citation needed]")
_WRAPPED_FROM, _WRAPPED_TO = 45, 100  # characters in a full line

_HAS_LOREM, _HAS_JAVASCRIPT, _HAS_POLICY, _HAS_CURLY = 1, 2, 4, 8
_SOUGHT = {"lorem ipsum": _HAS_LOREM, "javascript": _HAS_JAVASCRIPT}
_SOUGHT |= dict.fromkeys(("terms of use", "privacy policy", "cookie policy"), _HAS_POLICY)
_SOUGHT |= dict.fromkeys(("uses cookies", "use of cookies", "use cookies"), _HAS_POLICY)
# Each row has what a phrase counts as, its length, and its characters from the last.
_PHRASES = np.array(
    [[kind, len(one), *one[::-1].ljust(16).encode()] for one, kind in _SOUGHT.items()]
)
_MAY_END = np.zeros(1 << 15, np.uint8)  # by five bits of each of the last three characters
_MAY_END[(_PHRASES[:, 2:5] & 31) @ (1, 1 << 5, 1 << 10)] = 1


class Cutting(Bundle):
    limits: np.ndarray  # of `rules.SHAPING`, and -1 for one that is off
    cuts: np.ndarray  # each one's text, start, stop and rule
    count: np.ndarray  # of one number


@helper
def apply_c4(
    page: Page, length: int, cutting: Cutting, row: int, unwraps: bool
) -> tuple[int, int, int, int, int]:
    """Leaves the lines that stay on the page, stripped. Returns their length, their words, and
    the measures. Nothing is cut from a text whose `row` is negative.
    """
    place = written = words = sentences = lorem = curly = 0
    while place < length:
        end, after = _next_line(page, place, length, unwraps)
        start, stop = stripped(page, place, end)
        count, longest = _spaced_words(page, start, stop)
        earlier = cutting.count[0]
        stop = _copy(page, start, stop, written, cutting, row)
        held = _phrases_in(page, written, stop)
        rule = _failed(page, written, stop, count, longest, held, cutting) if row >= 0 else _STAYS
        lorem += held & _HAS_LOREM != 0 and (rule == _STAYS or rule >= _JAVASCRIPT)
        curly += held & _HAS_CURLY != 0 and rule in (_STAYS, _POLICY)
        if count and rule != _STAYS:
            cutting.count[0] = earlier
            _cut(page, cutting, row, place, after, rule)
        elif count:
            page.codes[stop] = NEWLINE
            own = split_words(page, written, stop)
            words, sentences, written = (
                words + own,
                sentences + count_sentences(page, own),
                stop + 1,
            )
        place = after
    left = max(written - 1, 0)
    page.codes[left] = NEWLINE
    return left, words, lorem, curly, sentences


@helper
def is_wrapped(page: Page, length: int) -> bool:
    """Whether many of its full lines break off within a sentence."""
    full = broken = place = 0
    while place < length:
        end = line_end(page, place)
        start, stop = stripped(page, place, end)
        full += stop - start >= _WRAPPED_FROM
        if _WRAPPED_FROM <= stop - start <= _WRAPPED_TO and end < length:
            breaks_off = kind_at(page, stop - 1) & LETTER != 0 or page.codes[stop - 1] == _COMMA
            goes_on, last = stripped(page, end + 1, line_end(page, end + 1))
            broken += breaks_off and goes_on < last and kind_at(page, goes_on) & LOWER != 0
        place = end + 1
    return broken >= 2 and 8 * broken >= min(full, 80)


@hot_helper
def _next_line(page: Page, place: int, length: int, unwraps: bool) -> tuple[int, int]:
    """Its end, and the end of the blank lines after it."""
    end = line_end(page, place)
    while unwraps and end < length:
        reach = end + 1  # a line is also full if a long word, such as a link, has not fitted
        while not kind_at(page, reach) & SPACE:
            reach += 1
        if reach - place <= _WRAPPED_FROM or end == place:
            break
        place, end = end + 1, line_end(page, end + 1)
    after = ahead = min(end + 1, length)
    while ahead < length and kind_at(page, ahead) & SPACE:
        ahead += 1
        after = ahead if page.codes[ahead - 1] == NEWLINE else after
    return end, after


@hot_helper
def _spaced_words(page: Page, start: int, stop: int) -> tuple[int, int]:
    """Their number, and the length of the longest."""
    count = longest = size = 0
    for place in range(start, stop):
        size = (size + 1) * (kind_at(page, place) & SPACE == 0)
        count, longest = count + (size == 1), max(longest, size)
    return count, longest


@hot_helper
def _copy(page: Page, place: int, stop: int, to: int, cutting: Cutting, row: int) -> int:
    """Moves a line up, without its citations, and returns where it then stops."""
    codes, last, cuts = page.codes, 0, row >= 0 and cutting.limits[_CITATIONS] > 0
    while place < stop:
        code = code_at(page, place)
        size = _citation(page, place, stop, last) if code == _OPEN and cuts else 0
        if size:
            _cut(page, cutting, row, place, place + size, _CITATIONS)
            place += size
        else:
            last = codes[np.uint64(to)] = code
            place, to = place + 1, to + 1
    return to


@helper
def _citation(page: Page, start: int, stop: int, before: int) -> int:
    """Its length. A number counts only after punctuation, so that `argv[1]` stays as it is."""
    end = start + 1
    while end < stop and kind_at(page, end) & DIGIT:
        end += 1
    if start + 1 < end < stop and page.codes[end] == _CLOSE and before in _BEFORE_CITATIONS:
        return end + 1 - start
    if start + 6 <= stop and hash_at(page, start, start + 6) == _EDIT:
        return 6
    if start + 17 <= stop and hash_at(page, start, start + 9) == _CITATION:
        return 17 if hash_at(page, start + 10, start + 17) == _NEEDED else 0
    return 0


@hot_helper
def _small(code: int) -> int:
    return min(code + 32 * ((code >= 65) & (code <= 90)), 255)


@hot_helper
def _phrases_in(page: Page, start: int, stop: int) -> int:
    held = last_three = 0
    for place in range(start, stop):
        code = code_at(page, place)
        held |= _HAS_CURLY * (code == _CURLY)
        last_three = (last_three << 5 | code & 31) & 0x7FFF
        if _MAY_END[last_three]:
            held |= _phrase_ending(page, start, place)
    return held


@helper
def _phrase_ending(page: Page, start: int, last: int) -> int:
    for phrase in range(len(_PHRASES)):
        same, size = 0, _PHRASES[phrase, 1]
        while (
            last - same >= start and _small(page.codes[last - same]) == _PHRASES[phrase, same + 2]
        ):
            same += 1
            if same == size:
                return _PHRASES[phrase, 0]
    return 0


@helper
def _failed(
    page: Page, start: int, stop: int, words: int, longest: int, held: int, cutting: Cutting
) -> int:
    limits = cutting.limits
    if 0 <= limits[_LONGEST_WORD] < longest:
        return _LONGEST_WORD
    is_ended = start < stop and page.codes[stop - 1] in _ENDS
    if limits[_LINE_END] > 0 and (not is_ended or ends_in_dots(page, start, stop)):
        return _LINE_END
    if words < limits[_LINE_WORDS]:
        return _LINE_WORDS
    if limits[_JAVASCRIPT] > 0 and held & _HAS_JAVASCRIPT:
        return _JAVASCRIPT
    return _POLICY if limits[_POLICY] > 0 and held & _HAS_POLICY else _STAYS


@helper
def _cut(page: Page, cutting: Cutting, row: int, start: int, stop: int, rule: int) -> None:
    """Lines that follow each other and fail one rule make one cut."""
    cuts, last, first = cutting.cuts, cutting.count[0] - 1, page.offsets[start]
    goes_on = last >= 0 and cuts[last, 0] == row and cuts[last, 2] == first
    if not (goes_on and cuts[last, 3] == rule):
        last += 1
        cuts[last, 0], cuts[last, 1], cuts[last, 3] = row, first, rule
    cuts[last, 2], cutting.count[0] = page.offsets[stop], last + 1
