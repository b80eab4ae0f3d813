"""Finding copies of questions in text, by their word n-grams.

Text is compared as bare letters and digits, so that case, accents, punctuation, spacing and
hyphenation count for nothing. No n-gram runs from a question into a choice, or from one choice into
the next, so neither do the choices' labels or their order.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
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
_CHOICES_THAT_TELL = 3
_LEAST_WORDS = 8
_STOCK_WORDS, _STOCK_WORDS_WITHOUT_CHOICES = 15, 25
_BYTES_A_WORD = 5  # for scripts without spaces
_PREVIEW_CHARACTERS = 300
_NOT_BARE = re.compile(r"[\W_]+")
_ASCII_MARKS = bytes(code for code in range(128) if not chr(code).isalnum())
_SMALL_LETTERS = bytes(range(256)).lower()
_NUMBER_OR_SIGN = re.compile(r"\d+|[+=]")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
# Han and kana have no spaces, and a passage should not run on to the end of the paragraph.
_WORD = re.compile(r"[^\s\u3000-\u9fff\uff00-\uff0f]+|\S")


class Copy(NamedTuple):
    question: int  # its place in the list of wanted questions
    overlap: float
    passage: str
    preview: str  # of the passage, the part with the question's own words
    share: float  # the highest threshold at which it is a copy
    start: int  # of the passage, in the text


def bare(text: str) -> str:
    """Bytes are translated some twenty times as fast as a pattern is replaced."""
    text = text.encode().translate(_SMALL_LETTERS, _ASCII_MARKS).decode()
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: _bare_beyond_ascii(run[0]), text)


def _bare_beyond_ascii(text: str) -> str:
    return _NOT_BARE.sub("", unicodedata.normalize("NFKD", text).casefold())


_bare_word = lru_cache(1 << 16)(bare)


def _spelling(text: str) -> str:
    """Its numbers and signs, in order. Empty if it has none."""
    return "".join(
        f" {one} " for one in _NUMBER_OR_SIGN.findall(unicodedata.normalize("NFKC", text))
    )


def _size(question: Question) -> float:
    """In words, with its answer or choices."""
    text = " ".join([question.text, *question.choices])
    return max(
        sum(map(bool, map(_bare_word, text.split()))), len(bare(text).encode()) / _BYTES_A_WORD
    )


def is_too_short(question: Question) -> bool:
    """Ordinary text would hold it by chance."""
    return len(question.choices) < _CHOICES_THAT_TELL and _size(question) < _LEAST_WORDS


def may_be_stock(question: Question) -> bool:
    has_choices = len(question.choices) >= _CHOICES_THAT_TELL
    return _size(question) < (_STOCK_WORDS if has_choices else _STOCK_WORDS_WITHOUT_CHOICES)


@dataclass(frozen=True)
class _Field:
    """A question's text, or one choice."""

    words: int
    grams: list[str]

    @classmethod
    def of(cls, text: str) -> "_Field":
        words = [word for word in map(_bare_word, text.split()) if word]
        starts = range(max(len(words) - _GRAM_WORDS + 1, 1) if words else 0)
        return cls(len(words), ["".join(words[start : start + _GRAM_WORDS]) for start in starts])

    def words_in(self, window: str) -> int:
        found = (start for start, gram in enumerate(self.grams) if gram in window)
        size = min(_GRAM_WORDS, self.words)
        return len({word for start in found for word in range(start, start + size)})

    def is_in(self, window: str) -> bool:
        ends_are = self.grams[0] in window and self.grams[-1] in window
        return ends_are and self.words_in(window) == self.words


class _Wanted:
    def __init__(self, question: Question, fields: list[_Field], holders: Counter[str]) -> None:
        self._text, *self._choices = fields
        self._grams = [gram for field in fields for gram in field.grams]
        # MMLU's questions share passages, scenarios and choices. Only a question's own n-grams
        # tell its copy from a copy of its sibling.
        self._own = [gram for gram in self._grams if holders[gram] == 1]
        own_in_text = [gram for gram in self._text.grams if holders[gram] == 1]
        self._stands_alone = self._text.words >= _WORDS_WITHOUT_CHOICES and len(own_in_text) >= 5
        # A long answer could otherwise take every anchor.
        self._text_anchor = [max(own_in_text, key=len)] if self._stands_alone else []
        self._is_sought = not is_too_short(question)
        parts = [bare(part) for part in (question.text, *question.choices)]
        self.reach = 3 * sum(map(len, parts)) // 2 + 100
        terse = max(map(len, self._grams), default=0) < _TELLING_LENGTH
        self._in_order = ".{0,16}?".join(parts) if terse else None
        self._spelling = _spelling(question.text) if terse else None

    def anchors(self) -> list[str]:
        """A few long n-grams from all over the question. A copy is sought only around them."""
        if not self._is_sought:
            return []
        telling = [gram for gram in self._own if len(gram) >= _TELLING_LENGTH]
        if not telling:
            return sorted(self._grams, key=len)[-1:]
        step = -(-len(telling) // _ANCHORS)
        spread = [max(telling[n : n + step], key=len) for n in range(0, len(telling), step)]
        return [*{*spread, *(one for one in self._text_anchor if len(one) >= _TELLING_LENGTH)}]

    def measure(self, window: str) -> tuple[float, float]:
        """The lower of the shares of its text and its choices in the window, and that of both."""
        if self._in_order:
            return (found := float(bool(re.search(self._in_order, window)))), found
        text_words, own = self._text.words, self._own or self._grams
        alone = self._stands_alone and self._text.is_in(window)
        least_own = len(own) / 2 if self._own else len(own)
        if not alone and sum(gram in window for gram in own) < least_own:
            return 0, 0
        text = self._text.words_in(window)
        choices = sum(choice.words_in(window) for choice in self._choices)
        choice_words = sum(choice.words for choice in self._choices)
        pairs = (text, text_words), (choices, choice_words)
        share = 1.0 if alone else min(found / words for found, words in pairs if words)
        return share, (text + choices) / (text_words + choice_words)

    def is_spelled_in(self, passage: Callable[[], str]) -> bool:
        """A table holds the digits of "8 + 8 ÷ 2", but not as those numbers and signs."""
        return self._spelling is None or self._spelling in _spelling(passage())

    def extent(self, window: str, anchor: int) -> tuple[int, int]:
        """From the first of its n-grams to the last, each at its place nearest to the anchor."""
        if self._in_order:
            spans = (match.span() for match in re.finditer(self._in_order, window))
            return min(spans, key=lambda span: max(span[0] - anchor, anchor - span[1]))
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


def _wanted(questions: Sequence[Question], benchmark: Sequence[Question]) -> list[_Wanted]:
    fields = {q: [_Field.of(part) for part in (q.text, *q.choices)] for q in benchmark}
    # A question that the benchmark asks twice counts once.
    distinct = {(bare(q.text), *sorted(map(bare, q.choices))): q for q in benchmark}
    holders: Counter[str] = Counter()
    for question in distinct.values():
        holders.update({gram for field in fields[question] for gram in field.grams})
    return [_Wanted(question, fields[question], holders) for question in questions]


class _Match(NamedTuple):
    share: float
    overlap: float
    question: int
    first: int  # these three count bare letters
    last: int
    own: int


class _Text:
    """From places among a text's bare letters back to its whole words."""

    def __init__(self, text: str) -> None:
        self._text, self.letters = text, bare(text)

    @cached_property
    def _words(self) -> tuple[list[re.Match[str]], list[int]]:
        words = list(_WORD.finditer(self._text))
        return words, list(accumulate(len(_bare_word(word[0])) for word in words))

    def _start(self, first: int) -> int:
        words, ends = self._words
        return words[bisect_right(ends, first)].start()

    def passage(self, first: int, last: int) -> str:
        words, ends = self._words
        return self._text[self._start(first) : words[bisect_left(ends, last)].end()]

    def copy(self, match: _Match) -> Copy:
        start, passage = self._start(match.first), self.passage(match.first, match.last)
        preview = preview_of(passage, self._start(match.own) - start)
        return Copy(match.question, match.overlap, passage, preview, match.share, start)


class CopyFinder:
    def __init__(
        self, wanted: Sequence[Question], benchmark: Sequence[Question], *more: Sequence[Question]
    ) -> None:
        """`benchmark` holds the wanted questions and all their siblings.

        Of any `more` benchmarks, all questions are wanted, and are numbered on.
        """
        self._wanted = _wanted(wanted, benchmark)
        self._wanted += [one for other in more for one in _wanted(other, other)]
        anchors = [(a, n) for n, one in enumerate(self._wanted) for a in one.anchors()]
        self._owners = [number for _, number in anchors]
        patterns = [anchor for anchor, _ in anchors]
        self._automaton = AhoCorasick(patterns, implementation=Implementation.ContiguousNFA)

    def copies_in(self, text: str, least: float) -> Iterator[Copy]:
        """The best copy of each question."""
        best: dict[int, _Match] = {}
        for match in self._matches(whole := _Text(text), least, best):
            if match[:2] > best.get(match.question, (0, 0))[:2]:
                best[match.question] = match
        return map(whole.copy, best.values())

    def every_copy_in(self, text: str, least: float) -> Iterator[Copy]:
        """They may overlap."""
        whole = _Text(text)
        return map(whole.copy, dict.fromkeys(self._matches(whole, least, {})))

    def _matches(self, text: _Text, least: float, best: Mapping[int, _Match]) -> Iterator[_Match]:
        """A question is sought no further once its `best` is perfect."""
        letters = text.letters
        for pattern, place, _ in self._automaton.find_matches_as_indexes(letters, overlapping=True):
            if (number := self._owners[pattern]) in best and best[number].overlap == 1:
                continue
            wanted = self._wanted[number]
            start = max(place - wanted.reach, 0)
            share, overlap = wanted.measure(window := letters[start : place + wanted.reach])
            if share >= least:
                first, last = wanted.extent(window, place - start)
                own = wanted.own_start(window, first)
                if wanted.is_spelled_in(partial(text.passage, start + first, start + last)):
                    yield _Match(share, overlap, number, start + first, start + last, start + own)
