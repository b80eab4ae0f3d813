"""The items of a run's benchmarks as bare letters, with how many of them share each run."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...storage.evaluation.questions import Question
from ...storage.ragged import Ragged
from .anchors import RUN, Anchors, count_holders, pair_key, rarest_runs
from .letters import read_only
from .pages import Batch, Page
from .parts import Part, Piece
from .sizes import size_in_words

QUESTION, CONTEXT, CHOICE, ANSWER = range(4)
SOLUTION_LETTERS = 45  # from which an answer may be a leak without its question
_CONTEXT_CHARACTERS = 2000  # next to the question
_FEW_HOLDERS = 8
_BLANK = r"(?<!\w)(?:_+|\[MASK\]|@placeholder|<blank>)(?!\w)"
_DEFINED = re.compile(r"\b(?:def|function|func|fn) +(\w+) *\(")


def _parts_of(item: Question) -> list[tuple[int, str]]:
    asked = [(QUESTION, item.text), (CONTEXT, item.context[-_CONTEXT_CHARACTERS:])]
    return asked + [(CHOICE, one) for one in item.choices] + [(ANSWER, one) for one in item.answers]


def _pieces_of(item: Question) -> Iterator[tuple[int, int, str]]:
    """The number and role of each one's part, and its text."""
    code = f"{item.text}\n{item.answers[0]}" if item.answers else ""
    names = [rf"\b{name}\b" for name in _DEFINED.findall(code)] if "(" in code else []
    blanks = [_BLANK] * any(mark in item.text for mark in "_[@<")
    for number, (role, text) in enumerate(_parts_of(item)):
        if gaps := names + blanks if role == QUESTION else names:
            yield from ((number, role, piece) for piece in re.split("|".join(gaps), text))
        elif text:
            yield number, role, text


class Catalogue:
    """Items are numbered end to end."""

    def __init__(self, benchmarks: Sequence[Sequence[Question]]) -> None:
        self.items = [item for some in benchmarks for item in some]
        self.benchmarks = np.repeat(np.arange(len(benchmarks)), list(map(len, benchmarks)))
        whole = [
            (owner, one.text.strip(), tuple(sorted(one.choices)), one.context)
            for owner, one in zip(self.benchmarks.tolist(), self.items, strict=True)
        ]
        firsts: dict[object, int] = {}  # a question that is asked twice counts once
        self.twins = np.array([firsts.setdefault(one, n) for n, one in enumerate(whole)])
        asked, offered = (Counter(one[:size] for one in firsts) for size in (2, 3))  # pyright: ignore
        self.shares_question = [asked[one[:2]] > 1 for one in whole]
        self.shares_choices = [offered[one[:3]] > 1 for one in whole]
        rows = [(n, *piece) for n, item in enumerate(self.items) for piece in _pieces_of(item)]
        owners, self._numbers, roles, self._texts = zip(*rows, strict=True) if rows else [()] * 4
        self.owners, self.roles = np.array(owners, int), np.array(roles, int)
        self.pieces = np.searchsorted(
            self.owners, np.arange(len(self.items) + 1)
        )  # each item's first

    @cached_property
    def batch(self) -> Batch:
        return Batch(Ragged.of_strings(self._texts))

    @cached_property
    def edges(self) -> np.ndarray:
        """Each piece's first letter."""
        return self.batch.read.edges[self.batch.read.firsts]

    @cached_property
    def holders(self) -> np.ndarray:
        counted = np.where(self.twins[self.owners] == self.owners, self.owners, -1)
        return count_holders(
            self.batch.read.letters, self.edges, counted, self.benchmarks[self.owners]
        )

    def parts(self, item: int) -> list[Part]:
        """Its question, its context, each choice and each answer."""
        pieces: list[list[Piece]] = [[] for _ in _parts_of(self.items[item])]
        for row in range(self.pieces[item], self.pieces[item + 1]):
            start, stop = self.edges[row : row + 2].tolist()
            if stop > start:
                holders = self.holders[start : max(stop - RUN + 1, start + 1)]
                piece = Piece(self._texts[row], self.batch.letters[start:stop], holders)
                pieces[self._numbers[row]].append(piece)
        texts = (text for _, text in _parts_of(self.items[item]))
        return [
            Part(text, size_in_words(text), own) for text, own in zip(texts, pieces, strict=True)
        ]

    def words(self, item: int, role: int) -> Iterator[tuple[int, str]]:
        """Each one's stem, and how it is written."""
        for row in range(self.pieces[item], self.pieces[item + 1]):
            if self.roles[row] == role:
                page = Page(self.batch, row)
                words = range(page.first, page.end)
                yield from ((int(page.stems[n]), page.words(n, n + 1)) for n in words)

    def anchors(self) -> Anchors:
        pieces, keys, holders = rarest_runs(self.batch.read.letters, self.edges, self.holders)
        items, roles, is_own = self.owners[pieces], self.roles[pieces], holders == 1

        def count(marked: np.ndarray) -> np.ndarray:
            return np.bincount(items[marked], minlength=len(self.items))

        asks = roles == QUESTION
        # A question that many share is sought by the rest of its item, if that is its own.
        is_plain, has_more = count(asks & is_own) < 2, count(~asks & is_own) > 0
        is_solution = (roles == ANSWER) & (holders <= 2)
        taken = np.where(
            asks,
            is_own | (is_plain[items] & ((holders <= _FEW_HOLDERS) | ~has_more[items])),
            is_solution | (is_plain[items] & (is_own | (count(asks) == 0)[items])),
        )
        terse = [(self._pair(item), item) for item in np.flatnonzero(count(asks) == 0).tolist()]
        pairs = np.array([one for one in terse if one[0]], np.uint64).reshape(-1, 2)
        return Anchors.of(
            np.r_[keys[taken], pairs[:, 0]], np.r_[items[taken], pairs[:, 1].astype(int)]
        )

    def _pair(self, item: int) -> int:
        """The key of its two most telling words in a row, unless its answers' runs will do."""
        read, asked = self.batch.read, self.items[item]
        if min(map(len, [*asked.right_choices, *asked.answers]), default=0) >= 2 * RUN:
            return 0
        for row in range(self.pieces[item], self.pieces[item + 1]):
            if words := range(read.firsts[row] + 1, read.firsts[row + 1]):
                best = max(
                    words,
                    key=lambda word: (
                        read.places[word, 1] - read.places[word - 1, 0] + 2 * self._is_sum(word)
                    ),
                )
                return int(pair_key(read, best, read_only(self.batch.texts[row])))
        return 0

    def _is_sum(self, word: int) -> int:
        return (
            RUN
            * self.batch.letters[self.batch.edges[word - 1] : self.batch.edges[word + 1]].isdigit()
        )
