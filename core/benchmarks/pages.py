"""One text of a batch: its bare letters, and the way from those back to its bytes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property

from ...storage.ragged import Ragged
from .letters import letters_of

Span = tuple[int, int]

# The marks that cling to a word: ASCII, quotation marks, and those that end a sentence in Han.
_CLINGING = rb"(?:[!-~]|\xe2\x80[\x90-\xa6]|\xef\xbc[\x81\x9f]|\xe3\x80\x82){0,30}"
_TAIL = re.compile(_CLINGING + rb"(?: [!-/:-@\[-`{-~]+(?!\S))*")
_HEAD = re.compile(rb"[!-~]{0,30}")


class Batch:
    def __init__(self, texts: Ragged) -> None:
        self.texts, self.read = texts, letters_of(texts)
        self.edges = self.read.edges.data  # which gives Python's own integers, and faster

    @cached_property
    def letters(self) -> bytes:
        return self.read.letters.tobytes()


class Page:
    """Its letters are numbered as in the whole batch, and its bytes from its own start."""

    def __init__(self, batch: Batch, row: int) -> None:
        self.letters, self._edges, self._places = batch.letters, batch.edges, batch.read.places
        self.text, self.stems = batch.texts[row].tobytes(), batch.read.stems
        self.first, self.end = batch.read.firsts[row : row + 2].tolist()  # words
        self.start, self.stop = self._edges[self.first], self._edges[self.end]

    def word_at(self, letter: int) -> int:
        return bisect_right(self._edges, letter, self.first, self.end) - 1

    def letter_of(self, word: int) -> int:
        return self._edges[word]

    def is_edge(self, letter: int) -> bool:
        return self._edges[bisect_left(self._edges, letter, self.first, self.end)] == letter

    def places_of(self, wanted: bytes, within: Span, whole_words: bool) -> Iterator[int]:
        place, stop = max(within[0], self.start) - 1, min(within[1], self.stop)
        while (place := self.letters.find(wanted, place + 1, stop)) >= 0:
            if not whole_words or (self.is_edge(place) and self.is_edge(place + len(wanted))):
                yield place

    def byte_of(self, word: int, end: bool = False) -> int:
        """Before the first word, and after the last, the text's own ends."""
        if self.first <= word < self.end:
            return int(self._places[word, int(end)])
        return 0 if word < self.first else len(self.text)

    def before(self, word: int) -> str:
        """What stands between it and the word before."""
        return self.text[self.byte_of(word - 1, True) : self.byte_of(word)].decode()

    def words(self, first: int, end: int) -> str:
        return self.text[self.byte_of(first) : self.byte_of(end - 1, True)].decode()

    def bytes_of(self, letters: Span) -> Span:
        """With the rest of its first and last words, and their punctuation."""
        start = self.byte_of(self.word_at(letters[0]))
        stop = self.byte_of(self.word_at(letters[1] - 1), True)
        head, tail = (
            _HEAD.match(self.text[max(start - 30, 0) : start][::-1]),
            _TAIL.match(self.text, stop),
        )
        return start - (head.end() if head else 0), tail.end() if tail else stop
