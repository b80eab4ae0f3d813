"""A text's words and their 5-grams.

A word is a run of letters and digits, with their accents, in one case and one Unicode form. In a
script without spaces each character is a word. A text of under five words is one gram, and a text
with no word is compared by whatever it has but spaces.
"""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..kernels import compiled

GRAM_WORDS = 5
_OTHER, _LETTER, _ACCENT, _WHOLE_WORD = range(4)
_CODE_POINTS = 0x32400  # no letter comes later
# Thai and Lao, Burmese, Khmer, kana, and Han.
_UNSPACED = (0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
_UNSPACED += ((0x20000, _CODE_POINTS),)
_MOST_LETTERS_A_BYTE = 8  # one ligature unfolds into 18
_STEP, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


class Folding(NamedTuple):
    """Code point n becomes `codes[offsets[n] : offsets[n + 1]]`, which are of those `kinds`."""

    offsets: np.ndarray
    codes: np.ndarray
    kinds: np.ndarray


class Words(NamedTuple):
    """Room for one text's. Word n is `letters[edges[n] : edges[n + 1]]`, with a 0 at its end."""

    letters: np.ndarray
    edges: np.ndarray
    starts: np.ndarray  # each word's first byte in the text
    stops: np.ndarray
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


def room_for(size: int) -> Words:
    """For a text of so many bytes. Only what is filled takes memory."""
    most = 2 * size + 2
    edges, starts, stops = (np.empty(most, np.int32) for _ in range(3))
    letters = np.empty(_MOST_LETTERS_A_BYTE * size + 1, np.uint32)
    return Words(letters, edges, starts, stops, np.empty(most, np.uint64))


@compiled
def read_words(text: np.ndarray, fold: Folding, words: Words) -> int:
    """From valid UTF-8. Returns their number, which is at least 1."""
    letters, edges, starts, stops, hashes = words
    offsets, codes, kinds = fold
    count, filled, place, end, within, value = 0, 0, 0, 0, _OTHER, np.uint64(0)
    edges[0] = 0
    while place < len(text):
        start, code = place, np.int64(text[place])
        place += 1
        if code >= 0xC0:
            more = 1 + (code >= 0xE0) + (code >= 0xF0)
            code &= 0x3F >> more
            for _ in range(more):
                code = code << 6 | np.int64(text[place]) & 0x3F
                place += 1
            code = code if code < _CODE_POINTS else 0
        for n in range(
            np.uint32(offsets[np.uint32(code)]), np.uint32(offsets[np.uint32(code + 1)])
        ):
            kind = kinds[np.uint32(n)]
            if not ((kind == _LETTER and within == _LETTER) or kind == _ACCENT):
                if within != _OTHER:
                    letters[filled], hashes[count], stops[count] = 0, value, end
                    filled, count = filled + 1, count + 1
                    edges[count] = filled
                within, value, starts[count] = kind, np.uint64(0), start
            if within != _OTHER:
                letters[np.uint64(filled)] = letter = codes[np.uint32(n)]
                filled, end, value = filled + 1, place, _mixed_in(value, letter)
    if count == 0 and within == _OTHER:
        starts[0], end = 0, len(text)
        for byte in text:
            if byte > 32:
                letters[filled] = letter = np.uint32(_CODE_POINTS + byte)
                filled, value = filled + 1, _mixed_in(value, letter)
    elif within == _OTHER:
        return count
    letters[filled], hashes[count], stops[count], edges[count + 1] = 0, value, end, filled + 1
    return count + 1


@compiled
def _mixed_in(value: Any, more: Any) -> Any:
    value = (value ^ np.uint64(more)) * _STEP
    return value << np.uint64(23) | value >> np.uint64(41)


@compiled
def read_grams(text: np.ndarray, fold: Folding, words: Words) -> tuple[int, int]:
    """Returns how many there are, repeats included, and the words in each."""
    count, hashes = read_words(text, fold, words), words.hashes
    size = min(GRAM_WORDS, count)
    for first in range(count - size + 1):
        value = np.uint64(size)
        for word in range(first, first + size):
            value = _mixed_in(value, hashes[np.uint64(word)])
        value = (value ^ value >> np.uint64(32)) * _MIX
        hashes[first] = value ^ value >> np.uint64(29)
    return count - size + 1, size
