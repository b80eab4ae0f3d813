"""A text's words and their 5-grams.

A word is a run of letters and digits, with their accents. In a script without spaces each character
is a word. A gram is five words and the signs among them. A text of under five words is one gram,
and a text with no word is compared by whatever it has but spaces.

A record's packed parts are read one by one, and a gram also says in which place its part stands.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...storage.formats.record_text import SETTING_PART, TASK_PART
from ..compute.bundles import Bundle
from ..compute.compiled import kernel
from ..compute.helpers import helper, hot_helper
from .characters import ACCENT, LETTER, OTHER, WHOLE_WORD, Folding, character, is_digit
from .signs import read_signs

GRAM_WORDS = 5
TASK, SETTING, PLAIN = TASK_PART[0], SETTING_PART[0], 0  # kinds of part
_MOST_GROWTH = 18  # one ligature unfolds into so many letters
_KNOWN = 1 << 12  # runs of signs whose hashes are kept, since the same few come all the time
_STEP, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_ASCII = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))], np.uint8)
_ZERO, _ONE, _ALL = np.uint64(0), np.uint64(1), np.uint64((1 << 64) - 1)
_NEWLINE, _SPACE = b"\n "


class Words(Bundle):
    """Room for one text's. Word n is `letters[edges[n] : edges[n + 1]]`, with a 0 at its end."""

    letters: np.ndarray  # a byte for ASCII, and three for any other
    edges: np.ndarray
    places: np.ndarray  # each word's first byte in the text, and its end
    hashes: np.ndarray  # of each gram
    spans: np.ndarray  # each gram's first word, and the one after its last
    parts: np.ndarray  # each one's first gram, and its kind. The last row has the count of grams
    mends: np.ndarray  # what the signs at a gram's two ends add to its hash
    known: np.ndarray  # rows of a key for some signs, and their three hashes


def room_for(size: int) -> Words:
    """For a text of so many bytes. Only what is filled takes memory."""
    most, letters = 2 * size + 2, np.empty(_MOST_GROWTH * size + 16, np.uint8)
    edges, hashes, mends = (np.empty(most, np.uint64) for _ in range(3))
    places, spans, parts = (np.empty((most, 2), np.int32) for _ in range(3))
    known = np.zeros((min(1 << size.bit_length(), _KNOWN), 4), np.uint64)
    return Words(letters, edges, places, hashes, spans, parts, mends, known)


@hot_helper
def has_parts(text: np.ndarray) -> bool:
    return len(text) > 0 and text[0] >= SETTING


@kernel
def read_grams(text: np.ndarray, fold: Folding, words: Words) -> tuple[Any, Any]:
    """`grams_in`, for Python to call."""
    return grams_in(text, fold, words)


@helper
def grams_in(text: np.ndarray, fold: Folding, words: Words) -> tuple[Any, Any]:
    """Returns how many there are, repeats included, and how many parts."""
    start = word = grams = parts = 0
    words.edges[0] = 0
    while start < len(text) or not parts:
        kind, stop, salt = PLAIN, len(text), _ZERO
        if has_parts(text):
            kind, start = text[start], start + 1
            while text[start] != _NEWLINE:
                salt, start = _scrambled(salt + text[start]), start + 1
            stop = start = start + 1
            while stop < len(text) and text[stop] < SETTING:
                stop += 1
        words.parts[parts, 0], words.parts[parts, 1] = grams, kind
        end = read_words(text[start:stop], fold, words, word)
        grams = _hash_grams(text[start:stop], fold, words, word, end, grams, salt)
        for number in range(word, end if start else word):
            words.places[number, 0] += start
            words.places[number, 1] += start
        start, word, parts = stop, end, parts + 1
    words.parts[parts, 0] = grams
    return grams, parts


@hot_helper
def read_words(text: np.ndarray, fold: Folding, words: Words, first: int) -> int:
    """Adds at least one from the number `first` on, and returns the next number."""
    letters, edges, places = words.letters, words.edges, words.places
    offsets, codes, kinds = fold.offsets, fold.codes, fold.kinds
    count, filled, place, within = np.uint64(first), edges[first], 0, OTHER
    while place < len(text):
        if text[place] < 0x80 and within != WHOLE_WORD:
            inside = np.uint64(within)  # with no branch, which every word's end would mislead
            while place < len(text) and text[np.uint64(place)] < 0x80:
                letter = _ASCII[text[np.uint64(place)]]
                now = np.uint64(letter != 0)
                letters[filled], places[count, inside] = letter, place
                filled += now | inside
                edges[count + _ONE] = filled
                count += inside & ~now
                inside, place = now, place + 1
            within, places[count, 1] = np.int64(inside), place
            continue
        start = place
        code, place = character(text, place)
        for n in range(offsets[code], offsets[code + 1]):
            kind = kinds[n]
            if not ((kind == LETTER and within == LETTER) or kind == ACCENT):
                if within != OTHER:
                    letters[filled] = 0
                    filled, count = filled + _ONE, count + _ONE
                    edges[count] = filled
                within, places[count, 0] = kind, start
            if within != OTHER:
                filled, places[count, 1] = _append(letters, filled, codes[n]), place
    if within == OTHER:
        if count > first:
            return np.int64(count)  # pyright: ignore
        letters[filled], filled = 1, filled + _ONE  # which no word starts with
        for byte in text:
            letters[filled] = byte
            filled += np.uint64(byte > _SPACE)
        places[count, 0], places[count, 1] = 0, len(text)
    letters[filled], edges[count + _ONE] = 0, filled + _ONE
    return np.int64(count + _ONE)  # pyright: ignore


@hot_helper
def _hash_grams(
    text: np.ndarray, fold: Folding, words: Words, first: int, end: int, gram: int, salt: Any
) -> int:
    """Of the words from `first` to `end`, numbered from `gram`. Returns the next number."""
    count, places = end - first, words.places[first:]
    hashes, mends, spans = words.hashes[gram:], words.mends[gram:], words.spans[gram:]
    size, oldest = min(GRAM_WORDS, count), _ONE
    for _ in range(size - 1):
        oldest *= _STEP
    start = 0
    for word in range(count + 1):
        stop = places[word, 0] if word < count else len(text)
        hashes[word], mends[word] = word_hash(words, first + word) if word < count else _ZERO, salt
        if stop > start:
            every, ending, starting = _signs_between(text, start, stop, fold, words.known)
            hashes[word] += every
            mends[word] += (starting - every) * oldest
            if word >= size:
                mends[np.uint64(word - size)] += ending * _MIX
        start = places[word, 1]
    rolling = _ZERO
    for word in range(size - 1):
        rolling = rolling * _STEP + hashes[word]
    for word in range(count - size + 1):
        rolling = rolling * _STEP + hashes[np.uint64(word + size - 1)]
        hashes[word], rolling = _scrambled(rolling + mends[word]), rolling - oldest * hashes[word]
        spans[word, 0], spans[word, 1] = first + word, first + word + size
    return gram + count - size + 1


@hot_helper
def _signs_between(text: np.ndarray, start: int, stop: int, fold: Folding, known: Any) -> Any:
    """Inside a text, they depend on nothing around them but whether it is a digit."""
    key = _ZERO
    if start and stop + 8 <= len(text):
        digits = is_digit(text[np.uint64(start - 1)]) + 2 * is_digit(text[np.uint64(stop)])
        seed = _STEP * np.uint64(4 * (stop - start) + digits)
        key = _hash(text, np.uint64(start), np.uint64(stop), seed)
    row = known[key & np.uint64(len(known) - 1)]
    if not key or row[0] != key:
        every, ending, starting = read_signs(text, start, stop, fold)
        row[0], row[1] = key, _scrambled(every)
        row[2], row[3] = _scrambled(ending), _scrambled(starting)
    return row[1], row[2], row[3]


@hot_helper
def word_hash(words: Words, word: int) -> Any:
    edges = words.edges
    return _hash(words.letters, edges[np.uint64(word)], edges[np.uint64(word + 1)], _STEP)


@hot_helper
def _hash(letters: np.ndarray, start: Any, stop: Any, value: Any) -> Any:
    while start < stop:
        value = _scrambled(value + eight_letters(letters, start, stop))
        start += np.uint64(8)
    return value


@hot_helper
def _append(letters: np.ndarray, filled: Any, code: Any) -> Any:
    if code < 0x80:
        letters[filled] = code
        return filled + _ONE
    for n in range(3):
        letters[filled + np.uint64(n)] = 0x80 | code >> 7 * n & 0x7F
    return filled + np.uint64(3)


@intrinsic
def _load(_: Any, letters: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(letters)(context, builder, arguments[0]).data
        wide = context.get_value_type(types.uint64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), wide), align=1)

    return types.uint64(letters, start), generate


_eight_bytes: Any = _load


@hot_helper
def eight_letters(letters: np.ndarray, start: Any, stop: Any) -> Any:
    """As one number, with zeros for any from `stop` on."""
    value = _eight_bytes(letters, start)
    return value & _ALL >> np.uint64(8) * (np.uint64(8) - min(stop - start, np.uint64(8)))


@hot_helper
def _scrambled(value: Any) -> Any:
    """0 stays 0."""
    value = (value ^ value >> np.uint64(32)) * _MIX
    value = (value ^ value >> np.uint64(32)) * _MIX
    return value ^ value >> np.uint64(32)
