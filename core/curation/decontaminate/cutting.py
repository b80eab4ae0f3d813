"""What is left of a document once its leaks are cut out."""

import re
from collections.abc import Sequence

import numpy as np

from ....storage.curation.arrow_rows import mapped_table
from ....storage.curation.pieces import CutPiece, LeakPiece
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...benchmarks.finder import LeakFinder
from ...benchmarks.pages import Span
from ...benchmarks.settings import LeakSettings
from ...benchmarks.sizes import size_in_words
from ...benchmarks.sought import Sought, benchmarks_of, counts
from ...corpus.documents import Documents, StoredPart
from ...job.crew import Crew
from .finding import Leaks

_LEAST_WORDS = 3  # that are worth keeping
# What would be left dangling: the label before a question, the rest of a short sentence, and a
# line that gives the answer.
_LABEL = re.compile(r"(?im)(?:^|(?<=\s))(?:question|problem|q|问题) ?\d*(?::|：)\s*\Z".encode())
_REST = rb"(?:(?<=\w) [^\n.?!]{1,30}[.!](?=\s|$))?"
_ANSWER = r"(?:the )?(?:correct |final )?answer(?: is|:)|a:|label:|答案(?::|：)|####".encode()
_TAIL = re.compile(rb"(?i)" + _REST + rb"(?:\s*(?:" + _ANSWER + rb")[^\n]{0,40}(?=\n|$))*")


def cut_leaks(
    sought: Sought, stored: Documents, leaks: Leaks, settings: LeakSettings, crew: Crew
) -> list[CutPiece]:
    """A document that is left with next to nothing, or has turns or several fields, goes whole."""
    marks = np.split(leaks.counts, np.cumsum(leaks.lengths)[:-1])
    parts = list(zip(stored.parts, leaks.pieces, map(np.flatnonzero, marks), strict=True))
    asked = {
        "over": parts,
        "total": len(np.unique(leaks.documents[leaks.counts])),
        "unit": "documents",
    }
    names = crew.each("cut", _cut_part, sought, settings, leaks.stock, **asked)
    return [CutPiece(stored.parts[0].root, name) for name in names]


def _cut_part(
    sought: Sought,
    settings: LeakSettings,
    stock: frozenset[int],
    asked: tuple[StoredPart, LeakPiece, np.ndarray],
    advance: Advance,
) -> str:
    part, found, rows = asked
    spans: dict[int, list[Span]] = {}
    for leak in mapped_table(found.table).select(["row", "spans"]).take(rows).to_pylist():
        spans.setdefault(leak["row"], []).extend(leak["spans"])
    name = fingerprint(
        "cut", found.name, settings.min_overlap, settings.min_similarity, sorted(stock)
    )
    if not (piece := CutPiece.named(part.root, name)).is_intact():
        own, cuts = Documents.of([part]), []
        for row, leaks in spans.items():
            [record] = own.take(np.array([row]), ["text", "is_joined"]).to_pylist()
            if not record["is_joined"]:
                found = _passages(
                    record["text"], leaks, benchmarks_of(sought).finder, settings, stock
                )
                cuts += ((row, *span) for span in found)
        rows, starts, stops = np.array(cuts, np.int64).reshape(-1, 3).T.copy()
        piece.write(rows=rows, starts=starts, stops=stops)
    advance(len(spans))
    return piece.name


def _passages(
    text: str,
    spans: Sequence[Span],
    finder: LeakFinder,
    settings: LeakSettings,
    stock: frozenset[int],
) -> list[Span]:
    """None if too little is left. It looks again, since a cut may join two halves of a leak."""
    whole, left = np.frombuffer(raw := text.encode(), np.uint8), np.arange(len(raw))
    while spans:
        stays = np.ones(len(left), bool)
        for span in spans:
            stays[slice(*_widened(raw, *span))] = False
        raw = whole[left := left[stays]].tobytes()
        again = finder.find(Ragged.of_strings([raw.decode()]))
        spans = [
            s for one in again if counts(one, settings) and one.item not in stock for s in one.spans
        ]
    if size_in_words(raw.decode()) < _LEAST_WORDS:
        return []
    gaps = zip(np.r_[0, left + 1].tolist(), np.r_[left, len(whole)].tolist(), strict=True)
    return [(start, stop) for start, stop in gaps if stop > start]


def _widened(text: bytes, start: int, stop: int) -> Span:
    label, tail = _LABEL.search(text, max(start - 24, 0), start), _TAIL.match(text, stop)
    return label.start() if label else start, tail.end() if tail else stop
