"""Whether a passage asks a question in other words, or with other names and numbers.

A rewording keeps a problem's names and numbers and some of its rarer words, while another problem
on the same subject brings numbers of its own. `benchmarks/curation/leaks.py` measures these lines.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from .catalogue import CHOICE, QUESTION, Catalogue
from .numbers import numbers_in
from .pages import Page
from .vocabulary import Vocabulary

_SENTENCE_END = re.compile(r"[.?!]\W*\s|[\n。？！]")
_SENTENCE_WORDS = 30  # at most, where a text marks no end
_LENGTHS = 0.7, 1.6  # of a rewording, in times its question's
_LEAST_EXPLAINED = 0.24  # of a passage, for its sentences to be worth a look
_ONLY_NAMES = 0.9  # of the other words, in order, for a variant
_NAME_WEIGHT = 4.0
_FINAL_ANSWER = 20  # characters
_PRONOUNS = {"he", "she", "his", "her", "him", "they", "their", "them"}


class Evidence(NamedTuple):
    weight: float  # of the item's words that the passage has
    share: float  # of the item's weight
    explained: float  # the share of the passage's weight
    lesser: float  # of the shares of the question's weight and of the choices'
    same_numbers: float  # each counts by how unusual it is
    lost_numbers: int
    other_numbers: int
    names: int  # 1 if it has most of the question's, -1 if not, and 0 if there are none
    in_order: float = 0  # the share of the question's other words that it has in their order

    @property
    def by_numbers(self) -> float:
        """The log of the odds, as fitted on half of GSM8K's rewordings and training problems."""
        words = 7 * self.share + 0.13 * min(self.weight, 50) + 6.7 * self.in_order
        numbers = 1.05 * min(self.same_numbers, 12) - 1.4 * min(self.lost_numbers, 4)
        return words + numbers - 2.6 * min(self.other_numbers, 4) + 2.3 * self.names - 13.4

    @property
    def by_words(self) -> float:
        """On the same scale. It takes much more, or any page on its subject would do."""
        shares = self.share - 0.6, self.explained - 0.5, self.lesser - 0.55, self.weight / 100 - 0.5
        return 20 * min(shares)


class Likeness(NamedTuple):
    first: int  # word of the page
    end: int
    share: float
    margin: float
    is_variant: bool


def _unusual(number: float) -> float:
    """Small and round numbers are in every problem."""
    if number <= 12:
        return 1.5 if number <= 4 else 2
    if number > 100 or number % 5:
        return 4
    return 3 if number % 10 else 2


class Asked:
    def __init__(self, catalogue: Catalogue, vocabulary: Vocabulary, number: int) -> None:
        item, self._vocabulary, self._number = catalogue.items[number], vocabulary, number
        asked, offered = (list(catalogue.words(number, role)) for role in (QUESTION, CHOICE))
        self._weights = vocabulary.weights(number, (stem for stem, _ in asked + offered))
        asked, self._size = [one for one in asked if one[0] in self._weights], len(asked + offered)
        self._parts = (own := {stem for stem, _ in asked}), self._weights.keys() - own
        small = {stem for stem, word in asked if not word[0].isupper()}
        rare = {stem for stem, _ in asked if self._weights[stem] >= _NAME_WEIGHT}
        self._names = rare - small
        self._order = [
            stem
            for stem, word in asked
            if stem not in self._names and word.lower() not in _PRONOUNS
        ]
        self._numbers = numbers_in(item.text)
        finals = (one for one in item.answers if len(one) <= _FINAL_ANSWER)
        self._known = self._numbers | numbers_in(" ".join([*item.choices, *finals]))

    def likeness(self, page: Page, first: int, end: int) -> Likeness | None:
        """Of the whole sentences round these words that are most like it."""
        if not self._is_promising(page, first, end):
            return None
        places = _ranges(page, first, end, self._size)
        if self._parts[1] and end > places[0][0]:  # a choice ends no sentence
            places.append((places[0][0], end))
        ranges = [(self._evidence(page, *one), *one) for one in places]
        evidence, first, end = max(ranges, key=lambda one: (one[0].share, one[0].explained))
        in_order, as_variant = self._order_in(page, first, end)
        if as_variant >= 0:
            differs = evidence.names < 0 or evidence.lost_numbers > 0
            margin = max(as_variant, self._margin(evidence._replace(in_order=in_order)))
            return Likeness(first, end, evidence.share, margin, differs and in_order >= _ONLY_NAMES)
        if (best := max(ranges, key=lambda one: self._margin(one[0])))[1:] != (first, end):
            evidence, first, end = best
            in_order, _ = self._order_in(page, first, end)
        margin = max(as_variant, self._margin(evidence._replace(in_order=in_order)))
        return Likeness(first, end, evidence.share, margin, False)

    def _is_promising(self, page: Page, first: int, end: int) -> bool:
        """Most candidates are told from these words alone, at a tenth of the cost."""
        evidence, own = self._evidence(page, first, end), set(self._order)
        if evidence.explained < _LEAST_EXPLAINED:
            return False
        is_dense = 4 * len(own.intersection(page.stems[first:end].tolist())) >= 3 * len(own)
        has_numbers = evidence.same_numbers >= 3 and evidence.other_numbers < 4
        return is_dense or has_numbers or evidence.explained >= 0.4

    def _order_in(self, page: Page, first: int, end: int) -> tuple[float, float]:
        """The share of its words, but for names, that are there in order; a variant's margin."""
        theirs = page.stems[first:end].tolist()
        blocks = SequenceMatcher(None, self._order, theirs, autojunk=False).get_matching_blocks()
        ordered = [stem for a, _, size in blocks for stem in self._order[a : a + size]]
        extent = blocks[-2].b + blocks[-2].size - blocks[0].b if ordered else 0
        share = len(ordered) / max(len(self._order), 1)
        weight = sum(map(self._weights.__getitem__, set(ordered)))
        lines = (
            share - 0.85,
            1.25 - extent / self._size,
            (len(ordered) - 11) / 20,
            (weight - 8) / 50,
        )
        return share, 20 * min(lines)

    def _margin(self, evidence: Evidence) -> float:
        by_numbers = evidence.by_numbers if evidence.same_numbers else -20
        explained = 0.25 if evidence.same_numbers >= 3 else 0.4  # a small number alone says little
        by_numbers = min(by_numbers, 100 * (evidence.explained - explained))
        return by_numbers if len(self._numbers) > 1 else max(by_numbers, evidence.by_words)

    def _evidence(self, page: Page, first: int, end: int) -> Evidence:
        theirs = self._vocabulary.weights(self._number, page.stems[first:end].tolist())
        held, numbers = theirs.keys() & self._weights.keys(), numbers_in(page.words(first, end))

        def weight(stems: set[int]) -> float:
            return sum(map(self._weights.__getitem__, stems))

        return Evidence(
            found := weight(held),
            found / sum(self._weights.values()),
            found / (sum(theirs.values()) or 1),
            min(weight(held & part) / weight(part) for part in self._parts if part),
            sum(map(_unusual, numbers & self._numbers)),
            len(self._numbers - numbers),
            len(numbers - self._known),
            bool(self._names) * (1 if 2 * len(held & self._names) >= len(self._names) else -1),
        )


def _ranges(page: Page, first: int, end: int, size: int) -> list[tuple[int, int]]:
    """Of sentences that hold the middle of those words, and are about as long as the item."""
    least, most, middle = _LENGTHS[0] * size, _LENGTHS[1] * size + 10, (first + end) // 2
    starts = list(_edges(page, range(middle, max(middle - int(most), page.first) - 1, -1), first))
    ends = list(_edges(page, range(middle + 1, min(middle + int(most), page.end) + 1), end))
    every = [(start, stop) for start in starts for stop in ends]
    fitting = [(start, stop) for start, stop in every if least <= stop - start <= most]
    fitting.sort(key=lambda one: abs(one[0] - first) + abs(one[1] - end))
    return fitting[:8] or [min(every, key=lambda one: abs(one[1] - one[0] - size))]


def _edges(page: Page, words: range, usual: int) -> Iterator[int]:
    """Those at which a sentence starts. A text may also be set into another's sentence."""
    is_found = False
    for word in words:
        gap = page.before(word) if page.first < word < page.end else "\n"
        if gap != " " and _SENTENCE_END.search(gap):
            is_found |= 0 <= (word - usual) * words.step <= _SENTENCE_WORDS
            yield word
    if not is_found:
        yield usual
