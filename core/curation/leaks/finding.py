"""Which documents hold which items, and what is left of them once those are cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....storage.curation.arrow_rows import ArrowRows, batch_writer, mapped_table
from ....storage.curation.pieces import CutPiece, LeakPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ....storage.warning_log import collecting_warnings, warn_once
from ...benchmarks.copies import may_be_stock
from ...benchmarks.finder import KINDS, Leak, LeakFinder
from ...benchmarks.pages import Span
from ...benchmarks.settings import LeakSettings
from ...benchmarks.sought import Sought, benchmarks_of, counts, leaks_in
from ...crew import Crew
from ..documents import Documents, StoredPart
from ..job import thread_count

# A short question is a stock phrase if more documents than both of these hold it.
_STOCK_DOCUMENTS, _STOCK_SHARE = 10, 0.001


@dataclass(frozen=True)
class Leaks:
    """The arrays have a row for each place of an item in a document, by document."""

    pieces: list[LeakPiece]
    lengths: list[int]
    documents: np.ndarray
    questions: np.ndarray
    kinds: np.ndarray  # places in `KINDS`, where 0 is a copy
    shares: np.ndarray
    margins: np.ndarray
    cosines: np.ndarray  # NaN where no model was asked
    counts: np.ndarray  # marks the rows that are leaks
    stock: frozenset[int]  # questions

    @cached_property
    def _rows(self) -> ArrowRows:
        return ArrowRows([piece.table for piece in self.pieces], self.lengths)

    def column(self, name: str, rows: np.ndarray) -> list[Any]:
        return self._rows.take(rows, [name])[name].to_pylist() if len(rows) else []

    def best_of_each_question(self, among: np.ndarray) -> np.ndarray:
        """In each document. A document's rows are together, with its clearest first."""
        rows = np.flatnonzero(among)
        keys = -self.margins, -self.shares * (self.kinds == 0), self.kinds > 0, self.documents
        rows = rows[np.lexsort([key[rows] for key in keys])]
        pairs = self.documents[rows] * (self.questions.max(initial=0) + 1) + self.questions[rows]
        return rows[np.sort(np.unique(pairs, return_index=True)[1])]

    def best_of_each_document(self, among: np.ndarray) -> np.ndarray:
        rows = self.best_of_each_question(among)
        return rows[np.diff(self.documents[rows], prepend=-1) != 0]


def find_leaks(
    root: Path, sought: Sought, stored: Documents, settings: LeakSettings, crew: Crew
) -> Leaks:
    asked = {"over": stored.parts, "total": len(stored), "unit": "documents"}
    pieces = [LeakPiece(root, name) for name in crew.each("match", _search, sought, **asked)]
    tables = [mapped_table(piece.table) for piece in pieces]
    lengths, found = list(map(len, tables)), pa.concat_tables(tables)
    names = "row", "question", "kind", "share", "margin", "cosine"
    rows, questions, kinds, shares, margins, cosines = (found[name].to_numpy() for name in names)
    documents = rows + np.repeat([part.first for part in stored.parts], lengths)
    is_reworded = (margins >= 0) | (cosines >= settings.min_similarity)
    are_leaks = np.where(kinds == 0, shares >= settings.min_overlap, is_reworded)
    holders = np.bincount(np.unique(np.c_[questions, documents][are_leaks], axis=0)[:, 0])
    common = np.flatnonzero(holders > max(_STOCK_DOCUMENTS, _STOCK_SHARE * len(stored))).tolist()
    stock = [number for number in common if may_be_stock(benchmarks_of(sought).questions[number])]
    are_leaks &= ~np.isin(questions, stock)
    measured = documents, questions, kinds, shares, margins, cosines
    return Leaks(pieces, lengths, *measured, are_leaks, frozenset(stock))


def _search(sought: Sought, part: StoredPart, advance: Advance) -> str:
    piece = LeakPiece.named(part.root, fingerprint(part.name, sought.fingerprint))
    if piece.is_intact():
        for message in piece.warnings:
            warn_once(message)
        advance(part.documents)
        return piece.name
    with collecting_warnings() as said, drafting(part.root) as draft:
        with batch_writer(draft.path / LeakPiece.table.name, piece.SCHEMA) as add:
            for size, leaks in leaks_in(sought, part.texts(), thread_count()):
                if leaks:
                    add(pa.RecordBatch.from_pylist(list(map(_as_row, leaks)), piece.SCHEMA))
                advance(size)
        return draft.commit(piece, warnings=said.messages).name


def _as_row(leak: Leak) -> dict[str, Any]:
    return leak._asdict() | {"question": leak.item, "kind": KINDS.index(leak.kind)}


def cut_leaks(
    sought: Sought, stored: Documents, leaks: Leaks, settings: LeakSettings, crew: Crew
) -> list[CutPiece]:
    """A document that is left with no word, or has turns or several fields, goes whole."""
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
                    if any(map(str.isalnum, text)):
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
        for start, stop in sorted(spans):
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
