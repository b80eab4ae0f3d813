"""What is left of a document once its leaks are cut out."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ....storage.curation.arrow_rows import batch_writer, mapped_table
from ....storage.curation.pieces import CutPiece, LeakPiece
from ....storage.folder.pieces import drafting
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
        table = part.table()
        with drafting(part.root) as draft:
            with batch_writer(draft.path / CutPiece.table.name, piece.SCHEMA) as add:
                for row in (row for row in spans if not table["is_joined"][row].as_py()):
                    finder, text = benchmarks_of(sought).finder, table["text"][row].as_py()
                    text, passages = _without(text, spans[row], finder, settings, stock)
                    if size_in_words(text) >= _LEAST_WORDS:
                        add(pa.record_batch([[row], [text], [passages]], schema=piece.SCHEMA))
            draft.commit(piece)
    advance(len(spans))
    return piece.name


def _without(
    text: str,
    spans: Sequence[Span],
    finder: LeakFinder,
    settings: LeakSettings,
    stock: frozenset[int],
) -> tuple[str, list[str]]:
    """And the passages. It looks again, since a cut may bring two halves of a leak together."""
    raw, passages = text.encode(), list[bytes]()
    while spans:
        left, place = [], 0
        for start, stop in sorted(_widened(raw, *span) for span in spans):
            if start > place or not left:
                left.append(raw[place:start])
                passages.append(b"")
            passages[-1] += raw[max(start, place) : stop]
            place = max(place, stop)
        raw = b"".join([*left, raw[place:]])
        again = finder.find(Ragged.of_strings([raw.decode()]))
        spans = [
            s for one in again if counts(one, settings) and one.item not in stock for s in one.spans
        ]
    return raw.decode(), [passage.decode() for passage in passages]


def _widened(text: bytes, start: int, stop: int) -> Span:
    label, tail = _LABEL.search(text, max(start - 24, 0), start), _TAIL.match(text, stop)
    return label.start() if label else start, tail.end() if tail else stop
