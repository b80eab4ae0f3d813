"""Finding copies of questions in text, by their word n-grams.

Text is compared as bare letters and digits, so that case, accents, punctuation, spacing and
hyphenation count for nothing. No n-gram runs from a question into a choice, or from one choice into
the next, so neither do the choices' labels or their order.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from textwrap import shorten
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation

from ...storage.evaluation.questions import Question

_GRAM_WORDS = 5
_ANCHORS = 6
# Below this many characters, chance brings n-grams together: tables hold "34", "5", "6" and "7".
_TELLING_LENGTH = 12
_WORDS_WITHOUT_CHOICES = 15
_PREVIEW_CHARACTERS = 300
_NOT_BARE = re.compile(r"[\W_]+")
_WORD = re.compile(r"\S+")


class Copy(NamedTuple):
    question: int  # its place in the list of wanted questions
    overlap: float
    passage: str
    preview: str  # of the passage, the part with the question's own words


def bare(text: str) -> str:
    return _NOT_BARE.sub("", unicodedata.normalize("NFKD", text).casefold())


@dataclass(frozen=True)
class _Field:
    """A question's text, or one choice."""

    words: int
    grams: list[str]

    @classmethod
    def of(cls, text: str) -> "_Field":
        words = [word for word in map(bare, text.split()) if word]
        starts = range(max(len(words) - _GRAM_WORDS + 1, 1) if words else 0)
        return cls(len(words), ["".join(words[start : start + _GRAM_WORDS]) for start in starts])

    def words_in(self, window: str) -> int:
        found = (start for start, gram in enumerate(self.grams) if gram in window)
        size = min(_GRAM_WORDS, self.words)
        return len({word for start in found for word in range(start, start + size)})


class _Wanted:
    def __init__(self, question: Question, fields: list[_Field], holders: Counter[str]) -> None:
        self._text, *self._choices = fields
        self._grams = [gram for field in fields for gram in field.grams]
        # MMLU's questions share passages, scenarios and choices. Only a question's own n-grams
        # tell its copy from a copy of its sibling.
        self._own = [gram for gram in self._grams if holders[gram] == 1]
        own_in_text = sum(holders[gram] == 1 for gram in self._text.grams)
        self._stands_alone = self._text.words >= _WORDS_WITHOUT_CHOICES and own_in_text >= 5
        parts = [bare(part) for part in (question.text, *question.choices)]
        self.reach = 3 * sum(map(len, parts)) // 2 + 100
        terse = max(map(len, self._grams), default=0) < _TELLING_LENGTH
        self._in_order = ".{0,16}?".join(parts) if terse else None

    def anchors(self) -> list[str]:
        """A few long n-grams from all over the question. A copy is sought only around them."""
        telling = [gram for gram in self._own if len(gram) >= _TELLING_LENGTH]
        if not telling:
            return sorted(self._grams, key=len)[-1:]
        step = -(-len(telling) // _ANCHORS)
        return [max(telling[n : n + step], key=len) for n in range(0, len(telling), step)]

    def overlap(self, window: str, least: float) -> float:
        """The share of its words in the window, or 0 if that is no copy."""
        if self._in_order:
            return float(bool(re.search(self._in_order, window)))
        own = self._own or self._grams
        if sum(gram in window for gram in own) < (len(own) / 2 if self._own else len(own)):
            return 0
        text, text_words = self._text.words_in(window), self._text.words
        choices = sum(choice.words_in(window) for choice in self._choices)
        choice_words = sum(choice.words for choice in self._choices)
        whole = text >= least * text_words and choices >= least * choice_words
        alone = self._stands_alone and text == text_words
        return (text + choices) / (text_words + choice_words) if whole or alone else 0

    def extent(self, window: str, anchor: int) -> tuple[int, int]:
        """From the first of its n-grams to the last, each at its place nearest to the anchor."""
        spans = []
        for gram in self._grams:
            places = window.rfind(gram, 0, anchor + len(gram)), window.find(gram, anchor)
            found = [place for place in places if place >= 0]
            if found:
                after = gram not in self._text.grams and len(gram) < _TELLING_LENGTH
                start = found[-1] if after else min(found, key=lambda place: abs(place - anchor))
                spans.append((start, start + len(gram)))
        return min(spans)[0], max(stop for _, stop in spans)

    def own_start(self, window: str, first: int) -> int:
        """Where the words begin that no sibling has: after any reading passage that they share."""
        places = (window.find(gram, first) for gram in self._own if len(gram) >= _TELLING_LENGTH)
        return min((place for place in places if place >= 0), default=first)


def preview_of(passage: str, start: int) -> str:
    """From the character `start` on, or from earlier where there is room."""
    if len(whole := " ".join(passage.split())) <= _PREVIEW_CHARACTERS:
        return whole
    start = passage.rfind(" ", 0, max(min(start, len(passage) - _PREVIEW_CHARACTERS), 0) + 1) + 1
    return "[...] " * bool(start) + shorten(passage[start:], _PREVIEW_CHARACTERS + 30)


class CopyFinder:
    def __init__(self, wanted: Sequence[Question], benchmark: Sequence[Question]) -> None:
        """`benchmark` holds the wanted questions and all their siblings."""
        fields = {q: [_Field.of(part) for part in (q.text, *q.choices)] for q in benchmark}
        # A question that the benchmark asks twice counts once.
        distinct = {(bare(q.text), *sorted(map(bare, q.choices))): q for q in benchmark}
        holders = Counter(
            gram for q in distinct.values() for gram in {g for f in fields[q] for g in f.grams}
        )
        self._wanted = [_Wanted(question, fields[question], holders) for question in wanted]
        anchors = [(a, n) for n, one in enumerate(self._wanted) for a in one.anchors()]
        self._owners = [number for _, number in anchors]
        patterns = [anchor for anchor, _ in anchors]
        self._automaton = AhoCorasick(patterns, implementation=Implementation.ContiguousNFA)

    def copies_in(self, text: str, least: float) -> Iterator[Copy]:
        """The best copy of each question."""
        letters = bare(text)
        best: dict[int, tuple[float, int, int, int]] = {}
        for pattern, place, _ in self._automaton.find_matches_as_indexes(letters, overlapping=True):
            number = self._owners[pattern]
            wanted, so_far = self._wanted[number], best.get(number, (0,))[0]
            start = max(place - wanted.reach, 0)
            window = letters[start : place + wanted.reach]
            if so_far < 1 and (overlap := wanted.overlap(window, least)) > so_far:
                first, last = wanted.extent(window, place - start)
                best[number] = (
                    overlap,
                    start + first,
                    start + last,
                    start + wanted.own_start(window, first),
                )
        words = list(_WORD.finditer(text)) if best else []
        ends = list(accumulate(len(bare(word[0])) for word in words))
        for number, (overlap, first, last, own) in best.items():
            start, stop = words[bisect_right(ends, first)], words[bisect_left(ends, last)]
            passage, place = (
                text[start.start() : stop.end()],
                words[bisect_right(ends, own)].start(),
            )
            yield Copy(number, overlap, passage, preview_of(passage, place - start.start()))
