"""Finding a run's items in texts: word for word, reworded, or with other names and numbers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from ...storage.evaluation.questions import Question
from ...storage.ragged import Ragged
from .anchors import find_anchors
from .catalogue import Catalogue
from .copies import Wanted
from .letters import read_only
from .pages import Batch, Page, Span
from .rewordings import Asked
from .stems import find_passages
from .vocabulary import Vocabulary

COPY, REWORDED, VARIANT = KINDS = "copy", "reworded", "variant"
_PREVIEW_CHARACTERS = 300


class Leak(NamedTuple):
    """Or a passage that comes near to being one."""

    row: int  # of the text
    item: int
    kind: str
    share: float  # of a copy's letters, or of the weight of a rewording's words
    margin: float  # by which a rewording is one. Below 0 it is none, as far as words can tell
    spans: list[Span]  # of the text's bytes
    passage: str
    preview: str  # of the passage, the part with the item's own words
    cosine: float | None = None


class LeakFinder:
    def __init__(self, benchmarks: Sequence[Sequence[Question]], rewordings: bool = True) -> None:
        self._catalogue = catalogue = Catalogue(benchmarks)
        self._anchors, self._wanted = catalogue.anchors(), cache(partial(Wanted, catalogue))
        self._vocabulary = vocabulary = Vocabulary(catalogue) if rewordings else None
        if vocabulary:
            self._asked = cache(partial(Asked, catalogue, vocabulary))

    def find(self, texts: Ragged, least_margin: float = 0) -> list[Leak]:
        """By text. Of an item that stands several times in one, each place."""
        batch = Batch(texts)
        raw = read_only(texts.values), read_only(texts.offsets.astype(np.int64))
        anchors = _by_text(find_anchors(batch.read, *raw, self._anchors).tolist())
        passages = (
            _by_text(find_passages(batch.read, self._vocabulary.index)) if self._vocabulary else {}
        )
        leaks = []
        for row in sorted({*anchors, *passages}):
            page = Page(batch, row)
            leaks += (copies := list(self._copies(page, row, anchors.get(row, []))))
            leaks += self._rewordings(page, row, passages.get(row, []), copies, least_margin)
        return leaks

    def _copies(self, page: Page, row: int, anchors: list[list[int]]) -> Iterator[Leak]:
        seen: dict[int, list[Span]] = {}
        for item, letter in anchors:
            known = seen.setdefault(item, [])
            if any(start <= letter < stop for start, stop in known[-8:]):
                continue
            for share, letters in (wanted := self._wanted(item)).copies(page, letter):
                if share < 1 and set(letters).issubset(known[-8:]):
                    continue
                known += letters
                spans = list(map(page.bytes_of, letters))
                passage = " […] ".join(page.text[start:stop].decode() for start, stop in spans)
                yield Leak(
                    row, item, COPY, share, 0, spans, passage, _preview(passage, wanted.own_start)
                )

    def _rewordings(
        self, page: Page, row: int, passages: list[list[int]], copies: list[Leak], least: float
    ) -> Iterator[Leak]:
        """In each benchmark a passage rewords only the item that it is most like, and its twins."""
        found, owners, twins = [], self._catalogue.benchmarks, self._catalogue.twins
        whole = [(owners[one.item], span) for one in copies if one.share == 1 for span in one.spans]
        for item, first, end in dict.fromkeys(map(tuple, passages)):
            span = page.byte_of(first), page.byte_of(end - 1, True)
            if _is_within(span, [its for owner, its in whole if owner == owners[item]]):
                continue
            likeness = self._asked(item).likeness(page, first, end)
            if likeness and likeness.margin >= least:
                span = page.bytes_of((page.letter_of(likeness.first), page.letter_of(likeness.end)))
                found.append((likeness, item, span))
        best: list[tuple[int, Span]] = []
        for likeness, item, span in sorted(found, key=lambda one: -one[0].margin):
            near = ((other, its) for other, its in best if owners[other] == owners[item])
            rivals = [its for other, its in near if other == item or twins[other] != twins[item]]
            if not _is_within(span, rivals):
                best.append((item, span))
                kind, passage = (
                    VARIANT if likeness.is_variant else REWORDED,
                    page.text[slice(*span)].decode(),
                )
                yield Leak(
                    row,
                    item,
                    kind,
                    likeness.share,
                    likeness.margin,
                    [span],
                    passage,
                    _preview(passage, 0),
                )


def _by_text(rows: Iterable[Sequence[int]]) -> dict[int, list[list[int]]]:
    found: dict[int, list[list[int]]] = {}
    for text, *rest in rows:
        found.setdefault(text, []).append(rest)
    return found


def _is_within(span: Span, others: Sequence[Span]) -> bool:
    """For the most part."""
    return any(2 * (min(span[1], b) - max(span[0], a)) > span[1] - span[0] for a, b in others)


def _preview(passage: str, start: int) -> str:
    """From the character `start` on, or from earlier where there is room."""
    if len(whole := " ".join(passage.split())) <= _PREVIEW_CHARACTERS:
        return whole
    start = passage.rfind(" ", 0, max(min(start, len(passage) - _PREVIEW_CHARACTERS), 0) + 1) + 1
    return "[...] " * bool(start) + shorten(passage[start:], _PREVIEW_CHARACTERS + 30)
