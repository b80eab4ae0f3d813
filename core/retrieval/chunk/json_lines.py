"""The text and id of JSON lines, found without the interpreter.

Only lines that Python's parser would read in just the same way are taken. Every step returns the
place after what it has read, or -1. That is the last line break, where the next step fails too.
"""

from typing import NamedTuple

import numpy as np

from ....storage.ragged import Ragged
from ..compiled import kernel
from .slicing import append

_TAB, _BREAK, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'\t\n\r "\\,:'
_OBJECT, _OBJECT_END, _LIST, _LIST_END, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _U = b"{}[]+-.09eu"
_LOWER_CASE = 0x20
_ID = int.from_bytes(b"id")
_DEEPEST, _MOST_DIGITS = 32, 100  # Python has limits too, further on
_TRUE, _FALSE, _NULL, _NAN = (np.frombuffer(w, np.uint8) for w in b"true false null NaN".split())
_ESCAPED, _HEX = np.zeros(256, np.uint8), np.full(256, -1)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class ScannedLines(NamedTuple):
    lines: np.ndarray  # of the records, from 0
    texts: Ragged  # which may not be UTF-8, if the lines are not
    ids: Ragged
    has_id: np.ndarray
    line_count: int


def scan_lines(data: bytes, text_name: str, id_name: str) -> ScannedLines | None:
    """None unless each line is blank, or an object with a text and no doubt about its id."""
    if not data.endswith(b"\n"):
        return None
    names = (np.frombuffer(n.encode(errors="surrogatepass"), "u1") for n in (text_name, id_name))
    texts, ids, spare = np.empty((3, len(data)), np.uint8)
    rows = np.empty((len(data) // len('{"":""}') + 1, 4), np.int64)
    count, lines = _scan(np.frombuffer(data, np.uint8), *names, texts, ids, spare, rows)
    if count < 0:
        return None
    numbers, text_ends, id_ends, has_id = rows[:count].T

    def ragged(values: np.ndarray, ends: np.ndarray) -> Ragged:
        return Ragged(values[: ends.max(initial=0)], np.concatenate([[0], ends]))

    return ScannedLines(numbers, ragged(texts, text_ends), ragged(ids, id_ends), has_id > 0, lines)


@kernel
def _scan(
    data: np.ndarray,
    text_name: np.ndarray,
    id_name: np.ndarray,
    texts: np.ndarray,
    ids: np.ndarray,
    spare: np.ndarray,
    rows: np.ndarray,
) -> tuple[int, int]:
    """Returns the number of records, or -1, and that of lines."""
    place = count = line = text_end = id_end = 0
    while place < len(data):
        place = _blanks(data, place)
        if data[place] == _OBJECT:
            place, text_size, id_size = _record(
                data, place, text_name, id_name, texts[text_end:], ids[id_end:], spare
            )
            if place < 0 or text_size < 0:
                return -1, 0
            text_end, id_end = text_end + text_size, id_end + max(id_size, 0)
            rows[count, 0], rows[count, 1], rows[count, 2] = line, text_end, id_end
            rows[count, 3] = id_size >= 0
            count += 1
        place += data[place] == _RETURN
        if data[place] != _BREAK:
            return -1, 0
        place, line = place + 1, line + 1
    return count, line


@kernel
def _record(
    data: np.ndarray,
    place: int,
    text_name: np.ndarray,
    id_name: np.ndarray,
    text: np.ndarray,
    own_id: np.ndarray,
    spare: np.ndarray,
) -> tuple[int, int, int]:
    """Also returns the sizes of its text and its id, or -1 for one that it lacks."""
    text_size = id_size = -1
    while True:
        place, size = _name(data, place + 1, spare)
        if size == len(text_name) and _starts_with(spare, 0, text_name):
            place, text_size = _string(data, place, text)
        elif size == len(id_name) and _starts_with(spare, 0, id_name):
            place, id_size = _id(data, place, own_id)
        else:
            place = -1 if _may_be_id(spare[:size]) else _value(data, place, spare)
        place = _blanks(data, place)
        if data[place] != _COMMA:
            return _blanks(data, _past(data, place, _OBJECT_END)), text_size, id_size


@kernel
def _may_be_id(name: np.ndarray) -> bool:
    """In another case, or with spaces round it."""
    visible = 0
    for byte in name:
        if _SPACE < byte < 0x80:
            visible = visible << 8 | byte | _LOWER_CASE
    return visible == _ID and (len(name) > 2 or name[0] << 8 | name[1] != _ID)


@kernel
def _id(data: np.ndarray, place: int, own_id: np.ndarray) -> tuple[int, int]:
    """A string, or a whole number with no sign."""
    if data[place] == _QUOTE:
        return _string(data, place, own_id)
    stop = _whole_number(data, place)
    return stop, append(own_id, 0, data, place, stop)


@kernel
def _value(data: np.ndarray, place: int, spare: np.ndarray) -> int:
    levels = 1  # then a bit for each open list or object, which is set for an object
    while place >= 0 and not levels >> _DEEPEST:
        byte = data[place]
        if byte in (_OBJECT, _LIST):
            levels, place = 2 * levels + (byte == _OBJECT), _blanks(data, place + 1)
            if data[place] != (_OBJECT_END if levels & 1 else _LIST_END):
                place = _name(data, place, spare)[0] if levels & 1 else place
                continue
        else:
            place = _string(data, place, spare)[0] if byte == _QUOTE else _scalar(data, place)
            place = _blanks(data, place)
        while levels > 1 and data[place] == (_OBJECT_END if levels & 1 else _LIST_END):
            levels, place = levels >> 1, _blanks(data, place + 1)
        if levels == 1:
            return place
        place = _blanks(data, _past(data, place, _COMMA))
        place = _name(data, place, spare)[0] if levels & 1 else place
    return -1


@kernel
def _name(data: np.ndarray, place: int, name: np.ndarray) -> tuple[int, int]:
    """With its colon, and the blanks round both."""
    place, size = _string(data, _blanks(data, place), name)
    return _blanks(data, _past(data, _blanks(data, place), _COLON)), size


@kernel
def _string(data: np.ndarray, place: int, found: np.ndarray) -> tuple[int, int]:
    """Also returns how many bytes it has put in `found`."""
    place, size = _past(data, place, _QUOTE), 0
    while place >= 0:
        byte = data[np.uint64(place)]
        if byte == _QUOTE:
            return place + 1, size
        if byte != _BACKSLASH:
            found[np.uint64(size)] = byte
            place, size = place + 1 if byte >= _SPACE else -1, size + 1
        elif data[place + 1] != _U:
            found[size] = _ESCAPED[data[place + 1]]
            place, size = place + 2 if found[size] else -1, size + 1
        else:
            place, point = _escaped_character(data, place)
            size += _put_character(found[size:], point) if place >= 0 else 0
    return -1, 0


@kernel
def _escaped_character(data: np.ndarray, place: int) -> tuple[int, int]:
    place, point = _escaped_unit(data, place)
    if not 0xD800 <= point < 0xE000:
        return place, point
    place, second = _escaped_unit(data, place)
    is_pair = point < 0xDC00 <= second < 0xE000
    return place if is_pair else -1, 0x10000 + (point - 0xD800 << 10) + second - 0xDC00


@kernel
def _escaped_unit(data: np.ndarray, place: int) -> tuple[int, int]:
    place, unit = _past(data, _past(data, place, _BACKSLASH), _U), 0
    for _ in range(4):
        digit = _HEX[data[place]]
        if digit < 0:
            return -1, 0
        place, unit = place + 1, 16 * unit + digit
    return place, int(unit)


@kernel
def _put_character(found: np.ndarray, point: int) -> int:
    """As UTF-8. Returns its size."""
    size = 1 if point < 0x80 else 2 if point < 0x800 else 3 if point < 0x10000 else 4
    for place in range(size - 1, 0, -1):
        found[place], point = 0x80 | point & 0x3F, point >> 6
    found[0] = point if size == 1 else point | 0xF00 >> size & 0xFF
    return size


@kernel
def _scalar(data: np.ndarray, place: int) -> int:
    for word in (_TRUE, _FALSE, _NULL, _NAN):
        if _starts_with(data, place, word):
            return place + len(word)
    place = _whole_number(data, place + (data[place] == _MINUS))
    if data[place] == _POINT:
        place = _digits(data, place + 1)
    if data[place] | _LOWER_CASE == _E:
        place = _digits(data, place + 1 + (data[place + 1] in (_PLUS, _MINUS)))
    return place


@kernel
def _whole_number(data: np.ndarray, place: int) -> int:
    return place + 1 if data[place] == _ZERO else _digits(data, place)


@kernel
def _digits(data: np.ndarray, place: int) -> int:
    stop = place
    while _ZERO <= data[stop] <= _NINE:
        stop += 1
    return stop if 0 < stop - place <= _MOST_DIGITS else -1


@kernel
def _starts_with(data: np.ndarray, place: int, word: np.ndarray) -> bool:
    same = 0
    while same < len(word) and data[place + same] == word[same]:
        same += 1
    return same == len(word)


@kernel
def _blanks(data: np.ndarray, place: int) -> int:
    while data[place] in (_SPACE, _TAB):
        place += 1
    return place


@kernel
def _past(data: np.ndarray, place: int, byte: int) -> int:
    return place + 1 if data[place] == byte else -1
