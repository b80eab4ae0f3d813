"""A text's words and their 5-grams.

A word is a run of letters and digits, with their accents, in one case and one Unicode form. In a
script without spaces each character is a word. A text of under five words is one gram, and a text
with no word is compared by whatever it has but spaces.
"""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...retrieval.compiled import inlined, kernel

GRAM_WORDS = 5
_OTHER, _LETTER, _ACCENT, _WHOLE_WORD = range(4)
_CODE_POINTS = 0x32400  # no letter comes later
# Thai and Lao, Burmese, Khmer, kana, and Han.
_UNSPACED = (0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
_UNSPACED += ((0x20000, _CODE_POINTS),)
_MOST_GROWTH = 18  # one ligature unfolds into so many letters
_STEP, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_ASCII = np.array([ord(c.lower()) * c.isalnum() for c in map(chr, range(128))], np.uint8)
_ONE, _ALL = np.uint64(1), np.uint64((1 << 64) - 1)


class Folding(NamedTuple):
    """Code point n becomes `codes[offsets[n] : offsets[n + 1]]`, which are of those `kinds`."""

    offsets: np.ndarray
    codes: np.ndarray
    kinds: np.ndarray


class Words(NamedTuple):
    """Room for one text's. Word n is `letters[edges[n] : edges[n + 1]]`, with a 0 at its end."""

    letters: np.ndarray  # a byte for ASCII, and three for any other
    edges: np.ndarray
    places: np.ndarray  # each word's first byte in the text and its end, if there is room
    hashes: np.ndarray  # of each word, and then of the gram that starts at it


@cache
def folding() -> Folding:
    characters = "\0".join([" ", *map(chr, range(1, _CODE_POINTS)), ""])
    folded = unicodedata.normalize("NFKD", characters).casefold()
    codes = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), np.uint32)
    ends = np.flatnonzero(codes == 0)
    classes = "".join(map(unicodedata.category, folded)).encode()[::2]
    kinds = np.frombuffer(classes, np.uint8)[codes != 0]
    kinds = np.select([kinds == ord(one) for one in "LNM"], [_LETTER, _LETTER, _ACCENT], _OTHER)
    codes = codes[codes != 0]
    for start, stop in _UNSPACED:
        kinds[(codes >= start) & (codes < stop) & (kinds == _LETTER)] = _WHOLE_WORD
    offsets = np.r_[0, ends - np.arange(len(ends))].astype(np.int32)
    return Folding(offsets, codes, kinds.astype(np.uint8))


def room_for(size: int, with_places: bool = False) -> Words:
    """For a text of so many bytes. Only what is filled takes memory."""
    most, letters = 2 * size + 2, np.empty(_MOST_GROWTH * size + 16, np.uint8)
    places = np.empty((most * with_places, 2), np.int64)
    return Words(letters, np.empty(most, np.uint64), places, np.empty(most, np.uint64))


@kernel
def read_words(text: np.ndarray, fold: Folding, words: Words) -> int:
    """From valid UTF-8. Returns their number, which is at least 1."""
    letters, edges, places, _ = words
    offsets, codes, kinds = fold
    count, filled, place, within = np.uint64(0), np.uint64(0), 0, _OTHER
    edges[0] = 0
    while place < len(text):
        if text[place] < 0x80 and within != _WHOLE_WORD and not len(places):
            inside = np.uint64(within)  # with no branch, which every word's end would mislead
            while place < len(text) and text[np.uint64(place)] < 0x80:
                letter = _ASCII[text[np.uint64(place)]]
                now = np.uint64(letter != 0)
                letters[filled] = letter
                filled += now | inside
                edges[count + _ONE] = filled
                count += inside & ~now
                inside, place = now, place + 1
            within = np.int64(inside)
            continue
        start = place
        code, place = _character(text, place)
        for n in range(offsets[code], offsets[code + 1]):
            kind = kinds[n]
            if not ((kind == _LETTER and within == _LETTER) or kind == _ACCENT):
                if within != _OTHER:
                    letters[filled] = 0
                    filled, count = filled + _ONE, count + _ONE
                    edges[count] = filled
                within = kind
                if len(places):
                    places[count, 0] = start
            if within != _OTHER:
                filled = _append(letters, filled, codes[n])
                if len(places):
                    places[count, 1] = place
    if count and within == _OTHER:
        return np.int64(count)  # pyright: ignore
    if within == _OTHER:
        letters[0], filled = 1, _ONE  # which no word starts with
        for byte in text:
            letters[filled] = byte
            filled += np.uint64(byte > 32)
        if len(places):
            places[0, 0], places[0, 1] = 0, len(text)
    letters[filled], edges[count + _ONE] = 0, filled + _ONE
    return np.int64(count + _ONE)  # pyright: ignore


@inlined
def _character(text: np.ndarray, place: int) -> tuple[Any, int]:
    code, more = np.int64(text[place]), 0
    if code >= 0xC0:
        more = 1 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x3F >> more
        for n in range(more):
            code = code << 6 | np.int64(text[place + 1 + n]) & 0x3F
    return code if code < _CODE_POINTS else 0, place + 1 + more  # pyright: ignore


@inlined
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


@inlined
def eight_letters(letters: np.ndarray, start: Any, stop: Any) -> Any:
    """As one number, with zeros for any from `stop` on."""
    value = _eight_bytes(letters, start)
    return value & _ALL >> np.uint64(8) * (np.uint64(8) - min(stop - start, np.uint64(8)))


@inlined
def _scrambled(value: Any) -> Any:
    value = (value ^ value >> np.uint64(32)) * _MIX
    value = (value ^ value >> np.uint64(32)) * _MIX
    return value ^ value >> np.uint64(32)


@kernel
def read_grams(text: np.ndarray, fold: Folding, words: Words) -> tuple[int, int]:
    """Returns how many there are, repeats included, and the words in each."""
    count = read_words(text, fold, words)
    letters, edges, _, hashes = words
    for word in range(count):
        start, stop, value = edges[word], edges[word + 1], _STEP
        while start < stop:
            value = _scrambled(value + eight_letters(letters, start, stop))
            start += np.uint64(8)
        hashes[word] = value
    size, rolling, oldest = min(GRAM_WORDS, count), np.uint64(0), _ONE
    for word in range(size - 1):
        rolling, oldest = rolling * _STEP + hashes[word], oldest * _STEP
    for first in range(count - size + 1):
        rolling = rolling * _STEP + hashes[np.uint64(first + size - 1)]
        hashes[first], rolling = _scrambled(rolling), rolling - oldest * hashes[first]
    return count - size + 1, size
