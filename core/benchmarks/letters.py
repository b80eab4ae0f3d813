"""Texts as bare letters and digits, so that case, accents, spacing and hyphens count for nothing.

A letter of any alphabet is one byte, and a Han character or a kana three, so that equally many
bytes say about equally much in every script.
"""

from typing import Any, NamedTuple

import numpy as np

from ...storage.ragged import Ragged
from ..compute.compiled import inlined, kernel
from ..text.characters import Folding, folding
from ..text.words import Words, read_words, room_for

_STEM_LETTERS = 5
_ACCENTS, _SYLLABLES = (0x300, 0x370), 0x3000
_NO_WORD = 1  # the first letter of what `read_words` makes of a text that has none
_PLURAL = ord("s")


class Letters(NamedTuple):
    """Of several texts, end to end."""

    letters: np.ndarray
    edges: np.ndarray  # each word's first letter, and last the count of letters
    places: np.ndarray  # each word's first byte in its own text, and its end
    stems: np.ndarray  # each word's first letters, as a number
    firsts: np.ndarray  # each text's first word, and last the count of words


def letters_of(texts: Ragged) -> Letters:
    room, size = room_for(int(texts.lengths.max(initial=0))), len(texts.values)
    most = 2 * size + 2  # only what is filled takes memory
    found = Letters(
        np.empty(room_for(size).letters.size, np.uint8),
        np.empty(most, np.int64),
        np.empty((most, 2), np.int32),
        np.empty(most, np.uint64),
        np.zeros(len(texts) + 1, np.int64),
    )
    _read(
        read_only(texts.values), read_only(texts.offsets.astype(np.int64)), folding(), room, found
    )
    letters, edges, places, stems, firsts = found
    words = firsts[-1]
    return Letters(
        letters[: edges[words]], edges[: words + 1], places[:words], stems[:words], firsts
    )


def read_only(array: np.ndarray) -> np.ndarray:
    """As mapped texts are, so that one compiled form serves all."""
    (view := array.view()).flags.writeable = False
    return view


@kernel
def _read(
    values: np.ndarray, offsets: np.ndarray, fold: Folding, room: Words, out: Letters
) -> None:
    word = filled = np.int64(0)
    room.edges[0] = out.edges[0] = 0
    for row in range(len(offsets) - 1):
        count = read_words(values[offsets[row] : offsets[row + 1]], fold, room, np.int64(0))
        for own in range(count if room.letters[0] != _NO_WORD else 0):
            start = filled
            filled = _copy(room.letters[room.edges[own] : room.edges[own + 1]], out.letters, filled)
            if filled > start:
                out.places[word, 0], out.places[word, 1] = room.places[own, 0], room.places[own, 1]
                out.stems[word], out.edges[word + 1] = _stem(out.letters, start, filled), filled
                word += 1
        out.firsts[row + 1] = word


@inlined
def _copy(word: np.ndarray, letters: np.ndarray, filled: Any) -> Any:
    place = 0
    while word[np.uint64(place)]:
        byte, size, kept = word[np.uint64(place)], 1, 1
        if byte >= 0x80:
            code = byte & 0x7F | (word[place + 1] & 0x7F) << 7 | (word[place + 2] & 0x7F) << 14
            size, kept = (
                3,
                3 if code >= _SYLLABLES else 0 if _ACCENTS[0] <= code < _ACCENTS[1] else 1,
            )
        for n in range(kept):
            letters[np.uint64(filled + n)] = word[np.uint64(place + n)]
        place, filled = place + size, filled + kept
    return filled


@inlined
def _stem(letters: np.ndarray, start: Any, stop: Any) -> Any:
    stop -= stop - start > 3 and letters[stop - 1] == _PLURAL
    stem = np.uint64(0)
    for place in range(start, min(stop, start + _STEM_LETTERS)):
        stem = stem << np.uint64(8) | letters[np.uint64(place)]
    return stem


@inlined
def starts_with_digit(text: Letters, word: Any) -> Any:
    return 0x30 <= text.letters[text.edges[word]] <= 0x39
